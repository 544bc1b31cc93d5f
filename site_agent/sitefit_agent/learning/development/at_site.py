"""Developing a model whose weights are to leave the site, under release rule 9."""

from dataclasses import replace

import numpy as np

from sitefit.domain.codes import Code
from sitefit.errors import SitefitError
from sitefit.models.design import Design
from sitefit.models.model import Model
from sitefit.protocol.plan import Develop, PinnedPlan, Training
from sitefit.protocol.rounding import LARGEST_HIDDEN, to_figures
from sitefit.stats.logistic import expit
from sitefit_agent.data.arrays import unique
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.development.final_model import as_model, fit_all_rows, pipeline_for
from sitefit_agent.learning.development.grid_search import fitting_weights
from sitefit_agent.learning.development.matching import Matched, training_rows
from sitefit_agent.learning.development.pipeline import FEWEST_FOR_TUNING
from sitefit_agent.learning.development.recipe import Recipe
from sitefit_agent.learning.logistic import fit_logistic, information, with_intercept
from sitefit_agent.learning.network import parameter_count
from sitefit_agent.learning.parallel import ALONE, one_core_each
from sitefit_agent.learning.preprocess import fresh_preprocessing, typical_value
from sitefit_agent.local_result import DevelopedModel

PATIENTS_PER_PARAMETER = 3


def develop_at_site(cohort: Cohort, plan: PinnedPlan, *, seed: int) -> DevelopedModel:
    """The site's own model or, if the plan is `multi_site`, its part of the shared one."""
    settings = plan.plan.develop
    if settings is None:
        raise ValueError("the plan develops no model")
    if not cohort.outcome.has_each_class(FEWEST_FOR_TUNING):
        raise SitefitError(
            f"Developing a model needs {FEWEST_FOR_TUNING} patients with the outcome and as many without. "
            "Try again with more patients.",
            code=Code.TOO_FEW_EVENTS,
        )
    cohort = without_rare_values(cohort)
    weights = np.ones(len(cohort))
    if settings.kind == "mlp":
        weights = fitting_weights(cohort, weights, seed=seed)
    training = training_rows(cohort, weights, settings, seed=seed)
    patients = cohort.outcome.known_patients(training.weights > 0)
    widths = _widths_allowed(settings, patients)
    with one_core_each():
        if settings.multi_site:
            return _fit_and_curvature(cohort, settings, training, patients)
        recipe = Recipe(
            **settings.model_dump(include=set(Training.model_fields)) | {"widths": widths},
            penalty="ridge" if settings.kind == "logistic" else "none",
            target=plan.plan,
        )
        model = _own_model(cohort, recipe, plan, seed)
    skipped = tuple(width for width in settings.widths if width not in widths)
    return DevelopedModel(model=model, training_patients=patients, skipped_widths=skipped)


def without_rare_values(cohort: Cohort) -> Cohort:
    """Recode a level that 1 to 7 patients have to the most common one, as its weight would describe them.

    A number counts as two levels, its median and the rest, or a flag declared numeric would evade this.
    """
    values, counted = cohort.values.copy(order="F"), cohort.outcome.known_patients
    for feature, column in zip(cohort.features, values.T, strict=True):
        known = ~np.isnan(column)
        if counted(known) <= LARGEST_HIDDEN:
            column[:] = np.nan
            continue
        if feature.kind == "numeric":
            usual = typical_value(feature, column)
            groups = [known & (column != usual)]
        else:
            levels = unique(column[known])
            groups = [column == level for level in levels]
        sizes = [counted(rows) for rows in groups]
        if feature.kind != "numeric":
            usual = levels[np.argmax(sizes)]
        for rows, size in zip(groups, sizes, strict=True):
            if size <= LARGEST_HIDDEN:
                column[rows] = usual
    return replace(cohort, values=values)


def _widths_allowed(settings: Develop, patients: int) -> tuple[int, ...]:
    """Those of the plan's networks that are small enough. A logistic model must be too, and ignores them."""
    inputs = Design(settings.features).width
    sizes = {
        width: parameter_count([inputs, width] if settings.kind == "mlp" else [inputs])
        for width in settings.widths
    }
    if allowed := tuple(width for width, size in sizes.items() if size * PATIENTS_PER_PARAMETER <= patients):
        return allowed
    raise SitefitError(
        f"The smallest model has {min(sizes.values()):,} parameters, and {patients:,} training patients "
        f"allow {patients // PATIENTS_PER_PARAMETER:,} (release rule 9). Ask for fewer features or units.",
        code=Code.MODEL_TOO_LARGE,
    )


def _own_model(cohort: Cohort, recipe: Recipe, plan: PinnedPlan, seed: int) -> Model:
    pipeline = pipeline_for(cohort, recipe)
    fitted = fit_all_rows(pipeline, seed, workers=ALONE)
    model = as_model(
        pipeline, fitted, cohort.features, name=plan.plan.name, outcome=plan.outcome, scaling="local"
    )
    return model.revised(threshold=to_figures(model.threshold))


def _fit_and_curvature(cohort: Cohort, settings: Develop, training: Matched, patients: int) -> DevelopedModel:
    """In raw units, so that every site's coefficients mean the same."""
    design = Design(cohort.features)
    fill = fresh_preprocessing(design, cohort.values).fill
    columns = with_intercept(design.inputs(cohort.values, design.unscaled(fill)))
    weights, offset = training.weights, training.offset
    fit = fit_logistic(
        columns, cohort.outcome, weights=weights[None], offset=offset, ridge=settings.prior_precision
    )
    if not fit.usable.all():
        raise SitefitError(
            "The fit did not converge. Ask for a larger prior_precision.", code=Code.FIT_FAILED
        )
    risks = expit(columns @ fit.coefficients[0] + offset)
    variances = cohort.outcome.weighted(weights) * risks * (1 - risks)
    curvature = information(columns, variances) + settings.prior_precision * np.eye(columns.shape[1])
    return DevelopedModel(coefficients=fit.coefficients[0], curvature=curvature, training_patients=patients)
