"""Columns and outcomes from a site's own long table."""

import csv
import gzip
import random
import sqlite3
from collections import defaultdict
from contextlib import closing

import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.events.files import connect
from sitefit_agent.data.findings import examine
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.local.extraction import extracted
from tests.events.scene import (
    CHART,
    PULSES,
    RULES,
    built,
    cells,
    coded,
    described,
    drawn,
    moment,
    numbers,
    slowly,
)

WITH_UNITS = CHART | {"unit": "unit"}
FIRST_PULSE = {"pulse": drawn(["HR"])}


@pytest.mark.slow
def test_the_icu_files_give_the_slow_table_under_random_windows(real_data, tmp_path):
    events = defaultdict(list)
    with gzip.open(real_data / "icu" / "events.csv.gz", "rt") as file:
        for stay, time, item, value in list(csv.reader(file))[1:]:
            events[stay, item].append((moment(time), float(value)))
    chance, rules = random.Random(19), {}
    for number, take in enumerate(RULES * 3):
        start = chance.randint(-6, 40)
        codes = chance.sample(sorted({item for _, item in events}), chance.randint(1, 2))
        rules[f"x{number}"] = codes, take, (start, start + chance.randint(1, 30))
    stays, chart = real_data / "icu" / "stays.csv", CHART | {"file": str(real_data / "icu" / "events.csv.gz")}
    columns = {name: drawn(*rule) for name, rule in rules.items()}
    snapshot = Snapshot.of(described(tmp_path, chart, file=str(stays), columns=columns))
    rows = list(csv.DictReader(stays.read_text().splitlines()))
    for name, (codes, take, hours) in rules.items():
        expected = [
            slowly(
                [e for code in codes for e in events[row["stay"], code]], moment(row["admitted"]), take, hours
            )
            for row in rows
        ]
        assert_allclose(numbers(snapshot, name), expected, err_msg=name)


def test_repeated_predictions_agree_with_the_slow_way_in_any_order(tmp_path):
    chance = random.Random(1)
    rows = [(chance.randint(1, 9), f"2021-04-03 {chance.randint(0, 23):02}:00") for _ in range(60)]
    events = [
        (chance.randint(1, 11), f"2021-04-03 {chance.randint(0, 23):02}:00", chance.randint(2, 99))
        for _ in range(300)
    ]
    stays = "stay,admitted\n" + "".join(f"{stay},{time}\n" for stay, time in rows)
    columns, digests = {take: drawn(["X"], take, (-3, 0)) for take in RULES}, set()
    for _ in range(2):
        chance.shuffle(events)
        snapshot = built(tmp_path, [f"{s},{t},X,{v}" for s, t, v in events], stays=stays, columns=columns)
        digests.add(snapshot.digest)
        for take in RULES:
            own = ([(moment(t), v) for s, t, v in events if s == stay] for stay, _ in rows)
            expected = [
                slowly(each, moment(time), take, (-3, 0)) for each, (_, time) in zip(own, rows, strict=True)
            ]
            assert_allclose(numbers(snapshot, take), expected)
    assert len(digests) == 1


@pytest.mark.parametrize("form", ["parquet", "folder", "workbook", "untidy", "windows", "sqlite"])
def test_every_form_of_the_table_gives_the_same_column(tmp_path, form):
    built(tmp_path, PULSES)
    frame, chart = pd.read_csv(tmp_path / "events.csv"), CHART | {"file": "other[1]"}
    frame["time"], other = pd.to_datetime(frame.time, format="ISO8601"), tmp_path / chart["file"]
    if form == "parquet":
        frame.astype({"stay": float}).to_parquet(other)
    elif form == "folder":
        frame.to_parquet(other, partition_cols=["item"])
    elif form == "workbook":
        with other.open("wb") as file:
            frame.to_excel(file, index=False)
    elif form == "untidy":
        other.write_text(
            "Stay;Time;Item;Value\n001;3 April 2021 10:00 am; HR ;80,0\n001;3 April 2021 12:30 pm;HR;90\n"
            "002;4 April 2021 9:59:59 am;HR\t;70\n\n(3 rows affected)\n"
        )
    elif form == "windows":
        other.write_bytes(frame.assign(note="µ").to_csv(index=False).encode("cp1252"))
    else:
        with closing(sqlite3.connect(other)) as database:
            frame.to_sql("chart", database)
        query = "SELECT * FROM chart WHERE time > '2000-01-01 00:00' AND item LIKE '%'; -- all"
        chart = {key: chart[key] for key in chart if key != "file"} | {
            "url": f"sqlite:///{other}",
            "query": query,
        }
    columns = {take: drawn(["HR"], take) for take in ("first", "last")}
    snapshot = Snapshot.of(described(tmp_path, chart, columns=columns))
    assert (numbers(snapshot, "first"), numbers(snapshot, "last")) == ([80, 70], [90, 70])


