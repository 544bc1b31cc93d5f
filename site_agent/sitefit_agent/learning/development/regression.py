"""The logistic pipeline: impute, standardise, match, choose the penalty, fit, set the threshold."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from sitefit.models.arrays import Floats
from sitefit.models.design import Design
from sitefit.models.preprocessing import Preprocessing
from sitefit.results.development import Matching
from sitefit.stats.logistic import log_losses
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.development.imputation import SharedColumns
from sitefit_agent.learning.development.matching import match_controls
from sitefit_agent.learning.development.nearby import Nearby
from sitefit_agent.learning.development.pipeline import INNER_FOLDS, Failure, Fitted, Pipeline, inner_folds
from sitefit_agent.learning.development.recipe import Recipe
from sitefit_agent.learning.logistic import TOLERANCE, Fits, fit_logistic
from sitefit_agent.learning.parallel import Workers

# Penalties on standardised coefficients, weakest first. The lasso's are in standard errors of the score.
RIDGE_STRENGTHS = np.logspace(-1, 4, 11)
LASSO_STRENGTHS = np.array([0.03, 0.1, 0.25, 0.5, 0.7, 1, 1.4, 2, 2.8, 4, 8])
# In deviance. A refit's last step is then under a hundredth of a standard error, and far less is left.
REFIT_TOLERANCE = 1e-4
# Tuning only ranks penalties, which differ by much more than this.
TUNING_TOLERANCE = 0.1
# Of a log odds ratio, for a level or for one deviation of a number.
PRIOR_DEVIATION = 2.5
CELLS_AT_ONCE = 500_000


def weak_prior(design: Design, mixing: Floats) -> Floats:
    """A ridge for each coefficient. A level with only one outcome has no finite one without it."""
    per_unit = np.diagonal(mixing, axis1=-2, axis2=-1) ** 2
    slopes = np.arange(design.width + 1) > 0
    return np.asarray(slopes * np.where([True, *design.numeric], 1, per_unit) / PRIOR_DEVIATION**2)


class Regression(Pipeline):
    def __init__(self, cohort: Cohort, recipe: Recipe) -> None:
        super().__init__(cohort, recipe)
        self.columns = SharedColumns(self.design, cohort.values)
        self._width = self.design.width + 1
        self._slopes = np.arange(self._width) > 0
        self.at_once = max(1, min(50, CELLS_AT_ONCE // max(len(cohort), self._width**2)))
        # Newton's method ends in the same place from anywhere, so this start leaks nothing.
        rough = fit_logistic(
            self.columns.matrix[:, : self._width], cohort.outcome, ridge=self._slopes, tolerance=1
        )
        self._start = rough.coefficients[0]
        self._nearby: Nearby | None = None

    def near(self, fitted: Fitted) -> Pipeline:
        if self.recipe.penalty == "lasso" or self.recipe.matched_controls:
            return self
        [(slopes, intercept)], pipeline, cohort = fitted.layers, copy(self), self.cohort
        pipeline._start = np.append(intercept, slopes)
        pipeline._nearby = Nearby.of(self.columns.matrix, cohort.outcome, cohort.patient, pipeline._start)
        return pipeline

    def _fit(self, weights: Floats, seeds: Sequence[int], workers: Workers) -> list[Fitted | Failure]:
        refitted = self.columns.refit(weights)
        mixing, scaler = refitted.mixing, self.columns.preprocessing
        training, offset, matching = self._matched(weights, seeds)
        strengths = self._strengths(training, offset, seeds)
        tolerance = TOLERANCE if weights.min() == 1 else REFIT_TOLERANCE
        fits = self._final(training, offset, mixing, np.outer(strengths, self._slopes), tolerance)
        stabilised = fits.separated & (self.recipe.penalty == "none")
        complete = [
            fit
            for fit in np.flatnonzero(stabilised)
            if self.divides_every_row(
                self.columns.matrix @ (mixing[fit] @ fits.coefficients[fit]), training[fit]
            )
        ]
        if stabilised.any():
            again = self._solve_with_prior(training[stabilised], offset[stabilised], mixing[stabilised])
            fits.coefficients[stabilised], fits.converged[stabilised] = again.coefficients, again.converged
        shared = (mixing @ fits.coefficients[..., None])[..., 0]
        logits = shared @ self.columns.matrix.T

        def result(fit: int) -> Fitted | Failure:
            if fit in complete:
                return Failure.SEPARATION
            if not fits.converged[fit]:
                return Failure.NO_CONVERGENCE
            return Fitted(
                layers=[(shared[fit, 1 : self._width, None], shared[fit, :1])],
                preprocessing=Preprocessing(refitted.fill[fit], scaler.centre, scaler.scale),
                logits=logits[fit],
                cut=self.cut(logits[fit], weights[fit]),
                cut_weights=weights[fit],
                reduced=bool(fits.aliased[fit] or refitted.has_constant[fit]),
                stabilised=bool(stabilised[fit]),
                strength=float(strengths[fit]) or None,
                matching=matching[fit],
            )

        return [result(fit) for fit in range(len(weights))]

    def _matched(
        self, weights: Floats, seeds: Sequence[int]
    ) -> tuple[Floats, Floats, Sequence[Matching | None]]:
        if not self.recipe.matched_controls:
            return weights, np.zeros((len(weights), 1)), [None] * len(weights)
        matched = [
            match_controls(self.cohort, row, seed=seed) for row, seed in zip(weights, seeds, strict=True)
        ]
        training = np.array([each.weights for each in matched])
        offset = np.array([each.offset for each in matched])
        return training, offset, [each.counts for each in matched]

    def _start_for(self, mixing: Floats) -> Floats:
        return np.linalg.pinv(mixing[:, : self._width]) @ self._start

    def _final(
        self, weights: Floats, offset: Floats, mixing: Floats, penalty: Floats, tolerance: float
    ) -> Fits:
        start = self._start_for(mixing)
        if not self._nearby:
            return self._solve(weights, offset, mixing, penalty, start, tolerance)
        fits = self._nearby.fit(weights, mixing, penalty, start, tolerance)
        if (rest := ~fits.converged).any():
            again = self._solve(
                weights[rest], offset[rest], mixing[rest], penalty[rest], start[rest], tolerance
            )
            for name, values in vars(again).items():
                getattr(fits, name)[rest] = values
        return fits

    def _solve(
        self,
        weights: Floats,
        offset: Floats,
        mixing: Floats,
        penalty: Floats,
        start: Floats,
        tolerance: float,
    ) -> Fits:
        is_lasso = self.recipe.penalty == "lasso"
        return fit_logistic(
            self.columns.matrix,
            self.cohort.outcome,
            weights=weights,
            offset=offset,
            ridge=0 if is_lasso else penalty,
            lasso=penalty if is_lasso else 0,
            mixing=mixing,
            start=start,
            tolerance=tolerance,
        )

    def _solve_with_prior(self, weights: Floats, offset: Floats, mixing: Floats) -> Fits:
        prior = weak_prior(self.design, mixing)
        return self._solve(weights, offset, mixing, prior, self._start_for(mixing), TOLERANCE)

    def _strengths(self, weights: Floats, offset: Floats, seeds: Sequence[int]) -> Floats:
        """For each row of `weights`, the penalty with the lowest five-fold log loss within it."""
        if not self.recipe.is_tuned:
            return np.full(len(weights), self.recipe.penalty_strength or 0.0)
        outcome, candidates = self.cohort.outcome, self._candidates(weights)
        folds = np.array(
            [inner_folds(self.cohort, row, seed=seed) for row, seed in zip(weights, seeds, strict=True)]
        )
        losses = np.zeros(candidates.shape)
        for fold in range(INNER_FOLDS):
            fitting, held_out = weights * (folds != fold), np.nonzero(folds == fold)
            mixing = self.columns.refit(fitting).mixing
            start = self._start_for(mixing)
            for strengths, loss in zip(candidates, losses, strict=True):
                penalty = np.outer(strengths, self._slopes)
                start = self._solve(fitting, offset, mixing, penalty, start, TUNING_TOLERANCE).coefficients
                logits = (mixing @ start[..., None])[..., 0] @ self.columns.matrix.T + offset
                each = outcome.weighted(weights)[held_out] * log_losses(
                    outcome.event[held_out[1]], logits[held_out]
                )
                loss += np.bincount(held_out[0], each, minlength=len(weights))
        return candidates[losses.argmin(axis=0), np.arange(len(weights))]

    def _candidates(self, weights: Floats) -> Floats:
        """Strengths × fits."""
        if self.recipe.penalty == "ridge":
            return np.outer(RIDGE_STRENGTHS, np.ones(len(weights)))
        weights = self.cohort.outcome.weighted(weights)
        events = weights @ self.cohort.outcome.event
        return np.outer(LASSO_STRENGTHS, np.sqrt(events * (1 - events / weights.sum(axis=1))))
