"""Runs the scoring service: where it listens, its token, and what it does between requests."""

import gc
import secrets
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sitefit.errors import BadInput
from sitefit.files import read_text, write_atomically
from sitefit.route import is_loopback
from sitefit.web import Server, listen, url_of
from sitefit_agent.scoring.app import create_app
from sitefit_agent.scoring.log import LogUnavailable
from sitefit_agent.scoring.openapi import CLINICAL_USE
from sitefit_agent.scoring.service import Service

TOKEN_FILE = "token"
SHORTEST_TOKEN = 20
WATCH_SECONDS, EXPIRE_SECONDS = 0.5, 3600

Tell = Callable[[str], None]


@dataclass(frozen=True)
class Address:
    """Where to listen. Patients' data cross a network only under TLS."""

    host: str
    port: int
    certificate: Path | None = None
    key: Path | None = None

    def tls(self) -> ssl.SSLContext | None:
        if not (self.certificate or self.key) and is_loopback(self.host):
            return None
        if not (self.certificate and self.key):
            raise BadInput(
                "Give both --tls-cert and --tls-key, from your hospital's certificate authority. Any --host "
                "other than loopback needs TLS."
            )
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            # With no password given, OpenSSL would stop to ask for one.
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError:
            raise BadInput(
                f"{self.certificate} and {self.key} cannot be read as a certificate and its key. Give both "
                "in PEM, and the key without a passphrase."
            ) from None
        return context


def serve(address: Address, open_service: Callable[[], Service], tell: Tell) -> None:
    """The address comes first, so that a busy port leaves nothing behind."""
    tls = address.tls()
    with listen(address.host, address.port) as listener, open_service() as service:
        token_file = service.log.path.with_name(TOKEN_FILE)
        app, stopped = create_app(service, _token(token_file)), threading.Event()
        # An unexpected fault's traceback could quote a patient, so the server logs none.
        server = Server(app, tls, log_level="critical", timeout_graceful_shutdown=5)
        gc.freeze()
        tell(
            f"Serving {_named(service)} at {url_of(listener, address.host, tls=bool(tls))}/v1/predict"
            f"{', in silent mode: it logs each risk and returns none' if service.silent else ''}.\n"
            f"The token is in {token_file}.\n"
            f"Predictions are logged in {service.log.path}, and kept for {service.log.keep_days:,} days.\n"
            + "\n".join((*service.loaded.scorer.model.cautions, CLINICAL_USE))
        )
        watcher = threading.Thread(target=_watch, args=(service, stopped, tell))
        watcher.start()
        try:
            server.run([listener])
        finally:
            stopped.set()
            watcher.join()


def _token(path: Path) -> str:
    """Kept from one start to the next, since the hospital's systems hold it."""
    if not path.exists():
        write_atomically(path, secrets.token_urlsafe().encode())
    token = read_text(path, limit=1 << 20).strip()
    if len(token) < SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise BadInput(
            f"{path} needs {SHORTEST_TOKEN} or more ASCII characters. Delete it to get a new token."
        )
    return token


def _watch(service: Service, stopped: threading.Event, tell: Tell) -> None:
    """Take up a new model, erase what has expired, and say when a fault begins or the log is back."""
    next_expiry, model_fault, log_fault = time.monotonic(), None, None
    while not stopped.wait(WATCH_SECONDS):
        if service.reload():
            tell(" ".join((f"Now serving {_named(service)}.", *service.loaded.scorer.model.cautions)))
        if service.model_fault and service.model_fault != model_fault:
            tell(f"{service.model_fault}\nStill serving {_named(service)}.")
        model_fault = service.model_fault
        try:
            if service.log_fault:
                service.log.check_writable()
                service.log_fault = None
            if time.monotonic() >= next_expiry:
                service.log.expire()
                next_expiry = time.monotonic() + EXPIRE_SECONDS
        except LogUnavailable as fault:
            service.log_fault = str(fault)
        if service.log_fault != log_fault:
            tell((log_fault := service.log_fault) or "The log can be written again.")


def _named(service: Service) -> str:
    model = service.loaded.scorer.model
    return f"{model.name} ({model.digest[:12]})"
