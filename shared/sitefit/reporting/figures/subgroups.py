"""Performance within subgroups, and the gaps between them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sitefit.domain.grouping import grouped_by
from sitefit.domain.metric import METRICS, metric_keys
from sitefit.reporting.cells import NO_ESTIMATE, cells, changes, table
from sitefit.reporting.charts.forest import MOST_LABELLED, Row
from sitefit.reporting.document import Figure, Table
from sitefit.reporting.figures import forests
from sitefit.reporting.view import View
from sitefit.results.schema import Subgroup

_GAPS = metric_keys("fairness")


def by_group(view: View) -> Iterator[Figure | Table | str]:
    groups, metric = view.of_method(view.results.subgroups), METRICS[view.metric]
    if not groups and any(each.model == view.model for each in view.results.subgroups):
        yield f"No subgroups were released for {view.subject}."
    for number, (grouping, within) in enumerate(grouped_by(groups, lambda each: each.grouping).items(), 1):
        if view.tabular:
            listed = (_listed(view, each) for each in within)
            yield table(f"Subgroups by {grouping}: {view.subject}", listed, _remarks(view, within))
            continue
        noun = "Site" if len({each.site for each in within}) > 1 else "Group"
        chart = forests.forest(list(_rows(view, within)), metric, noun)
        figure = view.figure(
            f"subgroups-{number}",
            f"{metric.label} by {grouping}: {view.subject}",
            chart,
            reading=forests.reading(chart.rows, metric) + _remarks(view, within),
            shows=f"Forest plot by {grouping}. {forests.described(chart, metric)}",
            metric=view.metric,
        )
        yield replace(figure, printed_with_table=True)


def gaps(view: View) -> Iterator[Table]:
    """Pooled, unless one site is chosen. Each site's are shown if none is pooled, and in a tabular view."""
    pooled = table(
        f"Gaps between groups, pooled over sites: {view.subject}",
        (
            view.method_cell(each.method)
            | {"Group": f"{each.grouping}: {each.level} minus {each.reference}"}
            | changes(each.gaps, _GAPS, 2)
            for each in view.of_method(view.results.pooled_gaps)
        ),
    )
    if view.tabular or not pooled:
        groups = view.of_method(view.results.subgroups)
        rows = (_named(view, each) | changes(each.gaps, _GAPS, 2) for each in groups if each.gaps)
        yield table(f"Gaps from the reference group: {view.subject}", rows)
    yield pooled


def _named(view: View, group: Subgroup) -> dict[str, str]:
    return view.label(group) | {"Group": f"{group.grouping}: {group.label}"}


def _listed(view: View, group: Subgroup) -> dict[str, str]:
    keys = dict.fromkeys([view.metric, *metric_keys("headline")])
    return _named(view, group) | view.sizes(group) | cells(group.metrics, keys)


def _remarks(view: View, groups: Sequence[Subgroup]) -> str:
    sites = {each.site for each in groups}
    remarks = {
        " Groups joined by + were too small to release apart.": any(" + " in each.label for each in groups),
        " † Developed here.": len(sites) > 1
        and not view.tabular
        and any(each.development_site for each in groups),
        view.coverage(sites, "groups"): True,
    }
    return "".join(words for words, applies in remarks.items() if applies)


def _rows(view: View, groups: Sequence[Subgroup]) -> Iterator[Row]:
    is_one_site = len({each.site for each in groups}) == 1
    by_level: dict[str, list[Row]] = {}
    for each in groups:
        label = each.label if is_one_site else f"{each.site}{' †' * each.development_site}"
        row = forests.row(label, each.metrics.get(view.metric, NO_ESTIMATE), _listed(view, each))
        by_level.setdefault(each.label, []).append(row)
    for level, rows in by_level.items():
        if not is_one_site:
            yield Row(level, role="heading")
        yield from forests.crowd(rows) if len(groups) > MOST_LABELLED else rows
