"""Net benefit (Vickers and Elkin, 2006). The threshold states a clinical preference, not a tuned cut-off."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.estimate import Difference, Estimate, undefined
from sitefit.domain.outcome import Outcome
from sitefit.stats.design_effects import INDEPENDENT, DesignEffects
from sitefit.stats.inputs import (
    Floats,
    Observed,
    as_predictions,
    as_risks,
    check_proportion,
)
from sitefit.stats.intervals import mean_and_se, normal_interval, paired_difference
from sitefit.stats.rates import Confusion


def net_benefit(
    y: Observed, risk: ArrayLike, *, threshold: float, patient: ArrayLike | None = None
) -> Estimate:
    """TP/n − (FP/n)·t/(1−t): true positives per patient, less false ones at the threshold's exchange rate."""
    outcome, risk = as_predictions(y, risk, patient)
    return normal_interval(*mean_and_se(_benefits(outcome, risk, threshold), outcome))


def net_benefit_from_counts(
    confusion: Confusion, threshold: float, effects: DesignEffects = INDEPENDENT
) -> Estimate:
    harm, n = _harm(threshold), confusion.n
    if n == 0:
        return undefined("there are no patients to count")
    value = (confusion.tp - harm * confusion.fp) / n
    variance = max((confusion.tp + harm**2 * confusion.fp) / n - value**2, 0)
    rows = n / effects.of(confusion.cells, (1, 0, -harm, 0), (1, 1, 1, 1))
    return normal_interval(value, math.sqrt(variance / (rows - 1)) if rows > 1 else None)


def gain_from_counts(
    confusion: Confusion, threshold: float, effects: DesignEffects = INDEPENDENT
) -> Estimate:
    """Net benefit less that of the better of flagging everyone and flagging no one."""
    if confusion.tp + confusion.fn <= threshold * confusion.n:
        return net_benefit_from_counts(confusion, threshold, effects)
    # Against flagging everyone, the model forgoes just the benefit of flagging those whom it clears.
    cleared = Confusion(tp=confusion.fn, fp=confusion.tn, fn=confusion.tp, tn=confusion.fp)
    return net_benefit_from_counts(cleared, threshold, effects).negated()


def treat_all(prevalence: float, threshold: float) -> float:
    """The net benefit of flagging everyone. That of flagging no one is 0."""
    return prevalence - (1 - prevalence) * _harm(threshold)


def net_benefit_gain(
    y: Observed,
    risk: ArrayLike,
    baseline: ArrayLike,
    *,
    threshold: float,
    patient: ArrayLike | None = None,
    cross_fitted: bool = False,
) -> Difference:
    """The net benefit of `risk` less that of `baseline` on the same rows."""
    outcome, risk = as_predictions(y, risk, patient)
    baseline = as_risks(baseline, "baseline", rows=len(risk))
    gains = _benefits(outcome, risk, threshold) - _benefits(outcome, baseline, threshold)
    return paired_difference(*mean_and_se(gains, outcome), cross_fitted=cross_fitted)


def _benefits(outcome: Outcome, risk: Floats, threshold: float) -> Floats:
    return np.where(outcome.event, 1.0, -_harm(threshold)) * (risk >= threshold)


def _harm(threshold: float) -> float:
    if threshold != 0:
        check_proportion(threshold, "clinical threshold")
    return threshold / (1 - threshold)
