"""A verdict weighs size as well as significance, and what it advises is shown and saved. Simulated data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulated_site import COEFFICIENTS, patients, true_model
from benchmarks.verdicts import CHANGED, SLIGHTLY_OFF, WEAK, weak_model
from sitefit.domain.estimate import Estimate
from sitefit.models import catalogue
from sitefit.models.card import Card
from sitefit.models.equation import build
from sitefit.protocol.plan import Analysis
from sitefit.reporting.cells import VERDICTS
from sitefit.results.schema import Performance
from sitefit.results.verdicts import _cost
from sitefit_agent import evaluate
from sitefit_agent.analysis.methods import MethodRunner
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.learning.adapt import Adaptation
from sitefit_agent.learning.margins import Margins
from sitefit_agent.learning.verdict import decide
from sitefit_agent.scoring.saving import AdvisedAgainst

SIMPLE = ["as_is", "rethreshold", "recalibrate"]


def judged(model, frame, methods=SIMPLE, **settings):
    found = evaluate(model, frame, methods=methods, curves=False, **settings)
    return found.results.verdicts[0], {row.method: row for row in found.results.results}, found


def test_a_model_that_barely_ranks_is_dropped():
    verdict, rows, _ = judged(weak_model(), patients(8000, 0, shift=0.6, coefficients=WEAK))
    assert rows["as_is"].metrics["auroc"].low > 0.5
    assert verdict.choice == "no_discrimination"


@pytest.mark.parametrize("threshold", [0.001, 0.99])
def test_a_model_that_flags_everyone_or_no_one_is_not_kept(threshold):
    verdict, _, found = judged(true_model(threshold=threshold), patients(2000, 0))
    assert verdict.choice == "no_benefit"
    with pytest.raises(AdvisedAgainst, match="no benefit"):
        found.adapted()


def test_benefit_is_judged_at_the_clinical_thresholds():
    frame = patients(4000, 0)
    assert judged(true_model(), frame, clinical_thresholds=[0.01, 0.95])[0].choice == "no_benefit"
    verdict = judged(true_model(), frame, clinical_thresholds=[0.01, 0.2])[0]
    assert verdict.choice == "as_is" and "benefit_shown" in verdict.evidence


def test_missing_inputs_are_blamed_by_their_part_in_the_model():
    main, minor = patients(3000, 0), patients(3000, 0)
    main.loc[:2399, ["a", "b"]] = np.nan
    minor.loc[:2399, "d"] = np.nan
    verdict = judged(true_model(), main)[0]
    assert (verdict.choice, verdict.missing_inputs) == ("missing_inputs", ("a", "b"))
    assert "a (80%) and b (80%) are missing" in verdict.sentence
    verdict = judged(true_model(), minor)[0]
    assert not verdict.lacks_inputs and "d (80%) is missing" in verdict.sentence


def test_a_score_that_lacks_much_of_its_input_is_not_simply_kept():
    generator = np.random.default_rng(0)
    died = generator.random(2000) < 0.15
    frame = pd.DataFrame(
        {
            "respiratory_rate": generator.normal(20 + 4 * died, 3).round(),
            "systolic_bp": generator.normal(118 - 18 * died, 15).round(),
            "gcs": np.where(generator.random(2000) < 0.25 + 0.35 * died, 12.0, 15.0),
            "death_in_hospital": died,
        }
    )
    qsofa = build(Path(catalogue.__file__).with_name("qsofa.toml"))
    assert judged(qsofa, frame)[0].sentence.startswith("Keep")
    frame.loc[:1459, "gcs"] = np.nan
    verdict = judged(qsofa, frame)[0]
    assert (verdict.choice, VERDICTS[verdict.recommendation]) == ("as_is", ("Only partly tested", "warn"))
    assert "Keep" not in verdict.sentence and "gcs (73%) is missing" in verdict.sentence


def test_skipping_a_refit_that_cannot_gain_changes_no_verdict():
    """From coefficients that are right to ones that a refit clearly beats, through the tolerance."""

    class Unskipped(Margins):
        _refit_gains_too_little = False

    skips, choices = 0, set()
    for seed, share in enumerate(np.linspace(0, 0.7, 15)):
        frame = patients(8000, seed, coefficients=COEFFICIENTS + share * (CHANGED - COEFFICIENTS))
        analysis = Analysis(protocol=("cross_fit", "holdout")[seed % 2])
        cohort = Snapshot.of(frame).cohort(true_model().features, "y")
        runner = MethodRunner("m", Adaptation(true_model(), cohort, analysis, seed))
        quick = Margins(runner.adaptation, runner.performance("as_is").metrics, runner._predictions)
        verdict = decide("m", quick)
        assert verdict == decide("m", Unskipped(quick.adaptation, quick.as_is, quick.predicted))
        skips += quick._refit_gains_too_little and quick.other_coefficients["coefficients_differ"] > 0
        choices.add(verdict.choice)
    assert skips >= 2 and "site_specific" in choices


def test_a_borderline_ranking_is_put_down_to_missing_inputs_and_never_to_plentiful_events():
    def at_the_tolerance(frame):
        found = (judged(true_model(), frame, tolerances={"auroc": step / 20})[0] for step in range(11, 18))
        return {each.recommendation: each for each in found}

    frame = patients(1000, 0)
    unclear = at_the_tolerance(frame)["ranking_unclear"]
    assert unclear.choice == "too_few_events" and unclear.sentence.startswith("Do not rely on the model yet")
    frame.loc[:799, ["a", "b"]] = np.nan
    assert set(at_the_tolerance(frame)) <= {"rests_on_gaps", "missing_inputs"}


@pytest.mark.parametrize("scale", [1, 0.3])
def test_a_small_site_is_told_of_risks_that_are_four_times_too_high(scale):
    for seed in range(5):
        frame = patients(1400, seed, shift=-1.8, coefficients=scale * COEFFICIENTS)
        verdict, rows, _ = judged(true_model(), frame)
        assert rows["as_is"].metrics["oe_ratio"].high < 0.5 and rows["as_is"].events < 100
        assert "too high on average" in verdict.sentence


def test_a_yes_or_no_test_is_told_what_it_misses_and_is_held_only_to_a_stated_target(tmp_path):
    (path := tmp_path / "t.toml").write_text(
        'name = "t"\noutcome = "y"\ncolumn = { name = "t", holds = "test" }'
    )
    frame = pd.DataFrame({"y": np.repeat([1, 1, 0, 0], [120, 80, 20, 780])})
    frame["t"] = np.repeat([1, 0, 1, 0], [120, 80, 20, 780])
    kept = judged(build(path), frame)[0]
    assert kept.recommendation == "as_is"
    assert "it misses 80 cases and raises 20 false alarms. No target is stated" in kept.sentence
    held = judged(build(path), frame, target_sensitivity=0.85)[0]
    assert held.recommendation == "misses_target" and "No target" not in held.sentence


def test_a_finding_says_when_the_error_that_it_names_is_one_that_the_verdict_keeps():
    verdict, _, found = judged(true_model(), patients(8000, 0, shift=0.3), tolerances={"oe_ratio": 0.7})
    [finding] = found.results.findings.values()
    assert verdict.choice == "as_is" and "too low" in finding and "too small to matter" in finding


def test_a_threshold_moves_only_towards_a_stated_target():
    model, frame = true_model(threshold=0.4), patients(2000, 0)
    assert judged(model, frame, clinical_thresholds=[0.4])[0].choice == "as_is"
    stating = true_model(threshold=0.4, card=Card(target_sensitivity=0.9))
    for target, (verdict, rows, _) in {
        0.85: judged(model, frame, target_sensitivity=0.85),
        0.9: judged(stating, frame),
    }.items():
        assert verdict.choice == "rethreshold"
        assert rows["rethreshold"].metrics["sensitivity"].value == pytest.approx(target, abs=0.01)
        before, after = (f"{1000 * rows[each].metrics['flag_rate'].value:.0f}" for each in SIMPLE[:2])
        assert f"flags go from {before} to {after}" in verdict.sentence and "net benefit" in verdict.sentence


@pytest.mark.parametrize(("threshold", "target", "is_costly"), [(0.4, 0.95, True), (0.15, 0.9, False)])
def test_a_fall_in_net_benefit_is_laid_to_the_target(threshold, target, is_costly):
    verdict = judged(true_model(threshold=threshold), patients(8000, 0), target_sensitivity=target)[0]
    assert verdict.choice == "rethreshold"
    assert f"set for the target. Weighing errors as the old threshold of {threshold} does" in verdict.sentence
    assert ("check that the target is worth that cost" in verdict.sentence) == is_costly


def test_new_risks_keep_a_clinical_threshold():
    verdict, rows, found = judged(true_model(threshold=0.1), patients(2000, 0, shift=-1))
    assert verdict.choice == "recalibrate"
    assert rows["recalibrate"].threshold == found.adapted().threshold == 0.1
    assert not rows["recalibrate"].metrics["sensitivity"].by_construction


def test_a_plan_that_states_the_default_target_is_spelt_as_stored_plans_are():
    assert Analysis(target_sensitivity=0.85).settled().canonical() == b"{}"
    assert Analysis().settled().keep_threshold


@pytest.mark.slow
def test_a_large_site_ignores_a_small_error_unless_the_plan_is_stricter():
    frame = patients(100_000, 0, **SLIGHTLY_OFF)
    verdict = judged(true_model(), frame, ["as_is"])[0]
    assert (verdict.choice, verdict.evidence) == ("as_is", ("calibration_tolerable", "coefficients_differ"))
    assert judged(true_model(), frame, ["as_is"], tolerances={"oe_ratio": 1})[0].choice == "recalibrate"


def test_an_advised_refit_has_a_row_and_is_saved():
    verdict, rows, found = judged(true_model(), patients(2000, 0, coefficients=CHANGED))
    assert verdict.choice == found.adapted().manifest.method == list(rows)[-1] == "site_specific"
    assert "Against recalibration" in verdict.sentence and not verdict.close_call


def test_a_verdict_that_the_split_can_change_is_a_close_call():
    frame = patients(8000, 1, coefficients=(0.8, -0.6, 0.5, 0.7))
    gains = [0.005 * step for step in range(1, 9)]
    found = [judged(true_model(), frame, tolerances={"auroc_gain": gain})[0] for gain in gains]
    last = max(index for index, each in enumerate(found) if each.choice == "site_specific")
    assert found[last].runner_up == found[last + 1].choice and found[last + 1].close_call
    assert "close call" in found[last].sentence


def test_local_scaling_is_named_as_a_cause():
    frame = patients(6000, 0).query("a > 0.3")
    assert judged(true_model(threshold=0.3), frame)[0].choice == "as_is"
    verdict = judged(true_model(threshold=0.3, scaling="local"), frame)[0]
    assert "intercept_differs" in verdict.evidence and "Local scaling is a likely cause" in verdict.sentence


@pytest.mark.slow
@pytest.mark.parametrize("tuning", [{"epochs": 5}, {"epochs": 15, "learning_rate": 0.1}])
def test_fine_tuning_is_as_well_calibrated_as_recalibration(tuning):
    frame, fresh = patients(2000, 0, shift=-1.3), patients(30_000, 1, shift=-1.3)
    errors = []
    for method in ("recalibrate", "fine_tune"):
        adapted = judged(true_model("mlp"), frame, [method], fine_tune=tuning)[2].adapted()
        metrics = judged(adapted, fresh, ["as_is"])[1]["as_is"].metrics
        errors.append(abs(np.log([metrics["oe_ratio"].value, metrics["calibration_slope"].value])))
    assert (errors[1] <= errors[0] + [0.02, 0.1]).all()


def test_figures_that_share_a_range_are_not_said_to_stay():
    rates = {"flag_rate": Estimate(None, 0.93, 1), "missed_per_1000": Estimate(20)}
    row = Performance(model="m@1", method="as_is", site="a", n=200, events=150, metrics=rates)
    assert "flags are within 930–1000 either way and missed cases stay at 20" in _cost(row, row)
