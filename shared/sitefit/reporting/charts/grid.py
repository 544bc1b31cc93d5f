"""A table of shaded cells."""

from dataclasses import dataclass
from typing import NamedTuple

from sitefit.reporting.charts.forest import MOST_LABELLED
from sitefit.reporting.drawing import INK, MUTED, NARROW, Spec, group, mark, text_width

_ROW, _CROWD, _SLANT = 28, 480, 35
_SHADES = ["#f6fafd", "#c3ddef", "#3c8fc9"]  # the darkest still carries black text


class Cell(NamedTuple):
    """`shade` runs from 0 to 1. A cell with none is left white, and one that stands `apart` is outlined."""

    text: str
    shade: float | None = None
    apart: bool = False


@dataclass(frozen=True)
class Grid:
    """With too many rows to name, each is a thin stripe of shades. Give those best first."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str, tuple[Cell, ...]], ...]

    @property
    def _crowded(self) -> bool:
        return len(self.rows) > MOST_LABELLED

    def size(self, narrow: bool) -> tuple[int, int]:
        left, top, across, down = self._layout(narrow)
        return left + across * len(self.columns) + 2, top + round(down * len(self.rows)) + 4

    def marks(self, narrow: bool) -> list[Spec]:
        left, top, across, down = self._layout(narrow)
        cells = [
            (left + across * column, top + down * row, cell)
            for row, (_, line) in enumerate(self.rows)
            for column, cell in enumerate(line)
        ]
        box: Spec = {"width": across - 2, "height": down if self._crowded else down - 2}
        shaded = mark(
            "rect", [{"x": x, "y": y, "fill": c.shade} for x, y, c in cells if c.shade is not None], **box
        )
        shaded["encode"]["enter"]["fill"] = {"scale": "shade", "field": "fill"}
        outlined = [
            {
                "x": x,
                "y": y,
                "stroke": INK if cell.apart else "#c3cdd4",
                "strokeDash": [4, 2] if cell.apart else [],
            }
            for x, y, cell in cells
            if (cell.apart or cell.shade is None) and not self._crowded
        ]
        names = [{"text": name, "y": top + down * (row + 0.5)} for row, (name, _) in enumerate(self.rows)]
        figures = [{"x": x + across / 2 - 1, "y": y + down / 2, **_lettering(cell)} for x, y, cell in cells]
        words = [
            mark("text", names, x=2, limit=left - 8),
            mark("text", figures, align="center", limit=across - 4),
        ]
        caption = mark("text", [{"text": [f"{len(self.rows)} rows,", "best first"]}], x=2, y=top + 10)
        scale = {"name": "shade", "domain": [0, 0.5, 1], "range": _SHADES}
        marks = [
            shaded,
            mark("rect", outlined, **box),
            self._header(narrow),
            *([caption] if self._crowded else words),
        ]
        return [group(marks, scales=[scale])]

    def _layout(self, narrow: bool) -> tuple[int, int, int, float]:
        left = min(
            max(text_width(name) for name, _ in self.rows) + 12 if not self._crowded else 84,
            116 if narrow else 200,
        )
        room = ((NARROW if narrow else 760) - left) // len(self.columns)
        across, longest = min(max(room, 52), 170), min(max(map(text_width, self.columns)) + 8, 190)
        top = 26 if longest <= across else 20 + round(longest * 0.6)
        return left, top, across, _CROWD / len(self.rows) if self._crowded else _ROW

    def _header(self, narrow: bool) -> Spec:
        left, top, across, _ = self._layout(narrow)
        names = [{"text": name, "x": left + across * (at + 0.5)} for at, name in enumerate(self.columns)]
        if top == 26:
            return mark("text", names, y=top - 12, align="center", fontWeight="bold", limit=across)
        return mark("text", names, y=top - 8, align="right", angle=_SLANT, limit=min(190, left + across / 2))


def _lettering(cell: Cell) -> Spec:
    if cell.shade is None:
        return {"text": cell.text, "fill": MUTED, "fontStyle": "italic"}
    return {"text": cell.text, "fill": "black", "fontStyle": "normal"}
