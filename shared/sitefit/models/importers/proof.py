"""Shows that an imported model predicts what its original does, or refuses it."""

import numpy as np
import pandas as pd

from sitefit.errors import BadInput
from sitefit.models.importers.original import OriginalModel
from sitefit.models.importers.probes import Probes
from sitefit.models.importers.rows import AuthorRows
from sitefit.models.model import Model
from sitefit.progress import counted, stage

TOLERANCE = 1e-6
# What an original may lose to its own arithmetic in float32, or a graph to the runtime's.
FLOAT32_TOLERANCE = 1e-5

_CHANGED = "The usual cause is a subclass or an option that changes predictions"


@stage("Comparing its risks with the original's", "sets of rows")
def proved(model: Model, rows: AuthorRows) -> Model:
    probes, kind = Probes(model, rows), model.manifest.kind
    tables = {"your rows": rows.own, "made-up rows": rows.table(probes.mixed())}
    limit, cause, narrow = TOLERANCE, f"{_CHANGED}.", {}
    if kind == "trees":
        if (at_splits := probes.at_splits()).size:
            tables["made-up rows at its split points"] = rows.table(at_splits)
        cause = f"{_CHANGED}, or a column whose categories are not those that it was fitted with."
    elif kind == "onnx":
        tables["made-up rows between your values"] = rows.table(probes.halfway())
        limit = FLOAT32_TOLERANCE
        cause = (
            "As a graph it rounds differently, and a tree's split or an isotonic calibration can magnify "
            "that: refit on float64 rows, or calibrate by a sigmoid. Or else a subclass changes predictions."
        )
    else:
        narrow = {feature.name: np.float64 for feature in model.features if rows.is_narrow(feature.name)}
        if getattr(rows.original.estimator, "is_float32", False):
            limit = FLOAT32_TOLERANCE
            cause = f"{_CHANGED}, or its float32 rounding (try .double())."
    for what, table in counted(tables.items()):
        _compare(model, rows, table.astype(narrow), what, limit, cause)
        if narrow:
            rounding = "The original loses that much by rounding to float32. Refit it on float64 rows."
            _compare(model, rows, table, what, FLOAT32_TOLERANCE, rounding)
    return model


def check_independent_rows(original: OriginalModel, rows: pd.DataFrame) -> None:
    """Refuse an original that answers differently the second time, or for a patient among others."""
    if rows.empty:
        raise BadInput("The original model gives no risk for any of your rows. Give rows that have no gaps.")
    rows = rows.head(64)
    together = original.risks(rows, "your rows")
    for others, fault in (
        ([slice(None)], "it gives a patient another risk each time, as dropout that is always on does"),
        ([slice(2), slice(2, 4), slice(4, None)], "one patient's risk depends on the others in the batch"),
    ):
        risks = np.concatenate(
            [original.risks(rows[each], "your rows") for each in others if len(rows[each])]
        )
        if not np.abs(risks - together).max() <= FLOAT32_TOLERANCE:
            raise BadInput(f"Cannot import this model: {fault}. Refit it without that part.")


def _compare(
    model: Model, rows: AuthorRows, table: pd.DataFrame, what: str, limit: float, cause: str
) -> None:
    expected, values = rows.original.risks(table, what), rows.coded(table)
    spelt = rows.spelt(values) if model.manifest.kind == "trees" else values
    for each in [values] if np.array_equal(values, spelt, equal_nan=True) else [values, spelt]:
        gap = np.abs(model.risks(each, model.published) - expected).max()
        if not gap <= limit:
            raise BadInput(
                f"Cannot import this model: on {what}, its risks differ from the original's by up to "
                f"{gap:.2g}, and the limit is {limit:g}. {cause}"
            )
