"""Point estimates for many models at once, on the original rows and on each one's resample.

`sitefit.stats` gives one model's metrics with intervals. A bootstrap needs a thousand, weighted, and no interval.
"""

import numpy as np
from numpy.typing import NDArray

from sitefit.models.arrays import Floats

Flags = NDArray[np.bool_]
Scores = dict[str, Floats]

MAX_STEPS = 100
# Newton's error is the square of its last step: here about 1e-5, a hundredth of the Monte Carlo error.
LAST_STEP = 3e-3


def bootstrap_and_test(
    outcome: Flags, logits: Floats, risks: Floats, flagged: Flags, weights: Floats
) -> tuple[Scores, Scores]:
    """Each metric of each model (a row), under its `weights` and then under none. NaN is undefined."""
    areas = np.array([_aurocs(outcome, *model) for model in zip(logits, weights, strict=True)])
    residuals, variances = outcome - risks, risks * (1 - risks)
    squares, calls, y = residuals**2, flagged.astype(float), outcome.astype(float)

    def scores(weight: Floats, auroc: Floats) -> Scores:
        total, events = weight.sum(axis=1), weight @ y
        positives, found = np.vecdot(weight, calls), np.vecdot(weight * y, calls)
        cleared = total - events - (positives - found)
        calibration = _Calibration(y, logits, weight, residuals * weight, variances * weight)
        with np.errstate(divide="ignore", invalid="ignore"):
            return {
                "auroc": auroc,
                "sensitivity": found / events,
                "specificity": cleared / (total - events),
                "ppv": found / positives,
                "npv": cleared / (total - positives),
                "brier": np.vecdot(weight, squares) / total,
                "oe_ratio": events / np.vecdot(weight, risks),
                "calibration_intercept": calibration.intercepts(),
                "calibration_slope": calibration.slopes(),
            }

    return scores(weights, areas[:, 0]), scores(np.ones((1, len(y))), areas[:, 1])


def _aurocs(outcome: Flags, logits: Floats, weights: Floats) -> tuple[float, float]:
    """Weighted and unweighted, from one sort of each class."""
    events, others = (
        rows[np.argsort(logits[rows])] for rows in (np.flatnonzero(outcome), np.flatnonzero(~outcome))
    )
    lower, upper = logits[others], logits[events]
    below, not_above = lower.searchsorted(upper, "left"), lower.searchsorted(upper, "right")
    passed = np.zeros(len(others) + 1)
    np.cumsum(weights[others], out=passed[1:])
    counts = weights[events]
    weighted = counts @ (passed[below] + passed[not_above]) / (2 * counts.sum() * passed[-1])
    return weighted, (below + not_above).mean() / (2 * len(others))


class _Calibration:
    """Newton's method from perfect calibration, whose weighted residuals and variances are already known."""

    def __init__(
        self, y: Floats, logits: Floats, weights: Floats, residuals: Floats, variances: Floats
    ) -> None:
        self._y, self._logits, self._weights = y, logits, weights
        self._first = residuals, variances

    def intercepts(self) -> Floats:
        residuals, variances = self._first
        intercept = np.zeros(len(self._logits))
        for _ in range(MAX_STEPS):
            step = residuals.sum(axis=1) / variances.sum(axis=1)
            intercept += step * _safe_length(np.abs(step))
            if not (np.abs(step) > LAST_STEP).any():
                break
            residuals, variances = self._at(-intercept[:, None] - self._logits)
        return np.where(np.abs(step) > LAST_STEP, np.nan, intercept)

    def slopes(self) -> Floats:
        (residuals, variances), logits = self._first, self._logits
        low, high = logits.min(axis=1), logits.max(axis=1)
        intercept, slope = np.zeros(len(logits)), np.where(high - low > 1e-9, 1.0, np.nan)
        for _ in range(MAX_STEPS):
            moments = variances * logits
            total, first, second = variances.sum(axis=1), moments.sum(axis=1), np.vecdot(moments, logits)
            excess, centre = residuals.sum(axis=1), first / total
            turn = (np.vecdot(residuals, logits) - centre * excess) / (second - centre * first)
            shift = excess / total - centre * turn
            length = _safe_length(np.maximum(np.abs(shift + turn * low), np.abs(shift + turn * high)))
            intercept, slope = intercept + shift * length, slope + turn * length
            if not (unsettled := np.maximum(np.abs(turn), np.abs(excess / total)) > LAST_STEP).any():
                break
            negated = logits * -slope[:, None]
            negated -= intercept[:, None]
            residuals, variances = self._at(negated)
        return np.where(unsettled | ~np.isfinite(slope), np.nan, slope)

    def _at(self, negated_logits: Floats) -> tuple[Floats, Floats]:
        with np.errstate(over="ignore"):
            risks = np.exp(negated_logits, out=negated_logits)
        risks += 1
        np.reciprocal(risks, out=risks)
        residuals = self._y - risks
        residuals *= self._weights
        variances = 1 - risks
        variances *= risks
        variances *= self._weights
        return residuals, variances


def _safe_length(reach: Floats) -> Floats:
    """The share of a Newton step that surely lowers the loss, if the step moves no logit by more than `reach`."""
    return np.where(reach > 1, np.log1p(reach) / reach, 1)
