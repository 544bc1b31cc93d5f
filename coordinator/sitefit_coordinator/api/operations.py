"""Routes for operators: health, metrics, the API's description, the audit trail and the webhook."""

from typing import Any

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from sqlalchemy import select

from sitefit.domain.schema import Label
from sitefit.rest.people import AuditEntry, Page, Webhook
from sitefit_coordinator.api import openapi
from sitefit_coordinator.api.routing import (
    Admin,
    Anyone,
    Paging,
    Person,
    Store,
    ThisCoordinator,
    api_router,
    file_of,
)
from sitefit_coordinator.refusals import NotFound
from sitefit_coordinator.serving.authority import CertificateAuthority
from sitefit_coordinator.store import audit
from sitefit_coordinator.studies import alerts

CERTIFICATE = "application/pkix-cert"

router = api_router("operations")
health = api_router("operations", root="")


@health.get("/healthz")
async def check_health(caller: Anyone) -> dict[str, str]:
    """The process is answering."""
    return {"status": "ok"}


@health.get("/readyz")
def check_readiness(caller: Anyone, database: Store) -> dict[str, str]:
    """The database is answering too. Otherwise the status is 503."""
    with database.read() as tx:
        tx.execute(select(1))
    return {"status": "ok"}


@health.get("/metrics", response_class=Response, responses={200: file_of("text/plain")})
def read_metrics(caller: Person, coordinator: ThisCoordinator) -> Response:
    """Counts for Prometheus, which name no site, study or person."""
    return Response(coordinator.metrics.text(), media_type=CONTENT_TYPE_LATEST)


@router.get("/authority", response_class=Response, responses={200: file_of(CERTIFICATE)})
def read_authority(caller: Anyone, database: Store) -> Response:
    """The certificate of the coordinator's own TLS authority, in DER. An invitation has its SHA-256."""
    with database.read() as tx:
        if authority := CertificateAuthority.stored(tx):
            return Response(authority.der, media_type=CERTIFICATE)
    raise NotFound("This coordinator has no authority of its own. Trust the issuer of its certificate.")


@router.get("/openapi.json")
def describe_api(caller: Person, request: Request) -> dict[str, Any]:
    """This API, in OpenAPI 3.1."""
    return openapi.openapi(request.app)


@router.get("/audit")
def read_audit_trail(
    caller: Admin, database: Store, paging: Paging, subject: Label | None = None
) -> Page[AuditEntry]:
    """Every change, oldest first. `subject` is the name of a study, site or user, or a model's reference."""
    with database.read() as tx:
        return audit.listing(tx, *paging, subject)


@router.get("/webhook")
def read_webhook(caller: Admin, database: Store) -> Webhook:
    """Where drift alerts are posted."""
    with database.read() as tx:
        return alerts.webhook(tx)


@router.put("/webhook", status_code=204)
def set_webhook(caller: Admin, database: Store, webhook: Webhook) -> None:
    """Set or clear the address for drift alerts. Beyond this machine it must be HTTPS."""
    with database.write() as tx:
        alerts.set_webhook(tx, caller, webhook)
