"""The only way out. A release enters with its ledger entries and its audit entry, and is kept for good.

Nothing here knows how a release travels: whoever carries it asks what is unsent, and brings back a receipt.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sitefit.protocol.base import digest_of
from sitefit.protocol.release import Release
from sitefit.protocol.task import ENDED, Receipt, State, Status
from sitefit_agent.release import audit
from sitefit_agent.release.outcomes import Cleared
from sitefit_agent.release.status import gate_status
from sitefit_agent.runtime import tasks
from sitefit_agent.runtime.site import Site
from sitefit_agent.runtime.tasks import LocalTask


@dataclass(frozen=True, kw_only=True)
class Item:
    task: str
    study: str
    digest: str
    content: bytes
    receipt: str | None


class LedgerEntries(Mapping[str, bytes]):
    """The stored ledger, read only as far as it is asked for.

    `after` leaves its first entries out of the listing. They can still be looked up, as later ones name them.
    """

    def __init__(self, site: Site, *, after: int = 0) -> None:
        self._state, self._after = site.state, after

    def __getitem__(self, key: str) -> bytes:
        entry = self._state.value("SELECT entry FROM ledger WHERE key = ?", key)
        if entry is None:
            raise KeyError(key)
        return entry

    def __iter__(self) -> Iterator[str]:
        return (key for (key,) in self._state.run("SELECT key FROM ledger WHERE number > ?", self._after))

    def __len__(self) -> int:
        return self._state.value("SELECT count(*) FROM ledger WHERE number > ?", self._after)


def period_key(release: Release) -> str:
    """Orders a task's releases: the end of the period, or nothing for a study that does not repeat."""
    return release.period.end.isoformat() if release.period else ""


def add(site: Site, task: LocalTask, cleared: Cleared) -> None:
    """Call this in the transaction that found the ledger to be as the gate saw it."""
    content = cleared.content
    digest = digest_of(content)
    with site.state.transaction():
        for key, entry in cleared.entries.items():
            site.state.run("INSERT OR IGNORE INTO ledger (key, entry) VALUES (?, ?)", key, entry)
        site.state.run(
            "INSERT INTO outbox (task, period, digest, content) VALUES (?, ?, ?, ?)",
            *(task.id, period_key(cleared.release), digest, content),
        )
        audit.record(site.state, "released", study=task.study, digest=digest, content=content.decode())


def unsent(site: Site) -> Iterator[Item]:
    """The releases that the coordinator lacks and may have, each checked just before it is given.

    A period waits for any earlier one that is held, since the last period closes the task.
    """
    rows = site.state.run(
        """SELECT rowid FROM outbox WHERE NOT acknowledged AND NOT EXISTS
        (SELECT 1 FROM holds WHERE holds.task = outbox.task AND holds.period < outbox.period)
        ORDER BY period, rowid"""
    )
    for (rowid,) in rows:
        row = site.state.run("SELECT task, digest, content, receipt FROM outbox WHERE rowid = ?", rowid)[0]
        task = tasks.by_id(site, row["task"])
        if not site.paused and _may_send(task, sent_before=row["receipt"] is not None):
            yield Item(study=task.study, **row)


def unacknowledged(site: Site) -> list[Item]:
    """The releases that await a receipt, whether or not they may still be sent."""
    rows = site.state.run(
        """SELECT task, study, digest, content, receipt FROM outbox JOIN tasks ON task = id
        WHERE NOT acknowledged"""
    )
    return [Item(**row) for row in rows]


def _may_send(task: LocalTask, *, sent_before: bool) -> bool:
    if task.reported is None or task.reported.state in ENDED - {State.DONE} or task.status == tasks.WITHDRAWN:
        return False
    return sent_before or task.status.state not in (State.REFUSED, State.FAILED)


def acknowledge(site: Site, item: Item, receipt: Receipt) -> None:
    with site.state.transaction():
        known = site.state.value("SELECT receipt FROM outbox WHERE digest = ?", item.digest)
        site.state.run(
            "UPDATE outbox SET acknowledged = 1, receipt = ? WHERE digest = ?", receipt.id, item.digest
        )
        if receipt.id != known:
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


def is_delivered(site: Site, task: LocalTask) -> bool:
    return not site.state.value("SELECT 1 FROM outbox WHERE task = ? AND NOT acknowledged", task.id)


def unreported(site: Site, *, repeat: bool = False) -> Iterator[tuple[LocalTask, Status]]:
    """Each status that the coordinator has yet to hear, as the gate lets it out.

    `repeat` adds the open tasks' other statuses: by file, the site cannot know what it has heard since.
    """
    for task in tasks.all_tasks(site):
        status, reported = task.status, task.reported
        if reported is None:
            continue
        if (reported.state, reported.code) == (status.state, status.code) and not (repeat and task.is_open):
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
    with site.state.transaction():
        tasks.set_reported(site, task.id, status)
        audit.record(site.state, "status_sent", study=task.study, content=status.canonical().decode())
