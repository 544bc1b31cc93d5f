"""Updating a model's intercept and slope, and testing whether the data call for it."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.codes import Code
from sitefit.domain.estimate import Estimate
from sitefit.domain.outcome import Outcome
from sitefit.errors import BadInput
from sitefit.stats.calibration import intercept_fit, slope_fit
from sitefit.stats.inputs import Floats, Observed, as_scores
from sitefit.stats.logistic import Line, expit, fit_intercept, fit_line, log_likelihood_of

Update = Literal["original", "intercept", "recalibration", "refit"]

# Ordinary differences between hospitals, as standard deviations of the intercept and the slope.
_USUAL_SPREAD = np.array([0.3, 0.15])
_VAGUE = (0.01, 0.25)
LEAST_SLOPE = 0.01
_LEVEL = 0.05


class Recalibration(NamedTuple):
    intercept: float
    slope: float

    def apply(self, logit: Floats) -> Floats:
        return self.intercept + self.slope * logit


@dataclass(frozen=True, slots=True)
class Refit:
    """An unpenalised refit of a logistic model. `coefficients` counts the predictors', not the intercept."""

    log_likelihood: float
    coefficients: int


@dataclass(frozen=True, slots=True)
class ClosedTest:
    """The simplest update that was not rejected, and the p-value of each that was tested."""

    choice: Update
    p_values: dict[Update, float]
    intercept: Estimate
    slope: Estimate


def recalibrate(y: Observed, logit: ArrayLike, *, patient: ArrayLike | None = None) -> Recalibration:
    """Fit a + bL, shrunk towards a = 0 and b = 1. The slope stays positive, so the ranking is unchanged.

    Each coefficient has a normal prior as wide as ordinary differences between hospitals. Where the data
    show a larger difference the prior widens to match, so that a gross error is corrected almost in full.
    """
    outcome, logit = as_scores(y, logit, patient, "logit")
    shift = fit_intercept(_both_outcomes(outcome), logit)
    # About this centre the two coefficients are nearly uncorrelated, so each can be shrunk on its own.
    fitted = expit(logit + (shift.intercept if shift else 0))
    centre = float(np.average(logit, weights=outcome.weighted(fitted * (1 - fitted) + 1e-12)))
    free = _converged(fit_line(outcome, logit, centre=centre, precision=_VAGUE))
    variance = np.diag(free.covariance)
    design_effect = _design_effects(free, outcome, logit)
    change = np.array([free.intercept - centre, free.slope - 1])
    precision = design_effect / np.maximum(change**2 - variance * design_effect, _USUAL_SPREAD**2)
    line = _converged(fit_line(outcome, logit, centre=centre, precision=(precision[0], precision[1])))
    if line.slope < LEAST_SLOPE:
        return Recalibration(_converged(fit_intercept(outcome, LEAST_SLOPE * logit)).intercept, LEAST_SLOPE)
    return Recalibration(line.intercept - line.slope * centre, line.slope)


def intercept_for_mean(outcome: Outcome, logit: Floats, mean: float) -> float:
    """The a for which σ(a + L) has this mean over the weighted rows."""
    # It is the fitted intercept if each row counts as that share of an event, and the rest as a non-event.
    shares = np.array([mean, 1 - mean])
    weight = np.outer(shares / shares.min(), outcome.weights).ravel()
    shared = Outcome(np.repeat([True, False], len(logit)), weight=weight)
    return _converged(fit_intercept(shared, np.tile(logit, 2))).intercept


def closed_test(
    y: Observed, logit: ArrayLike, *, patient: ArrayLike | None = None, refit: Refit | None = None
) -> ClosedTest:
    """Test each update against the richest, simplest first, at 5% (Vergouwe et al., Stat Med 2017).

    The richest is `refit` if given, and otherwise recalibration. With repeat visits or weights, the
    likelihood ratios are divided by the design effect, as Rao and Scott do.
    """
    outcome, logit = as_scores(y, logit, patient, "logit")
    intercept, shifted = intercept_fit(_both_outcomes(outcome), logit)
    slope, line = slope_fit(outcome, logit)
    fits: dict[Update, tuple[float, int]] = {"original": (log_likelihood_of(outcome, logit), 0)}
    if shifted:
        fits["intercept"] = (shifted.log_likelihood, 1)
    # Under separation there is no slope, yet the likelihood has a bound, which a vague prior nearly reaches.
    if bound := line or _bounded_line(outcome, logit):
        fitted = bound.intercept + bound.slope * (logit - bound.centre)
        fits["recalibration"] = (log_likelihood_of(outcome, fitted), 2)
    if refit and refit.coefficients >= 2:
        fits["refit"] = (refit.log_likelihood, refit.coefficients + 1)
    richest, (best, most) = fits.popitem()
    design_effect = max(
        (_design_effects(fit, outcome, logit).max() for fit in (shifted, line) if fit), default=1
    )
    p_values = {
        update: _chi_squared_p(2 * (best - likelihood) / design_effect, most - parameters)
        for update, (likelihood, parameters) in fits.items()
    }
    choice = next((update for update, p in p_values.items() if p >= _LEVEL), richest)
    return ClosedTest(choice, p_values, intercept, slope)


def _bounded_line(outcome: Outcome, logit: Floats) -> Line | None:
    return fit_line(outcome, logit, centre=outcome.mean(logit), precision=_VAGUE) if np.ptp(logit) else None


def _chi_squared_p(statistic: float, df: int) -> float:
    """The upper tail, by its finite series for whole degrees of freedom, which spares importing SciPy."""
    if statistic <= 0:
        return 1.0
    half = statistic / 2
    orders = (df / 2 - step for step in range(1, df // 2 + 1))
    series = sum(math.exp(order * math.log(half) - half - math.lgamma(order + 1)) for order in orders)
    return min(series + (math.erfc(math.sqrt(half)) if df % 2 else 0.0), 1.0)


def _design_effects(line: Line, outcome: Outcome, logit: Floats) -> Floats:
    return np.maximum(np.diag(line.sandwich(outcome, logit)) / np.diag(line.covariance), 1)


def _both_outcomes(outcome: Outcome) -> Outcome:
    if outcome.one_class:
        raise BadInput(
            "Every row has the same outcome, so no update can be fitted. Use more patients.",
            code=Code.TOO_FEW_EVENTS,
        )
    return outcome


def _converged(line: Line | None) -> Line:
    if line is None:
        raise BadInput(
            "The model's risks are too extreme to recalibrate. Check the units of its inputs.",
            code=Code.FIT_FAILED,
        )
    return line
