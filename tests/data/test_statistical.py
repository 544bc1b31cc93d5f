"""SAS, SPSS and Stata files."""

import gzip
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.demo.extracts import write_part
from tests.data.cohort import SEX, assert_clean, patients
from tests.support import refusals
from tests.support.advice import follow

WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": partial(pyreadstat.write_sav, compress=True),
    "por": pyreadstat.write_por,
    "dta": pyreadstat.write_dta,
    "old dta": partial(pyreadstat.write_dta, version=10),
    "xpt": pyreadstat.write_xport,
    "xpt 5": partial(pyreadstat.write_xport, file_format_version=5),
    "sas7bdat": pyreadstat.write_sas7bdat,
}
LABELS = {"sex": {1: "Male", 2: "Female"}, "death": {1: "Dead", 2: "Alive"}, "marker": {999: "Not measured"}}


def coded():
    frame = patients()
    return frame.assign(
        sex=frame.sex.map({"male": 1, "female": 2}), death=2 - frame.death, marker=frame.marker.fillna(999)
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_gives_the_clean_cohort_and_is_refused_when_cut_short(tmp_path, kind):
    WRITERS[kind](patients(), path := tmp_path / "cohort")
    assert_clean(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 + 1])
    with refusals.damaged_statistical_file():
        Snapshot.of(path)


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_labelled_codes_give_the_clean_cohort(tmp_path, kind):
    WRITERS[kind](coded(), path := tmp_path / "cohort", variable_value_labels=LABELS)
    assert_clean(path)


def test_a_simulated_sites_share_of_a_labelled_file_means_the_same(tmp_path):
    pyreadstat.write_sav(coded(), path := tmp_path / "cohort", variable_value_labels=LABELS)
    mapping = Dataset(patient_id="id", columns={"sex": {"values": {"1": "male", "2": "female"}}})
    assert_clean(write_part(Snapshot.of(path).table, mapping, tmp_path / "site.csv"))


def test_a_simulated_sites_share_keeps_its_numbers_beside_decimal_commas(tmp_path):
    frame = pd.DataFrame({"stored": [1.234, 2.5, 12000], "typed": ["1,5", "2,250", "1.300"]})
    pyreadstat.write_sav(frame, path := tmp_path / "cohort")
    part = Snapshot.of(write_part(Snapshot.of(path).table, Dataset(decimal=","), tmp_path / "site.csv"))
    assert part.numbers("stored").tolist() == [1.234, 2.5, 12000]
    assert part.numbers("typed").tolist() == [1.5, 2.25, 1300]


def test_a_sas_catalogue_gives_the_labels(tmp_path):
    """The catalogue holds LABELS, as the formats SEXF, DEATHF and MARKERF."""
    formats = {name: f"{name.upper()}F" for name in LABELS}
    pyreadstat.write_sas7bdat(coded(), path := tmp_path / "cohort.sas7bdat", variable_format=formats)
    content = gzip.decompress(Path(__file__).with_name("labels.sas7bcat.gz").read_bytes())
    (catalogue := tmp_path / "labels.sas7bcat").write_bytes(content)
    assert_clean(path, Dataset(catalogue=catalogue))
    catalogue.rename(tmp_path / "formats.sas7bcat")
    assert_clean(path)


def test_missing_values_of_the_users_own(tmp_path):
    frame = patients()
    ranges = {"marker": [{"lo": -9, "hi": -1}]}
    pyreadstat.write_sav(frame.fillna(-7), tmp_path / "a.sav", missing_ranges=ranges)
    extended = frame.assign(marker=frame.marker.astype(object).fillna("a"))
    pyreadstat.write_dta(extended, tmp_path / "a.dta", missing_user_values={"marker": ["a"]})
    assert_clean(tmp_path / "a.sav")
    assert_clean(tmp_path / "a.dta")


def test_a_variable_is_found_by_its_label_unless_another_has_that_name(tmp_path):
    frame = patients().rename(columns={"age": "v1"}).assign(v2=0)
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", column_labels={"v1": "Age", "v2": "Marker"})
    assert_clean(path)


def test_the_unit_in_a_variables_label_holds(tmp_path):
    labels = {"crp": "C-reactive protein (mg/dL)"}
    pyreadstat.write_dta(pd.DataFrame({"crp": [1.0, 2.0]}), path := tmp_path / "a.dta", column_labels=labels)
    assert Snapshot.of(path).values([Feature(name="crp", unit="mg/L")])[0][:, 0] == pytest.approx([10, 20])


@pytest.mark.parametrize(
    ("kind", "formats"),
    [
        ("dta", {"%tdDD/NN/CCYY": 22371, "%tc": 22371.5 * 864e5, "%tm": 735, "%tq": 245}),
        ("xpt", {"DDMMYYS10.": 22371, "E8601DA10.": 22371, "DATETIME22.3": 22371.5 * 86400}),
        ("sav", {"EDATE10": 160146 * 86400, "DATETIME20": 160146.5 * 86400}),
    ],
)
def test_a_display_format_makes_a_number_a_date(tmp_path, kind, formats):
    names = {f"d{place}": display for place, display in enumerate(formats)}
    frame = pd.DataFrame({name: [formats[display], np.nan] for name, display in names.items()}).assign(x=1)
    WRITERS[kind](frame, path := tmp_path / "dates", variable_format=names)
    table = Snapshot.of(path).table
    for name in names:
        assert Snapshot(Dataset(date=name), table).dates().astype(str).tolist() == ["2021-04-01", "NaT"]


