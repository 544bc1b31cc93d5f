"""CSV and its kin, plain or gzipped, streamed through Arrow's parser."""

import codecs
import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from sitefit.protocol.feature import match_key
from sitefit_agent.data.arrays import pick, to_numpy
from sitefit_agent.data.column import SPACES, Column
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.limits import (
    MAX_CELL_BYTES,
    MAX_SKIPPED_LINES,
    check_shape,
    check_unpacked,
    too_large,
)
from sitefit_agent.data.numbers import fine_decimals
from sitefit_agent.data.table import HEADER_SEARCH_ROWS, Table, find_header, gather, is_remark, unreadable
from sitefit_agent.data.threads import threaded

_DELIMITERS = ",;\t|"
_OPENING_BYTES = 1 << 19
_BLOCK_BYTES = 1 << 22
# Longer runs of a column share more entries, and are large enough to be freed one column at a time.
_BLOCKS_IN_A_BATCH = 4
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


@dataclass(frozen=True)
class _Layout:
    """`names` is padded with blanks where every row ends in a spare delimiter."""

    delimiter: str
    names: list[str]
    lines_before_data: int


@dataclass
class _Misfits:
    """Judges each line that has more or fewer cells than the header."""

    delimiter: str
    remarks: list[str] = field(default_factory=list)
    ragged: arrow_csv.InvalidRow | None = None
    seen: int = 0

    def __call__(self, row: arrow_csv.InvalidRow) -> str:
        self.seen += 1
        if self.seen > MAX_SKIPPED_LINES:
            return "error"
        if not row.text.strip(SPACES + self.delimiter + "\x1a"):
            return "skip"
        if row.actual_columns == 1 and "\n" not in row.text and is_remark([row.text]):
            self.remarks.append(row.text)
            return "skip"
        self.ragged = row
        return "error"

    def refuse(self, source: str) -> None:
        if self.seen > MAX_SKIPPED_LINES:
            raise too_large(source, f"{MAX_SKIPPED_LINES:,} lines that are not rows")
        if row := self.ragged:
            raise unreadable(
                f"{source}, row {row.number}: {row.actual_columns} cells, where the header has "
                f"{row.expected_columns}: {row.text[:80]!r}. The file may be cut short, or a cell may "
                f"hold {self.delimiter!r} without quotes. Correct that row or export the file again."
            ) from None

    def notes(self) -> tuple[str, ...]:
        if not self.remarks:
            return ()
        return (f"Left out {len(self.remarks):,} lines of remarks, such as {self.remarks[0][:60]!r}.",)


def read_delimited(path: Path, dataset: Dataset, *, gzipped: bool) -> Table:
    text = _TextFile(path, "gzip" if gzipped else None)
    text.check_size()
    try:
        try:
            return text.read(dataset, dataset.encoding or "utf-8")
        except UnicodeError:
            return text.read(dataset, dataset.encoding or text.other_encoding())
    except (UnicodeError, LookupError):
        raise unreadable(
            f"{path} is not text in {dataset.encoding or 'UTF-8, UTF-16 or Windows-1252'}, or holds null "
            'bytes. Save it as CSV, Excel or Parquet, or set, say, encoding = "cp1250" in dataset.toml.'
        ) from None


