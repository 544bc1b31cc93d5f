"""The events of some codes, in order of patient and time, and what any window of them comes to.

An event is held once however many windows cover it, so a stay may have a prediction every hour.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.window import DAY, Take
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.data.events.moments import EARLIEST, LATEST, Clock, Seconds
from sitefit_agent.data.hashing import hash_texts, mix
from sitefit_agent.data.read.column import Column

Keys = NDArray[np.int64]

# From its highest bits down, a key holds the patient, the second, and whether only the day was known.
_PATIENT_SHIFT = (LATEST - EARLIEST).bit_length() + 1
_TIME_BITS = (1 << _PATIENT_SHIFT) - 1
_REDUCERS = {"min": np.minimum, "max": np.maximum, "first": np.minimum, "last": np.maximum, "mean": np.add}


def keys_of(patient: Indices, seconds: Seconds) -> Keys:
    return (patient.astype(np.int64) << _PATIENT_SHIFT) | ((seconds.clip(EARLIEST, LATEST) - EARLIEST) << 1)


@dataclass(frozen=True)
class Windows:
    """For each row, the key at which its window starts, and the one before which it ends.

    An event with no time of day is held at the end of its day. `day_ends` lets an outcome's window that
    closes during that day keep it as its `earliest`, as a stay keeps the death that ended it.
    """

    starts: Keys
    ends: Keys
    day_ends: Keys | None = None

    @property
    def patient(self) -> Indices:
        return self.starts >> _PATIENT_SHIFT

    def not_before(self, keys: Keys) -> "Windows":
        day_ends = None if self.day_ends is None else np.maximum(self.day_ends, keys)
        return Windows(np.maximum(self.starts, keys), np.maximum(self.ends, keys), day_ends)

    def within(self, keys: Keys) -> tuple[Indices, Indices]:
        return np.searchsorted(keys, self.starts), np.searchsorted(keys, self.ends)

    def first_of(self, keys: Keys) -> Keys:
        """The first key in each window, without its patient. An empty window has that of LATEST."""
        first, after = self.within(keys)
        return np.where(after > first, np.append(keys, 0)[first] & _TIME_BITS, (LATEST - EARLIEST) << 1)


@dataclass(frozen=True, eq=False)
class Stream:
    """`values` has a cell for each key, and `units` one for each of its entries.

    `undated` are the patients who also have an event with no time, one for each such event.
    """

    keys: Keys
    values: Column
    units: Column
    undated: Indices

    @cached_property
    def fingerprint(self) -> int:
        entries = hash_texts(self.values.texts) + mix(self.units.at(hash_texts(self.units.texts)))
        return int(mix(self.values.at(entries) + (self.keys & _TIME_BITS).view(np.uint64)).sum())

    def counts(self, windows: Windows) -> Indices:
        """For each entry, the number of events in any of the windows that hold it."""
        first, after = windows.within(self.keys)
        edges, one = np.zeros(len(self.keys) + 1, np.int32), np.int32(1)
        np.add.at(edges, first, one)
        np.subtract.at(edges, after, one)
        covered = np.cumsum(edges[:-1], dtype=np.int32) > 0
        return np.bincount(self.values.codes[covered], minlength=len(self.values.entries))

    def count(self, counted: Flags, windows: Windows) -> Indices:
        """`counted` says of each entry whether its events count."""
        first, after = windows.within(self._only(counted)[0])
        return after - first

    def earliest(self, counted: Flags, windows: Windows) -> tuple[Seconds, Flags]:
        """The second of each window's first event, or LATEST, and whether only its day was known."""
        keys = self._only(counted)[0]
        found = windows.first_of(keys)
        if windows.day_ends is not None:
            days = keys[keys & 1 == 1]
            found = np.minimum(found, Windows(windows.ends, windows.day_ends).first_of(days))
        return (found >> 1) + EARLIEST, (found & 1).astype(bool)

    def as_days(self, clock: Clock) -> "Stream":
        """If every time is midnight, none was known, and the events have only their days."""
        timed = self.keys & 1 == 0
        if (clock.local(((self.keys[timed] & _TIME_BITS) >> 1) + EARLIEST) % DAY).any():
            return self
        order = np.argsort(keys := self.keys + timed * (2 * DAY - 1), kind="stable")
        return replace(self, keys=keys[order], values=replace(self.values, codes=self.values.codes[order]))

    def take(self, rule: Take, by_entry: Floats, windows: Windows) -> Floats:
        """One value for each window, of the entries that are not NaN.

        Values at the same second are put in ascending order, so that the source's order changes nothing.
        """
        keys, codes = self._only(~np.isnan(by_entry))
        first, after = windows.within(keys)
        # reduceat also reduces the gaps between windows, which is cheap only if they are in order.
        rows = np.flatnonzero(after > first)
        rows = rows[np.argsort(first[rows], kind="stable")]
        first, after = first[rows], after[rows]
        if rule == "first":
            after = np.searchsorted(keys, keys[first], "right")
        elif rule == "last":
            first = np.searchsorted(keys, keys[after - 1])
        values = np.zeros(len(codes) + 1)
        by_entry.take(codes, out=values[:-1], mode="clip")
        found = _REDUCERS[rule].reduceat(values, np.column_stack([first, after]).ravel())[::2]
        taken = np.full(len(windows.starts), np.nan)
        taken[rows] = np.round(found / (after - first), 10) if rule == "mean" else found
        return taken

    def _only(self, entries: Flags) -> tuple[Keys, Indices]:
        if entries.all():
            return self.keys, self.values.codes
        kept = self.values.at(entries)
        return self.keys[kept], self.values.codes[kept]
