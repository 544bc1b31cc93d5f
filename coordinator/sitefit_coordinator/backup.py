"""Backups: every table at one moment, in a zip file that SQLite and PostgreSQL can both be restored from.

Tables are read as the database has them, and not as this version declares them. So a backup can be taken
before an upgrade, and is restored in its own format and then migrated.
"""

import base64
import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import BaseModel
from sqlalchemy import Connection, LargeBinary, MetaData, Table, delete, func, inspect, select
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from sitefit.errors import BadInput, SitefitError
from sitefit.files import whole_file
from sitefit.progress import counted, stage
from sitefit.version import __version__
from sitefit.zips import DAMAGE, check_expansion, read_entry
from sitefit_coordinator.coordinator import OPERATOR, ensure_admin_token, make_home
from sitefit_coordinator.store import upgrade
from sitefit_coordinator.store.database import Database, Transaction, database_url
from sitefit_coordinator.store.tables import SecretRow, moment

FORMAT = 1
_MANIFEST = "manifest.json"
# Few, since a row may hold a model file.
_ROWS_AT_ONCE = 50


class BackupManifest(BaseModel):
    """A backup's list of contents. `format` is this file's layout, and `revision` the database's."""

    format: int
    revision: str
    version: str
    made_at: datetime
    rows: dict[str, int]

    @property
    def contents(self) -> str:
        nouns = {"sites": "site", "models": "model", "studies": "study", "releases": "release"}
        return ", ".join(
            f"{self.rows[table]:,} {one if self.rows[table] == 1 else table}" for table, one in nouns.items()
        )


@stage("Backing up", "tables")
def back_up(home: Path, given_url: str | None, out: Path) -> BackupManifest:
    """Write `out` whole or not at all. The coordinator may be serving, and is not delayed."""
    if out.exists():
        raise BadInput(f"{out} exists, and a backup never replaces a file. Give another --out.")
    database = Database(database_url(home, given_url))
    absent = BadInput(f"{database.url} holds no coordinator. Check --home, or give --database.")
    if database.file and not database.file.exists():
        raise absent
    with closing(database), _explained(database, out), database.read() as tx:
        if (revision := upgrade.revision_of(tx)) is None:
            raise absent
        with whole_file(out) as draft, ZipFile(draft, "w", ZIP_DEFLATED) as archive:
            connection, made_at = tx.connection(), moment(tx.now)
            rows = {table.name: _dump(connection, table, archive) for table in counted(_tables(connection))}
            manifest = BackupManifest(
                format=FORMAT, revision=revision, version=__version__, made_at=made_at, rows=rows
            )
            archive.writestr(_MANIFEST, manifest.model_dump_json(indent=2))
    return manifest


@stage("Restoring", "tables")
def restore(file: Path, home: Path, given_url: str | None) -> BackupManifest:
    """Fill an empty database in one transaction."""
    database = Database(database_url(home, given_url))
    with closing(database), _opened(file) as archive:
        manifest = _manifest(archive, file)
        make_home(home)
        with (
            _explained(database, home),
            _removed_on_failure(database),
            upgrade.first_use(database),
            database.write() as tx,
        ):
            _check_empty(tx, database)
            with _refused_if_damaged(file):
                _fill(tx, archive, manifest)
            # A session that was closed, or a link that was spent, since the backup must not come back.
            tx.execute(delete(SecretRow).where(SecretRow.kind != "token"))
            tx.record(OPERATOR.actor, "backup.restore", "coordinator", manifest.made_at.isoformat())
            ensure_admin_token(tx, home)
    return manifest


def _tables(connection: Connection) -> list[Table]:
    """Each table after those that it refers to."""
    found = MetaData()
    found.reflect(connection)
    return [table for table in found.sorted_tables if table.name != "alembic_version"]


def _binary_columns(table: Table) -> list[str]:
    return [column.name for column in table.columns if isinstance(column.type, LargeBinary)]


def _dump(connection: Connection, table: Table, archive: ZipFile) -> int:
    # A study comes after the one that developed its models, which itself refers to none.
    refers = [key.parent.is_not(None) for key in table.foreign_keys if key.column.table is table]
    query = select(table).order_by(*refers, *table.primary_key).execution_options(yield_per=_ROWS_AT_ONCE)
    count, binary = 0, _binary_columns(table)
    with archive.open(f"{table.name}.jsonl", "w", force_zip64=True) as lines:
        for row in connection.execute(query).mappings():
            encoded = {name: base64.b64encode(row[name]).decode() for name in binary if row[name] is not None}
            lines.write(json.dumps({**row, **encoded}).encode() + b"\n")
            count += 1
    return count


def _rows(archive: ZipFile, table: Table) -> Iterator[dict[str, Any]]:
    binary = _binary_columns(table)
    with archive.open(f"{table.name}.jsonl") as lines:
        for row in map(json.loads, lines):
            yield row | {name: base64.b64decode(row[name]) for name in binary if row[name] is not None}


def _fill(tx: Transaction, archive: ZipFile, manifest: BackupManifest) -> None:
    upgrade.migrate(tx, manifest.revision)
    connection = tx.connection()
    for table in counted(_tables(connection)):
        rows = _rows(archive, table)
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            connection.execute(table.insert(), batch)
        if connection.scalar(select(func.count()).select_from(table)) != manifest.rows[table.name]:
            raise ValueError(table.name)
        if connection.dialect.name == "postgresql" and (counter := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, counter.name)
            connection.execute(select(func.setval(sequence, func.max(counter))))
    upgrade.migrate(tx, "head")


def _check_empty(tx: Transaction, database: Database) -> None:
    if inspect(tx.connection()).get_table_names():
        raise BadInput(
            f"{database.file or database.url} is not empty, and a restore never overwrites. "
            + ("Give a new --home, or move this one away." if database.file else "Create a new database.")
        )


def _manifest(archive: ZipFile, file: Path) -> BackupManifest:
    """Check the whole file before anything is written."""
    check_expansion(archive, size=file.stat().st_size, source=str(file))
    with _refused_if_damaged(file):
        if archive.testzip():
            raise BadZipFile
        manifest = BackupManifest.model_validate_json(read_entry(archive, _MANIFEST))
    if manifest.format > FORMAT or manifest.revision not in upgrade.known_revisions():
        raise BadInput(
            f"{file} was made by sitefit {manifest.version}, in a format newer than {__version__} knows. "
            "Upgrade sitefit."
        )
    return manifest


def _opened(file: Path) -> ZipFile:
    if not (file.is_file() and os.access(file, os.R_OK)):
        raise BadInput(f"{file} is not a file that you may read. Check the path.")
    with _refused_if_damaged(file):
        return ZipFile(file)


@contextmanager
def _refused_if_damaged(file: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, OSError, TypeError, IntegrityError, DataError):
        raise BadInput(
            f"{file} is damaged, or is not a coordinator's backup. Nothing was restored. Try another copy."
        ) from None


@contextmanager
def _explained(database: Database, destination: Path) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        raise upgrade.unusable(database, error) from None
    except OSError as error:
        raise SitefitError(
            f"Cannot write {destination}: {error.strerror}. Check that its folder is writable and has room."
        ) from None


@contextmanager
def _removed_on_failure(database: Database) -> Iterator[None]:
    made = database.file if database.file and not database.file.exists() else None
    try:
        yield
    except BaseException:
        database.close()
        if made:
            made.unlink(missing_ok=True)
        raise
