"""Calendar periods for monitoring. Each runs from its first day up to, but not including, its second."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from sitefit.errors import BadInput
from sitefit.protocol.codes import Code
from sitefit.protocol.plan import Monitoring, PinnedPlan
from sitefit_agent.data.arrays import Flags
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.data.snapshot import Snapshot

Period = tuple[date, date]

# No later patient will show that the last period is complete, so one in its last week must do.
LAST_PERIOD_SLACK = timedelta(days=7)


def next_period(
    pinned: PinnedPlan, snapshot: Snapshot, *, released: Sequence[Period], today: date, floor: int
) -> Period | None:
    """The period after those `released`, joined with later ones until it has `floor` patients in each class.

    It must have ended, and the extract must reach its last day, or a stale extract would release part of it.
    The monitoring's last period is given however small it is.
    """
    monitoring = pinned.plan.monitoring
    if monitoring is None:
        return None
    cohort, dates = snapshot.cohort((), pinned.outcome, dated=True), snapshot.dates()
    dates = dates[dates <= np.datetime64(today)]
    if not len(dates):
        return None
    latest = dates.max().item()
    start = max((end for _, end in released), default=monitoring.start)
    for end in _ends(monitoring, after=start):
        if end > today or end - latest > (LAST_PERIOD_SLACK if end == monitoring.end else timedelta(days=1)):
            break
        patients = cohort.class_patients(np.flatnonzero(_during(cohort.date, (start, end))))
        if min(patients) >= floor or (end == monitoring.end and any(patients)):
            return start, end
    return None


def within(cohort: Cohort, period: Period, snapshot: Snapshot, outcome: str) -> Cohort:
    """The rows dated in the period, with the count of those in it that have no outcome."""
    part = cohort.take(_during(cohort.date, period))
    if not len(part):
        raise BadInput(
            f"No row with an outcome is dated from {period[0]} up to {period[1]}. Check the column of dates.",
            code=Code.TOO_FEW_PATIENTS,
        )
    unknown = np.isnan(snapshot.outcomes(outcome)) & _during(snapshot.dates(), period)
    return replace(part, no_outcome=int(unknown.sum()))


def _during(dates: NDArray[np.datetime64] | None, period: Period) -> Flags:
    assert dates is not None, "a period is only asked of a dated cohort"
    return (dates >= np.datetime64(period[0])) & (dates < np.datetime64(period[1]))


def _ends(monitoring: Monitoring, *, after: date) -> Iterator[date]:
    """The first days of the calendar's months, quarters or years, and then the monitoring's own end."""
    step, last = {"month": 1, "quarter": 3, "year": 12}[monitoring.every], monitoring.end or date.max
    first = (after.year * 12 + after.month - 1) // step * step + step
    for month in range(first, last.year * 12 + last.month, step):
        if (end := date(month // 12, month % 12 + 1, 1)) < last:
            yield end
    if after < last:
        yield last
