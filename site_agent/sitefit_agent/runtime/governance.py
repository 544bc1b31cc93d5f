"""The governance pack: what can leave this site, over which connections, and what is not protected.

The fields and settings are read from the schemas and files in force, so the pack cannot fall behind them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel

from sitefit.errors import BadInput
from sitefit.protocol.codes import Code
from sitefit.protocol.release import Release
from sitefit.protocol.task import Credential, LeaseRequest, Poll, Status
from sitefit.version import __version__
from sitefit_agent.release import audit
from sitefit_agent.release.policy import Policy
from sitefit_agent.runtime.doctor import route
from sitefit_agent.runtime.site import Site
from sitefit_agent.runtime.state import TABLES

Row = tuple[str, ...]

_MESSAGES: dict[type[BaseModel], str] = {
    Credential: "On joining, and when the token is replaced",
    Poll: "About twice a minute, to ask for work",
    LeaseRequest: "While a task runs",
    Status: "When a task's state changes",
}

_NOT_PROTECTED = (
    "A model crafted to single out a patient, if the site approves it or has given standing approval.",
    "A reader who already knows nearly every other patient's record.",
    "Inferring who was in the data from the weights of a model that the site signs off.",
    "Narrowing a hidden count by combining several releases.",
    "What a refusal or a failure code reveals, such as that the site has few patients.",
    "Copies that others made of a result before the site withdrew.",
    "Anyone who controls this machine or the agent's user account. They can also rewrite the audit log, "
    "unless its last hash is kept elsewhere.",
    "Files at rest: sitefit does not encrypt them, so use an encrypted disk.",
)


@dataclass(frozen=True)
class Part:
    title: str
    paragraphs: tuple[str, ...] = ()
    header: Row = ()
    rows: tuple[Row, ...] = ()


@dataclass(frozen=True)
class Pack:
    site: str
    version: str
    made_at: str
    parts: tuple[Part, ...]


def governance_pack(site: Site) -> Pack:
    parts = (
        _promise(site),
        _policy(site.policy()),
        _connections(site),
        _stored(site),
        Part(
            "What is not protected",
            ("sitefit does not claim that a release is anonymous.",),
            ("Risk",),
            tuple((risk,) for risk in _NOT_PROTECTED),
        ),
        _messages(),
        _release(),
        _codes(),
    )
    return Pack(site.name, __version__, audit.now(), parts)


def _promise(site: Site) -> Part:
    verified = audit.verify(site.state)
    log = "is intact" if verified.intact else "HAS BEEN ALTERED"
    approval = (
        "This site has given standing approval, so a study runs without a person approving it."
        if site.policy().standing_approval
        else "A study runs only after a named person here approves its plan."
    )
    return Part(
        "In short",
        (
            "No patient record leaves this site. Only rounded aggregates do, in the fields listed below. "
            "The weights of a model developed here leave only after a separate sign-off.",
            f"{approval} Plans and models are data: no one else's code, query or row filter is run.",
            f"The audit log {log}. Entry {verified.entries:,}, its last, has the hash {verified.head}.",
        ),
    )


def _policy(policy: Policy) -> Part:
    rows = tuple(
        (name, str(getattr(policy, name)).lower(), str(field.default).lower(), field.description or "")
        for name, field in Policy.model_fields.items()
    )
    words = f"It loosens: {', '.join(policy.loosened)}." if policy.loosened else "It loosens no release rule."
    return Part(
        "This site's policy",
        (f"No plan can change policy.toml. {words}",),
        ("Setting", "Here", "Default", "Meaning"),
        rows,
    )


def _connections(site: Site) -> Part:
    rows = [
        ("Outbound", site.url, f"The coordinator. Each call carries the site's token. {route(site.url)}"),
        ("Inbound", "None", "The agent opens no port."),
        ("This machine only", "127.0.0.1", "The console, while someone runs `sitefit agent console`."),
    ]
    return Part(
        "Network connections",
        ("A dataset that is a query also connects to its own database.",),
        ("Direction", "Address", "Purpose"),
        tuple(rows),
    )


def _stored(site: Site) -> Part:
    rows = [(str(site.home.dataset_path(name)), _source(site, name)) for name in site.home.dataset_names()]
    rows.append((str(site.home.policy_path), "The policy above."))
    rows += [(f"{site.home.state_path.name}: {table}", holds) for table, holds in TABLES.items()]
    paragraphs = (
        f"The agent's files are in {site.home.path}, which only its own user can open. It makes no "
        "copy of the data on disk, and its log holds no cell.",
        "The coordinator stores each release as it was received, each task's state, the agent's version, "
        "when it last called, and the digest of its token.",
    )
    return Part("What is stored where", paragraphs, ("Place", "Holds"), tuple(rows))


def _source(site: Site, name: str | None) -> str:
    try:
        dataset = site.dataset(name)
    except BadInput:
        return "A dataset's description, which cannot be read at present."
    return f"Where a dataset is ({dataset.file or 'a database query'}), and what its columns mean."


def _messages() -> Part:
    rows = tuple(
        (when, name, field.description or "")
        for schema, when in _MESSAGES.items()
        for name, field in schema.model_fields.items()
    )
    return Part("Every field of the routine messages", (), ("Sent", "Field", "Meaning"), rows)


def _release() -> Part:
    words = (
        "A release can hold these fields and no others. A number that is not rounded as stated is refused."
    )
    return Part("Every field of a release", (words,), ("Field", "Meaning"), tuple(fields(Release, "", {})))


def fields(schema: type[BaseModel], prefix: str, listed: dict[type[BaseModel], str]) -> Iterator[Row]:
    """Each field by its path. A kind of part that occurs again points to where it was first listed."""
    for name, field in schema.model_fields.items():
        path, meaning, inner = prefix + name, field.description or "", _schema_in(field.annotation)
        if inner in listed:
            yield path, f"{meaning} It has the fields of {listed[inner]}."
            continue
        yield path, meaning
        if inner:
            listed[inner] = path
            yield from fields(inner, f"{path}.", listed)


def _schema_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_schema_in, get_args(annotation))), None)


def _codes() -> Part:
    words = "A failure, a refusal or a hold is reported as one of these, and never in free text."
    return Part(
        "Every code", (words,), ("Code", "Meaning"), tuple((code.value, code.meaning) for code in Code)
    )
