"""Builds one analysis's part of a release, field by field. A part that would break a rule is left out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np

from sitefit.domain.method import METHODS
from sitefit.domain.outcome import Outcome
from sitefit.protocol.checking import methods_in
from sitefit.protocol.figures import LARGEST_SCORE
from sitefit.protocol.findings import Withheld
from sitefit.protocol.plan import Plan
from sitefit.protocol.release import (
    Breakdown,
    Fitted,
    Measures,
    ReleasedPerformance,
    ReleasedSection,
)
from sitefit.protocol.rounding import to_decimals, to_figures
from sitefit_agent.data.arrays import Floats, Indices
from sitefit_agent.gate.additions import VERDICT_BY_SIZE
from sitefit_agent.gate.alerts import released_alerts
from sitefit_agent.gate.answers import ApprovedTask
from sitefit_agent.gate.bands import risk_bands, spaced
from sitefit_agent.gate.clashes import Clash, Source, analysis_name, grouping_name
from sitefit_agent.gate.comparisons import released_comparison
from sitefit_agent.gate.counts import population
from sitefit_agent.gate.cut_points import Choice, CutPoints, SentCuts
from sitefit_agent.gate.earlier_releases import sent_by_value
from sitefit_agent.gate.measures import Scored, measures
from sitefit_agent.gate.policy import Policy
from sitefit_agent.gate.populations import Populations
from sitefit_agent.gate.scores import imputed_population
from sitefit_agent.gate.subgroups import groups, in_levels, merged_levels
from sitefit_agent.gate.verdicts import released_verdict
from sitefit_agent.gate.weighted import is_enough
from sitefit_agent.local_result import ExactPerformance, ExactSection, Predictions


@dataclass(frozen=True)
class SectionBuilder:
    """Builds one section. `release` names the release, for whoever must judge a clash with a part of it."""

    examination: ExactSection
    task: ApprovedTask
    policy: Policy
    release: Source
    populations: Populations
    sent: SentCuts

    def build(self) -> ReleasedSection:
        examination = self.examination
        if withheld := self._reason_to_withhold():
            return ReleasedSection(
                variant=examination.variant, outcome=examination.outcome, withheld=withheld
            )
        evaluations = [self._uniform(each) for each in examination.performances if self._is_covered(each)]
        # Every whole population is admitted before any subgroup, which is the cheaper thing to lose.
        reasons = [self._reason_against(evaluation) for evaluation in evaluations]
        performances = tuple(map(self._performance, evaluations, reasons))
        measured = {(each.model, each.method): each.measures for each in performances if each.measures}
        pairings = (
            released_comparison(each, measured, self._sample, self.plan, self.policy)
            for each in examination.comparisons
        )
        rulings = (
            released_verdict(each, performances, self.task, self.policy.floor)
            for each in examination.verdicts
        )
        return ReleasedSection(
            variant=examination.variant,
            outcome=examination.outcome,
            cohort=population(self._sample),
            sampled=self._sample.is_sampled,
            loss_depends_on_risk=self._sample.loss_depends_on_risk,
            performances=performances,
            pairings=tuple(filter(None, pairings)),
            rulings=tuple(filter(None, rulings)),
        )

    @property
    def plan(self) -> Plan:
        return self.task.plan.plan

    @cached_property
    def _sample(self) -> Outcome:
        return self.examination.cohort.outcome

    @property
    def _is_main(self) -> bool:
        return self.examination.variant == "primary"

    @property
    def _is_imputed(self) -> bool:
        return self.examination.variant == "multiple_imputation"

    def _source(self, part: str | None = None) -> Source:
        part = part or analysis_name(self.examination.variant, self.examination.outcome)
        return self.release.model_copy(update={"part": part})

    def _admit(self, rows: Indices) -> bool:
        return self.populations.admit(self.examination, [rows], self._source(), main=self._is_main)

    def _cut_points(self, evaluation: ExactPerformance, scored: Scored, part: str | None = None) -> CutPoints:
        ledger, method = self.sent.draft.ledger, evaluation.method
        by_value = []
        if self.sent.has_values:
            [model] = (each for each in self.task.plan.models if each.reference == evaluation.model)
            same = self.populations.same_as(self.examination, scored.predictions.rows)
            by_value = list(sent_by_value(ledger, same, model.digest_at(self.task.site), method))
        source = self._source(f"{evaluation.model} in {self._source(part).part}")
        choice: Choice = "fixed"
        if METHODS[method].adapts and not evaluation.keeps_threshold:
            choice = "cross_fitted" if self.plan.protocol == "cross_fit" else "fitted"
        return CutPoints(self.sent, scored.sample, scored.predictions, method, source, choice, by_value)

    def _reason_to_withhold(self) -> Withheld | None:
        if self._sample.known_patients() < self.policy.floor:
            return "under_floor"
        return None if self._admit(np.arange(len(self.examination.cohort))) else "similar_population"

    def _imputation_clashes(self, model: str) -> list[Clash]:
        """Multiple imputation differs from the main analysis only for the patients who lack a value."""
        incomplete = np.count_nonzero(np.isnan(self.examination.cohorts[model].values), axis=1) > 0
        patients = self._sample.known_patients(incomplete)
        if not 0 < patients < self.policy.min_population_difference:
            return []
        source = self._source(f"the multiple imputation for {model}")
        main = self._source(analysis_name("primary", self.examination.outcome))
        return [Clash(kind="imputation", source=source, earlier=(main,), patients=patients)]

    def _is_covered(self, evaluation: ExactPerformance) -> bool:
        """A method that only the verdict called for tells the verdict, so it leaves only where that does."""
        listed, model = methods_in(self.task.plan), evaluation.model
        if evaluation.method in listed or all(each.model != model for each in self.examination.verdicts):
            return True
        beside = (
            each for each in self.examination.performances if each.model == model and each.method in listed
        )
        return VERDICT_BY_SIZE in self.task.additions and any(
            each.predictions and not self._reason_against(each) for each in beside
        )

    def _uniform(self, evaluation: ExactPerformance) -> ExactPerformance:
        """Under the floor a declined method sends what `as_is` does, since even its reason is a finding."""
        as_is = self._predictions.get((evaluation.model, "as_is"))
        if evaluation.declined and as_is and not self._meets_floor(as_is):
            return replace(evaluation, predictions=as_is)
        return evaluation

    @cached_property
    def _predictions(self) -> dict[tuple[str, str], Predictions | None]:
        return {(each.model, each.method): each.predictions for each in self.examination.performances}

    def _meets_floor(self, predictions: Predictions) -> bool:
        return is_enough(self._scored_sample(predictions), self.policy.floor)

    def _scored_sample(self, predictions: Predictions) -> Outcome:
        return self._sample.take(predictions.rows).reweighed()

    def _reason_against(self, evaluation: ExactPerformance) -> Withheld | None:
        if (predictions := evaluation.predictions) is None:
            return None
        if self._is_imputed and not self.sent.clash_log.takes(self._imputation_clashes(evaluation.model)):
            return "similar_population"
        sample = self._sample.take(predictions.rows)
        if sample.known_patients() >= self.policy.floor and not self._admit(predictions.rows):
            return "similar_population"
        return None if self._meets_floor(predictions) else "under_floor"

    def _performance(self, evaluation: ExactPerformance, withheld: Withheld | None) -> ReleasedPerformance:
        model, method, predictions = evaluation.model, evaluation.method, evaluation.predictions
        if predictions is None:
            return ReleasedPerformance(model=model, method=method, declined=evaluation.declined)
        sample = self._scored_sample(predictions)
        if withheld == "under_floor" and sample.known_patients() >= self.policy.floor:
            risk = predictions.risk if METHODS[method].keeps_risks else None
            return ReleasedPerformance(
                model=model,
                method=method,
                withheld=withheld,
                population=population(sample),
                mean_risk=None if risk is None else to_figures(sample.sampled.mean(risk)),
            )
        if withheld:
            return ReleasedPerformance(model=model, method=method, withheld=withheld)
        return self._measured(evaluation, Scored(sample, predictions, self._unadapted(model, predictions)))

    def _measured(self, evaluation: ExactPerformance, scored: Scored) -> ReleasedPerformance:
        sample, exact, is_imputed = scored.sample, evaluation.metrics, self._is_imputed
        thresholds = () if is_imputed else self.plan.clinical_thresholds
        cut_points = self._cut_points(evaluation, scored)
        whole = measures(scored, thresholds, cut_points, found=exact)
        groupings = self.plan.subgroups if self._is_main else {}
        return ReleasedPerformance(
            model=evaluation.model,
            method=evaluation.method,
            population=imputed_population(sample, exact) if is_imputed else population(sample),
            measures=whole,
            alerts=released_alerts(sample, scored.predictions.alerts, exact, whole.cells, self.policy.floor),
            by_construction=_fixed_by_fitting(evaluation),
            scaled_locally=evaluation.scaled_locally,
            threshold=None if evaluation.threshold is None else to_figures(evaluation.threshold),
            recalibration=self._coefficients(evaluation, whole),
            bands=risk_bands(sample, scored.predictions, thresholds, cut_points) if self._is_main else (),
            breakdowns=tuple(self._breakdown(name, evaluation, scored, whole) for name in groupings),
        )

    def _unadapted(self, model: str, predictions: Predictions) -> Floats | None:
        """The model's own scores for the same rows, if some method ranks by them."""
        scores = np.full(len(self.examination.cohort), np.nan)
        for method in METHODS.values():
            if not method.trains and (other := self._predictions.get((model, method.key))):
                scores[other.rows] = other.score
        if np.array_equal(scores := scores[predictions.rows], predictions.score):
            return predictions.score  # so that no copy is held
        return None if np.isnan(scores).any() else scores

    def _coefficients(self, evaluation: ExactPerformance, whole: Measures) -> tuple[float, float] | None:
        """Release rule 6. Fitted to a few distinct scores, they would be one more view of the exact table."""
        if not (self.plan.recalibration_coefficients and evaluation.recalibration) or whole.from_table:
            return None
        intercept, slope = (to_decimals(value, 2) for value in evaluation.recalibration)
        return (intercept, slope) if max(abs(intercept), abs(slope)) <= LARGEST_SCORE else None

    def _breakdown(
        self, name: str, evaluation: ExactPerformance, scored: Scored, whole: Measures
    ) -> Breakdown:
        grouping, rows = self.plan.subgroups[name], scored.predictions.rows
        level = self.examination.groups[name][rows]
        merging = merged_levels(scored.sample, level, grouping, self.policy.floor)
        if len(merging) < 2:
            return Breakdown(grouping=name, withheld="one_group")
        part, row_sets = grouping_name(name), [rows[in_levels(level, each)] for each in merging]
        if not self.populations.admit(self.examination, row_sets, self._source(part)):
            return Breakdown(grouping=name, withheld="similar_population")
        thresholds = list(spaced(scored.sample, scored.predictions, self.plan.clinical_thresholds))

        def measure(group: Scored) -> Measures:
            return measures(group, thresholds, self._cut_points(evaluation, group, part), whole=whole)

        return Breakdown(grouping=name, groups=groups(scored, level, merging, grouping, measure))


def _fixed_by_fitting(evaluation: ExactPerformance) -> tuple[Fitted, ...]:
    found = evaluation.metrics
    return tuple(key for key in get_args(Fitted) if key in found and found[key].by_construction)
