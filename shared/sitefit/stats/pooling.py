"""Random-effects meta-analysis across sites."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.estimate import FEWEST_FOR_A_HEADLINE, Estimate
from sitefit.domain.estimate import Pooled as Pooled
from sitefit.errors import BadInput
from sitefit.stats.inputs import Floats, as_numbers, check_proportion
from sitefit.stats.scales import PLAIN, Scale, scale_of

Range = tuple[Estimate, Estimate]
# A range on the scale of analysis: its lower end, its upper end, and the standard error at an end.
Bounds = tuple[float, float, float]

_TOO_FEW = "pooling needs estimates from two or more sites"
_ONLY_A_RANGE = "hidden counts leave too few sites with a value, so this is the range that they allow"
_NO_PREDICTION = "two sites give no prediction interval"
_POOR_SPREAD = "with fewer than five sites, the spread between them is poorly known"
_EXTREME = 1e30
_FEWEST_FOR_A_SPREAD = 5


def pool(estimates: ArrayLike, ses: ArrayLike, scale: Scale = PLAIN) -> Pooled:
    """Pool estimates as they are given. If they are on a `scale`, the answer is taken back from it.

    τ² is by REML. The interval is Hartung and Knapp's on k − 1 degrees of freedom, with its scale factor
    floored at 1, lest sites that happen to agree give absurd precision. The prediction interval for a new
    site is on k − 2.
    """
    estimates = as_numbers(estimates, "estimates")
    ses = as_numbers(ses, "ses", rows=len(estimates))
    if ses.min() <= 0:
        raise BadInput(
            f"A standard error is {ses.min():g}, but each must be above 0. Leave out that estimate."
        )
    if max(ses.max(), np.abs(estimates).max()) > _EXTREME or ses.min() < 1 / _EXTREME:
        raise BadInput("Estimates and standard errors must be between 1e-30 and 1e30 in size. Rescale them.")
    return _pool(estimates, ses, scale)


def pool_metric(
    key: str, estimates: Sequence[Estimate], *, ranges: Sequence[Range] = (), missing: int = 0
) -> Pooled:
    """Pool one estimate for each site: AUROC and rates as logits, O/E as a log, the rest as they are.

    A site with a hidden count gives one of the `ranges`: the lowest and highest that its estimate can be.
    Sites whose estimate is null or has no standard error are added to the count of those `missing`.
    """
    if any(estimate.by_construction for estimate in estimates):
        reason = "fixed by the way the method was fitted, so not evidence"
        return Pooled(None, reason=reason, by_construction=True, sites_missing=missing)
    scale = scale_of(key)
    known = [(point, estimate) for estimate in estimates if (point := scale.forward(estimate))]
    values, ses = np.array([point for point, _ in known]).reshape(-1, 2).T
    bounds = [found for ends in ranges if (found := _bounds(ends, scale))]
    every = [*(estimate for _, estimate in known), *chain(*ranges)]
    pooled = _pool(values, ses, scale, bounds)
    if bounds and len(known) + len(bounds) > 1 and _rests_on_ranges(pooled, values, ses, scale):
        # Any weighted mean of the sites lies between the lowest and the highest that one of them can be.
        possible = [each.value for each in every if each.value is not None]
        pooled = Pooled(None, min(possible), max(possible), reason=_ONLY_A_RANGE)
    return replace(
        pooled,
        decimals=max((each.decimals for each in every if each.decimals is not None), default=None),
        sites=len(known) + len(bounds),
        sites_as_range=len(bounds),
        sites_missing=missing + len(estimates) + len(ranges) - len(known) - len(bounds),
    )


def pool_ranges(key: str, ranges: Sequence[Range], *, sites: int) -> Pooled:
    """Pool the lowest and highest that each estimate can be, which are the same unless a count is hidden."""
    known = [lowest for lowest, highest in ranges if lowest == highest]
    hidden = [(lowest, highest) for lowest, highest in ranges if lowest != highest]
    return pool_metric(key, known, ranges=hidden, missing=sites - len(ranges))


def pool_differences(key: str, differences: Sequence[Estimate], *, sites: int) -> Pooled:
    """Pool paired differences as they are, whatever the metric's own scale.

    Where the two sides never differ there is no standard error. To leave such a site out would push the mean
    away from 0, so it takes the smallest of the others'.
    """
    smallest = min((each.se for each in differences if each.se), default=None)
    same = sum(each.value == each.se == 0 for each in differences)
    if smallest is None and same > 1:
        return Pooled(0.0, 0.0, 0.0, 0.0, tau2=0.0, sites=same, sites_missing=sites - same)
    entering = [replace(each, se=smallest) if each.value == each.se == 0 else each for each in differences]
    return pool_metric(f"{key}_difference", entering, missing=sites - len(entering))


def chance_above(key: str, pooled: Pooled, limit: float) -> float | None:
    """The chance that a new site's true value is above `limit`, if there is a prediction interval to show."""
    from scipy.special import stdtr

    scale = scale_of(key)
    mean, edge = (scale.forward(Estimate(each, se=1)) for each in (pooled.value, limit))
    if not (pooled.prediction and mean and edge):
        return None
    spread = math.sqrt((pooled.tau2 or 0) + (pooled.se or 0) ** 2)
    return float(stdtr(pooled.sites - pooled.sites_as_range - 2, (mean[0] - edge[0]) / spread))


