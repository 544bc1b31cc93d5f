"""The parts of a release as rows of results. Each estimate knows how finely it was released."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from sitefit.domain.estimate import Estimate, undefined
from sitefit.domain.metric import metric_keys
from sitefit.domain.schema import copied
from sitefit.protocol.plan import Plan
from sitefit.protocol.release import (
    Breakdown,
    Measures,
    Population,
    ReleasedComparison,
    ReleasedPerformance,
)
from sitefit.protocol.rounding import HIDDEN
from sitefit.results import estimates
from sitefit.results.cohorts import patients
from sitefit.results.estimates import ReleasedConfusion
from sitefit.results.rows import operating_point, unmeasured
from sitefit.results.schema import (
    Comparison,
    Curves,
    OperatingPoint,
    Performance,
    ReportedCalibrationPoint,
    Subgroup,
)
from sitefit.results.sentences import NO_FIGURES, WITHHELD
from sitefit.stats.intervals import difference
from sitefit.stats.rates import Confusion, wilson

FROM_TABLE = "The model gives few distinct values, so its scores come from a rounded and merged table."


def read_performance(
    site: str, sent: ReleasedPerformance, cohort: Population | None = None, *, development_site: bool = False
) -> Performance:
    """A method that was declined is given the size of the `cohort`."""
    population = cohort if sent.declined else sent.population
    if sent.measures and population:
        figures = _measured(sent.measures, population, whole=True)
        figures["metrics"] |= estimates.alert_estimates(sent.alerts) if sent.alerts else {}
        for key in figures["metrics"].keys() & sent.by_construction:
            figures["metrics"][key] = replace(figures["metrics"][key], by_construction=True)
    else:
        why = sent.declined or sent.withheld or "under_floor"
        figures = _sizes(population) | {"metrics": unmeasured(NO_FIGURES[why]), "no_figures": why}
        if population and sent.mean_risk is not None:
            figures["extremes"] = estimates.from_totals(population, sent.mean_risk)
    withheld = (
        f"Subgroups by {each.grouping} at {site} are {WITHHELD[each.withheld]}."
        for each in sent.breakdowns
        if each.withheld
    )
    figures["notes"] = (*withheld, *figures.get("notes", ()))
    return copied(Performance, sent, site=site, development_site=development_site, **figures)


def read_breakdown(whole: Performance, breakdown: Breakdown, plan: Plan) -> list[Subgroup]:
    grouping = plan.subgroups[breakdown.grouping]
    return [
        Subgroup(
            site=whole.site,
            model=whole.model,
            method=whole.method,
            threshold=whole.threshold,
            development_site=whole.development_site,
            grouping=breakdown.grouping,
            levels=group.levels,
            is_reference=(grouping.reference or grouping.labels[0]) in group.levels,
            **_measured(group.measures, group.population, whole=False),
        )
        for group in breakdown.groups
    ]


def read_comparison(sent: ReleasedComparison, rows: Sequence[Performance]) -> Comparison:
    """A difference in AUROC has the decimals of AUROC, and any other has two significant figures."""
    row = next(each for each in rows if (each.model, each.method) == (sent.model, sent.method))
    differences: dict[str, Estimate] = {}
    for key in metric_keys("paired"):
        if found := getattr(sent, key, None):
            of_gain = max(1 - math.floor(math.log10(abs(found.value))), 0) if found.value else None
            decimals = row.metrics[key].decimals if key == "auroc" else of_gain
            differences[key] = replace(difference(found.value, found.se or 0), decimals=decimals)
    return copied(Comparison, sent, site=row.site, differences=differences)


def read_bands(whole: Performance, sent: ReleasedPerformance) -> Curves:
    """A point at each band's edge, and none inside a band.

    Only weighted bands have design effects of their own. Under repeat visits each takes the cohort's.
    """
    bands, usual = sent.bands, sent.population and sent.population.design_effect
    missed = list(accumulate(band.events for band in bands))
    cleared = list(accumulate(band.non_events for band in bands))
    points = (
        operating_point(band.start, Confusion(tp=missed[-1] - fn, fn=fn, fp=cleared[-1] - tn, tn=tn))
        for band, fn, tn in zip(bands[1:], missed, cleared, strict=False)
    )
    return copied(
        Curves,
        whole,
        calibration=tuple(
            ReportedCalibrationPoint(
                risk=band.mean_risk,
                observed=wilson(band.events / effect, (band.events + band.non_events) / effect),
            )
            for band in bands
            for effect in [band.design_effect or usual or 1]
        ),
        operating=tuple(_as_in_the_table(each, whole) for each in points),
    )


def _as_in_the_table(point: OperatingPoint, whole: Performance) -> OperatingPoint:
    """A clinical threshold's own counts were rounded once, so they outrank a sum of rounded bands."""
    for benefit in whole.benefits:
        if benefit.threshold == point.threshold and benefit.net_benefit.value is not None:
            return replace(point, net_benefit=benefit.net_benefit.value, treat_all=benefit.treat_all)
    return point


def _measured(measures: Measures, population: Population, *, whole: bool) -> dict[str, Any]:
    """The fields that a whole cohort's row and a subgroup's have in common."""
    metrics = estimates.score_estimates(measures, population)
    if not whole:
        del metrics["ici"], metrics["average_precision"]
    fields = _sizes(population) | {
        "benefits": tuple(estimates.benefits(measures, population, whole=whole)),
        "notes": (FROM_TABLE,) if measures.from_table else (),
    }
    if measures.cells is None or (whole and measures.cells.is_withheld):
        reason = WITHHELD["close_to_another"] if measures.cells else estimates.NO_THRESHOLD
        return fields | {
            "metrics": metrics | dict.fromkeys(metric_keys("core", "threshold"), undefined(reason))
        }
    table = ReleasedConfusion.of(population, measures.cells)
    return fields | {
        "metrics": metrics | table.rates,
        "confusion": table.confusion,
        "extremes": table.extremes,
    }


def _sizes(population: Population | None) -> dict[str, Any]:
    if population is None or population.events == HIDDEN:
        return {"n": None, "events": None}
    events, others, lost = population.events, population.non_events, population.lost
    return {
        "n": None if others == HIDDEN else events + others + (lost if isinstance(lost, int) else 0),
        "lost": lost,
        "events": events,
        "patients": patients(population),
    }
