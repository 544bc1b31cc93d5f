"""One pass over a source, which sorts the cohort's events into a stream for each set of codes."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sitefit.errors import BadInput
from sitefit_agent.data.arrays import Flags, Indices, pick, release_memory, to_arrow
from sitefit_agent.data.code.identity import loosen, two_spellings
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.events.moments import EARLIEST, LATEST, Clock, Moments, Seconds
from sitefit_agent.data.events.source import ADMISSION, SEPARATOR, Batch, Source, StandardSource
from sitefit_agent.data.events.stream import Keys, Stream, keys_of
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.column import SPACES, Column
from sitefit_agent.data.read.limits import MAX_EVENTS, too_large
from sitefit_agent.data.read.table import SourceTable, unreadable

Codes = frozenset[str]
# A laboratory's mark of an abnormal result, as in "172 H". Beside a unit of its own, an L is not litres.
_FLAGGED = rf"^([<>=\pZ+-]*[\d.,]+)\pZ*\(?(?:HH?|LL?|\*+|!+|↑|↓)\)?\pZ*({SEPARATOR}.+)$"


class Patients:
    """Numbers the cohort's patients, and finds them under the spellings that another table gives them."""

    def __init__(self, column: Column, dataset: Dataset, source: str) -> None:
        self._dataset, self._source = dataset, source
        distinct = Column.encode(
            column.name, column.texts if dataset.identifiers != "loose" else loosen(column.texts)
        )
        self.column, self.row = distinct, column.at(distinct.codes).astype(np.int32)
        self._numbers = {text: at for at, text in enumerate(distinct.entries.to_pylist()) if text}
        self._found_exactly, self._found_loosely = np.zeros((2, len(distinct.entries)), bool)
        self._respelt: dict[int, str] = {}

    @cached_property
    def _loose(self) -> dict[str, int]:
        """Unless the site says so, 007 and 7 are one patient only where the cohort does not hold both."""
        numbers = {text: at for at, text in enumerate(loosen(self.column.entries).to_pylist()) if text}
        return numbers if len(numbers) == len(self._numbers) else {}

    def reach(self, moments: Moments, start: int, end: int) -> tuple[Seconds, Seconds]:
        """For each patient, from `start` after their first moment to `end` after their last."""
        first, last = (np.full(len(self.column.entries), each) for each in (LATEST, EARLIEST))
        np.minimum.at(first, self.row[moments.known], moments.seconds[moments.known])
        np.maximum.at(last, self.row[moments.known], moments.seconds[moments.known])
        return first + start, last + end

    def find(self, texts: pa.Array) -> Indices:
        """Each one's number, or -1. Two spellings of one number may be two patients: the site must say."""
        found = np.array([self._numbers.get(text, -1) for text in texts.to_pylist()], np.int32)
        self._found_exactly[found[found >= 0]] = True
        if self._dataset.identifiers != "exact" and len(others := np.flatnonzero(found < 0)):
            written = texts.take(to_arrow(others))
            found[others] = [self._loose.get(text, -1) for text in loosen(written).to_pylist()]
            for number, text in zip(found[others].tolist(), written.to_pylist(), strict=True):
                if number >= 0 and (earlier := self._respelt.setdefault(number, text)) != text:
                    self._unless_loose(earlier, text)
            self._found_loosely[found[others][found[others] >= 0]] = True
        for number in np.flatnonzero(self._found_exactly & self._found_loosely)[:1].tolist():
            self._unless_loose(self.column.text(number), self._respelt[number])
        return found

    def _unless_loose(self, one: str, other: str) -> None:
        if not self._dataset.identifiers:
            raise two_spellings(self._source, one, other, self._dataset)


@dataclass
class _Growing:
    keys: list[Keys] = field(default_factory=list)
    cells: list[Column] = field(default_factory=list)
    undated: list[Indices] = field(default_factory=list)

    def finish(self) -> Stream:
        keys = np.concatenate([np.empty(0, np.int64), *self.keys])
        cells = Column.join(self.cells or [Column.constant("", 0)])
        self.keys, self.cells = [], []
        if (keys[1:] < keys[:-1]).any():
            order = np.argsort(keys, kind="stable")
            keys, cells = keys[order], replace(cells, codes=cells.codes[order])
        unflagged = pc.replace_substring_regex(cells.entries, _FLAGGED, r"\1\2")
        pairs = pc.extract_regex(unflagged, f"(?s)^(?P<value>[^{SEPARATOR}]*){SEPARATOR}?(?P<unit>.*)$")
        values, units = replace(cells, entries=pairs.field("value")), Column.encode("", pairs.field("unit"))
        return Stream(keys, values, units, np.concatenate([np.empty(0, np.int32), *self.undated]))