def test_a_stata_float_keeps_its_decimals_and_cannot_identify(tmp_path):
    frame = pd.DataFrame({"id": [123456789, 123456790], "temp": [36.6, 37.1], "y": [0, 1]}, dtype="float32")
    frame.to_stata(path := tmp_path / "a.dta", write_index=False)
    snapshot = Snapshot.of(path, patient_id="id")
    assert snapshot.numbers("temp").tolist() == [36.6, 37.1]
    with refusals.rounded_identifiers():
        snapshot.cohort([], "y")


def test_a_transport_file_of_two_tables_is_refused(tmp_path):
    pyreadstat.write_xport(patients(), path := tmp_path / "a.xpt")
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with refusals.several_tables():
        Snapshot.of(path)


def test_the_encoding_that_is_suggested_works(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"place": ["Z_rich"]}), path := tmp_path / "a.xpt")
    path.write_bytes(path.read_bytes().replace(b"Z_rich", "Zürich".encode("cp1252")))
    with pytest.raises(BadInput) as fault:
        Snapshot.of(path)
    mapping = follow(fault.value, "Windows", tmp_path / "mapping.toml")
    assert Snapshot.of(path, mapping=mapping).labels("place")[0] == ["Zürich"]


COLUMNS = {
    "sex": ([1, 2, 9], {1: "1. Male", 2: "2. Female", 9: "Unknown"}),
    "male": ([1, 2, 2], {1: "Female", 2: "Male"}),
    "diabetes": ([1, 2, 2], {1: "Yes", 2: "No"}),
    "sepsis": ([0, 1, 1], {0: "No sepsis", 1: "Sepsis"}),
    "stroke": ([1, 2, 2], {1: "Stroke", 2: "No stroke"}),
    "death": ([0, 1, 1], {0: "Dead", 1: "Alive"}),
    "status": ([0, 1, 1], {0: "Died in hospital", 1: "Discharged alive"}),
    "age": ([50, 70, 99], {99: "99 or older"}),
    "rass": ([-1, 0, 1], {-1: "Drowsy", 0: "Calm", 1: "Restless"}),
    "pain": ([0, 4, 10], {0: "None", 10: "Worst"}),
    "score": ([12, 14, 999], {999: "nicht gemessen"}),
    "smoker": ([0, 1, 2], {1: "No", 2: "Yes"}),
}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    path = tmp_path_factory.mktemp("labels") / "a.sav"
    frame = pd.DataFrame({name: cells for name, (cells, _) in COLUMNS.items()})
    pyreadstat.write_sav(frame, path, variable_value_labels={name: c[1] for name, c in COLUMNS.items()})
    table = Snapshot.of(path).table
    return lambda mapping=None, **settings: Snapshot(
        Dataset.load(mapping) if mapping else Dataset(**settings), table
    )


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        (SEX, [1, 0, np.nan]),
        (Feature(name="male", kind="binary"), [0, 1, 1]),
        (Feature(name="male"), [0, 1, 1]),
        (Feature(name="diabetes"), [1, 0, 0]),
        (Feature(name="sepsis", kind="binary"), [0, 1, 1]),
        (Feature(name="age"), [50, 70, 99]),
        (Feature(name="rass"), [-1, 0, 1]),
        (Feature(name="rass", kind="categorical", levels=("-1", "0", "1")), [0, 1, 2]),
        (Feature(name="rass", kind="categorical", levels=("calm", "drowsy", "restless")), [1, 0, 2]),
        (Feature(name="pain"), [0, 4, 10]),
    ],
)
def test_a_feature_takes_the_code_or_the_label(labelled, feature, expected):
    np.testing.assert_array_equal(labelled().values([feature])[0][:, 0], expected)


def test_labels_decide_an_outcome_and_the_levels_of_a_new_model(labelled):
    assert labelled().outcomes("death").tolist() == [1, 0, 0]
    assert labelled().outcomes("sepsis").tolist() == [0, 1, 1]
    sex, diabetes, age = labelled().infer_features(["sex", "diabetes", "age"])
    assert (sex.levels, diabetes.kind, age.kind) == (("Female", "Male"), "binary", "numeric")
    assert labelled().numbers("rass").tolist() == [-1, 0, 1]


@pytest.mark.parametrize(("name", "event"), [("stroke", "Stroke"), ("status", "Died in hospital")])
def test_unclear_labels_stop_and_a_mapping_may_name_code_or_label(labelled, tmp_path, name, event):
    with pytest.raises(BadInput) as fault:
        labelled().outcomes(name)
    by_label = labelled(follow(fault.value, f'"{event}" is the event', tmp_path / "mapping.toml"))
    by_code = labelled(
        outcomes={name: {"values": dict(zip(map(str, COLUMNS[name][1]), (1, 0), strict=True))}}
    )
    assert by_label.outcomes(name).tolist() == by_code.outcomes(name).tolist() == [1, 0, 0]


def test_a_stand_in_or_a_stray_code_is_never_taken_for_a_value(labelled):
    with refusals.label_among_numbers():
        labelled().values([Feature(name="score")])
    with refusals.unlabelled_code():
        labelled().values([Feature(name="smoker", kind="binary")])
    for cell in (999, "nicht gemessen"):
        values, _ = labelled(columns={"score": {"missing": [cell]}}).values([Feature(name="score")])
        np.testing.assert_array_equal(values[:, 0], [12, 14, np.nan])


def test_a_saved_coding_keeps_the_labels_for_a_patient_who_comes_as_a_bare_code(labelled):
    male = Feature(name="male", kind="binary")
    (tally,) = labelled().values([male])[1]
    for cell, expected in ((1, 0), (2, 1), ("Male", 1)):
        patient = Snapshot.of(pd.DataFrame({"male": [cell]})).with_codings({"male": tally.coding})
        assert patient.values([male])[0].item() == expected
