"""dataset.toml: where a site's data are, and what their columns and values mean.

The idle agent reads this file, so the module loads neither NumPy nor pandas.
"""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self, TypeVar

from pydantic import ConfigDict, Field, PrivateAttr, field_validator, model_validator

from sitefit.domain.codes import Code
from sitefit.domain.episodes import Interval
from sitefit.domain.feature import match_key
from sitefit.domain.horizon import Horizon, TimeUnit, unit_named
from sitefit.domain.schema import Closed, Label
from sitefit.domain.statement import Statement
from sitefit.domain.window import EventCode, EventRule
from sitefit.errors import BadInput
from sitefit.files import read_toml, write_atomically

SOURCE_FIELDS = {"file", "url", "url_variable", "query", "query_file", "settle_seconds"}
# Codes for what OMOP and FHIR say of the patient, which need no window.
AGE, SEX = "age", "sex"

Cell = str | int | float
Entry = TypeVar("Entry")


@dataclass(frozen=True)
class _Origin:
    """The file that a mapping came from. It is ignored when two mappings are compared."""

    path: str = field(default="dataset.toml", compare=False)


class _Located(Closed):
    """A file, or a query on a database."""

    file: Path | None = None
    url: str | None = Field(default=None, repr=False)
    url_variable: str | None = None
    query: str | None = None
    query_file: Path | None = None

    @property
    def names_database(self) -> bool:
        return bool(self.url or self.url_variable)

    def beside(self, folder: Path) -> Self:
        """With its paths taken from `folder`."""
        paths = {key: folder / value.expanduser() for key, value in self if isinstance(value, Path)}
        return self.model_copy(update=paths)


class EventSource(_Located):
    """A table with one row for each event. `omop` and `fhir` know their own columns.

    `omop` is a folder, a database's URL, or a schema in the database of `url` or `url_variable`.
    """

    COLUMNS: ClassVar = ("patient_id", "time", "code", "value", "unit", "time_of_day")

    omop: str | None = Field(default=None, repr=False)
    fhir: Path | None = None
    patient_id: str | None = None
    time: str | None = None
    code: str | None = None
    value: str | None = None
    unit: str | None = None
    time_of_day: str | None = None
    exact_codes: bool = False
    joins: str | None = None
    visits: tuple[EventCode, ...] = ()
    observed_until: datetime.date | None = None

    @property
    def is_standard(self) -> bool:
        return bool(self.omop or self.fhir)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if sum(map(bool, (self.file, self.query, self.query_file, self.omop, self.fhir))) != 1:
            raise ValueError("Give one of file, query, query_file, omop and fhir.")
        places = (self.url, self.url_variable, self.file or self.fhir, "://" in (self.omop or ""))
        if sum(map(bool, places)) > 1:
            raise ValueError("Give one place: a file, a folder, a url or a url_variable.")
        named = [column for column in self.COLUMNS if getattr(self, column)]
        if self.is_standard and named:
            raise ValueError(f"OMOP and FHIR know their own columns. Remove {', '.join(named)}.")
        if not self.is_standard and (lacking := [each for each in self.COLUMNS[:3] if each not in named]):
            raise ValueError(f'Name the column of each event\'s {lacking[0]}, as {lacking[0]} = "COLUMN".')
        if self.unit and not self.value:
            raise ValueError('unit is a column beside the values. Name theirs too, as value = "COLUMN".')
        return self


class _Mapped(EventRule):
    """A column of the dataset's own, or one that is drawn `from` a section of events."""

    model_config = ConfigDict(serialize_by_alias=True)

    column: str | None = None
    from_: str | None = Field(default=None, alias="from")
    values: dict[str, Cell] = Field(default={})
    missing: tuple[Cell, ...] = ()

    @property
    def is_of_patient(self) -> bool:
        return self.codes in ((AGE,), (SEX,))

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if not self.from_ and self.definition:
            raise ValueError('codes, take and window draw from events. Name their section, as from = "NAME".')
        if self.from_ and self.column:
            raise ValueError("Give column or from, not both.")
        if self.from_ and not self.codes:
            raise ValueError('Say which events to draw from, as codes = ["CODE"].')
        if self.from_ and not self.window and not self.is_of_patient:
            raise ValueError('Say when, counted from the dataset\'s date, as window = ["-24h", "0h"].')
        return self


