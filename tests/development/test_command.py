import pytest

from sitefit import Model
from tests.development.patients import patients
from tests.support.command import sitefit, sitefit_json


@pytest.fixture
def command(tmp_path):
    patients(400, gaps=0.1).to_csv(tmp_path / "simulated.csv", index=False)
    return "develop", tmp_path / "simulated.csv", "--outcome", "death", "--features", "age, sex,pressure,ward"


def test_a_regression_is_bootstrapped_saved_and_loads_no_torch(command, tmp_path):
    done = sitefit(
        *command, "--kind", "logistic", "--out", tmp_path / "a", env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert "500 bootstrap samples" in done.stdout and "ward = medical" in done.stdout
    assert " numpy" in done.stderr and " torch" not in done.stderr
    printed = sitefit_json(*command, "--out", tmp_path / "b", "--workers", 1)
    assert Model.load(tmp_path / "a") == Model.load(tmp_path / "b")
    assert printed["validated"]["auroc"]["value"] < printed["apparent"]["auroc"]["value"]
    assert printed["apparent"]["calibration_slope"]["by_construction"]


def test_clusters_are_listed_and_pooled(command, tmp_path):
    printed = sitefit_json(*command, "--out", tmp_path / "a", "--validate", "iecv", "--cluster", "site")
    values = [each["metrics"]["auroc"]["value"] for each in printed["clusters"]]
    assert len(values) == 4 and min(values) < printed["validated"]["auroc"]["value"] < max(values)
    assert printed["validated"]["auroc"]["tau2"] >= 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "simulated.csv"], "overwritten"),
        (["--out", "a", "--kind", "mlp", "--widths", "wide"], "widths"),
    ],
)
def test_bad_input_writes_nothing(command, tmp_path, arguments, message):
    before = command[1].read_bytes()
    assert message in sitefit(*command, *arguments, status=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == [command[1]] and command[1].read_bytes() == before
