"""Where the site's studies stand, as `sitefit agent status` and the console list them."""

from dataclasses import dataclass
from datetime import date

from sitefit.protocol.codes import Code
from sitefit.protocol.task import State, Status
from sitefit_agent.release import outbox
from sitefit_agent.runtime import approvals, tasks
from sitefit_agent.runtime.site import Site
from sitefit_agent.runtime.tasks import LocalTask


@dataclass(frozen=True, kw_only=True)
class StudyStatus:
    """`delivered` is false while a release waits in the outbox."""

    study: str
    revision: int
    lead: str | None
    state: State
    code: Code | None
    delivered: bool
    note: str


@dataclass(frozen=True, kw_only=True)
class Overview:
    site: str
    coordinator: str
    by_file: bool
    running: bool
    paused: bool
    standing_approval: bool
    studies: tuple[StudyStatus, ...]


def overview(site: Site) -> Overview:
    """The latest revision of each study, newest first."""
    latest = {task.study: task for task in sorted(tasks.all_tasks(site), key=lambda task: task.revision)}
    return Overview(
        site=site.name,
        coordinator=site.url,
        by_file=site.by_file,
        running=site.home.is_running(),
        paused=site.paused,
        standing_approval=site.policy().standing_approval,
        studies=tuple(study_status(site, task) for task in reversed(latest.values())),
    )


def study_status(site: Site, task: LocalTask) -> StudyStatus:
    """With no agent running, a new task is still shown as what it would wait for."""
    status = task.standing
    if task.is_open and status.state in (State.QUEUED, State.AWAITING_APPROVAL):
        consent = approvals.consent(site, task, site.policy(), today=date.today())
        if isinstance(consent, Status):
            status = consent
        elif status.state == State.AWAITING_APPROVAL or status.code == Code.PAUSED:
            status = tasks.QUEUED
    delivered = outbox.is_delivered(site, task)
    note = status.code.meaning if status.code else ""
    if not delivered and status.state not in (State.REFUSED, State.FAILED, State.CANCELLED):
        waits = "to be exported, or for its receipt" if site.by_file else "to be sent"
        note = f"{note} A release is waiting {waits}.".strip()
    return StudyStatus(
        study=task.study,
        revision=task.revision,
        lead=task.pinned.lead if task.plan else None,
        state=status.state,
        code=status.code,
        delivered=delivered,
        note=note,
    )
