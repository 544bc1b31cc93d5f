"""Refits to bootstrap samples of a large cohort, which all lie near the original fit.

They share its curvature, which is the dear part of Newton's method. Any curvature leads to the same optimum,
so this leaks nothing. Steps are small, so single precision finds them, to far less than a standard error.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.outcome import Outcome
from sitefit.models.arrays import Floats
from sitefit.stats.logistic import expit
from sitefit.stats.newton import flat_directions, newton_step
from sitefit_agent.learning.logistic import Fits, information

# Under this, any combination of coefficients rests on 20 or more patients, and no sample lacks them all.
MOST_LEVERAGE = 0.05
# A fit that nears separation slows down, and so is left unsettled.
QUICK_STEPS = 6


@dataclass(frozen=True)
class Nearby:
    """The original fit on the shared columns, which are here as columns × rows."""

    outcome: Outcome
    columns: Floats
    coefficients: Floats
    logits: Floats
    residuals: Floats
    curvature: Floats

    @classmethod
    def of(
        cls, design: Floats, outcome: Outcome, patient: NDArray[np.integer], coefficients: Floats
    ) -> Self | None:
        """`coefficients` are those of the first columns. None if a few patients could move them far."""
        own = design[:, : len(coefficients)]
        logits = own @ coefficients
        fitted = expit(logits)
        variances = outcome.weighted(fitted * (1 - fitted))
        curvature = information(design, variances)
        inner = curvature[: own.shape[1], : own.shape[1]]
        if flat_directions(inner[None])[1].any():
            return None
        leverage = variances * np.vecdot(own @ np.linalg.inv(inner), own)
        if np.bincount(patient, leverage).max() > MOST_LEVERAGE:
            return None
        columns, logits, residuals = (_single(each) for each in (design.T, logits, fitted - outcome.event))
        padded = np.pad(coefficients, (0, len(columns) - len(coefficients)))
        return cls(outcome, columns, padded, logits, residuals, curvature)

    def fit(self, weights: Floats, mixing: Floats, ridge: Floats, start: Floats, tolerance: float) -> Fits:
        """As `fit_logistic`. Any fit that has not `converged` is left for that."""
        weights = _single(self.outcome.weighted(weights))
        curvature = mixing.mT @ self.curvature @ mixing + ridge[:, None] * np.eye(mixing.shape[2])
        coefficients = start.copy()

        def shift() -> Floats:
            return (mixing @ coefficients[..., None])[..., 0] - self.coefficients

        def step(shared_gradient: Floats) -> Floats:
            """Takes one, and gives what it gains."""
            gradient = (shared_gradient[:, None] @ mixing)[:, 0] + ridge * coefficients
            taken = newton_step(curvature, gradient, coefficients, lasso=np.zeros(0))
            coefficients[:] += taken
            return -np.vecdot(taken, gradient)

        residuals = weights * self.residuals
        step(residuals @ self.columns.T + shift() @ self.curvature)
        events = _single(self.outcome.event)
        for _ in range(QUICK_STEPS):
            np.matmul(_single(shift()), self.columns, out=residuals)
            residuals += self.logits
            expit(residuals, out=residuals)
            residuals -= events
            residuals *= weights
            if (settled := step(residuals @ self.columns.T) < tolerance).all():
                break
        return Fits(coefficients, settled, np.zeros_like(settled), np.zeros_like(settled))


def _single(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.float32)
