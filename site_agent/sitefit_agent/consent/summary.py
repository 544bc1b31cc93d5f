"""A study in plain words, for the person who decides on it: who asks, for what, and what will leave."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from sitefit.domain.codes import Code
from sitefit.domain.statement import STATEMENT_PARTS
from sitefit.errors import BadInput
from sitefit.protocol.differences import differences
from sitefit.protocol.plan import PinnedPlan
from sitefit_agent.consent import approvals
from sitefit_agent.consent.work import PlannedWork
from sitefit_agent.gate.additions import ADDITIONS, additions_in
from sitefit_agent.store import models
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import DONE, LocalTask


@dataclass(frozen=True, kw_only=True)
class RequestSummary:
    """A plan in words, with the `changes` since its last approval and the `cautions` to weigh first.

    `uncovered` is what stays for now, because the approval in force predates it. A new approval adds it.
    """

    study: str
    revision: int
    digest: str
    request: dict[str, str]
    models: dict[str, str]
    statement: dict[str, str]
    leaves: tuple[str, ...]
    uncovered: tuple[str, ...]
    stays: tuple[str, ...]
    changes: tuple[str, ...]
    cautions: tuple[str, ...]


def summarise(site: Site, task: LocalTask) -> RequestSummary:
    pinned, policy = task.pinned, site.policy()
    approved = next((made.pinned for made in approvals.decisions(site, task.study) if made.approved), None)
    cautions = list(_cautions(site, pinned))
    try:
        work = PlannedWork(pinned, site.name, models.load(site, pinned))
    except BadInput as fault:
        # A published model may just not have been fetched yet.
        work = PlannedWork(pinned, site.name, {})
        cautions += [str(fault)] if fault.code == Code.NO_ADAPTED_MODEL else []
    uncovered = approvals.uncovered(site, task, policy, today=date.today())
    sent = [key for key in additions_in(pinned) if key not in uncovered]
    may_run = task.can_use_approval or task.standing == DONE  # a rerun needs no new approval
    return RequestSummary(
        study=task.study,
        revision=task.revision,
        digest=pinned.digest,
        request={label: words for label, words in _request(task, work) if words},
        models={f"Model {model.reference}": work.about(model) for model in pinned.models},
        statement={STATEMENT_PARTS[part]: words for part, words in pinned.plan.statement if words},
        leaves=tuple(work.leaves(policy.floor, sent)),
        uncovered=tuple(ADDITIONS[key].words for key in uncovered if may_run),
        stays=(
            "Every patient's row, identifier, date and predicted risk.",
            "Exact figures, full curves and any adapted model.",
            "Column names, file paths and error messages.",
        ),
        changes=tuple(differences(approved, pinned)) if approved else (),
        cautions=tuple(cautions),
    )


def _request(task: LocalTask, work: PlannedWork) -> Iterator[tuple[str, str]]:
    pinned, plan = task.pinned, task.pinned.plan
    yield "Asked by", pinned.lead
    yield "Reason for this revision", task.reason
    yield "Outcome", ", ".join(work.outcomes)
    yield "Horizon", str(pinned.horizon or "")
    yield "Repeated scores", plan.episodes.in_words if plan.episodes else ""
    yield "Dataset", plan.dataset or "The site's main dataset"
    yield "Work", work.in_words()
    if plan.adapted_in:
        copied = " The figures that it released there are copied into this study, as the baseline."
        own = f"The site's own, kept from study {plan.adapted_in}."
        yield "Adapted models", own + (copied if plan.monitoring else "")
    if monitoring := plan.monitoring:
        until = f"up to {monitoring.end}" if monitoring.end else "with no end date"
        yield (
            "Repeats",
            f"Every {monitoring.every} from {monitoring.start}, {until}, under this one approval. "
            f"{monitoring.closing}",
        )


def _cautions(site: Site, pinned: PinnedPlan) -> Iterator[str]:
    for part, ours in approvals.contradictions(site, pinned).items():
        yield f'{STATEMENT_PARTS[part]}: the plan differs from this site\'s own words, "{ours}".'
    if not any(words for _, words in pinned.plan.statement):
        yield f"The plan does not say who is eligible, or what {pinned.outcome} means. Ask its lead."
    if not site.home.dataset_path(pinned.plan.dataset).exists():
        yield f"There is no dataset {pinned.plan.dataset} here. Add it with `sitefit agent add-dataset`."
