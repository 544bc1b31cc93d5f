"""Carries a pipeline's steps.

Those that route columns, read categories or fill gaps are written here, since converters take neither coded
levels nor gaps. So are scalers and products, whose last bit decides a tree's branch.
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from onnx import TensorProto

from sitefit.domain.feature import Feature
from sitefit.models.arrays import Floats
from sitefit.models.importers.bounds import bounded
from sitefit.models.importers.carried.converters import by_skl2onnx
from sitefit.models.importers.carried.writer import Column, Lookup, Number, Writer, numbers
from sitefit.models.importers.expansion import expand
from sitefit.models.importers.original import as_numbers, blaming
from sitefit.models.importers.parts import branches, passes_through
from sitefit.models.importers.pipeline import CURVED, ENCODERS, SCALERS, encoded_widths, hints_of
from sitefit.models.importers.translation import Untranslatable, is_a, unsupported
from sitefit.models.terms import Factor


@dataclass(frozen=True)
class Flow:
    """The columns at one point of a pipeline, and what the original has there for some complete rows."""

    columns: list[Column]
    sample: Any

    def part(self, places: Any) -> "Flow":
        places = np.arange(len(self.columns))[places]
        sample = self.sample.iloc[:, places] if hasattr(self.sample, "iloc") else self.sample[:, places]
        return Flow([self.columns[each] for each in places], sample)


def through(writer: Writer, step: Any, flow: Flow) -> Flow:
    if passes_through(step):
        return flow
    if step == "drop" or not flow.columns:
        return Flow([], None)
    if is_a(step, "Pipeline"):
        return reduce(lambda flow, pair: through(writer, pair[1], flow), step.steps, flow)
    with blaming(step, "your rows"):
        sample = step.transform(flow.sample)
    return Flow(_columns(writer, step, flow, sample), sample)


def _columns(writer: Writer, step: Any, flow: Flow, result: Any) -> list[Column]:
    columns = flow.columns
    if is_a(step, "ColumnTransformer"):
        parts = [through(writer, branch, flow.part(places)) for branch, places in branches(step)]
        return [column for part in parts for column in part.columns]
    if is_a(step, "FeatureUnion"):
        return [column for _, each in step.transformer_list for column in through(writer, each, flow).columns]
    if is_a(step, "SelectorMixin"):
        return flow.part(step.get_support()).columns
    if is_a(step, "SimpleImputer", "IterativeImputer"):
        filled = (_filled if is_a(step, "SimpleImputer") else _chained)(writer, step, flow)
        return filled + (_indicators(writer, step.indicator_, columns) if step.add_indicator else [])
    if is_a(step, "MissingIndicator"):
        return _indicators(writer, step, columns)
    if is_a(step, *ENCODERS) and all(isinstance(each, Lookup) for each in columns):
        return _encoded(step, flow)
    if is_a(step, *SCALERS):
        return numbers(_scaled(writer, step, writer.matrix(columns), result), len(columns))
    if is_a(step, "PolynomialFeatures"):
        return numbers(_products(writer, step.powers_, writer.matrix(columns)), len(step.powers_))
    if is_a(step, *CURVED):
        try:
            return _expanded(writer, step, flow)
        except Untranslatable:
            raise unsupported(
                f"the step {type(step).__name__}",
                "It is a function that is no product of logarithms, powers, splines and levels. Give the "
                "column that it computes as an input of its own.",
            ) from None
    return numbers(by_skl2onnx(writer, step, writer.matrix(columns), len(columns)), result.shape[1])


def _is_gap(writer: Writer, step: Any, column: Column) -> Any:
    """For a category, a flag for each cell. For a number, a tensor."""
    mark = step.missing_values
    if isinstance(column, Lookup):
        return [pd.isna(cell) if pd.isna(mark) else cell == mark for cell in column.cells]
    return _gaps_in(writer, mark, writer.matrix([column]))


def _gaps_in(writer: Writer, mark: Any, matrix: str) -> str:
    return writer.op("IsNaN", matrix) if pd.isna(mark) else writer.op("Equal", matrix, float(mark))


def _filled(writer: Writer, step: Any, flow: Flow) -> list[Column]:
    """The numbers are filled all at once."""
    fills = [pair for pair in zip(flow.columns, step.statistics_, strict=True) if not pd.isna(pair[1])]
    filled: dict[int, Column] = {}
    for at, (column, fill) in enumerate(fills):
        if isinstance(column, Lookup):
            cells = zip(_is_gap(writer, step, column), column.cells, strict=True)
            filled[at] = Lookup(column.code, [fill if is_gap else cell for is_gap, cell in cells])
    if rest := [at for at in range(len(fills)) if at not in filled]:
        matrix, values = writer.matrix([fills[at][0] for at in rest]), [float(fills[at][1]) for at in rest]
        matrix = writer.op("Where", _gaps_in(writer, step.missing_values, matrix), values, matrix)
        filled.update(zip(rest, numbers(matrix, len(rest)), strict=True))
    return [filled[at] for at in range(len(fills))]


def _chained(writer: Writer, step: Any, flow: Flow) -> list[Column]:
    """An IterativeImputer: a first guess for each gap, and then one regression after another."""
    first = step.initial_imputer_
    kept = [each for each, fill in zip(flow.columns, first.statistics_, strict=True) if not pd.isna(fill)]
    gaps = [_is_gap(writer, step, Number(writer.matrix([each]))) for each in kept]
    x = writer.matrix(_columns(writer, first, flow, None))
    for at, others, line in step.imputation_sequence_:
        if step.sample_posterior or not is_a(line, "LinearModel"):
            raise unsupported(
                "an IterativeImputer that draws at random, or whose estimator is not linear",
                "Refit with its default estimator and sample_posterior=False.",
            )
        guess = writer.op("MatMul", writer.pick(x, others), np.reshape(line.coef_, (-1, 1)).astype(float))
        guess = writer.op("Add", guess, float(line.intercept_))
        for kind, limit in (("Max", step._min_value[at]), ("Min", step._max_value[at])):
            guess = writer.op(kind, guess, float(limit)) if np.isfinite(limit) else guess
        x = writer.op("Where", writer.op("And", gaps[at], np.arange(len(kept)) == at), guess, x)
    return numbers(x, len(kept))


def _indicators(writer: Writer, step: Any, columns: list[Column]) -> list[Column]:
    marked = [(columns[each], _is_gap(writer, step, columns[each])) for each in step.features_]
    return [
        Lookup(column.code, gap) if isinstance(column, Lookup) else Number(writer.cast(gap))
        for column, gap in marked
    ]


def _encoded(step: Any, flow: Flow) -> list[Column]:
    """The encoder's own answer for each cell. One that it refuses, such as a gap, gives NaN."""
    outputs: list[Column] = []
    usual = [each[0] for each in step.categories_]
    for index, (column, width) in enumerate(zip(flow.columns, encoded_widths(step), strict=True)):
        assert isinstance(column, Lookup)
        known = pd.Index(step.categories_[index], dtype=object).get_indexer(
            pd.Index(column.cells, dtype=object)
        )
        taken = (known >= 0) | (getattr(step, "handle_unknown", "") != "error")
        rows = [[*usual[:index], cell, *usual[index + 1 :]] for cell in np.array(column.cells, object)[taken]]
        table = np.full((taken.size, width), np.nan)
        table[taken] = as_numbers(step.transform(_like(flow.sample, rows)))[:, len(outputs) :][:, :width]
        outputs += [Lookup(column.code, cells) for cells in table.T]
    return outputs


