"""Puts a whole Python model into one graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sitefit.errors import BadInput
from sitefit.installing import how_to_install
from sitefit.models.arrays import Floats, Weights
from sitefit.models.importers.carried.estimators import carried
from sitefit.models.importers.carried.steps import Flow
from sitefit.models.importers.carried.writer import Column, Number, Writer
from sitefit.models.importers.rows import AuthorRows


def as_graph(rows: AuthorRows, fills: Floats) -> tuple[Mapping[str, Any], Weights]:
    """The manifest's fields and the weights. `fills` is NaN for each feature of which it takes no gap."""
    original, writer = rows.original, Writer(rows.features, rows.categories, fills)
    sample = rows.table(rows.complete)
    columns: list[Column] = []
    for name in sample.columns:
        column = writer.columns.get(name) or writer.fixed(np.nan)  # one that no step keeps
        narrow = isinstance(column, Number) and rows.is_narrow(name)
        columns.append(Number(writer.as_float32(writer.matrix([column]))) if narrow else column)
    try:
        risk = carried(writer, original.steps, original.estimator, Flow(columns, original.given(sample)))
        return writer.fields, writer.weights(risk, original.sign)
    except ImportError as error:
        raise BadInput(
            f"This model is carried as ONNX, which needs {error.name}. {how_to_install('convert')}"
        ) from error
    except BadInput:
        raise
    except ValueError as broken:
        raise BadInput(f"Cannot import this model: converted to ONNX, {broken}.") from broken
