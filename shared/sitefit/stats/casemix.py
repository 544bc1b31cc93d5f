"""What the risks alone say about the patients, before any outcome is seen."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.estimate import Estimate, undefined
from sitefit.domain.outcome import Outcome
from sitefit.stats.inputs import Floats, as_risks
from sitefit.stats.logistic import as_logits


@dataclass(frozen=True, slots=True)
class CaseMix:
    """The mean of the linear predictor reflects severity, and its spread the AUROC that is within reach."""

    mean_logit: float
    sd_logit: float
    model_based_auroc: float | None

    def as_metrics(self) -> dict[str, Estimate]:
        area = self.model_based_auroc
        return {
            "model_based_auroc": undefined("the risks allow no pair") if area is None else Estimate(area),
            "lp_mean": Estimate(self.mean_logit),
            "lp_sd": Estimate(self.sd_logit),
        }


def case_mix(risk: ArrayLike, *, logit: ArrayLike | None = None, outcome: Outcome | None = None) -> CaseMix:
    """`outcome` lends only its sampling weights."""
    risk = as_risks(risk)
    logit, rows = as_logits(logit, risk), outcome.sampled if outcome else Outcome(np.zeros(len(risk), bool))
    mean, total = rows.mean(logit), rows.total()
    spread = math.sqrt(rows.sum((logit - mean) ** 2) / (total - 1)) if total > 1 else 0.0
    return CaseMix(mean, spread, _model_based_auroc(*rows.distribution(risk)))


def _model_based_auroc(ascending: Floats, running: Floats) -> float | None:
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
        return None
    halves = events @ non_events / 2
    won = events @ np.cumsum(non_events, out=non_events) - halves - with_itself / 2
    return float(np.clip(won / pairs, 0.5, 1))
