"""The ledger grows with what changed, and a release reads only what it could clash with. All is simulated."""

from collections import UserDict
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from benchmarks.ledger import growth
from sitefit_agent.gate.patches import ArrayStore
from tests.support.releases import Site, logistic, patients

SEX = {"sex": ["female", "male"]}


def array_bytes(site):
    return sum(len(entry) for key, entry in site.entries.items() if key.startswith(("array/", "patch/")))


@pytest.mark.parametrize("identified", [True, False])
def test_70_more_rows_add_little_to_the_state(identified):
    first, second = growth(30_000, identified=identified, subgroups=SEX)
    assert first > 1_500_000 and second < 60_000


@pytest.mark.slow
@pytest.mark.parametrize("identified", [True, False])
def test_rows_that_come_go_and_change_cost_only_themselves_under_any_model_or_outcome(identified):
    site, frame = Site(identified=identified), patients(10_000)
    plans = [(logistic(), {"secondary_outcomes": ["old"]}), (logistic("other", w=1.0), {"subgroups": SEX})]
    for night in range(4):
        frame = pd.concat([frame[100:], patients(100, seed=night + 1)], ignore_index=True)
        frame.loc[5000:5029, "x"] += 1
        before = array_bytes(site)
        for model, settings in plans:
            site.release(
                frame.assign(old=frame.age > 60).sample(frac=1, random_state=night), model, **settings
            )
        assert night == 0 or array_bytes(site) - before < 14_000


def test_a_period_reads_no_population_of_another():
    class Watched(UserDict):
        def __getitem__(self, key):
            read.add(key)
            return super().__getitem__(key)

    starts, read = [date(2024, month, 1) for month in range(1, 10)], set()
    frame = patients(3200).assign(date=np.repeat(pd.to_datetime(starts[:-1]), 400))
    site, counts = Site(entries=Watched()), []
    for period in pairwise(starts):
        earlier = set(site.entries)
        read.clear()
        site.release(frame, monitoring={"every": "month", "start": starts[0]}, period=period, subgroups=SEX)
        counts.append(len(read & earlier))
    # Of each earlier period: its record, its dates, and the column that gives its length.
    assert counts == [3 * number for number in range(8)]


@pytest.mark.parametrize("seed", range(5))
def test_a_chain_of_patches_gives_back_each_array(seed):
    generator, entries = np.random.default_rng(seed), {}
    versions = [generator.bytes(2000)]
    keys = [ArrayStore(entries, {}).keep(versions[0])]
    for _ in range(20):
        content = np.frombuffer(versions[-1] + generator.bytes(generator.integers(0, 9)), np.uint8).copy()
        content[generator.integers(0, len(content), generator.integers(0, 9))] += 1
        versions.append(content.tobytes())
        keys.append(ArrayStore(entries, {}).keep(versions[-1], keys[-3:]))
    assert [ArrayStore(entries, {})[key] for key in keys] == versions
    assert sum(map(len, entries.values())) < 4000
