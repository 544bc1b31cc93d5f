"""Reads the audit trail, which each change writes to in its own transaction."""

from functools import partial

from sqlalchemy import func, or_, select

from sitefit.rest.people import AuditEntry, Page
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import AuditRow, as_message

_LAST_NUMBER = select(func.max(AuditRow.number))


def last_number(tx: Transaction) -> int:
    return tx.scalar(_LAST_NUMBER) or 0


def search(tx: Transaction, limit: int, offset: int, words: str) -> Page[AuditEntry]:
    """Newest first, the entries that hold these words anywhere: a name can be the actor, or in the detail."""
    columns = AuditRow.actor, AuditRow.action, AuditRow.subject, AuditRow.detail
    query = select(AuditRow).where(or_(*(each.icontains(words, autoescape=True) for each in columns)))
    return tx.page(query.order_by(AuditRow.number.desc()), partial(as_message, AuditEntry), limit, offset)


def listing(tx: Transaction, limit: int, offset: int, subject: str | None = None) -> Page[AuditEntry]:
    """Oldest first, so that a new entry moves no page."""
    query = select(AuditRow).order_by(AuditRow.number)
    chosen = query.where(AuditRow.subject == subject) if subject else query
    return tx.page(chosen, partial(as_message, AuditEntry), limit, offset)
