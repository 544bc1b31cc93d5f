"""Spellings of units, and conversions that need no knowledge of the analyte."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache

_PREFIXES = {"": 1.0, "d": 1e-1, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12}
_CONCENTRATION = re.compile(r"(?P<top>[munp]?)(?P<amount>g|mol)/(?P<bottom>[dmu]?)l")

_REWRITES = (
    (r"[\s\[\]{}^*°]|deg(rees?)?(?=[ cf])", ""),
    (r"μ|mc(?=[gl]|mol)|micro", "u"),
    (r"^(cells)?[x×](?=10)", ""),
    (r"per(?=[mul])", "/"),
    (r"cells|beats|breaths", ""),
    (r"/(mm3|cumm|cmm)$", "/ul"),
    (r"lit(re|er)", "l"),
    (r"minute", "min"),
)
_SPELLINGS = {
    "109/l": "10e9/l 103/ul 10e3/ul k/ul thou/ul /nl",
    "/ul": "106/l 10e6/l",
    "/min": "bpm 1/min",
    "c": "cel celsius",
    "f": "fahrenheit",
    "%": "percent pct",
    "l/l": "fraction ratio",
    "u/l": "iu/l units/l",
    "fl": "um3",
    "ml/min/1.73m2": "ml/min/1,73m2 ml/min/1.73_m2 ml/min/1.73",
    "years": "year yr yrs y a",
    "months": "month mo",
    "days": "day d",
    "hours": "hour hr hrs h",
    "lb": "lbs pounds",
    "in": "inch inches",
}
_CANONICAL = {other: key for key, others in _SPELLINGS.items() for other in others.split()}


@dataclass(frozen=True)
class Conversion:
    factor: float = 1.0
    offset: float = 0.0

    def then(self, other: "Conversion") -> "Conversion":
        return Conversion(self.factor * other.factor, self.offset * other.factor + other.offset)

    def inverse(self) -> "Conversion":
        return Conversion(1 / self.factor, -self.offset / self.factor)


@cache
def unit_key(unit: str) -> str:
    """One key for every spelling of a unit: ×10⁹/L, 10^9/l and K/µL share one."""
    key = unicodedata.normalize("NFKC", unit.replace("º", "°")).casefold()
    for pattern, plain in _REWRITES:
        key = re.sub(pattern, plain, key)
    return _CANONICAL.get(key, key)


def by_prefixes(source: str, target: str) -> Conversion | None:
    """Between two masses per volume, or two amounts per volume, such as ng/mL and µg/L."""
    one, other = (_CONCENTRATION.fullmatch(unit_key(unit)) for unit in (source, target))
    if not one or not other or one["amount"] != other["amount"]:
        return None
    sizes = [_PREFIXES[unit["top"]] / _PREFIXES[unit["bottom"]] for unit in (one, other)]
    return Conversion(sizes[0] / sizes[1])