class ColumnMapping(_Mapped):
    """Where one feature is, and how to read it.

    With `age_at`, `column` holds dates of birth, and the feature is the age on that other column's date.
    A `constant` is every patient's value, as a site's region is.
    """

    unit: str | None = None
    scale: Annotated[float, Field(gt=0)] | None = None
    real: tuple[float, ...] = ()
    impossible: Literal["missing"] | None = None
    unreadable: Literal["missing"] | None = None
    impute: bool = False
    age_at: str | None = None
    constant: Cell | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.window and not self.take and not self.is_of_patient:
            raise ValueError(
                'Say which value to use, as take = "first", or last, min, max, mean, count or any.'
            )
        if self.constant is not None and (self.column or self.age_at):
            raise ValueError("A constant needs no column or age_at. Remove one of them.")
        if self.age_at and (self.unit or self.scale):
            raise ValueError("age_at gives years. Remove unit and scale.")
        return self


class OutcomeMapping(_Mapped):
    """Where one outcome is, and the words that the site confirms are true of it.

    With a `time`, or an `end_date` counted from the dataset's date, the column is the status then: 1 for the
    event, 0 for censored, or "competing". If it is drawn from events, `end_date` is where observation ends.
    """

    time: str | None = None
    time_unit: TimeUnit | None = None
    end_date: str | None = None
    onset: str | None = None
    competing_codes: tuple[EventCode, ...] = ()
    same_day_admission: bool | None = None
    statement: Statement | None = None
    exclusions: dict[Label, Annotated[int, Field(ge=0)]] = Field(default={})

    @property
    def is_timed(self) -> bool:
        return bool(self.time or self.end_date)

    def horizon(self, length: float | None) -> Horizon | None:
        """A horizon that a command gives in the unit of these times."""
        if length is not None and not 0 < length < math.inf:
            raise BadInput(f"The horizon is {length:g}, but it must be a time above 0.")
        unit = "days" if self.end_date else self.time_unit or unit_named(self.time or "")
        return None if length is None else Horizon(length, unit)

    @property
    def competing(self) -> tuple[str, ...]:
        return tuple(cell for cell, meaning in self.values.items() if match_key(str(meaning)) == "competing")

    @property
    def is_time_to_first(self) -> bool:
        return self.take == "first" or bool(self.from_ and self.end_date and not self.take)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.take not in (None, "any", "first") or (self.from_ and (self.time or self.is_of_patient)):
            raise ValueError(
                'An outcome is whether there was an event, take = "any", or the time to the "first".'
            )
        if self.span and self.span[0] < 0:
            raise ValueError(
                'An outcome cannot come before the prediction. Start its window at "0h" or later.'
            )
        if self.competing_codes and not self.is_time_to_first:
            raise ValueError(
                'competing_codes are for the time to an event. Add take = "first", or remove them.'
            )
        if self.onset and self.from_:
            raise ValueError("An outcome that is drawn from events has their times. Remove onset.")
        if self.time and self.end_date:
            raise ValueError("Give time or end_date, not both.")
        if self.time_unit and not self.is_timed:
            raise ValueError("time_unit is the unit of a column of times. Name that with time = COLUMN.")
        return self


