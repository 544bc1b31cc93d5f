"""OMOP and FHIR. The exports are Synthea's, and synthetic."""

import csv
import json
import shutil

import pandas as pd
import pytest
import sqlalchemy as sql
from numpy import nan
from numpy.testing import assert_allclose

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.events.fhir import Fhir
from sitefit_agent.data.proposal import propose, under
from sitefit_agent.data.snapshot import Snapshot
from tests.events.scene import cells, described, drawn, moment, numbers, slowly

YEARS = (-5 * 8766, 0)
WINDOW = tuple(f"{hours}h" for hours in YEARS)
FEATURES = [
    Feature(name="sbp", unit="mmHg", codes=["LOINC:8480-6"], take="max", window=WINDOW),
    Feature(name="weight", unit="g", codes=["LOINC:29463-7", "OMOP:3025315"], take="last", window=WINDOW),
    Feature(name="platelets", unit="10^9/L", codes=["LOINC:777-3"], take="mean", window=WINDOW),
    Feature(name="sinusitis", kind="binary", codes=["SNOMED:444814009"], take="any", window=WINDOW),
    Feature(name="age", unit="years"),
    Feature(name="sex", kind="categorical", levels=["female", "male"]),
]
COLUMNS = {each.name: drawn(list(each.codes), each.take, YEARS) for each in FEATURES[:4]}
WHEN = "2017-06-06 00:00:00"


def omop_facts(folder):
    """People, and events as patient, code, time and value, going by the source's own codes."""

    def rows(table):
        return csv.DictReader((folder / f"{table}.csv").read_text().splitlines())

    people = {r["person_id"]: (r["birth_datetime"], r["gender_source_value"] == "M") for r in rows("PERSON")}
    events = [
        (r["person_id"], r["measurement_source_value"], r["measurement_datetime"], r["value_as_number"])
        for r in rows("MEASUREMENT")
    ]
    events += [
        (r["person_id"], r["condition_source_value"], r["condition_start_datetime"], 1)
        for r in rows("CONDITION_OCCURRENCE")
    ]
    return people, events + [(r["person_id"], "death", r["death_datetime"], 1) for r in rows("DEATH")]


def fhir_facts(folder):
    people, events = {}, []
    for each in (json.loads(line) for file in folder.iterdir() for line in file.read_text().splitlines()):
        if each["resourceType"] == "Patient":
            people[each["id"]] = each["birthDate"], each["gender"] == "male"
            events += (
                [(each["id"], "death", each["deceasedDateTime"], 1)] if "deceasedDateTime" in each else []
            )
            continue
        who, when = each["subject"]["reference"][8:], each.get("effectiveDateTime") or each["onsetDateTime"]
        for part in (each, *each.get("component", ())):
            events.append(
                (who, part["code"]["coding"][0]["code"], when, part.get("valueQuantity", {}).get("value"))
            )
    return people, events


@pytest.mark.parametrize("form", ["omop", "postgres", "fhir"])
def test_one_mapping_gives_the_values_worked_out_by_hand(real_data, tmp_path, request, form):
    people, events = fhir_facts(real_data / "fhir") if form == "fhir" else omop_facts(real_data / "omop")
    chart = {form: str(real_data / form)}
    if form == "postgres":
        chart = {"omop": "cdm", "url": request.getfixturevalue("postgres").new_database()}
        with sql.create_engine(chart["url"], poolclass=sql.NullPool).begin() as connection:
            connection.exec_driver_sql("CREATE SCHEMA cdm")
            for file in (real_data / "omop").iterdir():
                frame = pd.read_csv(file, dtype={"concept_code": str}, low_memory=False).convert_dtypes()
                dates = {name: pd.to_datetime(frame[name]) for name in frame if name.endswith("datetime")}
                frame.assign(**dates).to_sql(file.stem.lower(), connection, schema="cdm", index=False)
    (tmp_path / "stays.csv").write_text("stay,admitted\n" + "".join(f"{who},{WHEN}\n" for who in people))
    outcomes = {"died": drawn(["death"], "any", (0, 5 * 8766))}
    snapshot = Snapshot.of(described(tmp_path, chart, columns=COLUMNS, outcomes=outcomes, time_zone="UTC"))

    def expected(code, take, hours=YEARS):
        own = (
            [(moment(t[:19]), float(v or 1)) for p, c, t, v in events if (p, c) == (who, code)]
            for who in people
        )
        return [slowly(each, moment(WHEN), take, hours) for each in own]

    values = snapshot.values(FEATURES)[0]
    for at, feature in enumerate(FEATURES[:4]):
        worked = expected(feature.codes[0].partition(":")[2], feature.take)
        assert any(each > 0 for each in worked)
        assert_allclose(values[:, at] / (1000 if feature.unit == "g" else 1), worked)
    ages = [2017 - int(born[:4]) - (born[5:10] > "06-06") for born, _ in people.values()]
    assert_allclose(values[:, 4], [age if age >= 0 else nan for age in ages])
    assert values[:, 5].tolist() == [male for _, male in people.values()]
    assert snapshot.outcomes("died").tolist() == expected("death", "any", (0, 5 * 8766))


