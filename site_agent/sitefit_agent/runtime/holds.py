"""Releases that wait for a named person, and their sign-off."""

import json
from collections.abc import Collection
from datetime import date

from sitefit.errors import BadInput
from sitefit.protocol.base import Closed, digest_of
from sitefit.protocol.codes import Code
from sitefit.protocol.release import Release
from sitefit.protocol.task import State, Status
from sitefit_agent.release import audit, outbox
from sitefit_agent.release.outcomes import Cleared, Hold
from sitefit_agent.runtime import tasks
from sitefit_agent.runtime.approvals import Signature
from sitefit_agent.runtime.site import Site
from sitefit_agent.runtime.tasks import LocalTask

_TO_WEIGH = {
    Code.HELD_SIMILAR_POPULATION: "Only a few were added, removed or changed, and subtracting the two "
    "releases could show those patients' outcomes. Find out what changed in the extract, and whether the "
    "lead could know who they are.",
    Code.HELD_MANY_EVALUATIONS: "Models that differ for one patient can show that patient's outcome. Ask the "
    "lead why so many are needed.",
    Code.HELD_WEIGHTS: "Its weights can show who was in the data, and anyone who can sign in to the "
    "coordinator will be able to download the model.",
}


class HeldRelease(Closed):
    """`ledger_size` is how much of the ledger it has been compared with."""

    period: str
    codes: tuple[Code, ...]
    ledger_size: int
    content: bytes

    @property
    def digest(self) -> str:
        return digest_of(self.content)

    @property
    def reasons(self) -> list[str]:
        """Why it is held, with what the person who decides should weigh."""
        return [f"{code.meaning} {_TO_WEIGH.get(code, '')}".strip() for code in self.codes]

    @property
    def spaced(self) -> str:
        """The content, with only spaces and line breaks added."""
        return json.dumps(json.loads(self.content), indent=1, ensure_ascii=self.content.isascii())

    @property
    def release(self) -> Release:
        return Release.model_validate_json(self.content)


def add(site: Site, task: LocalTask, hold: Hold) -> None:
    period, codes = outbox.period_key(hold.release), " ".join(hold.codes)
    with site.state.transaction():
        size = len(outbox.LedgerEntries(site))
        site.state.run("INSERT INTO holds VALUES (?, ?, ?, ?, ?)", task.id, period, codes, size, hold.content)
        for key, entry in hold.entries.items():
            site.state.run("INSERT INTO held_entries VALUES (?, ?, ?, ?)", task.id, period, key, entry)
        audit.record(site.state, "held", study=task.study, digest=digest_of(hold.content), codes=codes)


def of_task(site: Site, task: LocalTask) -> list[HeldRelease]:
    """In the order of their periods. A task that has ended holds nothing."""
    rows = site.state.run(
        "SELECT period, codes, ledger_size, content FROM holds WHERE task = ? ORDER BY period", task.id
    )
    held = [HeldRelease(**{**dict(row), "codes": row["codes"].split()}) for row in rows]
    return held if task.is_open else []


def covered_until(site: Site, task: LocalTask) -> date | None:
    """The end of the last period of a monitoring task that is held or released."""
    end = site.state.value(
        """SELECT max(period) FROM
        (SELECT period FROM holds WHERE task = ?1 UNION SELECT period FROM outbox WHERE task = ?1)""",
        task.id,
    )
    return date.fromisoformat(end) if end else None


def settle(site: Site, task: LocalTask, *, finished: bool = False) -> None:
    """Give a task the status that follows from what it has released and holds."""
    monitoring = task.pinned.plan.monitoring
    if held := of_task(site, task):
        status = Status(state=State.HELD, code=held[0].codes[0])
    elif finished or not monitoring or (monitoring.end and covered_until(site, task) == monitoring.end):
        status = tasks.DONE
    else:
        status = tasks.QUEUED
    tasks.set_status(site, task.id, status)


def sign_off(site: Site, study: str, digests: Collection[str], signed: Signature) -> None:
    """Move to the outbox the held releases that a person was shown, which have these digests."""
    if not signed.reason:
        raise BadInput("A sign-off needs a reason. Say why this release may leave.")
    with site.state.transaction():
        task = tasks.of_study(site, study)[-1]
        chosen = [held for held in of_task(site, task) if held.digest in digests]
        if not chosen or len(chosen) < len(set(digests)):
            raise BadInput(f"That release of {task.study} is not held now. Read the study again.")
        stopped = [held for held in chosen if not _release(site, task, held, signed)]
        settle(site, task)
    if stopped:
        raise BadInput(
            f"Release {stopped[0].digest[:12]} stays held. Since it was made, the site has released "
            "figures on nearly the same patients, and the difference could reveal one of them "
            "(release rule 8). Weigh that too, then sign it off again or refuse it.",
            code=Code.HELD_SIMILAR_POPULATION,
        )


def _release(site: Site, task: LocalTask, held: HeldRelease, signed: Signature) -> bool:
    """Say whether it left. A signature covers only the risks that its owner could have known."""
    from sitefit_agent.release.ledger import Ledger, conflicts

    where = (task.id, held.period)
    rows = site.state.run("SELECT key, entry FROM held_entries WHERE task = ? AND period = ?", *where)
    entries = {row["key"]: row["entry"] for row in rows}
    since = Ledger(site.key("ledger"), outbox.LedgerEntries(site, after=held.ledger_size))
    if conflicts(entries, since, site.policy()):
        codes = " ".join(dict.fromkeys((Code.HELD_SIMILAR_POPULATION, *held.codes)))
        size = len(outbox.LedgerEntries(site))
        site.state.run(
            "UPDATE holds SET codes = ?, ledger_size = ? WHERE task = ? AND period = ?", codes, size, *where
        )
        audit.record(site.state, "held", study=task.study, digest=held.digest, codes=codes)
        return False
    audit.record(
        site.state,
        "signed_off",
        actor=signed.name,
        study=task.study,
        digest=held.digest,
        reason=signed.reason,
        ethics=signed.ethics,
        codes=" ".join(held.codes),
    )
    outbox.add(site, task, Cleared(release=held.release, entries=entries))
    site.state.run("DELETE FROM holds WHERE task = ? AND period = ?", *where)
    return True
