"""Settles a column's unit from what the site and the file state, and refuses to choose between two."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit_agent.data.code.analytes import Analyte, find_analyte, measured_analyte
from sitefit_agent.data.code.plausibility import SMALLEST_TELLING_SAMPLE, ValueCounts, convert, within
from sitefit_agent.data.dataset import ColumnMapping
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.read.headings import slashed, split_heading
from sitefit_agent.data.read.units import (
    BASES,
    FRACTION,
    PERCENT,
    Conversion,
    basis_of,
    between,
    measures,
    unit_key,
    weighs,
    with_basis,
    without_basis,
)

FAR = 2.5
# A unit is ruled out when it would put this share of a cohort beyond the limits of life.
_TELLING_TAIL = 0.01


def way_between(source: str, target: str, analyte: Analyte | None) -> Conversion | None:
    if way := between(source, target):
        return way
    there, back = (analyte.to_base(unit) if analyte else None for unit in (source, target))
    return there.then(back.inverse()) if there and back else None


def is_percent(unit: str | None) -> bool:
    return unit is not None and unit_key(unit) == PERCENT


@dataclass(frozen=True)
class UnitCheck:
    """Finds the way from a column's unit to the model's. `in_cells` is one that all its cells spell out."""

    feature: Feature
    mapping: ColumnMapping
    heading: str
    where: str
    advice: Suggestions
    in_cells: str | None = None

    @cached_property
    def analyte(self) -> Analyte | None:
        return measured_analyte(self.feature.name, self.feature.unit) or (
            measured_analyte(self.heading, self.feature.unit) if self.feature.unit else None
        )

    @cached_property
    def model_unit(self) -> str | None:
        """As declared or named, or else the only unit in which the model's range would be a usual one."""
        band, analyte = self.feature.range or self.feature.possible, self.analyte
        if self.feature.unit or (band and band[0] < 0) or self._holds_fractions:
            return self.feature.unit
        named = split_heading(self.feature.name)[1]
        if named or not analyte:
            return named
        fits = self._units_of_range(reaching=float(np.mean(analyte.typical)) / 2)
        return fits[0] if len(fits) == 1 else None

    @cached_property
    def declared(self) -> str | None:
        """By the mapping, by the cells, or by a heading such as "Creat (mg/dL)"."""
        return self.mapping.unit or self.in_cells or (None if self.mapping.scale else self._headed)

    @cached_property
    def unit(self) -> str | None:
        """The unit of a number that stands alone in its cell."""
        unit = self.declared or (None if self.mapping.scale else self._target)
        return unit and with_basis(unit, self._column_basis)

    def conversion(self, sample: ValueCounts) -> Conversion:
        if self.mapping.scale:
            self._check_scale(sample, self.mapping.scale)
            return Conversion(self.mapping.scale)
        if sample.size and self.unit:
            self._check_basis(self.unit)
        way = self._way(sample)
        if sample.size and self.unit:
            if self.analyte and (to_base := self.analyte.to_base(self.unit)):
                self._check_median(sample, self.analyte, to_base)
                self._check_mixture(sample, self.analyte, to_base)
                self._check_rivals(sample, self.analyte, to_base)
            elif self._target and not self.mapping.unit:
                self._check_proportion(sample)
        if sample.size >= SMALLEST_TELLING_SAMPLE and not (self.declared and self._target):
            self._check_range(sample)
        return way

    def fitting(self, sample: ValueCounts) -> list[str]:
        """The units in which a sample would be typical, less those that its extremes rule out."""
        if not (analyte := self.analyte) or not sample.size:
            return []
        median = sample.median
        typical = {unit: way for unit, way in self.choices.items() if within(median, analyte.typical, way)}
        return [unit for unit, way in typical.items() if _livable(sample, analyte, way)] or list(typical)

    def far_from_range(self, median: float) -> bool:
        low, high = self.feature.range or (0, 0)
        return median > high * FAR > 0 or 0 < median < low / FAR

    def _units_of_range(self, reaching: float) -> list[str]:
        """The units in which the model's range could be a cohort's, and reaches this far in the base unit."""
        band, analyte = self.feature.range or self.feature.possible, self.analyte
        if not band or not analyte:
            return []
        # Limits of the possible are often generous, but a range is of values that patients had.
        highest = analyte.limits[1] * (1 if self.feature.range else 3)
        return [
            unit
            for unit, way in self.choices.items()
            if (ends := convert(np.array(band), way))[0] <= analyte.typical[1]
            and reaching <= ends[1] <= highest
        ]

    @cached_property
    def _is_inferred(self) -> bool:
        """Whether the model's unit comes from its range alone."""
        return bool(self.model_unit and not (self.feature.unit or split_heading(self.feature.name)[1]))

    @cached_property
    def _model_rivals(self) -> list[str]:
        """Other units that an inferred one may be mistaken for: a CRP of 0.1 to 20 may well be in mg/L."""
        if not (self._is_inferred and self.analyte):
            return []
        units = self._units_of_range(reaching=self.analyte.typical[0])
        return [unit for unit in units if unit != self.model_unit and unit not in self.analyte.rare]

    @property
    def _holds_fractions(self) -> bool:
        possible = self.feature.possible
        return not self.analyte and possible is not None and possible[0] >= 0 and possible[1] <= 1

    @cached_property
    def _target(self) -> str | None:
        """The model's unit. One that names none may still show by its limits how it takes a percentage."""
        if self.model_unit:
            return with_basis(self.model_unit, self._model_basis)
        if self.analyte or (self.declared and not between(self.declared, PERCENT)):
            return None
        band = self.feature.possible or self.feature.range
        in_hundredths = self.feature.possible == (0, 100) or (self.declared and band and 1 < band[1] <= 100)
        return FRACTION if self._holds_fractions else PERCENT if in_hundredths else None

    @property
    def _headed(self) -> str | None:
        """A letter or a time, as in "Urine (day)", may be no unit, and counts only if it converts."""
        target = self.model_unit or next(iter(self.choices), None)
        if not (unit := split_heading(self.heading)[1]):
            # Time/min is in minutes, and Platelets/uL is per microlitre: the model's unit tells which.
            readings = (found[1], f"/{found[1]}") if (found := slashed(self.heading)) else ()
            return next(
                (each for each in readings if target and way_between(each, target, self.analyte)), None
            )
        slight = unit.isalpha() and (len(unit) == 1 or unit == "in")
        if target is None:
            return None if slight else unit
        doubtful = slight or unit.casefold() == "mm" or measures(unit) in (("time",), ("count",))
        return unit if not doubtful or way_between(unit, target, self.analyte) else None

    @cached_property
    def _model_basis(self) -> str | None:
        return basis_of(self.feature.unit or "") or basis_of(self.feature.name)

    @cached_property
    def _column_basis(self) -> str | None:
        """Laboratories say "urea" for either, so another basis than the model's needs its exact name."""
        basis = basis_of(self.heading)
        plain = basis in ("FEU", "DDU", self._model_basis) or find_analyte(self.heading)
        return basis if plain else None

    @cached_property
    def choices(self) -> dict[str, Conversion]:
        """Each size of the analyte's units, as a mapping would state it, with its way to the base unit."""
        ways: dict[Conversion, str] = {}
        for listed in self.analyte.units if self.analyte else ():
            for unit in self._on_each_basis(without_basis(listed)):
                if self.analyte and (way := self.analyte.to_base(with_basis(unit, self._column_basis))):
                    ways.setdefault(way, unit)
        return {unit: way for way, unit in ways.items()}

    def _on_each_basis(self, unit: str) -> list[str]:
        if not self._model_basis or self._column_basis or not weighs(unit) or basis_of(unit):
            return [unit]
        return [f"{unit} {basis}" for pair in BASES if self._model_basis in pair for basis in pair]

    def _way(self, sample: ValueCounts) -> Conversion:
        if is_percent(self.in_cells) and not self._target and not self.mapping.unit:
            raise self._mismatch(
                "it holds percentages, and the model does not say how it takes them.",
                self.advice.option("If the model takes 24% as 24", scale=1),
                self.advice.option("If the model takes 24% as 0.24", scale=0.01),
            )
        if not self.unit or not self._target:
            return Conversion()
        if way := way_between(self.unit, self._target, self.analyte):
            if sample.size and way != Conversion() and self._model_rivals:
                raise self._unknown_model_unit(f"it is in {self.unit}", [self.unit])
            return way
        known = f" The known units are {', '.join(self.choices)}." if self.choices else ""
        raise self._mismatch(
            f'there is no known conversion from "{self.declared}" to {self._whose} "{self._target}".{known} '
            f"Check that it is the right column. A factor of your own goes {self.advice.place}, as scale.",
            self._stating(self.fitting(sample)),
            self.advice.option(f"If its numbers are already in {self._target}", scale=1),
        )

    def _check_basis(self, unit: str) -> None:
        if self._target and len(units := self._on_each_basis(unit)) > 1:
            one, other = map(basis_of, units)
            raise self._mismatch(
                f"nothing says whether its {unit} are of {one} or of {other}, which differ about twofold.",
                self._stating(units),
            )

    def _check_scale(self, sample: ValueCounts, scale: float) -> None:
        """A scale on top of a percent sign, or for a model that takes percentages, is a stale one."""
        percentages = is_percent(self.in_cells) or (is_percent(self._target) and scale == 0.01)
        if not percentages or not sample.size or sample.median > 100:
            return
        way = between(PERCENT, self._target or (PERCENT if scale == 100 else ""))
        if way and way.factor != scale:
            raise self._mismatch(
                f"scale would read 24% as {24 * scale:g}, but the model takes it as {24 * way.factor:g}.",
                self.advice.option("To read the cells as they are written", scale=way.factor),
            )

    def _check_proportion(self, sample: ValueCounts) -> None:
        highest = sample.values[-1]
        fractional = highest <= 1 and ((sample.values > 0) & (sample.values < 1)).any()
        if is_percent(self.unit) and fractional and not self.in_cells:
            raise self._mismatch(
                f"{self._said}, but no value exceeds 1.",
                self.advice.option("If these are fractions, so that 0.24 is 24%", unit=FRACTION),
                self.advice.option("If these are percentages, all very small", unit=PERCENT),
            )
        # A ratio shares the fraction's key, and may pass 1. A column that stops at 2 holds codes.
        whole = (self.unit or "").casefold() in (FRACTION, "proportion") and not self.mapping.impossible
        if whole and 2 < highest <= 100 and sample.often(sample.values > 1):
            raise self._mismatch(
                f"values lie outside 0 to 1, up to {highest:g}. Check that it is the right column.",
                self.advice.option("If these are percentages", unit=PERCENT),
            )

    def _check_median(self, sample: ValueCounts, analyte: Analyte, to_base: Conversion) -> None:
        median, (low, high) = sample.median, analyte.typical
        if within(median, analyte.typical, to_base):
            return
        others = self.fitting(sample)
        if self.declared or sample.size < SMALLEST_TELLING_SAMPLE:
            believable = analyte.limits
        else:
            believable = analyte.typical if others else (low / FAR, high * FAR)
        if within(median, believable, to_base):
            return
        usual = "typically {:.3g} to {:.3g}".format(*convert(np.array(analyte.typical), to_base.inverse()))
        seems = f"This looks like {' or '.join(others)}." if others else "Check that it is the right column."
        options = [self._stating(others)]
        if not self.declared and within(median, analyte.limits, to_base):
            options.append(self.advice.option("If these patients are truly so unusual", unit=self.unit))
        elif not others or self.in_cells:
            options.append(self._scaling(median, analyte.typical, to_base))
            options.append(self.advice.option("If the model takes the values just as they are", scale=1))
        raise self._mismatch(f"typical value {median:g}, but {self._said} ({usual}). {seems}", *options)

    def _check_mixture(self, sample: ValueCounts, analyte: Analyte, to_base: Conversion) -> None:
        if self.mapping.impossible or sample.size < SMALLEST_TELLING_SAMPLE:
            return
        beyond = ~within(sample.values, analyte.limits, to_base)
        for other, way in self.choices.items():
            if sample.often(foreign := beyond & within(sample.values, analyte.typical, way)):
                raise self._mismatch(
                    f"{sample.counts[foreign].sum():,} of {sample.size:,} values, such as "
                    f"{sample.values[foreign][0]:g}, cannot be {self.unit} and look like {other}. Convert "
                    "the export to one unit, or write each value's unit in its cell."
                )

    def _check_rivals(self, sample: ValueCounts, analyte: Analyte, to_base: Conversion) -> None:
        """With no unit stated, the model's is taken only if the values rule out every other usual one."""
        median = sample.median
        if self.declared or median == 0:
            return
        low, high = analyte.typical
        # One patient may lie much farther from what is typical than a cohort's median does.
        band = (low / FAR, high * FAR) if sample.size < SMALLEST_TELLING_SAMPLE else analyte.typical
        unusual = not within(median, analyte.typical, to_base)
        rivals = []
        for unit, way in self.choices.items():
            if unit in analyte.rare:
                plausible = unusual and bool(within(median, analyte.typical, way))
            else:
                plausible = unusual or bool(within(median, band, way))
            if plausible and not math.isclose(way.factor, to_base.factor) and _livable(sample, analyte, way):
                rivals.append(unit)
        if not rivals:
            return
        units = [self.unit or "", *rivals]
        if self._model_rivals:
            raise self._unknown_model_unit(
                f"typical value {median:g} could be in {' or '.join(units)}", units
            )
        raise self._mismatch(
            f"typical value {median:g} could be in {self._whose} {self.model_unit}, or in "
            f"{' or '.join(rivals)}, and nothing says which.",
            self._stating(units),
        )

    def _unknown_model_unit(self, column: str, units: Sequence[str]) -> BadInput:
        theirs = [self.model_unit or "", *self._model_rivals]
        ways = {(own, other): way_between(own, other, self.analyte) for own in units for other in theirs}
        return self._mismatch(
            f"{column}. The model states no unit, and its range would fit {' or '.join(theirs)}. Ask its "
            "author which.",
            self.advice.option("If the column is in the model's unit", scale=1),
            *(
                self.advice.option(f"If it is in {own} and the model in {other}", scale=way.factor)
                for (own, other), way in ways.items()
                if way and way != Conversion() and not way.offset
            ),
        )

    def _check_range(self, sample: ValueCounts) -> None:
        if not self.feature.range:
            return
        (low, high), median = self.feature.range, sample.median
        if self.far_from_range(median) and not sample.often(within(sample.values, (low, high), Conversion())):
            unit = f" {self.feature.unit}" if self.feature.unit else ""
            raise self._mismatch(
                f"typical value {median:g}, but the model was developed on {low:g} to {high:g}{unit}. Give "
                "the factor that converts it as scale.",
                self._scaling(median, (low, high), Conversion()),
                self.advice.option("If the values are right", scale=1),
            )

    @property
    def _said(self) -> str:
        if self.declared:
            return f"it is declared as {self.declared}"
        return (
            f"the model's range suggests {self.unit}"
            if self._is_inferred
            else f"the model expects {self.unit}"
        )

    @property
    def _whose(self) -> str:
        return "the unit that the model's range suggests," if self._is_inferred else "the model's"

    def _stating(self, units: Iterable[str]) -> str:
        """A unit that the cells spell out cannot be restated."""
        options = (self.advice.option(f"If it is in {unit}", unit=unit) for unit in units)
        return "" if self.in_cells else "".join(options)

    def _scaling(self, median: float, band: tuple[float, float], to_band: Conversion) -> str:
        """Each power of ten that would bring the median within a band."""
        onward = way_between(self.unit, self._target, self.analyte) if self.unit and self._target else None
        way = onward or Conversion()
        powers = [
            float(f"1e{power}") for power in range(-9, 10) if within(median * 10.0**power, band, to_band)
        ]
        scales = [float(f"{power * way.factor:.12g}") for power in powers[-3:] if not way.offset]
        return "".join(
            self.advice.option(f"If {median:g} is the model's {median * s:g}", scale=s) for s in scales
        )

    def _mismatch(self, fault: str, *options: str) -> BadInput:
        message = f"{self.where}: {fault}{''.join(options)}"
        return BadInput(message, code=Code.UNIT_MISMATCH, feature=self.feature.name)


def _livable(sample: ValueCounts, analyte: Analyte, to_base: Conversion) -> bool:
    beyond = ~within(sample.values, analyte.limits, to_base)
    return bool(sample.counts[beyond].sum() <= _TELLING_TAIL * sample.size)
