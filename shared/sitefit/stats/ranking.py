"""Rows sorted once by score, for every statistic that depends on order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sitefit.stats.inputs import Flags, Floats, Indices


@dataclass(frozen=True)
class Ranking:
    """`y` and `score` are the rows at `order`, ascending.

    `starts`, `events` and `non_events` have one entry for each distinct score.
    """

    order: Indices
    y: Flags
    score: Floats
    starts: Indices
    events: Indices
    non_events: Indices

    @classmethod
    def of(cls, y: Flags, score: Floats) -> Self:
        order = np.argsort(score)
        return cls.of_sorted(order, y[order], score[order])

    @classmethod
    def of_sorted(cls, order: Indices, y: Flags, score: Floats) -> Self:
        starts = tie_starts(score)
        events = np.add.reduceat(y, starts, dtype=np.intp)
        return cls(order, y, score, starts, events, np.diff(starts, append=len(y)) - events)

    def take(self, rows: Indices) -> Self:
        """The ranking of some of the sorted rows, given in ascending order."""
        return self.of_sorted(self.order[rows], self.y[rows], self.score[rows])

    def align(self, patient: Indices | None) -> Indices | None:
        return None if patient is None else patient[self.order]

    def per_row(self, per_score: Floats) -> Floats:
        if len(per_score) == len(self.y):
            return per_score
        return np.repeat(per_score, self.events + self.non_events)

    def placements(self) -> Floats:
        """For each sorted row, its pairs with the other class that are in the right order; ties count ½."""
        placed = self.per_row(np.cumsum(self.non_events) - self.non_events / 2)
        events_above = np.cumsum(self.events[::-1], dtype=np.float64)[::-1]
        events_above -= self.events / 2
        np.copyto(placed, self.per_row(events_above), where=~self.y)
        return placed


def tie_starts(ascending: Floats) -> Indices:
    return np.flatnonzero(np.concatenate(([True], ascending[1:] != ascending[:-1])))
