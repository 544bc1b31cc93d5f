"""What `sitefit monitor` prints, and its page of trends."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sitefit.domain.metric import metric_keys
from sitefit.reporting.cells import cells, table
from sitefit.reporting.charts.axis import Axis
from sitefit.reporting.charts.legend import ALERT, LOOKS
from sitefit.reporting.charts.plot import Plot, Point, Series
from sitefit.reporting.document import Bullets, Document, Facts, Figure, Gallery, Section, Table
from sitefit.reporting.evaluation import EXACT
from sitefit.reporting.figures.trends import middle, span, time_axis, trend
from sitefit.reporting.view import View
from sitefit.results.monitored import Monitored
from sitefit.results.schema import Results

# Beyond this many inputs, only those with an alert are drawn.
MOST_DRAWN = 12


def monitoring_summary(found: Monitored) -> Document:
    alerts = Bullets(tuple(each.sentence for each in found.alerts))
    return Document(
        title=f"Monitoring of {found.model}",
        opening=(Facts.of({"Compared with": found.baseline}),),
        sections=(Section.of("Alerts", alerts or "None."), Section.of("Periods", _periods(found))),
        simulated=_as_results(found).simulated_at(),
    )


def monitoring_report(found: Monitored) -> Document:
    summary = monitoring_summary(found)
    view = View(_as_results(found), found.model)
    measured = (key for key in metric_keys("watched") if any(p.metrics[key].value for p in found.periods))
    sections = (
        Section.of("Performance", Gallery.of(trend(view, key) for key in measured)),
        Section.of("Inputs and flags", Gallery.of(_input_trends(found, view))),
        Section.of("Notes", Bullets(found.notes)),
    )
    return replace(
        summary, opening=(EXACT, *summary.opening), sections=summary.sections + sections
    ).numbered()


def _as_results(found: Monitored) -> Results:
    return Results(
        periods=found.periods,
        alerts=found.alerts,
        validations=(found.validation,) if found.validation else (),
        simulated=found.simulated,
    )


def _periods(found: Monitored) -> Table:
    watched = metric_keys("watched")
    rows = [
        {"Period": span(each) + ("" if each.outcomes_are_in or not each.n else " (open)")}
        | {"Rows": f"{each.rows:,}", "Flagged": f"{each.flag_rate:.1%}"}
        | ({"Events": f"{each.events:,}"} | cells(each.metrics, watched) if each.n else {})
        for each in found.periods
    ]
    if made := found.validation:
        counts = {
            "Period": "Validation",
            "Rows": f"{made.n:,}",
            "Flagged": f"{found.baseline_flag_rate:.1%}",
            "Events": f"{made.events:,}",
        }
        rows.insert(0, counts | cells(made.metrics, watched))
    is_open = any(each.n and not each.outcomes_are_in for each in found.periods)
    return table("Each period, with 95% intervals", rows, "An open period still lacks outcomes." * is_open)


def _input_trends(found: Monitored, view: View) -> Iterator[Figure]:
    periods = found.periods

    def chart(key: str, title: str, metric: str, name: str | None, values: Sequence[float | None]) -> Figure:
        points = {
            each.end: Point(middle(each), value, about=(("Period", span(each)),))
            for each, value in zip(periods, values, strict=True)
        }
        raised = [each.end for each in found.alerts if (each.metric, each.input) == (metric, name)]
        marks = tuple(points[each.end] for each in periods if any(each.start < x <= each.end for x in raised))
        lines = (
            Series("", tuple(points.values()), LOOKS[0]),
            Series("Alert", marks, ALERT, joined=False, overlay=True),
        )
        y = Axis.fitting(title, values)
        return view.figure(
            key,
            title,
            Plot(lines if marks else lines[:1], time_axis(periods), y),
            reading="Each point is a period. A cross marks the one in which an alert began.",
            shows=f"{title} over {len(points)} periods. Alerts raised: {len(raised)}.",
        )

    flagged = [100 * each.flag_rate for each in periods]
    yield chart("flag-rate", "Rows flagged (%)", "flag_rate", None, flagged)
    names, alerted = list(periods[0].missing), {each.input for each in found.alerts}
    for place, name in enumerate(names):
        if len(names) > MOST_DRAWN and name not in alerted:
            continue
        if any(name in each.medians for each in periods):
            medians = [each.medians.get(name) for each in periods]
            yield chart(f"median-{place}", f"Median {name}", "distribution", name, medians)
        if any(missing := [100 * each.missing[name] for each in periods]):
            yield chart(f"missing-{place}", f"Missing {name} (%)", "missing", name, missing)
