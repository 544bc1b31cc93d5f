"""A dataset as episodes, each with its outcome and the moments at which a score counts.

Rows that share an `id` are one episode's scores. With no `id`, each row is an episode, and its values are
drawn from events again at each interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.episodes import Episodes
from sitefit.domain.feature import Feature, match_key
from sitefit.domain.window import DAY, seconds
from sitefit.errors import BadInput
from sitefit.wording import count_of
from sitefit_agent.data.arrays import Flags, Floats, Indices, emptied
from sitefit_agent.data.code.identity import starts
from sitefit_agent.data.cohort import Cohort, Tally
from sitefit_agent.data.dataset import EpisodeMapping, OutcomeMapping
from sitefit_agent.data.events.moments import EARLIEST, LATEST, Clock, Moments, Seconds
from sitefit_agent.data.events.stream import Windows, keys_of
from sitefit_agent.data.hashing import mix
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.limits import too_large
from sitefit_agent.data.series import positions
from sitefit_agent.data.snapshot import Snapshot

MAX_MOMENTS = 20_000_000
_STATUS = "outcome of the episode"


@dataclass(frozen=True, eq=False)
class Timeline:
    """For each episode: its `first` row, its `status`, the `onset` of its event or LATEST, and days at risk.

    For each moment that counts, in order of `episode` and `time`: the `row` that it is read from and, if its
    values are drawn from events afresh, how much `later` than that row it is.
    """

    snapshot: Snapshot
    outcome: str
    notes: tuple[str, ...]
    first: Indices
    status: Floats
    onset: Seconds
    days: Floats
    episode: Indices
    time: Seconds
    row: Indices
    later: Seconds | None

    @classmethod
    def read(cls, snapshot: Snapshot, outcome: str, plan: Episodes) -> Self:
        rows = _Rows(snapshot, _mapping(snapshot, plan))
        status, onset = rows.outcome(outcome)
        start, end = rows.span(onset)
        status[(start == LATEST) | (end == LATEST)] = np.nan
        lead, every = seconds(plan.lead_time), seconds(plan.every) if plan.every else None
        # A score at the event's own second may have been taken because of it.
        last = np.where(np.isnan(status), EARLIEST, np.minimum(end, onset - max(lead, 1)))
        days = (np.minimum(end, onset - lead) - start) / DAY
        timeline = partial(cls, snapshot, outcome, rows.notes, rows.first, status, onset, days)
        if every and not rows.mapping.id:
            episode, later = _intervals(snapshot, np.maximum((last - start) // every + 1, 0), every)
            return timeline(episode, start[episode] + later, rows.first[episode], later)
        return timeline(*rows.recorded(start, last, every), None)

    def moments(self, source: Snapshot, features: Sequence[Feature]) -> tuple[Snapshot, Indices]:
        """A snapshot from which to read these features, and each moment's row in it.

        `source` is this one, under a model's own codings.
        """
        if not len(self.row):
            raise self._nothing_counts()
        for feature in features:
            source.refuse_outcome_as_feature(feature, self.outcome)
            _refuse_the_future(source, feature)
        if self.later is None:
            return source, self.row
        if not any(self._changing(features)):
            raise _unclear(
                f"None of {', '.join(feature.name for feature in features)} is drawn from events, so the "
                "score would never change. Draw them from events or, if each row is one score, name the "
                f"column of its episode, as id = COLUMN under [episodes] in {source.dataset.origin}."
            )
        return _moved(source, features, self.row, self.later), np.arange(len(self.row))

    def values(
        self, source: Snapshot, features: Sequence[Feature]
    ) -> tuple[Floats, tuple[Tally, ...], Flags]:
        """The values at each moment, and whether there is anything yet to score."""
        moved, rows = self.moments(source, features)
        values, tallies = moved.values(features, rows)
        return values, tallies, np.count_nonzero(~np.isnan(values[:, self._changing(features)]), axis=1) > 0

    def having(self, moments: Flags) -> Flags:
        """The episodes that have any of these moments."""
        return np.bincount(self.episode[moments], minlength=len(self.first)) > 0

    def cohort(self, scored: Flags, *, dated: bool) -> tuple[Cohort, Indices]:
        """The episodes that were `scored`, with no features yet, and the number of each.

        An episode's first row stands for it: that gives its date, its weight and its subgroups.
        """
        if not scored.any():
            raise self._nothing_counts()
        dataset, table = self.snapshot.dataset, self.snapshot.table.take(self.first)
        assert dataset.episodes
        status = Column.of_numbers(_STATUS, emptied(self.status.copy(), ~scored))
        dataset = dataset.with_outcome(self.outcome, OutcomeMapping(column=_STATUS)).model_copy(
            update={"patient_id": dataset.patient_id or dataset.episodes.id}
        )
        found = Snapshot(dataset, replace(table, columns=(*table.columns, status))).cohort(
            (), self.outcome, dated=dated
        )
        events, others = (int((~scored & (self.status == each)).sum()) for each in (1, 0))
        notes = [f"Counts are of episodes, from {len(self.time):,} moments at which a score counts."]
        if left_out := events + others:
            notes.append(
                f"Left out {count_of(left_out, 'episode')} with no score in time, "
                f"{events:,} of them with the outcome."
            )
        return replace(
            found,
            rows=self.first[found.rows],
            no_outcome=found.no_outcome - left_out,
            unscored=(events, others),
            source_notes=(*self.snapshot.notes, *self.notes, *notes),
        ), found.rows

    def _changing(self, features: Sequence[Feature]) -> list[bool]:
        return [self.later is None or self.snapshot.drawn(each.name) is not None for each in features]

    def _nothing_counts(self) -> BadInput:
        return BadInput(
            f"{self.snapshot.table.source}: no episode has both an outcome and a score that counts. Check "
            f"the lead time, and the columns under [episodes] in {self.snapshot.dataset.origin}.",
            code=Code.TOO_FEW_PATIENTS,
        )


class _Rows:
    """The source's rows in order of episode and time, with those that have no time last."""

    def __init__(self, snapshot: Snapshot, mapping: EpisodeMapping) -> None:
        self.snapshot, self.mapping, self.notes = snapshot, mapping, tuple[str, ...]()
        self._clock, self._advice = Clock(snapshot.dataset), f"under [episodes] in {snapshot.dataset.origin}"
        place = Suggestions(snapshot.dataset).place
        fix = f"Name the column of each row's time with --date, or with date {place}."
        self._time = _known(self._moments(snapshot.dataset.date or "date", "date", fix))
        self._order = np.arange(len(snapshot))
        begins = np.ones(len(snapshot), bool)
        if mapping.id:
            snapshot.find(mapping.id, "the episode", f"Correct id {self._advice}.", Code.DATA_UNREADABLE)
            named = replace(snapshot, dataset=snapshot.dataset.model_copy(update={"patient_id": mapping.id}))
            keys = named.patient_keys(self._order)
            if snapshot.dataset.patient_id:  # stays may be numbered afresh for each patient
                keys = mix(keys) + snapshot.patient_keys(self._order)
            self._order = np.lexsort((snapshot.row_hashes, self._time, keys))
            begins = starts(keys[self._order])
        self._firsts, self._episode = np.flatnonzero(begins), np.cumsum(begins) - 1
        self.first = self._order[self._firsts]
        if undated := int((self._time == LATEST).sum()):
            self.notes += (f"{count_of(undated, 'row')} with no time gave no score.",)

    def outcome(self, name: str) -> tuple[Floats, Seconds]:
        """An episode has the event if any of its rows says so, at the earliest time that one gives."""
        outcomes, mapping = self.snapshot.outcomes(name), self.snapshot.dataset.outcome(name)
        place = Suggestions(self.snapshot.dataset, "outcomes", name).place
        if drawn := self.snapshot.drawn(name):
            latest, whole_day = drawn.earliest(drawn.windows)
            found = Moments(latest - whole_day * (DAY - 1), whole_day, latest < LATEST)
        elif column := mapping.onset or mapping.end_date:
            found = self._moments(column, "onset", f"Correct it {place}.")
        else:
            raise _unclear(
                f"Scores after the event must not count, but nothing says when outcome {name} happened. Name "
                f"the column of its date and time, as onset = COLUMN {place}. If the event ends the episode, "
                "as a death does, name the column of the end."
            )
        status = np.fmax.reduceat(outcomes[self._order], self._firsts)
        onset = np.where(status == 1, self._earliest(_known(found), outcomes != 0), LATEST)
        if untimed := int(((status == 1) & (onset == LATEST)).sum()):
            raise _unclear(
                f"{self.snapshot.table.source}: outcome {name} has no time in {count_of(untimed, 'episode')} "
                "that had it. Fill in each, or leave its outcome empty."
            )
        if (found.whole_day & found.known & (outcomes == 1)).any():
            self.notes += ("An event with no time of day is put at the start of its day.",)
        return status, onset

    def span(self, onset: Seconds) -> tuple[Seconds, Seconds]:
        """When each episode began and ended, or LATEST. With no other end, one ends at its event."""
        mapping, time = self.mapping, self._time
        if mapping.start:
            time = _known(self._moments(mapping.start, "start", f"Correct start {self._advice}."))
        start = self._earliest(time)
        if mapping.length:
            return start, start + seconds(mapping.length)
        if mapping.end:
            found = self._moments(mapping.end, "end", f"Correct end {self._advice}.")
            end = self._earliest(np.where(found.known, found.latest, LATEST))
        else:
            self.notes += (
                f"An episode ends at its last row or its event. To say when, set end {self._advice}.",
            )
            latest = np.maximum.reduceat(
                np.where(self._time < LATEST, self._time, EARLIEST)[self._order], self._firsts
            )
            end = np.where((onset == LATEST) & (latest > EARLIEST), np.maximum(latest, start), LATEST)
        if reversed_ := int(((end < start) & (start < LATEST)).sum()):
            raise _unclear(
                f'{self.snapshot.table.source}, column "{mapping.end}": the end comes before the start in '
                f"{count_of(reversed_, 'episode')}. Correct each, or leave its cell empty."
            )
        return start, np.where(end == LATEST, onset, end)

    def recorded(self, start: Seconds, last: Seconds, every: int | None) -> tuple[Indices, Seconds, Indices]:
        """The rows that count. At an interval, they are the latest at each step, and count from then."""
        episode, time = self._episode, self._time[self._order]
        counts = time >= start[episode]
        if every:
            keys = keys_of(episode, time)
            time = time + (start[episode] - time) % every
            own, at_step = (np.searchsorted(keys, each, "right") for each in (keys, keys_of(episode, time)))
            counts &= own == at_step
        counts &= time <= last[episode]
        return episode[counts], time[counts], self._order[counts]

    def _earliest(self, times: Seconds, among: Flags | bool = True) -> Seconds:
        return np.minimum.reduceat(np.where(among, times, LATEST)[self._order], self._firsts)

    def _moments(self, name: str, setting: str, fix: str) -> Moments:
        column = self.snapshot.find(name, f"the {setting}", fix, Code.MISSING_DATE)
        return self._clock.of_column(self.snapshot.table, column)