def test_the_models_codes_become_a_proposal_with_counts(real_data, tmp_path):
    path = described(tmp_path, {"omop": str(real_data / "omop")}, file=None, patient_id=None, date=None)
    snapshot = Snapshot.of(path)
    proposal = propose(snapshot, path.read_text(), FEATURES, {"death": None})
    assert 'codes = ["LOINC:29463-7", "OMOP:3025315"] # 511 matching events' in proposal
    assert '# codes = ["death"]' in proposal
    mapped = under(snapshot, proposal)
    assert mapped.values(FEATURES)[0].shape == (13, 6)
    assert propose(mapped, proposal, FEATURES, {"death": None}) == proposal


@pytest.mark.parametrize("in_database", [False, True])
def test_omop_operators_times_and_open_stays(tmp_path, in_database):
    tables = {
        "person": "person_id,gender_concept_id,year_of_birth,month_of_birth\n1,8532,1950,NULL\n2,0,1960,3",
        "visit_occurrence": "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,"
        "visit_start_datetime,visit_end_date,visit_type_concept_id\n"
        "7,1,9201,2021-04-03,2021-04-03 10:00:00,2021-04-03,32817\n"
        "8,2,262,2021-04-03,2021-04-03 10:00:00,2021-04-09,32220\n9,2,9202,2020-01-01,,2020-01-01,32817",
        "measurement": "person_id,measurement_concept_id,measurement_date,measurement_time,"
        "operator_concept_id,value_as_number,unit_source_value\n"
        "1,55.0,2021-04-03,10:30,4171756,5,mg/L\n2,55,2021-04-03,09:00,,9,mg/L",
        "death": "person_id,death_date,death_datetime\n1,2021-04-03,2021-04-03 00:00:00",
    }
    (folder := tmp_path / "cdm").mkdir()
    url = f"sqlite:///{tmp_path}/cdm.db"
    for name, text in tables.items():
        (folder / f"{name}.csv").write_text(text)
        pd.read_csv(folder / f"{name}.csv").convert_dtypes().to_sql(name.upper(), url, index=False)
    outcomes = {"died": drawn(["death"], "any", (0, 9000), end_date="discharged")}
    path = described(
        tmp_path,
        {"omop": url if in_database else "cdm"},
        file=None,
        columns={"crp": drawn([55])},
        outcomes=outcomes,
    )
    snapshot = Snapshot.of(path)
    assert [cells(snapshot, name) for name in ("visit_id", "age", "sex", "discharged", "crp", "died")] == [
        ["7", "8"],
        ["70", "61"],
        ["female", ""],
        ["2021-04-03", ""],
        ["5", ""],
        ["1", ""],
    ]
    assert snapshot.events.plain["crp"].tally.bounded == 1


@pytest.mark.parametrize("table", ["MEASUREMENT", "PERSON", "CONCEPT"])
def test_a_missing_omop_table_is_named(real_data, tmp_path, table):
    shutil.copytree(real_data / "omop", tmp_path / "cdm", ignore=shutil.ignore_patterns(f"{table}.csv"))
    (tmp_path / "cdm").chmod(0o700)
    with pytest.raises(BadInput, match=f"has no {table} table"):
        numbers(Snapshot.of(described(tmp_path, {"omop": "cdm"}, file=None, columns=COLUMNS)), "sbp")


