"""The socket on which a server listens, and its address."""

import errno
import socket

from sitefit.errors import BadInput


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
