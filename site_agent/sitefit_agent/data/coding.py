"""Turns one column into a feature's coded values, or says what the site must settle first."""

import json
import re
from dataclasses import dataclass

import numpy as np

from sitefit.errors import BadInput
from sitefit.protocol.codes import Code
from sitefit.protocol.feature import Feature
from sitefit_agent.data.analytes import find_analyte
from sitefit_agent.data.arrays import Flags, Floats, Indices, emptied
from sitefit_agent.data.cells import ANSWERS, MISSING, SEX, TRUTH, word
from sitefit_agent.data.cohort import Tally
from sitefit_agent.data.column import Column
from sitefit_agent.data.dataset import Cell, ColumnMapping, Dataset, OutcomeMapping, section
from sitefit_agent.data.numbers import read_numbers
from sitefit_agent.data.plausibility import TOLERATED_PER_CENT, Sample, UnitCheck, convert, stand_ins
from sitefit_agent.data.table import Table

# No measurement is larger, and sums of squares of larger numbers overflow in single precision.
LARGEST = 1e15

_DEATH = re.compile(r"death|dead|died|mortality|expired|deceased", re.IGNORECASE)
# Under a name that takes no side, death is the event. Under "sepsis" these words mean a wrong column.
_STATUS = re.compile(
    r"status|outcome|discharge|disposition|vital|^(y|event|label|target|result)$", re.IGNORECASE
)
_SURVIVAL = re.compile(r"surviv|alive|living", re.IGNORECASE)
_VITAL_STATUS = dict.fromkeys(("dead", "died", "death", "deceased", "expired"), 1.0) | dict.fromkeys(
    ("alive", "survived", "living"), 0.0
)


@dataclass(frozen=True)
class Coded:
    """The coded value of each of a column's entries."""

    feature: Feature
    column: Column
    values: Floats
    tally: Tally


