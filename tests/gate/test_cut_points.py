"""Release rule 5 across studies, on simulated patients."""

import numpy as np
import pandas as pd
import pytest

from sitefit.results.sentences import TOO_CLOSE
from sitefit.results.study import study_results
from sitefit_agent.gate.policy import Policy
from sitefit_agent.gate.recheck import new_clashes
from tests.support.releases import Site, logistic, patients

FRAME = patients(1500)
RISKS = np.sort(1 / (1 + np.exp(1 - FRAME.x - FRAME.z / 2)))


def past(threshold, count):
    """A threshold with `count` patients between it and this one."""
    last = np.searchsorted(RISKS, threshold) + count
    return float(RISKS[last - 1 : last + 1].mean())


@pytest.mark.parametrize("identified", [True, False])
@pytest.mark.parametrize("earlier", [0.35, 0.2, 0.5], ids=["clinical", "the model's own", "band edge"])
def test_a_threshold_is_identical_to_an_earlier_cut_point_or_8_patients_from_it(identified, earlier):
    site = Site(identified=identified)
    site.release(FRAME, name="first", clinical_thresholds=[0.35])
    later = FRAME.sample(frac=1, random_state=0).assign(exported="later")
    for count, sent in ((0, True), (1, False), (7, False), (8, True)):
        answer = site.submit(
            later, logistic("renamed", threshold=0.6), clinical_thresholds=[past(earlier, count)]
        )
        assert bool(answer.release.sections[0].performances[0].measures.clinical[0].cells) == sent
        if not sent:
            assert answer.fuller.release.sections[0].performances[0].measures.clinical[0].cells
            assert [(each.patients, each.earlier[0].study) for each in answer.fuller.clashes] == [
                (count, "first")
            ]


def test_a_band_edge_gives_way_to_an_earlier_threshold():
    def starts(site):
        return {band.start for band in site.performance(FRAME).bands}

    site = Site()
    site.release(FRAME, clinical_thresholds=[past(0.4, 2)])
    assert starts(Site()) - starts(site) == {0.4}


def test_a_model_with_a_shifted_intercept_has_the_same_predictions():
    site = Site()
    site.release(FRAME)
    shift = np.log(past(0.2, 1) / (1 - past(0.2, 1)) * 4)
    assert site.performance(FRAME, logistic(intercept=-1 - shift)).measures.cells.is_withheld


def test_a_withheld_threshold_of_the_model_leaves_in_no_group_or_verdict_and_can_be_signed_off():
    site, near = Site(), logistic(threshold=past(0.2, 3))
    site.release(FRAME)
    answer = site.submit(FRAME, near, subgroups={"sex": ["female", "male"]})
    [section] = answer.release.sections
    assert all(each.measures.cells.is_withheld for each in section.performances[0].breakdowns[0].groups)
    assert not {"threshold_holds", "threshold_misses"} & set(section.rulings[0].evidence)
    [row] = study_results(site.pinned, {"here": [answer.release]}, ["here"]).results
    assert row.metrics["sensitivity"].reason == TOO_CLOSE and row.metrics["auroc"].value
    site.sign_off(answer.fuller)
    assert site.release(FRAME, near, subgroups={"sex": ["female", "male"]}) == answer.fuller.release


def test_thresholds_are_8_patients_apart_in_each_subgroup():
    site, sex = Site(), {"sex": ["female", "male"]}
    site.release(FRAME, clinical_thresholds=[0.35], subgroups=sex)
    sent = site.performance(FRAME, clinical_thresholds=[past(0.35, 10)], subgroups=sex)
    assert sent.measures.clinical[0].cells
    assert [each.measures.clinical[0].withheld for each in sent.breakdowns[0].groups] == [
        "close_to_another"
    ] * 2


def test_a_nearly_equal_target_is_withheld_and_a_repeat_is_not():
    site, settings = Site(), {"methods": ["rethreshold"], "protocol": "holdout"}
    first = site.release(FRAME, **settings)
    assert site.release(FRAME, **settings) == first
    withheld = [
        site.performance(FRAME, target_sensitivity=target, **settings).measures.cells.is_withheld
        for target in (0.84, 0.86, 0.87)
    ]
    assert withheld == [True, False, True]


def test_many_visits_of_one_patient_between_two_thresholds_are_one_patient():
    x = np.log(0.350005 / 0.649995) + 1
    site = Site(accepts_heavy=True)
    visits = pd.concat([FRAME, patients(12, seed=9).assign(id="frequent", x=x, z=0.0)])
    site.release(visits, clinical_thresholds=[0.35])
    assert site.submit(visits, clinical_thresholds=[0.35001]).fuller.clashes[0].patients == 1


def test_a_threshold_that_left_while_a_release_waited_is_found_at_sign_off():
    site = Site(Policy(review_every_release=True))
    first = site.submit(FRAME, name="first", clinical_thresholds=[0.35])
    second = site.submit(FRAME, name="second", clinical_thresholds=[past(0.35, 2)])
    site.sign_off(first)
    [clash] = new_clashes(second.entries, Site().ledger, site.ledger, site.policy)
    assert (clash.kind, clash.patients) == ("threshold", 2)


@pytest.mark.parametrize("seed", range(10))
def test_an_unadapted_study_costs_a_later_cross_fitted_one_no_threshold(seed):
    site, frame = Site(), patients(300, seed=seed)
    site.release(frame)
    [section] = site.release(frame, methods=["as_is", "rethreshold", "recalibrate"]).sections
    assert not any(each.measures.cells.is_withheld for each in section.performances)
