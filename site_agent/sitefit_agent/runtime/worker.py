"""The worker process: the only part of a running agent that reads patient rows.

It stores whatever comes of a task. It tells the supervisor only that it has finished, or where in the code it
failed, so no exception's text can reach the log.
"""

import gc
import os
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import NoReturn

from sitefit.domain.codes import Code
from sitefit.errors import SitefitError
from sitefit.files import FileFingerprint
from sitefit.protocol.task import State
from sitefit_agent.gate.status import gate_status
from sitefit_agent.runtime import lost_rows, waiting
from sitefit_agent.runtime.extracts import Extract, IncompleteExtract, LastSnapshot
from sitefit_agent.runtime.job import ConsentLapsed, Job
from sitefit_agent.runtime.worker_process import WorkOrder, WorkReport
from sitefit_agent.store import tasks
from sitefit_agent.store.site import Site, UnreadablePolicy, open_site
from sitefit_agent.store.state import StateUnavailable
from sitefit_agent.store.tasks import LocalTask

# A monitoring study outlives a bad extract: it reports the code, and tries again when the data change.
_PERMANENT = (
    Code.BAD_MODEL,
    Code.NEEDS_TORCH,
    Code.NEEDS_ONNX,
    Code.PLAN_TOO_COSTLY,
    Code.OUT_OF_MEMORY,
    Code.INTERNAL_ERROR,
)

# These are the site's own to mend, and fail no task.
_PASSING = (StateUnavailable, UnreadablePolicy)

# How torch, C++ libraries, the system's loader and Python's threads say that memory ran out.
_NO_MEMORY = ("allocate memory", "bad_alloc", "failed to map segment", "can't start new thread")


def attempt(
    site: Site,
    task_id: str,
    last: LastSnapshot,
    announce: Callable[[], None],
    *,
    settled: FileFingerprint | None = None,
    today: Callable[[], date] = date.today,
) -> WorkReport:
    try:
        task = tasks.by_id(site, task_id)
        plan = task.pinned.plan
        extract = Extract(site, plan.dataset, last, settled, monitored=plan.monitoring is not None)
        return _run(Job(site, task, extract.read, announce, today))
    except _PASSING as error:
        return WorkReport(postponed=True, note=str(error))


def _run(job: Job) -> WorkReport:
    site, task = job.site, job.task
    try:
        job.run()
    except ConsentLapsed:
        pass
    except _PASSING:
        raise
    except IncompleteExtract as error:
        waiting.wait(site, task, error.code, cause=str(error))
        return WorkReport(waits_for_data=True)
    except SitefitError as error:
        _fail(site, task, error.code, str(error), error.feature)
    except Exception as error:
        if not (isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY)):
            _fail(site, task, Code.INTERNAL_ERROR, f"{_place(error)}: {error}")
            return WorkReport(note=_place(error), spent=True)
        lost_rows.forget(site, task.pinned.plan.dataset)
        _fail(site, task, Code.OUT_OF_MEMORY, "Memory ran out. Give the agent more, or narrow the extract.")
        return WorkReport(spent=True)
    return WorkReport()


def _fail(site: Site, task: LocalTask, code: Code, cause: str, feature: str | None = None) -> None:
    if task.pinned.plan.monitoring and code not in _PERMANENT:
        waiting.wait(site, task, code, cause=cause, feature=feature)
        return
    state = State.REFUSED if code in (Code.TOO_FEW_PATIENTS, Code.TOO_FEW_EVENTS) else State.FAILED
    tasks.give_up(site, task.id, gate_status(state, code, feature, task.pinned), cause=cause)


def _place(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)[-5:]
    return f"{type(error).__name__} at " + " > ".join(
        f"{Path(at.filename).name}:{at.lineno}" for at in frames
    )


def _take_orders(descriptor: int, orders: queue.SimpleQueue[str]) -> NoReturn:
    """The pipe closes when the supervisor ends, even by kill -9, and the worker then ends in mid-task."""
    with os.fdopen(descriptor) as lines:
        for line in lines:
            orders.put(line.strip())
    os._exit(0)


def main(home: str) -> NoReturn:
    # Ctrl-C reaches the whole process group, and it is for the supervisor to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The pipes move aside, so that neither a library's print nor a child process can touch them.
    incoming, outgoing = os.dup(0), os.dup(1)
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    orders: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_take_orders, args=(incoming, orders), daemon=True).start()
    last = LastSnapshot()

    def say(answer: WorkReport) -> None:
        os.write(outgoing, b"\n%b\n" % answer.canonical())

    with open_site(Path(home)) as site:
        while True:
            order, libraries = WorkOrder.model_validate_json(orders.get()), len(sys.modules)
            say(
                attempt(
                    site, order.task, last, lambda: say(WorkReport(finished=False)), settled=order.settled
                )
            )
            gc.collect()  # the gate's objects refer to each other, and would keep a large cohort with them
            if len(sys.modules) > libraries:
                gc.freeze()  # searching torch's objects after every task would cost more than a small one
