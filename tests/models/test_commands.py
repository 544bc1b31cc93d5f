import hashlib
from pathlib import Path

import pytest

from sitefit.models import build
from sitefit.models.coding import Coding
from tests.support.command import free_port, sitefit, sitefit_json
from tests.support.coordinator import Coordinator

EQUATION = Path(__file__).parents[2] / "examples" / "trauma-death.toml"


@pytest.fixture(scope="module")
def coordinator(tmp_path_factory):
    with Coordinator(tmp_path_factory.mktemp("models") / "coordinator") as running:
        yield running


def test_build_then_show(tmp_path):
    built = sitefit_json("model", "build", EQUATION, "--out", tmp_path / "m")
    assert built["digest"] == hashlib.sha256((tmp_path / "m").read_bytes()).hexdigest()
    assert dict(sitefit_json("model", "show", tmp_path / "m")["coefficients"])["sex = male"] == -0.040691
    assert "Four weeks from injury." in sitefit("model", "show", tmp_path / "m").stdout


def test_a_failed_build_writes_nothing_and_never_overwrites_its_equation(tmp_path):
    typed = tmp_path / "m.toml"
    typed.write_text(EQUATION.read_text().replace("2.10374", "2.01374"))
    assert "example 1" in sitefit("model", "build", typed, "--out", tmp_path / "m", status=2).stderr
    typed.write_text(EQUATION.read_text())
    (other_name := typed.with_name("linked")).hardlink_to(typed)
    for out in (typed, other_name):
        assert "would be overwritten" in sitefit("model", "build", typed, "--out", out, status=2).stderr
    other_name.unlink()
    assert (list(tmp_path.iterdir()), typed.read_text()) == ([typed], EQUATION.read_text())


def test_publish_list_show_and_pull(coordinator, tmp_path):
    first, env = build(EQUATION), coordinator.env
    assert "No model is published yet" in sitefit("model", "list", env=env).stdout
    for version, model in enumerate([first, first.revised(threshold=0.2)], 1):
        model.save(tmp_path / "m")
        assert f"trauma-death@{version}" in sitefit("model", "publish", tmp_path / "m", env=env).stdout
    assert first.digest in [each["digest"] for each in sitefit_json("model", "list", env=env)["models"]]
    assert first.digest[:12] in sitefit("model", "list", env=env).stdout
    assert sitefit_json("model", "show", "trauma-death", env=env)["threshold"] == 0.2
    sitefit("model", "pull", "trauma-death@1", "--out", tmp_path / "pulled", env=env)
    assert (tmp_path / "pulled").read_bytes() == first.to_bytes()
    assert "There is no file absent" in sitefit("model", "show", "absent", env=env, status=2).stderr


def test_a_sites_codings_are_never_published(coordinator, tmp_path):
    plain = build(EQUATION).revised(name="coded")
    plain.with_codings({"age": Coding(column="ZQ_AGE")}).save(tmp_path / "m")
    done = sitefit("model", "publish", tmp_path / "m", env=coordinator.env)
    assert plain.digest[:12] in done.stdout and "were not sent" in done.stderr
    sitefit("model", "pull", "coded", "--out", tmp_path / "pulled", env=coordinator.env)
    assert (tmp_path / "pulled").read_bytes() == plain.to_bytes()


def test_an_adapted_model_is_refused_before_any_connection(tmp_path):
    model = build(EQUATION)
    model.adapted(preprocessing=model.published, threshold=0.2, method="rethreshold").save(tmp_path / "m")
    nobody = {"SITEFIT_URL": f"http://127.0.0.1:{free_port()}", "SITEFIT_TOKEN": "unused"}
    assert "adapted" in sitefit("model", "publish", tmp_path / "m", env=nobody, status=2).stderr
