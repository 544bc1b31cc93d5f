"""Runs an approved plan on a site's snapshot."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from sitefit.models.model import Model
from sitefit.protocol.checking import as_run
from sitefit.protocol.plan import PinnedPlan
from sitefit_agent.analysis.cohorts import Cohorts, at_one_horizon
from sitefit_agent.analysis.examination import Examiner
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.learning.parallel import one_core_each
from sitefit_agent.local_result import ExactSection, LocalResult


@one_core_each()
def run_plan(
    pinned: PinnedPlan,
    site: str,
    models: Mapping[str, Model],
    snapshot: Snapshot,
    seed: int,
    period: tuple[date, date] | None = None,
) -> LocalResult:
    """`models` has the model to run for each pinned reference: under `adapted_in`, the site's own."""
    plan, outcome = pinned.plan, pinned.outcome
    exclusions = snapshot.dataset.outcome(outcome).exclusions

    def result(sections: tuple[ExactSection, ...]) -> LocalResult:
        """Made last, so that the rows' hashes are not held while the analysis is at its peak."""
        return LocalResult(
            snapshot=snapshot.digest,
            row_hashes=snapshot.row_hashes,
            sections=sections,
            period=period,
            simulated=snapshot.dataset.simulated,
            ineligible=sum(exclusions.values()) if exclusions else None,
        )

    def unexamined(cohorts: dict[str, Cohort]) -> tuple[ExactSection]:
        return (ExactSection(variant="primary", outcome=outcome, cohorts=cohorts),)

    if pinned.stage == "develop" and plan.develop:
        from sitefit_agent.learning.development.at_site import develop_at_site

        cohort = snapshot.cohort(plan.develop.features, outcome, horizon=pinned.horizon)
        developed = develop_at_site(cohort, pinned, seed=seed)
        return replace(result(unexamined({"": cohort})), developed=developed)
    analysis = as_run(pinned)
    in_order = {model.reference: models[model.reference] for model in pinned.models}
    in_order = at_one_horizon(in_order, pinned.horizon)
    if pinned.stage == "feasibility":
        cohorts = Cohorts.of(snapshot, in_order, outcome, analysis, period)
        return result(unexamined(cohorts.shared))
    examiner = Examiner(
        analysis=analysis,
        models=in_order,
        seed=seed,
        trained_here=frozenset(model.reference for model in pinned.models if model.released_by == site),
        keep=not (plan.adapted_in or plan.monitoring),
    )
    cohorts = Cohorts.for_analysis(snapshot, in_order, outcome, analysis, period)
    return result(examiner.examine(cohorts))
