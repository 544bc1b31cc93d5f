"""A column's entries as numbers, with the decimal mark settled by evidence or by the site, never guessed."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit_agent.data.arrays import (
    Flags,
    Floats,
    Hashes,
    Indices,
    emptied,
    pick,
    strings,
    to_numpy,
    with_gaps,
    with_nulls,
)
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.hashing import hash_numbers, hash_texts, in_blocks
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.read.cells import MISSING, fold, read_number, read_quantity
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.table import SourceTable

_PLAIN = r"^-?[0-9]{1,30}(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?$"
_CASTABLE = r"(?i)^[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)$"
_POINT_OR_THOUSANDS = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"
_FINE_DECIMAL = re.compile(r"\.[0-9]{4}")
_USUAL_MISSING = ("", "NA", "N/A", "NULL", "\\N", "?", "-", ".")
_LONG_RUN = 1000


@dataclass(frozen=True)
class Numbers:
    """The number in each entry of a column. An entry that is NaN and not `missing` is text.

    `units` has the entries that spell out each unit, and `listed` those to which a mapping gave a meaning.
    `decimal` is the mark, if it was declared or the cells showed it.
    """

    values: Floats
    missing: Flags
    bounded: Flags
    decimal: str | None = None
    units: dict[str, Indices] = field(default_factory=dict)
    listed: Flags | None = None

    @property
    def text(self) -> Flags:
        return np.isnan(self.values) & ~self.missing

    @cached_property
    def bare(self) -> Flags:
        """The entries that spell out no unit."""
        bare = np.ones(len(self.values), bool)
        for entries in self.units.values():
            bare[entries] = False
        return bare


@dataclass(frozen=True)
class _Readings:
    """Each entry read with a decimal point and with a decimal comma."""

    with_point: Floats
    with_comma: Floats
    missing: Flags
    bounded: Flags
    units: dict[str, Indices]

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some entry proves."""
        point, comma = ~np.isnan(self.with_point), ~np.isnan(self.with_comma)
        return {mark for mark, proof in ((".", point & ~comma), (",", comma & ~point)) if proof.any()}


def read_numbers(
    table: SourceTable,
    column: Column,
    decimal: str | None,
    feature: str | None = None,
    dataset: Dataset | None = None,
) -> Numbers:
    if column.numeric:
        values = to_numpy(column.entries)
        return Numbers(
            emptied(values, np.isinf(values)), np.isnan(values), np.zeros(len(values), bool), decimal
        )
    read = _readings(column)
    ambiguous = np.abs(read.with_point - read.with_comma) > 0
    if decimal is None and ambiguous.any() and not (decimal := _proved_mark(table, column, read, ambiguous)):
        advice = Suggestions(dataset or Dataset())
        raise BadInput(
            f'{table.source}, column "{column.name}": "{column.text(ambiguous.argmax())}" is ambiguous, as '
            "its separator could mark decimals or thousands."
            + advice.option("If the decimal mark is a point, as in 1,234.5", decimal=".")
            + advice.option("If the decimal mark is a comma, as in 1.234,5", decimal=","),
            code=Code.UNCLEAR_VALUES,
            feature=feature,
        )
    if decimal is None and len(marks := read.marks) == 1:
        decimal = marks.pop()
    first, second = (
        (read.with_comma, read.with_point) if decimal == "," else (read.with_point, read.with_comma)
    )
    return Numbers(np.where(np.isnan(first), second, first), read.missing, read.bounded, decimal, read.units)


def fine_decimals(chunks: pa.ChunkedArray) -> Floats | None:
    """The numbers in a long run of text, if all are plain decimals too fine to repeat often."""
    if len(chunks) < _LONG_RUN or not _FINE_DECIMAL.search(" ".join(chunks[:8].to_pylist())):
        return None
    cells = chunks.combine_chunks()
    absent = to_numpy(pc.binary_length(cells)) == 0
    for _ in range(2):
        try:
            numbers = with_nulls(cells, absent).cast(pa.float64())
        except pa.ArrowInvalid:
            absent = to_numpy(pc.is_in(cells, value_set=strings(_USUAL_MISSING)))
        else:
            return with_gaps(numbers)
    return None


def hash_entries(column: Column) -> Hashes:
    """The same whether or not `fine_decimals` took the column, which can depend on the order of rows."""
    if column.numeric:
        return in_blocks(hash_numbers, to_numpy(column.entries))
    hashes = hash_texts(column.texts)
    plain = to_numpy(pc.match_substring_regex(column.texts, _CASTABLE))
    hashes[plain] = hash_numbers(to_numpy(pick(column.texts, plain).cast(pa.float64())))
    absent = to_numpy(pc.is_in(column.texts, value_set=strings(_USUAL_MISSING)))
    hashes[absent] = hash_numbers(np.full(1, np.nan))
    return hashes


def plain_numbers(column: Column) -> Floats:
    """The value of each entry that is only digits with a decimal point, and NaN for any other."""
    values = np.full(len(column.entries), np.nan)
    plain = to_numpy(pc.match_substring_regex(column.texts, _PLAIN))
    values[plain] = to_numpy(pick(column.texts, plain).cast(pa.float64()))
    return values


def _readings(column: Column) -> _Readings:
    point = plain_numbers(column)
    missing, bounded, plain = column.blank, np.zeros(len(point), bool), ~np.isnan(point)
    mark = to_numpy(pc.find_substring(column.texts, "."))
    comma = np.where(mark >= 0, np.nan, point)
    # Few have three decimals, and the pattern is slow.
    grouped = mark + 4 == to_numpy(pc.binary_length(column.texts))
    grouped[grouped] = to_numpy(pc.match_substring_regex(pick(column.texts, grouped), _POINT_OR_THOUSANDS))
    comma[grouped] = np.rint(point[grouped] * 1000)
    units: dict[str, list[int]] = {}
    for entry, text in zip(np.flatnonzero(~plain), pick(column.texts, ~plain).to_pylist(), strict=True):
        number = read_number(text)
        if number is None and (quantity := read_quantity(text)):
            number, unit = quantity
            units.setdefault(unit, []).append(int(entry))
        if number:
            point[entry], comma[entry], bounded[entry] = number.with_point, number.with_comma, number.bounded
        else:
            missing[entry] = fold(text) in MISSING
    return _Readings(point, comma, missing, bounded, {unit: np.array(at) for unit, at in units.items()})


def _proved_mark(table: SourceTable, column: Column, read: _Readings, ambiguous: Flags) -> str | None:
    """The mark for entries such as 1,234.

    Evidence only ever adds up to one mark or to a refusal, so a row reads the same alone as in any batch.
    Outside files with semicolons, 1.234 is itself evidence of a point.
    """
    pointed = ambiguous & (np.abs(read.with_point) < np.abs(read.with_comma))
    marks = read.marks | ({"."} if pointed.any() and table.delimiter != ";" else set())
    if read.marks != {"."} or table.delimiter == ";" or (ambiguous & ~pointed).any():
        marks = marks.union(
            *(_marks_if_numeric(table, other) for other in table.columns if other is not column)
        )
    return marks.pop() if len(marks) == 1 else None


def _marks_if_numeric(table: SourceTable, column: Column) -> set[str]:
    if column.numeric:
        return {"."} if table.delimiter else set()
    if not to_numpy(pc.match_substring_regex(column.texts, r"^[^a-zA-Z]*[.,][0-9]")).any():
        return set()
    return _readings(column).marks