def _mapping(snapshot: Snapshot, plan: Episodes) -> EpisodeMapping:
    mapping, origin = snapshot.dataset.episodes, snapshot.dataset.origin
    if mapping is None:
        raise _unclear(
            f"The score is judged by episode, but {origin} does not say what one is. Add [episodes], with "
            "id = COLUMN if each row is one score and that column names its stay, or with end = COLUMN if "
            "each row is a stay and its values are drawn from events."
        )
    if not (mapping.id or plan.every):
        raise _unclear(
            f"Each row of {snapshot.table.source} is an episode, so nothing says when to score it. Give an "
            'interval, as --every 4h or every = "4h" under the plan\'s [episodes]. If each row is one score, '
            f"name the column of its episode, as id = COLUMN under [episodes] in {origin}."
        )
    return mapping


def _intervals(snapshot: Snapshot, lengths: Indices, every: int) -> tuple[Indices, Seconds]:
    if lengths.sum() > MAX_MOMENTS:
        fix = "Score less often, or use fewer episodes, and check when they end."
        raise too_large(snapshot.table.source, f"{MAX_MOMENTS:,} scores", fix)
    return np.repeat(np.arange(len(lengths)), lengths), positions(lengths).astype(np.int64) * every


def _moved(snapshot: Snapshot, features: Sequence[Feature], row: Indices, later: Seconds) -> Snapshot:
    """A row for each moment, with the features' windows moved to it."""
    assert snapshot.events
    built = replace(snapshot.events, table=snapshot.table.take(row), drawn={})
    shift = keys_of(np.zeros_like(row), EARLIEST + later)
    for drawn in filter(None, (snapshot.drawn(feature.name) for feature in features)):
        built.refuse_faults(drawn.name, has_model=True)
        windows = Windows(drawn.windows.starts[row] + shift, drawn.windows.ends[row] + shift)
        moved = built.drawn[match_key(drawn.name)] = replace(drawn, windows=windows, known=drawn.known[row])
        if not moved.takes_values:
            built.put(moved.without_model()[0])
    return replace(snapshot, table=built.table, events=built)


def _refuse_the_future(snapshot: Snapshot, feature: Feature) -> None:
    """A model's own definition cannot allow it here: the lead time would be counted from too early."""
    if (drawn := snapshot.drawn(feature.name)) and drawn.mapping.span and drawn.mapping.span[1] > 1:
        raise BadInput(
            f"The window of feature {feature.name} ends after the moment of each score, which could then see "
            "the event." + drawn.advice.option("To use the day up to that moment", window=("-24h", "1s")),
            code=Code.UNCLEAR_VALUES,
            feature=feature.name,
        )


def _known(moments: Moments) -> Seconds:
    return np.where(moments.known, moments.seconds, LATEST)


def _unclear(message: str) -> BadInput:
    return BadInput(message, code=Code.UNCLEAR_EPISODES)
