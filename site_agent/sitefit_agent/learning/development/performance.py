"""Point estimates for many models at once, on the original rows and on each one's resample.

`sitefit.stats` gives one model's metrics with intervals. A bootstrap needs a thousand, with weights. They are
taken in single precision, which halves the time, and errs by far less than the resampling does.
"""

from dataclasses import dataclass

import numpy as np

from sitefit.domain.outcome import Outcome
from sitefit.models.arrays import Floats
from sitefit.stats.inputs import Flags, Indices
from sitefit.stats.logistic import expit, fit_intercept, fit_line, separated

Scores = dict[str, Floats]

QUICK_STEPS = 6
# Newton's error is the square of its last step: here about 1e-5.
LAST_STEP = 3e-3
# Halley's is about a tenth of the cube.
LAST_CUBIC_STEP = 0.04
# The bits that are zero in a double that was made from a single.
_SPARE_BITS = (1 << 29) - 1


def bootstrap_and_test(
    outcome: Outcome, logits: Floats, risks: Floats, flagged: Flags, weights: Floats
) -> tuple[Scores, Scores]:
    """Each metric of each model (a row), under its `weights`, then on the original rows. NaN is undefined."""
    y, calls, weights = (
        each.astype(logits.dtype) for each in (outcome.event, flagged, outcome.weighted(weights))
    )
    areas = _aurocs(outcome, logits, weights)
    errors = y - risks

    def scores(weight: Floats, auroc: Floats) -> Scores:
        total, events = weight.sum(axis=1), weight @ y
        positives, found = np.vecdot(weight, calls), np.vecdot(weight * y, calls)
        residuals = errors * weight
        cleared = total - events - (positives - found)
        intercepts, slopes = _Calibration(y, logits, np.broadcast_to(weight, logits.shape)).fit(
            risks, residuals
        )
        return {
            "auroc": auroc,
            "sensitivity": found / events,
            "specificity": cleared / (total - events),
            "ppv": found / positives,
            "npv": cleared / (total - positives),
            "brier": np.vecdot(residuals, errors) / total,
            "oe_ratio": events / np.vecdot(weight, risks),
            "calibration_intercept": intercepts,
            "calibration_slope": slopes,
        }

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return scores(weights, areas[0]), scores(outcome.weights.astype(y.dtype)[None], areas[1])


def _aurocs(outcome: Outcome, logits: Floats, weights: Floats) -> Floats:
    """On each resample, then on the original rows, from one sort of each class."""
    (upper, events), (lower, others) = (_sorted(logits, np.flatnonzero(rows)) for rows in outcome.classes)
    below = np.array(list(map(np.ndarray.searchsorted, lower, upper)))
    not_above = below.copy()
    for model, tied in enumerate(_each_row(lower, np.minimum(below, lower.shape[1] - 1)) == upper):
        not_above[model, tied] = lower[model].searchsorted(upper[model, tied], "right")

    def areas(weight: Floats) -> Floats:
        counts, passed = _each_row(weight, events), np.zeros((len(lower), lower.shape[1] + 1))
        passed[:, 1:] = _each_row(weight, others)
        np.cumsum(passed, axis=1, out=passed)
        won = _each_row(passed, below) + _each_row(passed, not_above)
        return np.vecdot(counts, won) / (2 * counts.sum(axis=1, dtype=float) * passed[:, -1])

    if outcome.weight is None:
        return np.array([areas(weights), (below + not_above).mean(axis=1) / (2 * lower.shape[1])])
    return np.array([areas(weights), areas(np.broadcast_to(outcome.weight, logits.shape))])


def _sorted(logits: Floats, rows: Indices) -> tuple[Floats, Indices]:
    """Each model's single-precision logits for `rows`, ascending, and whose they are.

    A row's number rides in the spare bits of its logit, since a sort is several times as fast as an argsort.
    """
    ascending = logits.take(rows, axis=1).astype(np.float64)
    bits = ascending.view(np.int64)
    bits |= rows
    ascending.sort(axis=1)
    order = bits & _SPARE_BITS
    bits ^= order
    return ascending, order


def _each_row(values: Floats, places: Indices) -> Floats:
    """Much quicker than `take_along_axis`."""
    return np.array(list(map(np.ndarray.take, values, places)))


@dataclass(frozen=True)
class _Calibration:
    """Calibration fits for many models. Newton steps settle nearly all, and `sitefit.stats` the rest."""

    y: Floats
    logits: Floats
    weights: Floats

    def fit(self, risks: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """The intercepts with the slope held at 1, and the slopes. The `residuals` are weighted."""
        variances = self._variances(risks)
        return self._intercepts(risks, residuals, variances), self._slopes(residuals, variances)

    def _variances(self, risks: Floats) -> Floats:
        variances = 1 - risks
        variances *= risks
        variances *= self.weights
        return variances

    def _at(self, intercepts: Floats, scaled: Floats) -> tuple[Floats, Floats, Floats]:
        risks = intercepts[:, None] + scaled
        residuals = self.y - expit(risks, out=risks)
        residuals *= self.weights
        return risks, residuals, self._variances(risks)

    def _intercepts(self, risks: Floats, residuals: Floats, variances: Floats) -> Floats:
        intercepts = np.zeros_like(self.logits[:, 0])
        for _ in range(QUICK_STEPS):
            total = variances.sum(axis=1)
            step, bend = residuals.sum(axis=1) / total, 0.5 - np.vecdot(variances, risks) / total
            intercepts += step / (1 + np.clip(step * bend, -0.5, 0.5))
            if (settled := np.abs(step) < LAST_CUBIC_STEP).all():
                break
            risks, residuals, variances = self._at(intercepts, self.logits)
        for model in np.flatnonzero(~settled):
            line = fit_intercept(*self._rows(model))
            intercepts[model] = line.intercept if line else np.nan
        return intercepts

    def _slopes(self, residuals: Floats, variances: Floats) -> Floats:
        logits = self.logits
        intercepts, slopes = np.zeros_like(logits[:, 0]), np.ones_like(logits[:, 0])
        for _ in range(QUICK_STEPS):
            moments = variances * logits
            total, first, second = variances.sum(axis=1), moments.sum(axis=1), np.vecdot(moments, logits)
            excess, centre = residuals.sum(axis=1), first / total
            spread = second - centre * first
            turn = (np.vecdot(residuals, logits) - centre * excess) / spread
            intercepts += excess / total - centre * turn
            slopes += turn
            step = np.maximum(np.abs(turn), np.abs(excess / total))
            settled = (step < LAST_STEP) & (spread > second / 1000)
            if settled.all():
                break
            residuals, variances = self._at(intercepts, slopes[:, None] * logits)[1:]
        for model in np.flatnonzero(~settled):
            outcome, own = self._rows(model)
            line = None if separated(outcome, own) else fit_line(outcome, own, centre=own.mean())
            slopes[model] = line.slope if line else np.nan
        return slopes

    def _rows(self, model: np.intp) -> tuple[Outcome, Floats]:
        rows = self.weights[model] > 0
        outcome = Outcome(self.y[rows] == 1, weight=self.weights[model, rows].astype(float))
        return outcome, self.logits[model, rows].astype(float)
