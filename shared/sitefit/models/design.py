"""From coded values to the standardised columns that weights multiply."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats
from sitefit.models.formulas import FormulaKey
from sitefit.models.preprocessing import Preprocessing
from sitefit.models.terms import Derived, Factor, Term, plain_terms

# A block of this many numbers stays in the processor's cache.
BLOCK_CELLS = 1 << 17


class Design:
    """The columns of a model. With no `terms`: each number, each yes/no, and each level but the first."""

    def __init__(
        self, features: Sequence[Feature], terms: Sequence[Term] = (), *, keep_missing: bool = False
    ) -> None:
        self.features = tuple(features)
        self.terms = tuple(terms) or plain_terms(features)
        self._keep_missing = keep_missing
        self._position = {feature.name: index for index, feature in enumerate(features)}
        named = {feature.name: feature for feature in features}
        self.numeric = np.array([any(factor.is_numeric(named) for factor in term) for term in self.terms])
        self._is_identity = len(self.terms) == len(features) and self.terms == tuple(
            (Factor(feature=feature.name),) for feature in features
        )

    @property
    def width(self) -> int:
        return len(self.terms)

    @property
    def labels(self) -> list[str]:
        return [" × ".join(factor.label for factor in term) for term in self.terms]

    def unscaled(self, fill: ArrayLike) -> Preprocessing:
        """Preprocessing that only imputes."""
        return Preprocessing(np.asarray(fill, dtype=np.float64), np.zeros(self.width), np.ones(self.width))

    def inputs(self, values: ArrayLike, preprocessing: Preprocessing) -> Floats:
        """The imputed, standardised design: rows × terms."""
        values = self.coded(values)
        inputs = np.empty((len(values), self.width))
        for rows, block in self.blocks(values, preprocessing):
            inputs[rows] = block.T
        return inputs

    def coded(self, values: ArrayLike) -> Floats:
        array = np.asarray(values, dtype=np.float64)
        if array.ndim != 2 or array.shape[1] != len(self.features):
            names = ", ".join(feature.name for feature in self.features)
            raise BadInput(f"The values have shape {array.shape}. Give a column for each of: {names}.")
        return array

    def blocks(
        self, values: Floats, preprocessing: Preprocessing, among: NDArray[np.integer[Any]] | None = None
    ) -> Iterator[tuple[slice, Floats]]:
        """The design of all rows, or of those `among`, a few thousand at a time, as terms × rows."""
        step = max(BLOCK_CELLS // max(self.width, len(self.features)), 256)
        for start in range(0, len(values if among is None else among), step):
            rows = slice(start, start + step)
            given = values[rows if among is None else among[rows]].T
            block = self._expand(self._impute(given.copy(), preprocessing.fill), given)
            block -= preprocessing.centre[:, None]
            block /= preprocessing.scale[:, None]
            yield rows, block

    def _impute(self, block: Floats, fill: Floats) -> Floats:
        gaps = np.flatnonzero(~np.isfinite(block))
        cells, features = block.reshape(-1), gaps // block.shape[1]
        if (infinite := np.isinf(cells[gaps])).any():
            name = self.features[features[infinite.argmax()]].name
            message = f'Feature "{name}" has an infinite value. Correct it, or leave it blank.'
            raise BadInput(message, code=Code.UNCLEAR_VALUES, feature=name)
        cells[gaps] = fills = fill[features]
        if not self._keep_missing and np.isnan(fills).any():
            name = self.features[features[np.isnan(fills).argmax()]].name
            raise BadInput(
                f'Feature "{name}" has missing values, and the model has no value of its own to put in '
                "their place. Fill them in, or adapt the model to your patients first with "
                "`sitefit evaluate MODEL FILE --save ADAPTED_MODEL`, and use that.",
                code=Code.EMPTY_FEATURE,
                feature=name,
            )
        return block

    def _expand(self, block: Floats, given: Floats) -> Floats:
        if self._is_identity:
            return block
        columns = np.ones((self.width, block.shape[1]))
        for column, term in zip(columns, self.terms, strict=True):
            for factor in term:
                column *= self._factor(factor, block, given)
        return columns

    def _factor(self, factor: Factor, block: Floats, given: Floats) -> Floats:
        if factor.is_missing:
            return np.isnan(given[self._position[factor.feature]]).astype(np.float64)
        if factor.levels:
            x = block[self._position[factor.feature]]
            levels = self.features[self._position[factor.feature]].levels
            chosen = np.isin(x, [levels.index(level) for level in factor.levels], kind="sort")
            return np.where(np.isnan(x), np.nan, chosen)
        try:
            with np.errstate(all="raise", under="ignore"):
                if factor.derived:
                    x = _derived(
                        factor.derived, [self._factor(each, block, given) for each in factor.derived.of]
                    )
                else:
                    x = block[self._position[factor.feature]]
                return _shaped(factor, _transformed(factor, x))
        except FloatingPointError:
            raise BadInput(
                f'Feature "{factor.feature}" has a value for which {factor.label} is undefined. '
                "Correct it, or leave it blank.",
                code=Code.UNCLEAR_VALUES,
                feature=next(factor.parts()).feature,
            ) from None


def _derived(derived: Derived, inputs: Sequence[Floats]) -> Floats:
    weighted = [weight * x for (weight, _), x in zip(derived.weighted, inputs, strict=True)]
    x = _formula(derived.formula, weighted) + derived.constant
    return np.floor(settled(x) + 0.5) if derived.round else x


def _formula(formula: FormulaKey, inputs: Sequence[Floats]) -> Floats:
    match formula:
        case "any" | "highest":
            return reduce(np.maximum, inputs)
        case "all" | "lowest":
            return reduce(np.minimum, inputs)
        case "sum":
            return reduce(np.add, inputs)
        case "product":
            return reduce(np.multiply, inputs)
        case "ratio":
            return inputs[0] / inputs[1]
        case "bmi":
            return inputs[0] / np.square(inputs[1])
        case "egfr_2021":
            # Inker et al., N Engl J Med 2021;385:1737-49.
            creatinine, age, female = inputs
            relative = creatinine / np.where(female, 0.7, 0.9)
            exponent = np.where(relative > 1, -1.2, np.where(female, -0.241, -0.302))
            return 142 * relative**exponent * 0.9938**age * (1 + 0.012 * female)
        case "creatinine_clearance":
            # Cockcroft and Gault, Nephron 1976;16:31-41.
            creatinine, age, female, weight = inputs
            return (140 - age) * weight * (1 - 0.15 * female) / (72 * creatinine)


def settled(x: Floats) -> Floats:
    # 2.1 / 0.7 is 3 to a reader, so the last bit of the arithmetic must not put it above 3.
    # Likewise, points of 0.1 and 0.7 must reach a row or a threshold of 0.8.
    return x.round(9)


def _transformed(factor: Factor, x: Floats) -> Floats:
    if factor.at_least is not None or factor.at_most is not None:
        x = np.clip(x, factor.at_least, factor.at_most)
    x = x if factor.divide_by == 1 else x / factor.divide_by
    x = -x if factor.negate else x
    x = x + factor.plus if factor.plus else x
    x = np.log(x) if factor.log else x
    x = x if factor.power == 1 else x**factor.power
    return x - factor.centre if factor.centre else x


def _shaped(factor: Factor, x: Floats) -> Floats:
    if bounds := factor.bounds:
        x = settled(x) if factor.derived else x
        within = (np.heaviside(x - at if sign in "≥>" else at - x, sign in "≥≤") for sign, at in bounds)
        return reduce(np.multiply, within)
    if factor.hinge is not None:
        return np.maximum(x - factor.hinge, 0)
    return _restricted_cubic(x, factor.knots, factor.basis) if factor.knots else x


def _restricted_cubic(x: Floats, knots: Sequence[float], basis: int) -> Floats:
    """Harrell's basis, divided by the squared span of the knots as in rms::rcs and Stata's mkspline."""

    def cube(knot: float) -> Floats:
        excess = np.maximum(x - knot, 0)
        return excess * excess * excess

    knot, inner, last = knots[basis - 1], knots[-2], knots[-1]
    tail = (cube(inner) * (last - knot) - cube(last) * (inner - knot)) / (last - inner)
    return (cube(knot) - tail) / np.square(last - knots[0])
