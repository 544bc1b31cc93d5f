"""A verdict asks only for what its figures support, and quotes them."""

import re
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulated_site import patients, true_model
from sitefit.domain.estimate import Estimate
from sitefit.protocol.findings import Choice, Evidence
from sitefit.protocol.plan import Analysis
from sitefit.results.schema import Performance, Verdict
from sitefit.results.sentences import precision_note
from sitefit.results.verdicts import worded_verdicts
from sitefit_agent import evaluate

NEUTRAL = {"AUROC": 0.5, "O/E": 1, "intercept": 0, "slope": 1}
KEYS = ("auroc", "oe_ratio", "calibration_intercept", "calibration_slope")
QUOTED = re.compile(r"(AUROC|O/E|intercept|slope) (?:\S+, )?(\S+) to ([^;]+)")
# Where each claim allows the intervals that it quotes to lie: under the neutral value, across it, or over it.
CLAIMS = {
    "too high on average": {-1},
    "too low on average": {1},
    "too extreme": {-1},
    "too alike": {1},
    "no need to update its risks": {0},
    "needs watching but passes the overall test": {-1, 0, 1},
    "alone does not show": {0},
    "backwards": {-1},
    "not shown to rank patients better than chance": {0},
    "too little better than chance": {1},
    "too small to matter": {-1, 0, 1},
    "well enough to be of use": {-1, 0, 1},
}


def excludes(estimate, value):
    return not estimate.low <= value <= estimate.high


def estimates_near(neutral):
    """With a value or only a range, or else missing. Limits are whole hundredths, so they print exactly."""
    limits = st.lists(st.integers(-20, 20).map(lambda step: neutral + step / 100), min_size=3, max_size=3)
    whole = limits.map(sorted).map(lambda each: Estimate(each[1], each[0], each[2]))
    return whole | whole.map(lambda each: Estimate(None, each.low, each.high)) | st.just(Estimate(None))


def sentence_for(choice, evidence, metrics, **settings):
    row = Performance(model="m", method="as_is", n=1000, events=200, metrics=metrics)
    [worded] = worded_verdicts(
        [Verdict(model="m", choice=choice, evidence=tuple(evidence))], [row], [], Analysis(**settings)
    )
    assert worded.sentence.startswith(worded.advice) and worded.sentence.endswith(f"{worded.reason}.")
    return worded.sentence


@pytest.mark.slow
@settings(max_examples=500)
@given(
    st.sampled_from(get_args(Choice)),
    st.lists(st.sampled_from(get_args(Evidence)), min_size=1, unique=True),
    st.tuples(*map(estimates_near, NEUTRAL.values())),
)
def test_a_verdict_never_reads_against_an_interval_that_it_quotes(choice, evidence, estimates):
    sentence = sentence_for(choice, evidence, dict(zip(KEYS, estimates, strict=True)))
    for words, figures in re.findall(r"([^()]*) \(([^()]*)\)", sentence):
        for label, low, high in QUOTED.findall(figures):
            [allowed] = [sides for claim, sides in CLAIMS.items() if words.endswith(claim)]
            assert (float(low) > NEUTRAL[label]) - (float(high) < NEUTRAL[label]) in allowed, sentence


@pytest.mark.parametrize(
    ("intercept", "reason"),
    [
        (Estimate(0.14, 0.02, 0.26), "its risks are too low on average (intercept 0.14, 0.02 to 0.26)"),
        (
            Estimate(0.11, -0.01, 0.23),
            "the overall test rejects the level of its risks, which one figure alone does not show "
            "(O/E 1.09, 0.99 to 1.19)",
        ),
    ],
)
def test_a_fault_is_told_with_the_figure_that_shows_it(intercept, reason):
    metrics = {"oe_ratio": Estimate(1.09, 0.99, 1.19), "calibration_intercept": intercept}
    sentence = sentence_for("recalibrate", ["intercept_differs"], metrics)
    assert sentence.startswith(f"Recalibrate the model: {reason}.")


@pytest.mark.slow
def test_recalibration_is_advised_only_for_a_fault_that_it_mends():
    overruled = 0
    for seed in range(200):  # about one site in a hundred has its closed test overruled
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
    assert f"Brier score by {paired.differences['brier'].text(4)}" in verdict.sentence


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
    assert verdict.sentence.startswith(f"Too few events to tell: {frame.y.sum()} patients with the outcome")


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


def test_a_repeated_score_that_ranks_backwards_is_not_put_down_to_the_outcome_s_coding():
    metrics = {"auroc": Estimate(0.4, 0.35, 0.45)}
    assert "how the outcome is coded" in sentence_for("no_discrimination", [], metrics)
    sentence = sentence_for("no_discrimination", [], metrics, episodes={"lead_time": "6h"})
    assert "where events come early" in sentence and "coded" not in sentence


@pytest.mark.parametrize("threshold", [1e-4, 0.2, 0.9999])
@pytest.mark.parametrize("rows", [600, 6000])
def test_a_verdict_is_the_same_whether_or_not_the_plan_runs_the_method_that_it_advises(rows, threshold):
    model, frame = true_model().revised(threshold=threshold), patients(rows, 3, shift=1)
    alone, beside = (
        evaluate(model, frame, methods=methods).results.verdicts[0]
        for methods in (["as_is"], ["as_is", "recalibrate"])
    )
    assert (alone.choice, alone.evidence, alone.runner_up) == (
        beside.choice,
        beside.evidence,
        beside.runner_up,
    )
    assert alone.choice == ("recalibrate" if threshold == 0.2 else "no_benefit")
