"""A release of the shape that a plan would give. Its figures are made up, and pass the real checks."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import get_args

from sitefit.domain.feature import Feature
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.metric import metric_keys
from sitefit.protocol.checking import analyses_in, check_release, methods_in
from sitefit.protocol.figures import (
    Amount,
    Cells,
    FineScore,
    Gain,
    OutcomeCell,
    ReleasedDifference,
    Score,
    Totals,
)
from sitefit.protocol.findings import Variant
from sitefit.protocol.plan import Develop, Grouping, Monitoring, PinnedPlan, Plan
from sitefit.protocol.release import (
    FORMAT,
    Band,
    Breakdown,
    ClinicalCut,
    Developed,
    Layer,
    Measures,
    Period,
    Population,
    Release,
    ReleasedAlerts,
    ReleasedComparison,
    ReleasedGroup,
    ReleasedPerformance,
    ReleasedSection,
    ReleasedVerdict,
    Scores,
    Variable,
)
from sitefit.protocol.rounding import HIDDEN, to_step
from sitefit.rest.registry import ModelSummary
from sitefit.version import __version__

_COHORT = Population(events=1000, non_events=9000)
_BANDS = (
    Band(start=0, events=100, non_events=4900, mean_risk=0.021),
    Band(start=0.05, events=150, non_events=1850, mean_risk=0.072),
    Band(start=0.1, events=250, non_events=1450, mean_risk=0.14),
    Band(start=0.2, events=500, non_events=800, mean_risk=0.37),
)
# Scores that fit the bands above. An officer must see every score, so any other is shown as 0.1.
_SCORES = {
    "auroc": 0.8,
    "average_precision": 0.35,
    "brier": 0.077,
    "model_based_auroc": 0.81,
    "oe_ratio": 1.03,
    "calibration_intercept": 0.04,
    "calibration_slope": 0.98,
    "ici": 0.008,
    "e50": 0.01,
    "e90": 0.02,
    "lp_mean": -2.8,
    "lp_sd": 1.3,
    "harrell_c": 0.78,
    "hazard_slope": 0.97,
}
_ALERTS = ReleasedAlerts(
    patient_days=48000, alert_rate=Amount(value=19, se=0.3), lead_time=Amount(value=14, se=0.6)
)


def example_release(pinned: PinnedPlan, models: Sequence[ModelSummary]) -> Release:
    plan = pinned.plan
    analyses = analyses_in(pinned) if pinned.stage == "evaluate" else analyses_in(pinned)[:1]
    release = Release(
        format=FORMAT,
        version=__version__,
        task="0" * 32,
        plan_digest=pinned.digest,
        period=_first_period(plan.monitoring) if plan.monitoring else None,
        simulated=True,
        no_outcome=HIDDEN,
        unscored=Totals(events=60, non_events=HIDDEN) if plan.episodes else None,
        sections=tuple(_section(pinned, variant, outcome) for variant, outcome in analyses),
        variables=_variables(plan, models),
        developed=_developed(plan.develop) if plan.develop and pinned.stage == "develop" else None,
    )
    check_release(release, pinned)
    return release


def _cohort(plan: Plan) -> Population:
    if not plan.horizon:
        return _COHORT
    weighted = Totals(events=1000, non_events=9000)
    return Population(
        events=900, non_events=7100, design_effect=1.1, weighted=weighted, lost=2000, competing=300
    )


def _section(pinned: PinnedPlan, variant: Variant, outcome: str) -> ReleasedSection:
    models = [model.reference for model in pinned.models if pinned.stage == "evaluate"]
    methods: Sequence[MethodKey] = ("as_is",) if variant == "multiple_imputation" else methods_in(pinned)
    judged = models if variant == "primary" else []
    return ReleasedSection(
        variant=variant,
        outcome=outcome,
        cohort=_cohort(pinned.plan),
        performances=tuple(
            _performance(pinned.plan, model, method, whole=variant == "primary")
            for model in models
            for method in methods
        ),
        pairings=tuple(_pairings(judged, methods)),
        rulings=tuple(
            ReleasedVerdict(model=model, choice="as_is", evidence=("calibration_holds", "threshold_holds"))
            for model in judged
        ),
    )


def _performance(plan: Plan, model: str, method: MethodKey, *, whole: bool) -> ReleasedPerformance:
    return ReleasedPerformance(
        model=model,
        method=method,
        population=_cohort(plan),
        measures=_measures(plan, 1),
        alerts=_ALERTS if plan.episodes else None,
        threshold=0.06,
        recalibration=(0.03, 0.98)
        if plan.recalibration_coefficients and METHODS[method].changes == "risks"
        else None,
        bands=_BANDS if whole else (),
        breakdowns=tuple(_breakdown(plan, name, each) for name, each in plan.subgroups.items() if whole),
    )


def _measures(plan: Plan, groups: int) -> Measures:
    missed, false_alarms = max(to_step(150 // groups), 10), to_step(3600 // groups)
    cells = Cells(events=OutcomeCell(errors=missed), non_events=OutcomeCell(errors=false_alarms))
    clinical = tuple(ClinicalCut(threshold=at, cells=cells) for at in plan.clinical_thresholds)
    scores: dict[str, object] = {}
    for key, field in Scores.model_fields.items():
        if key in metric_keys("timed") and not plan.horizon:
            continue
        value, has_error = _SCORES.get(key, 0.1), {Score, FineScore} & set(get_args(field.annotation))
        scores[key] = {"value": value, "se": round(0.01 * groups**0.5, 3)} if has_error else value
    return Measures(scores=Scores.model_validate(scores), cells=cells, clinical=clinical)


def _breakdown(plan: Plan, name: str, grouping: Grouping) -> Breakdown:
    count = len(grouping.labels)
    size = Population(events=to_step(1000 // count), non_events=to_step(9000 // count))
    groups = (
        ReleasedGroup(levels=(label,), population=size, measures=_measures(plan, count))
        for label in grouping.labels
    )
    return Breakdown(grouping=name, groups=tuple(groups))


def _pairings(models: Sequence[str], methods: Sequence[MethodKey]) -> Iterator[ReleasedComparison]:
    within = [
        ((model, later), (model, first)) for model in models for first, later in combinations(methods, 2)
    ]
    between = [((model, method), (models[0], method)) for model in models[1:] for method in methods]
    for (model, method), (against_model, against_method) in (*within, *between):
        yield ReleasedComparison(
            model=model,
            method=method,
            against_model=against_model,
            against_method=against_method,
            auroc=ReleasedDifference(value=0, se=0.002),
            brier=Gain(value=0, se=0.0004),
        )


def _variables(plan: Plan, models: Sequence[ModelSummary]) -> tuple[Variable, ...]:
    first_use: dict[str, Variable] = {}
    for model in models:
        for feature in model.features:
            first_use.setdefault(
                feature.name, _variable(model.reference, feature, described=plan.cohort_table)
            )
    return tuple(first_use.values())


def _variable(model: str, feature: Feature, *, described: bool) -> Variable:
    levels = len(feature.categories)
    return Variable(
        model=model,
        name=feature.name,
        missing=200,
        quartiles=(10, 20, 30) if described and not levels else None,
        counts=tuple(to_step(9800 // levels) for _ in range(levels * described)),
    )


def _developed(develop: Develop) -> Developed:
    inputs = sum(feature.columns for feature in develop.features)
    if develop.multi_site:
        terms = range(inputs + 1)
        curvature = tuple(tuple(100.0 * (row == column) for column in terms) for row in terms)
        return Developed(coefficients=(0.123456789,) * len(terms), curvature=curvature)
    widths = [develop.widths[0], 1] if develop.kind == "mlp" else [1]
    layers = (
        Layer(weights=((0.123456,) * width,) * rows, biases=(-2.34567,) * width)
        for rows, width in zip([inputs, *widths], widths, strict=False)
    )
    return Developed(layers=tuple(layers), threshold=0.06)


def _first_period(monitoring: Monitoring) -> Period:
    return Period(start=monitoring.start, end=next(monitoring.ends(after=monitoring.start)))
