"""What a site computes: exact, and down to the patient. It stays here; the gate builds a release from it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.alerts import Alerts
from sitefit.domain.estimate import Estimate
from sitefit.domain.method import MethodKey
from sitefit.models.model import Model
from sitefit.protocol.findings import Choice, Declined, Evidence, Variant
from sitefit.stats.logistic import expit
from sitefit_agent.data.arrays import Hashes
from sitefit_agent.data.cohort import Cohort


@dataclass(frozen=True, kw_only=True)
class Predictions:
    """One model's output under one method, for `rows` of the cohort, in ascending order.

    `score` ranks patients, and is also their risk unless they were `recalibrated`, which keeps the ranking.
    `logit` is None for a points score or a test, `flagged` is None without a threshold, and `fold` is None
    unless each fold has its own ranking. A repeated score has `alerts`.
    """

    rows: NDArray[np.intp]
    score: NDArray[np.float64]
    logit: NDArray[np.float64] | None
    flagged: NDArray[np.bool_] | None
    fold: NDArray[np.uint8] | None = None
    recalibrated: bool = False
    alerts: Alerts | None = None

    @cached_property
    def risk(self) -> NDArray[np.float64] | None:
        if self.logit is None:
            return None
        return expit(self.logit) if self.recalibrated else self.score

    @property
    def risk_or_score(self) -> NDArray[np.float64]:
        return self.score if self.risk is None else self.risk

    def take(self, positions: NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        return replace(
            self,
            rows=self.rows[positions],
            score=self.score[positions],
            logit=None if self.logit is None else self.logit[positions],
            flagged=None if self.flagged is None else self.flagged[positions],
            fold=None if self.fold is None else self.fold[positions],
            alerts=None if self.alerts is None else self.alerts.take(positions),
        )


@dataclass(frozen=True, kw_only=True)
class ExactPerformance:
    """One model under one method. It has `predictions` unless it was `declined`."""

    model: str
    method: MethodKey
    predictions: Predictions | None = None
    metrics: dict[str, Estimate] = field(default_factory=dict)
    threshold: float | None = None
    recalibration: tuple[float, float] | None = None
    scaled_locally: bool = False
    keeps_threshold: bool = False  # the model's own, on this method's risks
    declined: Declined | None = None


@dataclass(frozen=True, kw_only=True)
class ExactComparison:
    """`first` minus `second`, on the same rows. `net_benefit` is at the first clinical threshold."""

    first: ExactPerformance
    second: ExactPerformance
    differences: dict[str, Estimate]


@dataclass(frozen=True, kw_only=True)
class ExactVerdict:
    """The verdict on one model. `refit` makes the adapted model that the site keeps."""

    model: str
    choice: Choice
    evidence: tuple[Evidence, ...] = ()
    events_needed: int | None = None
    runner_up: Choice | None = None
    missing_inputs: tuple[str, ...] = ()
    refit: Callable[[], Model | None] | None = None

    @cached_property
    def adapted(self) -> Model | None:
        """Made when first asked for, since it may train a network that no result waits on."""
        return self.refit() if self.refit else None


@dataclass(frozen=True, kw_only=True)
class ExactSection:
    """Every model under every method, on one population.

    `cohorts` has one entry for each model, all with the same rows; a plan that only develops has one,
    under the empty name. `groups` gives each row's index into the `labels` of each of the plan's groupings.
    `gap_rules` names, by model, the features for whose gaps it has its own rule.
    """

    variant: Variant
    outcome: str
    cohorts: dict[str, Cohort]
    performances: tuple[ExactPerformance, ...] = ()
    comparisons: tuple[ExactComparison, ...] = ()
    verdicts: tuple[ExactVerdict, ...] = ()
    groups: dict[str, NDArray[np.intp]] = field(default_factory=dict)
    gap_rules: dict[str, frozenset[str]] = field(default_factory=dict)

    @property
    def cohort(self) -> Cohort:
        """Any one of the cohorts, for what they share: rows, outcomes, patients and dates."""
        return next(iter(self.cohorts.values()))


@dataclass(frozen=True, kw_only=True)
class DevelopedModel:
    """A model of the site's own or, for a multi-site model, its fit and the curvature there, in raw units."""

    model: Model | None = None
    coefficients: NDArray[np.float64] | None = None
    curvature: NDArray[np.float64] | None = None
    training_patients: int
    skipped_widths: tuple[int, ...] = ()


@dataclass(frozen=True, kw_only=True)
class LocalResult:
    """The primary examination comes first. `period` includes its first day, but not its second."""

    snapshot: str
    sections: tuple[ExactSection, ...]
    row_hashes: Hashes | None = None  # the snapshot's, which only the gate needs
    period: tuple[date, date] | None = None
    developed: DevelopedModel | None = None
    ineligible: int | None = None  # excluded before the extract was made, if the site says
    simulated: bool = False
