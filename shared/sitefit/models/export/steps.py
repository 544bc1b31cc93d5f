"""A model's every step, from cells to risk. It follows `design` and `predictor`, which check it."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from operator import add, mul, or_

from sitefit.models.export.arithmetic import Value, Writer, combined
from sitefit.models.export.columns import Column, columns_of
from sitefit.models.formulas import FormulaKey
from sitefit.models.manifest import Manifest, RiskTable
from sitefit.models.model import Model
from sitefit.models.synthetic import synthetic_values
from sitefit.models.terms import Derived, Factor
from sitefit.stats.logistic import INWARD

# PostgreSQL raises an error where an exponential would overflow or underflow.
_LARGEST_EXPONENT = 700


def written(model: Model, writer: Writer) -> Value:
    """The model's output. It is missing if a cell is unreadable, or lacking with nothing to fill it."""
    manifest, own = model.manifest, model.published
    given, filled, faults = {}, {}, []
    # A patient who gets no risk still passes through every step, so needs values that none refuses.
    harmless = synthetic_values(model.features, 1)[0].tolist()
    for column, fill, spare in zip(columns_of(model), own.fill.tolist(), harmless, strict=True):
        x, fault = _cell(column, writer)
        name, gap = column.feature.name, x.apply("IsNaN")
        if math.isnan(fill) and not manifest.routes_missing:
            fault, fill = fault | gap, spare
        given[name], filled[name] = x, gap.then(fill, x).kept()
        faults.append(fault)
    factors = _Factors(manifest, given, filled)
    design = [
        (reduce(mul, map(factors.of, term)) - centre) / scale
        for term, centre, scale in zip(manifest.design, own.centre.tolist(), own.scale.tolist(), strict=True)
    ]
    return combined(or_, faults).then(math.nan, _output(manifest, writer.body(model, design).kept()))


def _cell(column: Column, writer: Writer) -> tuple[Value, Value]:
    if not column.heading:
        return writer.constant(column.constant).kept(), writer.constant(0) > 0
    x, unreadable = writer.read(column)
    if column.feature.kind != "numeric":
        return x, unreadable
    cell, coding = x, column.coding
    if gaps := [code for code, meaning in column.stand_ins.items() if math.isnan(meaning)]:
        x = reduce(or_, map(cell.equals, gaps)).then(math.nan, x)
    for code, meaning in column.stand_ins.items():
        x = x if code in gaps else cell.equals(code).then(meaning, x)
    if coding.converts:
        x = (x * coding.factor + coding.offset).kept()
        x = (x > 1e-3).then(x.rounded(10), x)
    if not math.isnan(column.if_blank):
        x = cell.apply("IsNaN").then(column.if_blank, x)
    x = x.kept()
    if limits := column.feature.possible:
        x = ((x < limits[0]) | (x > limits[1])).then(math.nan, x).kept()
    return x, reduce(or_, map(cell.equals, column.unreadable), unreadable)


class _Factors:
    def __init__(self, manifest: Manifest, given: dict[str, Value], filled: dict[str, Value]) -> None:
        self._levels = {feature.name: feature.levels for feature in manifest.features}
        self._given, self._filled, self._routes = given, filled, manifest.routes_missing

    def of(self, factor: Factor) -> Value:
        if factor.is_missing:
            return self._given[factor.feature].apply("IsNaN").then(1, 0)
        x = self._derived(factor.derived) if factor.derived else self._filled[factor.feature]
        if factor.levels:
            levels = map(self._levels[factor.feature].index, factor.levels)
            return self._marked(reduce(or_, map(x.equals, levels)), x)
        x = x.clipped(factor.at_least, factor.at_most) / factor.divide_by
        x = x * (-1 if factor.negate else 1) + factor.plus
        x = (x.apply("Log") if factor.log else x) ** factor.power - factor.centre
        if factor.bounds:
            x = (x.rounded(9) if factor.derived else x).kept()
            tests = {"≥": x.__ge__, ">": x.__gt__, "<": x.__lt__, "≤": x.__le__}
            return reduce(mul, (self._marked(tests[sign](at), x) for sign, at in factor.bounds))
        if factor.hinge is not None:
            return (x - factor.hinge).clipped(0, None)
        return _spline(x.kept(), factor.knots, factor.basis) if factor.knots else x

    def _marked(self, truth: Value, x: Value) -> Value:
        return x.apply("IsNaN").then(math.nan, truth.then(1, 0)) if self._routes else truth.then(1, 0)

    def _derived(self, derived: Derived) -> Value:
        inputs = [(self.of(each) * weight).kept() for weight, each in derived.weighted]
        x = _formula(derived.formula, inputs) + derived.constant
        return (x.rounded(9).rounded(0) if derived.round else x).kept()


