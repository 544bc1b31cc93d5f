"""`sitefit demo`, as a newcomer runs it."""

import json
import os
import re
import signal
import socket
from statistics import fmean

import pandas as pd
import pytest

from sitefit import Client
from tests.journeys.scene import IST_FEATURES, Family, metric
from tests.support.command import SITEFIT
from tests.support.visitor import Visitor

IST = ("--site-column", "country", "--outcome", "dead_6m", "--features", ",".join(IST_FEATURES))
HEART = ("--site-column", "site", "--outcome", "disease", "--features", "age,sex,cp,thalach,exang,oldpeak")


def demo(folder, *arguments):
    return Family([*SITEFIT, "demo", *arguments], folder)


def test_four_countries_of_the_stroke_trial(tmp_path, real_data):
    with demo(
        tmp_path, "--exit", "--data", real_data / "ist.csv", *IST, "--sites", "UK,ITAL,SWIT,POLA,NETH"
    ) as run:
        run.ends(0)
    printed = dict(re.findall(r"^(\w+) .* As it is +(0\.\d+)", run.stdout, re.MULTILINE))
    assert printed == {"ITAL": "0.81", "NETH": "0.81", "POLA": "0.79", "SWIT": printed["SWIT"]}
    assert float(printed["SWIT"]) == pytest.approx(0.775, abs=0.0051)
    assert "ITAL: Recalibrate the model: its risks are too high" in run.stdout
    assert "SIMULATED" not in run.stdout


def test_the_default_demo_from_its_comparison_to_ctrl_c(tmp_path):
    with demo(tmp_path, "--dir", "kept", "--patients", 1200) as run:
        run.until(lambda: "Ctrl-C" in run.stderr)
        link, url = re.search(r"((http://[\d.:]+)/sign-in\S+)", run.stderr).groups()
        with Client(url, (tmp_path / "kept/coordinator/admin-token").read_text().strip()) as lead:
            results, models = lead.results("demo"), lead.models()
        with Visitor(url) as browser:
            page = browser.use(link)
            first_stage, listed = browser.read("/studies/demo-develop"), browser.read("/models")
        os.killpg(run.process.pid, signal.SIGINT)
        run.ends(0)

    assert page.url.path == "/studies/demo" and page.status_code == 200 and "not real patients" in page.text
    assert "simulated-west developed demo-simulated-west@1" in first_stage and "Neural network" in listed
    assert results.simulated and all(model.card.simulated for model in models)
    assert run.stdout.startswith("SIMULATED") and "SIMULATED" in run.stderr.splitlines()[0]
    lines = run.stdout.splitlines()
    assert len(lines) <= 60 and max(map(len, lines)) <= 120

    # Each hospital's network at each other one under five methods, and at home only trained afresh.
    assert len(results.results) == 4 * (3 * 5 + 1)
    assert {row.method for row in results.results if row.development_site} == {"site_specific"}
    others = [model.reference for model in models if "west" not in model.name]
    mean = fmean(metric(results, "auroc", model=each, method="as_is")["simulated-west"] for each in others)
    assert float(re.search(r"^simulated-west .* As it is +(\S+)", run.stdout, re.MULTILINE)[1]) == (
        pytest.approx(mean, abs=0.0051)
    )


def test_a_semicolon_copy_with_decimal_commas_and_the_default_sites(tmp_path, real_data):
    heart = pd.read_csv(real_data / "heart.csv", na_values="?")
    heart[heart.site != "va"].to_csv(tmp_path / "heart.csv", sep=";", decimal=",", index=False)
    with demo(tmp_path, "--exit", "--json", "--data", "heart.csv", *HEART) as run:
        run.ends(0)
    found = {row["site"]: row["metrics"]["auroc"] for row in json.loads(run.stdout)["results"]}
    assert list(found) == ["hungarian", "switzerland"]
    assert found["hungarian"]["value"] == pytest.approx(0.885, abs=0.015)
    assert found["switzerland"]["value"] is None and "too few" in found["switzerland"]["reason"]


@pytest.mark.parametrize(
    ("stop", "to_all", "processes"),
    [(signal.SIGTERM, False, 2), (signal.SIGINT, True, 3), (signal.SIGTERM, False, 5)],
    ids=["as the coordinator starts", "as the agents join", "as a worker starts"],
)
def test_a_signal_stops_everything(tmp_path, real_data, stop, to_all, processes):
    arguments = ("--dir", "demo", "--data", real_data / "heart.csv", *HEART, "--sites", "cleveland,va")
    with demo(tmp_path, *arguments) as run:
        run.until(lambda: len(run.members()) >= processes and (processes < 5 or "developing" in run.stderr))
        (os.killpg if to_all else os.kill)(run.process.pid, stop)
        run.ends(130)
    assert not (tmp_path / "demo").exists()


def test_a_busy_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        with demo(tmp_path, "--dir", "demo", "--port", port, "--patients", 1000) as run:
            run.ends(2)
    assert run.stderr.endswith(f"Port {port} is in use. Stop what holds it, or choose another with --port.\n")
    assert not (tmp_path / "demo").exists()


@pytest.mark.parametrize(
    ("file", "arguments", "said"),
    [
        ("ist.csv", (*IST, "--features", "age,pulse"), 'has no column "pulse"; it has'),
        ("ist.csv", (*IST, "--outcome", "conscious"), "is not binary"),
        ("ist.csv", (*IST, "--sites", "JAPA,FRAN"), "too few events to develop a model"),
        ("ist.csv", (*IST, "--sites", "UK,ITALY"), 'has no site "ITALY". Its largest are: UK, ITAL'),
        ("heart.csv", (*HEART, "--features", "age,chol"), "pass it with --mapping"),
        ("ist.csv", IST[:4], "give all of --data, --site-column, --outcome and --features"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing_behind(tmp_path, real_data, file, arguments, said):
    with demo(tmp_path, "--exit", "--dir", "demo", "--data", real_data / file, *arguments) as run:
        run.ends(2)
    # Each setting that the message suggests has an indented line of its own.
    assert said in run.stderr and sum(not line.startswith("  ") for line in run.stderr.splitlines()) <= 2
    assert not run.stdout and not (tmp_path / "demo").exists()


def test_an_earlier_demos_files_are_left_alone(tmp_path):
    (tmp_path / "demo/sites").mkdir(parents=True)
    with demo(tmp_path, "--dir", "demo") as run:
        run.ends(2)
    assert "already holds" in run.stderr and (tmp_path / "demo/sites").exists()


def test_repeat_stays_and_a_text_outcome_through_a_mapping(tmp_path, real_data):
    (tmp_path / "eicu.toml").write_text(
        'patient_id = "uniquepid"\nmissing = [-1]\n'
        "[outcomes.hospitaldischargestatus]\nvalues = { Expired = 1, Alive = 0 }\n"
    )
    with demo(
        tmp_path,
        *("--exit", "--data", real_data / "eicu_demo.csv", "--mapping", "eicu.toml"),
        *("--site-column", "region", "--sites", "Midwest,Northeast", "--outcome", "hospitaldischargestatus"),
        *("--features", "age,gender,heartrate,meanbp,bun"),
    ) as run:
        run.ends(0)
    assert "developed at Midwest" in run.stderr
    assert "Northeast has no figures: too few patients" in run.stdout
