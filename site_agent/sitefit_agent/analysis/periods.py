"""Calendar periods for monitoring, and when each closes.

A period runs from its first day up to, but not including, its second.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit.protocol.plan import Monitoring, PinnedPlan
from sitefit_agent.analysis.reach import falls_short, known_until, reach
from sitefit_agent.data.arrays import Flags
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.data.observation import check_followed
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.snapshot import Snapshot

Period = tuple[date, date]

WEEK = 7
# Fewer rows than this beyond the known non-events may be mistyped dates.
FEW_ROWS = 5


class Periods:
    """The periods of a monitored plan that one snapshot can close. `written` is the day of its export.

    `held_back` says that an earlier export left its non-events open while those patients were at risk.
    """

    def __init__(
        self,
        pinned: PinnedPlan,
        snapshot: Snapshot,
        *,
        today: date,
        written: date | None = None,
        held_back: bool = False,
    ) -> None:
        assert pinned.plan.monitoring, "only a monitored plan has periods"
        self._monitoring = pinned.plan.monitoring
        self._follow_up = self._monitoring.follow_up_days or 0
        self._cohort = _known_so_far(snapshot, pinned)
        # An extract knows nothing of the days after its export, however far the calendar has moved since.
        self._today, self._written = _day(today), _day(min(today, written or today))
        dates, outcomes = snapshot.dates(), snapshot.outcomes(pinned.outcome)
        past = dates <= np.datetime64(self._written, "D")
        self._days, self._outcomes = dates[past].astype(np.int64), outcomes[past]
        self._reach = reach(self._days)
        # Where patients are added once their outcome is known, the newest rows are a trickle of events.
        self._newest = max(self._reach, reach(self._days[self._outcomes == 1]))
        self._dataset = snapshot.dataset
        self.holds_back = self._shows_holding_back() or (held_back and self._stops_with_the_plan)

    def next_from(self, start: date, *, floor: int) -> Period | Code | None:
        """The next period if it has closed, why it is still open if not, or None if the monitoring is over.

        A period is joined with later ones until it has `floor` patients in each class. The last is given
        however small it is.
        """
        ended = False
        for end in self._monitoring.ends(after=start):
            if why := self._why_open(_day(start), _day(end) - 1):
                return Code.PERIOD_TOO_SMALL if ended and why != Code.EXTRACT_NOT_FINAL else why
            ended = True
            patients = self._cohort.outcome.take(during(self._cohort.date, (start, end))).class_patients
            if min(patients) >= floor or (end == self._monitoring.end and any(patients)):
                return start, end
        return None

    def explain(self, start: date) -> str:
        """Which period is open, and how far the extract has got. Its dates are for the site's own eyes."""
        ends = (end - timedelta(1) for end in self._monitoring.ends(after=start))
        last = next(last for last in ends if self._why_open(_day(start), _day(last)))
        due = last + timedelta(self._follow_up)
        words = f"The period from {start} to {last} is open. Its follow-up ends on {due}."
        if not len(self._days):
            return words
        words += (
            f" The extract was written on {_date(self._written)}, and its rows reach {_date(self._newest)}."
        )
        if self._written <= _day(due):
            return f"{words} Export it again."
        final = "If it has every patient up to the period's end, each with a final outcome"
        return words + Suggestions(self._dataset).option(final, complete_through=last)

    def _why_open(self, first: int, last: int) -> Code | None:
        due = last + self._follow_up
        if self._today <= due:
            return Code.PERIOD_UNDER_WAY if self._today <= last else Code.IN_FOLLOW_UP
        if self._written <= due:
            return Code.EXTRACT_BEHIND
        if (complete := self._dataset.complete_through) and last <= _day(complete):
            return None
        if self._reach < last and not self._stops_with_the_plan:
            return Code.EXTRACT_BEHIND
        if not self._non_events_are_in(first, last):
            return Code.OUTCOMES_PENDING
        # Unless the site holds its non-events back, a "no" may belong to a patient who is still at risk.
        # Only rows from the end of the follow-up then show that it is over: an export can lag, or freeze.
        if self._follow_up and self._newest < due and not self.holds_back:
            return Code.EXTRACT_NOT_FINAL if self._stops_with_the_plan else Code.EXTRACT_BEHIND
        is_unstated = self._monitoring.follow_up_days is None
        return Code.OUTCOMES_PENDING if is_unstated and self._events_thin_out(last) else None

    def _shows_holding_back(self) -> bool:
        """Whether the rows run on for half of the follow-up beyond the known non-events."""
        rows = self._days <= self._newest
        days, non_event = self._days[rows], self._outcomes[rows] == 0
        if not (self._follow_up and non_event.any()):
            return False
        known = known_until(days, non_event, float(non_event.mean()))
        return self._newest >= known + self._follow_up / 2 and int((days > known).sum()) >= FEW_ROWS

    @property
    def _stops_with_the_plan(self) -> bool:
        """Whether the rows end in the plan's last week, so that later ones may never come."""
        end = self._monitoring.end
        return end is not None and _day(end) - WEEK <= self._reach <= self._newest < _day(end)

    def _non_events_are_in(self, first: int, last: int) -> bool:
        """Whether the period's last days have as many known non-events as chance allows."""
        rows = (self._days >= first) & (self._days <= self._newest)
        days, non_event = self._days[rows], self._outcomes[rows] == 0
        during = days <= last
        if not during.any():
            return True
        if not non_event[during].any():
            # Later non-events show that this period simply had none.
            return reach(self._days[self._outcomes == 0]) > last
        known = known_until(days, non_event, float(non_event[during].mean()))
        return not falls_short(
            int(non_event[during & (days > known)].sum()),
            last - known,
            earlier=int(non_event[days <= known].sum()),
            earlier_exposure=known - first + 1,
        )

    def _events_thin_out(self, last: int) -> bool:
        """Whether the extract's newest patients lack events, as they do while they are still at risk."""
        if self._reach - last > 4 * WEEK:
            return False
        age, event = self._reach - self._days, self._outcomes == 1
        newest, before = (age >= 0) & (age < WEEK), (age >= WEEK) & (age < 4 * WEEK)
        return falls_short(
            int(event[newest].sum()),
            int(newest.sum()),
            earlier=int(event[before].sum()),
            earlier_exposure=int(before.sum()),
        )


