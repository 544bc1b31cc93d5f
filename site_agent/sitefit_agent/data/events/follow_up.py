"""The time to a first event, censored where observation ends."""

import numpy as np

from sitefit.domain.window import DAY
from sitefit_agent.data.arrays import Flags, Floats, emptied, strings
from sitefit_agent.data.events.drawn import Drawn
from sitefit_agent.data.events.moments import LATEST, Seconds
from sitefit_agent.data.events.stream import Windows
from sitefit_agent.data.read.column import Column

COMPETING = "competing"
_STATUSES = ("1", COMPETING, "0", "0", "")


def time_to_first(
    event: Drawn, rival: Drawn, windows: Windows, start: Seconds, until: Seconds, until_is_a_day: Flags
) -> tuple[Column, Floats]:
    """Each row's status, and its days from `start`.

    Of the event, a competing one, the end of observation and the end of the window, the earliest decides, and
    at the same second the first in that list. If only its day is known, the time is in whole days.
    """
    assert event.mapping.span
    ends = [each.earliest(windows) for each in (event, rival)]
    # An event on the last day of observation, at no known time, came before its end.
    ends = [(np.where(at < LATEST, np.minimum(at, until), at), is_a_day) for at, is_a_day in ends]
    ends += [(until, until_is_a_day), (start + event.mapping.span[1], np.zeros(len(start), bool))]
    seconds, whole_day = map(np.stack, zip(*ends, strict=True))
    first = seconds.argmin(axis=0), np.arange(len(start))
    days = np.where(whole_day[first], (seconds[first] - start) // DAY, (seconds[first] - start) / DAY)
    unknown = ~event.known | (until == LATEST) | (until < start) | event.has_undated | rival.has_undated
    statuses = strings(_STATUSES).take(np.where(unknown, len(_STATUSES) - 1, first[0]))
    return Column.encode(event.name, statuses), emptied(days, unknown)
