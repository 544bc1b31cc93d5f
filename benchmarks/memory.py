"""The peak memory of a real agent's worker over a whole study of 25 simulated features at full precision.

python -m benchmarks.memory [ROWS] [--case NAME]

It covers the read, the analysis, the gate, the ledger and the model that the site keeps. The model has no
values of its own for the 5% of cells that are missing.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.reading import NAMES, write_extract
from sitefit import Model
from sitefit.domain.feature import Feature
from sitefit.protocol.plan import Plan
from sitefit_agent.store import tasks
from sitefit_agent.store.site import open_site
from tests.support.agent import Agent
from tests.support.command import wait_until
from tests.support.coordinator import Coordinator

TARGET_MIB = 1536
# Each plan's settings, and the verdict. More epochs would take no more memory.
CASES = {
    "as_is": ({"methods": ["as_is"]}, "as_is"),
    "default": ({"fine_tune": {"epochs": 1}}, "as_is"),
    "refit": ({"methods": ["as_is", "recalibrate"]}, "site_specific"),
}


def model(*, is_right):
    weights = np.zeros((len(NAMES), 1))
    weights[:2, 0] = (0.1, 0 if is_right else 0.1)
    layers = [(weights, np.array([-7.0 if is_right else -12.0]))]
    features = [Feature(name=name) for name in NAMES]
    return Model.from_layers(features, layers, name="simulated", outcome="death", threshold=0.1)


def study(case, extract):
    """Run in a process of its own, whose largest descendant is then the worker."""
    settings, verdict = CASES[case]
    with (
        tempfile.TemporaryDirectory() as folder,
        Coordinator(Path(folder) / "coordinator") as coordinator,
        coordinator.client() as client,
        Agent(Path(folder) / "site", client.invite("site"), extract) as agent,
    ):
        client.publish(model(is_right=verdict == "as_is"))
        start = time.perf_counter()
        client.submit(Plan(name="study", models=["simulated"], **settings))
        client.wait("study")
        with open_site(agent.home) as site:
            wait_until(lambda: not tasks.current(site, "study").adapting, 3600)
        seconds = time.perf_counter() - start
        assert [each.choice for each in client.results("study").verdicts] == [verdict]
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> (20 if sys.platform == "darwin" else 10)
    met = "met" if peak <= TARGET_MIB else "MISSED"
    print(f"Worker's peak, {case} ({seconds:.0f} s): {peak} MiB (target ≤ {TARGET_MIB}): {met}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=5_000_000)
    parser.add_argument("--case", choices=CASES)
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.file:
        return study(options.case, options.file)
    with tempfile.TemporaryDirectory() as folder:
        write_extract(extract := Path(folder) / "extract.csv", options.rows, 15)
        for case in [options.case] if options.case else CASES:
            command = [sys.executable, "-m", "benchmarks.memory", "--case", case, "--file", extract]
            subprocess.run(command, check=True)
    return None


if __name__ == "__main__":
    main()
