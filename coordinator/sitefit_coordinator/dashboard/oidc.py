"""Signing in through the organisation's own provider: OpenID Connect's code flow, with PKCE."""

import hmac
import secrets
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, unquote

import structlog
import truststore
from fastapi import Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select
from starlette.concurrency import run_in_threadpool

from sitefit.client import checked_url
from sitefit.errors import BadInput
from sitefit.installing import how_to_install
from sitefit_coordinator.dashboard.page_request import PageRequest, ThisRequest
from sitefit_coordinator.dashboard.routing import PageRouter
from sitefit_coordinator.dashboard.sign_in_pages import admit, local_path, turn_away
from sitefit_coordinator.identity import sign_in, users
from sitefit_coordinator.identity.access import Rule
from sitefit_coordinator.refusals import NotFound, Unauthenticated
from sitefit_coordinator.store.database import Database, Transaction
from sitefit_coordinator.store.tables import UserRow

pages = PageRouter("/sign-in/oidc")
log = structlog.get_logger()

ATTEMPT_COOKIE = "sitefit_sign_in"
ATTEMPT_SECONDS = 600
_SETTINGS = ("SITEFIT_OIDC_ISSUER", "SITEFIT_OIDC_CLIENT_ID", "SITEFIT_OIDC_CLIENT_SECRET")


@dataclass(frozen=True)
class Provider:
    name: str
    issuer: str
    client: Any

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self | None:
        issuer, client_id, secret = given = [environment.get(name, "") for name in _SETTINGS]
        if not any(given):
            return None
        if not all(given):
            raise BadInput(f"Sign-in by OIDC also needs {_SETTINGS[given.index('')]}. Set it.")
        try:
            from authlib.integrations.starlette_client import OAuth
        except ImportError:
            raise BadInput(f"Sign-in by OIDC needs its library. {how_to_install('oidc')}") from None
        address = checked_url(issuer)
        client = OAuth().register(
            "provider",
            issuer=issuer,
            client_id=client_id,
            client_secret=secret,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": "openid email",
                "code_challenge_method": "S256",
                "verify": truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                "trust_env": address.scheme == "https",
            },
        )
        return cls(environment.get("SITEFIT_OIDC_NAME") or address.host, issuer, client)


def _secrets_of(seed: str) -> dict[str, str]:
    """A sign-in's secrets derive from a seed in its cookie, so any replica can finish it."""
    purposes = ("state", "nonce", "code_verifier")
    return {each: hmac.new(seed.encode(), each.encode(), "sha256").hexdigest() for each in purposes}


@pages.get("", Rule.PUBLIC)
async def begin(request: ThisRequest) -> Response:
    client, seed = _provider(request).client, secrets.token_hex(32)
    try:
        onward = await client.create_authorization_url(_callback(request), **_secrets_of(seed))
    except Exception as error:
        return turn_away(request, _failed(error))
    cookie = f"{seed}.{quote(local_path(request.query('next')), safe='')}"
    return request.keep(RedirectResponse(onward["url"], 303), ATTEMPT_COOKIE, cookie, ATTEMPT_SECONDS)


@pages.get("/callback", Rule.PUBLIC)
async def finish(request: ThisRequest) -> Response:
    provider = _provider(request)
    seed, _, wanted = request.http.cookies.get(ATTEMPT_COOKIE, "").partition(".")
    try:
        claims = await _claims(request, provider, seed)
        session = await run_in_threadpool(_open_session, request.database, provider.issuer, claims)
        answer = admit(request, session, unquote(wanted))
    except Unauthenticated as error:
        answer = turn_away(request, error)
    return request.keep(answer, ATTEMPT_COOKIE, "", 0)


async def _claims(request: PageRequest, provider: Provider, seed: str) -> Mapping[str, Any]:
    derived = _secrets_of(seed)
    began_here = seed and hmac.compare_digest(request.query("state").encode(), derived["state"].encode())
    if not (began_here and request.query("code")):
        raise Unauthenticated("The sign-in was cancelled, took too long, or began elsewhere. Start it again.")
    try:
        token = await provider.client.fetch_access_token(
            _callback(request), code=request.query("code"), code_verifier=derived["code_verifier"]
        )
        return dict(await provider.client.parse_id_token(token, derived["nonce"]))
    except Exception as error:
        raise _failed(error) from None


def _open_session(database: Database, issuer: str, claims: Mapping[str, Any]) -> str:
    subject = f"{issuer} {claims['sub']}"
    with database.write() as tx:
        user = tx.scalar(select(UserRow).filter_by(oidc_subject=subject)) or _claim(tx, subject, claims)
        if user is None or user.disabled:
            raise Unauthenticated(
                "No account here is open to you. Ask an admin to add or enable a user named by your "
                "e-mail address."
            )
        return sign_in.open_session(tx, user.id, "OIDC")


def _claim(tx: Transaction, subject: str, claims: Mapping[str, Any]) -> UserRow | None:
    """An address matches an account once. From then on only the subject does, as addresses change hands."""
    email = _verified_email(claims)
    # Lower-casing turns some other letters into ASCII ones, such as the kelvin sign into k.
    user = users.lookup(tx, email) if email.isascii() and "@" in email else None
    if user is None or user.oidc_subject:
        return None
    user.oidc_subject = subject
    tx.record(user.name, "user.oidc", user.name, subject)
    return user


def _verified_email(claims: Mapping[str, Any]) -> str:
    """Entra ID sends no `email_verified`. Its `xms_edov` says that the address's domain vouches for it."""
    verified = claims.get("email_verified", claims.get("xms_edov"))
    if not claims.get("email") or verified is None:
        raise Unauthenticated(
            "Your provider sent no verified e-mail address, so your account cannot be found. Ask its admin "
            "to put email and email_verified in the ID token or, in Microsoft Entra ID, email and xms_edov."
        )
    # Some providers send the flag as text.
    if verified not in (True, "true", "1"):
        raise Unauthenticated("Your provider has not verified your e-mail address. Ask its admin to do so.")
    return str(claims["email"])


def _provider(request: PageRequest) -> Provider:
    if provider := request.http.app.state.provider:
        return provider
    raise NotFound("This coordinator has no OIDC provider. Sign in with a password or a link.")


def _callback(request: PageRequest) -> str:
    return f"{request.base_url}/sign-in/oidc/callback"


def _failed(error: Exception) -> Unauthenticated:
    """Whatever a provider does wrong ends alike. Its words may hold a token, so only their kind is logged."""
    log.warning("sign-in by OIDC failed", fault=type(error).__name__, code=getattr(error, "error", None))
    return Unauthenticated("The provider gave no valid answer. Try again, or tell the coordinator's admin.")