@dataclass(frozen=True)
class Reading:
    """One column, about to be read as `feature`. `counts` has the rows in use that hold each entry."""

    table: Table
    dataset: Dataset
    column: Column
    feature: Feature
    counts: Indices

    @property
    def mapping(self) -> ColumnMapping:
        return self.dataset.column(self.feature.name)

    @property
    def where(self) -> str:
        return f'{self.table.source}, column "{self.column.name}" (feature {self.feature.name})'

    def code(self) -> Coded:
        return self._numeric() if self.feature.kind == "numeric" else self._categorical()

    def levels(self) -> tuple[Floats, Flags]:
        """Each entry's level, and whether it names none."""
        return _look_up(self.column, vocabulary(self.feature), self.mapping, self.dataset)

    def numbers(self) -> tuple[Floats, Flags, Flags]:
        """Each entry's number under the mapping, whether it is other text, and whether it is a bound."""
        read = read_numbers(self.table, self.column, self.dataset.decimal, self.feature.name)
        values, text = read.values, np.isnan(read.values) & ~read.missing
        meanings: dict[str, Cell] = dict.fromkeys(_declared_missing(self.mapping, self.dataset), np.nan)
        meanings |= {word(cell): meaning for cell, meaning in self.mapping.values.items()}
        if not meanings:
            return values, text, read.bounded
        original, values, worded = (
            values,
            values.copy(),
            np.flatnonzero((np.isnan(values) | read.bounded) & ~self.column.blank),
        )
        words = np.array([word(self.column.text(entry)) for entry in worded], dtype=object)
        for cell, meaning in meanings.items():
            found = (original == _float(cell)) & ~read.bounded
            found[worded[words == cell] if cell else self.column.blank] = True
            if isinstance(meaning, str) and np.isnan(_float(meaning)):
                raise self._unclear(
                    f'the mapping reads "{cell}" as "{meaning}", which is no number. Correct values'
                )
            values[found], text[found] = float(meaning), False
        return values, text, read.bounded

    def _numeric(self) -> Coded:
        raw, text, bounded = self.numbers()
        if text.any() and self._could_be_binary():
            raw, text = self._with_answers(raw, text)
        sample = Sample.of(raw, self.counts)
        codes = stand_ins(sample, self.feature, self.mapping)
        check = UnitCheck(self.feature, self.mapping, self.column.name, self.where)
        values = convert(raw, check.conversion(sample.without(codes)))
        low, high = self.feature.possible or (-LARGEST, LARGEST)
        impossible, suspects = (values < low) | (values > high), np.isin(raw, codes)
        self._check_share(raw, text=text, suspects=suspects, impossible=impossible)
        values = emptied(values, impossible | suspects)
        low, high = self.feature.range or (-np.inf, np.inf)
        tally = Tally(
            self.feature.name,
            missing=self._rows(np.isnan(values)),
            unreadable=self._rows(text),
            impossible=self._rows(impossible | suspects),
            bounded=self._rows(bounded & ~np.isnan(values)),
            beyond_range=self._rows((values < low) | (values > high)),
        )
        return Coded(self.feature, self.column, values, tally)

    def _could_be_binary(self) -> bool:
        """An equation may give a yes-or-no term nothing but a coefficient."""
        limits = {self.feature.range, self.feature.possible}
        return limits <= {None, (0, 1)} and not self.feature.unit and not find_analyte(self.feature.name)

    def _with_answers(self, raw: Floats, text: Flags) -> tuple[Floats, Flags]:
        answers = np.full(len(raw), np.nan)
        answers[text] = [ANSWERS.get(word(self.column.text(entry)), np.nan) for entry in np.flatnonzero(text)]
        if not (answered := ~np.isnan(answers)).any():
            return raw, text
        if not np.isin(raw[~np.isnan(raw)], (0, 1)).all():
            seen = examples(self.column, answered, self.counts)
            raise self._unclear(
                f"it holds {seen} among measurements. Set missing = [{seen}], or give values,"
            )
        return np.where(answered, answers, raw), text & ~answered

    def _check_share(self, raw: Floats, *, text: Flags, suspects: Flags, impossible: Flags) -> None:
        filled = ~np.isnan(raw) | text
        if self.mapping.unreadable:
            text = np.zeros_like(text)
        if self.mapping.impossible:
            suspects, impossible = suspects & ~impossible, np.zeros_like(impossible)
        if not self._too_many(text | suspects | impossible, filled):
            return
        share = self._share(text | suspects | impossible, filled)
        worst = max((suspects, text, impossible), key=self._rows)
        seen = examples(self.column, worst, self.counts)
        if worst is suspects:
            codes = ", ".join(word(value) for value in np.unique(raw[worst & (self.counts > 0)]).tolist())
            raise self._unclear(
                f"{share} hold {codes}, which looks like a stand-in for a missing value. "
                f"Set missing = [{codes}] if it is, or real = [{codes}] if it was measured,"
            )
        if worst is text:
            raise self._unclear(
                f"{share} are not numbers, such as {seen}. Set missing = [{seen}], give them numbers with "
                'values = { "text" = 1.5 }, or set unreadable = "missing"'
            )
        low, high = self.feature.possible or (-LARGEST, LARGEST)
        raise self._unclear(
            f"{share} are impossible, such as {seen}: the model allows {low:g} to {high:g}"
            f"{' ' + self.feature.unit if self.feature.unit else ''}. Check the column and its unit; to "
            f'discard them, set missing = [{seen}] or impossible = "missing"'
        )

    def _categorical(self) -> Coded:
        values, unknown = self.levels()
        if self.mapping.unreadable is None and self._too_many(unknown, filled := unknown | ~np.isnan(values)):
            seen, levels = examples(self.column, unknown, self.counts), self.feature.levels or (1, 0)
            raise self._unclear(
                f"{self._share(unknown, filled)} hold {seen}, but the model knows only "
                f"{', '.join(map(str, levels))}. Say what each means, as in values = "
                f"{{ {examples(self.column, unknown, self.counts, 1)} = {json.dumps(levels[0])} }}, or set "
                f"missing = [{seen}],"
            )
        tally = Tally(self.feature.name, missing=self._rows(np.isnan(values)), unreadable=self._rows(unknown))
        return Coded(self.feature, self.column, values, tally)

    def _rows(self, entries: Flags) -> int:
        return int(self.counts[entries].sum())

    def _too_many(self, unclear: Flags, filled: Flags) -> bool:
        return 100 * self._rows(unclear) > TOLERATED_PER_CENT * self._rows(filled)

    def _share(self, unclear: Flags, filled: Flags) -> str:
        part, whole = self._rows(unclear), self._rows(filled)
        return f"{part:,} of {whole:,} filled cells ({part / whole:.1%})"

    def _unclear(self, fault_and_fix: str) -> BadInput:
        return BadInput(
            f"{self.where}: {fault_and_fix} under {section('columns', self.feature.name)}.",
            code=Code.UNCLEAR_VALUES,
            feature=self.feature.name,
        )


