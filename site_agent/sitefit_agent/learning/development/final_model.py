"""The model that is kept: the pipeline's fit to every row."""

import math
from collections.abc import Sequence

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats
from sitefit.models.manifest import Scaling
from sitefit.models.model import Model
from sitefit.models.survival import Survival
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.development.grid_search import GridSearch
from sitefit_agent.learning.development.hazards import CoxRegression
from sitefit_agent.learning.development.pipeline import Failure, Fitted, Pipeline
from sitefit_agent.learning.development.recipe import Recipe
from sitefit_agent.learning.development.regression import Regression
from sitefit_agent.learning.development.summary import separator
from sitefit_agent.learning.parallel import Workers

# A range ends this many patients in from each extreme, as a count of fewer would be hidden (release rule 3).
PATIENTS_BEYOND_RANGE = 8

_PIPELINES: dict[str, type[Pipeline]] = {"logistic": Regression, "cox": CoxRegression, "mlp": GridSearch}


def pipeline_for(cohort: Cohort, recipe: Recipe) -> Pipeline:
    return _PIPELINES[recipe.kind](cohort, recipe)


def fit_all_rows(pipeline: Pipeline, seed: int, *, workers: Workers) -> Fitted:
    cohort = pipeline.cohort
    [fit] = pipeline.fit(np.ones((1, len(cohort))), [seed], workers=workers)
    if fit is Failure.TOO_FEW_EVENTS:
        events, others = cohort.outcome.class_patients
        raise BadInput(
            f"{events:,} patients have the outcome and {others:,} do not, but this model needs "
            f"{pipeline.fewest_patients} or more of each. Use more patients, or check the outcome's column.",
            code=Code.TOO_FEW_EVENTS,
        )
    if fit is Failure.SEPARATION:
        raise BadInput(
            "Complete separation: the features predict every patient's outcome, so no fit is finite. Check "
            f"that {separator(cohort)} was known before the outcome; then use fewer, or --penalty ridge.",
            code=Code.FIT_FAILED,
        )
    if isinstance(fit, Failure):
        fix = (
            "a lower learning rate" if pipeline.recipe.kind == "mlp" else "fewer features, or --penalty ridge"
        )
        raise BadInput(f"The fit did not converge. Use {fix}.", code=Code.FIT_FAILED)
    return fit


def as_model(
    pipeline: Pipeline,
    fitted: Fitted,
    features: Sequence[Feature],
    *,
    name: str,
    outcome: str,
    scaling: Scaling,
) -> Model:
    horizon, baseline = pipeline.cohort.horizon, () if fitted.baseline is None else (fitted.baseline,)
    model = Model.from_layers(
        features,
        fitted.layers,
        name=name,
        outcome=outcome,
        threshold=0.5,
        preprocessing=fitted.preprocessing,
        scaling=scaling,
        survival=Survival(unit=horizon.unit, horizons=(horizon.length,), baseline=baseline)
        if horizon
        else None,
    )
    # From the model's own scores, so that patients who tie with the threshold fall on the same side in use.
    scores = model.scores(pipeline.cohort.values, fitted.preprocessing)
    return model.revised(threshold=min(pipeline.cut(scores, fitted.cut_weights), 1))


def with_ranges(cohort: Cohort) -> list[Feature]:
    """The features, each number with the range that the model was developed on."""
    return [
        feature.model_copy(update={"range": feature.range or _range(cohort, column)})
        if feature.kind == "numeric"
        else feature
        for feature, column in zip(cohort.features, cohort.values.T, strict=True)
    ]


def _range(cohort: Cohort, column: Floats) -> tuple[float, float] | None:
    """From the eighth lowest patient to the eighth highest, rounded outwards: no one's own extreme."""
    order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
    ends, enough = [], 2 * PATIENTS_BEYOND_RANGE * np.bincount(cohort.patient).max()
    for rows in (order[:enough], order[::-1][:enough]):
        firsts = np.sort(np.unique(cohort.patient[rows], return_index=True)[1])
        if len(firsts) < 2 * PATIENTS_BEYOND_RANGE:
            return None
        ends.append(float(column[rows[firsts[PATIENTS_BEYOND_RANGE - 1]]]))
    low, high = ends
    if low >= high:
        return None
    digits = -math.floor(math.log10((high - low) / 4))
    step = 10.0**-digits
    return round(math.floor(low / step) * step, digits), round(math.ceil(high / step) * step, digits)
