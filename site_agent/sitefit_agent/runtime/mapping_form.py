"""A mapping as the boxes of a form, and the edits that a person makes by changing them."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from sitefit.domain.feature import Feature, match_key
from sitefit.domain.horizon import TimeUnit
from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.protocol.plan import PinnedPlan
from sitefit.wording import count_of, items, unquoted
from sitefit_agent.data.code.codes import MOST_LISTED, Codebook, as_setting, code_order
from sitefit_agent.data.code.outcomes import outcome_codebook
from sitefit_agent.data.dataset import Cell, ColumnMapping, OutcomeMapping
from sitefit_agent.data.read.cells import MISSING, word
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.runtime.inspection import Box
from sitefit_agent.store.mappings import Sections

Settings = dict[str, Any]

# What is said of one column's cells is not carried over to another.
_OF_A_COLUMN = ("values", "missing", "unit", "scale", "real", "unreadable", "impossible", "impute")
_OF_ANOTHER_ORIGIN = ("from", "codes", "take", "window", "competing_codes", "constant", "age_at")
# The options of a choice are JSON, so that no heading or level can be taken for these.
_IMPUTE, _OTHER_ORIGIN, _NO_VALUE = "impute", "other", "null"
_IF_UNCLEAR = {"": "Stop, if there are many", "missing": "Count them as missing"}


@dataclass(frozen=True)
class Subject:
    """An input, or with no `feature` an outcome."""

    name: str
    feature: Feature | None = None

    @property
    def kind(self) -> str:
        return "columns" if self.feature else "outcomes"

    @property
    def key(self) -> str:
        return f"{self.kind}.{self.name}"

    def box(self, *parts: str) -> str:
        return "box-" + digest_of(json.dumps([self.key, *parts]).encode())[:12]


def subjects_of(pinned: PinnedPlan, features: Sequence[Feature]) -> list[Subject]:
    """A study's outcomes, its models' inputs and what its subgroups are made from, each once."""
    groupings = [
        Feature.model_construct(name=name, kind="categorical", levels=tuple(grouping.levels))
        if grouping.levels
        else Feature(name=name)
        for name, grouping in pinned.plan.subgroups.items()
    ]
    inputs: dict[str, Subject] = {}
    for each in (*features, *groupings):
        inputs.setdefault(match_key(each.name), Subject(each.name, each))
    return [*map(Subject, (pinned.outcome, *pinned.plan.secondary_outcomes)), *inputs.values()]


@dataclass(frozen=True)
class _Control:
    """A box, and how its text becomes settings. A code's box is read with the others of its column."""

    box: Box
    read: Callable[[str], Settings] | None = None
    cell: str = ""


