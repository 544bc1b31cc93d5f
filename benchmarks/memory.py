"""Peak memory on simulated extracts of 25 features, against that of a bare `pandas.read_csv`.

python -m benchmarks.memory [ROWS] [--case NAME]

A real agent's worker is measured over a whole study at full precision: the read, the analysis, the gate, the
ledger and the model that the site keeps. The model has no values of its own for the 5% of cells that are
missing. `sitefit evaluate` is measured as a user runs it, imports included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.extracts import NAMES, SHAPES, write_extract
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
    return seconds


def run(*arguments):
    """What Python prints, its seconds, and the peak in MiB of the largest of it and its descendants."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return printed, time.perf_counter() - start, usage.ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def compare(folder, rows, shape, cases):
    # A child's peak counts what its parent held, so this process stays small.
    with ProcessPoolExecutor(1) as writer:
        writer.submit(write_extract, extract := folder / "extract.csv", rows, SHAPES[shape]).result()
    _, bare_seconds, bare = run("-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", extract)
    print(f"{rows:,} rows, {shape}: the baseline takes {bare_seconds:.3g} s and {bare} MiB")
    for case in cases:
        if case == "evaluate":
            model(is_right=True).save(saved := folder / "model")
            command = "-m", "sitefit", "evaluate", saved, extract, "--methods", "as_is", "--json"
            printed, seconds, peak = run(*command)
            assert json.loads(printed)["results"][0]["n"] == rows
        else:
            printed, _, peak = run("-m", "benchmarks.memory", "--case", case, "--file", extract)
            seconds = float(printed)
        print(
            f"  {case}: {seconds:.3g} s, {seconds / bare_seconds:.2f}× its time; {peak} MiB, "
            f"{peak / bare:.2f}× its peak (target ≤ {TARGET_MIB} MiB): "
            + ("met" if peak <= TARGET_MIB else "MISSED"),
            flush=True,
        )


def main():
    every_case = ["evaluate", *CASES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="?", default=5_000_000)
    parser.add_argument("--case", choices=every_case)
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.file:
        print(study(options.case, options.file))
        return
    with tempfile.TemporaryDirectory() as folder:
        cases = [options.case] if options.case else every_case
        if "evaluate" in cases:
            for rows in (options.rows // 10, options.rows):
                compare(Path(folder), rows, "two decimals", ["evaluate"])
        compare(Path(folder), options.rows, "full precision", cases)


if __name__ == "__main__":
    main()
