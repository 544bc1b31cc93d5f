"""A large table keeps its numbers in its cohort's matrix, and reads just as it did before."""

import numpy as np
import pandas as pd
import pytest

from sitefit.domain.feature import Feature
from sitefit_agent.data.arrays import to_numpy
from sitefit_agent.data.code.plausibility import ValueCounts
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.table import SourceTable
from sitefit_agent.data.snapshot import Snapshot

ROWS = 70_000
FEATURES = [
    Feature(name=name, possible=(-3, 9) if name == "cut" else None)
    for name in ["a", "b", "cut", "few", "twin"]
]


class Large(SourceTable):
    is_large = True


@pytest.fixture
def snapshots():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(ROWS, 4)), columns=["a", "b", "cut", "unused"])
    frame = frame.assign(few=generator.integers(0, 30, ROWS), y=(frame.a > 1).astype(float))
    frame.loc[::9, "b"] = frame.loc[::11, "y"] = np.nan
    small = Snapshot.of(frame, mapping=Dataset(columns={"twin": {"column": "a"}}))
    return small, Snapshot(small.dataset, Large(small.table.source, small.table.columns))


def test_only_numbers_that_coding_left_alone_are_shared(snapshots):
    large = snapshots[1]
    values = large.cohort(FEATURES, "y").values
    shared = [
        c.name for c in large.table.columns if c.numeric and np.shares_memory(to_numpy(c.entries), values)
    ]
    assert shared == ["a", "b"] and not values.flags.writeable


def test_every_later_reading_is_the_same(snapshots):
    small, large = snapshots
    pairs = [[each.cohort(features, "y") for each in snapshots] for features in (FEATURES, FEATURES[1:3])]
    for expected, found in pairs:
        assert found.tallies == expected.tallies
        for part in ("values", "rows", "patient_key"):
            np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))
    np.testing.assert_array_equal(large.values(FEATURES)[0], small.values(FEATURES)[0])
    np.testing.assert_array_equal(large.row_hashes, small.row_hashes)


def test_a_million_rows_keep_their_places_in_narrow_numbers():
    places = np.arange(1_100_000)
    frame = pd.DataFrame({"a": places / 7, "y": places % 2})
    cohort = Snapshot.of(frame).cohort(FEATURES[:1], "y")
    assert cohort.rows.itemsize == 4
    np.testing.assert_array_equal(np.sort(cohort.rows), places)
    np.testing.assert_array_equal(cohort.values[:, 0], cohort.rows / 7)


@pytest.mark.parametrize(
    ("values", "rows", "distinct", "counts"),
    [
        ([3, np.nan, 1, 2], [1, 1, 1, 0], [1, 3], [1, 1]),
        ([3, 1, np.nan, 3, 1, 3], [1] * 6, [1, 3], [2, 3]),
        ([np.nan], [1], [], []),
    ],
)
def test_a_column_with_an_entry_for_each_row_counts_its_values(values, rows, distinct, counts):
    found = ValueCounts.of(np.array(values, float), np.array(rows))
    assert (found.values.tolist(), found.counts.tolist()) == (distinct, counts)
