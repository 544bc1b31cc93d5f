"""The logistic function, and logistic fits of the outcome on a model's own logit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.outcome import Outcome
from sitefit.stats.inputs import Flags, Floats, as_numbers

INWARD = 1e-8

_BLOCK = 16_384  # rows whose temporaries stay in the processor's cache
_MAX_STEPS = 200
_CONVERGED = 1e-9
_FLAT = 1e-30  # information so slight that any intercept fits as well as another


def expit(logit: Floats, out: Floats | None = None) -> Floats:
    with np.errstate(over="ignore"):
        odds_against = np.exp(np.negative(logit, out=out), out=out)
        return np.divide(1, np.add(odds_against, 1, out=out), out=out)


def logit_of(risk: Floats) -> Floats:
    """log(p/(1−p)), with risks of exactly 0 or 1 moved inward by 1e-8."""
    if risk.min() == 0 or risk.max() == 1:
        risk = np.where(risk == 0, INWARD, np.where(risk == 1, 1 - INWARD, risk))
    return np.log(risk / (1 - risk))


def logit_of_log_hazard(log_hazard: Floats) -> Floats:
    """The log odds of the risk 1 − exp(−H), from log H. It is finite and keeps the order, however large H."""
    # Past these bounds the risk is H, or 1, to the last digit. Above them the logit follows its tangent.
    bounded = np.clip(log_hazard, -40, 6)
    hazard = np.exp(bounded)
    return np.log(np.expm1(hazard)) + (log_hazard - bounded) * np.maximum(hazard, 1)


def as_logits(logit: ArrayLike | None, risk: Floats) -> Floats:
    """The model's own logits where there are some: a risk near 1 has lost their last digits."""
    return logit_of(risk) if logit is None else as_numbers(logit, "logit", rows=len(risk))


def log_losses(y: Flags, logit: Floats) -> Floats:
    return np.log1p(np.exp(-np.abs(logit))) + np.maximum(logit, 0) - y * logit


def log_likelihood_of(outcome: Outcome, logit: Floats) -> float:
    return -outcome.sum(log_losses(outcome.event, logit))


def smoothed_log_odds(outcome: Outcome) -> float:
    """With half a row added to each class, so that it is finite."""
    events, others = map(outcome.total, outcome.classes)
    return float(np.log((events + 0.5) / (others + 0.5)))


@dataclass(frozen=True)
class Line:
    """A fit of logit P(y = 1) = intercept + slope·(L − centre).

    `covariance` is 1 × 1 when the slope was held fixed.
    """

    intercept: float
    slope: float
    centre: float
    covariance: Floats
    log_likelihood: float

    def sandwich(self, outcome: Outcome, logit: Floats, of: slice = slice(None)) -> Floats:
        """The covariance `of` some coefficients when visits may be alike, or rows are weighted."""
        if outcome.independent:
            return self.covariance[of, of]
        x = logit - self.centre
        residual = outcome.event - expit(self.intercept + self.slope * x)
        scores = (residual, residual * x)[: len(self.covariance)]
        return outcome.covariance(*(self.covariance[of] @ np.array(scores)))


def fit_intercept(outcome: Outcome, logit: Floats) -> Line | None:
    """Solve Σ(y − σ(a + L)) = 0 by Newton's method inside a bracket. Both outcomes must be present."""
    events, others = map(outcome.total, outcome.classes)
    base = np.log(events / others)
    low, high = base - logit.max(), base - logit.min()
    rough = fit_intercept(*few) if (few := _thinned(outcome, logit)) else None
    intercept = float(np.clip(rough.intercept if rough else 0, low, high))
    last_step = np.inf
    for _ in range(_MAX_STEPS):
        log_likelihood, score, information = _derivatives(outcome, logit, intercept, 1.0, 0.0)
        gradient, curvature = float(score[0]), float(information[0, 0])
        if curvature > _FLAT and abs(gradient) < _CONVERGED * curvature:
            return Line(
                intercept + gradient / curvature, 1.0, 0.0, np.array([[1 / curvature]]), log_likelihood
            )
        low, high = (intercept, high) if gradient > 0 else (low, intercept)
        step = gradient / curvature if curvature > _FLAT else np.inf
        # Far out in a tail Newton's steps stop shrinking, and bisection is quicker.
        if not (low < intercept + step < high and abs(step) < 0.9 * last_step):
            step = float(low + high) / 2 - intercept
        intercept, last_step = intercept + step, abs(step)
    return None


