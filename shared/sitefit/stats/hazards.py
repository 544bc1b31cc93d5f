"""The figures that use the times of events up to the horizon: Harrell's C and the Cox slope."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sitefit.domain.estimate import Estimate, undefined
from sitefit.domain.outcome import Outcome
from sitefit.stats.cox import RiskSets, event_times_reached, fit_cox
from sitefit.stats.inputs import Flags, Floats, Indices, Observed, as_predictions, as_scores
from sitefit.stats.intervals import logit_interval, normal_interval
from sitefit.stats.logistic import as_logits

# Weights, or whole numbers where all weights are 1, which are summed faster.
Amounts = NDArray[Any]


def harrell_c(y: Observed, risk: ArrayLike, *, patient: ArrayLike | None = None) -> Estimate:
    """Among pairs in which one had the event first, the share in which that one had the higher risk.

    Tied risks count a half, and two events at one time are no pair. The standard error is the infinitesimal
    jackknife, as in R's `survival::concordance`.
    """
    outcome, risk = as_scores(y, risk, patient, "risk")
    if isinstance(time := _times(outcome), Estimate):
        return time
    sampled, event = outcome.sampled, outcome.event
    # A row that is censored at an event's time outlasted it.
    place = 2 * event_times_reached(time, event) - event
    comparable = _partners(place, np.zeros(place.max() + 1, np.intp), event, sampled.weights)
    if not (twice_pairs := sampled.sum(comparable)):
        return undefined("no patient was followed for longer than one who had the event")
    weight = np.ones(len(risk), np.int32) if sampled.weight is None else sampled.weight
    concordant = _concordant(risk, place, event, weight)
    value = min(max(sampled.sum(concordant) / twice_pairs, 0.0), 1.0)
    return logit_interval(value, sampled.standard_error(2 * (concordant - value * comparable) / twice_pairs))


def hazard_slope(
    y: Observed, risk: ArrayLike, *, logit: ArrayLike | None = None, patient: ArrayLike | None = None
) -> Estimate:
    """The coefficient of log(−log(1 − risk)) in a Cox fit. Below 1, the risks are too extreme.

    With repeat visits or sampling weights the standard error is the robust one (Lin and Wei).
    """
    outcome, risk = as_predictions(y, risk, patient)
    if isinstance(time := _times(outcome), Estimate):
        return time
    logits, sampled = as_logits(logit, risk), outcome.sampled
    # Below a logit of −40, the cumulative hazard is the odds to the last digit.
    x = np.log(np.logaddexp(0, np.maximum(logits, -40))) + np.minimum(logits + 40, 0)
    x -= x.mean()
    fit = fit_cox(RiskSets(time, outcome.event, sampled.weights), x[None], start=float(np.ptp(x) < 15))
    if fit.aliased:
        return undefined("every patient at risk has the same risk")
    if not fit.finite:
        return undefined("the risks order the events perfectly, so the slope is infinite")
    variance = 1 / fit.information[0, 0]
    se = variance**0.5
    if not sampled.independent:
        se = sampled.standard_error(variance * fit.likelihood.score_residuals(x))
    return normal_interval(float(fit.coefficients[0]), float(se))


def _times(outcome: Outcome) -> Indices | Estimate:
    """The rank of each row's time up to the horizon, or why there can be no estimate."""
    if outcome.follow_up is None:
        return undefined("the outcome has no times")
    if outcome.follow_up.competing.any():
        return undefined("it is not defined under competing events")
    if not outcome.event.any():
        return undefined("no patient had the event")
    return outcome.follow_up.rank.astype(np.intp)


def _concordant(risk: Floats, place: Indices, event: Flags, weight: Amounts) -> Floats:
    """For each row, the weight of its concordant partners, and half that of those with the same risk."""
    order, tied = np.argsort(risk), np.zeros(1)
    if not (rises := np.diff(risk[order]) > 0).all():
        # Among equal risks the earlier row is put first, so that the pair is not taken for concordant.
        rank = np.append(0, rises.cumsum())
        order = order[np.argsort(rank * (place.max() + 1) + place[order])]
        new = np.append(True, rises | (np.diff(place[order]) > 0))
        tied = _partners(new.cumsum() - 1, rank[new], event[order], weight[order])
    partners = np.empty(len(risk))
    partners[order] = _inversions(place[order], weight[order]) + tied / 2
    return partners


def _partners(cell: Indices, group: Indices, event: Flags, weight: Floats) -> Floats:
    """For each row, the weight of those in its group that make a pair with it.

    A cell holds the rows of one group at one place in time. Cells are numbered in order, by `group` first.
    """
    starts = np.flatnonzero(np.diff(group, prepend=-1))
    rows, events = (np.bincount(cell, each, len(group)).astype(float) for each in (weight, weight * event))
    return np.where(event, _after(rows, starts)[cell], 0) + _before(events, starts)[cell]


def _inversions(place: Indices, weight: Amounts) -> Amounts:
    """For rows in order of risk, the weight of each one's concordant partners. An event's `place` is odd.

    The rows are divided by each bit of `place` in turn, the highest first, keeping their order. A pair is
    counted at the bit that parts it, so the work is n log(event times), in whole arrays.
    """

    def across(later: Amounts, starts: Indices) -> Amounts:
        earlier = place & 1 & ~later
        return earlier * _before(weight * later, starts) + later * _after(weight * earlier, starts)

    # Most rows outlast every event, and are done with in one pass.
    place = place.astype(np.int32)
    last = place == place.max()
    partners = across(last.astype(np.int32), np.zeros(1, np.intp))
    rows = np.flatnonzero(~last).astype(np.int32)
    place, weight, found = place[rows], weight[rows], partners[rows]
    for bit in reversed(range(int(place.max(initial=0)).bit_length())):
        later, prefix = (place >> bit) & 1, place >> (bit + 1)
        found += across(later, np.flatnonzero(np.append(True, prefix[1:] != prefix[:-1])))
        order = np.concatenate([np.flatnonzero(later == 0), np.flatnonzero(later == 1)])
        rows, place = rows.take(order), place.take(order)
        weight, found = weight.take(order), found.take(order)
    partners[rows] = found
    return partners


def _before(values: Amounts, starts: Indices) -> Amounts:
    """The sum of the earlier values in each one's group. Groups are runs, which begin at `starts`."""
    passed = values.cumsum(dtype=values.dtype) - values
    return np.asarray(passed - np.repeat(passed[starts], np.diff(starts, append=len(values))))


def _after(values: Amounts, starts: Indices) -> Amounts:
    passed, ends = values.cumsum(dtype=values.dtype), np.append(starts[1:], len(values))
    return np.asarray(np.repeat(passed[ends - 1], ends - starts) - passed)
