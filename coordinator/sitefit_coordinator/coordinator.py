"""The parts of one coordinator process, and its home. All shared state is in the database."""

from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import delete, select

from sitefit.errors import BadInput, SitefitError
from sitefit.files import write_atomically
from sitefit_coordinator.identity import tokens, users
from sitefit_coordinator.identity.access import ANONYMOUS, Caller, identify_person
from sitefit_coordinator.serving.long_polls import ChangeWatcher
from sitefit_coordinator.serving.metrics import PrometheusMetrics
from sitefit_coordinator.serving.render_pool import RenderPool
from sitefit_coordinator.serving.tls import ServerCertificate
from sitefit_coordinator.store.database import Database, Transaction, database_url
from sitefit_coordinator.store.tables import SecretRow, UserRow
from sitefit_coordinator.store.upgrade import upgrade

ADMIN_TOKEN_FILE = "admin-token"
OPERATOR = Caller("admin", "the operator")


@dataclass
class Coordinator:
    """What every request of one process shares.

    `public_url` is how others reach it, and `authority` the fingerprint of its own TLS authority.
    """

    database: Database
    public_url: str | None = None
    authority: str | None = None
    certificate: ServerCertificate | None = None
    render_pool: RenderPool = field(default_factory=RenderPool)
    changes: ChangeWatcher = field(init=False)
    metrics: PrometheusMetrics = field(init=False)

    def __post_init__(self) -> None:
        self.changes = ChangeWatcher(self.database)
        self.metrics = PrometheusMetrics(self.database, self.changes, self.certificate)


def open_database(home: Path, given_url: str | None = None) -> Database:
    """Open and migrate the database. If it has no user, make the admin and write its token into `home`."""
    url = database_url(home, given_url)
    make_home(home)
    database = Database(url)
    upgrade(database)
    with database.write() as tx:
        if tx.scalar(select(UserRow.id).limit(1)) is None:
            write_admin_token(tx, home)
    return database


def make_home(home: Path) -> None:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SitefitError(
            f"Cannot make the folder {home}: {error.strerror}. Choose another --home."
        ) from None


def write_admin_token(tx: Transaction, home: Path) -> None:
    """The file is written before the commit, so a crash between the two leaves no admin without a token."""
    admin = users.lookup(tx, "admin") or users.add(tx, OPERATOR, "admin", "admin")
    admin.role, admin.disabled = "admin", False
    tx.execute(delete(SecretRow).where(SecretRow.user_id == admin.id, SecretRow.label == ADMIN_TOKEN_FILE))
    _mint_admin_token(tx, admin, home)


def ensure_admin_token(tx: Transaction, home: Path) -> None:
    """Give a restored home a token, unless it has one that works. A backup holds only a digest."""
    file = home / ADMIN_TOKEN_FILE
    if file.exists() and identify_person(tx, file.read_text().strip(), "token") is not ANONYMOUS:
        return
    if file.exists():
        raise BadInput(
            f"{file} holds a token that the backup does not know, and a restore never overwrites. "
            "Give a new --home, or move that file away."
        )
    if (admin := users.lookup(tx, "admin")) and not admin.disabled:
        _mint_admin_token(tx, admin, home)


def _mint_admin_token(tx: Transaction, admin: UserRow, home: Path) -> None:
    _, secret = tokens.mint(tx, OPERATOR.actor, admin, "token", ADMIN_TOKEN_FILE, None)
    write_atomically(home / ADMIN_TOKEN_FILE, f"{secret}\n".encode())
