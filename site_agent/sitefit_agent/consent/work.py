"""What a plan will really run at this site, and what will leave, in words for whoever approves it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sitefit.domain.grouping import grouped_by
from sitefit.domain.method import AT_DEVELOPMENT_SITE, METHODS, MethodKey
from sitefit.protocol.checking import as_run, describes_cohort, leaves_the_choice
from sitefit.protocol.plan import Develop, PinnedModel, PinnedPlan, Plan, Protocol
from sitefit.wording import listed
from sitefit_agent.gate.additions import ADDITIONS, VERDICT_BY_SIZE

if TYPE_CHECKING:
    from sitefit.models.model import Model

_PROTOCOLS: dict[Protocol, str] = {
    "cross_fit": "Every patient is scored, by a version fitted without them.",
    "holdout": "A random fifth of the patients are held out and scored.",
    "temporal": "Earlier patients are used for fitting, and later ones are scored.",
}

_GRAPH = (
    "It is an ONNX graph: a fixed calculation, not a program, which onnxruntime runs on one patient at a "
    "time. This site has checked that it has only listed operators, and no loop or outside file. It cannot "
    "be read as an equation."
)


@dataclass(frozen=True)
class PlannedWork:
    """What a plan runs here. With no `models` (files by reference), it tells the most that could run."""

    pinned: PinnedPlan
    site: str
    models: Mapping[str, "Model"]

    @property
    def outcomes(self) -> tuple[str, ...]:
        return self.pinned.outcome, *(self._plan.secondary_outcomes if self._evaluates else ())

    def in_words(self) -> str:
        if self.pinned.stage == "feasibility":
            return "Count patients and missing values. No model is run."
        if self.pinned.stage == "develop" and self._plan.develop:
            return _development(self._plan.develop)
        return " ".join(self._evaluation())

    def about(self, pinned: PinnedModel) -> str:
        model = self.models.get(pinned.reference)
        reads = f"Reads {', '.join(pinned.features)}."
        return f"{reads} {_GRAPH}" if model and model.manifest.kind == "onnx" else reads

    def leaves(self, floor: int, additions: Sequence[str]) -> Iterator[str]:
        plan = self._plan
        classes = "had the outcome and how many did not"
        if not plan.monitoring:
            classes = "had the outcome, how many did not, and how many were left out"
        yield f'How many patients {classes}: to the nearest 5, or "≤7" for 0 to 7.'
        if self.pinned.stage == "feasibility":
            yield "How many lack each feature, rounded in the same way."
        if self._evaluates:
            yield from self._figures(floor, self._advisable if VERDICT_BY_SIZE in additions else ())
        yield from (ADDITIONS[key].words for key in additions)
        if describes_cohort(self.pinned):
            yield "A cohort table: each feature's rounded quartiles or counts, and how many lack it."
        if self.pinned.stage == "develop" and plan.develop:
            yield from _weights(plan.develop)
        if plan.monitoring:
            yield f"All of this again for each {plan.monitoring.every}, with its first and last day."
        yield "The task's state, with a fixed code and at most one of the plan's feature names if it fails."

    @cached_property
    def _plan(self) -> Plan:
        return as_run(self.pinned)

    @property
    def _evaluates(self) -> bool:
        return self.pinned.stage == "evaluate"

    @cached_property
    def _methods(self) -> dict[str, tuple[MethodKey, ...]]:
        """The methods that each model will be run under."""
        return {
            each.reference: tuple(method for method in self._asked(each) if self._suits(each, method))
            for each in self.pinned.models
        }

    @cached_property
    def _external(self) -> list[str]:
        """The models that this site's patients did not train. Only these get a verdict."""
        return [each.reference for each in self.pinned.models if each.released_by != self.site]

    @cached_property
    def _advisable(self) -> tuple[MethodKey, ...]:
        """The unlisted methods that a verdict may add."""
        if not leaves_the_choice(self._plan.methods):
            return ()
        external = [each for each in self.pinned.models if each.reference in self._external]
        return tuple(
            key
            for key, method in METHODS.items()
            if key not in self._plan.methods
            and method.advised_unasked
            and any(self._suits(each, key) for each in external)
        )

    def _asked(self, pinned: PinnedModel) -> tuple[MethodKey, ...]:
        return self._plan.methods if pinned.reference in self._external else (AT_DEVELOPMENT_SITE,)

    def _suits(self, pinned: PinnedModel, method: MethodKey) -> bool:
        if (model := self.models.get(pinned.reference)) is None:
            return True
        all_frozen = METHODS[method].tunes and self._plan.fine_tune.frozen_layers >= len(model.layers)
        return not (model.declines(method) or all_frozen)

    def _evaluation(self) -> Iterator[str]:
        alike = grouped_by(self._methods, lambda reference: self._methods[reference])
        for methods, references in alike.items():
            which = "each model" if len(alike) == 1 else listed(references)
            if not methods:
                unless = " unless its verdict advises another" if self._advisable else ""
                yield f"None of the plan's methods suits {which}, so no score will leave for it{unless}."
            else:
                ways = listed([METHODS[each].consent for each in methods])
                yield f"Test {which} on this site's patients, {ways}."
        fits = any(METHODS[method].adapts for methods in (*alike, self._advisable) for method in methods)
        if fits or self._plan.protocol != "cross_fit":
            yield _PROTOCOLS[self._plan.protocol]
        if fits and not self.models:
            yield "The model files are not at hand, and any method that does not suit one is left out."
        if self._advisable:
            ways = ", or ".join(METHODS[each].consent for each in self._advisable)
            yield "To reach a verdict the site may try other fits."
            yield f"If the verdict advises it, a model is also tested in one more way: {ways}."
        elif self._external:
            yield "To reach a verdict the site may try other fits, of which only the verdict leaves."

    def _figures(self, floor: int, advisable: Sequence[MethodKey]) -> Iterator[str]:
        plan, run = self._plan, [method for methods in self._methods.values() for method in methods]
        if self._external:
            yield "A verdict on each model, as fixed codes."
        if not (run or advisable):
            return
        yield (
            "For each model and method: rounded scores, error counts, risk bands and its threshold, if at "
            f"least {floor} patients had the outcome and {floor} did not."
        )
        yield "With fewer than that, only each model's rounded mean risk."
        if len(run) + len(advisable) > 1:
            yield "Rounded differences between models and between methods."
        for name, grouping in plan.subgroups.items():
            yield f"Scores and counts by {name} ({', '.join(grouping.labels)}), with small groups merged."
        if plan.clinical_thresholds:
            yield f"Rounded error counts at risks of {', '.join(map(str, plan.clinical_thresholds))}."
        lines = {key for key, method in METHODS.items() if method.changes == "risks"}
        if plan.recalibration_coefficients and lines & {*run, *advisable}:
            when = "" if lines & set(run) else ", if a verdict advises recalibrating"
            yield f"The recalibration intercept and slope, to 2 decimals{when}."
        scalable = (name not in self.models or self.models[name].has_scaler for name in self._external)
        repeats = {
            f"for {', '.join(plan.secondary_outcomes)}": plan.secondary_outcomes,
            "on complete cases": plan.complete_cases,
            "under multiple imputation, for the unchanged models": plan.imputations and self._external,
            "with local scaling": plan.local_scaling and any(scalable),
        }
        yield from (f"The scores and error counts again {how}." for how, asked in repeats.items() if asked)


def _development(develop: Develop) -> str:
    features = ", ".join(feature.name for feature in develop.features)
    kind = "logistic model" if develop.kind == "logistic" else "neural network"
    task = f"Fit this site's part of a shared {kind}" if develop.multi_site else f"Train a {kind} here"
    controls = " It uses age-matched controls." if develop.matched_controls else ""
    return f"{task}, on {features}.{controls} Testing the models is a second stage, which is approved apart."


def _weights(develop: Develop) -> Iterator[str]:
    if develop.multi_site:
        yield (
            "After a separate sign-off: the site's own logistic fit and its curvature, which reveals "
            "weighted means and covariances of the features."
        )
    else:
        yield (
            "After a separate sign-off: the model's threshold and trained weights, which can show who was in "
            "the data."
        )
    yield "The model is then published: anyone who can sign in to the coordinator may download it."
