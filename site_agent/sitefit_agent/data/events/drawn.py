"""One column that is drawn from events.

Its events' values are coded as a flat file's cells are, and only then is one taken for each row. So units,
stand-ins and impossible values are settled before they can be the lowest, or hide in a mean.
"""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.domain.window import EventRule, Take, split_code
from sitefit.errors import BadInput
from sitefit_agent.data.arrays import Flags, Floats, Indices, emptied, strings
from sitefit_agent.data.code.codes import Codebook
from sitefit_agent.data.code.coding import ColumnCoder
from sitefit_agent.data.code.plausibility import ValueCounts, beyond_life, stand_ins
from sitefit_agent.data.code.unclear import Coded
from sitefit_agent.data.dataset import ColumnMapping, Dataset, OutcomeMapping
from sitefit_agent.data.events.moments import LATEST, Seconds
from sitefit_agent.data.events.stream import Stream, Windows
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.cells import MISSING, TRUTH, read_number, read_quantity, word
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.numbers import Numbers
from sitefit_agent.data.read.table import SourceTable

# UCUM's ways of writing that a number has no unit, such as {score}.
_NO_UNIT = re.compile(r"1?(\{[^}]*\})?")
# Times are whole seconds, so a window that ends after one of them holds only the prediction's own.
_THE_MOMENT_ITSELF = 1
# A 1 or a 0 may be an amount, and a T or an F a code.
_YES_OR_NO = {cell: truth for cell, truth in TRUTH.items() if cell not in ("1", "0", "t", "f")}
_LONGEST_TABLE = 30


@dataclass(frozen=True)
class EventCoder(ColumnCoder):
    """Codes events' values. `units` has the entries that were recorded in each unit."""

    units: dict[str, Indices] = field(default_factory=dict)

    @property
    def where(self) -> str:
        return f"{self.table.source}, feature {self.feature.name}"

    def _written(self, decimal: str | None) -> Numbers:
        read = super()._written(decimal)
        units, is_open = dict(read.units), read.bare & ~np.isnan(read.values)
        for unit, entries in self.units.items():
            if len(entries := entries[is_open[entries]]):
                units[unit] = np.concatenate([units.get(unit, entries[:0]), entries])
        return replace(read, units=units)

    def check_share(self, coded: Coded, numbers: Numbers, codebook: Codebook) -> None:
        coding, foreign = coded.tally.coding, coded.unreadable & ~numbers.bare
        if coding.unit and not coding.unreadable and self.too_many(foreign, ~numbers.missing):
            units = [quoted(unit) for unit, entries in numbers.units.items() if foreign[entries].any()]
            raise self.unclear(
                f"{self.share(foreign, ~numbers.missing)} are in {' or '.join(units[:4])}, with no known "
                f'conversion to "{coding.unit}". Check that each code is the right one.',
                self.advice.option("To discard those events", unreadable="missing"),
                code=Code.UNIT_MISMATCH,
            )
        super().check_share(coded, numbers, codebook)


