"""Catches what standardising would hide: stand-ins for missing values, and values that no patient has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sitefit.domain.feature import Feature
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.data.code.analytes import Analyte, find_analyte
from sitefit_agent.data.dataset import ColumnMapping
from sitefit_agent.data.read.units import Conversion

TOLERATED_PER_CENT = 2
# Fewer values than this are patients, not a cohort: their median may be anything that one patient's can.
SMALLEST_TELLING_SAMPLE = 20

LOW_CODES = (-1.0, -9.0, -99.0, -999.0, -9999.0, -99999.0)
HIGH_CODES = (999.0, 9999.0, 99999.0)
_SMALLEST_HEAP = 5


@dataclass(frozen=True)
class ValueCounts:
    """A column's distinct numbers in ascending order, and how many rows hold each."""

    values: Floats
    counts: Indices

    @classmethod
    def of(cls, values: Floats, counts: Indices) -> "ValueCounts":
        if counts.max(initial=0) == 1:
            ascending = np.sort(values if counts.all() else values[counts > 0])
            ascending = ascending[: np.searchsorted(ascending, np.nan)]
            if (changes := ascending[1:] != ascending[:-1]).all():
                return cls(ascending, np.broadcast_to(np.int64(1), len(ascending)))
            firsts = np.flatnonzero(np.append(True, changes))
            return cls(ascending[firsts], np.diff(firsts, append=len(ascending)))
        present = ~np.isnan(values) & (counts > 0)
        distinct, places = np.unique(values[present], return_inverse=True)
        return cls(distinct, np.bincount(places, counts[present]).astype(np.int64))

    @cached_property
    def size(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def median(self) -> float:
        return float(self.values[self.counts.cumsum().searchsorted((self.size + 1) // 2)])

    def holds(self, value: float) -> bool:
        place = self.values.searchsorted(value)
        return bool(place < len(self.values) and self.values[place] == value)

    def without(self, values: list[float]) -> "ValueCounts":
        if not (values := [value for value in values if self.holds(value)]):
            return self
        kept = ~np.isin(self.values, values)
        return ValueCounts(self.values[kept], self.counts[kept])

    def often(self, where: Flags) -> bool:
        return 100 * int(self.counts[where].sum()) > TOLERATED_PER_CENT * self.size


def convert(values: Floats, way: Conversion) -> Floats:
    """Rounded to ten decimals, so that 107.6 °F lands on a limit of 42 °C and not just past it."""
    if (way.factor, way.offset) == (1, 0):
        return values
    with np.errstate(over="ignore"):
        converted = values * way.factor + way.offset
        return np.where(abs(converted) > 1e-3, converted.round(10), converted)


def within(values: Floats | float, band: tuple[float, float], way: Conversion) -> Flags:
    converted = convert(np.asarray(values), way)
    return (converted >= band[0]) & (converted <= band[1])


def among(values: Floats, codes: Sequence[float]) -> Flags:
    """Which values are these stand-ins. Few lie where any can, so only those few are compared."""
    found = (values <= 0) | (values >= HIGH_CODES[0]) if codes else np.zeros(len(values), bool)
    if found.any():
        found[found] = np.isin(values[found], codes)
    return found


def stand_ins(sample: ValueCounts, feature: Feature, mapping: ColumnMapping, unit: str | None) -> list[float]:
    """The values that stand for missing, in a column in `unit`.

    One that the analyte cannot take is a stand-in however rare, seen or not. One that only
    the column's shape betrays is named only when there is too much of it to go on, so no cell is changed
    because of its neighbours.
    """
    analyte = find_analyte(feature.name, feature.unit)
    negatives = sample.values[: np.searchsorted(sample.values, 0)]
    signed = len(set(negatives[:10].tolist()).difference(LOW_CODES)) > 2 or (feature.range or (0, 0))[0] < 0
    indicator = sample.values[:3].tolist() == [0, 1]
    codes = [code for code in (*LOW_CODES, 0.0, *HIGH_CODES) if code not in mapping.real]
    impossible = np.zeros(len(codes), bool)
    if has_limits := analyte and not signed and not indicator and not mapping.scale:
        impossible = beyond_life(np.array(codes), analyte, unit)
    found: list[float] = []
    for code, is_impossible in zip(codes, impossible, strict=True):
        in_doubt = not (has_limits and code == 0) and sample.holds(code)
        if is_impossible or (in_doubt and _is_heaped_apart(sample.without(found), code, feature)):
            found.append(code)
    return found


def beyond_life(values: Floats | float, analyte: Analyte, unit: str | None) -> Flags:
    """The values that no patient has: in `unit` or, if that is not known, in any of the analyte's."""
    known = analyte.to_base(unit) if unit else None
    ways = (
        [known]
        if known
        else [way for each in analyte.units if (way := analyte.to_base(each))] or [Conversion()]
    )
    return ~np.any([within(values, analyte.limits, way) for way in ways], axis=0) & ~np.isnan(values)


def _is_heaped_apart(sample: ValueCounts, code: float, feature: Feature) -> bool:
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
        return len(rest.values) >= SMALLEST_TELLING_SAMPLE and rest.values[0] > rest.median / 4
    if len(rest.values) < 3:
        return code != -1
    distances = np.abs(rest.values - code)
    neighbours = rest.counts[np.argsort(distances)[:4]]
    spacing = np.median(np.diff(rest.values))
    return bool(heap > 5 * neighbours.max() or (code < rest.values[0] and distances.min() > 1.5 * spacing))