def vocabulary(feature: Feature) -> dict[str, float]:
    """Every word for each of a feature's levels."""
    if feature.kind == "binary":
        sex = SEX.get(word(feature.name).removeprefix("sex_").removeprefix("is_").removesuffix("_sex"))
        if sex:
            return TRUTH | {key: float(meaning == sex) for key, meaning in SEX.items()}
        # Under such a name F means female, and nothing says whether the model's 1 does.
        about_sex = re.search("sex|gender", feature.name, re.IGNORECASE)
        return {key: truth for key, truth in TRUTH.items() if not (about_sex and key in SEX)}
    own = {word(level): float(index) for index, level in enumerate(feature.levels)}
    for synonyms in (SEX, TRUTH):
        meant = {synonyms[level]: index for level, index in own.items() if level in synonyms}
        graded = synonyms is TRUTH and len(own) > 2 and not own.keys().isdisjoint("01")
        if len(meant) == 2 and not graded:
            return {key: meant[meaning] for key, meaning in synonyms.items()} | own
    return own


def code_outcome(table: Table, dataset: Dataset, column: Column, name: str) -> Floats:
    """1, 0 or NaN for each entry. No share of unclear outcomes is tolerated."""
    about_death = _DEATH.search(name) or (_STATUS.search(name) and not _SURVIVAL.search(name))
    known = TRUTH | (_VITAL_STATUS if about_death else {})
    values, unknown = _look_up(column, known, dataset.outcome(name), dataset)
    if unknown.any():
        raise BadInput(
            f'{table.source}, column "{column.name}" (outcome {name}) is not binary: '
            f"{column.counts[unknown].sum():,} rows hold {examples(column, unknown, column.counts)}. "
            "Check that it is the right column. Then say which values are events (1) and which are not (0), "
            f"as in values = {{ {_suggestion(column, unknown)} }}, and list any others as missing = [...], "
            f"under {section('outcomes', name)}.",
            code=Code.OUTCOME_NOT_BINARY,
        )
    return values


def _suggestion(column: Column, unknown: Flags) -> str:
    rarest_first = sorted(np.flatnonzero(unknown)[:2], key=lambda entry: column.counts[entry])
    return ", ".join(
        f"{_quoted(column.text(e))} = {event}" for e, event in zip(rarest_first, (1, 0), strict=False)
    )


def _look_up(
    column: Column, known: dict[str, float], mapping: ColumnMapping | OutcomeMapping, dataset: Dataset
) -> tuple[Floats, Flags]:
    meanings = (
        dict.fromkeys(MISSING, np.nan) | known | dict.fromkeys(_declared_missing(mapping, dataset), np.nan)
    )
    for cell, meaning in mapping.values.items():
        if word(meaning) not in known:
            raise BadInput(
                f'dataset.toml reads "{cell}" as "{meaning}" in column "{column.name}", but the model knows '
                "no such value. Correct it in values.",
                code=Code.UNCLEAR_VALUES,
            )
        meanings[word(cell)] = known[word(meaning)]
    values = np.array([meanings.get(word(text), np.inf) for text in column.texts.to_pylist()])
    unknown = np.isinf(values)
    return np.where(unknown, np.nan, values), unknown


def _declared_missing(mapping: ColumnMapping | OutcomeMapping, dataset: Dataset) -> list[str]:
    return [word(cell) for cell in (*dataset.missing, *mapping.missing)]


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def examples(column: Column, entries: Flags, counts: Indices, most: int = 4) -> str:
    """The commonest of some entries, quoted as TOML would have them."""
    found = np.flatnonzero(entries & (counts > 0))
    return ", ".join(_quoted(column.text(e)) for e in found[np.argsort(-counts[found], kind="stable")[:most]])


def _quoted(text: str) -> str:
    return json.dumps(text[:60], ensure_ascii=False)
