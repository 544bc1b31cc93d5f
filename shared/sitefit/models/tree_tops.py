"""The top levels of every tree, decided for many patients at once.

A set of patients is a row of bits, so one operation takes 64 of them through a split. Nothing is rounded:
each patient ends at the node that a walk would reach.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sitefit.models.arrays import Floats

Nodes = NDArray[np.intp]
Sets = NDArray[np.uint64]

# Each level has twice the splits of the last, so below these a walk is as quick.
MOST_LEVELS = 6
_CUTS_AT_ONCE = 64
_PLACES_AT_ONCE = 1 << 17
_BITS_AT_ONCE = 1 << 26
_EVERYONE = ~np.uint64(0)


class TreeTops:
    """The first `levels` of each tree, made complete: a leaf is a split that sends everyone back to it."""

    def __init__(
        self,
        roots: Nodes,
        column: Nodes,
        left: Nodes,
        cut: Floats,
        missing_right: NDArray[np.bool_],
        levels: int,
    ) -> None:
        # Places × trees. Bit k of a node's place is the turn taken at level k.
        nodes, above = roots[None], []
        for _ in range(levels):
            above.append(nodes)
            nodes = np.concatenate([left[nodes], left[nodes] + (left[nodes] != nodes)])
        self.levels, self.ends = levels, np.ascontiguousarray(nodes.T)
        used, places = np.unique(np.concatenate(above), return_inverse=True)
        questions, asked = np.unique(
            np.column_stack([column[used], cut[used], missing_right[used]]), axis=0, return_inverse=True
        )
        self._asked = np.split(asked.ravel()[places], 2 ** np.arange(1, levels) - 1)
        self._column, self._cut = questions[:, 0].astype(np.intp), questions[:, 1].copy()
        self._missing_right = np.flatnonzero(questions[:, 2])
        starts = np.union1d(
            np.unique(self._column, return_index=True)[1], range(0, len(questions), _CUTS_AT_ONCE)
        )
        self._runs = list(pairwise([*starts.tolist(), len(questions)]))
        self.most_patients = int(np.clip(_BITS_AT_ONCE // len(questions), 512, 8192))

    def places(self, block: Floats) -> Iterator[tuple[slice, NDArray[np.uint8]]]:
        """A few trees at a time, as trees × patients: which of its tree's `ends` each patient reaches."""
        answers, rows = self._answers(block), block.shape[1]
        step = max(_PLACES_AT_ONCE // rows, 1)
        for first in range(0, len(self.ends), step):
            trees = slice(first, first + step)
            yield trees, self._places(answers, trees)[:, :rows]

    def _answers(self, block: Floats) -> Sets:
        """For each distinct split, the patients whom it sends right."""
        block = np.pad(block, ((0, 0), (0, -block.shape[1] % 64)))
        right = np.empty((self._cut.size, block.shape[1] // 64), np.uint64)
        with np.errstate():
            # With its usual buffer NumPy copies short rows end to end, which takes four times as long.
            np.setbufsize(64)
            for start, stop in self._runs:
                right[start:stop] = _packed(block[self._column[start]] > self._cut[start:stop, None])
        if (missing := _packed(np.isnan(block))).any():
            right[self._missing_right] |= missing[self._column[self._missing_right]]
        return right

    def _places(self, answers: Sets, trees: slice) -> NDArray[np.uint8]:
        count = len(self.ends[trees])
        here = np.empty((2**self.levels, count, answers.shape[1]), np.uint64)
        here[0] = _EVERYONE
        place = np.zeros((count, 64 * answers.shape[1]), np.uint8)
        for asked in self._asked:
            width = len(asked)
            right = answers.take(asked[:, trees], axis=0, out=here[width : 2 * width], mode="clip")
            right &= here[:width]
            here[:width] ^= right
            place += np.unpackbits(np.bitwise_or.reduce(right).view(np.uint8), axis=1) * width
        return place


def _packed(members: NDArray[np.bool_]) -> Sets:
    return np.packbits(members, axis=1).view(np.uint64)
