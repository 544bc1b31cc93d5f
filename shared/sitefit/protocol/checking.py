"""Checks a release against its plan. The gate and the coordinator both run this one check.

The schema fixes each number's rounding. Here every name must be the plan's, every part must be one that the
plan asks for, and every figure must rest on enough patients.
"""

from collections.abc import Hashable, Iterable, Sequence
from datetime import date

from pydantic import ValidationError

from sitefit.domain.method import AT_DEVELOPMENT_SITE, METHODS, MethodKey
from sitefit.errors import BadInput
from sitefit.protocol.figures import Cells, FineScore, ReleasedDifference
from sitefit.protocol.findings import Variant
from sitefit.protocol.plan import Develop, Monitoring, PinnedPlan, Plan
from sitefit.protocol.release import (
    BAND_EDGES,
    FEWEST_BANDS,
    FLOOR,
    Breakdown,
    Developed,
    Measures,
    Population,
    Release,
    ReleasedGroup,
    ReleasedPerformance,
    ReleasedSection,
)
from sitefit.protocol.rounding import HIDDEN, STEP, auroc_places, count_range, to_decimals


def read_release(content: bytes, pinned: PinnedPlan, *, task: str) -> Release:
    """Parse received bytes. No message quotes them, since a refused release must not reach a log."""
    try:
        release = Release.model_validate_json(content, strict=True)
    except ValidationError as error:
        raise _broken(f"it does not fit the schema ({error.errors()[0]['type']})") from None
    # Spare digits, repeated keys and spacing could all carry what the fields do not.
    _require(release.canonical() == content, "it is not in its canonical spelling")
    _require(release.task == task, "it belongs to another task")
    check_release(release, pinned)
    return release


def check_release(release: Release, pinned: PinnedPlan) -> None:
    plan = pinned.plan
    _require(release.plan_digest == pinned.digest, "it belongs to another plan")
    _once(release.stamps)
    _once((section.variant, section.outcome) for section in release.sections)
    primary = release.sections[0]
    _require(primary.variant == "primary" and primary.cohort, "it lacks the main analysis")
    floor = 2 * STEP if "floor" in release.stamps else FLOOR
    for section in release.sections:
        _check_section(section, pinned, floor)
    _check_variables(release, pinned)
    _require(plan.episodes or not release.unscored, "only a plan with episodes leaves any out")
    _require(bool(release.period) == bool(plan.monitoring), "only a monitored plan has periods")
    if release.period and plan.monitoring:
        _check_period(release.period.start, release.period.end, plan.monitoring)
    _require(bool(release.developed) == (pinned.stage == "develop"), "only a plan that develops has weights")
    if release.developed and plan.develop:
        _check_developed(release.developed, plan.develop)


def names_in(pinned: PinnedPlan) -> frozenset[str]:
    """A plan's features, outcomes and groupings: all that a status may mention (release rule 7)."""
    plan = pinned.plan
    developed = [feature.name for feature in plan.develop.features] if plan.develop else []
    used = [name for model in pinned.models for name in model.features]
    return frozenset({pinned.outcome, *plan.secondary_outcomes, *plan.subgroups, *developed, *used})


def as_run(pinned: PinnedPlan) -> Plan:
    """A site's adapted model is run as it is used, frozen and on every patient, whatever the plan lists."""
    frozen = {"methods": ("as_is",), "protocol": "cross_fit"}
    return pinned.plan.model_copy(update=frozen) if pinned.plan.adapted_in else pinned.plan


def methods_in(pinned: PinnedPlan) -> tuple[MethodKey, ...]:
    return as_run(pinned).methods


def leaves_the_choice(methods: Sequence[MethodKey]) -> bool:
    """Whether the verdict chooses the method, which then has a row and is saved, listed or not.

    To name one method is to ask for that method alone.
    """
    return len(methods) > 1


def describes_cohort(pinned: PinnedPlan) -> bool:
    """A study that develops models leaves its cohort table to the stage that evaluates them."""
    return pinned.plan.cohort_table and pinned.stage != "develop"


def analyses_in(pinned: PinnedPlan) -> list[tuple[Variant, str]]:
    """Each variant that the plan asks for, with its outcome."""
    plan = pinned.plan
    asked: dict[Variant, object] = {
        "primary": True,
        "local_scaling": plan.local_scaling,
        "complete_cases": plan.complete_cases,
        "multiple_imputation": plan.imputations,
    }
    analyses = [(variant, pinned.outcome) for variant, wanted in asked.items() if wanted]
    return analyses + [("secondary_outcome", outcome) for outcome in plan.secondary_outcomes]


