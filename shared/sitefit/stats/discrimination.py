"""How well scores rank events above non-events."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.estimate import ONE_CLASS, Difference, Estimate, undefined
from sitefit.domain.outcome import Outcome
from sitefit.errors import BadInput
from sitefit.stats.inputs import (
    Floats,
    Indices,
    Observed,
    as_codes,
    as_numbers,
    as_scores,
)
from sitefit.stats.intervals import (
    influence_se,
    logit_interval,
    normal_interval,
    paired_difference,
)
from sitefit.stats.ranking import Ranking

_NO_PAIRS = "no fold holds both an event and a non-event"


def auroc(
    y: Observed, score: ArrayLike, *, patient: ArrayLike | None = None, fold: ArrayLike | None = None
) -> Estimate:
    """The share of event/non-event pairs in which the event scores higher, with ties counting ½.

    The variance is DeLong's (Biometrics 1988) and the interval is on the logit scale. With `fold`, only
    pairs within a fold count, because scores from different fits are not comparable.
    """
    outcome, score = as_scores(y, score, patient)
    return ranked_auroc(Ranking.of(outcome, score), as_folds(fold, len(score)))


def ranked_auroc(ranking: Ranking, fold: Indices | None) -> Estimate:
    """`auroc` on rows already ranked. `fold` is in the rows' first order."""
    area = _area(ranking, fold)
    if area is None:
        return undefined(_why_no_area(ranking.outcome))
    return logit_interval(area.value, _delong_se(area.influence, ranking.outcome))


def auroc_difference(
    y: Observed,
    score: ArrayLike,
    baseline: ArrayLike,
    *,
    patient: ArrayLike | None = None,
    fold: ArrayLike | None = None,
) -> Difference:
    """The AUROC of `score` less that of `baseline` on the same rows, by DeLong's paired test."""
    outcome, score = as_scores(y, score, patient)
    value, influence, folds = 0.0, np.zeros(len(score)), as_folds(fold, len(score))
    for sign, scores in ((1, score), (-1, as_numbers(baseline, "baseline", rows=len(score)))):
        ranking = Ranking.of(outcome, scores)
        area = _area(ranking, folds)
        if area is None:
            return Difference(None, reason=_why_no_area(outcome))
        value += sign * area.value
        order, own = ranking.order, area.influence
        del ranking, area  # at millions of rows, these would set the peak of a whole study
        own *= sign
        influence[order] += own
        del order, own
    return paired_difference(value, _delong_se(influence, outcome), cross_fitted=folds is not None)


def hanley_mcneil(auroc: float, events: float, non_events: float) -> Estimate:
    """A ± z·SE by Hanley and McNeil (Radiology 1982), which needs only the class totals."""
    if not (0 <= auroc <= 1 and events >= 0 and non_events >= 0):
        raise BadInput("Give an AUROC from 0 to 1, and counts that are not negative.")
    if min(events, non_events) < 1:
        return undefined(ONE_CLASS)
    spread = 1 + (events - 1) * (1 - auroc) / (2 - auroc) + (non_events - 1) * auroc / (1 + auroc)
    return normal_interval(
        auroc, math.sqrt(auroc * (1 - auroc) * spread / events / non_events), limits=(0, 1)
    )


def newcombe(auroc: float, events: float, non_events: float) -> Estimate:
    """Hanley and McNeil's interval with the classes' mean size for each, so that it favours neither.

    Riley's criterion for AUROC solves the same variance for the size.
    """
    mean = (events + non_events) / 2
    se = hanley_mcneil(auroc, mean, mean).se
    return normal_interval(auroc, se and se * mean / math.sqrt(events * non_events), limits=(0, 1))


def average_precision(y: Observed, score: ArrayLike, *, patient: ArrayLike | None = None) -> Estimate:
    """The mean, over events, of the PPV at that event's score. The interval is on the logit scale."""
    return ranked_average_precision(Ranking.of(*as_scores(y, score, patient)))


def ranked_average_precision(ranking: Ranking) -> Estimate:
    if (outcome := ranking.outcome).one_class:
        return undefined(ONE_CLASS)
    events = outcome.total(outcome.event)
    # Only rows with no weight can bring the total at or above a score below 1.
    flagged = np.maximum(np.cumsum((ranking.events + ranking.non_events)[::-1])[::-1], 1)
    precision = np.cumsum(ranking.events[::-1])[::-1] / flagged
    value = float(ranking.events @ precision) / events
    # A row enters the PPV of every event at or below it; an event also adds a term of its own.
    share = np.divide(ranking.events, flagged, out=flagged)
    as_event = np.cumsum(share) + precision - value
    share *= precision
    del precision  # at millions of rows, these arrays set the peak of a whole evaluation
    rows = np.flatnonzero(outcome.event)
    as_event = as_event[np.searchsorted(ranking.starts, rows, side="right") - 1]
    influence = ranking.per_row(np.negative(np.cumsum(share, out=share), out=share))
    influence[rows] += as_event
    influence /= events
    return logit_interval(value, influence_se(influence, outcome) if outcome.event_rows > 1 else None)


def as_folds(fold: ArrayLike | None, rows: int) -> Indices | None:
    return None if fold is None else as_codes(fold, "fold", rows)


@dataclass(frozen=True)
class _Area:
    value: float
    influence: Floats


def _area(ranking: Ranking, fold: Indices | None) -> _Area | None:
    """AUROC over the pairs within each fold, and each sorted row's share of its error."""
    pairs, value = 0.0, 0.0
    placed: list[tuple[Indices | slice, Outcome, Floats]] = []
    for rows, part in _within_folds(ranking, fold):
        placed.append((rows, part.outcome, placements := part.placements()))
        pairs += float(part.events.sum() * part.non_events.sum())
        value += part.outcome.sum(placements)
    if pairs == 0:
        return None
    value /= 2 * pairs
    influence = placements if fold is None else np.empty(len(ranking.score))
    for rows, outcome, placements in placed:
        influence[rows] = _deviations(placements, outcome, value)
    influence /= pairs
    return _Area(value, influence)


def _within_folds(ranking: Ranking, fold: Indices | None) -> Iterator[tuple[Indices | slice, Ranking]]:
    """Each fold's sorted rows and their ranking, one at a time, since all would be as large as the whole."""
    if fold is None:
        yield slice(None), ranking
        return
    codes = np.flatnonzero(np.bincount(fold))
    fold = fold.astype(np.min_scalar_type(codes[-1]))[ranking.order]
    for code in codes.tolist():
        yield (rows := np.flatnonzero(fold == code)), ranking.take(rows)


def _deviations(placements: Floats, outcome: Outcome, overall: float) -> Floats:
    """Placements about their class's mean, scaled so that their squares sum to DeLong's sample variances."""
    centre, scale = np.zeros(2), np.ones(2)
    won, event = outcome.sum(placements) / 2, outcome.event
    for index, (members, patients) in enumerate(zip((event, ~event), outcome.class_patients, strict=True)):
        if patients > 1:
            centre[index], scale[index] = won / outcome.total(members), math.sqrt(patients / (patients - 1))
        else:
            # A fold's only event cannot vary about its own mean.
            centre[index] = overall * outcome.total(~members)
    deviations, rows = placements - centre[1], np.flatnonzero(event)
    deviations *= scale[1]
    deviations[rows] = (placements[rows] - centre[0]) * scale[0]
    return deviations


def _delong_se(influence: Floats, outcome: Outcome) -> float | None:
    return outcome.standard_error(influence) if outcome.has_each_class(2) else None


def _why_no_area(outcome: Outcome) -> str:
    return ONE_CLASS if outcome.one_class else _NO_PAIRS
