"""A verdict asks only for what its figures support, and quotes them."""

import numpy as np
import pytest

from benchmarks.simulated_site import patients, true_model
from sitefit.results.sentences import interval, precision_note
from sitefit.stats.estimate import Estimate
from sitefit_agent import evaluate


def excludes(estimate, value):
    return not estimate.low <= value <= estimate.high


def test_recalibration_is_advised_only_for_a_fault_that_it_mends():
    overruled = 0
    for seed in range(60):
        methods = ["as_is", "site_specific"]
        found = evaluate(true_model(), patients(700, seed), methods=methods, curves=False).results
        [verdict], metrics = found.verdicts, found.results[0].metrics
        if verdict.choice == "recalibrate":
            assert excludes(metrics["calibration_intercept"], 0) or excludes(metrics["calibration_slope"], 1)
        if "calibration_holds" in verdict.evidence:
            doubt = excludes(metrics["oe_ratio"], 1) or excludes(metrics["calibration_slope"], 1)
            assert ("needs watching" in verdict.sentence, "no need" in verdict.sentence) == (doubt, not doubt)
        overruled += {"calibration_holds", "coefficients_differ"} <= set(verdict.evidence)
    assert overruled


def test_an_update_is_advised_with_its_gain_on_unseen_patients():
    found = evaluate(true_model(), patients(2000, 9, shift=1), methods=["as_is", "recalibrate"]).results
    [verdict], [paired] = found.verdicts, found.comparisons
    assert verdict.choice == "recalibrate"
    assert f"too low on average (O/E {found.results[0].metrics['oe_ratio'].value:.2f}" in verdict.sentence
    assert f"Brier score by {interval(paired.differences['brier'], 4)}" in verdict.sentence


def test_risks_that_separate_the_outcomes_are_not_called_calibrated():
    model, frame = true_model("mlp"), patients(1000, 3)
    risk = model.scores(frame[list("abcd")].to_numpy())
    frame["y"] = (risk > np.quantile(risk, 1 - risk.mean())).astype(int)
    found = evaluate(model, frame, methods=["as_is"]).results
    assert found.results[0].metrics["calibration_slope"].value is None
    assert found.verdicts[0].evidence == ("slope_differs",)


def test_too_few_events_says_how_many_there_are():
    frame = patients(120, 0)
    [verdict] = evaluate(true_model(), frame, methods=["as_is"]).results.verdicts
    assert verdict.sentence.startswith(f"Too few events to tell ({frame.y.sum()} in 120 rows)")


@pytest.mark.parametrize(
    ("metrics", "note"),
    [
        ({"auroc": Estimate(1.0)}, "About 220 events are needed to estimate O/E to within 10%, and"),
        ({"auroc": Estimate(0.77, 0.7, 0.8)}, "172 events are enough to estimate AUROC to within 0.05."),
        ({"auroc": Estimate(0.77, 0.7, 0.8), "oe_ratio": Estimate(2.3)}, "O/E to within 10% and AUROC"),
    ],
)
def test_the_precision_note_claims_only_what_it_worked_out(metrics, note):
    assert note in precision_note(400, 172, metrics)
