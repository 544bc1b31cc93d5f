"""Charts as images: SVG, and from that PNG and PDF, with no browser and no network."""

import textwrap
from collections.abc import Hashable, Iterator, Sequence
from typing import Protocol

from sitefit.reporting.simulated import Simulated, simulated_label
from sitefit.reporting.svg import INK, group, mark, page, text_width

# Cells of a chart's table, each with its heading.
Cells = tuple[tuple[str, str], ...]

MUTED, GRID, WASH, CHOSEN = "#4b5c68", "#dfe5e9", "#f2f5f7", "#fff2cc"
NARROW = 344

_BANNER, _MARGIN, _LINE, _NARROWEST_CAPTION = 20, 12, 18, 480


class Chart(Hashable, Protocol):
    """A frozen description of a chart. It knows its size without being drawn, so a page does not shift."""

    def size(self, narrow: bool) -> tuple[int, int]: ...

    def marks(self, narrow: bool) -> list[str]: ...

    def listing(self) -> Iterator[dict[str, str]]:
        """The rows of its table: one for each thing that it draws, printed from the numbers drawn."""


def size(chart: Chart, *, narrow: bool, simulated: Simulated) -> tuple[int, int]:
    width, height = chart.size(narrow)
    return width, height + _BANNER * bool(simulated)


def svg(chart: Chart, *, narrow: bool, simulated: Simulated, caption: Sequence[str] = ()) -> str:
    """A `caption` is what an image must say for itself once it has left its page: a title, and more."""
    width, height = size(chart, narrow=narrow, simulated=simulated)
    label = {"text": simulated_label(simulated).stamp, "x": width - 2, "y": height - 8, "limit": width - 4}
    banner = (
        [mark("text", [label], anchor="end", font_size=11, font_weight="bold", fill="#8a5600")]
        if simulated
        else []
    )
    whole = group([*chart.marks(narrow), *banner])
    if caption:
        whole, width, height = _captioned(whole, max(width, _NARROWEST_CAPTION), height, *caption)
    return page(whole, width, height)


def _captioned(chart: str, width: int, height: int, title: str, *more: str) -> tuple[str, int, int]:
    # Bold type is wider than `text_width` allows for.
    lines = [(line, "bold", INK) for line in _wrapped(title, width * 0.87)]
    for words in more:
        lines += [(line, "normal", MUTED) for line in _wrapped(words, width * 0.95)]
    text = [
        {"text": line, "y": _MARGIN + _LINE * (at + 0.5), "font_weight": weight, "fill": colour}
        for at, (line, weight, colour) in enumerate(lines)
    ]
    top = 2 * _MARGIN + _LINE * len(lines)
    marks = [mark("text", text, x=_MARGIN), group([chart], _MARGIN, top)]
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
