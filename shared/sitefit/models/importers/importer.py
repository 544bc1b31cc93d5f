"""Turns a fitted model from another library into a sitefit model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.models.arrays import Floats, Weights
from sitefit.models.card import Card
from sitefit.models.importers.expansion import expand
from sitefit.models.importers.original import OriginalModel, as_layers, translated
from sitefit.models.importers.pipeline import PipelineTrace
from sitefit.models.importers.proof import check_independent_rows, proved
from sitefit.models.importers.rows import AuthorRows
from sitefit.models.importers.sentinels import without_sentinels
from sitefit.models.importers.splits import in_own_units
from sitefit.models.importers.translation import Input, Untranslatable, level_name
from sitefit.models.manifest import Scaling
from sitefit.models.model import Model, frozen_fields
from sitefit.models.network import Network, layer_weights
from sitefit.models.preprocessing import Preprocessing
from sitefit.models.terms import NO_LEVEL
from sitefit.progress import stage


@stage("Converting the model")
def import_model(
    model: Any,
    rows: pd.DataFrame,
    *,
    name: str,
    outcome: str,
    threshold: float | None = None,
    features: Mapping[str, Mapping[str, Any]] | None = None,
    card: Card | None = None,
    preprocessor: Any = None,
    event: object = None,
    scaling: Scaling = "published",
) -> Model:
    """Convert a fitted classifier or regression, from any library in docs/models.md, or raise BadInput.

    The result's risks match the original's on `rows`, a DataFrame of its inputs, and on made-up rows: to
    1e-6, or to 1e-5 if it is carried as ONNX. `threshold` may be left out if the model has tuned its own.
    Give `rows` the types that it was fitted on, since float32 can change a tree's branch.
    None of those rows is stored. `features` adds `unit`, `range`, `possible` or `kind` by feature name.
    `preprocessor` is a fitted scikit-learn transformer that comes before `model`. `event` names the class to
    predict, unless the classes are 0 and 1. With `scaling="local"`, each site standardises numeric features
    on its own patients, in place of the original's scaler.
    """
    original = OriginalModel(model, preprocessor, event)
    if (threshold := original.own_threshold if threshold is None else threshold) is None:
        raise BadInput("Give `threshold`, the risk from which a patient is positive, such as 0.1.")
    rows = _prepared(rows, original)
    rows = rows[np.isfinite(original.risks(rows, "your rows"))]
    check_independent_rows(original, rows)
    trace = PipelineTrace()
    inputs = trace.into(original.steps, original.estimator, [Input(column) for column in rows.columns])
    rows = rows.astype(dict.fromkeys(trace.read_as_levels, "category"))
    used = [column for column in rows.columns if column in trace.used]
    categories = {column: _own_categories(rows[column]) for column in used} | trace.categories
    authors = AuthorRows(
        rows, original, declared_features(rows[used], categories, features or {}), categories
    )
    fields = {"name": name, "outcome": outcome, "threshold": threshold, "card": card or Card()}
    imported = _first_form(authors, trace, inputs, fields)
    if scaling == "published":
        return imported
    if not imported.layers or not trace.is_plain:
        raise BadInput(
            "Cannot import this model with local scaling, which is for a logistic model or a network on "
            "scaled and one-hot columns. Leave it out."
        )
    return imported.with_local_scaling()


def built(fields: Mapping[str, Any], weights: Weights, fills: Floats, inputs: Sequence[Input] = ()) -> Model:
    """`inputs` carry the scaler, if there is one."""
    centre, scale = np.array([(each.centre, each.scale) for each in inputs]).reshape(-1, 2).T
    return Model.from_parts({**fields, **frozen_fields(Preprocessing(fills, centre, scale))}, weights)


def _first_form(
    rows: AuthorRows, trace: PipelineTrace, inputs: list[Input], fields: Mapping[str, Any]
) -> Model:
    """The first form that holds the original: plain columns, an equation's terms, or else a graph."""
    if trace.is_plain:
        with suppress(Untranslatable):
            return proved(_on_plain_columns(rows, trace, inputs, fields), rows)
    rows = rows.bounded()
    fields = {**fields, "features": rows.features}
    fills = rows.gap_fills(trace.fills)
    # Terms are inferred from the steps' answers, so a failed proof may be the inference's fault.
    with suppress(Untranslatable, BadInput):
        return proved(_on_terms(rows, trace, fills, fields), rows)
    from sitefit.models.importers.carried.assembly import as_graph

    own, weights = as_graph(rows, fills)
    return proved(built({**fields, **own}, weights, fills), rows)


