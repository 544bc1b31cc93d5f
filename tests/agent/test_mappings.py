"""A mapping that is changed through the console's boxes: the file, the effect, and what is refused."""

import json
import socket
import subprocess
import sys
from datetime import timedelta

import pytest

from sitefit.errors import BadInput
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.runtime.inspection import Question
from sitefit_agent.runtime.inspector import answer
from sitefit_agent.store import audit, mappings
from tests.agent import scene, ward
from tests.agent.console_client import Console, words
from tests.support.command import sitefit

LAYOUTS = {
    "tables": '# Top.\n[columns.Sex]  # Head.\ncolumn = "a"  # Beside.\nunit = "kg"  # Gone.\n',
    "apart": '[columns.Sex]\nunit = "kg"\n[outcomes.y]\ncolumn = "y"  # Beside.\n[columns.x]\nunit = "g"\n',
    "subtable": '[columns.Sex]\nunit = "kg"\n[columns.Sex.values]\n1 = "male"  # Beside.\n3 = "female"\n',
    "inline": 'columns = { Sex = { column = "a", unit = "kg" } }  # Beside.\n',
    "inline entry": '[columns]\nSex = { column = "a", unit = "kg", values = { 3 = "male" } }  # Beside.\n',
    "dotted": 'columns.Sex.column = "a"  # Beside.\ncolumns.Sex.unit = "kg"\npatient_id = "id"\n',
    "windows": '# Top.\r\n[columns.Sex]\r\nunit = "kg"  # Gone.\r\n',
    "no last line break": 'patient_id = "id"  # Beside.',
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_an_edit_keeps_every_comment_and_other_setting_however_the_file_is_laid_out(text):
    odd, values = 'a "b"\\\n\x1b.c', {"1": "male", "": "female"}
    edits = {
        "columns.sex": {"column": odd, "unit": None, "values": values},
        "columns.a.b c": {"impute": True},
    }
    before, after = mappings.sections_of(text), mappings.sections_of(edited := mappings.edited(text, edits))
    sex = mappings.section_for(before, "columns", "sex")
    assert after == before | {sex: {"column": odd, "values": values}, "columns.a.b c": {"impute": True}}
    assert all(
        word in edited for word in ("Top.", "Head.", "Beside.", "Gone.", 'patient_id = "id"') if word in text
    )
    assert mappings.edited(edited, edits) == edited


class Analyst:
    """Types into boxes by their labels, with no page between."""

    def __init__(self, site):
        self.site, self.answer = site, answer(site, Question(study="study"))

    def __getitem__(self, name):
        return next(each for each in self.answer.inputs if each.name == name)

    def box(self, name, label):
        return next(each for each in self[name].boxes if each.label.startswith(label))

    def type(self, name, boxes, advice=None):
        typed = {self.box(name, label).id: text for label, text in boxes.items()}
        question = Question(study="study", edits=self.answer.edits, typed=typed, advice=advice or {})
        self.answer = answer(self.site, question)
        return self.answer.edits.get(f"columns.{name}") or self.answer.edits.get(f"outcomes.{name}")


@pytest.fixture
def analyst(site, extract):
    ward.ask(site, extract)
    return Analyst(site)


def test_what_was_said_of_one_column_is_not_carried_to_another(analyst):
    analyst.type("sex", {"Column": '"Q4"'})
    analyst.type("sex", {"“1”": '"male"', "“2”": '"female"'})
    advice = {"columns.sex": {"values": {"1": "female", "2": "male"}}}
    assert analyst.type("sex", {"Column": '"Status"', "“1”": '"female"'}, advice) == {"column": "Status"}
    assert analyst.type("creatinine", {"Column": '"CRP"'}) == {"column": "CRP"}


def test_no_meaning_is_offered_for_a_one_beside_a_two_and_identifiers_are_not_listed(analyst):
    analyst.type("death", {"Column": '"Status"'})
    assert [analyst.box("death", code).value for code in ("“1”", "“2”")] == ["", ""]
    edits = analyst.type("death", {"“1”": "null", "“2”": "1"})
    assert edits == {"column": "Status", "values": {"2": 1}, "missing": [1]}
    assert analyst["death"].effect == "232 rows with the event, 0 without, 368 not known"
    analyst.type("sex", {"Column": '"id"'})
    assert [each.label for each in analyst["sex"].boxes] == ["Column"]


@pytest.mark.parametrize(
    ("label", "text", "fault"),
    [
        ("Factor", "0,1", "with a point for any decimals"),
        ("Factor", "-1", "above 0"),
        ("Codes that", "trace", "then =, then its number"),
        ("Codes that", "trace = nan", "is not a number"),
        ("Column", '"Gone"', "no longer one of the choices"),
    ],
)
def test_a_box_that_cannot_be_read_says_why_and_changes_nothing(analyst, label, text, fault):
    assert analyst.type("crp", {label: text}) == {"column": "CRP"}
    assert fault in analyst.box("crp", label).error


def test_numbers_take_a_factor_codes_and_missing_values(analyst):
    analyst.type("crp", {"Factor": " 10 ", "Values that mean": '7, "n/a, lost"', "Codes that": "1 = 0.5"})
    assert analyst["crp"].effect == "5 to 60, median 30; 14.2% missing"
    assert analyst.box("crp", "Values that mean").value == '7, "n/a, lost"'


def test_a_rule_for_events_is_shown_and_can_give_way_to_a_column(site, extract, tmp_path):
    ward.ask(site, extract)
    events = [
        {"id": row["id"], "at": row["date"] - timedelta(days=1), "code": "CFS", "value": 3}
        for row in scene.patients()
    ]
    source = {"file": scene.write_rows(tmp_path / "events.csv", events), "patient_id": "id", "time": "at"}
    rule = {"from": "chart", "codes": ["CFS"], "take": "last", "window": ["-2d", "0d"]}
    Dataset(
        file=extract,
        patient_id="id",
        date="date",
        events={"chart": source | {"code": "code", "value": "value"}},
        columns={"frailty": rule},
    ).save(site.home.dataset_path())
    analyst = Analyst(site)
    box = analyst.box("frailty", "Column")
    assert box.options[box.value] == "From the events of chart" and "frailty" not in box.options.values()
    assert analyst["frailty"].effect.startswith("3 to 3") and "CFS" in analyst["frailty"].about
    assert analyst.type("frailty", {"Column": '"Q4"'}) == dict.fromkeys(rule) | {"column": "Q4"}
    assert analyst["frailty"].effect.startswith("1 to 2")


def test_only_an_effect_that_was_shown_is_confirmed(site, extract, analyst):
    console, written = Console(site), site.home.dataset_path().read_text()
    page = console.get("/studies/study/mapping")
    confirm = {"action": "/try", "to": "/studies/study/mapping/confirm", "name": "Analyst"}
    page = console.send(page, **confirm, **{analyst.box("crp", "Unit").id: "mg/dL"})
    assert "Not saved yet" in words(page) and "unit: “mg/dL”" in words(page)
    scene.write_rows(extract, scene.patients(seed=1))
    assert "The extract has been written again" in words(console.send(page, **confirm))
    assert site.home.dataset_path().read_text() == written


def test_the_data_page_has_doctors_findings_though_the_coordinator_hangs(site, analyst):
    scene.hand_over(site, "other")
    site.state.run("DELETE FROM models WHERE digest = ?", scene.model().digest)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        site.state.set(paused="yes", url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        page = Console(site).read("/data")
    assert "has not answered within" in page and "The models of other have not come" in page
    assert "6 problems to mend" in page
    assert "could be in the model's mg/L, or in mg/dL" in page and "Choose columns, units and codes" in page
    assert "Carry on with the button “Resume”" in page
    assert not any(each in page for each in ("`", "agent map", "--outcome", "under [columns"))


def test_the_console_loads_no_library_that_reads_rows():
    program = "import sys, sitefit_agent.console.app; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"pyarrow", "pandas", "sitefit_agent.data.snapshot"} & set(loaded.split())


def test_the_command_is_audited_too_and_no_one_saves_over_a_newer_file(site, analyst, tmp_path):
    written = site.home.dataset_path().read_text()
    scene.model().save(tmp_path / "risk.model")
    options = (
        "--model",
        tmp_path / "risk.model",
        "--outcome",
        "Status",
        "--yes",
        "--name",
        "Analyst",
        "--json",
    )
    assert json.loads(sitefit("agent", "map", "--home", site.home.path, *options).stdout)["written"]
    with pytest.raises(BadInput, match="has changed in the meantime"):
        mappings.save(site, None, written, written + "# Mine.", actor="Colleague")
    (entry,) = audit.find(site.state, "mapping_confirmed")
    assert entry.actor == "Analyst" and "For death, column: “Status”." in entry.details["changes"]
