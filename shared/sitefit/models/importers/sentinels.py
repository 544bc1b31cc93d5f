"""Rewrites trees that read a number, usually zero, as missing, since a model file's trees read only NaN so.

A split that sends the number the other way from its neighbours becomes up to three plain splits, each with
its own copy of the branch below. A copy leaves out whatever no value can reach.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf

import numpy as np

from sitefit.models.importers.rows import AuthorRows
from sitefit.models.importers.translation import Span, Translation, Untranslatable
from sitefit.models.trees import MAX_NODES


def without_sentinels(trees: Translation, rows: AuthorRows) -> Translation:
    if not trees.as_missing:
        return trees
    roots, column, left, value, missing_left = (
        trees.weights[name].tolist() for name in ("roots", "column", "left", "value", "missing_left")
    )
    held = _held(trees, rows)
    # Each new node is an old one, and the span that the way to it leaves open in each column.
    queue: list[tuple[int, dict[int, Span]]] = [(root, {}) for root in roots]
    nodes = []
    for index, (node, spans) in enumerate(queue):
        queue[index] = (node, {})  # Frees the spans of what may be two million nodes.
        while left[node] != node and (sentinels := trees.as_missing.get(column[node])):
            low, high = spans.get(column[node], (-inf, inf))
            sides = _sides((low, high), value[node], sentinels, missing_left[node], held.get(column[node]))
            if cuts := [cut for (cut, side), (_, following) in pairwise(sides) if side != following]:
                cut = cuts[len(cuts) // 2]
                # NaN goes with the number that means the same.
                nodes.append((column[node], len(queue), cut, sentinels[0][1] <= cut))
                queue += [(node, spans | {column[node]: span}) for span in ((low, cut), (cut, high))]
                break
            node = left[node] + (not sides[0][1])
        else:
            is_leaf = left[node] == node
            nodes.append((column[node], index if is_leaf else len(queue), value[node], missing_left[node]))
            queue += [] if is_leaf else [(left[node], spans), (left[node] + 1, spans)]
        if len(queue) > MAX_NODES:
            raise Untranslatable
    weights = {
        name: np.array(array, dtype=trees.weights[name].dtype)
        for name, array in zip(
            ("column", "left", "value", "missing_left"), zip(*nodes, strict=True), strict=True
        )
    }
    return replace(trees, weights=weights | {"roots": np.arange(len(roots), dtype=np.int32)}, as_missing={})


def _held(trees: Translation, rows: AuthorRows) -> dict[int, list[float]]:
    """Every value of each column that comes from a category or a yes/no, with one for a gap."""
    held = {}
    for index, feature in enumerate(rows.features):
        if feature.kind != "numeric":
            seen = rows.seen_by_level(index).astype(trees.precision)
            for column, sentinels in trees.as_missing.items():
                if trees.inputs[column].feature == feature.name:
                    held[column] = [*np.unique(seen[:, column]).tolist(), sentinels[0][1]]
    return held


def _sides(
    span: Span, cut: float, sentinels: Sequence[Span], missing_left: bool, held: Sequence[float] | None
) -> list[tuple[float, bool]]:
    """The pieces of `span` that a value can be in: the top of each, and whether it goes left."""
    inner = {edge for edge in (cut, *sum(sentinels, ())) if span[0] < edge < span[1]}
    return [
        (high, missing_left if any(start < high <= end for start, end in sentinels) else high <= cut)
        for low, high in pairwise(sorted({*span, *inner}))
        if held is None or any(low < each <= high for each in held)
    ]
