"""Performance over calendar time, and against the number of local events."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from sitefit.domain.method import METHODS
from sitefit.domain.metric import METRICS, Metric, metric_keys
from sitefit.reporting.cells import (
    NO_ESTIMATE,
    cells,
    counted,
    site_cell,
    table,
    value_of,
)
from sitefit.reporting.charts.axis import Axis, instant
from sitefit.reporting.charts.legend import ALERT, GUIDE, LOOKS, METHOD_LOOKS, site_looks
from sitefit.reporting.charts.plot import Plot, Point, Series
from sitefit.reporting.document import Figure, Table
from sitefit.reporting.view import View
from sitefit.results.schema import PeriodPerformance


def periods_table(view: View) -> Iterator[Table]:
    """Each period's patients and, in a view with no charts, its figures."""
    periods = view.of_method(view.results.periods)
    rows = [(view.label(each) | {"Period": span(each)}, each) for each in periods]
    yield table(
        f"The patients of each period: {view.subject}",
        (label | view.sizes(each) | {"No outcome": counted(each.no_outcome)} for label, each in rows),
        "Rows with no outcome are left out. Where they are many, the period's figures may be biased.",
    )
    if view.tabular:
        figures = (label | cells(each.metrics, metric_keys("headline")) for label, each in rows)
        yield table(f"Performance in each period: {view.subject}", figures)


def learning_table(view: View) -> Table:
    rows = (
        {"Method": METHODS[each.method].label, "Local events": f"{each.events:,}"}
        | cells(each.metrics, metric_keys("core"))
        for each in view.of_model(view.results.learning_curve)
    )
    return table(f"The mean on unseen patients, with the lowest and highest of the draws: {view.model}", rows)


def trend(view: View, key: str) -> Figure | None:
    periods, metric = view.of_method(view.results.periods), METRICS[key]
    if not periods:
        return None
    raised = {(each.site, each.end) for each in view.of_method(view.results.alerts) if each.metric == key}
    by_site: dict[str | None, list[Point]] = {}
    alerts = []
    for each in periods:
        is_raised = (each.site, each.end) in raised
        about = {"Period": span(each), "Events": counted(each.events), "Alert": "yes" if is_raised else "no"}
        point = Point.of(middle(each), each.metrics.get(key, NO_ESTIMATE), about)
        by_site.setdefault(each.site, []).append(point)
        alerts += [Point(point.x, point.y)] * is_raised
    looks = site_looks([site or "" for site in by_site])
    series = [
        Series(name, tuple(points), look, marked=look.shape is not None, about=tuple(site_cell(site).items()))
        for (name, look), (site, points) in zip(looks, by_site.items(), strict=True)
    ]
    if alerts:
        series.append(Series("Alert", tuple(alerts), ALERT, joined=False, overlay=True))
    x = time_axis(periods)
    baselines = [row.metrics.get(key, NO_ESTIMATE) for row in view.of_method(view.results.validations)]
    if len(by_site) == len(baselines) == 1 and (level := baselines[0].value) is not None:
        name = f"Validation, {value_of(baselines[0], metric.decimals)}"
        line = Point(x.low, level), Point(x.high, level)
        series.append(Series(name, line, LOOKS[1], marked=False, overlay=True))
    return view.figure(
        f"trend-{key}",
        f"{metric.label} over time: {view.subject}",
        Plot(
            (*_ideal(metric, x), *series),
            x,
            Axis.of_metric(metric, [*baselines, *(each.metrics.get(key, NO_ESTIMATE) for each in periods)]),
        ),
        reading="Each point is a period, with its 95% interval. A cross marks drift beyond sampling error.",
        shows=f"Trend of {metric.label} over {len(periods)} site periods. Alerts raised: {len(alerts)}.",
        metric=key,
    )


def learning_curve(view: View, key: str) -> Figure | None:
    points = [each for each in view.of_model(view.results.learning_curve) if key in each.metrics]
    if not points:
        return None
    metric = METRICS[key]
    series = []
    for method, each in METHODS.items():
        if drawn := tuple(Point.of(at.events, at.metrics[key]) for at in points if at.method == method):
            series.append(Series(each.label, drawn, METHOD_LOOKS[method], about=(("Method", each.label),)))
    events = [each.events for each in points]
    x = Axis.fitting("Local events used for fitting", events, scale="log", format=",d")
    return view.figure(
        f"learning-{key}",
        f"{metric.label} against local events: {view.model}",
        Plot(
            (*_ideal(metric, x), *series), x, Axis.of_metric(metric, (each.metrics[key] for each in points))
        ),
        reading=(
            "Points are means on unseen patients, and lines span the draws. Where they level off, more "
            "data add little."
        ),
        shows=(
            f"Learning curves of {metric.label} for {len(series)} methods, from {min(events)} to "
            f"{max(events)} events."
        ),
    )


def span(period: PeriodPerformance) -> str:
    return f"{period.start} to {period.end - timedelta(days=1)}"


def middle(period: PeriodPerformance) -> float:
    return (instant(period.start) + instant(period.end)) / 2


def time_axis(periods: Sequence[PeriodPerformance]) -> Axis:
    first, last = min(each.start for each in periods), max(each.end for each in periods)
    return Axis("Period", instant(first), instant(last - timedelta(days=1)), "utc")


def _ideal(metric: Metric, x: Axis) -> Sequence[Series]:
    if metric.target is None:
        return ()
    return (Series("", (Point(x.low, metric.target), Point(x.high, metric.target)), GUIDE),)
