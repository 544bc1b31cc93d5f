"""The site's own record of its tasks. Nothing here knows how a task arrived."""

import sqlite3
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from pydantic import ValidationError

from sitefit.errors import BadInput
from sitefit.protocol.codes import Code
from sitefit.protocol.plan import PinnedPlan
from sitefit.protocol.task import ENDED, Inbox, State, Status, Task
from sitefit_agent.runtime.site import Site

QUEUED = Status(state=State.QUEUED)
RUNNING = Status(state=State.RUNNING)
DONE = Status(state=State.DONE)
DECLINED = Status(state=State.REFUSED, code=Code.DECLINED)
WITHDRAWN = Status(state=State.REFUSED, code=Code.WITHDRAWN)


@dataclass(frozen=True, kw_only=True)
class LocalTask:
    """`status` is how far the site has got, and `reported` what the coordinator holds, if it knows the task.

    `cause` explains a failure. It may quote the site's data, so it is shown to people here and never logged.
    `adapting` is the digest of the snapshot from which adapted models are still to be made.
    """

    id: str
    study: str
    revision: int
    reason: str
    plan: bytes | None
    status: Status
    reported: Status | None
    cause: str
    starts: int
    standing_logged: bool
    adapting: str

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> Self:
        statuses = {key: row[key] and Status.model_validate_json(row[key]) for key in ("status", "reported")}
        return cls(**{**dict(row), **statuses})

    @cached_property
    def pinned(self) -> PinnedPlan:
        return PinnedPlan.model_validate_json(self.plan or b"")

    @property
    def is_open(self) -> bool:
        return self.reported is not None and not {self.status.state, self.reported.state} & ENDED

    @property
    def has_work(self) -> bool:
        """Monitoring goes on while earlier periods are held."""
        return self.is_open and (self.status.state != State.HELD or self.pinned.plan.monitoring is not None)

    @property
    def has_stopped(self) -> bool:
        """Whether it ended with no result, and by no one's decision."""
        return self.status.state in (State.FAILED, State.REFUSED) and self.status not in (DECLINED, WITHDRAWN)

    @property
    def owes_models(self) -> bool:
        """Adapting can take longer than all the rest, so it comes after the release."""
        return bool(self.adapting) and self.standing.state in (State.DONE, State.HELD)

    @property
    def standing(self) -> Status:
        """Where the task stands, taking both sides into account."""
        if self.status == DONE and self.reported and self.reported.state in ENDED:
            return self.reported
        if self.is_open or self.status.state in ENDED:
            return self.status
        return self.reported or Status(state=State.CANCELLED)


def all_tasks(site: Site) -> list[LocalTask]:
    """Oldest first."""
    return [LocalTask.from_row(row) for row in site.state.run("SELECT * FROM tasks ORDER BY rowid")]


def pending(site: Site) -> list[LocalTask]:
    """The latest revision of each study that is open, or that stopped for a cause that could be mended."""
    latest = {task.study: task for task in all_tasks(site)}
    return [task for task in latest.values() if task.is_open or task.has_stopped]


def by_id(site: Site, task_id: str) -> LocalTask:
    return LocalTask.from_row(site.state.run("SELECT * FROM tasks WHERE id = ?", task_id)[0])


def of_study(site: Site, study: str) -> list[LocalTask]:
    """A study's tasks, oldest first. Until a study that develops models evaluates them, its first stage."""
    tasks = all_tasks(site)
    for name in (study, f"{study}-develop"):
        if found := [task for task in tasks if task.study == name]:
            return sorted(found, key=lambda task: task.revision)
    known = ", ".join(dict.fromkeys(task.study for task in tasks[-10:]))
    raise BadInput(
        f"This site has no study called {study!r}. "
        + (f"Its latest are: {known}." if known else "Ask the study's lead whether it was submitted.")
    )


def set_status(site: Site, task_id: str, status: Status, *, cause: str = "") -> None:
    """Move a task on. An ended task stays as it is, unless it is withdrawn or its release is rejected."""
    with site.state.transaction():
        task = by_id(site, task_id)
        rejected = task.status == DONE and status.code == Code.RELEASE_REJECTED
        may_move = task.status.state not in ENDED or status == WITHDRAWN or rejected
        if may_move and (task.status, task.cause) != (status, cause):
            site.state.run(
                "UPDATE tasks SET status = ?, cause = ? WHERE id = ?", status.canonical(), cause, task_id
            )


