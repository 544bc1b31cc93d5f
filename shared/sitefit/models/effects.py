"""What each part of a typed equation adds to its sum: terms, with their coefficients."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise, repeat
from typing import Any

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.models.formulas import FORMULAS, Input
from sitefit.models.terms import MAX_FACTORS, Derived, Factor, every_factor
from sitefit.models.typed import (
    Above,
    TypedDerived,
    TypedEffect,
    TypedEquation,
    TypedFactor,
    TypedFeature,
    TypedModel,
    TypedTerm,
)

# With no factors, a constant.
Effect = tuple[tuple[Factor, ...], float]


class Inputs:
    """An equation's features and derived inputs, which its other parts refer to by name."""

    def __init__(self, typed: TypedModel, features: Mapping[str, Feature], source: str) -> None:
        self.features, self.source = features, source
        self.typed: dict[str, TypedEffect] = {**typed.features, **typed.derived}
        self._derived: dict[str, Derived] = {}
        for name, each in typed.derived.items():
            self._derived[name] = self._derive(name, each)

    def factor(self, name: str, **settings: Any) -> Factor:
        if name in self.typed and name not in self.features and name not in self._derived:
            raise BadInput(f'{self.source}: "{name}" is used before it is derived. Move it further up.')
        fields = {"feature": name, "derived": self._derived.get(name), **settings}
        factor = validated(Factor, fields, source=f'{self.source}, "{name}"')
        try:
            factor.check(self.features)
        except ValueError as fault:
            raise BadInput(f"{self.source}: {fault}") from None
        return factor

    def typed_factor(self, typed: TypedFactor, **changes: Any) -> Factor:
        settings = typed.model_dump(exclude={"feature", "level"}, exclude_defaults=True) | changes
        if not isinstance(typed.level, bool):
            levels = (typed.level,) if isinstance(typed.level, str) else typed.level or ()
            return self.factor(typed.feature, levels=levels, **settings)
        if settings or not self.factor(typed.feature).is_yes_no(self.features):
            raise BadInput(
                f'{self.source}: true or false fits only an unchanged yes or no, which "{typed.feature}" is '
                'not. Make it kind = "binary", or give a bound instead.'
            )
        return self.factor(typed.feature, below=None if typed.level else 1)

    def check_used(self, effects: Sequence[Effect], equations: Sequence[TypedEquation]) -> None:
        """Refuse what was typed and would change no prediction."""
        used = {factor.feature for factor in every_factor(factors for factors, _ in effects)}
        changed = {name for each in equations for key in each.coefficients for name in self._names_in(key)}
        for name, typed in self.typed.items():
            is_category = name in self.features and self.features[name].levels
            if typed.transform and (is_category or not (typed.effects or name in changed)):
                raise BadInput(
                    f'{self.source}, "{name}": {", ".join(typed.transform)} would have no effect here: '
                    "it acts on this feature's own coefficient, spline or bands. Add one, or move it into "
                    "the [[terms]] that need it."
                )
            if name not in used:
                raise BadInput(
                    f'{self.source}: feature "{name}" has no coefficient and is in no term. Add one.'
                )

    def own_effects(self) -> Iterator[Effect]:
        for name, typed in self.typed.items():
            yield from self._own(name, typed)

    def term(self, typed: TypedTerm) -> Effect:
        return tuple(map(self.typed_factor, typed.of)), typed.coefficient

    def coefficients(self, table: Mapping[str, float | Mapping[str, float]]) -> Iterator[Effect]:
        """A paper's column of coefficients. Each input in it has its own changes, such as its log."""
        for key, coefficient in table.items():
            if isinstance(coefficient, Mapping):
                levels = self.features[key].levels if key in self.features else ()
                if not levels or set(coefficient) != set(levels):
                    raise BadInput(f'{self.source}: give "{key}" a coefficient for each of its levels.')
                yield from self._levels(key, {each: coefficient[each] for each in levels})
            elif len(names := self._names_in(key)) > MAX_FACTORS:
                raise BadInput(f'{self.source}: "{key}" has more than the limit of {MAX_FACTORS} factors.')
            else:
                yield tuple(map(self._changed, names)), coefficient

    def _names_in(self, key: str) -> list[str]:
        return [key] if key in self.typed else [name.strip() for name in key.replace("×", "*").split("*")]

    def _changed(self, name: str, **shape: Any) -> Factor:
        return self.factor(name, **(self.typed[name].transform if name in self.typed else {}), **shape)

    def _own(self, name: str, typed: TypedEffect) -> Iterator[Effect]:
        if typed.coefficient is not None:
            yield (self._changed(name),), typed.coefficient
        if isinstance(typed, TypedFeature) and isinstance(typed.levels, Mapping) and typed.levels:
            yield from self._levels(name, typed.levels)
        if spline := typed.linear_spline:
            for hinge, coefficient in zip([None, *spline.knots], spline.coefficients, strict=True):
                yield (self._changed(name, hinge=hinge),), coefficient
        if spline := typed.cubic_spline:
            for basis, coefficient in enumerate(spline.coefficients):
                yield (self._changed(name, knots=spline.knots if basis else (), basis=basis),), coefficient
        if bands := typed.bands:
            yield (), bands.points[0]
            for cut, (below, above) in zip(bands.cuts, pairwise(bands.points), strict=True):
                bound = {"above": cut.above} if isinstance(cut, Above) else {"reaches": cut}
                yield (self._changed(name, **bound),), above - below

    def _levels(self, name: str, levels: Mapping[str, float]) -> Iterator[Effect]:
        """The intercept takes what the first level adds, and the others are measured from it."""
        (_, first), *others = levels.items()
        yield (), first
        for level, coefficient in others:
            yield (self.factor(name, levels=(level,)),), coefficient - first

    def _derive(self, name: str, typed: TypedDerived) -> Derived:
        roles = chain(FORMULAS[typed.formula].inputs, repeat(Input()))
        inputs = [self._as(role, each, name) for each, role in zip(typed.of, roles, strict=False)]
        fields = typed.model_dump(include={"formula", "weights", "constant", "round"})
        return validated(Derived, {**fields, "of": inputs}, source=f'{self.source}, "{name}"')

    def _as(self, role: Input, typed: TypedFactor, name: str) -> Factor:
        """The factor in the unit that a formula takes."""
        factor = self.typed_factor(typed)
        if not role.units:
            return factor
        unit = "" if factor.derived else self.features[typed.feature].unit or ""
        per_unit = {known.casefold(): amount for known, amount in role.units.items()}.get(unit.casefold())
        is_changed = factor.divide_by != 1 or factor.log or factor.power != 1 or factor.centre
        if per_unit is None or is_changed:
            raise BadInput(
                f'{self.source}: "{name}" needs its {role.name} in a unit that it knows. Give it a feature '
                f"whose unit is {' or '.join(role.units)}, with no change but at_least and at_most."
            )
        return self.typed_factor(typed, divide_by=per_unit)
