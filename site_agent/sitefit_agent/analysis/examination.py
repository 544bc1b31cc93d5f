"""Every model under every method on one population: the main analysis, then each sensitivity analysis."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from sitefit.domain.method import AT_DEVELOPMENT_SITE, METHODS, MethodKey
from sitefit.models.model import Model
from sitefit.progress import advance
from sitefit.protocol.findings import Variant
from sitefit.protocol.plan import Analysis
from sitefit_agent.analysis.cohorts import Cohorts
from sitefit_agent.analysis.methods import MethodRunner
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.adapt import Adaptation
from sitefit_agent.learning.measure import differences
from sitefit_agent.learning.parallel import ALONE, Workers
from sitefit_agent.learning.verdict import advised
from sitefit_agent.local_result import ExactComparison, ExactPerformance, ExactSection

# Past this many models, each is paired with the first alone.
MOST_PAIRED = 8


@dataclass(frozen=True, kw_only=True)
class Examiner:
    """`trained_here` names the models that these patients trained, which get only `site_specific`.

    With `keep`, each verdict can make its adapted model.
    """

    analysis: Analysis
    models: Mapping[str, Model]
    seed: int
    trained_here: frozenset[str] = field(default_factory=frozenset)
    keep: bool = True
    workers: Workers = ALONE

    def examine(self, cohorts: Cohorts) -> tuple[ExactSection, ...]:
        return (self._primary(cohorts), *self._sensitivity_analyses(cohorts))

    def adaptation(self, model: Model, cohort: Cohort) -> Adaptation:
        return Adaptation(model, cohort, self.analysis, self.seed, self.workers)

    def _primary(self, cohorts: Cohorts) -> ExactSection:
        performances: list[ExactPerformance] = []
        verdicts = []
        twins: dict[Hashable, MethodRunner] = {}
        total = sum(len(self._methods(name)) for name in self.models)
        for name, model in self.models.items():
            adaptation = self.adaptation(model, cohorts.own[name])
            blueprint = _blueprint(adaptation)
            trial = MethodRunner(name, adaptation, twin=twins.get(blueprint))
            twins.setdefault(blueprint, trial)
            for method in self._methods(name):
                advance(len(performances), total)
                performances.append(cohorts.aligned(trial.performance(method), cohorts.own[name]))
            if name not in self.trained_here:
                verdicts.append(trial.verdict(keep=self.keep))
                extra = advised(verdicts[-1].choice, self.analysis.methods)
                if extra and extra not in self.analysis.methods:
                    performances.append(cohorts.aligned(trial.performance(extra), cohorts.own[name]))
        return ExactSection(
            variant="primary",
            outcome=cohorts.outcome,
            cohorts=cohorts.shared,
            performances=tuple(performances),
            comparisons=tuple(self._comparisons(performances, cohorts.first)),
            verdicts=tuple(verdicts),
            groups=cohorts.groups,
            gap_rules={name: model.manifest.own_gap_rules for name, model in self.models.items()},
        )

    def _sensitivity_analyses(self, cohorts: Cohorts) -> Iterator[ExactSection]:
        external = {name: model for name, model in self.models.items() if name not in self.trained_here}
        scaled = {name: model for name, model in external.items() if model.has_scaler}
        if self.analysis.local_scaling and scaled:
            twins = {name: model.with_local_scaling() for name, model in scaled.items()}
            yield self._variant("local_scaling", cohorts, twins)
        for others in cohorts.secondary:
            yield self._variant("secondary_outcome", others, self.models)
        if self.analysis.complete_cases:
            yield self._variant("complete_cases", cohorts, self.models)
        if self.analysis.imputations and external:
            yield self._variant("multiple_imputation", cohorts, external)

    def _variant(self, variant: Variant, cohorts: Cohorts, models: Mapping[str, Model]) -> ExactSection:
        performances = []
        for name, model in models.items():
            cohort = _complete(cohorts.own[name]) if variant == "complete_cases" else cohorts.own[name]
            found = self._performances(variant, name, model, cohort)
            performances += [cohorts.aligned(performance, cohort) for performance in found]
        return ExactSection(
            variant=variant,
            outcome=cohorts.outcome,
            cohorts=cohorts.shared,
            performances=tuple(performances),
        )

    def _performances(
        self, variant: Variant, name: str, model: Model, cohort: Cohort
    ) -> list[ExactPerformance]:
        if not len(cohort):
            return [
                ExactPerformance(model=name, method=each, declined="too_few_events")
                for each in self._methods(name)
            ]
        trial = MethodRunner(name, self.adaptation(model, cohort))
        if variant == "multiple_imputation":
            from sitefit_agent.analysis.imputed import imputed_performance

            return [imputed_performance(trial)]
        return [trial.performance(method) for method in self._methods(name)]

    def _methods(self, name: str) -> Sequence[MethodKey]:
        return (AT_DEVELOPMENT_SITE,) if name in self.trained_here else self.analysis.methods

    def _comparisons(
        self, performances: Sequence[ExactPerformance], cohort: Cohort
    ) -> Iterator[ExactComparison]:
        """Each pair of one model's methods, and each pair of models under one method."""
        # A new threshold leaves the risks of as_is.
        repeated = "threshold" if "as_is" in self.analysis.methods else None
        distinct = [each for each in performances if METHODS[each.method].changes != repeated]
        references = list(self.models)[: None if len(self.models) <= MOST_PAIRED else 1]
        for second, first in combinations(distinct, 2):
            paired = first.model == second.model or (
                first.method == second.method and second.model in references
            )
            if paired and first.predictions and second.predictions:
                fitted = not (METHODS[first.method].keeps_risks and METHODS[second.method].keeps_risks)
                found = differences(
                    first.predictions,
                    second.predictions,
                    cohort,
                    thresholds=self.analysis.clinical_thresholds,
                    cross_fitted=fitted and self.analysis.protocol == "cross_fit",
                )
                yield ExactComparison(first=first, second=second, differences=found)


def _blueprint(adaptation: Adaptation) -> Hashable:
    """All that `site_specific` takes from a model."""
    model = adaptation.model
    manifest, widths = model.manifest, tuple(len(bias) for _, bias in model.layers)
    kept = model.threshold if adaptation.keeps_threshold("site_specific") else None
    threshold = model.output, kept, manifest.card.target_sensitivity
    return manifest.kind, manifest.features, manifest.terms, manifest.scaling, widths, threshold


def _complete(cohort: Cohort) -> Cohort:
    """A feature that the site never records would leave no one, so it does not count."""
    recorded = [feature.name not in cohort.imputed_features for feature in cohort.features]
    return cohort.take(np.flatnonzero(~np.isnan(cohort.values)[:, recorded].any(axis=1)))
