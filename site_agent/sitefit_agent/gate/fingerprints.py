"""A cohort as the ledger keeps it: keyed hashes, with each row where an earlier extract had it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.schema import digest_of
from sitefit_agent.data.arrays import Hashes, Indices, narrowed
from sitefit_agent.data.cohort import Cohort, column_key, hash_values
from sitefit_agent.data.hashing import in_blocks, mix
from sitefit_agent.gate.clashes import Source
from sitefit_agent.gate.deferred import Deferred
from sitefit_agent.gate.ledger import (
    DATE,
    PATIENT,
    ROW,
    Ledger,
    LedgerDraft,
    LedgerExtract,
    LedgerPopulation,
    PopulationRecord,
    width_of,
)
from sitefit_agent.gate.matching import UNMATCHED, HashedTable, RowMatching, latest_columns, latest_tables
from sitefit_agent.gate.patches import array_key
from sitefit_agent.local_result import LocalResult

# A population is patched against at most this many earlier ones: those nearest to it in size.
BASES = 8


class CohortFingerprint:
    """The keyed hashes of one outcome's cohorts, which all have the same rows.

    Its parent is in the ledger, or is `main`: an extract that is sure to be released with it.
    """

    def __init__(
        self,
        cohorts: Iterable[Cohort],
        outcome: str,
        local: LocalResult,
        draft: LedgerDraft,
        main: LedgerExtract | None,
    ) -> None:
        self._cohort, *others = cohorts
        self._draft, self._outcome = draft, draft.ledger.outcome(outcome)
        order, columns = _hashed(self._cohort, others, self._outcome, local, draft.ledger)
        table = HashedTable(len(order), columns.keys(), columns.keys(), columns.__getitem__)
        sums = sorted((name, int(column.sum(dtype=np.uint64))) for name, column in columns.items())
        if (weights := _weights(self._cohort, order, draft.ledger)) is not None:
            # Each is tied to its place, so that two patients who swap weights change the sum.
            sums.append(("weights", int(mix(mix(np.arange(len(order), dtype=np.uint64)) + weights).sum())))
        content = draft.ledger.tag(f"{local.snapshot} {sums}")
        if known := next((each for each in draft.extracts.values() if each.record.content == content), None):
            self.extract, positions = known, RowMatching(table, HashedTable.of([known])).partner
        else:
            parent, positions = self._parent(table, main)
            self.extract = self._keep(
                columns, weights, positions, parent, snapshot=local.snapshot, content=content
            )
        self._positions = narrowed(np.zeros(self._cohort.rows.max() + 1, np.intp))
        self._positions[self._cohort.rows[order]] = positions

    def population(
        self, cohort: Cohort, rows: Indices, source: Source, uses: Collection[str]
    ) -> LedgerPopulation:
        """These rows of one of the outcome's cohorts. Nothing is stored until it is given to `keep`."""
        members = np.zeros(len(self.extract.events), np.bool_)
        chosen = np.zeros(len(cohort), np.bool_)
        members[self._positions[cohort.rows[rows]]] = chosen[rows] = True
        packed = np.packbits(members).tobytes()
        record = self.extract.record.model_copy(update={"members": array_key(packed)}).canonical()
        size, digest = cohort.outcome.patients(chosen), digest_of(record)
        key = f"population/{self._outcome}/{size}/{digest}/{self.extract.id}"
        entries = {array_key(packed): packed, key: record, f"source/{digest}": source.canonical()}
        entries |= {f"use/{digest}/{use}": b"" for use in sorted(uses)}
        return LedgerPopulation(key, self.extract, Ledger(self._draft.ledger.secret, entries))

    def keep(self, population: LedgerPopulation) -> None:
        draft, entries = self._draft, dict(population.book.entries)
        lineage = set(draft.lineage(self.extract))
        related = (each for each in reversed(draft.earlier) if each.extract in lineage)
        nearest = sorted(related, key=lambda each: abs(each.size - population.size))[:BASES]
        draft.arrays.keep(entries.pop(population.array), (each.array for each in nearest))
        draft.entries.update(entries)

    def _parent(self, table: HashedTable, main: LedgerExtract | None) -> tuple[LedgerExtract | None, Indices]:
        """The latest extract that has most of these rows, for choice one of this outcome."""
        stored = {each.extract for each in self._draft.earlier}
        tables = {each: other for each, other in latest_tables(self._draft).items() if each in stored}
        if main:
            tables = {main: HashedTable.of(self._draft.lineage(main))} | tables
        for extract, other in sorted(tables.items(), key=lambda item: self._outcome not in item[1].names):
            if table.may_overlap(other) and (matching := RowMatching(table, other)).firm:
                positions, new = matching.partner, matching.partner == UNMATCHED
                positions[new] = other.length + np.arange(np.count_nonzero(new))
                return extract, positions
        return None, narrowed(np.arange(table.length))

    def _keep(
        self,
        columns: Mapping[str, NDArray[Any]],
        weights: NDArray[Any] | None,
        positions: Indices,
        parent: LedgerExtract | None,
        **names: str,
    ) -> LedgerExtract:
        latest = latest_columns(self._draft.lineage(parent)) if parent else {}
        length = max(positions.max() + 1, len(parent.events) if parent else 0)

        arrays, is_large = self._draft.arrays, self._cohort.is_large

        def kept(read: Callable[[], NDArray[Any]], base: str | None) -> str:
            def content() -> bytes:
                values = read()
                array = np.zeros(length, values.dtype)
                if base:
                    earlier = np.frombuffer(arrays[base], values.dtype)
                    array[: len(earlier)] = earlier
                array[positions] = values
                return array.tobytes()

            return arrays.keep(content(), [base] if base else [], content if is_large else None)

        keys = {
            name: kept(
                partial(columns.__getitem__, name), latest[name].columns[name] if name in latest else None
            )
            for name in columns
        }
        record = PopulationRecord(
            members="",
            patients=keys.pop(PATIENT, None),
            rows=keys.pop(ROW, None),
            dates=keys.pop(DATE, None),
            outcome=keys.pop(self._outcome),
            features=keys,
            parent=parent.id if parent else None,
            weights=None
            if weights is None
            else kept(lambda: weights, parent.record.weights if parent else None),
            **names,
        )
        return self._draft.note(LedgerExtract(self._outcome, record, self._draft))


