"""Time to an event, read at a horizon: who was lost, and the weights that stand in for them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]

CENSORED, EVENT, COMPETING = 0, 1, 2


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Each row's `time`, and its `status` then: CENSORED, EVENT or COMPETING.

    A row is lost if it is censored before the `horizon`. The others stand in for the lost, each weighted by
    1/G, where G is its chance of having stayed in view: the reverse Kaplan–Meier curve of its `stratum`.
    `sampling` holds sampling weights.

    `rank` orders the times up to the horizon. It is worked out once, so that no statistic, subset or
    ordering of the rows needs another sort.
    """

    time: Floats
    status: Indices
    horizon: float
    sampling: Floats | None = None
    stratum: Indices | None = None
    rank: Indices = field(default_factory=lambda: np.empty(0, np.intp), repr=False)

    def __post_init__(self) -> None:
        if len(self.rank) != len(self.time):
            early = np.flatnonzero(self.time < self.horizon)
            times, ranks = np.unique(self.time[early], return_inverse=True)
            rank = np.full(len(self.time), len(times), np.int32)
            rank[early] = ranks
            object.__setattr__(self, "rank", rank)

    def take(self, rows: Indices | Flags | slice) -> Self:
        sampling = None if self.sampling is None else self.sampling[rows]
        stratum = None if self.stratum is None else self.stratum[rows]
        return type(self)(
            self.time[rows], self.status[rows], self.horizon, sampling, stratum, self.rank[rows]
        )

    def stratified(self, stratum: Indices | None) -> Self:
        return replace(self, stratum=stratum)

    @property
    def until(self) -> Floats:
        return np.minimum(self.time, self.horizon)

    @property
    def event(self) -> Flags:
        return (self.status == EVENT) & (self.time <= self.horizon)

    @property
    def competing(self) -> Flags:
        return (self.status == COMPETING) & (self.time <= self.horizon)

    @cached_property
    def lost(self) -> Flags:
        """Follow-up that ends exactly at the horizon is complete, since extracts are often cut there."""
        return (self.status == CENSORED) & (self.time < self.horizon)

    @property
    def in_view(self) -> Floats:
        """G for each row, just before it left or reached the horizon."""
        return np.cumprod(1 - self._hazard, axis=1, dtype=np.float64).take(self._cell)

    @property
    def is_estimable(self) -> bool:
        """False if a stratum's last rows were all lost, so that no one can stand in for them."""
        return bool((self._hazard < 1 - 1e-9).all())

    def weights(self) -> Floats | None:
        """Each row's whole weight, or None if all are 1."""
        if not self.lost.any():
            return self.sampling
        return self._sampled(np.divide(1, self.in_view, out=np.zeros(len(self.time)), where=~self.lost))

    def influence_through_weights(self, weighted: Floats) -> Floats:
        """What each row adds to a statistic's `weighted` influences, by its part in estimating G."""
        return self._loss_residuals(self._still_in_view(weighted) * self._per_row_staying)

    def loss_score(self, values: Floats) -> Floats:
        """Each row's share of the log-rank statistic for a trend of loss with `values`."""
        mean = _ratio(self._still_in_view(self._sampled(values)), self._at_risk)
        return values * self._loss_residuals(np.ones_like(mean)) - self._loss_residuals(mean)

    def _loss_residuals(self, by_step: Floats) -> Floats:
        """For each row, `by_step` at its loss if it was lost, less what the hazard of loss would expect."""
        stayed, lost = tables = np.empty((2, *self._shape))
        np.negative(np.cumsum(by_step * self._hazard, axis=1), out=stayed)
        np.add(stayed, by_step, out=lost)
        return self._sampled(tables.take(self._cell_by_loss, mode="clip"))

    # Tables with a row for each stratum and a column for each step.

    @cached_property
    def _step(self) -> Indices:
        """At how many distinct times of loss each row was in view. Events leave before losses at a tie."""
        has_loss = np.zeros(self.rank.max(initial=0) + 1, np.int32)
        has_loss[self.rank[self.lost]] = 1
        earlier = np.cumsum(has_loss, dtype=np.int32) - has_loss
        return np.add(earlier.take(self.rank), self.lost, dtype=np.intp)

    @cached_property
    def _shape(self) -> tuple[int, int]:
        strata = 1 if self.stratum is None else int(self.stratum.max(initial=0)) + 1
        return strata, int(self._step.max(initial=0)) + 1

    @cached_property
    def _cell(self) -> Indices:
        return self._step if self.stratum is None else self.stratum * self._shape[1] + self._step

    @cached_property
    def _cell_by_loss(self) -> Indices:
        """In a table for those who stayed, followed by one for the lost."""
        return self._cell + self.lost * (self._shape[0] * self._shape[1])

    @cached_property
    def _per_row_staying(self) -> Floats:
        return _ratio(np.ones(self._shape), self._at_risk * (1 - self._hazard))

    @cached_property
    def _at_risk(self) -> Floats:
        return self._still_in_view(self._sampled(np.ones(len(self.time))))

    @cached_property
    def _hazard(self) -> Floats:
        return _ratio(self._table(self._sampled(self.lost.astype(np.float64))), self._at_risk)

    def _table(self, values: Floats) -> Floats:
        sums = np.bincount(self._cell, values, self._shape[0] * self._shape[1])
        return sums.reshape(self._shape).astype(np.float64, copy=False)

    def _still_in_view(self, values: Floats) -> Floats:
        return np.cumsum(self._table(values)[:, ::-1], axis=1)[:, ::-1]

    def _sampled(self, values: Floats) -> Floats:
        return values if self.sampling is None else values * self.sampling


def _ratio(counted: Floats, among: Floats) -> Floats:
    return np.divide(counted, among, out=np.zeros(counted.shape), where=among > 1e-6)
