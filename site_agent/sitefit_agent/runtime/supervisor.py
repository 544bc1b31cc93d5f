"""The agent's one long-lived process. It decides what runs, keeps the lease, and sends what is in the outbox.

It reads no patient data and loads no numerical library. Each step starts from the stored state alone, so a
restart at any moment carries on where the last process stopped.
"""

import logging
import math
import queue
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from http import HTTPStatus
from pathlib import Path
from typing import NoReturn

from sitefit.client import Rejected, SiteClient, Unreachable
from sitefit.errors import BadInput, SitefitError
from sitefit.protocol.codes import Code
from sitefit.protocol.task import Inbox, State, Status
from sitefit_agent.release.policy import Policy
from sitefit_agent.runtime import approvals, courier, enrolment, models, tasks
from sitefit_agent.runtime.home import fingerprint
from sitefit_agent.runtime.poller import Backoff, poll_for_ever
from sitefit_agent.runtime.site import Site
from sitefit_agent.runtime.tasks import LocalTask
from sitefit_agent.runtime.worker_process import Answer, Heard, WorkerProcess

log = logging.getLogger("sitefit.agent")

MAX_CRASHES = 5
MAX_STARTS = 20
MONITORING_SECONDS = 3600
LARGE_DATA_BYTES = 64 << 20
# How often the state is checked for a person's decision: while a task is open, and otherwise.
ATTENTIVE_SECONDS, IDLE_SECONDS = 0.1, 1.0
# How a process ends when the system kills it for its memory: SIGKILL, or Windows' STATUS_NO_MEMORY.
_KILLED_FOR_MEMORY = (-9, 0xC0000017)


@dataclass
class _Run:
    task: LocalTask
    deadline: float
    renew_at: float


