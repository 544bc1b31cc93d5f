"""What has been decided at the site, read from the audit log so that the two cannot disagree."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from sitefit.wording import when
from sitefit_agent.store import audit
from sitefit_agent.store.site import Site

_ON_A_RELEASE: dict[audit.Event, str] = {"signed_off": "Signed off", "discarded": "Refused"}
_ON_A_STUDY: dict[audit.Event, str] = {
    "approved": "Approved",
    "approved_by_standing": "Run under standing approval",
    "refused": "Refused",
    "withdrawn": "Withdrawn",
}
_ON_THE_SITE: dict[audit.Event, str] = {
    "paused": "Paused",
    "resumed": "Resumed",
    "fields_approved": "Newer fields were added to the standing approval",
    "mapping_confirmed": "A mapping was confirmed",
    "extract_accepted": "A smaller extract was accepted",
}
_VERBS: dict[audit.Event, str] = {**_ON_A_STUDY, **_ON_A_RELEASE, **_ON_THE_SITE}


@dataclass(frozen=True, kw_only=True)
class PastDecision:
    """A logged decision. `release` is the digest that it was about; `seen` marks what its maker saw."""

    number: int
    event: audit.Event
    name: str
    at: str
    revision: int | None
    release: str
    reason: str
    ethics: str
    expires: str
    seen: str

    @classmethod
    def from_entry(cls, entry: audit.Entry) -> Self:
        details = entry.details
        return cls(
            number=entry.number,
            event=entry.event,
            name=entry.actor,
            at=entry.at,
            revision=int(details["revision"]) if "revision" in details else None,
            release=details.get("digest", "") if entry.event in _ON_A_RELEASE else "",
            **{key: details.get(key, "") for key in ("reason", "ethics", "expires", "seen")},
        )

    @property
    def words(self) -> str:
        parts = (
            _VERBS[self.event],
            self.event != "approved_by_standing" and f" by {self.name}",
            f" on {when(datetime.fromisoformat(self.at))}",
            self.revision and f", revision {self.revision}",
            self.release and f", release {self.release[:12]}",
            self.expires and f", until {self.expires}",
            self.ethics and f", under ethics reference {self.ethics}",
            ".",
            self.reason and f" Reason: {self.reason}",
        )
        return "".join(part for part in parts if part)


def of_study(site: Site, study: str) -> list[PastDecision]:
    """Oldest first."""
    found = audit.find(site.state, *_ON_A_STUDY, *_ON_A_RELEASE, study=study)
    return [PastDecision.from_entry(entry) for entry in found]


def latest(site: Site, event: audit.Event, **details: str) -> PastDecision | None:
    """The last decision of a kind. A detail that is given as empty must be absent."""
    for entry in reversed(audit.find(site.state, event)):
        if all(entry.details.get(name, "") == value for name, value in details.items()):
            return PastDecision.from_entry(entry)
    return None


def pause_in_force(site: Site) -> PastDecision | None:
    return latest(site, "paused") if site.paused else None