def _check_section(section: ReleasedSection, pinned: PinnedPlan, floor: int) -> None:
    _require((section.variant, section.outcome) in analyses_in(pinned), "an analysis is not the plan's")
    figures = section.performances or section.pairings or section.rulings
    _require(bool(section.withheld) != bool(section.cohort), "an analysis is neither sent nor withheld")
    _require(not figures or (section.cohort and pinned.stage == "evaluate"), "it has figures not asked for")
    _check_follow_up(section, pinned)
    methods = {model.reference: set(methods_in(pinned)) for model in pinned.models}
    for model in pinned.models:
        if section.variant == "multiple_imputation":
            methods[model.reference] = {"as_is"}
        elif model.released_by:
            methods[model.reference].add(AT_DEVELOPMENT_SITE)
    features = {model.reference: model.features for model in pinned.models}
    _once(ruling.model for ruling in section.rulings)
    for ruling in section.rulings:
        _require(ruling.model in methods, "a verdict names an unknown model")
        _require(set(ruling.missing_inputs) <= set(features[ruling.model]), "a feature is not the plan's")
        _require(ruling.runner_up != ruling.choice, "a verdict is its own runner-up")
        _once(ruling.evidence)
        _once(ruling.missing_inputs)
        if leaves_the_choice(methods_in(pinned)):
            methods[ruling.model] |= {method for method in METHODS if method == ruling.choice}
    _once((performance.model, performance.method) for performance in section.performances)
    for performance in section.performances:
        _require(performance.method in methods.get(performance.model, ()), "a model or method is unknown")
        _check_performance(performance, pinned.plan, floor)
        whole_cohort_only = performance.bands or performance.breakdowns
        _require(section.variant == "primary" or not whole_cohort_only, "only the main analysis has tables")
    measured = {(each.model, each.method): each.population for each in section.performances if each.measures}
    _once((each.model, each.method, each.against_model, each.against_method) for each in section.pairings)
    for pairing in section.pairings:
        for side in ((pairing.model, pairing.method), (pairing.against_model, pairing.against_method)):
            _require(side in measured, "a comparison has a side that was not measured")
            _check_auroc(pairing.auroc, measured[side])


def _check_follow_up(section: ReleasedSection, pinned: PinnedPlan) -> None:
    groups = (group for each in section.performances for part in each.breakdowns for group in part.groups)
    parts: list[ReleasedPerformance | ReleasedGroup] = [*section.performances, *groups]
    populations = filter(None, (section.cohort, *(each.population for each in parts)))
    scores = (each.measures.scores for each in parts if each.measures)
    timed = (
        section.loss_depends_on_risk
        or any(each.lost or each.competing for each in populations)
        or any(each.harrell_c or each.hazard_slope for each in scores)
    )
    _require(pinned.horizon or not timed, "only a plan with a horizon has follow-up")


def _check_alerts(performance: ReleasedPerformance, plan: Plan) -> None:
    if alerts := performance.alerts:
        _require(plan.episodes, "only a plan with episodes has alerts")
        cells = performance.measures.cells if performance.measures else None
        if not (cells and cells.events):
            raise _broken("alerts are sent only with their threshold's table")
        _require(not (cells.events.correct and alerts.lead_time), "a lead time rests on too few patients")


def _check_performance(performance: ReleasedPerformance, plan: Plan, floor: int) -> None:
    _check_alerts(performance, plan)
    if performance.measures is None:
        fitted = performance.threshold is not None or performance.recalibration
        _require(performance.declined or performance.withheld, "a missing result has no reason")
        _require(not (fitted or performance.bands or performance.breakdowns), "a missing result has figures")
        has_totals = performance.population and METHODS[performance.method].keeps_risks
        _require(performance.mean_risk is None or has_totals, "a mean risk is not the model's own")
        return
    _require(not (performance.declined or performance.withheld), "a withheld result has figures")
    _require(performance.mean_risk is None, "a mean risk is sent only under the floor")
    _require(
        plan.recalibration_coefficients or not performance.recalibration, "coefficients were not asked for"
    )
    _once(performance.by_construction)
    _check_measures(performance.measures, performance.population, plan, floor)
    for cells in _tables(performance.measures):
        _require(bool(cells.events) == bool(cells.non_events), "a table lacks one of its classes")
    if starts := [band.start for band in performance.bands]:
        fixed = starts[0] == 0 and starts[1:] == sorted(set(starts[1:]) & set(BAND_EDGES))
        _require(fixed and len(starts) >= FEWEST_BANDS, "its risk bands are not the fixed ones")
    _once(breakdown.grouping for breakdown in performance.breakdowns)
    for breakdown in performance.breakdowns:
        _check_breakdown(breakdown, plan, floor)


