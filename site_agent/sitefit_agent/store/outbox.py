"""The releases to be sent. Each enters with its ledger and audit entries, and is kept for good.

Nothing here knows how a release travels: whoever carries it asks what is unsent, and brings back a receipt.
Only the coordinator's word puts "released" or "status_sent" in the audit log.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.protocol.release import Release
from sitefit.protocol.task import ENDED, Receipt, State, Status
from sitefit_agent.gate.answers import Cleared
from sitefit_agent.gate.status import gate_status
from sitefit_agent.store import audit, ledger_entries, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask

# Ends the key of a release that repeats an earlier one with its withheld parts filled in, and replaces it.
IN_FULL = "+"
_OWED = "NOT acknowledged AND refusal IS NULL"


@dataclass(frozen=True, kw_only=True)
class OutboxItem:
    task: str
    study: str
    digest: str
    content: bytes
    receipt: str | None


def period_key(release: Release) -> str:
    """Orders a task's releases: the end of the period, or nothing for a study that does not repeat."""
    return release.period.end.isoformat() if release.period else ""


def add(site: Site, task: LocalTask, cleared: Cleared, *, key: str | None = None) -> None:
    """Call this in the transaction that found the ledger to be as the gate saw it."""
    content = cleared.content
    digest = digest_of(content)
    with site.state.transaction():
        ledger_entries.add(site, cleared.entries)
        site.state.run(
            "INSERT INTO outbox (task, period, digest, content) VALUES (?, ?, ?, ?)",
            *(task.id, key or period_key(cleared.release), digest, content),
        )
        audit.record(site.state, "cleared", study=task.study, digest=digest, content=content.decode())


def unsent(site: Site) -> Iterator[OutboxItem]:
    """The releases that the coordinator lacks and may have, each checked just before it is given."""
    for (rowid,) in site.state.run(f"SELECT rowid FROM outbox WHERE {_OWED} ORDER BY period, rowid"):
        row = site.state.run("SELECT task, digest, content, receipt FROM outbox WHERE rowid = ?", rowid)[0]
        task = tasks.by_id(site, row["task"])
        is_wanted = task.reported and may_send(task, sent_before=row["receipt"] is not None)
        if is_wanted and not site.sending_awaits:
            yield OutboxItem(study=task.study, **row)


def unacknowledged(site: Site) -> list[OutboxItem]:
    """The releases that await a receipt, whether or not they may still be sent."""
    rows = site.state.run(
        """SELECT task, study, digest, content, receipt FROM outbox JOIN tasks ON task = id
        WHERE NOT acknowledged"""
    )
    return [OutboxItem(**row) for row in rows]


def may_send(task: LocalTask, *, sent_before: bool) -> bool:
    if (
        task.lost
        or task.status == tasks.WITHDRAWN
        or (task.reported and task.reported.state in ENDED - {State.DONE})
    ):
        return False
    return sent_before or task.status.state not in (State.REFUSED, State.FAILED)


def acknowledge(site: Site, item: OutboxItem, receipt: Receipt) -> None:
    with site.state.transaction():
        known = site.state.value("SELECT receipt FROM outbox WHERE digest = ?", item.digest)
        site.state.run(
            "UPDATE outbox SET acknowledged = 1, receipt = ? WHERE digest = ?", receipt.id, item.digest
        )
        if receipt.id != known:
            _record_release(site, item.study, item.digest)
            audit.record(
                site.state,
                "receipt",
                study=item.study,
                digest=item.digest,
                receipt=receipt.id,
                received_at=receipt.received_at,
            )
        task = tasks.by_id(site, item.task)
        if not task.pinned.plan.monitoring:
            tasks.set_reported(site, task.id, tasks.DONE)


def give_up_fuller(site: Site, item: OutboxItem, refusal: str) -> bool:
    """Stop sending a release if it only adds withheld parts, and say whether it does. Its task stands."""
    is_fuller = site.state.value("SELECT period FROM outbox WHERE digest = ?", item.digest).endswith(IN_FULL)
    if is_fuller:
        site.state.run("UPDATE outbox SET refusal = ? WHERE digest = ?", refusal, item.digest)
    return is_fuller


def reconcile(site: Site, task: LocalTask, received: Collection[str]) -> None:
    """Follow the coordinator's list of a task's releases. It may have lost one, or its receipt been lost."""
    for digest, acknowledged in site.state.run(
        "SELECT digest, acknowledged FROM outbox WHERE task = ?", task.id
    ):
        if acknowledged and digest not in received:
            site.state.run("UPDATE outbox SET acknowledged = 0 WHERE digest = ?", digest)
        elif not acknowledged and digest in received:
            _record_release(site, task.study, digest)


def _record_release(site: Site, study: str, digest: str) -> None:
    if not audit.find(site.state, "released", study=study, digest=digest):
        audit.record(
            site.state, "released", study=study, digest=digest, content=bytes_of(site, digest).decode()
        )


def bytes_of(site: Site, digest: str) -> bytes:
    if found := site.state.value("SELECT content FROM outbox WHERE digest = ?", digest):
        return found
    raise BadInput(f"This site has no release {digest!r}. Give the whole digest, as its study lists it.")


def digest_under(site: Site, task: LocalTask, key: str) -> str | None:
    return site.state.value("SELECT digest FROM outbox WHERE task = ? AND period = ?", task.id, key)


def owed(site: Site, task: LocalTask) -> list[str]:
    """The digests of a task's releases that the coordinator lacks, whether or not they may still be sent."""
    return [
        row[0] for row in site.state.run(f"SELECT digest FROM outbox WHERE task = ? AND {_OWED}", task.id)
    ]


def is_delivered(site: Site, task: LocalTask) -> bool:
    return not owed(site, task)


def unreported(site: Site, *, repeat: bool = False) -> Iterator[tuple[LocalTask, Status]]:
    """Each status that the coordinator has yet to hear, as the gate lets it out.

    `repeat` adds the open tasks' other statuses: by file, the site cannot know what it has heard since.
    """
    for task in tasks.all_tasks(site):
        status, reported = task.status, task.reported
        if reported is None:
            continue
        if tasks.agree(reported, status) and not (repeat and task.is_open):
            continue
        # The lease says that a task runs, and its release that it is done, unless its last period had none.
        implied = status == tasks.RUNNING or (
            status == tasks.DONE and not (task.pinned.plan.monitoring and is_delivered(site, task))
        )
        if status == tasks.WITHDRAWN or not (implied or reported.state in ENDED):
            yield (
                task,
                gate_status(status.state, status.code, status.feature, task.pinned if task.plan else None),
            )


def note_reported(site: Site, task: LocalTask, status: Status) -> None:
    """The coordinator has confirmed a status, in its answer or in its inbox, whichever came first."""
    with site.state.transaction():
        if not tasks.agree(tasks.by_id(site, task.id).reported, status):
            tasks.set_reported(site, task.id, status)
            sent = {"revision": str(task.revision), "content": status.canonical().decode()}
            audit.record(site.state, "status_sent", study=task.study, **sent)
