"""Everything that leaves about one model on one population that meets the floor."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sitefit.protocol.release import Band, Measures
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.local_result import Predictions
from sitefit_agent.release.bands import clinical_cuts, risk_bands
from sitefit_agent.release.counts import Sample, cells
from sitefit_agent.release.scores import (
    FEW_SCORES,
    Metrics,
    group_metrics,
    has_few,
    rounded_scores,
    table_metrics,
)

FOLDS = 5


@dataclass(frozen=True)
class Scored:
    """Some rows' outcomes and predictions, with the `unadapted` model's scores where it scored them too."""

    sample: Sample
    predictions: Predictions
    unadapted: Floats | None

    def take(self, among: Flags) -> Self:
        unadapted = None if self.unadapted is None else self.unadapted[among]
        return type(self)(self.sample.take(among), self.predictions.take(among), unadapted)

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
    scored: Scored, clinical_thresholds: tuple[float, ...], found: Metrics | None = None
) -> Measures:
    """`found` holds the exact metrics, where the analysis has them already."""
    sample, predictions = scored.sample, scored.predictions
    kind = scored.few_kinds()
    if kind is not None:
        found = table_metrics(sample, predictions, kind)
    risk, flagged = predictions.risk, predictions.flagged
    return Measures(
        scores=rounded_scores(group_metrics(sample, predictions) if found is None else found, sample),
        from_table=kind is not None,
        cells=None if flagged is None else cells(sample, flagged),
        clinical=() if risk is None else clinical_cuts(sample, risk, clinical_thresholds, flagged),
    )


def bands(scored: Scored, sent: Measures) -> tuple[Band, ...]:
    risk, flagged = scored.predictions.risk, scored.predictions.flagged
    if risk is None:
        return ()
    cuts = [risk >= cut.threshold for cut in sent.clinical if cut.cells]
    return risk_bands(scored.sample, risk, cuts if flagged is None else [*cuts, flagged])
