"""Brings a database to this version's format."""

from contextlib import AbstractContextManager, nullcontext

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from sitefit.errors import SitefitError
from sitefit_coordinator.store.database import Database, Transaction


def upgrade(database: Database) -> None:
    """Migrate in one transaction. Of replicas that start together, one migrates and the others wait."""
    try:
        with first_use(database), database.write() as tx:
            if (current := revision_of(tx)) is not None and current not in known_revisions():
                raise SitefitError(
                    f"The database {database.url} has format {current}, from a newer sitefit. "
                    "Upgrade sitefit, or restore a backup made by this version."
                )
            migrate(tx, "head")
    except (DBAPIError, OSError) as error:
        raise unusable(database, error) from None


def migrate(tx: Transaction, revision: str) -> None:
    config = _config()
    config.attributes["connection"] = tx.connection()
    command.upgrade(config, revision)


def revision_of(tx: Transaction) -> str | None:
    return MigrationContext.configure(tx.connection()).get_current_revision()


def known_revisions() -> set[str]:
    return {script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()}


def unusable(database: Database, error: Exception) -> SitefitError:
    cause = str(getattr(error, "orig", error)).partition("\n")[0]
    return SitefitError(
        f"Cannot open the database {database.url}: {cause}. Check --database, and that it is running."
    )


def first_use(database: Database) -> AbstractContextManager[object]:
    """SQLite does not wait for another process that is switching a new file to WAL."""
    if database.file is None:
        return nullcontext()
    database.file.touch(mode=0o600)
    return FileLock(f"{database.file}.lock", mode=0o600)


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", "sitefit_coordinator.store:migrations")
    return config
