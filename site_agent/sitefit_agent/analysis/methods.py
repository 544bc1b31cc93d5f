"""One model under each of the plan's methods, with its verdict."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from sitefit.domain.estimate import Estimate
from sitefit.domain.method import METHODS, MethodKey
from sitefit.models.model import Model
from sitefit.results.rows import unmeasured
from sitefit_agent.analysis.validation import validated
from sitefit_agent.learning.adapt import Adaptation
from sitefit_agent.learning.fitted import Decline
from sitefit_agent.learning.margins import Margins
from sitefit_agent.learning.measure import classification, measure
from sitefit_agent.learning.verdict import advised, decide
from sitefit_agent.local_result import ExactPerformance, ExactVerdict, Predictions

_BY_SENSITIVITY = ("sensitivity", "missed_per_1000")
_BY_SPECIFICITY = ("specificity", "false_alarms_per_1000")


@dataclass(frozen=True)
class MethodRunner:
    """Evaluates each method at most once, whether the plan or the verdict asks for it.

    `twin` is the trial of an earlier model with the same blueprint, whose `site_specific` is also this one's
    if they read the same values.
    """

    name: str
    adaptation: Adaptation
    twin: "MethodRunner | None" = None
    runs: dict[MethodKey, ExactPerformance] = field(default_factory=dict, init=False)
    done: dict[MethodKey, ExactPerformance] = field(default_factory=dict, init=False)

    def performance(self, method: MethodKey) -> ExactPerformance:
        if method not in self.done:
            self.done[method] = self._evaluate(method)
        return self.done[method]

    def verdict(self, *, keep: bool) -> ExactVerdict:
        as_is = self.performance("as_is").metrics or unmeasured("no patient is scored")
        verdict = decide(self.name, Margins(self.adaptation, as_is, self._predictions))
        listed = self.adaptation.analysis.methods
        simplest: MethodKey = next(
            (each for each in METHODS if each in listed and self._predictions(each)), "as_is"
        )
        method: MethodKey = advised(verdict.choice, listed) or simplest
        if not keep:
            return verdict
        return replace(
            verdict, refit=partial(_refitted, self.adaptation, method, self.performance(method).metrics)
        )

    def _predictions(self, method: MethodKey) -> Predictions | None:
        return self._run(method).predictions

    def _run(self, method: MethodKey) -> ExactPerformance:
        twin = self.twin
        if twin and METHODS[method].from_scratch and twin.adaptation.cohort is self.adaptation.cohort:
            return twin._run(method)
        if method not in self.runs:
            try:
                self.runs[method] = self.adaptation.run(method)
            except Decline as decline:
                self.runs[method] = ExactPerformance(model=self.name, method=method, declined=decline.reason)
        return self.runs[method]

    def _evaluate(self, method: MethodKey) -> ExactPerformance:
        run, cohort = replace(self._run(method), model=self.name), self.adaptation.cohort
        if run.predictions is None:
            return run
        if METHODS[method].changes == "threshold":
            metrics = self.performance("as_is").metrics | classification(
                run.predictions, cohort.outcome.take(run.predictions.rows).reweighed()
            )
        else:
            metrics = measure(run.predictions, cohort)
        return replace(
            run,
            metrics=self._marked(method, metrics),
            scaled_locally=self.adaptation.model.manifest.scaling == "local",
            keeps_threshold=self.adaptation.keeps_threshold(method),
        )

    def _marked(self, method: MethodKey, metrics: dict[str, Estimate]) -> dict[str, Estimate]:
        if not (METHODS[method].adapts and self.adaptation.cross_fitted):
            return metrics
        pinned = METHODS[method].fixes
        if not self.adaptation.keeps_threshold(method):
            pinned += _BY_SPECIFICITY if self.adaptation.analysis.target_specificity else _BY_SENSITIVITY
        return metrics | {key: replace(metrics[key], by_construction=True) for key in pinned}


def _refitted(adaptation: Adaptation, method: MethodKey, metrics: dict[str, Estimate]) -> Model | None:
    with suppress(Decline):
        model = adaptation.refitted(method).with_codings(adaptation.cohort.codings)
        return validated(model, adaptation.model, adaptation.cohort, metrics, adaptation.analysis.protocol)
    return None
