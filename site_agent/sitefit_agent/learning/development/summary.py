"""Describes a developed model: its coefficients, sample size, cautions and card."""

from collections.abc import Mapping

import numpy as np

from sitefit.domain.estimate import Estimate
from sitefit.models.card import Card
from sitefit.models.design import Design
from sitefit.results.development import KIND_NAMES, Coefficient, DevelopmentResult, Refits, SampleSizeCheck
from sitefit.stats.samplesize import development_size
from sitefit.version import __version__
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.development.pipeline import Fitted, Pipeline

# Below this, no size would do; above it, the criteria are taken at it, which errs towards more patients.
USEFUL_AUROC = (0.51, 0.95)
WORRYING_SHRINKAGE = 0.9


def coefficients(design: Design, fitted: Fitted, shrunk: Fitted | None) -> tuple[Coefficient, ...]:
    """A regression's equation, in the features' own units."""
    if len(fitted.layers) > 1:
        return ()
    terms = ["intercept", *design.labels, *["baseline survival"] * (fitted.baseline is not None)]
    after = _in_raw_units(shrunk) if shrunk else [None] * len(terms)
    return tuple(
        Coefficient(term=term, value=value, shrunk=other)
        for term, value, other in zip(terms, _in_raw_units(fitted), after, strict=True)
    )


def _in_raw_units(fitted: Fitted) -> list[float]:
    [(weights, bias)] = fitted.layers
    slopes = weights[:, 0] / fitted.preprocessing.scale
    baseline = [] if fitted.baseline is None else [fitted.baseline]
    return [float(bias[0] - slopes @ fitted.preprocessing.centre), *slopes.tolist(), *baseline]


def sample_size(cohort: Cohort, auroc: float, *, is_network: bool) -> SampleSizeCheck:
    """Riley's criteria, in patients, at the AUROC that was found.

    An imputed value says nothing of its feature's effect, so each feature must be observed in enough of them.
    Patients who were lost before the horizon are not counted, which errs towards more patients.
    """
    counted, everyone, prevalence = "patients", cohort.patients, cohort.outcome.prevalence
    if (follow_up := cohort.outcome.follow_up) and follow_up.lost.any():
        cohort, counted = cohort.take(np.flatnonzero(~follow_up.lost)), "patients with a known outcome"
    parameters, patients = Design(cohort.features).width, cohort.patients
    observed, scarcest = _least_observed(cohort)
    required = None
    sentence = (
        f"At an AUROC of {auroc:.2f} the features barely predict the outcome, so no sample size would do."
    )
    if auroc >= USEFUL_AUROC[0]:
        needed = development_size(
            prevalence=prevalence, parameters=parameters, auroc=min(auroc, USEFUL_AUROC[1])
        )
        required = needed.n
        enough = "may be large enough" if is_network else "is large enough"
        held = f", of whom {observed:,} have a value for {scarcest}" if observed < patients else ""
        sentence = (
            f"The sample {enough if observed >= required else 'is too small'}: it has {patients:,} "
            f"{counted}{held}, and {parameters} parameter{'s need' if parameters > 1 else ' needs'} "
            f"{required:,} ({needed.events:,} events) at an AUROC of {auroc:.2f}."
        )
        if is_network:
            sentence += " That is a logistic model's need, and only a lower bound for a network."
    sufficient = required is not None and observed >= required
    return SampleSizeCheck(
        parameters=parameters, patients=everyone, required=required, sufficient=sufficient, sentence=sentence
    )


def _least_observed(cohort: Cohort) -> tuple[int, str]:
    """The fewest patients who have a value for any one feature, and that feature."""
    counts = (
        (int(np.count_nonzero(np.bincount(cohort.patient[~np.isnan(column)]))), feature.name)
        for feature, column in zip(cohort.features, cohort.values.T, strict=True)
        if feature.name not in cohort.imputed_features
    )
    return min(counts, default=(cohort.patients, ""))


