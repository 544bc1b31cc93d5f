"""What the risks alone say about the patients, before any outcome is seen."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.estimate import Estimate, undefined
from sitefit.domain.outcome import Outcome
from sitefit.stats.inputs import Floats, as_risks
from sitefit.stats.logistic import as_logits


def case_mix(
    risk: ArrayLike, *, logit: ArrayLike | None = None, outcome: Outcome | None = None
) -> dict[str, Estimate]:
    """The mean of the linear predictor reflects severity, and its spread the AUROC that is within reach.

    `outcome` lends only its sampling weights.
    """
    risk = as_risks(risk)
    logit, rows = as_logits(logit, risk), outcome.sampled if outcome else Outcome(np.zeros(len(risk), bool))
    mean, total = rows.mean(logit), rows.total()
    spread = math.sqrt(rows.sum((logit - mean) ** 2) / (total - 1)) if total > 1 else 0.0
    area = _model_based_auroc(*rows.distribution(risk))
    return {"model_based_auroc": area, "lp_mean": Estimate(mean), "lp_sd": Estimate(spread)}


def _model_based_auroc(ascending: Floats, running: Floats) -> Estimate:
    """The AUROC to expect if the risks are right (van Klaveren et al., Stat Med 2016).

    A pair of different rows is weighted by pᵢ(1 − pⱼ), its chance of being an event and a non-event. Two
    tied rows weigh the same either way round, so counting one way in full equals counting both by half.
    """
    non_events = np.diff(running)
    events = non_events * ascending
    non_events -= events
    with_itself = events @ (1 - ascending)
    pairs = events.sum() * non_events.sum() - with_itself
    if running[-1] < 2 or pairs <= 0:
        return undefined("the risks allow no pair")
    halves = events @ non_events / 2
    won = events @ np.cumsum(non_events, out=non_events) - halves - with_itself / 2
    return Estimate(float(np.clip(won / pairs, 0.5, 1)))
