"""What a site computes for a study."""

from datetime import date
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.simulated_site import FEATURES, patients, true_model
from sitefit.protocol.plan import PinnedModel, PinnedPlan, Plan
from sitefit.results.study import study_results
from sitefit_agent import evaluate, predict
from sitefit_agent.analysis import Periods, exact_results, run_plan
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.gate.answers import ApprovedTask
from sitefit_agent.gate.gate import gate
from sitefit_agent.gate.ledger import Ledger
from sitefit_agent.gate.policy import Policy
from sitefit_agent.learning.parallel import Workers
from tests.analysis.support import EVERY_METHOD, QUICK, column_model, with_visits


def pin(models, *, stage="evaluate", released_by=None, **settings):
    pinned = [
        PinnedModel(
            name=model.name,
            version=1,
            digest=model.digest,
            features=[feature.name for feature in model.features],
            released_by=released_by,
        )
        for model in models
    ]
    plan = Plan(name="study", models=[model.name for model in models], outcome="y", **settings)
    return PinnedPlan(plan=plan, stage=stage, outcome="y", models=pinned, lead="lead")


def run(pinned, models, frame, period=None):
    return run_plan(
        pinned, "here", {f"{model.name}@1": model for model in models}, Snapshot.of(frame), 2**200, period
    )


@pytest.mark.parametrize("protocol", ["cross_fit", "holdout", "temporal"])
def test_released_figures_are_the_exact_ones_rounded(protocol):
    frame = with_visits(patients(3000, 1, shift=1)).drop(columns="patient")
    # The two outcomes must differ for enough held-out patients, or the gate withholds the second.
    frame = frame.assign(later=frame.y | (frame.d > 1), b=frame.b.mask(frame.c > 1))
    models = [true_model(), column_model("a", "score")]
    extras = {"secondary_outcomes": ["later"], "complete_cases": True, "imputations": 3}
    pinned = pin(
        models, methods=EVERY_METHOD, protocol=protocol, fine_tune=QUICK, clinical_thresholds=[0.3], **extras
    )
    local = run(pinned, models, frame)
    task = ApprovedTask(id="0" * 32, site="here", plan=pinned, standing=True)
    release = gate(task, local, Policy(), Ledger(b"secret", {})).release
    exact, released = exact_results(local, pinned.plan), study_results(pinned, {"here": [release]}, ["here"])
    variants = {each.variant: each.results for each in released.sensitivity_analyses}
    pairs = list(zip(exact.results, released.results, strict=True))
    for each in exact.sensitivity_analyses:
        pairs += zip(each.results, variants[each.variant], strict=True)
    for ours, theirs in pairs:
        for key in ("auroc", "oe_ratio", "brier"):
            assert theirs.metrics[key].value == pytest.approx(ours.metrics[key].value, abs=0.006)
    for ours, theirs in zip(exact.results, released.results, strict=True):
        benefits = [[each.net_benefit.value for each in row.benefits] for row in (ours, theirs)]
        assert benefits[1] == [None] or benefits[1] == pytest.approx(benefits[0], abs=0.01)
    assert len(released.comparisons) == len(exact.comparisons)
    assert [each.choice for each in released.verdicts] == [each.choice for each in exact.verdicts]


@pytest.mark.parametrize("protocol", ["cross_fit", "holdout"])
@pytest.mark.parametrize(("rows", "events"), [(1, 0), (2, 1), (25, 0), (25, 25), (25, 3)])
def test_a_small_site_reaches_the_gate(rows, events, protocol):
    frame, models = patients(rows, 2).assign(y=np.arange(rows) < events), [true_model(scaling="local")]
    pinned = pin(models, methods=EVERY_METHOD, protocol=protocol, complete_cases=True, imputations=2)
    local = run(pinned, models, frame)
    as_is, *others = local.sections[0].performances
    assert {each.declined for each in others} == {"too_few_events"}
    assert protocol == "holdout" or len(as_is.predictions.rows) == rows
    assert exact_results(local, pinned.plan).verdicts[0].choice == "too_few_events"