def _known_so_far(snapshot: Snapshot, pinned: PinnedPlan) -> Cohort:
    """An extract in which no one has reached the horizon yet is a reason to wait, and no fault."""
    try:
        return snapshot.cohort((), pinned.outcome, dated=True, horizon=pinned.horizon)
    except BadInput as fault:
        if fault.code != Code.SHORT_FOLLOW_UP:
            raise
        return snapshot.untimed(pinned.outcome).cohort((), pinned.outcome, dated=True)


def _day(day: date) -> int:
    return int(np.datetime64(day, "D").astype(np.int64))


def _date(day: float) -> date:
    return date(1970, 1, 1) + timedelta(day)


def within(cohort: Cohort, period: Period, snapshot: Snapshot) -> Cohort:
    """The rows dated in the period, with its own counts of what was left out, imputed or retyped."""
    part = cohort.take(during(cohort.date, period))
    if not len(part):
        raise BadInput(
            f"No row with an outcome is dated from {period[0]} up to {period[1]}. Check the column of dates.",
            code=Code.TOO_FEW_PATIENTS,
        )
    check_followed(part.outcome, part.horizon, f"The period from {period[0]}")
    dates = snapshot.dates()
    unknown = during(dates, period)
    unknown[part.rows] = False
    undated = int(np.isnat(dates).sum())
    notes = [f"The extract has {undated:,} rows with no date, which are in no period."] if undated else []
    return replace(
        snapshot.recounted(part), no_outcome=int(unknown.sum()), source_notes=(*part.source_notes, *notes)
    )


def during(dates: NDArray[np.datetime64] | None, period: Period) -> Flags:
    assert dates is not None, "a period is only asked of a dated cohort"
    return (dates >= np.datetime64(period[0])) & (dates < np.datetime64(period[1]))


def calendar(monitoring: Monitoring, *, through: date) -> Iterator[Period]:
    """Whole months, quarters or years, from the one that holds the start to the one that holds `through`."""
    step, first = monitoring.months, monitoring.start
    start = date(first.year, (first.month - 1) // step * step + 1, 1)
    for end in monitoring.ends(after=start):
        yield start, end
        if (start := end) > through:
            return
