"""What a study leaves at the site and never sends: its exact results, and the adapted models."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit_agent.scoring.saving import check_may_be_saved
from sitefit_agent.store import audit, models, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask

if TYPE_CHECKING:
    from sitefit.models.model import Model
    from sitefit.results.schema import Results
    from sitefit_agent.local_result import LocalResult


@dataclass(frozen=True)
class KeptModel:
    model: str
    method: str
    content: bytes
    warning: str

    @property
    def digest(self) -> str:
        return digest_of(self.content)


def store_results(site: Site, task: LocalTask, result: "LocalResult", exact: bytes) -> None:
    start = result.period[0].isoformat() if result.period else ""
    site.state.run("INSERT OR REPLACE INTO results VALUES (?, ?, ?)", task.id, start, exact)
    if not result.period:
        models.set_aside(site, task.study)
    # A correction may reach no verdict, and then the model from the mistaken data must not stay in use.
    site.state.run("DELETE FROM adapted_models WHERE study = ?", task.study)
    site.state.run("UPDATE tasks SET adapting = '' WHERE study = ?", task.study)
    if not result.period and any(decision.refit for decision in result.sections[0].verdicts):
        site.state.run("UPDATE tasks SET adapting = ? WHERE id = ?", result.snapshot, task.id)


def analysed_until(site: Site, task: LocalTask) -> date | None:
    """The end of a monitoring task's latest analysed period, whether that was released, held or refused."""
    content = site.state.value(
        "SELECT content FROM results WHERE task = ? ORDER BY period DESC LIMIT 1", task.id
    )
    return date.fromisoformat(json.loads(content)["periods"][0]["end"]) if content else None


def store_models(site: Site, task: LocalTask, adapted: Mapping[str, "Model"]) -> None:
    with site.state.transaction():
        for reference, model in adapted.items():
            site.state.run(
                "INSERT OR REPLACE INTO adapted_models VALUES (?, ?, ?, ?)",
                *(task.study, reference, model.manifest.method or "as_is", model.to_bytes()),
            )
        site.state.run("UPDATE tasks SET adapting = '' WHERE id = ?", task.id)


def is_adapting(site: Site, study: str) -> bool:
    return any(task.owes_models for task in tasks.of_study(site, study))


def results(site: Site, study: str) -> "Results":
    """The exact results of the latest revision that has any."""
    from sitefit.protocol.checking import as_run
    from sitefit.results.assemble import assemble
    from sitefit.results.export import from_json

    task, warning = analysed(site, study)
    if task is None:
        latest = tasks.current(site, study)
        raise BadInput(f"Study {latest.study} has no results here: it is {tasks.in_words(latest)}")
    rows = site.state.run("SELECT content FROM results WHERE task = ? ORDER BY period", task.id)
    found = assemble([from_json(content) for (content,) in rows], as_run(task.pinned))
    return replace(found, warnings=(warning, *found.warnings)) if warning else found


def analysed(site: Site, study: str) -> tuple[LocalTask | None, str]:
    """The latest revision that has results, and a warning if a later one was asked for."""
    revisions = tasks.of_study(site, study)[::-1]
    task = next(
        (each for each in revisions if site.state.value("SELECT 1 FROM results WHERE task = ?", each.id)),
        None,
    )
    if task is None or task is revisions[0]:
        return task, ""
    return task, (
        f"This comes from revision {task.revision}, which revision {revisions[0].revision} was to replace. "
        f"That one has no results here: it is {tasks.in_words(revisions[0])}"
    )


def adapted_models(site: Site, study: str) -> list[KeptModel]:
    rows = site.state.run(
        "SELECT model, method, content FROM adapted_models WHERE study = ? ORDER BY rowid", study
    )
    return [KeptModel(**row, warning=analysed(site, study)[1]) for row in rows]


def take_model(site: Site, study: str, model: str | None, *, actor: str) -> KeptModel:
    """An adapted model's file, for local use. `model` may be left out if there is only one."""
    study = tasks.current(site, study).study
    if is_adapting(site, study):
        raise BadInput(
            f"The adapted models of {study} are still to be made. Leave the agent running until then."
        )
    available = adapted_models(site, study)
    if not available:
        raise BadInput(f"This site has kept no adapted model from {study}. See `sitefit agent show {study}`.")
    matching = [kept for kept in available if model in (None, kept.model, kept.model.partition("@")[0])]
    if len(matching) != 1:
        raise BadInput(f"Choose one with --model: {', '.join(kept.model for kept in available)}.")
    exact, chosen = results(site, study), matching[0].model
    if (verdict := next((each for each in exact.verdicts if each.model == chosen), None)) is None:
        raise BadInput(f"No method of {study} could run on {chosen}, so there is no adapted model to save.")
    check_may_be_saved(verdict.choice, [row.method for row in exact.results if row.model == chosen])
    audit.record(site.state, "model_saved", actor=actor, study=study, model=chosen)
    return matching[0]
