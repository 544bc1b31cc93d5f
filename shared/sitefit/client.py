"""The one module that speaks HTTP: the connection, its errors in plain words, and a site's calls."""

import ipaddress
import ssl
import sys
from collections.abc import Mapping
from typing import Any, Self, TypeVar

import truststore
from pydantic import BaseModel, ValidationError

from sitefit.errors import BadInput, SitefitError
from sitefit.protocol.base import Closed, digest_of
from sitefit.protocol.codes import Code
from sitefit.protocol.problem import PROBLEM_JSON, Problem
from sitefit.protocol.task import Credential, Inbox, Lease, LeaseRequest, Poll, Receipt, Status

# httpx would import its own command line, and with it rich, click and pygments: 10 MiB of an idle agent and
# much of a command's start. It does without when that import fails, as an entry of None makes it.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
import httpx  # noqa: E402

CONNECT_SECONDS = 10
ANSWER_SECONDS = 60
MAX_ANSWER_BYTES = 1 << 30
MAX_SITE_ANSWER_BYTES = 64 << 20

Answer = TypeVar("Answer", bound=BaseModel)


class Unreachable(SitefitError):
    """The coordinator gave no answer of its own, so the same call may succeed later."""


class Rejected(BadInput):
    """The coordinator understood the call and refused it. Repeating it will not help."""

    def __init__(self, message: str, *, status: int) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def checked_url(url: str) -> httpx.URL:
    """An address that a secret may be sent to."""
    try:
        address = httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError):
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.raw_host:
        raise BadInput(f"{url!r} is not a web address. Give it in full, such as https://sitefit.example.org.")
    if address.scheme == "http" and not is_loopback(address.raw_host.decode()):
        raise BadInput(f"{url} is plain HTTP beyond this machine, which others could read. Use https.")
    return address


def _open(address: httpx.URL, verify: ssl.SSLContext | None) -> httpx.Client:
    return httpx.Client(
        base_url=address,
        verify=verify or truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        # Plain HTTP stays on this machine, so it must never be handed to a proxy.
        trust_env=address.scheme == "https",
        # A compressed answer could grow past any limit in one step.
        headers={"Accept-Encoding": "identity"},
    )


