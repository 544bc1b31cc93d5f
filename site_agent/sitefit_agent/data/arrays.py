"""Views between Arrow and NumPy. Arrow's own converters import pandas, which costs more than most reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]
Hashes = NDArray[np.uint64]


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """Numbers or booleans, with no nulls."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def to_arrow(values: NDArray[Any]) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def strings(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def pick(array: pa.Array, where: Flags) -> pa.Array:
    return array.take(to_arrow(np.flatnonzero(where)))


def emptied(values: Floats, where: Flags) -> Floats:
    """`values` with NaN in those places. It is copied only if there are any."""
    return np.where(where, np.nan, values) if where.any() else values


def release_memory() -> None:
    """Arrow's allocator keeps what has been freed, and NumPy cannot use it until it is given back."""
    pa.default_memory_pool().release_unused()
