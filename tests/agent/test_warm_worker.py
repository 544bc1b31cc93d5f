"""What a worker keeps from one task to the next, and what it never loads."""

import gc
import math
import subprocess
import sys
import weakref

import numpy as np

from sitefit_agent.data.dataset import Dataset
from sitefit_agent.runtime.extracts import LastSnapshot
from sitefit_agent.runtime.worker import attempt
from tests.agent import scene


def test_a_cohort_is_coded_again_only_for_other_features_or_other_data(tmp_path):
    dataset, last = Dataset(file=tmp_path / "rows.csv", patient_id="id"), LastSnapshot(lambda: math.inf)

    def cohort(features=scene.FEATURES):
        return last.read(dataset).cohort(features, "death")

    scene.write_rows(dataset.file, scene.patients(100))
    first = cohort()
    assert cohort() is first
    assert np.array_equal(cohort(scene.FEATURES[::-1]).values, first.values[:, ::-1])
    scene.write_rows(dataset.file, scene.patients(120))
    assert len(cohort()) == 120


def test_rows_that_were_held_when_the_libraries_were_frozen_can_still_be_freed(site, extract):
    scene.write_rows(extract, scene.patients())
    last = LastSnapshot(lambda: math.inf)
    attempt(site, scene.hand_over(site, methods=("as_is", "recalibrate")).id, last, lambda: None)
    snapshot = last.read(site.dataset(None))
    held = [weakref.ref(each) for each in (snapshot, snapshot.cohort(scene.FEATURES, "death"))]
    gc.collect()
    gc.freeze()
    try:
        del snapshot, last
        assert [each() for each in held] == [None, None]
    finally:
        gc.unfreeze()


def test_a_worker_starts_without_the_libraries_that_few_tasks_need():
    program = "import sys, sitefit_agent.runtime.worker; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert "numpy" in loaded and not {"scipy", "pandas", "torch", "duckdb", "httpx"} & set(loaded)
    assert "sitefit_agent.learning.development" not in loaded
