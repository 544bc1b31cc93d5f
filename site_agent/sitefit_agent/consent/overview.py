"""Where the site's studies stand, as `sitefit agent status` and the console list them."""

from dataclasses import dataclass
from datetime import date

from sitefit.domain.codes import Code
from sitefit.protocol.task import State, Status
from sitefit_agent.consent import approvals, holds, pending
from sitefit_agent.gate.policy import Policy
from sitefit_agent.store import outbox, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask


@dataclass(frozen=True, kw_only=True)
class StudyStatus:
    """One study's state. `delivered` is false while a release or a decision awaits its receipt."""

    study: str
    revision: int
    lead: str | None
    state: State
    code: Code | None
    delivered: bool
    withheld_parts: bool
    note: str

    @property
    def state_name(self) -> str:
        return tasks.state_name(self.state, self.code)


@dataclass(frozen=True, kw_only=True)
class SiteOverview:
    """A site's state. `beyond_standing` has fields newer than standing approval; `policy_fault` any typo."""

    site: str
    coordinator: str
    by_file: bool
    running: bool
    paused: bool
    standing_approval: bool
    beyond_standing: dict[str, str]
    policy_fault: str
    studies: tuple[StudyStatus, ...]


def overview(site: Site) -> SiteOverview:
    """The latest revision of each study, newest first."""
    policy, fault = site.readable_policy()
    return SiteOverview(
        site=site.name,
        coordinator=site.url,
        by_file=site.by_file,
        running=site.home.is_running(),
        paused=site.paused,
        standing_approval=bool(policy and policy.standing_approval),
        beyond_standing=approvals.beyond_standing(site, policy) if policy else {},
        policy_fault=fault,
        studies=tuple(study_status(site, task, policy) for task in reversed(tasks.latest(site))),
    )


def study_status(site: Site, task: LocalTask, policy: Policy | None) -> StudyStatus:
    """With no agent running, a new task is still shown as what it would wait for."""
    status = task.standing
    if policy and task.is_open and status.state in (State.QUEUED, State.AWAITING_APPROVAL):
        consent = approvals.consent(site, task, policy, today=date.today())
        if isinstance(consent, Status):
            status = consent
        elif status.state == State.AWAITING_APPROVAL or status.code == Code.PAUSED:
            status = tasks.QUEUED
    waiting = pending.in_words(site, task.study)
    withheld_parts = any(held.is_part for held in holds.of_task(site, task))
    notes = (
        status.code and tasks.meaning(task, status.code),
        task.lost and "The coordinator no longer lists it, and may have been restored from a backup.",
        withheld_parts and "Parts were withheld, which can be signed off.",
        waiting,
    )
    return StudyStatus(
        study=task.study,
        revision=task.revision,
        lead=task.pinned.lead if task.plan else None,
        state=status.state,
        code=status.code,
        delivered=not waiting and outbox.is_delivered(site, task),
        withheld_parts=withheld_parts,
        note=" ".join(note for note in notes if note),
    )