def predictive_values(
    sensitivity: float, specificity: float, prevalence: float
) -> tuple[float | None, float | None]:
    """PPV and NPV at a stated prevalence. Each is None if no patient would get that result."""
    check_proportion(prevalence, "prevalence")
    tp, tn = sensitivity * prevalence, specificity * (1 - prevalence)
    flagged, cleared = tp + (1 - specificity) * (1 - prevalence), tn + (1 - sensitivity) * prevalence
    return tp / flagged if flagged else None, tn / cleared if cleared else None


def _pool(values: Floats, ses: Floats, scale: Scale, bounds: Sequence[Bounds] = ()) -> Pooled:
    """Sites that give only `bounds` move the mean and τ², and add no degrees of freedom."""
    from scipy.special import stdtrit

    sites, variances = len(values), ses**2
    if sites < 2:
        return Pooled(None, reason=_TOO_FEW, sites=sites)
    if bounds:
        values, variances, tau2 = _with_censored(values, variances, bounds)
    else:
        tau2 = _reml(values.tobytes(), variances.tobytes())
    weights = 1 / (variances + tau2)
    total = weights.sum()
    mean = float(weights @ values / total)
    se = math.sqrt(max(weights @ (values - mean) ** 2 / (sites - 1), 1) / total)
    reach = float(stdtrit(sites - 1, 0.975)) * se
    ahead = float(stdtrit(sites - 2, 0.975)) * math.sqrt(tau2 + se**2) if sites > 2 else None
    return Pooled(
        value=scale.back(mean),
        low=scale.back(mean - reach),
        high=scale.back(mean + reach),
        se=se,
        prediction_low=None if ahead is None else scale.back(mean - ahead),
        prediction_high=None if ahead is None else scale.back(mean + ahead),
        tau2=tau2,
        i2=100 * tau2 / (tau2 + _typical_variance(variances[:sites])),
        sites=sites,
        note=_NO_PREDICTION if sites == 2 else _POOR_SPREAD if sites < _FEWEST_FOR_A_SPREAD else None,
    )


def _rests_on_ranges(pooled: Pooled, values: Floats, ses: Floats, scale: Scale) -> bool:
    """Whether too few sites have a value, or so few that ranges carry the mean outside their own interval."""
    if not FEWEST_FOR_A_HEADLINE <= len(values) < _FEWEST_FOR_A_SPREAD:
        return len(values) < FEWEST_FOR_A_HEADLINE
    alone = _pool(values, ses, scale)
    return not (alone.low or 0) <= (pooled.value or 0) <= (alone.high or 0)


def _bounds(ends: Range, scale: Scale) -> Bounds | None:
    """An end at the edge of the scale, as with no events or no errors, bounds nothing."""
    low, high = (scale.forward(Estimate(end.value, se=end.se)) for end in ends)
    if not (ses := [point[1] for point in (low, high) if point]):
        return None
    return low[0] if low else -math.inf, high[0] if high else math.inf, min(ses)


def _with_censored(
    values: Floats, variances: Floats, bounds: Sequence[Bounds]
) -> tuple[Floats, Floats, float]:
    """Add, for each range, the estimate that says as much about the mean as lying in that range does.

    Its normal likelihood has the slope and curvature of the censored one, P(low < estimate < high), at the
    pooled mean. So a range that is wide enough to hold any likely value carries no weight. τ² comes third. It
    is found on the censored likelihood itself, since those estimates depend on it.
    """
    low, high, ses = np.array(bounds).T
    places = np.concatenate([values, low[np.isfinite(low)], high[np.isfinite(high)]])
    grid = _candidates(places, variances, 1e-3, 40)
    start = np.full(len(grid), np.average(values, weights=1 / variances))
    for _ in range(4):
        tau2, mean = grid[:, None], start[:, None]
        weights, spread = 1 / (variances + tau2), np.sqrt(ses**2 + tau2)
        for _ in range(50):
            log_chance, centre, share = _truncated((low - mean) / spread, (high - mean) / spread)
            total = weights.sum(axis=1) + (share / spread**2).sum(axis=1)
            slope = (weights * (values - mean)).sum(axis=1) + (centre / spread).sum(axis=1)
            if (slope**2 / total).max() < 1e-12:
                break
            mean = mean + (slope / total)[:, None]
        deviance = (weights * (values - mean) ** 2 - np.log(weights)).sum(axis=1) - 2 * log_chance.sum(axis=1)
        best = int((deviance + np.log(total)).argmin())
        found, start = float(grid[best]), np.full(17, mean[best, 0])
        grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], len(start))
    return (
        np.append(values, (mean + spread * centre / share)[best]),
        np.append(variances, (spread**2 / share)[best] - found),
        found,
    )


