"""REDCap's longitudinal and repeating exports, which spread one record over a row for each event or form."""

from dataclasses import replace

import numpy as np

from sitefit.domain.feature import match_key
from sitefit_agent.data.arrays import Indices, unique
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.limits import check_dense, check_shape
from sitefit_agent.data.read.table import SourceTable, unreadable

# As the raw export names them, and as the labelled one does.
_EVENT = ("redcap_event_name", "Event Name")
_INSTRUMENT = ("redcap_repeat_instrument", "Repeat Instrument")
_INSTANCE = ("redcap_repeat_instance", "Repeat Instance")
_ON_EVERY_ROW = {match_key(name) for name in ("redcap_data_access_group", "Data Access Group")}


def arrange_records(table: SourceTable, dataset: Dataset) -> SourceTable:
    """One row for each record, if the site asks. It must choose when events hold different fields."""
    event, instrument, instance = (_marker(table, names) for names in (_EVENT, _INSTRUMENT, _INSTANCE))
    markers = [column for column in (event, instrument, instance) if column]
    # Both exports put these columns straight after the record's identifier.
    if dataset.redcap_rows == "keep" or not markers or not (place := table.columns.index(markers[0])):
        return table
    record = table.columns[place - 1]
    fields = [column for column in table.columns if column is not record and column not in markers]
    if dataset.redcap_rows == "join":
        return _joined(table, record, markers, fields)
    _check_together(table, dataset, [column for column in (event, instrument) if column], fields)
    return table


def _marker(table: SourceTable, names: tuple[str, str]) -> Column | None:
    return next((column for column in table.columns if column.name in names), None)


def _occasions(markers: list[Column]) -> tuple[list[str], Indices]:
    """The name of each combination of event, form and instance, and the index of every row's."""
    codes = np.stack([column.codes for column in markers], axis=1)
    distinct, of_row = np.unique(codes, axis=0, return_inverse=True)
    return [" ".join(filter(None, map(Column.text, markers, each))) for each in distinct], of_row.ravel()


def _filled(column: Column) -> Indices:
    return np.flatnonzero(~column.at(column.blank))


def _has_repeats(numbers: Indices) -> bool:
    return len(unique(numbers)) < len(numbers)


def _check_together(
    table: SourceTable, dataset: Dataset, markers: list[Column], fields: list[Column]
) -> None:
    if not markers:
        return
    names, of_row = _occasions(markers)
    held = {column: set(np.unique(of_row[_filled(column)]).tolist()) for column in fields}
    kinds = {frozenset(where): column for column, where in reversed(held.items()) if where}
    apart = ((one, other) for one in reversed(kinds) for other in reversed(kinds) if not one & other)
    if pair := next(apart, None):
        one, other = (
            f"{quoted(kinds[where].name)} on those of {quoted(names[min(where)] or 'the record itself')}"
            for where in pair
        )
        advice = Suggestions(dataset)
        raise unreadable(
            f"{table.source} is a REDCap export that has a record's fields on different rows: {one}, and "
            f"{other}. Predictors and outcome must be on the same row."
            + advice.option("To join each record's rows into one", redcap_rows="join")
            + advice.option("If the rows with an outcome already hold their predictors", redcap_rows="keep")
        )


def _joined(table: SourceTable, record: Column, markers: list[Column], fields: list[Column]) -> SourceTable:
    """A field that some record has more than once becomes a column for each occasion, as `sbp [day_7]`."""
    names, of_row = _occasions(markers)
    patient = record.at(Column.encode(record.name, record.texts).codes)
    first_rows = np.unique(patient, return_index=True)[1]
    if _has_repeats(patient.astype(np.int64) * len(names) + of_row):
        raise unreadable(
            f"{table.source} has two rows for the same {quoted(record.name)}, event and instance, so they "
            "cannot be joined. Export it again from REDCap, with the record's identifier first."
        )
    columns, spread = [record.take(first_rows)], 0
    for column in fields:
        rows = _filled(column)
        if match_key(column.name) in _ON_EVERY_ROW or not _has_repeats(patient[rows]):
            parts = {column.name: rows}
        else:
            parts = {
                f"{column.name} [{names[at]}]": rows[of_row[rows] == at] for at in np.unique(of_row[rows])
            }
            spread += 1
        check_shape(table.source, len(first_rows), len(columns) + len(parts))
        check_dense(table.source, len(first_rows), len(columns) + len(parts), len(table))
        padded = column.with_empty_cell()
        for name, chosen in parts.items():
            source_rows = np.full(len(first_rows), len(table))
            source_rows[patient[chosen]] = chosen
            columns.append(replace(padded.take(source_rows), name=name))
    note = f"Joined {len(table):,} REDCap rows into {len(first_rows):,} records."
    if spread:
        note += f" {spread:,} fields that recur have a column for each occasion, named as FIELD [EVENT]."
    return replace(table, columns=tuple(columns), notes=(*table.notes, note), empty_rows=table.empty_rows[:0])
