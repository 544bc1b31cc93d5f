"""Lists, counts and moments in words, the same in a terminal, on a page and in a report."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Self

_QUOTED = r'\s*+"(?:[^"]|"")*+"\s*+'
_BRACKETED = r"[(\[][^()\[\]]*+[)\]]"
_ITEM = re.compile(rf"{_QUOTED}(?=,|$)|(?:{_BRACKETED}|[^,])+")
_HEADING = re.compile(rf"{_QUOTED}(?==|:)|(?:{_BRACKETED}|[^=])*+(?==)|(?:{_BRACKETED}|[^:])*")


class Naming(str):
    """Words that name `sites`. A page links each name to that site's own page."""

    sites: Collection[str]

    @classmethod
    def of(cls, text: str, *sites: str | None) -> Self:
        naming = cls(text)
        naming.sites = [site for site in sites if site]
        return naming


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def items(text: str) -> list[str]:
    """What a person typed with commas between. A comma in double quotes or brackets is part of its item."""
    return list(filter(None, map(unquoted, _ITEM.findall(text))))


def heading_and_rest(text: str) -> tuple[str, str, str]:
    """The three parts of HEADING=REST, or else of HEADING:REST. A heading is quoted as an item is."""
    end = found.end() if (found := _HEADING.match(text)) else 0
    return unquoted(text[:end]), text[end : end + 1], text[end + 1 :].strip()


def unquoted(item: str) -> str:
    bare = item.strip()
    return bare[1:-1].replace('""', '"') if re.fullmatch(_QUOTED, bare) else bare


def capitalised(words: str) -> str:
    """Unlike `str.capitalize`, this leaves the other letters as they are."""
    return words[:1].upper() + words[1:]


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def chance(probability: float) -> str:
    """In whole per cents, and never as a certainty."""
    return "under 1%" if probability < 0.01 else "over 99%" if probability > 0.99 else f"{probability:.0%}"


def when(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if moment else "never"


def printable(text: str) -> str:
    """Others' words lose their control characters, with which they could pass for ours in a terminal."""
    return "".join(char if char.isprintable() else " " for char in text)


def spreadsheet_safe(cell: str | float | None) -> str | float | None:
    """A spreadsheet would run text that starts like a formula, so an apostrophe is put before it."""
    starts_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if starts_formula else cell


def as_csv(rows: Iterable[Iterable[str | float | None]]) -> str:
    """With every cell made `spreadsheet_safe`."""
    safe, text = lru_cache(maxsize=1024)(spreadsheet_safe), io.StringIO()
    csv.writer(text).writerows(
        [safe(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()
