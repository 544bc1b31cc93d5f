"""Brings a database to this version's format."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from sitefit.errors import SitefitError
from sitefit_coordinator.store.database import Database


def upgrade(database: Database) -> None:
    """Migrate in one transaction. Of replicas that start together, one migrates and the others wait."""
    config = Config()
    config.set_main_option("script_location", "sitefit_coordinator.store:migrations")
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    try:
        with _first_use(database), database.write() as tx:
            current = MigrationContext.configure(tx.connection()).get_current_revision()
            if current is not None and current not in known:
                raise SitefitError(
                    f"The database {database.url} has format {current}, from a newer sitefit. "
                    "Upgrade sitefit, or restore a backup made by this version."
                )
            config.attributes["connection"] = tx.connection()
            command.upgrade(config, "head")
    except (DBAPIError, OSError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise SitefitError(
            f"Cannot open the database {database.url}: {cause}. Check --database, and that it is running."
        ) from None


def _first_use(database: Database) -> AbstractContextManager[object]:
    """SQLite does not wait for another process that is switching a new file to WAL."""
    if not database.is_sqlite:
        return nullcontext()
    file = Path(str(database.url.database))
    file.touch(mode=0o600)
    return FileLock(f"{file}.lock", mode=0o600)