@dataclass(frozen=True, eq=False)
class Drawn:
    """A mapped column's events, and each row's window. A row that is not `known` has no value of any kind.

    An outcome with `parts` has its events divided among them, since some count only from a later start.
    """

    name: str
    mapping: ColumnMapping | OutcomeMapping
    dataset: Dataset
    origin: SourceTable
    stream: Stream
    windows: Windows
    known: Flags
    parts: tuple["Drawn", ...] = ()

    @property
    def rule(self) -> Take:
        return self.mapping.take or "any"

    @property
    def takes_values(self) -> bool:
        return self.rule not in ("count", "any")

    @property
    def advice(self) -> Suggestions:
        kind = "outcomes" if isinstance(self.mapping, OutcomeMapping) else "columns"
        return Suggestions(self.dataset, kind, self.name)

    @property
    def standard_rule(self) -> EventRule:
        """What a model developed on this column says of it. A site's own codes mean nothing elsewhere."""
        codes = tuple(code for code in self.mapping.codes if split_code(code)[0])
        return EventRule(codes=codes, take=self.rule, window=self.mapping.window)

    def check(self, feature: Feature) -> None:
        """Refuse what would let a model see the future, or hand it something that it cannot take."""
        assert self.mapping.span and self.mapping.window
        if self.mapping.span[1] > max(feature.span[1] if feature.span else 0, _THE_MOMENT_ITSELF):
            said = f"ends at {feature.window[1]}" if feature.window else "does not say that it may"
            when = "To follow the model" if feature.window else "To use the day before the prediction"
            fault = (
                f"The window of feature {feature.name} ends {self.mapping.window[1]} after the prediction, "
                f"so the model would see the future: its own definition {said}. If the prediction is truly "
                "made that late, make date that moment, or ask the model's author to give the feature this "
                f"window.{self.advice.option(when, window=feature.window or ('-24h', '0h'))}"
            )
        elif self.rule in ("mean", "count") and feature.kind != "numeric":
            fault = f"Feature {feature.name} is {feature.kind}, so it cannot be a {self.rule}."
            fault += self.advice.option("For its latest value", take="last")
            fault += self.advice.option("For whether there was an event", take="any")
        else:
            return
        raise BadInput(fault, code=Code.UNCLEAR_VALUES, feature=feature.name)

    def departure(self, feature: Feature) -> str:
        """A warning if the site's rule is not the model's."""
        if (feature.take or self.rule, feature.span or self.mapping.span) == (self.rule, self.mapping.span):
            return ""
        here, there = (
            EventRule(take=each.take, window=each.window).definition for each in (self.mapping, feature)
        )
        return f"{feature.name} is not drawn as the model defines it. Here: {here}. The model: {there}."

    def coder(self, dataset: Dataset, feature: Feature, rows: Indices | None = None) -> EventCoder:
        """For the events in the windows of `rows`."""
        if rows is None or len(rows) == len(self.known):
            counts = self._counts
        else:
            counts = self.stream.counts(Windows(self.windows.starts[rows], self.windows.ends[rows]))
        column, units = replace(self.stream.values, name=self.name), self.stream.units
        recorded: dict[str, Indices] = {
            unit: np.flatnonzero(units.at(np.array(units.texts.to_pylist(), object) == unit))
            for unit in set(units.texts.to_pylist())
            if not _NO_UNIT.fullmatch(unit) and word(unit) not in ("na", "null", "-")
        }
        dataset = dataset.model_copy(update={"decimal": self.dataset.decimal})
        return EventCoder(replace(self.origin, columns=(column,)), dataset, column, feature, counts, recorded)

    def taken(self, coder: ColumnCoder, events: Coded, rows: Indices | slice = slice(None)) -> Coded:
        """One value for each row. What was unreadable, impossible or bounded is still counted in events."""
        values, tally = events.values, events.tally
        if self.rule in ("min", "max", "mean") and coder.feature.kind == "numeric":
            values = emptied(values, unlivable := _unlivable(coder, events))
            tally = replace(tally, impossible=tally.impossible + coder.rows(unlivable))
        taken = self.stream.take(self.rule, values, self.windows)
        low, high = coder.feature.range or (-np.inf, np.inf)
        beyond = int(((taken[rows] < low) | (taken[rows] > high)).sum())
        tally = replace(tally, missing=int(np.isnan(taken[rows]).sum()), beyond_range=beyond)
        return Coded(coder.feature, Column.of_numbers(self.name, taken), taken, tally)

    def without_model(self) -> tuple[Column, Coded | None]:
        """The column as a flat file would hold it: words as they are, and numbers in one unit."""
        if not self.takes_values:
            if self.rule == "count":
                counts = self.stream.count(self.counted(), self.windows).astype(float)
                return Column.of_numbers(self.name, emptied(counts, ~self.known)), None
            return Column.of_numbers(self.name, self.occurred(self.windows)), None
        coder = self.coder(self.dataset, Feature.model_construct(name=self.name))
        if self.rule != "mean" and (words := self._as_words(coder)):
            return words, None
        units = coder.parsed.units
        commonest = max(sorted(units), key=lambda unit: coder.counts[units[unit]].sum(), default=None)
        unit = coder.mapping.unit or commonest
        coder = replace(coder, feature=coder.feature.model_copy(update={"unit": unit}))
        if units and not coder.mapping.unit and not coder.unit_check.in_cells:
            # Events that state no unit are taken to be in the commonest, unless their values say otherwise.
            coder.unit_check.conversion(coder.sample.without(coder.stand_ins))
        # With no values to go by, only the stand-ins that the analyte cannot take are found.
        codes = stand_ins(ValueCounts.of(np.empty(0), np.empty(0, int)), coder.feature, coder.mapping, unit)
        settled = {"decimal": coder.parsed.decimal, "unit": unit, "stand_ins": tuple(codes)}
        coding = coder.stated.model_copy(update=settled)
        taken = self.taken(coder, coder.code_under(coding))
        return replace(taken.column, aliases=(f"{self.name} ({unit})",) if unit else ()), taken

    def counted(self) -> Flags:
        """The entries whose events count. Under `any`, a result that says no is not an event."""
        cells = [word(text) for text in self.stream.values.texts.to_pylist()]
        missing = set(map(word, (*self.dataset.missing, *self.mapping.missing)))
        present = np.array([cell not in missing for cell in cells], bool)
        if self.rule == "count" and not self.mapping.values:
            return present
        cells = ["" if cell in MISSING and cell != "-" else cell for cell in cells]
        stated = {word(cell): TRUTH.get(word(meaning)) for cell, meaning in self.mapping.values.items()}
        seen = {cell for cell, count in zip(cells, self._counts * present, strict=True) if count}
        self._check_results(seen, set(stated))
        meanings = _YES_OR_NO | stated
        return present & np.array([meanings.get(cell) != 0 for cell in cells], bool)

    def _check_results(self, seen: set[str], stated: set[str]) -> None:
        """A measurement is an event. A word may deny one, and so may a gap where others have an answer."""
        amounts = set(filter(_is_amount, seen))
        if any(map(_is_amount, stated)) or "0" in amounts <= {"0", "1"}:
            amounts = set()
        answers = seen - amounts - {"", "-"}
        if not answers or not (unnamed := sorted(seen - amounts - stated - _YES_OR_NO.keys())):
            return
        advice, shown = self.advice, unnamed[:_LONGEST_TABLE]
        counting = self.mapping.values | dict.fromkeys(shown, 1)
        sparing = self.mapping.values | {cell: int(cell == "1") for cell in shown}
        raise BadInput(
            f"{self.origin.source}: some events of {self.name} have the value "
            f"{' or '.join(map(quoted, unnamed[:4]))}, and nothing says whether those count. In values, give "
            "1 to each that does and 0 to each that does not."
            + advice.option("If they all count", values=counting)
            + advice.option("If only a 1 does" if "1" in shown else "If none does", values=sparing),
            code=Code.UNCLEAR_VALUES,
        )

    def occurred(self, windows: Windows) -> Floats:
        """1 or 0, or NaN where the patient's only event has no time, and so may be in the window."""
        found = self.earliest(windows)[0] < LATEST
        return emptied(found.astype(float), ~self.known | (self.has_undated & ~found))

    def earliest(self, windows: Windows) -> tuple[Seconds, Flags]:
        """The second of each window's first event, or LATEST, and whether only its day was known."""
        if not self.parts:
            return self.stream.earliest(self.counted(), windows)
        (one, one_is_a_day), (other, other_is_a_day) = (
            part.earliest(windows.not_before(part.windows.starts)) for part in self.parts
        )
        return np.minimum(one, other), np.where(one < other, one_is_a_day, other_is_a_day)

    @cached_property
    def has_undated(self) -> Flags:
        return np.isin(self.windows.patient, self.stream.undated)

    @cached_property
    def _counts(self) -> Indices:
        return self.stream.counts(self.windows)

    def _as_words(self, coder: ColumnCoder) -> Column | None:
        """The cells themselves, if they are mostly words or the mapping says what they mean."""
        plain = replace(coder, dataset=self.dataset.model_copy(update={"columns": {}})).parsed
        if not self.mapping.values and (
            self.rule in ("min", "max") or 2 * coder.rows(plain.text) <= coder.rows(~plain.missing)
        ):
            return None
        texts = coder.column.texts.to_pylist()
        meanings = {word(cell): meaning for cell, meaning in self.mapping.values.items()}
        missing = set(map(word, (*self.dataset.missing, *self.mapping.missing)))

        def place(entry: int) -> tuple[float, str]:
            meaning = meanings.get(word(texts[entry]), plain.values[entry])
            return (np.inf if isinstance(meaning, str) or np.isnan(meaning) else meaning), texts[entry]

        usable = (at for at, text in enumerate(texts) if not plain.missing[at] and word(text) not in missing)
        order, ranks = sorted(usable, key=place), np.full(len(texts), np.nan)
        ranks[order] = np.arange(len(order))
        chosen = np.nan_to_num(self.stream.take(self.rule, ranks, self.windows), nan=-1).astype(int)
        cells = [*(texts[entry] for entry in order), ""]
        return Column.encode(self.name, strings([cells[rank] for rank in chosen.tolist()]))


def _is_amount(cell: str) -> bool:
    return bool(read_number(cell) or read_quantity(cell))


def _unlivable(coder: ColumnCoder, events: Coded) -> Flags:
    """Where a model states no limits, those of life serve: one slip would otherwise decide the result."""
    feature, check = coder.feature, coder.unit_check
    if feature.possible or not check.analyte or coder.mapping.scale or (feature.range or (0, 0))[0] < 0:
        return np.zeros(len(events.values), bool)
    beyond = beyond_life(events.values, check.analyte, check.model_unit or events.tally.coding.unit)
    return beyond & ~np.isin(coder.parsed.values, coder.mapping.real)
