"""An axis, with limits that fit the data."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, Self

from sitefit.domain.estimate import Estimate
from sitefit.domain.metric import Metric
from sitefit.reporting.cells import figure_of
from sitefit.reporting.drawing import GRID, MUTED
from sitefit.reporting.svg import mark, text_width

Scale = Literal["linear", "log", "utc"]
Place = Callable[[float], float]

_MARGIN, _BETWEEN_LABELS, _TINY = 0.04, 6, 1e-12
_FORMATS: dict[str, Callable[[float], str]] = {
    "~f": lambda value: f"{value:.10f}".rstrip("0").removesuffix("."),
    "~%": lambda value: f"{100 * value:g}%",
    ",d": lambda value: f"{value:,.0f}",
}
_EPOCH, _DAY, _FEWEST_DAYS_BY_MONTH = date(1970, 1, 1), 86_400_000, 58
_SMALLEST_RATIO = 0.01
_NEAR_ONE = (0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2)
_AROUND_ONE = (0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5)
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

    def along(self, start: float, end: float) -> Place:
        """From a value to its pixel, when the axis runs from `start` to `end`."""
        warp: Place = (lambda value: math.log(max(value, _TINY))) if self.scale == "log" else float
        low, span = warp(self.low), warp(self.high) - warp(self.low)
        return lambda value: start + (end - start) * ((warp(value) - low) / span if span else 0.5)

    def below(self, width: float, height: float) -> str:
        """Its grid, ticks and words, as the x axis of a frame of this size."""
        ticks = self._placed(self.along(0, width), width, lambda label: text_width(label) * 12 / 13)
        places = [{"x": round(x) + 0.5} for x, _ in ticks]
        labels = [{"x": x, "text": label} for x, label in ticks if label]
        return (
            mark("rule", places, y=0, y2=height, stroke=GRID)
            + mark(
                "rule", [*places, {"x": 0, "x2": width, "y2": height}], y=height, y2=height + 5, stroke=MUTED
            )
            + mark("text", labels, y=height + 13, anchor="middle", font_size=12)
            + mark("text", [{"text": self._heading}], x=width / 2, y=height + 31, anchor="middle")
        )

    def beside(self, width: float, height: float) -> str:
        """The same as the y axis."""
        ticks = self._placed(self.along(height, 0), height * 1.3, lambda label: 12)
        places = [{"y": round(y) + 0.5} for y, _ in ticks]
        labels = [{"y": y, "text": label} for y, label in ticks if label]
        left = min(max((text_width(label) for _, label in ticks), default=0) + 18, 52)
        return (
            mark("rule", places, x=0, x2=width, stroke=GRID)
            + mark("rule", [*places, {"y": 0, "y2": height, "x2": 0}], x=0, x2=-5, stroke=MUTED)
            + mark("text", labels, x=-7, anchor="end", font_size=12)
            + mark("text", [{"text": self._heading}], x=-left, y=height / 2, anchor="middle", angle=-90)
        )

    @property
    def _heading(self) -> str:
        return f"{self.title} (log scale)" if self.scale == "log" else self.title

    def _placed(self, at: Place, length: float, extent: Callable[[str], float]) -> list[tuple[float, str]]:
        """Each tick's pixel and label. One that would touch the last label has none."""
        placed, last, last_extent = [], -math.inf, 0.0
        for value, label in self._ticks(length):
            is_clear = abs(at(value) - last) >= (extent(label) + last_extent) / 2 + _BETWEEN_LABELS
            placed.append((at(value), label * is_clear))
            if is_clear:
                last, last_extent = at(value), extent(label)
        return placed

    def _ticks(self, length: float) -> list[tuple[float, str]]:
        if self.scale == "utc":
            return self._dates(max(2, int(length / 85)))
        values: list[float] = []
        if self.scale == "log":
            reach = max(self.high, 1 / max(self.low, _TINY))
            ladder = _NEAR_ONE if reach < 2.5 else _AROUND_ONE if reach < 7 else _DECADES
            values = list(filter(self.holds, ladder))
        # One tick gives no scale. So short a log axis is nearly linear.
        if len(values) < 2:
            values = self._round_numbers(max(3, round(length / 70)))
        return [(value, _FORMATS[self.format](value).replace("-", "−")) for value in values]

    def _round_numbers(self, count: int) -> list[float]:
        """About `count` multiples of 1, 2 or 5 times a power of ten."""
        if (rough := (self.high - self.low) / count) <= 0:
            return [self.low]
        steps = (each * 10.0 ** math.floor(math.log10(rough)) for each in (1, 2, 5, 10))
        step = min(steps, key=lambda each: abs(math.log(each / rough)))
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [number * step for number in range(first, last + 1)]

    def _dates(self, count: int) -> list[tuple[float, str]]:
        """Mondays, or the starts of months. Ticks that were finer than their labels would repeat them."""
        days = [
            _EPOCH + timedelta(day) for day in range(math.ceil(self.low / _DAY), int(self.high / _DAY) + 1)
        ]
        is_short = len(days) < _FEWEST_DAYS_BY_MONTH
        ticks = [day for day in days if (day.weekday() == 0 if is_short else day.day == 1)]
        step = math.ceil(len(ticks) / count) or 1
        return [(instant(day), day.strftime("%d %b %Y" if is_short else "%b %Y")) for day in ticks[::step]]


def instant(day: date) -> int:
    """A day's place on a `utc` axis."""
    return (day - _EPOCH).days * _DAY
