"""CSV and its kin, plain or compressed, streamed through Arrow's parser."""

import codecs
import io
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from sitefit.domain.feature import match_key
from sitefit_agent.data.arrays import pick, to_numpy
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.read.column import SPACES, Column
from sitefit_agent.data.read.layout import Layout, find_layout
from sitefit_agent.data.read.limits import MAX_SKIPPED_LINES, check_unpacked, too_large
from sitefit_agent.data.read.numbers import fine_decimals
from sitefit_agent.data.read.table import SourceTable, gather, is_remark, unreadable
from sitefit_agent.data.read.threads import ArrowReferences, threaded

_OPENING_BYTES = 1 << 19
_BLOCK_BYTES = 1 << 22
# Longer runs of a column share more entries, but the last is worked on while no other is parsed.
_BLOCKS_IN_A_BATCH = 4
_ROW_NAMES = "Took the first cell of each row for its name, as R writes it: the header is one cell short."
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


class _Recoded(io.RawIOBase):
    """A stream's text as UTF-8. Arrow reads it on a thread of its own, so a fault is kept for the caller."""

    def __init__(self, stream: pa.NativeFile, encoding: str, faults: list[str]) -> None:
        self._stream, self._faults = stream, faults
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._ready = b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        try:
            while len(self._ready) < size:
                block = self._stream.read(size)
                self._ready += self._decoder.decode(block, final=not block).encode()
                if not block:
                    break
        except UnicodeError as fault:
            self._faults.append(str(fault))
        given, self._ready = self._ready[:size], self._ready[size:]
        return given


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
            from_r = " (from R, with row.names = FALSE)" * (row.actual_columns == row.expected_columns + 1)
            raise unreadable(
                f"{source}, row {row.number}: {row.actual_columns} cells, where the header has "
                f"{row.expected_columns}: {row.text[:80]!r}. The file may be cut short, or a cell may "
                f"hold {self.delimiter!r} without quotes. Correct that row or export the file again{from_r}."
            ) from None

    def notes(self) -> tuple[str, ...]:
        if not self.remarks:
            return ()
        return (f"Left out {len(self.remarks):,} lines of remarks, such as {self.remarks[0][:60]!r}.",)


def read_delimited(path: Path, dataset: Dataset, compression: str | None) -> SourceTable:
    text = _TextFile(path, compression)
    text.check_size()
    try:
        try:
            return text.read(dataset, dataset.encoding or "utf-8")
        except UnicodeError:
            return text.read(dataset, dataset.encoding or text.other_encoding())
    except (UnicodeError, LookupError):
        raise unreadable(
            f"{path} is not text in {dataset.encoding or 'UTF-8, UTF-16 or Windows-1252'}, or holds null "
            "bytes. Save it as CSV, Excel or Parquet."
            + Suggestions(dataset).option("If it is text from Central Europe, say", encoding="cp1250")
        ) from None


def plain_layout(path: Path, dataset: Dataset, compression: str | None) -> Layout | None:
    """The layout of a file that starts as UTF-8 with one line of headings, which any parser reads alike."""
    try:
        layout = _TextFile(path, compression).layout(dataset, "utf-8")
    except UnicodeError:
        return None
    return None if layout.escape or layout.lines_before_data != 1 or layout.row_names else layout


def stream_columns(
    path: Path, compression: str | None, layout: Layout, positions: Sequence[int]
) -> Iterator[list[pa.Array]]:
    """Some columns of a file with a `plain_layout`, a batch at a time."""
    with closing(
        _TextFile(path, compression).batches(layout, "utf-8", _Misfits(layout.delimiter))
    ) as batches:
        for batch in batches:
            for name, chunks in zip(layout.names, batch.columns, strict=True):
                if any(map(_may_break_lines, chunks.chunks)):
                    _check_quotes(str(path), Column.encode(name, chunks.combine_chunks()), layout)
            yield [batch.column(position).combine_chunks() for position in positions]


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

    def layout(self, dataset: Dataset, encoding: str) -> Layout:
        opening = codecs.getincrementaldecoder(encoding)().decode(self.opening()).removeprefix("\ufeff")
        if "\0" in opening:
            raise UnicodeError
        return find_layout(str(self.path), opening, dataset)

    def read(self, dataset: Dataset, encoding: str) -> SourceTable:
        source, layout = str(self.path), self.layout(dataset, encoding)
        misfits = _Misfits(layout.delimiter)
        try:
            with closing(self.batches(layout, encoding, misfits)) as batches:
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
        if not all(column.blank.all() for column in columns[len(columns) - layout.spare :]):
            raise unreadable(
                f"{source} has more cells in its rows than headings. Name every column; from R, save it with "
                "row.names = FALSE."
            )
        notes = (_ROW_NAMES,) * layout.row_names + misfits.notes()
        return layout.headings.over(SourceTable(source, columns, notes, layout.delimiter))

    def batches(self, layout: Layout, encoding: str, misfits: _Misfits) -> Generator[pa.Table, None, None]:
        positions = [str(position) for position in range(len(layout.names))]
        undecodable: list[str] = []
        with pa.input_stream(self.path, self.compression) as stream, ArrowReferences() as loans:
            try:
                reader = arrow_csv.open_csv(
                    stream
                    if codecs.lookup(encoding).name == "utf-8"
                    # Buffered, the bytes are copied into Arrow's own memory.
                    else pa.BufferedInputStream(
                        pa.PythonFile(loans.lend(_Recoded(stream, encoding, undecodable)), "r"), 1 << 16
                    ),
                    arrow_csv.ReadOptions(
                        column_names=positions,
                        skip_rows=layout.lines_before_data,
                        block_size=_BLOCK_BYTES,
                        use_threads=False,
                    ),
                    arrow_csv.ParseOptions(
                        delimiter=layout.delimiter,
                        escape_char=layout.escape or False,
                        newlines_in_values=True,
                        ignore_empty_lines=len(positions) > 1,
                        invalid_row_handler=loans.lend(partial(misfits)),
                    ),
                    arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
                )
                while blocks := list(islice(reader, _BLOCKS_IN_A_BATCH)):
                    yield pa.Table.from_batches(blocks)
            finally:
                reader = None
                if undecodable:
                    raise UnicodeError


def _columns(names: list[str], dataset: Dataset, batch: pa.Table) -> list[Column]:
    columns = []
    for name, cells in zip(names, batch.columns, strict=True):
        as_text = dataset.decimal == "," or match_key(name) in dataset.columns_read_as_written
        numbers = None if as_text else fine_decimals(cells)
        columns.append(Column.encode(name, cells) if numbers is None else Column.of_numbers(name, numbers))
    return columns


def _may_break_lines(texts: pa.Array) -> bool:
    return b"\n" in texts.buffers()[2].to_pybytes()


def _check_quotes(source: str, column: Column, layout: Layout) -> None:
    """A stray quote makes one cell of the rows after it, and no parser objects."""
    if column.numeric or not _may_break_lines(column.entries):
        return
    for text in pick(column.entries, to_numpy(pc.match_substring(column.entries, "\n"))).to_pylist():
        if text.count(layout.delimiter) >= len(layout.names) - 1 > 0:
            raise unreadable(
                f'{source}, column "{column.name}": a quote is left open at {text[:40]!r}, so the rows after '
                "it read as one cell. Remove the stray quote or export the file again."
            )
