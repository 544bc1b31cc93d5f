"""Views between Arrow and NumPy. Arrow's own converters import pandas, which costs more than most reads."""

import mmap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]
Hashes = NDArray[np.uint64]

# A table or a cohort past this size is large: work on it spends time to spare memory.
LARGE_BYTES = 256 << 20


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Numbers or booleans, with no nulls."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def with_gaps(numbers: pa.Array) -> Floats:
    """Doubles, with NaN for each null. Arrow's own `fill_null` is slower, and imports pandas."""
    if not numbers.null_count:
        return to_numpy(numbers)
    values = np.frombuffer(numbers.buffers()[1], count=len(numbers), offset=8 * numbers.offset).copy()
    values[np.flatnonzero(to_numpy(numbers.is_null()))] = np.nan
    return values


def with_nulls(array: pa.Array, where: Flags) -> pa.Array:
    """A whole array that has no nulls, with one in each of those places."""
    validity = pa.py_buffer(np.packbits(~where, bitorder="little"))
    return pa.Array.from_buffers(array.type, len(array), [validity, *array.buffers()[1:]])


def to_arrow(values: NDArray[Any]) -> pa.Array:
    held = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(held)])


def strings(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def pick(array: pa.Array, where: Flags) -> pa.Array:
    return array.take(to_arrow(np.flatnonzero(where)))


def emptied(values: Floats, where: Flags) -> Floats:
    """`values` with NaN in those places. It is copied only if there are any."""
    return np.where(where, np.nan, values) if where.any() else values


def compact(flags: Flags) -> Flags:
    """The same flags, which take no memory if none is set."""
    return flags if flags.any() else np.broadcast_to(False, len(flags))


def narrowed(places: Indices) -> NDArray[Any]:
    """Rows' numbers in half the memory, if they are many. NumPy is slower to index by those."""
    return places.astype(np.int32) if len(places) > 1 << 20 else places


def blocks(rows: int, size: int = 1 << 15) -> Iterator[slice]:
    """Rows a cache's worth at a time, so that the steps of a calculation need no arrays of full length."""
    return (slice(start, start + size) for start in range(0, rows, size))


def mapped(size: int) -> Floats:
    """`np.empty` outside the heap: it takes no memory until it is written to, and none once it is freed."""
    try:
        return np.frombuffer(mmap.mmap(-1, 8 * size, access=mmap.ACCESS_COPY))
    except OSError:
        raise MemoryError from None


def release_memory() -> None:
    """Arrow's allocator and the system's keep what has been freed, where a larger array cannot use it."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()


def unique(values: NDArray[Any]) -> NDArray[Any]:
    """`np.unique` by sorting. Asked for no counts it hashes, which is far slower when most values differ."""
    return np.unique(values, return_counts=True)[0]