@dataclass
class Gathered:
    """`matches` counts each code's events, and `strangers` those of patients who are not in the cohort.

    `unused` are the other codes that were met.
    """

    streams: dict[Codes, Stream] = field(default_factory=dict)
    matches: Counter[str] = field(default_factory=Counter)
    unused: set[str] = field(default_factory=set)
    seen: set[int] = field(default_factory=set)
    events: int = 0
    strangers: int = 0
    stranger: str = ""
    whole_days: int = 0


@dataclass
class Gathering:
    """`reach` has, for each patient, the first second that any window covers and the one after the last."""

    source: Source
    wanted: Collection[Codes]
    patients: Patients
    reach: tuple[Seconds, Seconds]
    clock: Clock

    def run(self) -> Gathered:
        found = self._found = Gathered()
        self._names = self.source.names(frozenset().union(*self.wanted))
        self._growing = {codes: _Growing() for codes in self.wanted}
        for batch in self.source.batches(set().union(*self._names.values())):
            self._add(batch)
            if found.events - found.strangers > MAX_EVENTS:
                raise too_large(self.source.source, f"{MAX_EVENTS:,} events in use")
        # A standard source lists its patients, which is the better test: a rare code may be only strangers'.
        if found.events and found.events == found.strangers and not isinstance(self.source, StandardSource):
            raise no_one_matches(self.source, found.stranger, self.patients, self.clock)
        release_memory()
        found.streams = {codes: growing.finish() for codes, growing in self._growing.items()}
        # An admission stays at the moment that its own row has, or it would follow itself.
        for codes in self.wanted if self.source.pads_days else ():
            if ADMISSION not in codes:
                found.streams[codes] = found.streams[codes].as_days(self.clock)
        return found

    def _add(self, batch: Batch) -> None:
        found, code = self._found, Column.encode("", batch.code)
        answers = answering(code, self._names)
        used = np.any([*answers.values()], axis=0)
        found.unused.update(pick(code.texts, ~used).to_pylist())
        if not (events := int(code.counts[used].sum())):
            return
        found.matches.update({wanted: int(code.counts[at].sum()) for wanted, at in answers.items()})
        who = Column.encode("", batch.patient)
        patient = who.at(numbers := self.patients.find(who.texts))
        ours = (patient >= 0) & code.at(used)
        found.events += events
        found.strangers += events - int(np.count_nonzero(ours))
        if not ours.any():
            found.stranger = who.text(who.codes[code.at(used).argmax()])
            return
        rows = np.flatnonzero(ours)
        found.seen.update(numbers[np.bincount(who.codes[rows], minlength=len(numbers)) > 0].tolist())
        patient, origin = patient[rows], SourceTable(self.source.source, ())
        texts = batch.time if ours.all() else batch.time.filter(to_arrow(ours))
        times = self.clock.read(origin, self.source.time_column, texts)
        found.whole_days += int(np.count_nonzero(times.whole_day & times.known))
        seconds, (first, after) = times.latest, self.reach
        kept = np.flatnonzero(((seconds >= first[patient]) & (seconds < after[patient])) | ~times.known)
        rows, patient, dated = rows[kept], patient[kept], times.known[kept]
        keys = keys_of(patient, seconds[kept]) | times.whole_day[kept]
        code, cells = replace(code, codes=code.codes[rows]), _cells(batch, to_arrow(rows))
        for codes, growing in self._growing.items():
            if (entries := np.any([answers[each] for each in codes], axis=0)).any():
                chosen = np.flatnonzero(code.at(entries))
                if not dated.all():
                    growing.undated.append(patient[chosen[~dated[chosen]]])
                    chosen = chosen[dated[chosen]]
                growing.keys.append(keys[chosen])
                growing.cells.append(cells.take(chosen))


def answering(codes: Column, names: dict[str, set[str]]) -> dict[str, Flags]:
    """For each wanted code, the entries that have one of its names."""
    called = [set(text.strip(SPACES).split(SEPARATOR)) for text in codes.entries.to_pylist()]
    return {
        code: np.array([not own.isdisjoint(each) for each in called], bool) for code, own in names.items()
    }


def _cells(batch: Batch, rows: pa.Array) -> Column:
    if batch.value is None:
        return Column.constant("", len(rows))
    values = batch.value.take(rows)
    if batch.unit is not None:
        values = pc.binary_join_element_wise(values, batch.unit.take(rows), SEPARATOR)
    return Column.encode("", values)


def no_one_matches(source: Source, example: str, patients: Patients, clock: Clock) -> BadInput:
    return unreadable(
        f"{source.source}: no identifier in it, such as {quoted(example)}, matches one in the cohort's "
        f"column {quoted(patients.column.name)}, such as {quoted(patients.column.text(0))}. Check patient_id "
        f"{Suggestions(clock.dataset).place} and in its section of events. If another of the cohort's "
        'columns holds these identifiers, add joins = "COLUMN" to that section.'
    )
