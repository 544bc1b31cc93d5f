"""Points and lines on two axes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from sitefit.domain.estimate import Estimate
from sitefit.reporting.charts.axis import Axis, Place
from sitefit.reporting.charts.legend import GUIDE, Legend, Look, legend_height, legend_marks, symbols
from sitefit.reporting.drawing import NARROW, Cells
from sitefit.reporting.svg import clipped, group, line, mark

_LEFT, _TOP, _BOTTOM = 60, 10, 46


class Point(NamedTuple):
    """With no `y`, its line breaks there, and its limits are drawn as a bar. `about` adds to its row."""

    x: float
    y: float | None
    low: float | None = None
    high: float | None = None
    hollow: bool = False
    decimals: int | None = None
    about: Cells = ()

    @classmethod
    def of(cls, x: float, y: Estimate, about: Mapping[str, str] | None = None) -> Self:
        return cls(x, y.value, y.low, y.high, y.by_construction, y.decimals, tuple((about or {}).items()))

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.y, self.low, self.high, by_construction=self.hollow, decimals=self.decimals)


@dataclass(frozen=True)
class Series:
    """One with no name stays out of the legend. `about` opens each of its points' rows in the table.

    A guide has no rows. Nor has an `overlay`, which smooths, joins or marks the points of another series.
    """

    name: str
    points: tuple[Point, ...]
    look: Look
    joined: bool = True
    marked: bool = True
    about: Cells = ()
    overlay: bool = False


@dataclass(frozen=True)
class Plot:
    series: tuple[Series, ...]
    x: Axis
    y: Axis

    @property
    def legend(self) -> Legend:
        return tuple({each.name: each.look for each in self.series if each.name}.items())

    def size(self, narrow: bool) -> tuple[int, int]:
        width = NARROW if narrow else 480
        return width, legend_height(self.legend, width) + _TOP + (240 if narrow else 310) + _BOTTOM

    def marks(self, narrow: bool) -> list[str]:
        width, height = self.size(narrow)
        top = legend_height(self.legend, width) + _TOP
        across, up = width - _LEFT - self.x.overhang, height - top - _BOTTOM
        x, y = self.x.along(0, across), self.y.along(up, 0)
        axes = self.x.below(across, up), self.y.beside(across, up)
        plot = group([*axes, clipped(self._lines(x, y), across, up), *self._points(x, y)], _LEFT, top)
        return [*legend_marks(self.legend, width), plot]

    def listing(self) -> Iterator[dict[str, str]]:
        for each in self.series:
            for point in () if each.overlay or each.look == GUIDE else each.points:
                x, y = self.x.cell(Estimate(point.x)), self.y.cell(point.estimate)
                yield dict((*each.about, (self.x.title, x), (self.y.title, y), *point.about))

    def _lines(self, x: Place, y: Place) -> Iterator[str]:
        """Series that look alike are one mark with breaks in it, so 200 sites cost little more than 4."""
        paths: dict[Look, list[tuple[float, float] | None]] = {}
        for each in self.series:
            if each.joined and each.points:
                steps = (None if point.y is None else (x(point.x), y(point.y)) for point in each.points)
                paths.setdefault(each.look, []).extend([*steps, None])
        for look, path in paths.items():
            yield line(path, **look.stroke())

    def _points(self, x: Place, y: Place) -> Iterator[str]:
        shown = [
            (point, each.look)
            for each in self.series
            for point in each.points
            if self.x.holds(point.x) and each.marked
        ]
        bars = [
            {"x": x(point.x), "y": y(self.y.bounded(point.low)), "y2": y(self.y.bounded(point.high))}
            | Look(look.colour, None, width=8 if point.y is None else 1, opacity=0.5 * look.opacity).stroke()
            for point, look in shown
            if point.low is not None and point.high is not None
        ]
        yield mark("rule", bars)
        dots = [
            {
                "x": x(point.x),
                "y": y(point.y),
                "size": 36 if look.width else 220,
                **look.symbol(hollow=point.hollow),
            }
            for point, look in shown
            if look.shape and point.y is not None and self.y.holds(point.y)
        ]
        yield symbols(dots)
