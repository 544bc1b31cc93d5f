"""Everything that leaves about one model on one population that meets the floor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from sitefit.domain.outcome import Outcome
from sitefit.protocol.figures import Cells
from sitefit.protocol.plan import FOLDS
from sitefit.protocol.release import ClinicalCut, Measures
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.gate.bands import spaced
from sitefit_agent.gate.counts import cells
from sitefit_agent.gate.cut_points import CutPoints
from sitefit_agent.gate.scores import (
    FEW_SCORES,
    Metrics,
    has_few,
    rounded_scores,
    subgroup_metrics,
    table_metrics,
)
from sitefit_agent.local_result import Predictions


@dataclass(frozen=True)
class Scored:
    """Some rows' outcomes and predictions, with the `unadapted` model's scores where it scored them too."""

    sample: Outcome
    predictions: Predictions
    unadapted: Floats | None

    def take(self, among: Flags) -> Self:
        rows = np.flatnonzero(among)  # several times quicker to take by, for each array
        unadapted = None if self.unadapted is None else self.unadapted[rows]
        return type(self)(self.sample.take(rows).reweighed(), self.predictions.take(rows), unadapted)

    def few_kinds(self) -> Indices | None:
        """Which of a few kinds of patient each row is, if the model tells only a few apart.

        Cross-fitting gives one kind a different score in each fold, and must not pass for variety.
        """
        score = self.predictions.score
        if self.unadapted is not None and has_few(self.unadapted):
            score = self.unadapted
        elif not has_few(score, FEW_SCORES * (FOLDS if self.unadapted is None else 1)):
            return None
        return np.unique(score, return_inverse=True)[1]


def measures(
    scored: Scored,
    thresholds: Sequence[float],
    cut_points: CutPoints,
    *,
    found: Metrics | None = None,
    whole: Measures | None = None,
) -> Measures:
    """`found` holds the exact metrics, where the analysis has them already.

    A subgroup sends no threshold that the `whole` population could not, since the groups add up to it.
    """
    sample, predictions = scored.sample, scored.predictions
    kind = scored.few_kinds()
    if kind is not None:
        found = table_metrics(sample, predictions, kind)
    elif found is None:
        found = subgroup_metrics(sample, predictions)
    own = None
    if (flagged := predictions.flagged) is not None:
        allowed = not (whole and whole.cells and whole.cells.is_withheld) and cut_points.admit_own(flagged)
        own = cells(sample, flagged) if allowed else Cells()
    barred = {cut.threshold for cut in whole.clinical if cut.withheld} if whole else set()
    sent = {
        threshold: cells(sample, above)
        for threshold, above in spaced(sample, predictions, thresholds).items()
        if threshold not in barred and cut_points.admit_clinical(threshold, above)
    }
    return Measures(
        scores=rounded_scores(found, sample),
        from_table=kind is not None,
        cells=own,
        clinical=tuple(
            ClinicalCut(
                threshold=each, cells=sent.get(each), withheld=None if each in sent else "close_to_another"
            )
            for each in (() if predictions.risk is None else thresholds)
        ),
    )
