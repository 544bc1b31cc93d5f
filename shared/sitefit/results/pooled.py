"""Summaries over a study's sites."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeVar

from sitefit.domain.estimate import Pooled
from sitefit.domain.grouping import grouped_by
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.metric import metric_keys
from sitefit.protocol.checking import methods_in
from sitefit.protocol.plan import OTHER_OR_MISSING, PinnedModel, PinnedPlan
from sitefit.results.pooled_curves import pooled_benefit, pooled_calibration
from sitefit.results.rows import between_models
from sitefit.results.schema import (
    Comparison,
    Curves,
    Performance,
    PooledBenefit,
    PooledComparison,
    PooledCurve,
    PooledGap,
    PooledPerformance,
    PooledSubgroup,
    Results,
    Subgroup,
    Subject,
)
from sitefit.stats.gaps import within_limits
from sitefit.stats.pooling import pool_differences, pool_metric, pool_ranges, predictive_values
from sitefit.wording import count_of

Row = TypeVar("Row", bound=Subject)

_WITHIN_SUBGROUPS = ("auroc", "oe_ratio")


def is_development_site(model: PinnedModel, site: str) -> bool:
    """A site that scores the fit made without it is external to that fit."""
    return site not in model.held_out and site in (*model.developed_at, model.released_by)


@dataclass(frozen=True)
class StudySites:
    """A study's sites, reported or not. Each external one that gives no estimate is counted as missing."""

    pinned: PinnedPlan
    sites: frozenset[str]

    def with_pooled(self, results: Results) -> Results:
        """Where an external site lacks a model's inputs, the others are pooled without it too."""
        lacking = {
            (each.site, each.model)
            for each in results.verdicts
            if each.lacks_inputs and each.site in self._external(each.model, "as_is")
        }
        affected = {model for _, model in lacking}
        with_inputs = (row for row in results.results if (row.site, row.model) not in lacking)
        fair = between_models(results.comparisons, apart=lacking) if lacking else []
        return replace(
            results,
            pooled=self.pooled(results.results),
            pooled_with_inputs=self.pooled(row for row in with_inputs if row.model in affected),
            pooled_comparisons=self.pooled_comparisons(results.comparisons),
            pooled_comparisons_with_inputs=self.pooled_comparisons(fair),
            pooled_benefits=self.pooled_benefits(results.results),
            pooled_subgroups=self.pooled_subgroups(results.subgroups),
            pooled_gaps=self.pooled_gaps(results.subgroups),
            pooled_curves=self.pooled_curves(results.curves),
        )

    def pooled(self, rows: Iterable[Performance]) -> tuple[PooledPerformance, ...]:
        grouped = grouped_by(rows, lambda row: (row.model, row.method))
        return tuple(
            _pooled(found, self._external(model, method))
            for model in (each.reference for each in self.pinned.models)
            for method in self._methods
            if (found := grouped.get((model, method)))
        )

    def pooled_comparisons(self, comparisons: Iterable[Comparison]) -> tuple[PooledComparison, ...]:
        grouped = self._grouped(comparisons, lambda each: (each.against_model, each.against_method))
        return tuple(
            PooledComparison(
                model=model, method=method, against_model=other, against_method=against, differences=found
            )
            for (model, method, (other, against)), pairs in grouped.items()
            if against in self._methods
            if (found := _differences(pairs, self._external(model, method) & self._external(other, against)))
        )

    def pooled_benefits(self, rows: Iterable[Performance]) -> tuple[PooledBenefit, ...]:
        return tuple(
            pooled_benefit(model, method, benefits, len(self._external(model, method)))
            for (model, method, _), found in self._grouped(rows).items()
            for threshold in sorted(self.pinned.plan.clinical_thresholds)
            if (benefits := [each for row in found for each in row.benefits if each.threshold == threshold])
        )

    def pooled_curves(self, curves: Iterable[Curves]) -> tuple[PooledCurve, ...]:
        return tuple(
            PooledCurve(model=model, method=method, calibration=points)
            for (model, method, _), found in self._grouped(curves).items()
            if (points := pooled_calibration(found))
        )

    def pooled_subgroups(self, subgroups: Iterable[Subgroup]) -> tuple[PooledSubgroup, ...]:
        """A site that merged a group with another of the plan's is missing from both."""
        grouped = self._grouped(subgroups, lambda each: (each.grouping, _level(each)))
        return tuple(
            PooledSubgroup(
                model=model,
                method=method,
                grouping=grouping,
                level=level,
                metrics={
                    key: _pool(key, groups, len(self._external(model, method))) for key in _WITHIN_SUBGROUPS
                },
            )
            for model, method in dict.fromkeys(each[:2] for each in grouped)
            for grouping, planned in self.pinned.plan.subgroups.items()
            for level in planned.labels
            if (groups := grouped.get((model, method, (grouping, level))))
        )

    def pooled_gaps(self, subgroups: Sequence[Subgroup]) -> tuple[PooledGap, ...]:
        """A site's gap is pooled only if neither group was merged with another of the plan's named levels."""
        references = {each.breakdown: _level(each) for each in subgroups if each.is_reference}
        grouped = self._grouped(
            (each for each in subgroups if each.gaps),
            lambda each: (each.grouping, _level(each), references[each.breakdown]),
        )
        return tuple(
            PooledGap(
                model=model, method=method, grouping=grouping, level=level, reference=reference, gaps=gaps
            )
            for (model, method, (grouping, level, reference)), groups in grouped.items()
            if level and reference and (gaps := _gaps(groups, len(self._external(model, method))))
        )

    @property
    def _methods(self) -> tuple[MethodKey, ...]:
        """A site may add a method that its verdict advises. Its outcomes chose it, so it is not pooled."""
        return tuple(dict.fromkeys((*methods_in(self.pinned), "as_is")))

    def _grouped(
        self, rows: Iterable[Row], by: Callable[[Row], Any] = lambda row: None
    ) -> dict[tuple[str, MethodKey, Any], list[Row]]:
        """The external sites' rows, by model, by method and `by` anything further."""
        grouped = grouped_by(rows, lambda row: (row.model, row.method, by(row)))
        return {
            key: among
            for key, found in grouped.items()
            for external in [self._external(*key[:2])]
            if key[1] in self._methods and (among := [row for row in found if row.site in external])
        }

    def _external(self, reference: str, method: MethodKey) -> set[str]:
        """A model trained from scratch at each site owes nothing to where the original was developed."""
        model = next(each for each in self.pinned.models if each.reference == reference)
        return {
            site
            for site in self.sites
            if METHODS[method].from_scratch or not is_development_site(model, site)
        }


