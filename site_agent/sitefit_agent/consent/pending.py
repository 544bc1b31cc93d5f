"""What the coordinator has confirmed of a study, and what is still on its way."""

from collections.abc import Iterator
from dataclasses import dataclass

from sitefit.protocol.task import ENDED
from sitefit_agent.store import audit, outbox, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """One release in the outbox. `received_at` is the time on the coordinator's receipt."""

    digest: str
    label: str
    received_at: str | None
    words: str


def in_words(site: Site, study: str) -> str:
    """What waits for the coordinator's receipt, and what will bring one. Empty if nothing does."""
    if not (waiting := " ".join(dict.fromkeys(_waiting(site, study)))):
        return ""
    if site.by_file:
        return f"{waiting} Each `sitefit agent export` carries it, until a study file confirms it."
    when_able = "" if site.home.is_running() else ", once it is started with `sitefit agent run`"
    return f"{waiting} The agent keeps trying by itself{when_able}."


def _waiting(site: Site, study: str) -> Iterator[str]:
    if any(task.awaits_removal for task in tasks.of_both_stages(site, study)):
        yield "The withdrawal is pending: until the coordinator confirms it, any results may still be shown."
    task = tasks.current(site, study)
    if (
        task.status == tasks.DECLINED
        and not task.lost
        and (task.reported is None or task.reported.state not in ENDED)
    ):
        yield "The refusal is pending: the coordinator has not confirmed it."
    if outbox.owed(site, task) and outbox.may_send(task, sent_before=False):
        waits = "to be exported, or for its receipt" if site.by_file else "to be sent"
        yield f"A release is waiting {site.sending_awaits or waits}."


def deliveries(site: Site, study: str) -> list[Delivery]:
    """Every release of a study that was cleared to leave, oldest first."""
    found = audit.find(site.state, "receipt", study=study)
    receipts = {entry.details["digest"]: entry.details["received_at"] for entry in reversed(found)}
    # Version 0.1.0 wrote "released" on clearing a release, so the word counts only after a "cleared".
    cleared, released = (
        {entry.details["digest"] for entry in audit.find(site.state, event, study=study)}
        for event in ("cleared", "released")
    )
    confirmed = receipts.keys() | (cleared & released)
    rows = site.state.run(
        """SELECT task, period, digest, refusal FROM outbox JOIN tasks ON task = id WHERE study = ?
        ORDER BY outbox.rowid""",
        study,
    )
    received = {(row["task"], row["period"]) for row in rows if row["digest"] in confirmed}
    listed = []
    for task_id, period, digest, refusal in rows:
        task, received_at = tasks.by_id(site, task_id), receipts.get(digest)
        dated = f", with a receipt dated {received_at[:16].replace('T', ' ')} UTC" if received_at else ""
        words = [f"Released{dated}."] if digest in confirmed else []
        if refusal:
            words.append(f"The coordinator would not take it: {refusal}")
        elif (task_id, period + outbox.IN_FULL) in received:
            words.append("The release with its withheld parts has replaced it.")
        else:
            words.append(_fate(site, task, digest, has_left=digest in confirmed))
        listed.append(
            Delivery(
                digest=digest,
                label=_label(task, period),
                received_at=received_at,
                words=" ".join(words).strip(),
            )
        )
    return listed


def _label(task: LocalTask, key: str) -> str:
    end, in_full, _ = key.partition(outbox.IN_FULL)
    parts = (
        f"revision {task.revision}",
        end and f"period up to {end}",
        in_full and "with its withheld parts",
    )
    return ", ".join(filter(None, parts))


def _fate(site: Site, task: LocalTask, digest: str, *, has_left: bool) -> str:
    is_owed = digest in outbox.owed(site, task) and outbox.may_send(task, sent_before=has_left)
    if not has_left:
        return (
            "Pending: it has no receipt yet."
            if is_owed
            else "It has no receipt, and is no longer being sent."
        )
    if task.reported == tasks.WITHDRAWN:
        return "The coordinator has since removed it from the results."
    return "The coordinator has since lost it, and it will be sent again." if is_owed else ""
