"""Stores what this version leaves on disk after some ordinary use, for later versions to open.

Run `python -m tests.stored.capture NAME` once for each new format, and never again for a released one. The
patients are simulated, and the keys and tokens in the archive belong to nothing else.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pandas as pd

from sitefit_agent.scoring.service import Service
from tests.support.agent import Agent
from tests.support.command import sitefit, sitefit_json, wait_until
from tests.support.coordinator import Coordinator
from tests.support.visitor import Visitor

HERE = Path(__file__).parent
SIGNED = ("--name", "Governance officer", "--reason", "Aggregates only")
PATIENT = {"patient_id": "0", "age": 70, "sex": "male"}
EQUATION = """
name = "simulated-risk"
outcome = "event"
intercept = -4.0
threshold = 0.15
features.age = { coefficient = 0.04 }
features.sex = { levels = { female = 0.0, male = 0.3 } }
"""


def plan(name):
    return {"name": name, "models": ["simulated-risk"], "methods": ["as_is", "rethreshold", "recalibrate"]}


def answers(coordinator, agent):
    """What people can read from the two homes. A later version may add to it, and must change none of it."""
    lead = {"env": coordinator.env}
    return {
        "models": sitefit_json("model", "list", **lead),
        "results": [
            {key: row[key] for key in ("site", "model", "method", "n", "events", "metrics")}
            for row in sitefit_json("study", "results", "finished", **lead)["results"]
        ],
        "history": json.loads(coordinator.client().study("finished").model_dump_json()),
        "studies": {each.name: _record(coordinator, each.name) for each in coordinator.client().studies()},
        "audit": agent.json("audit"),
        "exact": [row["metrics"] for row in agent.json("results", "finished")["results"]],
    }


def _record(coordinator, study):
    with coordinator.client() as lead:
        results = lead.results(study)
        return {
            "history": json.loads(lead.study(study).model_dump_json()),
            "baselines": [[row.n, row.metrics["auroc"].value] for row in results.validations],
            "periods": [[str(row.start), row.n, row.metrics["auroc"].value] for row in results.periods],
        }


def _extract(path):
    rng = np.random.default_rng(0)
    age, male = rng.integers(30, 90, 400), rng.random(400) < 0.5
    event = rng.random(400) < 1 / (1 + np.exp(3.3 - 0.04 * age - 0.3 * male))
    columns = {"patient": range(400), "age": age, "sex": np.where(male, "male", "female"), "event": event}
    days = pd.date_range("2024-01-01", "2024-12-31", periods=400).normalize()
    pd.DataFrame(columns).assign(date=days).to_csv(path, index=False)


def _studies(lead, agent):
    """One that is finished, one that monitors it, one that is signed off in full, and one that is held."""

    def run(name, **settings):
        lead.submit(plan(name) | settings)
        agent.command("approve", name, *SIGNED, "--yes")

    run("finished")
    wait_until(lambda: lead.status("finished").state == "ended")
    agent.command("save-model", "finished", "--out", "adapted.model")

    year = {"every": "quarter", "start": "2024-01-01", "end": "2025-01-01", "follow_up_days": 0}
    run("watched", methods=["as_is"], adapted_in="finished", monitoring=year)
    wait_until(lambda: lead.status("watched").state == "ended")
    lead.lock("watched")
    Path("watched.zip").write_bytes(lead.archive("watched"))

    for name, cut in (("bands", 60), ("other-bands", 61)):
        run(name, subgroups={"age": {"cut_points": [cut]}})
        lead.wait(name)
    agent.command("release", "other-bands", *SIGNED, "--yes")
    wait_until(lambda: lead.study("other-bands").revisions[0].replaced)

    extract = agent.home / "extract.csv"
    lines = extract.read_text().splitlines(keepends=True)
    extract.write_text("".join(lines[:-2]))
    run("held")
    assert lead.wait("held").tasks[0].state == "held"
    extract.write_text("".join(lines))


def _use(coordinator):
    Path("equation.toml").write_text(EQUATION)
    sitefit("model", "build", "equation.toml", "--out", "simulated-risk.model")
    Path("dataset.toml").write_text('file = "extract.csv"\nsimulated = true\n')
    _extract("extract.csv")
    lead = coordinator.client()
    lead.publish("simulated-risk.model")
    agent = Agent("agent", lead.invite("north"), "dataset.toml", patient_id="patient", standing=False)
    # A relative path, so that the home works wherever it is unpacked.
    shutil.move("extract.csv", agent.home)
    (agent.home / "dataset.toml").write_text(
        'file = "extract.csv"\nsimulated = true\npatient_id = "patient"\n'
        "settle_seconds = 0\ncomplete_through = 2024-12-31\n"
    )
    with agent:
        _studies(lead, agent)
    with Service(Path("adapted.model"), Path("service")) as service:
        service.predict([PATIENT])
    with Visitor(coordinator.url, lead.sign_in_link()) as visitor:
        visitor.press(visitor.get("/sites"), "Make an invitation", site="south")
    lead.submit(plan("approved"))
    agent.command("approve", "approved", *SIGNED, "--yes")
    Path("answers.json").write_text(json.dumps(answers(coordinator, agent), indent=1))


def capture(name):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        with Coordinator("coordinator") as coordinator:
            _use(coordinator)
        for leftover in [*Path().glob("*.log"), *Path().glob("*.toml"), *Path().glob("service/*.toml")]:
            leftover.unlink()
        for database in Path().glob("*/*.db"):
            with closing(sqlite3.connect(database)) as connection:
                connection.execute("VACUUM")
        shutil.make_archive(str(HERE / name), "zip")


if __name__ == "__main__":
    capture(sys.argv[1])