def _on_plain_columns(
    rows: AuthorRows, trace: PipelineTrace, inputs: list[Input], fields: Mapping[str, Any]
) -> Model:
    original, fills = rows.original, _fills(rows.features, trace)
    sample = original.transformed(rows.own.head(), "your rows")
    translation = translated(original.estimator, sample, inputs, rows.features, original.sign)
    if not translation.fields.get("routes_missing"):
        fills = np.array(
            [_level_of_a_gap(rows, at) if np.isnan(each) else each for at, each in enumerate(fills)]
        )
    if translation.fields["kind"] == "trees":
        translation, fills = in_own_units(without_sentinels(translation, rows), rows, fills)
    own = {"features": rows.features, "terms": _terms(translation.inputs, rows.features)}
    return built({**fields, **own, **translation.fields}, translation.weights, fills, translation.inputs)


def _on_terms(rows: AuthorRows, trace: PipelineTrace, fills: Floats, fields: Mapping[str, Any]) -> Model:
    """A regression or a network whose first layer absorbs the steps."""
    original = rows.original
    translation = as_layers(original.estimator, original.sign)
    wide = {each.name: np.float64 for each in rows.features if not each.levels}

    def steps(values: Floats) -> Floats:
        return original.inputs(rows.table(values, wide))

    found = expand(steps, rows.features, rows.complete, fills, trace.hints)
    (weight, bias), *later = Network(translation.weights, found.constants.size).layers
    layers = [(found.weights @ weight, bias + found.constants @ weight), *later]
    fields = {**fields, "terms": found.terms, **translation.fields}
    return built(fields, layer_weights(layers), fills)


def _level_of_a_gap(rows: AuthorRows, feature: int) -> float:
    """The level that the original's encoder takes a gap for, or none of them. NaN if it refuses one."""
    if not rows.features[feature].levels or not rows.takes_gap(feature):
        return np.nan
    *levels, gap = rows.seen_by_level(feature)
    return next((code for code, each in enumerate(levels) if np.array_equal(each, gap)), NO_LEVEL)


def _prepared(rows: pd.DataFrame, original: OriginalModel) -> pd.DataFrame:
    if not isinstance(rows, pd.DataFrame) or rows.empty or not rows.columns.is_unique:
        raise BadInput("`rows` must be a DataFrame with some rows, and one column for each of the inputs.")
    if not all(isinstance(column, str) for column in rows.columns):
        raise BadInput("Sites find features by name. Give the columns of `rows` names that are text.")
    columns = original.columns(rows)
    if absent := [column for column in columns or () if column not in rows]:
        raise BadInput(f'The model was fitted with "{absent[0]}", which `rows` lacks. Add it.')
    return rows[columns] if columns else rows


def _own_categories(column: pd.Series) -> list[Any]:
    return list(column.cat.categories) if isinstance(column.dtype, pd.CategoricalDtype) else []


def declared_features(
    rows: pd.DataFrame, categories: Mapping[str, list[Any]], given: Mapping[str, Mapping[str, Any]]
) -> list[Feature]:
    if unknown := given.keys() - set(rows.columns):
        raise BadInput(f'`features` describes "{min(unknown)}", which the model does not use. Remove it.')
    features = []
    for name in rows.columns:
        levels = [level_name(category) for category in categories[name]]
        yes_or_no = set(rows[name].dropna().unique()) == {0, 1}
        kind = "categorical" if levels else "binary" if yes_or_no else "numeric"
        fields = {"kind": kind, **given.get(name, {}), "name": name, "levels": levels}
        features.append(validated(Feature, fields, source=f'Feature "{name}"'))
    return features


def _terms(inputs: Sequence[Input], features: Sequence[Feature]) -> list[list[dict[str, Any]]]:
    categorical = {feature.name for feature in features if feature.levels}
    if any(each.feature in categorical and not each.levels for each in inputs):
        raise Untranslatable  # a category is also read as a number
    return [[{"feature": each.feature, "levels": each.levels}] for each in inputs]


def _fills(features: Sequence[Feature], trace: PipelineTrace) -> Floats:
    fills = []
    for feature in features:
        fill = trace.fills.get(feature.name)
        if feature.levels and fill is not None:
            # An imputer's constant is no level if nothing was missing in training.
            fill = feature.levels.index(level_name(fill)) if level_name(fill) in feature.levels else None
        fills.append(fill)
    return np.array(fills, dtype=np.float64)