def give_up(site: Site, task_id: str, status: Status, *, cause: str = "") -> None:
    """Stop a task with this status. If its release is already made, only its adapted models are given up."""
    with site.state.transaction():
        if by_id(site, task_id).adapting:
            why = f"No adapted model was kept. {cause or (status.code.meaning if status.code else '')}"
            site.state.run("UPDATE tasks SET adapting = '', cause = ? WHERE id = ?", why, task_id)
        else:
            set_status(site, task_id, status, cause=cause)


def set_reported(site: Site, task_id: str, status: Status | None) -> None:
    reported = status.canonical() if status else None
    site.state.run("UPDATE tasks SET reported = ?1 WHERE id = ?2 AND reported IS NOT ?1", reported, task_id)


def set_starts(site: Site, task_id: str, starts: int) -> None:
    site.state.run("UPDATE tasks SET starts = ? WHERE id = ?", starts, task_id)


def failed(code: Code) -> Status:
    return Status(state=State.FAILED, code=code)


def in_words(task: LocalTask) -> str:
    """Where a task stands, and what to do about it. It is fit for the log, as it quotes no data."""
    status = task.standing
    words = [f"{status.state.replace('_', ' ')}."]
    if status.code:
        words.append(status.code.meaning + (f" ({status.feature})" if status.feature else ""))
    if status.state == State.AWAITING_APPROVAL:
        words.append(f"Read and decide it with `sitefit agent approve {task.study}`.")
    elif status.state == State.HELD:
        words.append(f"Read it with `sitefit agent show {task.study}`, then sign it off or refuse it.")
    elif task.cause and task.status == status:
        words.append("`sitefit agent doctor` names the cause.")
    return " ".join(words)


def take_in(site: Site, task: Task) -> None:
    """Record a task as the coordinator describes it, believing no more than can be checked."""
    with site.state.transaction():
        rows = site.state.run("SELECT plan FROM tasks WHERE id = ?", task.id)
        if not rows and task.state in ENDED:
            return
        if not rows:
            site.state.run(
                "INSERT INTO tasks (id, study, revision, reason, status) VALUES (?, ?, ?, ?, ?)",
                *(task.id, task.study, min(task.revision, 1 << 31), task.reason, QUEUED.canonical()),
            )
        if task.state not in ENDED:
            _take_plan(site, task, known=rows[0]["plan"] if rows else None)
        set_reported(site, task.id, Status(state=task.state, code=task.code))
        for (digest,) in site.state.run("SELECT digest FROM outbox WHERE task = ? AND acknowledged", task.id):
            if digest not in task.received:
                site.state.run("UPDATE outbox SET acknowledged = 0 WHERE digest = ?", digest)


def take_inbox(site: Site, inbox: Inbox) -> None:
    """Take in every task. One that the inbox lacks is left alone until it comes back."""
    with site.state.transaction():
        for task in inbox.tasks:
            take_in(site, task)
        known = {row["id"] for row in site.state.run("SELECT id FROM tasks")}
        for task_id in known - {task.id for task in inbox.tasks}:
            set_reported(site, task_id, None)


def _take_plan(site: Site, task: Task, *, known: bytes | None) -> None:
    """Keep the plan as this agent parsed it, so that what is approved is what runs."""
    try:
        pinned = PinnedPlan.model_validate(task.plan)
    except ValidationError as error:
        too_large = all(fault["type"] in ("too_long", "less_than_equal") for fault in error.errors())
        set_status(site, task.id, failed(Code.PLAN_TOO_COSTLY if too_large else Code.UPGRADE_NEEDED))
        return
    if pinned.digest != task.plan_digest or known not in (None, pinned.canonical()):
        set_status(site, task.id, failed(Code.PLAN_ALTERED))
    elif known is None:
        site.state.run("UPDATE tasks SET plan = ? WHERE id = ?", pinned.canonical(), task.id)
