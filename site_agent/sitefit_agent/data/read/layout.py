"""How a text file is laid out, judging by its opening lines: delimiter, headings, and R's row names."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.column import SPACES
from sitefit_agent.data.read.header import HEADER_SEARCH_ROWS, Headings, find_headings
from sitefit_agent.data.read.limits import MAX_CELL_BYTES, check_shape, too_large
from sitefit_agent.data.read.table import unreadable

_DELIMITERS = ",;\t|"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)
_QUOTED_WITH_SPACES = re.compile(r'"[^"]*"( "[^"]*")+\s*')
_FIGURE = re.compile(r"-?[0-9]+([.,][0-9]+)?")
# Numbers that start later than this are as likely to be patients' identifiers.
_LATEST_FIRST_ROW = 20


@dataclass(frozen=True)
class Layout:
    """A text file's dialect and headings.

    `names` has a blank for R's row names, and for each of the `spare` delimiters that end every row.
    """

    delimiter: str
    escape: str | None
    headings: Headings
    names: list[str]
    row_names: bool
    spare: int
    lines_before_data: int


def find_layout(source: str, opening: str, dataset: Dataset) -> Layout:
    depth = HEADER_SEARCH_ROWS + (dataset.header_row or 0)
    lines = list(islice(io.StringIO(opening, newline=""), depth))
    if declared := lines and _DECLARED.fullmatch(lines[0]):
        lines[0] = "\n"
    try:
        delimiter = dataset.delimiter or (declared[1] if declared else _delimiter(lines))
        escape = _escape(opening, delimiter)
        reader = csv.reader(lines, delimiter=delimiter, escapechar=escape)
        numbered = [(row, reader.line_num) for row in reader]
    except csv.Error:
        raise too_large(source, f"{MAX_CELL_BYTES:,} bytes in a cell") from None
    rows = [row for row, _ in numbered]
    check_shape(source, 0, max(map(len, rows), default=0))
    row_names = _has_row_names(source, rows, lines, delimiter, dataset)
    if row_names:
        rows = [["", *rows[0]], *(row and ["", *row[1:]] for row in rows[1:])]
    elif row_names is False:
        rows = [[*rows[0], ""], *(row and [*row[:-1], ""] for row in rows[1:])]
    headings = find_headings(source, rows, dataset)
    names = headings.names
    first = next((row for row in rows[headings.last_row + 1 :] if "".join(row).strip(SPACES)), names)
    if row_names is None and not "".join(names[len(first) :] + first[len(names) :]).strip(SPACES):
        names = (names + [""] * len(first))[: len(first)]
    spare = max(0, len(names) - len(headings.names))
    return Layout(delimiter, escape, headings, names, bool(row_names), spare, numbered[headings.last_row][1])


def _delimiter(lines: list[str]) -> str:
    if lines and _spaced(lines):
        return " "
    sample = "".join(lines)
    present = [delimiter for delimiter in _DELIMITERS if delimiter in sample]
    if len(present) < 2:
        return (present or [","])[0]
    from clevercsv import Detector

    dialect = Detector().detect(sample[:20_000], delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter else max(present, key=sample.count)


def _escape(opening: str, delimiter: str) -> str | None:
    """write.table quotes every heading, and puts a backslash before a quote where others double it."""
    if not opening.startswith('"'):
        return None
    within_a_cell = re.search(rf'\\"[^{re.escape(delimiter)}\r\n]', opening)
    doubled = re.search(rf'[^{re.escape(delimiter)}\n\\]""', opening)
    return "\\" if within_a_cell and not doubled else None


def _spaced(lines: list[str]) -> bool:
    """Whether single spaces part the cells, as write.table has them unless it is told otherwise."""
    unquoted = re.sub('"[^"]*"', "", lines[0])
    if _QUOTED_WITH_SPACES.fullmatch(lines[0]) and not set(_DELIMITERS) & set(unquoted):
        return True
    if set(_DELIMITERS) & set(lines[0]):
        return False
    header, *rows = csv.reader(lines, delimiter=" ")
    widths = {len(row) for row in rows if row}
    figures = any(re.fullmatch(r"[0-9.,-]+", cell) for row in rows for cell in row)
    # "3 April 2021" under "admission date" is one column.
    named = widths == {len(header) + 1} and lines[1].startswith(('"', "1 "))
    return figures and all(header) and (named or (widths == {len(header)} and len(header) > 1))


def _has_row_names(
    source: str, rows: list[list[str]], lines: list[str], delimiter: str, dataset: Dataset
) -> bool | None:
    """Whether a header that is one cell short lacks its first heading or its last. None if it lacks neither.

    The wrong answer would put every column under its neighbour's heading, so only R's own mark is trusted.
    """
    # The last of the opening rows may be cut short.
    data = [row for row in rows[1 : HEADER_SEARCH_ROWS - 1] if row]
    if not data or {len(row) for row in data} != {len(rows[0]) + 1} or not all(rows[0]):
        return None
    if dataset.row_names is not None:
        return dataset.row_names
    names, marked = [row[0] for row in data], _numbered_by_r(data, lines, delimiter)
    last_is_empty = not any(row[-1].strip() for row in data)
    if marked and not last_is_empty:
        return True
    figures = [any(_FIGURE.fullmatch(cell) for cell in row) for row in data]
    titled = (len(rows[0]) == 1 and names[0] != "1") or (any(figures) and not figures[0] and not marked)
    # Between commas, the extra cell could be the decimals of a number, unless some number has a point.
    pointed = any(_FIGURE.fullmatch(cell) and "." in cell for row in data for cell in row)
    split_number = delimiter == "," and not pointed and not lines[1].startswith('"')
    if titled or split_number or len(set(names)) < len(names) or (last_is_empty and not marked):
        return None
    advice, heading = Suggestions(dataset), quoted(rows[0][0])
    raise unreadable(
        f"{source} has one cell more in each row than in its header. Either R wrote row names, or the last "
        "column has no heading."
        + advice.option(
            f"If rows start with a name, and the first {heading} is {quoted(data[0][1])}", row_names=True
        )
        + advice.option(f"If the first {heading} is {quoted(names[0])}", row_names=False)
    )


def _numbered_by_r(data: list[list[str]], lines: list[str], delimiter: str) -> bool:
    """R quotes its headings and row numbers, and no other number. A subset keeps its rows' numbers."""
    if not all(re.fullmatch(r"[1-9][0-9]{0,8}", row[0]) for row in data):
        return False
    numbers = [int(row[0]) for row in data]
    bare = re.compile(rf"{re.escape(delimiter)}-?[0-9]")
    return (
        numbers == sorted(set(numbers))
        and numbers[0] <= _LATEST_FIRST_ROW
        and lines[0].startswith('"')
        and lines[1].startswith('"')
        and any(bare.search(re.sub('"[^"]*"', '""', line)) for line in lines[1:])
    )
