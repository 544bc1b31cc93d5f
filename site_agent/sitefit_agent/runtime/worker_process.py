"""The supervisor's handle on its worker, and the one-line messages that pass between the two."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sitefit.domain.schema import Closed
from sitefit.files import FileFingerprint

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# Left alone, glibc keeps freed arrays of up to 32 MiB in its heap, where larger ones cannot use the room.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(32 << 20)}
# Nor can it be made to return the end of a thread's own heap.
_ALLOCATOR |= {"MALLOC_ARENA_MAX": "1"}
# A worker has no use for plugins, and each library would search every installed package for them.
_NO_PLUGINS = {"PYDANTIC_DISABLE_PLUGINS": "__all__", "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}

# Collecting garbage while libraries load finds none, and takes a tenth of the time. torch loads later.
_PROGRAM = """import gc, sys
gc.disable()
from sitefit_agent.runtime.worker import main
gc.freeze()
gc.set_threshold(20_000)
gc.enable()
main(sys.argv[1])"""


class WorkOrder(Closed):
    """A task to run, and the version of its data file that had settled."""

    task: str
    settled: FileFingerprint | None


class WorkReport(Closed):
    """The worker's reply: all of a task is stored, unless it is not `finished` or was `postponed`.

    `note` is for the log, so it never holds an exception's message. A `spent` worker may have a library half
    loaded, or hold memory that it cannot return, so the next task gets a new one.
    """

    finished: bool = True
    postponed: bool = False
    waits_for_data: bool = False
    spent: bool = False
    note: str = ""


@dataclass(frozen=True)
class WorkerMessage:
    """What a worker said. No answer means that it has ended."""

    worker: "WorkerProcess"
    answer: WorkReport | None


class WorkerProcess:
    """The worker. It takes tasks on its standard input and ends when that closes, as with the agent."""

    def __init__(self, home: Path, hear: Callable[[WorkerMessage], None], *, one_thread: bool) -> None:
        threads = dict.fromkeys(_THREAD_SETTINGS, "1") if one_thread else {}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, str(home)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A library's warning can quote a cell.
            stderr=subprocess.DEVNULL,
            env={**_ALLOCATOR, **_NO_PLUGINS, **threads, **os.environ},
        )
        threading.Thread(target=self._listen, args=(hear,), daemon=True).start()

    @property
    def exit_status(self) -> int:
        return self._process.wait()

    @property
    def is_suspended(self) -> bool:
        """Whether something outside the agent has halted it, as SIGSTOP does."""
        import psutil

        with contextlib.suppress(psutil.Error):
            return psutil.Process(self._process.pid).status() == psutil.STATUS_STOPPED
        return False

    def assign(self, order: WorkOrder) -> None:
        assert self._process.stdin
        # If the worker has died, the listener says so.
        with contextlib.suppress(OSError):
            os.write(self._process.stdin.fileno(), order.canonical() + b"\n")

    def stop(self) -> None:
        """Safe at any moment: whatever the worker stores, it stores in one transaction."""
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        self._process.stdin.close()

    def _listen(self, hear: Callable[[WorkerMessage], None]) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                # A library may print as it loads, before the worker has moved its pipes aside.
                with contextlib.suppress(ValueError):
                    hear(WorkerMessage(self, WorkReport.model_validate_json(line)))
        hear(WorkerMessage(self, None))
