"""The OMOP Common Data Model, 5.3 or 5.4, in a folder of files or a database."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sitefit.domain.window import split_code
from sitefit_agent.data.arrays import strings
from sitefit_agent.data.events.source import (
    ADMISSION,
    DEATH,
    DISCHARGE,
    MIDNIGHT,
    SEPARATOR,
    Batch,
    LongTable,
    Person,
    StandardSource,
    Stay,
    Where,
    at_time_of_day,
)
from sitefit_agent.data.read.cells import MISSING
from sitefit_agent.data.read.table import unreadable

# Inpatient Visit, Emergency Room and Inpatient Visit, and Inpatient Hospital.
_ADMISSIONS = ("9201", "262", "8717")
# Marks a visit whose end is only the day of the extract. OHDSI has advised each of these places for it.
_STILL_PATIENT = "32220"
_MARKED_IN = ("visit_type_concept_id", "discharge_to_concept_id", "discharged_to_concept_id")
_SEXES = {"8507": "male", "8532": "female"}
_OPERATORS = {"4171756": "<", "4171754": "<=", "4172704": ">", "4171755": ">="}
_VOCABULARIES = ("LOINC", "SNOMED")
_CONCEPT_ID = re.compile(r"[1-9][0-9]{0,9}")
_RESULT = ("value_as_number", "value_as_concept_id", "value_as_string", "value_source_value")
_RESULT_DETAILS = ("operator_concept_id", "unit_concept_id", "unit_source_value")

Cells = dict[str, pa.Array]
Columns = Sequence[str]


class _Domain(NamedTuple):
    """A table of events, with the stems of its columns of concepts and of dates."""

    table: str
    concept: str
    time: str


_DOMAINS = {
    "Measurement": _Domain("measurement", "measurement", "measurement"),
    "Observation": _Domain("observation", "observation", "observation"),
    "Condition": _Domain("condition_occurrence", "condition", "condition_start"),
    "Procedure": _Domain("procedure_occurrence", "procedure", "procedure"),
    "Drug": _Domain("drug_exposure", "drug", "drug_exposure_start"),
}


class _Concept(NamedTuple):
    concept_id: str = ""
    concept_code: str = ""
    vocabulary_id: str = ""
    domain_id: str = ""
    concept_name: str = ""


@dataclass
class Omop(StandardSource):
    """`tables` gives each table that there is, by its name in lower case. It opens one on first use."""

    source: str
    tables: Mapping[str, Callable[[], LongTable]]
    visits: Sequence[str] = ()
    pads_days = True
    _concepts: dict[str, _Concept] = field(default_factory=lambda: dict.fromkeys(("", "0"), _Concept()))
    _absent: dict[str, str] = field(default_factory=dict)

    def names(self, codes: Collection[str]) -> dict[str, set[str]]:
        """A concept's number, or a site's own code after an equals sign."""
        special = {DEATH: "death", ADMISSION: "visit_occurrence", DISCHARGE: "visit_occurrence"}
        parts = {code: split_code(code) for code in codes if code not in special}
        bare = {code for _, code in parts.values()}
        concepts = self._look_up(bare, by_code=True)
        names = {code: {code} for code in codes if code in special}
        needs = {code: special[code] for code in names}
        for code, (system, plain) in parts.items():
            systems = [system] if system else _VOCABULARIES
            coded = [c for c in concepts if c.concept_code == plain and c.vocabulary_id in systems]
            numbered = [c for c in concepts if c.concept_id == plain and system in (None, "OMOP")]
            if coded and numbered and coded != numbered:
                raise unreadable(
                    f'{self.source}: "{code}" is both a concept\'s number and a {coded[0].vocabulary_id} '
                    f'code. Write "OMOP:{code}" or "{coded[0].vocabulary_id}:{code}".'
                )
            is_number = system in (None, "OMOP") and _CONCEPT_ID.fullmatch(plain) and not coded
            names[code] = {plain} if is_number else {concept.concept_id for concept in coded}
            names[code] |= set() if system else {f"={plain}"}
            domain = next((_DOMAINS.get(concept.domain_id) for concept in (*coded, *numbered)), None)
            needs[code] = domain.table if domain else "measurement" if system == "OMOP" else "concept"
        self._absent |= {
            code: self._lacks(table) for code, table in needs.items() if table not in self.tables
        }
        return names

    def why_absent(self, code: str) -> str:
        return self._absent.get(code, "")

    def batches(self, names: set[str]) -> Iterator[Batch]:
        if DEATH in names and "death" in self.tables:
            for cells in self._scan("death", ("person_id", "death_date"), ("death_datetime",)):
                # The model writes midnight where the time is not known, which would precede that day's care.
                time = pc.replace_substring_regex(_moment(cells, "death"), MIDNIGHT, "")
                yield Batch(cells["person_id"], time, pa.repeat(DEATH, len(time)))
        if "visit_occurrence" in self.tables:
            yield from self.stay_events(names)
        numbers = set(filter(_CONCEPT_ID.fullmatch, names))
        own = {name[1:] for name in names if name.startswith("=")}
        for domain in _DOMAINS.values():
            if domain.table in self.tables and (numbers or own):
                yield from self._events(domain, numbers, own)

    def _events(self, domain: _Domain, numbers: set[str], own: set[str]) -> Iterator[Batch]:
        coded = [f"{domain.concept}_{end}" for end in ("concept_id", "source_concept_id", "source_value")]
        times = (f"{domain.time}_datetime", f"{domain.time}_time")
        for cells in self._scan(
            domain.table,
            ("person_id", coded[0], f"{domain.time}_date"),
            (*coded[1:], *times, *_RESULT, *_RESULT_DETAILS),
            dict(zip(coded, (numbers, numbers, own), strict=True)),
        ):
            concept, original, text = (cells[name] for name in coded)
            code = _joined(concept, SEPARATOR, original, f"{SEPARATOR}=", text)
            yield Batch(cells["person_id"], _moment(cells, domain.time), code, *self._result(cells))

    def _result(self, cells: Cells) -> tuple[pa.Array, pa.Array]:
        number, answers, units = (cells[name] for name in (*_RESULT[:2], "unit_concept_id"))
        self._look_up(
            {*pc.unique(answers).to_pylist(), *pc.unique(units).to_pylist()} - self._concepts.keys()
        )

        def ucum(unit: str) -> str:
            return self._concepts[unit].concept_code if self._concepts[unit].vocabulary_id == "UCUM" else ""

        bound = _mapped(cells["operator_concept_id"], lambda operator: _OPERATORS.get(operator, ""))
        answer = _mapped(answers, lambda concept: self._concepts[concept].concept_name)
        unnamed = _mapped(answers, lambda concept: "" if concept in ("", "0") else f"OMOP:{concept}")
        words = _first(answer, cells["value_as_string"], cells["value_source_value"], unnamed)
        value = pc.if_else(pc.equal(number, ""), words, _joined(bound, number))
        return value, _first(_mapped(units, ucum), cells["unit_source_value"])

    def _look_up(self, wanted: set[str], *, by_code: bool = False) -> list[_Concept]:
        where = {"concept_id": set(filter(_CONCEPT_ID.fullmatch, wanted))}
        where |= {"concept_code": wanted} if by_code else {}
        found = []
        if any(where.values()) and "concept" in self.tables:
            found = [_Concept(*row) for row in self._rows("concept", _Concept._fields, where=where)]
        self._concepts = dict.fromkeys(() if by_code else wanted, _Concept()) | self._concepts
        self._concepts |= {concept.concept_id: concept for concept in found if concept.concept_id != "0"}
        return found

    def people(self) -> dict[str, Person]:
        ends: dict[str, list[str]] = {}
        if "observation_period" in self.tables:
            for person, end in self._rows("observation_period", ("person_id", "observation_period_end_date")):
                if end:
                    ends.setdefault(person, []).append(end)
        rows = self._rows(
            "person", ("person_id", "gender_concept_id", "year_of_birth"), ("month_of_birth", "day_of_birth")
        )
        return {
            person: Person(_birthday(*born), _SEXES.get(sex, ""), ends.get(person, ()))
            for person, sex, *born in rows
        }

    def stays(self) -> list[Stay]:
        return self._stays

    @cached_property
    def _stays(self) -> list[Stay]:
        stays: list[Stay] = []
        for cells in self._scan(
            "visit_occurrence",
            ("person_id", "visit_occurrence_id", "visit_concept_id", "visit_start_date"),
            ("visit_start_datetime", "visit_end_date", "visit_end_datetime", *_MARKED_IN),
            {"visit_concept_id": {split_code(each)[1] for each in self.visits or _ADMISSIONS}},
        ):
            is_open = reduce(pc.or_, (pc.equal(cells[name], _STILL_PATIENT) for name in _MARKED_IN))
            times = _moment(cells, "visit_start"), pc.if_else(is_open, "", _moment(cells, "visit_end"))
            columns = cells["person_id"], cells["visit_occurrence_id"], *times
            stays += map(Stay, *(column.to_pylist() for column in columns))
        return stays

    def _lacks(self, table: str) -> str:
        return (
            f"{self.source} has no {table.upper()} table. Add it to the export, or check that omop names the "
            "right folder or schema."
        )

    def _scan(
        self, name: str, required: Columns, optional: Columns = (), where: Where | None = None
    ) -> Iterator[Cells]:
        """An `optional` column that this version or export lacks is empty."""
        if name not in self.tables:
            raise unreadable(self._lacks(name))
        table = self.tables[name]()
        spelt = {heading.casefold(): heading for heading in table.names}
        if lacking := [column for column in required if column not in spelt]:
            raise unreadable(
                f"{table.source} has no column {lacking[0]}, which OMOP 5.3 and 5.4 require. Export the "
                "table again, with its headings."
            )
        present = [column for column in (*required, *optional) if column in spelt]
        tests = {
            spelt[column]: {*codes, *(f"{code}.0" for code in codes if column.endswith("concept_id"))}
            for column, codes in (where or {}).items()
            if codes and column in spelt
        }
        for arrays in table.scan([spelt[column] for column in present], tests) if tests or not where else ():
            cells = {column: _plain(column, array) for column, array in zip(present, arrays, strict=True)}
            yield dict.fromkeys(optional, pa.repeat("", len(arrays[0]))) | cells

    def _rows(
        self, name: str, required: Columns, optional: Columns = (), where: Where | None = None
    ) -> Iterator[tuple[str, ...]]:
        for cells in self._scan(name, required, optional, where):
            yield from zip(*(cells[column].to_pylist() for column in (*required, *optional)), strict=True)


def _plain(column: str, cells: pa.Array) -> pa.Array:
    """Without what exports add: NULL or NA for an empty cell, and .0 after a whole number that has gaps."""
    whole = column.endswith(("concept_id", "_of_birth"))
    if whole or "source_value" not in column:
        cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), strings(sorted(MISSING))), "", cells)
    return _mapped(cells, lambda cell: cell.removesuffix(".0")) if whole else cells


def _moment(cells: Cells, stem: str) -> pa.Array:
    """The date and time, or else the date with the separate time of day that a measurement may have."""
    day, moment = cells[f"{stem}_date"], cells[f"{stem}_datetime"]
    if (clock := cells.get(f"{stem}_time")) is not None:
        has_clock = pc.match_substring_regex(clock, r"^\d\d?:\d\d")
        day = pc.if_else(has_clock, at_time_of_day(day, clock), day)
        moment = pc.if_else(pc.and_(has_clock, pc.match_substring_regex(moment, MIDNIGHT)), "", moment)
    return _first(moment, day)


def _birthday(year: str, month: str, day: str) -> str:
    return "-".join([year, *(part.zfill(2) for part in (month, month and day) if part)]) if year else ""


def _first(*choices: pa.Array) -> pa.Array:
    """The first that is not empty."""
    head, *rest = choices
    return pc.if_else(pc.equal(head, ""), _first(*rest), head) if rest else head


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _mapped(cells: pa.Array, change: Callable[[str], str]) -> pa.Array:
    distinct = cells.dictionary_encode()
    return strings(list(map(change, distinct.dictionary.to_pylist()))).take(distinct.indices)
