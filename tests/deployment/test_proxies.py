"""Hospitals' networks: an HTTP proxy, one that inspects TLS, and an ingress with a path prefix."""

import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest

from sitefit import Client
from sitefit.client import Connection, Unreachable
from sitefit.errors import BadInput
from sitefit.protocol.task import Invitation
from sitefit.route import Route
from tests.deployment.scene import FAR_AWAY, NO_PROXIES, ROOT, Proxy, Secure, Site
from tests.support.command import free_port, wait_until
from tests.support.coordinator import Coordinator
from tests.support.needs import need


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    """Its invitations give an address that only a proxy can reach."""
    port = free_port()
    options = ("--tls", "--public-url", f"https://{FAR_AWAY}:{port}")
    with Secure(tmp_path_factory.mktemp("far") / "home", port=port, options=options) as running:
        yield running


def through(proxy):
    return {**NO_PROXIES, "HTTPS_PROXY": proxy, "https_proxy": proxy}


def diagnosis(site, proxy):
    site.env |= through(proxy)
    found = site.json("doctor", "--connection", status=1)
    return " ".join(finding["message"] for finding in found["checks"][0]["findings"])


def test_a_study_runs_through_a_proxy_and_doctor_names_its_faults(far, tmp_path):
    with Proxy(far.port, password="hush") as proxy, Proxy(far.port + 1) as forbidding:
        with Site(far.client(), tmp_path, "north", env=through(f"http://agent:hush@{proxy.address}")) as site:
            site.completes("proxied")
            said = site.command("doctor", "--connection").stdout
        assert set(proxy.asked) == {f"CONNECT {FAR_AWAY}:{far.port} HTTP/1.1"}
        assert proxy.address in said and "hush" not in said and b"Bearer" not in proxy.seen

        refused = diagnosis(site, f"http://agent:stale@{proxy.address}")
        assert "wants a user and password" in refused and "stale" not in refused
        assert f"Ask IT to allow {FAR_AWAY}:{far.port}" in diagnosis(site, forbidding.address)
    assert f"go through the proxy {proxy.address}. Check its address" in diagnosis(site, proxy.address)


def test_a_proxy_that_inspects_tls_is_trusted_by_a_file_or_by_the_system(far, issuer, tmp_path):
    with Proxy(far.port, inspects=issuer.issue(FAR_AWAY)) as proxy:
        invited = {"invitation": far.client().invite("south"), "env": through(proxy.address)}
        with pytest.raises(AssertionError, match="If a proxy inspects TLS"):
            Site(far.client(), tmp_path, "south", **invited)
        assert b"Bearer" not in proxy.seen

        with Site(far.client(), tmp_path, "south", options=("--ca-file", issuer.file), **invited) as site:
            site.completes("inspected")
        assert b"Authorization: Bearer" in proxy.seen

        (site.home / "network.toml").unlink()
        assert "--ca-file" in diagnosis(site, proxy.address)
        if sys.platform == "linux":  # where this variable names the system's store
            site.env["SSL_CERT_FILE"] = str(issuer.file)
            assert site.json("doctor", "--connection")["ok"]


def test_loopback_goes_to_a_proxy_only_when_joining_says_so(far, tmp_path):
    invitation = Invitation.decode(far.client().invite("east")).model_copy(update={"url": far.url}).encode()
    with Proxy(far.port) as proxy:
        settings = {"invitation": invitation, "env": through(proxy.address)}
        Site(far.client(), tmp_path, "east", **settings)
        assert proxy.asked == []
        site = Site(far.client(), tmp_path, "east", options=("--proxy", proxy.address), **settings)
        proxy.asked.clear()
        site.env |= NO_PROXIES
        assert site.json("doctor", "--connection")["ok"] and proxy.asked


@pytest.mark.parametrize(
    ("url", "no_proxy", "proxied"),
    [
        ("https://a.trust.test", "", True),
        ("https://a.trust.test:8470/x", "other.test, .trust.test", False),
        ("https://a.distrust.test", "trust.test", True),
        ("https://a.trust.test", "*", False),
        ("https://localhost:8470", "", False),
        ("https://[::1]:8470", "", False),
        ("http://127.0.0.1:8470", "", False),
    ],
)
def test_the_environment_chooses_the_proxy(url, no_proxy, proxied):
    ask = f"from sitefit.route import Route; print(Route().proxy_for({url!r}))"
    env = {"HTTPS_PROXY": "proxy.test:3128", "HTTP_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy}
    chosen = subprocess.check_output([sys.executable, "-c", ask], env=env, text=True).strip()
    assert chosen == ("http://proxy.test:3128" if proxied else "None")


@pytest.mark.parametrize("proxy", ["socks5://a:hush@proxy.test", "http://a:hush/x@proxy.test", "http://"])
def test_a_proxy_that_cannot_be_used_is_refused_without_its_password(proxy):
    with pytest.raises(BadInput, match="http://HOST:PORT") as refusal:
        Connection("https://localhost", route=Route(proxy=proxy))
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(("content", "words"), [(None, "Check the path"), ("words", "no certificate")])
def test_a_ca_file_that_cannot_be_used_is_named(content, words, tmp_path):
    if content:
        (tmp_path / "ca.pem").write_text(content)
    with pytest.raises(BadInput, match=words):
        Route(ca_file=tmp_path / "ca.pem").context()


@contextmanager
def nginx(folder, port, upstream, certificate):
    """Serves deploy/nginx.conf, with this test's ports and certificate."""
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    need(program, "nginx is not installed")
    site = (ROOT / "deploy" / "nginx.conf").read_text()
    site = site.replace(":8470", f":{upstream}").replace("listen 443", f"listen 127.0.0.1:{port}")
    site = re.sub(r"/etc/sitefit/\w+\.pem", str(certificate), site)
    buffers = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {buffers}\n{site} }}"
    )

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(listens)
            yield
        finally:
            process.terminate()


def test_everything_works_behind_nginx_under_a_prefix(issuer, tmp_path):
    port, route = free_port(), Route(ca_file=issuer.file)
    url = f"https://127.0.0.1:{port}/sitefit"
    served = Coordinator(tmp_path / "home", options=("--behind-proxy", "127.0.0.1", "--public-url", url))
    with nginx(tmp_path, port, served.port, issuer.issue()):
        with pytest.raises(Unreachable, match="status 502"):
            Client(url, "a token", route=route).sites()
        with served, httpx.Client(verify=route.context(), trust_env=False, follow_redirects=True) as browser:
            lead = Client(url, served.token, route=route)
            with Site(lead, tmp_path, "west", env={"SITEFIT_CA_FILE": str(issuer.file)}) as site:
                site.completes("prefixed")
            page = browser.get(f"{url}/studies/prefixed")
            assert page.url.path == "/sitefit/sign-in"
            links = re.findall(r'(?:href|src)="(/[^"]*)"', page.text)
            assert {browser.get(page.url.join(link)).status_code for link in links} == {200}
            assert lead.sign_in_link().startswith(f"{url}/sign-in/link")
            # As through a proxy that takes the prefix off.
            assert [site.name for site in served.client().sites()] == ["west"]
