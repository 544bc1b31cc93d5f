"""How far each patient's prediction moves between bootstrap models (Riley and Collins 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.outcome import Outcome
from sitefit.models.arrays import Floats
from sitefit.results.development import Instability, PatientInstability

PLOTTED_PATIENTS = 200
PLOTTED_CURVES = 50
CURVE_POINTS = 10

Curve = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Movement:
    """The little that is kept of some bootstrap models' predictions: a row for each model."""

    mape: Floats
    reclassified: Floats
    risks: Floats
    changed: NDArray[np.bool_]
    curves: list[Curve]


class OriginalPredictions:
    """The predictions of the model that was developed on the original rows."""

    def __init__(self, outcome: Outcome, risks: Floats, flagged: NDArray[np.bool_]) -> None:
        self._outcome, self._risks, self._flagged = outcome, risks, flagged
        ranks = np.linspace(0, len(risks) - 1, min(PLOTTED_PATIENTS, len(risks))).round().astype(int)
        self._plotted = np.argsort(risks, kind="stable")[ranks]

    def compare(self, risks: Floats, flagged: NDArray[np.bool_], *, curves: bool) -> Movement:
        changed, distance = flagged != self._flagged, risks - self._risks.astype(risks.dtype)
        return Movement(
            mape=np.abs(distance, out=distance).mean(axis=1),
            reclassified=np.array([np.count_nonzero(row) for row in changed]) / changed.shape[1],
            risks=risks[:, self._plotted],
            changed=changed[:, self._plotted],
            curves=[self._curve(row) for row in risks] if curves else [],
        )

    def instability(self, movements: Sequence[Movement]) -> Instability:
        own, risks = self._risks[self._plotted], np.vstack([each.risks for each in movements])
        changed = np.vstack([each.changed for each in movements])
        columns = [
            own,
            *np.quantile(risks, [0.025, 0.975], axis=0),
            np.abs(risks - own).mean(0),
            changed.mean(0),
        ]
        curves = [curve for each in movements for curve in each.curves]
        return Instability(
            mape=float(np.concatenate([each.mape for each in movements]).mean()),
            reclassified=float(np.concatenate([each.reclassified for each in movements]).mean()),
            patients=tuple(
                PatientInstability(risk=risk, low=low, high=high, mape=mape, reclassified=reclassified)
                for risk, low, high, mape, reclassified in np.transpose(columns).tolist()
            ),
            calibration=self._curve(self._risks),
            bootstrap_calibration=tuple(curves[:PLOTTED_CURVES]),
        )

    def _curve(self, risks: Floats) -> Curve:
        edges = np.sort(risks)[np.arange(1, CURVE_POINTS) * len(risks) // CURVE_POINTS]
        band = sum((risks >= edge).view(np.int8) for edge in edges)
        outcome = self._outcome
        sizes, expected, observed = (
            np.bincount(band, each)
            for each in (outcome.weight, outcome.weighted(risks), outcome.weighted(outcome.event))
        )
        return tuple(
            (float(e / size), float(o / size))
            for size, e, o in zip(sizes, expected, observed, strict=True)
            if size
        )
