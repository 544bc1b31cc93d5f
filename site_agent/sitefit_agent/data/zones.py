"""Between UTC and a time zone's clocks, for whole columns.

The rules come from zoneinfo. Arrow's own conversions need a database that Windows may not have.
"""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.window import DAY

Seconds = NDArray[np.int64]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# From 1800 to 2300. No zone has changed its clocks twice within one step.
_LOOKS = range(-170 * 366 * DAY, 330 * 366 * DAY, 3 * DAY)


def utc_offsets(seconds: Seconds, zone: str) -> Seconds:
    """How far the zone's clocks were ahead at each moment. `zone` is a name, or an offset such as +01:00."""
    changes, offsets = _rules(zone)
    return offsets[np.searchsorted(changes, seconds, "right")]


def to_utc(local: Seconds, zone: str) -> Seconds:
    """In the hour that occurs twice, the earlier is taken. In the hour that is skipped, its end."""
    changes, offsets = _rules(zone)
    passed = np.searchsorted(changes + offsets[:-1], local, "right")
    return np.maximum(local - offsets[passed], np.insert(changes, 0, np.iinfo(np.int64).min)[passed])


@cache
def _rules(name: str) -> tuple[Seconds, Seconds]:
    """The moments at which the clocks change, and the offsets before, between and after them."""
    zone = datetime.strptime(name, "%z").tzinfo if name.startswith(("+", "-")) else ZoneInfo(name)

    def offset(second: int) -> int:
        ahead = (_EPOCH + timedelta(seconds=second)).astimezone(zone).utcoffset()
        return int(ahead.total_seconds()) if ahead else 0

    looks = _LOOKS[:1] if name == "UTC" else _LOOKS
    changes = [
        start + bisect_left(range(start, end), True, key=lambda second: offset(second) != before)
        for (start, before), (end, after) in pairwise((look, offset(look)) for look in looks)
        if before != after
    ]
    return np.array(changes, np.int64), np.array([offset(each) for each in (looks[0], *changes)], np.int64)
