"""Draws charts and reports in other processes.

Drawing holds the interpreter's lock, which here would stall every agent's call.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from threading import Lock, Thread
from typing import TypeVar

from cachetools import LRUCache

from sitefit.reporting.formats import DOCUMENT_FORMATS, Format
from sitefit.reporting.study import StudyReport

# Two, so that a long report does not hold up a page's charts.
WORKERS = 2
KEPT_REPORTS = 4

Drawn = TypeVar("Drawn")


class RenderPool:
    """The processes that draw charts and reports. None starts until something is drawn."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._recent: LRUCache[tuple[str, Format], tuple[StudyReport, bytes]] = LRUCache(KEPT_REPORTS)
        self._lock = Lock()

    def draw(self, work: Callable[[], Drawn]) -> Drawn:
        pool = self._running()
        try:
            return pool.submit(work).result()
        except BrokenExecutor:
            # A worker was killed, perhaps long ago and for want of memory, so new ones get one try.
            return self._running(replacing=pool).submit(work).result()

    def report(self, report: StudyReport, format: Format) -> bytes:
        """A recent file is served again only if all that went into it is the same, so none goes stale."""
        if format not in DOCUMENT_FORMATS:
            return report.file(format)
        with self._lock:
            earlier, file = self._recent.get((report.name, format), (None, b""))
        if earlier != report:
            file = self.draw(partial(report.file, format))
            with self._lock:
                self._recent[report.name, format] = report, file
        return file

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _running(self, replacing: ProcessPoolExecutor | None = None) -> ProcessPoolExecutor:
        with self._lock:
            if self._pool is None or self._pool is replacing:
                self._pool = ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn"), _serve_parent)
            return self._pool


def _serve_parent() -> None:
    """Ctrl-C is the coordinator's to handle, and a worker never outlives it, however it ends."""

    def leave() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=leave, daemon=True).start()