def observation(name, value, status="final", **more):
    return {
        "resourceType": "Observation",
        "id": name,
        "status": status,
        "subject": {"reference": "urn:uuid:1"},
        "code": {"coding": [{"system": "http://loinc.org", "code": "1988-5"}]},
        "effectiveDateTime": "2021-04-03T12:00:00+02:00",
        "valueQuantity": {"value": value, "system": "http://unitsofmeasure.org", "code": "mg/L"} | more,
    }


def encounter(name, kind="IMP", status="in-progress"):
    subject, period = (
        {"reference": "https://example.org/Patient/p/_history/2"},
        {"start": "2021-04-03T10:00:00Z"},
    )
    return {
        "resourceType": "Encounter",
        "id": name,
        "status": status,
        "class": {"code": kind},
        "subject": subject,
        "period": period,
    }


def test_one_bundle_is_read_in_memory(tmp_path):
    refuted = observation("c", 0) | {
        "resourceType": "Condition",
        "code": {"coding": [{"system": "http://snomed.info/sct", "code": "44054006"}]},
        "onsetDateTime": "2020",
        "verificationStatus": {"coding": [{"code": "refuted"}]},
    }
    resources = [
        encounter("open"),
        encounter("clinic", "AMB"),
        encounter("slip", status="entered-in-error"),
        refuted,
    ]
    resources += [
        observation("a", 2, comparator="<", code="mg/dL"),
        observation("b", 400, "entered-in-error"),
    ]
    resources += [
        observation("d", 300),
        observation("d", 300, "cancelled"),
        observation("e", 7),
        observation("e", 7),
    ]
    patient = {"resourceType": "Patient", "id": "p", "birthDate": "1950-04-04", "deceasedBoolean": True}
    entries = [{"resource": each} for each in resources] + [{"fullUrl": "urn:uuid:1", "resource": patient}]
    columns = {"crp": drawn(["LOINC:1988-5"], "max", unit="mg/L"), "tests": drawn(["1988-5"], "count")}
    columns["diabetes"] = drawn(["SNOMED:44054006"], "any", YEARS)
    path = described(
        tmp_path, {"fhir": "export"}, file=None, columns=columns, outcomes={"died": drawn(["death"], "any")}
    )
    bundle = Fhir.of_bundle({"resourceType": "Bundle", "entry": entries})
    snapshot = Snapshot.built(Dataset.load(path), None, {"chart": bundle})
    names = ("visit_id", "discharged", "age", "crp", "tests", "diabetes", "died")
    assert [cell for name in names for cell in cells(snapshot, name)] == [
        "open",
        "",
        "70",
        "20",
        "2",
        "0",
        "",
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [('{"resourceType": "Obs', "is not valid JSON"), ("[1]", "is not a FHIR R4 resource")],
)
def test_a_broken_line_is_named(tmp_path, line, words):
    (tmp_path / "Encounter.ndjson").write_text(f"{json.dumps(encounter('a'))}\n\n{line}\n")
    with pytest.raises(BadInput, match=rf"Encounter.ndjson, line 3, {words}"):
        Snapshot.of(described(tmp_path, {"fhir": "."}, file=None))


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%y"])
def test_follow_up_ends_with_the_last_observation_period(tmp_path, spelling):
    (export := tmp_path / "omop").mkdir()
    (export / "person.csv").write_text("person_id,gender_concept_id,year_of_birth\n1,8507,1950\n2,8507,1950")
    (export / "death.csv").write_text("person_id,death_date\n2,2021-04-11")
    ends = (f"1,{moment(day):{spelling}}" for day in ("2022-01-15", "2021-05-31"))
    lines = ["person_id,observation_period_end_date", *ends, "1,"]
    (export / "observation_period.csv").write_text("\n".join(lines))
    (tmp_path / "stays.csv").write_text("stay,admitted\n1,2021-04-01\n")
    outcomes = {"died": drawn(["death"], "first", (0, 8766))}
    snapshot = Snapshot.of(described(tmp_path, {"omop": "omop"}, outcomes=outcomes))
    assert numbers(snapshot, "died_days") == [289]
