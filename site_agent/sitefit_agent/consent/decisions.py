"""What a person can decide. The console and the commands both come here.

`seen` is the mark of what the person was shown (see `binding`). A function that returns False found its
request already carried out, and changed nothing.
"""

from collections.abc import Collection, Sequence
from datetime import date
from itertools import takewhile

from sitefit.errors import BadFields, BadInput
from sitefit.protocol.task import ENDED, Status
from sitefit_agent.consent import approvals, binding, holds
from sitefit_agent.consent.approvals import Decision, Signatory
from sitefit_agent.consent.holds import HeldRelease
from sitefit_agent.gate.additions import additions_in
from sitefit_agent.store import audit, history, tasks
from sitefit_agent.store.history import PastDecision
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask


def approve(site: Site, study: str, signed: Signatory, *, seen: str, today: date) -> bool:
    """Approve the plan with the fields that it sends today, and confirm its statement."""
    if signed.expires and signed.expires < today:
        raise BadFields(
            {"expires": f"The expiry {signed.expires} has passed. Give today's date or a later one."}
        )
    with site.state.transaction():
        if not (task := _bound(site, study, "approved", signed, seen)):
            return False
        check_approvable(site, task, today=today)
        same = (True, task.pinned, signed, additions_in(task.pinned))
        for last in approvals.decisions(site, task.study)[:1]:
            if (last.approved, last.pinned, last.signature, last.additions) == same:
                return False
        _decide(site, task, "approved", signed, seen)
    return True


def refuse(site: Site, study: str, signed: Signatory, *, seen: str) -> bool:
    """Decline a study, and whatever of it is held. What has already left stays with the coordinator."""
    with site.state.transaction():
        task = _bound(site, study, "refused", signed, seen)
        if not task or task.status == tasks.DECLINED:
            return False
        _check_open(task)
        _decide(site, task, "refused", signed, seen)
        unended = [each for each in tasks.of_study(site, study) if each.status.state not in ENDED]
        _end(site, unended, tasks.DECLINED)
    return True


def withdraw(site: Site, study: str, signed: Signatory, *, seen: str) -> bool:
    """Leave a study, and its first stage if it had one. The coordinator is then to remove its results."""
    with site.state.transaction():
        if not _bound(site, study, "withdrawn", signed, seen):
            return False
        revisions = [each for each in tasks.of_both_stages(site, study) if each.status != tasks.WITHDRAWN]
        for task in {task.study: task for task in revisions}.values():
            _decide(site, task, "withdrawn", signed, seen)
        _end(site, revisions, tasks.WITHDRAWN)
    return bool(revisions)


def sign_off(site: Site, study: str, digests: Collection[str], signed: Signatory, *, seen: str) -> bool:
    """Move the held releases with these digests to the outbox: all of them, or none."""
    if not signed.reason:
        raise BadFields({"reason": "A sign-off needs a reason. Say why this release may leave."})
    site.policy()  # nothing is cleared under one that cannot be read
    try:
        with site.state.transaction():
            if not (task := _bound(site, study, "signed_off", signed, seen, digests)):
                return False
            for held in _chosen(site, task, digests):
                _record(site, task, "signed_off", signed, seen, digest=held.digest, **held.grounds)
                holds.clear(site, task, held)
            holds.settle(site, task)
    except holds.NewHoldReason as found:
        holds.hold_again(site, found.task, found.held, name=signed.name, reason=signed.reason)
        raise binding.StaleDecision(holds.in_words([found.held])) from None
    return True


def discard(site: Site, study: str, digests: Collection[str], signed: Signatory, *, seen: str) -> bool:
    """Refuse held periods or withheld parts alone. The rest of the study goes on."""
    with site.state.transaction():
        if not (task := _bound(site, study, "discarded", signed, seen, digests)):
            return False
        for held in _chosen(site, task, digests):
            if not held.is_optional:
                raise BadInput(f"Release {held.digest[:12]} is all of {task.study}. Refuse the study itself.")
            _record(site, task, "discarded", signed, seen, digest=held.digest)
            holds.discard(site, task, held)
        holds.settle(site, task)
    return True


def pause(site: Site, signed: Signatory, *, seen: int | None = None) -> None:
    """Compute nothing, and let no release leave. It is refused only if the site is already paused.

    A second person's pause is recorded too, so that no one resumes without having seen it.
    """
    with site.state.transaction():
        last = _pause_as_seen(site, seen)
        if not last or (last.name, last.reason) != (signed.name, signed.reason):
            site.state.set(paused="yes")
            audit.record(site.state, "paused", actor=signed.name, reason=signed.reason)


