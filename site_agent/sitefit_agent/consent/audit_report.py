"""The audit log as an officer uses it: filtered, saved, and checked against a hash kept elsewhere."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime

from pydantic_core import to_json

from sitefit.domain.schema import Closed, digest_of
from sitefit.reporting.document import Callout, Document, Table
from sitefit.reporting.formats import Format, rendered
from sitefit.wording import as_csv, when
from sitefit_agent.consent.audit_words import EVENTS, details, digest_name
from sitefit_agent.store import audit
from sitefit_agent.store.site import Site

HEADER = ("No.", "When (UTC)", "What", "Study", "Who", "Details")


class LogFilter(Closed):
    """What is left empty keeps every entry. Both days are included."""

    study: str = ""
    event: audit.Event | None = None
    who: str = ""
    words: str = ""
    since: date | None = None
    until: date | None = None

    def keeps(self, entry: audit.Entry) -> bool:
        return (
            self.study in ("", entry.study)
            and self.event in (None, entry.event)
            and self.who in ("", entry.actor)
            and str(self.since or date.min) <= entry.at[:10] <= str(self.until or date.max)
            and (not self.words or self.words.casefold() in _searched(entry).casefold())
        )

    @property
    def in_words(self) -> str:
        parts = (
            self.study and f"of the study {self.study}",
            self.event and f"of the kind “{EVENTS[self.event]}”",
            self.who and f"by {self.who}",
            self.words and f"that mention “{self.words}”",
            self.since and f"from {self.since}",
            self.until and f"up to {self.until}",
        )
        return ", ".join(part for part in parts if part)


@dataclass(frozen=True)
class HashCheck:
    holds: bool
    title: str
    words: str


def row(entry: audit.Entry) -> tuple[str, ...]:
    at = entry.at[:19].replace("T", " ")
    return str(entry.number), at, EVENTS[entry.event], entry.study, entry.actor, details(entry)


def hash_of(entry: audit.Entry) -> str:
    return digest_of(entry.canonical())


def _searched(entry: audit.Entry) -> str:
    whole = (entry.details.get(name, "") for name in ("digest", "receipt", "releases"))
    return " ".join((*row(entry)[2:], *whole))


def saved(site: Site, wanted: LogFilter, format: Format) -> bytes:
    """JSON has each entry whole, as `sitefit agent audit --json` prints it. The others are for reading."""
    with site.state.transaction():
        verified, entries = audit.verify(site.state), list(filter(wanted.keeps, audit.entries(site.state)))
    if format == "json":
        only = wanted.model_dump(exclude_defaults=True)
        return to_json({"entries": entries, "filter": only, "verification": verified}, indent=2)
    if format == "csv":
        rows = ((*row(entry), hash_of(entry)) for entry in entries)
        return as_csv([(*HEADER, "Hash"), *rows]).encode("utf-8-sig")
    document = Document(
        title=f"Audit log of {site.name}",
        subtitle=f"Saved on {when(datetime.now(UTC))}",
        opening=(*_standing(verified, entries, wanted), Table("Entries", HEADER, tuple(map(row, entries)))),
    )
    return rendered(document, format)


def _standing(
    verified: audit.Verification, entries: Sequence[audit.Entry], wanted: LogFilter
) -> Iterator[Callout]:
    if verified.intact:
        words = f"The last of its {verified.entries:,} entries has the hash {verified.head}."
        yield Callout("The log is intact", words)
    else:
        yield Callout("The log has been altered", " ".join(verified.faults), "warn")
    if wanted.in_words:
        yield Callout("Only a part of the log", f"It has the entries {wanted.in_words}: {len(entries):,}.")


def pasted_hash(given: str) -> str | HashCheck:
    """A hash as it is copied from a sentence or a PDF's lines, or else why it is none."""
    digest = "".join(given.split()).lower().rstrip(".")
    if re.fullmatch("[0-9a-f]{64}", digest):
        return digest
    return HashCheck(
        False, "That is not a whole hash", "A hash has 64 digits and letters a to f. Copy it again."
    )


def check_hash(site: Site, digest: str) -> HashCheck:
    entries = audit.entries(site.state)
    if recorded := next((each for each in entries if each.details.get("digest") == digest), None):
        words = f"Entry {recorded.number} records it. To check the log itself, give the hash of an entry."
        return HashCheck(True, f"That is the digest of a {digest_name(recorded).lower()}", words)
    if not (verified := audit.verify(site.state, known_head=digest)).intact:
        return HashCheck(False, "The log does not agree with that hash", " ".join(verified.faults))
    (entry,) = (each for each in entries if hash_of(each) == digest)
    words = f"It is the hash of entry {entry.number}. Neither that entry nor any before it has changed since."
    return HashCheck(True, "The log agrees with that hash", words)
