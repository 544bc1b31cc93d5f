"""Random plans, run locally and through the gate on simulated patients, give the same results."""

from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from sitefit.domain.metric import METRICS
from sitefit.reporting.answer import in_brief
from sitefit.reporting.chapters import in_tables
from sitefit.results.assemble import assemble
from sitefit.results.export import filtered, from_json, to_json, to_plain
from sitefit.results.study import study_results
from sitefit_agent.analysis import exact_results
from tests.support.releases import Site, logistic, patients, run_study

MONTHS = [date(2024, month, 1) for month in range(1, 6)]
NEVER_RELEASED = {"r2_cox_snell", "r2_nagelkerke"}
SCORES = (
    "auroc",
    "average_precision",
    "oe_ratio",
    "calibration_slope",
    "calibration_intercept",
    "ici",
    "brier",
)


def random_study(seed):
    """A plan, its models, and its patients. Every third is monitored, and every second of those drifts."""
    generator = np.random.default_rng(seed)

    def pick(*options):
        return options[generator.integers(len(options))]

    settings = {
        "methods": pick(["as_is"], ["as_is", "rethreshold"], ["as_is", "recalibrate"], ["recalibrate"]),
        "protocol": pick("cross_fit", "holdout"),
        "subgroups": pick({}, {"sex": ["female", "male"]}),
        "clinical_thresholds": pick([], [0.5]),
        "complete_cases": pick(False, True),
        "cohort_table": True,
    }
    models = [logistic(), logistic("other", threshold=0.35, x=0.6)][: pick(1, 2)]
    size, visits, intercept = pick(60, 300, 1500, 4000), pick(1, 1, 3), pick(-1, -1, -0.3)
    if seed % 3:
        frame = patients(size, seed=seed, intercept=intercept)
        return settings, models, frame.loc[frame.index.repeat(visits)].reset_index(drop=True), [None]
    frame = pd.concat(
        patients(600, seed=10 * seed + number, intercept=0.2 if seed % 2 and number > 1 else -1).assign(
            date=pd.Timestamp(month)
        )
        for number, month in enumerate(MONTHS[:-1])
    )
    monitoring = {"every": "month", "start": MONTHS[0]}
    return {"monitoring": monitoring, "cohort_table": True}, models, frame, list(pairwise(MONTHS))


def assert_rows_agree(exact, sent):
    assert (exact.model, exact.method) == (sent.model, sent.method)
    if sent.classes:
        assert sent.classes == pytest.approx(exact.classes, abs=2)
        assert sent.n == pytest.approx(exact.n, abs=4) and bool(sent.patients) == bool(exact.patients)
    if sent.no_figures:
        assert exact.no_figures or min(exact.classes) < 20
        return
    assert (
        sent.metrics.keys() <= exact.metrics.keys()
        and sent.paper_intervals.keys() == exact.paper_intervals.keys()
    )
    for key, shown in sent.metrics.items():
        truth = exact.metrics[key]
        assert shown.by_construction == truth.by_construction, key
        if shown.value is None:
            assert shown.low is None or shown.low - 1e-9 <= truth.value <= shown.high + 1e-9, key
        elif key in SCORES:
            assert shown.value == pytest.approx(truth.value, abs=0.5001 * 10**-shown.decimals), key
        elif key in ("sensitivity", "specificity"):
            rows = exact.events if key == "sensitivity" else exact.n - exact.events
            assert shown.value == pytest.approx(truth.value, abs=4 / (rows - 2)), key


def events_needed(row):
    """The events that the advice on size asks for, which are the sample's own if it has enough."""
    words = row.precision.replace(",", "").split()
    return int(words[1]) if words[0] == "About" else row.classes[0]


@pytest.mark.parametrize("seed", range(30))
def test_a_plan_gives_the_same_results_locally_and_through_the_gate(seed):
    settings, models, frame, periods = random_study(seed)
    site, kept, releases = Site(), [], []
    for period in periods:
        releases.append(site.release(frame, *models, period=period, **settings))
        kept.append(from_json(to_json(exact_results(site.local, site.pinned.plan, curves=False))))
    exact = assemble(kept, site.pinned.plan)
    sent = study_results(site.pinned, {"here": releases}, ["here"])

    assert to_plain(exact).keys() == to_plain(sent).keys() and exact.findings.keys() == sent.findings.keys()
    assert exact.warnings == sent.warnings
    assert [each.name for each in exact.cohort_table] == [each.name for each in sent.cohort_table]
    pairs = [*zip(exact.results, sent.results, strict=True), *zip(exact.periods, sent.periods, strict=True)]
    for ours, theirs in zip(exact.sensitivity_analyses, sent.sensitivity_analyses, strict=True):
        pairs += zip(ours.results, theirs.results, strict=True)
    for ours, theirs in pairs:
        assert_rows_agree(ours, theirs)
        if not theirs.no_figures:
            assert theirs.metrics.keys() == ours.metrics.keys() - NEVER_RELEASED
            assert events_needed(theirs) == pytest.approx(events_needed(ours), rel=0.1)
            assert f"{theirs.classes[0]:,}" in theirs.precision
    groups = {(each.model, each.method, each.levels[0]): each for each in exact.subgroups}
    for group in sent.subgroups:
        assert_rows_agree(same := groups[group.model, group.method, group.levels[0]], group)
        assert (group.is_reference, group.gaps.keys()) == (same.is_reference, same.gaps.keys())

    assert [(each.model, each.advice) for each in exact.verdicts] == [
        (each.model, each.advice) for each in sent.verdicts
    ]
    alerts = [
        [(each.model, each.metric, each.start, each.end) for each in side.alerts] for side in (exact, sent)
    ]
    assert alerts[0] == alerts[1] and bool(alerts[0]) == (seed % 6 == 3)


@pytest.mark.parametrize("seed", [1, 2, 4, 5, 7, 8])
def test_a_reader_of_the_json_is_told_what_the_coordinator_would_say(seed):
    settings, models, frame, _ = random_study(seed)
    frames = {"a": frame, "b": patients(2000, seed=100 + seed), "c": patients(2000, seed=200 + seed)}
    results = run_study(frames, *models, **settings | {"clinical_thresholds": [0.2, 0.5]})
    assert results.pooled_benefits
    for document in (in_brief, in_tables):
        assert document(from_json(to_json(results))) == document(results)


def test_repeat_visits_are_not_called_patients():
    frame = patients(900)
    frames = {"a": frame.loc[frame.index.repeat(3)].reset_index(drop=True)}
    foretold = run_study(frames, stage="feasibility", feasibility=True, cohort_table=True)
    assert "'Visits', '2,700'" in repr(in_tables(foretold))
    for advice in (foretold.feasibility[0].sentence, run_study(frames).results[0].precision):
        assert "patients with the outcome" in advice


def test_a_calibration_curve_gains_no_precision_from_copies_of_a_visit():
    frame = patients(3000)
    once, often = (
        run_study({"a": frame.loc[frame.index.repeat(visits)].reset_index(drop=True)}).curves[0].calibration
        for visits in (1, 4)
    )
    for copied, single in zip(often, once, strict=True):
        assert copied.observed.se == pytest.approx(single.observed.se, rel=0.15)


def test_every_metric_that_is_asked_for_is_printed():
    results = run_study({"a": patients(2000), "b": patients(2000, seed=1)})
    for key in results.results[0].metrics:
        assert repr(METRICS[key].label) in repr(in_tables(filtered(results, metrics=[key]))), key
