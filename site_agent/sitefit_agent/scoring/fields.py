"""The fields that a request may give for a patient, and the one heading under which each input is logged."""

import difflib
import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sitefit.domain.feature import Feature, match_key
from sitefit.errors import BadInput
from sitefit.models.coding import Coding
from sitefit.models.export.columns import Column
from sitefit_agent.data.code.analytes import measured_analyte
from sitefit_agent.data.code.codes import vocabulary
from sitefit_agent.data.dataset import Cell, Dataset
from sitefit_agent.data.read.advice import quoted
from sitefit_agent.data.read.cells import word
from sitefit_agent.scoring.patient_reader import Patient, snapshot_of
from sitefit_agent.scoring.scorer import Scorer

PATIENT_ID, DATE = "patient_id", "date"
MAX_TEXT = 200
_MOST_SPELLINGS = 4096
# Before this, a date is a database's way of writing none.
_FIRST_YEAR = 1901
# A time with no offset may be in any zone, and the caller's clock may be fast.
_AHEAD = timedelta(days=1)


class Asked(NamedTuple):
    """One patient of a request. `cells` has a heading for each input; `renamed` are those not the site's."""

    cells: dict[str, Any]
    patient_id: str | None
    date: str | None
    renamed: list["Input"]


@dataclass(frozen=True)
class Input:
    """A feature, with the site's heading for it and the coding of the cells under that."""

    feature: Feature
    heading: str
    coding: Coding

    def as_written(self, value: float) -> Cell | None:
        """The cell that the site would write for a coded value."""
        feature, coding = self.feature, self.coding
        if math.isnan(value):
            return None
        if feature.kind != "numeric":
            meant = vocabulary(feature)
            own = (cell for cell, meaning in coding.values.items() if meant.get(word(meaning)) == value)
            return next(own, feature.levels[int(value)] if feature.levels else int(value))
        if coding.converts:
            return (value - coding.offset) / coding.factor
        # With no unit settled for the column, a bare number could be refused as being in another.
        needs_unit = not coding.column and feature.unit and measured_analyte(feature.name, feature.unit)
        return f"{value:.17g} {feature.unit}" if needs_unit else value


class Fields:
    """A patient may give each input under the site's heading or the model's own name, and nothing else.

    A misspelt heading would otherwise pass as a missing value, and be imputed.
    """

    def __init__(self, scorer: Scorer) -> None:
        model, mapping = scorer.model, scorer.mapping or Dataset()
        self.inputs, self._blank = _inputs(scorer, mapping)
        self._renames = {
            each.feature.name: each
            for each in self.inputs
            if not each.coding.age_at
            and not mapping.column(each.feature.name).column
            and match_key(each.feature.name) not in map(match_key, self._blank)
        }
        known = (PATIENT_ID, DATE, *self._renames, *self._blank)
        self._by_key = {match_key(name): name for name in known}
        self._by_spelling = {name: name for name in self._by_key.values()}
        self._patient_id, self._date = (self._by_key[match_key(name)] for name in (PATIENT_ID, DATE))
        self._model = model.name

    @property
    def headings(self) -> list[str]:
        return list(self._blank)

    def asked(self, patient: Patient) -> Asked:
        given = {self._by_spelling.get(name) or self._heading(name): cell for name, cell in patient.items()}
        if len(given) < len(patient):
            raise BadInput("two fields differ only in case, spaces or underscores. Send one.")
        for name, cell in given.items():
            if isinstance(cell, list | dict) or (isinstance(cell, str) and len(cell) > MAX_TEXT):
                raise BadInput(
                    f"{quoted(name)} must be a number, true, false, null, or text of up to {MAX_TEXT} "
                    "characters."
                )
        patient_id, date = _identifier(given.get(self._patient_id)), _moment(given.get(self._date))
        cells = self._blank | given
        for name in (self._patient_id, self._date):
            if name not in self._blank:
                cells.pop(name, None)
        renamed = [self._renames[name] for name in self._renames.keys() & given.keys()]
        for each in renamed:
            if each.heading in given:
                raise BadInput(
                    f"{quoted(each.heading)} and {quoted(each.feature.name)} are one input. Send one."
                )
            cells.pop(each.heading, None)
        return Asked(cells, patient_id, date, renamed)

    def _heading(self, name: str) -> str:
        if heading := self._by_key.get(match_key(name[:MAX_TEXT])):
            if len(self._by_spelling) < _MOST_SPELLINGS and len(name) <= MAX_TEXT:
                self._by_spelling[name] = heading
            return heading
        near = difflib.get_close_matches(match_key(name[:MAX_TEXT]), self._by_key, n=1)
        raise BadInput(
            f"{quoted(name)} is an unknown field. "
            + (f"Did you mean {quoted(self._by_key[near[0]])}? " if near else "Remove it. ")
            + f"Model {self._model} takes {', '.join(map(quoted, self.headings[:40]))}"
            + (" and others" if len(self._blank) > 40 else "")
            + f", with {PATIENT_ID} and {DATE} for the log."
        )


def _inputs(scorer: Scorer, mapping: Dataset) -> tuple[list[Input], dict[str, Any]]:
    """Each input, and the cells of a patient of whom nothing is said. Reading those settles each coding."""
    model, headings = scorer.model, []
    blank: dict[str, Any] = {}
    for feature in model.features:
        stated, saved = mapping.column(feature.name), model.manifest.codings.get(feature.name)
        saved = saved or Coding(column="")
        headings.append(heading := stated.column or saved.column or feature.name)
        blank[heading] = None if stated.column else saved.constant
        if moment := stated.age_at or saved.age_at:
            blank[moment] = None
    snapshot = snapshot_of([blank], mapping, "The patient").with_codings(model.manifest.codings)
    inputs = []
    for feature, heading, tally in zip(
        model.features, headings, snapshot.values(model.features)[1], strict=True
    ):
        stated = mapping.column(feature.name)
        is_settled = tally.as_saved or stated.unit or stated.scale
        coding = tally.coding if is_settled else tally.coding.model_copy(update={"column": ""})
        inputs.append(Input(feature, heading, Column(feature, coding).spelt_out))
    return inputs, blank


def _identifier(cell: Any) -> str | None:
    if isinstance(cell, float | bool):
        raise BadInput(f"{PATIENT_ID} must be text or a whole number.")
    return None if cell is None else str(cell).strip() or None


def _moment(cell: Any) -> str | None:
    if cell is None or cell == "":
        return None
    try:
        moment = datetime.fromisoformat(cell)
    except (TypeError, ValueError):
        moment = datetime.min
    if moment.year < _FIRST_YEAR:
        raise BadInput(
            f"{DATE} is {quoted(str(cell))}. Write it as 2026-03-01, or as 2026-03-01T14:30:00+01:00, in a "
            f"year from {_FIRST_YEAR} on."
        )
    if moment.replace(tzinfo=moment.tzinfo or UTC) > datetime.now(UTC) + _AHEAD:
        raise BadInput(
            f"{DATE} is {quoted(cell)}, which is over a day ahead of this service's clock. Give the moment "
            "of the prediction, or leave it out to mean now."
        )
    return moment.isoformat(timespec="seconds")
