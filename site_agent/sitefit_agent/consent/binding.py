"""Binds a decision to what its maker saw, for the console and the commands alike.

Whatever shows a study also gives its mark: a short hash of each thing that a decision rests on. A decision
brings the mark back, and is made only if the study still has it. Nothing is stored in between.
"""

import hmac
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sitefit.errors import BadInput
from sitefit.protocol.differences import differences
from sitefit.protocol.task import ENDED, State
from sitefit_agent.consent import holds
from sitefit_agent.gate.additions import additions_in
from sitefit_agent.store import history, tasks
from sitefit_agent.store.history import PastDecision
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask


class StaleDecision(BadInput):
    """A decision was refused, because what it was about changed after its maker saw it."""

    def __init__(self, changes: Sequence[str]) -> None:
        lines = "".join(f"\n  - {change}" for change in changes)
        super().__init__(f"Nothing was decided, since this has changed:{lines}\nRead it again, then decide.")
        self.changes = tuple(changes)


def overtaken(by: PastDecision | None, now: str) -> StaleDecision:
    """For a decision about the whole site: how things stand `now`, and who made them so."""
    return StaleDecision([now, by.words] if by else [now])


class _Mark(NamedTuple):
    plan: str
    revision: str
    state: str
    decisions: str
    holds: str


def mark(site: Site, task: LocalTask) -> str:
    """Take it before reading what is shown, so that a change in between can only stop a decision."""
    return "-".join(_mark(site, task))


def check(site: Site, task: LocalTask, seen: str) -> None:
    if not re.fullmatch("-".join(["[0-9a-f]{8}"] * len(_Mark._fields)), seen):
        raise BadInput(
            f"{seen!r} is not a mark. Give the one that `sitefit agent show {task.study}` printed."
        )
    if changes := list(_changes(site, task, _Mark(*seen.split("-")))):
        raise StaleDecision(changes)


def _mark(site: Site, task: LocalTask) -> _Mark:
    held = [(each.digest, *each.reasons) for each in holds.of_task(site, task)]
    return _Mark(
        plan=_hash(site, task.plan and (task.pinned.digest, additions_in(task.pinned))),
        revision=_hash(site, task.id),
        state=_hash(site, _phase(task)),
        decisions=_decisions_hash(site, history.of_study(site, task.study)),
        holds=_hash(site, held),
    )


def _hash(site: Site, value: object) -> str:
    """Keyed, so that no one outside the site can search for a second plan with the same short hash."""
    return hmac.new(site.key("marks"), repr(value).encode(), "sha256").hexdigest()[:8]


def _decisions_hash(site: Site, made: Sequence[PastDecision]) -> str:
    return _hash(site, [each.number for each in made])


def _phase(task: LocalTask) -> str:
    """The agent moves a task between its two waiting states by itself, which changes nothing to weigh."""
    status = task.standing
    if status.state in (State.QUEUED, State.AWAITING_APPROVAL):
        return "waiting"
    return f"{status.state} ({status.code})" if status.code and status.state in ENDED else status.state.value


def _changes(site: Site, task: LocalTask, seen: _Mark) -> Iterator[str]:
    now = _mark(site, task)
    if seen.revision != now.revision:
        why = f" The lead's reason: {task.reason}" if task.reason else ""
        yield f"The lead has asked again: this is now revision {task.revision}.{why}"
    if seen.plan != now.plan:
        yield "The plan, or what it would send, is not the one that you read."
        for earlier in tasks.of_study(site, task.study):
            if _hash(site, earlier.id) == seen.revision and earlier.plan and task.plan:
                yield from differences(earlier.pinned, task.pinned)
    if seen.decisions != now.decisions:
        made = history.of_study(site, task.study)
        known = (count for count in range(len(made)) if _decisions_hash(site, made[:count]) == seen.decisions)
        yield from [each.words for each in made[next(known, 0) :]] or [
            "Its decisions are not those you read."
        ]
    if seen.state != now.state:
        yield f"Its state is now: {_phase(task)}."
    if seen.holds != now.holds:
        yield from holds.in_words(holds.of_task(site, task)) or ["Nothing is held now."]
