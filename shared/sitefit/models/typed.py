"""What a person types in the TOML file of an equation or a column."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, StrictBool, ValidationError, WrapValidator, model_validator

from sitefit.domain.feature import MAX_FEATURES, MAX_LEVELS
from sitefit.domain.horizon import TimeUnit
from sitefit.domain.schema import Closed, Label, Name
from sitefit.domain.window import EventRule
from sitefit.models.card import Card
from sitefit.models.formulas import FORMULAS, FormulaKey
from sitefit.models.manifest import RiskTable
from sitefit.models.survival import Share, Survival
from sitefit.models.terms import MAX_FACTORS, MAX_KNOTS, MAX_PARTS, MAX_TERMS, Transform


def _expecting(advice: str) -> WrapValidator:
    """For a setting of several forms: one sentence, where pydantic would list a fault for each form."""

    def checked(given: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(given)
        except ValidationError:
            raise ValueError(advice) from None

    return WrapValidator(checked)


# Strict, so that `true` is not read as 1.
Number = Annotated[float, Field(strict=True)]
Value = bool | float | Label
Level = Annotated[
    StrictBool | Label | Annotated[tuple[Label, ...], Field(min_length=1, max_length=MAX_LEVELS)],
    _expecting('give a level in quotation marks, as "1", or a list of them, or true or false.'),
]
Levels = Annotated[
    dict[Label, Number] | tuple[Label, ...],
    _expecting('give each level a number, as { a = 0, b = 0.4 }, or list them, as ["a", "b"].'),
]
Coefficient = Annotated[
    Number | dict[Label, Number], _expecting("give a number, or for a category a number for each level.")
]


class Spline(Closed):
    """A spline as typed. The first coefficient is that of the value itself."""

    knots: Annotated[tuple[Number, ...], Field(min_length=1, max_length=MAX_KNOTS)]
    coefficients: tuple[Number, ...]


class Above(Closed):
    """A cut whose own value belongs to the band below it."""

    above: Number


class Bands(Closed):
    """Points by band: `points[0]` applies below the first cut, and each later entry from its cut up."""

    cuts: Annotated[
        tuple[Number | Above, ...],
        Field(min_length=1, max_length=100),
        _expecting("list 1 to 100 cuts, each a number or, for a strict bound, as { above = 100 }."),
    ]
    points: tuple[Number, ...]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.points) != len(self.cuts) + 1:
            raise ValueError(f"{len(self.cuts)} cuts make {len(self.cuts) + 1} bands: give points for each.")
        return self

    @property
    def places(self) -> list[tuple[float, bool]]:
        return [(cut.above, True) if isinstance(cut, Above) else (cut, False) for cut in self.cuts]


class TypedValues(EventRule):
    label: Label | None = None
    unit: Label | None = None
    range: tuple[Number, Number] | None = None
    possible: tuple[Number, Number] | None = None
    missing: Value | None = None


class TypedEffect(Transform):
    """What a feature or a derived input adds by itself."""

    coefficient: Number | None = None
    linear_spline: Spline | None = None
    cubic_spline: Spline | None = None
    bands: Bands | None = None

    @property
    def transform(self) -> dict[str, Any]:
        return self.model_dump(include=set(Transform.model_fields), exclude_defaults=True)

    @property
    def effects(self) -> list[Any]:
        effects = (self.coefficient, self.linear_spline, self.cubic_spline, self.bands)
        return [effect for effect in effects if effect is not None]

    @model_validator(mode="after")
    def _one_effect(self) -> Self:
        if len(self.effects) > 1:
            raise ValueError("give only one of coefficient, levels, linear_spline, cubic_spline and bands.")
        return self

    @model_validator(mode="after")
    def _splines_are_complete(self) -> Self:
        if self.cubic_spline and len(self.cubic_spline.knots) < 3:
            raise ValueError("a restricted cubic spline needs three or more knots: add them.")
        for spline, extra in ((self.linear_spline, 1), (self.cubic_spline, -1)):
            if spline and len(spline.coefficients) != (needed := len(spline.knots) + extra):
                raise ValueError(f"these knots need {needed} coefficients, the first for the value itself.")
        spline = self.linear_spline or self.cubic_spline
        places: Sequence[Any] = spline.knots if spline else self.bands.places if self.bands else ()
        if any(low >= high for low, high in pairwise(places)):
            raise ValueError("knots and cuts must rise: list each once, lowest first.")
        return self


class TypedFeature(TypedValues, TypedEffect):
    """`levels` gives what each level adds, or only lists them."""

    kind: Literal["numeric", "binary", "categorical"] | None = None
    levels: Levels | None = None

    @property
    def effects(self) -> list[Any]:
        return [*super().effects, *filter(None, [self.levels])]


class TypedFactor(Transform):
    feature: Label
    level: Level | None = None
    reaches: Number | None = None
    above: Number | None = None
    below: Number | None = None
    up_to: Number | None = None
    hinge: Number | None = None
    knots: tuple[Number, ...] = ()
    basis: int = 0

    @model_validator(mode="before")
    @classmethod
    def _a_name_is_a_factor(cls, factor: Any) -> Any:
        return {"feature": factor} if isinstance(factor, str) else factor


class TypedTerm(Closed):
    coefficient: Number
    of: Annotated[tuple[TypedFactor, ...], Field(min_length=1, max_length=MAX_FACTORS)]


class TypedDerived(TypedEffect):
    """An input that is worked out from features, and from derived inputs further up."""

    formula: FormulaKey
    of: Annotated[tuple[TypedFactor, ...], Field(min_length=1, max_length=MAX_PARTS)]
    weights: tuple[Number, ...] = ()
    constant: Number = 0.0
    round: StrictBool = False

    @model_validator(mode="before")
    @classmethod
    def _named_inputs_in_order(cls, fields: Any) -> Any:
        match fields:
            case {"formula": str(key), "of": given} if key in FORMULAS:
                roles = FORMULAS[cast(FormulaKey, key)].inputs
                if isinstance(given, dict) and given.keys() == {role.name for role in roles}:
                    return {**fields, "of": [given[role.name] for role in roles]}
                # In a list, a height and a weight could change places unseen.
                if any(role.units for role in roles):
                    named = ", ".join(f'{role.name} = "..."' for role in roles)
                    raise ValueError(f"name each input of {key}, as of = {{ {named} }}.")
        return fields


class TypedGroup(Closed):
    """The patients for whom every entry of `when` holds."""

    when: Annotated[dict[Label, Level], Field(min_length=1)]

    def admits(self, name: str, answer: str | bool) -> bool:
        given = self.when.get(name, answer)
        return answer in given if isinstance(given, tuple) else answer == given


class TypedEquation(TypedGroup):
    """What one group adds to the parts that all share. A key of `coefficients` is a name, or "a * b"."""

    intercept: Number = 0.0
    baseline: tuple[Share, ...] = ()
    coefficients: dict[str, Coefficient] = Field(default={}, max_length=MAX_TERMS)
    terms: Annotated[tuple[TypedTerm, ...], Field(max_length=MAX_TERMS)] = ()


class TypedRecalibration(TypedGroup):
    """One group's log odds, or its log(−log(1 − risk)), becomes `intercept` + `slope` × that."""

    intercept: Number
    slope: Annotated[Number, Field(gt=0)]


