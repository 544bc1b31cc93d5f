"""The exchange with sites that have no network: writes study files, and takes in return files."""

import base64
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from sqlalchemy import select

from sitefit.domain.codes import Code
from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.protocol.exchange import (
    ImportOutcome,
    ItemOutcome,
    ReleaseItem,
    ReturnFile,
    StudyFile,
    later_than,
)
from sitefit.protocol.release import Release
from sitefit.protocol.signing import SignedFile, is_endorsed, read_signed
from sitefit.protocol.task import ENDED, State, Status
from sitefit_coordinator.identity import sites
from sitefit_coordinator.identity.access import Caller
from sitefit_coordinator.refusals import Conflict, Refusal
from sitefit_coordinator.store.database import Database, Transaction
from sitefit_coordinator.store.tables import (
    AuditRow,
    InvitationRow,
    RefusedReleaseRow,
    ReleaseRow,
    SiteRow,
    TaskRow,
    moment,
)
from sitefit_coordinator.studies import registry, tasks


def study_file(database: Database, caller: Caller, name: str, *, repeat_seconds: float = 0) -> bytes:
    """The site's inbox, the models of its open tasks, and its receipts.

    For `repeat_seconds` after the last file, that one is given again if nothing in it has changed.
    """
    with database.write() as tx:
        site = sites.find(tx, name)
        _check_not_revoked(tx, site)
        if not site.by_file:
            raise Conflict(f"{site.name} does not work by file. To change that, invite it with `--offline`.")
        own = TaskRow.site_id == site.id
        stored = tx.scalars(select(ReleaseRow).join(TaskRow).where(own).order_by(ReleaseRow.received_at))
        refused = tx.scalars(select(RefusedReleaseRow).join(TaskRow).where(own))
        message = StudyFile(
            site=site.name,
            made_at=later_than(site.file_sent_at, tx.now),
            receipts=tuple(map(tasks.receipt, stored)),
            refusals={each.digest: each.reason for each in refused},
            inbox=tasks.inbox_of(tx, site),
        )
        still_open = tx.scalars(select(TaskRow).where(own, TaskRow.state.not_in(ENDED))).all()
        digests = {model.digest_at(site.name) for task in still_open for model in task.plan.pinned.models}
        models = [base64.b64encode(registry.file(tx, digest)) for digest in sorted(digests)]
        if site.file_sent_at and abs(tx.now - site.file_sent_at) < repeat_seconds:
            as_before = message.model_copy(update={"made_at": datetime.fromtimestamp(site.file_sent_at, UTC)})
            content = sites.signer(tx).sign(as_before, models)
            if tx.scalar(select(AuditRow.number).filter_by(subject=site.name, detail=digest_of(content))):
                return content
        content = sites.signer(tx).sign(message, models)
        site.file_sent_at = message.made_at.timestamp()
        tx.record(caller.actor, "site.export", site.name, digest_of(content))
    return content


def take_return_file(database: Database, caller: Caller, content: bytes) -> ImportOutcome:
    """Accept the file whole or not at all, and then make each of its calls, which are safe to repeat."""
    signed = read_signed(content, ReturnFile)
    message, made_at = signed.message, signed.message.made_at.timestamp()
    releases = {digest_of(release): release for release in signed.attachments}
    if releases.keys() != {item.digest for item in message.releases}:
        raise BadInput(f"This return file lacks a release that it lists. Make it with {ReturnFile.made_by}.")
    with database.write() as tx:
        site, joined = _admit(tx, signed)
        repeated = made_at == site.file_taken_at
        if not repeated:
            site.file_taken_at, site.last_seen, site.version = made_at, tx.now, message.version
            tx.record(caller.actor, "site.import", site.name, digest_of(content))
    agent = Caller("site", site.name, site.id, signed.key)
    outcomes = []
    for sent in message.releases:
        refusal = _refusal(partial(_receive, database, agent, sent, releases[sent.digest]))
        outcomes.append(ItemOutcome(study=sent.study, carried=f"release {sent.digest[:12]}", refusal=refusal))
    for told in message.statuses:
        refusal = _refusal(partial(tasks.report, database, agent, told.task, told.status))
        carried = told.status.state + (f" ({told.status.code})" if told.status.code else "")
        outcomes.append(ItemOutcome(study=told.study, carried=carried, refusal=refusal))
    return ImportOutcome(site=site.name, joined=joined, repeated=repeated, items=tuple(outcomes))


def _admit(tx: Transaction, signed: SignedFile[ReturnFile]) -> tuple[SiteRow, bool]:
    """The site that signed the file, and whether it has joined by it."""
    message = signed.message
    if message.coordinator != sites.signer(tx).key:
        raise Conflict(
            "This return file is for another coordinator. Import it at the one that invited the site."
        )
    site = sites.find(tx, message.site)
    joins = not (site.by_file and site.token_digest == signed.key)
    if joins:
        _enrol(tx, site, signed)
    elif site.file_taken_at and message.made_at.timestamp() < site.file_taken_at:
        raise Conflict(
            f"This return file is stale: a later one from {site.name} was imported on "
            f"{moment(site.last_seen or tx.now):%d %B %Y}, and replaces it. Nothing more is needed."
        )
    return site, joins


def _enrol(tx: Transaction, site: SiteRow, signed: SignedFile[ReturnFile]) -> None:
    _check_not_revoked(tx, site)
    invitation = tx.get(InvitationRow, site.id)
    if not (invitation and is_endorsed(signed.key, signed.message.endorsement, by=invitation.digest)):
        raise Conflict(
            f"This return file is not signed by {site.name}'s key, nor under its latest invitation. "
            "Ask the site to join with that invitation, and to export again."
        )
    try:
        sites.join(tx, Caller("invited", site.name, site.id, invitation.digest), signed.key, by_file=True)
    except Refusal as refusal:
        # The fault is the file's, and not that of the person who brought it.
        raise Conflict(str(refusal)) from None


def _check_not_revoked(tx: Transaction, site: SiteRow) -> None:
    if site.state == "revoked" and not tx.get(InvitationRow, site.id):
        raise Conflict(f"{site.name} was revoked. To let it back in, invite it again with `--offline`.")


def _refusal(call: Callable[[], None]) -> str:
    """One task's refusal must not hold up another's release, or a withdrawal."""
    try:
        call()
    except BadInput as refusal:
        return str(refusal)
    return ""


def _receive(database: Database, agent: Caller, item: ReleaseItem, release: bytes) -> None:
    try:
        tasks.receive(database, agent, item.task, item.digest, release)
    except Conflict as refusal:
        with database.write() as tx:
            if tasks.predecessor(tx.get_one(TaskRow, item.task), Release.model_validate_json(release)):
                tx.merge(RefusedReleaseRow(task_id=item.task, digest=item.digest, reason=str(refusal)))
        raise
    except Refusal:
        raise
    except BadInput:
        # What an agent reports when its release is invalid. The site learns of it from its next study file.
        with suppress(Refusal):
            tasks.report(database, agent, item.task, Status(state=State.FAILED, code=Code.RELEASE_REJECTED))
        raise
