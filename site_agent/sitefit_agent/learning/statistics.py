"""The figures that depend on what the gate decides: those of its subgroups, bands and tables.

They come from the functions that give the site its own exact results.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.estimate import Estimate
from sitefit.domain.outcome import Outcome
from sitefit.models.arrays import Floats
from sitefit.protocol.release import Band
from sitefit.stats.discrimination import auroc
from sitefit.stats.ranking import Ranking
from sitefit.stats.summary import metrics, ranking_metrics, risk_metrics
from sitefit_agent.data.arrays import Indices
from sitefit_agent.local_result import Predictions


def of_rows(predictions: Predictions, outcome: Outcome) -> dict[str, Estimate]:
    """The AUROC of a subgroup's rows and, if they have risks, their calibration and fit."""
    found, risk = {"auroc": auroc(outcome, predictions.score, fold=predictions.fold)}, predictions.risk
    if outcome.follow_up:
        found |= ranking_metrics(Ranking.of(outcome, predictions.score), predictions.fold)
    return found if risk is None else found | risk_metrics(outcome, risk, predictions.logit)


def of_table(bands: Sequence[Band], design_effect: float, *, has_risks: bool) -> dict[str, Estimate]:
    """The metrics of patients who are just as the `bands` say."""
    counts = [count for band in bands for count in (band.events, band.non_events)]
    y = np.repeat([True, False] * len(bands), counts)
    rank = np.repeat(np.arange(len(counts)) // 2, counts)
    found = metrics(y, np.array([band.mean_risk for band in bands])[rank]) if has_risks else {}
    found["auroc"] = auroc(y, rank)
    if len(bands) == 1:
        # One merged row says nothing of the ranking, and would show every model as a coin's toss.
        found = {key: found[key] for key in ("oe_ratio", "calibration_intercept") if key in found}
    widening = math.sqrt(design_effect)
    return {key: replace(each, se=each.se and each.se * widening) for key, each in found.items()}


def quartiles(values: Floats) -> tuple[float, float, float]:
    return tuple(np.percentile(values, (25, 50, 75)).tolist())


def ranks(kind: Indices, score: Floats) -> NDArray[np.intp]:
    """For each row, the place of its kind of patient in the order of the kinds' mean scores."""
    return np.unique(np.bincount(kind, score) / np.bincount(kind), return_inverse=True)[1][kind]


def widening(outcome: Outcome, metrics: Mapping[str, Estimate]) -> float | None:
    """The variance of O/E over that which its counts alone imply."""
    ratio = metrics.get("oe_ratio")
    if not (ratio and ratio.value and ratio.se):
        return None
    return max((ratio.se / ratio.value) ** 2 / (1 / outcome.total(outcome.event) - 1 / outcome.total()), 1)
