"""What every server does alike: listen, run under uvicorn, limit a body and send a file."""

import errno
import signal
import socket
import ssl
from typing import Any
from urllib.parse import quote

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message

from sitefit.errors import BadInput

# Longer than a load balancer's usual 60 s, so that it never reuses a connection just as we close it.
KEEP_ALIVE_SECONDS = 75


class Server(uvicorn.Server):
    """Names no software, logs no address and believes no proxy. A signal stops it cleanly."""

    def __init__(self, app: ASGIApp, tls: ssl.SSLContext | None = None, **settings: Any) -> None:
        config = uvicorn.Config(
            app,
            ssl_context_factory=(lambda *_: tls) if tls else None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            **settings,
        )
        super().__init__(config)
        # uvicorn raises the signal again once it has shut down, which would turn a clean stop into a failure.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, self.handle_exit)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is in use. Stop what holds it, or choose another with --port."
        else:
            cause = str(error.strerror).partition(" (while")[0]  # Python repeats the address
            option = "--port" if error.errno == errno.EACCES else "--host"
            message = f"Cannot listen on {host}, port {port}: {cause}. Choose another {option}."
        raise BadInput(message) from None
    # Connections inherit this. Without it, each answer's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket, host: str, *, tls: bool) -> str:
    named = f"[{host}]" if ":" in host else host
    return f"{'https' if tls else 'http'}://{named}:{listener.getsockname()[1]}"


def limited(request: Request, limit: int, too_large: Exception) -> Request:
    """A body past the limit is refused as soon as that is known, whether or not it states its length."""
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise too_large
    size = 0

    async def receive() -> Message:
        nonlocal size
        message = await request.receive()
        if (size := size + len(message.get("body", b""))) > limit:
            raise too_large
        return message

    return Request(request.scope, receive)


def download(content: str | bytes, media_type: str, name: str) -> Response:
    """A file that a browser saves under this name. With no name, it is shown instead."""
    is_plain = name.isascii() and '"' not in name and "\\" not in name
    given = f'filename="{name}"' if is_plain else f"filename*=UTF-8''{quote(name, safe='')}"
    headers = {"Content-Disposition": f"attachment; {given}"} if name else {}
    return Response(content, headers=headers, media_type=media_type)
