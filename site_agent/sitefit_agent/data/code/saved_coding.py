"""Reads a column under the coding that a model saved from its cohort.

The saved coding belongs to the saved heading, and whatever a mapping states overrides it. A column under
another heading is read as if nothing were saved, unless that leaves two plausible readings.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import match_key
from sitefit.errors import BadInput
from sitefit.models.coding import Coding
from sitefit.models.export.columns import Column
from sitefit_agent.data.code.coding import ColumnCoder
from sitefit_agent.data.code.plausibility import SMALLEST_TELLING_SAMPLE, ValueCounts, among, within
from sitefit_agent.data.code.unclear import Coded
from sitefit_agent.data.code.unit_check import FAR
from sitefit_agent.data.dataset import ColumnMapping
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.cells import word
from sitefit_agent.data.read.headings import split_heading
from sitefit_agent.data.read.numbers import read_numbers
from sitefit_agent.data.read.table import SourceTable
from sitefit_agent.data.read.units import Conversion

# The coding of a feature for which the cohort had no column.
NOT_RECORDED = Coding(column="", impute=True)


def completed(stated: ColumnMapping, saved: Coding, feature: str, table: SourceTable) -> ColumnMapping:
    """A feature's mapping, with the saved heading and codes wherever it is silent."""
    impute = stated.impute or saved.impute
    found = table.matching(saved.column) or not (impute or table.matching(feature))
    column = stated.column or (saved.column if saved.column and found and not stated.from_ else None)
    if not _is_saved_heading(column or feature, saved):
        return stated.model_copy(update={"impute": impute})
    has_column = bool(stated.column or table.matching(feature))
    discarded = set(map(word, stated.missing))
    codes = {cell: meaning for cell, meaning in saved.values.items() if word(cell) not in discarded}
    real = set(map(word, stated.real))
    missing = (cell for cell in saved.missing if word(cell) not in real)
    return stated.model_copy(
        update={
            "column": column,
            "values": stated.values or codes,
            "missing": tuple(dict.fromkeys((*missing, *stated.missing))),
            "unreadable": stated.unreadable or saved.unreadable,
            "impossible": stated.impossible or saved.impossible,
            "impute": impute,
            "age_at": stated.age_at or saved.age_at,
            "constant": saved.constant if stated.constant is None and not has_column else stated.constant,
        }
    )


def code_as_saved(reading: ColumnCoder, saved: Coding) -> Coded:
    """`reading` has the `completed` mapping."""
    if not saved.column:
        return reading.code()
    if not _is_saved_heading(reading.column.name, saved):
        return _under_another_heading(reading, Column(reading.feature, saved).spelt_out)
    return reading.code() if _restates_unit(reading, saved) else _applied(reading, _as_mapped(saved, reading))


def _as_mapped(saved: Coding, reading: ColumnCoder) -> Coding:
    mapping = reading.mapping
    settings = mapping.model_dump(include={"values", "unreadable", "impossible", "impute"}) | {
        "missing": tuple(dict.fromkeys((*reading.dataset.missing, *mapping.missing))),
        "stand_ins": tuple(code for code in saved.stand_ins if code not in mapping.real),
    }
    return saved.model_copy(update=settings)


def check_saved_unit(reading: ColumnCoder, coded: Coded, *, to_score: bool) -> None:
    """Refuse many rows that belie the saved unit, as another site's may, or a new laboratory system's.

    A batch to score may be one ward's patients, so it must lie much farther out than a cohort to evaluate.
    """
    coding = coded.tally.coding
    if reading.feature.kind != "numeric" or reading.mapping.scale:
        return
    check, sample = reading.unit_check, ValueCounts.of(coded.values, reading.counts)
    if check.declared or sample.size < SMALLEST_TELLING_SAMPLE:
        return
    median, slack = sample.median, FAR if to_score else 1
    outside = coded.tally.beyond_range == sample.size
    way = check.analyte.to_base(check.model_unit) if check.analyte and check.model_unit else None
    if check.analyte and way:
        low, high = check.analyte.typical
        atypical = not within(median, (low / slack, high * slack), way) and check.fitting(reading.sample)
        belied = atypical or (outside and not to_score)
    else:
        belied = outside and (not to_score or check.far_from_range(median))
    if belied:
        same = reading.advice.option("If these patients are truly so unusual", **_unit_setting(coding))
        raise _unit_changed(reading, coding, "unlikely", same)


def _unit_setting(coding: Coding) -> dict[str, Any]:
    """What a mapping would state to convert as `coding` does."""
    return {"unit": coding.unit} if coding.offset else {"scale": coding.factor}


def _unit_changed(reading: ColumnCoder, coding: Coding, verdict: str, *options: str) -> BadInput:
    units, advice = reading.unit_check.fitting(reading.sample), reading.advice
    return reading.unclear(
        f"typical value {reading.sample.median:g} is {verdict} when it is read as the model's cohort was "
        f"({coding.summary(reading.feature.unit) or 'with no conversion'}). Check the column and its unit.",
        *(advice.option(f"If it is now in {unit}", unit=unit) for unit in units),
        advice.option("If it needs no conversion", scale=1) if coding.converts else "",
        *options,
        code=Code.UNIT_MISMATCH,
    )


def _is_saved_heading(heading: str, saved: Coding) -> bool:
    return match_key(heading) == match_key(saved.column)


