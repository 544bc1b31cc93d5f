"""Times the features that have no baseline, through each interface, on simulated patients.

Commands are timed whole, imports included. Each local figure is a median, and each page's is one run.
"""

import tempfile
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import pandas as pd

import sitefit_agent
from benchmarks.harness import timed
from sitefit_agent.demo.hospitals import HOSPITALS, MEASUREMENTS, OUTCOME, simulate
from tests.support.command import sitefit
from tests.support.coordinator import Coordinator

# The rows, and how many times each command is run on them.
SIZES = {2_000: 5, 20_000: 5, 200_000: 3}
DEVELOP = f"develop data.csv --outcome {OUTCOME} --features {','.join(MEASUREMENTS)} --out model"
COMMANDS = {
    "develop, logistic, 500 bootstraps": DEVELOP,
    "evaluate, without fine_tune": "evaluate model data.csv --methods as_is,rethreshold,recalibrate",
    "evaluate, every default, --save": "evaluate model data.csv --save adapted",
    "evaluate as_is --report, PDF": "evaluate model data.csv --methods as_is --report report.pdf",
    "predict": "predict adapted data.csv",
    "metrics": f"metrics risks.csv --outcome {OUTCOME} --risk risk",
}
PAGES = (
    "/api/v1/studies/demo/results",
    "/api/v1/studies/demo/results.csv",
    "/studies/demo",
    "/api/v1/studies/demo/report?format=html",
    "/api/v1/studies/demo/report?format=pdf",
)


def seconds(work, repeats=1):
    return round(timed(work, repeats).seconds, 3)


def local(rows):
    patients = simulate(replace(HOSPITALS[0], patients=rows))
    patients.to_csv("data.csv", index=False)
    patients[[OUTCOME]].assign(risk=patients["crp"].rank(pct=True).fillna(0.5) / 4).to_csv("risks.csv")
    times = {name: seconds(partial(sitefit, *line.split()), SIZES[rows]) for name, line in COMMANDS.items()}
    calls = {
        "Python evaluate, as_is": lambda: sitefit_agent.evaluate("model", patients, methods=["as_is"]),
        "Python predict": lambda: sitefit_agent.predict("adapted", patients),
    }
    return times | {name: seconds(call, 9) for name, call in calls.items()}


def served():
    sitefit("demo", "--exit", "--dir", "demo")
    with Coordinator(Path("demo/coordinator").absolute()) as coordinator:
        http = httpx.Client(
            base_url=coordinator.url, headers={"Authorization": f"Bearer {coordinator.token}"}
        )
        http.post("/sign-in/token", data={"token": coordinator.token})
        for page in PAGES:
            first, again = (
                seconds(lambda page=page: http.get(page, timeout=120).raise_for_status()) for _ in range(2)
            )
            print(f"GET {page}: {first} s, then {again} s")
        print(f"study results: {seconds(lambda: sitefit('study', 'results', 'demo', env=coordinator.env))} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print(pd.DataFrame({f"{rows:,} rows, s": local(rows) for rows in SIZES}).to_string(), flush=True)
        served()
