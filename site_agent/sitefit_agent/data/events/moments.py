"""Moments, to the second, on one clock.

A time with an offset is moved to UTC, and so is one without if the dataset names its `time_zone`. If no time
has a zone, all are compared as they are written. Any other mixture is refused.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sitefit.domain.codes import Code
from sitefit.domain.window import DAY
from sitefit.errors import BadInput
from sitefit_agent.data.arrays import Flags, to_arrow, to_numpy
from sitefit_agent.data.code.dates import IN_A_DAY, read_dates, with_colons
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.table import SourceTable
from sitefit_agent.data.zones import Seconds as Seconds
from sitefit_agent.data.zones import to_utc, utc_offsets

# No patient is seen outside these years: 1900-01-01 and 9999-12-31 are placeholders.
EARLIEST, LATEST = (int(np.datetime64(year, "s").astype(np.int64)) for year in ("1901", "2300"))

_ISO_DAY_LENGTH = 10
_COMPACT = r"(?i)^((?:19|20)\d\d[01]\d[0-3]\d)t?([0-2]\d)([0-5]\d)([0-5]\d)?(z|[+-]\d+)?$"
_PARTS = (
    r"(?is)^(?P<day>.*?)(?:(?:t|[\pZ,:]+(?:at )?)(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d)?(?:[.,]\d+)?)?\pZ*(?:(?P<half>[ap])\.?m\.?)?\pZ*(?P<zone>.*))?$"
)
_OFFSET = re.compile(r"(?i)(?:z|utc|gmt)?(?:([+-])([01]?\d):?([0-5]\d)?)?")


@dataclass(frozen=True)
class Moments:
    """Seconds since 1970. One that is a `whole_day` had no time of day, and is the start of its day."""

    seconds: Seconds
    whole_day: Flags
    known: Flags

    @property
    def latest(self) -> Seconds:
        """The last second at which each can have been."""
        return self.seconds + self.whole_day * (DAY - 1) if self.whole_day.any() else self.seconds


@dataclass
class Clock:
    """Reads every time in a dataset. It remembers whether they had zones, and the days that it has seen."""

    dataset: Dataset
    _examples: dict[bool, str] = field(default_factory=dict)
    _has_days: bool = False
    _days: dict[tuple[str, str], pa.Array] = field(default_factory=dict)

    def read(self, table: SourceTable, name: str, texts: pa.Array) -> Moments:
        seconds, timed, zoned = _iso(texts) or self._spelt(table, name, texts)
        known = (seconds >= EARLIEST) & (seconds < LATEST)
        if self.dataset.time_zone:
            seconds = np.where(zoned, seconds, to_utc(seconds * known, self.dataset.time_zone))
        else:
            for has_zone, found in ((True, zoned & known), (False, timed & ~zoned & known)):
                if has_zone not in self._examples and found.any():
                    self._examples[has_zone] = (
                        f"{quoted(texts[int(found.argmax())].as_py())} in {table.source}"
                    )
            self._has_days |= bool((known & ~timed).any())
            self._refuse_mixture()
        return Moments(seconds, ~timed, known)

    def of_column(self, table: SourceTable, column: Column) -> Moments:
        read = self.read(table, column.name, column.texts.take(to_arrow(column.codes)))
        return Moments(read.seconds * read.known, read.whole_day, read.known)

    @property
    def days_are_assumed(self) -> bool:
        """Whether days with no time met times in UTC, with no zone to say when such a day begins."""
        return self._has_days and True in self._examples

    def local(self, seconds: Seconds) -> Seconds:
        """As a clock on the ward showed them."""
        return seconds + utc_offsets(seconds, self.dataset.time_zone or "UTC")

    def _refuse_mixture(self) -> None:
        if len(self._examples) == 2:
            advice = Suggestions(self.dataset)
            raise BadInput(
                f"Time zones are mixed: {self._examples[True]} has one, and {self._examples[False]} "
                "has none. Name the zone of the times that have none."
                + advice.option("If they are in UTC", time_zone="UTC")
                + advice.option("If they are local times, in London say", time_zone="Europe/London"),
                code=Code.MISSING_DATE,
            )

    def _spelt(self, table: SourceTable, name: str, texts: pa.Array) -> tuple[Seconds, Flags, Flags]:
        cells = Column.encode(name, texts)
        spaced = pc.replace_substring_regex(with_colons(cells.texts), _COMPACT, r"\1 \2:\3:\4\5")
        parts = pc.extract_regex(spaced, _PARTS)
        days = Column.encode(name, parts.field("day").take(to_arrow(cells.codes)))
        hour, minute, second = (
            to_numpy(pc.utf8_lpad(parts.field(part), 1, "0").cast(pa.int64()))
            for part in ("hour", "minute", "second")
        )
        morning, evening = (to_numpy(pc.equal(pc.utf8_lower(parts.field("half")), half)) for half in "ap")
        hour = np.where(morning | evening, hour % 12 + 12 * evening, hour)
        zones = Column.encode(name, parts.field("zone"))
        offsets = np.array([_offset(table, name, zone) for zone in zones.texts.to_pylist()], np.int64)
        clock = cells.at(3600 * hour + 60 * minute + second - zones.at(offsets))
        counted = days.at(self._time_in_number(days))
        dates = self._dates(table, days)
        seconds = np.where(np.isnat(dates), LATEST, dates.astype(np.int64) * DAY + clock + counted)
        timed = cells.at(to_numpy(pc.binary_length(parts.field("hour"))) > 0) | (counted > 0)
        return seconds, timed, cells.at(zones.at(~zones.blank))

    def _dates(self, table: SourceTable, days: Column) -> NDArray[np.datetime64]:
        """Earlier batches' days are read again beside these, so that all have the same figure as the day."""
        key = table.source, days.name
        earlier = [Column.encode(days.name, self._days[key])] if key in self._days else []
        every = Column.join([days, *earlier])
        self._days[key] = every.entries
        return read_dates(table, every, self.dataset)[every.codes[: len(days.codes)]]

    def _time_in_number(self, days: Column) -> Seconds:
        """The time of day in a count from some origin, such as the half in 44000.5."""
        texts = pc.replace_substring(days.texts, ",", ".")
        numbers = pc.if_else(pc.match_substring_regex(texts, r"^\d{4,}(\.\d+)?$"), texts, "0")
        counts = to_numpy(numbers.cast(pa.float64()))
        return np.rint(counts * DAY / IN_A_DAY[self.dataset.date_unit] % DAY).astype(np.int64)


def _iso(texts: pa.Array) -> tuple[Seconds, Flags, Flags] | None:
    """The quick way, for times that are all ISO 8601, and all with an offset or all without."""
    lengths = to_numpy(pc.binary_length(texts))
    filled = texts if lengths.all() else pc.if_else(pc.equal(texts, ""), None, texts)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            filled[:100].cast(kind := pa.timestamp("us", zone))  # a cast goes on past its first failure
            stamps = filled.cast(kind).cast(pa.int64())
            seconds = to_numpy(stamps.fill_null(LATEST * 10**6) if stamps.null_count else stamps) // 10**6
            return seconds, lengths > _ISO_DAY_LENGTH, np.full(len(texts), bool(zone))
    return None


def _offset(table: SourceTable, name: str, zone: str) -> int:
    if not (found := _OFFSET.fullmatch(zone)):
        raise BadInput(
            f'{table.source}, column "{name}": {quoted(zone)} after a time is not an offset from UTC, and a '
            "zone's letters can mean several. Write it as +01:00, or leave it out and set time_zone.",
            code=Code.MISSING_DATE,
        )
    return (-1 if found[1] == "-" else 1) * (3600 * int(found[2] or 0) + 60 * int(found[3] or 0))
