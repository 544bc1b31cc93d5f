"""Everything that a person reads about one study before deciding on it."""

from dataclasses import dataclass
from datetime import date

from sitefit_agent.consent import approvals, binding, holds, pending
from sitefit_agent.consent.holds import HeldRelease
from sitefit_agent.consent.overview import StudyStatus, study_status
from sitefit_agent.consent.pending import Delivery
from sitefit_agent.consent.summary import RequestSummary, summarise
from sitefit_agent.store import history, tasks
from sitefit_agent.store.history import PastDecision
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask


@dataclass(frozen=True, kw_only=True)
class StudyReview:
    """One study, up for a decision. There is no `summary` if the plan or the policy cannot be read."""

    task: LocalTask
    seen: str
    status: StudyStatus
    policy_fault: str
    summary: RequestSummary | None
    needs_approval: bool
    held: list[HeldRelease]
    decisions: list[PastDecision]
    releases: list[Delivery]


def review_of(site: Site, study: str, *, seen: str | None = None) -> StudyReview:
    """A decision binds to this reading, or else to the mark that a script says it has `seen`."""
    task = tasks.current(site, study)
    seen = binding.mark(site, task) if seen is None else seen
    policy, fault = site.readable_policy()
    return StudyReview(
        task=task,
        seen=seen,
        status=study_status(site, task, policy),
        policy_fault=fault,
        summary=summarise(site, task) if policy and task.plan else None,
        needs_approval=bool(policy and approvals.is_needed(site, task, policy, today=date.today())),
        held=holds.of_task(site, task),
        decisions=history.of_study(site, task.study),
        releases=pending.deliveries(site, task.study),
    )
