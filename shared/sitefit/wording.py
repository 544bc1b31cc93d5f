"""Lists, counts and moments in words, the same in a terminal, on a page and in a report."""

from collections.abc import Sequence
from datetime import UTC, datetime


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def items(text: str) -> list[str]:
    """What a person typed with commas between."""
    return [item.strip() for item in text.split(",") if item.strip()]


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def when(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if moment else "never"


def printable(text: str) -> str:
    """Others' words lose their control characters, with which they could pass for ours in a terminal."""
    return "".join(char if char.isprintable() else " " for char in text)
