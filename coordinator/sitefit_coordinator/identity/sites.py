"""Sites: invited once, known by a token that only they hold, and revocable."""

import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from sqlalchemy import delete, select
from sqlalchemy.orm import selectinload

from sitefit.errors import BadInput
from sitefit.protocol.signing import Signer
from sitefit.protocol.task import MAX_POLL_SECONDS, Invitation
from sitefit.rest.people import Page
from sitefit.rest.registry import IssuedInvitation, NewInvitation, SiteSummary
from sitefit_coordinator.identity.access import ANONYMOUS, Caller, Rule, authorise, secret_digest
from sitefit_coordinator.identity.tokens import DAY, new_secret
from sitefit_coordinator.refusals import Conflict, NotFound, Unauthenticated
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import InvitationRow, SettingRow, SiteRow, as_message, moment
from sitefit_coordinator.store.topics import site_topic

# `last_seen` is written no more often than this, so that a busy agent's polls are only reads.
SEEN_EVERY_SECONDS = 20
OFFLINE_AFTER_SECONDS = MAX_POLL_SECONDS + 2 * SEEN_EVERY_SECONDS
INVITATION_DAYS, BY_FILE_INVITATION_DAYS = 7, 30


def is_online(site: SiteRow, now: float) -> bool:
    is_calling = not site.hung_up and unseen_for(site, now) < OFFLINE_AFTER_SECONDS
    return site.state == "active" and not site.by_file and is_calling


def unseen_for(site: SiteRow, now: float) -> float:
    """A time in the future, left by a clock that has been put back, is no sign of life."""
    return abs(now - (site.last_seen or 0))


def describe(tx: Transaction, site: SiteRow) -> SiteSummary:
    unused = site.invitation if site.invitation and not site.invitation.redeemed_for else None
    return as_message(
        SiteSummary,
        site,
        online=is_online(site, tx.now),
        invited_until=moment(unused.expires_at) if unused else None,
        invitation_expired=bool(unused and unused.expires_at <= tx.now),
    )


def listing(tx: Transaction, limit: int, offset: int) -> Page[SiteSummary]:
    query = select(SiteRow).options(selectinload(SiteRow.invitation)).order_by(SiteRow.key)
    return tx.page(query, lambda site: describe(tx, site), limit, offset)


def active(tx: Transaction) -> list[SiteRow]:
    return sorted(tx.scalars(select(SiteRow).where(SiteRow.state == "active")), key=lambda site: site.key)


def find_all(tx: Transaction, names: Sequence[str]) -> list[SiteRow]:
    keys = list(dict.fromkeys(map(_key, names)))
    found = {site.key: site for site in tx.scalars(select(SiteRow).where(SiteRow.key.in_(keys)))}
    if unknown := next((key for key in keys if key not in found), None):
        known = {name.casefold(): name for name in tx.scalars(select(SiteRow.name))}
        close = get_close_matches(unknown.casefold(), known, n=1)
        hint = f'Did you mean "{known[close[0]]}"?' if close else "Invite it with `sitefit site invite`."
        raise NotFound(f'There is no site named "{unknown}". {hint}')
    return [found[key] for key in keys]


def find(tx: Transaction, name: str) -> SiteRow:
    return find_all(tx, [name])[0]


def lookup(tx: Transaction, name: str) -> SiteRow | None:
    """The name may be anything that was typed, and PostgreSQL refuses to compare a NUL."""
    is_possible = name.strip() and "\0" not in name
    return tx.scalar(select(SiteRow).where(SiteRow.key == _key(name))) if is_possible else None


def calling(tx: Transaction, caller: Caller) -> SiteRow:
    """The caller's site, checked again because a long poll can outlive a token."""
    site = tx.get_one(SiteRow, caller.id)
    authorise(tx, caller if site.token_digest == caller.secret else ANONYMOUS, Rule.SITE)
    return site


