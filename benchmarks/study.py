"""A four-site study through real processes, beside one plain script. The hospitals are simulated.

Every timed study runs a model that no agent has seen. Cold means that no worker process is running.
Warm workers have loaded their libraries and read their extracts, and have finished the previous study.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import report, timed
from sitefit import Model
from sitefit_agent import develop
from sitefit_agent.demo.hospitals import FEATURES, HOSPITALS, MEASUREMENTS, OUTCOME, simulate
from tests.support.agent import Agent
from tests.support.command import sitefit, wait_until
from tests.support.coordinator import Coordinator

ROWS = (34_500, 37_896, 10_293, 1_177)
REPEATS = 5
PLANS = {
    "as_is": 'methods = ["as_is"]',
    "adapt": 'methods = ["as_is", "rethreshold", "fine_tune"]\nprotocol = "holdout"\n'
    "fine_tune = { epochs = 20, batch_size = 128 }",
}
TARGETS = {"as_is": (0.5, 1.2), "adapt": (0.65, 0.5)}


class Bench:
    def __init__(self, folder, stack):
        self.folder, self.numbers = folder, count()
        self.files = {hospital.name: folder / f"{hospital.name}.csv" for hospital in HOSPITALS}
        for hospital, rows in zip(HOSPITALS, ROWS, strict=True):
            table = simulate(replace(hospital, patients=rows))[[*MEASUREMENTS, OUTCOME]]
            table.to_csv(self.files[hospital.name], index=False)
        settings = {"widths": [64], "learning_rates": [0.003], "dropouts": [0.0], "epochs": 10}
        self.model = develop(
            simulate(HOSPITALS[0], seed=1),
            outcome=OUTCOME,
            features=list(MEASUREMENTS),
            kind="mlp",
            scaling="local",
            validate="none",
            **settings,
        ).model
        self.coordinator = stack.enter_context(Coordinator(folder / "coordinator"))
        self.client = stack.enter_context(self.coordinator.client())
        self.agents = [
            Agent(folder / site, self.client.invite(site), file) for site, file in self.files.items()
        ]
        for agent in self.agents:
            agent.env.clear()  # the tests' limit on threads, which a site would not have
            stack.enter_context(agent)

    def study(self, job):
        """Seconds from launching `study submit --wait` until it returns, and the results."""
        name = f"study-{next(self.numbers)}"
        jitter = np.random.default_rng(list(name.encode()))
        layers = [
            (weights + jitter.normal(0, 1e-6, weights.shape), bias) for weights, bias in self.model.layers
        ]
        self.client.publish(
            Model.from_layers(
                FEATURES, layers, name=name, outcome=OUTCOME, threshold=self.model.threshold, scaling="local"
            )
        )
        plan = self.folder / "plan.toml"
        plan.write_text(f'name = "{name}"\nmodels = ["{name}"]\n{PLANS[job]}\n')
        run = timed(lambda: sitefit("study", "submit", plan, "--wait", env=self.coordinator.env), 1)
        self.wait_for_quiet()
        return run.seconds, self.client.results(name).results

    def script(self, job):
        weights = self.folder / "weights.npz"
        arrays = {}
        for place, (matrix, bias) in zip((0, 2), self.model.layers, strict=True):
            arrays |= {f"{place}.weight": matrix.T.astype("f4"), f"{place}.bias": bias.astype("f4")}
        np.savez(weights, **arrays)
        script = Path(__file__).with_name("plain_script.py")
        command = [sys.executable, script, job, weights, str(self.model.threshold), *self.files.values()]
        run = timed(lambda: subprocess.run(command, check=True, capture_output=True).stdout, REPEATS)
        return run.seconds, dict(zip(self.files, json.loads(run.answer), strict=True))

    def processes(self):
        supervisors = [psutil.Process(agent.process.pid) for agent in self.agents]
        return supervisors + [worker for supervisor in supervisors for worker in supervisor.children()]

    def wait_for_quiet(self):
        """After its release, a worker still fits the model that its site keeps."""

        def busy_seconds():
            return sum(sum(process.cpu_times()[:2]) for process in self.processes())

        def quiet():
            before = busy_seconds()
            time.sleep(0.5)
            return busy_seconds() - before < 0.05

        wait_until(quiet)

    def cool(self):
        for agent in self.agents:
            agent.stop()
            agent.start()
        self.wait_for_quiet()


def agree(results, expected, job):
    """The two draw different test rows under `holdout`, so there they agree only within sampling error."""
    for row in results:
        for key, value in expected[row.site].get(row.method, {}).items():
            ours = row.metrics[key]
            if key == "auroc":
                assert abs(ours.value - value) < (0.001 if job == "as_is" else 5 * ours.se), (row, value)
            elif job == "as_is":
                assert abs(ours.value - value) < 0.001 + 3 / row.events, (row, key, value)


def compare(bench, job):
    baseline, expected = bench.script(job)
    cold, warm = [], []
    for _ in range(REPEATS):
        bench.cool()
        for times in (cold, warm):
            seconds, results = bench.study(job)
            agree(results, expected, job)
            times.append(seconds)
    for state, times, target in zip(("warm", "cold"), (warm, cold), TARGETS[job], strict=True):
        report(f"Study, {job}, {state}", statistics.median(times), baseline, within=target)
    print(f"  largest worker: {max(process.memory_info().rss for process in bench.processes()) >> 20} MiB")
    return baseline


def demo(baseline):
    """Far more work than the script's: four networks are developed, and each is tried in five ways."""
    run = timed(lambda: sitefit("demo", "--exit"))
    report("sitefit demo --exit, against the as_is script", run.seconds, baseline, within=3.5)


def idle(bench, seconds=20):
    bench.cool()
    agent = psutil.Process(bench.agents[0].process.pid)
    before = sum(agent.cpu_times()[:2])
    time.sleep(seconds)
    share = (sum(agent.cpu_times()[:2]) - before) / seconds
    print(f"Idle agent: {agent.memory_info().rss / 2**20:.0f} MiB (target ≤ 60), {share:.2%} of a core")


def start_up(bench):
    baseline = timed(lambda: subprocess.run([sys.executable, "-c", "import httpx, pydantic"], check=True), 15)
    for command in (("--help",), ("study", "status", "study-0")):
        run = timed(lambda command=command: sitefit(*command, env=bench.coordinator.env), 15)
        report(f"sitefit {' '.join(command[:2])}", run.seconds, baseline.seconds, within=3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        bench = Bench(Path(folder), stack)
        baselines = {job: compare(bench, job) for job in PLANS}
        idle(bench)
        start_up(bench)
    demo(baselines["as_is"])
