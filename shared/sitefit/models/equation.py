"""Builds a model from an equation as typed from a paper, or from a column that each site already holds."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from sitefit.domain.feature import Feature
from sitefit.domain.window import EventRule
from sitefit.errors import BadInput
from sitefit.files import read_toml, validated
from sitefit.models.arrays import Weights
from sitefit.models.effects import Inputs
from sitefit.models.groups import grouped
from sitefit.models.model import Model
from sitefit.models.network import layer_weights
from sitefit.models.typed import Example, TypedColumn, TypedModel, TypedValues, Value

Fields = dict[str, Any]


def build(path: Path | str) -> Model:
    """The model in a TOML file, provided that it reproduces the file's worked examples."""
    return from_typed(read_toml(path, TypedModel), path)


def from_typed(typed: TypedModel, path: Path | str) -> Model:
    fields, weights = _column(typed.column, path) if typed.column else _equation(typed, path)
    fields |= {
        "name": typed.name,
        "outcome": typed.outcome,
        "threshold": 1.0 if typed.threshold is None else typed.threshold,
        "risk_table": typed.risk_table,
        "survival": typed.survival and typed.survival.model_dump(),
        "card": typed.card,
    }
    model = Model.from_parts(fields, weights, source=str(path))
    if (model.output, model.threshold) in (("risk", 0), ("risk", 1), ("test", 0)):
        raise BadInput(f"{path}: this threshold gives every patient one answer. For 1%, write 0.01.")
    by_horizon: dict[float | None, dict[str, Example]] = {}
    for number, example in enumerate(typed.examples, 1):
        by_horizon.setdefault(example.horizon, {})[f"{path}, example {number}"] = example
    for horizon, places in by_horizon.items():
        _check_examples(places, model, horizon)
    return model


def _check_examples(places: dict[str, Example], model: Model, horizon: float | None) -> None:
    try:
        model = model.at_horizon(horizon)
    except BadInput as error:
        raise BadInput(f"{next(iter(places))}: {error}") from None
    # One batch, since each call evaluates every term, and there may be thousands.
    results = model.scores([_patient(example, model, place) for place, example in places.items()])
    for (place, example), result in zip(places.items(), results, strict=True):
        _reproduce(example, result, model, place)


def _column(column: TypedColumn, path: Path | str) -> tuple[Fields, Weights]:
    whole = {"risk": 1.0, "percent": 100.0}.get(column.holds)
    declared: Fields = {"kind": "binary" if column.holds == "test" else "numeric"}
    if column.holds == "percent":
        declared["unit"] = "%"
    if whole:
        declared["possible"] = column.possible or (0, whole)
        if declared["possible"][0] < 0 or declared["possible"][1] > whole:
            raise BadInput(
                f"{path}: a {column.holds} lies from 0 to {whole:g}. Correct `possible` or `holds`."
            )
    feature = _feature(column.name, column, declared, path)
    return {
        "kind": "column",
        "link": "risk" if whole else column.holds,
        "features": [feature],
        "terms": [[{"feature": column.name, "divide_by": whole or 1.0}]],
        "fill": _fill([(feature, column)], path),
    }, {}


def _equation(typed: TypedModel, path: Path | str) -> tuple[Fields, Weights]:
    features = []
    for name, each in typed.features.items():
        kind = each.kind or ("numeric" if each.levels is None else "categorical")
        features.append(_feature(name, each, {"kind": kind, "levels": list(each.levels or ())}, path))
    inputs = Inputs(typed, {feature.name: feature for feature in features}, str(path))
    shared = [((), typed.intercept or 0.0), *inputs.own_effects(), *map(inputs.term, typed.terms)]
    summed = grouped(typed, inputs, shared)
    inputs.check_used(summed, typed.equations)
    first, *constants = (value for factors, value in summed if not factors)
    intercept, effects = first + sum(constants), [effect for effect in summed if effect[0]]
    coefficients = np.array([[coefficient] for _, coefficient in effects])
    return {
        "kind": "logistic",
        "link": "score" if typed.adds_up_to == "points" else "log_hazard" if typed.has_baseline else "logit",
        "features": features,
        "terms": [term for term, _ in effects],
        "fill": _fill(list(zip(features, typed.features.values(), strict=True)), path),
    }, layer_weights([(coefficients, np.array([intercept]))])


def _feature(name: str, typed: TypedValues, declared: Fields, path: Path | str) -> Feature:
    described = typed.model_dump(include={"label", "unit", "range", "possible", *EventRule.model_fields})
    return validated(Feature, {"name": name, **described, **declared}, source=str(path))


def _fill(features: list[tuple[Feature, TypedValues]], path: Path | str) -> list[float | None]:
    fill = [
        None if typed.missing is None else _coded(typed.missing, feature, f"{path}, `missing`")
        for feature, typed in features
    ]
    return fill if any(value is not None for value in fill) else []


def _coded(value: Value, feature: Feature, place: str) -> float:
    if feature.kind == "categorical":
        level = str(value).removesuffix(".0") if isinstance(value, float) else value
        if level in feature.levels:
            return float(feature.levels.index(level))
        expected = f"one of {', '.join(feature.levels)}"
    elif feature.kind == "binary":
        if value in (0, 1):
            return float(value)
        expected = "true or false"
    else:
        low, high = feature.possible or (-np.inf, np.inf)
        if isinstance(value, float) and low <= value <= high:
            return value
        expected = f"a number from {low:g} to {high:g}" if feature.possible else "a number"
    raise BadInput(f'{place}: "{feature.name}" cannot be {value!r}. Give {expected}.')


def _reproduce(example: Example, result: float, model: Model, place: str) -> None:
    what, expected = ("risk", example.risk) if example.risk is not None else ("points", example.points or 0.0)
    if (what == "risk") != (model.output == "risk"):
        raise BadInput(
            f"{place}: this model gives a {model.output}, not {what}. Change the example to match."
        )
    within = example.within or _rounding(expected)
    if abs(result - expected) > within + 1e-12:
        by = f" by {model.horizon}" if model.horizon else ""
        centring = " Check too which values the paper's baseline is centred on." * (
            model.manifest.link == "log_hazard"
        )
        raise BadInput(
            f"{place}: the model gives {what} {result:.6g}{by}, "
            f"but the example says {expected:g} (± {within:g}).\n"
            "Check each coefficient, sign and unit against the paper. If the paper only rounded more "
            f"coarsely, say so with `within` in this example.{centring}"
        )


def _rounding(printed: float) -> float:
    """Half a unit of the last digit: the third decimal or later, since TOML drops trailing zeros."""
    return 0.5 * 10.0 ** min(int(Decimal(repr(printed)).as_tuple().exponent), -3)


def _patient(example: Example, model: Model, place: str) -> list[float]:
    if unknown := example.values.keys() - {feature.name for feature in model.features}:
        raise BadInput(f'{place}: "{min(unknown)}" is not a feature. Correct its spelling or remove it.')
    patient = []
    for feature, fill in zip(model.features, model.published.fill, strict=True):
        if feature.name not in example.values and np.isnan(fill):
            raise BadInput(f'{place}: "{feature.name}" has no value. Add it.')
        given = example.values.get(feature.name)
        patient.append(fill if given is None else _coded(given, feature, place))
    return patient
