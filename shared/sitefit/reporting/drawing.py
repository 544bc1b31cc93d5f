"""Charts as images. Vega draws them with no browser and no network.

People's words enter a chart only as data, never as an expression, a field's name or an address.
"""

import textwrap
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from sitefit.version import __version__

Spec = dict[str, Any]
# Cells of a chart's table, each with its heading.
Cells = tuple[tuple[str, str], ...]

EDITION = __version__
INK, MUTED, GRID, WASH, CHOSEN = "#1b2730", "#4b5c68", "#dfe5e9", "#f2f5f7", "#fff2cc"
FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
NARROW = 344

_BANNER, _MARGIN, _LINE, _NARROWEST_CAPTION = 20, 12, 18, 480
_CONFIG = {
    "text": {"font": FONT, "fontSize": 13, "fill": INK, "baseline": "middle"},
    "axis": {
        "labelFont": FONT,
        "labelFontSize": 12,
        "labelColor": INK,
        "labelOverlap": "greedy",
        "labelSeparation": 6,
        "titleFont": FONT,
        "titleFontSize": 13,
        "titleFontWeight": "normal",
        "titleColor": INK,
        "gridColor": GRID,
        "domainColor": MUTED,
        "tickColor": MUTED,
    },
}


class Chart(Hashable, Protocol):
    """A frozen description of a chart. It knows its size without being drawn, so a page does not shift."""

    def size(self, narrow: bool) -> tuple[int, int]: ...

    def marks(self, narrow: bool) -> list[Spec]: ...

    def listing(self) -> Iterator[dict[str, str]]:
        """The rows of its table: one for each thing that it draws, printed from the numbers drawn."""


class Caption(NamedTuple):
    """What an image must say for itself once it has left its page."""

    title: str
    reading: str
    source: str


def size(chart: Chart, *, narrow: bool, simulated: bool) -> tuple[int, int]:
    width, height = chart.size(narrow)
    return width, height + _BANNER * simulated


@lru_cache(maxsize=256)
def svg(chart: Chart, *, narrow: bool, simulated: bool, caption: Caption | None = None) -> str:
    import vl_convert

    width, height = size(chart, narrow=narrow, simulated=simulated)
    label = {"text": "SIMULATED DATA", "x": width - 2, "y": height - 8, "align": "right"}
    banner = [mark("text", [label], fontSize=11, fontWeight="bold", fill="#8a5600")] if simulated else []
    whole = group([*chart.marks(narrow), *banner])
    if caption:
        whole, width, height = _captioned(whole, max(width, _NARROWEST_CAPTION), height, caption)
    page = {"width": width, "height": height, "padding": 0, "autosize": "none", "background": "white"}
    return vl_convert.vega_to_svg(page | {"config": _CONFIG, "marks": [whole]}, allowed_base_urls=[])


def _captioned(chart: Spec, width: int, height: int, caption: Caption) -> tuple[Spec, int, int]:
    # Bold type is wider than `text_width` allows for.
    lines = [(line, "bold", INK) for line in _wrapped(caption.title, width * 0.9)]
    for words in (caption.source, caption.reading):
        lines += [(line, "normal", MUTED) for line in _wrapped(words, width)]
    text = [
        {"text": line, "y": _MARGIN + _LINE * (at + 0.5), "fontWeight": weight, "fill": colour}
        for at, (line, weight, colour) in enumerate(lines)
    ]
    top = 2 * _MARGIN + _LINE * len(lines)
    marks = [mark("text", text, x=_MARGIN), chart | {"encode": placed(_MARGIN, top, width, height)}]
    return group(marks), width + 2 * _MARGIN, top + height + _MARGIN


def _wrapped(text: str, width: float) -> list[str]:
    return textwrap.wrap(text, int(len(text) * width / (text_width(text) or 1)) or 1, break_on_hyphens=False)


def png(image: str) -> bytes:
    import vl_convert

    return vl_convert.svg_to_png(image, scale=2)


def pdf(image: str) -> bytes:
    """With its font inside, so that a report looks the same on a machine that has none."""
    import vl_convert

    return vl_convert.svg_to_pdf(image)


def mark(kind: str, items: list[Spec], *, scaled: str = "", **shared: Any) -> Spec:
    """One mark for each item, whose keys are Vega's channels. Along a `scaled` axis they are data."""
    channels: Spec = {name: {"value": value} for name, value in shared.items()}
    for name in items[0] if items else ():
        along = name.removesuffix("2")
        channels[name] = {"field": name} | ({"scale": along} if along in set(scaled) else {})
    return {"type": kind, "aria": False, "items": items, "encode": {"enter": channels}}


def placed(x: float, y: float, width: float, height: float) -> Spec:
    box = {"x": x, "y": y, "width": width, "height": height}
    return {"enter": {name: {"value": value} for name, value in box.items()}}


def text_width(text: str) -> int:
    """Generous for 13-pixel type. Vega cuts short whatever still does not fit."""
    return round(
        sum(6.7 if each.isascii() and not each.isupper() and each not in "mw@" else 10.4 for each in text)
    )


def group(marks: list[Spec], **rest: Any) -> Spec:
    """Gives each of the `marks` its own items as data."""
    own = [(f"d{number}", dict(each)) for number, each in enumerate(marks) if each.get("items", True)]
    data = [{"name": name, "values": each.pop("items")} for name, each in own if "items" in each]
    drawn = [each if each["type"] == "group" else each | {"from": {"data": name}} for name, each in own]
    return {"type": "group", "data": data, "marks": drawn, **rest}
