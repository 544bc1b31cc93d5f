"""Estimates as plain text."""

from sitefit.stats.estimate import Estimate


def number(value: float, decimals: int = 3) -> str:
    return f"{value:z.{decimals}f}" if abs(value) < 1e6 else f"{value:.3g}"


def span(low: float | None, high: float | None, decimals: int = 3) -> str:
    return "" if low is None or high is None else f"{number(low, decimals)} to {number(high, decimals)}"


def shown(estimate: Estimate, decimals: int = 3) -> str:
    """Such as "0.815 (0.786 to 0.841)". Without a value, it is the range if one is known, or else "n/a"."""
    limits = span(estimate.low, estimate.high, decimals)
    if estimate.value is None:
        return limits or "n/a"
    return number(estimate.value, decimals) + (f" ({limits})" if limits else "")
