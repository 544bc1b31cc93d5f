"""How features become the columns that weights multiply. Terms are data: nothing is ever evaluated."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from sitefit.domain.feature import MAX_LEVELS, Feature
from sitefit.domain.schema import Closed, Label
from sitefit.models.formulas import FORMULAS, FormulaKey, Input

MAX_TERMS = 4000
MAX_FACTORS = 4
# Separate equations add a factor for each feature that chooses between them.
MAX_GROUPING = 3
# The inputs of a derived input, counting theirs in turn.
MAX_PARTS = 100
MAX_KNOTS = 10
# As the fill of a category: a patient who lacks it has none of its levels.
NO_LEVEL = -1


class Transform(Closed):
    """Steps on a number, in this order: cap, divide, log, power, centre. Each is optional."""

    at_least: float | None = None
    at_most: float | None = None
    divide_by: Annotated[float, Field(gt=0)] = 1.0
    log: bool = False
    power: Annotated[float, Field(ge=-10, le=10)] = 1.0
    centre: float = 0.0

    @model_validator(mode="after")
    def _meaningful(self) -> Self:
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise ValueError("at_least is above at_most: swap them.")
        if self.power == 0:
            raise ValueError("power = 0 gives a constant. For a fractional polynomial, write log = true.")
        return self


class Derived(Closed):
    """An input that a formula works out: formula(weight × input, ...) + `constant`, rounded if `round`."""

    formula: FormulaKey
    of: Annotated[tuple["Factor", ...], Field(min_length=1, max_length=MAX_PARTS)]
    weights: tuple[float, ...] = ()
    constant: float = 0.0
    round: bool = False

    @model_validator(mode="after")
    def _fits_its_formula(self) -> Self:
        formula = FORMULAS[self.formula]
        if formula.inputs and len(self.of) != len(formula.inputs):
            raise ValueError(f"{self.formula} takes {', '.join(each.name for each in formula.inputs)}.")
        if (self.weights or self.constant) and not formula.weighted:
            raise ValueError(f"{self.formula} takes no weights or constant: remove them.")
        if self.weights and len(self.weights) != len(self.of):
            raise ValueError(f"there are {len(self.of)} inputs and {len(self.weights)} weights: pair them.")
        if sum(1 for factor in self.of for _ in factor.parts()) > MAX_PARTS:
            raise ValueError(f"it has more than the limit of {MAX_PARTS} inputs, counting theirs: use fewer.")
        return self

    @property
    def weighted(self) -> list[tuple[float, "Factor"]]:
        return list(zip(self.weights or [1.0] * len(self.of), self.of, strict=True))

    @property
    def definition(self) -> str:
        inputs = (
            each.label if weight == 1 else f"{weight:.8g} × {each.label}" for weight, each in self.weighted
        )
        text = f"{FORMULAS[self.formula].words} {'; '.join(inputs)}"
        return text + f", plus {self.constant:.8g}" * bool(self.constant) + ", rounded" * self.round

    def check(self, name: str, features: Mapping[str, Feature]) -> None:
        formula = FORMULAS[self.formula]
        for factor, role in zip(self.of, formula.inputs or [formula.each] * len(self.of), strict=True):
            factor.check(features)
            _check_input(name, factor, role, features)

    def lowest(self, features: Mapping[str, Feature]) -> float:
        lows = [weight * each.lowest(features) if weight > 0 else -math.inf for weight, each in self.weighted]
        lowest = FORMULAS[self.formula].lowest(lows) + self.constant
        return math.floor(lowest) if self.round and math.isfinite(lowest) else lowest


def _check_input(name: str, factor: "Factor", role: Input, features: Mapping[str, Feature]) -> None:
    if role.needs == "yes_no" and not factor.is_yes_no(features):
        raise ValueError(
            f'"{name}" needs a yes or no from "{factor.feature}". Make it kind = "binary", or give it a '
            "level or a bound, such as above = 100."
        )
    if role.needs == "positive" and factor.lowest(features) <= 0:
        raise ValueError(
            f'"{name}" needs "{factor.feature}" to be above zero. Give it `possible` limits that are, so '
            "that other values count as missing."
        )


class Factor(Transform):
    """One feature's part in a term: its transformed value, or one of these functions of that value.

    `levels`: 1 if the feature is any of them. `reaches` (≥), `above` (>), `below` (<) and `up_to` (≤): 1
    within those bounds. `hinge`: the excess over this knot. `knots` with `basis`: that nonlinear column of a
    restricted cubic spline, counted from 1. With `derived`, the value is worked out, and `feature` names it.

    Imported models also use these. `negate` and `plus` act after dividing and before any log. `is_missing`: 1
    if the patient has no value, whatever is put in its place.
    """

    feature: Label
    derived: Derived | None = None
    levels: Annotated[tuple[Label, ...], Field(max_length=MAX_LEVELS)] = ()
    reaches: float | None = None
    above: float | None = None
    below: float | None = None
    up_to: float | None = None
    hinge: float | None = None
    knots: Annotated[tuple[float, ...], Field(max_length=MAX_KNOTS)] = ()
    basis: int = 0
    negate: bool = False
    plus: float = 0.0
    is_missing: bool = False

    @model_validator(mode="after")
    def _one_function(self) -> Self:
        if sum([bool(self.levels), bool(self.bounds), self.hinge is not None, bool(self.knots)]) > 1:
            raise ValueError("give only one of levels, bounds, hinge and knots.")
        if self.is_missing and self.model_dump(exclude_defaults=True).keys() != {"feature", "is_missing"}:
            raise ValueError("is_missing takes no other setting.")
        if len(self.bounds) > 1:
            (lower, low), (upper, high), *_ = self.bounds
            if lower not in "≥>" or upper not in "<≤" or len(self.bounds) > 2 or low >= high:
                raise ValueError("give at most one of reaches and above, and one higher of below and up_to.")
        if any(low >= high for low, high in pairwise(self.knots)):
            raise ValueError("knots must rise: list each once, lowest first.")
        if (self.knots or self.basis) and not 1 <= self.basis <= len(self.knots) - 2:
            raise ValueError("a spline with k knots needs k ≥ 3, and has a basis from 1 to k − 2.")
        return self

    @property
    def bounds(self) -> list[tuple[str, float]]:
        signs = {"≥": self.reaches, ">": self.above, "<": self.below, "≤": self.up_to}
        return [(sign, bound) for sign, bound in signs.items() if bound is not None]

    def parts(self) -> Iterator["Factor"]:
        """The factors that this is derived from, at any depth, and then itself."""
        for factor in self.derived.of if self.derived else ():
            yield from factor.parts()
        yield self

    def is_numeric(self, features: Mapping[str, Feature]) -> bool:
        """Whether it varies as a measurement does, and is not a function of some yes or no."""
        if self.bounds or self.is_missing:
            return False
        if self.derived:
            return not FORMULAS[self.derived.formula].is_yes_no
        return features[self.feature].kind == "numeric"

    def is_yes_no(self, features: Mapping[str, Feature]) -> bool:
        unchanged = self == Factor(feature=self.feature, derived=self.derived, levels=self.levels)
        return bool(self.bounds) or (unchanged and not self.is_numeric(features))

    def check(self, features: Mapping[str, Feature]) -> None:
        """Refuse a factor that some possible value of its features would leave undefined."""
        if self.derived:
            self.derived.check(self.feature, features)
        elif self.feature not in features:
            raise ValueError(f'a term uses "{self.feature}", which is no feature: declare it.')
        if self.is_missing:
            return
        if levels := () if self.derived else features[self.feature].levels:
            if not self.levels or not set(self.levels) <= set(levels):
                raise ValueError(f'"{self.feature}" is categorical: name levels among {list(levels)}.')
            if self != Factor(feature=self.feature, levels=self.levels):
                raise ValueError(f'"{self.feature}" is categorical, so it cannot be transformed.')
        elif self.levels:
            raise ValueError(f'"{self.feature}" has no levels: remove them from the term.')
        elif not self._defined_from(self._lowest_scaled(features)):
            raise ValueError(
                f'"{self.feature}" can take values for which its log or power is undefined. Cap it with '
                "at_least, or give it `possible` limits that exclude them, so that they count as missing."
            )

    def lowest(self, features: Mapping[str, Feature]) -> float:
        """A value that a checked factor never falls below."""
        if self.levels or self.bounds or self.is_missing or self.hinge is not None:
            return 0.0
        if self.knots or self.power != 1:
            return -math.inf
        lowest = self._lowest_scaled(features)
        return (math.log(lowest) if self.log else lowest) - self.centre

    def _lowest_scaled(self, features: Mapping[str, Feature]) -> float:
        if self.derived:
            lowest = self.derived.lowest(features)
        else:
            feature = features[self.feature]
            lowest = feature.possible[0] if feature.possible else 0 if feature.kind == "binary" else -math.inf
        lowest = lowest if self.at_least is None else max(lowest, self.at_least)
        highest = math.inf if self.at_most is None else self.at_most
        return (-highest if self.negate else min(lowest, highest)) / self.divide_by + self.plus

    def _defined_from(self, lowest: float) -> bool:
        if self.log:
            if lowest <= 0:
                return False
            lowest = math.log(lowest)
        return lowest > 0 if self.power < 0 else lowest >= 0 or self.power.is_integer()

    @property
    def label(self) -> str:
        if self.levels:
            return f"{self.feature} = {' or '.join(self.levels)}"
        if self.is_missing:
            return f"[{self.feature} is missing]"
        text = self.feature
        text = text if self.at_least is None else f"max({text}, {self.at_least:g})"
        text = text if self.at_most is None else f"min({text}, {self.at_most:g})"
        text = text if self.divide_by == 1 else f"({text} / {self.divide_by:g})"
        text = f"-{text}" if self.negate else text
        text = f"({text} {'+' if self.plus > 0 else '-'} {abs(self.plus):.8g})" if self.plus else text
        text = (f"log{text}" if self.plus else f"log({text})") if self.log else text
        text = text if self.power == 1 else f"{text}^{self.power:g}"
        text = f"({text} {'-' if self.centre > 0 else '+'} {abs(self.centre):g})" if self.centre else text
        if self.bounds:
            return f"[{text} {' and '.join(f'{sign} {bound:g}' for sign, bound in self.bounds)}]"
        if self.hinge is not None:
            return f"excess of {text} over {self.hinge:g}"
        return text + "'" * self.basis


# A term is the product of its factors, and makes one column of the design.
Term = Annotated[tuple[Factor, ...], Field(min_length=1, max_length=MAX_FACTORS + MAX_GROUPING)]


def plain_terms(features: Sequence[Feature]) -> tuple[Term, ...]:
    """One column for each number or yes/no, and one for each level of a category except its first."""
    return tuple(
        (Factor(feature=feature.name, levels=(level,) if level else ()),)
        for feature in features
        for level in feature.levels[1:] or ("",)
    )


def every_factor(terms: Iterable[Sequence[Factor]]) -> Iterator[Factor]:
    """With those that each is derived from, which come before it."""
    return (part for term in terms for factor in term for part in factor.parts())
