"""A proxy on loopback that serves replicas in turn, under a prefix that it strips."""

from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from threading import Thread

PREFIX = "/research/sitefit"


class Balancer(ThreadingHTTPServer):
    """`strays` gathers every address that was asked for outside the prefix."""

    def __init__(self, ports):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}"
        self.ports, self.strays = cycle(ports), []

    def __enter__(self):
        Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def forward(self):
        if not self.path.startswith(f"{PREFIX}/"):
            self.server.strays.append(self.path)
            self.send_error(404)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with (
            closing(HTTPConnection("127.0.0.1", next(self.server.ports))) as replica,
            suppress(ConnectionError),
        ):
            replica.request(self.command, self.path.removeprefix(PREFIX), body, dict(self.headers))
            reply = replica.getresponse()
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.read())

    do_GET = do_POST = do_PUT = forward

    def log_message(self, *_):
        pass
