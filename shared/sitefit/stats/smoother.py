"""The smooth calibration curve, and the distances of the risks from it.

The curve is R's `lowess(risk, y, iter = 0)`: locally linear, tricube weights, span 2/3, fitted at points
1% of the range apart and joined by straight lines (Cleveland, JASA 1979). The tricube is a polynomial on each
side of a point, so every local fit follows from running sums of powers, in one pass over the rows.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.estimate import Estimate, undefined
from sitefit.domain.outcome import Outcome
from sitefit.errors import BadInput
from sitefit.stats.inputs import Floats, Indices, Observed, as_predictions
from sitefit.stats.intervals import normal_interval
from sitefit.stats.ranking import Ranking, holding

FEWEST_ROWS = 5
MAX_RESAMPLES = 100_000

_KEYS = ("ici", "e50", "e90")
_SPAN = 2 / 3
_DEGREES = np.arange(12)  # the tricube has degree 9, and a linear fit weights squares
_BINOMIAL = np.array([[math.comb(k, j) for j in _DEGREES] for k in _DEGREES], dtype=np.float64)
_LAG = np.maximum(_DEGREES[:, None] - _DEGREES, 0)
_NARROWEST = 1e-20  # of the range: closer risks count as tied, which keeps the 11th power in range


def calibration_errors(
    y: Observed, risk: ArrayLike, *, patient: ArrayLike | None = None, resamples: int = 0, seed: int = 0
) -> dict[str, Estimate]:
    """ICI, E50 and E90: the mean, median and 90th percentile of |curve − risk| (Austin and Steyerberg, 2019).

    Intervals need a bootstrap of patients, so they are given only with `resamples`.
    """
    return ranked_errors(Ranking.of(*as_predictions(y, risk, patient)), resamples, seed)


def ranked_errors(ranking: Ranking, resamples: int, seed: int) -> dict[str, Estimate]:
    if resamples != 0 and not 20 <= resamples <= MAX_RESAMPLES:
        raise BadInput(f"Ask for 20 to {MAX_RESAMPLES:,} resamples, or 0 for none, not {resamples}.")
    ranking = ranking.known()
    if len(ranking.score) < FEWEST_ROWS:
        return dict.fromkeys(_KEYS, undefined(f"a smooth curve needs {FEWEST_ROWS} or more rows"))
    values = _errors(ranking.outcome, ranking.score)
    if not resamples:
        return {key: Estimate(value) for key, value in zip(_KEYS, values, strict=True)}
    # Resampling inflates a distance, so its percentiles would sit too high. Only their spread is used.
    ses = _bootstrap(ranking, resamples, seed).std(axis=0, ddof=1).tolist()
    return {
        key: normal_interval(value, se, limits=(0, math.inf))
        for key, value, se in zip(_KEYS, values, ses, strict=True)
    }


def lowess(outcome: Outcome, risk: Floats) -> tuple[Floats, Floats]:
    """The curve's corners, for rows that weigh something, in ascending order of risk."""
    if risk[0] == risk[-1]:
        return risk[:1], np.array([outcome.prevalence])
    corners, event = _corners(risk), outcome.event
    # Every window holds the median, so powers about it lose few digits.
    x = (risk - risk[outcome.reaching(np.array((outcome.total() + 1) / 2))]) / (risk[-1] - risk[0])
    at = x[corners]
    width = _widths(x, outcome, at)
    edges = np.searchsorted(x, [at - 0.999 * width, at, at + 0.999 * width])
    edges[2] = np.maximum(edges[2], np.searchsorted(x, at, side="right"))
    weight, first, second = _weighted_sums(x, outcome, edges, at, width)
    event_edges = np.searchsorted(np.flatnonzero(event), edges)
    events, events_first, _ = _weighted_sums(x[event], outcome.take(event), event_edges, at, width)
    centre, level = first / weight, events / weight
    variance = second / weight - centre**2
    sloped = variance * width**2 > 1e-6
    slope = np.divide(events_first / weight - centre * level, variance, out=np.zeros_like(at), where=sloped)
    return risk[corners], level - slope * centre


