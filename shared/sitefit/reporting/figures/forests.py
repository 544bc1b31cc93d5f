"""The rows of a forest plot, for sites and for clusters alike."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sitefit.domain.estimate import Estimate, Pooled
from sitefit.domain.metric import Metric
from sitefit.reporting.cells import is_given, value_of
from sitefit.reporting.charts.axis import Axis
from sitefit.reporting.charts.forest import MOST_LABELLED, Forest, Row, single
from sitefit.reporting.charts.legend import Legend


def forest(
    rows: Sequence[Row], metric: Metric, noun: str = "Site", legend: Legend = (), *, figures: bool = True
) -> Forest:
    axis = Axis.of_metric(metric, (estimate for row in rows for estimate, _ in row.estimates))
    return Forest(tuple(rows), axis, metric.target, legend, noun, figures)


def row(
    label: str, estimate: Estimate, about: Mapping[str, str] | None = None, *, chosen: bool = False
) -> Row:
    return Row(label, single(estimate), about=tuple((about or {}).items()), chosen=chosen)


def members(rows: Sequence[Row], noun: str) -> list[Row]:
    """From the highest estimate to the lowest. Too many to name are drawn as a crowd."""
    if len(rows) <= MOST_LABELLED:
        return sorted(rows, key=_rank)
    drawn = sum(each.is_drawn for each in rows)
    return [Row(f"{drawn} of {len(rows)} {noun}s, named in the table", role="heading"), *crowd(rows)]


def crowd(rows: Sequence[Row]) -> list[Row]:
    """The chosen row keeps its name and its room."""
    return [each if each.chosen else replace(each, role="crowd") for each in sorted(rows, key=_rank)]


def summary(pooled: Estimate | None, noun: str) -> list[Row]:
    if not isinstance(pooled, Pooled) or not is_given(pooled):
        return []
    label = f"Pooled, {pooled.sites} {noun}s" if pooled.sites else "Pooled"
    rows = [Row(label, single(pooled), "pooled")]
    if expected := pooled.prediction:
        rows.append(Row(f"A new {noun}", single(expected), "prediction"))
    return rows


def described(chart: Forest, metric: Metric) -> str:
    """What the plot shows, for someone who cannot see it."""
    own = [each for each in chart.rows if each.role in ("plain", "crowd")]
    known = [estimate for each in own for estimate, _ in each.estimates if estimate.value is not None]
    if not known:
        return f"No estimate of {metric.label} can be given."
    low, high = (
        value_of(end(known, key=lambda each: each.value or 0), metric.decimals) for end in (min, max)
    )
    named = (
        each
        for each in chart.rows
        if chart.figures and (each.chosen or each.role in ("pooled", "prediction"))
    )
    return " ".join(
        [
            f"{metric.label} runs from {low} to {high}.",
            *(f"{each.label}: {chart.text(each)}." for each in named),
        ]
    )


def reading(rows: Sequence[Row], metric: Metric) -> str:
    """It names only the kinds of mark that the plot has."""
    roles, estimates = {each.role for each in rows}, [each for one in rows for each, _ in one.estimates]
    ranges = [
        each for one in rows if one.role != "prediction" for each, _ in one.estimates if each.value is None
    ]
    parts = {
        "Lines are 95% intervals": True,
        "the diamond is the pooled estimate": "pooled" in roles,
        "the dashed bar is where a new one should fall": "prediction" in roles,
        "a pale bar is a range in place of a hidden figure": any(each.low is not None for each in ranges),
        "a hollow mark is fixed by the method itself": "crowd" not in roles
        and any(each.by_construction for each in estimates),
    }
    return f"{'; '.join(words for words, has in parts.items() if has)}. {metric.meaning}"


def _rank(row: Row) -> tuple[bool, bool, float]:
    [(estimate, _)] = row.estimates
    return estimate.value is None, estimate.low is None, -(estimate.value or 0)