def _like(sample: Any, rows: Any) -> Any:
    """Rows in the container that the step was given."""
    table = pd.DataFrame(rows, columns=getattr(sample, "columns", None)).infer_objects()
    return table if isinstance(sample, pd.DataFrame) else table.to_numpy()


def _scaled(writer: Writer, step: Any, matrix: str, result: Any) -> str:
    narrow = np.all((result.dtypes if hasattr(result, "iloc") else result.dtype) == np.float32)
    if is_a(step, "MinMaxScaler"):
        arithmetic = [("Mul", step.scale_), ("Add", step.min_)]
    elif is_a(step, "StandardScaler"):
        arithmetic = [("Sub", step.mean_ if step.with_mean else None), ("Div", step.scale_)]
    else:
        arithmetic = [("Sub", getattr(step, "center_", None)), ("Div", step.scale_)]
    if getattr(step, "clip", False):
        arithmetic += zip(("Max", "Min"), getattr(step, "feature_range", (-1, 1)), strict=True)
    for kind, operand in arithmetic:
        if operand is not None:
            operand = np.asarray(
                operand, np.float32 if narrow and is_a(step, "StandardScaler") else np.float64
            )
            matrix = writer.op(kind, matrix, operand.astype(np.float64))
            matrix = writer.as_float32(matrix) if narrow else matrix
    return matrix


