"""A monitored site's baseline: what it released of its model in the study where it adapted it."""

from collections.abc import Mapping

from sqlalchemy import select

from sitefit.rest.study import Revision
from sitefit.results.export import from_json, to_json
from sitefit.results.schema import Performance, Results
from sitefit.results.study import study_results, validations_in
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import StudyRow, TaskRow
from sitefit_coordinator.studies import record


def fix(tx: Transaction, task: TaskRow) -> None:
    """Copy it as the task's first period arrives, so that nothing done in that study changes this one."""
    if task.releases or not (name := task.plan.validated_in):
        return
    site = task.site.name
    earlier = record.describe(tx, tx.scalars(select(StudyRow).where(StudyRow.name == name)).one())
    if not (answers := [each for each in earlier.revisions if each.site == site and each.stands]):
        return
    plan = answers[-1].plan
    releases = record.standing_releases(tx, earlier.model_copy(update={"revisions": answers[-1:]}), plan)
    results = study_results(earlier.plans[plan - 1].pinned, releases, [site])
    task.baseline = to_json(Results(validations=tuple(validations_in(results, task.plan.pinned))))


def standing(tx: Transaction, study: StudyRow, revisions: Mapping[str, Revision]) -> list[Performance]:
    """The baselines of these sites' revisions."""
    tasks = select(TaskRow).where(TaskRow.study_id == study.id, TaskRow.baseline.is_not(None))
    return [
        row
        for task in tx.scalars(tasks.order_by(TaskRow.position))
        if task.baseline and (each := revisions.get(task.site.name)) and each.revision == task.revision
        for row in from_json(task.baseline).validations
    ]
