"""Ensembles of decision trees, whose leaves are added up."""

from collections.abc import Iterator
from functools import cached_property, reduce
from operator import iadd
from typing import Any, ClassVar

import numpy as np

from sitefit.domain.method import Ability
from sitefit.models.arrays import Floats, Weights
from sitefit.models.tree_tops import MOST_LEVELS, Nodes, TreeTops

MAX_TREES = 10_000
MAX_NODES = 2_000_000
MAX_DEPTH = 100

# Nodes are numbered across the ensemble. A split sends a value that is at most `value` to node `left`, and
# any other to `left + 1`. A leaf is its own `left`, and `value` is what it adds. Leaves are added in the
# type of `value`, which for XGBoost is float32.
_TYPES = {
    "roots": ["int32"],
    "column": ["int32"],
    "left": ["int32"],
    "value": ["float64", "float32"],
    "missing_left": ["bool"],
}

_WALKS_AT_ONCE = 1 << 15
_FEWEST_FOR_TOPS = 128


class Trees:
    """An ensemble over `inputs` columns. Raises ValueError unless `weights` are well-formed trees."""

    lacks: ClassVar[dict[Ability, str]] = {
        "train": "Trees have no weights that gradient descent can tune.",
        "rescale": "A split means something in its own units only.",
    }

    def __init__(self, weights: Weights, inputs: int, *, float32: bool) -> None:
        _check_arrays(weights)
        self.float32 = float32
        self._roots, self._column, self._left = (
            weights[name].astype(np.intp) for name in ("roots", "column", "left")
        )
        leaf = self._left == np.arange(self._left.size)
        if not ((self._column >= 0) & (self._column < inputs)).all():
            raise ValueError("a tree splits on a column that the model lacks")
        nodes = np.concatenate([self._roots, self._left[~leaf], self._left[~leaf] + 1])
        # With one way in to each node, no walk from a root can meet a cycle.
        if not np.array_equal(np.sort(nodes), np.arange(leaf.size)):
            raise ValueError("its trees have a cycle, or a node that is shared, unused or absent")
        self._value = weights["value"]
        self._cut = np.where(leaf, np.inf, self._value).astype(np.float64)
        self._missing_right = ~(weights["missing_left"] | leaf)
        self._depths = self._measure(leaf)
        self.parameters = int(leaf.size)
        self.cost = 10 * int(self._depths.max() + 1) * self._roots.size

    def _measure(self, leaf: np.ndarray) -> np.ndarray:
        depths = np.zeros(self._roots.size, dtype=np.intp)
        nodes, trees = self._roots, np.arange(self._roots.size)
        for depth in range(MAX_DEPTH + 1):
            depths[trees] = depth
            left, trees = self._left[nodes[~leaf[nodes]]], trees[~leaf[nodes]]
            if not left.size:
                return depths
            nodes, trees = np.concatenate([left, left + 1]), np.tile(trees, 2)
        raise ValueError(f"a tree is past the limit of {MAX_DEPTH} levels")

    def walk(self) -> tuple[Any, ...]:
        """For an export: the roots; each node's column, left, cut, way for a gap and value; and the depth."""
        places = (each.astype(np.int64) for each in (self._roots, self._column, self._left))
        return *places, self._cut, self._missing_right, self._value, int(self._depths.max())

    def __call__(self, block: Floats) -> Floats:
        if self.float32:
            block = block.astype(np.float32).astype(np.float64)
        if block.shape[1] < _FEWEST_FOR_TOPS:
            return self._total(self._leaves_from_roots(block))
        parts = np.array_split(block, -(-block.shape[1] // self._tops.most_patients), axis=1)
        return np.concatenate([self._total(self._leaves_from_tops(part.copy())) for part in parts])

    def _total(self, leaves: Iterator[Floats]) -> Floats:
        # One tree at a time, so that the order of a patient's sum does not depend on the batch.
        return reduce(iadd, leaves, self._value.dtype.type(0)).astype(np.float64)

    def _leaves_from_roots(self, block: Floats) -> Iterator[Floats]:
        step = _WALKS_AT_ONCE // block.shape[1]
        for first in range(0, self._roots.size, step):
            nodes = np.repeat(self._roots[first : first + step, None], block.shape[1], axis=1)
            yield from self._walked(block, nodes, self._depths[first : first + step].max())

    def _leaves_from_tops(self, block: Floats) -> Iterator[Floats]:
        for trees, places in self._tops.places(block):
            ends, below = self._tops.ends[trees], self._depths[trees].max() - self._tops.levels
            if below > 0:
                yield from self._walked(block, np.array(list(map(np.ndarray.take, ends, places))), below)
            else:
                yield from map(np.ndarray.take, self._value[ends], places)

    def _walked(self, block: Floats, nodes: Nodes, levels: int) -> Floats:
        """The values that are `levels` below the `nodes`, which are trees × patients."""
        cells, rows = block.ravel(), np.arange(block.shape[1])
        has_gaps = np.isnan(cells).any()
        for _ in range(levels):
            x = cells.take(self._column.take(nodes) * rows.size + rows)
            right = x > self._cut.take(nodes)
            if has_gaps:
                right |= np.isnan(x) & self._missing_right.take(nodes)
            nodes = self._left.take(nodes) + right
        return self._value.take(nodes)

    @cached_property
    def _tops(self) -> TreeTops:
        levels = int(np.clip(self._depths.max(), 1, MOST_LEVELS))
        return TreeTops(self._roots, self._column, self._left, self._cut, self._missing_right, levels)


def _check_arrays(weights: Weights) -> None:
    if weights.keys() != _TYPES.keys() or any(
        array.dtype.name not in _TYPES[name] or array.ndim != 1 for name, array in weights.items()
    ):
        raise ValueError("its trees have unknown, absent or mistyped arrays")
    if len({array.size for name, array in weights.items() if name != "roots"}) > 1:
        raise ValueError("the arrays of its trees differ in length")
    if not 1 <= weights["roots"].size <= MAX_TREES or weights["left"].size > MAX_NODES:
        raise ValueError(f"it is outside the limits of 1 to {MAX_TREES:,} trees and {MAX_NODES:,} nodes")
