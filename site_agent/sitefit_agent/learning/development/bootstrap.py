"""Bootstrap optimism (Collins et al. 2024, box 2), drawing patients with all of their rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from sitefit.domain.estimate import Estimate
from sitefit.domain.outcome import Outcome
from sitefit.models.arrays import Floats
from sitefit.stats.hazards import harrell_c, hazard_slope
from sitefit.stats.logistic import expit
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.development.cross_validation import TIMED
from sitefit_agent.learning.development.instability import PLOTTED_CURVES, Movement, OriginalPredictions
from sitefit_agent.learning.development.performance import bootstrap_and_test
from sitefit_agent.learning.development.pipeline import Fitted, Pipeline, repeated_rows
from sitefit_agent.learning.development.refits import Fates, Repeater, Validated, corrected, fates
from sitefit_agent.learning.splits import derive

RECOMMENDED_RESAMPLES = 500


@dataclass(frozen=True)
class _BootstrapBatch:
    optimisms: dict[str, Floats]
    movement: Movement


def bootstrap(
    repeater: Repeater, fitted: Fitted, apparent: Mapping[str, Estimate], resamples: int
) -> Validated:
    pipeline = repeater.pipeline.near(fitted)
    original = OriginalPredictions(pipeline.cohort.outcome, expit(fitted.logits), fitted.logits >= fitted.cut)
    found, refits = repeater.run(partial(_resample, pipeline, original, repeater.seed), resamples)
    batches = [batch for batch in found if batch]
    scored = batches[0].optimisms if batches else ()
    optimisms = {key: np.concatenate([batch.optimisms[key] for batch in batches]) for key in scored}
    metrics, optimism, notes = corrected(apparent, optimisms, refits)
    if batches:
        smoothed = Estimate(None, reason="the bootstrap does not correct it, but k-fold validation does")
        metrics |= {key: smoothed for key in apparent if key not in scored}
    if resamples < RECOMMENDED_RESAMPLES:
        notes += (
            f"{resamples} resamples leave visible Monte Carlo error. Use {RECOMMENDED_RESAMPLES} or more.",
        )
    if pipeline.recipe.kind == "mlp":
        notes += ("The bootstrap under-corrects a network that nearly memorises its rows. Prefer k-fold.",)
    return Validated(
        metrics=metrics,
        summary=f"Corrected for optimism by repeating the whole pipeline on {resamples:,} bootstrap samples.",
        refits=refits,
        optimism=optimism,
        instability=original.instability([batch.movement for batch in batches]) if batches else None,
        notes=notes,
    )


def resample_weights(cohort: Cohort, seed: int) -> Floats:
    """How many times each row is drawn."""
    patients = cohort.patients
    drawn = np.random.default_rng(seed).integers(patients, size=patients)
    return np.bincount(drawn, minlength=patients)[cohort.patient].astype(float)


def _resample(
    pipeline: Pipeline, original: OriginalPredictions, seed: int, numbers: range
) -> tuple[_BootstrapBatch | None, Fates]:
    seeds = [derive(seed, "bootstrap", number) for number in numbers]
    weights = np.array([resample_weights(pipeline.cohort, each) for each in seeds])
    fits = pipeline.fit(weights, seeds)
    used = [fit for fit in fits if isinstance(fit, Fitted)]
    if not used:
        return None, fates(fits)
    logits: Floats = np.array([fit.logits for fit in used], dtype=np.float32)
    flagged, predicted = np.array([fit.logits >= fit.cut for fit in used]), expit(logits)
    if len(used) < len(fits):
        weights = weights[[isinstance(fit, Fitted) for fit in fits]]
    own, test = bootstrap_and_test(pipeline.cohort.outcome, logits, predicted, flagged, weights)
    movement = original.compare(predicted, flagged, curves=numbers.start < PLOTTED_CURVES)
    optimisms = {key: np.subtract(own[key], test[key], dtype=float) for key in own}
    if (outcome := pipeline.cohort.outcome).follow_up:
        each = [_timed_optimism(outcome, fit.logits, row) for fit, row in zip(used, weights, strict=True)]
        optimisms |= dict(zip(TIMED, np.transpose(each), strict=True))
    return _BootstrapBatch(optimisms, movement), fates(fits)


def _timed_optimism(outcome: Outcome, logits: Floats, weights: Floats) -> Floats:
    """That of Harrell's C, and of the Cox slope. NaN is undefined."""

    def figures(of: Outcome, logit: Floats) -> Floats:
        return np.array(
            [harrell_c(of, logit).value, hazard_slope(of, expit(logit), logit=logit).value], float
        )

    rows = repeated_rows(weights)
    return figures(outcome.take(rows), logits[rows]) - figures(outcome, logits)
