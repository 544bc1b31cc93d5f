"""Adds to a cohort's table every column and outcome that dataset.toml draws from events."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import match_key
from sitefit.domain.window import DAY
from sitefit.errors import BadInput
from sitefit.wording import listed
from sitefit_agent.data.arrays import Flags, emptied, strings
from sitefit_agent.data.code.unclear import Coded
from sitefit_agent.data.dataset import ColumnMapping, Dataset, OutcomeMapping
from sitefit_agent.data.events.drawn import Drawn
from sitefit_agent.data.events.files import patiently
from sitefit_agent.data.events.follow_up import COMPETING, time_to_first
from sitefit_agent.data.events.gather import Gathered, Gathering, Patients
from sitefit_agent.data.events.moments import LATEST, Clock, Moments, Seconds
from sitefit_agent.data.events.opening import open_source
from sitefit_agent.data.events.own_stay import past_own_stay, split_admissions
from sitefit_agent.data.events.people import OBSERVED_UNTIL, admissions, describe
from sitefit_agent.data.events.source import Source, StandardSource
from sitefit_agent.data.events.stream import Windows, keys_of
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.cells import fold
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.table import SourceTable, unreadable

Mapped = ColumnMapping | OutcomeMapping
# Finds one of a table's columns by its name, or refuses in words that speak of its role.
Finder = Callable[[SourceTable, str, str], Column]


@dataclass
class Built:
    """The table, and the dataset that describes it as it now is. All else is kept by each column's key.

    A fault is raised when its column is used, so that it stops only the studies which need that column.
    `unusable` faults hold whatever the model, and `unclear` ones only where no model says what to expect.
    """

    written: Dataset
    dataset: Dataset
    table: SourceTable
    cohort: SourceTable
    sources: dict[str, Source]
    drawn: dict[str, Drawn] = field(default_factory=dict)
    plain: dict[str, Coded] = field(default_factory=dict)
    unusable: dict[str, BadInput] = field(default_factory=dict)
    unclear: dict[str, BadInput] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    size: int = 0

    def refuse_faults(self, name: str, *, has_model: bool) -> None:
        if fault := (self.unusable if has_model else self.unclear | self.unusable).get(match_key(name)):
            raise fault

    @property
    def fingerprint(self) -> bytes:
        """Covers the events too, since a model's limits may choose another than the table shows."""
        return repr(sorted((key, each.stream.fingerprint) for key, each in self.drawn.items())).encode()

    def put(self, column: Column) -> None:
        """It takes the place of any column of that name."""
        others = (each for each in self.table.columns if match_key(each.name) != match_key(column.name))
        self.table = replace(self.table, columns=(*others, column))

    def note(self, words: str) -> None:
        self.table = replace(self.table, notes=(*self.table.notes, words))


def build(dataset: Dataset, cohort: SourceTable | None, find: Finder, given: Mapping[str, Source]) -> Built:
    """With no `cohort`, the rows are admissions. A source that is `given` is not opened."""
    sources = {name: given.get(name) or open_source(dataset, name) for name in dataset.events}
    if cohort is None:
        named = {"patient_id": dataset.patient_id or "patient_id", "date": dataset.date or "admitted"}
        dataset = dataset.model_copy(update=named)
    if not dataset.patient_id or not dataset.date:
        raise unreadable(
            "Events need each row's patient and its moment of prediction. Name those columns with patient_id "
            f"and date, {Suggestions(dataset).place}."
        )
    if cohort is None:
        standard = next(each for each in sources.values() if isinstance(each, StandardSource))
        cohort = admissions(standard, dataset.patient_id, dataset.date)
    built = Built(dataset, dataset, replace(cohort, empty_rows=cohort.empty_rows[:0]), cohort, sources)
    clock = Clock(dataset)
    moments = clock.of_column(cohort, find(cohort, dataset.date, "date"))
    if undated := int((~moments.known).sum()):
        built.warnings.append(f"{undated:,} rows have no date, so nothing is drawn from events for them.")
    for name, source in sources.items():
        joined = dataset.events[name].joins
        column = find(cohort, joined or dataset.patient_id, "joins" if joined else "patient_id")
        patients = Patients(column, dataset, source.source)
        _Drawing(built, dataset, name, source, patients, moments, clock, find).run()
    if clock.days_are_assumed:
        built.warnings.append(
            "Dates with no time of day were taken as days in UTC. If they are local, set time_zone "
            f"{Suggestions(dataset).place}."
        )
    return built


