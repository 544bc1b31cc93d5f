"""Cells that have types, as a DataFrame, a query, a workbook or Arrow gives them, made into columns."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sitefit_agent.data.arrays import Floats, strings, to_arrow, to_numpy, with_gaps
from sitefit_agent.data.read.column import SPACES, Column, spell
from sitefit_agent.data.read.limits import check_shape
from sitefit_agent.data.read.table import SourceTable, gather, unreadable
from sitefit_agent.data.zones import utc_offsets

if TYPE_CHECKING:
    import pandas as pd

_ARROW_DTYPE = re.compile(r"(?i)(float|u?int|datetime)[0-9]|bool|str")
# By its width in bits, the first whole number that a float shares with its neighbour.
_EXACT_BELOW = {16: 2.0**11, 32: 2.0**24, 64: 2.0**53}
# Unlike True and 1.0, or one moment in two time zones. So each distinct cell need be spelt only once.
_SPELT_ALIKE_IF_EQUAL = {str, int, date}


def from_objects(name: str, cells: Sequence[Any], exact_below: float = _EXACT_BELOW[64]) -> Column:
    """Integers and long decimals become text, because a long identifier does not survive as a float."""
    types = set(map(type, cells)) - {type(None)}
    if types <= {float, Decimal}:
        numbers = np.array(cells, dtype=np.float64)
        if not (rounded := _reaches(numbers, exact_below)) or Decimal not in types:
            return replace(Column.of_numbers(name, numbers), rounded=rounded)
    if {date, datetime} <= types:
        # A workbook's reader gives a bare date for the times that fall at midnight.
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    entries: dict[str, int] = {}

    def code(cell: object) -> int:
        return entries.setdefault(_beside_text(cell), len(entries))

    is_plain = types <= _SPELT_ALIKE_IF_EQUAL
    coded = {cell: code(cell) for cell in dict.fromkeys(cells)}.__getitem__ if is_plain else code
    codes = np.fromiter(map(coded, cells), np.int64, len(cells))
    floats = np.array([] if is_plain else [cell for cell in cells if isinstance(cell, float)])
    narrow = codes.astype(np.min_scalar_type(len(entries)))
    return Column(name, strings(list(entries)), narrow, rounded=_reaches(floats, exact_below))


def _beside_text(cell: object) -> str:
    """A fourth decimal keeps the number 1.234 from being read as a thousand where typed text has commas."""
    text = as_text(cell)
    has_three_decimals = text[-4:-3] == "." and text[-3:].isdigit()
    return f"{text}0" if has_three_decimals and isinstance(cell, float | Decimal) else text


def _reaches(numbers: Floats, size: float) -> bool:
    return bool((np.abs(numbers) >= size).any())


def as_text(cell: object) -> str:
    if isinstance(cell, Decimal) and cell.is_finite() and cell == cell.to_integral_value():
        return f"{cell.to_integral_value():f}"
    return "" if cell is None else spell(float(cell)) if isinstance(cell, float | Decimal) else str(cell)


def from_arrow(name: str, cells: pa.Array) -> Column:
    if pa.types.is_dictionary(cells.type):
        used = pc.dictionary_encode(cells.indices, null_encoding="encode")
        distinct = from_arrow(name, cells.dictionary.take(used.dictionary))
        return replace(distinct, codes=distinct.codes[to_numpy(used.indices)])
    if pa.types.is_nested(cells.type) or "binary" in str(cells.type) or "extension" in str(cells.type):
        return from_objects(name, cells.to_pylist())
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        cells = _with_offsets(cells)
    if pa.types.is_integer(cells.type) or pa.types.is_temporal(cells.type):
        # Spelling a cell takes longer than finding that it is a repeat.
        used = cells.dictionary_encode("encode")
        return Column.of_encoded(name, _spelt(used.dictionary), used.indices)
    if not (pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type)):
        return Column.encode(name, _spelt(cells))
    # Through text, a float32 that shows as 36.6 stays 36.6.
    doubles = cells if pa.types.is_float64(cells.type) else cells.cast(pa.string()).cast(pa.float64())
    numbers = with_gaps(doubles)
    if pa.types.is_floating(cells.type):
        rounded = _reaches(numbers, _EXACT_BELOW[cells.type.bit_width])
        return replace(Column.of_numbers(name, numbers), rounded=rounded)
    if _reaches(numbers, _EXACT_BELOW[64]):
        return from_objects(name, cells.to_pylist())
    return Column.of_numbers(name, numbers)


def _spelt(cells: pa.Array) -> pa.Array:
    texts = cells.cast(pa.string())
    return texts.fill_null(strings([""])[0]) if texts.null_count else texts


def _with_offsets(times: pa.Array) -> pa.Array:
    """Times in a zone, as text such as 2021-04-03 10:00:00+0100."""
    zone, unit = times.type.tz, times.type.unit
    ticks = np.timedelta64(1, "s") // np.timedelta64(1, unit)
    counts = times.cast(pa.int64())
    ahead = utc_offsets(to_numpy(pc.coalesce(counts, to_arrow(np.zeros(1, np.int64))[0])) // ticks, zone)
    local = pc.add(counts, to_arrow(ahead * ticks)).cast(pa.timestamp(unit)).cast(pa.string())
    minutes = pc.dictionary_encode(to_arrow(ahead // 60))
    endings = [
        "Z" if zone == "UTC" else f"{'-' if each < 0 else '+'}{abs(each) // 60:02}{abs(each) % 60:02}"
        for each in minutes.dictionary.to_pylist()
    ]
    return pc.binary_join_element_wise(local, strings(endings).take(minutes.indices), strings([""])[0])


def read_frame(frame: "pd.DataFrame") -> SourceTable:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise unreadable(f"The data are a {type(frame).__name__}. Give a pandas DataFrame or a file's path.")
    source = "The DataFrame"
    check_shape(source, *frame.shape)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_from_series(str(name).strip(SPACES), series) for name, series in frame.items()]
    return SourceTable(source, gather(source, [columns]))


def _from_series(name: str, series: "pd.Series[Any]") -> Column:
    if series.dtype == np.float64:
        # Arrow would make each NaN a null, only for it to be made NaN again.
        return from_arrow(name, to_arrow(np.where(np.isnan(numbers := series.to_numpy()), np.nan, numbers)))
    if _ARROW_DTYPE.match(series.dtype.name):
        cells = pa.array(series)
        return from_arrow(name, cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells)
    return from_objects(name, series.astype(object).where(series.notna(), None).tolist())


def from_rows(
    names: Iterable[str], rows: Sequence[Sequence[Any]], exact_below: float = _EXACT_BELOW[64]
) -> list[Column]:
    columns = []
    for at, name in enumerate(names):
        cells = list(map(itemgetter(at), rows))
        if str in set(map(type, cells)):
            cells = [None if cell == "" else cell for cell in cells]
        columns.append(from_objects(name.strip(SPACES), cells, exact_below))
    return columns
