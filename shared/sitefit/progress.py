"""Long work says here what it is doing, and how far it has come. Only a command at a terminal shows it."""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")


@dataclass
class Stage:
    """`count` is the `unit`s done, and their total if that is known."""

    label: str
    unit: str = ""
    count: tuple[int, int | None] | None = None
    began: float = field(default_factory=time.monotonic)


class _Open(threading.local):
    """Each thread has its own, so the requests that a server answers do not show as its command's work."""

    def __init__(self) -> None:
        self.stages: list[Stage] = []


_open = _Open()


def open_stages() -> list[Stage]:
    """This thread's stages, outermost first. The list changes as they begin and end."""
    return _open.stages


@contextmanager
def stage(label: str, unit: str = "") -> Iterator[None]:
    """Names the work of a block, or of a function as its decorator."""
    _open.stages.append(Stage(label, unit))
    try:
        yield
    finally:
        _open.stages.pop()


def advance(done: int, total: int | None = None, *, unit: str | None = None) -> None:
    """Says how far the innermost stage has come. With a `unit`, a stage that counts in another ignores it."""
    if _open.stages and unit in (None, _open.stages[-1].unit):
        _open.stages[-1].count = done, total


def counted(items: Collection[Item]) -> Iterator[Item]:
    """The `items`, advancing the stage as each is taken."""
    for done, item in enumerate(items):
        advance(done, len(items))
        yield item
