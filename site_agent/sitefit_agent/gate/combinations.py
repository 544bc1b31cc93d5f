"""Release rule 8, for combinations: no adding and subtracting of populations may leave only a few patients.

Each population is a 0/1 column over rows, and no patient's leverage may pass 1/20. A row whose outcome or
values have changed counts as two, before and after. A patient's visits count as one, if they are all in the
same populations.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from sitefit.protocol.rounding import LARGEST_HIDDEN
from sitefit_agent.data.arrays import Flags, Indices, unique
from sitefit_agent.data.hashing import mix
from sitefit_agent.gate.clashes import Clash
from sitefit_agent.gate.ledger import LedgerExtract, LedgerPopulation
from sitefit_agent.gate.leverage import Span
from sitefit_agent.gate.matching import RowNumbering

if TYPE_CHECKING:
    from scipy import sparse

ROUNDING_ERROR = 1e-7
# A population is named in a clash if its coefficient is at least this share of the largest.
NAMED_FROM = 0.2
# The states of a row: without the outcome, with it, and with values that it no longer has.
STATES, CHANGED = 3, 2


@dataclass(frozen=True)
class TentativeAddition:
    """What would follow from adding some populations. `accept` adds them."""

    clashes: list[Clash]
    accept: Callable[[], None]


def exposure(
    new: LedgerPopulation, earlier: Sequence[LedgerPopulation], before: Span, after: Span, *, bound: float
) -> list[Clash]:
    """The clash, if a patient's leverage in `after` passes `bound`.

    `earlier` are the first columns of both spans. A patient who is over the limit already was signed off, and
    clashes only if exposed further.
    """
    excess = after.leverage - np.where(before.leverage > bound, before.leverage, 0)
    if not earlier or excess[worst := int(excess.argmax())] <= bound:
        return []
    weights = np.abs(after.combination(worst))[: len(earlier)]
    named = np.flatnonzero(weights >= NAMED_FROM * weights.max()).tolist()
    sources = tuple(dict.fromkeys(earlier[index].source for index in named))
    patients = int(1 / after.leverage[worst] + 1e-4)
    return [Clash(kind="combination", source=new.source, earlier=sources, patients=patients)]


class Combinations:
    """The populations that can be combined with `whole`, or with any part of it."""

    def __init__(
        self, roll: RowNumbering, whole: LedgerPopulation, earlier: Sequence[LedgerPopulation], limit: int
    ) -> None:
        self._roll, self._whole, self._limit = roll, whole, limit
        self._present = roll.spread(whole.extract, whole.members)
        self._states = cache(self._states_of)
        linked = [each for each in earlier if each.extract in roll]
        outcomes = self._outcomes_like_ours(linked)
        columns = [each for each in linked if each.extract.outcome in outcomes]

        signature = np.zeros(STATES * roll.length, np.uint64)
        for population, mark in zip(columns, mix(np.arange(len(columns), dtype=np.uint64)), strict=True):
            signature[self._cells(population)] += mark
        in_use = signature != 0
        in_use[self._cells(whole)] = True
        self._row = np.cumsum(in_use) - 1
        self._patient = roll.patient[np.flatnonzero(in_use) // STATES]
        self._repeats = np.bincount(self._patient)[self._patient] > 1
        self._group: Indices = np.unique(signature[in_use], return_inverse=True)[1]
        self._columns = columns
        self._spans: list[tuple[list[LedgerPopulation], Span]] = []

    def trial(self, new: Sequence[LedgerPopulation]) -> TentativeAddition:
        group, origin, columns = self._divided(new)
        sizes = self._sizes(group)
        # A site's floor may allow a population that is itself under the limit.
        bound = 1 / min(self._limit, *(each.size for each in new)) + ROUNDING_ERROR
        spans, clashes = [], []
        # Patients of one group are in the same populations, so none has more leverage than 1 over its size.
        if sizes.min() < self._limit:
            self._spans = self._spans or self._first_spans()
            for populations, span in self._spans:
                before = span.divided(origin, sizes)
                spans.append(([*populations, *new], after := before.extended(columns)))
                clashes += exposure(new[0], populations, before, after, bound=bound)

        def accept() -> None:
            self._group, self._spans, self._columns = group, spans, [*self._columns, *new]

        return TentativeAddition(clashes[:1], accept)

    def _first_spans(self) -> list[tuple[list[LedgerPopulation], Span]]:
        columns, sizes, matrix = self._columns, self._sizes(self._group), self._matrix(self._columns)
        spans = [(columns, Span.of(matrix, sizes))]
        if spans[0][1].leverage.max() > 1 / self._limit + ROUNDING_ERROR:
            # A sign-off covers the figures that were sent, and no other model's or method's.
            uses = self._whole.uses
            scored = {tuple(i for i, each in enumerate(columns) if use in each.uses) for use in uses}
            for chosen in sorted(scored - {tuple(range(len(columns)))}):
                span = Span.of(matrix[:, np.array(chosen, np.intp)], sizes)
                spans.append(([columns[index] for index in chosen], span))
        return spans

    def _divided(self, new: Sequence[LedgerPopulation]) -> tuple[Indices, Indices, np.ndarray]:
        """Each row's group once `new` are added; each group's old one; and the new columns."""
        group, origin = self._group, np.arange(self._group.max() + 1)
        columns = np.zeros((len(origin), 0))
        for population in new:
            halves = 2 * group
            halves[self._row[self._cells(population)]] += 1
            occupied = np.bincount(halves) > 0
            group, (old, inside) = (np.cumsum(occupied) - 1)[halves], divmod(np.flatnonzero(occupied), 2)
            origin, columns = origin[old], np.column_stack([columns[old], inside])
        return group, origin, columns

    def _sizes(self, group: Indices) -> Indices:
        """The patients in each group."""
        count = group.max() + 1
        pairs = unique(self._patient[self._repeats] * count + group[self._repeats])
        return np.bincount(group[~self._repeats], minlength=count) + np.bincount(
            pairs % count, minlength=count
        )

    def _matrix(self, populations: Sequence[LedgerPopulation]) -> "sparse.csr_array":
        from scipy import sparse

        groups = [
            np.flatnonzero(np.bincount(self._group[self._row[self._cells(each)]])) for each in populations
        ]
        rows, starts = np.concatenate([np.zeros(0, np.intp), *groups]), np.cumsum([0, *map(len, groups)])
        shape = (self._group.max() + 1, len(groups))
        return sparse.csc_array((np.ones(len(rows)), rows, starts), shape=shape).tocsr()

    def _cells(self, population: LedgerPopulation) -> Indices:
        return self._states(population.extract)[population.members]

    def _states_of(self, extract: LedgerExtract) -> Indices:
        """A number for each of an extract's rows, in the state that it had there."""
        roll, ours = self._roll, self._whole.extract
        changed = np.zeros(roll.length, np.bool_)
        if extract.record.snapshot != ours.record.snapshot:
            for name in extract.record.features.keys() & ours.record.features.keys():
                differ = roll.differ(extract, ours, name) & self._present
                # A column that changed for most was recoded, and the patients' outcomes can still be added.
                if 2 * np.count_nonzero(differ) < min(len(extract.events), self._whole.size):
                    changed |= differ
        numbers = roll.numbers(extract)
        return STATES * numbers + np.where(changed[numbers], CHANGED, extract.events)

    def _outcomes_like_ours(self, populations: Iterable[LedgerPopulation]) -> set[str]:
        """Ours, and any other whose events differ from it for 7 patients or fewer."""
        roll, ours = self._roll, self._whole.extract
        others = (each for each in populations if each.extract.outcome != ours.outcome)
        widest = {each.extract: each for each in sorted(others, key=lambda each: each.size)}
        differ: dict[str, Flags] = {}
        for extract, population in widest.items():
            shared = roll.spread(extract, population.members) & self._present
            rows = shared & (roll.spread(extract, extract.events) != roll.spread(ours, ours.events))
            differ[extract.outcome] = differ.get(extract.outcome, rows) | rows
        return {
            ours.outcome,
            *(name for name, rows in differ.items() if roll.patients(rows) <= LARGEST_HIDDEN),
        }
