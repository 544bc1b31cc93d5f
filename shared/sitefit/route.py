"""Network settings for reaching a coordinator: the proxy, trusted certificates, and advice on failure."""

import ipaddress
import os
import ssl
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import truststore
from pydantic import Field

from sitefit.domain.schema import Closed
from sitefit.errors import BadInput

_EXPIRED = "Check this machine's clock. If it is right, ask the coordinator's operator for a renewal."
_WRONG_NAME = "The certificate is for another name. Ask the coordinator's operator to check --public-url."
# By OpenSSL's number for the fault, then by Windows', which has one for too early and too late.
_CERTIFICATE_ADVICE = {
    9: "Check this machine's clock, by which the certificate is not valid yet.",
    10: _EXPIRED,
    62: _WRONG_NAME,
    64: _WRONG_NAME,
    0x800B0101: _EXPIRED,
    0x800B010F: _WRONG_NAME,
}
_UNTRUSTED = (
    "If a proxy inspects TLS here, ask IT for its authority's certificate, and add that to this machine's "
    "trust store or give it as --ca-file or SITEFIT_CA_FILE. Otherwise ask the coordinator's operator."
)


class Route(Closed):
    """A proxy and authorities, beside the machine's own trust store, HTTPS_PROXY and NO_PROXY."""

    proxy: str | None = Field(default=None, repr=False, description="Used in place of HTTPS_PROXY.")
    ca_file: Path | None = Field(default=None, description="More authorities to trust, in PEM.")
    authority: str | None = Field(default=None, description="The coordinator's own authority, in PEM.")

    def context(self) -> ssl.SSLContext:
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self.authority:
            context.load_verify_locations(cadata=self.authority)
        for file in filter(None, (str(self.ca_file or ""), os.environ.get("SITEFIT_CA_FILE"))):
            try:
                context.load_verify_locations(cafile=file)
            except ssl.SSLError:
                raise BadInput(f"{file} holds no certificate in PEM. Ask IT for one in that form.") from None
            except OSError as error:
                raise BadInput(f"{file}: {error.strerror}. Check the path of the CA file.") from None
        return context

    def proxy_for(self, url: str) -> str | None:
        """Plain HTTP never goes to a proxy, and a call to this machine only if `proxy` itself says so."""
        address = urlsplit(url)
        if address.scheme != "https":
            return None
        proxy = self.proxy
        if not (proxy or is_loopback(address.hostname or "") or proxy_bypass(address.netloc)):
            proxies = getproxies()
            proxy = proxies.get("https") or proxies.get("all")
        return _checked_proxy(proxy) if proxy else None

    def describe(self, url: str) -> str:
        if urlsplit(url).scheme != "https":
            return "It is on this machine, so no proxy or certificate is used."
        if proxy := self.proxy_for(url):
            return f"Calls go over TLS, through the proxy {_without_password(proxy)}."
        return "Calls go over TLS, through no proxy. If this network needs one, set HTTPS_PROXY."

    def advice(self, url: str, error: BaseException, *, proxy_said: str = "") -> str:
        """What to do about a call that got no answer. `proxy_said` is a proxy's refusal to connect."""
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return _CERTIFICATE_ADVICE.get(getattr(cause, "verify_code", 0), _UNTRUSTED)
        if not (proxy := self.proxy_for(url)):
            return "Check the address, that it is running, and whether this network needs HTTPS_PROXY."
        name, target = _without_password(proxy), urlsplit(url).netloc
        if proxy_said.startswith("407"):
            return f"The proxy {name} wants a user and password. Give it as http://USER:PASSWORD@{name}."
        if proxy_said:
            return f"The proxy {name} did not connect. Ask IT to allow {target}, or name that in NO_PROXY."
        return f"Calls go through the proxy {name}. Check its address, and that it is running."


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _checked_proxy(given: str) -> str:
    proxy = given if "://" in given else f"http://{given}"
    try:
        address = urlsplit(proxy)
        if address.scheme in ("http", "https") and address.hostname and address.port != 0:
            return proxy
    except ValueError:
        pass
    raise BadInput(
        f"The proxy {_without_password(proxy)} is not an HTTP proxy's address. Give --proxy or "
        "HTTPS_PROXY as http://HOST:PORT, with any punctuation in a password percent-encoded."
    )


def _without_password(proxy: str) -> str:
    return proxy.partition("://")[2].rpartition("@")[2].rstrip("/")
