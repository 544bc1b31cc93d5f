"""Release rule 4: which scores leave, and how each is rounded. A score that is not named here stays."""

from collections.abc import Mapping

import numpy as np

from sitefit.domain.estimate import Estimate
from sitefit.domain.outcome import Outcome
from sitefit.protocol.figures import LARGEST_SCORE, SMALLEST_ERROR, FineScore, Gain, ReleasedDifference, Score
from sitefit.protocol.release import Population, Scores
from sitefit.protocol.rounding import auroc_places, to_decimals, to_figures
from sitefit_agent.data.arrays import Floats, Indices, unique
from sitefit_agent.gate.bands import FEWEST_IN_BAND, merged, table
from sitefit_agent.gate.counts import population
from sitefit_agent.learning import statistics
from sitefit_agent.local_result import Predictions

FEW_SCORES = 10
SENT_BY_SUBGROUP = (
    "auroc",
    "brier",
    "oe_ratio",
    "calibration_intercept",
    "calibration_slope",
    "harrell_c",
    "hazard_slope",
)
Metrics = Mapping[str, Estimate]


def rounded_scores(found: Metrics, sample: Outcome) -> Scores:
    def value(key: str, places: int) -> float | None:
        exact = _value(found.get(key))
        return None if exact is None else to_decimals(exact, places)

    def score(key: str) -> Score | None:
        rounded = value(key, 2)
        return None if rounded is None else Score(value=rounded, se=_error(found[key]))

    def fine_score(key: str, places: int) -> FineScore | None:
        rounded = value(key, places)
        return None if rounded is None else FineScore(value=rounded, se=_error(found[key]))

    return Scores(
        auroc=fine_score("auroc", auroc_places(*sample.class_patients)),
        average_precision=score("average_precision"),
        brier=fine_score("brier", 3),
        oe_ratio=value("oe_ratio", 2),
        calibration_intercept=score("calibration_intercept"),
        calibration_slope=score("calibration_slope"),
        ici=value("ici", 3),
        e50=value("e50", 2),
        e90=value("e90", 2),
        model_based_auroc=value("model_based_auroc", 2),
        lp_mean=value("lp_mean", 2),
        lp_sd=value("lp_sd", 2),
        harrell_c=fine_score("harrell_c", auroc_places(*sample.class_patients)),
        hazard_slope=score("hazard_slope"),
    )


def rounded_difference(exact: Estimate | None, sample: Outcome) -> ReleasedDifference | None:
    if exact is None or (value := _value(exact)) is None:
        return None
    return ReleasedDifference(
        value=to_decimals(value, auroc_places(*sample.class_patients)), se=_error(exact)
    )


def rounded_gain(exact: Estimate | None) -> Gain | None:
    if exact is None or (value := _value(exact)) is None:
        return None
    return Gain(value=to_figures(value), se=_error(exact))


def _value(estimate: Estimate | None) -> float | None:
    """A fit that has run away gives a number with digits to spare, and no meaning."""
    if estimate is None or estimate.value is None or not abs(estimate.value) <= LARGEST_SCORE:
        return None
    return estimate.value


def _error(estimate: Estimate) -> float | None:
    return to_figures(estimate.se) if estimate.se and SMALLEST_ERROR <= estimate.se <= LARGEST_SCORE else None


def subgroup_metrics(sample: Outcome, predictions: Predictions) -> Metrics:
    found = statistics.of_rows(predictions, sample)
    return {key: found[key] for key in SENT_BY_SUBGROUP if key in found}


def imputed_population(sample: Outcome, found: Metrics) -> Population:
    """O/E's own error would give away the events, so only its widening by imputation is sent."""
    totals, widening = population(sample), statistics.widening(sample, found)
    return totals.model_copy(update={"design_effect": to_figures(widening)}) if widening else totals


def has_few(scores: Floats, limit: int = FEW_SCORES) -> bool:
    # The first rows nearly always settle it, with no sort of the whole cohort.
    return all(len(unique(part)) < limit for part in (scores[:500], scores))


def table_metrics(sample: Outcome, predictions: Predictions, kind: Indices) -> Metrics:
    """Scores from a rounded table of the few `kind`s of patient, as exact ones would give back its cells."""
    step = statistics.ranks(kind, predictions.score)
    firsts = merged(sample, step, FEWEST_IN_BAND) or [0]
    risk = np.zeros(len(step)) if predictions.risk is None else predictions.risk
    bands = table(sample, risk, step, firsts, starts=range(step.max() + 1))
    design_effect = population(sample).design_effect or 1
    return statistics.of_table(bands, design_effect, has_risks=predictions.risk is not None)
