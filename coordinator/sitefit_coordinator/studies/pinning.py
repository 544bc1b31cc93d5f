"""Settles every default of a plan, so that the digest which a site approves leaves nothing open."""

from collections.abc import Sequence

from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.protocol.feature import match_key
from sitefit.protocol.plan import MAX_MODELS, PinnedModel, PinnedPlan, Plan
from sitefit.protocol.registry import PublishedModel
from sitefit.protocol.statement import Statement
from sitefit_coordinator import registry, sites
from sitefit_coordinator.refusals import Conflict
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import SiteRow

DEVELOP_SUFFIX = "-develop"
MAX_NAME = 80


def pin(tx: Transaction, plan: Plan, lead: str) -> PinnedPlan:
    models = [registry.find(tx, reference) for reference in plan.models]
    references = tuple(model.reference for model in models)
    if repeated := next((each for each in references if references.count(each) > 1), None):
        raise BadInput(f"models: {repeated} is named twice, since a bare name means the latest. Keep one.")
    settled = {
        "models": references,
        "sites": None,
        "statement": _statement(plan.statement, models),
        "develop": plan.develop and plan.develop.model_copy(update={"sites": None}),
    }
    return PinnedPlan(
        plan=plan.model_copy(update=settled),
        stage="feasibility" if plan.feasibility else "evaluate",
        outcome=plan.outcome or _shared_outcome(models),
        models=tuple(map(pin_model, models)),
        lead=lead,
    )


def pin_model(model: PublishedModel) -> PinnedModel:
    return PinnedModel(
        name=model.name,
        version=model.version,
        digest=model.digest,
        features=tuple(feature.name for feature in model.features),
        developed_at=model.card.developed_at,
    )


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


def _shared_outcome(models: Sequence[PublishedModel]) -> str:
    if len({match_key(model.outcome) for model in models}) > 1:
        outcomes = ", ".join(f'{model.reference} predicts "{model.outcome}"' for model in models)
        raise BadInput(
            f"The models' outcomes differ: {outcomes}. Set outcome in the plan to the one to score."
        )
    return models[0].outcome


def _statement(stated: Statement, models: Sequence[PublishedModel]) -> Statement:
    """Where cards differ, the site sees each one's words."""
    parts = {}
    for part, words in stated:
        cards = {model.reference: said for model in models if (said := getattr(model.card.statement, part))}
        distinct = set(cards.values())
        each = (f"{reference}: {said}" for reference, said in cards.items())
        parts[part] = words or "\n".join(each if len(distinct) > 1 else distinct)
    return validated(
        Statement, parts, source="the statement that the models' cards give (write one in the plan)"
    )
