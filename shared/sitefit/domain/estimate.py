"""The one shape of every estimate."""

from collections.abc import Iterable
from dataclasses import dataclass, field

FEWEST_FOR_A_HEADLINE = 3
# From three sites a prediction interval has one degree of freedom, and can put O/E anywhere from 0 to 1,000.
FEWEST_TO_PREDICT = 4


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value with its 95% interval. One that cannot be given has no `value`, and a `reason`.

    `se` is on the scale of `value`. A `by_construction` estimate is fixed by the way the method was fitted,
    so it is no evidence that the method works. `decimals` is how finely it was released: None if it is exact.
    """

    value: float | None
    low: float | None = None
    high: float | None = None
    se: float | None = None
    reason: str | None = None
    by_construction: bool = False
    decimals: int | None = field(default=None, kw_only=True)

    def released_to(self, decimals: int | None) -> "Estimate":
        return Estimate(
            self.value, self.low, self.high, self.se, self.reason, self.by_construction, decimals=decimals
        )

    def negated(self) -> "Estimate":
        """A difference taken the other way round."""
        value, low, high = (None if each is None else 0 - each for each in (self.value, self.high, self.low))
        return Estimate(value, low, high, self.se, self.reason, self.by_construction, decimals=self.decimals)

    def printed(self, decimals: int, *, sign: str = "") -> tuple[str, str, str]:
        """The value and its limits as text, never more finely than they were released. An absent one is "".

        A released interval that is narrower than the last digit is widened to it, as the value was rounded.
        """
        places = decimals if self.decimals is None else min(decimals, self.decimals)
        value, low, high = self.value, self.low, self.high
        if self.decimals is not None and value is not None and low is not None and high is not None:
            rounded, step = round(value, places), 10**-places
            if low < high and round(low, places) == round(high, places) and places == self.decimals:
                low = rounded - step if low < 0 or rounded > 0 else rounded
                high = rounded + step if high > 1 or rounded < 1 else rounded
        return _digits(value, places, sign), _digits(low, places, sign), _digits(high, places, sign)

    def quoted(self) -> tuple[str, str, str]:
        """As a sentence has them: to two decimals, unless the value was released with a third that is 5.

        Such a value may have been on either side of the half, so a second rounding could go the wrong way.
        """
        thousandths = 1000 * (self.value or 0)
        is_on_the_half = self.decimals == 3 and abs(thousandths % 10 - 5) < 1e-9
        return self.printed(3 if is_on_the_half else 2)

    def text(self, decimals: int = 2, *, sign: str = "") -> str:
        """A value with its interval; a range alone if the value is hidden; a dash if there is neither."""
        value, low, high = self.printed(decimals, sign=sign)
        limits = f"{low} to {high}" if low and high else ""
        return f"{value} ({limits})" if value and limits else value or limits or "–"


def _digits(number: float | None, places: int, sign: str) -> str:
    if number is None:
        return ""
    # A whole number counts patients, and "0" would say that there are none.
    return "<1" if places == 0 and 0 < number <= 0.5 else f"{number:{sign}z.{places}f}"


@dataclass(frozen=True, slots=True)
class Pooled(Estimate):
    """A random-effects summary. `se` and `tau2` are on the scale of analysis, and `i2` is in per cent.

    `sites_as_range` of the `sites` have a hidden count, and gave the range that it allows.
    """

    prediction_low: float | None = None
    prediction_high: float | None = None
    tau2: float | None = None
    i2: float | None = None
    sites: int = 0
    sites_missing: int = 0
    note: str | None = None
    sites_as_range: int = 0

    @property
    def is_headline(self) -> bool:
        """Whether enough sites gave a value for this to be quoted as the answer."""
        return self.value is not None and self.sites - self.sites_as_range >= FEWEST_FOR_A_HEADLINE

    @property
    def prediction(self) -> Estimate | None:
        """What a new site can expect, as a range, or None if too few sites gave a value to show one."""
        if self.prediction_low is None or self.sites - self.sites_as_range < FEWEST_TO_PREDICT:
            return None
        return Estimate(None, self.prediction_low, self.prediction_high, decimals=self.decimals)


@dataclass(frozen=True, slots=True)
class Difference(Estimate):
    """A paired difference, with its two-sided p-value."""

    p_value: float | None = None


ONE_CLASS = "every patient has the same outcome"


def coarsest(estimates: Iterable[Estimate]) -> int | None:
    """The `decimals` of a figure that is worked out from these."""
    return min((each.decimals for each in estimates if each.decimals is not None), default=None)


def undefined(reason: str) -> Estimate:
    return Estimate(None, reason=reason)
