"""A source's cells under their headings, without the titles, blank lines and footers around them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow.compute as pc

from sitefit.domain.codes import Code
from sitefit.domain.feature import match_key
from sitefit.domain.grouping import collected, grouped_by
from sitefit.errors import BadInput
from sitefit_agent.data.arrays import LARGE_BYTES, Flags, Indices, strings, to_numpy
from sitefit_agent.data.read.column import SPACES, Column, GrowingColumn
from sitefit_agent.data.read.limits import MAX_CELL_BYTES, MAX_COLUMN_BYTES, check_shape, too_large
from sitefit_agent.data.read.threads import by_column

_FOOTER_SEARCH_ROWS = 10
_EMPTY = "rows in which every cell is empty."
_SUMMARY = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|mean|average|count)\b", re.IGNORECASE)
_REMARK = re.compile(r"#|.*[^\W\d_]{2}.*\s|.*\s.*[^\W\d_]{2}", re.DOTALL)


@dataclass(frozen=True, eq=False)
class SourceTable:
    """A source's columns. `notes` says what was set aside, and `delimiter` is that of a text file.

    `empty_rows` are the places, among these rows and themselves, of rows left out for having no filled cell.
    `day_zero` is the date from which a workbook counts its days.
    """

    source: str
    columns: tuple[Column, ...]
    notes: tuple[str, ...] = ()
    delimiter: str | None = None
    empty_rows: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    day_zero: date | None = None

    def __len__(self) -> int:
        return len(self.columns[0].codes) if self.columns else 0

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def is_large(self) -> bool:
        return sum(column.entries.nbytes + column.codes.nbytes for column in self.columns) > LARGE_BYTES

    def exchange(self, column: Column, alike: Column) -> None:
        """Hold `alike`, which has the same cell in every row, so that `column` can be freed."""
        vars(self)["columns"] = tuple(alike if each is column else each for each in self.columns)
        vars(self).pop("_by_key", None)

    def matching(self, name: str) -> list[Column]:
        """The columns of that name, or else those that have it as an alias."""
        return self._by_key.get(match_key(name), [])

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        aliased = collected((match_key(alias), column) for column in self.columns for alias in column.aliases)
        return aliased | grouped_by(self.columns, lambda column: match_key(column.name))

    def take(self, rows: Indices | Flags) -> Self:
        return replace(self, columns=tuple(column.take(rows) for column in self.columns))

    def with_empty_rows(self) -> Self:
        """The table with its empty rows back in their places."""
        if not len(self.empty_rows):
            return self
        before = self.empty_rows - np.arange(len(self.empty_rows))
        order = np.insert(np.arange(len(self)), before, len(self))
        columns = (each.with_empty_cell().take(order) for each in self.columns)
        notes = (note for note in self.notes if not note.endswith(_EMPTY))
        return replace(self, columns=tuple(columns), notes=tuple(notes), empty_rows=self.empty_rows[:0])

    def text_rows(self) -> Iterator[tuple[str, ...]]:
        """Every row as text, in the source's order."""
        texts = [np.array(column.texts.to_pylist(), dtype=object) for column in self.columns]
        for start in range(0, len(self), 1 << 14):
            block = slice(start, start + (1 << 14))
            cells = (text[column.codes[block]] for text, column in zip(texts, self.columns, strict=True))
            yield from zip(*cells, strict=True)


def unreadable(message: str) -> BadInput:
    return BadInput(message, code=Code.DATA_UNREADABLE)


def gather(source: str, batches: Iterable[Sequence[Column]]) -> tuple[Column, ...]:
    """Stack batches of rows, stopping as soon as a limit is passed."""
    columns: list[GrowingColumn] = []
    text_bytes: Counter[int] = Counter()
    rows = 0
    for batch in batches:
        rows += len(batch[0].codes) if batch else 0
        check_shape(source, rows, len(batch))
        for position, part in enumerate(batch):
            text_bytes[position] += part.entries.nbytes
            if text_bytes[position] > MAX_COLUMN_BYTES:
                raise too_large(
                    f'{source}, column "{part.name}",', f"{MAX_COLUMN_BYTES >> 30} GiB in a column"
                )
            if _longest(part) > MAX_CELL_BYTES:
                raise too_large(f'{source}, column "{part.name}",', f"{MAX_CELL_BYTES:,} bytes in a cell")
            if position < len(columns):
                columns[position].add(part)
            else:
                columns.append(GrowingColumn(part))
    # Popping frees each column's parts as soon as they are joined.
    return tuple(by_column(GrowingColumn.finished, (columns.pop(0) for _ in range(len(columns))), rows))


def _longest(column: Column) -> int:
    if column.numeric or column.entries.nbytes <= MAX_CELL_BYTES:
        return 0
    return int(to_numpy(pc.binary_length(column.entries)).max())


def is_remark(cells: Sequence[str]) -> bool:
    """Whether a row is a phrase alone on its line, such as "(20 rows affected)"."""
    return bool(cells and _REMARK.match(cells[0].strip(SPACES))) and not "".join(cells[1:]).strip(SPACES)


def tidy(table: SourceTable) -> SourceTable:
    """Set aside blank rows and columns, repeated headers and footers, with a note of each."""
    table = replace(table, columns=tuple(c for c in table.columns if c.name or not c.blank.all()))
    repeats = _rows_where(table, (_spells_own_name(column) for column in table.columns))
    blanks = _rows_where(table, (column.blank for column in table.columns))
    last = 0 if blanks.all() else len(blanks) - int(blanks[::-1].argmin())
    if len(table.columns) == 1:
        # With one column, an empty line above the last value is a patient whose value is missing.
        blanks[:last] = False
    keep = ~(repeats | blanks)
    notes = [f"Left out {repeats.sum():,} repeats of the header."] if repeats.any() else []
    if gaps := np.count_nonzero(blanks[:last]):
        notes.append(f"Left out {gaps:,} {_EMPTY}")
    for row in np.flatnonzero(keep)[: -_FOOTER_SEARCH_ROWS - 1 : -1]:
        if not (footer := _footer(table, row)):
            break
        keep[row] = False
        blanks[np.flatnonzero(keep)[-1:].sum() :] = False  # they only set the footer apart
        notes.append(f'Left out the footer "{footer[:60]}".')
    kept = table if keep.all() else table.take(keep)
    return replace(kept, notes=(*table.notes, *notes), empty_rows=np.flatnonzero(blanks[keep | blanks]))


def _rows_where(table: SourceTable, tests: Iterable[Flags]) -> Flags:
    """The rows whose entry passes the test in every column."""
    found = np.ones(len(table), bool)
    rows: Indices | slice = slice(None)
    for column, passes in zip(table.columns, tests, strict=True):
        found[rows] = column.at(passes, rows) if passes.any() else False
        if not len(rows := np.flatnonzero(found)):
            break
    return found


def _spells_own_name(column: Column) -> Flags:
    if column.numeric or not column.name:
        return column.blank
    return to_numpy(pc.is_in(column.texts, value_set=strings([column.name])))


def _footer(table: SourceTable, row: int) -> str | None:
    """The words of a total or a remark. A label that other rows share is data."""
    cells = [column.text(column.codes[row]) for column in table.columns]
    filled = (pair for pair in zip(cells, table.columns, strict=True) if pair[0])
    first, column = next(filled, ("", table.columns[0]))
    labelled = _SUMMARY.fullmatch(first.rstrip(": ")) or (len(cells) > 1 and is_remark(cells))
    return first if labelled and row and column.counts[column.codes[row]] == 1 else None