def test_a_compressed_file_that_is_cut_short_is_refused(tmp_path):
    built(tmp_path, [f"1,2021-04-03 10:00,HR,{value}" for value in range(200_000)])
    whole = gzip.compress((tmp_path / "events.csv").read_bytes(), 1)
    for kept in (len(whole) - 9, len(whole) * 3 // 4):
        (tmp_path / "events.csv").write_bytes(whole[:kept])
        with pytest.raises(BadInput, match="cut short"):
            Snapshot.of(described(tmp_path, columns=FIRST_PULSE))


def test_units_are_converted_and_impossible_values_set_aside_before_the_lowest(tmp_path):
    events = [
        "1,2021-04-03 11:00,Cr,1.0,mg/dL",
        "1,2021-04-03 12:00,Cr,70,umol/L",
        "1,2021-04-03 13:00,Cr,9,umol/L",
    ]
    events += ["2,2021-04-03 11:00,Cr,<0.5,mg/dL", "2,2021-04-03 11:00,Cr,60,umol/L"]
    columns = {"creatinine_min": drawn(["Cr"], "min", impossible="missing")}
    snapshot = built(tmp_path, events, chart=WITH_UNITS, columns=columns)
    assert_allclose(coded(snapshot, "creatinine_min", unit="µmol/L", possible=(20, 2000)), [70, 44.2], 1e-3)
    assert_allclose(numbers(snapshot, "creatinine_min"), [9, 44.2], 1e-3)


def test_the_limits_of_life_serve_where_the_model_has_none(tmp_path):
    events = ["1,2021-04-03 11:00,T,-17.8", "1,2021-04-03 12:00,T,36.5", "2,2021-04-03 12:00,T,37"]
    snapshot = built(tmp_path, events, columns={"temperature": drawn(["T"], "min")})
    assert numbers(snapshot, "temperature") == coded(snapshot, "temperature", unit="°C") == [36.5, 37]


def test_a_wrong_unit_is_refused_as_in_a_flat_file(tmp_path):
    events, columns = ["1,2021-04-03 11:00,Cr,0.9"] * 30, {"creatinine": drawn(["Cr"])}
    with pytest.raises(BadInput, match='set unit = "mg/dL"'):
        coded(built(tmp_path, events, columns=columns), "creatinine", unit="µmol/L")
    events = [f"{event},mg/dL" for event in events] + [f"{events[0]},mg/24h"] * 5
    with pytest.raises(BadInput, match='are in "mg/24h", with no known conversion'):
        coded(built(tmp_path, events, chart=WITH_UNITS, columns=columns), "creatinine", unit="µmol/L")


def test_a_saved_coding_reads_one_patients_events_as_it_read_the_cohorts(tmp_path):
    feature = Feature(name="creatinine", unit="µmol/L", window=("0h", "24h"))
    cohort = built(tmp_path, ["1,2021-04-03 11:00,Cr,1"], columns={"creatinine": drawn(["Cr"], unit="mg/dL")})
    saved = {"creatinine": cohort.values([feature])[1][0].coding}
    later = built(tmp_path, ["1,2021-04-03 11:00,Cr,2"], columns={"creatinine": drawn(["Cr"])})
    assert_allclose(later.with_codings(saved).values([feature])[0][:, 0], [176.8, nan], 1e-3)


def test_words_are_taken_and_a_negative_result_is_no_event(tmp_path):
    events = [
        "1,2021-04-03 11:00,PCR,Negative",
        "1,2021-04-03 12:00,PCR,positive",
        "2,2021-04-03 12:00,PCR,Negative",
    ]
    snapshot = built(
        tmp_path, events, columns={take: drawn(["PCR"], take) for take in ("last", "any", "count")}
    )
    assert cells(snapshot, "last") == ["positive", "Negative"]
    assert coded(snapshot, "last", kind="binary") == coded(snapshot, "any", kind="binary") == [1, 0]
    assert coded(snapshot, "count") == [2, 1]
    flags = ["1,2021-04-03 11:00,Vent,1", "2,2021-04-03 11:00,Vent,0"]
    with pytest.raises(BadInput, match=r"set values = \{ 0 = 0, 1 = 1 \}"):
        cells(built(tmp_path, flags, columns={"vent": drawn(["Vent"], "any")}), "vent")
    settled = built(tmp_path, flags, columns={"vent": drawn(["Vent"], "any", values={"0": 0, "1": 1})})
    assert coded(settled, "vent", kind="binary") == [1, 0]


def test_a_window_past_the_prediction_needs_the_models_word(tmp_path):
    snapshot = built(tmp_path, PULSES, columns=FIRST_PULSE)
    assert coded(snapshot, "pulse") == [80, 70]
    for window in (None, ("0h", "6h")):
        with pytest.raises(BadInput, match="would see the future"):
            coded(snapshot, "pulse", window=window)
    (developed,) = snapshot.infer_features(["pulse"])
    assert (developed.take, developed.window, developed.codes) == ("first", ("0h", "24h"), ())


def test_mixed_zones_are_refused_until_the_zone_is_named(tmp_path):
    events = ["1,2021-04-03T09:30:00Z,HR,80", "1,2021-04-03T09:30:00+01:00,HR,60", "2,2021-04-03 10:00,HR,70"]
    with pytest.raises(BadInput, match="Time zones are mixed"):
        built(tmp_path, events, columns=FIRST_PULSE)
    assert numbers(built(tmp_path, events, columns=FIRST_PULSE, time_zone="Europe/London"), "pulse") == [
        80,
        70,
    ]


def test_an_event_with_only_a_day_is_not_known_before_that_day_ends(tmp_path):
    events = ["1,2021-04-03,X,5", "2,2021-04-02,X,6"]
    snapshot = built(
        tmp_path, events, columns={"x": drawn(["X"], "last", (-48, 0))}, outcomes={"y": drawn(["X"], "any")}
    )
    assert (cells(snapshot, "x"), snapshot.outcomes("y").tolist()) == (["", "6"], [1, 0])


def test_the_time_to_a_first_event_is_censored_where_observation_ends(tmp_path):
    ends = ["2021-04-30 10:00", "2021-04-05 22:00", "2021-04-30 10:00", "2022-01-01 10:00", "", "2021-04-06"]
    stays = "stay,admitted,left\n" + "".join(f"{n},2021-04-03 10:00,{end}\n" for n, end in enumerate(ends))
    events = ["0,2021-04-09 10:00,K,", "0,2021-04-04 22:00,K,", "1,2021-04-06 10:00,K,", "2,2021-04-07,D,"]
    events += ["2,2021-04-09 10:00,K,", "5,2021-04-06 16:00,K,"]
    outcome = drawn(["K"], "first", (0, 2400), end_date="left", competing_codes=["D"])
    chart = CHART | {"observed_until": moment("2021-12-31").date()}
    snapshot = built(tmp_path, events, stays=stays, chart=chart, outcomes={"dialysis": outcome})
    assert snapshot.statuses("dialysis").tolist() == [1, 0, 2, 0, 0, 1]
    assert numbers(snapshot, snapshot.dataset.outcome("dialysis").time) == [1.5, 2.5, 4, 100, 100, 3.25]


def test_an_outcome_is_blank_while_its_window_is_open(tmp_path):
    chart = CHART | {"observed_until": moment("2021-04-10").date()}
    snapshot = built(
        tmp_path, ["1,2021-04-04 10:00,K,"], chart=chart, outcomes={"y": drawn(["K"], "any", (0, 672))}
    )
    assert_allclose(snapshot.outcomes("y"), [1, nan])


def test_an_unknown_code_stops_only_its_own_column(tmp_path):
    columns = {"pulse": drawn(["HR", "Pulse"]), "ever": drawn(["Hr"], "any")}
    snapshot = built(tmp_path, PULSES, columns=columns, outcomes={"y": drawn(["HR"], "any", (0, 1))})
    report = examine(snapshot, [Feature(name="pulse", take="max", window=("0h", "24h"))], "y", floor=1)
    warnings = "\n".join(finding.message for finding in report.findings if finding.level == "warning")
    assert (
        all(finding.level != "problem" for finding in report.findings)
        and 'no event with the code "Pulse"' in warnings
        and "not drawn as the model defines" in warnings
    )
    with pytest.raises(
        BadInput, match='no event with the code "Hr"; the nearest that it has: "HR"'
    ) as refusal:
        extracted(snapshot)
    assert refusal.value.code == Code.MISSING_FEATURE


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"file": "absent.csv"}, "There is no file or folder at"),
        ({"time": "when"}, r'no column "when".*Correct time under \[events.chart\]'),
        (
            {"patient_id": "value"},
            'no identifier in it, such as "80", matches one in the cohort\'s column "stay"',
        ),
    ],
)
def test_a_wrong_section_is_named(tmp_path, change, words):
    with pytest.raises(BadInput, match=words):
        built(tmp_path, PULSES, chart=CHART | change, columns=FIRST_PULSE)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"from": "labs"}, r"no \[events.labs\]"),
        ({"window": ["0h", "1 fortnight"]}, "is not a time"),
        ({"window": ["1h", "0h"]}, "must end after it starts"),
        ({"codes": []}, "Say which events"),
    ],
)
def test_a_wrong_rule_is_named(tmp_path, change, words):
    with pytest.raises(BadInput, match=words):
        Dataset.load(described(tmp_path, columns={"pulse": drawn(["HR"]) | change}))


