"""A flow diagram: those considered, those left out, those analysed, and how they divide."""

from collections.abc import Iterator
from dataclasses import dataclass

from sitefit.reporting.drawing import MUTED, NARROW, WASH
from sitefit.reporting.svg import mark
from sitefit.wording import capitalised

Box = tuple[str, str]

_HEIGHT, _STEP = 46, 62


@dataclass(frozen=True)
class FlowDiagram:
    """Each box has a count, and words under it.

    A time to an event adds the `lost`, and the `competing` events within the second of the `outcomes`.
    """

    considered: Box
    excluded: Box
    analysed: Box
    outcomes: tuple[Box, Box]
    lost: Box | None = None
    competing: Box | None = None

    def size(self, narrow: bool) -> tuple[int, int]:
        return NARROW if narrow else 480, (4 if self.lost else 3) * _STEP + _HEIGHT + 14

    def listing(self) -> Iterator[dict[str, str]]:
        boxes = (self.considered, self.excluded, self.analysed, *self.outcomes, self.competing, self.lost)
        for count, words in filter(None, boxes):
            yield {"Who": capitalised(words), "How many": count}

    def marks(self, narrow: bool) -> list[str]:
        width, _ = self.size(narrow)
        half, middle, last = width / 2 - 20, width / 2, 3 * _STEP + 10
        left, right = 1 + half / 2, width - 1 - half / 2
        boxes = [
            (middle, 1, self.considered),
            (right, _STEP, self.excluded),
            (middle, 2 * _STEP, self.analysed),
            (left, last, self.outcomes[0]),
            (right, last, self.outcomes[1]),
        ]
        lines = [
            (middle, _HEIGHT, middle, last - 12),
            (middle, _STEP + _HEIGHT / 2, right, _STEP + _HEIGHT / 2),
            (left, last - 12, right, last - 12),
            (left, last - 12, left, last),
            (right, last - 12, right, last),
        ]
        if self.lost and self.competing:
            below = last + _STEP
            boxes += [(left, below, self.lost), (right, below, self.competing)]
            lines += [
                (middle, last - 12, middle, below + _HEIGHT / 2),
                (middle, below + _HEIGHT / 2, left, below + _HEIGHT / 2),
                (right, last, right, below),
            ]
        corners = [{"x": x - half / 2, "y": y} for x, y, _ in boxes]
        return [
            mark(
                "rule", [dict(zip(("x", "y", "x2", "y2"), line, strict=True)) for line in lines], stroke=MUTED
            ),
            mark("rect", corners, width=half, height=_HEIGHT, fill=WASH, stroke=MUTED),
            mark(
                "text",
                [{"x": x, "y": y + 15, "text": box[0]} for x, y, box in boxes],
                anchor="middle",
                font_weight="bold",
            ),
            mark(
                "text",
                [{"x": x, "y": y + 32, "text": box[1]} for x, y, box in boxes],
                anchor="middle",
                font_size=12,
            ),
        ]
