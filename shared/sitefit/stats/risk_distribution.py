"""How predicted risks are expected to be spread, for planning a study."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sitefit.errors import BadInput
from sitefit.stats.accuracy import max_r_squared
from sitefit.stats.inputs import Floats, as_risks, check_proportion
from sitefit.stats.intervals import log_odds
from sitefit.stats.logistic import expit, log_losses, logit_of

_POINTS = 20_001


@dataclass(frozen=True)
class RiskDistribution:
    """Logits with weights that sum to 1. The risks are taken to be right."""

    logit: Floats
    weight: Floats

    @classmethod
    def of(cls, risk: ArrayLike) -> Self:
        """The risks of a sample of local patients."""
        logit = logit_of(as_risks(risk))
        return cls(logit, np.full(len(logit), 1 / len(logit)))

    @classmethod
    def normal(cls, mean: float, sd: float) -> Self:
        """A normal linear predictor."""
        if not (abs(mean) <= 30 and 0.001 <= sd <= 30):
            raise BadInput(
                f"The linear predictor has mean {mean:g} and SD {sd:g}. "
                "Give a mean from -30 to 30 and an SD from 0.001 to 30."
            )
        z = np.linspace(-9, 9, _POINTS)
        return cls._with_density(mean + sd * z, -(z**2) / 2)

    @classmethod
    def beta(cls, a: float, b: float) -> Self:
        """Risks that follow a beta distribution."""
        if not (0.01 <= a <= 1e6 and 0.01 <= b <= 1e6):
            raise BadInput(f"The beta parameters are {a:g} and {b:g}. Give two from 0.01 to 1,000,000.")
        spread = math.sqrt(1 / a + 1 / b + 1 / a**2 + 1 / b**2)
        logit = math.log(a / b) + spread * np.linspace(-25, 25, _POINTS)
        return cls._with_density(logit, -a * np.logaddexp(0, -logit) - b * np.logaddexp(0, logit))

    @classmethod
    def from_auroc(cls, auroc: float, prevalence: float) -> Self:
        """A linear predictor that is normal, with one variance, among events and among non-events."""
        check_proportion(prevalence, "prevalence")
        if not 0.501 <= auroc < 1:
            raise BadInput(f"The expected AUROC is {auroc:g}, but it must be from 0.501 to below 1.")
        sd = math.sqrt(2) * NormalDist().inv_cdf(auroc)
        z = np.linspace(-9 - sd / 2, 9 + sd / 2, _POINTS)
        events = math.log(prevalence) - (z - sd / 2) ** 2 / 2
        non_events = math.log1p(-prevalence) - (z + sd / 2) ** 2 / 2
        return cls._with_density(log_odds(prevalence) + sd * z, np.logaddexp(events, non_events))

    @classmethod
    def _with_density(cls, logit: Floats, log_density: Floats) -> Self:
        weight = np.exp(log_density - log_density.max())
        return cls(logit, weight / weight.sum())

    @property
    def prevalence(self) -> float:
        return float(self.weight @ expit(self.logit))

    def slope_variance(self) -> float:
        """n times the variance of the calibration slope: I₀/(I₀I₂ − I₁²), where Iⱼ = E[Lʲp(1−p)]."""
        information = self.weight * expit(self.logit) * expit(-self.logit)
        spread = float(information @ (self.logit - np.average(self.logit, weights=information)) ** 2)
        if spread < 1e-20:
            raise BadInput("The risks hardly vary, so no sample could show their slope. Check their spread.")
        return 1 / spread

    def r_squared(self) -> float:
        """The Cox–Snell R² of these risks."""
        risk = expit(self.logit)
        loss = self.weight @ (log_losses(np.zeros(len(risk), dtype=bool), self.logit) - risk * self.logit)
        return 1 - (1 - max_r_squared(self.prevalence)) * math.exp(2 * loss)

    def rates_at(self, threshold: float) -> tuple[float, float]:
        """Sensitivity and specificity."""
        flagged = self.logit >= log_odds(threshold)
        events, non_events = self.weight * expit(self.logit), self.weight * expit(-self.logit)
        return float(np.average(flagged, weights=events)), float(np.average(~flagged, weights=non_events))
