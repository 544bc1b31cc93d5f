"""From predictions to metrics, and to paired differences."""

from collections.abc import Sequence

import numpy as np

from sitefit.domain.estimate import Estimate, undefined
from sitefit.domain.metric import metric_keys
from sitefit.domain.outcome import Outcome
from sitefit.stats.accuracy import brier_gain
from sitefit.stats.alerts import alert_metrics
from sitefit.stats.benefit import net_benefit_gain
from sitefit.stats.casemix import case_mix
from sitefit.stats.discrimination import auroc_difference
from sitefit.stats.intervals import difference
from sitefit.stats.ranking import Ranking
from sitefit.stats.rates import rates
from sitefit.stats.summary import metrics, ranking_metrics
from sitefit_agent.data.arrays import Indices
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.local_result import Predictions

CLASSIFICATION = metric_keys("core", "threshold")
CALIBRATION = metric_keys("core", "risks")


def measure(predictions: Predictions, cohort: Cohort) -> dict[str, Estimate]:
    """Every metric for the rows of the cohort that have predictions."""
    outcome = cohort.outcome.take(predictions.rows).reweighed()
    if not outcome.total():
        keys = (*metric_keys("core"), "average_precision")
        return dict.fromkeys(keys, undefined("there are no patients to score"))
    if predictions.risk is None:
        found = _ranking(predictions, outcome) | dict.fromkeys(
            CALIBRATION, undefined("the model gives no risks")
        )
    else:
        risk, logit = predictions.risk, predictions.logit
        found = metrics(outcome, risk, logit=logit, fold=predictions.fold)
        found |= case_mix(risk, logit=logit, outcome=outcome)
        if predictions.recalibrated:
            found |= _ranking(predictions, outcome)
    return found | classification(predictions, outcome)


def classification(predictions: Predictions, outcome: Outcome) -> dict[str, Estimate]:
    """The metrics that depend on the threshold."""
    if predictions.flagged is None:
        return dict.fromkeys(CLASSIFICATION, undefined("no threshold applies"))
    alerts = alert_metrics(outcome, predictions.alerts) if predictions.alerts else {}
    return rates(outcome, predictions.flagged) | alerts


def differences(
    first: Predictions,
    second: Predictions,
    cohort: Cohort,
    *,
    thresholds: Sequence[float] = (),
    cross_fitted: bool = False,
) -> dict[str, Estimate]:
    """`first` minus `second`, which must have the same `rows`.

    `cross_fitted` says that either was fitted by folds.
    `net_benefit` is at the first of the clinical thresholds, and each other one has its own key.
    """
    outcome = cohort.outcome.take(first.rows).reweighed()
    found: dict[str, Estimate] = {"auroc": difference(0, 0)}
    if first.fold is not None or not np.array_equal(first.score, second.score):
        fold = _shared_folds(first.fold, second.fold)
        found["auroc"] = auroc_difference(outcome, first.score, second.score, fold=fold)
    if first.risk is None or second.risk is None:
        return found
    # What the second gains over the first is the first's Brier score minus the second's.
    found["brier"] = brier_gain(outcome, second.risk, first.risk, cross_fitted=cross_fitted)
    for index, threshold in enumerate(thresholds):
        found[f"net_benefit_at_{threshold:g}" if index else "net_benefit"] = net_benefit_gain(
            outcome, first.risk, second.risk, threshold=threshold, cross_fitted=cross_fitted
        )
    return found


def _shared_folds(first: Indices | None, second: Indices | None) -> Indices | None:
    """A pair of rows counts only if each model scored both with one fit."""
    if first is None or second is None:
        return second if first is None else first
    return first * (second.max() + 1) + second


def _ranking(predictions: Predictions, outcome: Outcome) -> dict[str, Estimate]:
    return ranking_metrics(Ranking.of(outcome, predictions.score), predictions.fold)
