"""The audit log's entries in words, for the console, a saved log and `sitefit agent audit`."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime

from sitefit.domain.codes import Code
from sitefit.protocol.task import Status
from sitefit.wording import listed, when
from sitefit_agent.store import audit, tasks

EVENTS: dict[audit.Event, str] = {
    "joined": "Joined",
    "policy_changed": "Policy changed",
    "dataset_added": "Dataset added",
    "mapping_confirmed": "Mapping confirmed",
    "complete_through_changed": "Date of completeness changed",
    "extract_accepted": "Smaller extract accepted",
    "approved": "Approved",
    "approved_by_standing": "Run under standing approval",
    "fields_approved": "Newer fields approved",
    "refused": "Refused",
    "withdrawn": "Withdrawn",
    "removed": "Removal confirmed",
    "paused": "Paused",
    "resumed": "Resumed",
    "held": "Release held",
    "signed_off": "Release signed off",
    "discarded": "Release refused",
    "cleared": "Cleared to leave",
    "released": "Released",
    "receipt": "Receipt",
    "status_sent": "Status sent",
    "token_rotated": "Token replaced",
    "model_saved": "Adapted model saved",
    "file_imported": "Study file imported",
    "file_exported": "Return file written",
}

_WITH_NO_DETAILS: dict[audit.Event, str] = {
    "removed": "The coordinator has removed the site's results.",
    "token_rotated": "A new token was made for the site's calls.",
}
_MEANINGS = {code.value: code.meaning for code in Code}
_DIGEST_OF: dict[audit.Event, str] = {
    **dict.fromkeys(("approved", "approved_by_standing", "refused", "withdrawn"), "Plan"),
    **dict.fromkeys(("file_imported", "file_exported", "mapping_confirmed"), "File"),
}


def details(entry: audit.Entry) -> str:
    """A detail that has no wording of its own is given under its name, so none is ever left out."""
    return " ".join(filter(None, _sentences(entry))) or _WITH_NO_DETAILS.get(entry.event, "")


def digest_name(entry: audit.Entry) -> str:
    """What the entry's digest is of."""
    return _DIGEST_OF.get(entry.event, "Release")


def _sentences(entry: audit.Entry) -> Iterator[str]:
    found = {name: value for name, value in entry.details.items() if name not in ("seen", "plan")}
    if digest := found.pop("digest", ""):
        size = f", {len(found.pop('content').encode()):,} bytes" if "content" in found else ""
        yield f"{digest_name(entry)} {digest[:12]}{size}."
    for name in sorted(found, key=lambda name: name in ("reason", "their_reason")):
        try:
            words = _WORDS[name](found[name])
        except (KeyError, ValueError, AttributeError):  # another version's, or an altered entry
            words = f"{name.replace('_', ' ').capitalize()}: {found[name]}"
        yield words if words.endswith((".", "?", "!")) else f"{words}."


def _spaced(keys: list[str]) -> list[str]:
    return [key.replace("_", " ") for key in keys]


def _policy(settings: str) -> str:
    changed = [f"{name} is {str(value).lower()}" for name, value in json.loads(settings).items()]
    return (
        f"In policy.toml, {', '.join(changed)}. The rest are defaults" if changed else "Every default holds"
    )


def _status(content: str) -> str:
    status = Status.model_validate_json(content)
    state = tasks.state_name(status.state, status.code).replace("_", " ")
    about = f", about the input {status.feature}" if status.feature else ""
    # That code's meaning is that results have been removed, which only a later entry can say.
    meaning = status.code.meaning if status.code and status.code != Code.WITHDRAWN else ""
    return f"{state}{about}. {meaning}".strip()


def _statuses(text: str) -> str:
    found = re.findall(r'(\S+) (\{(?:"(?:\\.|[^"\\])*"|[^"}])*\})', text)
    return " ".join(f"It reports {study} as {_status(status)}" for study, status in found)


_WORDS: dict[str, Callable[[str], str]] = {
    "site": "The site's name is {}".format,
    "coordinator": "Its coordinator is {}".format,
    "non_default": _policy,
    "revision": "Revision {}".format,
    "ethics": "Ethics reference {}".format,
    "expires": "It holds until {}".format,
    "day": "In the dataset's description, complete_through is now {}".format,
    "loss": "The extract {}".format,
    "additions": lambda keys: f"It covers the newer fields for {listed(_spaced(keys.split()))}",
    "codes": lambda codes: " ".join(_MEANINGS[code] for code in codes.split()),
    "clashes": str,
    "changes": str,
    "stopped_sign_off_by": "This stopped a sign-off by {}".format,
    "content": lambda content: f"The coordinator was told: {_status(content)}",
    "receipt": lambda receipt: f"Receipt {receipt[:12]}",
    "received_at": lambda at: f"The coordinator had it on {when(datetime.fromisoformat(at))}",
    "releases": lambda digests: " ".join(f"It carries release {each[:12]}." for each in digests.split()),
    "statuses": _statuses,
}
