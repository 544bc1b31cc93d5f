"""The steps that every method shares: scoring rows, setting a threshold, and giving up with a reason."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sitefit.errors import BadInput
from sitefit.models.model import Model
from sitefit.models.preprocessing import Preprocessing
from sitefit.protocol.findings import Declined
from sitefit.protocol.plan import Analysis
from sitefit.stats.logistic import expit
from sitefit.stats.recalibration import Recalibration
from sitefit.stats.thresholds import sensitivity_threshold, specificity_threshold
from sitefit_agent.data.arrays import Floats, Indices, blocks
from sitefit_agent.data.cohort import Cohort

# Patients in each outcome class, below which nothing is fitted.
FEWEST_TO_FIT = 10


class Decline(Exception):
    """One method cannot be run for one model. The others go on."""

    def __init__(self, reason: Declined) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Output:
    """A model's output: the `score` that meets the threshold, and the `logit` that is recalibrated."""

    score: Floats
    logit: Floats

    @classmethod
    def of(cls, model: Model, values: Floats, preprocessing: Preprocessing | None = None) -> Self:
        logit = model.logits(values, preprocessing)
        if model.manifest.risk_is_expit:
            return cls(expit(logit), logit)
        return cls(model.scores(values, preprocessing), logit)

    @classmethod
    def of_rows(
        cls, model: Model, values: Floats, rows: Indices, preprocessing: Preprocessing | None = None
    ) -> Self:
        """Without a copy of all those rows' values."""
        output = cls(np.empty(len(rows)), np.empty(len(rows)))
        for block in blocks(len(rows)):
            part = cls.of(model, values[rows[block]], preprocessing)
            output.score[block], output.logit[block] = part.score, part.logit
        return output

    def take(self, rows: Indices) -> "Output":
        return Output(self.score[rows], self.logit[rows])

    def recalibrated(self, line: Recalibration) -> "Output":
        logit = line.apply(self.logit)
        return Output(expit(logit), logit)


@dataclass(frozen=True)
class Fit:
    """What one method learned from one split, and its output for that split's scored rows."""

    output: Output
    threshold: float
    recalibration: Recalibration | None = None
    trained: Model | None = None


def require_events(cohort: Cohort, rows: Indices) -> None:
    if not cohort.outcome.take(rows).has_each_class(FEWEST_TO_FIT):
        raise Decline("too_few_events")


def set_threshold(analysis: Analysis, cohort: Cohort, rows: Indices, score: Floats) -> float:
    """The threshold for the analysis's target, from the scores of `rows`."""
    by_specificity = analysis.target_specificity is not None
    outcome, confidence = cohort.outcome.take(rows), analysis.sensitivity_confidence
    counted = np.flatnonzero(outcome.classes[by_specificity])
    if not len(counted):
        raise Decline("too_few_events")
    if confidence and outcome.patient is not None:
        counted = counted[_worst_visits(score[counted], outcome.patient[counted], highest=by_specificity)]
    rule = specificity_threshold if by_specificity else sensitivity_threshold
    target = analysis.target_specificity or analysis.target_sensitivity
    try:
        threshold = rule(outcome.take(counted), score[counted], target=target, confidence=confidence)
    except BadInput:
        raise Decline("target_out_of_reach") from None
    # "Just above 7 points" would be read, and released, as 7. The next score flags the same rows.
    flagged = score[score >= threshold]
    return float(flagged.min()) if len(flagged) else threshold


def _worst_visits(score: Floats, patient: Indices, *, highest: bool) -> Indices:
    """A stated confidence counts independent scores, so each patient gives the one nearest an error."""
    order = np.argsort(-score if highest else score)
    return order[np.unique(patient[order], return_index=True)[1]]
