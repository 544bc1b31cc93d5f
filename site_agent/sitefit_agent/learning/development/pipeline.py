"""The whole of a model's development, as a function of how often each row counts.

The original sample, a bootstrap resample, a fold and all clusters but one are each a row of such weights, so
validation repeats exactly the code that made the model.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats, Layer
from sitefit.models.design import Design
from sitefit.models.preprocessing import Preprocessing
from sitefit.results.development import GridPoint, Matching
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.development.recipe import Recipe
from sitefit_agent.learning.fitted import Decline, set_threshold
from sitefit_agent.learning.logistic import fit_logistic
from sitefit_agent.learning.parallel import ALONE, Workers
from sitefit_agent.learning.splits import derive, folds

INNER_FOLDS = 5
# Enough for a patient of each class in every inner fold, and two for a network's threshold.
FEWEST_FOR_TUNING = 8


class Failure(Enum):
    TOO_FEW_EVENTS = "too few events or non-events"
    SEPARATION = "complete separation"
    NO_CONVERGENCE = "no convergence"


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """A model, and its `logits` for every row, fitted or not. `cut` is its threshold, as a logit.

    A `reduced` model met a constant or collinear column. A `stabilised` one met partial separation, and
    was fitted with a weak prior. A Cox model has a `baseline` survival at the horizon.
    """

    layers: list[Layer]
    preprocessing: Preprocessing
    logits: Floats
    cut: float
    cut_weights: Floats
    reduced: bool
    stabilised: bool = False
    strength: float | None = None
    grid: tuple[GridPoint, ...] = ()
    matching: Matching | None = None
    baseline: float | None = None


class Pipeline(ABC):
    # How many fits are best made in one call.
    at_once = 1

    def __init__(self, cohort: Cohort, recipe: Recipe) -> None:
        self.cohort, self.recipe, self.design = cohort, recipe, Design(cohort.features)
        self.fewest_patients = FEWEST_FOR_TUNING if recipe.is_tuned else 1
        self._a_row_of_each_patient = [
            rows[np.unique(cohort.patient[rows], return_index=True)[1]]
            for rows in map(np.flatnonzero, cohort.outcome.classes)
        ]
        self._cut_rows = np.flatnonzero(cohort.outcome.event | bool(recipe.target.target_specificity))

    def fit(
        self, weights: Floats, seeds: Sequence[int], *, workers: Workers = ALONE
    ) -> list[Fitted | Failure]:
        """One model for each row of `weights`: whole numbers, alike for all of a patient's rows."""
        drawn = weights > 0
        patients = [
            list(map(np.count_nonzero, drawn.take(rows, axis=1))) for rows in self._a_row_of_each_patient
        ]
        enough = np.min(patients, axis=0) >= self.fewest_patients
        if enough.all():
            return self._fit(weights, seeds, workers)
        kept = [seed for seed, can in zip(seeds, enough, strict=True) if can]
        fits = iter(self._fit(weights[enough], kept, workers) if kept else [])
        return [next(fits) if can else Failure.TOO_FEW_EVENTS for can in enough]

    def near(self, fitted: Fitted) -> "Pipeline":
        """The same pipeline for bootstrap samples, which may be quicker for knowing the original fit."""
        return self

    def cut(self, scores: Floats, weights: Floats) -> float:
        """The threshold at which the weighted rows reach the target."""
        target = self.recipe.target
        rows = self._cut_rows.repeat(weights.take(self._cut_rows).astype(np.intp))
        try:
            return set_threshold(target, self.cohort, rows, scores[rows])
        except Decline:
            raise BadInput(
                "Too few patients set the threshold to reach its target with that confidence. Ask for less.",
                code=Code.TOO_FEW_EVENTS,
            ) from None

    def shrunk(self, fitted: Fitted, factor: float) -> Fitted:
        """Uniform shrinkage: scale the linear predictor, then estimate the intercept or baseline again."""
        ones, scaled = np.ones((len(fitted.logits), 1)), factor * fitted.logits
        shift = fit_logistic(ones, self.cohort.outcome, offset=scaled).coefficients[0, 0]
        weights, bias = fitted.layers[-1]
        return replace(
            fitted,
            layers=[*fitted.layers[:-1], (factor * weights, factor * bias + shift)],
            logits=scaled + shift,
            cut=factor * fitted.cut + shift,
        )

    def divides_every_row(self, scores: Floats, weights: Floats) -> bool:
        events, others = (scores[members & (weights > 0)] for members in self.cohort.outcome.classes)
        return bool(events.min() > others.max())

    @abstractmethod
    def _fit(self, weights: Floats, seeds: Sequence[int], workers: Workers) -> list[Fitted | Failure]: ...


def repeated_rows(weights: Floats) -> NDArray[np.intp]:
    return np.repeat(np.arange(len(weights)), weights.astype(np.intp))


def inner_folds(cohort: Cohort, weights: Floats, *, seed: int) -> NDArray[np.intp]:
    """Each row's fold, or −1 if it has no weight. A patient who is drawn twice stays in one fold."""
    rows, fold = np.flatnonzero(weights), np.full(len(weights), -1)
    fold[rows] = folds(
        cohort.patient_key[rows], cohort.outcome.event[rows], INNER_FOLDS, seed=derive(seed, "inner")
    )
    return fold