def _truncated(first: Floats, last: Floats) -> tuple[Floats, Floats, Floats]:
    """Of a standard normal between two limits: the log of its chance, its mean, and 1 less its variance."""
    from scipy.special import log_ndtr

    first, last = np.maximum(first, np.minimum(last, 0) - 9), np.minimum(last, np.maximum(first, 0) + 9)
    # The lower tail keeps its precision, so a range in the upper one is reflected.
    side = np.where(first + last > 0, -1.0, 1.0)
    upper = np.maximum(side * first, side * last)
    lower = np.minimum(np.minimum(side * first, side * last), upper - 1e-4)
    log_chance = log_ndtr(upper) + np.log(-np.expm1(log_ndtr(lower) - log_ndtr(upper)))
    below, above = (np.exp(-(each**2) / 2 - log_chance) / math.sqrt(2 * math.pi) for each in (lower, upper))
    share = (below - above) ** 2 + upper * above - lower * below
    return log_chance, side * (below - above), np.clip(share, 1e-4, 1)


def _typical_variance(variances: Floats) -> float:
    """(k−1)Σf / [(Σf)² − Σf²], with the denominator as a sum of products, which cannot cancel."""
    precision = 1 / variances
    return float((len(variances) - 1) * precision.sum() / (2 * precision[1:] @ precision.cumsum()[:-1]))


@lru_cache(maxsize=1024)
def _reml(*arrays: bytes) -> float:
    """The criterion can have several minima, so find the best on a grid, then close in on its derivative.

    It takes the estimates and variances as bytes, so that methods which share figures share the search.
    """
    values, variances = (np.frombuffer(each) for each in arrays)
    grid = _candidates(values, variances, 1e-4, 200)
    fit = _weighted_fit(values, variances, grid)
    best = int(_restricted_deviance(*fit).argmin())
    if best == 0 and _deviance_slope(*(each[:1] for each in fit))[0] >= 0:
        return 0.0
    low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    for _ in range(8):
        grid = _evenly(low, high, 33)
        rising = max(int((_deviance_slope(*_weighted_fit(values, variances, grid)) >= 0).argmax()), 1)
        low, high = grid[rising - 1], grid[rising]
    return float(low + high) / 2


def _candidates(values: Floats, variances: Floats, least: float, count: int) -> Floats:
    """Values of τ²: 0, then `count` in equal ratios, from a share of the least variance upwards."""
    ends = variances.min() * least, 4 * ((values.max() - values.min()) ** 2 + variances.max())
    grid = np.zeros(count + 1)
    grid[1:] = 10 ** _evenly(np.log10(ends[0]), np.log10(ends[1]), count)
    grid[1], grid[-1] = ends
    return grid


def _evenly(low: float, high: float, count: int) -> Floats:
    """As np.linspace, whose checks cost as much as a fit."""
    grid = np.arange(float(count)) * ((high - low) / (count - 1)) + low
    grid[-1] = high
    return grid


def _weighted_fit(values: Floats, variances: Floats, tau2: Floats) -> tuple[Floats, Floats, Floats]:
    """At each τ²: the sites' weights w, their total, and each site's w(θ − μ)²."""
    weights = 1 / (variances + tau2[:, None])
    total = weights.sum(axis=1)
    return weights, total, weights * (values - (weights @ values / total)[:, None]) ** 2


def _restricted_deviance(weights: Floats, total: Floats, squares: Floats) -> Floats:
    """Σlog(v + τ²) + log Σw + Σw(θ − μ)²."""
    return np.log(total) - np.log(weights).sum(axis=1) + squares.sum(axis=1)


def _deviance_slope(weights: Floats, total: Floats, squares: Floats) -> Floats:
    return total - (weights**2).sum(axis=1) / total - (weights * squares).sum(axis=1)