class Connection:
    """Calls to one coordinator with one bearer token. Threads may share it."""

    answer_limit = MAX_ANSWER_BYTES

    def __init__(self, url: str, token: str = "", *, verify: ssl.SSLContext | None = None) -> None:
        self.url = url.rstrip("/")
        self.token = token.strip()
        if not (self.token.isascii() and self.token.isprintable()):
            raise BadInput("The token holds characters that no token has. Copy it again.")
        self._http = _open(checked_url(self.url).copy_with(query=None, fragment=None), verify)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def send(
        self,
        method: str,
        path: str,
        body: Closed | bytes | None = None,
        *,
        query: Mapping[str, Any] | None = None,
        wait: float = 0,
        bearer: str | None = None,
    ) -> bytes:
        """Make one call under /api/v1. `wait` is how long the coordinator may hold it open."""
        headers = {"Authorization": f"Bearer {token}"} if (token := bearer or self.token) else {}
        if body is not None:
            headers["Content-Type"] = (
                "application/octet-stream" if isinstance(body, bytes) else "application/json"
            )
        try:
            with self._http.stream(
                method,
                f"api/v1/{path}",
                # Not the canonical form, which sorts keys: the order of a plan's subgroups is the lead's.
                content=body.model_dump_json(exclude_defaults=True) if isinstance(body, Closed) else body,
                params={key: value for key, value in (query or {}).items() if value is not None},
                headers=headers,
                timeout=httpx.Timeout(ANSWER_SECONDS + wait, connect=CONNECT_SECONDS),
            ) as response:
                content = self._read(response)
        except httpx.HTTPError as error:
            raise Unreachable(
                f"Cannot reach the coordinator at {self.url}: {str(error).rstrip('.') or 'no answer'}. "
                "Check the address, that it is running, and any proxy between you."
            ) from None
        if not response.is_success:
            raise self._refusal(response, content)
        return content

    def call(
        self, schema: type[Answer], method: str, path: str, body: Closed | bytes | None = None, **options: Any
    ) -> Answer:
        """As `send`, and parse the answer."""
        try:
            return schema.model_validate_json(self.send(method, path, body, **options))
        except ValidationError:
            raise Unreachable(
                f"The answer from {self.url} is not one that this version of sitefit knows. "
                "Check the address, and upgrade sitefit if the coordinator is newer.",
                code=Code.UPGRADE_NEEDED,
            ) from None

    def _read(self, response: httpx.Response) -> bytes:
        content = bytearray()
        for chunk in response.iter_raw():
            content += chunk
            if len(content) > self.answer_limit:
                raise Rejected(
                    f"The answer from {self.url} is past the limit of {self.answer_limit >> 20} MiB. "
                    "Tell the coordinator's admin.",
                    status=413,
                )
        return bytes(content)

    def _refusal(self, response: httpx.Response, content: bytes) -> SitefitError:
        """Only the coordinator's own refusal is final: a proxy's must not cost a site its release."""
        status = response.status_code
        try:
            detail = Problem.model_validate_json(content).detail
        except ValidationError:
            detail = ""
        if not detail or response.headers.get("Content-Type") != PROBLEM_JSON:
            return Unreachable(
                f"{self.url} answered with HTTP status {status}, and not as a sitefit coordinator. "
                "Check the address, and any proxy between you."
            )
        return Unreachable(detail) if status >= 500 or status == 429 else Rejected(detail, status=status)


class SiteClient(Connection):
    """An agent's calls. The site makes its own token, and each call is safe to repeat after a lost answer."""

    answer_limit = MAX_SITE_ANSWER_BYTES

    def join(self, secret: str) -> None:
        """Exchange an invitation's secret for the acceptance of this client's token."""
        self.send("POST", "agent/join", _credential(self.token), bearer=secret)

    def rotate(self, token: str) -> None:
        """Replace this client's token. Save the new one first, and call again until this returns."""
        try:
            self.send("PUT", "agent/token", _credential(token))
        except Rejected as refusal:
            if refusal.status != 401:
                raise
            self.send("PUT", "agent/token", _credential(token), bearer=token)
        self.token = token

    def poll(self, poll: Poll) -> Inbox:
        return self.call(Inbox, "POST", "agent/poll", poll, wait=poll.wait)

    def lease(self, task: str, holder: str) -> Lease:
        return self.call(Lease, "PUT", f"agent/tasks/{task}/lease", LeaseRequest(holder=holder))

    def report(self, task: str, status: Status) -> None:
        self.send("PUT", f"agent/tasks/{task}/status", status)

    def upload(self, task: str, release: bytes) -> Receipt:
        return self.call(Receipt, "PUT", f"agent/tasks/{task}/releases/{digest_of(release)}", release)

    def model(self, digest: str) -> bytes:
        content = self.send("GET", f"agent/models/{digest}")
        if digest_of(content) != digest:
            raise BadInput(
                f"The coordinator sent a file that is not model {digest[:12]}. Tell the study's lead.",
                code=Code.BAD_MODEL,
            )
        return content


def _credential(token: str) -> Credential:
    return Credential(token_digest=digest_of(token.encode()))


def post_to_webhook(url: str, message: Closed) -> bool:
    """Say whether the receiver took the message. Its answer is not read, and no redirect is followed."""
    address = checked_url(url)
    try:
        with (
            _open(address, None) as http,
            http.stream(
                "POST", address, json=message.model_dump(mode="json"), timeout=CONNECT_SECONDS
            ) as answer,
        ):
            return answer.is_success
    except httpx.HTTPError:
        return False
