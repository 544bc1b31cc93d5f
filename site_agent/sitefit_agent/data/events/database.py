"""A long table in a database, which is asked only for the wanted columns and rows."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sql

from sitefit_agent.data.arrays import strings
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.events.source import Where
from sitefit_agent.data.read.query import connected, database_name, query_text
from sitefit_agent.data.read.typed import as_text

_BATCH_ROWS = 50_000
# Oracle takes no longer list.
_LONGEST_LIST = 1000


class DatabaseTable:
    """One of a database's tables, or else the rows of the dataset's query."""

    delimiter: str | None = None

    def __init__(self, dataset: Dataset, name: str | None = None, schema: str | None = None) -> None:
        self._dataset = dataset
        self.source = f"{f'Table {name}' if name else 'The query of events'} on {database_name(dataset)}"
        self._rows: Any = (
            sql.table(name, schema=schema)
            if name
            # The query goes as written: no :name in it marks a parameter.
            else sql.text(query_text(dataset).replace(":", r"\:")).columns().subquery("events")
        )
        with connected(dataset, self.source) as connection:
            first = connection.execute(sql.select(sql.text("*")).select_from(self._rows).limit(1))
            self.names = list(first.keys())
            self._example = dict(zip(self.names, first.first() or (), strict=False))

    def scan(self, columns: Sequence[str], where: Where) -> Iterator[list[pa.Array]]:
        chosen: Any = sql.select(*(sql.column(name).label(f"c{at}") for at, name in enumerate(columns)))
        tests = [test for name, codes in where.items() for test in self._among(name, codes)]
        query = chosen.select_from(self._rows).where(sql.or_(sql.false(), *tests) if where else sql.true())
        with connected(self._dataset, self.source) as connection:
            for rows in (
                connection.execution_options(stream_results=True).execute(query).partitions(_BATCH_ROWS)
            ):
                yield [strings(list(map(as_text, cells))) for cells in zip(*rows, strict=True)]

    def _among(self, name: str, codes: Collection[str]) -> Iterator[sql.ColumnElement[bool]]:
        """Codes are sent in the column's own type where that is known, so that its index can serve."""
        example, values = self._example.get(name), list[Any](sorted(codes))
        column: sql.ColumnElement[Any] = sql.column(name)
        if isinstance(example, int):
            values = [int(code) for code in values if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", code)]
            column = sql.column(name, sql.BigInteger)
        elif not isinstance(example, str):
            column = sql.cast(column, sql.String(255))
        for start in range(0, len(values), _LONGEST_LIST):
            yield column.in_(values[start : start + _LONGEST_LIST])


def table_names(dataset: Dataset, schema: str | None) -> list[str]:
    with connected(dataset, f"Listing the tables on {database_name(dataset)}") as connection:
        inspector = sql.inspect(connection)
        return [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
