"""Reads a logistic model from a table with a row for each term."""

import csv
import io
import math
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from sitefit.domain.feature import match_key
from sitefit.errors import BadInput
from sitefit.files import read_text, validated
from sitefit.models.equation import from_typed
from sitefit.models.importers.request import ImportRequest
from sitefit.models.importers.translation import level_name
from sitefit.models.model import Model
from sitefit.models.typed import TypedModel

Fields = dict[str, Any]

MAX_TABLE_BYTES = 1 << 20

_TERM = ("term", "variable", "predictor", "feature", "covariate", "parameter", "name", "")
_COEFFICIENT = ("coefficient", "estimate", "beta", "coef", "coef.", "b", "β", "value")
_INTERCEPT = ("intercept", "(intercept)", "const", "constant", "cons")
_REFERENCE = ("ref", "ref.", "reference")
# As typed by hand, and as statsmodels and R print a level.
_LEVELS = (
    r"(?P<feature>[^=<>]+?)\s*=\s*(?P<level>.+)",
    r"C\((?P<feature>[^,]+)\)\[(?:T\.)?(?P<level>.+)\]",
    r"(?P<feature>[^(]+)\[(?:T\.)?(?P<level>.+)\]",
    r"(?:as\.)?factor\((?P<feature>.+?)\)(?P<level>.+)",
)


def import_coefficients(request: ImportRequest) -> Model:
    table = _read(request)
    intercepts = [term for term in table if match_key(term) in _INTERCEPT]
    if len(intercepts) != 1:
        raise BadInput(
            f'{request.file} needs one row named "intercept", and has {len(intercepts)}. A Cox model has a '
            "baseline instead: type it as an equation with [survival], for `sitefit model build`."
        )
    intercept = table.pop(intercepts[0])
    inputs = _Inputs(request)
    terms: list[Fields] = [
        {"coefficient": value, "of": inputs.factors(term)} for term, value in table.items()
    ]
    features = inputs.features()
    products = []
    for term in terms:
        match term["of"]:
            case [{"feature": name, "level": level}]:
                features[name]["levels"][level] += term["coefficient"]
            case _:
                products.append(term)
    for name, feature in features.items():
        if "levels" in feature and (
            len(feature["levels"]) < 2 or not (request.rows_file or 0 in feature["levels"].values())
        ):
            raise inputs.fault(
                name, "its reference level is not known. Give it a row with 0, or give --rows."
            )
    return as_model(request, intercept=intercept, features=features, terms=products)


def as_model(request: ImportRequest, **equation: Any) -> Model:
    """The model with these parts of an equation file."""
    named = {"name": request.name, "outcome": request.outcome, "threshold": request.threshold}
    return from_typed(validated(TypedModel, named | equation, source=str(request.file)), request.file)


def _read(request: ImportRequest) -> dict[str, float]:
    path = request.file
    text = read_text(path, limit=MAX_TABLE_BYTES)
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        lines = [row for row in csv.reader(io.StringIO(text), delimiter=delimiter) if "".join(row).strip()]
    except csv.Error as error:
        raise BadInput(f"{path} cannot be read ({error}). Save it again as CSV.") from None
    header = [match_key(cell) for cell in lines[0]] if lines else []
    term, value = (
        next((header.index(key) for key in keys if key in header), -1) for keys in (_TERM, _COEFFICIENT)
    )
    if min(term, value) < 0:
        raise BadInput(
            f'{path} needs a heading row with "term" and "coefficient". These are on the log odds, '
            "so take the natural logarithm of an odds ratio."
        )
    table: dict[str, float] = {}
    for row in lines[1:]:
        if len(row) != len(header):
            raise BadInput(
                f'{path}, "{row[0]}": it has {len(row)} cells for {len(header)} headings. Correct it.'
            )
        name = row[term].strip()
        if "level" in header and (level := row[header.index("level")].strip()):
            name += f" = {level}"
        if name in table:
            raise BadInput(f'{path} lists "{name}" twice. Keep one row.')
        cell = row[value].strip().replace("−", "-")
        table[name] = _number(cell if delimiter == "," else cell.replace(",", "."), f'{path}, "{name}"')
    return table


