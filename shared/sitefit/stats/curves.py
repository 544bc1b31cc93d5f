"""ROC, calibration and decision curves, with few points however large the cohort."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.estimate import Estimate
from sitefit.domain.outcome import Outcome
from sitefit.errors import BadInput
from sitefit.stats.benefit import net_benefit, net_benefit_from_counts, treat_all
from sitefit.stats.inputs import (
    Floats,
    Observed,
    as_numbers,
    as_predictions,
    as_risks,
    as_scores,
)
from sitefit.stats.ranking import Ranking, tie_starts
from sitefit.stats.rates import Confusion, observed_rate
from sitefit.stats.smoother import FEWEST_ROWS, lowess


@dataclass(frozen=True, slots=True)
class RocPoint:
    threshold: float
    sensitivity: float
    specificity: float


@dataclass(frozen=True, slots=True)
class CalibrationPoint:
    risk: float
    observed: float


@dataclass(frozen=True, slots=True)
class CalibrationGroup:
    risk: float
    n: int
    observed: Estimate


@dataclass(frozen=True, slots=True)
class DecisionPoint:
    threshold: float
    net_benefit: Estimate
    treat_all: float


def roc_curve(y: Observed, score: ArrayLike, *, points: int = 200) -> list[RocPoint]:
    """Up to `points` exact points, evenly spaced along the curve, from flagging all to flagging none."""
    outcome, thresholds = _ascending(*as_scores(y, score))
    _check_count(points, "points")
    if outcome.one_class:
        return []
    thresholds = np.append(thresholds, np.nextafter(thresholds[-1], np.inf))
    is_new = np.append(True, thresholds[1:] != thresholds[:-1])
    thresholds = thresholds[is_new]
    missed, specificity = (_shares_below(outcome.weighted(each))[is_new] for each in outcome.classes)
    if len(thresholds) > points:
        travelled = missed + specificity  # to 2, but for the rounding of weights
        kept = np.unique(np.searchsorted(travelled, np.linspace(0, travelled[-1], points)))
    else:
        kept = np.arange(len(thresholds))
    return [RocPoint(float(thresholds[i]), float(1 - missed[i]), float(specificity[i])) for i in kept]


def _ascending(outcome: Outcome, score: Floats) -> tuple[Outcome, Floats]:
    ranking = Ranking.of(outcome, score).known()
    return ranking.outcome, ranking.score


def _shares_below(weights: Floats) -> Floats:
    shares = np.append(0.0, weights)
    np.cumsum(shares, out=shares)
    shares /= shares[-1]
    return shares


def calibration_curve(y: Observed, risk: ArrayLike) -> list[CalibrationPoint]:
    """The corners of the lowess curve behind ICI, kept within 0 to 1 for drawing. There are at most 201."""
    outcome, risk = _ascending(*as_predictions(y, risk))
    if len(risk) < FEWEST_ROWS:
        return []
    risks, observed = lowess(outcome, risk)
    return list(map(CalibrationPoint, risks.tolist(), observed.clip(0, 1).tolist()))


def calibration_groups(y: Observed, risk: ArrayLike, *, groups: int = 10) -> list[CalibrationGroup]:
    """Mean risk and observed rate in groups of about equal size. Rows with the same risk stay together.

    `n` counts real rows, and the intervals take them as different patients.
    """
    outcome, risk = as_predictions(y, risk)
    outcome, risk = _ascending(replace(outcome, patient=None), risk)
    _check_count(groups, "groups")
    bounds = np.append(tie_starts(risk), len(risk))
    before = outcome.running_total()[bounds]
    edges = np.unique(bounds[np.searchsorted(before, np.linspace(0, before[-1], groups + 1))])
    parts = ((outcome.take(slice(*ends)), risk[slice(*ends)]) for ends in pairwise(edges))
    return [CalibrationGroup(part.mean(risks), len(part), observed_rate(part)) for part, risks in parts]


def decision_curve(
    y: Observed, risk: ArrayLike, *, thresholds: ArrayLike | None = None, patient: ArrayLike | None = None
) -> list[DecisionPoint]:
    """Net benefit beside that of treating everyone, by default at every whole per cent from 1 to 99."""
    outcome, risk = as_predictions(y, risk, patient)
    grid = np.arange(1, 100) / 100 if thresholds is None else as_risks(thresholds, "thresholds")
    if outcome.independent:
        benefits = list(map(net_benefit_from_counts, confusions(outcome, risk, grid), grid.tolist()))
    else:
        benefits = [net_benefit(outcome, risk, threshold=threshold) for threshold in grid.tolist()]
    prevalence = outcome.prevalence
    return [
        DecisionPoint(threshold, benefit, treat_all(prevalence, threshold))
        for threshold, benefit in zip(grid.tolist(), benefits, strict=True)
    ]


def confusions(y: Observed, score: ArrayLike, thresholds: ArrayLike) -> list[Confusion]:
    """The confusion table at each threshold."""
    outcome, score = as_scores(y, score)
    grid = as_numbers(thresholds, "thresholds")
    events, non_events = (_sides(outcome.take(rows), score[rows], grid) for rows in outcome.classes)
    return list(map(Confusion, *events, *non_events))


def _sides(outcome: Outcome, score: Floats, thresholds: Floats) -> tuple[list[float], list[float]]:
    """The weight at or above each threshold, and that below."""
    ascending, running = outcome.distribution(score)
    below = running[np.searchsorted(ascending, thresholds)]
    return (running[-1] - below).tolist(), below.tolist()


def _check_count(count: int, name: str) -> None:
    if not 2 <= count <= 10_000:
        raise BadInput(f"Ask for 2 to 10,000 {name}, not {count}.")
