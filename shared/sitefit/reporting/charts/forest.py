"""Estimates in rows, with their intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from sitefit.domain.estimate import Estimate
from sitefit.reporting.cells import NOT_GIVEN
from sitefit.reporting.charts.axis import Axis, Place
from sitefit.reporting.charts.legend import GUIDE, LOOKS, Legend, Look, legend_height, legend_marks, symbols
from sitefit.reporting.drawing import CHOSEN, GRID, MUTED, NARROW, Cells
from sitefit.reporting.svg import INK, Spec, group, line, mark, text_width

MOST_LABELLED = 48

_ROW, _TIGHT_ROW, _LANE, _CROWD, _TALL, _AXIS = 23, 17, 11, 420, 760, 46


@dataclass(frozen=True)
class Row:
    """A row holds one estimate, or one for each series. A `crowd` row is thin, and named only in the table.

    An estimate with limits but no value is drawn as a bar, and one with neither is not drawn at all.
    `about` adds to its row of the table.
    """

    label: str
    estimates: tuple[tuple[Estimate, Look], ...] = ()
    role: Literal["plain", "apart", "crowd", "heading", "pooled", "prediction"] = "plain"
    about: Cells = ()
    chosen: bool = False

    @property
    def is_drawn(self) -> bool:
        return any(each.value is not None or each.low is not None for each, _ in self.estimates)


def single(estimate: Estimate) -> tuple[tuple[Estimate, Look], ...]:
    return ((estimate, LOOKS[0]),)


@dataclass(frozen=True)
class Forest:
    """`noun` says what the rows' labels are. With `figures`, each row's estimate is printed beside it."""

    rows: tuple[Row, ...]
    axis: Axis
    guide: float | None = None
    legend: Legend = ()
    noun: str = "Site"
    figures: bool = False

    def size(self, narrow: bool) -> tuple[int, int]:
        width = NARROW if narrow else 720 if self.figures else 480
        return width, legend_height(self.legend, width) + 4 + round(sum(self._heights())) + _AXIS

    def marks(self, narrow: bool) -> list[str]:
        width, _ = self.size(narrow)
        top, heights = legend_height(self.legend, width) + 4, self._heights()
        middles = [end - height / 2 for end, height in zip(accumulate(heights), heights, strict=True)]
        rows = list(zip(self.rows, middles, strict=True))
        named = [
            (row, top + y, height)
            for (row, y), height in zip(rows, heights, strict=True)
            if row.role != "crowd"
        ]
        labelled = [_width(row, row.label) for row, *_ in named if row.role != "heading"]
        left = min(max(labelled, default=0) + 14, 132 if narrow else int(width * 0.34))
        printed = [(row, y) for row, y, _ in named if self.figures and row.is_drawn and not narrow]
        right = self.axis.overhang + max((_width(row, self.text(row)) for row, _ in printed), default=0)
        length = width - left - right
        tall, x = sum(heights), self.axis.along(0, length)
        plot = group(
            [self.axis.below(length, tall), self._guide(x, tall), *self._estimates(x, rows)], left, top
        )
        chosen = [{"y": y - height / 2, "height": height} for row, y, height in named if row.chosen]
        figures = [{"text": self.text(row), "y": y, "font_weight": _weight(row)} for row, y in printed]
        return [
            *legend_marks(self.legend, width, dashes=False),
            mark("rect", chosen, x=0, width=width, fill=CHOSEN),
            plot,
            *_labels(named, width, left),
            mark("text", figures, x=width - 2, anchor="end"),
        ]

    def listing(self) -> Iterator[dict[str, str]]:
        names = {look: name for name, look in self.legend}
        for row in (each for each in self.rows if each.estimates):
            cells = {names.get(look, self.axis.title): self._cell(row, each) for each, look in row.estimates}
            yield {self.noun: row.label} | dict(row.about) | cells

    def text(self, row: Row) -> str:
        """Its first estimate, as the chart and the table print it."""
        return self._cell(row, row.estimates[0][0])

    def _cell(self, row: Row, estimate: Estimate) -> str:
        if row.role == "prediction":
            return estimate.text(self.axis.digits or 2).replace("-", "−")
        return self.axis.cell(estimate)

    def _heights(self) -> list[float]:
        crowd = sum(row.role == "crowd" for row in self.rows)
        thin = min(4, _CROWD / max(sum(row.role == "crowd" and row.is_drawn for row in self.rows), 1))
        plain = max(_TIGHT_ROW, min(_ROW, _TALL // max(len(self.rows) - crowd, 1)))

        def height(row: Row) -> float:
            if row.role == "crowd":
                return thin * row.is_drawn
            return _LANE * len(row.estimates) + 12 if len(row.estimates) > 1 else plain

        return list(map(height, self.rows))

    def _guide(self, x: Place, height: float) -> str:
        at = [{"x": x(self.guide)}] if self.guide is not None and self.axis.holds(self.guide) else []
        return mark("rule", at, y=0, y2=height, **GUIDE.stroke())

    def _estimates(self, place: Place, rows: list[tuple[Row, float]]) -> Iterator[str]:
        def at(value: float) -> float:
            return place(self.axis.bounded(value))

        lines: list[Spec] = []
        points: dict[bool, list[Spec]] = {False: [], True: []}
        for row, estimate, look, y in _lanes(rows):
            value, low, high, thin = estimate.value, estimate.low, estimate.high, row.role == "crowd"
            if row.role == "pooled" and value is not None and low is not None and high is not None:
                corners = ((low, y), (value, y - 7), (high, y), (value, y + 7))
                yield line([(at(x), height) for x, height in corners], closed=True, fill=INK, stroke=INK)
                continue
            if low is not None and high is not None:
                lines.append({"x": at(low), "x2": at(high), "y": y, **_stroke(row, estimate, look)})
                ends = ((low, "triangle-left"), (high, "triangle-right"))
                beyond = (each for each in ends if not self.axis.holds(each[0]))
                points[True] += [{"x": at(x), "y": y, **look.symbol(), "shape": tip} for x, tip in beyond]
            if value is not None and self.axis.holds(value):
                hollow = row.role == "apart" or estimate.by_construction
                points[thin].append({"x": at(value), "y": y, **look.symbol(hollow=hollow)})
            elif value is not None:
                tip = "triangle-left" if value < self.axis.low else "triangle-right"
                points[thin].append({"x": at(value), "y": y, **look.symbol(), "shape": tip})
        yield mark("rule", lines)
        yield symbols(points[False])
        yield symbols(points[True], size=8)


def _weight(row: Row) -> str:
    return "bold" if row.chosen or row.role in ("heading", "pooled") else "normal"


def _width(row: Row, text: str) -> int:
    return text_width(text, bold=_weight(row) == "bold")


def _lanes(rows: list[tuple[Row, float]]) -> Iterator[tuple[Row, Estimate, Look, float]]:
    for row, middle in rows:
        for lane, (estimate, look) in enumerate(row.estimates):
            yield row, estimate, look, middle + _LANE * (lane - (len(row.estimates) - 1) / 2)


def _stroke(row: Row, estimate: Estimate, look: Look) -> Spec:
    if row.role == "prediction":
        return Look(INK, None, (5, 3), width=2.5).stroke()
    if estimate.value is None:
        return Look(look.colour, None, width=2 if row.role == "crowd" else 8, opacity=0.35).stroke()
    thin = Look(look.colour, None, width=0.7, opacity=0.55)
    return (thin if row.role == "crowd" else Look(look.colour, None, width=1.6)).stroke()


def _labels(rows: list[tuple[Row, float, float]], width: int, left: int) -> list[str]:
    """A row with nothing to draw says so where its mark would be."""
    labels = [
        {
            "text": row.label,
            "y": y,
            "font_weight": _weight(row),
            "limit": width if row.role == "heading" else left - 8,
        }
        for row, y, _ in rows
    ]
    bands = [{"y": y - tall / 2 + 1, "height": tall - 2} for row, y, tall in rows if row.role == "heading"]
    absent = [{"y": y} for row, y, _ in rows if row.estimates and not row.is_drawn]
    dividers = [{"y": y + height / 2} for row, y, height in rows if len(row.estimates) > 1]
    return [
        mark("rect", bands, x=0, width=width, fill="#eef2f5"),
        mark("rule", dividers[:-1], x=0, x2=width, stroke=GRID),
        mark("text", labels, x=2),
        mark("text", absent, text=NOT_GIVEN, x=left + 4, font_style="italic", fill=MUTED),
    ]
