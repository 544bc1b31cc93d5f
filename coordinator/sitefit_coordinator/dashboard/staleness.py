"""Refuses a form if what it acts on has changed since its page was drawn.

Every change is in the audit trail. So a page carries the number of the trail's last entry, and each action
declares which later entries would matter to it. Those are also what the person is shown.
"""

from collections.abc import Callable, Mapping, Sequence

from sqlalchemy import ColumnElement, and_, false, or_, select

from sitefit_coordinator.identity import sites
from sitefit_coordinator.refusals import Conflict
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import AuditRow, StudyRow
from sitefit_coordinator.studies import timeline

# Given the fields of a form and of its address, the entries that would make it stale.
Concern = Callable[[Transaction, Mapping[str, str]], ColumnElement[bool]]

_MEMBERSHIP = ("study.add_member", "study.remove_member")
_ENDINGS = ("task.release", "task.failed", "task.refused")
_SHOWN = 10


class StaleForm(Conflict):
    def __init__(self, changes: Sequence[str]) -> None:
        super().__init__("\n".join(changes))
        self.changes = changes


def check(tx: Transaction, concern: Concern, fields: Mapping[str, str], seen: int) -> None:
    later = select(AuditRow).where(AuditRow.number > seen, concern(tx, fields))
    if entries := tx.scalars(later.order_by(AuditRow.number.desc()).limit(_SHOWN)).all():
        raise StaleForm([line for each in reversed(entries) for line in timeline.event(tx, each).lines])


def nothing(tx: Transaction, fields: Mapping[str, str]) -> ColumnElement[bool]:
    """For an action that rests on nothing shown, such as making something new."""
    return false()


def plan(tx: Transaction, fields: Mapping[str, str]) -> ColumnElement[bool]:
    return and_(_in_study(tx, fields), AuditRow.action.in_(("study.amend", "study.lock")))


def tasks(tx: Transaction, fields: Mapping[str, str]) -> ColumnElement[bool]:
    """What a lead did, and how the named site's task ended. Other sites report all the time."""
    steered = and_(AuditRow.action.startswith("study."), AuditRow.action.not_in(_MEMBERSHIP))
    named = sites.lookup(tx, fields.get("site", ""))
    ended = and_(AuditRow.action.in_(_ENDINGS), AuditRow.actor == f"site {named.name}") if named else false()
    return and_(_in_study(tx, fields), or_(steered, ended))


def results(tx: Transaction, fields: Mapping[str, str]) -> ColumnElement[bool]:
    return or_(tasks(tx, fields), and_(_in_study(tx, fields), AuditRow.action.in_(_ENDINGS)))


def members(tx: Transaction, fields: Mapping[str, str]) -> ColumnElement[bool]:
    return and_(_in_study(tx, fields), AuditRow.action.in_(_MEMBERSHIP))


def site(tx: Transaction, fields: Mapping[str, str]) -> ColumnElement[bool]:
    found = sites.lookup(tx, fields.get("site", ""))
    changes = AuditRow.action.in_(("site.invite", "site.join", "site.revoke"))
    return and_(AuditRow.subject == found.name, changes) if found else false()


def user(tx: Transaction, fields: Mapping[str, str]) -> ColumnElement[bool]:
    return and_(AuditRow.subject == fields["user"].lower(), AuditRow.action.startswith("user."))


def token(tx: Transaction, fields: Mapping[str, str]) -> ColumnElement[bool]:
    return and_(AuditRow.detail == fields["token"], AuditRow.action.in_(("token.revoke", "session.revoke")))


def webhook(tx: Transaction, fields: Mapping[str, str]) -> ColumnElement[bool]:
    return AuditRow.action == "webhook.set"


def _in_study(tx: Transaction, fields: Mapping[str, str]) -> ColumnElement[bool]:
    study = tx.scalars(select(StudyRow).filter_by(name=fields["study"])).one()
    return AuditRow.subject.in_([each.name for each in study.stages])