def resume(site: Site, signed: Signatory, *, seen: int | None = None) -> PastDecision | None:
    """Return the pause that this ends, if any."""
    with site.state.transaction():
        ended = _pause_as_seen(site, seen)
        if site.paused:
            site.state.set(paused="")
            audit.record(site.state, "resumed", actor=signed.name, reason=signed.reason)
        elif seen is not None:
            raise binding.overtaken(history.latest(site, "resumed"), "The site is not paused.")
    return ended


def _pause_as_seen(site: Site, seen: int | None) -> PastDecision | None:
    """The pause in force. `seen` is the number of the one that the person was shown, or 0 for none."""
    if (last := history.pause_in_force(site)) and seen not in (None, last.number):
        raise binding.overtaken(last, "The site is paused.")
    return last


def extend_standing(site: Site, keys: Collection[str], signed: Signatory) -> None:
    """Let standing approval cover the additions that the person was shown, if each still waits for that."""
    with site.state.transaction():
        if not (policy := site.policy()).standing_approval:
            raise binding.StaleDecision(["policy.toml no longer gives standing approval."])
        waiting = approvals.beyond_standing(site, policy)
        if not set(keys) <= waiting.keys():
            now = "Standing approval already covers some or all of those fields."
            raise binding.overtaken(history.latest(site, "fields_approved"), now)
        new = [key for key in waiting if key in keys]
        site.state.set(standing_additions=" ".join((*site.standing_additions, *new)))
        audit.record(
            site.state, "fields_approved", actor=signed.name, reason=signed.reason, additions=" ".join(new)
        )


def check_approvable(site: Site, task: LocalTask, *, today: date) -> None:
    """A study that has ended can be approved only to cover newer fields, for when it runs again."""
    left_some_out = task.standing == tasks.DONE and approvals.uncovered(
        site, task, site.policy(), today=today
    )
    if not (task.approval_was_too_old or left_some_out):
        _check_open(task)


def _check_open(task: LocalTask) -> None:
    if not task.is_open:
        raise BadInput(
            f"Study {task.study} has ended here: it is {tasks.in_words(task)} {how_to_run_again(task)}"
        )


def how_to_run_again(task: LocalTask) -> str:
    """A retry is refused for a task that gave a result."""
    verb = "rerun" if task.standing == tasks.DONE else "retry"
    return f"To run the study again, ask its lead to {verb} this site."


def _bound(
    site: Site, study: str, event: audit.Event, signed: Signatory, seen: str, digests: Collection[str] = ()
) -> LocalTask | None:
    """The task to decide on, if it is as it was seen. None if this very request was the last decision."""
    task = tasks.current(site, study)
    latest = takewhile(lambda made: made.seen == seen, reversed(history.of_study(site, task.study)))
    request = (event, signed.name, signed.reason, signed.ethics, str(signed.expires or ""))
    same = [
        each for each in latest if (each.event, each.name, each.reason, each.ethics, each.expires) == request
    ]
    if seen and same and set(digests) <= {each.release for each in same}:
        return None
    binding.check(site, task, seen)
    return task


def _chosen(site: Site, task: LocalTask, digests: Collection[str]) -> list[HeldRelease]:
    chosen = [held for held in holds.of_task(site, task) if held.digest in digests]
    if not chosen or len(chosen) < len(set(digests)):
        raise BadInput(f"That release of {task.study} is not held now. Read the study again.")
    return chosen


def _decide(site: Site, task: LocalTask, event: audit.Event, signed: Signatory, seen: str) -> None:
    pinned = task.pinned if task.plan else None
    approved = pinned if event == "approved" else None
    additions = additions_in(approved) if approved else ()
    decision = Decision(
        approved=bool(approved), pinned=pinned, signature=signed, made_at=audit.now(), additions=additions
    )
    site.state.run("INSERT INTO decisions VALUES (?, ?)", task.study, decision.canonical())
    details = {
        "digest": pinned.digest if pinned else "",
        "plan": approved.canonical().decode() if approved else "",
        "additions": " ".join(additions),
    }
    _record(site, task, event, signed, seen, **details)


def _record(
    site: Site, task: LocalTask, event: audit.Event, signed: Signatory, seen: str, **details: str
) -> None:
    audit.record(
        site.state,
        event,
        actor=signed.name,
        study=task.study,
        revision=str(task.revision),
        reason=signed.reason,
        ethics=signed.ethics,
        expires=str(signed.expires or ""),
        seen=seen,
        **details,
    )


def _end(site: Site, revisions: Sequence[LocalTask], status: Status) -> None:
    for task in revisions:
        tasks.set_status(site, task.id, status)
        site.state.run("DELETE FROM holds WHERE task = ?", task.id)
