"""The agent's one long-lived process. It takes in tasks, decides what may run, and empties the outbox.

It reads no patient data and loads no numerical library. Each step starts from the stored state, so a restart
at any moment carries on where the last process stopped.
"""

import logging
import math
import queue
import threading
import time
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NoReturn

from sitefit.client import SiteClient, Unreachable
from sitefit.domain.codes import Code
from sitefit.errors import SitefitError
from sitefit.protocol.task import Inbox, State, Status
from sitefit_agent.consent import approvals
from sitefit_agent.gate.policy import Policy
from sitefit_agent.runtime.runner import Runner
from sitefit_agent.runtime.settling import FileWatch
from sitefit_agent.runtime.worker_process import WorkerMessage
from sitefit_agent.store import tasks
from sitefit_agent.store.site import Site, open_site
from sitefit_agent.store.state import StateUnavailable
from sitefit_agent.store.tasks import LocalTask
from sitefit_agent.transport import enrolment, inbox, upload
from sitefit_agent.transport.connection import connect
from sitefit_agent.transport.poller import Backoff, poll_for_ever

log = logging.getLogger("sitefit.agent")

# How often the state is checked for a person's decision: while a task is open, and otherwise.
ATTENTIVE_SECONDS, IDLE_SECONDS = 0.2, 1.0
# How long a command that runs the tasks itself waits for a file to settle.
SETTLING_PATIENCE_SECONDS = 90


def supervise(home: Path, *, warm_seconds: float) -> NoReturn:
    """Run a home's agent. A full disk, or a typo in the policy, is waited for at the start as later."""
    backoff = Backoff()
    while True:
        try:
            with open_site(home) as site, site.home.instance_lock():
                if fault := site.readable_policy()[1]:
                    log.warning("%s", " ".join(fault.split()))
                source = "`sitefit agent import`" if site.by_file else site.url
                log.info("Site %s is waiting for studies from %s.", site.name, source)
                Supervisor(site, None if site.by_file else connect(site), warm_seconds=warm_seconds).run()
        except StateUnavailable as error:
            time.sleep(backoff.failed(error))


class Supervisor:
    """The agent's main loop. With no client, other commands carry tasks and releases as files."""

    def __init__(self, site: Site, client: SiteClient | None, *, warm_seconds: float) -> None:
        self._site, self._client = site, client
        self._events: queue.SimpleQueue[Inbox | WorkerMessage] = queue.SimpleQueue()
        self._watch = FileWatch()
        self._runner = Runner(site, client, self._events.put, self._watch, warm_seconds=warm_seconds)
        self._inbox: Inbox | None = None
        self._backoff = Backoff()
        # The first inbox sets all else going, but none comes by file, or while the token is half replaced.
        self._retry_at = 0 if site.by_file or site.state.setting("next_token") else math.inf
        self._tick = IDLE_SECONDS
        self._watched: list[Path] = []
        self._logged = {task.id: task.standing for task in tasks.all_tasks(site) if not task.is_open}

    def run(self) -> NoReturn:
        if self._client:
            arguments = self._client, self._site.holder, self._events.put
            threading.Thread(target=poll_for_ever, args=arguments, daemon=True).start()
        try:
            seen = self._signs()
            while True:
                event = self._next_event()
                signs = self._signs()
                if event or signs != seen or time.monotonic() >= self._wake_at:
                    self._try_step(event)
                    seen = signs
        finally:
            self._runner.stop()

    def run_until_idle(self) -> None:
        """Do all that can be done now, and return."""
        try:
            self._step()
            until = time.monotonic() + SETTLING_PATIENCE_SECONDS
            while self._runner.busy_with or (self._runner.is_settling and time.monotonic() < until):
                if isinstance(event := self._next_event(), WorkerMessage):
                    self._runner.hear(event)
                self._step()
        finally:
            self._runner.stop()

    @property
    def _wake_at(self) -> float:
        return min(self._retry_at, self._runner.wake_at)

    def _next_event(self) -> Inbox | WorkerMessage | None:
        try:
            return self._events.get(timeout=max(0, min(self._tick, self._wake_at - time.monotonic())))
        except queue.Empty:
            return None

    def _signs(self) -> object:
        """Changes when a person decides something, edits a setting or replaces monitored data."""
        with suppress(SitefitError):
            return self._site.state.version(), [self._watch.look(path) for path in self._watched]
        return None

    def _try_step(self, event: Inbox | WorkerMessage | None) -> None:
        self._retry_at = math.inf
        try:
            if isinstance(event, Inbox):
                self._inbox = event
            elif event:
                self._runner.hear(event)
            self._step()
            self._backoff.succeeded()
        except (SitefitError, OSError) as error:
            self._retry_at = time.monotonic() + self._backoff.failed(error)

    def _step(self) -> None:
        self._runner.keep_time()
        if self._client:
            self._client.token = self._site.state.setting("token")
            self._client.former = self._site.former_credentials
        if self._inbox:
            inbox.take_inbox(self._site, self._inbox)
            self._inbox = None
        self._runner.stop_if_unwanted()
        if self._client:
            enrolment.finish_rotation(self._site, self._client)
        try:
            self._sort_tasks()
        finally:
            # A task that cannot start must not hold up what is ready to leave.
            self._log_changes()
            if self._client:
                upload.deliver(self._site, self._client)

    def _sort_tasks(self) -> None:
        """Start one task that has the site's consent, and give each other the status in which it waits."""
        still_open = [task for task in tasks.all_tasks(self._site) if task.is_open or task.owes_models]
        # Every dataset is watched, so that a study which arrives in mid-export finds that out.
        asked_for = (task.pinned.plan.dataset for task in still_open)
        datasets = dict.fromkeys([*self._site.home.dataset_names(), *asked_for])
        self._watched = [
            self._site.home.policy_path,
            *(path for name in datasets for path in self._site.sources(name)),
        ]
        self._tick = ATTENTIVE_SECONDS if still_open else IDLE_SECONDS
        policy = self._site.policy()
        faults = []
        # Adapted models come first, as a later study may need them. A task that keeps crashing comes last.
        for task in sorted(still_open, key=lambda task: (not task.owes_models, task.starts)):
            try:
                self._attend_to(task, policy)
            except Unreachable as fault:
                faults.append(fault)
        if faults:
            raise faults[0]

    def _attend_to(self, task: LocalTask, policy: Policy) -> None:
        if not (task.has_work or task.owes_models) or task.id == self._runner.busy_with:
            return
        consent = approvals.consent(self._site, task, policy, today=date.today())
        if isinstance(consent, Status):
            if task.status.state != State.HELD:
                tasks.set_status(self._site, task.id, consent)
        elif self._runner.can_start(task):
            self._runner.start(task, policy)
        elif task.status.state == State.AWAITING_APPROVAL or task.status.code == Code.PAUSED:
            tasks.set_status(self._site, task.id, tasks.QUEUED)

    def _log_changes(self) -> None:
        for task in tasks.all_tasks(self._site):
            if self._logged.get(task.id) != task.standing:
                self._logged[task.id] = task.standing
                log.info("%s: %s", task.study, tasks.in_words(task))
