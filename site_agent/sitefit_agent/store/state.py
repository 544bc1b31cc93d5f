"""The agent's state: one SQLite file, shared by the supervisor, its worker, the commands and the console."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sitefit.errors import BadInput, SitefitError

BUSY_SECONDS = 60
# An entry that was damaged has no study.
STUDY_OF_ENTRY = "CASE WHEN json_valid(entry) THEN json_extract(entry, '$.study') END"

# The format version is the number of these that have run. Add a step to change the format; never edit one.
MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
        """CREATE TABLE tasks (
            id TEXT PRIMARY KEY, study TEXT NOT NULL, revision INTEGER NOT NULL, reason TEXT NOT NULL,
            plan BLOB, status TEXT NOT NULL, reported TEXT, cause TEXT NOT NULL DEFAULT '',
            starts INTEGER NOT NULL DEFAULT 0, standing_logged INTEGER NOT NULL DEFAULT 0,
            adapting TEXT NOT NULL DEFAULT '')""",
        "CREATE TABLE decisions (study TEXT NOT NULL, decision BLOB NOT NULL)",
        "CREATE INDEX decisions_by_study ON decisions (study)",
        "CREATE TABLE models (digest TEXT PRIMARY KEY, content BLOB NOT NULL)",
        "CREATE TABLE ledger (number INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, entry BLOB NOT NULL)",
        """CREATE TABLE holds (
            task TEXT NOT NULL REFERENCES tasks, period TEXT NOT NULL, codes TEXT NOT NULL,
            ledger_size INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (task, period))""",
        """CREATE TABLE held_entries (
            task TEXT NOT NULL, period TEXT NOT NULL, key TEXT NOT NULL, entry BLOB NOT NULL,
            FOREIGN KEY (task, period) REFERENCES holds ON DELETE CASCADE)""",
        """CREATE TABLE outbox (
            task TEXT NOT NULL REFERENCES tasks, period TEXT NOT NULL, digest TEXT NOT NULL,
            acknowledged INTEGER NOT NULL DEFAULT 0, receipt TEXT, content BLOB NOT NULL,
            PRIMARY KEY (task, period))""",
        """CREATE TABLE results (
            task TEXT NOT NULL REFERENCES tasks, period TEXT NOT NULL, content BLOB NOT NULL,
            PRIMARY KEY (task, period))""",
        """CREATE TABLE adapted_models (
            study TEXT NOT NULL, model TEXT NOT NULL, method TEXT NOT NULL, content BLOB NOT NULL,
            PRIMARY KEY (study, model))""",
        "CREATE TABLE audit (number INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL)",
    ),
    (
        "ALTER TABLE tasks ADD COLUMN lost INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE holds ADD COLUMN clashes TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE outbox ADD COLUMN refusal TEXT",
    ),
    (f"CREATE INDEX IF NOT EXISTS audit_by_study ON audit ({STUDY_OF_ENTRY})",),
)

# What each table holds, as the governance pack tells it.
TABLES = {
    "settings": "The site's name, its token, and the secret that keys its splits, ledger and audit seal. "
    "Each extract's last row counts, and how far its dates reach.",
    "tasks": "Each study's plan and state, and the cause of a failure, which may quote a few cells.",
    "decisions": "Approvals, refusals and withdrawals, with names and reasons.",
    "models": "The model files of open studies.",
    "ledger": "Keyed hashes of the identifiers and cells behind each release. The key is in the same file, "
    "so guard it like the extract.",
    "holds": "Releases that wait for a sign-off.",
    "held_entries": "What those releases would add to the ledger.",
    "outbox": "Every release, byte for byte, with its receipt.",
    "results": "Exact results and curves, which are not rounded.",
    "adapted_models": "Models with this site's medians, thresholds and updates.",
    "audit": "The audit log. For a confirmed mapping, its headings and codes.",
}


class StateUnavailable(SitefitError):
    """The disk is full or away, or the file is locked. It may pass, and nothing was half-written."""


class AgentState:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._translated():
            # SQLite gives its journal the permissions of this file.
            if not path.exists():
                path.touch(mode=0o600)
            self._connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
        self._connection.row_factory = sqlite3.Row
        self.run("PRAGMA journal_mode = WAL")
        self.run("PRAGMA synchronous = FULL")
        self.run("PRAGMA foreign_keys = ON")
        if self._format() != len(MIGRATIONS):
            self._migrate()

    def close(self) -> None:
        self._connection.close()

    def run(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._translated():
            return self._connection.execute(statement, values).fetchall()

    def value(self, statement: str, *values: object) -> Any:
        """The first cell of the first row, or None."""
        rows = self.run(statement, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, with no other writer meanwhile. An inner transaction joins the outer one."""
        if self._connection.in_transaction:
            yield
            return
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.run("ROLLBACK")

    def setting(self, name: str) -> str:
        return self.value("SELECT value FROM settings WHERE name = ?", name) or ""

    def set(self, **settings: str) -> None:
        with self.transaction():
            for name, value in settings.items():
                self.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def version(self) -> int:
        """Changes whenever another process commits, and costs microseconds to read."""
        return self.value("PRAGMA data_version")

    def _format(self) -> int:
        return self.value("PRAGMA user_version")

    def _migrate(self) -> None:
        with self.transaction():
            if (found := self._format()) > len(MIGRATIONS):
                raise BadInput(
                    f"{self.path} has format {found}, and this version of sitefit knows up to "
                    f"{len(MIGRATIONS)}. Upgrade sitefit."
                )
            for step in MIGRATIONS[found:]:
                for statement in step:
                    self.run(statement)
            self.run(f"PRAGMA user_version = {len(MIGRATIONS)}")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StateUnavailable(
                f"Cannot use {self.path}: {error}. Check that its disk has room, and that you own the file."
            ) from None
        except sqlite3.DatabaseError as error:
            raise SitefitError(
                f"{self.path} is damaged: {error}. Restore its folder from a backup."
            ) from None