@dataclass(frozen=True)
class _TextFile:
    path: Path
    compression: str | None

    def check_size(self) -> None:
        """Unpack once without parsing: the parser is slow over blank lines, and reports nothing meanwhile."""
        source, packed, unpacked = str(self.path), self.path.stat().st_size, 0
        check_unpacked(source, packed, packed)
        with pa.input_stream(self.path, self.compression) as stream:
            while self.compression and (block := stream.read_buffer(_BLOCK_BYTES).size):
                unpacked += block
                check_unpacked(source, unpacked, packed)

    def opening(self) -> bytes:
        with pa.input_stream(self.path, self.compression) as stream:
            return stream.read(_OPENING_BYTES)

    def other_encoding(self) -> str:
        from charset_normalizer import from_bytes

        best = from_bytes(self.opening(), cp_isolation=_ENCODINGS, threshold=1).best()
        return best.encoding if best else "cp1252"

    def read(self, dataset: Dataset, encoding: str) -> Table:
        source = str(self.path)
        opening = codecs.getincrementaldecoder(encoding)().decode(self.opening()).removeprefix("\ufeff")
        if "\0" in opening:
            raise UnicodeError
        layout = _layout(source, opening, dataset)
        misfits = _Misfits(layout.delimiter)
        try:
            batches = self._batches(layout, encoding, misfits)
            columns = gather(source, threaded(partial(_columns, layout.names, dataset), batches))
        except pa.ArrowInvalid as error:
            if "invalid UTF8" in str(error):
                raise UnicodeError from None
            if "straddl" in str(error):
                what = f"{_BLOCK_BYTES >> 20} MiB in a row (is a quote left open?)"
                raise too_large(source, what) from None
            misfits.refuse(source)
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise
            columns = ()
        for column in columns:
            _check_quotes(source, column, layout)
        return Table(source, columns, misfits.notes(), layout.delimiter)

    def _batches(self, layout: _Layout, encoding: str, misfits: _Misfits) -> Iterator[pa.Table]:
        positions = [str(position) for position in range(len(layout.names))]
        with pa.input_stream(self.path, self.compression) as stream:
            reader = arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(
                    column_names=positions,
                    skip_rows=layout.lines_before_data,
                    encoding=encoding,
                    block_size=_BLOCK_BYTES,
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=len(positions) > 1,
                    invalid_row_handler=misfits,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
            )
            while blocks := list(islice(reader, _BLOCKS_IN_A_BATCH)):
                yield pa.Table.from_batches(blocks)


def _columns(names: list[str], dataset: Dataset, batch: pa.Table) -> list[Column]:
    columns = []
    for name, chunks in zip(names, batch.columns, strict=True):
        cells = chunks.combine_chunks()
        as_text = dataset.decimal == "," or match_key(name) in dataset.columns_read_as_written
        numbers = None if as_text else fine_decimals(cells)
        columns.append(Column.encode(name, cells) if numbers is None else Column.of_numbers(name, numbers))
    return columns


def _layout(source: str, opening: str, dataset: Dataset) -> _Layout:
    depth = HEADER_SEARCH_ROWS + (dataset.header_row or 0)
    lines = list(islice(io.StringIO(opening, newline=""), depth))
    delimiter = dataset.delimiter or _delimiter(lines)
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        rows = [(row, reader.line_num) for row in reader]
    except csv.Error:
        raise too_large(source, f"{MAX_CELL_BYTES:,} bytes in a cell") from None
    check_shape(source, 0, max((len(row) for row, _ in rows), default=0))
    header = find_header(source, [row for row, _ in rows], dataset.header_row)
    names = [cell.strip(SPACES) for cell in rows[header][0]]
    first = next((row for row, _ in rows[header + 1 :] if "".join(row).strip(SPACES)), names)
    if not "".join(names[len(first) :] + first[len(names) :]).strip(SPACES):
        names = (names + [""] * len(first))[: len(first)]
    return _Layout(delimiter, names, rows[header][1])


def _delimiter(lines: list[str]) -> str:
    sample = "".join(lines)
    present = [delimiter for delimiter in _DELIMITERS if delimiter in sample]
    if len(present) < 2:
        return (present or [","])[0]
    from clevercsv import Detector

    dialect = Detector().detect(sample[:20_000], delimiters=present)
    return dialect.delimiter if dialect and dialect.delimiter else max(present, key=sample.count)


def _check_quotes(source: str, column: Column, layout: _Layout) -> None:
    """A stray quote makes one cell of the rows after it, and no parser objects."""
    if column.numeric:
        return
    for text in pick(column.entries, to_numpy(pc.match_substring(column.entries, "\n"))).to_pylist():
        if text.count(layout.delimiter) >= len(layout.names) - 1 > 0:
            raise unreadable(
                f'{source}, column "{column.name}": a quote is left open at {text[:40]!r}, so the rows after '
                "it read as one cell. Remove the stray quote or export the file again."
            )
