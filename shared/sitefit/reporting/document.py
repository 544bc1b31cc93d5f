"""A document and its blocks. Pages, HTML, PDF, Word and the terminal all render these, as plain text."""

import base64
import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import Any, ClassVar, Literal, NamedTuple, Self

from sitefit.reporting import drawing
from sitefit.reporting.downloads import file_name
from sitefit.reporting.simulated import Simulated
from sitefit.reporting.svg import text_width
from sitefit.version import __version__
from sitefit.wording import Naming as Naming

SUPPLEMENT = "Supplement"

Image = Literal["svg", "narrow.svg", "titled.svg", "png"]

# In pixels of 13-pixel type.
PRINTED_WIDTH, _GUTTER, _LONGEST_FIGURE, _NARROWEST_PROSE = 860, 14, 240, 130


class Withheld(str):
    """A cell that stands in for a figure which is hidden, known only as a range, or fixed by construction."""


class Badge(str):
    """A verdict as a label. A page colours it by its `tone`, and puts any `remark` beside it."""

    tone: str
    remark: str

    @classmethod
    def of(cls, text: str, tone: str, remark: str = "") -> Self:
        badge = cls(text + remark)
        badge.tone, badge.remark = tone, remark
        return badge


@dataclass(frozen=True)
class Table:
    """A page heeds its `look`, and other renderings print every table alike.

    A row of `tiles` is a question, a value, that value's name, any further figures, and how to read it.
    """

    kind: ClassVar = "table"
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    note: str = ""
    look: Literal["", "tiles", "groups", "stacked"] = ""

    @classmethod
    def of(
        cls, title: str, rows: Iterable[Mapping[str, str]], note: str = "", blank: Collection[str] = ("–",)
    ) -> Self:
        """A column for each name under which some row has a cell that is not `blank`."""
        rows = list(rows)
        names = dict.fromkeys(chain.from_iterable(rows))
        header = tuple(name for name in names if any(row.get(name, "–") not in blank for row in rows))
        return cls(title, header, tuple(tuple(row.get(name, "–") for name in header) for row in rows), note)

    def __bool__(self) -> bool:
        return bool(self.rows)

    def widths(self) -> list[float]:
        """Of its columns on paper. Figures get the room that they need, and prose wraps in the rest."""
        columns = zip(self.header, *self.rows, strict=True)
        needed = [_GUTTER + max(map(text_width, {*name.split(), *cells})) for name, *cells in columns]
        prose = sum(width for width in needed if width > _LONGEST_FIGURE)
        left = PRINTED_WIDTH - (sum(needed) - prose)
        return [
            width if width <= _LONGEST_FIGURE else min(width, max(left * width / prose, _NARROWEST_PROSE))
            for width in needed
        ]


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A chart with all that a reader needs. Nothing is drawn until an image is asked for.

    `key` is safe in a URL, `reading` says how to read the chart, and `alternative` what it shows. One with
    an empty table has nothing to draw, and its `reading` says why.
    """

    kind: ClassVar = "figure"
    key: str
    title: str
    reading: str
    alternative: str
    table: Table
    chart: drawing.Chart
    simulated: Simulated
    printed_with_table: bool = False

    def __bool__(self) -> bool:
        return bool(self.table)

    @cached_property
    def digest(self) -> str:
        """Changes whenever the image would, so an address that holds it can be cached for ever."""
        drawn = (__version__, self.title, self.reading, self.chart, self.simulated)
        return hashlib.sha256(repr(drawn).encode()).hexdigest()[:20]

    def size(self, *, narrow: bool = False) -> tuple[int, int]:
        return drawing.size(self.chart, narrow=narrow, simulated=self.simulated)

    def svg(self, *, narrow: bool = False, caption: Sequence[str] = ()) -> str:
        return drawing.svg(self.chart, narrow=narrow, simulated=self.simulated, caption=caption)

    def png(self) -> bytes:
        return drawing.png(self.svg())

    def file(self, image: Image, source: str = "") -> "ImageFile":
        """What a page shows, or a download. That is named, and headed, by its title and its `source`."""
        if image in ("svg", "narrow.svg"):
            return ImageFile(self.svg(narrow=image != "svg").encode(), "image/svg+xml", "")
        svg, name = self.svg(caption=(self.title, source, self.reading)), file_name(source, self.title)
        if image == "png":
            return ImageFile(drawing.png(svg), "image/png", f"{name}.png")
        return ImageFile(svg.encode(), "image/svg+xml", f"{name}.svg")

    def embedded(self, *, narrow: bool = False) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg(narrow=narrow).encode()).decode()


class ImageFile(NamedTuple):
    """Only a download has a `name`."""

    content: bytes
    media_type: str
    name: str


@dataclass(frozen=True)
class Gallery:
    """Small figures, side by side where there is room."""

    kind: ClassVar = "gallery"
    figures: tuple[Figure, ...]

    @classmethod
    def of(cls, figures: Iterable[Figure | None]) -> Self:
        return cls(tuple(filter(None, figures)))

    def __bool__(self) -> bool:
        return bool(self.figures)


@dataclass(frozen=True)
class Facts:
    kind: ClassVar = "facts"
    pairs: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, facts: Mapping[str, str | None]) -> Self:
        return cls(tuple((name, value) for name, value in facts.items() if value))

    def __bool__(self) -> bool:
        return bool(self.pairs)


@dataclass(frozen=True)
class Bullets:
    kind: ClassVar = "bullets"
    points: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.points)


@dataclass(frozen=True)
class Callout:
    kind: ClassVar = "callout"
    title: str
    text: str
    tone: Literal["info", "warn"] = "info"


@dataclass(frozen=True)
class Listing:
    kind: ClassVar = "listing"
    text: str


@dataclass(frozen=True)
class Placeholder:
    """What only the authors can write. `item` is its number in the TRIPOD+AI checklist."""

    kind: ClassVar = "placeholder"
    item: str
    text: str


@dataclass(frozen=True)
class Section:
    kind: ClassVar = "section"
    title: str
    blocks: tuple["Block", ...]
    key: str = ""

    @classmethod
    def of(cls, title: str, *blocks: "Block | None", key: str = "") -> Self:
        """Blocks that are empty or absent are left out."""
        return cls(title, tuple(filter(None, blocks)), key)

    def __bool__(self) -> bool:
        return bool(self.blocks)


Block = str | Table | Figure | Gallery | Facts | Bullets | Callout | Listing | Placeholder | Section


@dataclass(frozen=True, kw_only=True)
class Document:
    """`opening` comes before the sections, with no numbers on its tables. The `supplement` follows them."""

    title: str = ""
    subtitle: str = ""
    opening: tuple[Block, ...] = ()
    sections: tuple[Section, ...] = ()
    supplement: tuple[Section, ...] = ()
    simulated: Simulated = False

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (*self.opening, *self.sections, *self.supplement)

    def numbered(self) -> Self:
        """The same document, with "Figure 1." and "Table S1." before the titles.

        The supplement loses whatever the main text has, so it can be given everything.
        """
        printed = set(leaves(self.sections))
        rest = (_changed(each, lambda leaf: None if leaf in printed else leaf) for each in self.supplement)
        return replace(self, sections=_numbered(self.sections, ""), supplement=_numbered(rest, "S"))


def leaves(blocks: Iterable[Block]) -> Iterator[Block]:
    """The blocks that hold no others, in order."""
    for block in blocks:
        if isinstance(block, Section | Gallery):
            yield from leaves(block.blocks if isinstance(block, Section) else block.figures)
        else:
            yield block


def figures_in(blocks: Iterable[Block]) -> Iterator[Figure]:
    return (each for each in leaves(blocks) if isinstance(each, Figure))


def _changed(section: Section, change: Callable[[Any], Any]) -> Section:
    """With each of its leaves changed. One that is changed to None is left out."""

    def changed(block: Block) -> Block | None:
        if isinstance(block, Section):
            return _changed(block, change)
        return Gallery.of(map(change, block.figures)) if isinstance(block, Gallery) else change(block)

    return Section.of(section.title, *map(changed, section.blocks), key=section.key)


def _numbered(sections: Iterable[Section], prefix: str) -> tuple[Section, ...]:
    counters = {"figure": count(1), "table": count(1)}

    def number(block: Block) -> Block:
        if not isinstance(block, Figure | Table):
            return block
        return replace(
            block, title=f"{block.kind.capitalize()} {prefix}{next(counters[block.kind])}. {block.title}"
        )

    return tuple(_changed(each, number) for each in sections if each)