@dataclass(frozen=True)
class MappingForm:
    """The boxes show how `snapshot` reads each subject."""

    snapshot: Snapshot
    subjects: Sequence[Subject]
    pinned: PinnedPlan

    def boxes(self, subject: Subject) -> list[Box]:
        return [each.box for each in self._controls(subject)]

    def about(self, subject: Subject) -> str:
        if (feature := subject.feature) is None:
            said = "The outcome." if subject.name == self.pinned.outcome else "A further outcome."
        elif feature.kind == "numeric":
            span = ", developed on {:g} to {:g}".format(*feature.range) if feature.range else ""
            said = f"The study expects a number{f' in {feature.unit}' if feature.unit else ''}{span}."
        else:
            said = f"The study expects {' or '.join(feature.levels or ('yes', 'no'))}."
        label = f"{feature.label}. " if feature and feature.label else ""
        rule = self._mapping(subject).definition
        return f"{label}{said} Its rule: {rule.rstrip('.')}." if rule else label + said

    def lacks_column(self, subject: Subject) -> bool:
        return not self._other_origin(subject) and self._heading(subject) is None

    def read(self, typed: Mapping[str, str]) -> tuple[Sections, dict[str, str]]:
        """The edits that the changed boxes make, and what is wrong with any, by its id."""
        edits: Sections = {}
        errors: dict[str, str] = {}
        for subject in self.subjects if typed else ():
            controls, settings = list(self._controls(subject)), Settings()
            codes = {each.cell: typed.get(each.box.id, each.box.value) for each in controls if not each.read}
            for each in (each for each in controls if each.box.id in typed):
                text = typed[each.box.id].strip()
                try:
                    if each.box.options and text not in each.box.options:
                        raise BadInput("That is no longer one of the choices. Choose again.")
                    if each.read:
                        settings |= each.read(text)
                    elif "column" not in settings:
                        settings |= self._table(subject, codes)
                except BadInput as fault:
                    errors[each.box.id] = str(fault)
            edits[subject.key] = {name: value or None for name, value in settings.items()}
        return edits, errors

    def _mapping(self, subject: Subject) -> ColumnMapping | OutcomeMapping:
        written = self.snapshot.written
        return written.column(subject.name) if subject.feature else written.outcome(subject.name)

    def _other_origin(self, subject: Subject) -> str:
        mapping = self._mapping(subject)
        if mapping.from_:
            return f"From the events of {mapping.from_}"
        if isinstance(mapping, ColumnMapping) and mapping.constant is not None:
            return f"{mapping.constant} for every patient"
        if isinstance(mapping, ColumnMapping) and mapping.age_at:
            return f"The age on the date in {mapping.age_at}"
        return ""

    def _heading(self, subject: Subject) -> str | None:
        return self._matched(self._mapping(subject).column or subject.name)

    def _matched(self, name: str) -> str | None:
        found = [each.name for each in self.snapshot.table.matching(name)]
        return name if name in found else found[0] if len(found) == 1 else None

    def _controls(self, subject: Subject) -> Iterator[_Control]:
        mapping = self._mapping(subject)
        yield self._column(subject)
        if (origin := self._other_origin(subject)) and not mapping.from_:
            return
        if isinstance(mapping, OutcomeMapping) and self.pinned.horizon and not (origin or mapping.end_date):
            yield from self._times(subject, mapping)
        if subject.feature and subject.feature.kind == "numeric" and isinstance(mapping, ColumnMapping):
            yield from self._numbers(subject, subject.feature, mapping)
        else:
            with suppress(BadInput):  # the findings say why its cells cannot be listed
                yield from self._codes(subject)

    def _headings(self) -> dict[str, str]:
        own = (name for name in self.snapshot.table.names if not self.snapshot.drawn(name))
        return {"": "Not chosen"} | {json.dumps(name): name for name in own}

    def _column(self, subject: Subject) -> _Control:
        heading, options = self._heading(subject), self._headings()
        # A column of the input's own name would be read in any case.
        if subject.feature and json.dumps(self._matched(subject.name)) not in options:
            options[_IMPUTE] = "Not recorded here: impute it"
        is_imputed = getattr(self._mapping(subject), "impute", False)
        value = json.dumps(heading) if heading else _IMPUTE if is_imputed else ""
        if origin := self._other_origin(subject):
            options[value := _OTHER_ORIGIN] = origin

        def read(text: str) -> Settings:
            if text == _OTHER_ORIGIN:
                return {}
            chosen = {"impute": True} if text == _IMPUTE else {"column": text and json.loads(text)}
            return dict.fromkeys(("column", *_OF_A_COLUMN, *_OF_ANOTHER_ORIGIN)) | chosen

        return _Control(Box(id=subject.box("column"), label="Column", value=value, options=options), read)

    def _times(self, subject: Subject, mapping: OutcomeMapping) -> Iterator[_Control]:
        heading = self._matched(mapping.time) if mapping.time else None
        yield _Control(
            Box(
                id=subject.box("time"),
                label="Column of follow-up times",
                value=json.dumps(heading) if heading else "",
                options=self._headings(),
            ),
            lambda text: {"time": text and json.loads(text), "time_unit": None},
        )
        if heading:
            units = {"": "Not stated"} | {unit: unit for unit in get_args(TimeUnit)}
            yield _setting(subject, "time_unit", "Unit of those times", mapping.time_unit, options=units)

    def _numbers(self, subject: Subject, feature: Feature, mapping: ColumnMapping) -> Iterator[_Control]:
        units = [feature.unit] if feature.unit else []
        with suppress(BadInput):
            units = list(self.snapshot.coder(feature).unit_check.choices) or units
        hint = f"Such as {', '.join(units)}." if units else ""
        yield _setting(subject, "unit", "Unit of that column", mapping.unit, hint=hint, suggestions=units)
        missing = ", ".join(map(_typed, mapping.missing))
        codes = ", ".join(f"{_typed(cell)} = {number}" for cell, number in mapping.values.items())
        more = (
            ("missing", "Values that mean missing", missing, _cells, "With commas between, as in: 999, -1"),
            (
                "values",
                "Codes that stand for numbers",
                codes,
                _numbers_by_cell,
                "As in: trace = 0.5, nil = 0",
            ),
            ("scale", "Factor", mapping.scale, _factor, "Multiplies each value, in place of a unit."),
        )
        for name, label, value, parse, hint in more:
            yield _setting(subject, name, label, value, parse, hint=hint, group="more")
        for name, label in (("unreadable", "Cells that are no number"), ("impossible", "Impossible values")):
            yield _setting(subject, name, label, getattr(mapping, name), options=_IF_UNCLEAR, group="more")

    def _codebook(self, subject: Subject) -> Codebook:
        if subject.feature:
            return self.snapshot.coder(subject.feature).codebook()
        column = self.snapshot.outcome_column(subject.name)
        return outcome_codebook(self.snapshot.dataset, column, subject.name)

    def _codes(self, subject: Subject) -> Iterator[_Control]:
        """A column with more kinds of cell than codes could have is the wrong one, and none is listed."""
        book, mapping = self._codebook(subject), self._mapping(subject)
        rows: Counter[str] = Counter()
        first: dict[str, int] = {}
        for entry in np.flatnonzero(book.counts).tolist():
            first.setdefault(key := word(book.column.text(entry)), entry)
            rows[key] += int(book.counts[entry])
            if len(first) > MOST_LISTED + len(book.levels):
                return
        meanings: dict[Cell, str] = {level: level for level in book.levels} or {0: "No", 1: "Yes"}
        competing = set()
        if isinstance(mapping, OutcomeMapping):
            meanings = {0: "No event", 1: "The event"}
            if mapping.is_timed:
                meanings |= {0: "Censored", "competing": "A competing event"}
                competing = set(map(word, mapping.competing))
        # Beside a 2 that has no meaning yet, a 1 may well not have its usual one.
        is_in_doubt = not book.table and any(key.isdigit() and book.unknown[at] for key, at in first.items())
        options = {json.dumps(meaning): label for meaning, label in meanings.items()}
        for key, entry in sorted(first.items(), key=lambda each: code_order(each[0])):
            cell, index = book.column.text(entry), book.values[entry]
            if key in competing:
                value = json.dumps("competing")
            elif key.isdigit() and is_in_doubt:
                value = ""
            else:
                value = (
                    "" if book.unknown[entry] else _NO_VALUE if np.isnan(index) else list(options)[int(index)]
                )
            box = Box(
                id=subject.box("code", book.column.name, key),
                label=f"{f'“{cell}”' if cell else 'Blank'} ({count_of(rows[key], 'row')})",
                value=value,
                options={"": "Not stated", **options, _NO_VALUE: "Missing"},
                group="codes",
            )
            yield _Control(box, cell=cell)

    def _table(self, subject: Subject, chosen: Mapping[str, str]) -> Settings:
        """Every code is named, as a table must. What is said of cells that this extract lacks stays."""
        mapping, shown = self._mapping(subject), set(map(word, chosen))
        values = {cell: meaning for cell, meaning in mapping.values.items() if word(cell) not in shown}
        values |= {cell: json.loads(text) for cell, text in chosen.items() if text not in ("", _NO_VALUE)}
        missing = [cell for cell in mapping.missing if word(cell) not in shown]
        unsaid = MISSING - {"-", *map(word, mapping.missing)}
        missing += [
            as_setting(cell)
            for cell, text in chosen.items()
            if text == _NO_VALUE and word(cell) not in unsaid
        ]
        return {"values": values, "missing": missing}


def _setting(
    subject: Subject, name: str, label: str, value: object, parse: Callable[[str], Any] = str, **drawn: Any
) -> _Control:
    box = Box(id=subject.box(name), label=label, value=str(value or ""), **drawn)
    return _Control(box, lambda text: {name: text and parse(text)})


def _typed(cell: Cell) -> str:
    return '"{}"'.format(cell.replace('"', '""')) if isinstance(cell, str) and "," in cell else str(cell)


def _cells(text: str) -> list[Cell]:
    return list(map(as_setting, items(text)))


def _number(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise BadInput(f"“{text.strip()}” is not a number. Write it in digits, with a point for any decimals.")


def _factor(text: str) -> float:
    if (factor := _number(text)) <= 0:
        raise BadInput("Give a number above 0.")
    return factor


def _numbers_by_cell(text: str) -> dict[str, float]:
    pairs = [each.rpartition("=") for each in items(text)]
    if not all(sign for _, sign, _ in pairs):
        raise BadInput("Give each code, then =, then its number, with commas between the codes.")
    return {unquoted(cell): _number(number) for cell, _, number in pairs}
