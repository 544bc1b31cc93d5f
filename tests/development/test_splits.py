import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sitefit_agent.learning.splits import derive, folds, shares

seeds = st.integers(0, 2**300)


def patients(count=500, events=60):
    return np.arange(count, dtype=np.uint64), np.arange(count) < events


@given(seeds)
def test_parts_have_their_share_of_each_class(seed):
    key, outcome = patients()
    part = shares(key, outcome, (60, 20, 20), seed=seed)
    assert np.bincount(part[outcome]).tolist() == [36, 12, 12]
    assert np.bincount(part[~outcome]).tolist() == [264, 88, 88]


@given(seeds)
def test_visits_stay_together_whatever_the_order_of_rows(seed):
    generator = np.random.default_rng(seed)
    key, outcome = generator.integers(80, size=300).astype(np.uint64), generator.random(300) < 0.2
    fold, order = folds(key, outcome, seed=seed), generator.permutation(300)
    assert len(set(zip(key, fold, strict=True))) == len(set(key))
    assert np.array_equal(folds(key[order], outcome[order], seed=seed), fold[order])


@given(seeds)
def test_losing_a_patient_moves_at_most_one_other_across_each_boundary(seed):
    key, outcome = patients()
    assert (folds(key[1:], outcome[1:], seed=seed) != folds(key, outcome, seed=seed)[1:]).sum() <= 4


def test_a_derived_seed_gives_an_unrelated_split():
    key, outcome = patients(5000, 600)
    agreement = np.mean(folds(key, outcome, seed=1) == folds(key, outcome, seed=derive(1, "inner")))
    assert 0.17 < agreement < 0.23
