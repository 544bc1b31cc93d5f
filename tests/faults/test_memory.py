"""A worker that runs out of memory. One that the kernel kills is in tests/agent/test_running.py."""

from contextlib import contextmanager

import psutil
import pytest

from tests.agent import scene


@contextmanager
def memory_limit(hospital, spare):
    """As `ulimit -v` would: every worker can have `spare` bytes more than a small study needs."""
    (worker,) = hospital.workers()
    size = worker.memory_info().vms + spare
    for process in (worker, psutil.Process(hospital.process.pid)):
        process.rlimit(psutil.RLIMIT_AS, (size, size))
    try:
        yield
    finally:
        hospital.kill()


@pytest.mark.parametrize(
    ("rows", "method"),
    [(400_000, "recalibrate"), (1500, "fine_tune")],
    ids=["a large extract", "loading torch"],
)
def test_the_task_fails_with_a_code_and_the_agent_carries_on(network, rows, method):
    north = network.north
    network.check(network.submit())
    usual = north.extract.read_bytes()
    with memory_limit(north, spare=32 << 20):
        scene.write_rows(north.extract, scene.patients(rows, seed=7))
        try:
            study = network.submit(sites=("north",), methods=(method,))
            network.reaches(study, "north", "failed", "out_of_memory")
        finally:
            north.extract.write_bytes(usual)
        assert not north.events(study)["released"]
        network.check(network.submit())
