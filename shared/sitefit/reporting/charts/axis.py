"""An axis, with limits that fit the data."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, Self

from sitefit.domain.estimate import Estimate
from sitefit.domain.metric import Metric
from sitefit.reporting.cells import figure_of
from sitefit.reporting.drawing import Spec

Scale = Literal["linear", "log", "utc"]

_MARGIN = 0.04
_EPOCH, _DAY, _FEWEST_DAYS_BY_MONTH = date(1970, 1, 1), 86_400_000, 58
_SMALLEST_RATIO = 0.01
_NEAR_ONE = (0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2)
_DECADES = tuple(step * 10.0**power for power in range(-2, 7) for step in (1, 2, 5))


@dataclass(frozen=True)
class Axis:
    """Whatever lies past `low` or `high` is drawn at that end. A `utc` axis is in milliseconds.

    In a table, an estimate on it has `digits` decimals, or else four significant figures.
    """

    title: str
    low: float
    high: float
    scale: Scale = "linear"
    format: str = "~f"
    digits: int | None = None

    @classmethod
    def fitting(
        cls,
        title: str,
        values: Iterable[float | None],
        *,
        scale: Scale = "linear",
        format: str = "~f",
        within: tuple[float, float] = (-1e15, 1e15),
        digits: int | None = None,
    ) -> Self:
        known = [min(max(value, within[0]), within[1]) for value in values if value is not None]
        low, high = min(known, default=0.0), max(known, default=1.0)
        if scale == "log":
            low, high = max(low, _SMALLEST_RATIO) / 1.08, max(high, _SMALLEST_RATIO) * 1.08
        else:
            margin = _MARGIN * (high - low) or 0.05
            low, high = max(low - margin, within[0]), min(high + margin, within[1])
        return cls(title, low, high, scale, format, digits)

    @classmethod
    def of_metric(cls, metric: Metric, estimates: Iterable[Estimate]) -> Self:
        values = [
            metric.target,
            *(value for each in estimates for value in (each.value, each.low, each.high)),
        ]
        scale: Scale = "log" if metric.scale == "log" else "linear"
        return cls.fitting(metric.label, values, scale=scale, within=metric.within, digits=metric.decimals)

    @property
    def overhang(self) -> int:
        """The room past its end for half of the last tick's label."""
        return 36 if self.scale == "utc" else 22

    def cell(self, estimate: Estimate) -> str:
        if self.digits is None:
            return "–" if estimate.value is None else f"{estimate.value:,.{6 if self.format == ',d' else 4}g}"
        return figure_of(estimate, self.digits)

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def bounded(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def vega_scale(self, name: str, start: float, end: float) -> Spec:
        scale = {"name": name, "type": self.scale, "domain": [self.low, self.high], "range": [start, end]}
        return scale | ({"zero": False} if self.scale == "linear" else {})

    def vega_axis(self, name: str, length: float) -> Spec:
        axis = {"scale": name, "orient": "bottom" if name == "x" else "left", "grid": True, "aria": False}
        ticks: Spec = {"tickCount": max(3, round(length / 70))}
        if self.scale == "utc":
            ticks = self._dates(max(2, int(length / 85)))
        if self.scale == "log":
            close = self.low > 0.4 and self.high < 2.5
            ticks = {"values": list(filter(self.holds, _NEAR_ONE if close else _DECADES))}
        title = f"{self.title} (log scale)" if self.scale == "log" else self.title
        return axis | {"format": self.format, "title": title} | ticks

    def _dates(self, count: int) -> Spec:
        """Mondays, or the starts of months. Ticks that were finer than their labels would repeat them."""
        days = [
            _EPOCH + timedelta(day) for day in range(math.ceil(self.low / _DAY), int(self.high / _DAY) + 1)
        ]
        is_short = len(days) < _FEWEST_DAYS_BY_MONTH
        ticks = [day for day in days if (day.weekday() == 0 if is_short else day.day == 1)]
        step = math.ceil(len(ticks) / count) or 1
        return {
            "values": [instant(day) for day in ticks[::step]],
            "format": "%d %b %Y" if is_short else "%b %Y",
        }


def instant(day: date) -> int:
    """A day's place on a `utc` axis."""
    return (day - _EPOCH).days * _DAY
