"""FHIR R4: a bulk export's files, or one bundle in memory."""

import calendar
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa
from pydantic_core import from_json

from sitefit.domain.window import split_code
from sitefit_agent.data.events.source import (
    ADMISSION,
    DEATH,
    DISCHARGE,
    SEPARATOR,
    Batch,
    Person,
    StandardSource,
    Stay,
)
from sitefit_agent.data.read.table import unreadable
from sitefit_agent.data.read.typed import as_text

Resource = Mapping[str, Any]
# A resource, with where it is and the address that its bundle gives it.
Placed = tuple[str, str | None, Any]

_SYSTEMS = {"LOINC": "http://loinc.org", "SNOMED": "http://snomed.info/sct"}
_UCUM = "http://unitsofmeasure.org"
# The classes of encounter that are inpatient, inpatient acute and inpatient non-acute.
_ADMISSIONS = ("IMP", "ACUTE", "NONAC")
_NEVER_HAPPENED = {
    "entered-in-error",
    "cancelled",
    "registered",
    "planned",
    "not-done",
    "preparation",
    "refuted",
    "differential",
}
# The end of such an encounter is only expected.
_UNDER_WAY = ("arrived", "triaged", "in-progress", "onleave")
# The fields that may say when each kind of resource happened, the best first.
_TIMES = {
    "Observation": ("effectiveDateTime", "effectiveInstant", "effectivePeriod", "issued"),
    "Condition": ("onsetDateTime", "onsetPeriod", "recordedDate"),
    "Procedure": ("performedDateTime", "performedPeriod"),
}
_PATIENT = re.compile(r"(?:.*/)?Patient/([^/]+)(?:/_history/.*)?")
_FILE = re.compile(r".*\.(ndjson|jsonl|json)(\.gz)?", re.IGNORECASE)
_MAX_LINE_BYTES = 256 << 20
_BATCH_ROWS = 50_000


class _Event(NamedTuple):
    subject: str
    time: str
    code: str
    value: str = ""
    unit: str = ""


@dataclass
class _Read:
    """One pass over the resources. Of two versions of a resource, only the later counts."""

    names: set[str]
    visits: Sequence[str]
    kinds: set[str] = field(default_factory=set)
    addresses: dict[str, str] = field(default_factory=dict)
    people: dict[str, Person] = field(default_factory=dict)
    stays: dict[str, Stay | None] = field(default_factory=dict)
    events: dict[tuple[str, str], list[_Event]] = field(default_factory=dict)
    versions: dict[tuple[str, str], str] = field(default_factory=dict)

    def add(self, place: str, address: str | None, resource: Resource) -> None:
        kind, name = resource["resourceType"], str(resource.get("id") or address or place)
        self.kinds.add(kind)
        if kind == "Patient":
            death = resource.get("deceasedDateTime", "" if resource.get("deceasedBoolean") else None)
            events = [] if death is None else [_Event(f"Patient/{name}", _complete(death), DEATH)]
        elif kind in _TIMES:
            if not (parts := list(_events(resource, self.names))) and (kind, name) not in self.events:
                return
            events = list(filter(None, parts))
        elif kind == "Encounter":
            events = []
        else:
            return
        version = str(resource.get("meta", {}).get("lastUpdated", ""))
        if (seen := self.versions.get((kind, name))) and _instant(version) < _instant(seen):
            return
        self.versions[kind, name] = version
        self.events[kind, name] = events if _happened(resource) else []
        if kind == "Patient":
            sex = _text(resource, "gender")
            self.people[name] = Person(_text(resource, "birthDate"), "" if sex == "unknown" else sex)
            self.addresses[address or name] = name
        elif kind == "Encounter":
            period = resource.get("period", {})
            end = "" if resource.get("status") in _UNDER_WAY else _text(period, "end")
            stay = Stay(_subject(resource), name, _text(period, "start"), end)
            admitted = resource.get("class", {}).get("code") in self.visits and _happened(resource)
            self.stays[name] = stay if admitted else None

    def patient(self, reference: str) -> str:
        """Empty for a subject that is no patient, such as a group or a device."""
        found = _PATIENT.fullmatch(reference)
        return self.addresses.get(reference) or (found[1] if found else "")


@dataclass
class Fhir(StandardSource):
    """`resources` goes through them all, and may be called again."""

    source: str
    resources: Callable[[], Iterable[Placed]]
    visits: Sequence[str] = ()
    whole: bool = True
    _last: _Read | None = None

    @classmethod
    def of_files(cls, path: Path, visits: Sequence[str] = ()) -> Self:
        files = sorted(
            each for each in (path, *path.rglob("*")) if _FILE.fullmatch(each.name) and each.is_file()
        )
        if not files:
            raise unreadable(
                f"There is no .ndjson or .json file at {path}. Give the folder of a bulk export."
            )
        return cls(str(path), lambda: (each for file in files for each in _in_file(file)), visits)

    @classmethod
    def of_bundle(cls, bundle: Resource) -> Self:
        return cls("The bundle", lambda: [("The bundle", None, bundle)], whole=False)

    def names(self, codes: Collection[str]) -> dict[str, set[str]]:
        parts = {code: split_code(code) for code in codes}
        return {
            code: {f"{_SYSTEMS.get(system, system)}|{plain}" if system else code}
            for code, (system, plain) in parts.items()
        }

    def why_absent(self, code: str) -> str:
        needs = "Encounter" if code in (ADMISSION, DISCHARGE) else "Observation"
        is_needed = needs == "Encounter" or split_code(code)[0] == "LOINC"
        return self._lacks(needs) if is_needed and needs not in self._read().kinds else ""

    def batches(self, names: set[str]) -> Iterator[Batch]:
        read = self._read(names)
        events = ((read.patient(each.subject), *each[1:]) for found in read.events.values() for each in found)
        while rows := list(islice(events, _BATCH_ROWS)):
            yield Batch.of(rows)
        if "Encounter" in read.kinds:
            yield from self.stay_events(names)

    def people(self) -> dict[str, Person]:
        if not (people := self._read().people):
            raise unreadable(self._lacks("Patient"))
        return people

    def stays(self) -> list[Stay]:
        if "Encounter" not in (read := self._read()).kinds:
            raise unreadable(self._lacks("Encounter"))
        stays = filter(None, read.stays.values())
        return [stay._replace(patient_id=who) for stay in stays if (who := read.patient(stay.patient_id))]

    def _lacks(self, kind: str) -> str:
        return f"{self.source} has no {kind} resources. Export it again with {kind} among its types."

    def _read(self, names: set[str] | None = None) -> _Read:
        if self._last is None or not (names or set()) <= self._last.names:
            read = _Read(names or set(), self.visits or _ADMISSIONS)
            for placed in self.resources():
                _add(read, *placed)
            self._last = read
        return self._last


