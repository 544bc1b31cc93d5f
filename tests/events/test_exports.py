"""Events as laboratory systems and warehouses really export them. All are made up."""

import json
from datetime import datetime

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit_agent.data.proposal import propose
from sitefit_agent.data.snapshot import Snapshot
from tests.events.scene import CHART, PULSES, STAYS, built, cells, described, drawn, numbers

WITH_UNITS = CHART | {"unit": "unit"}


def results(*values):
    return [f"{stay},2021-04-03 11:00,X,{value}" for stay, value in enumerate(values, 1)]


@pytest.mark.parametrize(
    ("yes", "no", "values"),
    [
        ("E. coli", "No growth", {"e. coli": 1, "no growth": 0}),
        ("Detected", "Cancelled", {"cancelled": 0}),
        ("Detected", "NULL", {"": 0}),
        ("+", "-", {"+": 1, "-": 0}),
        ("2.5", "Not given", {"not given": 0}),
    ],
)
def test_a_result_that_may_deny_its_event_must_be_explained(tmp_path, yes, no, values):
    with pytest.raises(BadInput, match="nothing says whether those count"):
        built(tmp_path, results(yes, no), outcomes={"y": drawn(["X"], "any")}).outcomes("y")
    settled = built(tmp_path, results(yes, no), outcomes={"y": drawn(["X"], "any", values=values)})
    assert settled.outcomes("y").tolist() == [1, 0]


@pytest.mark.parametrize(("values", "expected"), [(("Y", "N"), [1, 0]), (("5 mg", ""), [1, 1])])
def test_answers_and_amounts_need_no_explaining(tmp_path, values, expected):
    assert numbers(built(tmp_path, results(*values), columns={"x": drawn(["X"], "any")}), "x") == expected


def test_a_flag_does_not_hide_an_abnormal_result(tmp_path):
    events = results("172 H,umol/L", "31L,umol/L")
    snapshot = built(tmp_path, events, chart=WITH_UNITS, columns={"creatinine": drawn(["X"], "max")})
    assert numbers(snapshot, "creatinine") == [172, 31]


def test_results_with_no_unit_are_not_passed_off_as_the_commonest(tmp_path):
    events = results("88.4,umol/L", "1.1,")
    with pytest.raises(BadInput, match="looks like mg/dL"):
        cells(built(tmp_path, events, chart=WITH_UNITS, columns={"creatinine": drawn(["X"])}), "creatinine")
    settled = built(tmp_path, events, chart=WITH_UNITS, columns={"creatinine": drawn(["X"], unit="mg/dL")})
    assert_allclose(numbers(settled, "creatinine"), [1, 1.1], 1e-3)


@pytest.mark.parametrize(
    "form", ["%d-%b-%y %I.%M.%S.000000 %p", "%d.%m.%Y %H.%M", "%m/%d/%Y %H%M", "%d/%m/%Y %Hh%M"]
)
def test_times_without_colons(tmp_path, form):
    events = [f"1,{datetime(2021, 4, 23, 14, minute):{form}},X,{minute}" for minute in (29, 30, 31)]
    stays = f"stay,admitted\n1,{datetime(2021, 4, 23, 14, 30):{form}}\n"
    snapshot = built(tmp_path, events, stays=stays, columns={"x": drawn(["X"])})
    assert numbers(snapshot, "x") == [30]


def test_midnight_in_a_workbook_is_a_time(tmp_path):
    times = [datetime(2021, 4, 4), datetime(2021, 4, 4, 1)]
    frame = pd.DataFrame({"stay": [1, 2], "time": times, "item": "X", "value": [5, 6]})
    frame.to_excel(tmp_path / "events.xlsx", index=False)
    (tmp_path / "stays.csv").write_text(STAYS)
    path = described(tmp_path, CHART | {"file": "events.xlsx"}, columns={"x": drawn(["X"])})
    assert numbers(Snapshot.of(path), "x") == [5, 6]


