"""Release rules 1 and 8: what earlier releases forbid."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest

from sitefit.domain.codes import Code
from sitefit.models.model import Model
from sitefit_agent.gate.answers import Cleared, Hold
from sitefit_agent.gate.ledger import Ledger
from sitefit_agent.gate.policy import Policy
from sitefit_agent.gate.recheck import new_clashes
from tests.support.releases import Site, logistic, patients

SIMILAR = (Code.HELD_SIMILAR_POPULATION,)
FRAME = patients(1000)


def changed(column, count):
    frame = FRAME.copy()
    frame.loc[: count - 1, column] = 1 - frame.loc[: count - 1, column]
    return frame


EDITS = {
    "removed": lambda count: FRAME[count:],
    "added": lambda count: pd.concat([FRAME, patients(count, seed=9)]),
    "outcome": lambda count: changed("y", count),
    "feature": lambda count: changed("x", count),
}


@pytest.fixture(params=[True, False], ids=["identified", "no identifier"])
def site(request):
    """A site that has made one release, and has since been restarted."""
    first = Site(identified=request.param)
    first.release(FRAME)
    return Site(identified=request.param, entries={key: bytes(value) for key, value in first.entries.items()})


@pytest.mark.parametrize("edit", EDITS)
def test_a_change_to_1_or_19_patients_is_held_and_to_20_is_not(site, edit):
    for count in (1, 19):
        assert site.submit(EDITS[edit](count), name="another-study").codes == SIMILAR
    assert isinstance(site.submit(EDITS[edit](20)), Cleared)


def test_another_model_does_not_hide_a_dropped_patient(site):
    assert site.submit(FRAME[1:], logistic("other", w=1.0)).codes == SIMILAR


def test_a_change_in_a_column_that_only_one_release_used_does_not_count(site):
    assert isinstance(site.submit(changed("z", 3), logistic("other", x=1.0, w=1.0)), Cleared)


def test_new_identifiers_do_not_hide_a_dropped_patient(site):
    assert site.submit(FRAME[1:].assign(id="new-" + FRAME.id)).codes == SIMILAR


def test_another_outcome_is_another_population_unless_only_its_name_differs(site):
    assert site.submit(FRAME[1:].assign(other=FRAME.y), outcome="other").codes == SIMILAR
    assert isinstance(site.submit(FRAME[1:].assign(other=changed("y", 50).y), outcome="other"), Cleared)


def test_reordering_rows_changes_no_byte(site):
    settings = {"methods": ["as_is", "recalibrate"], "subgroups": {"sex": ["female", "male"]}}
    assert site.release(FRAME, **settings) == site.release(FRAME.sample(frac=1, random_state=1), **settings)


@pytest.mark.slow
def test_ordinary_studies_of_one_snapshot_all_pass(site):
    dated = FRAME.assign(date=pd.date_range("2020-01-01", periods=1000))
    for model in (logistic(), logistic("other", z=1.0, w=0.1), logistic("third", x=0.5)):
        for protocol in ("cross_fit", "holdout", "temporal"):
            sent = site.release(
                dated,
                model,
                protocol=protocol,
                methods=["as_is", "recalibrate"],
                subgroups={"sex": ["female", "male"]},
            )
            for performance in sent.sections[0].performances:
                assert performance.measures and performance.breakdowns[0].withheld != "similar_population"


def test_repeats_do_not_grow_the_ledger(site):
    before = dict(site.entries)
    site.release(FRAME, name="again")
    assert site.entries == before
    arrays = {key: entry for key, entry in before.items() if key.startswith(("array/", "patch/"))}
    assert sum(map(len, arrays.values())) < 21 * len(FRAME)
    site.release(FRAME, logistic("reversed", z=0.1, x=2.0))
    assert [key for key in site.entries if key.startswith(("array/", "patch/"))] == list(arrays)


def test_a_patient_with_many_visits_is_one_patient():
    visits = pd.concat([FRAME, patients(30, seed=9).assign(id="frequent")])
    site = Site(accepts_heavy=True)
    site.release(visits)
    assert site.submit(FRAME).codes == SIMILAR


def test_a_subgroup_near_an_earlier_one_is_left_out_and_the_rest_goes(site):
    def by_age(cut):
        return site.performance(FRAME, subgroups={"age": {"cut_points": [cut]}})

    assert 0 < (FRAME.age == 60).sum() < 20
    first, near, far = by_age(60), by_age(61), by_age(70)
    assert [each.breakdowns[0].withheld for each in (first, near, far)] == [None, "similar_population", None]
    assert near.measures == first.measures


@pytest.mark.parametrize(
    ("incomplete", "withheld"), [(0, None), (1, "similar_population"), (19, "similar_population"), (20, None)]
)
def test_sensitivity_analyses_that_differ_by_a_few_patients_are_left_out(incomplete, withheld):
    frame = FRAME.copy()
    frame.loc[: incomplete - 1, "z"] = np.nan
    main, *others = Site().release(frame, complete_cases=True, imputations=2).sections
    assert main.performances[0].measures
    assert [section.performances[0].withheld for section in others] == [withheld, withheld]


def test_monitored_periods_pass_and_a_late_row_in_a_released_one_is_held(site):
    dated = patients(600, seed=3).assign(date=np.repeat(pd.to_datetime(["2024-01-05", "2024-02-05"]), 300))
    monitoring = {"every": "month", "start": date(2024, 1, 1)}
    january, february = (date(2024, 1, 1), date(2024, 2, 1)), (date(2024, 2, 1), date(2024, 3, 1))
    for period in (january, february):
        assert site.release(dated, monitoring=monitoring, period=period).period.start == period[0]
    assert site.submit(dated[1:], monitoring=monitoring, period=january).codes == SIMILAR


def test_evaluations_past_the_limit_are_held_and_repeats_are_not_counted():
    site = Site(Policy(max_evaluations=5))
    models = [logistic(f"m{number}", intercept=-number) for number in range(3)]
    first = site.release(FRAME, *models[:2], methods=["as_is", "rethreshold"])
    # Four rows were asked for. The fifth is the one that a verdict advises, and it counts too.
    rows = [(each.model, each.method) for each in first.sections[0].performances]
    assert len(rows) == 5 and ("m0@1", "recalibrate") in rows
    site.release(FRAME, *models[:2], methods=["as_is"], name="repeat")
    assert site.submit(FRAME, models[2]).codes == (Code.HELD_MANY_EVALUATIONS,)
    assert site.submit(FRAME, models[0], clinical_thresholds=[0.3]).codes == (Code.HELD_MANY_EVALUATIONS,)
    site.release(patients(500, seed=4), models[2])
    site.standing = False
    site.release(FRAME, models[2])


def test_holdout_pairs_unidentified_patients_and_counts_each_new_test_set():
    site, first = Site(Policy(max_evaluations=2), identified=False), logistic()
    release = site.release(FRAME, first, logistic("other", w=1.0), protocol="holdout")
    assert [(each.model, each.against_model) for each in release.sections[0].pairings] == [("other@1", "m@1")]
    assert Code.HELD_MANY_EVALUATIONS in site.submit(FRAME, first, protocol="holdout").codes


def test_a_hold_has_its_bytes_and_every_reason():
    site = Site(Policy(max_evaluations=1))
    site.release(FRAME)
    site.policy = Policy(max_evaluations=1, review_every_release=True)
    hold = site.submit(FRAME[1:], methods=["as_is", "rethreshold"])
    assert isinstance(hold, Hold)
    assert hold.codes == (*SIMILAR, Code.HELD_MANY_EVALUATIONS, Code.HELD_FOR_REVIEW)
    assert json.loads(hold.content)["plan_digest"] == site.pinned.digest


def test_a_clash_that_arises_while_a_release_is_held_is_found_at_sign_off():
    site = Site(Policy(review_every_release=True))
    first, second = site.submit(FRAME), site.submit(FRAME[2:])
    then = Ledger(site.ledger.secret, {})
    assert not new_clashes(second.entries, then, site.ledger, site.policy)
    site.sign_off(first)
    [clash] = new_clashes(second.entries, then, site.ledger, site.policy)
    assert (clash.patients, clash.earlier[0].study) == (2, "study")
    assert not new_clashes(second.entries, site.ledger, site.ledger, site.policy)
    assert not new_clashes(first.entries, then, site.ledger, site.policy)


def sign_off(site, frame, *models, **settings):
    hold = site.submit(frame, *models, **settings)
    assert hold.codes == SIMILAR
    site.sign_off(hold)


def test_a_correction_is_signed_off_once_and_a_further_one_again(site):
    corrected = changed("y", 1)
    sign_off(site, corrected)
    site.release(corrected, name="again")
    site.release(corrected, logistic("other", z=1.0, w=0.5), methods=["as_is", "recalibrate"])
    assert site.submit(changed("y", 2), logistic("third", x=0.5)).codes == SIMILAR


def test_a_sign_off_does_not_cover_a_second_figure_that_could_be_subtracted(site):
    second, third = logistic("second", x=0.5), logistic("third", z=0.5)
    site.release(FRAME, second)
    sign_off(site, FRAME[1:])
    assert site.submit(FRAME[1:], second).codes == SIMILAR
    site.release(FRAME[1:], third)
    assert site.submit(FRAME, third).codes == SIMILAR


def test_a_sign_off_does_not_cover_changes_in_a_column_that_it_did_not_use(site):
    site.release(FRAME, logistic("wide", x=1.0, w=1.0))
    sign_off(site, FRAME[:-1])
    assert site.submit(changed("w", 3)[:-1], logistic("other", w=0.5)).codes == SIMILAR


def test_a_reordered_file_passes_under_a_model_that_reads_a_column_otherwise(site):
    strict = logistic("strict")
    features = [each.model_copy(update={"possible": (-2.6, 2.6)}) for each in strict.features]
    strict = Model.from_layers(features, strict.layers, name="strict", outcome="y", threshold=0.2)
    assert 0 < (FRAME[["x", "z"]].abs() > 2.6).any(axis=1).sum() < 20
    site.release(FRAME.sample(frac=1, random_state=1), strict)


def test_reordering_a_file_sorted_by_outcome_does_not_hide_a_near_subgroup():
    site, by_outcome = Site(identified=False), FRAME.sort_values("y")
    site.release(by_outcome, subgroups={"age": {"cut_points": [60]}})
    shuffled = FRAME.sample(frac=1, random_state=1).sort_values("y")
    near = site.performance(shuffled, subgroups={"age": {"cut_points": [61]}})
    assert near.breakdowns[0].withheld == "similar_population"


def test_bands_of_repeat_visits_pass_under_another_model():
    returns = FRAME[FRAME.age < 60][:12].assign(age=70, x=0.1, w=0.2)
    site, visits = Site(), pd.concat([FRAME, returns])
    for model in (logistic(), logistic("other", w=1.0)):
        assert site.performance(visits, model, subgroups={"age": {"cut_points": [60]}}).breakdowns[0].groups


def test_each_number_of_imputations_is_another_evaluation():
    site, frame = Site(Policy(max_evaluations=2)), FRAME.assign(z=FRAME.z.mask(FRAME.index < 50))
    site.release(frame, imputations=2)
    site.release(frame, imputations=2, name="repeat")
    assert site.submit(frame, imputations=3).codes == (Code.HELD_MANY_EVALUATIONS,)
