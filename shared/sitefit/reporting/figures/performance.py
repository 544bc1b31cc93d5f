"""How a model does: at each site, under each method, and beside the other models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sitefit.domain.estimate import Estimate
from sitefit.domain.grouping import grouped_by
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.metric import METRICS
from sitefit.reporting.cells import NO_ESTIMATE, UNDER_FLOOR, figure_of, site_cell
from sitefit.reporting.charts.forest import MOST_LABELLED, Row
from sitefit.reporting.charts.grid import Cell, Grid
from sitefit.reporting.charts.legend import METHOD_LOOKS
from sitefit.reporting.document import Figure, Naming
from sitefit.reporting.figures import forests
from sitefit.reporting.view import View
from sitefit.results.schema import Performance

MOST_COMPARED = 8

# A row's label, the cells that name it in a table, and its estimate under each method.
Line = tuple[str, Mapping[str, str], Mapping[MethodKey, Estimate]]


def site_forest(view: View, key: str) -> Figure | None:
    """Every site, with the chosen one marked."""
    whole, metric = view.everywhere, METRICS[key]
    results = whole.of_method(view.results.results)
    if view.is_local or not view.here(results):
        return None

    def row(each: Performance) -> Row:
        about = site_cell(each.site, developed=each in apart) | view.sizes(each)
        return forests.row(str(each.site), _estimate(each, key), about, chosen=each.site == view.site)

    apart = [each for each in results if view.is_apart(each)]
    small = [each for each in results if each.is_under_floor and each not in apart]
    rows = forests.members(
        [row(each) for each in results if not (each.is_under_floor or each in apart)], "site"
    )
    if small:
        name, together = view.small_sites(small)
        sites = [each.site for each in small]
        about = {"Site": Naming.of(name, *sites)}
        rows.append(forests.row(name, together.get(key, NO_ESTIMATE), about, chosen=view.site in sites))
    rows += forests.summary(view.pooled(view.method).get(key), "site")
    if apart:
        rows.append(Row("Developed here, so not pooled", role="heading"))
        rows += forests.members([replace(row(each), role="apart") for each in apart], "development site")
    chart = forests.forest(rows, metric)
    return whole.figure(
        f"forest-{key}",
        f"{metric.label} at each site{_marked(view)}: {whole.subject}",
        chart,
        reading=forests.reading(rows, metric) + f" {UNDER_FLOOR}" * bool(small),
        shows=f"Forest plot. {forests.described(chart, metric)}",
        metric=key,
    )


def method_comparison(view: View, key: str) -> Figure | None:
    """A few sites each have a row. More are drawn as a crowd under each method."""
    if len(view.methods) < 2:
        return None
    sites = grouped_by(view.of_model(view.results.results), lambda each: each.site)
    lines: list[Line] = [
        (
            (site or "") + " †" * own[0].development_site,
            site_cell(site, developed=own[0].development_site),
            {each.method: _estimate(each, key) for each in own},
        )
        for site, own in sites.items()
    ]
    pooled = {each.method: each.metrics.get(key, NO_ESTIMATE) for each in view.of_model(view.results.pooled)}
    if len(sites) > 1 and any(each.value is not None for each in pooled.values()):
        lines.append(("Pooled", {}, pooled))
    title = f"{METRICS[key].label} under each method: {view.model}{view.place}"
    return _by_method(view, f"methods-{key}", title, key, lines)


def source_mean_comparison(view: View, key: str) -> Figure | None:
    """Figure 2 of Yang et al.: at each site, each method's mean over the models from other sites."""
    sites: dict[str | None, dict[MethodKey, Estimate]] = {}
    for each in view.here(view.results.source_means):
        if key in each.metrics:
            sites.setdefault(each.site, {})[each.method] = each.metrics[key]
    if not sites:
        return None
    title = f"{METRICS[key].label} under each method{view.place}: the mean over source models"
    lines = [(site or "", site_cell(site), estimates) for site, estimates in sites.items()]
    reading = "Lines run from the models' lowest 95% limit to their highest."
    return _by_method(view, f"source-means-{key}", title, key, lines, reading)


