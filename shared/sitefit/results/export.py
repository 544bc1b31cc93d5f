"""Results for other tools: filtered, as JSON, and as tidy rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from itertools import chain
from typing import Any, cast

from pydantic import TypeAdapter

from sitefit.domain.estimate import Difference, Estimate, Pooled
from sitefit.results.schema import (
    Comparison,
    Performance,
    PeriodPerformance,
    PooledComparison,
    PooledPerformance,
    Results,
    Subgroup,
)
from sitefit.wording import as_csv

Row = dict[str, str | float | bool | None]

_ESTIMATE = ("value", "low", "high", "se", "reason", "by_construction")
_POOLED = ("prediction_low", "prediction_high", "tau2", "i2", "sites", "sites_missing", "note")
PLACE_COLUMNS = ("analysis", "outcome", "grouping", "level", "against", "threshold", "start", "end")
_PRECISION = ("decimals", "sites_as_range")
COLUMNS = (
    *("kind", "site", "model", "method", "metric", *_ESTIMATE, "n", "events", "development_site", *_POOLED),
    *(*PLACE_COLUMNS, "simulated", *_PRECISION, "simulated_only_at"),
)
_BLANK: Row = dict.fromkeys(COLUMNS) | {"analysis": "primary"}
_FIGURES = {
    kind: [each.name for each in fields(kind) if each.name in COLUMNS]
    for kind in (Estimate, Pooled, Difference)
}
_BY_METRIC = ("metrics", "paper_intervals", "differences", "gaps", "small_sites")
_BY_MODEL = ("findings", "finding_sentences")


@cache
def _adapter() -> TypeAdapter[Results]:
    return TypeAdapter(Results)


def to_json(results: Results) -> bytes:
    return _adapter().dump_json(results)


def from_json(content: bytes | str) -> Results:
    return _adapter().validate_json(content)


def to_plain(results: Results) -> dict[str, Any]:
    return _adapter().dump_python(results, mode="json")


def filtered(
    results: Results,
    *,
    sites: Collection[str] = (),
    models: Collection[str] = (),
    methods: Collection[str] = (),
    metrics: Collection[str] = (),
) -> Results:
    """Keep what matches every filter given. A bare model name matches each version.

    Pooled rows belong to no site, so `sites` keeps them as they are, pooled over the whole study.
    """
    wanted = {"site": sites, "model": models, "method": methods, "metric": metrics}

    def matches(name: str, value: str | None) -> bool:
        if not wanted[name] or value is None:
            return True
        return value in wanted[name] or (name == "model" and value.partition("@")[0] in models)

    def narrowed(item: Any) -> Any:
        changes: dict[str, Any] = {}
        for name in (field.name for field in fields(item)):
            value = getattr(item, name)
            if name in (*_BY_METRIC, *_BY_MODEL):
                by = "model" if name in _BY_MODEL else "metric"
                changes[name] = {key: each for key, each in value.items() if matches(by, key)}
            elif isinstance(value, tuple) and hasattr(item, "pooled") and all(map(is_dataclass, value)):
                kept = (each for each in value if all(matches(by, getattr(each, by, None)) for by in wanted))
                changes[name] = tuple(map(narrowed, kept))
        return replace(item, **changes)

    return narrowed(results) if any(wanted.values()) else results


def tidy_rows(results: Results) -> list[Row]:
    """One row for each estimate, with every one of `COLUMNS`. `kind` says which part it comes from."""
    return list(_tidy(results))


def to_csv(results: Results) -> str:
    return as_csv(chain([COLUMNS], map(dict.values, _tidy(results))))


def _tidy(results: Results) -> Iterator[Row]:
    only_at, simulated_at = ", ".join(results.simulated_only_at) or None, cache(results.simulated_at)
    for row in _rows(results):
        site = cast(str | None, row["site"])
        row["simulated"] = simulated_at(site) not in (False, "baseline")  # no row is a baseline's
        row["simulated_only_at"] = None if site else only_at
        yield row


def _rows(results: Results) -> Iterator[Row]:
    yield from _result_rows((*results.results, *results.pooled, *results.subgroups, *results.periods))
    for each in results.sensitivity_analyses:
        yield from _result_rows((*each.results, *each.pooled), analysis=each.variant, outcome=each.outcome)
    with_inputs = {"analysis": "sites_with_inputs"}
    yield from _result_rows(results.pooled_with_inputs, **with_inputs)
    yield from _difference_rows("comparison", results.comparisons)
    yield from _difference_rows("pooled_comparison", results.pooled_comparisons)
    yield from _difference_rows("pooled_comparison", results.pooled_comparisons_with_inputs, **with_inputs)
    for benefit in results.pooled_benefits:
        estimates = {"net_benefit": benefit.net_benefit, "net_benefit_gain": benefit.gain}
        chance = {"chance_of_benefit": Estimate(benefit.chance_of_benefit)}
        yield from _estimate_rows("pooled_benefit", benefit, estimates | chance)
    for group in results.pooled_subgroups:
        yield from _estimate_rows("pooled_subgroup", group, group.metrics, level=group.level)
    for gap in results.pooled_gaps:
        yield from _estimate_rows("pooled_gap", gap, gap.gaps, level=gap.level, against=gap.reference)
    for mean in results.source_means:
        yield from _estimate_rows("source_mean", mean, mean.metrics)


def _result_rows(results: tuple[Performance | PooledPerformance, ...], **part: str) -> Iterator[Row]:
    for result in results:
        if isinstance(result, PooledPerformance):
            yield from _estimate_rows("pooled", result, result.metrics, **part)
            yield from _estimate_rows("small_sites", result, result.small_sites, **part)
            continue
        kind, where = "result", part
        if isinstance(result, PeriodPerformance):
            kind, where = "period", {"start": result.start.isoformat(), "end": result.end.isoformat()}
        if isinstance(result, Subgroup):
            kind, where = "subgroup", {"level": result.label}
            yield from _estimate_rows("gap", result, result.gaps, **where)
        yield from _estimate_rows(kind, result, result.metrics, **where)
        yield from _estimate_rows("paper_interval", result, result.paper_intervals, **where)
        for benefit in result.benefits:
            estimates = {"net_benefit": benefit.net_benefit, "treat_all": Estimate(benefit.treat_all)}
            yield from _estimate_rows(kind, result, estimates, **where, threshold=benefit.threshold)


def _difference_rows(kind: str, pairs: Iterable[Comparison | PooledComparison], **part: str) -> Iterator[Row]:
    for pair in pairs:
        against = f"{pair.against_model} {pair.against_method}"
        yield from _estimate_rows(kind, pair, pair.differences, against=against, **part)


def _estimate_rows(
    kind: str, subject: object, estimates: Mapping[str, Estimate], **where: str | float
) -> Iterator[Row]:
    names = ("site", "model", "method", "n", "events", "development_site", "threshold", "grouping")
    shared = _BLANK | {"kind": kind, **{name: getattr(subject, name, None) for name in names}, **where}
    for metric, estimate in estimates.items():
        row = shared | {"metric": metric}
        for name in _FIGURES[type(estimate)]:
            row[name] = getattr(estimate, name)
        yield row
