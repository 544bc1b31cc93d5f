"""`predict`: risks from a frozen model. Nothing is fitted, so a row's risk is the same in any batch."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from sitefit.errors import BadInput
from sitefit.models.model import Model
from sitefit_agent.data import snapshot as snapshots
from sitefit_agent.data.read.column import SPACES
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.local.evaluation import ModelOrPath, loaded
from sitefit_agent.scoring.scorer import Scorer

if TYPE_CHECKING:
    import pandas as pd

_PLAIN_CELLS = frozenset((float, int, bool, str, type(None)))


def predict(
    model: ModelOrPath,
    data: snapshots.Data,
    *,
    mapping: snapshots.Mapping = None,
    patient_id: str | None = None,
    horizon: float | None = None,
) -> "pd.DataFrame":
    """A row for each of the input's, with its index if it is a DataFrame.

    The columns are `risk`, `positive`, the features that were `imputed`, `missing` or `out_of_range`, and
    `model_digest`. A row that lacks an input for which the model has no value gets no risk. A model of time
    to an event adds `horizon`, which is its longest unless another is chosen.
    """
    import pandas as pd

    scorer = _scorer(loaded(model), horizon)
    if isinstance(data, pd.DataFrame) and not (mapping or patient_id) and (patient := _one_patient(data)):
        # A fault is left to the reader of tables, whose message names the DataFrame.
        with suppress(BadInput):
            return _one_row(scorer.row(scorer.score_one(patient)), data.index)
    table = scorer.score(Snapshot.of(data, mapping=mapping, patient_id=patient_id)).table
    frame = table.to_pandas(use_threads=False)
    frame["positive"] = frame["positive"].astype("boolean")
    return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame


@lru_cache(maxsize=4)
def _scorer(model: Model, horizon: float | None) -> Scorer:
    """Kept between calls, with what it has learnt of a model's cells."""
    return Scorer(model, horizon)


def _one_patient(frame: "pd.DataFrame") -> dict[str, Any] | None:
    """The cells of a frame of one row, if Python's own types hold them as a column would be read."""
    if len(frame) != 1 or frame.index.names != [None]:
        return None
    headings = _headings(tuple(frame.columns.tolist()))
    if not headings or not all(map(_is_plain, set(frame.dtypes.tolist()))):
        return None
    cells = frame.to_numpy(object)[0].tolist()
    if not _PLAIN_CELLS.issuperset(map(type, cells)):
        return None
    return dict(zip(headings, cells, strict=True))


@lru_cache(maxsize=32)
def _headings(labels: tuple[Any, ...]) -> list[str] | None:
    headings = [str(label).strip(SPACES) for label in labels]
    return headings if len(set(headings)) == len(headings) else None


@lru_cache(maxsize=32)
def _is_plain(dtype: Any) -> bool:
    """A float32 is read as the number that it shows, which is not the one that it widens to."""
    return dtype.name in ("float64", "bool", "str", "object") or dtype.name.startswith(("int", "uint"))


def _one_row(row: dict[str, Any], index: "pd.Index[Any]") -> "pd.DataFrame":
    """Made from its blocks, since the DataFrame's own constructor takes longer than a prediction."""
    from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

    blocks = [
        (np.array([[cell]], float) if name in ("risk", "score") else _cell(cell).copy(), np.array([place]))
        for place, (name, cell) in enumerate(row.items())
    ]
    return create_dataframe_from_blocks(blocks, index=index.view(), columns=_labels(tuple(row)).view())


@lru_cache(maxsize=256)
def _cell(cell: str | bool | None) -> Any:
    import pandas as pd

    return pd.Categorical([cell]) if isinstance(cell, str) else pd.array([cell], "boolean")


@lru_cache(maxsize=4)
def _labels(names: tuple[str, ...]) -> "pd.Index[str]":
    import pandas as pd

    return pd.Index(names)