def fit_notes(pipeline: Pipeline, fitted: Fitted) -> list[str]:
    cohort, design = pipeline.cohort, pipeline.design
    spans = np.ptp(design.inputs(cohort.values, fitted.preprocessing), axis=0)
    constant = [label for label, span in zip(design.labels, spans, strict=True) if not span]
    notes = []
    if cohort.horizon and not cohort.horizon.unit:
        notes.append(
            "The model's horizon has no unit, so it can predict but cannot be evaluated. For that, develop "
            "it with --time-unit."
        )
    if constant:
        notes.append(f"Constant, and so given no weight: {', '.join(constant)}.")
    elif fitted.reduced and len(fitted.layers) == 1:
        notes.append(
            "Some features are collinear. Predictions are sound, but their coefficients mean little."
        )
    if fitted.stabilised:
        notes.append(
            f"Separation: {separator(cohort)} predicts the outcome perfectly for some patients. A weak prior "
            "keeps the coefficients finite. Merge rare levels, or use a penalty."
        )
    if not np.ptp(fitted.logits):
        notes.append("No feature was given any weight, so the model gives every patient the same risk.")
    if matching := fitted.matching:
        notes.append(
            f"Trained on {matching.cases:,} cases and {matching.controls:,} age-matched controls "
            f"({matching.shortfall:,} short of 20 a case), with a correction for each band of age."
        )
    return notes


def separator(cohort: Cohort) -> str:
    """In words, the first feature or level that tells the outcome of some patients for certain."""
    for feature, column in zip(cohort.features, cohort.values.T, strict=True):
        events, others = (column[rows & ~np.isnan(column)] for rows in cohort.outcome.classes)
        if feature.kind == "numeric":
            overlap = min(events.max(initial=-np.inf), others.max(initial=-np.inf)) - max(
                events.min(initial=np.inf), others.min(initial=np.inf)
            )
            if overlap <= 0 and np.nanmin(column) < np.nanmax(column):
                return f'feature "{feature.name}"'
        elif len(one_sided := np.setxor1d(events, others)):
            level = f'level "{feature.levels[int(one_sided[0])]}" of ' if feature.levels else ""
            return f'{level}feature "{feature.name}"'
    return "a combination of features"


def refit_notes(refits: Refits) -> list[str]:
    fates = {f"failed ({cause}), and are left out": count for cause, count in refits.failed.items()} | {
        "met partial separation, and were fitted with a weak prior": refits.stabilised,
        "met a constant or collinear column or an absent category, and went without it": refits.reduced,
    }
    return [f"{count:,} of {refits.attempted:,} refits {fate}." for fate, count in fates.items() if count]


def shrinkage_notes(factor: float | None, *, applied: bool) -> list[str]:
    if factor is None:
        return []
    if applied:
        return [f"The saved model is shrunk by {factor:.3f}. These figures describe it before that."]
    if factor < WORRYING_SHRINKAGE:
        return [
            f"The model is overfitted: its shrinkage factor is {factor:.2f}. Add --shrink, or use a penalty."
        ]
    return []


def filled_card(card: Card, result: DevelopmentResult) -> Card:
    """The author's own words are kept, and each part that they left empty is written from the result."""
    method = KIND_NAMES[result.kind] + f" (penalty: {result.penalty})" * (result.kind != "mlp")
    figures, patients = result.validated or result.apparent, result.sample_size.patients
    written = {
        "purpose": f"Predicts the risk of {result.predicted}.",
        "population": f"{patients:,} patients in {result.n:,} rows, with {result.events:,} events.",
        "provenance": f"{method}, developed with sitefit {__version__}."
        + (f" Shrunk by {result.shrinkage:.3f}." if result.shrunk else ""),
        "performance": f"{_headline(figures)} {result.summary} {result.sample_size.sentence}".strip(),
    }
    empty = {part: text for part, text in written.items() if not getattr(card, part)}
    return card.model_copy(update=empty)


def _headline(figures: Mapping[str, Estimate]) -> str:
    named = {"AUROC": figures["auroc"].value, "Calibration slope": figures["calibration_slope"].value}
    return " ".join(f"{name} {value:.3f}." for name, value in named.items() if value is not None)
