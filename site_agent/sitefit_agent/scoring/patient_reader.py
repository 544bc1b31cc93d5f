"""Reads one patient in microseconds, by remembering what the reader of tables made of cells like theirs.

It has no rule of its own. A cell that is unlike any before goes to that reader, as a table of one row.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isnan, nan
from typing import Any

import numpy as np

from sitefit.domain.feature import Feature, match_key
from sitefit.models.coding import Coding
from sitefit.models.model import Model
from sitefit_agent.data.code.landmarks import landmarks
from sitefit_agent.data.code.plausibility import convert
from sitefit_agent.data.code.unclear import LARGEST
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.cells import read_number, read_quantity
from sitefit_agent.data.read.column import SPACES
from sitefit_agent.data.read.limits import check_shape
from sitefit_agent.data.read.table import SourceTable, gather, unreadable
from sitefit_agent.data.read.typed import from_objects
from sitefit_agent.data.read.units import Conversion
from sitefit_agent.data.snapshot import Snapshot

Patient = Mapping[str, Any]
_Key = tuple[type, str, str]

_MOST_CELLS = 4096
_LONGEST_TEXT = 100
_NUMBERS = (float, int, np.float64, np.int64)
_SCALARS = (*_NUMBERS, str, bool, type(None))


def snapshot_of(patients: Sequence[Patient], mapping: Dataset | None, source: str) -> Snapshot:
    """None, or a heading that only others have, is an empty cell."""
    headings = list(dict.fromkeys(key for each in patients for key in each))
    if not headings:
        raise unreadable("There are no patients, or none has a value. Give each as headings with cells.")
    check_shape(source, len(patients), len(headings))
    columns = [from_objects(heading, [each.get(heading) for each in patients]) for heading in headings]
    return Snapshot(mapping or Dataset(), SourceTable(source, gather(source, [columns])))


@dataclass
class _Memory:
    """What one feature's cells were read as: by cell, and by the stretch between two landmarks.

    A number that is within rounding of a landmark, from one of `starts` to its end, is in no stretch.
    Nor is NaN, which passes every start and no end.
    """

    heading: str
    age_at: str | None
    starts: list[float]
    ends: list[float]
    way: Conversion | None
    awaits_number: bool = False
    stretches: set[int] = field(default_factory=set)
    cells: dict[_Key | None, float] = field(default_factory=dict)

    def recall(self, patient: Patient) -> float | None:
        if self.starts:
            number = _number(patient.get(self.heading))
            if self._stretch(number) in self.stretches:
                return self._converted(number)
        return self.cells.get(self._key(patient))

    def learn(self, patient: Patient, value: float) -> None:
        number = _number(cell := patient.get(self.heading))
        stretch = self._stretch(number) if self.starts else None
        if stretch is not None and value == self._converted(number):
            self.stretches.add(stretch)
        elif (key := self._key(patient)) and not _needs_context(cell):
            if len(self.cells) >= _MOST_CELLS:
                self.cells.clear()
            self.cells[key] = value

    def _stretch(self, number: float) -> int | None:
        passed = bisect_right(self.starts, number)
        return passed if passed == bisect_left(self.ends, number) else None

    def _converted(self, number: float) -> float:
        return float(convert(np.array([number]), self.way)[0]) if self.way else number

    def _key(self, patient: Patient) -> _Key | None:
        # The type tells True from 1, and the text lets NaN find itself.
        cell, moment = patient.get(self.heading), patient.get(self.age_at) if self.age_at else None
        return (type(cell), str(cell), str(moment)) if type(cell) in _SCALARS else None


class PatientReader:
    """For patients who all have the same headings. Threads may share one, since it only adds what is true."""

    def __init__(self, model: Model, mapping: Dataset | None) -> None:
        self._model, self._mapping = model, mapping
        self._memories: list[_Memory | None] = [None] * len(model.features)

    def values(self, patient: Patient) -> list[float | None]:
        values = [memory.recall(patient) if memory else None for memory in self._memories]
        if None in values:
            self._read(patient, values)
        return values

    def _read(self, patient: Patient, values: list[float | None]) -> None:
        places = [place for place, value in enumerate(values) if value is None]
        features = [self._model.features[place] for place in places]
        snapshot = snapshot_of([patient], self._mapping, "The patient")
        snapshot = snapshot.with_codings(self._model.manifest.codings)
        read, tallies = snapshot.values(features)
        for place, feature, value, tally in zip(places, features, read[0].tolist(), tallies, strict=True):
            memory = self._memories[place]
            # A cell that spells out its unit does not show how a bare number is converted.
            if memory is None or (memory.awaits_number and not isnan(_number(patient.get(memory.heading)))):
                memory = _memory(snapshot, feature, tally.coding, patient)
            memory.learn(patient, value)
            self._memories[place], values[place] = memory, value


def _memory(snapshot: Snapshot, feature: Feature, coding: Coding, patient: Patient) -> _Memory:
    mapping, saved = snapshot.dataset.column(feature.name), snapshot.codings.get(feature.name)
    moment = snapshot.table.matching(mapping.age_at)[0].name if mapping.age_at and coding.column else None
    # Under a new heading, a number is read both with and without the saved conversion, and the two compared.
    has_rival = saved and saved.converts and match_key(saved.column) != match_key(coding.column)
    is_measured = feature.kind == "numeric" and coding.column and not moment and mapping.constant is None
    if not is_measured or has_rival:
        return _Memory(coding.column, moment, [], [], None)
    if isnan(_number(patient.get(coding.column))):
        return _Memory(coding.column, None, [], [], None, awaits_number=True)
    marks = np.array(landmarks(snapshot.reading(feature), coding, *filter(None, [saved])))
    rounding = 1e-6 * np.abs(marks) + 1e-9
    way = Conversion(coding.factor, coding.offset) if coding.converts else None
    return _Memory(coding.column, None, (marks - rounding).tolist(), (marks + rounding).tolist(), way)


def _number(cell: Any) -> float:
    """The number that a cell is, or spells beyond doubt. Otherwise NaN."""
    if type(cell) in _NUMBERS:
        return float(cell) if -LARGEST < cell < LARGEST else nan
    number = read_number(cell) if type(cell) is str and len(cell) <= _LONGEST_TEXT else None
    return number.value(None) if number and not (number.bounded or number.ambiguous) else nan


def _needs_context(cell: Any) -> bool:
    """Other columns may settle what 1,234 means. Long text is not worth its memory."""
    if not isinstance(cell, str):
        return False
    if len(cell) > _LONGEST_TEXT:
        return True
    quantity = read_quantity(cell.strip(SPACES))
    number = quantity[0] if quantity else read_number(cell)
    return bool(number and number.ambiguous)
