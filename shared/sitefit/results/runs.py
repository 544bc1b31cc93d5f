"""A change that lasts, as one alert."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

from sitefit.results.schema import Alert


def one_for_each_run(found: Iterable[tuple[Hashable, Alert]]) -> tuple[Alert, ...]:
    """Join alerts of the same change whose dates touch. They come in order of their ends."""
    runs: defaultdict[Hashable, list[list[Alert]]] = defaultdict(list)
    for change, alert in found:
        if runs[change] and alert.start <= runs[change][-1][-1].end:
            runs[change][-1].append(alert)
        else:
            runs[change].append([alert])
    joined = (_lasting(run) for each in runs.values() for run in each)
    return tuple(sorted(joined, key=lambda alert: alert.end))


def _lasting(run: Sequence[Alert]) -> Alert:
    """A month that holds a faulty week shows the fault too, which is no sign that it outlasted the week."""
    first, until = run[0], max(run, key=lambda alert: alert.start).end
    more = f" It shows until {until - timedelta(1)}." if until > first.end else ""
    return replace(first, sentence=first.sentence + more)
