"""The very commands of docs/tutorial.md, and what its text says of them."""

import os
import re
import sys
from pathlib import Path

import pandas as pd

from sitefit.archive import Archive
from tests.journeys.scene import Family, metric
from tests.support.command import free_port

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "PORT": str(free_port())}
    with Family(["bash", "-eu", "-c", script], tmp_path, env=env) as run:
        run.ends(0)

    verdicts = re.findall(r"- west(?:, bloods@1)?: ([\w ]+):", run.stdout)
    assert verdicts == ["Do not use the model here", "Keep the model as it is"]
    assert "it ranks patients backwards" in run.stdout
    for site in ("south", "east"):
        # Each site splits its patients by its own secret, and about one split in a hundred tips the call.
        verdict = " ".join(run.stdout.split()).partition(f"- {site}, bloods@1: ")[2].partition(" - ")[0]
        assert verdict.startswith("Refit the model") or "close call with “refit it”" in verdict
    assert " ".join(run.stdout.split()).count("false alarms. No target is stated") == 3
    assert run.stdout.count("Underpowered") == 3 and "Add cohort_table = true" in run.stdout
    assert "The data cannot tell which model is better overall" in run.stdout
    assert "too few sites to say what a new hospital can expect" in " ".join(run.stdout.split())
    assert "the same as the results stored" in run.stderr

    archive = Archive.load(tmp_path / "screening.zip")
    assert archive.looks == {"south": 2, "east": 2, "west": 3}
    results = archive.rebuild()
    assert results.simulated and results.subgroups and results.cohort_table
    assert max(metric(results, "sensitivity", model="rapid-test@1", method="as_is").values()) < 2 / 3
    assert min(metric(results, "sensitivity", model="bloods@1", method="recalibrate").values()) > 0.75
    assert "not real patients" in (tmp_path / "screening.html").read_text()

    risks, west = (pd.read_csv(tmp_path / name) for name in ("west-risks.csv", "data/simulated-west.csv"))
    assert 0.85 < west.infected.sum() / risks.risk.sum() < 1.15
