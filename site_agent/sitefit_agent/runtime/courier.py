"""Carries the outbox and the tasks' statuses to the coordinator over HTTP. Every call is safe to repeat."""

import logging
from http import HTTPStatus

from sitefit.client import Rejected, SiteClient, Unreachable
from sitefit.errors import SitefitError
from sitefit.protocol.codes import Code
from sitefit.protocol.task import PROTOCOL_VERSION, Poll, State
from sitefit.version import __version__
from sitefit_agent.release import outbox
from sitefit_agent.runtime import tasks
from sitefit_agent.runtime.site import Site

log = logging.getLogger("sitefit.agent")

# These refusals are about the site and not one task, and an admin or an upgrade will mend them.
_ABOUT_THE_SITE = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.UPGRADE_REQUIRED)
_TASK_CLOSED = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


def poll_request(*, cursor: str | None = None, wait: float = 0, holder: str | None = None) -> Poll:
    return Poll(protocol=PROTOCOL_VERSION, version=__version__, cursor=cursor, wait=wait, holder=holder)


def fetch_tasks(site: Site, client: SiteClient) -> None:
    """Take in the coordinator's tasks once, beside a running agent or without one."""
    for task in client.poll(poll_request()).tasks:
        tasks.take_in(site, task)


def deliver(site: Site, client: SiteClient) -> None:
    """Send what the coordinator lacks: releases first, then statuses."""
    for item in outbox.unsent(site):
        _upload(site, client, item)
    for task, status in outbox.unreported(site):
        try:
            client.report(task.id, status)
        except Rejected as refusal:
            set_aside(site, task.id, refusal)
        else:
            outbox.note_reported(site, task, status)


def pass_on(site: Site, study: str) -> str:
    """Deliver a person's decision now, without waiting for a running agent, and say how that went."""
    if site.by_file:
        return "The decision is saved. Pass it on with `sitefit agent export --out FILE`."
    try:
        with site.client() as client:
            deliver(site, client)
    except SitefitError as error:
        return f"{error} The decision is saved, and the running agent will pass it on."
    task = tasks.of_study(site, study)[-1]
    if task.reported is None or task.status.code == Code.RELEASE_REJECTED:
        return "The coordinator did not accept it. The decision is saved: tell the study's lead."
    if task.status.state != State.REFUSED and not outbox.is_delivered(site, task):
        return "It will leave once the site is not paused, and no earlier period is held."
    return "The coordinator has it."


def set_aside(site: Site, task_id: str, refusal: Rejected) -> None:
    """Leave a task alone until the next inbox says where it stands."""
    if refusal.status in _ABOUT_THE_SITE:
        raise refusal
    log.warning("%s: %s", tasks.by_id(site, task_id).study, " ".join(str(refusal).split()))
    tasks.set_reported(site, task_id, None)


def _upload(site: Site, client: SiteClient, item: outbox.Item) -> None:
    try:
        receipt = client.upload(item.task, item.content)
    except Rejected as refusal:
        if refusal.status in _ABOUT_THE_SITE + _TASK_CLOSED or item.receipt:
            set_aside(site, item.task, refusal)
        else:
            tasks.set_status(site, item.task, tasks.failed(Code.RELEASE_REJECTED), cause=str(refusal))
    else:
        if receipt.release != item.digest:
            raise Unreachable("The coordinator's receipt is for another release. Tell its admin.")
        outbox.acknowledge(site, item, receipt)
        log.info("%s: release %s received by the coordinator", item.study, item.digest[:12])
