"""Overall fit: the Brier score, R², and paired gains of one set of risks over another."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.estimate import ONE_CLASS, Difference, Estimate, undefined
from sitefit.stats.inputs import Observed, as_numbers, as_predictions, as_risks
from sitefit.stats.intervals import mean_and_se, normal_interval, paired_difference
from sitefit.stats.logistic import log_losses, logit_of


def brier(y: Observed, risk: ArrayLike, *, patient: ArrayLike | None = None) -> Estimate:
    """The mean of (risk − y)²."""
    outcome, risk = as_predictions(y, risk, patient)
    return normal_interval(*mean_and_se((risk - outcome.event) ** 2, outcome), limits=(0, 1))


def scaled_brier(brier: Estimate, prevalence: float) -> Estimate:
    """1 − Brier/[φ(1−φ)], from the two figures alone. They move together, so they give no interval."""
    if brier.value is None:
        return brier
    if not 0 < prevalence < 1:
        return undefined(ONE_CLASS)
    return Estimate(1 - brier.value / (prevalence * (1 - prevalence)))


def brier_scaled(y: Observed, risk: ArrayLike, *, patient: ArrayLike | None = None) -> Estimate:
    """`scaled_brier` from the rows, with a delta-method interval that allows for the error in φ."""
    outcome, risk = as_predictions(y, risk, patient)
    prevalence, errors = outcome.prevalence, (risk - outcome.event) ** 2
    scaled = scaled_brier(Estimate(outcome.mean(errors)), prevalence)
    if scaled.value is None:
        return scaled
    through_prevalence = (1 - scaled.value) * (1 - 2 * prevalence) * outcome.event
    linearised = (errors - through_prevalence) / (prevalence * (1 - prevalence))
    se = mean_and_se(linearised, outcome)[1]
    return normal_interval(scaled.value, se, limits=(-math.inf, 1))


def r_squared(y: Observed, risk: ArrayLike, *, logit: ArrayLike | None = None) -> dict[str, Estimate]:
    """Cox–Snell R² = 1 − exp(2(ℓ₀ − ℓ)/n) of the unaltered risks, and Nagelkerke's, its share of the most."""
    outcome, risk = as_predictions(y, risk)
    keys, prevalence = ("r2_cox_snell", "r2_nagelkerke"), outcome.prevalence
    if not 0 < prevalence < 1:
        return dict.fromkeys(keys, undefined(ONE_CLASS))
    if logit is None:
        with np.errstate(divide="ignore"):
            losses = -np.log(np.where(outcome.event, risk, 1 - risk))
    else:
        losses = log_losses(outcome.event, as_numbers(logit, "logit", rows=len(risk)))
    if (loss := outcome.take(outcome.known).mean(losses[outcome.known])) > 300:
        return dict.fromkeys(keys, undefined("a risk of 0 or 1 was wrong, so the likelihood is zero"))
    most = max_r_squared(prevalence)
    cox_snell = 1 - (1 - most) * math.exp(2 * loss)
    return dict(zip(keys, (Estimate(cox_snell), Estimate(cox_snell / most)), strict=True))


def max_r_squared(prevalence: float) -> float:
    """The Cox–Snell R² of a perfect model."""
    return -math.expm1(2 * (prevalence * math.log(prevalence) + (1 - prevalence) * math.log1p(-prevalence)))


def brier_gain(
    y: Observed,
    risk: ArrayLike,
    baseline: ArrayLike,
    *,
    patient: ArrayLike | None = None,
    cross_fitted: bool = False,
) -> Difference:
    """The Brier score of `baseline` less that of `risk`: positive when `risk` is better."""
    outcome, risk = as_predictions(y, risk, patient)
    baseline = as_risks(baseline, "baseline", rows=len(risk))
    gains = (baseline - outcome.event) ** 2 - (risk - outcome.event) ** 2
    return paired_difference(*mean_and_se(gains, outcome), cross_fitted=cross_fitted)


def log_loss_gain(
    y: Observed,
    risk: ArrayLike,
    baseline: ArrayLike,
    *,
    patient: ArrayLike | None = None,
    cross_fitted: bool = False,
) -> Difference:
    """The mean log loss of `baseline` less that of `risk`: positive when `risk` is better."""
    outcome, risk = as_predictions(y, risk, patient)
    baseline = as_risks(baseline, "baseline", rows=len(risk))
    gains = log_losses(outcome.event, logit_of(baseline)) - log_losses(outcome.event, logit_of(risk))
    return paired_difference(*mean_and_se(gains, outcome), cross_fitted=cross_fitted)
