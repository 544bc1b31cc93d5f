"""Runs a coordinator under uvicorn."""

import errno
import gc
import os
import signal
import socket
from pathlib import Path

import uvicorn

from sitefit.cli.output import tell
from sitefit.client import checked_url, is_loopback
from sitefit.errors import BadInput
from sitefit_coordinator.app import create_app
from sitefit_coordinator.coordinator import ADMIN_TOKEN_FILE, Coordinator, open_database
from sitefit_coordinator.dashboard.oidc import Provider

# Longer than a load balancer's usual 60 s, so that it never reuses a connection just as we close it.
KEEP_ALIVE_SECONDS = 75
SHUTDOWN_SECONDS = 10


class _Server(uvicorn.Server):
    def __init__(self, coordinator: Coordinator, greeting: str) -> None:
        config = uvicorn.Config(
            create_app(coordinator, Provider.from_environment(os.environ)),
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        super().__init__(config)
        self._coordinator, self._greeting = coordinator, greeting

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # What has been imported lives for good, and need not lengthen every later collection.
        gc.freeze()
        tell(self._greeting)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._coordinator.changes.close()
        await super().shutdown(sockets)
        self._coordinator.database.close()


def serve(home: Path, *, host: str, port: int, database: str | None, public_url: str | None) -> None:
    if public_url:
        checked_url(public_url)
    # The port comes first, so that a busy one leaves nothing behind.
    with _listen(host, port) as listener:
        coordinator = Coordinator(open_database(home, database), public_url and public_url.rstrip("/"))
        address = f"[{host}]" if ":" in host else host
        greeting = f"The coordinator is listening at http://{address}:{listener.getsockname()[1]}."
        if (home / ADMIN_TOKEN_FILE).exists():
            greeting += f" The admin's token is in {home / ADMIN_TOKEN_FILE}."
        server = _Server(coordinator, greeting)
        # uvicorn raises the signal again once it has shut down, which would turn a clean stop into a failure.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, server.handle_exit)
        server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    if not is_loopback(host):
        raise BadInput(
            f"{host} is beyond this machine, where plain HTTP could be read. Use --host 127.0.0.1."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise BadInput(
                f"Port {port} is in use. Stop what holds it, or choose another with --port."
            ) from None
        cause = os.strerror(error.errno or 0)
        raise BadInput(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port."
        ) from None
    # Connections inherit this. Without it, each answer's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
