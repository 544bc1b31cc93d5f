"""Finds a table's headings among its opening rows: below any titles, and perhaps on more than one row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.read.cells import MISSING, fold
from sitefit_agent.data.read.column import SPACES
from sitefit_agent.data.read.table import SourceTable, unreadable
from sitefit_agent.data.read.units import is_unit

HEADER_SEARCH_ROWS = 50
_MOST_ROWS = 3
_FIGURES = re.compile(r"[\d\s.,:/<>+-]*([eE][+-]?\d+)?%?")

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Headings:
    """Each column's name and its other names, from rows that are counted from 0."""

    names: list[str]
    aliases: list[tuple[str, ...]]
    first_row: int
    last_row: int

    def over(self, table: SourceTable) -> SourceTable:
        """The table, with what headings on several rows add to it."""
        if self.first_row == self.last_row:
            return table
        columns = (replace(c, aliases=names) for c, names in zip(table.columns, self.aliases, strict=False))
        note = f"Read rows {self.first_row + 1} to {self.last_row + 1} together as the headings."
        return replace(
            table, columns=(*columns, *table.columns[len(self.aliases) :]), notes=(*table.notes, note)
        )


def find_headings(source: str, opening: Rows, dataset: Dataset) -> Headings:
    """The header is the first of the opening rows to hold the most words: titles and data hold fewer."""
    words = [sum(map(_is_word, row)) for row in opening]
    if not any(words) and not dataset.header_row:
        raise unreadable(f"{source} has no header. Its first row must name the columns, with the data below.")
    first = words.index(max(words)) if any(words) else 0
    if (dataset.header_row or 0) > len(opening):
        raise unreadable(
            f"{source} has no row {dataset.header_row} near its top."
            + Suggestions(dataset).option(f"If the headings are in row {first + 1}", header_row=first + 1)
        )
    first = last = dataset.header_row - 1 if dataset.header_row else first
    width = len(opening[first])
    rows = [[cell.strip(SPACES) for cell in (*row, *[""] * width)[:width]] for row in opening]
    if not dataset.header_row:
        while last + 1 - first < _MOST_ROWS and last + 2 < len(rows) and _continues(*rows[last:]):
            last += 1
        if first and _stands_over(*rows[first - 1 :]):
            first -= 1
    if first == last:
        return Headings(rows[first], [], first, last)
    return Headings(*_combined(rows[first : last + 1]), first, last)


def _is_word(cell: str) -> bool:
    return (text := fold(cell)) == "%" or not (_FIGURES.fullmatch(text) or text in MISSING)


def _is_unit(cell: str) -> bool:
    """Not "min", which is a minimum, nor a lone letter, which is an answer or a sex."""
    text = cell.strip("()[]")
    return is_unit(text) and fold(text) != "min" and (text != cell or len(text) > 1 or text == "%")


def _continues(upper: Sequence[str], row: Sequence[str], *data: Sequence[str]) -> bool:
    """Whether `row` is more of the heading. It has no figures, and nothing that the rows below it have."""
    filled = [at for at, cell in enumerate(row) if fold(cell) not in MISSING]
    below = [{fold(other[at]) for other in data} - MISSING for at in range(len(row))]
    is_data = any(not _is_word(row[at]) or fold(row[at]) in below[at] for at in filled)
    if not filled or row == upper or is_data:
        return False
    figures = [at for at, cells in enumerate(below) if cells and not any(map(_is_word, cells))]
    over_figures = [at for at in figures if at in filled]
    return (
        any(_is_unit(row[at]) for at in over_figures)
        or any(over_figures and at and upper[at] in ("", upper[at - 1]) for at in filled)
        or any(row[at] == upper[at] for at in filled)
        or len({row[at] for at in over_figures}) == len(figures) > 1
    )


def _stands_over(row: Sequence[str], header: Sequence[str], *data: Sequence[str]) -> bool:
    """Whether `row` names columns that the header leaves blank, or tells apart those that it names alike."""
    if any(cell and not _is_word(cell) for cell in row) or not any(row[1:]):
        return False
    if any(row[at] and not name and any(other[at] for other in data) for at, name in enumerate(header)):
        return True
    named = [pair for pair in zip(_spread(row), header, strict=True) if pair[1]]
    return len(set(named)) > len({name for _, name in named})


def _spread(row: Sequence[str]) -> list[str]:
    """A group's name stands over its first column only, once a sheet is saved as text."""
    return list(accumulate(row, lambda before, cell: cell or before, initial=""))[1:]


def _combined(rows: Rows) -> tuple[list[str], list[tuple[str, ...]]]:
    """A column takes its lowest heading, with its group's if that is not unique, and then its unit."""
    words, units = [], []
    for group, *cells in zip(_spread(rows[0]), *rows, strict=True):
        parts = list(dict.fromkeys(filter(None, cells)))
        units.append(f" ({parts.pop().strip('()[]')})" if len(parts) > 1 and _is_unit(parts[-1]) else "")
        words.append([group, *parts] if parts and group and not cells[0] else parts)
    uses = Counter(part for parts in words for part in set(parts))
    names, aliases = [], []
    for parts, unit in zip(words, units, strict=True):
        whole = " ".join(parts)
        name = parts[-1] if parts and uses[parts[-1]] == 1 else whole
        names.append(name + unit)
        # A heading beside other columns' is a group's; one with a row of labels under it is the column's own.
        aliases.append((name, whole, whole + unit, *(part for part in parts if uses[part] == 1)))
    return names, aliases
