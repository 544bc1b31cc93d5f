"""The ledger's arrays. One that is nearly another is kept as a patch, so the ledger grows with what changed.

A patch holds its base's digest, how many bytes differ, where they are, what they are, and any further bytes.
"""

import struct
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from sitefit.domain.schema import digest_of
from sitefit_agent.gate.deferred import Deferred

_HEADER = struct.Struct("<32sI")


def array_key(content: bytes) -> str:
    return f"array/{digest_of(content)}"


def _patch_key(key: str) -> str:
    return key.replace("array/", "patch/")


class ArrayStore:
    """Reads the `new` entries and the `earlier`, and adds to the first."""

    def __init__(self, new: Deferred[bytes], earlier: Mapping[str, bytes]) -> None:
        self._new = new
        self._entries = ChainMap(new, earlier)  # type: ignore[arg-type]  # only read
        self._patches: dict[str, bytes] = {}

    def __getitem__(self, key: str) -> bytes:
        patches = []
        while key in self._patches or (whole := self._entries.get(key)) is None:
            if key not in self._patches:
                self._patches[key] = self._entries[_patch_key(key)]
            patches.append(self._patches[key])
            key = f"array/{_HEADER.unpack_from(patches[-1])[0].hex()}"
        if not patches:
            return whole
        content = bytearray(whole)
        for patch in reversed(patches):
            count = _HEADER.unpack_from(patch)[1]
            positions = np.frombuffer(patch, "<u4", count, _HEADER.size)
            rest = np.frombuffer(patch, np.uint8, offset=_HEADER.size + 4 * count)
            np.frombuffer(content, np.uint8)[positions] = rest[:count]
            content += rest[count:].data
        return bytes(content)

    def keep(
        self, content: bytes, bases: Iterable[str] = (), again: Callable[[], bytes] | None = None
    ) -> str:
        """Store an array, unless it is there already. None of the `bases` may be longer.

        One that can be made `again` is not held meanwhile.
        """
        key = array_key(content)
        if key not in self._entries and _patch_key(key) not in self._entries:
            patch = min((self._patch(content, base) for base in bases), key=len, default=content)
            if 2 * len(patch) < len(content):
                self._new[_patch_key(key)] = patch
            elif again:
                self._new.defer(key, again)
            else:
                self._new[key] = content
        return key

    def _patch(self, content: bytes, base: str) -> bytes:
        old = np.frombuffer(self[base], np.uint8)
        new = np.frombuffer(content, np.uint8, len(old))
        positions = np.flatnonzero(old != new)
        header = _HEADER.pack(bytes.fromhex(base.removeprefix("array/")), len(positions))
        return b"".join((header, positions.astype("<u4").data, new[positions].data, content[len(old) :]))