def _number(cell: str, place: str) -> float:
    try:
        number = 0.0 if cell.casefold() in _REFERENCE else float(cell)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise BadInput(f'{place}: "{cell}" is no coefficient. Give a number, or 0 for a reference level.')
    return number


class _Inputs:
    """The features that a table's terms name. Rows, if there are any, give their kinds and other levels."""

    def __init__(self, request: ImportRequest) -> None:
        self._request = request
        rows = request.rows() if request.rows_file else pd.DataFrame()
        self._columns: Mapping[str, pd.Series] = {str(name): rows[name].dropna() for name in rows}
        self._features: dict[str, Fields] = {}

    def factors(self, term: str) -> list[Fields]:
        parts = [term] if self._column(term) else re.split(r":|×|(?<!\*)\*(?!\*)", term)
        return [self._factor(part.strip()) for part in parts]

    def features(self) -> dict[str, Fields]:
        for name, feature in self._features.items():
            if named := feature.get("levels"):
                others = [level for level in self._levels(name) if level not in named]
                if len(others) > 1 and (absent := named.keys() - self._levels(name)):
                    raise self.fault(name, f'no row has its level "{min(absent)}". Spell it as the rows do.')
                feature["levels"] = dict.fromkeys(others, 0.0) | named
        return self._features

    def _factor(self, text: str) -> Fields:
        if not self._column(text):
            if found := re.fullmatch(r"(?:np\.)?(?:log|ln)\(([^()+]+)\)", text):
                return self._number(found[1], possible=(1e-9, 1e9)) | {"log": True}
            if found := re.fullmatch(r"(?:I\()?([^()]+?)\s*(?:\^|\*\*)\s*(\d)\)?", text):
                return self._number(found[1]) | {"power": int(found[2])}
            if found := next(filter(None, (re.fullmatch(pattern, text) for pattern in _LEVELS)), None):
                return self._level(found["feature"], found["level"])
            # R and pandas join the level to the column's name, as in sexmale and sex_male.
            for name in self._columns:
                level = text.removeprefix(name).removeprefix("_")
                is_category = text.startswith(name) and not self._is_number(name, or_yes_no=False)
                if is_category and self._matching(name, level):
                    return self._level(name, level)
        return self._number(text)

    def _number(self, text: str, **declared: Any) -> Fields:
        name = self._name(text)
        feature = self._features.setdefault(name, {})
        if "levels" in feature or (self._columns and not self._is_number(name, or_yes_no=True)):
            raise self.fault(name, f"it has levels, so each term must name one, as {name} = LEVEL.")
        if self._columns and self._columns[name].isin([0, 1]).all():
            feature["kind"] = "binary"
        feature |= declared
        return {"feature": name}

    def _level(self, text: str, level: str) -> Fields:
        name = self._name(text)
        feature, level = self._features.setdefault(name, {"levels": {}}), self._matching(name, level) or level
        if "levels" not in feature:
            raise self.fault(name, "it is used both as a number and by its levels. Give each use a column.")
        feature["levels"].setdefault(level, 0.0)
        return {"feature": name, "level": level}

    def _name(self, text: str) -> str:
        if name := self._column(text):
            return name
        if self._columns:
            raise self.fault(
                text, f"{self._request.rows_file} has no such column or level. Spell it as there."
            )
        if re.search(r"[()<>≤≥^'+]", text):
            raise self.fault(
                text, "a table cannot hold this term. Type an equation for `sitefit model build`."
            )
        return text.strip()

    def _column(self, text: str) -> str | None:
        return next((name for name in self._columns if match_key(name) == match_key(text.strip("`"))), None)

    def _is_number(self, name: str, *, or_yes_no: bool) -> bool:
        column = self._columns[name].infer_objects()
        return pd.api.types.is_numeric_dtype(column) and (or_yes_no or column.dtype != bool)

    def _levels(self, name: str) -> list[str]:
        values = self._columns[name].unique() if self._columns else ()
        return sorted(map(level_name, values))

    def _matching(self, name: str, level: str) -> str | None:
        return next((each for each in self._levels(name) if each.casefold() == level.casefold()), None)

    def fault(self, term: str, fault: str) -> BadInput:
        return BadInput(f'{self._request.file}, "{term}": {fault}')
