"""Choosing and running an internal validation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from sitefit.domain.estimate import Estimate
from sitefit.domain.schema import Closed, Label
from sitefit.results.development import Refits, Validation
from sitefit_agent.learning.development.bootstrap import RECOMMENDED_RESAMPLES, bootstrap
from sitefit_agent.learning.development.cross_validation import (
    Clusters,
    internal_external,
    kfold,
    measure,
    split,
)
from sitefit_agent.learning.development.pipeline import Fitted, Pipeline
from sitefit_agent.learning.development.refits import Repeater, Validated

# A network's every refit is a whole grid search.
KFOLD_REPEATS = {"logistic": 10, "cox": 10, "mlp": 2}


class ValidationScheme(Closed):
    """How to validate. `resamples` counts refits, so k-fold is repeated until it has made that many."""

    method: Validation
    resamples: int | None = Field(None, ge=1, le=100_000)
    folds: int = Field(5, ge=2, le=20)
    cluster: Label | None = None
    shrink: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.method == "iecv") != (self.cluster is not None):
            raise ValueError("--validate iecv and --cluster COLUMN go together: give both or neither.")
        if self.shrink and self.method != "bootstrap":
            raise ValueError("--shrink uses the bootstrap's factor: add --validate bootstrap.")
        return self


def apparent_performance(pipeline: Pipeline, fitted: Fitted) -> dict[str, Estimate]:
    """On the rows that made the model, with the figures that fitting fixes marked as such."""
    recipe = pipeline.recipe
    fixed = {"specificity" if recipe.target.target_specificity else "sensitivity"}
    if recipe.kind == "logistic" and not recipe.matched_controls:
        fixed |= {"oe_ratio", "calibration_intercept"}
        fixed |= {"calibration_slope"} if recipe.penalty == "none" else set()
    return {
        key: replace(estimate, by_construction=key in fixed)
        for key, estimate in measure(pipeline.cohort, fitted).items()
    }


def run_validation(
    scheme: ValidationScheme,
    repeater: Repeater,
    fitted: Fitted,
    apparent: Mapping[str, Estimate],
    clusters: Clusters | None,
) -> Validated:
    if clusters:
        return internal_external(repeater, clusters)
    if scheme.method == "bootstrap":
        return bootstrap(repeater, fitted, apparent, scheme.resamples or RECOMMENDED_RESAMPLES)
    if scheme.method == "kfold":
        usual = KFOLD_REPEATS[repeater.pipeline.recipe.kind]
        repeats = -(-scheme.resamples // scheme.folds) if scheme.resamples else usual
        return kfold(repeater, apparent, k=scheme.folds, repeats=repeats)
    if scheme.method == "split":
        return split(repeater)
    return Validated(
        metrics={},
        summary="Not validated: apparent figures are optimistic.",
        refits=Refits(attempted=0, used=0),
    )
