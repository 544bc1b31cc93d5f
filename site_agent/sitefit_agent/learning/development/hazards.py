"""The Cox pipeline: impute, standardise, choose the penalty, fit, find the baseline, set the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.follow_up import COMPETING, EVENT
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats
from sitefit.models.preprocessing import Preprocessing
from sitefit.stats.cox import TOLERANCE, CoxFit, PartialLikelihood, RiskSets, fit_cox
from sitefit.stats.inputs import Indices
from sitefit.stats.logistic import logit_of_log_hazard
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.development.imputation import SharedColumns
from sitefit_agent.learning.development.pipeline import (
    INNER_FOLDS,
    Failure,
    Fitted,
    Pipeline,
    inner_folds,
    repeated_rows,
)
from sitefit_agent.learning.development.recipe import Recipe
from sitefit_agent.learning.development.regression import (
    LASSO_STRENGTHS,
    REFIT_TOLERANCE,
    RIDGE_STRENGTHS,
    TUNING_TOLERANCE,
    weak_prior,
)
from sitefit_agent.learning.parallel import Workers


@dataclass(frozen=True)
class _Sample:
    """Some rows' risk sets, and their own standardised columns: `x` for them, `mixing` for any row."""

    sets: RiskSets
    x: Floats
    mixing: Floats
    fill: Floats


class CoxRegression(Pipeline):
    """It is fitted to all of the follow-up. The horizon only says where the baseline is read."""

    at_once = 10

    def __init__(self, cohort: Cohort, recipe: Recipe) -> None:
        super().__init__(cohort, recipe)
        assert cohort.outcome.follow_up is not None
        self._follow_up = cohort.outcome.follow_up
        if (self._follow_up.status == COMPETING).any():
            raise BadInput(
                "A Cox model would treat competing events as censoring, and so overstate every risk. Use "
                "--kind logistic with the same --time and --horizon, which models the risk by the horizon.",
                code=Code.FIT_FAILED,
            )
        self.columns = SharedColumns(self.design, cohort.values)

    def shrunk(self, fitted: Fitted, factor: float) -> Fitted:
        [(weights, bias)] = fitted.layers
        inputs = self.design.inputs(self.cohort.values, fitted.preprocessing)
        predictor = factor * (inputs @ weights + bias)[:, 0]
        likelihood = PartialLikelihood(self._sets(np.arange(len(predictor))), predictor)
        baseline = likelihood.log_baseline_hazard(self._follow_up.horizon)
        logits = logit_of_log_hazard(predictor + baseline)
        return replace(
            fitted,
            layers=[(factor * weights, factor * bias)],
            baseline=float(np.exp(-np.exp(baseline))),
            logits=logits,
            cut=self.cut(logits, fitted.cut_weights),
        )

    def _fit(self, weights: Floats, seeds: Sequence[int], workers: Workers) -> list[Fitted | Failure]:
        return [self._fit_one(row, seed) for row, seed in zip(weights, seeds, strict=True)]

    def _fit_one(self, weights: Floats, seed: int) -> Fitted | Failure:
        sample, strength = self._sample(weights), self._strength(weights, seed)
        fit = self._solve(sample, strength, 0.0, TOLERANCE if weights.min() == 1 else REFIT_TOLERANCE)
        aliased, stabilised = fit.aliased, not fit.finite and not strength
        slopes = sample.mixing[:, 1:]
        if stabilised:
            if self.divides_every_row(self.columns.matrix @ (slopes @ fit.coefficients), weights):
                return Failure.SEPARATION
            fit = fit_cox(sample.sets, sample.x, ridge=weak_prior(self.design, sample.mixing)[1:])
        if not fit.finite:
            return Failure.NO_CONVERGENCE
        shared, scaler = slopes @ fit.coefficients, self.columns.preprocessing
        baseline = fit.likelihood.log_baseline_hazard(self._follow_up.horizon)
        logits = logit_of_log_hazard(self.columns.matrix @ shared + baseline)
        return Fitted(
            layers=[(shared[1 : len(sample.x) + 1, None], shared[:1])],
            baseline=float(np.exp(-np.exp(baseline))),
            preprocessing=Preprocessing(sample.fill, scaler.centre, scaler.scale),
            logits=logits,
            cut=self.cut(logits, weights),
            cut_weights=weights,
            reduced=aliased or not sample.x.any(axis=1).all(),
            stabilised=stabilised,
            strength=strength or None,
        )

    def _sets(self, rows: Indices) -> RiskSets:
        follow_up, sampling = self._follow_up, self.cohort.outcome.sampled.weights
        return RiskSets(follow_up.time[rows], follow_up.status[rows] == EVENT, sampling[rows])

    def _sample(self, weights: Floats) -> _Sample:
        # A patient who is drawn twice is two tied rows to Efron's rule, which a weight of 2 would not be.
        rows, refitted = repeated_rows(weights), self.columns.refit(weights[None])
        [mixing], [fill] = refitted.mixing, refitted.fill
        return _Sample(self._sets(rows), mixing[:, 1:].T @ self.columns.matrix[rows].T, mixing, fill)

    def _solve(self, sample: _Sample, strength: float, start: Floats | float, tolerance: float) -> CoxFit:
        ridge, lasso = (0.0, strength) if self.recipe.penalty == "lasso" else (strength, 0.0)
        return fit_cox(sample.sets, sample.x, ridge=ridge, lasso=lasso, start=start, tolerance=tolerance)

    def _strength(self, weights: Floats, seed: int) -> float:
        """The penalty with the best cross-validated partial likelihood.

        A fold's part is that of all the rows less that of the other folds, since it has too few risk sets of
        its own.
        """
        if not self.recipe.is_tuned:
            return self.recipe.penalty_strength or 0.0
        rows, folds = repeated_rows(weights), inner_folds(self.cohort, weights, seed=seed)
        whole, matrix = self._sets(rows), self.columns.matrix[rows]
        is_ridge = self.recipe.penalty == "ridge"
        candidates = RIDGE_STRENGTHS if is_ridge else LASSO_STRENGTHS * np.sqrt(whole.event_weight.sum())
        losses = np.zeros(len(candidates))
        for fold in range(INNER_FOLDS):
            sample = self._sample(weights * (folds != fold))
            start = np.zeros(len(sample.x))
            for index in reversed(range(len(candidates))):
                fit = self._solve(sample, candidates[index], start, TUNING_TOLERANCE)
                start = fit.coefficients
                predictor = matrix @ (sample.mixing[:, 1:] @ start)
                losses[index] += PartialLikelihood(whole, predictor).loss - fit.likelihood.loss
        return float(candidates[losses.argmin()])
