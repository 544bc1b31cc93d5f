"""Which rows of two extracts are the same: by identifier, by all of a row's cells, or else by its values."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sitefit_agent.data.arrays import Flags, Hashes, Indices, narrowed, unique
from sitefit_agent.data.hashing import mix
from sitefit_agent.gate.ledger import DATE, PATIENT, ROW, LedgerDraft, LedgerExtract

UNMATCHED = -1
# Values tell patients apart if this share of rows have values that no other row has.
TELLING = 0.9


@dataclass(frozen=True, eq=False)
class HashedTable:
    """Columns of keyed hashes, with 0 for a cell that was never read. The `recent` ones were read last."""

    length: int
    names: Collection[str]
    recent: Collection[str]
    column: Callable[[str], NDArray[Any]]
    _sorted: dict[frozenset[str], tuple[Indices, Hashes]] = field(default_factory=dict)

    @classmethod
    def of(cls, lineage: list[LedgerExtract]) -> Self:
        """Every row and column that an extract or its ancestors had, as last seen."""
        latest, length = latest_columns(lineage), len(lineage[0].events)

        def column(name: str) -> NDArray[Any]:
            known = latest[name].column(name)
            return np.concatenate([known, np.zeros(length - len(known), known.dtype)])

        return cls(length, latest.keys(), lineage[0].columns.keys(), column)

    def may_overlap(self, other: "HashedTable") -> bool:
        """Two periods of a monitoring study have no day in common, and need no closer look."""
        return self._days is None or other._days is None or not self._days.isdisjoint(other._days)

    def sorted_by(self, names: frozenset[str], among: Flags) -> tuple[Indices, Hashes]:
        """These rows in the order of one hash of these columns, and that hash."""
        if names not in self._sorted:
            keys = np.zeros(self.length, np.uint64)
            for name in names:
                keys += self.column(name)
            order = np.argsort(keys, kind="stable")
            self._sorted[names] = order, keys[order]
        rows, hashes = self._sorted[names]
        return rows[among[rows]], hashes[among[rows]]

    @cached_property
    def _days(self) -> frozenset[int] | None:
        return frozenset(unique(self.column(DATE)).tolist()) if DATE in self.names else None


def latest_columns(lineage: list[LedgerExtract]) -> dict[str, LedgerExtract]:
    return {name: extract for extract in reversed(lineage) for name in extract.columns}


class RowMatching:
    """Pairs `free` rows of two extracts. `partner` has, for each row of `ours`, its place in `theirs`.

    It is `firm` if most rows of both were told apart, and not merely paired with a row of the same values.
    """

    def __init__(
        self, ours: HashedTable, theirs: HashedTable, free: tuple[Flags, Flags] | None = None
    ) -> None:
        self._tables = ours, theirs
        self._free = free or (np.ones(ours.length, np.bool_), np.ones(theirs.length, np.bool_))
        self.partner = np.full(ours.length, UNMATCHED)
        shared = frozenset(ours.names) & frozenset(theirs.names)
        values = shared - {PATIENT, ROW}
        smaller, larger = sorted((ours.length, theirs.length))
        told = self._pair({ROW}) if ROW in shared else 0
        if PATIENT in shared:
            told += self._pair(values | {PATIENT})
        # An extract may give its patients new pseudonyms, or the old ones in another order.
        if values and told < smaller and not (PATIENT in shared and 2 * told > smaller):
            saved = self.partner.copy(), (self._free[0].copy(), self._free[1].copy())
            # Rows that lack a value in some older column can still be matched on the columns read last.
            recent = values.intersection(ours.recent, theirs.recent)
            alike = self._pair(values) + (self._pair(recent) if recent and 2 * told <= smaller else 0)
            equally_dated = (DATE in ours.names) == (DATE in theirs.names)
            if 2 * (told + alike) > smaller and self._tell_apart(values):
                told += alike
            elif 2 * (told + alike) <= larger or not equally_dated:
                self.partner, self._free = saved
        if PATIENT in shared:
            told += self._pair(shared & {PATIENT, DATE})
        self.firm = 2 * told > larger

    def _pair(self, names: Iterable[str]) -> int:
        """Pair free rows that agree in these columns, the first with the first, and say how many."""
        if not all(each.any() for each in self._free):
            return 0
        (rows, keys), (others, other_keys) = (
            table.sorted_by(frozenset(names), free)
            for table, free in zip(self._tables, self._free, strict=True)
        )
        at = np.searchsorted(other_keys, keys) + np.arange(len(keys)) - np.searchsorted(keys, keys)
        found = (at < len(others)) & (other_keys[at.clip(max=len(others) - 1)] == keys)
        rows, others = rows[found], others[at[found]]
        self.partner[rows] = others
        self._free[0][rows] = self._free[1][others] = False
        return len(rows)

    def _tell_apart(self, names: frozenset[str]) -> bool:
        keys = (table.sorted_by(names, np.ones(table.length, np.bool_))[1] for table in self._tables)
        return all(np.count_nonzero(np.diff(each)) >= TELLING * len(each) for each in keys)


def latest_tables(draft: LedgerDraft) -> dict[LedgerExtract, HashedTable]:
    """Each extract that is the parent of none, newest first. Its table stands for its ancestors too."""
    parents = {each.record.parent for each in draft.extracts.values()}
    latest = (each for each in reversed(draft.extracts.values()) if each.id not in parents)
    return {each: HashedTable.of(draft.lineage(each)) for each in latest}


class RowNumbering:
    """One numbering of rows, for the `current` extracts and every other that shares rows with them."""

    def __init__(self, draft: LedgerDraft, current: Collection[LedgerExtract]) -> None:
        self._tables: dict[LedgerExtract, HashedTable] = {}
        self._numbers: dict[HashedTable, Indices] = {}
        self._firsts: list[tuple[HashedTable, Flags]] = []
        self._strangers: set[tuple[HashedTable, HashedTable]] = set()
        self.length = 0
        for latest, table in latest_tables(draft).items():
            self._tables = dict.fromkeys(draft.lineage(latest), table) | self._tables
        for table in dict.fromkeys(self._tables[each] for each in current):
            self._enter(table, self._known_numbers(table))
        entered = 0
        while entered < (entered := len(self._numbers)):
            for table in dict.fromkeys(self._tables.values()):
                if table not in self._numbers and (numbers := self._known_numbers(table)).max() > UNMATCHED:
                    self._enter(table, numbers)

    @cached_property
    def patient(self) -> Indices:
        """Each row's patient. One with no identifier is a patient of its own."""
        keys = []
        for table, new in self._firsts:
            identifiers = table.column(PATIENT)[new] if PATIENT in table.names else np.uint64(0)
            keys.append(
                np.where(identifiers == 0, mix(self._numbers[table][new].astype(np.uint64)), identifiers)
            )
        return np.unique(np.concatenate(keys), return_inverse=True)[1]

    def __contains__(self, extract: LedgerExtract) -> bool:
        return self._tables[extract] in self._numbers

    @property
    def has_follow_up(self) -> bool:
        """Whether any of the extracts that share these rows has an outcome with a time."""
        return any(each.lost is not None for each in self._tables if each in self)

    def may_overlap(self, first: LedgerExtract, second: LedgerExtract) -> bool:
        return self._tables[first].may_overlap(self._tables[second])

    def numbers(self, extract: LedgerExtract) -> Indices:
        return self._numbers[self._tables[extract]][: len(extract.events)]

    def spread(self, extract: LedgerExtract, values: NDArray[Any]) -> NDArray[Any]:
        """An extract's values by their rows' numbers, with 0 for every other row."""
        spread = np.zeros(self.length, values.dtype)
        spread[self.numbers(extract)] = values
        return spread

    def differ(self, first: LedgerExtract, second: LedgerExtract, name: str) -> Flags:
        """The rows that both extracts have, with different values in this column."""
        ours, theirs = (self.spread(each, each.column(name)) for each in (first, second))
        return (ours != theirs) & (ours != 0) & (theirs != 0)

    def patients(self, among: Flags) -> int:
        return len(unique(self.patient[among]))

    def _known_numbers(self, table: HashedTable) -> Indices:
        numbers = np.full(table.length, UNMATCHED)
        for other, theirs in self._numbers.items():
            if (table, other) in self._strangers or not table.may_overlap(other):
                continue
            free = numbers == UNMATCHED, ~np.isin(theirs, numbers, kind="table")
            partner = RowMatching(table, other, free).partner
            numbers = np.where(partner == UNMATCHED, numbers, theirs[partner])
            if partner.max() == UNMATCHED:
                self._strangers.add((table, other))
            if numbers.min() > UNMATCHED:
                break
        return numbers

    def _enter(self, table: HashedTable, numbers: Indices) -> None:
        new = numbers == UNMATCHED
        numbers[new] = self.length + np.arange(np.count_nonzero(new))
        self._numbers[table] = narrowed(numbers)
        self.length += int(np.count_nonzero(new))
        self._firsts.append((table, new))
