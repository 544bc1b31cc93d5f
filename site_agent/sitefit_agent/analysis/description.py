"""Exact curves, and the description of a cohort."""

from collections.abc import Iterable

import numpy as np

from sitefit.domain.feature import Feature
from sitefit.domain.outcome import Outcome
from sitefit.results import schema
from sitefit.results.cohorts import excluded
from sitefit.results.rows import operating_point
from sitefit.results.sentences import weighting_notes
from sitefit.stats.curves import calibration_curve, calibration_groups, confusions, roc_curve
from sitefit_agent.data.arrays import Floats, Indices
from sitefit_agent.data.cohort import Cohort, column_key
from sitefit_agent.learning.statistics import quartiles
from sitefit_agent.local_result import ExactPerformance, LocalResult, Predictions

POINTS = 60
_WHOLE_PER_CENTS = np.arange(1, 100) / 100


def curves_of(performance: ExactPerformance, predictions: Predictions, cohort: Cohort) -> schema.Curves:
    outcome, risk = cohort.outcome.take(predictions.rows).reweighed(), predictions.risk
    groups = [] if risk is None else calibration_groups(outcome, risk)
    smooth = [] if risk is None else calibration_curve(outcome, risk)
    return schema.Curves(
        model=performance.model,
        method=performance.method,
        calibration=tuple(
            schema.ReportedCalibrationPoint(risk=each.risk, observed=each.observed) for each in groups
        ),
        operating=_operating(outcome, predictions.risk_or_score, are_risks=risk is not None),
        smooth=tuple((point.risk, point.observed) for point in smooth),
    )


def flow(result: LocalResult) -> schema.Flow:
    cohort = result.sections[0].cohort
    follow_up = cohort.outcome.follow_up
    return schema.Flow(
        excluded=excluded(result.ineligible, cohort.no_outcome, *cohort.unscored),
        events=cohort.outcome.event_rows,
        non_events=int(np.count_nonzero(cohort.outcome.classes[1])),
        lost=int(follow_up.lost.sum()) if follow_up else None,
        competing=int(follow_up.competing.sum()) if follow_up else None,
        horizon=cohort.horizon,
        stamps=weighting_notes(cohort.outcome.is_sampled, cohort.outcome.loss_depends_on_risk),
        patients=patients(cohort, np.arange(len(cohort))),
        simulated=result.simulated,
    )


def patients(cohort: Cohort, rows: Indices) -> schema.Patients | None:
    return (
        schema.Patients(*cohort.outcome.take(rows).class_patients) if cohort.outcome.repeat_visits else None
    )


def cohort_table(cohorts: Iterable[Cohort]) -> tuple[schema.Characteristic, ...]:
    """Each feature once, before imputation."""
    columns: dict[str, tuple[Feature, Floats]] = {}
    for cohort in cohorts:
        for feature, column in zip(cohort.features, cohort.values.T, strict=True):
            columns.setdefault(column_key(feature), (feature, column))
    return tuple(_characteristic(*each) for each in columns.values())


def _operating(outcome: Outcome, score: Floats, *, are_risks: bool) -> tuple[schema.OperatingPoint, ...]:
    """Points spaced along the ROC curve and, for the decision curve, at each whole per cent of risk."""
    thresholds = np.array([point.threshold for point in roc_curve(outcome, score, points=POINTS)])
    if not len(thresholds):
        return ()
    if are_risks:
        thresholds = np.union1d(thresholds, _WHOLE_PER_CENTS[score.max() >= _WHOLE_PER_CENTS])
    tables = zip(thresholds.tolist(), confusions(outcome, score, thresholds), strict=True)
    return tuple(
        operating_point(threshold, table, is_risk=are_risks and threshold < 1) for threshold, table in tables
    )


def _characteristic(feature: Feature, column: Floats) -> schema.Characteristic:
    seen = column[~np.isnan(column)]
    levels = feature.categories
    return schema.Characteristic(
        name=feature.name,
        label=feature.label,
        unit=feature.unit,
        missing_percent=100 * (1 - len(seen) / len(column)),
        quartiles=quartiles(seen) if len(seen) and not levels else None,
        counts={level: int(np.count_nonzero(seen == index)) for index, level in enumerate(levels)},
    )
