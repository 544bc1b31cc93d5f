"""How series are told apart: by colour (Okabe and Ito's, darkened), by shape and by dash, all at once."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from sitefit.domain.method import METHODS
from sitefit.reporting.drawing import MUTED
from sitefit.reporting.svg import INK, Spec, mark, text_width

_LINE, _SWATCH, _SPACE = 19, 30, 12


class Look(NamedTuple):
    colour: str
    shape: str | None
    dash: tuple[int, ...] = ()
    width: float = 1.8
    opacity: float = 1

    def stroke(self) -> Spec:
        return {
            "stroke": self.colour,
            "stroke_dasharray": list(self.dash),
            "stroke_width": self.width,
            "stroke_opacity": self.opacity,
        }

    def symbol(self, *, hollow: bool = False) -> Spec:
        return {"shape": self.shape, "stroke": self.colour, "fill": "white" if hollow else self.colour}


LOOKS = (
    Look("#0067a5", "circle"),
    Look("#c65300", "square", (7, 3)),
    Look("#008562", "triangle-up", (2, 2)),
    Look("#a8497f", "diamond", (8, 3, 2, 3)),
    Look(INK, "triangle-down", (4, 4)),
    Look("#94700a", "cross", (12, 3)),
)
_SITE_LOOKS = (
    *LOOKS,
    Look("#5b3fb5", "triangle-right"),
    Look("#00798c", "triangle-left", (7, 3)),
    Look("#7a4a21", "square", (2, 2)),
    Look("#d1246b", "circle", (8, 3, 2, 3)),
)
METHOD_LOOKS = dict(zip(METHODS, cycle(LOOKS)))
CROWD = Look("#0067a5", None, width=1, opacity=0.35)
GUIDE = Look(MUTED, None, (4, 3), width=1)
ALERT = Look("#b3200e", "saltire", width=0)

Legend = tuple[tuple[str, Look], ...]


def site_looks(sites: Sequence[str]) -> list[tuple[str, Look]]:
    """A name and a look for each site's line. Too many to tell apart share both, and fade as they crowd."""
    if len(sites) <= len(_SITE_LOOKS):
        return list(zip(sites, _SITE_LOOKS, strict=False))
    crowd = CROWD._replace(width=1.4, opacity=max(round(2.6 / len(sites) ** 0.5, 2), CROWD.opacity))
    return [(f"Each of {len(sites)} sites", crowd)] * len(sites)


def legend_height(legend: Legend, width: int) -> int:
    return max((y + _LINE for _, y in _places(legend, width)), default=0)


def legend_marks(legend: Legend, width: int, *, dashes: bool = True) -> list[str]:
    entries = [(x + 2, y + 10, *entry) for (x, y), entry in zip(_places(legend, width), legend, strict=True)]
    solid: Spec = {} if dashes else {"stroke_dasharray": []}
    return [
        mark("rule", [{"x": x, "x2": x + 24, "y": y, **look.stroke(), **solid} for x, y, _, look in entries]),
        symbols([{"x": x + 12, "y": y, **look.symbol()} for x, y, _, look in entries if look.shape]),
        mark(
            "text",
            [{"x": x + _SWATCH, "y": y, "text": name} for x, y, name, _ in entries],
            font_size=12,
            limit=width - _SWATCH - 2,
        ),
    ]


def symbols(items: list[Spec], *, size: int = 48) -> str:
    return mark("symbol", items, size=size, stroke_width=1.5)


def _places(legend: Sequence[tuple[str, Look]], width: int) -> Iterator[tuple[int, int]]:
    x = y = 0
    for name, _ in legend:
        room = _SWATCH + round(text_width(name) * 12 / 13)
        if x and x + room > width:
            x, y = 0, y + _LINE
        yield x, y
        x += room + _SPACE