class Supervisor:
    def __init__(self, site: Site, client: SiteClient, *, warm_seconds: float) -> None:
        self._site, self._client, self._warm_seconds = site, client, warm_seconds
        self._events: queue.SimpleQueue[Inbox | Heard] = queue.SimpleQueue()
        self._inbox: Inbox | None = None
        self._worker: WorkerProcess | None = None
        self._run: _Run | None = None
        self._cool_at = math.inf
        self._retry_at = math.inf
        self._backoff, self._postponements = Backoff(), Backoff()
        self._not_before = 0.0
        self._crashes: Counter[str] = Counter()
        self._monitored: dict[str, tuple[float, object]] = {}
        self._watched: list[Path] = []
        self._attentive = False
        self._logged = {task.id: task.standing for task in tasks.all_tasks(site) if not task.is_open}

    def run(self) -> NoReturn:
        threading.Thread(target=poll_for_ever, args=(self._client, self._events.put), daemon=True).start()
        try:
            seen = self._signs()
            while True:
                event = self._next_event()
                signs = self._signs()
                if event or signs != seen or time.monotonic() >= self._wake_at():
                    self._try_step(event)
                    seen = signs
        finally:
            self._stop_worker()

    def _next_event(self) -> Inbox | Heard | None:
        tick = ATTENTIVE_SECONDS if self._attentive else IDLE_SECONDS
        try:
            return self._events.get(timeout=max(0, min(tick, self._wake_at() - time.monotonic())))
        except queue.Empty:
            return None

    def _wake_at(self) -> float:
        timers = (self._run.renew_at, self._run.deadline) if self._run else (self._cool_at,)
        return min(self._retry_at, *timers)

    def _signs(self) -> object:
        """Changes when a person decides something, edits a setting or replaces monitored data."""
        with suppress(SitefitError):
            return self._site.state.version(), [fingerprint(path) for path in self._watched]
        return None

    def _try_step(self, event: Inbox | Heard | None) -> None:
        self._retry_at = math.inf
        try:
            if isinstance(event, Inbox):
                self._inbox = event
            elif event and event.worker is self._worker:
                self._hear(event)
            self._step()
            self._backoff.succeeded()
        except SitefitError as error:
            self._retry_at = time.monotonic() + self._backoff.failed(error)

    def _step(self) -> None:
        self._keep_time()
        self._client.token = self._site.state.setting("token")
        if self._inbox:
            tasks.take_inbox(self._site, self._inbox)
            self._inbox = None
        self._stop_unwanted_work()
        enrolment.finish_rotation(self._site, self._client)
        try:
            self._start_next()
        finally:
            # A task that cannot start must not hold up what is ready to leave.
            self._log_changes()
            courier.deliver(self._site, self._client, busy_with=self._run.task.id if self._run else None)

    def _keep_time(self) -> None:
        now, run = time.monotonic(), self._run
        if run is None:
            if now >= self._cool_at:
                self._stop_worker()
                models.discard_unused(self._site)
        elif now >= run.deadline:
            self._stop_worker()
            tasks.set_status(self._site, run.task.id, tasks.failed(Code.PLAN_TOO_COSTLY))
        elif now >= run.renew_at:
            self._renew(run)

    def _renew(self, run: _Run) -> None:
        """The work goes on while the coordinator is away: a release needs no lease."""
        try:
            run.renew_at = self._lease(run.task)
        except Unreachable:
            run.renew_at = time.monotonic() + 5
        except Rejected as refusal:
            run.renew_at = time.monotonic() + 5
            courier.set_aside(self._site, run.task.id, refusal)

    def _lease(self, task: LocalTask) -> float:
        """Take or renew the lease, and say when to renew it. Only elapsed time counts, never the time of day."""
        lease = self._client.lease(task.id, self._site.state.setting("holder"))
        return time.monotonic() + max(1, lease.seconds / 3)

    def _stop_unwanted_work(self) -> None:
        if self._run is None:
            return
        task = tasks.by_id(self._site, self._run.task.id)
        if (
            self._site.paused
            or task.standing.state in (State.CANCELLED, State.REFUSED)
            or (task.status == tasks.RUNNING and not task.is_open)
        ):
            self._stop_worker()

    def _start_next(self) -> None:
        waiting = [task for task in tasks.all_tasks(self._site) if task.has_work]
        self._attentive = any(task.is_open for task in tasks.all_tasks(self._site))
        self._watched = [
            self._site.home.policy_path,
            *(path for task in waiting for path in self._sources(task)),
        ]
        policy = self._site.policy()
        # Tasks that have been cut short go last, so that one which keeps crashing delays no other.
        for task in sorted(waiting, key=lambda task: task.starts):
            if self._run and self._run.task.id == task.id:
                continue
            consent = approvals.consent(self._site, task, policy, today=date.today())
            if isinstance(consent, Status):
                self._monitored.pop(task.id, None)
                if task.status.state != State.HELD:
                    tasks.set_status(self._site, task.id, consent)
            elif self._run is None and self._is_due(task):
                self._start(task, policy)
            elif task.status.state == State.AWAITING_APPROVAL or task.status.code == Code.PAUSED:
                tasks.set_status(self._site, task.id, tasks.QUEUED)

    def _is_due(self, task: LocalTask) -> bool:
        now = time.monotonic()
        if now < self._not_before:
            self._retry_at = self._not_before
            return False
        again_at, sources = self._monitored.get(task.id, (now, None))
        return now >= again_at or sources != [fingerprint(path) for path in self._sources(task)]

    def _sources(self, task: LocalTask) -> list[Path]:
        """The description of a task's dataset, and then its file if it has one."""
        name = task.pinned.plan.dataset
        with suppress(BadInput):
            if file := self._site.dataset(name).file:
                return [self._site.home.dataset_path(name), file]
        return [self._site.home.dataset_path(name)]

    def _start(self, task: LocalTask, policy: Policy) -> None:
        if task.starts >= MAX_STARTS:
            tasks.set_status(self._site, task.id, tasks.failed(Code.TOO_MANY_ATTEMPTS))
            return
        try:
            policy.check_cost(task.pinned)
        except SitefitError as error:
            tasks.set_status(self._site, task.id, tasks.failed(error.code), cause=str(error))
            return
        # The worker loads its libraries while the lease and the models are fetched.
        worker = self._warm_worker(task)
        try:
            renew_at = self._lease(task)
        except Rejected as refusal:
            courier.set_aside(self._site, task.id, refusal)
            return
        if not self._fetch_models(task):
            return
        with self._site.state.transaction():
            tasks.set_status(self._site, task.id, tasks.RUNNING)
            tasks.set_starts(self._site, task.id, task.starts + 1)
        if task.pinned.plan.monitoring:
            sources = [fingerprint(path) for path in self._sources(task)]
            self._monitored[task.id] = time.monotonic() + MONITORING_SECONDS, sources
        self._run = _Run(task, deadline=time.monotonic() + policy.max_task_minutes * 60, renew_at=renew_at)
        worker.assign(task.id)

    def _fetch_models(self, task: LocalTask) -> bool:
        try:
            models.fetch(self._site, self._client, task.pinned)
        except BadInput as error:
            if isinstance(error, Rejected) and error.status != HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                courier.set_aside(self._site, task.id, error)
            else:
                code = Code.BAD_MODEL if isinstance(error, Rejected) else error.code
                tasks.set_status(self._site, task.id, tasks.failed(code), cause=str(error))
            return False
        return True

    def _warm_worker(self, task: LocalTask) -> WorkerProcess:
        if self._worker is None:
            # On all but large data, starting and waking threads costs more than they save.
            large = any(
                path.exists() and path.stat().st_size > LARGE_DATA_BYTES for path in self._sources(task)
            )
            self._worker = WorkerProcess(self._site.home.path, self._events.put, one_thread=not large)
            self._cool_at = time.monotonic() + self._warm_seconds
        return self._worker

    def _hear(self, heard: Heard) -> None:
        run, self._run = self._run, None
        self._cool_at = time.monotonic() + self._warm_seconds
        if heard.answer is None:
            self._stop_worker()
        if run and heard.answer:
            self._finish(run.task, heard.answer)
        elif run:
            self._crashed(run.task, heard.worker.exit_status)

    def _finish(self, task: LocalTask, answer: Answer) -> None:
        self._crashes.pop(task.id, None)
        if answer.postponed:
            self._not_before = time.monotonic() + self._postponements.failed(SitefitError(answer.note))
            self._monitored.pop(task.id, None)
        else:
            self._postponements.succeeded()
            if answer.note:
                log.error("%s: %s", task.study, answer.note)
        tasks.set_starts(self._site, task.id, 0)

    def _crashed(self, task: LocalTask, exit_status: int) -> None:
        log.warning("%s: the worker ended unexpectedly, with status %s", task.study, exit_status)
        self._monitored.pop(task.id, None)
        self._crashes[task.id] += 1
        if self._crashes[task.id] >= MAX_CRASHES:
            code = Code.OUT_OF_MEMORY if exit_status in _KILLED_FOR_MEMORY else Code.TOO_MANY_ATTEMPTS
            tasks.set_status(self._site, task.id, tasks.failed(code))

    def _stop_worker(self) -> None:
        worker, run = self._worker, self._run
        self._worker, self._run, self._cool_at = None, None, math.inf
        if worker:
            worker.stop()
        if run:
            self._monitored.pop(run.task.id, None)
            # A task that the agent itself stops has not used up a start.
            with suppress(SitefitError):
                tasks.set_starts(self._site, run.task.id, run.task.starts)

    def _log_changes(self) -> None:
        for task in tasks.all_tasks(self._site):
            if self._logged.get(task.id) != task.standing:
                self._logged[task.id] = task.standing
                log.info("%s: %s", task.study, tasks.in_words(task))
