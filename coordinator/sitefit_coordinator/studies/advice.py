"""Warnings of what a plan omits and a report will need. Adding it later needs new approvals."""

from collections.abc import Iterator, Sequence

from sitefit.domain.feature import match_key
from sitefit.domain.method import METHODS
from sitefit.models.model import Model
from sitefit.protocol.checking import methods_in
from sitefit.protocol.plan import PinnedPlan
from sitefit.wording import listed
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import SiteRow
from sitefit_coordinator.studies import registry


def warnings(tx: Transaction, pinned: PinnedPlan, sites: Sequence[SiteRow]) -> Iterator[str]:
    yield from about_declined(tx, pinned)
    yield from _about_meaning(tx, pinned)
    if pinned.stage != "feasibility":
        yield from _about_the_report(pinned)
    yield from _about_sites(pinned, sites)


def about_declined(tx: Transaction, pinned: PinnedPlan) -> Iterator[str]:
    """The methods that a model cannot take. Only its file says which, so that is read only if need be."""
    methods = methods_in(pinned)
    for each in pinned.models if any(METHODS[key].needs for key in methods) else ():
        model = Model.from_bytes(registry.file(tx, each.digest))
        declined = {key: reason for key in methods if (reason := model.declines(key))}
        reasons = " ".join(dict.fromkeys(declined.values()))
        if len(declined) == len(methods):
            yield f"{each.reference} declines every method, and will have no figures. {reasons} Add as_is."
        elif declined:
            yield f"{each.reference} declines {listed(list(declined))}. {reasons}"


def _about_meaning(tx: Transaction, pinned: PinnedPlan) -> Iterator[str]:
    models = [registry.find(tx, model.reference) for model in pinned.models]
    for model in models:
        if match_key(model.outcome) != match_key(pinned.outcome):
            yield (
                f'{model.reference} predicts "{model.outcome}", but will be scored on "{pinned.outcome}". '
                "Check that both mean the same event and horizon: no figure will show it if not."
            )
    if len(horizons := {model.card.statement.outcome_horizon for model in models} - {""}) > 1:
        named = "; ".join(sorted(horizons))
        yield f"The models' cards give different horizons ({named}). Check that they agree."
    if unstated := [part for part, words in pinned.statement if not words]:
        yield (
            f"Neither the plan nor a model's card states {', '.join(unstated)}. Sites confirm these words, "
            "and the report quotes them. Add them under [statement]."
        )


def _about_the_report(pinned: PinnedPlan) -> Iterator[str]:
    plan = pinned.plan
    if not plan.cohort_table:
        yield "The report will have no table of the participants (TRIPOD+AI 20b). Add cohort_table = true."
    if not plan.subgroups:
        yield (
            "The report will not show performance in subgroups (TRIPOD+AI 14 and 23a). "
            'Add, for example, subgroups = { sex = ["female", "male"] }.'
        )
    if not (plan.complete_cases or plan.imputations):
        yield (
            "Nothing will test the effect of imputing missing values (TRIPOD+AI 11). "
            "Add complete_cases = true or imputations = 10."
        )
    if any(METHODS[each].changes == "risks" for each in plan.methods) and not plan.recalibration_coefficients:
        yield (
            "The report will not give the recalibrated models (TRIPOD+AI 24). "
            "Add recalibration_coefficients = true."
        )
    if not plan.clinical_thresholds:
        yield (
            "Net benefit will be known only at the edges of the risk bands. If a decision has a threshold, "
            "add, for example, clinical_thresholds = [0.1]."
        )


def _about_sites(pinned: PinnedPlan, sites: Sequence[SiteRow]) -> Iterator[str]:
    if invited := [site.name for site in sites if site.state == "invited"]:
        yield f"Not joined yet, so their tasks will wait: {', '.join(invited)}."
    for model in pinned.models:
        if own := [site.name for site in sites if site.name in model.developed_at]:
            yield f"{model.reference} was developed at {', '.join(own)}: shown apart there, and not pooled."
