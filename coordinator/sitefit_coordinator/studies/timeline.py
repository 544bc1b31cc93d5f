"""The audit trail's entries as sentences: a study's history, and what has made a form stale."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select

from sitefit.protocol.differences import differences
from sitefit.wording import when
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import AuditRow, PlanRow, StudyRow, moment

_WORDS = {
    "study.submit": "Submitted",
    "study.amend": "Amended to plan {plan}",
    "study.cancel": "Cancelled at {detail}",
    "study.retry": "Retried at {detail}",
    "study.rerun": "Rerun asked of {detail}",
    "study.add_site": "Late site {detail} added",
    "study.start": "Evaluation started",
    "study.cannot_start": "Evaluation could not start",
    "study.lock": "Locked",
    "study.add_member": "Member {detail} added",
    "study.remove_member": "Member {detail} removed",
    "task.release": "Results released",
    "task.failed": "Failure reported",
    "task.refused": "Refused or withdrawn",
    "site.invite": "{subject} invited",
    "site.join": "Invitation used",
    "site.revoke": "{subject} revoked",
    "user.add": "{subject} added",
    "user.role": "Role of {subject} set to {detail}",
    "user.disable": "{subject} disabled",
    "user.enable": "{subject} enabled",
    "user.password": "Password of {subject} set",
    "user.oidc": "First sign-in through the organisation",
    "token.revoke": "Token revoked or replaced",
    "session.revoke": "Session ended",
    "webhook.set": "Webhook changed",
}


@dataclass(frozen=True)
class Event:
    """One entry. `plan` is the one that it submitted, and `changes` are that plan's from the one before."""

    words: str
    actor: str
    at: datetime
    reason: str = ""
    plan: PlanRow | None = None
    changes: tuple[str, ...] = ()

    @property
    def lines(self) -> tuple[str, ...]:
        return (f"{self.words} by {self.actor}, {when(self.at)}. {self.reason}".strip(), *self.changes)


def of_study(tx: Transaction, study: StudyRow) -> list[Event]:
    """What people did to a study, oldest first."""
    query = select(AuditRow).where(AuditRow.subject == study.name, AuditRow.action.startswith("study."))
    return [event(tx, entry) for entry in tx.scalars(query.order_by(AuditRow.number)).all()]


def event(tx: Transaction, entry: AuditRow) -> Event:
    detail, reason, plan, changes = entry.detail, "", None, []
    match entry.action:
        case "study.submit" | "study.amend":
            *earlier, plan = _plans_until(tx, entry)
            reason = plan.reason
            changes = list(differences(earlier[-1].pinned, plan.pinned)) if earlier else []
        case "study.cancel":
            detail = detail or "every site with an open task"
        case "study.rerun":
            detail, _, reason = detail.partition(": ")
        case "study.cannot_start":
            reason = detail
    words = _WORDS.get(entry.action, entry.action)
    words = words.format(subject=entry.subject, detail=detail, plan=plan and plan.number)
    return Event(words, entry.actor, moment(entry.at), reason, plan, tuple(changes))


def _plans_until(tx: Transaction, entry: AuditRow) -> list[PlanRow]:
    amended = AuditRow.subject == entry.subject, AuditRow.action == "study.amend"
    count = tx.execute(select(func.count()).where(*amended, AuditRow.number <= entry.number)).scalar_one()
    return tx.scalars(select(StudyRow).filter_by(name=entry.subject)).one().plans[: count + 1]
