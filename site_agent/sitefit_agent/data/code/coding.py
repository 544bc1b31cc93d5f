"""Turns one column into a feature's coded values, or says what the site must settle first.

`ColumnCoder.code` judges a whole column and settles a `Coding`. `apply` reads cells under one and judges
nothing, so a patient is read alone as in the cohort.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sitefit.models.coding import Coding
from sitefit_agent.data.arrays import Flags, Floats, compact, emptied
from sitefit_agent.data.code.analytes import find_analyte, measured_analyte
from sitefit_agent.data.code.codes import Codebook, vocabulary
from sitefit_agent.data.code.plausibility import ValueCounts, among, convert, stand_ins
from sitefit_agent.data.code.unclear import LARGEST, Coded, FeatureColumn, as_float
from sitefit_agent.data.code.unit_check import UnitCheck, is_percent, way_between
from sitefit_agent.data.cohort import Tally
from sitefit_agent.data.dataset import Cell
from sitefit_agent.data.read.cells import ANSWERS, word
from sitefit_agent.data.read.numbers import Numbers, read_numbers
from sitefit_agent.data.read.units import FRACTION, PERCENT, Conversion, basis_of

_DIGITS = tuple(map(float, range(10)))


@dataclass(frozen=True)
class ColumnCoder(FeatureColumn):
    """Codes one column as `feature`."""

    def code(self) -> Coded:
        """Settle the column's meaning and apply it. A column that is unclear is refused."""
        if self.feature.kind != "numeric":
            self.check_codes(codebook := self.codebook())
            self.check_blanks(codebook)
            return self._categorical(codebook, self.stated)
        coded = self._numeric(self.parsed, self._settled_numbers())
        self.check_share(coded, self.parsed, self.codebook())
        return coded

    def apply(self, coding: Coding) -> Coded:
        """Read the cells as `coding` says, whatever the mapping and the other cells are."""
        if self.feature.kind != "numeric":
            return self._categorical(self.codebook(coding), coding)
        return self._numeric(self.numbers(coding), coding)

    def code_under(self, coding: Coding) -> Coded:
        """Apply `coding`. Cells that it cannot read are refused as a cohort's are, with the same advice."""
        coded = self.apply(coding)
        if coded.tally.unreadable and self.feature.kind != "numeric":
            self.check_codes(self.codebook(coding))
        elif coded.tally.unreadable:
            if (omitted := self._omitted_digits(self.parsed, coding)).any():
                raise self.omitted_numbers(self.codebook(), omitted)
            text_alone = replace(coded, impossible=np.zeros_like(coded.impossible))
            self.check_share(text_alone, self.parsed, self.codebook())
        return coded

    def levels(self) -> Floats:
        """Each entry's level, or NaN if it names none."""
        codebook = self.codebook()
        if codebook.left_to_default.any():
            raise self.omitted(codebook, codebook.left_to_default)
        return codebook.values

    def figures(self, within: tuple[float, float]) -> Coded:
        """Computed figures, such as risks, by entry. Empty cells are NaN; any other doubt is refused."""
        reading = (
            replace(self, feature=self.feature.model_copy(update={"unit": FRACTION}))
            if within == (0, 1)
            else self
        )
        coding = reading._settled_numbers().model_copy(update={"stand_ins": ()})
        coded = reading._numeric(reading.parsed, coding)
        outside = coded.impossible | (coded.values < within[0]) | (coded.values > within[1])
        text = coded.unreadable | (reading.parsed.bounded & ~np.isnan(coded.values))
        for faulty, fault in (
            (text, "are not numbers"),
            (outside, "lie outside {:g} to {:g}".format(*within)),
        ):
            if faulty.any():
                hundredths = (
                    faulty is outside and not self.mapping.scale and (coded.values[outside] > 1).all()
                )
                raise self.unclear(
                    f"{self.rows(faulty):,} cells {fault}, such as {self.examples(faulty)}. Correct them.",
                    self.discarding("If they mean no value", faulty),
                    self.advice.option("If the column holds percentages", unit=PERCENT) if hundredths else "",
                )
        return coded

    def codebook(self, coding: Coding | None = None) -> Codebook:
        coding, feature = coding or self.stated, self.feature
        return Codebook(
            self.column,
            self.counts,
            vocabulary(feature),
            coding.values,
            coding.missing,
            feature.levels,
            self.advice,
        )

    @cached_property
    def parsed(self) -> Numbers:
        """Each entry's number under the mapping, before any conversion."""
        return self.numbers(self.stated)

    @cached_property
    def unit_check(self) -> UnitCheck:
        values, units = self.parsed.values, self.parsed.units
        in_cells = None
        if units and not self.counts[self.parsed.bare & (values > 0)].any():
            in_cells = max(sorted(units), key=lambda unit: self.counts[units[unit]].sum())
        return UnitCheck(self.feature, self.mapping, self.column.heading, self.where, self.advice, in_cells)

    @cached_property
    def sample(self) -> ValueCounts:
        """The numbers whose unit is in question: those that stand alone, unless every cell has a unit."""
        numbers, check = self.parsed, self.unit_check
        if check.in_cells:
            return ValueCounts.of(self._in_one_unit(numbers, check.unit), self.counts)
        return ValueCounts.of(
            emptied(numbers.values, ~numbers.bare) if numbers.units else numbers.values, self.counts
        )

    @cached_property
    def stand_ins(self) -> list[float]:
        return stand_ins(
            self.sample, self.feature, self.mapping, self.unit_check.declared or self.feature.unit
        )

    @cached_property
    def stated(self) -> Coding:
        """What the mapping says, before the cells are looked at."""
        return Coding(
            column=self.column.name,
            labels=dict(self.column.labels),
            decimal=self.dataset.decimal,
            missing=(*self.dataset.missing, *self.mapping.missing),
            date_order=self.dataset.date_order if self.mapping.age_at else None,
            **self.mapping.model_dump(
                include={"values", "unreadable", "impossible", "impute", "age_at", "constant"}
            ),
        )

    def _settled_numbers(self) -> Coding:
        if (omitted := self._omitted_digits(self.parsed, self.stated)).any():
            raise self.omitted_numbers(self.codebook(), omitted)
        check = self.unit_check
        way = check.conversion(self.sample.without(self.stand_ins))
        return self.stated.model_copy(
            update={
                "decimal": self.parsed.decimal,
                "stand_ins": tuple(self.stand_ins),
                "unit": check.unit,
                "unit_in_cells": bool(check.in_cells and not self.mapping.unit),
                "factor": way.factor,
                "offset": way.offset,
            }
        )

    def _written(self, decimal: str | None) -> Numbers:
        return read_numbers(self.table, self.column, decimal, self.feature.name, self.dataset)

    def numbers(self, coding: Coding) -> Numbers:
        read = self._written(coding.decimal)
        meanings: dict[str, Cell] = dict.fromkeys(map(word, coding.missing), np.nan)
        meanings |= {word(cell): meaning for cell, meaning in coding.values.items()}
        if not meanings:
            return read
        values, listed = read.values.copy(), np.zeros(len(read.values), bool)
        worded = np.flatnonzero((np.isnan(values) | read.bounded | ~read.bare) & ~self.column.blank)
        words = np.array([word(self.column.text(entry)) for entry in worded], dtype=object)
        for cell, meaning in meanings.items():
            found = (read.values == as_float(cell)) & ~read.bounded
            found[worded[words == cell] if cell else self.column.blank] = True
            if isinstance(meaning, str) and np.isnan(as_float(meaning)):
                raise self.unclear(
                    f'the mapping reads "{cell}" as "{meaning}", which is no number. Correct it in values, '
                    f"{self.advice.place}."
                )
            values[found], listed[found] = float(meaning), True
        units = {unit: kept for unit, at in read.units.items() if len(kept := at[~listed[at]])}
        missing = np.where(listed, np.isnan(values), read.missing)
        values = values if listed.any() else read.values  # so that no copy is held
        return replace(read, values=values, missing=missing, units=units, listed=listed)

    def _in_one_unit(self, numbers: Numbers, unit: str | None) -> Floats:
        """The numbers in `unit`, with NaN for one whose own unit does not convert to it."""
        values = numbers.values.copy() if numbers.units else numbers.values
        # A bare mg/dL in a cell does not say whether it is of urea or of its nitrogen.
        analyte = (
            None if basis_of(self.feature.name) else measured_analyte(self.feature.name, self.feature.unit)
        )
        for own, entries in numbers.units.items():
            way = way_between(own, unit, analyte) if unit else None
            values[entries] = convert(values[entries], way) if way else np.nan
        return values

    def _omitted_digits(self, numbers: Numbers, coding: Coding) -> Flags:
        """Codes that a table of codes leaves out: beside `{ 2 = 1 }`, a 1 is no measurement."""
        recodes = any(as_float(word(cell)) in _DIGITS for cell in coding.values)
        if not recodes or self.feature.unit or find_analyte(self.feature.name) or numbers.listed is None:
            return np.zeros(len(numbers.values), bool)
        others = ~numbers.listed & ~np.isnan(numbers.values) & (self.counts > 0)
        digits = others & np.isin(numbers.values, _DIGITS)
        measured = self.too_many(others & ~digits, ~np.isnan(numbers.values))
        return np.zeros_like(digits) if measured else digits

    def _numeric(self, numbers: Numbers, coding: Coding) -> Coded:
        raw = emptied(self._in_one_unit(numbers, coding.unit), self._omitted_digits(numbers, coding))
        if coding.unit_in_cells and is_percent(coding.unit):
            # Where a cohort wrote 24%, a later 0.24 is as likely to be a spreadsheet's value for it.
            raw = emptied(raw, numbers.bare & (raw > 0) & (raw <= 1))
        text = np.isnan(raw) & ~numbers.missing
        if text.any() and self.could_be_binary():
            raw, text = self._with_answers(raw, text, coding)
        values = convert(raw, Conversion(coding.factor, coding.offset))
        low, high = self.feature.possible or (-LARGEST, LARGEST)
        impossible = (values < low) | (values > high) | among(raw, coding.stand_ins)
        values = emptied(values, impossible)
        low, high = self.feature.range or (-np.inf, np.inf)
        tally = Tally(
            self.feature.name,
            coding,
            missing=self.rows(np.isnan(values)),
            unreadable=self.rows(text),
            impossible=self.rows(impossible),
            bounded=self.rows(numbers.bounded & ~np.isnan(values)),
            beyond_range=self.rows((values < low) | (values > high)),
        )
        return Coded(self.feature, self.column, values, tally, compact(text), compact(impossible))

    def _with_answers(self, raw: Floats, text: Flags, coding: Coding) -> tuple[Floats, Flags]:
        answers = np.full(len(raw), np.nan)
        answers[text] = [ANSWERS.get(word(self.column.text(entry)), np.nan) for entry in np.flatnonzero(text)]
        if coding.values or not (answered := ~np.isnan(answers)).any():
            return raw, text
        if not np.isin(raw[~np.isnan(raw)], (0, 1)).all():
            raise self.unclear(
                f"it holds {self.examples(answered)} among measurements. Give them numbers in values.",
                self.discarding("If they mean no value", answered),
            )
        return np.where(answered, answers, raw), text & ~answered

    def _categorical(self, codebook: Codebook, coding: Coding) -> Coded:
        values, unknown = codebook.values, codebook.unknown
        missing, unreadable = self.rows(np.isnan(values)), self.rows(unknown)
        tally = Tally(self.feature.name, coding, missing=missing, unreadable=unreadable)
        return Coded(self.feature, self.column, values, tally, unknown, np.zeros_like(unknown))