def _check_measures(measures: Measures, population: Population | None, plan: Plan, floor: int) -> None:
    if population is None:
        raise _broken("a result has no totals")
    for totals in (population, population.patients or population):
        enough = all(count != HIDDEN and count >= floor for count in (totals.events, totals.non_events))
        _require(enough, "a metric rests on too few patients")
    represented = population.represented
    _require(HIDDEN not in (represented.events, represented.non_events), "a metric rests on a hidden total")
    _check_auroc(measures.scores.auroc, population)
    _check_auroc(measures.scores.harrell_c, population)
    _once(cut.threshold for cut in measures.clinical)
    for cut in measures.clinical:
        _require(cut.threshold in plan.clinical_thresholds, "a clinical threshold is not the plan's")
        _require(bool(cut.cells) != bool(cut.withheld), "a clinical threshold is neither sent nor withheld")
    for cells in _tables(measures):
        for cell, total in ((cells.events, represented.events), (cells.non_events, represented.non_events)):
            fits = not cell or not cell.errors or count_range(cell.errors)[0] < count_range(total)[0]
            _require(fits, "a cell leaves too few for the rest of its class")


def _tables(measures: Measures) -> list[Cells]:
    return [cells for cells in (measures.cells, *(cut.cells for cut in measures.clinical)) if cells]


def _check_auroc(score: FineScore | ReleasedDifference | None, population: Population | None) -> None:
    if score and population:
        totals = population.patients or population
        places = auroc_places(count_range(totals.events)[1], count_range(totals.non_events)[1])
        _require(score.value == to_decimals(score.value, places), "an AUROC has too many decimals")


def _check_breakdown(breakdown: Breakdown, plan: Plan, floor: int) -> None:
    _require(breakdown.grouping in plan.subgroups, "a grouping is not the plan's")
    if breakdown.withheld:
        _require(not breakdown.groups, "a withheld breakdown has figures")
        return
    levels = sorted(level for group in breakdown.groups for level in group.levels)
    _require(levels == sorted(plan.subgroups[breakdown.grouping].labels), "the levels are not the plan's")
    _require(len(breakdown.groups) > 1, "a breakdown has one group")
    for group in breakdown.groups:
        _check_measures(group.measures, group.population, plan, floor)
        for cells in _tables(group.measures):
            hidden = any(cell and cell.is_hidden for cell in (cells.events, cells.non_events))
            _require(not hidden, "a subgroup has a hidden cell")


def _check_variables(release: Release, pinned: PinnedPlan) -> None:
    features = {model.reference: model.features for model in pinned.models}
    if pinned.stage == "develop" and pinned.plan.develop:
        features = {pinned.plan.name: tuple(feature.name for feature in pinned.plan.develop.features)}
    described = describes_cohort(pinned)
    _once((variable.model, variable.name) for variable in release.variables)
    for variable in release.variables:
        _require(variable.name in features.get(variable.model, ()), "a feature is not the plan's")
        _require(described or not (variable.quartiles or variable.counts), "a cohort table was not asked for")


def _check_period(start: date, end: date, monitoring: Monitoring) -> None:
    _require(
        monitoring.start <= start < end <= (monitoring.end or date.max), "its period is outside the plan"
    )
    for day in (start, end):
        _require(
            day.day == 1 or day in (monitoring.start, monitoring.end), "its period is not a calendar one"
        )


def _check_developed(developed: Developed, develop: Develop) -> None:
    inputs = sum(feature.columns for feature in develop.features)
    _require(set(developed.skipped_widths) <= set(develop.widths), "a width is not the plan's")
    if develop.multi_site:
        sizes = {len(developed.coefficients), len(developed.curvature), *map(len, developed.curvature)}
        alone = not developed.layers and developed.threshold is None
        _require(alone and sizes == {inputs + 1}, "the fit does not match the plan's features")
        return
    alone = not (developed.coefficients or developed.curvature)
    _require(alone and developed.threshold is not None, "it is not one model with its threshold")
    widths = [len(layer.biases) for layer in developed.layers]
    allowed = [[width, 1] for width in develop.widths] if develop.kind == "mlp" else [[1]]
    _require(widths in allowed, "the model is not of the plan's kind")
    for layer, rows in zip(developed.layers, [inputs, *widths], strict=False):
        shaped = len(layer.weights) == rows and {len(row) for row in layer.weights} == {len(layer.biases)}
        _require(shaped, "the weights do not match the plan's features")


def _once(items: Iterable[Hashable]) -> None:
    listed = list(items)
    _require(len(set(listed)) == len(listed), "an entry is repeated")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise _broken(fault)


def _broken(fault: str) -> BadInput:
    return BadInput(
        f"The release is refused: {fault}. Check that both sides run the same version of sitefit."
    )
