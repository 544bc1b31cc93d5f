"""Finds a plan's models and sites among those that the coordinator knows."""

from collections.abc import Sequence

from sitefit.errors import BadInput
from sitefit.protocol.plan import MAX_MODELS, PinnedPlan
from sitefit_coordinator.identity import sites
from sitefit_coordinator.refusals import Conflict
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import SiteRow

DEVELOP_SUFFIX = "-develop"
MAX_NAME = 80


def development_stage(pinned: PinnedPlan) -> PinnedPlan:
    """The first of the two studies of a plan that develops models."""
    name = pinned.plan.name + DEVELOP_SUFFIX
    if len(name) > MAX_NAME:
        limit = MAX_NAME - len(DEVELOP_SUFFIX)
        raise BadInput(
            f"name: a plan that develops models has a name of {limit} characters at most. Shorten it."
        )
    plan = pinned.plan.model_copy(update={"name": name, "models": ()})
    return pinned.model_copy(update={"plan": plan, "stage": "develop", "models": ()})


def check_room_for_models(pinned: PinnedPlan, developers: int) -> None:
    develop = pinned.plan.develop
    if develop and len(pinned.models) + (1 if develop.multi_site else developers) > MAX_MODELS:
        raise BadInput(
            f"With one from each developing site, the study would pass the limit of {MAX_MODELS} models. "
            "Name fewer under [develop] sites, or set multi_site = true."
        )


def choose_sites(tx: Transaction, names: Sequence[str] | None) -> list[SiteRow]:
    """The named sites, which need not have joined yet, or else every active one."""
    chosen = sites.find_all(tx, names) if names else sites.active(tx)
    if not chosen:
        raise Conflict("No site has joined yet. Run `sitefit site invite NAME`, and have the site join.")
    if revoked := next((site for site in chosen if site.state == "revoked"), None):
        raise Conflict(f'The site "{revoked.name}" is revoked. Leave it out, or invite it again.')
    return chosen
