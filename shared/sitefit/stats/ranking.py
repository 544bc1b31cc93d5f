"""Rows sorted once by score, for every statistic that depends on order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.outcome import Outcome
from sitefit.stats.inputs import Flags, Floats, Indices


@dataclass(frozen=True)
class Ranking:
    """`outcome` and `score` are the rows at `order`, ascending.

    `starts` has one entry for each score of an event, and for each stretch of other scores, whose rows all
    compare alike with any event. `events` and `non_events` are the weights there.
    """

    order: Indices
    outcome: Outcome
    score: Floats

    @classmethod
    def of(cls, outcome: Outcome, score: Floats) -> Self:
        order = np.argsort(score)
        return cls(order.astype(np.min_scalar_type(len(order))), outcome.take(order), score[order])

    @cached_property
    def starts(self) -> Indices:
        tied, rows = tie_starts(self.score), np.flatnonzero(self.outcome.event)
        places = tied.searchsorted(rows, side="right")
        kept = np.zeros(len(tied) + 1, np.bool_)
        kept[0] = kept[places - 1] = kept[places] = True
        return tied[kept[:-1]]

    @cached_property
    def events(self) -> Floats:
        return self._per_score(self.outcome.classes[0])

    @cached_property
    def non_events(self) -> Floats:
        return self._per_score(self.outcome.classes[1])

    def _per_score(self, members: Flags) -> Floats:
        weights = self.outcome.weighted(members).astype(np.float64, copy=False)
        return np.add.reduceat(weights, self.starts) if len(self.starts) < len(weights) else weights

    def take(self, rows: Indices | Flags | slice) -> Self:
        """The ranking of some of the sorted rows, given in ascending order."""
        return type(self)(self.order[rows], self.outcome.take(rows), self.score[rows])

    def known(self) -> Self:
        """Without the rows that weigh nothing, which must not stretch a curve."""
        return self if self.outcome.weight is None else self.take(self.outcome.known)

    def per_row(self, per_score: Floats) -> Floats:
        if len(per_score) == len(self.score):
            return per_score
        sizes = np.append(self.starts[1:], len(self.score))
        sizes -= self.starts
        return np.repeat(per_score, sizes)

    def placements(self) -> Floats:
        """For each sorted row, its pairs with the other class that are in the right order; ties count ½."""
        rows = np.flatnonzero(self.outcome.event)
        won = self.per_row(np.cumsum(self.non_events) - self.non_events / 2)[rows]
        placed = self.per_row(self.events.sum() - np.cumsum(self.events) + self.events / 2)
        placed[rows] = won
        return placed


def tie_starts(ascending: Floats) -> Indices:
    return np.flatnonzero(np.concatenate(([True], ascending[1:] != ascending[:-1])))


def holding(running: Floats, rank: ArrayLike) -> Indices:
    """The row that holds each `rank`, counted from 0 along a running total of weights."""
    return np.searchsorted(running, np.asarray(rank), side="right") - 1
