"""`sitefit evaluate` and `sitefit predict`, as a user runs them."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.simulated_site import FEATURES, patients, true_model
from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.models.equation import build
from sitefit.models.model import Model
from sitefit_agent import evaluate, predict
from tests.support.command import sitefit, sitefit_json

TRAUMA = Path(__file__).parents[2] / "examples" / "trauma-death.toml"


@pytest.fixture
def site(tmp_path):
    true_model().save(tmp_path / "m.model")
    patients(600, 0).to_csv(tmp_path / "d.csv", index=False)
    return tmp_path


def predictions(*arguments):
    return pd.read_csv(io.StringIO(sitefit("predict", *arguments).stdout))


def test_the_trauma_equation_is_evaluated_saved_and_used(real_data, tmp_path):
    model, adapted, data = tmp_path / "m", tmp_path / "adapted", real_data / "crash2.csv"
    build(TRAUMA).save(model)
    found = sitefit_json(
        "evaluate",
        model,
        data,
        "--methods",
        "as_is,rethreshold",
        "--save",
        adapted,
        "--complete-cases",
        "--target-sensitivity",
        "0.85",
    )
    row = found["results"][0]
    assert (row["n"], row["events"], round(row["metrics"]["auroc"]["value"], 4)) == (20207, 3089, 0.8122)
    complete = found["sensitivity_analyses"][0]["results"][0]
    assert (complete["n"], round(complete["metrics"]["auroc"]["value"], 4)) == (19879, 0.8137)

    frame, bare, local = pd.read_csv(data), predictions(model, data), predictions(adapted, data)
    lacking = frame[["age", "sex", "sbp", "gcs"]].isna().any(axis=1)
    assert bare.risk.isna().equals(lacking) and bare.missing.notna().equals(lacking)
    assert local.imputed.equals(bare.missing) and local.risk[~lacking].equals(bare.risk[~lacking])
    assert local.out_of_range.notna().equals((frame.age < 16) | (frame.age > 96))
    assert 0.85 <= local.positive[frame.death == 1].mean() < 0.852
    assert set(local.model_digest) == {Model.load(adapted).digest}


def test_a_model_that_should_not_be_used_is_saved_only_under_a_named_method(site):
    frame = patients(600, 0)
    frame.assign(y=1 - frame.y).to_csv(site / "d.csv", index=False)
    arguments = ("evaluate", "m.model", "d.csv", "--save", "ours.model", "--methods")
    refused = sitefit(*arguments, "as_is,rethreshold", cwd=site, status=1)
    assert "Do not use the model here" in refused.stdout and "ours.model was not written" in refused.stderr
    assert not (site / "ours.model").exists()
    sitefit(*arguments, "rethreshold", cwd=site)
    assert Model.load(site / "ours.model").manifest.method == "rethreshold"


def test_a_tolerance_is_an_option(site):
    def run(*tolerances, status):
        options = [f"--tolerance={tolerance}" for tolerance in tolerances]
        return sitefit("evaluate", "m.model", "d.csv", "--methods=as_is", *options, cwd=site, status=status)

    assert "Do not use the model here" in run("auroc=0.95", "slope = 0.5", status=0).stdout
    for text, words in (("auroc", "as auroc=0.7"), ("auc=0.7", "not a known"), ("auroc=0.62", "of 0.05")):
        assert words in run(text, status=2).stderr


def test_the_terminal_shows_each_part_that_is_asked_for(site):
    options = (
        "--methods as_is,recalibrate --subgroup a:0 --clinical-thresholds 0.2 --cohort-table --learning-curve"
    )
    shown = sitefit("evaluate", "m.model", "d.csv", "--full", *options.split(), cwd=site).stdout
    for part in (
        "Calibration",
        "Net benefit",
        "a: 0 and over",
        "The patients",
        "Learning curve",
        "Keep the model as it is",
    ):
        assert part in shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--methods as_is,magic", "'as_is', 'rethreshold'"),
        ("--protocol temporal", "--date"),
        ("--outcome died", 'no column "died"'),
        ("--outcome died", "pass it with --mapping"),
        ("--subgroup sex", "sex=female,male"),
        ("--save d.csv", "would be overwritten"),
    ],
)
def test_bad_input_names_its_fix_and_writes_nothing(site, options, message):
    before = {path: path.read_bytes() for path in site.iterdir()}
    assert message in sitefit("evaluate", "m.model", "d.csv", *options.split(), cwd=site, status=2).stderr
    assert {path: path.read_bytes() for path in site.iterdir()} == before


def test_the_report_gives_the_verdict(site):
    found = sitefit_json("evaluate", "m.model", "d.csv", "--methods", "as_is", "--report", "r.html", cwd=site)
    assert found["verdicts"][0]["sentence"] in (site / "r.html").read_text()


def test_too_few_events_is_one_message():
    with pytest.raises(BadInput, match=r"0 patients with the outcome.*too few events"):
        evaluate(true_model(), patients(50, 0).assign(y=0))
    with pytest.raises(BadInput, match="no method could run: too few events"):
        evaluate(true_model(), patients(30, 0), methods=["rethreshold"])


def test_without_torch_only_fine_tuning_is_declined(site):
    script = """
