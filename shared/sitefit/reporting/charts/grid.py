"""A table of shaded cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import mul
from typing import NamedTuple

from sitefit.domain.estimate import Estimate
from sitefit.domain.metric import Metric
from sitefit.reporting.cells import NOT_GIVEN, figure_of, value_of
from sitefit.reporting.charts.forest import MOST_LABELLED
from sitefit.reporting.drawing import CHOSEN, MUTED, NARROW
from sitefit.reporting.svg import INK, Spec, mark, text_width

_ROW, _TIGHT_ROW, _TALL, _CROWD, _SLANT = 28, 19, 760, 480, 35
_NOT_RUN = "not run"
_SHADES = ((246, 250, 253), (195, 221, 239), (60, 143, 201))  # the darkest still carries black text


class Cell(NamedTuple):
    """It has no `estimate` if the model was not run there. One that stands `apart` is outlined."""

    estimate: Estimate | None
    apart: bool = False


@dataclass(frozen=True)
class Grid:
    """With too many rows to name, each is a thin stripe of shades. Give those best first."""

    metric: Metric
    columns: tuple[str, ...]
    rows: tuple[tuple[str, tuple[Cell, ...]], ...]
    chosen: str | None = None

    @property
    def _crowded(self) -> bool:
        return len(self.rows) > MOST_LABELLED + 1

    def size(self, narrow: bool) -> tuple[int, int]:
        left, top, across, down = self._layout(narrow)
        return left + across * len(self.columns) + 2, top + round(down * len(self.rows)) + 4

    def marks(self, narrow: bool) -> list[str]:
        left, top, across, down = self._layout(narrow)
        cells = [
            (left + across * column, top + down * row, cell)
            for row, (_, line) in enumerate(self.rows)
            for column, cell in enumerate(line)
        ]
        box: Spec = {"width": across - 2, "height": down if self._crowded else down - 2}
        shades = ((x, y, self._shade(cell)) for x, y, cell in cells)
        shaded = mark(
            "rect", [{"x": x, "y": y, "fill": _colour(z)} for x, y, z in shades if z is not None], **box
        )
        outlined = [
            {
                "x": x,
                "y": y,
                "stroke": INK if cell.apart else "#c3cdd4",
                "stroke_dasharray": [4, 2] if cell.apart else [],
            }
            for x, y, cell in cells
            if (cell.apart or self._shade(cell) is None) and not self._crowded
        ]
        names = [
            {
                "text": name,
                "y": top + down * (row + 0.5),
                "font_weight": "bold" if name == self.chosen else "normal",
            }
            for row, (name, _) in enumerate(self.rows)
        ]
        band = [{"y": top + down * row - 1} for row, (name, _) in enumerate(self.rows) if name == self.chosen]
        figures = [
            {"x": x + across / 2 - 1, "y": y + down / 2, **self._lettering(cell)} for x, y, cell in cells
        ]
        words = [
            mark("text", names, x=2, limit=left - 8),
            mark("text", figures, anchor="middle", limit=across - 4),
        ]
        lines = [{"text": f"{len(self.rows)} rows,", "y": top + 10}, {"text": "best first", "y": top + 25}]
        return [
            mark("rect", band, x=0, width=left, height=down, fill=CHOSEN),
            shaded,
            mark("rect", outlined, **box),
            self._header(narrow),
            *([mark("text", lines, x=2)] if self._crowded else words),
        ]

    def listing(self) -> Iterator[dict[str, str]]:
        for name, line in self.rows:
            yield {"At site": name} | {
                column: figure_of(each.estimate, self.metric.decimals) if each.estimate else _NOT_RUN
                for column, each in zip(self.columns, line, strict=True)
            }

    def _shade(self, cell: Cell) -> float | None:
        """From 0 to 1. A cell with none is left white."""
        found = cell.estimate
        return (
            self.metric.merit(found.value)
            if found and found.value is not None and not found.by_construction
            else None
        )

    def _lettering(self, cell: Cell) -> Spec:
        found = cell.estimate
        if found and found.value is not None:
            text = value_of(found, self.metric.decimals) + "*" * found.by_construction
        else:
            text = _NOT_RUN if found is None else NOT_GIVEN if found.low is None else "a range"
        if self._shade(cell) is None:
            return {"text": text, "fill": MUTED, "font_style": "italic"}
        return {"text": text, "fill": "black", "font_style": "normal"}

    def _layout(self, narrow: bool) -> tuple[int, int, int, float]:
        left = min(
            84 if self._crowded else max(text_width(name, bold=True) for name, _ in self.rows) + 12,
            116 if narrow else 240,
        )
        room = ((NARROW if narrow else 760) - left) // len(self.columns)
        across = min(max(room, 52), 170)
        longest = min(max(text_width(name, bold=True) for name in self.columns) + 4, 190)
        top = 26 if longest <= across else 20 + round(longest * 0.6)
        down = max(_TIGHT_ROW, min(_ROW, _TALL // len(self.rows)))
        return left, top, across, _CROWD / len(self.rows) if self._crowded else down

    def _header(self, narrow: bool) -> str:
        left, top, across, _ = self._layout(narrow)
        names = [{"text": name, "x": left + across * (at + 0.5)} for at, name in enumerate(self.columns)]
        if top == 26:
            return mark("text", names, y=top - 12, anchor="middle", font_weight="bold", limit=across)
        return mark("text", names, y=top - 8, anchor="end", angle=_SLANT, limit=min(190, left + across / 2))


def _colour(shade: float) -> str:
    weights = (max(1 - 2 * shade, 0), 1 - abs(1 - 2 * shade), max(2 * shade - 1, 0))
    mixed = (sum(map(mul, weights, channel)) for channel in zip(*_SHADES, strict=True))
    return "#" + bytes(map(round, mixed)).hex()
