"""Risks that a file already holds, measured against its outcomes with no model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sitefit import stats
from sitefit.domain.estimate import Difference, Estimate
from sitefit.domain.outcome import Outcome
from sitefit.errors import BadInput
from sitefit.results.sentences import precision_note, weighting_notes
from sitefit.stats.censoring import allowing_for_loss
from sitefit.stats.comparison import Group
from sitefit.stats.curves import CalibrationGroup, CalibrationPoint, DecisionPoint, RocPoint
from sitefit.stats.inputs import Floats, Indices
from sitefit_agent.data.cohort import tally_notes
from sitefit_agent.data.observation import check_followed
from sitefit_agent.data.snapshot import Snapshot

MAX_GROUPS = 200


@dataclass(frozen=True)
class RiskCurves:
    roc: list[RocPoint]
    calibration: list[CalibrationPoint]
    calibration_groups: list[CalibrationGroup]
    decision: list[DecisionPoint]


@dataclass(frozen=True)
class RiskMetrics:
    """What `sitefit metrics` reports. A part that was not asked for is None."""

    n: int
    events: int
    horizon: float | None
    lost: int | None
    competing: int | None
    metrics: dict[str, Estimate]
    precision: str | None
    benefits: list[DecisionPoint] | None
    gains: dict[str, Difference] | None
    subgroups: list[Group] | None
    curves: RiskCurves | None


@dataclass(frozen=True)
class RiskColumn:
    """The rows that have an outcome and a risk, and a rival risk if one was named."""

    outcome: Outcome
    risk: Floats
    rival: Floats | None
    group: NDArray[np.str_] | None
    notes: list[str]

    @classmethod
    def read(
        cls,
        snapshot: Snapshot,
        *,
        outcome: str,
        risk: str,
        against: str | None = None,
        subgroup: str | None = None,
        horizon: float | None = None,
    ) -> Self:
        cohort = snapshot.cohort((), outcome, horizon=snapshot.dataset.outcome(outcome).horizon(horizon))
        names = [risk] if against is None else [risk, against]
        read = [snapshot.tallied_numbers(name, within=(0, 1)) for name in names]
        risks = np.array([values[cohort.rows] for values, _ in read])
        kept = ~np.isnan(risks).any(axis=0)
        if not kept.any():
            raise BadInput(
                f"{snapshot.table.source}: no row has both an outcome and a value for {' and '.join(names)}. "
                "Check the export."
            )
        risks = risks[:, kept]
        notes = [*cohort.notes(), *tally_notes([tally for _, tally in read])]
        if missing := np.count_nonzero(~kept):
            notes.append(f"Left out {missing:,} rows with no risk.")
        if certain := np.count_nonzero((risks[0] == 0) | (risks[0] == 1)):
            notes.append(f"{certain:,} risks are exactly 0 or 1; the logistic fits move them inward by 1e-8.")
        group = None if subgroup is None else _groups(snapshot, subgroup, cohort.rows[kept])
        observed = allowing_for_loss(cohort.outcome.take(kept).reweighed(), risks)
        check_followed(observed, cohort.horizon, snapshot.table.source)
        notes += weighting_notes(observed.is_sampled, observed.loss_depends_on_risk)
        return cls(observed, risks[0], risks[1] if against else None, group, notes)

    def measure(
        self,
        *,
        threshold: float | None = None,
        clinical_thresholds: Sequence[float] = (),
        paper: bool = False,
        curves: bool = False,
        resamples: int = 0,
        seed: int = 0,
    ) -> RiskMetrics:
        outcome, risk, follow_up = self.outcome, self.risk, self.outcome.follow_up
        found = stats.metrics(outcome, risk, threshold=threshold, paper=paper, resamples=resamples, seed=seed)
        benefits = gains = subgroups = None
        if clinical_thresholds:
            benefits = stats.decision_curve(outcome, risk, thresholds=clinical_thresholds)
        if self.rival is not None:
            gains = stats.compare(outcome, risk, self.rival)
        if self.group is not None:
            subgroups = stats.by_group(outcome, risk, self.group, threshold=threshold)
        return RiskMetrics(
            n=len(outcome),
            events=outcome.event_rows,
            horizon=follow_up.horizon if follow_up else None,
            lost=int(follow_up.lost.sum()) if follow_up else None,
            competing=int(follow_up.competing.sum()) if follow_up else None,
            metrics=found | stats.case_mix(risk, outcome=outcome),
            precision=precision_note(
                outcome.known_patients(),
                outcome.class_patients[0],
                found,
                has_visits=outcome.patient is not None,
            ),
            benefits=benefits,
            gains=gains,
            subgroups=subgroups,
            curves=self._curves() if curves else None,
        )

    def _curves(self) -> RiskCurves:
        return RiskCurves(
            stats.roc_curve(self.outcome, self.risk),
            stats.calibration_curve(self.outcome, self.risk),
            stats.calibration_groups(self.outcome, self.risk),
            stats.decision_curve(self.outcome, self.risk),
        )


def _groups(snapshot: Snapshot, name: str, rows: Indices) -> NDArray[np.str_]:
    labels, index = snapshot.labels(name)
    if len(labels) > MAX_GROUPS:
        raise BadInput(
            f'{snapshot.table.source}, column "{name}" has {len(labels):,} values, and the limit is '
            f"{MAX_GROUPS} groups. Add a column of bands, and name that."
        )
    return np.array([*labels, "not stated"])[index[rows]]