def _weights(cohort: Cohort, order: Indices, ledger: Ledger) -> NDArray[Any] | None:
    if cohort.outcome.is_yes_or_no:
        return None
    follow_up = cohort.outcome.follow_up
    followed = follow_up.until / follow_up.horizon if follow_up else np.ones(len(cohort))
    return ledger.weights(cohort.outcome.sampled.weights, followed)[order]


def _hashed(
    cohort: Cohort, others: Iterable[Cohort], outcome: str, local: LocalResult, ledger: Ledger
) -> tuple[Indices, Mapping[str, NDArray[Any]]]:
    """Each column's keyed hashes, in an order that owes nothing to the file or the model."""
    columns: Deferred[NDArray[Any]] = Deferred()

    def add(
        name: str, cells: NDArray[Any], hashed: Callable[..., Hashes] = _as_hashes, key: str | None = None
    ) -> None:
        def keyed(block: NDArray[Any]) -> NDArray[Any]:
            return ledger.keyed(key or name, hashed(block)).astype(width_of(name))

        columns.defer(name, lambda: in_blocks(keyed, cells)[order])

    patients = [ledger.keyed(PATIENT, cohort.patient_key)] if cohort.identified else []
    if patients and not cohort.outcome.repeat_visits:
        order = narrowed(np.argsort(patients[0]))
    elif local.row_hashes is None:
        raise ValueError("the gate needs the snapshot's row hashes")
    else:
        order = narrowed(np.lexsort((local.row_hashes[cohort.rows], *patients)))
        add(ROW, cohort.rows, local.row_hashes.take)
    if cohort.identified:
        add(PATIENT, cohort.patient_key)
    if cohort.date is not None:
        add(DATE, cohort.date.view(np.uint64))
    add(outcome, cohort.outcome.event, key="outcome")
    if follow_up := cohort.outcome.follow_up:
        # A patient who is no longer lost, or whose event now competes, has changed like any other.
        add(ledger.follow_up(outcome), follow_up.lost + 2 * follow_up.competing)
    features = {
        column_key(feature): (feature, values)
        for each in (*others, cohort)
        for feature, values in zip(each.features, each.values.T, strict=True)
    }
    for name, (feature, values) in features.items():
        add(ledger.tag(name), values, partial(hash_values, feature), key=name)
    return order, columns if cohort.is_large else dict(columns)


def _as_hashes(cells: NDArray[Any]) -> Hashes:
    return cells.astype(np.uint64)
