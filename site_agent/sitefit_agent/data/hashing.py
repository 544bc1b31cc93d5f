"""64-bit hashes of text and numbers, the same on every machine and in every version.

They order rows and tell patients apart. They hide nothing: the ledger keys them before it keeps them.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sitefit_agent.data.arrays import Floats, Hashes, blocks, strings


def mix(keys: Hashes) -> Hashes:
    """SplitMix64's step: a bijection in which every bit of the input moves every bit of the output."""
    mixed = keys + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def hash_texts(texts: pa.Array) -> Hashes:
    """Hash every string at once, eight bytes at a step."""
    _, offsets, content = texts.buffers()
    edges = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    padded = np.concatenate([np.frombuffer(content or b"", np.uint8), np.zeros(8, np.uint8)])
    words = np.ndarray((len(padded) - 7,), "<u8", padded, strides=(1,))

    def hashed(spans: NDArray[np.int32]) -> Hashes:
        starts, lengths = spans[:, 0], spans[:, 1] - spans[:, 0]
        hashes = mix(lengths.astype(np.uint64))
        active = np.flatnonzero(lengths)
        for done in range(0, lengths.max(initial=0), 8):
            active = active[lengths[active] > done]
            spare_bits = 8 * np.maximum(done + 8 - lengths[active], 0).astype(np.uint64)
            hashes[active] = mix(hashes[active] ^ (words[starts[active] + done] << spare_bits))
        return hashes

    return in_blocks(hashed, np.column_stack([edges[:-1], edges[1:]]))


def hash_numbers(values: Floats) -> Hashes:
    """Zero has one hash whatever its sign, and so has NaN."""
    plain = values + 0.0
    plain[np.flatnonzero(np.isnan(plain))] = np.nan
    return mix(plain.view(np.uint64))


def named(name: str, hashes: Hashes) -> Hashes:
    """Tie hashes to their column, so that a row's hash can be their sum, in any order of columns."""
    return mix(hashes ^ _hash_name(name))


@lru_cache(maxsize=1024)
def _hash_name(name: str) -> np.uint64:
    return np.uint64(hash_texts(strings([name]))[0])


def in_blocks(hashed: Callable[[NDArray[Any]], NDArray[Any]], values: NDArray[Any]) -> NDArray[Any]:
    """`hashed(values)`. A hash has many steps, which are several times quicker on values in the cache."""
    first, *others = blocks(max(len(values), 1))
    opening = hashed(values[first])
    hashes = np.empty(len(values), opening.dtype)
    hashes[first] = opening
    for block in others:
        hashes[block] = hashed(values[block])
    return hashes
