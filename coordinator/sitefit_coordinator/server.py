"""Runs a coordinator under uvicorn."""

import asyncio
import gc
import os
import socket
from importlib import import_module
from pathlib import Path

from sitefit.cli.output import tell
from sitefit.files import write_atomically
from sitefit.results.export import to_json
from sitefit.results.schema import Results
from sitefit.web import Server, listen, url_of
from sitefit_coordinator.app import create_app
from sitefit_coordinator.coordinator import ADMIN_TOKEN_FILE, OPERATOR, Coordinator, open_database
from sitefit_coordinator.dashboard.oidc import Provider
from sitefit_coordinator.dashboard.templating import templates
from sitefit_coordinator.serving.authority import CertificateAuthority
from sitefit_coordinator.serving.exposure import BehindProxy, NetworkOptions
from sitefit_coordinator.serving.tls import OperatorsCertificate, OwnCertificate

SHUTDOWN_SECONDS = 10
FAREWELL_SECONDS = 1
AUTHORITY_FILE = "authority.pem"
_RESULTS_PAGE = (
    *("results", "answer", "waiting", "study", "base", "parts"),
    *("sitefit/layout", "sitefit/macros", "sitefit/forms"),
)


class _Server(Server):
    def __init__(self, coordinator: Coordinator, exposure: NetworkOptions, greeting: str) -> None:
        app = create_app(coordinator, Provider.from_environment(os.environ))
        # Routes then match whether or not a proxy has taken the prefix off.
        app.root_path = exposure.prefix
        super().__init__(
            BehindProxy(app, exposure.proxies) if exposure.proxies else app,
            coordinator.certificate.listening_context() if coordinator.certificate else None,
            log_config=None,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        self._coordinator, self._greeting = coordinator, greeting

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # What has been imported lives for good, and need not lengthen every later collection.
        gc.freeze()
        # A command collects seldom and at length, which here would stall an unlucky request.
        gc.set_threshold(1000)
        tell(self._greeting)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._coordinator.changes.close()
        hanging_up = asyncio.create_task(self._hang_up())
        await super().shutdown(sockets)
        hanging_up.cancel()
        self._coordinator.database.close()

    async def _hang_up(self) -> None:
        """Closing TLS waits for the other end's farewell, which an idle client never sends."""
        while self.server_state.tasks:
            await asyncio.sleep(0.1)
        await asyncio.sleep(FAREWELL_SECONDS)
        for connection in list(self.server_state.connections):
            connection.transport.abort()


def load_ahead() -> None:
    """What the first reader of a study would wait for. It takes as long to load as results take to derive."""
    import_module("scipy.special")
    to_json(Results())
    for name in _RESULTS_PAGE:
        templates().get_template(f"{name}.html")


def serve(home: Path, exposure: NetworkOptions, *, port: int, database: str | None) -> None:
    # The port comes first, so that a busy one leaves nothing behind.
    with listen(exposure.host, port) as listener:
        coordinator = _open(home, exposure, database)
        url = url_of(listener, exposure.host, tls=exposure.serves_tls)
        greeting = f"The coordinator is listening at {url}."
        if (home / ADMIN_TOKEN_FILE).exists():
            greeting += f" The admin's token is in {home / ADMIN_TOKEN_FILE}."
        if coordinator.authority:
            greeting += (
                f"\nIts own authority is in {home / AUTHORITY_FILE}. People sign in with "
                f"`sitefit login URL --authority {coordinator.authority}`."
            )
        _Server(coordinator, exposure, greeting).run([listener])


def _open(home: Path, exposure: NetworkOptions, database: str | None) -> Coordinator:
    public_url = exposure.public_url and exposure.public_url.rstrip("/")
    if exposure.certificate and exposure.key:
        given = OperatorsCertificate(exposure.certificate, exposure.key)
        return Coordinator(open_database(home, database), public_url, certificate=given)
    store = open_database(home, database)
    if not exposure.serves_tls:
        return Coordinator(store, public_url)
    with store.write() as tx:
        authority = CertificateAuthority.establish(tx, OPERATOR.actor)
    write_atomically(home / AUTHORITY_FILE, authority.pem)
    own = OwnCertificate(authority, exposure.names, home)
    return Coordinator(store, public_url, authority.fingerprint, own)
