"""Many logistic regressions at once, on one matrix of rows. A resample or a fold is a row of weights."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sitefit.domain.outcome import Outcome
from sitefit.models.arrays import Floats
from sitefit.stats.inputs import Indices
from sitefit.stats.logistic import expit, log_losses
from sitefit.stats.newton import MAX_HALVINGS, MAX_STEPS, SEPARATED_MOVE, flat_directions, newton_step
from sitefit_agent.learning.on_demand import Matrix, joined, parts

TOLERANCE = 1e-12
# A Newton step that moves no logit by more than this is sure to lower the loss (Bach 2010, self-concordance).
SAFE_MOVE = 1.0
# The curvature is the dear part, so it is kept while each step gains this much less than the last.
FAST_CONVERGENCE = 0.02


@dataclass(frozen=True)
class Fits:
    """Logistic fits, one in each row. The first coefficient is the intercept."""

    coefficients: Floats
    converged: NDArray[np.bool_]
    separated: NDArray[np.bool_]
    # Some columns were constant or collinear. Their coefficients are the smallest that fit.
    aliased: NDArray[np.bool_]

    @property
    def usable(self) -> NDArray[np.bool_]:
        return self.converged & ~self.separated


def with_intercept(inputs: Floats) -> Floats:
    """A column of ones, then `inputs`, laid out by column, which is how the fits read them."""
    design = np.ones((len(inputs), inputs.shape[1] + 1), order="F")
    design[:, 1:] = inputs
    return design


def information(design: Matrix, variances: Floats) -> Floats:
    """XᵀWX."""
    scaled = (part * np.sqrt(variances[rows])[:, None] for rows, part in parts(design))
    return reduce(np.add, (each.T @ each for each in scaled))


def fit_logistic(
    design: Matrix,
    outcome: Outcome,
    *,
    weights: Floats | None = None,
    offset: ArrayLike = 0.0,
    ridge: ArrayLike = 0.0,
    lasso: ArrayLike = 0.0,
    mixing: Floats | None = None,
    start: ArrayLike = 0.0,
    tolerance: float = TOLERANCE,
) -> Fits:
    """Minimise Σ weight × log loss + Σ ridge × β²/2 + Σ lasso × |β| for each row of `weights`.

    The outcome's own weights multiply these.
    `design` comes from `with_intercept`. Fit i regresses on `design @ mixing[i]`, so each can have its own
    imputation and scaling. `ridge`, `lasso` and `start` broadcast to fits × coefficients, the intercept
    included, and `offset` to fits × rows. A fit ends when a step would gain less deviance than `tolerance`.
    """
    weights = np.ones((1, len(design))) if weights is None else weights
    if mixing is None:
        mixing = np.broadcast_to(np.eye(design.shape[1]), (len(weights), design.shape[1], design.shape[1]))
    shape = len(weights), mixing.shape[2]
    batch = _LogisticBatch(
        design,
        outcome.event,
        outcome.weighted(weights),
        np.broadcast_to(np.asarray(offset, dtype=float), weights.shape),
        np.broadcast_to(np.asarray(ridge, dtype=float), shape),
        np.broadcast_to(np.asarray(lasso, dtype=float), shape),
        mixing,
    )
    return _newton(batch, np.broadcast_to(np.asarray(start, dtype=float), shape).copy(), tolerance)


@dataclass(frozen=True)
class _LogisticBatch:
    design: Matrix
    event: NDArray[np.bool_]
    weights: Floats
    offset: Floats
    ridge: Floats
    lasso: Floats
    mixing: Floats

    def only(self, fits: NDArray[np.bool_]) -> "_LogisticBatch":
        each = (self.weights, self.offset, self.ridge, self.lasso, self.mixing)
        return _LogisticBatch(self.design, self.event, *(part[fits] for part in each))

    def scores(self, coefficients: Floats) -> Floats:
        mixed = _times(self.mixing, coefficients)
        return joined([mixed @ part.T for _, part in parts(self.design)])

    def gradient(self, coefficients: Floats, fitted: Floats) -> Floats:
        residuals = fitted - self.event
        residuals *= self.weights
        sums = reduce(np.add, (residuals[:, rows] @ part for rows, part in parts(self.design)))
        return _times(self.mixing.mT, sums) + self.ridge * coefficients

    def curvature(self, fitted: Floats, fits: Indices) -> Floats:
        raw = [information(self.design, self.weights[fit] * fitted[fit] * (1 - fitted[fit])) for fit in fits]
        mixing = self.mixing[fits]
        return mixing.mT @ np.array(raw) @ mixing + self.ridge[fits, None] * np.eye(mixing.shape[2])

    def objective(self, coefficients: Floats, logits: Floats) -> Floats:
        penalty = self.ridge * coefficients**2 / 2 + self.lasso * np.abs(coefficients)
        return np.vecdot(self.weights, log_losses(self.event, logits)) + penalty.sum(axis=1)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]


def _newton(batch: _LogisticBatch, coefficients: Floats, tolerance: float) -> Fits:
    going = np.arange(len(coefficients))
    logits = batch.scores(coefficients) + batch.offset
    fitted = expit(logits)
    curvature = batch.curvature(fitted, going)
    flat, aliased = flat_directions(curvature)
    curvature += flat
    fits = Fits(coefficients.copy(), np.zeros_like(aliased), np.zeros_like(aliased), aliased)
    last_gain = np.full(len(going), np.inf)
    for _ in range(MAX_STEPS):
        gradient = batch.gradient(coefficients, fitted) + _times(flat, coefficients)
        step = newton_step(curvature, gradient, coefficients, batch.lasso)
        gain = np.vecdot(step, _times(curvature, step))
        move = batch.scores(step)
        reach = np.maximum(move.max(axis=1), -move.min(axis=1))
        done = gain < tolerance
        if (bold := (reach > SAFE_MOVE) & ~done).any():
            length = _step_length(batch.only(bold), coefficients[bold], logits[bold], step[bold], move[bold])
            step[bold] *= length
            move[bold] *= length
        coefficients += step
        logits += move
        fits.coefficients[going], fits.converged[going] = coefficients, done
        for fit in np.flatnonzero(done & (reach > SEPARATED_MOVE)):
            fits.separated[going[fit]] = np.abs(move[fit, batch.weights[fit] > 0]).max() > SEPARATED_MOVE
        if done.all():
            break
        stale, last_gain = bold | (gain > FAST_CONVERGENCE * last_gain), gain
        if done.any():
            batch = batch.only(~done)
            going, coefficients, logits, curvature, flat, stale, last_gain = (
                part[~done] for part in (going, coefficients, logits, curvature, flat, stale, last_gain)
            )
        fitted = expit(logits)
        if stale.any():
            curvature[stale] = batch.curvature(fitted, np.flatnonzero(stale)) + flat[stale]
    return fits


def _step_length(
    batch: _LogisticBatch, coefficients: Floats, logits: Floats, step: Floats, move: Floats
) -> Floats:
    """Halve each step until it does not raise the loss."""
    ceiling = batch.objective(coefficients, logits) * (1 + 1e-13)
    length = np.ones((len(step), 1))
    for _ in range(MAX_HALVINGS):
        worse = batch.objective(coefficients + length * step, logits + length * move) > ceiling
        if not worse.any():
            break
        length[worse] /= 2
    return length