@dataclass
class _Drawing:
    """The work on one source. `dataset` is as the site wrote it."""

    built: Built
    dataset: Dataset
    name: str
    source: Source
    patients: Patients
    moments: Moments
    clock: Clock
    find: Finder

    def run(self) -> None:
        mapped = [(name, each) for name, each in self.dataset.drawn if each.from_ == self.name]
        is_standard = isinstance(self.source, StandardSource)
        personal = [(name, each) for name, each in mapped if each.is_of_patient and is_standard]
        windowed = [each for each in mapped if each not in personal]
        wanted = {frozenset(codes) for _, each in windowed for codes in _code_lists(each)}
        outcomes = (each for _, each in windowed if isinstance(each, OutcomeMapping))
        wanted.update(*(split_admissions(codes) for each in outcomes for codes in _code_lists(each)))
        found = Gathered()
        if ends := [end for _, each in windowed for end in each.span or ()]:
            # A repeated score moves its windows on through the episode.
            last = LATEST if self.dataset.episodes else max(ends)
            reach = self.patients.reach(self.moments, min(ends) - DAY * self.source.pads_days, last)
            found = patiently(Gathering(self.source, wanted, self.patients, reach, self.clock).run)
        known = self.moments.known & ~self.patients.column.blank[self.patients.row]
        if isinstance(self.source, StandardSource):
            known &= self._add_people(personal, self.source)
        if wanted:
            self._note(found)
        # A number that has a type, or a standard's own, is written with a point.
        dataset = self.dataset if self.source.delimiter else self.dataset.model_copy(update={"decimal": "."})
        origin = SourceTable(self.source.source, (), delimiter=self.source.delimiter)
        known_codes = cache(lambda: list(patiently(self.source.known_codes)))
        for name, mapping in windowed:
            stream = found.streams[frozenset(mapping.codes)]
            drawn = Drawn(name, mapping, dataset, origin, stream, self._windows(mapping, known), known)
            self.built.drawn[match_key(name)] = drawn
            self.built.put(Column.constant(name, len(known)))
            self._check_spellings(drawn, found)
            self._check_codes(drawn, found, known_codes)
            try:
                if isinstance(mapping, OutcomeMapping):
                    self._add_outcome(drawn, mapping, found)
                else:
                    self._add(drawn)
            except BadInput as fault:
                is_value = isinstance(mapping, ColumnMapping) and drawn.takes_values
                (self.built.unclear if is_value else self.built.unusable).setdefault(match_key(name), fault)

    def _add_people(self, mapped: list[tuple[str, Mapped]], source: StandardSource) -> Flags:
        columns, present = describe(source, self.patients, self.moments, self.clock)
        for name, column in columns.items():
            if not self.built.table.matching(name):
                self.built.put(column)
        for name, mapping in mapped:
            column = columns[mapping.codes[0]]
            self.built.put(replace(column, name=name, aliases=(f"{name} (years)",) * len(column.aliases)))
        if absent := int((~present).sum()):
            self.built.warnings.append(
                f"The patients of {absent:,} rows are not in {source.source}, so nothing is drawn for them."
            )
        return present

    def _note(self, found: Gathered) -> None:
        others = f", {found.strangers:,} of them for patients outside the cohort" if found.strangers else ""
        self.built.size += found.events
        self.built.note(f"Read {found.events:,} events from {self.source.source}{others}.")
        if unseen := len(self.patients.column.entries) - len(found.seen):
            self.built.note(f"{unseen:,} of the cohort's patients have none of those events, at any time.")
        if found.whole_days:
            self.built.note(
                f"{found.whole_days:,} events have no time of day, and count at the end of their day."
            )
        if undated := sum(len(stream.undated) for stream in found.streams.values()):
            self.built.warnings.append(
                f"{undated:,} events in {self.source.source} have no date, and are not used."
            )

    def _windows(self, mapping: Mapped, known: Flags, until: Seconds | None = None) -> Windows:
        assert mapping.span
        start, end = (self.moments.seconds + offset for offset in mapping.span)
        end = np.where(known, end, start)
        ends = [end] if until is None else [np.minimum(end, until + past).clip(start) for past in (1, DAY)]
        return Windows(*(keys_of(self.patients.row, each) for each in (start, *ends)))

    def _check_spellings(self, drawn: Drawn, found: Gathered) -> None:
        """CREA and Crea are usually one test, but case tells Read codes apart."""
        if isinstance(self.source, StandardSource) or self.dataset.events[self.name].exact_codes:
            return
        own = {fold(code): code for code in drawn.mapping.codes}
        if others := sorted(code for code in found.unused if fold(code) in own):
            self.built.unusable[match_key(drawn.name)] = BadInput(
                f"{self.source.source} also has the code {quoted(others[0])}, which differs from "
                f"{quoted(own[fold(others[0])])} only in case or spacing."
                + drawn.advice.option("If they are the same", codes=[*drawn.mapping.codes, *others])
                + Suggestions(self.dataset, "events", self.name).option("If they differ", exact_codes=True),
                code=Code.UNCLEAR_VALUES,
            )

    def _check_codes(self, drawn: Drawn, found: Gathered, known_codes: Callable[[], list[str]]) -> None:
        name, mapping = drawn.name, drawn.mapping
        absent = [code for codes in _code_lists(mapping) for code in codes if not found.matches[code]]
        if not absent or not self.source.whole:
            return
        words = next(filter(None, map(self.source.why_absent, absent)), "")
        if not words:
            own = {match_key(code): code for code in known_codes()}
            near = difflib.get_close_matches(match_key(absent[0]), own, cutoff=0.5)
            hint = f"; the nearest that it has: {', '.join(quoted(own[key]) for key in near)}" if near else ""
            codes = listed(list(map(quoted, absent[:20])))
            words = f"{self.source.source} has no event with the code {codes}{hint}."
            words += f" Check codes {drawn.advice.place}."
        if not set(mapping.codes) <= set(absent) or (isinstance(mapping, ColumnMapping) and mapping.impute):
            self.built.warnings.append(words)
        elif isinstance(mapping, OutcomeMapping):
            self.built.unusable[match_key(name)] = BadInput(words, code=Code.MISSING_OUTCOME)
        else:
            words += drawn.advice.option("If no patient here truly has such an event", impute=True)
            self.built.unusable[match_key(name)] = BadInput(words, code=Code.MISSING_FEATURE, feature=name)

    def _add(self, drawn: Drawn) -> None:
        column, coded = drawn.without_model()
        self.built.put(column)
        if coded:
            self.built.plain[match_key(drawn.name)] = coded
        if not drawn.takes_values:
            self._describe(
                "columns", drawn.name, ColumnMapping(impute=self.dataset.column(drawn.name).impute)
            )

    def _add_outcome(self, drawn: Drawn, mapping: OutcomeMapping, found: Gathered) -> None:
        kept = OutcomeMapping(column=drawn.name, statement=mapping.statement, exclusions=mapping.exclusions)
        self._describe("outcomes", drawn.name, kept)
        drawn = self.built.drawn[match_key(drawn.name)] = self._of_codes(drawn, mapping, mapping.codes, found)
        ended, complete = self._observation(drawn, mapping)
        # A stay that is still open has been observed for as long as the source is complete.
        until = np.where(ended.known, np.minimum(ended.latest, complete), complete)
        windows = self._windows(mapping, drawn.known, until)
        if not mapping.is_time_to_first:
            assert mapping.span
            status = drawn.occurred(windows)
            last = np.minimum(
                self.moments.seconds + mapping.span[1] - 1, np.where(ended.known, ended.latest, LATEST)
            )
            is_open = ~ended.known & bool(mapping.end_date) if complete == LATEST else last > complete
            self.built.put(Column.of_numbers(drawn.name, emptied(status, is_open & (status == 0))))
            return
        rival = self._of_codes(drawn, mapping, mapping.competing_codes, found)
        whole_day = np.where(ended.known & (ended.latest <= complete), ended.whole_day, True)
        statuses, days = time_to_first(drawn, rival, windows, self.moments.seconds, until, whole_day)
        time = f"{drawn.name}_days"
        self.built.put(statuses)
        self.built.put(Column.of_numbers(time, days))
        values = {COMPETING: COMPETING} if mapping.competing_codes else {}
        timed = kept.model_copy(update={"time": time, "time_unit": "days", "values": values})
        self._describe("outcomes", drawn.name, timed)

    def _of_codes(
        self, drawn: Drawn, mapping: OutcomeMapping, codes: tuple[str, ...], found: Gathered
    ) -> Drawn:
        whole, *parts = (
            replace(drawn, stream=found.streams[each], parts=())
            for each in (frozenset(codes), *split_admissions(codes))
        )
        if not parts:
            return whole
        return replace(whole, parts=(past_own_stay(parts[0], mapping, self.moments), parts[1]))

    def _observation(self, drawn: Drawn, mapping: OutcomeMapping) -> tuple[Moments, int]:
        """When each row's observation ended, and the last second for which the source is complete."""
        day, table = self.dataset.events[self.name].observed_until, self.built.table
        complete = (
            int(self.clock.read(table, OBSERVED_UNTIL, strings([str(day)])).latest[0]) if day else LATEST
        )
        own = mapping.is_time_to_first and table.matching(OBSERVED_UNTIL)
        if column := mapping.end_date or (OBSERVED_UNTIL if own else None):
            return self.clock.of_column(table, self.find(table, column, "end_date")), complete
        if mapping.is_time_to_first and not day:
            raise BadInput(
                f"Outcome {drawn.name} is the time to an event, and nothing says when observation ends. Name "
                f"a column of such times with end_date {drawn.advice.place}, or give the last day of the "
                f"export, as observed_until = 2025-12-31 under [events.{self.name}].",
                code=Code.UNCLEAR_TIMES,
            )
        return replace(self.moments, known=np.zeros_like(self.moments.known)), complete

    def _describe(self, kind: str, name: str, mapping: Mapped) -> None:
        """What the mapping said of the events' values no longer holds of the column that was built."""
        sections = getattr(self.built.dataset, kind) | {name: mapping}
        self.built.dataset = self.built.dataset.model_copy(update={kind: sections})


def _code_lists(mapping: Mapped) -> list[tuple[str, ...]]:
    if isinstance(mapping, OutcomeMapping) and mapping.is_time_to_first:
        return [mapping.codes, mapping.competing_codes]
    return [mapping.codes]