def _products(writer: Writer, powers: Any, matrix: str) -> str:
    width, degree = powers.shape[1], powers.sum(axis=1).max()
    # Each product is made up to the same length with a column of ones.
    padded = writer.op("Concat", matrix, np.ones((1, 1)), axis=1)
    places = np.array([np.arange(width + 1).repeat([*each, degree - each.sum()]) for each in powers])
    return reduce(partial(writer.op, "Mul"), [writer.pick(padded, each) for each in places.T[::-1]])


def _expanded(writer: Writer, step: Any, flow: Flow) -> list[Column]:
    """A step that no converter takes, or none exactly, written as the terms that it turns out to be."""
    table = pd.DataFrame(flow.sample.toarray() if hasattr(flow.sample, "toarray") else flow.sample)
    cells = {
        index: list(dict.fromkeys(cell for cell in column.cells if not pd.isna(cell)))
        for index, column in enumerate(flow.columns)
        if isinstance(column, Lookup) and len(column.levels) > 1
    }
    features = [
        Feature(name=str(index), kind="categorical", levels=tuple(map(str, range(len(cells[index])))))
        if index in cells
        else Feature(name=str(index))
        for index in range(len(flow.columns))
    ]

    def transformed(values: Floats) -> Floats:
        rows = values.astype(object)
        for index, own in cells.items():
            rows[:, index] = np.array(own, object)[values[:, index].astype(int)]
        with blaming(step, "made-up rows"), np.errstate(all="ignore"):
            return as_numbers(step.transform(_like(flow.sample, rows)))

    sample = np.column_stack(
        [
            np.zeros(len(table)) if at in cells else table.iloc[:, at].astype(float)
            for at in range(len(features))
        ]
    )
    hints = {each.name: hints_of(step, index) for index, each in enumerate(features)}
    features = bounded(transformed, features, sample[0])
    found = expand(transformed, features, sample, np.full(len(features), np.nan), hints)
    products = [
        reduce(partial(writer.op, "Mul"), [_factor(writer, each, flow, cells) for each in term])
        for term in found.terms
    ]
    outputs: list[Column] = []
    # Column by column, so that a gap reaches only the columns that are made from it.
    for weights, constant in zip(found.weights.T, found.constants, strict=True):
        used = np.flatnonzero(weights)
        if not used.size:
            outputs.append(writer.fixed(constant))
            continue
        terms = writer.op("Concat", *(products[each] for each in used), axis=1)
        outputs.append(Number(writer.op("Add", writer.op("MatMul", terms, weights[used, None]), constant)))
    return outputs


def _factor(writer: Writer, factor: Factor, flow: Flow, cells: dict[int, list[Any]]) -> str:
    column = flow.columns[index := int(factor.feature)]
    if isinstance(column, Lookup) and factor.levels:
        marked = cells[index][int(factor.levels[0])]
        return writer.matrix(
            [Lookup(column.code, [cell if pd.isna(cell) else cell == marked for cell in column.cells])]
        )
    x = given = writer.matrix([column])
    for applies, kind, *operands in (
        (factor.at_least is not None, "Max", factor.at_least),
        (factor.at_most is not None, "Min", factor.at_most),
        (factor.negate, "Neg"),
        (factor.plus, "Add", factor.plus),
        (factor.log, "Log"),
        (factor.power != 1, "Pow", factor.power),
        (factor.hinge is not None, "Sub", factor.hinge),
        (factor.hinge is not None, "Max", 0.0),
        (factor.above is not None, "Greater", factor.above),
        (factor.reaches is not None, "GreaterOrEqual", factor.reaches),
    ):
        x = writer.op(kind, x, *operands) if applies else x
    return writer.op("Where", writer.op("IsNaN", given), given, writer.cast(x, TensorProto.DOUBLE))
