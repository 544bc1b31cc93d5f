"""Who may see a study. The two studies of a plan that develops models have the same members."""

from sqlalchemy import delete, select

from sitefit.rest.people import Page, User
from sitefit_coordinator.identity import users
from sitefit_coordinator.identity.access import Caller, visible_studies
from sitefit_coordinator.refusals import Conflict
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import MemberRow, StudyRow, UserRow


def listing(tx: Transaction, study: StudyRow, limit: int, offset: int) -> Page[User]:
    query = select(UserRow).join(MemberRow).where(MemberRow.study_id == study.id).order_by(UserRow.name)
    return tx.page(query, users.describe, limit, offset)


def add(tx: Transaction, caller: Caller, study: StudyRow, name: str) -> None:
    user = users.find(tx, name)
    theirs = select(StudyRow.name).where(visible_studies(Caller(user.role, user.name, user.id)))
    sources = {plan.validated_in for plan in study.plans if plan.validated_in}
    if closed := sources - set(tx.scalars(theirs)) - {study.name}:
        raise Conflict(
            f'This study shows figures from "{min(closed)}", which {user.name} may not see. Add them to that '
            f"first, with `sitefit study members {min(closed)} --add {user.name}`."
        )
    for stage in study.stages:
        tx.merge(MemberRow(study_id=stage.id, user_id=user.id))
    tx.record(caller.actor, "study.add_member", study.name, user.name)


def remove(tx: Transaction, caller: Caller, study: StudyRow, name: str) -> None:
    user = users.find(tx, name)
    for stage in study.stages:
        tx.execute(delete(MemberRow).filter_by(study_id=stage.id, user_id=user.id))
    tx.record(caller.actor, "study.remove_member", study.name, user.name)
