"""A Parquet file, or a folder of its parts as Spark, Hive and Arrow write them."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile, read_metadata

from sitefit_agent.data.read.advice import quoted
from sitefit_agent.data.read.column import SPACES, Column
from sitefit_agent.data.read.limits import check_dense, check_shape, check_unpacked, memory_for
from sitefit_agent.data.read.table import SourceTable, gather, unreadable
from sitefit_agent.data.read.typed import from_arrow

_BATCH_ROWS = 1 << 16
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# Such a table's folder keeps the parts that later writes replaced, so its rows would be counted twice.
_VERSIONED = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata": "Iceberg"}


def parts_of(folder: Path) -> list[Path]:
    """The files of a table that has been written whole, without markers such as _SUCCESS and .part-0.crc."""
    if (folder / "_temporary").exists():
        raise unreadable(f"{folder} is still being written, or its export failed: it holds _temporary.")
    for marker, kind in _VERSIONED.items():
        if (folder / marker).is_dir():
            raise unreadable(f"{folder} is a {kind} table. Export its current rows as plain Parquet.")
    parts = sorted(
        path
        for path in folder.rglob("*")
        if not any(name[0] in "._" and "=" not in name for name in path.relative_to(folder).parts)
        and path.is_file()
    )
    if not parts:
        raise unreadable(f"{folder} is a folder with no data in it. Check the export.")
    return parts


def _parquet_parts(folder: Path) -> list[Path]:
    for part in (parts := parts_of(folder)):
        with part.open("rb") as file:
            if file.read(4) != b"PAR1":
                raise unreadable(
                    f"{folder} is a folder, and {part.relative_to(folder)} in it is not Parquet. Give one "
                    "file, or a folder that holds only the parts of one Parquet table."
                )
    return parts


def read_parquet(path: Path) -> SourceTable:
    parts = _parquet_parts(path) if path.is_dir() else [path]
    source, packed = str(path), sum(part.stat().st_size for part in parts)
    facts = [read_metadata(part) for part in parts]
    rows, width = sum(each.num_rows for each in facts), max(each.num_columns for each in facts)
    check_shape(source, rows, width)
    check_dense(source, rows, width, packed)
    groups = (each.row_group(group) for each in facts for group in range(each.num_row_groups))
    check_unpacked(source, sum(group.total_byte_size for group in groups), packed)
    nested = [field.name for field in facts[0].schema.to_arrow_schema() if pa.types.is_nested(field.type)]
    notes = tuple(f"Left out the column {quoted(name)}, whose cells are lists or records." for name in nested)
    return SourceTable(source, gather(source, _parts(path, parts, packed)), notes)


def _parts(path: Path, parts: list[Path], packed: int) -> Iterator[list[Column]]:
    names: list[str] = []
    unpacked = 0
    for part in parts:
        folders = (name.split("=", 1) for name in part.relative_to(path).parts[:-1] if "=" in name)
        partitions = [(unquote(key), "" if text == _NO_VALUE else unquote(text)) for key, text in folders]
        for batch in _batches(part, packed):
            held, rows = {column.name for column in batch}, len(batch[0].codes)
            batch += [Column.constant(key, rows, text) for key, text in partitions if key not in held]
            unpacked += sum(column.entries.nbytes for column in batch if not column.numeric)
            check_unpacked(str(path), unpacked, packed)
            found = [column.name for column in batch]
            names = names or found
            if sorted(found) != sorted(names):
                odd = ", ".join(map(quoted, sorted(set(found) ^ set(names))))
                raise unreadable(
                    f"{path}: only some parts have the columns {odd}, so they are not one table. Export it "
                    "again to an empty folder."
                )
            yield batch if found == names else sorted(batch, key=lambda column: names.index(column.name))


def _batches(path: Path, packed: int) -> Iterator[list[Column]]:
    """Text is read as a dictionary, so that a long cell is held once however often it is repeated."""
    facts = read_metadata(path)
    flat = [field.name for field in facts.schema.to_arrow_schema() if not pa.types.is_nested(field.type)]
    texts, longest = [], 1
    for index, column in enumerate(facts.schema):
        if column.path not in flat:
            continue
        chunks = [facts.row_group(group).column(index) for group in range(facts.num_row_groups)]
        longest = max(longest, column.length)
        if column.physical_type != "BYTE_ARRAY":
            continue
        if any("DELTA" in encoding for chunk in chunks for encoding in chunk.encodings):
            # Arrow makes no dictionary of these, and each cell could be as long as its whole chunk.
            longest = max(longest, *(chunk.total_uncompressed_size for chunk in chunks))
        else:
            texts.append(column.path)
    batch_rows = min(_BATCH_ROWS, 1 + memory_for(packed) // (4 * longest))
    with ParquetFile(path, metadata=facts, read_dictionary=texts) as file:
        for batch in file.iter_batches(batch_rows, columns=list(dict.fromkeys(flat))) if flat else ():
            names = (name.strip(SPACES) for name in batch.schema.names)
            yield list(map(from_arrow, names, batch.columns))
