"""What is installed, away from the checkout, is all that sitefit needs."""

import json
import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.agent import scene as simulated
from tests.deployment.scene import ROOT
from tests.support.needs import need

TORCH = "torch==2.13.0"


def run(*command, cwd):
    # Compiling every module of torch would take longer than all the rest. Those in use are compiled once.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    env["PIP_COMPILE"] = "no"
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    return next(folder.glob("sitefit-*.whl"))


def test_the_wheel_holds_every_template_static_file_and_migration(wheel):
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    sources = {
        file.relative_to((ROOT / package).parent).as_posix()
        for package in build["targets"]["wheel"]["packages"]
        for file in (ROOT / package).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert {".html", ".css", ".py"} <= {Path(name).suffix for name in sources}
    assert sources <= set(zipfile.ZipFile(wheel).namelist())


def test_each_way_of_installing_runs_the_demo(wheel, tmp_path):
    """One environment serves all three in turn, as most of the time goes on what they share."""
    need((ROOT / ".git").exists(), "this is not a git checkout")
    rows = [row | {"hospital": f"h{seed}"} for seed in (0, 1) for row in simulated.patients(800, seed=seed)]
    data = simulated.write_rows(tmp_path / "simulated.csv", rows)
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    programs = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")

    def pip(*arguments):
        return run(programs / "python", "-m", "pip", *arguments, cwd=tmp_path)

    def methods_with_an_answer():
        columns = ("--site-column", "hospital", "--outcome", "death", "--features", "age,marker")
        printed = run(
            programs / "sitefit", "demo", "--exit", "--json", "--data", data, *columns, cwd=tmp_path
        )
        return {
            row["method"]
            for row in json.loads(printed)["results"]
            if row["metrics"].get("auroc", {}).get("value")
        }

    run(
        programs / "python",
        ROOT / "deploy" / "install_without_torch.py",
        wheel,
        "--extra",
        "postgres",
        cwd=tmp_path,
    )
    installed = {package["name"].lower() for package in json.loads(pip("list", "--format", "json"))}
    assert "psycopg" in installed and not installed & {"torch", "dask", "pytest"}
    without_torch = methods_with_an_answer()
    assert {"as_is", "rethreshold", "recalibrate"} <= without_torch and "fine_tune" not in without_torch

    pip("install", TORCH)
    for source in (wheel, f"git+{ROOT.as_uri()}"):
        pip("uninstall", "--yes", "sitefit")
        pip("install", source)
        assert methods_with_an_answer() == {*without_torch, "fine_tune"}
