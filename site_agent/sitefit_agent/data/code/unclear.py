"""Refuses a column that has too many unreadable cells, with a message that says how to map them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.data.code.analytes import find_analyte
from sitefit_agent.data.code.codes import Codebook, discarding, distinct, examples
from sitefit_agent.data.code.plausibility import SMALLEST_TELLING_SAMPLE, TOLERATED_PER_CENT, among, convert
from sitefit_agent.data.code.unit_check import is_percent
from sitefit_agent.data.cohort import Tally
from sitefit_agent.data.dataset import ColumnMapping, Dataset
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.read.cells import word
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.numbers import Numbers
from sitefit_agent.data.read.table import SourceTable
from sitefit_agent.data.read.units import FRACTION, Conversion

# No measurement is larger, and sums of squares of larger numbers overflow in single precision.
LARGEST = 1e15


def _none() -> Flags:
    return np.zeros(1, bool)


@dataclass(frozen=True)
class Coded:
    """The coded value of each of a column's entries, and those made missing as unreadable or impossible."""

    feature: Feature
    column: Column
    values: Floats
    tally: Tally
    unreadable: Flags = field(default_factory=_none)
    impossible: Flags = field(default_factory=_none)


@dataclass(frozen=True)
class FeatureColumn:
    """A column that is meant for `feature`. `counts` has the rows in use that hold each entry."""

    table: SourceTable
    dataset: Dataset
    column: Column
    feature: Feature
    counts: Indices

    @cached_property
    def mapping(self) -> ColumnMapping:
        return self.dataset.column(self.feature.name)

    @property
    def where(self) -> str:
        return f'{self.table.source}, column "{self.column.name}" (feature {self.feature.name})'

    @property
    def advice(self) -> Suggestions:
        return Suggestions(self.dataset, "columns", self.feature.name)

    def check_share(self, coded: Coded, numbers: Numbers, codebook: Codebook) -> None:
        if not coded.tally.unreadable and not coded.tally.impossible:
            return
        coding = coded.tally.coding
        raw, filled, nothing = numbers.values, ~numbers.missing, np.zeros_like(coded.unreadable)
        low, high = self.feature.possible or (-LARGEST, LARGEST)
        suspects = coded.impossible & among(raw, coding.stand_ins)
        text, impossible = nothing if coding.unreadable else coded.unreadable, coded.impossible & ~suspects
        if coding.impossible:
            values = convert(raw, Conversion(coding.factor, coding.offset))
            suspects, impossible = suspects & (values >= low) & (values <= high), nothing
        if not self.too_many(unclear := text | suspects | impossible, filled):
            return
        share, worst = self.share(unclear, filled), max((suspects, text, impossible), key=self.rows)
        if worst is suspects:
            codes = np.unique(raw[worst & (self.counts > 0)]).tolist()
            raise self.unclear(
                f"{share} hold {', '.join(map(word, codes))}, which looks like a stand-in for a "
                "missing value.",
                self.advice.option("If it is one", missing=[*self.mapping.missing, *codes]),
                self.advice.option("If it was measured", real=[*self.mapping.real, *codes]),
            )
        # A yes or no that has only a coefficient may be written in codes of the site's own.
        measured = numbers.units or (raw[filled] % 1 > 0).any()
        coded_answers = self.could_be_binary() and not measured and len(self.distinct(filled)) <= 3
        if worst is text and not coding.unit and not self.mapping.scale and text[~numbers.bare].any():
            units = [*numbers.units, *([FRACTION] if any(map(is_percent, numbers.units)) else [])]
            raise self.unclear(
                f"{share} are not in the column's one unit, such as {self.examples(text)}.",
                *(
                    self.advice.option(f"If the model and any bare numbers are in {u}", unit=u)
                    for u in units[:4]
                ),
            )
        if worst is text:
            raise self.unclear(
                f"{share} are not numbers, such as {self.examples(text)}. A cell that stands for a number "
                "can be given one in values.",
                codebook.options() if coded_answers else "",
                self.discarding("If they mean no value", text),
                self.advice.option("To discard every cell that is not a number", unreadable="missing"),
            )
        raise self.unclear(
            f"{share} are impossible, such as {self.examples(impossible)}: the model allows {low:g} to "
            f"{high:g}{' ' + self.feature.unit if self.feature.unit else ''}. Check the column and its unit.",
            codebook.options() if coded_answers else "",
            self.discarding("If they mean no value", impossible),
            self.advice.option("To discard every impossible value", impossible="missing"),
        )

    def could_be_binary(self) -> bool:
        """An equation may give a yes-or-no term nothing but a coefficient."""
        limits = {self.feature.range, self.feature.possible}
        return limits <= {None, (0, 1)} and not self.feature.unit and not find_analyte(self.feature.name)

    def check_codes(self, codebook: Codebook) -> None:
        values, unknown, discards = codebook.values, codebook.unknown, self.mapping.unreadable
        if codebook.table and self.rows(omitted := codebook.left_to_default if discards else unknown):
            raise self.omitted(codebook, omitted)
        # However rare the 2s, beside them and no 0 a 1 may well mean no.
        shifted = (
            self.feature.kind == "binary" and not self.rows(values == 0) and "2" in self.distinct(unknown)
        )
        filled = unknown | ~np.isnan(values)
        if shifted or (not discards and self.too_many(unknown, filled)):
            raise self.unclear(
                f"{self.share(unknown, filled)} hold {self.examples(unknown)}, but the model knows only "
                f"{codebook.choices}. Say what each code means, in values.",
                codebook.options(),
                self.discarding("If they mean no value", unknown),
            )

    def check_blanks(self, codebook: Codebook) -> None:
        """A box that is ticked or left blank would have its blanks imputed as yes, the only answer seen."""
        values, blank = codebook.values, self.column.blank
        if (
            self.feature.kind == "binary"
            and self.rows(values == 1)
            and not self.rows(values == 0)
            and self.rows(blank) >= SMALLEST_TELLING_SAMPLE
            and "" not in {*map(word, (*codebook.table, *codebook.missing))}
        ):
            ticks = dict.fromkeys(self.distinct(values == 1), 1)
            raise self.unclear(
                f"every filled cell means yes, and {self.rows(blank):,} are blank.",
                self.advice.option("If a blank was left for no", values={**codebook.table, **ticks, "": 0}),
                self.advice.option("If a blank means not known", missing=[*self.mapping.missing, ""]),
            )

    def omitted(self, codebook: Codebook, omitted: Flags) -> BadInput:
        return self.unclear(
            f"values does not say what {self.examples(omitted)} means. It must name every code.",
            codebook.options(),
            self.discarding("If that means no value", omitted),
        )

    def omitted_numbers(self, codebook: Codebook, omitted: Flags) -> BadInput:
        themselves = {cell: as_float(word(cell)) for cell in sorted(self.distinct(omitted))}
        answers = all(meaning in (0, 1) for meaning in self.mapping.values.values()) and len(themselves) == 1
        return self.unclear(
            f"values does not say what {self.examples(omitted)} means. It must name every code.",
            codebook.options() if answers else "",
            self.advice.option("If each stands for itself", values=self.mapping.values | themselves),
        )

    def discarding(self, condition: str, entries: Flags) -> str:
        return discarding(self.advice, condition, self.mapping.missing, self.distinct(entries))

    def distinct(self, entries: Flags) -> list[str]:
        return distinct(self.column, entries, self.counts)

    def examples(self, entries: Flags) -> str:
        return examples(self.column, entries, self.counts)

    def rows(self, entries: Flags) -> int:
        return int(self.counts[entries].sum())

    def too_many(self, unclear: Flags, filled: Flags) -> bool:
        return 100 * self.rows(unclear) > TOLERATED_PER_CENT * self.rows(filled)

    def share(self, unclear: Flags, filled: Flags) -> str:
        part, whole = self.rows(unclear), self.rows(filled)
        return f"{part:,} of {whole:,} filled cells ({part / whole:.1%})"

    def unclear(self, fault: str, *options: str, code: Code = Code.UNCLEAR_VALUES) -> BadInput:
        return BadInput(f"{self.where}: {fault}{''.join(options)}", code=code, feature=self.feature.name)


def as_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