def _errors(outcome: Outcome, risk: Floats) -> list[float]:
    distance = np.abs(np.interp(risk, *lowess(outcome, risk)) - risk)
    ascending, running = outcome.distribution(distance)
    ranks = np.array([0.5, 0.9]) * (running[-1] - 1)
    below, above = (ascending[holding(running, nearest(ranks))] for nearest in (np.floor, np.ceil))
    return [outcome.mean(distance), *(below + ranks % 1 * (above - below)).tolist()]


def _bootstrap(ranking: Ranking, resamples: int, seed: int) -> Floats:
    # Tied rows are put in order of outcome, so that the draws do not depend on the rows' first order.
    ranking = ranking.take(np.lexsort((ranking.outcome.event, ranking.score)))
    outcome, risk, rows = ranking.outcome, ranking.score, np.arange(len(ranking.score))
    owner = rows
    if outcome.patient is not None and outcome.repeat_visits:
        owner = np.unique(outcome.patient, return_inverse=True)[1]
    patients, generator = int(owner.max()) + 1, np.random.default_rng(abs(seed))
    draws: list[list[float]] = []
    while len(draws) < resamples:
        copies = np.bincount(generator.integers(patients, size=patients), minlength=patients)[owner]
        if len(drawn := np.repeat(rows, copies)) >= FEWEST_ROWS:
            draws.append(_errors(outcome.take(drawn), risk[drawn]))
    return np.array(draws)


def _corners(risk: Floats) -> Indices:
    """From each fitted row, the last within 1% of the range, or else the next with a higher risk."""
    delta, corners = 0.01 * (risk[-1] - risk[0]), [0]
    while (here := risk[corners[-1]]) < risk[-1]:
        last = int(risk.searchsorted(here + delta, "right")) - 1
        corners.append(last if risk[last] > here else last + 1)
    return np.array(corners)


def _widths(x: Floats, outcome: Outcome, at: Floats) -> Floats:
    """The distance from each point to the farthest of its nearest two thirds of the rows, by weight."""
    span = int(_SPAN * outcome.total() + 1e-7)
    # Each row that can begin a window of that weight, and the row that ends it.
    before = outcome.take(slice(outcome.reaching(np.array(outcome.total() - span + 1e-6)))).running_total()
    ends = outcome.reaching(before + span)
    low, high = x[: len(ends)], x[ends]
    nearest = (np.searchsorted(low + high, 2 * at) - np.array([[1], [0]])).clip(0, len(ends) - 1)
    return np.maximum(np.maximum(at - low[nearest], high[nearest] - at).min(axis=0), _NARROWEST)


def _weighted_sums(x: Floats, outcome: Outcome, edges: Indices, at: Floats, width: Floats) -> Floats:
    """Σw, Σwu and Σwu² in each window, where u = (x − at)/width and w = weight × (1 − |u|³)³."""
    sides = np.diff(_running_powers(x, outcome, edges), axis=0) / width[:, None] ** _DEGREES
    shift = _BINOMIAL * np.vander(-at / width, len(_DEGREES), increasing=True)[:, _LAG]
    left, right = np.einsum("akj,saj->ska", shift, sides)
    even, odd = left + right, right - left
    return even[0:3] - 3 * odd[3:6] + 3 * even[6:9] - odd[9:12]


def _running_powers(x: Floats, outcome: Outcome, edges: Indices) -> Floats:
    """Σxᵏ from the median to each edge. Summing outward keeps distant rows out of a narrow window's sums."""
    middle = np.searchsorted(x, 0)
    # `np.unique` would import numpy.ma, which takes longer than the whole curve.
    cuts = np.array(sorted({*edges.ravel().tolist(), 0, int(middle), len(x)}))
    pieces, power = np.empty((len(cuts) - 1, len(_DEGREES))), outcome.weighted(np.ones_like(x))
    for degree in _DEGREES:
        pieces[:, degree] = np.add.reduceat(power, cuts[:-1])
        power *= x
    zero = np.searchsorted(cuts, middle)
    running = np.zeros((len(cuts), len(_DEGREES)))
    running[zero + 1 :] = np.cumsum(pieces[zero:], axis=0)
    running[:zero] = -np.cumsum(pieces[:zero][::-1], axis=0)[::-1]
    return running[np.searchsorted(cuts, edges)]
