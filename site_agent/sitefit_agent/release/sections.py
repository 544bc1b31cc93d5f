"""Builds one analysis's part of a release, field by field. A part that would break a rule is left out."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from sitefit.protocol.figures import LARGEST_SCORE
from sitefit.protocol.plan import Plan
from sitefit.protocol.release import Breakdown, Measures, Performance, Ruling, Section, Withheld
from sitefit.protocol.rounding import STEP, to_decimals, to_figures, to_step
from sitefit_agent.data.arrays import Floats, Indices
from sitefit_agent.local_result import Decision, Evaluation, Examination, Predictions
from sitefit_agent.release.counts import Sample, population
from sitefit_agent.release.measures import Scored, bands, measures
from sitefit_agent.release.pairings import pairing
from sitefit_agent.release.policy import Policy
from sitefit_agent.release.populations import Populations
from sitefit_agent.release.scores import imputed_population
from sitefit_agent.release.subgroups import groups, merged_levels

# These methods leave the model's own risks, which owe nothing to the site's outcomes.
UNADAPTED = ("as_is", "rethreshold")

Fixed = Literal["calibration", "sensitivity", "specificity"]
_SHOWN_BY: dict[Fixed, str] = {
    "calibration": "oe_ratio",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
}


@dataclass(frozen=True)
class SectionBuilder:
    examination: Examination
    plan: Plan
    policy: Policy
    populations: Populations

    def build(self) -> Section:
        examination = self.examination
        if withheld := self._reason_to_withhold():
            return Section(variant=examination.variant, outcome=examination.outcome, withheld=withheld)
        # Every whole population is admitted before any subgroup, which is the cheaper thing to lose.
        reasons = [self._reason_against(evaluation) for evaluation in examination.evaluations]
        performances = tuple(map(self._performance, examination.evaluations, reasons))
        measured = {(each.model, each.method): each.measures for each in performances if each.measures}
        pairings = (pairing(each, measured, self._sample, self.plan) for each in examination.contrasts)
        return Section(
            variant=examination.variant,
            outcome=examination.outcome,
            cohort=population(self._sample),
            performances=performances,
            pairings=tuple(filter(None, pairings)),
            rulings=tuple(self._ruling(decision, performances) for decision in examination.decisions),
        )

    @cached_property
    def _sample(self) -> Sample:
        return Sample.of(self.examination.cohort)

    @property
    def _is_main(self) -> bool:
        return self.examination.variant == "primary"

    def _admit(self, rows: Indices) -> bool:
        return self.populations.admit(self.examination, [rows], main=self._is_main)

    def _reason_to_withhold(self) -> Withheld | None:
        if self._sample.patients() < self.policy.floor:
            return "under_floor"
        if self.examination.variant == "multiple_imputation" and self._imputes_for_a_few():
            return "similar_population"
        return None if self._admit(np.arange(len(self.examination.cohort))) else "similar_population"

    def _imputes_for_a_few(self) -> bool:
        """Then it differs from the main analysis only in those few patients' predictions."""
        incomplete = (np.isnan(cohort.values).any(axis=1) for cohort in self.examination.cohorts.values())
        return any(
            0 < self._sample.patients(rows) < self.policy.min_population_difference for rows in incomplete
        )

    def _reason_against(self, evaluation: Evaluation) -> Withheld | None:
        if (predictions := evaluation.predictions) is None:
            return None
        sample = self._sample.take(predictions.rows)
        if sample.patients() >= self.policy.floor and not self._admit(predictions.rows):
            return "similar_population"
        return None if sample.has_each_class(self.policy.floor) else "under_floor"

    def _performance(self, evaluation: Evaluation, withheld: Withheld | None) -> Performance:
        model, method, predictions = evaluation.model, evaluation.method, evaluation.predictions
        if predictions is None:
            return Performance(model=model, method=method, declined=evaluation.declined)
        sample = self._sample.take(predictions.rows)
        if withheld == "under_floor" and sample.patients() >= self.policy.floor:
            risk = predictions.risk if method in UNADAPTED else None
            return Performance(
                model=model,
                method=method,
                withheld=withheld,
                population=population(sample),
                mean_risk=None if risk is None else to_figures(risk.mean()),
            )
        if withheld:
            return Performance(model=model, method=method, withheld=withheld)
        scored = Scored(sample, predictions, self._unadapted(model, predictions))
        is_imputed = self.examination.variant == "multiple_imputation"
        whole = measures(scored, () if is_imputed else self.plan.clinical_thresholds, evaluation.metrics)
        groupings = self.plan.subgroups if self._is_main else {}
        return Performance(
            model=model,
            method=method,
            population=imputed_population(sample, evaluation.metrics) if is_imputed else population(sample),
            measures=whole,
            by_construction=_fixed_by_fitting(evaluation),
            scaled_locally=evaluation.scaled_locally,
            threshold=None if evaluation.threshold is None else to_figures(evaluation.threshold),
            recalibration=self._coefficients(evaluation, whole),
            bands=bands(scored, whole) if self._is_main else (),
            breakdowns=tuple(self._breakdown(name, scored, whole) for name in groupings),
        )

    def _unadapted(self, model: str, predictions: Predictions) -> Floats | None:
        """The model's own scores for the same rows, if some method ranks by them."""
        scores = np.full(len(self.examination.cohort), np.nan)
        for other in self.examination.evaluations:
            if other.model == model and other.method in (*UNADAPTED, "recalibrate") and other.predictions:
                scores[other.predictions.rows] = other.predictions.score
        scores = scores[predictions.rows]
        return None if np.isnan(scores).any() else scores

    def _coefficients(self, evaluation: Evaluation, whole: Measures) -> tuple[float, float] | None:
        """Release rule 6. Fitted to a few distinct scores, they would be one more view of the exact table."""
        if not (self.plan.recalibration_coefficients and evaluation.recalibration) or whole.from_table:
            return None
        intercept, slope = (to_decimals(value, 2) for value in evaluation.recalibration)
        return (intercept, slope) if max(abs(intercept), abs(slope)) <= LARGEST_SCORE else None

    def _breakdown(self, name: str, scored: Scored, whole: Measures) -> Breakdown:
        grouping, rows = self.plan.subgroups[name], scored.predictions.rows
        level = self.examination.groups[name][rows]
        merging = merged_levels(scored.sample, level, grouping, self.policy.floor)
        if len(merging) < 2:
            return Breakdown(grouping=name, withheld="one_group")
        if not self.populations.admit(self.examination, [rows[np.isin(level, each)] for each in merging]):
            return Breakdown(grouping=name, withheld="similar_population")
        return Breakdown(grouping=name, groups=groups(scored, level, merging, grouping, whole))

    def _ruling(self, decision: Decision, performances: tuple[Performance, ...]) -> Ruling:
        """Where no metric may leave, nor may a finding that rests on one."""
        needed = decision.events_needed and max(to_step(min(decision.events_needed, 10**9)), 2 * STEP)
        if not any(each.measures for each in performances if each.model == decision.model):
            return Ruling(model=decision.model, choice="too_few_events")
        return Ruling(
            model=decision.model,
            choice=decision.choice,
            evidence=decision.evidence,
            events_needed=needed or None,
        )


def _fixed_by_fitting(evaluation: Evaluation) -> tuple[Fixed, ...]:
    found = evaluation.metrics
    return tuple(fixed for fixed, key in _SHOWN_BY.items() if key in found and found[key].by_construction)