import sys, sitefit_agent
sitefit_agent.evaluate("m.model", "d.csv", methods=["as_is", "recalibrate", "site_specific"])
assert "torch" not in sys.modules
sys.modules["torch"] = None
print([row.metrics["auroc"].reason for row in sitefit_agent.evaluate("m.model", "d.csv").results.results])
"""
    printed = subprocess.run([sys.executable, "-c", script], cwd=site, capture_output=True, text=True).stdout
    assert printed == "[None, None, None, 'it trains a network, and torch is not installed']\n"


@pytest.mark.parametrize("command", [["predict"], ["evaluate", "--methods", "as_is,recalibrate"]])
def test_a_command_on_a_text_file_never_loads_pandas(site, command):
    done = sitefit(*command, "m.model", "d.csv", cwd=site, env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded and "pandas" not in loaded


def test_a_patient_has_the_same_risk_alone_as_in_any_batch():
    frame, model = patients(300, 1).set_axis(range(300, 0, -1)), true_model("mlp", scaling="local")
    frame.iloc[::3, 0] = np.nan
    with pytest.raises(BadInput, match="--save"):
        predict(model, frame)
    adapted = evaluate(model, frame, methods=["recalibrate"]).adapted()
    batch = predict(adapted, frame.drop(columns="y"))
    assert batch.index.equals(frame.index) and batch.risk.notna().all()
    assert [predict(adapted, frame.iloc[[row]]).risk.item() for row in range(4)] == batch.risk.tolist()[:4]


@pytest.mark.parametrize("ending", ["", ",,,\n", ",,,\nTotal,,,\n"])
def test_a_row_of_empty_cells_keeps_its_place(tmp_path, ending):
    (tmp_path / "d.csv").write_text(f"a,b,c,d\n,,,\n0.123456,0,0,0\n,,,\n,,,\n\n2,0,0,0\n{ending}")
    frame = pd.read_csv(tmp_path / "d.csv", nrows=5 + (ending == ",,,\n"))
    adapted = evaluate(true_model(), patients(300, 1), methods=["as_is"]).adapted()
    for model in (true_model(), adapted):
        found = predict(model, tmp_path / "d.csv")
        pd.testing.assert_series_equal(found.risk, predict(model, frame).risk)
    assert found.imputed.tolist()[:5] == ["a; b; c; d", "", "a; b; c; d", "a; b; c; d", ""]


def test_values_beyond_the_range_take_one_line():
    features = [Feature(name=name, range=(-2.5, 2.5)) for name in "abcd"]
    model = Model.from_layers(features, true_model().layers, name="m", outcome="y", threshold=0.1)
    frame = patients(600, 0)
    counts = ", ".join(f"{name} {(frame[name].abs() > 2.5).sum()}" for name in "abcd")
    notes = evaluate(model, frame, methods=["as_is"]).notes
    assert notes == (f"Values beyond the model's range, kept: {counts}.",)


def test_predicted_text_cannot_run_in_a_spreadsheet(tmp_path):
    features = (Feature(name="=a", range=(0, 1)), *FEATURES[1:])
    Model.from_layers(features, true_model().layers, name="m", outcome="y", threshold=0.1).save(
        tmp_path / "m"
    )
    (tmp_path / "d.csv").write_text('id,=a,b,c,d\n"@SUM(1,2)",2,0,0,0\n007,1,0,0,0\n')
    found = predictions(tmp_path / "m", tmp_path / "d.csv", "--patient-id", "id")
    assert (found.patient_id.tolist(), found.out_of_range[0]) == (["'@SUM(1,2)", "007"], "'=a")
