"""Dates in their usual spellings. The column proves which figure is the day, or the site declares it."""

import re
from datetime import date, timedelta

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from sitefit.errors import BadInput
from sitefit.protocol.codes import Code
from sitefit_agent.data.cells import MISSING, fold
from sitefit_agent.data.coding import examples
from sitefit_agent.data.column import Column
from sitefit_agent.data.plausibility import TOLERATED_PER_CENT

_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MONTHS = ["january", "february", "march", "april", "may", "june", "july"]
_MONTHS += ["august", "september", "october", "november", "december"]
_TIME = r"(?i)(?:t|[\pZ,:]+(?:at )?)[0-9]{1,2}:[0-9]{2}.*$"
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+")
_PARTS = re.compile(r"[0-9]+|(?!(?:st|nd|rd|th|of)\b)(?<![a-z])[a-z]+")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def read_dates(source: str, column: Column, order: str | None) -> NDArray[np.datetime64]:
    """The day of each entry, or NaT."""
    where = f'{source}, column "{column.name}" (date)'
    timeless = Column.encode(column.name, pc.replace_substring_regex(column.texts, _TIME, ""))
    texts = [fold(text) for text in timeless.texts.to_pylist()]
    days = {text: _readings(text) for text in set(texts)}
    order = order or _proved_order(where, {text: found for text, found in days.items() if found})
    dates = timeless.at(np.array([days[text].get(order) for text in texts], dtype="datetime64[D]"))
    filled = timeless.at(np.array([text not in MISSING for text in texts]))
    unread = filled & np.isnat(dates)
    if 100 * column.counts[unread].sum() > TOLERATED_PER_CENT * column.counts[filled].sum():
        raise BadInput(
            f"{where}: {column.counts[unread].sum():,} cells are not dates, such as "
            f"{examples(column, unread, column.counts)}. Check date and date_order in dataset.toml, or "
            "write dates as 2021-04-03.",
            code=Code.MISSING_DATE,
        )
    return dates


def _proved_order(where: str, days: dict[str, dict[str, date]]) -> str:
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
        fault = f'"{doubtful[0]}" is ambiguous, and no other date shows which figure is the day'
    else:
        one, other = (
            min(text for text, found in days.items() if order not in found) for order in ("dmy", "mdy")
        )
        fault = f'"{one}" cannot have the day first, and "{other}" cannot have the month first'
    choices = ", ".join(f'"{order}" ({meaning})' for order, meaning in _ORDERS.items())
    raise BadInput(f"{where}: {fault}. Set date_order in dataset.toml to {choices}.", code=Code.MISSING_DATE)


def _readings(text: str) -> dict[str, date]:
    """The date that `text` is under each order in which it is one."""
    if re.fullmatch(r"[1-7][0-9]{4}([.,][0-9]+)?", text):
        return dict.fromkeys(_ORDERS, _SPREADSHEET_EPOCH + timedelta(int(text[:5])))
    if compact := re.fullmatch(r"((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])(?:t?[0-9]{4,6})?", text):
        text = "-".join(compact.groups())
    parts = _PARTS.findall(_WEEKDAY.sub("", text))
    if len(parts) == 2 and any(len(part) == 4 and part.isdigit() for part in parts):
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
    found = {order: _date(dict(zip(layout, parts, strict=True))) for order, layout in layouts.items()}
    return {order: day for order, day in found.items() if day}


def _date(parts: dict[str, str]) -> date | None:
    named = [n for n, month in enumerate(_MONTHS, 1) if len(parts["m"]) > 2 and month.startswith(parts["m"])]
    try:
        year = int(parts["y"])
        if len(parts["y"]) == 2:
            year += 1900 if year >= 69 else 2000
        day = date(year, named[0] if named else int(parts["m"]), int(parts["d"]))
    except (ValueError, OverflowError):
        return None
    # Databases write 1900-01-01 and 9999-12-31 for "no date".
    return day if 1900 < day.year < 2300 else None
