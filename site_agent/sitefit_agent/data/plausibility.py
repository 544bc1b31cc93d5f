"""Catches what standardising would hide: stand-ins for missing values, and values in the wrong unit."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from sitefit.errors import BadInput
from sitefit.protocol.codes import Code
from sitefit.protocol.feature import Feature
from sitefit_agent.data.analytes import Analyte, find_analyte, same_substance, split_heading
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.data.dataset import ColumnMapping, section
from sitefit_agent.data.units import Conversion, by_prefixes, unit_key

TOLERATED_PER_CENT = 2
# Fewer values than this are patients, not a cohort: their median may be anything that one patient's can.
SMALLEST_TELLING_SAMPLE = 20

_LOW_CODES = (-1.0, -9.0, -99.0, -999.0, -9999.0, -99999.0)
_HIGH_CODES = (999.0, 9999.0, 99999.0)
_SMALLEST_HEAP = 5
_FAR = 2.5


@dataclass(frozen=True)
class Sample:
    """A column's distinct numbers in ascending order, and how many rows hold each."""

    values: Floats
    counts: Indices

    @classmethod
    def of(cls, values: Floats, counts: Indices) -> "Sample":
        present = ~np.isnan(values) & (counts > 0)
        if counts.max(initial=0) == 1:
            return cls(*np.unique(values[present], return_counts=True))
        distinct, places = np.unique(values[present], return_inverse=True)
        return cls(distinct, np.bincount(places, counts[present]).astype(np.int64))

    @cached_property
    def size(self) -> int:
        return int(self.counts.sum())

    def quantile(self, share: float) -> float:
        return float(self.values[np.searchsorted(np.cumsum(self.counts), share * self.size)])

    def without(self, values: list[float]) -> "Sample":
        if not values:
            return self
        kept = ~np.isin(self.values, values)
        return Sample(self.values[kept], self.counts[kept])

    def often(self, where: Flags) -> bool:
        return 100 * int(self.counts[where].sum()) > TOLERATED_PER_CENT * self.size


def convert(values: Floats, way: Conversion) -> Floats:
    """Rounded to ten decimals, so that 107.6 °F lands on a limit of 42 °C and not just past it."""
    if way == Conversion():
        return values
    with np.errstate(over="ignore"):
        converted = values * way.factor + way.offset
        return np.where(np.abs(converted) > 1e-3, np.round(converted, 10), converted)


def _within(values: Floats | float, band: tuple[float, float], way: Conversion) -> Flags:
    converted = convert(np.asarray(values), way)
    return (converted >= band[0]) & (converted <= band[1])


@cache
def _ways(analyte: Analyte) -> dict[Conversion, str]:
    """Each different size of unit, under its first name."""
    ways: dict[Conversion, str] = {}
    for unit in analyte.units:
        ways.setdefault(analyte.to_base(unit) or Conversion(), unit)
    return ways


def fitting_units(analyte: Analyte, sample: Sample) -> list[str]:
    """The units in which this sample would be typical."""
    median = sample.quantile(0.5)
    return [unit for way, unit in _ways(analyte).items() if _within(median, analyte.typical, way)]


def stand_ins(sample: Sample, feature: Feature, mapping: ColumnMapping) -> list[float]:
    """The values that stand for missing.

    One that the analyte cannot take is a stand-in however rare. One that only the column's shape betrays
    is named only when there is too much of it to go on, so no cell is changed because of its neighbours.
    """
    analyte = find_analyte(feature.name, feature.unit)
    negatives = sample.values[: np.searchsorted(sample.values, 0)]
    signed = np.isin(negatives[:10], _LOW_CODES, invert=True).sum() > 2 or (feature.range or (0, 0))[0] < 0
    indicator = sample.values[:3].tolist() == [0, 1]
    found = []
    for code in (*_LOW_CODES, 0.0, *_HIGH_CODES):
        if code in mapping.real or not (sample.values == code).any():
            continue
        if analyte and not signed and not indicator and not mapping.scale:
            if _beyond_limits(code, analyte, mapping.unit or feature.unit):
                found.append(code)
            if code in found or code == 0:
                continue
        if _is_heaped_apart(sample.without(found), code, feature):
            found.append(code)
    return found


def _beyond_limits(code: float, analyte: Analyte, unit: str | None) -> bool:
    known = analyte.to_base(unit) if unit else None
    ways = [known] if known else list(_ways(analyte)) or [Conversion()]
    return not any(_within(code, analyte.limits, way) for way in ways)


def _is_heaped_apart(sample: Sample, code: float, feature: Feature) -> bool:
    here = sample.values == code
    heap = int(sample.counts[here].sum())
    if heap < _SMALLEST_HEAP or not sample.often(here):
        return False
    if feature.range and feature.range[0] <= code <= feature.range[1]:
        return False
    if not (rest := sample.without([code])).size:
        return code != 0
    if code > 0:
        return bool(code > 1.5 * rest.values[-1])
    if code == 0:
        return len(rest.values) >= SMALLEST_TELLING_SAMPLE and rest.values[0] > rest.quantile(0.5) / 4
    if len(rest.values) < 3:
        return code != -1
    distances = np.abs(rest.values - code)
    neighbours = rest.counts[np.argsort(distances)[:4]]
    spacing = np.median(np.diff(rest.values))
    return bool(heap > 5 * neighbours.max() or (code < rest.values[0] and distances.min() > 1.5 * spacing))


