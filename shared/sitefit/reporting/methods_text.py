"""The methods in words: what a plan asks for and, given results, what really ran."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from sitefit.domain.estimate import FEWEST_TO_PREDICT
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.statement import Statement
from sitefit.protocol.plan import Analysis, Develop, Plan, Protocol
from sitefit.reporting.document import Table
from sitefit.reporting.model_card import stated
from sitefit.results.schema import Performance, Results
from sitefit.results.sentences import LOCAL_SCALING_NOTE, SAMPLED_NOTE
from sitefit.wording import listed

MISSING_DATA = (
    "Rows with no outcome are left out and counted. A missing predictor takes the model's own value for "
    "it or, if the model has none, the local median or mode; trees that route missing values do so "
    "themselves. Values outside a predictor's possible limits count as missing."
)
MEASURES = (
    "Discrimination is measured by AUROC, with DeLong's interval on the logit scale. Calibration is "
    "measured by the ratio of observed to expected events (O/E), the calibration intercept and slope, and "
    "the integrated calibration index (ICI), and overall accuracy by the Brier score. Sensitivity, "
    "specificity and predictive values have Wilson intervals. All intervals are 95%, and allow for any "
    "weights, and for repeat visits where patients are identified."
)
VERDICT = (
    "The verdict names the least change for which a need is both shown and large enough to matter. It asks "
    "whether the inputs are there, whether the model ranks patients, whether it adds net benefit, whether "
    "the closed test of Vergouwe et al. (Stat Med 2017) rejects its risks at 5%, whether new coefficients "
    "beat recalibration in unseen patients, and whether its threshold misses a stated target. A verdict "
    "that finds no fault needs 100 patients with the outcome and 100 without. It is a close call if a "
    "figure that could change it lies within one standard error of doing so, or 1.96 under holdout."
)
POOLING = (
    "External sites are pooled by random-effects meta-analysis (REML), with AUROC and rates as logits and "
    f"O/E as a log. Intervals are Hartung and Knapp's, and a prediction interval needs {FEWEST_TO_PREDICT} "
    "sites. A site where a model was developed is shown apart, and figures that a method fixes by "
    "construction are not pooled. Paired differences, net benefit, subgroups and the calibration curve are "
    "pooled in the same way. A hidden count enters as the range that it allows, and a site that is too small "
    "for figures of its own still enters O/E."
)
DISCLOSURE = (
    "No patient record leaves a site. Counts are rounded to the nearest 5, or to about the weight of 5 "
    "patients if they are weighted, and a count of 7 or fewer is hidden. By default, a metric is released "
    "only if it rests on 20 patients with the outcome and 20 without. Curves are drawn from counts in fixed "
    "bands of risk. Intervals are worked out from these rounded figures."
)

_BY_EPISODE = (
    "An episode with no such score is left out, and counted. An alert is a rise to the threshold, and its "
    "rate is per 100 days in which scores counted, with the variance of a ratio. Lead time is the "
    "interquartile mean of the hours from the first alert to the event. Both are pooled on the log scale."
)
_AT_A_HORIZON = (
    "The outcome is a time to an event, read at the horizon. A competing event counts as no event. Patients "
    "lost before the horizon are allowed for by inverse probability of censoring weights, from the reverse "
    "Kaplan–Meier curve of each site, subgroup and period, and variances allow for estimating it. Where a "
    "log-rank test for trend at 1% finds that loss depends on predicted risk, the curve is estimated within "
    "fifths of risk, or finer groups if the trend remains. Harrell's C and the slope of a Cox fit are given "
    "unless events compete."
)
PROTOCOLS: dict[Protocol, str] = {
    "cross_fit": (
        "Whatever is fitted to local outcomes is cross-fitted: patients are divided into five folds, "
        "stratified by outcome, and each fold is scored by a fit to the other four."
    ),
    "holdout": (
        "Patients are divided at random, stratified by outcome, as in Yang et al. (npj Digit Med "
        "2022;5:69): 60% for fitting (half of them for fine-tuning), 20% for setting the threshold and "
        "20% for scoring. A locally scaled model's scored rows are imputed and scaled on themselves."
    ),
    "temporal": (
        "The earliest two thirds of patients, by first visit, are used for fitting, and the later third "
        "is scored. Undated rows, and an earlier patient's later visits, are left out."
    ),
}


def unstated(statement: Statement) -> list[str]:
    return [name.lower() for name, words in stated(statement).items() if not words]


def planned_methods(analysis: Analysis, methods: Iterable[MethodKey]) -> Table:
    return Table.of("Methods", (_described(analysis, each) for each in methods))


def methods_run(analysis: Analysis, results: Results) -> Table:
    """Each method that has a row in the results, with how often it gave figures."""
    rows = (
        _described(analysis, method) | {"Gave figures": _tally(found)}
        for method in METHODS
        if (found := [each for each in results.results if each.method == method])
    )
    return Table.of("Methods, and how often each gave figures", rows)


def threshold(analysis: Analysis, methods: Iterable[MethodKey]) -> str:
    if not any(METHODS[each].adapts for each in methods):
        return "A patient is flagged at or above the model's own threshold."
    rate, target = (
        ("specificity", analysis.target_specificity)
        if analysis.target_specificity
        else ("sensitivity", analysis.target_sensitivity)
    )
    if analysis.keep_threshold:
        return (
            "A patient is flagged at or above the threshold. The plan states no target, so a model's "
            "threshold stays where it is on the risk scale, unless the model states one. For comparison, a "
            f"local threshold is set to reach the model's target, or else a {rate} of {target:g}."
        )
    confidence = analysis.sensitivity_confidence
    aim = f"with probability {confidence:g} in the population" if confidence else "on the fitting rows"
    return (
        f"A patient is flagged at or above the threshold. A new threshold is set to reach a {rate} of "
        f"{target:g} {aim}, and never comes from rows that trained weights."
    )


def scaling(results: Results) -> str:
    models = list(dict.fromkeys(each.model for each in results.results if LOCAL_SCALING_NOTE in each.notes))
    if not models:
        return ""
    return (
        f"The numeric inputs of {listed(models)} were standardised on local patients, so calibration as "
        "published assumes the development case mix."
    )


def further_analyses(analysis: Analysis, results: Results | None = None) -> tuple[str, ...]:
    """With results, one that gave no figure anywhere is said to have given none."""
    found = results.sensitivity_analyses if results else ()
    gave: set[tuple[str, str]] = {
        (each.variant, each.outcome if each.variant == "secondary_outcome" else "")
        for each in found
        if any(map(measured, each.results))
    }
    gave |= {(each.grouping, "subgroup") for each in (results.subgroups if results else ())}
    empty = " This was planned, but gave no figures."
    said = [words + (empty if results and key not in gave else "") for key, words in _planned(analysis)]
    if analysis.horizon or (results and results.horizon):
        said.append(_AT_A_HORIZON)
    if analysis.episodes:
        said.append(f"{analysis.episodes.in_words} {_BY_EPISODE}")
    if analysis.clinical_thresholds:
        said.append(
            f"Net benefit is given at risks of {listed([f'{at:g}' for at in analysis.clinical_thresholds])}."
        )
    return tuple(said)


def _planned(analysis: Analysis) -> Iterator[tuple[tuple[str, str], str]]:
    for name, groups in analysis.subgroups.items():
        gaps = f"Gaps are measured from {groups.reference or groups.labels[0]}."
        yield (name, "subgroup"), f"Subgroups by {name}: {listed(groups.labels)}. {gaps}"
    for name in analysis.secondary_outcomes:
        yield ("secondary_outcome", name), f"The analysis is repeated for the outcome {name}."
    if analysis.complete_cases:
        yield ("complete_cases", ""), "The analysis is repeated on rows with no missing predictor."
    if analysis.imputations:
        words = (
            f"The unchanged model is scored again on {analysis.imputations} data sets completed by chained "
            "equations, and the figures are combined by Rubin's rules."
        )
        yield ("multiple_imputation", ""), words
    if analysis.local_scaling:
        yield ("local_scaling", ""), "Each model that publishes a scaler is also run with a local one."


def design(plan: Plan) -> Iterator[str]:
    """What sets this plan apart from a single validation of published models."""
    if plan.feasibility:
        yield (
            "This is a feasibility study. No model is run: sites return only rounded counts and missingness."
        )
    if plan.develop:
        yield _development(plan.develop)
    if plan.adapted_in:
        yield f"Each site runs, frozen, the adapted models that it kept from the study {plan.adapted_in}."
    if watch := plan.monitoring:
        until = f" until {watch.end}" if watch.end else ""
        yield (
            f"The analysis is repeated every {watch.every} from {watch.start}{until}, over periods that do "
            f"not overlap. {watch.closing} Its rows with no outcome are left out, and counted. "
            "A period with too few patients is joined to the next. An alert is raised when "
            "AUROC, O/E or sensitivity departs from the site's earlier periods, with the chance of a "
            "false alert held to 5% a year."
        )


def sampling(results: Results) -> str:
    if not any(SAMPLED_NOTE in each.stamps for each in results.flow):
        return ""
    return (
        "Where a site analysed a sample, such as of cases and controls, each row has a sampling weight, so "
        "that estimates describe all of its patients."
    )


def imbalance(plan: Plan) -> str:
    if plan.develop and plan.develop.matched_controls:
        return (
            "Models were trained on 20 age-matched controls for each case. Every figure is measured on all "
            "of a site's scored patients, with no matching."
        )
    return "No method was used to balance the classes."


def measured(result: Performance) -> bool:
    return any(each.value is not None for each in result.metrics.values())


def _development(develop: Develop) -> str:
    features = listed([each.name for each in develop.features])
    if develop.multi_site:
        return (
            f"One logistic model is first developed between the sites, on {features}, from a single "
            "exchange of each site's fit and its curvature, with a ridge prior of precision "
            f"{develop.prior_precision:g}. Each of those sites then scores the fit made without it."
        )
    kind = "a logistic model"
    if develop.kind == "mlp":
        grid = {
            "widths": develop.widths,
            "learning rates": develop.learning_rates,
            "dropouts": develop.dropouts,
        }
        searched = "; ".join(
            f"{name} {', '.join(f'{value:g}' for value in values)}" for name, values in grid.items()
        )
        kind = (
            f"a network with one hidden layer, chosen by five-fold grid search ({searched}; at most "
            f"{develop.epochs} epochs)"
        )
    matched = " Training uses 20 age-matched controls for each case." if develop.matched_controls else ""
    return (
        f"Each developing site first trains {kind}, on {features}.{matched} At its own site, such a model "
        "is only refitted under the protocol, so it is never scored on rows that trained it."
    )


def _described(analysis: Analysis, method: MethodKey) -> dict[str, str]:
    tuning = analysis.fine_tune
    frozen = f", with the first {tuning.frozen_layers} layers frozen" if tuning.frozen_layers else ""
    settings = (
        f"Adam for {tuning.epochs} epochs in batches of {tuning.batch_size} at a learning rate of "
        f"{tuning.learning_rate:g}{frozen}"
    )
    return {
        "Method": METHODS[method].label,
        "What changes": METHODS[method].description.format(tuning=settings),
    }


def _tally(results: Sequence[Performance]) -> str:
    reasons = Counter(
        each.metrics["auroc"].reason or "no reason given" for each in results if not measured(each)
    )
    absent = "".join(f" {count} did not: {reason.rstrip('.')}." for reason, count in reasons.items())
    return f"{len(results) - reasons.total()} of {len(results)} evaluations.{absent}"
