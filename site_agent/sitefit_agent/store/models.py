"""The model files that tasks pin, kept by digest until those tasks end."""

from typing import TYPE_CHECKING

from sitefit.domain.codes import Code
from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.protocol.plan import PinnedModel, PinnedPlan
from sitefit_agent.store import tasks
from sitefit_agent.store.site import Site

if TYPE_CHECKING:
    from sitefit.models.model import Model


def size_of(site: Site, digest: str) -> int | None:
    return site.state.value("SELECT length(content) FROM models WHERE digest = ?", digest)


def keep(site: Site, content: bytes) -> None:
    site.state.run("INSERT OR IGNORE INTO models VALUES (?, ?)", digest_of(content), content)


def load(site: Site, pinned: PinnedPlan, task_id: str = "") -> dict[str, "Model"]:
    """A plan's models by reference, each checked against what the person who approved it was shown."""
    if study := pinned.plan.adapted_in:
        return {model.reference: _adapted(site, study, model.reference, task_id) for model in pinned.models}
    return {model.reference: _published(site, model) for model in pinned.models}


def set_aside(site: Site, study: str) -> None:
    """Keep a study's adapted models for each task that has begun to monitor them, under that task's id.

    Its baseline and its earlier periods are theirs, so it must go on with them when the study replaces them.
    """
    for task in tasks.all_tasks(site):
        if task.is_open and task.plan and task.pinned.plan.adapted_in == study:
            site.state.run(
                """INSERT OR IGNORE INTO adapted_models SELECT ?1, model, method, content FROM adapted_models
                WHERE study = ?2 AND EXISTS (SELECT 1 FROM results WHERE task = ?1)""",
                *(task.id, study),
            )


def _adapted(site: Site, study: str, reference: str, task_id: str) -> "Model":
    from sitefit.models.model import Model

    query = "SELECT content FROM adapted_models WHERE study = ? AND model = ?"
    content = site.state.value(query, task_id, reference) or site.state.value(query, study, reference)
    if content is None:
        raise BadInput(
            f"This site kept no adapted {reference} from study {study}. Run that study here first.",
            code=Code.NO_ADAPTED_MODEL,
        )
    return Model.from_bytes(content, source=f"The adapted {reference}")


def discard_unused(site: Site) -> None:
    with site.state.transaction():
        needed = [task for task in tasks.all_tasks(site) if task.is_open or task.owes_models]
        if site.by_file:
            # `doctor` and `map` need a failed study's models, which such a site could not fetch again.
            needed += [task for task in tasks.pending(site) if task.plan]
        used = {digest for task in needed for digest in digests(site, task.pinned)}
        for (digest,) in site.state.run("SELECT digest FROM models"):
            if digest not in used:
                site.state.run("DELETE FROM models WHERE digest = ?", digest)


def digests(site: Site, pinned: PinnedPlan) -> list[str]:
    return [] if pinned.plan.adapted_in else [model.digest_at(site.name) for model in pinned.models]


def _published(site: Site, pinned: PinnedModel) -> "Model":
    from sitefit.models.model import Model

    digest = pinned.digest_at(site.name)
    content = site.state.value("SELECT content FROM models WHERE digest = ?", digest) or b""
    if digest_of(content) == digest:
        model = Model.from_bytes(content, source=f"Model {pinned.reference}")
        if {feature.name for feature in model.features} == set(pinned.features):
            # Only the site says which of its columns a feature is read from.
            return model.without_codings()
    raise BadInput(
        f"Model {pinned.reference} is not the one that the plan describes. Tell the study's lead.",
        code=Code.BAD_MODEL,
    )
