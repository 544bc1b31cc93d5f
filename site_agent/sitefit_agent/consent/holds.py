"""Releases that wait for a named person."""

import json
from collections.abc import Sequence

from sitefit.domain.codes import Code
from sitefit.domain.schema import Closed, digest_of
from sitefit.protocol.release import Release
from sitefit.protocol.task import State, Status
from sitefit_agent.gate.answers import Cleared, Hold
from sitefit_agent.gate.clashes import Clash
from sitefit_agent.store import audit, kept, ledger_entries, outbox, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask

_TO_WEIGH = {
    Code.HELD_SIMILAR_POPULATION: "Only a few were added, removed, changed or grouped differently, and "
    "subtracting the two releases could show those patients' outcomes. Find out what changed in the extract "
    "or the plan, and whether the lead could know who they are.",
    Code.HELD_MANY_EVALUATIONS: "Models that differ for one patient can show that patient's outcome. Ask the "
    "lead why so many are needed.",
    Code.HELD_UNEVEN_WEIGHTS: "Whoever knows who has a large weight could read their outcomes from the "
    "totals. Weigh whether the lead could know, and whether a subgroup or a band of risk holds only a few.",
    Code.HELD_FREQUENT_VISITOR: "Whoever knows who that is could read their outcome from the counts of "
    "visits and of patients. Weigh whether the lead could know them. To find them, count the extract's rows "
    "by identifier. If it is no real patient's, mend the extract and ask the lead to rerun this site.",
    Code.HELD_WEIGHTS: "Its weights can show who was in the data, and anyone who can sign in to the "
    "coordinator will be able to download the model.",
}
# For cut points, outcomes and combinations, where no two populations need be alike.
_TO_WEIGH_OTHER_CLASHES = (
    "Subtracting these results could show those few patients' outcomes. Ask the lead why each is needed, "
    "and weigh whether the lead could know who the patients are."
)


class HeldRelease(Closed):
    """A release that awaits sign-off. `ledger_size` is how much of the ledger it was compared with."""

    period: str
    codes: tuple[Code, ...]
    clashes: tuple[Clash, ...]
    ledger_size: int
    content: bytes

    @property
    def digest(self) -> str:
        return digest_of(self.content)

    @property
    def reasons(self) -> list[str]:
        """Why it is held, with what the person who decides should weigh."""
        general = {code: f"{code.meaning} {_TO_WEIGH.get(code, '')}".strip() for code in self.codes}
        if self.clashes and all(clash.kind != "population" for clash in self.clashes):
            general[Code.HELD_SIMILAR_POPULATION] = _TO_WEIGH_OTHER_CLASHES
        return [*(clash.sentence for clash in self.clashes), *general.values()]

    @property
    def grounds(self) -> dict[str, str]:
        """Its reasons, as the audit log keeps them."""
        return {"codes": " ".join(self.codes), "clashes": " ".join(clash.sentence for clash in self.clashes)}

    @property
    def is_part(self) -> bool:
        """Whether it repeats another release, with that one's withheld parts filled in."""
        return self.period.endswith(outbox.IN_FULL)

    @property
    def title(self) -> str:
        period = self.release.period
        whole = f"The period from {period.start} up to {period.end}" if period else "The results"
        return f"{whole}, with the parts that were withheld" if self.is_part else whole

    @property
    def is_optional(self) -> bool:
        """A period or a withheld part can be refused alone."""
        return bool(self.period)

    @property
    def release(self) -> Release:
        return Release.model_validate_json(self.content)


class NewHoldReason(Exception):
    """A sign-off met a reason to hold that its signer had not seen. `held` has it added."""

    def __init__(self, task: LocalTask, held: HeldRelease) -> None:
        self.task, self.held = task, held


def spaced(content: bytes) -> str:
    """A release, with only spaces and line breaks added."""
    return json.dumps(json.loads(content), indent=1, ensure_ascii=content.isascii())


def add(site: Site, task: LocalTask, hold: Hold, *, in_full: bool = False) -> None:
    """`in_full` marks the fuller form of a release, which waits without holding anything up."""
    period = outbox.period_key(hold.release) + (outbox.IN_FULL if in_full else "")
    with site.state.transaction():
        size = ledger_entries.size(site)
        held = HeldRelease(
            period=period, codes=hold.codes, clashes=hold.clashes, ledger_size=size, content=hold.content
        )
        site.state.run(
            "INSERT INTO holds (task, period, codes, ledger_size, content) VALUES (?, ?, '', 0, ?)",
            *(task.id, period, held.content),
        )
        _store_reasons(site, task, held)
        for key, entry in hold.entries.items():
            # What the ledger has already is not stored twice.
            is_known = site.state.value("SELECT 1 FROM ledger WHERE key = ? AND entry = ?", key, entry)
            site.state.run(
                "INSERT INTO held_entries VALUES (?, ?, ?, ?)",
                task.id,
                period,
                key,
                b"" if is_known else entry,
            )
        audit.record(site.state, "held", study=task.study, digest=held.digest, **held.grounds)


