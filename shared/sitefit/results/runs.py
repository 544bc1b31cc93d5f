"""A change that lasts, as one alert."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta

from sitefit.results.schema import Alert


def one_for_each_run(
    found: Iterable[tuple[Hashable, Alert]], tested: Collection[tuple[date, date]]
) -> tuple[Alert, ...]:
    """Join alerts of one change unless a `tested` stretch lies between. They come in order of their ends."""

    def goes_on(last: Alert, alert: Alert) -> bool:
        return not any(last.end <= start and end <= alert.start for start, end in tested)

    runs: defaultdict[Hashable, list[list[Alert]]] = defaultdict(list)
    for change, alert in found:
        run, earlier = [alert], runs[change]
        # A whole period's alert joins those of its weeks, which may be too small for each to show it.
        while earlier and goes_on(earlier[-1][-1], alert):
            run = earlier.pop() + run
        earlier.append(run)
    joined = (_lasting(run) for each in runs.values() for run in each)
    return tuple(sorted(joined, key=lambda alert: alert.end))


def _lasting(run: Sequence[Alert]) -> Alert:
    """A month that holds a faulty week shows the fault too, which is no sign that it outlasted the week."""
    first, until = run[0], max(run, key=lambda alert: alert.start).end
    more = f" It shows until {until - timedelta(1)}." if until > first.end else ""
    return replace(first, sentence=first.sentence + more)
