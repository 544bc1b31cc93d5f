"""Runs one task at a time in the worker: its lease, its time limit, and what follows if the worker dies."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from sitefit.client import Rejected, SiteClient, Unreachable
from sitefit.domain.codes import Code
from sitefit.errors import BadInput, SitefitError
from sitefit.files import FileFingerprint, jointly
from sitefit_agent.gate.policy import Policy
from sitefit_agent.runtime import lost_rows, waiting
from sitefit_agent.runtime.settling import REPLACED_SECONDS, FileWatch
from sitefit_agent.runtime.worker_process import WorkerMessage, WorkerProcess, WorkOrder, WorkReport
from sitefit_agent.store import models, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.store.state import StateUnavailable
from sitefit_agent.store.tasks import LocalTask
from sitefit_agent.transport import downloads, upload
from sitefit_agent.transport.poller import Backoff

log = logging.getLogger("sitefit.agent")

MAX_CRASHES = 5
MAX_STARTS = 20
MONITORING_SECONDS = 3600
DATA_RETRY_SECONDS = 15
LEASE_RETRY_SECONDS = 5
LOOK_SECONDS = 10
# A longer gap between looks means that the whole agent was suspended, which is no cost of the task's.
LONGEST_GAP_SECONDS = 60
LARGE_DATA_BYTES = 64 << 20
# How a process ends when the system kills it for its memory: SIGKILL, or Windows' STATUS_NO_MEMORY.
_KILLED_FOR_MEMORY = (-9, 0xC0000017)


@dataclass(frozen=True)
class Sources:
    """All that decides what a task would read."""

    files: dict[Path, FileFingerprint | None]
    acceptances: int


@dataclass
class _Run:
    task: LocalTask
    sources: Sources
    seconds_left: float
    looked_at: float
    renew_at: float


@dataclass(frozen=True)
class _Pause:
    """A wait for a task that is still open after a run: until this time, or until its data change."""

    until: float
    sources: Sources
    settling: bool = False


class Runner:
    """Starts tasks in the worker and watches them, by elapsed time and never the time of day."""

    def __init__(
        self,
        site: Site,
        client: SiteClient | None,
        hear: Callable[[WorkerMessage], None],
        watch: FileWatch,
        *,
        warm_seconds: float,
    ) -> None:
        self._watch = watch
        self._site, self._client, self._hear, self._warm_seconds = site, client, hear, warm_seconds
        self._worker: WorkerProcess | None = None
        self._run: _Run | None = None
        self._cool_at = math.inf
        self._crashes: Counter[str] = Counter()
        self._data_waits: Counter[str] = Counter()
        self._rests: dict[str, _Pause] = {}
        self._postponements = Backoff()

    @property
    def busy_with(self) -> str | None:
        return self._run.task.id if self._run else None

    @property
    def is_settling(self) -> bool:
        """Whether a task waits only for its file to settle."""
        return any(rest.settling for rest in self._rests.values())

    @property
    def wake_at(self) -> float:
        if self._run:
            return min(self._run.renew_at, self._run.looked_at + LOOK_SECONDS)
        return min([self._cool_at, *(rest.until for rest in self._rests.values())])

    def can_start(self, task: LocalTask) -> bool:
        rest = self._rests.get(task.id)
        return self._run is None and (rest is None or rest.sources != self._sources(task))

    def start(self, task: LocalTask, policy: Policy) -> None:
        """Hand a task to the worker, or else fail it or set it aside."""
        if task.starts >= MAX_STARTS:
            self._fail(task, Code.TOO_MANY_ATTEMPTS)
            return
        (files, stated), sources = self._data_files(task), self._sources(task)
        is_monitored = task.pinned.plan.monitoring is not None
        watched = [file for file in files if file in sources.files]
        wait = max(
            (self._watch.wait(file, stated=stated, patient=is_monitored) for file in watched), default=0
        )
        if wait:
            self._rests[task.id] = _Pause(time.monotonic() + wait, sources, settling=True)
            if wait < REPLACED_SECONDS and not is_monitored:
                self._warm_worker(sources)
            else:
                waiting.wait(self._site, task, Code.DATA_CHANGING)
            return
        # The worker loads its libraries while the lease and the models are fetched.
        worker = self._warm_worker(sources)
        renew_at = math.inf if task.adapting else self._prepare(task, policy)
        if renew_at is None:
            return
        with self._site.state.transaction():
            tasks.set_starts(self._site, task.id, task.starts + 1)
            if not task.adapting:
                tasks.set_status(self._site, task.id, tasks.RUNNING)
        self._rests.pop(task.id, None)
        self._run = _Run(task, sources, policy.max_task_minutes * 60, time.monotonic(), renew_at)
        worker.assign(WorkOrder(task=task.id, settled=jointly(map(sources.files.get, files))))

    def hear(self, heard: WorkerMessage) -> None:
        if heard.worker is not self._worker or (heard.answer and not heard.answer.finished):
            return
        run, self._run = self._run, None
        self._cool_at = time.monotonic() + self._warm_seconds
        if heard.answer is None or heard.answer.spent:
            self.stop()
        if run and heard.answer:
            self._finished(run, heard.answer)
        elif run:
            status = heard.worker.exit_status
            log.warning("%s: the worker ended unexpectedly, with status %s", run.task.study, status)
            self._crashed(run.task, for_memory=status in _KILLED_FOR_MEMORY)

    def keep_time(self) -> None:
        now, run = time.monotonic(), self._run
        self._rests = {task_id: rest for task_id, rest in self._rests.items() if rest.until > now}
        if run is None and now >= self._cool_at:
            self.stop()
            models.discard_unused(self._site)
        elif run and now >= run.looked_at + LOOK_SECONDS:
            self._look(run, now)
        elif run and now >= run.renew_at:
            self._renew(run)

    def stop_if_unwanted(self) -> None:
        """A worker that has stored its release may go on to adapt, and stay warm."""
        if self._run:
            task = tasks.by_id(self._site, self._run.task.id)
            cut_short = task.status == tasks.RUNNING and not task.is_open
            if self._site.paused or cut_short or task.status in (tasks.DECLINED, tasks.WITHDRAWN):
                self.stop()

    def stop(self) -> None:
        worker, run = self._worker, self._run
        self._worker, self._run, self._cool_at = None, None, math.inf
        if worker:
            worker.stop()
        if run:
            # A task that the agent itself stops has not used up a start.
            with suppress(SitefitError):
                tasks.set_starts(self._site, run.task.id, run.task.starts)

    def _sources(self, task: LocalTask) -> Sources:
        files = {path: self._watch.look(path) for path in self._site.sources(task.pinned.plan.dataset)}
        return Sources(files, lost_rows.acceptances(self._site))

    def _data_files(self, task: LocalTask) -> tuple[list[Path], float | None]:
        """The task's files and their `settle_seconds`. The worker reports a fault in dataset.toml."""
        with suppress(BadInput):
            dataset = self._site.dataset(task.pinned.plan.dataset)
            return dataset.data_files, dataset.settle_seconds
        return [], None

    def _warm_worker(self, sources: Sources) -> WorkerProcess:
        if self._worker is None:
            # On all but large data, starting and waking threads costs more than they save.
            large = any(source and source.size > LARGE_DATA_BYTES for source in sources.files.values())
            self._worker = WorkerProcess(self._site.home.path, self._hear, one_thread=not large)
        self._cool_at = time.monotonic() + self._warm_seconds
        return self._worker

    def _prepare(self, task: LocalTask, policy: Policy) -> float | None:
        """Fetch the models and take the lease. If the task can then run, say when to renew the lease."""
        try:
            policy.check_cost(task.pinned)
            if self._client:
                downloads.fetch_models(self._site, self._client, task.pinned)
            # Last, since a lease brings a new inbox, which would repeat a failed download with no delay.
            renew_at = self._lease(task)
        except (Unreachable, StateUnavailable):
            raise
        except Rejected as refusal:
            if refusal.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                self._fail(task, Code.BAD_MODEL, str(refusal))
            else:
                upload.set_aside(self._site, task.id, refusal)
        except SitefitError as error:
            self._fail(task, error.code, str(error))
        else:
            return renew_at
        return None

    def _lease(self, task: LocalTask) -> float:
        """Take or renew the lease, and say when to renew it. A site that works by file has none."""
        if self._client is None:
            return math.inf
        lease = self._client.lease(task.id, self._site.holder)
        return time.monotonic() + max(1, lease.seconds / 3)

    def _look(self, run: _Run, now: float) -> None:
        """Replace a suspended worker, which would otherwise use up the task's time, and keep that limit."""
        run.seconds_left -= min(now - run.looked_at, LONGEST_GAP_SECONDS)
        run.looked_at = now
        if self._worker and self._worker.is_suspended:
            log.warning("%s: something suspended the worker, so the agent is ending it", run.task.study)
            self.stop()
            self._crashed(run.task, for_memory=False)
        elif run.seconds_left <= 0:
            self.stop()
            self._fail(run.task, Code.PLAN_TOO_COSTLY, "It ran past max_task_minutes in policy.toml.")

    def _renew(self, run: _Run) -> None:
        """The work goes on while the coordinator is away: a release needs no lease."""
        run.renew_at = time.monotonic() + LEASE_RETRY_SECONDS
        if tasks.by_id(self._site, run.task.id).status != tasks.RUNNING:
            return
        try:
            with suppress(Unreachable):
                run.renew_at = self._lease(run.task)
        except Rejected as refusal:
            upload.set_aside(self._site, run.task.id, refusal)

    def _finished(self, run: _Run, answer: WorkReport) -> None:
        task = run.task
        self._crashes.pop(task.id, None)
        if answer.postponed:
            rest = self._postponements.failed(SitefitError(answer.note))
            self._rests[task.id] = _Pause(time.monotonic() + rest, self._sources(task))
        elif answer.waits_for_data:
            # A file's change ends the rest at once. A query can only be tried again, ever less often.
            rest = min(DATA_RETRY_SECONDS << self._data_waits[task.id], MONITORING_SECONDS)
            self._data_waits[task.id] += 1
            self._rests[task.id] = _Pause(time.monotonic() + rest, run.sources)
        else:
            self._postponements.succeeded()
            self._data_waits.pop(task.id, None)
            if task.pinned.plan.monitoring and tasks.by_id(self._site, task.id).status != tasks.RUNNING:
                self._rests[task.id] = _Pause(time.monotonic() + MONITORING_SECONDS, run.sources)
            if answer.note:
                log.error("%s: %s", task.study, answer.note)
        tasks.set_starts(self._site, task.id, 0)

    def _crashed(self, task: LocalTask, *, for_memory: bool) -> None:
        self._crashes[task.id] += 1
        if self._crashes[task.id] >= MAX_CRASHES:
            if for_memory:
                lost_rows.forget(self._site, task.pinned.plan.dataset)
            self._fail(task, Code.OUT_OF_MEMORY if for_memory else Code.TOO_MANY_ATTEMPTS)

    def _fail(self, task: LocalTask, code: Code, cause: str = "") -> None:
        tasks.give_up(self._site, task.id, tasks.failed(code), cause=cause)
