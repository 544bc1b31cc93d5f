"""A workbook's sheets as the cells that a person sees. This runs in a child process, so it imports little."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sitefit_agent.data.read.cell_formats import Area, read_formats


@dataclass(frozen=True)
class Sheet:
    """One sheet's `rows` from A1, with None for an empty cell. `from_1904` is None if it is not stated."""

    name: str
    rows: list[list[Any]]
    hidden: bool
    from_1904: bool | None


def load_sheets(path: Path, only: str | None) -> list[Sheet]:
    """The sheets that hold anything; or the one called `only`, if there is one."""
    from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

    sheets = []
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        named = [each for each in workbook.sheets_metadata if each.name.casefold() == (only or "").casefold()]
        for each in named or workbook.sheets_metadata:
            formats = read_formats(path, each.name)
            sheet = workbook.get_sheet_by_name(each.name, load_merged_cells=formats.merged is None)
            if not sheet.height:
                continue
            rows: list[list[Any]]
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
            for index, row in enumerate(rows):
                if CellError in map(type, row):
                    rows[index] = [cell.value if type(cell) is CellError else cell for cell in row]
            for area in formats.percentages:
                _show_percentages(rows, area)
            for area in sheet.merged_cell_ranges if formats.merged is None else formats.merged:
                _fill_merged(rows, area)
            sheets.append(Sheet(each.name, rows, each.visible != SheetVisibleEnum.Visible, formats.from_1904))
    return sheets


def _cells(rows: list[list[Any]], area: Area) -> Iterator[tuple[list[Any], int]]:
    (top, left), (bottom, right) = area
    return ((row, at) for row in rows[top : bottom + 1] for at in range(left, min(right + 1, len(row))))


def _show_percentages(rows: list[list[Any]], area: Area) -> None:
    from decimal import Decimal

    for row, column in _cells(rows, area):
        if type(row[column]) in (int, float):
            # Moving the point, unlike multiplying, adds no error. A fourth decimal shows that it is a point.
            shown = Decimal(repr(row[column])).scaleb(2)
            row[column] = f"{shown:f}{'0' * (shown.as_tuple().exponent == -3)}%"


def _fill_merged(rows: list[list[Any]], area: Area) -> None:
    """A merged cell's value holds for all that it covers, unless it is a title or a remark on its own."""
    (top, left), (bottom, right) = area
    if top >= len(rows) or left >= len(rows[top]):
        return
    value, alone = rows[top][left], rows[top].count(None) == len(rows[top]) - 1
    if alone and left < right and (left == 0 or top < bottom):
        return
    for row, column in _cells(rows, area):
        row[column] = value