def _add(read: _Read, place: str, address: str | None, resource: Any) -> None:
    try:
        if resource["resourceType"] != "Bundle":
            read.add(place, address, resource)
            return
        for number, entry in enumerate(resource.get("entry", ()), 1):
            if "resource" in entry:
                _add(read, f"{place}, entry {number:,}", entry.get("fullUrl"), entry["resource"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise unreadable(
            f"{place} is not a FHIR R4 resource. Correct it, or export it again as R4."
        ) from None


def _in_file(path: Path) -> Iterator[Placed]:
    """A .json file holds one document. The manifest and log that a bulk client leaves are passed over."""
    place, one_document = str(path), ".json" in map(str.lower, path.suffixes)
    try:
        with pa.input_stream(path) as stream, io.BufferedReader(stream) as file:
            read = file.read if one_document else file.readline
            for number, line in enumerate(iter(lambda: read(_MAX_LINE_BYTES), b""), 1):
                place = str(path) if one_document else f"{path}, line {number:,},"
                if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                    found = from_json(line, allow_inf_nan=False)
                    is_other = isinstance(found, dict) and "resourceType" not in found
                    if not (is_other and {"output", "eventId"} & {*found}):
                        yield place, None, found
    except ValueError as error:
        raise unreadable(
            f"{place} is not valid JSON ({str(error).replace('line 1 ', '')}). It may be cut short: "
            "download it again."
        ) from None
    except OSError as error:
        raise unreadable(f"{path} cannot be read ({error}). Check it and who may read it.") from None


def _instant(version: str) -> float:
    """As text, two would be out of order if their offsets or their decimals differ."""
    return datetime.fromisoformat(version).timestamp() if version else 0


def _happened(resource: Resource) -> bool:
    verified = {coding.get("code") for coding in resource.get("verificationStatus", {}).get("coding", ())}
    return _NEVER_HAPPENED.isdisjoint({resource.get("status"), *verified})


def _events(resource: Resource, names: set[str]) -> Iterator[_Event | None]:
    """A component is an event of its own, at its observation's time. None stands for absent data.

    What is measured over a period, such as a day's urine, is not known until that ends.
    """
    edges = ("end", "start") if resource["resourceType"] == "Observation" else ("start", "end")
    for part in (resource, *resource.get("component", ())):
        codings = part.get("code", {}).get("coding", ())
        own = {
            name for c in codings for name in (c.get("code"), f"{c.get('system')}|{c.get('code')}")
        } & names
        if own and "dataAbsentReason" in part:
            yield None
        elif own:
            when = next(filter(None, map(resource.get, _TIMES[resource["resourceType"]])), "")
            time = when if isinstance(when, str) else _text(when, edges[0]) or _text(when, edges[1])
            yield _Event(_subject(resource), _complete(time), SEPARATOR.join(sorted(own)), *_result(part))


def _result(part: Resource) -> tuple[str, str]:
    if quantity := part.get("valueQuantity"):
        coded = _text(quantity, "code")
        unit = (coded if quantity.get("system") == _UCUM else "") or _text(quantity, "unit") or coded
        number = _text(quantity, "value")
        return number and _text(quantity, "comparator") + number, unit
    if concept := part.get("valueCodeableConcept"):
        coding: Resource = next(iter(concept.get("coding", ())), {})
        # SNOMED's codes are digits, which must not pass for a measurement.
        code = "SNOMED:" * (coding.get("system") == _SYSTEMS["SNOMED"]) + _text(coding, "code")
        words = _text(coding, "display") or _text(concept, "text") or code
        return words.removesuffix(" (qualifier value)"), ""
    if "valueBoolean" in part:
        return "yes" if part["valueBoolean"] else "no", ""
    # A range or a ratio is no single number. Its name makes it count as unreadable, and not as absent.
    kind = next((key for key in part if key.startswith("value")), "")
    return _text(part, kind) if kind in ("valueInteger", "valueString") else kind, ""


def _subject(resource: Resource) -> str:
    return _text(resource.get("subject", {}), "reference")


def _text(part: Resource, key: str) -> str:
    return as_text(part.get(key))


def _complete(time: str) -> str:
    """A year or a month stands for its last day, so that nothing is known before it can have happened."""
    if not (partial := re.fullmatch(r"(\d{4})(?:-(\d\d))?", time)):
        return time
    year, month = int(partial[1]), int(partial[2] or 12)
    return f"{year}-{month:02}-{calendar.monthrange(year, month)[1]}"
