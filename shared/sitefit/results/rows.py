"""What is derived for a row of results, in the same way from exact figures and from released ones."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import astuple, replace
from datetime import date
from typing import TypeVar

from sitefit.domain.estimate import Estimate, Pooled, undefined
from sitefit.domain.grouping import grouped_by
from sitefit.domain.metric import metric_keys
from sitefit.protocol.plan import Analysis
from sitefit.results.schema import (
    Comparison,
    Count,
    OperatingPoint,
    Performance,
    PeriodPerformance,
    Results,
    Subgroup,
)
from sitefit.results.sentences import LOCAL_SCALING_NOTE, precision_note
from sitefit.stats.benefit import net_benefit_from_counts, treat_all
from sitefit.stats.discrimination import hanley_mcneil
from sitefit.stats.gaps import gaps
from sitefit.stats.rates import Confusion, wald_rates

Row = TypeVar("Row", bound=Performance)


def unmeasured(reason: str) -> dict[str, Estimate]:
    return dict.fromkeys(metric_keys("core"), undefined(reason))


def completed(row: Row, analysis: Analysis) -> Row:
    """The row with its advice on size, its notes and, under `holdout`, the paper's intervals."""
    if all(each.value is None for each in row.metrics.values()) or row.classes is None:
        return row
    # Repeat visits add little precision, so it is judged in patients.
    events, others = row.classes
    # The paper's intervals cannot allow for weights.
    as_in_the_paper = analysis.protocol == "holdout" and "observed_risk" not in row.metrics
    scaled = (LOCAL_SCALING_NOTE,) if row.scaled_locally and row.method == "as_is" else ()
    return replace(
        row,
        # Results that 0.1.0 kept at a site have the advice, and not the patients from which it came.
        precision=row.precision
        or precision_note(events + others, events, row.metrics, has_visits=bool(row.patients)),
        paper_intervals=_paper_intervals(row) if as_in_the_paper else {},
        notes=tuple(dict.fromkeys((*row.notes, *scaled))),
    )


def _paper_intervals(row: Performance) -> dict[str, Estimate]:
    """A metric that has no value is left as it is shown."""
    area, events, found = row.metrics["auroc"], row.events or 0, {}
    found["auroc"] = area if area.value is None else hanley_mcneil(area.value, events, (row.n or 0) - events)
    if row.confusion:
        tp, fn, tn, fp = (cell if isinstance(cell, int) else 0 for cell in astuple(row.confusion))
        wald = wald_rates(Confusion(tp=tp, fn=fn, tn=tn, fp=fp))
        found |= {key.removesuffix("_wald"): rate for key, rate in wald.items()}
    return {
        key: shown if (shown := row.metrics[key]).value is None else each.released_to(shown.decimals)
        for key, each in found.items()
    }


def with_gaps(groups: Sequence[Subgroup]) -> tuple[Subgroup, ...]:
    """Each group with its gaps from the reference group, if that has patients."""
    references = {each.breakdown: each.metrics for each in groups if each.is_reference}
    return tuple(
        replace(each, gaps=gaps(each.metrics, references[each.breakdown]))
        if each.breakdown in references and not each.is_reference
        else each
        for each in groups
    )


def lone_small_sites(results: Results) -> dict[tuple[str | None, str, str], dict[str, Pooled]]:
    """By site, model and method: what the small sites give together, where that is one site's own figure."""
    small = grouped_by(
        (row for row in results.results if row.is_under_floor and not row.development_site),
        lambda row: (row.model, row.method),
    )
    return {
        (rows[0].site, each.model, each.method): {
            key: one for key, one in each.small_sites.items() if one.value is not None
        }
        for each in results.pooled
        if len(rows := small[each.model, each.method]) == 1
    }


def between_models(pairs: Iterable[Comparison], *, apart: Set[tuple[str | None, str]]) -> list[Comparison]:
    """The comparisons of two models, but for those of a site and a model that are set `apart`."""
    return [
        each
        for each in pairs
        if each.model != each.against_model
        and apart.isdisjoint({(each.site, each.model), (each.site, each.against_model)})
    ]


def during(
    rows: Iterable[Performance], start: date, end: date, no_outcome: Count | None
) -> tuple[PeriodPerformance, ...]:
    return tuple(PeriodPerformance(**vars(row), start=start, end=end, no_outcome=no_outcome) for row in rows)


def operating_point(threshold: float, table: Confusion, *, is_risk: bool = True) -> OperatingPoint:
    events = table.tp + table.fn
    return OperatingPoint(
        threshold=threshold,
        sensitivity=table.tp / events,
        specificity=table.tn / (table.n - events),
        net_benefit=net_benefit_from_counts(table, threshold).value if is_risk else None,
        treat_all=treat_all(events / table.n, threshold) if is_risk else None,
        missed_per_1000=1000 * table.fn / table.n,
        false_alarms_per_1000=1000 * table.fp / table.n,
    )
