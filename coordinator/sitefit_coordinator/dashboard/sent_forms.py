"""Keeps the answers to forms in the database, so that a repeat can reach any replica."""

from dataclasses import dataclass

from sqlalchemy import delete, select

from sitefit.reporting.forms import KEPT_SECONDS
from sitefit_coordinator.store.database import Database
from sitefit_coordinator.store.tables import SentFormRow


@dataclass(frozen=True)
class StoredAnswers:
    database: Database

    def claim(self, name: str) -> bool:
        with self.database.write() as tx:
            tx.execute(delete(SentFormRow).where(SentFormRow.at <= tx.now - KEPT_SECONDS))
            if is_new := tx.get(SentFormRow, name) is None:
                tx.add(SentFormRow(name=name, at=tx.now, answer=b""))
            return is_new

    def get(self, name: str) -> bytes | None:
        with self.database.read() as tx:
            is_kept = SentFormRow.at > tx.now - KEPT_SECONDS
            return tx.scalar(select(SentFormRow.answer).where(SentFormRow.name == name, is_kept))

    def put(self, name: str, sealed: bytes | None) -> None:
        with self.database.write() as tx:
            tx.execute(delete(SentFormRow).where(SentFormRow.name == name))
            if sealed:
                tx.add(SentFormRow(name=name, at=tx.now, answer=sealed))
