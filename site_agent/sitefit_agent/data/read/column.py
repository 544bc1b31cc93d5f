"""One column of a source, held as its distinct entries and a small code for each row.

Clinical columns repeat themselves, so whatever is worked out for the entries is cheap at any number of rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sitefit_agent.data.arrays import (
    Flags,
    Floats,
    Hashes,
    Indices,
    blocks,
    mapped,
    pick,
    strings,
    to_arrow,
    to_numpy,
)
from sitefit_agent.data.read.headings import split_heading

# With the non-breaking and zero-width spaces that spreadsheets and web pages leave behind.
SPACES = " \t\r\n\u00a0\u2007\u2009\u202f\u200b\ufeff"
# Most columns show in the first look that they repeat.
_PROBE_ROWS = (500, 20_000)
_EVERY_ROW: WeakValueDictionary[int, Indices] = WeakValueDictionary()

Scalar = TypeVar("Scalar", bound=np.generic)


@dataclass(frozen=True, eq=False)
class Column:
    """Distinct `entries` (text, or numbers with NaN for an empty cell), and each row's index into them.

    `aliases` are other names that the source gives it, and `labels` its value labels, by each code's text.
    `rounded` says that some number is too large for the type that held it to keep every figure.
    """

    name: str
    entries: pa.Array
    codes: Indices
    aliases: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    rounded: bool = False

    @classmethod
    def encode(cls, name: str, cells: pa.Array | pa.ChunkedArray) -> Self:
        """From strings or float64, with no nulls."""
        encoded = cells.dictionary_encode()
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        return cls.of_encoded(name, encoded.dictionary, encoded.indices)

    @classmethod
    def of_encoded(cls, name: str, entries: pa.Array, indices: pa.Array) -> Self:
        # Arrow's allocator can be made to return the batches' memory to the system; NumPy's cannot.
        narrow = pa.from_numpy_dtype(np.min_scalar_type(len(entries)))
        return cls(name, entries, to_numpy(indices.cast(narrow, safe=False)))

    @classmethod
    def of_numbers(cls, name: str, numbers: Floats) -> Self:
        """An entry for each row: measurements at full precision seldom repeat, and finding out is slow."""
        return cls(name, to_arrow(numbers), _every_row(len(numbers)))

    @classmethod
    def constant(cls, name: str, rows: int, text: str = "") -> Self:
        return cls(name, strings([text]), np.zeros(rows, np.uint8))

    @classmethod
    def join(cls, parts: Sequence["Column"]) -> "Column":
        """Stack the parts of a column that was read in batches."""
        first, rounded = parts[0], any(part.rounded for part in parts)
        if all(part.numeric for part in parts):
            # A copy, even of a DataFrame's own.
            return _compacted(replace(first, rounded=rounded), np.concatenate([p.numbers for p in parts]))
        if len(parts) == 1:
            return first
        merged = cls.encode("", pa.concat_arrays([p.texts if p.numeric else p.entries for p in parts]))
        recodings = np.split(merged.codes, np.cumsum([len(part.entries) for part in parts[:-1]]))
        codes = np.concatenate([part.at(new) for new, part in zip(recodings, parts, strict=True)])
        return replace(first, entries=merged.entries, codes=codes, rounded=rounded)

    @property
    def numbers(self) -> Floats:
        """Of a numeric column, row by row."""
        entries = to_numpy(self.entries)
        is_in_order = len(entries) == len(self.codes) and self.codes is _EVERY_ROW.get(len(entries))
        return entries if is_in_order else self.at(entries)

    def at(
        self,
        by_entry: NDArray[Scalar],
        rows: Indices | slice = slice(None),
        out: NDArray[Scalar] | None = None,
    ) -> NDArray[Scalar]:
        """Spread something known of each entry over the rows."""
        codes = self._codes_of(rows)
        out = np.empty(len(codes), by_entry.dtype) if out is None else out
        # NumPy widens narrow codes before it uses them.
        for block in blocks(len(codes)):
            by_entry.take(codes[block], out=out[block], mode="clip")
        return out

    def add_to(self, sums: Hashes, by_entry: Hashes, rows: Indices | slice) -> None:
        """`sums += at(by_entry, rows)`, with no array between the two."""
        codes = self._codes_of(rows)
        for block in blocks(len(codes)):
            sums[block] += by_entry.take(codes[block], mode="clip")

    def _codes_of(self, rows: Indices | slice) -> Indices:
        return self.codes[rows] if isinstance(rows, slice) else self.codes.take(rows, mode="clip")

    @property
    def heading(self) -> str:
        """Its name, with the unit that only its label states."""
        units = [unit for name in (self.name, *self.aliases) if (unit := split_heading(name)[1])]
        return f"{self.name} ({units[0]})" if units and not split_heading(self.name)[1] else self.name

    @property
    def numeric(self) -> bool:
        return pa.types.is_floating(self.entries.type)

    @cached_property
    def texts(self) -> pa.Array:
        """Each entry as text, without the spaces around it."""
        if self.numeric:
            return strings([spell(number) for number in to_numpy(self.entries).tolist()])
        return pc.utf8_trim(self.entries, SPACES)

    @cached_property
    def counts(self) -> Indices:
        """The number of rows that hold each entry."""
        if len(self.entries) == len(self.codes):
            return np.broadcast_to(np.int64(1), len(self.codes))
        return _count(self.codes, len(self.entries))

    @property
    def blank(self) -> Flags:
        if self.numeric:
            return np.isnan(to_numpy(self.entries))
        return to_numpy(pc.binary_length(self.texts)) == 0

    def text(self, entry: int | np.integer) -> str:
        if self.numeric:
            return spell(self.entries[int(entry)].as_py())
        return self.texts[int(entry)].as_py()

    def take(self, rows: Indices | Flags) -> "Column":
        """Those rows, without the entries that only other rows held."""
        codes = self.codes[rows]
        used = _count(codes, len(self.entries)) > 0
        recoded = (np.cumsum(used) - 1).astype(np.min_scalar_type(len(used)))[codes]
        return replace(self, entries=pick(self.entries, used), codes=recoded)

    def with_empty_cell(self) -> "Column":
        """With one more row, which is empty."""
        empty = (
            Column.of_numbers(self.name, np.array([np.nan]))
            if self.numeric
            else Column.constant(self.name, 1)
        )
        return Column.join([self, empty])


class GrowingColumn:
    """A column that is read in batches.

    While they are all numbers, they are copied into one array as they come. An allocator cannot return the
    memory of many small parts, so joining those at the end would take as much again as the whole table.
    """

    def __init__(self, first: Column) -> None:
        self._first = first
        self._later: list[Column] = []
        self._numbers, self._filled = np.empty(0), 0

    def add(self, part: Column) -> None:
        if self._later or not (part.numeric and self._first.numeric):
            self._later.append(part)
            return
        if not self._filled:
            self._append(self._first.numbers)
        self._append(part.numbers)
        self._first = replace(self._first, rounded=self._first.rounded or part.rounded)

    def _append(self, numbers: Floats) -> None:
        start, self._filled = self._filled, self._filled + len(numbers)
        if self._filled > len(self._numbers):
            earlier, self._numbers = self._numbers, mapped(2 * self._filled)
            self._numbers[:start] = earlier[:start]
        self._numbers[start : self._filled] = numbers

    def finished(self) -> Column:
        if not self._filled:
            return Column.join([self._first, *self._later])
        first = _compacted(self._first, self._numbers[: self._filled])
        return Column.join([first, *self._later]) if self._later else first


def spell(number: float) -> str:
    """The shortest text that reads back as `number`."""
    return "" if number != number else repr(number).removesuffix(".0")


def _compacted(column: Column, numbers: Floats) -> Column:
    """The column, with these numbers for its cells."""
    repeat = any(_repeat(numbers[:rows]) for rows in _PROBE_ROWS)
    cells = Column.encode("", to_arrow(numbers)) if repeat else Column.of_numbers("", numbers)
    return replace(column, entries=cells.entries, codes=cells.codes)


def _repeat(numbers: Floats) -> bool:
    """Whether one in a hundred of them repeats another, or all are NaN."""
    ascending = np.sort(numbers)
    return bool(100 * np.count_nonzero(ascending[1:] == ascending[:-1]) >= ascending.searchsorted(np.nan))


def _count(codes: Indices, entries: int) -> Indices:
    counts = (
        np.bincount(codes[block], minlength=entries) for block in blocks(len(codes), max(entries, 1 << 16))
    )
    return sum(counts, start=np.zeros(entries, np.int64))


def _every_row(rows: int) -> Indices:
    """Shared by all of a table's columns that need it."""
    if (codes := _EVERY_ROW.get(rows)) is None:
        codes = _EVERY_ROW.setdefault(rows, np.arange(rows, dtype=np.min_scalar_type(rows)))
    return codes
