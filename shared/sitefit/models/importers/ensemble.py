"""Gathers other libraries' trees into the arrays that sitefit runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.feature import Feature
from sitefit.models.importers.translation import Input, Span, Translation


class Ensemble:
    """Trees being gathered. `sign` is −1 where the original's log odds are those of the non-event."""

    def __init__(self, inputs: list[Input], features: Sequence[Feature], sign: int) -> None:
        self.inputs, self.sign = list(inputs), sign
        self._levels = {feature.name: feature.levels for feature in features}
        self.as_missing: dict[int, list[Span]] = {}
        self._roots: list[int] = []
        self._nodes = 0
        self._parts: dict[str, list[Any]] = {"column": [], "left": [], "value": [], "missing_left": []}

    def add_constant(self, value: float) -> None:
        self.add(left=[-1], right=[-1], column=[0], threshold=[0], missing_left=[0], leaf=[value])

    def add(
        self,
        *,
        left: ArrayLike,
        right: ArrayLike,
        column: ArrayLike,
        threshold: ArrayLike,
        missing_left: ArrayLike,
        leaf: ArrayLike,
        right_levels: Mapping[int, Sequence[int]] | None = None,
    ) -> None:
        """Add a tree whose root is node 0 and whose leaves have `left` −1. x ≤ threshold goes left.

        `right_levels` gives, for each node that splits a category, the codes that go right.
        """
        column, threshold = np.array(column, dtype=np.int32), np.array(threshold, dtype=np.float64)
        for node, codes in (right_levels or {}).items():
            column[node], threshold[node] = self._marking(column[node], codes), 0.5
        left, right = np.asarray(left, dtype=np.int64), np.asarray(right, dtype=np.int64)
        splits = left >= 0
        # Renumbered so that the children of the kth split are nodes 2k + 1 and 2k + 2.
        order = np.concatenate([[0], np.column_stack([left[splits], right[splits]]).ravel()])
        first_child = (2 * np.cumsum(splits) - 1)[order]
        children = self._nodes + np.where(splits[order], first_child, np.arange(order.size))
        self._parts["left"].append(children.astype(np.int32))
        self._parts["column"].append(np.where(splits, column, 0)[order].astype(np.int32))
        self._parts["value"].append(np.where(splits, threshold, leaf)[order])
        self._parts["missing_left"].append(np.asarray(missing_left, dtype=bool)[order])
        self._roots.append(self._nodes)
        self._nodes += order.size

    def levels(self, column: int) -> tuple[str, ...]:
        return self._levels[self.inputs[column].feature]

    def codes(self, column: int) -> range:
        return range(len(self.levels(column)))

    def translation(self, dtype: type[np.floating] = np.float64, **fields: Any) -> Translation:
        """Leaves are added in `dtype`. If the `link` is "risk", they are the event's already."""
        weights = {name: np.concatenate(parts) for name, parts in self._parts.items()}
        weights["roots"] = np.array(self._roots, dtype=np.int32)
        value, splits = weights["value"], weights["left"] != np.arange(self._nodes)
        sign, largest = 1 if fields.get("link") == "risk" else self.sign, np.finfo(dtype).max
        weights["value"] = np.where(splits, value.clip(-largest, largest), sign * value).astype(dtype)
        read = np.unique(weights["column"][splits])
        # A category's codes are no number, so its own column, which no split now reads, marks one level.
        inputs = [
            Input(each.feature, self._levels[each.feature][:1])
            if self._levels[each.feature] and not each.levels and index not in read
            else each
            for index, each in enumerate(self.inputs)
        ]
        return Translation(weights, inputs, {"kind": "trees", **fields}, self.as_missing)

    def _marking(self, column: int, codes: Sequence[int]) -> int:
        name = self.inputs[column].feature
        marked = Input(name, tuple(level for code, level in enumerate(self._levels[name]) if code in codes))
        if marked not in self.inputs:
            self.inputs.append(marked)
        return self.inputs.index(marked)
