"""The line on which a command shows its progress. It is wiped before anything else is written."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast
from unicodedata import east_asian_width

from sitefit.cli.encoding import as_shown
from sitefit.progress import Stage, open_stages
from sitefit.wording import printable

QUIET_SECONDS, REDRAW_SECONDS = 1.0, 0.2
_BAR, _USUAL_COLUMNS = 20, 80


@contextmanager
def showing_progress() -> Iterator[None]:
    """Wraps a whole command. Unless stderr is a terminal, it does nothing."""
    if not sys.stderr.isatty():
        yield
        return
    line = _Line(sys.stderr)
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(cast(TextIO, _Stream(sys.stdout, line))))
        stack.enter_context(redirect_stderr(cast(TextIO, _Stream(sys.stderr, line))))
        stack.callback(line.close)
        threading.Thread(target=line.keep_drawing, daemon=True).start()
        yield


def describe(stage: Stage, seconds: float, columns: int) -> str:
    """In fewer than `columns`, since a line that wrapped could not be wiped. The label gives way first."""
    far = ""
    if stage.count:
        done, total = stage.count
        bar = f"[{'#' * (_BAR * done // total):-<{_BAR}}] " if total and columns >= _USUAL_COLUMNS else ""
        far = f"  {bar}{done:,}{f' of {total:,}' if total else ''} {stage.unit}".rstrip()
    minutes, seconds = divmod(int(seconds), 60)
    end, label = f"{far}  {minutes}:{seconds:02}", as_shown(printable(stage.label))
    while label and _width(label + end) >= columns:
        label = label[:-1]
    return (label + end)[: columns - 1]


def _width(text: str) -> int:
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


class _Line:
    """Until a command first writes, it is "Working". Then only its stages show, so a server has none."""

    def __init__(self, terminal: TextIO) -> None:
        self._terminal, self._stages = terminal, open_stages()
        self._opening = [Stage("Working")]
        self._written_at, self._drawn, self._is_mid_line = 0.0, 0, False
        self._closed = threading.Event()
        self._lock = threading.RLock()

    def keep_drawing(self) -> None:
        # The terminal may have been closed, which is no reason to disturb the work.
        with suppress(OSError):
            while not self._closed.wait(REDRAW_SECONDS):
                with self._lock:
                    self._draw(self._text())

    @contextmanager
    def giving_way(self, text: str = "") -> Iterator[None]:
        with self._lock:
            self._draw("")
            self._opening, self._written_at = [], time.monotonic()
            self._is_mid_line = not text.endswith("\n") if text else self._is_mid_line
            yield

    def close(self) -> None:
        with suppress(OSError), self.giving_way():
            self._closed.set()

    def _text(self) -> str:
        stages, now = self._opening + self._stages, time.monotonic()
        if not stages or self._is_mid_line or now - max(stages[0].began, self._written_at) < QUIET_SECONDS:
            return ""
        columns = os.get_terminal_size(self._terminal.fileno()).columns or _USUAL_COLUMNS
        return describe(stages[-1], now - stages[0].began, columns)

    def _draw(self, text: str) -> None:
        """With spaces and returns alone, which every terminal understands."""
        if text or self._drawn:
            self._terminal.write(f"\r{text}{' ' * (self._drawn - _width(text))}\r")
            self._terminal.flush()
            self._drawn = _width(text)


class _Stream:
    """stdout or stderr. A flush counts as writing, so that is how a prompt clears the line."""

    def __init__(self, stream: TextIO, line: _Line) -> None:
        self._stream, self._line = stream, line

    def write(self, text: str) -> int:
        with self._line.giving_way(text if isinstance(text, str) else ""):
            return self._stream.write(text)

    def flush(self) -> None:
        with self._line.giving_way():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
