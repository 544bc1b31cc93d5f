"""A stay is never its own readmission, however its admission is dated. The stays are made up."""

import json

import pytest

from sitefit.errors import BadInput
from sitefit_agent.data.snapshot import Snapshot
from tests.events.scene import built, cells, described, drawn, numbers
from tests.support.advice import follow

# Patient 1 comes back after ten days. Patient 3 dies on the day of admission.
STAYS = [("1", "2021-04-03"), ("1", "2021-04-13"), ("2", "2021-04-03"), ("3", "2021-04-03")]


def source(form, folder, time):
    (export := folder / "export").mkdir()
    if form == "omop":
        visits = (
            f"{at},{who},9201,{day},{day + time if time else ''}" for at, (who, day) in enumerate(STAYS)
        )
        heading = "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_start_datetime"
        (export / "visit_occurrence.csv").write_text("\n".join([heading, *visits]))
        people = "".join(f"{who},8532,1950\n" for who in "123")
        (export / "person.csv").write_text(f"person_id,gender_concept_id,year_of_birth\n{people}")
        (export / "death.csv").write_text("person_id,death_date\n3,2021-04-03")
    elif form == "fhir":
        resources = [{"resourceType": "Patient", "id": who} for who in "123"]
        resources[2]["deceasedDateTime"] = "2021-04-03"
        resources += [
            {"resourceType": "Encounter", "id": str(at), "status": "finished", "class": {"code": "IMP"}}
            | {"subject": {"reference": f"Patient/{who}"}, "period": {"start": day + time}}
            for at, (who, day) in enumerate(STAYS)
        ]
        (export / "all.ndjson").write_text("\n".join(map(json.dumps, resources)))
    else:
        lines = (f"{who},{day}{time},admission" for who, day in STAYS)
        (export / "events.csv").write_text("\n".join(["who,time,item", "3,2021-04-03,death", *lines]))
        return {"file": "export/events.csv", "patient_id": "who", "time": "time", "code": "item"}
    return {form: "export"}


@pytest.mark.parametrize("time", ["", "T00:00:00", "T10:00:00"])
@pytest.mark.parametrize("form", ["table", "omop", "fhir"])
def test_the_index_stay_is_not_an_outcome(tmp_path, form, time):
    chart = source(form, tmp_path, time) | {"observed_until": "2021-12-31"}
    outcomes = {
        "back": drawn(["admission"], "any", (0, 720)),
        "either": drawn(["admission", "death"], "any", (0, 720)),
        "until": drawn(["admission"], "first", (0, 720)),
        "died": drawn(["death"], "first", (0, 720), competing_codes=["admission"]),
    }
    for at in dict.fromkeys(("", time, "T10:00:00", *[None] * (form != "table"))):
        rows = "".join(f"{who},{day}{at}\n" for who, day in STAYS)
        (tmp_path / "stays.csv").write_text(f"stay,admitted\n{rows}")
        file = None if at is None else "stays.csv"
        snapshot = Snapshot.of(described(tmp_path, chart, outcomes=outcomes, file=file))
        assert numbers(snapshot, "back") == numbers(snapshot, "until") == [1, 0, 0, 0]
        assert numbers(snapshot, "either") == [1, 0, 0, 1]
        assert numbers(snapshot, "until_days") == pytest.approx([10, 30, 30, 30], abs=0.5)
        assert cells(snapshot, "died") == ["competing", "0", "0", "1"]


@pytest.mark.parametrize(("condition", "expected"), [("own stay", [0, 1]), ("the outcome", [1, 1])])
def test_the_site_says_what_an_admission_on_the_day_is_if_only_some_rows_have_one(
    tmp_path, condition, expected
):
    outcomes = {"in": drawn(["ADM"], "any", (0, 720))}
    with pytest.raises(BadInput, match="1 of 2 rows") as fault:
        built(tmp_path, ["1,2021-04-03,ADM,", "2,2021-04-04,ADM,"], outcomes=outcomes).outcomes("in")
    mended = follow(fault.value, condition, tmp_path / "dataset.toml")
    assert Snapshot.of(mended).outcomes("in").tolist() == expected
