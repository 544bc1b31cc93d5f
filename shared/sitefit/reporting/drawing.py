"""Charts as images. Vega draws them with no browser and no network.

People's words enter a chart only as data, never as an expression, a field's name or an address.
"""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any, Protocol

from sitefit.version import __version__

Spec = dict[str, Any]

EDITION = __version__
INK, MUTED, GRID, WASH = "#1b2730", "#4b5c68", "#dfe5e9", "#f2f5f7"
FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
NARROW = 344

_BANNER = 20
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


def size(chart: Chart, *, narrow: bool, simulated: bool) -> tuple[int, int]:
    width, height = chart.size(narrow)
    return width, height + _BANNER * simulated


@lru_cache(maxsize=256)
def svg(chart: Chart, *, narrow: bool, simulated: bool) -> str:
    import vl_convert

    width, height = size(chart, narrow=narrow, simulated=simulated)
    label = {"text": "SIMULATED DATA", "x": width - 2, "y": height - 8, "align": "right"}
    banner = [mark("text", [label], fontSize=11, fontWeight="bold", fill="#8a5600")] if simulated else []
    marks = [*chart.marks(narrow), *banner]
    page = {"width": width, "height": height, "padding": 0, "autosize": "none", "background": "white"}
    return vl_convert.vega_to_svg(page | {"config": _CONFIG, "marks": [group(marks)]}, allowed_base_urls=[])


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
