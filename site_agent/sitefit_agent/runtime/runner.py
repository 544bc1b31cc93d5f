"""Runs one task at a time in the worker: its lease, its time limit, and what follows if the worker dies."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

from sitefit.client import Rejected, SiteClient, Unreachable
from sitefit.errors import BadInput, SitefitError
from sitefit.protocol.codes import Code
from sitefit.protocol.task import State
from sitefit_agent.release.policy import Policy
from sitefit_agent.runtime import courier, models, tasks
from sitefit_agent.runtime.home import Fingerprint, fingerprint
from sitefit_agent.runtime.poller import Backoff
from sitefit_agent.runtime.site import Site
from sitefit_agent.runtime.tasks import LocalTask
from sitefit_agent.runtime.worker_process import Answer, Heard, WorkerProcess

log = logging.getLogger("sitefit.agent")

MAX_CRASHES = 5
MAX_STARTS = 20
MONITORING_SECONDS = 3600
LEASE_RETRY_SECONDS = 5
LARGE_DATA_BYTES = 64 << 20
# How a process ends when the system kills it for its memory: SIGKILL, or Windows' STATUS_NO_MEMORY.
_KILLED_FOR_MEMORY = (-9, 0xC0000017)

Sources = list[Fingerprint | None]


@dataclass
class _Run:
    task: LocalTask
    sources: Sources
    deadline: float
    renew_at: float


@dataclass(frozen=True)
class _Rest:
    """A task that is still open after a run waits until this time, or until its data change."""

    until: float
    sources: Sources


class Runner:
    """Only elapsed time counts here, never the time of day."""

    def __init__(
        self, site: Site, client: SiteClient, hear: Callable[[Heard], None], *, warm_seconds: float
    ) -> None:
        self._site, self._client, self._hear, self._warm_seconds = site, client, hear, warm_seconds
        self._worker: WorkerProcess | None = None
        self._run: _Run | None = None
        self._cool_at = math.inf
        self._crashes: Counter[str] = Counter()
        self._rests: dict[str, _Rest] = {}
        self._postponements = Backoff()

    @property
    def busy_with(self) -> str | None:
        return self._run.task.id if self._run else None

    @property
    def wake_at(self) -> float:
        if self._run:
            return min(self._run.renew_at, self._run.deadline)
        return min([self._cool_at, *(rest.until for rest in self._rests.values())])

    def can_start(self, task: LocalTask) -> bool:
        rest = self._rests.get(task.id)
        return self._run is None and (rest is None or rest.sources != self._sources(task))

    def start(self, task: LocalTask, policy: Policy) -> None:
        """Hand a task to the worker, or else fail it or set it aside."""
        if task.starts >= MAX_STARTS:
            return tasks.set_status(self._site, task.id, tasks.failed(Code.TOO_MANY_ATTEMPTS))
        try:
            policy.check_cost(task.pinned)
        except SitefitError as error:
            return self._fail(task, error.code, error)
        # The worker loads its libraries while the lease and the models are fetched.
        worker, sources = self._warm_worker(task), self._sources(task)
        try:
            renew_at = self._lease(task)
            models.fetch(self._site, self._client, task.pinned)
        except Rejected as refusal:
            if refusal.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                return self._fail(task, Code.BAD_MODEL, refusal)
            return courier.set_aside(self._site, task.id, refusal)
        except BadInput as error:
            return self._fail(task, error.code, error)
        with self._site.state.transaction():
            tasks.set_status(self._site, task.id, tasks.RUNNING)
            tasks.set_starts(self._site, task.id, task.starts + 1)
        self._rests.pop(task.id, None)
        self._run = _Run(task, sources, time.monotonic() + policy.max_task_minutes * 60, renew_at)
        return worker.assign(task.id)

    def hear(self, heard: Heard) -> None:
        if heard.worker is not self._worker:
            return
        run, self._run = self._run, None
        self._cool_at = time.monotonic() + self._warm_seconds
        if heard.answer is None:
            self.stop()
        if run and heard.answer:
            self._finished(run, heard.answer)
        elif run:
            self._crashed(run.task, heard.worker.exit_status)

    def keep_time(self) -> None:
        now, run = time.monotonic(), self._run
        self._rests = {task_id: rest for task_id, rest in self._rests.items() if rest.until > now}
        if run is None and now >= self._cool_at:
            self.stop()
            models.discard_unused(self._site)
        elif run and now >= run.deadline:
            self.stop()
            tasks.set_status(self._site, run.task.id, tasks.failed(Code.PLAN_TOO_COSTLY))
        elif run and now >= run.renew_at:
            self._renew(run)

    def stop_if_unwanted(self) -> None:
        """A worker that has already stored its release is left to stay warm."""
        if self._run:
            task = tasks.by_id(self._site, self._run.task.id)
            ended = task.standing.state in (State.CANCELLED, State.REFUSED)
            if self._site.paused or ended or (task.status == tasks.RUNNING and not task.is_open):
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
        return [fingerprint(path) for path in self._site.sources(task.pinned.plan.dataset)]

    def _warm_worker(self, task: LocalTask) -> WorkerProcess:
        if self._worker is None:
            # On all but large data, starting and waking threads costs more than they save.
            large = any(source and source.size > LARGE_DATA_BYTES for source in self._sources(task))
            self._worker = WorkerProcess(self._site.home.path, self._hear, one_thread=not large)
            self._cool_at = time.monotonic() + self._warm_seconds
        return self._worker

    def _lease(self, task: LocalTask) -> float:
        """Take or renew the lease, and say when to renew it."""
        lease = self._client.lease(task.id, self._site.state.setting("holder"))
        return time.monotonic() + max(1, lease.seconds / 3)

    def _renew(self, run: _Run) -> None:
        """The work goes on while the coordinator is away: a release needs no lease."""
        run.renew_at = time.monotonic() + LEASE_RETRY_SECONDS
        try:
            with suppress(Unreachable):
                run.renew_at = self._lease(run.task)
        except Rejected as refusal:
            courier.set_aside(self._site, run.task.id, refusal)

    def _finished(self, run: _Run, answer: Answer) -> None:
        task = run.task
        self._crashes.pop(task.id, None)
        if answer.postponed:
            rest = self._postponements.failed(SitefitError(answer.note))
            self._rests[task.id] = _Rest(time.monotonic() + rest, self._sources(task))
        else:
            self._postponements.succeeded()
            if task.pinned.plan.monitoring and tasks.by_id(self._site, task.id).status != tasks.RUNNING:
                self._rests[task.id] = _Rest(time.monotonic() + MONITORING_SECONDS, run.sources)
            if answer.note:
                log.error("%s: %s", task.study, answer.note)
        tasks.set_starts(self._site, task.id, 0)

    def _crashed(self, task: LocalTask, exit_status: int) -> None:
        log.warning("%s: the worker ended unexpectedly, with status %s", task.study, exit_status)
        self._crashes[task.id] += 1
        if self._crashes[task.id] >= MAX_CRASHES:
            code = Code.OUT_OF_MEMORY if exit_status in _KILLED_FOR_MEMORY else Code.TOO_MANY_ATTEMPTS
            tasks.set_status(self._site, task.id, tasks.failed(code))

    def _fail(self, task: LocalTask, code: Code, error: SitefitError) -> None:
        tasks.set_status(self._site, task.id, tasks.failed(code), cause=str(error))
