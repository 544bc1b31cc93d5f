"""What happens at one threshold: the confusion table and its rates."""

import math
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.estimate import Estimate, undefined
from sitefit.domain.outcome import Outcome
from sitefit.errors import BadInput
from sitefit.stats.design_effects import INDEPENDENT, DesignEffects
from sitefit.stats.inputs import Flags, Floats, Observed, as_flags, as_outcome
from sitefit.stats.intervals import Z, normal_interval

_NOBODY = "there are no patients to count"


@dataclass(frozen=True, slots=True)
class Confusion:
    """Counts of rows. They may be weighted, or rounded as in a release."""

    tp: float
    fn: float
    fp: float
    tn: float

    def __post_init__(self) -> None:
        if not all(0 <= count < math.inf for count in self.cells):
            raise BadInput(f"The counts are {self.cells}, but each must be 0 or more.")

    @classmethod
    def of(cls, y: Observed, flagged: ArrayLike) -> Self:
        outcome = as_outcome(y)
        return cls(*map(outcome.total, _cells(outcome, flagged)))

    @property
    def cells(self) -> tuple[float, float, float, float]:
        return self.tp, self.fn, self.fp, self.tn

    @property
    def n(self) -> float:
        return sum(self.cells)


@dataclass(frozen=True)
class _Rate:
    """Which of the cells (TP, FN, FP, TN) are counted, and among which."""

    counted: tuple[int, int, int, int]
    among: tuple[int, int, int, int] = (1, 1, 1, 1)
    if_empty: str = _NOBODY
    per: int = 1

    def fraction(self, confusion: Confusion) -> tuple[float, float]:
        cells = confusion.cells
        return math.fsum(compress(cells, self.counted)), math.fsum(compress(cells, self.among))

    def estimate(self, count: float, total: float) -> Estimate:
        return _scaled(wilson(count, total), self.per) if total else undefined(self.if_empty)


_RATES = {
    "sensitivity": _Rate((1, 0, 0, 0), (1, 1, 0, 0), "no patient has the outcome"),
    "specificity": _Rate((0, 0, 0, 1), (0, 0, 1, 1), "every patient has the outcome"),
    "ppv": _Rate((1, 0, 0, 0), (1, 0, 1, 0), "no patient is flagged"),
    "npv": _Rate((0, 0, 0, 1), (0, 1, 0, 1), "every patient is flagged"),
    "npv_all_negative": _Rate((0, 0, 1, 1)),
    "flag_rate": _Rate((1, 0, 1, 0)),
    "missed_per_1000": _Rate((0, 1, 0, 0), per=1000),
    "false_alarms_per_1000": _Rate((0, 0, 1, 0), per=1000),
}
RATES = tuple(_RATES)


def wilson(count: float, total: float) -> Estimate:
    """[q + z²/2d ± z√(q(1−q)/d + z²/4d²)] / (1 + z²/d), for q = count/d (Wilson, JASA 1927)."""
    if not 0 <= count <= total < math.inf:
        raise BadInput(f"The count is {count:g} of {total:g}, but it must be from 0 to the total.")
    if total == 0:
        return undefined(_NOBODY)
    q, pull = count / total, Z * Z / total
    variance = q * (1 - q) / total
    centre, reach = (q + pull / 2) / (1 + pull), Z * math.sqrt(variance + pull / (4 * total)) / (1 + pull)
    low, high = (centre - reach if q > 0 else 0.0), (centre + reach if q < 1 else 1.0)
    return Estimate(q, low, high, math.sqrt(variance) or None)


def wald(count: float, total: float) -> Estimate:
    """q ± z√(q(1−q)/d), as in Yang et al. It gives no interval at 0 and 1."""
    rate = wilson(count, total)
    return rate if rate.value is None else normal_interval(rate.value, rate.se, limits=(0, 1))


def rate_from_counts(key: str, confusion: Confusion, effects: DesignEffects) -> Estimate:
    """A rate with its Wilson interval, on the number of rows that its design effect leaves."""
    rate = _RATES[key]
    count, total = rate.fraction(confusion)
    effect = effects.of(confusion.cells, rate.counted, rate.among)
    return rate.estimate(count / effect, total / effect)


def rates_from_counts(confusion: Confusion, effects: DesignEffects = INDEPENDENT) -> dict[str, Estimate]:
    return {key: rate_from_counts(key, confusion, effects) for key in _RATES}


def wald_rates(confusion: Confusion) -> dict[str, Estimate]:
    keys = ("sensitivity", "specificity", "ppv", "npv")
    return {f"{key}_wald": wald(*_RATES[key].fraction(confusion)) for key in keys}


def rates(y: Observed, flagged: ArrayLike, *, patient: ArrayLike | None = None) -> dict[str, Estimate]:
    """Every rate with its Wilson interval, on the effective number of rows if any repeat or are weighted."""
    outcome = as_outcome(y, patient)
    confusion = Confusion.of(outcome, flagged)
    if outcome.independent:
        return rates_from_counts(confusion)
    products = outcome.covariance(*_cells(outcome, flagged))
    return {key: _effective(rate, confusion, products) for key, rate in _RATES.items()}


def observed_rate(outcome: Outcome) -> Estimate:
    """The share of rows with the event."""
    if outcome.one_class or outcome.independent or outcome.patients() < 2:
        return rates(outcome, outcome.event)["flag_rate"]
    rows = outcome.total() / outcome.design_effect(outcome.event)
    return wilson(outcome.prevalence * rows, rows)


def _cells(outcome: Outcome, flagged: ArrayLike) -> tuple[Flags, Flags, Flags, Flags]:
    y, flagged = outcome.event, as_flags(flagged, "flagged", rows=len(outcome))
    return y & flagged, y & ~flagged, ~y & flagged, ~y & ~flagged


def _effective(rate: _Rate, confusion: Confusion, products: Floats) -> Estimate:
    """Each rate's influence is linear in the cells, so one covariance of the four serves them all."""
    count, total = rate.fraction(confusion)
    if total == 0:
        return rate.estimate(0, 0)
    q, among = count / total, np.array(rate.among)
    residual, squared_sizes = np.array(rate.counted) - q * among, float(among @ products @ among)
    if 0 < q < 1 and not math.isclose(squared_sizes, total**2):
        design_effect = max(float(residual @ products @ residual) / (total * q * (1 - q)), 1.0)
    else:
        # Nothing shows how alike one patient's visits are, so take them as identical.
        design_effect = squared_sizes / total
    return replace(rate.estimate(count / design_effect, total / design_effect), value=q * rate.per)


def _scaled(rate: Estimate, per: int) -> Estimate:
    if per == 1:
        return rate
    value, low, high, se = (x if x is None else x * per for x in (rate.value, rate.low, rate.high, rate.se))
    return Estimate(value, low, high, se)