def _pooled(rows: Sequence[Performance], external: set[str]) -> PooledPerformance:
    among = [row for row in rows if row.site in external]
    optional = (*metric_keys("timed"), *metric_keys("episodic", "threshold"))
    timed = (key for key in optional if any(key in row.metrics for row in among))
    metrics = {key: _pool(key, among, len(external)) for key in (*metric_keys("pooled"), *timed)}
    small = [row for row in among if row.is_under_floor]
    return PooledPerformance(
        model=rows[0].model,
        method=rows[0].method,
        metrics=metrics | _predictive_values(metrics, among),
        small_sites={
            key: _together(key, small) for key in metrics if any(key in row.extremes for row in small)
        },
    )


def _together(key: str, small: Sequence[Performance]) -> Pooled:
    """With too few sites for a mean, the range from the lowest that one can be to the highest."""
    pooled = _pool(key, small, len(small))
    if pooled.is_headline:
        return pooled
    ends = [row.extremes[key] for row in small if key in row.extremes]
    if len(ends) == 1 and (only := ends[0][0]) == ends[0][1]:
        return replace(pooled, value=only.value, low=only.low, high=only.high, reason=None)
    possible = [each.value or 0 for both in ends for each in both]
    return Pooled(
        None,
        min(possible),
        max(possible),
        reason="too few of these sites have a value for a mean, so this is the range that their counts allow",
        decimals=pooled.decimals,
        sites=len(ends),
        sites_missing=len(small) - len(ends),
        sites_as_range=sum(lowest != highest for lowest, highest in ends),
    )


def _pool(key: str, rows: Sequence[Performance], sites: int) -> Pooled:
    entering = [row for row in rows if key in row.extremes or (key in row.metrics and not row.no_figures)]
    ends = [
        (shown, shown)
        if (shown := row.metrics[key]).by_construction
        else row.extremes.get(key, (shown, shown))
        for row in entering
    ]
    pooled, ranges = pool_ranges(key, ends, sites=sites), sum(lowest != highest for lowest, highest in ends)
    totals_only = sum(row.no_figures is not None for row in entering)
    if pooled.value is None or not (totals_only or ranges):
        return pooled
    notes = (
        totals_only and f"rounded totals stand in for {count_of(totals_only, 'site')} under the floor",
        ranges and f"a hidden count enters as a range at {count_of(ranges, 'site')}",
        pooled.note,
    )
    return replace(pooled, note="; ".join(note for note in notes if note))


def _predictive_values(metrics: dict[str, Pooled], rows: Sequence[Performance]) -> dict[str, Pooled]:
    """They follow prevalence, so they are derived at a stated one and not pooled."""
    sensitivity, specificity = metrics["sensitivity"], metrics["specificity"]
    if sensitivity.value is None or specificity.value is None:
        lacking = Pooled(None, reason="it needs both a pooled sensitivity and a pooled specificity")
        return {"ppv": lacking, "npv": lacking}
    counted = [row for row in rows if row.confusion]
    events = sum((row.prevalence or 0) * (row.n or 0) for row in counted)
    prevalence = events / sum(row.n or 0 for row in counted)
    values = predictive_values(sensitivity.value, specificity.value, prevalence)
    derived = Pooled(
        None,
        decimals=sensitivity.decimals,
        sites=sensitivity.sites,
        sites_missing=sensitivity.sites_missing,
        sites_as_range=max(sensitivity.sites_as_range, specificity.sites_as_range),
        note=f"derived from pooled sensitivity and specificity, "
        f"at these sites' prevalence of {prevalence:.1%}",
    )
    return {key: replace(derived, value=value) for key, value in zip(("ppv", "npv"), values, strict=True)}


def _gaps(groups: Sequence[Subgroup], sites: int) -> dict[str, Pooled]:
    sent = [each.gaps for each in groups]
    return {
        key: within_limits(key, pool_metric("gap", found, missing=sites - len(found)))
        for key in dict.fromkeys(chain(*sent))
        if (found := [gaps[key] for gaps in sent if key in gaps])
    }


def _differences(pairs: Sequence[Comparison], external: set[str]) -> dict[str, Pooled]:
    sent = [each.differences for each in pairs if each.site in external]
    return {
        key: pool_differences(key, found, sites=len(external))
        for key in metric_keys("paired")
        if (found := [each[key] for each in sent if key in each])
    }


def _level(subgroup: Subgroup) -> str | None:
    named = [level for level in subgroup.levels if level != OTHER_OR_MISSING] or [OTHER_OR_MISSING]
    return named[0] if len(named) == 1 else None