def fit_line(
    outcome: Outcome, logit: Floats, *, centre: float, precision: tuple[float, float] = (0.0, 0.0)
) -> Line | None:
    """Fit both coefficients by Newton's method with step halving. None if that does not converge.

    `precision` gives normal priors on the intercept and the slope, centred on leaving L as it is.
    """
    unchanged, prior = np.array([centre, 1.0]), np.diag(precision)
    point, step, best = _start(outcome, logit, centre), np.zeros(2), -np.inf
    for _ in range(_MAX_STEPS):
        trial = point + step
        log_likelihood, score, information = _derivatives(outcome, logit, trial[0], trial[1], centre)
        pull = prior @ (trial - unchanged)
        objective = log_likelihood - pull @ (trial - unchanged) / 2
        covariance = _inverse(information + prior)
        if covariance is None or objective < best - 1e-12 * abs(best):
            step /= 2
            continue
        point, best, step = trial, objective, covariance @ (score - pull)
        if np.all(np.abs(step) < _CONVERGED * (1 + np.abs(point))):
            intercept, slope = (point + step).tolist()
            return Line(intercept, slope, centre, covariance, log_likelihood)
    return None


def separated(outcome: Outcome, logit: Floats) -> bool:
    """Whether one cut divides the outcomes, so that the slope has no finite estimate."""
    events, others = (logit[members] for members in outcome.classes)
    return bool(others.max() <= events.min() or events.max() <= others.min())


def _thinned(outcome: Outcome, logit: Floats) -> tuple[Outcome, Floats] | None:
    """A sample of very many rows. Starting from its fit halves the passes over them all."""
    if (stride := len(logit) // _BLOCK) < 3:
        return None
    rows = np.arange(0, len(logit), stride)
    outcome, logit = outcome.take(rows), logit[rows]
    return (outcome, logit) if outcome.has_each_class(51) and not separated(outcome, logit) else None


def _start(outcome: Outcome, logit: Floats, centre: float) -> Floats:
    """Failing a rough fit, the flat line: it is safe however extreme the logits are."""
    if (few := _thinned(outcome, logit)) and (rough := fit_line(*few, centre=centre)):
        return np.array([rough.intercept, rough.slope])
    return np.array([smoothed_log_odds(outcome), 0.0])


def _inverse(matrix: Floats) -> Floats | None:
    (a, b), (_, d) = matrix.tolist()
    determinant = a * d - b * b
    return np.array([[d, -b], [-b, a]]) / determinant if determinant > max(1e-14 * a * d, 1e-290) else None


def _derivatives(
    outcome: Outcome, logit: Floats, intercept: float, slope: float, centre: float
) -> tuple[float, Floats, Floats]:
    """The log-likelihood, score and information of a line."""
    sums = np.zeros(6)
    for first in range(0, len(logit), _BLOCK):
        x = logit[first : first + _BLOCK] - centre
        block = outcome.take(slice(first, first + _BLOCK))
        sign = 2.0 * block.event - 1
        # In terms of the log odds against what happened, nothing overflows or cancels at extreme risks.
        against = -sign * (intercept + slope * x)
        tail = np.exp(-np.abs(against))
        larger = 1 / (1 + tail)
        # np.where is much slower on mixed outcomes.
        residual = block.weighted(sign * larger * np.maximum(tail, against > 0))
        weight = block.weighted(tail * larger**2)
        log_likelihood = block.sum(np.log(larger) - np.maximum(against, 0))
        sums += (log_likelihood, residual.sum(), residual @ x, weight.sum(), weight @ x, (weight * x) @ x)
    return float(sums[0]), sums[1:3], np.array([sums[3:5], sums[4:6]])
