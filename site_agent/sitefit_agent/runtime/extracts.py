"""Reads a task's data in the worker: a complete extract, or the reason why the task must wait."""

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.domain.horizon import Horizon
from sitefit.errors import BadInput, SitefitError
from sitefit.files import FileFingerprint, fingerprint, jointly
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.runtime import lost_rows
from sitefit_agent.runtime.settling import REPLACED_SECONDS, REWRITTEN_SECONDS
from sitefit_agent.store.site import Site

# A live table may change by this share of its rows between two runs of a query, or by a few rows.
_LIVE_SHARE, _LIVE_ROWS = 0.001, 2


class IncompleteExtract(SitefitError):
    """The extract may be part of an export. The task waits, and does not fail."""


def version_of(dataset: Dataset) -> FileFingerprint | None:
    return jointly(map(fingerprint, dataset.data_files))


@dataclass(frozen=True, eq=False)
class _WarmSnapshot(Snapshot):
    """Keeps its last cohort, since the next period or study usually asks for the same features."""

    _last: dict[Hashable, Cohort] = field(default_factory=dict, init=False)

    def cohort(
        self,
        features: Sequence[Feature],
        outcome: str,
        *,
        dated: bool = False,
        horizon: Horizon | None = None,
    ) -> Cohort:
        if (asked := (tuple(features), outcome, dated, horizon)) not in self._last:
            self._last.clear()
            self._last[asked] = super().cohort(features, outcome, dated=dated, horizon=horizon)
        return self._last[asked]


class LastSnapshot:
    """Spares a warm worker from reading a file that has not changed.

    A query is always run again, and a large file read again: its numbers end up in one study's matrix.
    """

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._kept: tuple[object, Snapshot] | None = None

    def read(self, dataset: Dataset) -> Snapshot:
        version = None if dataset.uses_database else version_of(dataset)
        if self._kept and self._kept[0] == (dataset, version):
            return self._kept[1]
        self._kept = None
        is_settled = version and self._clock() - version.changed_ns / 1e9 > REPLACED_SECONDS
        snapshot = _WarmSnapshot.read(dataset)
        if is_settled and not snapshot.table.is_large:
            self._kept = (dataset, version), snapshot
        return snapshot


@dataclass(frozen=True)
class Extract:
    """One of the site's datasets. `settled` is the version of its file that the supervisor saw at rest."""

    site: Site
    name: str | None
    last: LastSnapshot
    settled: FileFingerprint | None = None
    monitored: bool = False
    sleep: Callable[[float], None] = time.sleep

    def read(self, dataset: Dataset) -> Snapshot:
        snapshot = self._file(dataset) if dataset.data_files else self._query(dataset)
        days = _days(snapshot) if self.monitored else ()
        events = snapshot.events.size if snapshot.events else 0
        if shrunk := lost_rows.note_rows(self.site, self.name, dataset, len(snapshot), days, events):
            raise IncompleteExtract(shrunk.advice, code=Code.DATA_SHRANK)
        return snapshot

    def _file(self, dataset: Dataset) -> Snapshot:
        expected = self.settled or version_of(dataset)
        try:
            snapshot = self._query(dataset) if dataset.uses_database else self.last.read(dataset)
        except BadInput:
            # A fault in a file that has moved on since may be only the place where its writer had got to.
            if version_of(dataset) == expected:
                raise
        else:
            if version_of(dataset) == expected:
                return snapshot
        raise IncompleteExtract("", code=Code.DATA_CHANGING)

    def _query(self, dataset: Dataset) -> Snapshot:
        """A table has no time of change to watch, so a new number of rows must be found twice."""
        known, rows = lost_rows.latest_rows(self.site, self.name, dataset), 0
        if dataset.settle_seconds == 0:
            return self.last.read(dataset)
        # A table that is being reloaded may be empty, or gone, for a moment.
        with suppress(BadInput):
            snapshot = self.last.read(dataset)
            if (rows := len(snapshot)) == known:
                return snapshot
            del snapshot
        self.sleep(dataset.settle_seconds or (REWRITTEN_SECONDS if known else REPLACED_SECONDS))
        snapshot = self.last.read(dataset)
        if abs(len(snapshot) - rows) > max(_LIVE_SHARE * rows, _LIVE_ROWS):
            raise IncompleteExtract("", code=Code.DATA_CHANGING)
        return snapshot


def _days(snapshot: Snapshot) -> Sequence[int]:
    dates = snapshot.dates()
    return (np.sort(dates[~np.isnat(dates)]).astype(np.int64) + date(1970, 1, 1).toordinal()).tolist()
