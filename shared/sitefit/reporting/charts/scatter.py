"""Thousands of points on two axes."""

from collections.abc import Iterator
from dataclasses import dataclass

from sitefit.reporting.charts.axis import Place
from sitefit.reporting.charts.legend import legend_height
from sitefit.reporting.charts.plot import Plot
from sitefit.reporting.drawing import NARROW
from sitefit.reporting.svg import mark


@dataclass(frozen=True)
class Scatter(Plot):
    """Its points are small and see-through, and lie under the series that are joined."""

    def size(self, narrow: bool) -> tuple[int, int]:
        width = NARROW if narrow else 560
        return width, legend_height(self.legend, width) + (300 if narrow else 420)

    def _lines(self, x: Place, y: Place) -> Iterator[str]:
        # The series take turns, so that the last does not bury the first.
        turns = [
            (place / len(each.points), {"x": x(point.x), "y": y(point.y), **each.look.symbol()})
            for each in self.series
            for place, point in enumerate(each.points)
            if not each.joined and point.y is not None
        ]
        dots = [dot for _, dot in sorted(turns, key=lambda turn: turn[0])]
        yield mark("symbol", dots, size=16, stroke_width=0, opacity=0.6)
        yield from super()._lines(x, y)

    def _points(self, x: Place, y: Place) -> Iterator[str]:
        return iter(())
