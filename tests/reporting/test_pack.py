import csv
import json

import pytest

from sitefit.protocol.checking import read_release
from sitefit.protocol.plan import Plan
from sitefit.protocol.release import Release
from sitefit.reporting.example_release import example_release
from sitefit.reporting.study_pack import study_pack
from sitefit.rest.pinning import pin_plan
from sitefit.rest.registry import ModelSummary
from tests.reporting.studies import pdf_pages
from tests.support.command import sitefit
from tests.support.coordinator import Coordinator
from tests.support.releases import TASK, logistic

PLAN = """
name = "study"
models = ["m"]
protocol = "temporal"
subgroups = { "=sex" = ["female", "male"], X = { cut_points = [0] } }
statement = { outcome_horizon = "Within 14 days" }
"""
FEATURES = [{"name": "x"}, {"name": "ward", "kind": "categorical", "levels": ["a", "b", "c"]}]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"feasibility": True},
        {"cohort_table": True, "clinical_thresholds": [0.1], "recalibration_coefficients": True},
        {"subgroups": {"ward": list("abcdefghijklmnopqrst")}, "imputations": 5, "secondary_outcomes": ["w"]},
        {
            "monitoring": {"every": "quarter", "start": "2025-11-15", "follow_up_days": 28},
            "adapted_in": "earlier",
        },
        {"outcome": "y", "develop": {"features": FEATURES, "kind": "mlp"}},
        {"outcome": "y", "develop": {"features": FEATURES, "multi_site": True}},
    ],
)
def test_the_example_is_a_release_that_a_coordinator_would_accept(settings):
    models = [] if "develop" in settings else [ModelSummary.of(logistic(name), 1) for name in "ab"]
    pinned = pin_plan(Plan(name="study", models=[each.name for each in models], **settings), models, "lead")
    pinned = pinned if models else pinned.model_copy(update={"stage": "develop"})
    assert read_release(example_release(pinned, models).canonical(), pinned, task=TASK).simulated


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"clinical_thresholds": [0.1]}, {"mean risk", "each clinical threshold"}),
        ({"episodes": {}}, {"mean risk", "patient-days"}),
        (
            {"horizon": 5, "outcome": "y", "develop": {"features": FEATURES, "time_unit": "years"}},
            {"mean risk", "competing event"},
        ),
        (
            {"monitoring": {"every": "year", "start": "2025-01-01", "follow_up_days": 0}},
            {"mean risk", "last day"},
        ),
        ({"feasibility": True, "clinical_thresholds": [0.1]}, set()),
    ],
)
def test_the_protocol_lists_all_that_leaves_under_its_plan(settings, said):
    models = [] if "develop" in settings else [ModelSummary.of(logistic(), 1)]
    files = study_pack(Plan(name="study", models=[each.name for each in models], **settings), models)
    leaves = files["protocol.html"].decode().rpartition("What leaves your hospital")[2]
    parts = ("mean risk", "each clinical threshold", "patient-days", "competing event", "last day")
    assert {each for each in parts if each in leaves} == said


def test_a_pack_needs_no_coordinator_and_replaces_nothing(tmp_path):
    (plan := tmp_path / "plan.toml").write_text(PLAN)
    logistic().save(tmp_path / "m.model")
    command = ("study", "pack", plan, "--model", tmp_path / "m.model", "--out", folder := tmp_path / "pack")
    assert sorted(json.loads(sitefit(*command, "--json").stdout)["files"]) == sorted(
        each.name for each in folder.iterdir()
    )
    (headings,) = csv.reader((folder / "blank-extract.csv").read_text(encoding="utf-8-sig").splitlines())
    assert headings == ["patient_id", "date", "y", "x", "z", "'=sex"]
    assert "x,Predictor; Subgroup,A number" in (folder / "data-dictionary.csv").read_text(
        encoding="utf-8-sig"
    )
    assert Release.model_validate_json((folder / "example-release-made-up.json").read_bytes()).simulated
    assert "Within 14 days" in pdf_pages((folder / "protocol.pdf").read_bytes())[0]
    assert len(pdf_pages((folder / "for-it.pdf").read_bytes())) == 1
    assert "already exists" in sitefit(*command, status=2).stderr


def test_a_pack_takes_published_models_before_any_site_has_joined(tmp_path):
    (plan := tmp_path / "plan.toml").write_text(PLAN)
    command = ("study", "pack", plan, "--out", tmp_path / "pack")
    with Coordinator(tmp_path / "coordinator") as coordinator, coordinator.client() as client:
        assert 'no model named "m"' in sitefit(*command, env=coordinator.env, status=2).stderr
        digest = client.publish(logistic()).digest
        sitefit(*command, env=coordinator.env)
    assert digest in (tmp_path / "pack" / "protocol.html").read_text(encoding="utf-8")
