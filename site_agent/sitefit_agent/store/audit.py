"""The audit log: who decided what, every byte that left, and the coordinator's receipts.

Each entry holds the hash of the one before, so an edit or a gap breaks the chain. The last hash is sealed
with the site's secret, so that dropping the newest entries, or rewriting the chain, shows too.
"""

import hmac
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

from sitefit.domain.schema import Closed, digest_of
from sitefit_agent.store.state import STUDY_OF_ENTRY, AgentState

Event = Literal[
    "joined",
    "policy_changed",
    "dataset_added",
    "mapping_confirmed",
    "extract_accepted",
    "complete_through_changed",
    "approved",
    "approved_by_standing",
    "fields_approved",
    "refused",
    "withdrawn",
    "removed",
    "paused",
    "resumed",
    "held",
    "signed_off",
    "discarded",
    "cleared",
    "released",
    "receipt",
    "status_sent",
    "token_rotated",
    "model_saved",
    "file_imported",
    "file_exported",
]

AGENT = "agent"
_ROWS = "SELECT number, CAST(entry AS BLOB), hash FROM audit ORDER BY number"


class Entry(Closed):
    number: int
    at: str
    event: Event
    actor: str
    study: str
    details: dict[str, str]
    previous: str


class Verification(Closed):
    """The audit log's check. `head`, the last hash, can be kept elsewhere to show any later rewriting."""

    intact: bool
    entries: int
    head: str
    faults: tuple[str, ...]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def record(state: AgentState, event: Event, *, actor: str = AGENT, study: str = "", **details: str) -> None:
    """Append an entry, inside the caller's transaction if there is one."""
    with state.transaction():
        # Going on from the sealed head, and not from the table, keeps a truncation visible for good.
        count, head, sealed = _head(state)
        number = max(count, state.value("SELECT max(number) FROM audit") or 0) + 1
        entry = Entry(
            number=number,
            at=now(),
            event=event,
            actor=actor,
            study=study,
            details={name: value for name, value in details.items() if value},
            previous=head if sealed or event == "joined" else "unsealed",
        ).canonical()
        digest = digest_of(entry)
        state.run("INSERT INTO audit VALUES (?, ?, ?)", number, entry.decode(), digest)
        state.set(audit_head=f"{number} {digest} {_seal(state, number, digest)}")


def entries(state: AgentState) -> list[Entry]:
    """Every entry that can be read. `verify` reports the others."""
    parsed = (_parse(content) for _, content, _ in state.run(_ROWS))
    return [entry for entry in parsed if entry]


def by_number(state: AgentState, number: int) -> Entry | None:
    # As text, since a number that someone typed may be too large for SQLite.
    content = state.value("SELECT CAST(entry AS BLOB) FROM audit WHERE number = ?", str(number))
    return _parse(content) if content else None


def find(state: AgentState, *events: Event, **values: str) -> list[Entry]:
    """The entries of these events in which each named field or detail has this value, oldest first."""
    # Entries have one spelling, so SQLite can pick them out, and no release need be parsed.
    wanted = [f'"{name}":{json.dumps(value, ensure_ascii=False)}' for name, value in values.items()]
    kinds = [f'"event":"{event}"' for event in events]
    has = "instr(entry, ?)"
    conditions = [has] * len(wanted) + [f"({' OR '.join([has] * len(kinds))})"]
    if "study" in values:
        # The index spares a search of every other study's releases.
        conditions, wanted = [f"{STUDY_OF_ENTRY} = ?", *conditions], [values["study"], *wanted]
    rows = state.run(
        f"SELECT CAST(entry AS BLOB) FROM audit WHERE {' AND '.join(conditions)} ORDER BY number",
        *wanted,
        *kinds,
    )
    return [entry for (content,) in rows if (entry := _parse(content))]


def verify(state: AgentState, *, known_head: str | None = None) -> Verification:
    with state.transaction():
        hashes = [row["hash"] for row in state.run("SELECT hash FROM audit ORDER BY number")]
        faults = [*_broken_links(state), *_broken_head(state), *_unrecorded_releases(state)]
    if known_head and known_head not in hashes:
        faults.append(f"No entry has the hash {known_head}: the log was rewritten or cut short since then.")
    head = hashes[-1] if hashes else ""
    return Verification(intact=not faults, entries=len(hashes), head=head, faults=tuple(faults))


def _broken_links(state: AgentState) -> Iterator[str]:
    expected, previous = 1, ""
    for number, content, digest in state.run(_ROWS):
        entry = _parse(content)
        if number != expected:
            yield _removed(expected, number - 1)
        if entry is None or digest_of(content) != digest or entry.number != number:
            yield f"Entry {number} was edited."
        elif number == expected and entry.previous != previous:
            yield f"Entry {number} does not follow from the one before: the log was altered there."
        expected, previous = number + 1, digest


def _broken_head(state: AgentState) -> Iterator[str]:
    count, head, sealed = _head(state)
    last = state.value("SELECT max(number) FROM audit") or 0
    if not sealed:
        yield "The seal on the last entry is missing or was altered."
    elif last < count:
        yield _removed(last + 1, count)
    elif last > count or state.value("SELECT hash FROM audit WHERE number = ?", last) != head:
        yield "The last entry is not the one that was sealed: the log was rewritten."


def _unrecorded_releases(state: AgentState) -> Iterator[str]:
    # A release's bytes are recorded when they may leave, and again when the coordinator confirms them.
    recorded = {entry.details.get("content", "").encode() for entry in find(state, "cleared", "released")}
    for digest, content in state.run("SELECT digest, CAST(content AS BLOB) FROM outbox"):
        if content not in recorded:
            yield f"Release {digest[:12]} in the outbox matches no entry."


def _removed(first: int, last: int) -> str:
    return f"Entry {first} was removed." if first == last else f"Entries {first} to {last} were removed."


def _parse(content: bytes) -> Entry | None:
    try:
        return Entry.model_validate_json(content)
    except ValueError:
        return None


def _head(state: AgentState) -> tuple[int, str, bool]:
    """The number and hash of the last entry written, and whether their seal holds."""
    match state.setting("audit_head").split():
        case [number, digest, seal] if number.isdecimal():
            return int(number), digest, seal == _seal(state, int(number), digest)
    return 0, "", False


def _seal(state: AgentState, number: int, digest: str) -> str:
    return hmac.new(
        state.setting("secret").encode(), f"audit {number} {digest}".encode(), "sha256"
    ).hexdigest()
