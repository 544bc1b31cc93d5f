"""Published models: immutable, addressed by digest, and named `name@version`."""

from collections.abc import Sequence
from threading import Lock

from cachetools import LRUCache, cached
from sqlalchemy import exists, func, select
from sqlalchemy.orm import aliased

from sitefit.domain.codes import Code
from sitefit.models.model import Model
from sitefit.protocol.plan import PinnedPlan
from sitefit.protocol.task import State
from sitefit.rest.people import Page
from sitefit.rest.registry import ModelSummary, PublishedModel, check_publishable, outcome_label
from sitefit_coordinator.refusals import Conflict, NotFound
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import FileRow, ModelRow, TaskRow, moment


def publish(tx: Transaction, actor: str, model: Model) -> PublishedModel:
    """Give the model the next version of its name. The same bytes keep the version that they have."""
    check_publishable(model)
    model = model.without_codings()  # a browser or a script uploads a file as it is
    if known := with_digest(tx, model.digest):
        return known
    version = latest_version(tx, model.name) + 1
    keep_file(tx, model)
    summary = dict(ModelSummary.of(model, version))
    published = PublishedModel(**summary, published_by=actor, published_at=moment(tx.now))
    tx.add(ModelRow(name=model.name, version=version, digest=model.digest, description=published.canonical()))
    tx.record(actor, "model.publish", published.reference, model.digest)
    return published


def keep_file(tx: Transaction, model: Model) -> str:
    tx.merge(FileRow(digest=model.digest, content=model.to_bytes()))
    tx.flush()
    return model.digest


def file(tx: Transaction, digest: str) -> bytes:
    return tx.get_one(FileRow, digest).content


def latest_version(tx: Transaction, name: str) -> int:
    """Zero if the name is free."""
    return tx.scalar(select(func.max(ModelRow.version)).where(ModelRow.name == name)) or 0


def find(tx: Transaction, reference: str) -> PublishedModel:
    name, _, version = reference.partition("@")
    if row := tx.get(ModelRow, (name, int(version or latest_version(tx, name)))):
        return _describe(row)
    if latest := latest_version(tx, name):
        raise NotFound(f"There is no model {reference}. The latest version is {name}@{latest}.")
    raise NotFound(
        f'There is no model named "{name}". See `sitefit model list`, or run `sitefit model publish`.'
    )


@cached(LRUCache(1024), lambda _, pinned: (pinned.outcome, *(each.digest for each in pinned.models)), Lock())
def outcome_of(tx: Transaction, pinned: PinnedPlan) -> str:
    """A plan's outcome as people read it. Each of a study's pages shows it, and no model ever changes."""
    return outcome_label(pinned.outcome, (find(tx, model.reference) for model in pinned.models))


def find_offered(tx: Transaction, reference: str) -> PublishedModel:
    """For reading a model's weights or pinning it in a plan. A site that withdraws takes its model back."""
    model = find(tx, reference)
    for task in _withdrawals(tx) if model.published_by.startswith("site ") else ():
        pinned = (task.study.sequel or task.study).plan.pinned
        if any((each.digest, each.released_by) == (model.digest, task.site.name) for each in pinned.models):
            raise Conflict(
                f"{model.reference} is no longer offered: {task.site.name} developed it, and has withdrawn "
                "from that study. Choose another model."
            )
    return model


def _withdrawals(tx: Transaction) -> Sequence[TaskRow]:
    """A site that has since been asked again, and has released, is back in the study."""
    later = aliased(TaskRow)
    same = (later.study_id == TaskRow.study_id, later.site_id == TaskRow.site_id)
    is_back = exists().where(*same, later.state == State.DONE)
    return tx.scalars(select(TaskRow).where(TaskRow.code == Code.WITHDRAWN, ~is_back)).all()


def with_digest(tx: Transaction, digest: str) -> PublishedModel | None:
    row = tx.scalar(select(ModelRow).where(ModelRow.digest == digest))
    return _describe(row) if row else None


def listing(tx: Transaction, limit: int, offset: int) -> Page[PublishedModel]:
    return tx.page(select(ModelRow).order_by(ModelRow.name, ModelRow.version), _describe, limit, offset)


def _describe(row: ModelRow) -> PublishedModel:
    return PublishedModel.model_validate_json(row.description)
