"""Develop a model from local data, and validate it internally."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.domain.horizon import Horizon, TimeUnit
from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.models.card import Card
from sitefit.models.manifest import Manifest, Scaling
from sitefit.models.model import Model
from sitefit.progress import stage
from sitefit.results.development import DevelopmentResult, Kind, Penalty, Validation
from sitefit.results.sentences import weighting_notes
from sitefit.stats.censoring import allowing_for_loss
from sitefit_agent.data.code.inference import unit_notes
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.data.dataset import ColumnMapping, Dataset
from sitefit_agent.data.snapshot import Data, Mapping, Snapshot
from sitefit_agent.learning.development import summary
from sitefit_agent.learning.development.cross_validation import Clusters
from sitefit_agent.learning.development.final_model import (
    as_model,
    fit_all_rows,
    pipeline_for,
    with_ranges,
)
from sitefit_agent.learning.development.recipe import Recipe
from sitefit_agent.learning.development.refits import Repeater
from sitefit_agent.learning.development.validation import (
    ValidationScheme,
    apparent_performance,
    run_validation,
)
from sitefit_agent.learning.parallel import Workers, one_core_each

MAX_CLUSTERS = 1000


@dataclass(frozen=True)
class Development:
    model: Model
    result: DevelopmentResult


def develop(
    data: Data,
    *,
    outcome: str,
    features: Sequence[str | Feature],
    kind: Kind = "logistic",
    time: str | None = None,
    horizon: float | None = None,
    time_unit: TimeUnit | None = None,
    competing: Sequence[str] = (),
    weight: str | None = None,
    name: str | None = None,
    validate: Validation | None = None,
    resamples: int | None = None,
    folds: int = 5,
    cluster: str | None = None,
    shrink: bool = False,
    penalty: Penalty = "none",
    penalty_strength: float | None = None,
    widths: Sequence[int] | None = None,
    learning_rates: Sequence[float] | None = None,
    dropouts: Sequence[float] | None = None,
    epochs: int | None = None,
    matched_controls: bool = False,
    target_sensitivity: float = 0.85,
    scaling: Scaling = "published",
    card: Card | None = None,
    patient_id: str | None = None,
    date: str | None = None,
    mapping: Mapping = None,
    seed: int = 0,
    workers: Workers | None = None,
) -> Development:
    """Fit a model to every row of a file or DataFrame, then validate it by repeating the whole pipeline.

    A feature given by name has its kind and levels read from its column. `validate` defaults to "iecv" with a
    `cluster`, "bootstrap" for a regression and "kfold" for a network. The same data, settings and seed
    give the same bytes, in any order of rows and with any `workers`.

    With a `time`, the model gives the risk by the `horizon`, which is in the unit of that column.
    """
    grid = {"widths": widths, "learning_rates": learning_rates, "dropouts": dropouts, "epochs": epochs}
    settings = {key: value for key, value in grid.items() if value is not None} | {
        "kind": kind,
        "penalty": penalty,
        "penalty_strength": penalty_strength,
        "matched_controls": matched_controls,
        "target": {"target_sensitivity": target_sensitivity},
    }
    recipe = validated(Recipe, settings, source="develop")
    method = validate or ("iecv" if cluster else "bootstrap" if kind != "mlp" or shrink else "kfold")
    choices = {"method": method, "resamples": resamples, "folds": folds, "cluster": cluster, "shrink": shrink}
    scheme = validated(ValidationScheme, choices, source="develop")

    snapshot = Snapshot.of(data, mapping=mapping, patient_id=patient_id, date=date)
    snapshot = snapshot.with_follow_up(outcome, time=time, competing=competing, weight=weight, unit=time_unit)
    card = card or Card()
    simulated = card.simulated or snapshot.dataset.simulated
    fields = {
        "name": name or _name_for(outcome, kind),
        "outcome": outcome,
        "kind": "mlp" if kind == "mlp" else "logistic",
        "features": _declared(snapshot, features),
        "scaling": scaling,
        "threshold": 0.5,
        "card": card.model_copy(update={"simulated": simulated, "target_sensitivity": target_sensitivity}),
    }
    draft = validated(Manifest, fields, source="develop")
    cohort = snapshot.cohort(draft.features, outcome, horizon=_horizon(snapshot, outcome, horizon, kind))
    if matched_controls and not cohort.outcome.is_yes_or_no:
        raise BadInput(
            "Matched controls need a yes/no outcome with no time or weights. Leave the option out."
        )
    clusters = _clusters(snapshot, cohort, cluster) if cluster else None
    with one_core_each():
        made = _develop(cohort, draft, recipe, scheme, clusters, seed, workers or Workers.from_environment())
    if _says_more_than_the_model(cohort, snapshot.dataset):
        made = replace(made, model=made.model.with_codings(cohort.codings))
    inferred = [each for each, given in zip(draft.features, features, strict=True) if isinstance(given, str)]
    notes = (*unit_notes(inferred, snapshot.dataset), *made.result.notes)
    return replace(made, result=replace(made.result, notes=notes))


def _develop(
    cohort: Cohort,
    draft: Manifest,
    recipe: Recipe,
    scheme: ValidationScheme,
    clusters: Clusters | None,
    seed: int,
    workers: Workers,
) -> Development:
    pipeline = pipeline_for(cohort, recipe)
    fitted = fit_all_rows(pipeline, seed, workers=workers)
    if (outcome := allowing_for_loss(cohort.outcome, [fitted.logits])) is not cohort.outcome:
        # Only a first fit can show that loss depends on risk. The weights then change, so it is fitted again.
        cohort = replace(cohort, outcome=outcome)
        pipeline = pipeline_for(cohort, recipe)
        fitted = fit_all_rows(pipeline, seed, workers=workers)
    apparent = apparent_performance(pipeline, fitted)
    with stage("Validating", "refits"):
        found = run_validation(scheme, Repeater(pipeline, seed, workers), fitted, apparent, clusters)
    slope_key = "hazard_slope" if recipe.kind == "cox" else "calibration_slope"
    slope = found.metrics[slope_key].value if scheme.method == "bootstrap" else None
    factor = slope if slope and slope > 0 else None
    smaller = pipeline.shrunk(fitted, factor) if factor else None
    kept = smaller if scheme.shrink else fitted
    if kept is None:
        raise BadInput(
            "The bootstrap gave no positive shrinkage factor. Use a penalty instead of --shrink.",
            code=Code.FIT_FAILED,
        )
    model = as_model(
        pipeline, kept, with_ranges(cohort), name=draft.name, outcome=draft.outcome, scaling=draft.scaling
    )
    auroc = found.metrics.get("auroc", apparent["auroc"]).value or apparent["auroc"].value or 0.5
    result = DevelopmentResult(
        name=draft.name,
        outcome=draft.outcome,
        kind=recipe.kind,
        n=len(cohort),
        events=cohort.outcome.event_rows,
        threshold=model.threshold,
        validation=scheme.method,
        summary=found.summary,
        apparent=apparent,
        validated=found.metrics,
        optimism=found.optimism,
        clusters=found.clusters,
        refits=found.refits,
        sample_size=summary.sample_size(cohort, auroc, is_network=recipe.kind == "mlp"),
        penalty=recipe.penalty,
        penalty_strength=fitted.strength,
        coefficients=summary.coefficients(pipeline.design, fitted, smaller),
        shrinkage=factor,
        shrunk=scheme.shrink,
        grid=fitted.grid,
        matching=fitted.matching,
        instability=found.instability,
        notes=(
            *cohort.notes(),
            *weighting_notes(outcome.is_sampled, outcome.loss_depends_on_risk),
            *summary.fit_notes(pipeline, fitted),
            *summary.refit_notes(found.refits),
            *found.notes,
            *summary.shrinkage_notes(factor, applied=scheme.shrink),
        ),
        simulated=draft.card.simulated,
        horizon=cohort.horizon,
    )
    return Development(model.revised(card=summary.filled_card(draft.card, result)), result)


def _horizon(snapshot: Snapshot, outcome: str, length: float | None, kind: Kind) -> Horizon | None:
    mapping = snapshot.dataset.outcome(outcome)
    if length is None and not mapping.is_timed and kind != "cox":
        return None
    if length is None or not mapping.is_timed:
        raise BadInput(
            "A model of time to an event needs both --time, the column of times to the event or to the end "
            "of follow-up, and --horizon, the time by which it gives the risk."
        )
    return mapping.horizon(length)


def _says_more_than_the_model(cohort: Cohort, dataset: Dataset) -> bool:
    """Columns that were read as they stand are the model's own terms, and its file then stays publishable."""
    return any(
        dataset.column(name) != ColumnMapping() or coding.summary(None) or coding.decimal == ","
        for name, coding in cohort.codings.items()
    )


def _name_for(outcome: str, kind: Kind) -> str:
    return "-".join([*re.findall(r"[A-Za-z0-9]+", outcome[:60].lower()), kind])


def _declared(snapshot: Snapshot, features: Sequence[str | Feature]) -> list[Feature]:
    if isinstance(features, str) or not features:
        raise BadInput("No list of features was given. Name one or more columns, such as age and sex.")
    return [each if isinstance(each, Feature) else snapshot.infer_features([each])[0] for each in features]


def _clusters(snapshot: Snapshot, cohort: Cohort, column: str) -> Clusters:
    labels, index = snapshot.labels(column)
    index = index[cohort.rows]
    present = np.unique(index[index >= 0])
    if not 2 <= len(present) <= MAX_CLUSTERS:
        raise BadInput(
            f'Column "{column}" makes {len(present):,} clusters, and internal-external validation takes 2 to '
            f"{MAX_CLUSTERS:,}. Give --cluster the column of hospitals, regions or studies."
        )
    return Clusters(
        [labels[place] for place in present], np.where(index < 0, -1, np.searchsorted(present, index))
    )
