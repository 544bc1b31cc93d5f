"""A local result as readers see it, with exact figures and no floors. It is for the site's own eyes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sitefit.domain.estimate import Estimate
from sitefit.domain.schema import copied
from sitefit.protocol.plan import Analysis
from sitefit.results import schema
from sitefit.results.assemble import assemble
from sitefit.results.rows import during, unmeasured
from sitefit.results.sentences import DECLINED
from sitefit.stats.benefit import net_benefit, treat_all
from sitefit.stats.rates import Confusion
from sitefit_agent.analysis.description import cohort_table, curves_of, flow, patients
from sitefit_agent.analysis.notes import data_notes
from sitefit_agent.data.arrays import Indices
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.measure import measure
from sitefit_agent.local_result import ExactPerformance, ExactSection, ExactVerdict, LocalResult, Predictions


def exact_results(result: LocalResult, analysis: Analysis, *, curves: bool = True) -> schema.Results:
    primary, *others = result.sections
    rows = _rows(primary, analysis)
    followed = (row for row in rows if row.method in analysis.methods)
    measured = schema.Results(
        results=rows,
        verdicts=tuple(_verdict(each, primary.cohorts[each.model]) for each in primary.verdicts),
        comparisons=tuple(
            schema.Comparison(
                model=each.first.model,
                method=each.first.method,
                against_model=each.second.model,
                against_method=each.second.method,
                differences=each.differences,
            )
            for each in primary.comparisons
        ),
        subgroups=tuple(
            group for each in primary.performances for group in _subgroups(each, primary, analysis)
        ),
        curves=tuple(
            curves_of(each, each.predictions, primary.cohorts[each.model])
            for each in primary.performances
            if curves and each.predictions
        ),
        cohort_table=cohort_table(primary.cohorts.values()) if analysis.cohort_table or not rows else (),
        flow=(flow(result),),
        sensitivity_analyses=tuple(
            schema.SensitivityAnalysis(
                variant=each.variant, outcome=each.outcome, results=_rows(each, analysis)
            )
            for each in others
        ),
        periods=during(followed, *result.period, primary.cohort.no_outcome) if result.period else (),
        notes=data_notes(result, analysis),
        simulated=result.simulated,
    )
    return assemble([measured], analysis)


def _verdict(verdict: ExactVerdict, cohort: Cohort) -> schema.Verdict:
    shares = (float(np.isnan(column).mean()) for column in cohort.values.T)
    percent = {each.name: 100 * share for each, share in zip(cohort.features, shares, strict=True) if share}
    read = copied(schema.Verdict, verdict, close_call=verdict.runner_up is not None, missing_percent=percent)
    return read.labelled(cohort.features)


def _rows(section: ExactSection, analysis: Analysis) -> tuple[schema.Performance, ...]:
    return tuple(_row(each, section.cohorts[each.model], analysis) for each in section.performances)


def _row(performance: ExactPerformance, cohort: Cohort, analysis: Analysis) -> schema.Performance:
    if (predictions := performance.predictions) is None:
        why = performance.declined or "fit_failed"
        counted = _counted(performance, cohort, np.arange(len(cohort)))
        return schema.Performance(**counted, metrics=unmeasured(DECLINED[why]), no_figures=why)
    return schema.Performance(
        **_measured(performance, predictions, performance.metrics, cohort, analysis),
        recalibration=performance.recalibration,
        scaled_locally=performance.scaled_locally,
        notes=tuple(_notes(predictions, cohort)),
    )


def _counted(performance: ExactPerformance, cohort: Cohort, rows: Indices) -> dict[str, Any]:
    return {
        "model": performance.model,
        "method": performance.method,
        "n": len(rows),
        "events": cohort.outcome.take(rows).event_rows,
        "lost": int(follow_up.lost[rows].sum()) if (follow_up := cohort.outcome.follow_up) else None,
        "patients": patients(cohort, rows),
    }


def _measured(
    performance: ExactPerformance,
    predictions: Predictions,
    metrics: dict[str, Estimate],
    cohort: Cohort,
    analysis: Analysis,
) -> dict[str, Any]:
    """The fields that a whole cohort's row and a subgroup's have in common."""
    fields = _counted(performance, cohort, predictions.rows) | {
        "metrics": metrics,
        "threshold": performance.threshold,
    }
    if predictions.flagged is None:
        return fields  # A mean over imputations is no one's risk, and comes with no decisions.
    outcome = cohort.outcome.take(predictions.rows).reweighed()
    tp, fn, fp, tn = map(round, Confusion.of(outcome, predictions.flagged).cells)
    return fields | {
        "confusion": schema.ConfusionCounts(
            true_positives=tp, false_negatives=fn, false_positives=fp, true_negatives=tn
        ),
        "benefits": tuple(
            schema.Benefit(
                threshold=threshold,
                net_benefit=net_benefit(outcome, predictions.risk, threshold=threshold),
                treat_all=treat_all(outcome.prevalence, threshold),
            )
            for threshold in analysis.clinical_thresholds
            if predictions.risk is not None
        ),
    }


def _notes(predictions: Predictions, cohort: Cohort) -> Iterator[str]:
    if cohort.imputed_features:
        yield f"Not recorded here, so imputed for everyone: {', '.join(cohort.imputed_features)}."
    risk = predictions.risk
    if risk is not None and (certain := np.count_nonzero((risk == 0) | (risk == 1))):
        yield f"{certain:,} risks are exactly 0 or 1. Calibration fits move them inward by 1e-8."


def _subgroups(
    performance: ExactPerformance, section: ExactSection, analysis: Analysis
) -> Iterator[schema.Subgroup]:
    """Each group that has patients."""
    if (whole := performance.predictions) is None:
        return
    cohort = section.cohorts[performance.model]
    for name, grouping in analysis.subgroups.items():
        group = section.groups[name][whole.rows]
        for index in np.unique(group):
            part, label = whole.take(np.flatnonzero(group == index)), grouping.labels[index]
            yield schema.Subgroup(
                **_measured(performance, part, measure(part, cohort), cohort, analysis),
                grouping=name,
                levels=(label,),
                is_reference=label == (grouping.reference or grouping.labels[0]),
            )
