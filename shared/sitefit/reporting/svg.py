"""The five kinds of mark that charts are made of, as SVG. Every place is in pixels.

People's words enter only as the escaped content of a text element.
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from html import escape
from itertools import accumulate, groupby
from typing import Any
from unicodedata import category, east_asian_width, normalize

from sitefit.wording import printable

# A mark's place and look, such as {"x": 4, "stroke_width": 2}.
Spec = dict[str, Any]

INK = "#1b2730"
FONT = "Liberation Sans, Arial, Helvetica, sans-serif"

_TYPE_SIZE, _BOLDER = 13, 0.65
_LETTERS_BY_WIDTH = {
    2.9: "'ijl",
    3.6: " !,./:;I[]ft",
    4.3: "()-r",
    6.5: "Jcksvxyz",
    7.2: "0123456789?L_abdeghnopqu–†",
    7.6: "+<=>−≤",
    7.9: "FTZ",
    8.7: "&ABEKPSVXY",
    9.4: "CDHNRUw",
    10.1: "GOQ",
    10.8: "Mm",
    11.6: "%",
    12.3: "W",
    13: "@…",
}
_WIDTHS = {letter: width for width, letters in _LETTERS_BY_WIDTH.items() for letter in letters}
_PRESENTATION = ("fill", "font", "opacity", "stroke")
# The corners of each symbol, in a square from −1 to 1. None lifts the pen.
_SHAPES: dict[str, tuple[tuple[float, float] | None, ...]] = {
    "square": ((-1, -1), (1, -1), (1, 1), (-1, 1)),
    "diamond": ((-1, 0), (0, -1), (1, 0), (0, 1)),
    "triangle-up": ((0, -0.87), (-1, 0.87), (1, 0.87)),
    "triangle-down": ((0, 0.87), (-1, -0.87), (1, -0.87)),
    "triangle-left": ((-0.87, 0), (0.87, -1), (0.87, 1)),
    "triangle-right": ((0.87, 0), (-0.87, -1), (-0.87, 1)),
    "cross": ((-1, -0.3), (1, -0.3), (1, 0.3), (-1, 0.3), None, (-0.3, -1), (0.3, -1), (0.3, 1), (-0.3, 1)),
    "saltire": ((-1, -1), (1, 1), None, (1, -1), (-1, 1)),
}


def page(content: str, width: int, height: int) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="{FONT}" font-size="{_TYPE_SIZE}" fill="none">'
        f'<rect width="{width}" height="{height}" fill="white"/>{content}</svg>'
    )


def group(marks: Iterable[str], x: float = 0, y: float = 0) -> str:
    return f'<g transform="translate({x:.2f},{y:.2f})">{"".join(marks)}</g>'


def clipped(marks: Iterable[str], width: float, height: float) -> str:
    """Whatever lies outside the frame is cut off."""
    return f'<svg width="{width}" height="{height}">{"".join(marks)}</svg>'


def mark(kind: str, items: Iterable[Spec], **shared: Any) -> str:
    """A `rule`, `rect`, `symbol` or `text` for each item. An item's own keys override the `shared` ones."""
    drawn = "".join(_KINDS[kind](shared | item) for item in items)
    return drawn and f'<g class="mark-{kind}">{drawn}</g>'


def line(points: Iterable[tuple[float, float] | None], *, closed: bool = False, **look: Any) -> str:
    """It breaks at each None."""
    runs = (run for drawn, run in groupby(points, bool) if drawn)
    path = "".join(
        "M" + "L".join(f"{x:.2f},{y:.2f}" for x, y in filter(None, run)) + "Z" * closed for run in runs
    )
    return f'<path d="{path}"{_look(look)}/>'


@lru_cache(maxsize=4096)
def text_width(text: str, *, bold: bool = False) -> int:
    """In 13-pixel type, to within a few percent."""
    return round(sum(_letter_width(each, bold) for each in text))


def _letter_width(letter: str, bold: bool) -> float:
    if category(letter) == "Mn":
        return 0  # A mark above or below its letter.
    guess = 13 if east_asian_width(letter) in "WF" else 9.4 if letter.isupper() else 7.2
    return _WIDTHS.get(normalize("NFD", letter)[0], guess) + _BOLDER * (bold and letter.isalpha())


def _look(item: Spec) -> str:
    given = {name.replace("_", "-"): value for name, value in item.items() if name.startswith(_PRESENTATION)}
    dashes = ",".join(map(str, given.pop("stroke-dasharray", ())))
    look = "".join(f' {name}="{value}"' for name, value in given.items())
    return f'{look} stroke-dasharray="{dashes}"' if dashes else look


def _rule(item: Spec) -> str:
    ends = {"x2": item["x"], "y2": item["y"]} | item
    return line([(ends["x"], ends["y"]), (ends["x2"], ends["y2"])], **item)


def _rect(item: Spec) -> str:
    box = " ".join(f'{name}="{item[name]:.2f}"' for name in ("x", "y", "width", "height"))
    return f"<rect {box}{_look(item)}/>"


def _symbol(item: Spec) -> str:
    """Its `size` is the area of the square around it."""
    return (
        f'<g transform="translate({item["x"]:.2f},{item["y"]:.2f})"{_look(item)}>'
        + _shape(item["shape"], item["size"])
        + "</g>"
    )


@lru_cache
def _shape(name: str, size: float) -> str:
    radius = math.sqrt(size) / 2
    if name == "circle":
        return f'<circle r="{radius:.2f}"/>'
    return line((at and (at[0] * radius, at[1] * radius) for at in _SHAPES[name]), closed=True)


def _text(item: Spec) -> str:
    """`y` is its middle. It is cut short at a `limit`, and turned by an `angle`.

    It is held to the width that the layout allowed, since a reader who lacks the font may get a wider one.
    """
    size, words = item.get("font_size", _TYPE_SIZE), printable(item["text"])
    room = item.get("limit", math.inf) * _TYPE_SIZE / size
    bold = item.get("font_weight") == "bold"
    if text_width(words, bold=bold) > room:
        ends = accumulate(_letter_width(each, bold) for each in words)
        words = f"{words[: sum(end <= room - _TYPE_SIZE for end in ends)]}…"
    place = f"translate({item['x']:.2f},{item['y']:.2f})" + (
        f" rotate({item['angle']})" if "angle" in item else ""
    )
    anchor, look = item.get("anchor", "start"), _look({"fill": INK} | item)
    length = text_width(words, bold=bold) * size / _TYPE_SIZE
    look += f' textLength="{length:.1f}" lengthAdjust="spacingAndGlyphs"'
    opening = f'<text transform="{place}" y="{round(0.3 * size)}" text-anchor="{anchor}"{look}>'
    return f"{opening}{escape(words)}</text>"


_KINDS: dict[str, Callable[[Spec], str]] = {"rule": _rule, "rect": _rect, "symbol": _symbol, "text": _text}
