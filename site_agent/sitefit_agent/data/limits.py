"""The largest input that the reader accepts."""

from sitefit.errors import BadInput
from sitefit.protocol.codes import Code

MAX_ROWS = 50_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 1_000_000_000
MAX_CELL_BYTES = 100_000
MAX_SKIPPED_LINES = 100_000
MAX_COLUMN_BYTES = 1 << 30
MAX_SHEET_CELLS = 100_000_000
MAX_UNPACKED_BYTES = 16 << 30
MAX_WORKBOOK_BYTES = 1 << 30
# Tables of patients pack to a tenth or so of their size.
MAX_PACKING_RATIO = 200


def too_large(source: str, what: str) -> BadInput:
    return BadInput(
        f"{source} is past the limit of {what}. Export only the rows and columns that the study needs.",
        code=Code.DATA_TOO_LARGE,
    )


def check_shape(source: str, rows: int, columns: int) -> None:
    for size, limit, noun in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise too_large(source, f"{limit:,} {noun}")


def check_unpacked(source: str, unpacked: int, packed: int, limit: int = MAX_UNPACKED_BYTES) -> None:
    if unpacked > limit:
        raise too_large(source, f"{limit >> 30} GiB unpacked")
    if unpacked > max(64 << 20, packed * MAX_PACKING_RATIO):
        raise too_large(source, f"{MAX_PACKING_RATIO} times its packed size")