@dataclass(frozen=True)
class UnitCheck:
    """Finds the way from a column's unit to the model's, and refuses values that belie the column's."""

    feature: Feature
    mapping: ColumnMapping
    heading: str
    where: str

    @cached_property
    def analyte(self) -> Analyte | None:
        return find_analyte(self.feature.name, self.feature.unit) or (
            find_analyte(self.heading, self.feature.unit) if self.feature.unit else None
        )

    @cached_property
    def local_analyte(self) -> Analyte | None:
        """The column's own, where it differs: a milligram of urea nitrogen is not a milligram of urea."""
        local = find_analyte(self.heading)
        return local if same_substance(local, self.analyte) else self.analyte

    @cached_property
    def model_unit(self) -> str | None:
        """As declared, or else the only unit in which the model's range makes sense."""
        band, analyte = self.feature.range or self.feature.possible, self.analyte
        if self.feature.unit or not band or not analyte or band[0] < 0:
            return self.feature.unit
        fits = [
            unit
            for way, unit in _ways(analyte).items()
            if (ends := convert(np.array(band), way))[0] <= analyte.typical[1]
            and np.mean(analyte.typical) / 2 <= ends[1] <= 3 * analyte.limits[1]
        ]
        return fits[0] if len(fits) == 1 else None

    @cached_property
    def declared(self) -> str | None:
        """By the mapping, or by a heading such as "Creat (mg/dL)"."""
        headed = split_heading(self.heading)[1]
        known = headed and self.local_analyte and self.local_analyte.to_base(headed)
        return self.mapping.unit or (headed if known else None)

    def conversion(self, sample: Sample) -> Conversion:
        if self.mapping.scale:
            return Conversion(self.mapping.scale)
        unit = self.declared or self.model_unit
        way = self._way(unit, self.model_unit) if unit and self.model_unit else Conversion()
        if sample.size and unit and self.local_analyte and (to_base := self.local_analyte.to_base(unit)):
            self._check_median(sample, self.local_analyte, unit, to_base)
            self._check_mixture(sample, self.local_analyte, unit, to_base)
        if sample.size >= SMALLEST_TELLING_SAMPLE and not (self.declared and self.model_unit):
            self._check_range(sample)
        return way

    def _way(self, source: str, target: str) -> Conversion:
        there = self.local_analyte and self.local_analyte.to_base(source)
        back = self.analyte and self.analyte.to_base(target)
        if there and back:
            return Conversion() if there == back else there.then(back.inverse())
        if way := Conversion() if unit_key(source) == unit_key(target) else by_prefixes(source, target):
            return way
        known = f" The known units are {', '.join(self.analyte.units)}." if self.analyte else ""
        raise self._mismatch(
            f'there is no known conversion from "{source}" to the model\'s "{target}".{known} Correct unit, '
            "or give the factor that converts it as scale = ..."
        )

    def _check_median(self, sample: Sample, analyte: Analyte, unit: str, to_base: Conversion) -> None:
        median, (low, high) = sample.quantile(0.5), analyte.typical
        others = fitting_units(analyte, sample)
        if self.declared or sample.size < SMALLEST_TELLING_SAMPLE:
            believable = analyte.limits
        else:
            believable = analyte.typical if others else (low / _FAR, high * _FAR)
        if _within(median, believable, to_base):
            return
        usual = "typically {:.3g} to {:.3g}".format(*convert(np.array(analyte.typical), to_base.inverse()))
        said = f"it is declared as {unit}" if self.declared else f"the model expects {unit}"
        if others:
            fix = f'This looks like {" or ".join(others)}. Set unit = "{others[0]}"'
        else:
            fix = 'Check that it is the right column, and state its unit with unit = "..." or scale = ...'
        if not self.declared and _within(median, analyte.limits, to_base):
            fix += f', or unit = "{unit}" if these patients are truly so unusual,'
        raise self._mismatch(f"typical value {median:g}, but {said} ({usual}). {fix}")

    def _check_mixture(self, sample: Sample, analyte: Analyte, unit: str, to_base: Conversion) -> None:
        if self.mapping.impossible or sample.size < SMALLEST_TELLING_SAMPLE:
            return
        beyond = ~_within(sample.values, analyte.limits, to_base)
        for way, other in _ways(analyte).items():
            if sample.often(foreign := beyond & _within(sample.values, analyte.typical, way)):
                raise self._mismatch(
                    f"{sample.counts[foreign].sum():,} of {sample.size:,} values, such as "
                    f"{sample.values[foreign][0]:g}, cannot be {unit} and look like {other}. Convert the "
                    "export to one unit, and declare it"
                )

    def _check_range(self, sample: Sample) -> None:
        if not self.feature.range:
            return
        (low, high), median = self.feature.range, sample.quantile(0.5)
        far = median > high * _FAR > 0 or 0 < median < low / _FAR
        if far and not sample.often(_within(sample.values, (low, high), Conversion())):
            unit = f" {self.feature.unit}" if self.feature.unit else ""
            raise self._mismatch(
                f"typical value {median:g}, but the model was developed on {low:g} to {high:g}{unit}. Give "
                "the factor that converts it as scale = ..., or scale = 1 if the values are right,"
            )

    def _mismatch(self, fault_and_fix: str) -> BadInput:
        return BadInput(
            f"{self.where}: {fault_and_fix} under {section('columns', self.feature.name)}.",
            code=Code.UNIT_MISMATCH,
            feature=self.feature.name,
        )
