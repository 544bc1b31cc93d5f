"""Release rules 2 and 3: the floor, and counts."""

import numpy as np
import pandas as pd
import pytest

from sitefit.domain.codes import Code
from sitefit.domain.outcome import Outcome
from sitefit.protocol.rounding import count_range, rounded_count
from sitefit_agent.gate.answers import Blocked
from sitefit_agent.gate.counts import cells, population
from sitefit_agent.gate.policy import Policy
from tests.support.releases import Site, logistic, patients, run_study, table


def test_a_count_is_hidden_up_to_7_and_then_goes_to_the_nearest_5():
    assert [rounded_count(count) for count in (0, 7, 8, 12, 13, 207, 208)] == [
        "≤7",
        "≤7",
        10,
        10,
        15,
        205,
        210,
    ]
    for count in range(200):
        low, high = count_range(rounded_count(count))
        assert low <= count <= high


def test_the_worked_example_of_29_events():
    frame = table(tp=25, fn=4, tn=150, fp=57)
    sent = Site().performance(frame)
    assert (sent.population.events, sent.population.non_events) == (30, 205)
    assert (sent.measures.cells.events.errors, sent.measures.cells.non_events.errors) == ("≤7", 55)

    (result,) = run_study({"here": frame}).results
    sensitivity = result.metrics["sensitivity"]
    assert (sensitivity.value, sensitivity.low, sensitivity.high) == (None, 21 / 28, 1)
    assert "hidden" in sensitivity.reason
    assert result.metrics["specificity"].value == pytest.approx(150 / 205)
    assert (result.confusion.true_positives, result.confusion.false_negatives) == (None, "≤7")


@pytest.mark.parametrize("small_cell_is_flagged", [False, True])
def test_counts_are_the_same_whatever_the_size_of_a_hidden_cell(small_cell_is_flagged):
    for events in range(20, 101):
        sample, rows = Outcome(np.arange(events + 200) < events), np.arange(events + 200)
        sent = {
            (
                population(sample),
                cells(
                    sample, np.where(rows < events, (rows < small) == small_cell_is_flagged, rows % 2 == 0)
                ),
            )
            for small in range(8)
        }
        assert len(sent) == 1


def test_19_events_give_no_metric_and_20_do():
    under, at = (Site().performance(table(tp=10, fn=fn, tn=150, fp=50)) for fn in (9, 10))
    assert (under.measures, under.withheld, under.threshold) == (None, "under_floor", None)
    assert (under.population.events, under.population.non_events) == (20, 200)
    assert 0 < under.mean_risk < 1
    assert at.measures.scores.auroc and at.mean_risk is None


def test_under_the_floor_no_figure_that_was_fitted_to_outcomes_leaves():
    release = Site().release(table(tp=12, fn=7, tn=150, fp=50), methods=["as_is", "recalibrate"])
    section = release.sections[0]
    assert section.performances[1].mean_risk is None
    assert section.pairings == ()
    assert (section.rulings[0].choice, section.rulings[0].evidence) == ("too_few_events", ())


def test_under_the_floor_a_release_does_not_show_whether_a_method_could_be_fitted():
    sent = [Site().release(table(events, 0, 150, 50), methods=["as_is", "recalibrate"]) for events in (3, 19)]
    assert {
        (each.sections[0].performances[1].declined, each.sections[0].performances[1].withheld)
        for each in sent
    } == {(None, "under_floor")}


def test_20_visits_by_one_patient_count_once():
    frame = table(tp=29, fn=9, tn=150, fp=50)
    frame.loc[:19, "id"] = "frequent"
    sent = Site(accepts_heavy=True).performance(frame)
    assert sent.withheld == "under_floor"
    assert (sent.population.events, sent.population.patients.events) == (40, 20)


def test_a_cell_of_many_visits_by_few_patients_is_hidden_and_its_range_holds_the_truth():
    frame = table(tp=40, fn=30, tn=150, fp=50)
    frame.loc[40:69, "id"] = np.repeat(["a", "b", "c"], 10)
    assert Site().performance(frame).measures.cells.events.errors == "≤7"
    sensitivity = run_study({"here": frame}).results[0].metrics["sensitivity"]
    assert sensitivity.low <= 40 / 70 <= sensitivity.high


def test_repeating_every_visit_narrows_no_interval():
    once = patients(600)
    single, triple = (
        run_study({"here": frame}).results[0].metrics for frame in (once, pd.concat([once] * 3))
    )
    for key in ("auroc", "sensitivity", "specificity", "ppv", "oe_ratio"):
        assert triple[key].high - triple[key].low == pytest.approx(
            single[key].high - single[key].low, rel=0.1
        )


def test_a_site_with_under_20_patients_sends_only_a_code():
    assert Site().submit(table(tp=5, fn=4, tn=5, fp=5)) == Blocked(Code.TOO_FEW_PATIENTS)


def test_under_holdout_the_floor_applies_to_the_test_rows():
    release = Site().release(table(tp=50, fn=30, tn=300, fp=100), protocol="holdout")
    assert release.sections[0].cohort.events == 80
    assert release.sections[0].performances[0].withheld == "under_floor"


def test_a_lowered_floor_is_stamped_and_a_raised_one_is_obeyed():
    frame = table(tp=10, fn=5, tn=150, fp=50)
    release = Site(Policy(floor=15)).release(frame)
    assert release.stamps == ("floor",) and release.sections[0].performances[0].measures
    strict = Site(Policy(floor=400)).release(patients(1000))
    assert strict.stamps == () and strict.sections[0].performances[0].withheld == "under_floor"
    assert strict.sections[0].rulings[0].events_needed == 400


def test_a_verdict_does_not_pin_a_hidden_cell():
    rulings = {
        Site().release(table(20 - fn, fn, 400, 10), logistic()).sections[0].rulings[0].evidence
        for fn in (3, 7)
    }
    assert not any("threshold_misses" in evidence for evidence in rulings)


def test_missingness_cannot_give_back_a_small_count():
    def described(missing):
        frame = patients(300)
        frame.loc[: missing - 1, "z"] = np.nan
        return Site().release(frame, stage="feasibility", feasibility=True).variables

    assert described(0) == described(1) == described(7) != described(8)
    assert [(each.name, each.missing, each.quartiles) for each in described(33)] == [
        ("x", "≤7", None),
        ("z", 35, None),
    ]
