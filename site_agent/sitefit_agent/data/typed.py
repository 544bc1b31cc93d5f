"""Sources whose cells have types: Parquet, Excel, DataFrames and the rows of a query."""

import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from sitefit_agent.data.arrays import strings, to_numpy
from sitefit_agent.data.column import SPACES, Column, spell
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.limits import (
    MAX_SHEET_CELLS,
    MAX_WORKBOOK_BYTES,
    check_shape,
    check_unpacked,
    too_large,
)
from sitefit_agent.data.table import HEADER_SEARCH_ROWS, Table, find_header, gather, unreadable

if TYPE_CHECKING:
    import pandas as pd

_ARROW_DTYPE = re.compile(r"(?i)(float|u?int|datetime)[0-9]|bool|str")
_LAST_CELL = re.compile(rb'<dimension ref="[A-Z0-9]+:([A-Z]+)([0-9]+)"')


def from_objects(name: str, cells: Sequence[Any]) -> Column:
    """Integers become text, because a long identifier does not survive as a float."""
    if set(map(type, cells)) <= {float, Decimal, type(None)}:
        return Column.of_numbers(name, np.array(cells, dtype=np.float64))
    return Column.encode(name, strings([_text(cell) for cell in cells]))


def _text(cell: object) -> str:
    return "" if cell is None else spell(float(cell)) if isinstance(cell, float | Decimal) else str(cell)


def from_arrow(name: str, cells: pa.Array) -> Column:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_float64(cells.type):
        return Column.of_numbers(name, to_numpy(cells.fill_null(np.nan)))
    if pa.types.is_nested(cells.type) or "binary" in str(cells.type) or "extension" in str(cells.type):
        return from_objects(name, cells.to_pylist())
    # Through text, a float32 that shows as 36.6 stays 36.6.
    texts = cells.cast(pa.string())
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        return from_arrow(name, texts.cast(pa.float64()))
    return Column.encode(name, texts.fill_null(""))


def read_frame(frame: "pd.DataFrame") -> Table:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise unreadable(f"The data are a {type(frame).__name__}. Give a pandas DataFrame or a file's path.")
    source = "The DataFrame"
    check_shape(source, *frame.shape)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_from_series(str(name).strip(SPACES), series) for name, series in frame.items()]
    return Table(source, gather(source, [columns]))


def _from_series(name: str, series: "pd.Series[Any]") -> Column:
    if _ARROW_DTYPE.match(series.dtype.name):
        return from_arrow(name, pa.table({name: series})[0].combine_chunks())
    return from_objects(name, series.astype(object).where(series.notna(), None).tolist())


def read_parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        facts, names = file.metadata, [name.strip(SPACES) for name in file.schema_arrow.names]
        check_shape(str(path), facts.num_rows, len(names))
        unpacked = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
        check_unpacked(str(path), unpacked, path.stat().st_size)
        batches = (list(map(from_arrow, names, batch.columns)) for batch in file.iter_batches())
        return Table(str(path), gather(str(path), batches))


def read_workbook(path: Path, dataset: Dataset) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            _check_archive(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            load = partial(workbook.get_sheet_by_name, load_merged_cells=False)
            sheets = {name: load(name) for name in workbook.sheet_names}
            filled = [name for name, sheet in sheets.items() if sheet.height]
            sheet = sheets[_sheet_name(path, filled, dataset.sheet)]
            check_shape(str(path), sheet.height, sheet.width)
            rows = sheet.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise unreadable(
            f"{path} is not a workbook that can be read ({error}). If it is a zip archive, unpack it; if it "
            "has a password, save a copy without one."
        ) from None
    opening = [list(map(_text, row)) for row in rows[: HEADER_SEARCH_ROWS + (dataset.header_row or 0)]]
    header = find_header(str(path), opening, dataset.header_row)
    return Table(str(path), gather(str(path), [from_rows(opening[header], rows[header + 1 :])]))


def _check_archive(path: Path) -> None:
    """A sheet is unpacked as a full grid, so one stray cell in its far corner would take all memory."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_unpacked(str(path), unpacked, path.stat().st_size, MAX_WORKBOOK_BYTES)
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            with archive.open(name) as sheet:
                corner = _LAST_CELL.search(sheet.read(4096))
            if (
                corner
                and int(corner[2]) * reduce(lambda n, letter: 26 * n + letter - 64, corner[1], 0)
                > MAX_SHEET_CELLS
            ):
                raise too_large(str(path), f"{MAX_SHEET_CELLS:,} cells on a sheet, empty ones included")


def from_rows(names: Iterable[str], rows: Sequence[Sequence[Any]]) -> list[Column]:
    return [
        from_objects(name.strip(SPACES), [None if cell == "" else cell for cell in cells])
        for name, cells in zip(names, zip(*rows, strict=True), strict=False)
    ]


def _sheet_name(path: Path, filled: list[str], declared: str | None) -> str:
    if not filled:
        raise unreadable(f"{path} has no rows of data. Check the export.")
    chosen = [name for name in filled if declared is None or name.casefold() == declared.casefold()]
    if len(chosen) == 1:
        return chosen[0]
    raise unreadable(
        f"{path} has data on these sheets: {', '.join(filled)}. Name the one to read in dataset.toml, as in "
        f'sheet = "{filled[0]}".'
    )