def invite(
    tx: Transaction, caller: Caller, request: NewInvitation, url: str, authority: str | None = None
) -> IssuedInvitation:
    """Invite a site, or invite it again. An earlier invitation stops working."""
    key = _key(request.site)
    site = lookup(tx, key)
    if site is None:
        _refuse_twin(tx, key)
        site = SiteRow(name=request.site.strip(), key=key, state="invited")
        tx.add(site)
        tx.flush()
    days = request.days or (BY_FILE_INVITATION_DAYS if request.offline else INVITATION_DAYS)
    secret, expires_at = new_secret(), tx.now + days * DAY
    if request.offline:
        digest = Signer(secret).key
        invitation = Invitation(url=url, site=site.name, secret=secret, signer=signer(tx).key)
    else:
        digest = secret_digest(secret)
        invitation = Invitation(url=url, site=site.name, secret=secret, authority=authority)
    if site.state != "active":
        site.state, site.by_file = "invited", request.offline
    tx.merge(InvitationRow(site_id=site.id, digest=digest, expires_at=expires_at, redeemed_for=None))
    tx.record(caller.actor, "site.invite", site.name)
    return IssuedInvitation(
        site=site.name,
        invitation=invitation.encode(),
        expires_at=moment(expires_at),
        replaces_agent=site.state == "active",
    )


def signer(tx: Transaction) -> Signer:
    """What signs study files. Its secret is in the database, so replicas and backups share it."""
    if (setting := tx.get(SettingRow, "signing_secret")) is None:
        tx.add(setting := SettingRow(name="signing_secret", value=new_secret()))
    return Signer(setting.value)


def join(tx: Transaction, caller: Caller, token_digest: str, *, by_file: bool = False) -> None:
    invitation = tx.scalar(select(InvitationRow).where(InvitationRow.digest == caller.secret))
    if invitation and invitation.redeemed_for == token_digest:
        return
    again = f'Ask the coordinator\'s admin to run `sitefit site invite` again for "{caller.name}".'
    if invitation is None or invitation.redeemed_for:
        raise Unauthenticated(f"This invitation has already been used, and each works once. {again}")
    if invitation.expires_at <= tx.now:
        raise Unauthenticated(f"This invitation expired on {moment(invitation.expires_at):%d %B %Y}. {again}")
    _accept_token(tx, invitation.site, token_digest)
    invitation.redeemed_for, invitation.site.state = token_digest, "active"
    invitation.site.by_file, invitation.site.file_taken_at = by_file, None
    tx.record(caller.actor, "site.join", caller.name)


def rotate_token(tx: Transaction, caller: Caller, token_digest: str) -> None:
    site = calling(tx, caller)
    if site.token_digest != token_digest:
        _accept_token(tx, site, token_digest)
        tx.record(caller.actor, "site.rotate", site.name)


def shut_out(tx: Transaction, caller: Caller, site: SiteRow) -> None:
    """Void the site's token and its invitation."""
    site.state, site.token_digest = "revoked", None
    tx.execute(delete(InvitationRow).where(InvitationRow.site_id == site.id))
    tx.topics.add(site_topic(site.id))
    tx.record(caller.actor, "site.revoke", site.name)


def _accept_token(tx: Transaction, site: SiteRow, digest: str) -> None:
    if tx.scalar(select(SiteRow.id).where(SiteRow.token_digest == digest, SiteRow.id != site.id)):
        raise Conflict("This token belongs to another site. Join from a new --home folder.")
    # Whichever agent has the new token is the site's only one.
    site.token_digest, site.holder = digest, None
    tx.topics.add(site_topic(site.id))


def _refuse_twin(tx: Transaction, key: str) -> None:
    for name in tx.scalars(select(SiteRow.key)):
        if name.casefold().split() == key.casefold().split():
            raise Conflict(
                f'There is already a site named "{name}". To invite it again, spell it so. '
                "Give another site a name that readers can tell from it."
            )


def _key(name: str) -> str:
    """Keyboards spell an accented letter in two ways, and no one can see which."""
    if not name.strip():
        raise BadInput("A site's name cannot be blank. Give the name that readers should see.")
    return unicodedata.normalize("NFC", name.strip())
