"""Trees give what a slow, obvious walk gives, whatever their shape and however many patients come at once."""

import numpy as np
import pytest

from sitefit.models.trees import Trees

COLUMNS = 5


def random_trees(generator, depth, dtype):
    """Lopsided trees and lone leaves, with cuts that the values often equal."""
    roots, left, depths = [], [], []
    for _ in range(30):
        roots.append(node := len(depths))
        depths.append(0)
        while node < len(depths):
            splits = depths[node] < depth and generator.random() < 0.75
            left.append(len(depths) if splits else node)
            depths += [depths[node] + 1] * 2 * splits
            node += 1
    is_leaf = np.array(left) == np.arange(len(left))
    value = generator.normal(size=len(left))
    return {
        "roots": np.array(roots, np.int32),
        "left": np.array(left, np.int32),
        "column": generator.integers(COLUMNS, size=len(left), dtype=np.int32),
        "value": np.where(is_leaf, value, value.round(2)).astype(dtype),
        "missing_left": generator.random(len(left)) < 0.5,
    }


def walked(trees, patient):
    total = trees["value"].dtype.type(0)
    for node in trees["roots"]:
        while trees["left"][node] != node:
            x = patient[trees["column"][node]]
            goes_left = trees["missing_left"][node] if np.isnan(x) else x <= trees["value"][node]
            node = trees["left"][node] + (not goes_left)
        total += trees["value"][node]
    return total


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("depth", [0, 1, 4, 6, 7, 12])
def test_every_batch_has_the_bits_of_a_plain_walk(depth, dtype):
    generator = np.random.default_rng(depth)
    weights = random_trees(generator, depth, dtype)
    values = generator.normal(size=(COLUMNS, 3001)).round(2)
    values[1:][generator.random(values[1:].shape) < 0.1] = np.nan
    trees = Trees(weights, COLUMNS, float32=dtype is np.float32)
    whole = trees(values)
    assert whole[-100:].tolist() == [walked(weights, each) for each in values.T[-100:].astype(dtype)]
    for size in (100, 128, 1000):
        parts = [trees(values[:, first : first + size]) for first in range(0, len(whole), size)]
        np.testing.assert_array_equal(np.concatenate(parts), whole)