def _formula(formula: FormulaKey, inputs: Sequence[Value]) -> Value:
    match formula:
        case "any" | "highest":
            return reduce(lambda a, b: (a > b).then(a, b).kept(), inputs)
        case "all" | "lowest":
            return reduce(lambda a, b: (a < b).then(a, b).kept(), inputs)
        case "sum":
            return reduce(add, inputs)
        case "product":
            return reduce(mul, inputs)
        case "ratio":
            return inputs[0] / inputs[1]
        case "bmi":
            return inputs[0] / inputs[1] ** 2
        case "egfr_2021":
            creatinine, age, female = inputs
            relative = (creatinine / (female > 0).then(0.7, 0.9)).kept()
            exponent = (relative > 1).then(-1.2, (female > 0).then(-0.241, -0.302))
            return relative**exponent * 142 * age.writer.op("Pow", 0.9938, age) * (female * 0.012 + 1)
        case "creatinine_clearance":
            creatinine, age, female, weight = inputs
            return (140 - age) * weight * (1 - female * 0.15) / (creatinine * 72)


def _spline(x: Value, knots: Sequence[float], basis: int) -> Value:
    def cube(knot: float) -> Value:
        return (x > knot).then((x - knot) ** 3, 0)

    knot, inner, last = knots[basis - 1], knots[-2], knots[-1]
    tail = (cube(inner) * (last - knot) - cube(last) * (inner - knot)) / (last - inner)
    return (cube(knot) - tail) / (last - knots[0]) ** 2


def _output(manifest: Manifest, raw: Value) -> Value:
    if manifest.risk_table:
        raw = _looked_up(manifest.risk_table, raw).kept()
    elif manifest.link == "score":
        raw = raw.rounded(9)
    elif manifest.link == "risk":
        raw = raw.clipped(None, 1)
    if not manifest.risk_is_expit:
        return raw
    if manifest.link == "risk" or manifest.risk_table:
        risk = raw.equals(0).then(INWARD, raw.equals(1).then(1 - INWARD, raw)).kept()
        raw = (risk / (1 - risk)).apply("Log")
    elif (survival := manifest.survival) and survival.baseline:
        raw = _logit_of_log_hazard((raw + survival.log_baseline_hazard).kept())
    if manifest.recalibration:
        raw = raw * manifest.recalibration[1] + manifest.recalibration[0]
    odds_against = (raw * -1).clipped(-_LARGEST_EXPONENT, _LARGEST_EXPONENT).apply("Exp")
    return raw.writer.op("Div", 1, odds_against + 1)


def _logit_of_log_hazard(log_hazard: Value) -> Value:
    """Neither format has expm1. Below a log hazard of −18, the log odds are the log hazard."""
    bounded = log_hazard.clipped(-18, 6).kept()
    hazard = bounded.apply("Exp").kept()
    return (hazard.apply("Exp") - 1).apply("Log") + (log_hazard - bounded) * hazard.clipped(1, None)


def _looked_up(table: RiskTable, points: Value) -> Value:
    """A sum with a term for each row, of which one applies: a chain of choices would nest too deeply."""
    points = (points if table.interpolate else points.rounded(9)).kept()
    rows = list(zip(table.points, table.risks, strict=True))
    terms = [(points < rows[0][0]).then(rows[0][1], 0), (points >= rows[-1][0]).then(rows[-1][1], 0)]
    for (low, risk), (high, following) in pairwise(rows):
        between = (points - low) * ((following - risk) / (high - low)) + risk if table.interpolate else risk
        terms.append(((points < low) | (points >= high)).then(0, between))
    return combined(add, terms)