class TypedColumn(TypedValues):
    name: Label
    holds: Literal["risk", "percent", "score", "test"]


class TypedSurvival(Survival):
    unit: TimeUnit


class Example(Closed):
    """A patient worked through in the paper. With no `horizon`, the risk is that by the model's longest."""

    values: dict[Label, Value]
    horizon: Number | None = None
    risk: Annotated[Number, Field(ge=0, le=1)] | None = None
    points: Number | None = None
    within: Annotated[Number, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _has_an_answer(self) -> Self:
        if (self.risk is None) == (self.points is None):
            raise ValueError("give the paper's answer as either risk or points.")
        return self


class TypedModel(Closed):
    name: Name
    outcome: Label
    threshold: Number | None = None
    card: Card = Card()
    column: TypedColumn | None = None
    adds_up_to: Literal["log_odds", "points"] = "log_odds"
    intercept: Number | None = None
    features: dict[Label, TypedFeature] = Field(default_factory=dict, max_length=MAX_FEATURES)
    terms: Annotated[tuple[TypedTerm, ...], Field(max_length=MAX_TERMS)] = ()
    derived: dict[Label, TypedDerived] = Field(default_factory=dict, max_length=MAX_FEATURES)
    equations: Annotated[tuple[TypedEquation, ...], Field(max_length=MAX_LEVELS)] = ()
    recalibrations: Annotated[tuple[TypedRecalibration, ...], Field(max_length=MAX_LEVELS)] = ()
    risk_table: RiskTable | None = None
    survival: TypedSurvival | None = None
    examples: Annotated[tuple[Example, ...], Field(max_length=100)] = ()

    @property
    def has_baseline(self) -> bool:
        return bool(self.survival and self.survival.baseline)

    @model_validator(mode="after")
    def _survival_fits(self) -> Self:
        is_hazards = not self.column and "adds_up_to" not in self.model_fields_set
        if self.has_baseline and not is_hazards:
            other = "a [column] holds its own risk" if self.column else "adds_up_to gives another sum"
            raise ValueError(
                f"a baseline is for a sum of log hazard ratios, but {other}: remove one of them."
            )
        if self.survival and is_hazards and not self.has_baseline:
            raise ValueError(
                "[survival] needs the equation's baseline survival, as baseline = [0.9365]. If the terms "
                'give the log odds of the event by the horizon, write adds_up_to = "log_odds" instead.'
            )
        return self

    @property
    def _has_intercept(self) -> bool:
        own = ["intercept" in equation.model_fields_set for equation in self.equations]
        return self.intercept is not None or (bool(own) and all(own))

    @model_validator(mode="before")
    @classmethod
    def _first_baseline_is_the_models(cls, fields: Any) -> Any:
        match fields:
            case {"survival": {**survival}, "equations": [*equations]} if "baseline" not in survival:
                own = [each.get("baseline") if isinstance(each, dict) else None for each in equations]
                if any(own) and not all(own):
                    raise ValueError("some [[equations]] have no baseline: give each its own.")
                if any(own):
                    return {**fields, "survival": {**survival, "baseline": own[0]}}
        return fields

    @model_validator(mode="after")
    def _groups_fit(self) -> Self:
        if both := self.features.keys() & self.derived.keys():
            raise ValueError(f'"{min(both)}" is both a feature and derived: rename one.')
        horizons = len(self.survival.baseline) if self.survival else 0
        if any(len(equation.baseline) not in (0, horizons) for equation in self.equations):
            raise ValueError("an equation's baseline needs [survival], and one value for each horizon there.")
        if self.recalibrations and self.adds_up_to == "points":
            raise ValueError("[[recalibrations]] act on log odds or log hazards, not on points: remove them.")
        return self

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.column:
            summed = {
                "adds_up_to",
                "intercept",
                "features",
                "terms",
                "derived",
                "equations",
                "recalibrations",
            }
            if extra := self.model_fields_set & summed:
                raise ValueError(f"a [column] is the whole model: remove {', '.join(sorted(extra))}.")
        elif not self.features:
            raise ValueError("there is no model here: add a [features.NAME] for each input, or a [column].")
        elif not self._has_intercept and self.adds_up_to == "log_odds" and not self.has_baseline:
            raise ValueError('"intercept" is required. Add it, above the first [section].')
        if self.threshold is None and not (self.column and self.column.holds == "test"):
            raise ValueError('"threshold" is required. Add it, above the first [section].')
        gives_points = self.adds_up_to == "points" or (self.column and self.column.holds == "score")
        if self.risk_table and not gives_points:
            raise ValueError('a risk_table needs points: set adds_up_to = "points", or holds = "score".')
        return self