def of_task(site: Site, task: LocalTask) -> list[HeldRelease]:
    """What can be signed off now, in the order of the periods.

    Withheld parts are offered once the rest is cleared, and still after the task is done.
    """
    stored = _stored(site, task)
    offered = [held for key, held in stored.items() if not (held.is_part and key[:-1] in stored)]
    return [
        held
        for held in offered
        if task.is_open or (held.is_part and task.standing == tasks.DONE and not task.lost)
    ]


def _stored(site: Site, task: LocalTask) -> dict[str, HeldRelease]:
    rows = site.state.run(
        "SELECT period, codes, clashes, ledger_size, content FROM holds WHERE task = ? ORDER BY period",
        task.id,
    )
    return {
        row["period"]: HeldRelease(
            **{**dict(row), "codes": row["codes"].split(), "clashes": json.loads(row["clashes"])}
        )
        for row in rows
    }


def settle(site: Site, task: LocalTask, *, finished: bool = False) -> None:
    """Give a task the status that follows from what it has released and holds."""
    monitoring = task.pinned.plan.monitoring
    if held := [each for each in of_task(site, task) if not each.is_part]:
        status = Status(state=State.HELD, code=held[0].codes[0])
    elif finished or not monitoring or (monitoring.end and kept.analysed_until(site, task) == monitoring.end):
        status = tasks.DONE
    else:
        status = tasks.QUEUED
    tasks.set_status(site, task.id, status)


def in_words(held: Sequence[HeldRelease]) -> list[str]:
    return [f"Release {each.digest[:12]} is held. {reason}" for each in held for reason in each.reasons]


def clear(site: Site, task: LocalTask, held: HeldRelease) -> None:
    """Move a release to the outbox, unless the ledger now gives a reason that its signer was not shown."""
    if (now := _reassessed(site, task, held)) != held:
        raise NewHoldReason(task, now)
    fuller = _stored(site, task).get(held.period + outbox.IN_FULL)
    fuller = fuller and _reassessed(site, task, fuller)
    outbox.add(site, task, Cleared(release=held.release, entries=_entries(site, task, held)), key=held.period)
    site.state.run("DELETE FROM holds WHERE task = ? AND period = ?", task.id, held.period)
    if fuller:
        # The gate has already compared it with the release that it would replace.
        _store_reasons(site, task, fuller.model_copy(update={"ledger_size": ledger_entries.size(site)}))


def hold_again(site: Site, task: LocalTask, held: HeldRelease, *, name: str, reason: str) -> None:
    """Keep the reason that stopped a sign-off. `name` and `reason` are that sign-off's."""
    with site.state.transaction():
        # The stopped sign-off may have counted ledger entries of its own, which are now undone.
        before = _stored(site, task).get(held.period)
        if before is None:
            return
        _store_reasons(site, task, held.model_copy(update={"ledger_size": before.ledger_size}))
        stopped = {"stopped_sign_off_by": name, "their_reason": reason}
        audit.record(site.state, "held", study=task.study, digest=held.digest, **held.grounds, **stopped)
        settle(site, task)


def has_stopped(site: Site, held: HeldRelease, *, name: str, reason: str) -> bool:
    """Whether this very sign-off was tried, and stopped by a reason that its maker had not seen."""
    return bool(
        audit.find(site.state, "held", digest=held.digest, stopped_sign_off_by=name, their_reason=reason)
    )


def follows_sign_off(site: Site, task: LocalTask, held: HeldRelease, *, name: str, reason: str) -> bool:
    """Whether these withheld parts came to be offered only through this very sign-off of the rest."""
    rest = held.is_part and outbox.digest_under(site, task, held.period.removesuffix(outbox.IN_FULL))
    return bool(rest and audit.find(site.state, "signed_off", digest=rest, actor=name, reason=reason))


def discard(site: Site, task: LocalTask, held: HeldRelease) -> None:
    keys = (held.period, held.period + outbox.IN_FULL)
    site.state.run("DELETE FROM holds WHERE task = ? AND period IN (?, ?)", task.id, *keys)


def _reassessed(site: Site, task: LocalTask, held: HeldRelease) -> HeldRelease:
    arisen = ledger_entries.clashes_since(site, _entries(site, task, held), held.ledger_size, held.clashes)
    if not arisen:
        return held
    codes = tuple(dict.fromkeys((Code.HELD_SIMILAR_POPULATION, *held.codes)))
    clashes = (*held.clashes, *arisen)
    return held.model_copy(
        update={"codes": codes, "clashes": clashes, "ledger_size": ledger_entries.size(site)}
    )


def _entries(site: Site, task: LocalTask, held: HeldRelease) -> dict[str, bytes]:
    rows = site.state.run(
        """SELECT key, coalesce(nullif(held.entry, x''), ledger.entry, x'') FROM held_entries AS held
        LEFT JOIN ledger USING (key) WHERE task = ? AND period = ? ORDER BY held.rowid""",
        *(task.id, held.period),
    )
    return {row[0]: row[1] for row in rows}


def _store_reasons(site: Site, task: LocalTask, held: HeldRelease) -> None:
    clashes = json.dumps([clash.model_dump(mode="json") for clash in held.clashes])
    site.state.run(
        "UPDATE holds SET codes = ?, clashes = ?, ledger_size = ? WHERE task = ? AND period = ?",
        *(" ".join(held.codes), clashes, held.ledger_size, task.id, held.period),
    )