def test_the_site_that_released_a_model_only_refits_it():
    models = [true_model()]
    [primary] = run(pin(models, released_by="here"), models, patients(400, 3)).sections
    assert ([each.method for each in primary.performances], primary.verdicts) == (["site_specific"], ())


def test_feasibility_scores_nothing_and_development_gives_a_model():
    models, frame = [true_model()], patients(400, 4)
    [counted] = run(pin(models, stage="feasibility", feasibility=True), models, frame).sections
    assert (len(counted.cohort), counted.performances) == (400, ())
    developed = run(pin([], stage="develop", develop={"features": FEATURES}), [], frame).developed
    assert (developed.model.features, developed.training_patients) == (FEATURES, 400)


def test_an_adapted_model_is_monitored_frozen_on_one_period():
    adapted = evaluate(true_model(scaling="local"), patients(600, 5), methods=["recalibrate"]).adapted()
    frame = with_visits(patients(3000, 6)).assign(a=lambda frame: frame.a + 1)
    pinned = pin([adapted], adapted_in="first", protocol="holdout")
    local = run(pinned, [adapted], frame, (date(2024, 4, 1), date(2024, 7, 1)))
    [row], spring = exact_results(local, pinned.plan).periods, frame[frame.date.dt.quarter == 2]
    assert (row.method, row.n, row.threshold) == ("as_is", len(spring), adapted.threshold)
    assert row.metrics["oe_ratio"].value == pytest.approx(
        spring.y.sum() / predict(adapted, spring).risk.sum()
    )
    assert local.sections[0].verdicts[0].adapted is None


@pytest.mark.parametrize(
    ("last_row", "today", "floor", "ends"),
    [
        ("2024-05-31", date(2025, 1, 1), 10, ["02-01", "03-01", "04-01", "05-01", "05-20"]),
        ("2024-05-31", date(2025, 1, 1), 20, ["03-01", "05-01", "05-20"]),
        ("2024-05-31", date(2024, 3, 31), 10, ["02-01", "03-01"]),
        ("2024-03-25", date(2025, 1, 1), 10, ["02-01", "03-01"]),
    ],
)
def test_periods_have_ended_never_overlap_and_reach_the_floor(last_row, today, floor, ends):
    days = np.arange("2023-12-01", np.datetime64(last_row) + 1, dtype="datetime64[D]")
    snapshot = Snapshot.of(patients(len(days), 7).assign(date=days, y=np.arange(len(days)) % 2))
    pinned = pin([true_model()], monitoring={"every": "month", "start": "2024-01-01", "end": "2024-05-20"})
    periods, released, since = Periods(pinned, snapshot, today=today), [], date(2024, 1, 1)
    while isinstance(period := periods.next_from(since, floor=floor), tuple):
        released.append(period)
        since = period[1]
    edges = [date.fromisoformat(f"2024-{day}") for day in ["01-01", *ends]]
    assert released == list(pairwise(edges))


@pytest.mark.parametrize(
    ("target", "is_shared"), [({"target_sensitivity": 0.8}, True), ({"keep_threshold": True}, False)]
)
def test_models_of_one_shape_share_a_local_baseline_unless_each_keeps_its_own_threshold(target, is_shared):
    models = [true_model().revised(name=name, threshold=at) for name, at in (("low", 0.1), ("high", 0.3))]
    pinned = pin(models, methods=["site_specific"], **target)
    low, high = run(pinned, models, patients(1000, 1)).sections[0].performances
    assert (low.predictions is high.predictions) == (low.threshold == high.threshold) == is_shared


def test_a_study_trains_in_its_own_process_whatever_is_set_for_local_commands(monkeypatch):
    monkeypatch.setenv("SITEFIT_WORKERS", "2")
    monkeypatch.setenv("SITEFIT_DASK_SCHEDULER", "never-asked")
    used, models = set(), [true_model()]
    monkeypatch.setattr(Workers, "map", lambda own, work, items, **_: used.add(own) or map(work, items))
    run(pin(models, methods=EVERY_METHOD, fine_tune=QUICK), models, patients(600, 3))
    assert used == {Workers(count=1, scheduler=None)}
