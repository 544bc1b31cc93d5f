"""Dates in their usual spellings. The column proves which figure is the day, or the site declares it."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit_agent.data.code.codes import examples
from sitefit_agent.data.code.plausibility import TOLERATED_PER_CENT
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.cells import MISSING, fold
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.table import SourceTable

_ORDERS = {"dmy": "day", "mdy": "month", "ymd": "year"}
_MONTHS = ["january", "february", "march", "april", "may", "june", "july"]
_MONTHS += ["august", "september", "october", "november", "december"]
_MONTH_NUMBERS = {name[:end]: n for n, name in enumerate(_MONTHS, 1) for end in range(3, len(name) + 1)}
_TIME = r"(?i)(?:t|[\pZ,:]+(?:at )?)[0-9]{1,2}:[0-9]{2}.*$"
_TIME_AFTER_TEN = r"^[0-9/.-]{10}[T ][0-9]{2}:[0-9]{2}.*$"
# After a whole date, a time such as 14.30.05, 14h30 or 1430.
_OTHER_TIME = r"^(\d+[-/.]\w+[-/.]\d+)[\pZ,]+([0-2]?\d)[.h]?([0-5]\d)(?:\.?([0-5]\d))?\b"
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+")
_PARTS = re.compile(r"[0-9]+|(?!(?:st|nd|rd|th|of)\b)(?<![a-z])[a-z]+")
_COUNT = re.compile(r"-?[0-9]+([.,][0-9]+)?(e\+[0-9]+)?")
_COMPACT = re.compile(r"((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])(?:t?(?:[0-9]{2}){2,3})?")
# What databases and spreadsheets write for no date: zero, or a day in the first or last year that they allow.
_NO_YEAR = "(?:0000|0001|1753|1800|1899|1900|2999|3000|4712|9999)"
_PLACEHOLDER = re.compile(
    rf"0|{_NO_YEAR}(?:[-/.][0-9]{{1,2}}[-/.][0-9]{{1,2}}|0000|0101|123[01])|\w+[-/. ]\w+[-/., ]+{_NO_YEAR}"
    rf"|[0-9]{{1,2}}[a-z]{{3}}{_NO_YEAR}"
)
IN_A_DAY = {"days": 1, "seconds": 86_400, "milliseconds": 86_400_000}
_ORIGINS = {
    "Excel": (date(1899, 12, 30), "days"),
    "Excel's 1904 date system": (date(1904, 1, 1), "days"),
    "SAS or Stata": (date(1960, 1, 1), "days"),
    "R": (date(1970, 1, 1), "days"),
    "SPSS": (date(1582, 10, 14), "seconds"),
    "SAS, as times": (date(1960, 1, 1), "seconds"),
    "Stata, as times": (date(1960, 1, 1), "milliseconds"),
    "R or Unix, as times": (date(1970, 1, 1), "seconds"),
    "Java or JavaScript": (date(1970, 1, 1), "milliseconds"),
}
# Counted from 1960 or 1970, a day number this large lies after 2049.
_ONLY_A_SPREADSHEET_DAY = 32_873
_LIKELY_YEARS = range(1940, 2100)


def read_dates(table: SourceTable, column: Column, dataset: Dataset) -> NDArray[np.datetime64]:
    """The day of each entry, or NaT."""
    where, advice = f'{table.source}, column "{column.name}" (date)', Suggestions(dataset)
    timeless = _without_times(column)
    texts = [fold(text) for text in timeless.texts.to_pylist()]
    absent = {fold(str(cell)) for cell in dataset.missing}
    texts = ["" if text in absent or _PLACEHOLDER.fullmatch(text) else text for text in texts]
    days = {text: _readings(text) for text in set(texts)}
    counts = {
        text: float(text.replace(",", ".")) for text in days if not days[text] and _COUNT.fullmatch(text)
    }
    if counts and (origin := _origin(where, counts, table, dataset)):
        counted = {text: _day_after(*origin, count) for text, count in counts.items()}
        days |= {text: dict.fromkeys(_ORDERS, day) for text, day in counted.items() if day}
    order = dataset.date_order or _proved_order(
        where, {t: found for t, found in days.items() if found}, advice
    )
    dates = timeless.at(np.array([days[text].get(order) for text in texts], dtype="datetime64[D]"))
    filled = timeless.at(np.array([text not in MISSING for text in texts]))
    unread = filled & np.isnat(dates)
    if 100 * column.counts[unread].sum() > TOLERATED_PER_CENT * column.counts[filled].sum():
        raise BadInput(
            f"{where}: {column.counts[unread].sum():,} cells are not dates, such as "
            f"{examples(column, unread, column.counts)}. Check date, date_order and date_origin "
            f"{advice.place}, or write dates as 2021-04-03.",
            code=Code.MISSING_DATE,
        )
    return dates


def _without_times(column: Column) -> Column:
    """Its rows are the column's entries. Cutting the usual ones short leaves few for the slow patterns."""
    usual = pc.match_substring_regex(column.texts, _TIME_AFTER_TEN)
    cut = pc.binary_slice(column.texts.view(pa.binary()), 0, 10).view(pa.string())
    shorter = Column.encode(column.name, pc.if_else(usual, cut, column.texts))
    days = Column.encode(column.name, pc.replace_substring_regex(with_colons(shorter.entries), _TIME, ""))
    return replace(days, codes=shorter.at(days.codes))