@pytest.mark.parametrize("take", ["any", "first"])
def test_a_death_with_only_a_day_belongs_to_the_stay_that_ended_on_it(tmp_path, take):
    stays = "stay,admitted,left\n" + "".join(f"{n},2021-04-03 10:00,2021-04-06 14:00\n" for n in (1, 2, 3))
    events = ["1,2021-04-06,D,", "2,2021-04-07,D,", "3,2021-04-06 15:00,D,"]
    outcomes = {"died": drawn(["D"], take, (0, 672), end_date="left")}
    snapshot = built(tmp_path, events, stays=stays, outcomes=outcomes)
    assert numbers(snapshot, "died") == [1, 0, 0]
    if take == "first":
        assert_allclose(numbers(snapshot, "died_days"), [3, 76 / 24, 76 / 24])


def test_a_feature_that_no_code_matches_is_offered_the_models_rule(tmp_path):
    feature = Feature(name="lactate", take="max", window=("-6h", "0h"))
    snapshot = built(tmp_path, PULSES)
    proposal = propose(snapshot, (tmp_path / "dataset.toml").read_text(), [feature], {})
    assert '# from = "chart"\n# codes = ["..."]\n# take = "max"\n# window = ["-6h", "0h"]' in proposal


def standard(folder, kind, files, columns):
    (folder / kind).mkdir()
    for name, text in files.items():
        (folder / kind / name).write_text(text + "\n")
    rows = dict.fromkeys(("file", "patient_id", "date"))
    return Snapshot.of(described(folder, {kind: kind}, columns=columns, **rows))


def test_omop_midnights_are_days_unless_the_code_has_other_times(tmp_path):
    files = {
        "person.csv": "person_id,gender_concept_id,year_of_birth\n1,8532,1950",
        "visit_occurrence.csv": "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,"
        "visit_start_datetime,visit_end_date,discharge_to_concept_id\n"
        "7,1,9201,2021-04-03,2021-04-03 10:00:00,2021-04-09,32220",
        "measurement.csv": "person_id,measurement_concept_id,measurement_date,measurement_datetime,"
        "measurement_time,value_as_number,value_as_concept_id\n"
        "1,51,2021-04-02,2021-04-02 00:00:00,,1,\n1,51,2021-04-03,2021-04-03 00:00:00,,2,\n"
        "1,52,2021-04-02,2021-04-02 23:00:00,,3,\n1,52,2021-04-03,2021-04-03 00:00:00,,4,\n"
        "1,53,2021-04-03,2021-04-03 00:00:00,09:00,5,\n1,53,2021-04-03,2021-04-03 00:00:00,11:00,6,\n"
        "1,54,2021-04-03,2021-04-03 08:00:00,,,9190",
    }
    columns = {f"x{code}": drawn([f"OMOP:{code}"], "last", (-24, 0)) for code in range(51, 55)}
    snapshot = standard(tmp_path, "omop", files, columns)
    assert [cells(snapshot, name) for name in columns] == [["1"], ["4"], ["5"], ["OMOP:9190"]]
    assert cells(snapshot, "discharged") == [""]


