"""Making tasks and moving them between states. Each such change comes here, and wakes whoever waits."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select

from sitefit.domain.codes import Code
from sitefit.protocol.task import ENDED, TRANSITIONS, State
from sitefit_coordinator.refusals import Conflict
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import SiteRow, StudyRow, TaskRow, new_id
from sitefit_coordinator.store.topics import site_topic, study_topic

_TASKS = select(TaskRow).where(TaskRow.study_id == bindparam("study")).order_by(TaskRow.position)


def tasks_of(tx: Transaction, study: StudyRow) -> Sequence[TaskRow]:
    return tx.scalars(_TASKS, {"study": study.id}).all()


def latest_tasks(tx: Transaction, study: StudyRow) -> dict[str, TaskRow]:
    """Each site's latest revision, by the site's id."""
    return {task.site_id: task for task in tasks_of(tx, study)}


def assign(tx: Transaction, actor: str, study: StudyRow, sites: Sequence[SiteRow], reason: str = "") -> None:
    """Give each site its next revision under the study's present plan, cancelling any that is still open."""
    earlier = tasks_of(tx, study)
    latest = {task.site_id: task for task in earlier}
    for position, site in enumerate(sites, start=len(earlier)):
        if (previous := latest.get(site.id)) and previous.state not in ENDED:
            move(tx, previous, State.CANCELLED)
        task = TaskRow(study=study, site=site, plan=study.plan, position=position, reason=reason)
        task.revision = previous.revision + 1 if previous else 1
        task.requested_by, task.requested_at = actor, tx.now
        tx.add(task)
        tx.topics.add(site_topic(site.id))
    results_changed(tx, study)


def move(
    tx: Transaction, task: TaskRow, state: State, code: Code | None = None, feature: str | None = None
) -> None:
    if state not in TRANSITIONS[task.state] and (state, code) != (task.state, Code.WITHDRAWN):
        raise ended(task)
    task.state, task.code, task.feature = state, code, feature
    tx.topics.add(site_topic(task.site_id))
    progressed(tx, task.study)


def ended(task: TaskRow) -> Conflict:
    return Conflict(
        f'This task of the study "{task.study.name}" has ended: it is {task.state}. '
        "The study's lead can ask for a new revision."
    )


def progressed(tx: Transaction, study: StudyRow) -> None:
    tx.topics.update(study_topic(each.name) for each in (study, study.sequel) if each)


def results_changed(tx: Transaction, study: StudyRow) -> None:
    study.edition = new_id()
    progressed(tx, study)
