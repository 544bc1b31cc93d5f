"""Routes for operators: health, the API's description, the audit trail and the webhook."""

from typing import Any

from fastapi import APIRouter, Request
from sqlalchemy import select

from sitefit.protocol.base import Label
from sitefit.protocol.people import AuditEntry, Page, Webhook
from sitefit_coordinator import alerts, audit
from sitefit_coordinator.api import description
from sitefit_coordinator.api.guard import GuardedRoute
from sitefit_coordinator.api.routing import PAGE, Admin, Anyone, Limit, Offset, Person, Store, api_router

router = api_router("operations")
health = APIRouter(
    tags=["operations"], route_class=GuardedRoute, generate_unique_id_function=lambda route: route.name
)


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


@router.get("/openapi.json")
def describe_api(caller: Person, request: Request) -> dict[str, Any]:
    """This API, in OpenAPI 3.1."""
    return description.openapi(request.app)


@router.get("/audit")
def read_audit_trail(
    caller: Admin, database: Store, subject: Label | None = None, limit: Limit = PAGE, offset: Offset = 0
) -> Page[AuditEntry]:
    """Every change, oldest first. `subject` is the name of a study, site or user, or a model's reference."""
    with database.read() as tx:
        return audit.listing(tx, limit, offset, subject)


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