def test_fhir_answers_periods_and_withdrawn_results(tmp_path):
    early, late = "2021-04-03T09:00:00Z", "2021-04-03T10:00:00Z"
    subject, number = {"subject": {"reference": "Patient/1"}}, {"valueQuantity": {"value": 5}}

    def observation(code, **more):
        about = {"resourceType": "Observation", "id": code, "code": {"coding": [{"code": code}]}}
        return about | subject | ({} if "effectivePeriod" in more else {"effectiveDateTime": early}) | more

    answer = {"system": "http://snomed.info/sct", "code": "260415000"}
    stay = {"status": "in-progress", "class": {"code": "IMP"}, "period": {"start": late, "end": "2021-05-01"}}
    resources = [
        {"resourceType": "Patient", "id": "1"},
        {"resourceType": "Encounter", "id": "7"} | subject | stay,
        observation("a", valueCodeableConcept={"coding": [answer | {"display": "Absent (qualifier value)"}]}),
        observation("b", effectivePeriod={"start": early, "end": "2021-04-04T09:00:00Z"}, **number),
        observation("c", meta={"lastUpdated": late}, dataAbsentReason={}, status="cancelled"),
        observation("c", meta={"lastUpdated": early}, **number),
        observation("d", resourceType="Condition", onsetDateTime=early)
        | {"verificationStatus": {"coding": [{"code": "differential"}]}},
        observation("e", valueCodeableConcept={"coding": [answer]}),
    ]
    columns = {code: drawn([code], "any", (-24, 0), impute=True) for code in "abcde"}
    snapshot = standard(tmp_path, "fhir", {"all.ndjson": "\n".join(map(json.dumps, resources))}, columns)
    assert [numbers(snapshot, code) for code in "abcd"] == [[0]] * 4
    assert cells(snapshot, "discharged") == [""]
    with pytest.raises(BadInput, match="snomed:260415000"):
        cells(snapshot, "e")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "updated",
    [
        ("2021-10-31T01:30:00+01:00", "2021-10-31T01:10:00+00:00"),
        ("2021-04-03T10:00:00Z", "2021-04-03T10:00:00.5Z"),
    ],
)
def test_the_later_version_of_a_fhir_resource_counts_however_its_time_is_written(tmp_path, updated, order):
    about = {"resourceType": "Observation", "id": "a", "code": {"coding": [{"code": "a"}]}}
    about |= {"subject": {"reference": "Patient/1"}, "effectiveDateTime": "2021-04-03T09:00:00Z"}
    versions = [
        about | {"meta": {"lastUpdated": each}, "valueQuantity": {"value": value}}
        for each, value in zip(updated, (50, 5), strict=True)
    ]
    stay = {"resourceType": "Encounter", "id": "7", "subject": about["subject"], "class": {"code": "IMP"}}
    stay["period"] = {"start": "2021-04-03T10:00:00Z"}
    resources = [{"resourceType": "Patient", "id": "1"}, stay, *versions[::order]]
    files = {"all.ndjson": "\n".join(map(json.dumps, resources))}
    assert numbers(standard(tmp_path, "fhir", files, {"a": drawn(["a"], "last", (-24, 0))}), "a") == [5]


def test_the_time_of_day_may_have_a_column_of_its_own(tmp_path):
    clocks = ["09:59", "1000", "5", "1899-12-30 14:30:00", ""]
    rows = "".join(f"1,03/04/2021,{clock},X,{number}\n" for number, clock in enumerate(clocks))
    (tmp_path / "events.csv").write_text("stay,time,clock,item,value\n" + rows)
    (tmp_path / "stays.csv").write_text(STAYS)
    windows = {"night": (-10, -9), "before": (-1, 0), "after": (0, 1), "later": (4, 5), "day": (13, 14)}
    columns = {name: drawn(["X"], "max", hours) for name, hours in windows.items()}
    path = described(tmp_path, CHART | {"time_of_day": "clock"}, columns=columns, date_order="dmy")
    snapshot = Snapshot.of(path)
    assert [numbers(snapshot, name)[0] for name in windows] == [2, 0, 1, 3, 4]


def test_a_code_in_two_cases_is_asked_about(tmp_path):
    events = ["1,2021-04-03 11:00,CREA,80", "2,2021-04-03 11:00,Crea,90"]
    with pytest.raises(BadInput, match=r'set codes = \["CREA", "Crea"\]'):
        cells(built(tmp_path, events, columns={"x": drawn(["CREA"])}), "x")
    assert cells(built(tmp_path, events, columns={"x": drawn(["CREA", "Crea"])}), "x") == ["80", "90"]
    apart = built(tmp_path, events, chart=CHART | {"exact_codes": True}, columns={"x": drawn(["CREA"])})
    assert cells(apart, "x") == ["80", ""]


def test_a_cell_may_hold_lines_but_an_open_quote_swallows_no_rows(tmp_path):
    noted = ['1,2021-04-03 10:00,Note,"two\nlines"', *PULSES]
    assert numbers(built(tmp_path, noted, columns={"x": drawn(["HR"])}), "x") == [80, 70]
    with pytest.raises(BadInput, match="a quote is left open"):
        built(tmp_path, [PULSES[0], '1,2021-04-03 10:00,Note,"open', *PULSES], columns={"x": drawn(["HR"])})
