"""Alerts for a monitored model whose performance moves by more than sampling error."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import pairwise
from statistics import NormalDist
from typing import Generic, TypeVar

from sitefit.domain.estimate import Estimate
from sitefit.domain.method import MethodKey
from sitefit.domain.metric import METRICS, metric_keys
from sitefit.domain.schema import copied
from sitefit.protocol.plan import Monitoring
from sitefit.protocol.release import FLOOR
from sitefit.protocol.rounding import STEP
from sitefit.results.runs import one_for_each_run
from sitefit.results.schema import Alert, Performance, PeriodPerformance
from sitefit.stats.scales import Point, scale_of

WATCHED = metric_keys("watched")
FALSE_ALERTS_A_YEAR = 0.05
# The latest period alone shows a sudden change; the latest three together show a small one that lasts.
WINDOWS = (1, 3)

_ROUNDING_VARIANCE = (STEP**2 - 1) / 12

Row = TypeVar("Row", bound=Performance, covariant=True)


@dataclass(frozen=True)
class _Observation(Generic[Row]):
    """A period's figure at its lowest and its highest, which differ only if a count is hidden."""

    period: Row
    lowest: Point
    highest: Point


def alerts(
    periods: Sequence[PeriodPerformance],
    monitoring: Monitoring,
    series: int,
    validations: Sequence[Performance] = (),
    *,
    as_runs: bool = False,
) -> tuple[Alert, ...]:
    """Compare each period, as it came, with its model's validation or else with the site's earlier periods.

    `periods` are in order of date. With `as_runs`, a change that lasts is one alert.
    A year's chance of a false alert is shared between all of that year's tests (Bonferroni), over each of the
    study's `series` of a site, model and method.
    """
    limit = -NormalDist().inv_cdf(_false_alerts_a_test(monitoring, series, bool(validations)) / 2)
    baselines = _observed(validations, fitted=True)
    found = [
        ((key, sign), alert)
        for key, each in _observed(periods).items()
        for sign, alert in _scan(key[-1], each, baselines[key], limit)
    ]
    if as_runs:
        return one_for_each_run(found, [(each.start, each.end) for each in periods])
    return tuple(sorted((alert for _, alert in found), key=lambda alert: alert.end))


def vanished_events(
    period: PeriodPerformance, expected: float, validation: Performance, monitoring: Monitoring
) -> Iterator[Alert]:
    """An exact test for a period with too few events to watch, where the model `expected` many."""
    events, ratio = period.events or 0, validation.metrics.get("oe_ratio")
    if events >= FLOOR or not (ratio and ratio.low and expected):
        return
    mean = expected * ratio.low
    chance = sum(math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(events + 1))
    if chance < _false_alerts_a_test(monitoring, 1, True):
        fall = f"Events fell to {events} {_between(period, period)}"
        words = f"{fall}, where {period.model} expected {expected:,.0f}"
        yield _alert("oe_ratio", period, period, words)


def _false_alerts_a_test(monitoring: Monitoring, series: int, has_validation: bool) -> float:
    """A model with a validation has its inputs watched too, so it takes a third of the allowance."""
    tests = series * len(WATCHED) * len(WINDOWS) * (12 // monitoring.months)
    return FALSE_ALERTS_A_YEAR / tests / (3 if has_validation else 1)


def _observed(
    rows: Iterable[Row], *, fitted: bool = False
) -> dict[tuple[str | None, str, MethodKey, str], list[_Observation[Row]]]:
    """A figure that the fit fixed is no evidence, but is a baseline: its error is that of the fit."""
    observed = defaultdict(list)
    for period in rows:
        for metric in () if period.no_figures else filter(period.metrics.__contains__, WATCHED):
            shown = period.metrics[metric]
            lowest, highest = (
                _point(metric, period, each) for each in period.extremes.get(metric, (shown, shown))
            )
            if lowest and highest and (fitted or not shown.by_construction):
                each = _Observation(period, lowest, highest)
                observed[period.site, period.model, period.method, metric].append(each)
    return observed


def missing_periods(periods: Iterable[PeriodPerformance]) -> list[str]:
    """A sentence for each gap between a site's periods, which a reader could take for a steady run."""
    spans = sorted({(each.site or "", each.start, each.end) for each in periods})
    return [
        f"{site} has sent nothing for {end} to {start - timedelta(days=1)}: it is held there, or was "
        "refused. Trends and alerts go on without it."
        for (site, _, end), (following, start, _) in pairwise(spans)
        if site == following and end < start
    ]


def _point(metric: str, period: Performance, estimate: Estimate) -> Point | None:
    if estimate.decimals is None:
        # An exact period is watched only if it is large enough to be released.
        return scale_of(metric).forward(estimate) if min(period.classes or (0,)) >= FLOOR else None
    if metric == "sensitivity" and estimate.se and period.events:
        estimate = replace(estimate, se=math.sqrt(estimate.se**2 + _ROUNDING_VARIANCE / period.events**2))
    return scale_of(metric).forward(estimate)


def _scan(
    metric: str,
    series: Sequence[_Observation[PeriodPerformance]],
    validation: Sequence[_Observation[Performance]],
    limit: float,
) -> Iterator[tuple[int, Alert]]:
    """Periods that raised an alert leave the baseline, or a lasting change would soon pass for normal."""
    alerted: set[int] = set()
    for end in range(1, len(series) + 1):
        for start in (end - width for width in WINDOWS if width < end + len(validation)):
            baseline = validation or [
                each for index, each in enumerate(series[:start]) if index not in alerted
            ]
            if change := _change(metric, baseline, series[start:end], limit):
                alerted.update(range(start, end))
                yield change
                break


def _mean(points: Sequence[Point]) -> Point:
    precision = sum(se**-2 for _, se in points)
    return sum(value * se**-2 for value, se in points) / precision, precision**-0.5


def _change(
    metric: str,
    earlier: Sequence[_Observation[Performance]],
    recent: Sequence[_Observation[PeriodPerformance]],
    limit: float,
) -> tuple[int, Alert] | None:
    """Its sign and its alert. A change must show at the least that hidden counts allow it to be."""
    for verb, sign in (("rose", 1), ("fell", -1)):
        before, before_se = _mean([each.highest if sign > 0 else each.lowest for each in earlier])
        now, now_se = _mean([each.lowest if sign > 0 else each.highest for each in recent])
        if sign * (now - before) > limit * math.hypot(before_se, now_se):
            first, last = recent[0].period, recent[-1].period
            subject = f"{METRICS[metric].label} of {last.model}" + (f" at {last.site}" if last.site else "")
            when = (
                "in earlier periods" if isinstance(earlier[0].period, PeriodPerformance) else "at validation"
            )
            words = (
                f"{subject} {verb} to {_level(metric, now, recent, sign)} {_between(first, last)}, from "
                f"{_level(metric, before, earlier, -sign)} {when}"
            )
            return sign, _alert(metric, first, last, words)
    return None


def _between(first: PeriodPerformance, last: PeriodPerformance) -> str:
    return f"between {first.start} and {last.end - timedelta(days=1)}"


def _alert(metric: str, first: PeriodPerformance, last: PeriodPerformance, words: str) -> Alert:
    sentence = f"{words}: more than sampling error explains."
    return copied(Alert, last, metric=metric, start=first.start, sentence=sentence)


def _level(metric: str, mean: float, periods: Sequence[_Observation[Performance]], sign: int) -> str:
    bound = (
        (" or more" if sign > 0 else " or less")
        if any(each.lowest != each.highest for each in periods)
        else ""
    )
    return f"{scale_of(metric).back(mean):.2f}{bound}"
