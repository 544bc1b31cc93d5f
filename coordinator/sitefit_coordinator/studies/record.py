"""A study's record, as readers and its archive get it."""

from collections.abc import Iterable, Mapping

from sqlalchemy import select
from sqlalchemy.orm import selectinload

from sitefit.protocol.release import Release
from sitefit.protocol.task import ENDED, State
from sitefit.rest.people import Page
from sitefit.rest.study import PlanVersion, Revision, StoredRelease, Study, StudyState, StudySummary
from sitefit_coordinator.identity.access import Caller, visible_studies
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import PlanRow, ReleaseRow, StudyRow, TaskRow, as_message, moment


def state_of(study: StudyRow, states: Iterable[State]) -> StudyState:
    if study.locked_at:
        return "locked"
    if study.awaited_sites:
        return "developing"
    return "ended" if ENDED.issuperset(states) else "open"


def describe(tx: Transaction, study: StudyRow) -> Study:
    query = select(TaskRow).where(TaskRow.study_id == study.id).order_by(TaskRow.position)
    tasks = tx.scalars(query.options(selectinload(TaskRow.releases))).all()
    return Study(
        name=study.name,
        state=state_of(study, (task.state for task in tasks)),
        plans=tuple(as_message(PlanVersion, plan) for plan in study.plans),
        revisions=tuple(map(_revision, tasks)),
        developed_in=study.development.name if study.development else None,
        locked_at=moment(study.locked_at),
        locked_by=study.locked_by,
    )


def listing(
    tx: Transaction, caller: Caller, limit: int, offset: int, model: str | None = None
) -> Page[StudySummary]:
    """Newest first. `model` is a digest: only studies that have ever pinned it."""
    query = (
        select(StudyRow).where(visible_studies(caller)).order_by(StudyRow.created_at.desc(), StudyRow.name)
    )
    if model:
        query = query.where(StudyRow.plans.any(PlanRow.model_digests.contains(model, autoescape=True)))
    page = tx.page(query.options(selectinload(StudyRow.plans)), lambda study: study, limit, offset)
    states = _latest_states(tx, [study.stage_under_way.id for study in page.items])
    items = tuple(_summary(study, list(states[study.stage_under_way.id].values())) for study in page.items)
    return Page(items=items, total=page.total, next_offset=page.next_offset)


def release_bytes(tx: Transaction, revisions: Iterable[Revision]) -> dict[str, bytes]:
    """By digest, what these revisions released, unless it has been withdrawn."""
    digests = [digest for each in revisions for digest in each.served]
    rows = tx.execute(select(ReleaseRow.digest, ReleaseRow.content).where(ReleaseRow.digest.in_(digests)))
    return {row.digest: row.content for row in rows}


def standing_releases(tx: Transaction, study: Study, plan: int) -> Mapping[str, list[Release]]:
    return study.releases(plan, release_bytes(tx, study.standing(plan).values()))


def _latest_states(tx: Transaction, studies: list[str]) -> dict[str, dict[str, State]]:
    """By study and site, in one query for a whole page."""
    states: dict[str, dict[str, State]] = {study: {} for study in studies}
    query = select(TaskRow.study_id, TaskRow.site_id, TaskRow.state).where(TaskRow.study_id.in_(studies))
    for study, site, state in tx.execute(query.order_by(TaskRow.revision)):
        states[study][site] = state
    return states


def _summary(study: StudyRow, states: list[State]) -> StudySummary:
    pinned = study.plan.pinned
    return StudySummary(
        name=study.name,
        state=state_of(study, states),
        stage=pinned.stage,
        outcome=pinned.outcome,
        models=tuple(model.reference for model in pinned.models),
        lead=pinned.lead,
        created_at=moment(study.created_at),
        sites=len(states),
        sites_done=states.count(State.DONE),
    )


def _revision(task: TaskRow) -> Revision:
    current = [as_message(StoredRelease, each) for each in task.current_releases]
    replaced = [as_message(StoredRelease, each) for each in task.releases if each.replaced_by]
    return as_message(
        Revision, task, site=task.site.name, plan=task.plan.number, releases=current, replaced=replaced
    )
