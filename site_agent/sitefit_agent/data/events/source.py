"""What every source of events gives, and the source that is a site's own long table."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from sitefit.domain.feature import match_key
from sitefit.domain.window import split_code
from sitefit_agent.data.arrays import strings
from sitefit_agent.data.dataset import EventSource
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.column import SPACES, Column
from sitefit_agent.data.read.table import SourceTable, unreadable

# Parts the names in one cell of `Batch.code`.
SEPARATOR = "\x1f"
MIDNIGHT = r"[ T]00:00(:00(\.0*)?)?$"
# Codes that every OMOP or FHIR source knows.
DEATH, ADMISSION, DISCHARGE = "death", "admission", "discharge"
# The codes that are wanted in each of some columns.
Where = Mapping[str, Collection[str]]


class Batch(NamedTuple):
    """Some events, as text. Each cell of `code` holds every name to which its event answers."""

    patient: pa.Array
    time: pa.Array
    code: pa.Array
    value: pa.Array | None = None
    unit: pa.Array | None = None

    @classmethod
    def of(cls, events: Sequence[Sequence[str]]) -> "Batch":
        return cls(*(strings(cells) for cells in zip(*events, strict=True)))


class Person(NamedTuple):
    """`born` is ISO 8601, or empty. `period_ends` are those of the observation periods, as written."""

    born: str
    sex: str
    period_ends: Sequence[str] = ()


class Stay(NamedTuple):
    """An admission. `discharged` is empty while it is open."""

    patient_id: str
    visit_id: str
    admitted: str
    discharged: str


class LongTable(Protocol):
    """A table that is too long to hold, in files or a database."""

    source: str
    names: list[str]
    delimiter: str | None

    def scan(self, columns: Sequence[str], where: Where) -> Iterator[list[pa.Array]]:
        """Those columns as text, for the rows in which any column of `where` holds one of its codes."""


class Source(ABC):
    """A source of events. One that is not `whole` has a few patients' events, and may lack any code."""

    source: str
    whole = True
    # Whether it writes midnight where the time of day is not known.
    pads_days = False
    delimiter: str | None = None
    time_column = "time"

    @abstractmethod
    def names(self, codes: Collection[str]) -> dict[str, set[str]]:
        """What this source calls each code."""

    @abstractmethod
    def batches(self, names: set[str]) -> Iterator[Batch]:
        """The events that have one of these names, and perhaps others."""

    def known_codes(self) -> Counter[str]:
        """The number of events with each of the site's own codes."""
        return Counter()

    def why_absent(self, code: str) -> str:
        """A reason other than a wrong code why it has no event, if there is one."""
        return ""


class StandardSource(Source):
    """A source in a standard format, which also knows its patients and their admissions."""

    @abstractmethod
    def people(self) -> dict[str, Person]: ...

    @abstractmethod
    def stays(self) -> list[Stay]: ...

    def stay_events(self, names: set[str]) -> Iterator[Batch]:
        if names & {ADMISSION, DISCHARGE} and (stays := self.stays()):
            ends = [(stay.patient_id, stay.discharged, DISCHARGE) for stay in stays if stay.discharged]
            yield Batch.of([(stay.patient_id, stay.admitted, ADMISSION) for stay in stays] + ends)


@dataclass
class OwnTable(Source):
    """A table whose columns the site names."""

    table: LongTable
    settings: EventSource
    advice: Suggestions

    def __post_init__(self) -> None:
        self.source, self.delimiter = self.table.source, self.table.delimiter
        named = self.settings.model_dump(include=set(EventSource.COLUMNS), exclude_none=True)
        self._columns = {role: self._find(role, named[role]) for role in EventSource.COLUMNS if role in named}
        self.time_column = self._columns["time"]

    def _find(self, role: str, name: str) -> str:
        found = [each for each in self.table.names if match_key(each) == match_key(name)]
        if len(found) == 1 or found.count(name) == 1:
            return name if name in found else found[0]
        raise unreadable(
            f"{self.source} has {'several columns' if found else 'no column'} {quoted(name)}; it has "
            f"{', '.join(map(quoted, self.table.names[:30]))}. Correct {role} {self.advice.place}."
        )

    def names(self, codes: Collection[str]) -> dict[str, set[str]]:
        return {code: {code, split_code(code)[1]} for code in codes}

    def batches(self, names: set[str]) -> Iterator[Batch]:
        # Text has to be parsed whole anyway, and its codes are quicker to sift once they are numbered.
        spellings = {spell(name) for name in names for spell in (str, str.upper, str.lower, str.title)}
        where = {} if self.delimiter else {self._columns["code"]: spellings}
        for arrays in self.table.scan(list(self._columns.values()), where):
            cells = dict(zip(self._columns, arrays, strict=True))
            if (clock := cells.pop("time_of_day", None)) is not None:
                cells["time"] = at_time_of_day(cells["time"], clock)
            yield Batch(*cells.values())

    def known_codes(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for (cells,) in self.table.scan([self._columns["code"]], {}):
            for each in pc.value_counts(cells).to_pylist():
                counts[each["values"].strip(SPACES)] += each["counts"]
        return counts


def at_time_of_day(days: pa.Array, clocks: pa.Array) -> pa.Array:
    """Joins a column of days to one of times. A workbook or database may pad each with the other's zero."""
    days = pc.replace_substring_regex(pc.utf8_trim(days, SPACES), MIDNIGHT, "")
    clocks = pc.replace_substring_regex(
        pc.utf8_trim(clocks, SPACES), r"^(1899|19[07]0|1904)-\d\d-\d\d[ T]", ""
    )
    # As a number, 00:05 is 5.
    clocks = pc.if_else(pc.ascii_is_decimal(clocks), pc.utf8_lpad(clocks, 4, "0"), clocks)
    is_timed = pc.and_(*(pc.match_substring_regex(each, r"\d") for each in (days, clocks)))
    return pc.if_else(is_timed, pc.binary_join_element_wise(days, clocks, " "), days)


def table_of(source: str, names: Sequence[str], rows: Sequence[Sequence[str]]) -> SourceTable:
    columns = zip(names, zip(*rows, strict=True), strict=True)
    return SourceTable(source, tuple(Column.encode(name, strings(cells)) for name, cells in columns))