def model_matrix(view: View) -> Figure | None:
    if len(view.models) < 2 or view.is_local:
        return None
    metric, sites = METRICS[view.metric], list(filter(None, view.sites))
    found = {
        (each.site, each.model): Cell(_estimate(each, view.metric), each.development_site)
        for each in view.results.results
        if each.method == view.method
    }
    grid: list[tuple[str, tuple[Cell, ...]]] = [
        (Naming.of(site, site), tuple(found.get((site, model), Cell(None)) for model in view.models))
        for site in sites
    ]
    if len(grid) > MOST_LABELLED:
        values = {site: [each.estimate.value for each in line if each.estimate] for site, line in grid}
        grid.sort(key=lambda line: -sum(map(metric.merit, filter(None, values[line[0]]))))
    pooled = {model: view.pooled(view.method, model).get(view.metric, NO_ESTIMATE) for model in view.models}
    return view.everywhere.figure(
        "matrix",
        f"{metric.label} of each model at each site, {METHODS[view.method].label.lower()}{_marked(view)}",
        Grid(metric, tuple(view.models), (*grid, ("Pooled", tuple(map(Cell, pooled.values())))), view.site),
        reading="Each row is a site and each column a model. Darker is better; a white cell has no estimate."
        + " A dashed outline marks where a model was developed." * any(each.apart for each in found.values()),
        shows=f"Grid of {len(view.models)} models by {len(sites)} sites. Pooled {metric.label}: "
        + "; ".join(f"{model} {figure_of(each, metric.decimals)}" for model, each in pooled.items()),
        metric=view.metric,
    )


def _marked(view: View) -> str:
    return f", with {view.site} marked" if view.site else ""


def _by_method(
    view: View, name: str, title: str, key: str, lines: Sequence[Line], reading: str = ""
) -> Figure:
    metric, note = METRICS[key], ""
    methods = [method for method in METHODS if any(method in each for *_, each in lines)]
    if len(lines) == 1:
        rows = [Row(METHODS[each].label, ((lines[0][2][each], METHOD_LOOKS[each]),)) for each in methods]
        chart = forests.forest(rows, metric, "Method", figures=False)
    elif sum(bool(about) for _, about, _ in lines) > MOST_COMPARED:
        chart = forests.forest(list(_crowds(lines, methods)), metric, figures=False)
        note = " Each thin line is a site."
    else:
        rows = [
            Row(
                label,
                tuple((estimates.get(each, NO_ESTIMATE), METHOD_LOOKS[each]) for each in methods),
                about=tuple(about.items()),
            )
            for label, about, estimates in lines
        ]
        legend = tuple((METHODS[each].label, METHOD_LOOKS[each]) for each in methods)
        chart = forests.forest(rows, metric, legend=legend, figures=False)
        note = " † Developed here." * any(label.endswith(" †") for label, *_ in lines)
    return view.figure(
        name,
        title,
        chart,
        reading=(reading or forests.reading(chart.rows, metric)) + note,
        shows=f"Dot plot of {len(methods)} methods. {forests.described(chart, metric)}",
        metric=key,
    )


def _crowds(lines: Sequence[Line], methods: Sequence[MethodKey]) -> Iterator[Row]:
    for method in methods:
        name, own = METHODS[method].label, [each for each in lines if method in each[2]]
        fixed = any(estimates[method].by_construction for *_, estimates in own)
        yield Row(f"{name} (fixed by the method)" if fixed else name, role="heading")
        yield from forests.crowd(
            [
                forests.row(label, found[method], {**about, "Method": name})
                for label, about, found in own
                if about
            ]
        )
        for label, about, found in own:
            if not about and found[method].value is not None:
                yield replace(forests.row(label, found[method], {"Method": name}), role="pooled")


def _estimate(result: Performance, key: str) -> Estimate:
    return result.metrics.get(key, NO_ESTIMATE)
