"""Results that are best read as tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from sitefit.domain.estimate import Estimate
from sitefit.domain.grouping import collected, grouped_by
from sitefit.domain.method import METHODS
from sitefit.domain.metric import METRICS, metric_keys
from sitefit.reporting.cells import (
    NO_ESTIMATE,
    badge,
    cells,
    counted,
    figure_of,
    is_given,
    site_cell,
    table,
    value_of,
)
from sitefit.reporting.document import Naming, Table
from sitefit.reporting.figures.pooled import differences
from sitefit.reporting.view import View
from sitefit.results.schema import Performance, PooledPerformance
from sitefit.results.sentences import VARIANTS
from sitefit.wording import capitalised

HEADLINE = metric_keys("headline")
_CONSEQUENCES = metric_keys("consequence")
_CALIBRATION = metric_keys("core", "risks")
_DISCRIMINATION = [key for key in metric_keys("core") if key not in (*_CALIBRATION, *_CONSEQUENCES)]
# These have no place in a report, but a command that prints every table must have them.
_OTHERS = [
    key
    for key, metric in METRICS.items()
    if metric.basis != "case_mix" and {"core", "consequence", "timed", "episodic"}.isdisjoint(metric.traits)
]
_CASE_MIX = [key for key, metric in METRICS.items() if metric.basis == "case_mix" and not metric.traits]


def verdicts(view: View) -> Table:
    rows = (
        site_cell(each.site) | {"Verdict": badge(each), "Why": _as_sentence(each.reason or each.sentence)}
        for each in view.verdicts
    )
    return table(f"The least that must change: {view.model}", rows)


def verdicts_by_model(view: View) -> Table:
    if len(view.models) < 2 or view.is_local or view.site:
        return table("", ())
    rows: dict[str | None, dict[str, str]] = {}
    for each in view.results.verdicts:
        rows.setdefault(each.site, site_cell(each.site) | dict.fromkeys(view.models, "–"))[each.model] = (
            badge(each)
        )
    return table("Each site's verdict on each model", rows.values())


def place(view: View) -> Table:
    """The chosen site's figures beside those of the other external sites."""
    own = view.of_method(view.results.results) if view.site else []
    others = [
        each
        for each in view.everywhere.of_method(view.results.results)
        if each.site != view.site and not view.is_apart(each)
    ]

    def row(result: Performance, key: str) -> dict[str, str]:
        metric, here = METRICS[key], result.metrics[key]
        known = [found for each in others if (found := _ends(each.metrics.get(key, NO_ESTIMATE)))]
        ordered = sorted(chain(*known), key=lambda each: each.value or 0)
        ends = (value_of(each, metric.decimals) for each in (*ordered[:1], *ordered[-1:]))
        spans = [(low.value or 0, high.value or 0) for low, high in known]
        is_placed = known and _is_measured(here) and not view.is_apart(result)
        return {
            "Metric": metric.label,
            "Here": figure_of(here, metric.decimals),
            "Place": _place(here.value or 0, spans) if is_placed else "–",
            "The other sites": " to ".join(dict.fromkeys(ends)) or "–",
            "Pooled": figure_of(view.pooled(view.method).get(key), metric.decimals),
        }

    keys = (*metric_keys("pooled"), *metric_keys("timed"))
    rows = (row(each, key) for each in own if others for key in keys if key in each.metrics)
    note = (
        "A place is no league table: intervals overlap, patients differ, and for O/E and the slope the best "
        "value is 1."
    )
    return replace(table(f"Beside the other sites: {view.subject}", rows, note), look="stacked")


