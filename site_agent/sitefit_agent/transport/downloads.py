"""Fetches a site's tasks, and the models that they pin, from the coordinator."""

from typing import TYPE_CHECKING

from sitefit.client import SiteClient
from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit.protocol.plan import PinnedPlan
from sitefit.protocol.task import PROTOCOL_VERSION, Poll
from sitefit.version import __version__
from sitefit_agent.store import models, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.transport import inbox
from sitefit_agent.transport.connection import connect

if TYPE_CHECKING:
    from sitefit.models.model import Model

MAX_PLAN_BYTES = 256 << 20


def poll_request(*, cursor: str | None = None, wait: float = 0, holder: str | None = None) -> Poll:
    return Poll(protocol=PROTOCOL_VERSION, version=__version__, cursor=cursor, wait=wait, holder=holder)


def fetch_tasks(site: Site, client: SiteClient) -> None:
    """Take in the coordinator's tasks once, beside a running agent or without one."""
    known = {task.id for task in tasks.all_tasks(site)}
    inbox.take_inbox(site, client.poll(poll_request()), known=known)


def fetch_models(site: Site, client: SiteClient, pinned: PinnedPlan) -> None:
    """Download what the site lacks. The client checks each digest."""
    total = 0
    for digest in models.digests(site, pinned):
        size = models.size_of(site, digest)
        if size is None:
            content = client.model(digest)
            models.keep(site, content)
            size = len(content)
        total += size
        if total > MAX_PLAN_BYTES:
            raise BadInput(
                f"The plan's models exceed {MAX_PLAN_BYTES >> 20} MiB. Ask its lead to split it.",
                code=Code.PLAN_TOO_COSTLY,
            )


def wanted(site: Site, dataset: str | None) -> list[tuple[PinnedPlan, dict[str, "Model"]]]:
    """The plans and models of the pending studies on one dataset, fetched from the coordinator if need be."""
    if not site.by_file:
        with connect(site) as client:
            fetch_tasks(site, client)
    plans = [task.pinned for task in tasks.pending(site) if task.plan]
    return [(pinned, obtain(site, pinned)) for pinned in plans if pinned.plan.dataset == dataset]


def at_hand(site: Site, pinned: PinnedPlan) -> dict[str, "Model"]:
    """As `obtain`, for a page, which cannot wait for the coordinator."""
    if any(models.size_of(site, digest) is None for digest in models.digests(site, pinned)):
        raise BadInput(
            f"The models of {pinned.plan.name} have not come from the coordinator yet. Try again soon."
        )
    return models.load(site, pinned)


def obtain(site: Site, pinned: PinnedPlan) -> dict[str, "Model"]:
    """As `models.load`, after fetching what the site lacks. A study file has already brought its models."""
    if not site.by_file:
        with connect(site) as client:
            fetch_models(site, client, pinned)
    return models.load(site, pinned)