class EpisodeMapping(Closed):
    """What an episode is, for a repeated score. Each setting but `length` names a column.

    Rows that share an `id` are one episode's scores. With no `id`, each row is an episode from its date.
    """

    id: str | None = None
    start: str | None = None
    end: str | None = None
    length: Interval | None = None

    @model_validator(mode="after")
    def _has_a_span(self) -> Self:
        if self.end and self.length:
            raise ValueError("Give end or length, not both.")
        if self.start and not self.id:
            raise ValueError("With no id, each row is an episode that starts at its date. Remove start.")
        if not (self.id or self.end or self.length):
            raise ValueError(
                'If each row is one score, name the column of its episode, as id = "COLUMN". If each is an '
                'episode, say when it ends, as end = "COLUMN", or as length = "48h" if all last as long.'
            )
        return self


class Dataset(_Located):
    """A source with its mapping. The mapping alone serves local commands, which name their own file."""

    catalogue: Path | None = None
    settle_seconds: Annotated[float, Field(ge=0, le=86400)] | None = None

    sheet: str | None = None
    header_row: Annotated[int, Field(ge=1)] | None = None
    row_names: bool | None = None
    encoding: str | None = None
    delimiter: Annotated[str, Field(pattern=r"^[\t -!#-~]$")] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    date_origin: datetime.date | None = None
    date_unit: Literal["days", "seconds", "milliseconds"] = "days"
    time_zone: str | None = None
    redcap_rows: Literal["join", "keep"] | None = None
    missing: tuple[Cell, ...] = ()

    patient_id: str | None = None
    identifiers: Literal["exact", "loose"] | None = None
    one_row_per_patient: bool = False
    date: str | None = None
    weight: str | None = None
    complete_through: datetime.date | None = None
    simulated: bool = False

    episodes: EpisodeMapping | None = None
    events: dict[str, EventSource] = Field(default={})
    columns: dict[str, ColumnMapping] = Field(default={})
    outcomes: dict[str, OutcomeMapping] = Field(default={})

    _origin: _Origin = PrivateAttr(default=_Origin())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        databases = bool(self.url) + bool(self.url_variable)
        if databases + bool(self.file) > 1:
            raise ValueError("Give one source: file, url or url_variable.")
        queries = bool(self.query) + bool(self.query_file)
        if databases != queries and (queries or not any(each.omop for each in self.events.values())):
            raise ValueError("A database needs one of url and url_variable, and one of query and query_file.")
        if self.patient_id and self.one_row_per_patient:
            raise ValueError("Give patient_id or one_row_per_patient, not both.")
        for section in (self.columns, self.outcomes):
            if len(set(map(match_key, section))) < len(section):
                raise ValueError("Two sections differ only in case, spaces or underscores. Keep one.")
        return self

    @model_validator(mode="after")
    def _events_are_there(self) -> Self:
        for name, source in self.events.items():
            if (source.query or source.query_file) and not (source.names_database or self.names_database):
                raise ValueError(f"The query of [events.{name}] needs a database. Add url or url_variable.")
        for name, entry in self.drawn:
            if (found := self.events.get(entry.from_ or "")) is None:
                raise ValueError(
                    f'{name} is from "{entry.from_}", but there is no [events.{entry.from_}]. Add it.'
                )
            if found.is_standard:
                continue
            if not entry.window or (isinstance(entry, ColumnMapping) and not entry.take):
                raise ValueError(f"Give {name} a window and a take: only OMOP and FHIR know it without.")
            if not found.value and entry.take not in ("count", "any") and isinstance(entry, ColumnMapping):
                raise ValueError(f'{name} takes a value. Add value = "COLUMN" under [events.{entry.from_}].')
        if len({match_key(name) for name, _ in self.drawn}) < len(self.drawn):
            raise ValueError("A column and an outcome that are drawn from events share a name. Rename one.")
        return self

    @field_validator("time_zone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        from zoneinfo import available_timezones

        if name and name not in available_timezones():
            raise ValueError(
                f'"{name}" is not a time zone. Write its full name, as in "Europe/London", or "UTC".'
            )
        return name

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a mapping file. Paths in it are relative to its folder."""
        try:
            dataset = read_toml(path, cls)
        except BadInput as fault:
            raise BadInput(str(fault), code=Code.DATA_UNREADABLE) from None
        dataset._origin = _Origin(str(path))
        folder, events = Path(path).parent, {}
        for name, source in dataset.events.items():
            events[name] = source.beside(folder.absolute())
            if source.omop and "://" not in source.omop and not source.names_database:
                place = folder.absolute() / Path(source.omop).expanduser()
                if place.exists() or not dataset.names_database:
                    events[name] = events[name].model_copy(update={"omop": str(place)})
        return dataset.beside(folder).model_copy(update={"events": events})

    @property
    def drawn(self) -> list[tuple[str, ColumnMapping | OutcomeMapping]]:
        """The columns and outcomes that are drawn from events."""
        sections = (self.columns, self.outcomes)
        return [(name, entry) for section in sections for name, entry in section.items() if entry.from_]

    @property
    def rows_are_admissions(self) -> bool:
        has_rows = self.file or self.query or self.query_file
        return not has_rows and any(source.is_standard for source in self.events.values())

    def omop_folder(self, name: str) -> Path | None:
        source = self.events[name]
        if not source.omop or "://" in source.omop or source.names_database:
            return None
        return Path(source.omop) if Path(source.omop).is_absolute() or not self.names_database else None

    def event_path(self, name: str) -> Path | None:
        """Where a section's events are, unless that is a database."""
        return self.events[name].file or self.events[name].fhir or self.omop_folder(name)

    @property
    def data_files(self) -> list[Path]:
        """The files and folders that hold its rows and its events."""
        return list(filter(None, (self.file, *map(self.event_path, self.events))))

    @property
    def files(self) -> list[Path]:
        """Those, and the files of its queries."""
        return [*self.data_files, *filter(None, (each.query_file for each in (self, *self.events.values())))]

    @property
    def uses_database(self) -> bool:
        return bool(self.query or self.query_file) or not all(map(self.event_path, self.events))

    @property
    def origin(self) -> str:
        """The file in which a message asks for a setting."""
        return self._origin.path

    def to_toml(self) -> str:
        import tomlkit

        return tomlkit.dumps(self.model_dump(mode="json", exclude_defaults=True))

    def save(self, path: Path | str) -> None:
        write_atomically(path, self.to_toml().encode())

    def column(self, feature: str) -> ColumnMapping:
        return _entry(self.columns, feature) or _unmapped()

    def outcome(self, name: str) -> OutcomeMapping:
        return _entry(self.outcomes, name) or OutcomeMapping()

    @property
    def columns_read_as_written(self) -> set[str]:
        """The keys of the columns in which a cell's spelling matters, and not only its number."""
        mapped = (entry.column or name for name, entry in self.columns.items() if entry.values)
        return {match_key(name) for name in (self.patient_id, *mapped) if name}

    def with_outcome_column(self, name: str, column: str | None) -> Self:
        """The same dataset, with the outcome `name` read from `column` if one is given."""
        if column is None or match_key(column) == match_key(name):
            return self
        known = _entry(self.outcomes, name) or self.outcome(column)
        return self.with_outcome(name, known, column=self.outcome(column).column or column)

    def with_outcome(self, name: str, mapping: OutcomeMapping | None = None, **settings: object) -> Self:
        """The same dataset, with these settings in the outcome's mapping."""
        others = {key: entry for key, entry in self.outcomes.items() if match_key(key) != match_key(name)}
        mapped = (mapping or self.outcome(name)).model_copy(update=settings)
        return self.model_copy(update={"outcomes": {**others, name: mapped}})


@cache
def _unmapped() -> ColumnMapping:
    return ColumnMapping()


def _entry(section: Mapping[str, Entry], name: str) -> Entry | None:
    wanted = match_key(name)
    return next((entry for key, entry in section.items() if match_key(key) == wanted), None)