def test_a_dataset_with_events_survives_being_saved(tmp_path):
    dataset = Dataset.load(described(tmp_path, columns=FIRST_PULSE))
    dataset.save(tmp_path / "again.toml")
    assert Dataset.load(tmp_path / "again.toml") == dataset


def test_duckdb_downloads_nothing_and_spills_nothing():
    names = ("autoinstall_known_extensions", "autoload_known_extensions", "temp_directory")
    with connect() as connection:
        found = [connection.execute(f"SELECT current_setting('{name}')").fetchone()[0] for name in names]
    assert found == [False, False, ""]


def test_events_may_join_on_another_column_than_the_patient(tmp_path):
    stays = "person,stay,admitted\nA,1,2021-04-03\nA,2,2021-04-04\n"
    events, chart = ["1,2021-04-03T10:00Z,HR,80", "2,2021-04-04T10:00Z,HR,70"], CHART | {"joins": "stay"}
    snapshot = built(tmp_path, events, stays=stays, chart=chart, patient_id="person", columns=FIRST_PULSE)
    assert numbers(snapshot, "pulse") == [80, 70]
    assert "taken as days in UTC" in snapshot.warnings[0]


def test_days_that_prove_different_orders_in_different_parts_are_refused(tmp_path):
    built(tmp_path, PULSES)
    (tmp_path / "parts").mkdir()
    for name, day in (("a", "13/04/2021"), ("b", "04/14/2021")):
        (tmp_path / "parts" / name).write_text(f"stay,time,item,value\n1,{day} 10:00,HR,80\n")
    with pytest.raises(BadInput, match="Write all dates one way"):
        Snapshot.of(described(tmp_path, CHART | {"file": "parts"}, columns=FIRST_PULSE))