def performance(view: View) -> Iterator[Table]:
    """Each site under the chosen method or, at one site, each method."""
    others, view = _OTHERS if view.tabular else [], _every_method_at_one_site(view)
    rows = [(view.label(each), each) for each in view.of_method(view.results.results)]
    yield table(
        f"Discrimination, with 95% intervals: {view.subject}",
        (label | view.sizes(each) | cells(each.metrics, _DISCRIMINATION) for label, each in rows),
    )
    yield table(
        f"Calibration: {view.subject}", (label | cells(each.metrics, _CALIBRATION) for label, each in rows)
    )
    yield table(
        f"At the threshold: {view.subject}",
        (label | _threshold(each) | cells(each.metrics, _CONSEQUENCES) for label, each in rows),
    )
    if keys := [key for key in others if any(key in each.metrics for _, each in rows)]:
        yield table(
            f"Other metrics: {view.subject}", (label | cells(each.metrics, keys) for label, each in rows)
        )
    yield table(
        f"Net benefit at the clinical thresholds: {view.subject}",
        (
            label
            | {"Threshold": f"{at.threshold:g}", "Net benefit": figure_of(at.net_benefit, 3)}
            | {"Treating all": f"{at.treat_all:z.3f}".replace("-", "−")}
            for label, each in rows
            for at in each.benefits
        ),
        "Treating no one has a net benefit of 0.",
    )
    yield table(
        f"With the intervals of Yang et al. (Hanley–McNeil and Wald): {view.subject}",
        (
            label | cells(each.paper_intervals, each.paper_intervals)
            for label, each in rows
            if each.paper_intervals
        ),
    )


def at_the_horizon(view: View) -> Table:
    """What only a time to an event, or a weighted sample, has."""
    view, keys = _every_method_at_one_site(view), metric_keys("timed")
    rows = [
        view.label(each)
        | {"Lost to follow-up": "–" if each.lost is None else counted(each.lost)}
        | cells(each.metrics, keys)
        for each in view.of_method(view.results.results)
        if "observed_risk" in each.metrics
    ]
    horizon = view.results.horizon
    return table(
        f"{f'By {horizon}' if horizon else 'With sampling weights'}: {view.subject}",
        [*rows, *_pooled_rows(view, view.results.pooled, keys)] if rows else [],
        "Harrell's C and the Cox slope are not given under competing events." if horizon else "",
    )


def by_episode(view: View) -> Table:
    """What only a repeated score has."""
    view = _every_method_at_one_site(view)
    results = view.of_method(view.results.results)
    keys = [key for key in metric_keys("episodic") if any(key in each.metrics for each in results)]
    rows = [
        view.label(each)
        | {"Episodes": counted(each.n), "With the event": counted(each.events)}
        | cells(each.metrics, keys)
        for each in results
    ]
    pooled = _pooled_rows(
        view, view.results.pooled, [key for key in keys if METRICS[key].basis == "threshold"]
    )
    return table(
        f"By episode: {view.subject}",
        [*rows, *pooled] if keys else [],
        " ".join(METRICS[key].meaning for key in ("alert_rate", "lead_time"))
        + " A site gives each only if enough patients share in it." * (not view.is_local),
    )


def case_mix(view: View) -> Table:
    rows = (
        site_cell(each.site, developed=each.development_site) | cells(each.metrics, _CASE_MIX)
        for each in view.of_model(view.results.results)
        if each.method == "as_is"
    )
    return table(
        f"Case mix: {view.model}{view.place}", rows, "Model-based AUROC is what right risks would give."
    )


def headline(view: View) -> Table:
    rows = [
        view.label(each) | _threshold(each) | cells(each.metrics, HEADLINE)
        for each in view.of_method(view.results.results)
    ]
    return table(
        f"Performance at each site: {view.subject}", [*rows, *_pooled_rows(view, view.results.pooled)]
    )


def comparisons(view: View) -> Table:
    """A tabular view is one of a series, so it leaves a comparison of two models to the first of them."""
    pairs = (
        each
        for each in view.here(view.results.comparisons)
        if each.differences
        and (view.model == each.model or (view.model == each.against_model and not view.tabular))
    )
    return differences(view, f"Paired differences on the same patients: {view.model}{view.place}", pairs)


def source_means(view: View) -> Table:
    rows = (
        site_cell(each.site)
        | {"Method": METHODS[each.method].label, "Models": str(each.models)}
        | cells(each.metrics, each.metrics)
        for each in view.here(view.results.source_means)
    )
    return table("Mean over source models, with the range of their intervals", rows)


