"""People's API tokens, sessions and sign-in links: random, shown once, and stored as digests."""

import secrets
import shlex

from sqlalchemy import ColumnElement, delete, select

from sitefit.rest.people import IssuedToken, NewToken, Page, Token
from sitefit_coordinator.identity import users
from sitefit_coordinator.identity.access import Caller, is_live, secret_digest
from sitefit_coordinator.refusals import Conflict, Forbidden, NotFound
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import SecretKind, SecretRow, UserRow, as_message

DAY = 86400


def new_secret() -> str:
    """The prefix lets secret scanners find one, and keeps a command from reading it as an option."""
    return f"sitefit_{secrets.token_urlsafe(32)}"


def mint(
    tx: Transaction, actor: str, user: UserRow, kind: SecretKind, label: str, seconds: float | None
) -> tuple[SecretRow, str]:
    if user.disabled:
        raise Conflict(
            f'"{user.name}" is disabled. Run `sitefit user enable {shlex.quote(user.name)}` first.'
        )
    tx.execute(delete(SecretRow).where(SecretRow.user_id == user.id, ~is_live(tx.now)))
    secret = new_secret()
    expires_at = None if seconds is None else tx.now + seconds
    row = SecretRow(
        user=user,
        kind=kind,
        digest=secret_digest(secret),
        label=label,
        created_at=tx.now,
        expires_at=expires_at,
    )
    tx.add(row)
    tx.flush()
    tx.record(actor, f"{kind}.issue", user.name, row.id)
    return row, secret


def describe(row: SecretRow) -> Token:
    return as_message(Token, row, user=row.user.name)


def issued(row: SecretRow, secret: str) -> IssuedToken:
    return IssuedToken(**dict(describe(row)), secret=secret)


def owner(tx: Transaction, caller: Caller, name: str | None) -> UserRow:
    """People act for themselves, and an admin for anyone."""
    if name and name.lower() != caller.name and caller.role != "admin":
        raise Forbidden("Only an admin may do this for another person. Leave out the user's name.")
    return users.find(tx, name or caller.name)


def create(tx: Transaction, caller: Caller, request: NewToken) -> IssuedToken:
    seconds = request.days and request.days * DAY
    return issued(*mint(tx, caller.actor, owner(tx, caller, request.user), "token", request.label, seconds))


def listing(tx: Transaction, caller: Caller, limit: int, offset: int) -> Page[Token]:
    query = select(SecretRow).where(*_managed_by(tx, caller)).order_by(SecretRow.created_at, SecretRow.id)
    return tx.page(query, describe, limit, offset)


def revoke(tx: Transaction, caller: Caller, token_id: str) -> SecretRow:
    row = tx.scalar(select(SecretRow).where(SecretRow.id == token_id, *_managed_by(tx, caller)))
    if row is None:
        raise NotFound(f"You have no token {token_id}. `sitefit token list` shows yours.")
    tx.delete(row)
    tx.record(caller.actor, f"{row.kind}.revoke", row.user.name, row.id)
    return row


def current(tx: Transaction, caller: Caller) -> str | None:
    """The id of the token or the session with which the caller signed in."""
    return tx.scalar(select(SecretRow.id).where(SecretRow.digest == caller.secret))


def revoke_current(tx: Transaction, caller: Caller) -> None:
    if token_id := current(tx, caller):
        revoke(tx, caller, token_id)


def rotate(tx: Transaction, caller: Caller, token_id: str) -> IssuedToken:
    """Replace a token by one with the same label and length of life."""
    old = revoke(tx, caller, token_id)
    if old.kind != "token":
        raise Conflict("This is a browser's session, which cannot be rotated. Revoke it instead.")
    seconds = old.expires_at and old.expires_at - old.created_at
    return issued(*mint(tx, caller.actor, old.user, "token", old.label, seconds))


def _managed_by(tx: Transaction, caller: Caller) -> list[ColumnElement[bool]]:
    own = [] if caller.role == "admin" else [SecretRow.user_id == caller.id]
    return [SecretRow.kind != "link", is_live(tx.now), *own]
