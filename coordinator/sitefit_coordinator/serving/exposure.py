"""Where the coordinator listens, and what keeps it private there. Beyond loopback that is always TLS."""

from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path

from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from sitefit.client import checked_url
from sitefit.errors import BadInput
from sitefit.route import is_loopback
from sitefit_coordinator.serving.problems import ProblemResponse

_EVERY_ADDRESS = ("", "0.0.0.0", "::")


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    """The options of `coordinator serve` that concern the network. A mixture that is unsafe is refused."""

    host: str
    public_url: str | None = None
    tls: bool = False
    certificate: Path | None = None
    key: Path | None = None
    proxies: Sequence[str] = ()

    def __post_init__(self) -> None:
        if bool(self.certificate) != bool(self.key):
            raise BadInput("Give --tls-cert and --tls-key together. They may name the same file.")
        _networks(self.proxies)
        if not self.public_url:
            if self.proxies or self.host in _EVERY_ADDRESS:
                raise BadInput("Give the address that sites will call, as --public-url https://HOST:PORT.")
            return
        address = checked_url(self.public_url)
        if address.userinfo or address.query or address.fragment or not self.public_url.isascii():
            raise BadInput("--public-url takes a host, a port and a path, in ASCII. Remove the rest.")
        if address.scheme != "https" and (self.serves_tls or self.proxies):
            raise BadInput(f"Sites will call over TLS, and not at {self.public_url}. Begin it with https://.")

    @property
    def serves_tls(self) -> bool:
        return bool(self.tls or self.certificate or not (self.proxies or is_loopback(self.host)))

    @property
    def names(self) -> list[str]:
        """What its own certificate must cover. Loopback is there for the operator and for health checks."""
        public = checked_url(self.public_url).raw_host.decode() if self.public_url else self.host
        names = dict.fromkeys((public, self.host, "localhost", "127.0.0.1", "::1"))
        return [name for name in names if name not in _EVERY_ADDRESS]

    @property
    def prefix(self) -> str:
        return checked_url(self.public_url).path.rstrip("/") if self.public_url else ""


class BehindProxy:
    """Believes the declared proxies about who is calling, and serves no other machine."""

    def __init__(self, app: ASGIApp, proxies: Sequence[str]) -> None:
        self._networks = _networks(proxies)
        self._app: ASGIApp = ProxyHeadersMiddleware(app, list(map(str, self._networks)))  # type: ignore[arg-type, assignment]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            peer = ip_address(scope["client"][0])
            if not (peer.is_loopback or any(peer in network for network in self._networks)):
                detail = f"Use the coordinator's public address. {peer} is not named in its --behind-proxy."
                # Not 403, which an agent would take as final, though the fault is the operator's to mend.
                await ProblemResponse(502, detail)(scope, receive, send)
                return
        await self._app(scope, receive, send)


def _networks(proxies: Sequence[str]) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(proxy, strict=False) for proxy in proxies]
    except ValueError as error:
        raise BadInput(f"--behind-proxy: {error}. Give one such as 10.0.0.5 or 10.0.0.0/24.") from None
