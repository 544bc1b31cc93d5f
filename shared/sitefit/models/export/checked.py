"""An export that has been run on made-up patients, and found to give the model's own answers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sitefit.errors import BadInput
from sitefit.models.arrays import Floats
from sitefit.models.coding import Cell
from sitefit.models.export.columns import Column, columns_of, word
from sitefit.models.model import Model
from sitefit.models.synthetic import synthetic_values
from sitefit.models.terms import every_factor
from sitefit.progress import stage
from sitefit.wording import as_csv, printable

TOLERANCE = 1e-6
ORDINARY_PATIENTS = 100


@dataclass(frozen=True)
class Export:
    """`patients` is a CSV file of `count` rows, and `difference` the largest between the two answers."""

    content: bytes
    patients: bytes
    count: int
    difference: float
    inputs: dict[str, str]


@stage("Exporting the model, and checking its risks")
def checked_export(model: Model, to: Literal["onnx", "sql"], horizon: float | None = None) -> Export:
    chosen, columns = model.at_horizon(horizon), columns_of(model)
    read = [each for each in columns if each.heading]
    if model.manifest.kind == "column":
        raise BadInput(f"{model.name} is a column that a site already holds. Use `sitefit predict` with it.")
    if not read or len({each.heading.casefold() for each in read}) < len(read):
        raise BadInput(
            f"Each input of {model.name} needs a column of its own. Copy it with `sitefit model strip`, and "
            "export that: it reads the features by name."
        )
    inputs = {each.heading: each.description for each in read}
    about = list(_about(chosen, model.digest, inputs))
    cells, expected = _test_patients(chosen, columns)
    if to == "sql":
        from sitefit.models.export.sql import run_sql, to_sql

        found = np.array(run_sql(content := to_sql(chosen, about), cells), np.float64)
    else:
        from sitefit.models.export.graph import run_onnx, to_onnx

        found = np.array(run_onnx(content := to_onnx(chosen, about), cells))
    if wrong := int((~np.isclose(found, expected, rtol=0, atol=TOLERANCE, equal_nan=True)).sum()):
        raise BadInput(
            f"The export differs from {model.name} for {wrong} of {len(found)} test patients, so it was not "
            "written. Use `sitefit predict` or `sitefit serve`."
        )
    answers = [None if math.isnan(each) else each for each in expected.tolist()]
    cells[f"expected_{model.output}"] = list(answers)
    table = as_csv([cells, *zip(*cells.values(), strict=True)]).encode()
    return Export(content, table, len(found), float(np.nan_to_num(np.abs(found - expected)).max()), inputs)


def _about(model: Model, digest: str, inputs: dict[str, str]) -> Iterator[str]:
    by = f" by {model.horizon}" if model.horizon else ""
    yield f"The {model.output} of {model.outcome}{by}, from the sitefit model {model.name} (digest {digest})."
    yield f"A patient is positive from {model.threshold!r} upwards."
    yield "There is no answer if a cell cannot be read, or is missing and the model has no value for it."
    yield from model.cautions
    yield "Clinical use needs the hospital's own safety and regulatory approval."
    yield from (printable(f'Column "{heading}": {meaning}.') for heading, meaning in inputs.items())


def _test_patients(model: Model, columns: Sequence[Column]) -> tuple[dict[str, list[Cell | None]], Floats]:
    """Their cells by heading, and the model's answers. None comes from data."""
    ordinary = synthetic_values(model.features, ORDINARY_PATIENTS)
    for values, feature, fill in zip(ordinary.T, model.features, model.published.fill, strict=True):
        if feature.kind == "numeric" and not feature.range:
            # Possible limits are so wide that most risks would be 0 or 1, and would test nothing.
            share = values.argsort().argsort() / len(values)
            low, high = feature.possible or (-math.inf, math.inf)
            if fill > 0:
                values[:] = np.clip(fill * (0.5 + share), low, high)
            elif feature.possible:
                values[:] = low + (high - low) * share ** (1 + np.arange(len(values)) % 6)
    rows = list(ordinary)
    for place, column in enumerate(columns):
        for value in dict.fromkeys(_awkward(model, column)):
            rows.append(ordinary[len(rows) % len(ordinary)].copy())
            rows[-1][place] = value
    values, cells = np.array(rows), {}
    for coded, column in zip(values.T, columns, strict=True):
        spelt, coded[:] = zip(*(_spelt(column, value) for value in coded.tolist()), strict=True)
        cells[column.heading] = list(spelt)
    cells.pop("", None)
    unfilled = np.isnan(values) & np.isnan(model.published.fill)
    scored = model.manifest.routes_missing | ~unfilled.any(axis=1)
    expected = np.full(len(values), np.nan)
    expected[scored] = model.scores(values[scored])
    return cells, expected


def _awkward(model: Model, column: Column) -> Iterator[float]:
    """No value, each level, each limit, an impossible value, and each bound at which a term changes."""
    feature = column.feature
    yield from (math.nan, *range(len(feature.levels)))
    if feature.kind != "numeric":
        return
    if limits := feature.possible:
        yield from (*limits, limits[1] + abs(limits[1]) + 1)
    own = (each for each in every_factor(model.design.terms) if each.feature == feature.name)
    yield from (at for factor in own for _, at in factor.bounds)


def _spelt(column: Column, value: float) -> tuple[Cell | None, float]:
    """A cell for about this coded value, and the value that it is read as."""
    feature, coding = column.feature, column.coding
    if not column.heading:
        return None, column.constant
    if math.isnan(value):
        return None, column.if_blank
    if feature.kind != "numeric":
        spellings = (*coding.values, *(feature.levels or (0, 1)), *coding.labels)
        cell = next((each for each in spellings if column.words.get(word(each)) == value), None)
        return cell, column.if_blank if cell is None else value
    number = float(f"{(value - coding.offset) / coding.factor:.6g}")
    if number in column.unreadable:
        return None, column.if_blank
    value = column.converted(column.stand_ins.get(number, number))
    low, high = feature.possible or (-math.inf, math.inf)
    return number, value if low <= value <= high else math.nan