def with_colons(texts: pa.Array) -> pa.Array:
    """With colons in each time of day that has dots, an h or nothing in their place."""
    return pc.replace_substring_regex(texts, _OTHER_TIME, r"\1 \2:\3:\4")


def _origin(
    where: str, counts: dict[str, float], table: SourceTable, dataset: Dataset
) -> tuple[date, str] | None:
    """What bare numbers count from, and in what. Each program has its own origin, so none is assumed."""
    if dataset.date_origin:
        return dataset.date_origin, dataset.date_unit
    # Others are stand-ins, such as 0 and 99999, or are no dates at all.
    likely = sorted((count, text) for text, count in counts.items() if count >= 3000 and _likely_days(count))
    if not likely:
        return None
    if table.day_zero and likely[0][0] >= _ONLY_A_SPREADSHEET_DAY and likely[-1][0] < 100_000:
        return table.day_zero, "days"
    count, text = likely[len(likely) // 2]
    options = (
        Suggestions(dataset).option(
            f"If it is {day} (from {program})",
            date_origin=_ORIGINS[program][0],
            **({} if _ORIGINS[program][1] == dataset.date_unit else {"date_unit": _ORIGINS[program][1]}),
        )
        for program, day in _likely_days(count).items()
    )
    raise BadInput(
        f"{where} holds bare numbers, such as {text}, and programs count from different days."
        + "".join(options),
        code=Code.MISSING_DATE,
    )


def _likely_days(count: float) -> dict[str, date]:
    """By program. A count that stays within a year of its origin is in a larger unit."""
    days = {program: _day_after(*origin, count) for program, origin in _ORIGINS.items()}
    return {
        program: day
        for program, day in days.items()
        if day and day.year in _LIKELY_YEARS and day.year > _ORIGINS[program][0].year + 1
    }


def _day_after(origin: date, unit: str, count: float) -> date | None:
    with suppress(OverflowError, ValueError):
        return _real(origin + timedelta(count // IN_A_DAY[unit])) if count else None
    return None


def _proved_order(where: str, days: dict[str, dict[str, date]], advice: Suggestions) -> str:
    """The one order that fits. 21/04/03 may have the year first only if that brings the dates closer."""
    spans = {
        order: max(found[order] for found in days.values()) - min(found[order] for found in days.values())
        for order in _ORDERS
        if days and all(order in found for found in days.values())
    }
    orders = [order for order in spans if order != "ymd" or spans[order] < spans.get("dmy", timedelta(0))]
    if not days:
        return "dmy"
    doubtful = sorted(text for text, found in days.items() if len({found.get(order) for order in orders}) > 1)
    if orders and not doubtful:
        return orders[0]
    if orders:
        fault = f"{quoted(doubtful[0])} is ambiguous, and no other date shows which figure is the day."
        fault += "".join(advice.option(f"If the {_ORDERS[o]} comes first", date_order=o) for o in orders)
    else:
        one, other = (
            min(text for text, found in days.items() if order not in found) for order in ("dmy", "mdy")
        )
        fault = (
            f"{quoted(one)} cannot have the day first, and {quoted(other)} cannot have the month first. "
            "Write all dates one way."
        )
        fault += "".join(
            advice.option(f"If the {first} comes first, in all but a stray few", date_order=order)
            for order, first in _ORDERS.items()
        )
    raise BadInput(f"{where}: {fault}", code=Code.MISSING_DATE)


def _readings(text: str) -> dict[str, date]:
    """The date that `text` is under each order in which it is one."""
    if compact := _COMPACT.fullmatch(text):
        text = "-".join(compact.groups())
    parts = _PARTS.findall(_WEEKDAY.sub("", text))
    if (
        len(parts) == 2
        and not re.fullmatch(r"[0-9]{4}[.,][0-9]", text)
        and any(len(part) == 4 and part.isdigit() for part in parts)
    ):
        parts = [*sorted(parts, key=lambda part: not (len(part) == 4 and part.isdigit())), "1"]
    if len(parts) != 3:
        return {}
    if len(parts[0]) == 4 and parts[0].isdigit():
        layouts = dict.fromkeys(_ORDERS, "ymd")
    elif parts[0].isalpha() or parts[1].isalpha():
        named = "mdy" if parts[0].isalpha() else "dmy"
        layouts = {"dmy": named, "mdy": named, "ymd": "ymd" if len(parts[2]) < 3 else named}
    else:
        layouts = {order: order for order in _ORDERS}
    found = {layout: _date(dict(zip(layout, parts, strict=True))) for layout in set(layouts.values())}
    return {order: day for order, layout in layouts.items() if (day := found[layout])}


def _date(parts: dict[str, str]) -> date | None:
    try:
        year = int(parts["y"])
        if len(parts["y"]) == 2:
            year += 1900 if year >= 69 else 2000
        day = date(year, _MONTH_NUMBERS.get(parts["m"]) or int(parts["m"]), int(parts["d"]))
    except (ValueError, OverflowError):
        return None
    return _real(day)


def _real(day: date) -> date | None:
    """No patient is seen outside these years."""
    return day if 1900 < day.year < 2300 else None
