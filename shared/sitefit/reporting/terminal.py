"""A document as text for a terminal or a pipe. Charts and prompts for authors are left out."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from sitefit.reporting.document import (
    Block,
    Bullets,
    Callout,
    Document,
    Facts,
    Listing,
    Section,
    Table,
)
from sitefit.reporting.simulated import simulated_label
from sitefit.wording import printable

_GUTTER = "  "
# A longer cell is prose, and may wrap down to this width. A figure and its interval stay on one line.
_LONGEST_FIGURE = 30

Column = Sequence[str]


@dataclass(frozen=True)
class Terminal:
    """`encoded` replaces the characters that the stream lacks, so that columns are measured as shown."""

    width: int
    encoded: Callable[[str], str] = str

    def text(self, document: Document) -> str:
        label = simulated_label(document.simulated)
        warning = f"{label.stamp}. {label.words}" if document.simulated else ""
        heading = [line for each in (warning, document.title, document.subtitle) for line in self.wrap(each)]
        paragraphs = [heading, *self._paragraphs(document.blocks)]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def wrap(self, text: str, lead: str = "", width: int | None = None) -> list[str]:
        """Control characters are dropped, so that others' words cannot pass for ours. No word is broken."""
        return textwrap.wrap(
            self._plain(text),
            width or self.width,
            initial_indent=lead,
            subsequent_indent=" " * len(lead),
            break_long_words=False,
            break_on_hyphens=False,
        )

    def _plain(self, text: str) -> str:
        # A shell's tools read a hyphen as a minus sign, and the typographic one as a letter.
        return self.encoded(printable(text).replace("−", "-"))

    def _paragraphs(self, blocks: Iterable[Block]) -> Iterator[list[str]]:
        for block in blocks:
            match block:
                case Section():
                    if inner := list(filter(None, self._paragraphs(block.blocks))):
                        title = self.wrap(block.title)
                        yield [*title, "=" * max(map(len, title)), *inner[0]]
                        yield from inner[1:]
                case Table() if block:
                    yield [*self.wrap(block.title), *self._table(block), *self.wrap(block.note)]
                case Facts() if block:
                    yield list(self._facts(block))
                case Bullets():
                    yield [line for point in block.points for line in self.wrap(point, "  - ")]
                case Callout():
                    yield [*self.wrap(block.title), *self.wrap(block.text, "  ")]
                case Listing():
                    yield [f"    {self._plain(line)}" for line in block.text.splitlines()]
                case str():
                    yield self.wrap(block)

    def _facts(self, facts: Facts) -> Iterator[str]:
        indent = max(len(self._plain(name)) for name, _ in facts.pairs) + 3
        for name, value in facts.pairs:
            for number, line in enumerate(value.splitlines()):
                yield from self.wrap(line, ("" if number else f"{self._plain(name)}:").ljust(indent))

    def _table(self, table: Table) -> list[str]:
        """In one that is too wide, each interval goes under its figure, if that takes the fewest lines."""
        columns = [list(map(self._plain, each)) for each in zip(table.header, *table.rows, strict=True)]
        lines = list(self._panels(columns))
        if self._spare(columns) >= 0:
            return lines
        stacked = [[heading, *map(_stacked, cells)] for heading, *cells in columns]
        return min(lines, list(self._panels(stacked)), key=len)

    def _panels(self, columns: Sequence[Column]) -> Iterator[str]:
        """As many columns at a time as fit, each time after those that name the rows."""
        naming = columns[: self._naming_columns(columns)]
        panels = [list(naming)]
        for column in columns[len(naming) :]:
            if len(panels[-1]) > len(naming) and self._spare([*panels[-1], column]) < 0:
                panels.append(list(naming))
            panels[-1].append(column)
        for number, panel in enumerate(panels):
            yield from [""] * bool(number)
            yield from self._panel(panel)

    def _naming_columns(self, columns: Sequence[Column]) -> int:
        """The fewest first columns that tell the rows apart, and leave room for a figure."""
        for count in range(1, len(columns)):
            names = list(zip(*columns[:count], strict=True))
            if len(set(names)) == len(names) or self._spare(columns[: count + 1]) < _LONGEST_FIGURE:
                return count
        return 1

    def _spare(self, columns: Sequence[Column]) -> int:
        return self.width - sum(map(_narrowest, columns)) - len(_GUTTER) * (len(columns) - 1)

    def _panel(self, columns: Sequence[Column]) -> Iterator[str]:
        widths, spare = list(map(_narrowest, columns)), max(self._spare(columns), 0)
        wanted = [_longest(column) - width for column, width in zip(columns, widths, strict=True)]
        for served, at in enumerate(sorted(range(len(columns)), key=wanted.__getitem__)):
            given = min(wanted[at], spare // (len(columns) - served))
            widths[at], spare = widths[at] + given, spare - given
        header, *rows = zip(*columns, strict=True)
        for row in (header, ["-" * width for width in widths], *rows):
            cells = (
                cell.split("\n") if _longest([cell]) <= width else self.wrap(cell, width=width)
                for cell, width in zip(row, widths, strict=True)
            )
            for line in zip_longest(*cells, fillvalue=""):
                yield _GUTTER.join(map(str.ljust, line, widths)).rstrip()


def _stacked(cell: str) -> str:
    return cell.replace(" (", "\n(", 1) if len(cell) <= _LONGEST_FIGURE else cell


def _longest(cells: Iterable[str]) -> int:
    return max(len(line) for cell in cells for line in cell.split("\n"))


def _narrowest(column: Column) -> int:
    heading, *cells = column
    longest = _longest(cells)
    unbroken = " ".join(column if longest > _LONGEST_FIGURE else [heading]).split()
    return max(min(longest, _LONGEST_FIGURE), *map(len, unbroken), 1)
