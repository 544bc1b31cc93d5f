"""The routes that a site's agent calls. Which site it is comes from its credential alone."""

import asyncio
from functools import partial
from typing import Annotated

from fastapi import Depends, Request, Response
from starlette.concurrency import run_in_threadpool

from sitefit.domain.schema import Digest, Identifier
from sitefit.protocol.task import Credential, Inbox, Lease, LeaseRequest, Poll, Receipt, Status
from sitefit_coordinator.api.guard import Guard
from sitefit_coordinator.api.routing import (
    BYTES,
    Agent,
    Invited,
    RawBody,
    Store,
    ThisCoordinator,
    api_router,
    file_of,
)
from sitefit_coordinator.identity import sites
from sitefit_coordinator.identity.access import Caller, Rule
from sitefit_coordinator.store.topics import site_topic
from sitefit_coordinator.studies import tasks

MAX_RELEASE_BYTES = 16 << 20

router = api_router("agent", "/agent")


@router.post("/join", status_code=204)
def join(caller: Invited, database: Store, credential: Credential) -> None:
    """Spend an invitation on a token that the site made. Repeating it with the same token is harmless."""
    with database.write() as tx:
        sites.join(tx, caller, credential.token_digest)


@router.put("/token", status_code=204)
def rotate_site_token(caller: Agent, database: Store, credential: Credential) -> None:
    """Replace the site's token. The old one stops working at once."""
    with database.write() as tx:
        sites.rotate_token(tx, caller, credential.token_digest)


@router.post("/poll")
async def poll(caller: Agent, coordinator: ThisCoordinator, poll: Poll, request: Request) -> Inbox:
    """The site's tasks, as soon as they differ from those that had `cursor`, or after `wait` seconds."""

    async def notice_hang_up() -> None:
        if poll.holder and (await request.receive())["type"] == "http.disconnect":
            await run_in_threadpool(tasks.note_hang_up, coordinator.database, caller, poll.holder)

    await run_in_threadpool(tasks.check_in, coordinator.database, caller, poll)
    read = partial(tasks.inbox, coordinator.database, caller)
    listening = asyncio.create_task(notice_hang_up())
    try:
        return await coordinator.changes.wait(
            site_topic(caller.id), read, until=lambda inbox: inbox.cursor != poll.cursor, seconds=poll.wait
        )
    finally:
        listening.cancel()


@router.put("/tasks/{task}/lease")
def lease(caller: Agent, database: Store, task: Identifier, request: LeaseRequest) -> Lease:
    """Take or renew the one lease on a task."""
    return tasks.lease(database, caller, task, request.holder)


@router.put("/tasks/{task}/status", status_code=204)
def report_status(caller: Agent, database: Store, task: Identifier, status: Status) -> None:
    """Say why a task has not finished, or withdraw from its study."""
    tasks.report(database, caller, task, status)


@router.put("/tasks/{task}/releases/{digest}", openapi_extra={"requestBody": file_of(BYTES)})
def upload_release(
    caller: Annotated[Caller, Depends(Guard(Rule.SITE, limit=MAX_RELEASE_BYTES))],
    database: Store,
    task: Identifier,
    digest: Digest,
    content: RawBody,
) -> Receipt:
    """Store a release as it is. The same bytes get the same receipt."""
    return tasks.receive(database, caller, task, digest, content)


@router.get("/models/{digest}", response_class=Response, responses={200: file_of(BYTES)})
def pull_task_model(caller: Agent, database: Store, digest: Digest) -> Response:
    """The file of a model that one of the site's own tasks uses."""
    with database.read() as tx:
        return Response(tasks.model_file(tx, caller, digest), media_type=BYTES)