def test_postgresql_is_asked_only_for_the_codes_in_use(tmp_path, postgres):
    # The other code's value cannot be computed, so fetching it would fail.
    query = """SELECT stay, '2021-04-03 12:00+01'::timestamptz AS time, item, 160 / divisor AS value
        FROM (VALUES (1, 211, 2), (2, 211, 4), (2, 999, 0)) AS chart (stay, item, divisor)
        WHERE ':a' LIKE '%'"""
    chart = CHART | {"url": postgres.new_database(), "query": query}
    del chart["file"]
    snapshot = built(
        tmp_path, [], chart=chart, columns={"pulse": drawn([211], hours=(1, 2))}, time_zone="UTC"
    )
    assert numbers(snapshot, "pulse") == [80, 40]


def test_two_spellings_of_an_identifier_are_not_merged_unasked(tmp_path):
    events = ["1,2021-04-03 11:00,HR,80", "01,2021-04-03 10:00,HR,60"]
    with pytest.raises(BadInput, match='"1" and "01" differ only in case, zeros or separators'):
        built(tmp_path, events, columns=FIRST_PULSE)
    for identifiers, first in (("exact", "80"), ("loose", "60")):
        assert (
            cells(built(tmp_path, events, columns=FIRST_PULSE, identifiers=identifiers), "pulse")[0] == first
        )
