"""Whether a task may run (release rule 1), given what people at the site have decided."""

import getpass
import shlex
from datetime import date
from functools import partial

from sitefit.domain.codes import Code
from sitefit.domain.schema import Closed, Label, Prose
from sitefit.domain.statement import Statement
from sitefit.errors import BadFields, BadInput
from sitefit.files import validated
from sitefit.protocol.plan import PinnedPlan
from sitefit.protocol.task import State, Status
from sitefit_agent.gate.additions import ADDITIONS, additions_in
from sitefit_agent.gate.answers import ApprovedTask
from sitefit_agent.gate.policy import Policy
from sitefit_agent.store import audit
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import DONE, LocalTask


class Signatory(Closed):
    """Who decided, and why. `expires` is the last day on which an approval holds."""

    name: Label
    reason: Prose = ""
    ethics: Prose = ""
    expires: date | None = None


class Decision(Closed):
    """A person's approval or rejection of one plan."""

    approved: bool
    pinned: PinnedPlan | None
    signature: Signatory
    made_at: str
    additions: tuple[str, ...] = ()


def signature(name: str | None, reason: str = "", ethics: str = "", expires: str | None = None) -> Signatory:
    """A signature from what a person typed. With no name given, it is that of the system's user."""
    fields = {
        "name": _user() if name is None else name.strip(),
        "reason": reason.strip(),
        "ethics": ethics.strip(),
    }
    if not fields["name"]:
        raise BadFields({"name": "The name is empty. Give the name of the person who decides."})
    try:
        last_day = date.fromisoformat(expires) if expires else None
    except ValueError:
        raise BadFields(
            {"expires": f"The expiry {expires!r} is not a date. Write it as YYYY-MM-DD."}
        ) from None
    return validated(Signatory, {**fields, "expires": last_day}, source="The decision")


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise BadInput("The system has no name for this user. Give yours with --name.") from None


def decisions(site: Site, study: str) -> list[Decision]:
    """Newest first."""
    rows = site.state.run("SELECT decision FROM decisions WHERE study = ? ORDER BY rowid DESC", study)
    return [Decision.model_validate_json(row["decision"]) for row in rows]


def consent(site: Site, task: LocalTask, policy: Policy, *, today: date) -> ApprovedTask | Status:
    """The task as the site consents to run it now, or else the status in which it waits."""
    if site.paused:
        return Status(state=State.QUEUED, code=Code.PAUSED)
    return _approval(site, task, policy, today)


def is_needed(site: Site, task: LocalTask, policy: Policy, *, today: date) -> bool:
    """Whether a task waits for a person's approval, or would if the site were not paused."""
    return task.can_use_approval and isinstance(_approval(site, task, policy, today), Status)


def uncovered(site: Site, task: LocalTask, policy: Policy, *, today: date) -> list[str]:
    """The additions that a task does not send, because the approval under which it runs predates them."""
    if isinstance(given := _approval(site, task, policy, today), ApprovedTask):
        return [key for key in additions_in(task.pinned) if key not in given.additions]
    return []


def beyond_standing(site: Site, policy: Policy) -> dict[str, str]:
    """The additions, with their words, that the site's standing approval predates."""
    later = {key: each.words for key, each in ADDITIONS.items() if key not in site.standing_additions}
    return later if policy.standing_approval else {}


def _approval(site: Site, task: LocalTask, policy: Policy, today: date) -> ApprovedTask | Status:
    approved = partial(ApprovedTask, id=task.id, site=site.name, plan=task.pinned, revision=task.revision)
    waiting = Status(state=State.AWAITING_APPROVAL)
    made = decisions(site, task.study)
    for decision in made:
        if not decision.approved:
            return waiting
        if decision.pinned and decision.pinned.digest == task.pinned.digest:
            if decision.signature.expires and decision.signature.expires < today:
                return Status(state=State.AWAITING_APPROVAL, code=Code.APPROVAL_EXPIRED)
            return approved(standing=False, confirmed=True, additions=decision.additions)
    # A study that a person has ever decided on stays with people, amendments included.
    if (
        made
        or _left_first_stage(site, task)
        or not policy.standing_approval
        or contradictions(site, task.pinned)
    ):
        return waiting
    stated, confirmed = _parts(task.pinned.plan.statement), _parts(_confirmed_statement(site, task.pinned))
    return approved(
        standing=True,
        confirmed=bool(stated) and stated.items() <= confirmed.items(),
        additions=site.standing_additions,
    )


def _left_first_stage(site: Site, task: LocalTask) -> bool:
    made = decisions(site, f"{task.study}-develop") if task.pinned.plan.develop else []
    return bool(made) and not made[0].approved


def contradictions(site: Site, pinned: PinnedPlan) -> dict[str, str]:
    """The site's own words for each part of the statement that the plan puts otherwise."""
    ours = _confirmed_statement(site, pinned)
    stated = _parts(pinned.plan.statement)
    return {
        part: getattr(ours, part) for part, words in _parts(ours).items() if stated.get(part, words) != words
    }


def _confirmed_statement(site: Site, pinned: PinnedPlan) -> Statement:
    try:
        return site.dataset(pinned.plan.dataset).outcome(pinned.outcome).statement or Statement()
    except BadInput:
        # The worker meets the same fault, and reports it with its code.
        return Statement()


def _parts(statement: Statement) -> dict[str, str]:
    """What a statement says, apart from case, spacing and a closing full stop."""
    return {
        part: " ".join(words.casefold().split()).rstrip(".") for part, words in statement if words.strip()
    }


def next_step(site: Site, task: LocalTask) -> str:
    """What follows an approval."""
    here = f"{task.study} --site {shlex.quote(site.name)}"
    if task.approval_was_too_old:
        return f"Now ask its lead to run `sitefit study retry {here}`."
    if task.standing == DONE:
        return f'Now ask its lead to run `sitefit study rerun {here} --reason "Approved again"`.'
    if site.paused:
        return "It will run when the site resumes."
    if site.by_file:
        return "`sitefit agent export --out FILE` will run it, and write what may leave."
    return (
        "The agent will run it now." if site.home.is_running() else "It will run once the agent is started."
    )


def log_standing(site: Site, task: LocalTask) -> None:
    """Record, once for each task, the plan that ran with no person's approval."""
    if task.standing_logged:
        return
    with site.state.transaction():
        site.state.run("UPDATE tasks SET standing_logged = 1 WHERE id = ?", task.id)
        plan = task.pinned.canonical().decode()
        audit.record(
            site.state,
            "approved_by_standing",
            study=task.study,
            revision=str(task.revision),
            digest=task.pinned.digest,
            plan=plan,
        )
