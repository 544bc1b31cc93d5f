"""The questions behind a verdict, each answered by a margin.

A margin is how many standard errors a figure lies past the point where the answer turns to yes. So the
least of several margins asks for all of them, the greatest for any, and one near 0 is a close call.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from sitefit.domain.estimate import Estimate
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.outcome import Outcome
from sitefit.protocol.findings import Evidence
from sitefit.protocol.plan import Tolerances
from sitefit.protocol.rounding import LARGEST_HIDDEN
from sitefit.stats.accuracy import log_loss_gain
from sitefit.stats.benefit import net_benefit
from sitefit.stats.discrimination import auroc_difference
from sitefit.stats.intervals import Z
from sitefit.stats.logistic import expit, log_likelihood_of
from sitefit.stats.recalibration import ClosedTest, Refit, Update, closed_test
from sitefit_agent.data.arrays import Flags, Floats
from sitefit_agent.learning.adapt import Adaptation
from sitefit_agent.learning.fitted import Decline
from sitefit_agent.learning.logistic import fit_logistic, with_intercept
from sitefit_agent.learning.measure import differences
from sitefit_agent.learning.methods import LINE_FITS
from sitefit_agent.local_result import Predictions

# The closed test holds its design in memory, so a huge cohort gives it a sample of this many cells.
MOST_CELLS = 5_000_000
# With fewer events for each coefficient, the refit's likelihood ratio is far from chi-squared.
EVENTS_PER_COEFFICIENT = 5
# A ratio is judged as it is printed and released, to two decimals.
HALF_A_DIGIT = 0.005
# Refitting a line and a threshold on four fifths of the rows moves a margin by far less than this.
PLAIN_MARGIN = 6

NEVER = -math.inf
ONE_SIDED_Z = NormalDist().inv_cdf(0.95)


@dataclass(frozen=True)
class Fault:
    """The margins by which an error in the risks is `shown`, and `large` enough to matter."""

    shown: float
    large: float

    @property
    def margin(self) -> float:
        return min(self.shown, self.large)


@dataclass(frozen=True)
class _Refitted:
    """The log odds of the closed test's rows, `unchanged` and with each of its coefficients refitted."""

    outcome: Outcome
    unchanged: Floats
    logit: Floats
    coefficients: int