def _restates_unit(reading: ColumnCoder, saved: Coding) -> bool:
    if scale := reading.mapping.scale:
        return (scale, 0) != (saved.factor, saved.offset)
    return bool(reading.mapping.unit) and reading.unit_check.unit != saved.unit


def _applied(reading: ColumnCoder, coding: Coding) -> Coded:
    mark = reading.dataset.decimal or _decimal_mark(reading, coding)
    reading = replace(reading, dataset=reading.dataset.model_copy(update={"decimal": mark}))
    coded = reading.code_under(coding.model_copy(update={"column": reading.column.name, "decimal": mark}))
    if not coding.impossible and _in_another_unit(reading, coded):
        raise _unit_changed(reading, coding, "impossible")
    return replace(coded, tally=replace(coded.tally, as_saved=True))


def _decimal_mark(reading: ColumnCoder, saved: Coding) -> str | None:
    """The saved mark, unless this file shows the other and some number depends on it."""
    table, column = reading.table, reading.column
    if saved.decimal is None or column.numeric or reading.feature.kind != "numeric":
        return saved.decimal
    try:
        own = read_numbers(table, column, None)
    except BadInput:
        return saved.decimal
    if own.decimal not in (None, saved.decimal):
        differs = np.abs(own.values - read_numbers(table, column, saved.decimal).values) > 0
        if differs.any():
            advice = Suggestions(reading.dataset)
            raise reading.unclear(
                f'the decimal mark of the model\'s cohort was "{saved.decimal}", and this file seems to have '
                f"the other, so {quoted(column.text(differs.argmax()))} is ambiguous.",
                advice.option("If the decimal mark is a point", decimal="."),
                advice.option("If the decimal mark is a comma", decimal=","),
            )
    return saved.decimal


def _in_another_unit(reading: ColumnCoder, coded: Coded) -> bool:
    """One patient's impossible value is only that, unless some other reading makes sense of it."""
    if reading.feature.kind != "numeric" or _is_livable(reading, coded):
        return False
    sample, limits = reading.sample, reading.feature.possible
    unconverted = coded.tally.coding.converts and limits and within(sample.median, limits, Conversion())
    return bool(sample.size >= SMALLEST_TELLING_SAMPLE or unconverted or reading.unit_check.fitting(sample))


def _is_livable(reading: ColumnCoder, coded: Coded) -> bool:
    """Whether at least half of the measurements are ones that a patient can have."""
    coding, impossible = coded.tally.coding, np.zeros(len(coded.values), bool)
    if coded.tally.impossible:
        impossible = coded.impossible & ~among(reading.parsed.values, coding.stand_ins)
    measured = impossible | ~np.isnan(coded.values)
    analyte = reading.unit_check.analyte
    unit = reading.unit_check.model_unit or (None if coding.converts else coding.unit)
    if analyte and unit and (way := analyte.to_base(unit)):
        impossible = measured & ~within(coded.values, analyte.limits, way)
    return bool(2 * reading.counts[impossible].sum() <= reading.counts[measured].sum())


def _under_another_heading(reading: ColumnCoder, saved: Coding) -> Coded:
    mapping, numeric = reading.mapping, reading.feature.kind == "numeric"
    if mapping.values or mapping.scale or (numeric and reading.unit_check.declared):
        return reading.code()
    own_name = match_key(reading.column.name) == match_key(reading.feature.name)
    if own_name and not (saved.values or saved.converts or saved.missing):
        # The cohort was in the model's own terms, so there is one reading.
        return _applied(reading, _as_mapped(saved, reading))
    fresh = reading.code()
    saved = saved.model_copy(update={"decimal": reading.parsed.decimal if numeric else None})
    rival = reading.apply(saved)
    if rival.tally.unreadable > fresh.tally.unreadable or (numeric and not _is_livable(reading, rival)):
        return fresh
    differs = (reading.counts > 0) & ~np.isnan(fresh.values) & (fresh.values != rival.values)
    # A unit that was part of the saved heading went with it. Only the missing values are then in doubt.
    if saved.converts and split_heading(saved.column)[1]:
        differs &= np.isnan(rival.values) & ~rival.impossible
    if differs.any():
        raise _two_readings(reading, saved, fresh)
    return fresh


def _two_readings(reading: ColumnCoder, saved: Coding, fresh: Coded) -> BadInput:
    feature, column = reading.feature, reading.column
    as_saved: dict[str, Any] = {"values": saved.values} if saved.values else {}
    if saved.missing:
        as_saved["missing"] = [*reading.mapping.missing, *saved.missing]
    if feature.kind == "numeric":
        own: dict[str, Any] = {"scale": 1}
        as_saved |= _unit_setting(saved)
    else:
        meanings = feature.levels or (0, 1)
        seen = np.flatnonzero(~np.isnan(fresh.values))
        cells = {str(each): each for each in meanings} | {
            column.text(entry): meanings[int(fresh.values[entry])] for entry in seen
        }
        own = {"values": {word(cell): meaning for cell, meaning in cells.items()}}
        as_saved = own | as_saved
    return reading.unclear(
        f"the model's cohort had this feature under {quoted(saved.column)} "
        f"({saved.summary(feature.unit)}), and nothing says whether this column is written in that way.",
        reading.advice.option("If it is written as the cohort's was", **as_saved),
        reading.advice.option("If it is in the model's own terms", **own),
    )
