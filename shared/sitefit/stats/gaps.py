"""Differences between two groups of patients who do not overlap."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from sitefit.domain.estimate import Estimate, coarsest, undefined
from sitefit.domain.metric import METRICS, metric_keys
from sitefit.stats.intervals import NO_SPREAD, Z, normal_interval
from sitefit.stats.rates import RATES

Gap = TypeVar("Gap", bound=Estimate)

_LIMITS = ("low", "high", "prediction_low", "prediction_high")


def gap(key: str, group: Estimate, reference: Estimate) -> Estimate:
    """`group` less `reference`. Rates combine their Wilson limits (Newcombe, 1998); the rest their SEs."""
    if group.value is None or reference.value is None:
        return undefined(f"one group has no estimate: {(group if group.value is None else reference).reason}")
    value = group.value - reference.value
    if key not in RATES:
        return normal_interval(
            value, math.hypot(group.se, reference.se) if group.se and reference.se else None
        )
    if group.low is None or group.high is None or reference.low is None or reference.high is None:
        return Estimate(value, reason=NO_SPREAD)
    below = math.hypot(group.value - group.low, reference.high - reference.value)
    above = math.hypot(group.high - group.value, reference.value - reference.low)
    # The interval's width gives a standard error for pooling, even where a rate is 0 or 1.
    return Estimate(value, value - below, value + above, (below + above) / (2 * Z))


def gaps(group: Mapping[str, Estimate], reference: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """The gaps that bear on fairness, among the metrics that both groups have."""
    shared = group.keys() & reference.keys()
    found = {key: gap(key, group[key], reference[key]) for key in metric_keys("compared") if key in shared}
    if "specificity" in shared:
        cleared = gap("specificity", group["specificity"], reference["specificity"])
        found["false_positive_rate"] = cleared.negated()
    decimals = {
        key: coarsest(each[key if key in shared else "specificity"] for each in (group, reference))
        for key in found
    }
    return {key: within_limits(key, each.released_to(decimals[key])) for key, each in found.items()}


def within_limits(key: str, found: Gap) -> Gap:
    """A gap between two shares lies from −1 to 1, however wide a normal interval is."""
    if METRICS[key].basis == "risks" and METRICS[key].limits[1] > 1:
        return found
    limits = {name: getattr(found, name, None) or 0 for name in _LIMITS}
    beyond: dict[str, Any] = {name: math.copysign(1, each) for name, each in limits.items() if abs(each) > 1}
    return replace(found, **beyond) if beyond else found
