"""Lays coded columns side by side, as the matrix that models read: the largest array that a task makes."""

from dataclasses import replace

import numpy as np

from sitefit_agent.data.arrays import Floats, Indices, release_memory, to_arrow, to_numpy
from sitefit_agent.data.code.unclear import Coded
from sitefit_agent.data.read.table import SourceTable
from sitefit_agent.data.read.threads import by_column


def matrix(coded: list[Coded], rows: Indices) -> Floats:
    release_memory()
    values = np.empty((len(rows), len(coded)), order="F")

    def fill(position: int) -> None:
        coded[position].column.at(coded[position].values, rows, out=values[:, position])

    by_column(fill, range(len(coded)), len(rows))
    return values


def shared_matrix(coded: list[Coded], rows: Indices, table: SourceTable) -> Floats:
    """The same matrix, read-only, in which the table then keeps the numbers that coding left as they were.

    So they are held once, not twice. `coded` is emptied on the way, to free each column as it is moved.
    """
    release_memory()
    # The rows that the cohort leaves out go last, where only the table sees them.
    order = np.concatenate([rows, np.delete(np.arange(len(table)), rows)])
    places = np.empty(len(table), np.uint32)
    places[order] = np.arange(len(table), dtype=np.uint32)
    values = np.empty((len(table), len(coded)), order="F")
    while coded:
        each, cells = coded.pop(), values[:, len(coded)]
        if _is_worth_sharing(each):
            each.column.at(each.values, order, out=cells)
            table.exchange(each.column, replace(each.column, entries=to_arrow(cells), codes=places))
        else:
            each.column.at(each.values, rows, out=cells[: len(rows)])
    release_memory()
    values.flags.writeable = False
    return values[: len(rows)]


def _is_worth_sharing(coded: Coded) -> bool:
    """Whether its values are its column's own, to the bit, and too varied for narrow codes."""
    column = coded.column
    return (
        column.numeric
        and column.codes.itemsize >= 4
        and np.array_equal(coded.values.view(np.uint64), to_numpy(column.entries).view(np.uint64))
    )
