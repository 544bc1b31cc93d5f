"""Carries the outbox and the tasks' statuses to the coordinator over HTTP. Every call is safe to repeat."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

from sitefit.client import Rejected, SiteClient, Unreachable
from sitefit.domain.codes import Code
from sitefit.errors import SitefitError
from sitefit.protocol.task import State, Status
from sitefit_agent.consent import pending
from sitefit_agent.store import outbox, tasks
from sitefit_agent.store.site import Site, open_site
from sitefit_agent.store.tasks import LocalTask
from sitefit_agent.transport.connection import connect
from sitefit_agent.transport.downloads import fetch_models, fetch_tasks

log = logging.getLogger("sitefit.agent")

# These refusals are about the site and not one task, and an admin or an upgrade will mend them.
_ABOUT_THE_SITE = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.UPGRADE_REQUIRED)
_TASK_CLOSED = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


def deliver(site: Site, client: SiteClient) -> None:
    """Send what the coordinator lacks: withdrawals, which nothing may hold up, then releases and statuses."""
    _withdraw(site, client)
    for item in outbox.unsent(site):
        _upload(site, client, item)
    for task, status in outbox.unreported(site):
        if status != tasks.WITHDRAWN and _report(site, client, task, status):
            outbox.note_reported(site, task, status)


def refresh(site: Site, study: str | None = None, *, seconds: float | None) -> str:
    """Fetch the tasks, and the models that tell what `study` would run. Say what went wrong, if anything."""

    def fetch(site: Site, client: SiteClient) -> None:
        fetch_tasks(site, client)
        # A model that cannot be had must not keep anyone from reading the study. Its summary says so.
        with suppress(SitefitError):
            if study and (task := tasks.current(site, study)).can_use_approval:
                site.policy().check_cost(task.pinned)
                fetch_models(site, client, task.pinned)

    return _call(site, fetch, seconds)


def fetch_pending_models(site: Site, *, seconds: float) -> None:
    """For every pending study. No call is made if the site has them all."""

    def fetch(site: Site, client: SiteClient) -> None:
        for pinned in (task.pinned for task in tasks.pending(site) if task.plan):
            with suppress(SitefitError):
                site.policy().check_cost(pinned)
                fetch_models(site, client, pinned)

    _call(site, fetch, seconds)


def pass_on(site: Site, study: str, *, seconds: float) -> str:
    """Deliver a person's decision now, without waiting for a running agent, and say how far it has got."""

    def send(site: Site, client: SiteClient) -> None:
        fetch_tasks(site, client)
        deliver(site, client)

    fault = _call(site, send, seconds)
    if waiting := pending.in_words(site, study):
        return f"The decision is saved. {waiting} {fault}".strip()
    task = tasks.current(site, study)
    if task.reported == tasks.WITHDRAWN:
        return "The coordinator has confirmed the withdrawal, and the site's results are removed."
    if task.status.state == State.REFUSED:
        is_taken = tasks.agree(task.reported, task.status)
    else:
        is_taken = not task.lost and all(
            each.received_at for each in pending.deliveries(site, task.study)[-1:]
        )
    if is_taken:
        return "The coordinator has it."
    return f"The decision is saved, but the coordinator has not taken it. See `sitefit agent show {study}`."


def _call(site: Site, work: Callable[[Site, SiteClient], None], seconds: float | None) -> str:
    """Wait only so long for some calls, which then go on unwatched. Say what went wrong, if anything."""
    if site.by_file:
        return ""
    faults: list[str] = []

    def run() -> None:
        try:
            with open_site(site.home.path) as own, connect(own) as client:
                work(own, client)
        except SitefitError as error:
            faults.append(str(error))

    (thread := threading.Thread(target=run, daemon=True)).start()
    thread.join(seconds)
    return f"The coordinator at {site.url} has not answered yet." if thread.is_alive() else "".join(faults)


def _withdraw(site: Site, client: SiteClient) -> None:
    """The receipt for a withdrawal is the coordinator's own inbox, as it is by file."""
    owed = [task for task, status in outbox.unreported(site) if status == tasks.WITHDRAWN]
    if sent := [task for task in owed if _report(site, client, task, tasks.WITHDRAWN)]:
        fetch_tasks(site, client)
    if any(tasks.by_id(site, task.id).awaits_removal for task in sent):
        raise Unreachable("A withdrawal did not reach the coordinator. Check any proxy between you.")


def _report(site: Site, client: SiteClient, task: LocalTask, status: Status) -> bool:
    try:
        client.report(task.id, status)
    except Rejected as refusal:
        set_aside(site, task.id, refusal)
        return False
    return True


def set_aside(site: Site, task_id: str, refusal: Rejected) -> None:
    """Leave a task alone until the next inbox says where it stands."""
    if refusal.status in _ABOUT_THE_SITE:
        raise refusal
    log.warning("%s: %s", tasks.by_id(site, task_id).study, " ".join(str(refusal).split()))
    tasks.set_reported(site, task_id, None)


def _upload(site: Site, client: SiteClient, item: outbox.OutboxItem) -> None:
    try:
        receipt = client.upload(item.task, item.content)
    except Rejected as refusal:
        if refusal.status == HTTPStatus.CONFLICT and outbox.give_up_fuller(site, item, str(refusal)):
            log.warning("%s: %s", item.study, " ".join(str(refusal).split()))
        elif refusal.status in _ABOUT_THE_SITE + _TASK_CLOSED or item.receipt:
            set_aside(site, item.task, refusal)
        else:
            tasks.set_status(site, item.task, tasks.failed(Code.RELEASE_REJECTED), cause=str(refusal))
    else:
        if receipt.release != item.digest:
            raise Unreachable("The coordinator's receipt is for another release. Tell its admin.")
        outbox.acknowledge(site, item, receipt)
        log.info("%s: release %s received by the coordinator", item.study, item.digest[:12])
