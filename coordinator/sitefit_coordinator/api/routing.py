"""What routes share: their callers, paging, and the coordinator."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request

from sitefit.errors import BadInput
from sitefit.rest.people import MAX_PAGE
from sitefit_coordinator.api.guard import Guard, GuardedRoute
from sitefit_coordinator.coordinator import Coordinator
from sitefit_coordinator.identity.access import Caller, Rule
from sitefit_coordinator.store.database import Database

Anyone = Annotated[Caller, Depends(Guard(Rule.PUBLIC))]
Invited = Annotated[Caller, Depends(Guard(Rule.INVITED))]
Agent = Annotated[Caller, Depends(Guard(Rule.SITE))]
Person = Annotated[Caller, Depends(Guard(Rule.PERSON))]
Lead = Annotated[Caller, Depends(Guard(Rule.LEAD))]
Admin = Annotated[Caller, Depends(Guard(Rule.ADMIN))]
StudyMember = Annotated[Caller, Depends(Guard(Rule.STUDY_MEMBER))]
StudyLead = Annotated[Caller, Depends(Guard(Rule.STUDY_LEAD))]
ResultsReader = Annotated[Caller, Depends(Guard(Rule.STUDY_RESULTS))]


BYTES = "application/octet-stream"


def api_router(tag: str, prefix: str = "", *, root: str = "/api/v1") -> APIRouter:
    return APIRouter(
        prefix=root + prefix,
        tags=[tag],
        route_class=GuardedRoute,
        generate_unique_id_function=lambda route: route.name,
    )


def file_of(*media_types: str) -> dict[str, Any]:
    """How OpenAPI describes a body that is not JSON."""
    return {"content": {each: {"schema": {"type": "string", "format": "binary"}} for each in media_types}}


async def _paging(
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE, description="The most items on a page.")] = 100,
    offset: Annotated[int, Query(ge=0, le=10**9, description="How many items to skip.")] = 0,
) -> tuple[int, int]:
    return limit, offset


async def _coordinator(request: Request) -> Coordinator:
    return request.app.state.coordinator


async def _database(request: Request) -> Database:
    return request.app.state.coordinator.database


async def _base_url(request: Request) -> str:
    url = request.app.state.coordinator.public_url or str(request.base_url).rstrip("/")
    if len(url) > 500 or not url.isascii():
        raise BadInput("The Host header is not an address. Start the coordinator with --public-url.")
    return url


async def _address(request: Request) -> str:
    return request.client.host if request.client else "unknown"


async def _body(request: Request) -> bytes:
    return await request.body()


Paging = Annotated[tuple[int, int], Depends(_paging)]
ThisCoordinator = Annotated[Coordinator, Depends(_coordinator)]
Store = Annotated[Database, Depends(_database)]
BaseUrl = Annotated[str, Depends(_base_url)]
Address = Annotated[str, Depends(_address)]
RawBody = Annotated[bytes, Depends(_body)]
