"""The site's own record of its tasks. Nothing here knows how a task arrived."""

import sqlite3
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit.protocol.plan import PinnedPlan
from sitefit.protocol.task import ENDED, State, Status
from sitefit_agent.store.site import Site

QUEUED = Status(state=State.QUEUED)
RUNNING = Status(state=State.RUNNING)
DONE = Status(state=State.DONE)
DECLINED = Status(state=State.REFUSED, code=Code.DECLINED)
WITHDRAWN = Status(state=State.REFUSED, code=Code.WITHDRAWN)


@dataclass(frozen=True, kw_only=True)
class LocalTask:
    """A task at the site. `status` is how far it has got, and `reported` what the coordinator holds.

    `cause` explains a failure. It may quote the site's data, so it is shown to people here and never logged.
    `adapting` is the digest of the snapshot from which adapted models are still to be made.
    `lost` means that the coordinator no longer lists it, as after a restore from a backup.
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
    lost: bool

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
    def approval_was_too_old(self) -> bool:
        """Whether it stopped for that. It can still be approved, or its retry would stop in the same way."""
        return self.status.code == Code.APPROVAL_TOO_OLD

    @property
    def can_use_approval(self) -> bool:
        return self.has_work or self.approval_was_too_old

    @property
    def awaits_removal(self) -> bool:
        """Whether the site has withdrawn, and the coordinator has yet to confirm it."""
        return self.status == WITHDRAWN and self.reported != WITHDRAWN and not self.lost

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


def latest(site: Site) -> list[LocalTask]:
    """The current revision of each study, in the order in which the studies came."""
    tasks = all_tasks(site)
    by_study = {task.study: task for task in (*tasks, *_ranked(tasks))}
    return list(by_study.values())


def _ranked(tasks: list[LocalTask]) -> list[LocalTask]:
    """The current one last. Revision numbers cannot tell, since a restored coordinator uses them again."""
    return sorted(tasks, key=lambda task: not task.lost)


def pending(site: Site) -> list[LocalTask]:
    """The latest revision of each study that is open, or that stopped for a cause that could be mended."""
    return [task for task in latest(site) if task.is_open or task.has_stopped]


def by_id(site: Site, task_id: str) -> LocalTask:
    return LocalTask.from_row(site.state.run("SELECT * FROM tasks WHERE id = ?", task_id)[0])


def of_study(site: Site, study: str) -> list[LocalTask]:
    """A study's tasks, the current last. Until one that develops models tests them, its first stage's."""
    if ranked := _ranked([*_named(site, f"{study}-develop"), *_named(site, study)]):
        return [task for task in ranked if task.study == ranked[-1].study]
    known = ", ".join(dict.fromkeys(task.study for task in all_tasks(site)[-10:]))
    raise BadInput(
        f"This site has no study called {study!r}. "
        + (f"Its latest are: {known}." if known else "Ask the study's lead whether it was submitted.")
    )


def _named(site: Site, study: str) -> list[LocalTask]:
    rows = site.state.run("SELECT * FROM tasks WHERE study = ? ORDER BY rowid", study)
    return [LocalTask.from_row(row) for row in rows]


def current(site: Site, study: str) -> LocalTask:
    return of_study(site, study)[-1]


def of_both_stages(site: Site, study: str) -> list[LocalTask]:
    """A study's tasks, and those of its first stage if it develops models."""
    found = of_study(site, study)
    if found[-1].plan and found[-1].pinned.plan.develop:
        found += _named(site, f"{found[-1].study}-develop")
    return found


def agree(reported: Status | None, status: Status) -> bool:
    """An inbox does not repeat the feature that a status names."""
    return reported is not None and (reported.state, reported.code) == (status.state, status.code)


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


def state_name(state: State, code: Code | None) -> str:
    """The protocol counts a withdrawal as a refusal, but people do not."""
    return "withdrawn" if code == Code.WITHDRAWN else state.value


def meaning(task: LocalTask, code: Code) -> str:
    """A code's own words are for the coordinator, where a withdrawal has always taken effect."""
    if code == Code.WITHDRAWN and task.reported != WITHDRAWN:
        return "The site withdrew from the study."
    if code == Code.APPROVAL_TOO_OLD:
        return f"{code.meaning} A retry needs a newer one, given with `sitefit agent approve {task.study}`."
    return code.meaning


def in_words(task: LocalTask) -> str:
    """Where a task stands, and what to do about it. It is fit for the log, as it quotes no data."""
    status = task.standing
    words = [f"{state_name(status.state, status.code).replace('_', ' ')}."]
    if status.code:
        words.append(meaning(task, status.code) + (f" ({status.feature})" if status.feature else ""))
    if status.state == State.AWAITING_APPROVAL:
        words.append(f"Read and decide it with `sitefit agent approve {task.study}`.")
    elif status.state == State.HELD:
        words.append(f"Read it with `sitefit agent show {task.study}`, then sign it off or refuse it.")
    elif task.cause and task.status == status:
        words.append("`sitefit agent doctor` names the cause.")
    return " ".join(words)