@dataclass(frozen=True)
class Margins:
    """One model's margins, on the rows that the protocol scores.

    `as_is` are its unchanged metrics. `predicted` runs a method, and gives None if it is declined.
    """

    adaptation: Adaptation
    as_is: Mapping[str, Estimate]
    predicted: Callable[[MethodKey], Predictions | None]

    @cached_property
    def outcome(self) -> Outcome:
        return self.adaptation.cohort.outcome.take(self.adaptation.as_is.rows).reweighed()

    @property
    def _tolerances(self) -> Tolerances:
        return self.adaptation.analysis.tolerances

    def ranks_poorly(self, *, has_enough: bool) -> float:
        """AUROC is shown to be under the tolerance or, with enough patients, is not shown to beat chance."""
        area = self.as_is["auroc"]
        like_chance = -_above(area, 0.5, area.low) if has_enough else NEVER
        return max(-_above(area, self._tolerances.auroc, area.high), like_chance)

    def ranking_unclear(self) -> float:
        """AUROC does not clear the tolerance by one standard error, or is not shown to beat chance."""
        area = self.as_is["auroc"]
        return max(1 - _above(area, self._tolerances.auroc), -_above(area, 0.5, area.low))

    @cached_property
    def faults(self) -> dict[Evidence, Fault]:
        """The errors of level and spread. A model that gives no risks has none."""
        if self.adaptation.model.output != "risk":
            return {}
        test = self._test

        def fault(update: Update, tested: Estimate, ideal: float, ratio: Estimate, least: float) -> Fault:
            shown = self._rejects("original")
            # A test against the refit can reject on the coefficients alone, so a fault needs its interval.
            if self._refit or test.choice != update:
                shown = min(shown, NEVER if tested.se is None else abs(_above(tested, ideal)) - Z)
            if ratio.value is None:  # as under separation, where the slope is infinite
                return Fault(shown, math.inf)
            most = round(1 / least, 2)
            return Fault(shown, max(-_above(ratio, least - HALF_A_DIGIT), _above(ratio, most + HALF_A_DIGIT)))

        limits = self._tolerances
        return {
            "intercept_differs": fault(
                "intercept", test.intercept, 0, self.as_is["oe_ratio"], limits.oe_ratio
            ),
            "slope_differs": fault("recalibration", test.slope, 1, test.slope, limits.slope),
        }

    @cached_property
    def other_coefficients(self) -> dict[Evidence, float]:
        """The signs that the coefficients are wrong: the closed test's, or else a trained method's."""
        if self.adaptation.model.output != "risk":
            return {}
        if self._refit:
            simpler: tuple[Update, ...] = ("original", "intercept", "recalibration")
            return {"coefficients_differ": min(map(self._rejects, simpler))}
        trained = (method for method in self.adaptation.analysis.methods if METHODS[method].trains)
        return {
            "fine_tuning_gains" if METHODS[each].tunes else "coefficients_differ": self._predicts_better(each)
            for each in trained
        }

    def gains(self, method: MethodKey, over: MethodKey) -> float:
        """On unseen patients it is shown to gain AUROC, gains enough, and loses no Brier score."""
        if METHODS[method].from_scratch and self._refit_gains_too_little:
            return NEVER
        ours, theirs = self.predicted(method), self.predicted(over) or self.adaptation.as_is
        if ours is None:
            return NEVER
        found = differences(ours, theirs, self.adaptation.cohort, cross_fitted=self.adaptation.cross_fitted)
        if found["auroc"].value is None:
            return NEVER
        shown = _above(found["auroc"], 0) - ONE_SIDED_Z
        large = _above(found["auroc"], self._tolerances.auroc_gain)
        return min(shown, large, -_above(found["brier"], 0))

    @cached_property
    def _refit_gains_too_little(self) -> bool:
        """The closed test's refit falls clearly short on its own rows, so would do no better on unseen ones.

        In a large cohort the test nearly always rejects, and this saves cross-fitting a model for nothing.
        A refit changes which of an episode's scores is the highest, so there it sets no such bound.
        """
        if (refit := self._refit) is None or self.adaptation.analysis.episodes:
            return False
        gain = auroc_difference(refit.outcome, refit.logit, refit.unchanged)
        return gain.value is not None and _above(gain, self._tolerances.auroc_gain) < -Z

    def misses_target(self) -> float:
        """It is shown to miss by more than the tolerance or, under a confidence, is not shown to reach it."""
        aim = self.adaptation.aim
        rate = self.as_is["specificity" if aim.target_specificity else "sensitivity"]
        target = aim.target_specificity or aim.target_sensitivity
        if aim.sensitivity_confidence:
            return -_above(rate, target, rate.low)
        return -max(_above(rate, target, rate.high), _above(rate, target - self._tolerances.target))

    def flags_uninformative(self, method: MethodKey) -> float:
        """Its own threshold is of no use even at the rate of exchange that suits it best, the prevalence."""
        flagged = self._or_as_is(method).flagged
        assert flagged is not None, "every method has a threshold"
        return self._too_little(flagged, self.outcome.prevalence)

    def no_benefit(self, method: MethodKey) -> float:
        """It adds too little at each clinical threshold or, with none, at its own."""
        if self._plainly_helps(method):
            return NEVER
        if not (flags := self._clinical_flags(method)):
            return self.flags_uninformative(method)
        return min(self._too_little(flagged, threshold) for threshold, flagged in flags.items())

    def _plainly_helps(self, method: MethodKey) -> bool:
        """A line or a threshold that is fitted to all rows helps by far more than cross-fitting could undo.

        That spares a plan which does not run the method from scoring every row again for each fold.
        """
        adaptation, analysis = self.adaptation, self.adaptation.analysis
        is_spare = method in LINE_FITS and method not in analysis.methods and not analysis.clinical_thresholds
        if not (is_spare and adaptation.cross_fitted):
            return False
        try:
            fit = adaptation.update_on_all(method)
        except Decline:
            return False
        return self._too_little(fit.output.score >= fit.threshold, self.outcome.prevalence) < -PLAIN_MARGIN

    def benefit_is_shown(self, method: MethodKey) -> bool:
        return any(
            all((gain.low or 0) > 0 for gain in _gains(self.outcome, flagged, at))
            for at, flagged in self._clinical_flags(method).items()
        )

    def _clinical_flags(self, method: MethodKey) -> dict[float, Flags]:
        """A score or a test has only its own flags, whatever the clinical threshold."""
        found, thresholds = self._or_as_is(method), self.adaptation.analysis.clinical_thresholds
        assert found.flagged is not None, "every method has a threshold"
        return {at: found.flagged if found.risk is None else found.risk >= at for at in thresholds}

    def _too_little(self, flagged: Flags, threshold: float) -> float:
        """A cell that a release would hide counts as empty, so that the answer says nothing of it."""
        outcome, flagged = self.outcome, flagged.copy()
        for members in outcome.classes:
            if outcome.patients(members & flagged) <= LARGEST_HIDDEN:
                flagged[members] = False
            elif outcome.patients(members & ~flagged) <= LARGEST_HIDDEN:
                flagged[members] = True
        least = self._tolerances.benefit * outcome.prevalence
        return max(-_above(gain, least, gain.high) for gain in _gains(outcome, flagged, threshold))

    def _or_as_is(self, method: MethodKey) -> Predictions:
        return self.predicted(method) or self.adaptation.as_is

    def _predicts_better(self, method: MethodKey) -> float:
        """Its log loss on unseen patients is shown to be under those of `as_is` and `recalibrate`."""
        if (ours := self.predicted(method)) is None:
            return NEVER
        gains = (
            log_loss_gain(
                self.outcome,
                expit(_logit(ours)),
                expit(_logit(rival)),
                cross_fitted=self.adaptation.cross_fitted,
            )
            for rival in (self.adaptation.as_is, self._or_as_is("recalibrate"))
        )
        return min(_above(gain, 0) for gain in gains) - Z

    def _rejects(self, update: Update) -> float:
        """An update that could not be fitted is no way to keep the risks."""
        test = self._test
        if update not in test.p_values:
            return NEVER if update == test.choice else math.inf
        return -NormalDist().inv_cdf(max(test.p_values[update] / 2, 1e-300)) - Z

    @cached_property
    def _test(self) -> ClosedTest:
        if fit := self._refit:
            refit = Refit(log_likelihood_of(fit.outcome, fit.logit), fit.coefficients)
            return closed_test(fit.outcome, fit.unchanged, refit=refit)
        predictions = self.adaptation.as_is
        return closed_test(self.adaptation.cohort.outcome.take(predictions.rows), _logit(predictions))

    @cached_property
    def _refit(self) -> _Refitted | None:
        """Unpenalised, and as changes to the model's own logit, so that the original is nested in it."""
        model, predictions = self.adaptation.model, self.adaptation.as_is
        if not (len(model.layers) == 1 and model.can("train") and model.design.width >= 2):
            return None
        # A cohort is in the order of a hash of its patients, so its first rows are a random sample.
        sample = slice(MOST_CELLS // model.design.width)
        rows, unchanged = predictions.rows[sample], _logit(predictions)[sample]
        outcome = self.adaptation.cohort.outcome.take(rows)
        if not outcome.has_each_class(EVENTS_PER_COEFFICIENT * model.design.width):
            return None
        design = _orthonormal(self.adaptation.inputs(rows))
        fits = fit_logistic(design, outcome, offset=unchanged, tolerance=1e-4)
        # Under separation the likelihood still settles at its upper bound, which is all that the test needs.
        if not fits.converged[0] or design.shape[1] < 3:
            return None
        return _Refitted(outcome, unchanged, unchanged + design @ fits.coefficients[0], design.shape[1] - 1)


def _above(estimate: Estimate, line: float, limit: float | None = None) -> float:
    """How far the value, or one `limit` of its interval, lies above a line. With no error it is certain."""
    figure = estimate.value if limit is None else limit
    assert figure is not None, "a verdict rests on figures that exist"
    if estimate.se:
        return (figure - line) / estimate.se
    return math.inf if figure > line else -math.inf


def _gains(outcome: Outcome, flagged: Flags, threshold: float) -> tuple[Estimate, Estimate]:
    """Net benefit over flagging no one, and over flagging everyone. A model must beat both."""
    over_none, forgone = (
        net_benefit(outcome, each.astype(float), threshold=threshold) for each in (flagged, ~flagged)
    )
    return over_none, forgone.negated()


def _orthonormal(inputs: Floats) -> Floats:
    """An intercept and a basis of the columns, so that a repeated one adds no degree of freedom."""
    inputs -= inputs[0].copy()
    inputs -= inputs.mean(axis=0)
    covariance = inputs.T @ inputs / len(inputs)
    spread = np.sqrt(np.diag(covariance))
    spread[spread == 0] = 1
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    kept = variances > 1e-10
    return with_intercept(inputs @ (axes[:, kept] / np.sqrt(variances[kept]) / spread[:, None]))


def _logit(predictions: Predictions) -> Floats:
    assert predictions.logit is not None, "only a model that gives risks has its calibration tested"
    return predictions.logit
