"""A long table in files, of which only the wanted columns and rows are held."""

import glob
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sitefit_agent.data.arrays import strings, to_arrow, to_numpy
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.events.source import Where
from sitefit_agent.data.read.column import SPACES
from sitefit_agent.data.read.delimited import plain_layout, stream_columns
from sitefit_agent.data.read.layout import Layout
from sitefit_agent.data.read.parquet import parts_of
from sitefit_agent.data.read.signatures import identify
from sitefit_agent.data.read.source import read_table
from sitefit_agent.data.read.table import SourceTable, unreadable
from sitefit_agent.data.read.threads import ahead

Result = TypeVar("Result")

BATCH_ROWS = 1 << 19
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    # Nothing is downloaded, and no patient's row is spilt to disk.
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "temp_directory": "",
    "memory_limit": "384MB",
}


class Irregular(Exception):
    """A stream stopped part-way, so what was read is void. The next scan is by the reader of flat files."""


def patiently(read: Callable[[], Result]) -> Result:
    """Start again whenever a file turns out to need the other reader, which happens once for each at most."""
    while True:
        with suppress(Irregular):
            return read()


@contextmanager
def connect() -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(config=_SETTINGS) as connection:
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        # With room for the next batch, DuckDB reads on while this one is worked on.
        connection.execute("SET streaming_buffer_size = '48MB'")
        yield connection


@dataclass
class _Part:
    """One file. Regular text and Parquet are streamed. The flat files' reader reads or refuses others."""

    path: Path
    dataset: Dataset
    irregular: bool = False

    @cached_property
    def whole(self) -> SourceTable:
        return read_table(self.dataset.model_copy(update={"file": self.path}))

    @cached_property
    def layout(self) -> Layout | None:
        kind, packing = identify(self.path)
        return plain_layout(self.path, self.dataset, packing) if kind == "text" and packing != "bz2" else None

    @cached_property
    def relation(self) -> tuple[str, list[str], str | None] | None:
        """The SQL that reads it, its headings and its delimiter."""
        kind, packing = identify(self.path)
        path = _literal(glob.escape(str(self.path.absolute())))
        if kind == "parquet":
            try:
                with connect() as connection:
                    sql = f"read_parquet({path}, hive_types_autocast = false)"
                    return sql, connection.sql(f"FROM {sql}").columns, None
            except duckdb.Error:
                return None
        if not (layout := self.layout):
            return None
        types = ", ".join(f"c{position}: 'VARCHAR'" for position in range(len(layout.names)))
        sql = (
            f"read_csv({path}, auto_detect = false, header = true, hive_partitioning = false, quote = '\"', "
            f"escape = '\"', delim = {_literal(layout.delimiter)}, compression = '{packing or 'none'}', "
            f"buffer_size = {8 << 20}, columns = {{{types}}})"
        )
        return sql, layout.names, layout.delimiter

    @property
    def names(self) -> list[str]:
        return self.relation[1] if self.relation else self.whole.names

    @property
    def delimiter(self) -> str | None:
        return self.relation[2] if self.relation else self.whole.delimiter

    def scan(self, columns: Sequence[str], where: Where) -> Iterator[list[pa.Array]]:
        if self.irregular or not self.relation:
            yield from self._scan_whole(columns, where)
            return
        try:
            if self.layout and not where:
                # With no rows to sift, Arrow's parser takes under half of DuckDB's processor time.
                positions = list(map(self.names.index, columns))
                yield from ahead(stream_columns(self.path, identify(self.path)[1], self.layout, positions))
            else:
                yield from self._sift(self.relation[0], columns, where)
        except (duckdb.Error, OSError, pa.ArrowInvalid):
            self.irregular = True
            raise Irregular from None

    def _sift(self, relation: str, columns: Sequence[str], where: Where) -> Iterator[list[pa.Array]]:
        cells = {name: f"#{self.names.index(name) + 1}::VARCHAR" for name in (*columns, *where)}
        tests = (_among(cells[name], codes) for name, codes in where.items())
        sql = f"SELECT {', '.join(map(cells.__getitem__, columns))} FROM {relation}"
        with connect() as connection:
            found = connection.sql(f"{sql} WHERE {' OR '.join(tests) or 'true'}")
            for batch in found.to_arrow_reader(BATCH_ROWS):
                yield [each.fill_null("") if each.null_count else each for each in batch.columns]

    def _scan_whole(self, columns: Sequence[str], where: Where) -> Iterator[list[pa.Array]]:
        by_name = {column.name: column for column in self.whole.columns}
        wanted = np.full(len(self.whole), not where)
        for name, codes in where.items():
            wanted |= by_name[name].at(to_numpy(pc.is_in(by_name[name].texts, strings(list(codes)))))
        rows = np.flatnonzero(wanted)
        for start in range(0, len(rows), BATCH_ROWS):
            block = rows[start : start + BATCH_ROWS]
            yield [by_name[name].texts.take(to_arrow(by_name[name].codes[block])) for name in columns]


class FileTable:
    """A file, or a folder of the parts of one table."""

    def __init__(self, path: Path, dataset: Dataset) -> None:
        self.source = str(path)
        if not path.is_dir() and not path.is_file():
            raise unreadable(f"There is no file or folder at {path}. Correct its path in {dataset.origin}.")
        self._parts = [_Part(part, dataset) for part in (parts_of(path) if path.is_dir() else [path])]
        try:
            self.names, self.delimiter = self._parts[0].names, self._parts[0].delimiter
            odd = next((part for part in self._parts if sorted(part.names) != sorted(self.names)), None)
        except OSError as error:
            raise unreadable(
                f"{path}: {error.strerror or error}. Check the file and who may read it."
            ) from None
        if odd:
            raise unreadable(
                f"{path}: {odd.path.name} and {self._parts[0].path.name} have different columns, so they are "
                "not one table. Give one file, or a folder that holds only the parts of one table."
            )

    def scan(self, columns: Sequence[str], where: Where) -> Iterator[list[pa.Array]]:
        for part in self._parts:
            yield from part.scan(columns, where)


def _among(cell: str, codes: Collection[str]) -> str:
    """Trimming is slow, so only a cell that starts or ends with something unusual is trimmed."""
    listed = ", ".join(map(_literal, sorted(codes)))
    padded = f"{cell} < '!' OR {cell} > '~' OR ends_with({cell}, ' ') OR ends_with({cell}, chr(160))"
    return f"CASE WHEN {padded} THEN trim({cell}, {_literal(SPACES)}) ELSE {cell} END IN ({listed})"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
