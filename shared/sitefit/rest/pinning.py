"""Settles every default of a plan, so that the digest which a site approves leaves nothing open."""

from collections.abc import Sequence

from sitefit.domain.feature import match_key
from sitefit.domain.horizon import Horizon
from sitefit.domain.schema import copied
from sitefit.domain.statement import Statement
from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.models.horizons import shared_horizon
from sitefit.models.survival import Survival
from sitefit.protocol.plan import PinnedModel, PinnedPlan, Plan
from sitefit.rest.registry import ModelSummary


def pin_plan(plan: Plan, models: Sequence[ModelSummary], lead: str) -> PinnedPlan:
    if plan.monitoring and plan.monitoring.follow_up_days is None:
        raise BadInput(
            "monitoring: state how many days after a patient's date the outcome is known, at most, so that "
            "no period closes on part of its outcomes. Under [monitoring], add follow_up_days = 28 for "
            "28-day mortality, or follow_up_days = 0 for an outcome that is known on the day."
        )
    references = tuple(model.reference for model in models)
    if repeated := next((each for each in references if references.count(each) > 1), None):
        raise BadInput(f"models: {repeated} is named twice, since a bare name means the latest. Keep one.")
    horizon = _horizon(plan, models)
    settled = {
        "horizon": horizon and horizon.length,
        "models": references,
        "sites": None,
        "statement": _statement(plan.statement, models),
        "develop": plan.develop and plan.develop.model_copy(update={"sites": None}),
    }
    return PinnedPlan(
        plan=plan.settled().model_copy(update=settled),
        stage="feasibility" if plan.feasibility else "evaluate",
        outcome=plan.outcome or _shared_outcome(models),
        models=tuple(map(pin_model, models)),
        lead=lead,
        time_unit=horizon.unit if horizon else None,
    )


def _horizon(plan: Plan, models: Sequence[ModelSummary]) -> Horizon | None:
    timed = {model.reference: model.survival for model in models}
    if plan.develop:
        stated = plan.horizon and Survival(unit=plan.develop.time_unit, horizons=(plan.horizon,))
        timed = {"of [develop]": stated or None} | timed
    horizon = shared_horizon(timed, plan.horizon)
    if horizon and plan.episodes:
        raise BadInput("episodes: a risk by a horizon cannot be judged by episode. Remove [episodes].")
    if horizon and horizon.unit and plan.monitoring:
        days = int(horizon.in_unit("days"))
        if (plan.monitoring.follow_up_days or 0) < days:
            raise BadInput(
                f"monitoring: a period cannot close before its patients reach the horizon of {horizon}. "
                f"Set follow_up_days = {days} or more, or choose a shorter horizon."
            )
    return horizon


def pin_model(model: ModelSummary) -> PinnedModel:
    return copied(PinnedModel, model, model.card, features=tuple(each.name for each in model.features))


def _shared_outcome(models: Sequence[ModelSummary]) -> str:
    if len({match_key(model.outcome) for model in models}) > 1:
        outcomes = ", ".join(f'{model.reference} predicts "{model.outcome}"' for model in models)
        raise BadInput(
            f"The models' outcomes differ: {outcomes}. Set outcome in the plan to the one to score."
        )
    return models[0].outcome


def _statement(stated: Statement, models: Sequence[ModelSummary]) -> Statement:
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
