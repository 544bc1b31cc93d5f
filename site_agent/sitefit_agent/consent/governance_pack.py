"""The governance pack: what can leave this site, over which connections, and what is not protected.

The fields and settings are read from the schemas and files in force, so the pack cannot fall behind them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import to_json

from sitefit.domain.codes import Code
from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.protocol.exchange import ReturnFile
from sitefit.protocol.release import Release
from sitefit.protocol.task import Credential, LeaseRequest, Poll, Status
from sitefit.reporting.document import Block, Bullets, Document, Section, Table
from sitefit.version import __version__
from sitefit.wording import when
from sitefit_agent.gate.policy import Policy
from sitefit_agent.store import audit
from sitefit_agent.store.site import Site
from sitefit_agent.store.state import TABLES

Row = tuple[str, ...]

_MESSAGES: dict[type[BaseModel], str] = {
    Credential: "On joining, and when the token is replaced",
    Poll: "About twice a minute, to ask for work",
    LeaseRequest: "While a task runs",
    Status: "When a task's state changes",
}

_NOT_PROTECTED = Bullets(
    (
        "A model crafted to single out a patient, if the site approves it or has given standing approval.",
        "A reader who already knows nearly every other patient's record.",
        "Inferring who was in the data from the weights of a model that the site signs off.",
        "Narrowing a hidden count by combining several releases.",
        "Combining three or more releases across extracts whose rows cannot be matched with each other.",
        "Subtracting from releases that the ledger has forgotten, if the agent's folder is lost or restored.",
        "What a refusal or a failure code reveals, such as that the site has few patients.",
        "When the agent calls, from which network address, and how long a task takes.",
        "Copies that others made of a result or a model before the site withdrew.",
        "Anyone who controls this machine or the agent's user account. They can also rewrite the audit log, "
        "unless its last hash is kept elsewhere.",
        "Files at rest: sitefit does not encrypt them, so use an encrypted disk.",
    )
)


def governance_pack(site: Site) -> Document:
    sections = (
        _policy(site.policy()),
        _connections(site),
        _stored(site),
        Section("What is not protected", ("sitefit does not claim anonymity.", _NOT_PROTECTED), "limits"),
        _fields(site),
    )
    marked = (
        f"This pack's fingerprint is {fingerprint(sections)}. It changes only if one of its sections does."
    )
    return Document(
        title=f"What can leave {site.name}",
        subtitle=f"Governance pack, made by sitefit {__version__} on {when(datetime.now(UTC))}",
        opening=(*_promise(site), marked),
        sections=sections,
    )


def fingerprint(sections: Sequence[Section]) -> str:
    """Shows whether a pack that was signed still holds, though the time and the audit log have moved on."""
    return digest_of(to_json(sections))


def mentioning(sections: Sequence[Section], words: str) -> list[Section]:
    """Only the rows, points and paragraphs that have these words."""

    def has(*texts: str) -> bool:
        return words.casefold() in " ".join(texts).casefold()

    def narrowed(block: Block) -> Block | None:
        if isinstance(block, Table):
            return replace(block, rows=tuple(row for row in block.rows if has(*row)))
        if isinstance(block, Bullets):
            return Bullets(tuple(filter(has, block.points)))
        return block if has(str(block)) else None

    found = (Section.of(each.title, *map(narrowed, each.blocks), key=each.key) for each in sections)
    return list(filter(None, found))


def _promise(site: Site) -> tuple[str, ...]:
    verified = audit.verify(site.state)
    log = "is intact" if verified.intact else "HAS BEEN ALTERED"
    approval = (
        "This site has given standing approval, so a study runs without a person approving it."
        if site.policy().standing_approval
        else "A study runs only after a named person here approves its plan."
    )
    return (
        "No patient record leaves this site. Only rounded aggregates do, in the fields listed below. "
        "The weights of a model developed here leave only after a separate sign-off.",
        f"{approval} Plans and models are data: no one else's code, query or row filter is run.",
        f"The audit log {log}. The last of its {verified.entries:,} entries has the hash {verified.head}.",
    )


def _policy(policy: Policy) -> Section:
    rows = tuple(
        (name, str(getattr(policy, name)).lower(), str(field.default).lower(), field.description or "")
        for name, field in Policy.model_fields.items()
    )
    words = f"It loosens: {', '.join(policy.loosened)}." if policy.loosened else "It loosens no release rule."
    table = Table("The settings in policy.toml", ("Setting", "Here", "Default", "Meaning"), rows)
    return Section("This site's policy", (f"No plan can change it. {words}", table), "policy")


def _connections(site: Site) -> Section:
    if site.by_file:
        outbound = (
            "None",
            "The site works by file. A person carries each signed file, which is not encrypted.",
        )
    else:
        route = site.route().describe(site.url)
        outbound = (site.url, f"The coordinator. Each call carries the site's token. {route}")
    rows = (
        ("Outbound", *outbound),
        ("Inbound", "None", "The agent opens no port."),
        ("This machine only", "127.0.0.1", "The console, while someone has it open."),
    )
    note = "A dataset that is a query also connects to its own database."
    table = Table("Connections", ("Direction", "Address", "Purpose"), rows, note)
    return Section("The network", (table,), "network")


def _stored(site: Site) -> Section:
    home = site.home
    rows = (
        *((home.dataset_path(name).name, _source(site, name)) for name in home.dataset_names()),
        (home.policy_path.name, "The policy above."),
        (home.network_path.name, "Any proxy, with its password, and CA file that the site has named."),
        *((f"{home.state_path.name}: {table}", holds) for table, holds in TABLES.items()),
    )
    blocks = (
        f"The agent's files are in {home.path}, and only its own user can open them. It keeps no copy of "
        "the extract, though the ledger is pseudonymous data. Its log holds no cell.",
        Table("The agent's files", ("Place", "Holds"), rows),
        "The coordinator stores each release as it was received, each task's state, the agent's version, "
        + (
            "when its last file came, and its public key."
            if site.by_file
            else "when it last called, and the digest of its token."
        ),
    )
    return Section("What is stored where", blocks, "stored")


def _source(site: Site, name: str | None) -> str:
    try:
        dataset = site.dataset(name)
    except BadInput:
        return "A dataset's description, which cannot be read at present."
    places = [*map(str, dataset.data_files), *["a database query"] * dataset.uses_database]
    return f"Where a dataset is ({', '.join(places) or 'not yet stated'}), and what its columns mean."


def _routine(site: Site) -> Iterator[Row]:
    if site.by_file:
        last_line = ("signed by", "The site's public key, and its signature of the file.")
        for name, meaning in (*fields(ReturnFile, "", {}), last_line):
            yield name, "In a return file", meaning
        return
    yield (
        "HTTP headers",
        "With every call",
        "The site's token, the message's type and length, and fixed words.",
    )
    yield (
        "HTTP address",
        "With every call",
        "A task's random number, or a model's or a release's fingerprint.",
    )
    for schema, sent in _MESSAGES.items():
        yield from ((name, sent, field.description or "") for name, field in schema.model_fields.items())


def _fields(site: Site) -> Section:
    blocks = (
        "A site can send these fields and no others. A number that is not rounded as stated is refused.",
        Table("Routine messages", ("Field", "Sent", "Meaning"), tuple(_routine(site))),
        Table("A release", ("Field", "Meaning"), tuple(fields(Release, "", {}))),
        "A failure, a refusal or a hold is reported as a fixed code, and never in free text.",
        Table("The codes", ("Code", "Meaning"), tuple((code.value, code.meaning) for code in Code)),
    )
    return Section("Every field that can leave", blocks, "fields")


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