def sensitivity_analyses(view: View) -> Iterator[Table]:
    for analysis in view.results.sensitivity_analyses:
        # Multiple imputation repeats as_is alone, whatever method is chosen.
        shown = view if view.of_method(analysis.results) else replace(view, method="as_is")
        shown = _every_method_at_one_site(shown)
        rows = [
            shown.label(each) | view.sizes(each) | cells(each.metrics, HEADLINE)
            for each in shown.of_method(analysis.results)
        ]
        title = f"{VARIANTS[analysis.variant]} ({analysis.outcome}): {shown.subject}"
        yield table(title, [*rows, *_pooled_rows(shown, analysis.pooled)])


def _absences(rows: Sequence[Performance]) -> Iterator[str]:
    """Each reason why a site lacks a figure, with the methods that it holds for unless that is all."""
    methods: dict[str, dict[str, None]] = {}
    for row in rows:
        for found in (row.metrics.get(key, NO_ESTIMATE) for key in HEADLINE):
            if found.value is None and found.reason:
                methods.setdefault(f"{found.reason.rstrip('.')}.", {})[METHODS[row.method].label] = None
    for reason, labels in methods.items():
        yield _as_sentence(reason) if len(labels) == len(rows) else f"{', '.join(labels)}: {reason}"


def notes(view: View) -> tuple[str, ...]:
    """Why figures are absent, and what else a reader must know. Sites with the same note share a line."""
    said = []
    for site, rows in grouped_by(view.of_model(view.results.results), lambda row: row.site).items():
        own = (note.replace(f" at {site} ", " ") for row in rows for note in row.notes)
        said += [(note, site or "") for note in (*_absences(rows), *own)]
    said += [(stamp, flow.site or "") for flow in view.here(view.results.flow) for stamp in flow.stamps]
    return tuple(
        Naming.of(f"{note} ({_at(view, sites)})", *sites) if any(sites) and not view.site else note
        for note, sites in collected(said).items()
    )


def sample_sizes(view: View) -> tuple[str, ...]:
    """Whether each site has the events that precise estimates need."""
    advice: dict[str | None, str] = {}
    for each in view.of_method(view.results.results):
        if each.precision:
            advice.setdefault(each.site, each.precision)
    return tuple(Naming.of(f"{site}: {words}", site) if site else words for site, words in advice.items())


def _is_measured(estimate: Estimate) -> bool:
    return estimate.value is not None and not estimate.by_construction


def _ends(estimate: Estimate) -> tuple[Estimate, Estimate] | None:
    """The lowest and highest that a figure can be. They differ where a hidden count leaves only a range."""
    if estimate.by_construction or not is_given(estimate):
        return None
    if estimate.value is not None:
        return estimate, estimate
    return replace(estimate, value=estimate.low), replace(estimate, value=estimate.high)


def _place(value: float, others: Sequence[tuple[float, float]]) -> str:
    """Each of the `others` is the lowest and highest that a site's figure can be."""
    best, worst = (1 + sum(each > value for each in ends) for ends in zip(*others, strict=True))
    if best != worst:
        return f"{_ordinal(best)} to {_ordinal(worst)} highest of {len(others) + 1}"
    is_lowest = all(value <= low for low, _ in others)
    words = "highest" if best == 1 else "lowest" if is_lowest else f"{_ordinal(best)} highest"
    return f"{'equal ' * ((value, value) in others)}{words} of {len(others) + 1}"


def _ordinal(rank: int) -> str:
    ending = "th" if rank % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    return f"{rank}{ending}"


def _every_method_at_one_site(view: View) -> View:
    return replace(view, tabular=True) if view.is_local or view.site else view


def _pooled_rows(
    view: View, pooled: Iterable[PooledPerformance], keys: Sequence[str] = HEADLINE
) -> Iterator[dict[str, str]]:
    for each in view.of_method(pooled):
        if any(map(is_given, each.metrics.values())):
            yield {"Site": "Pooled"} | view.method_cell(each.method) | cells(each.metrics, keys)


def _as_sentence(words: str) -> str:
    return f"{capitalised(words).rstrip('.')}."


def _at(view: View, sites: Sequence[str]) -> str:
    return "Every site." if len(sites) == len(view.sites) - 1 > 1 else f"At {', '.join(sites)}."


def _threshold(result: Performance) -> dict[str, str]:
    return {"Threshold": "–" if result.threshold is None else f"{result.threshold:.3g}"}
