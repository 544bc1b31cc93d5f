"""Exports give `predict`'s risks, in each engine. Every patient here is simulated."""

import io
import sqlite3

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import sqlalchemy
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from xgboost import XGBClassifier

from sitefit import BadInput, Model
from sitefit.cli.model import export
from sitefit.domain.feature import Feature
from sitefit.models import catalogue
from sitefit.models.coding import Coding
from sitefit.models.export.checked import checked_export
from sitefit.models.importers.importer import import_model
from sitefit.models.preprocessing import Preprocessing
from sitefit_agent import predict
from sitefit_agent.scoring.fields import Fields
from sitefit_agent.scoring.scorer import Scorer
from tests.models.graphs import ROWS, graph, imported
from tests.support.releases import logistic
from tests.support.screening import PUBLISHED, admissions

CODINGS = {
    "age": Coding(column='Age "at" entry', stand_ins=(999,)),
    "creatinine": Coding(column="Krea", unit="mg/dL", factor=88.4),
    "diabetes": Coding(column="DM", values={"it's so": 1, "2": 0}, missing=(9,)),
}


def recalibrated(model):
    fill = [
        1.0 if each.kind != "numeric" else np.mean(each.range or each.possible or 60)
        for each in model.features
    ]
    return model.adapted(
        preprocessing=model.design.unscaled(fill),
        threshold=0.2,
        method="recalibrate",
        recalibration=(-0.3, 0.8),
    )


def in_sqlite(made, rows):
    database = sqlite3.connect(":memory:")
    rows.to_sql("patients", database)
    risks = pd.read_sql(f"SELECT {made.content.decode()} AS risk FROM patients", database).risk
    database.close()
    return risks.astype(float)


def in_duckdb(made, rows):
    with duckdb.connect() as database:
        database.register("patients", rows.reset_index())
        return database.sql(f"SELECT {made.content.decode()} AS risk FROM patients ORDER BY index").df().risk


def in_onnxruntime(made, rows):
    session = onnxruntime.InferenceSession(made.content)
    columns = {each.name: (rows[each.name], "string" in each.type) for each in session.get_inputs()}
    inputs = {
        name: cells.fillna("").astype(str).to_numpy(object) if is_text else cells.to_numpy(float)
        for name, (cells, is_text) in columns.items()
    }
    return session.run(None, inputs)[0]


def patients_of(made):
    rows = pd.read_csv(io.BytesIO(made.patients), keep_default_na=False, na_values=[""])
    return rows.iloc[:, :-1], rows.iloc[:, -1]


def same(found, expected):
    np.testing.assert_allclose(np.asarray(found, float), expected, rtol=0, atol=1e-6)


@pytest.fixture(scope="module")
def ward():
    rows = admissions(0, days=10)
    cells = {
        'Age "at" entry': rows.age.mask(rows.index % 17 == 0, 999),
        "Krea": (rows.creatinine / 88.4).round(2).mask(rows.index == 5, 80),
        "DM": rows.diabetes.map({1: "It's so", 0: "2"}).mask(rows.index % 13 == 0, "9"),
    }
    model, cells = recalibrated(PUBLISHED).with_codings(CODINGS), pd.DataFrame(cells)
    return model, cells, predict(model, cells).risk


@pytest.mark.parametrize(("to", "run"), [("sql", in_sqlite), ("sql", in_duckdb), ("onnx", in_onnxruntime)])
def test_a_sites_own_cells_give_the_risks_of_predict_and_an_unknown_code_none(ward, to, run):
    model, cells, risks = ward
    made = checked_export(model, to)
    same(run(made, cells.replace("It's so", "it's so") if to == "onnx" else cells), risks)
    assert np.isnan(run(made, cells.assign(DM="maybe"))).all()


DOSE, SMOKER = Feature(name="dose"), Feature(name="smoker", kind="binary")
STAGE = Feature(name="stage", kind="categorical", levels=("early", "late"))


def one_input(feature, **coding):
    """A model that reads the column x, and fills a gap with 1."""
    return Model.from_layers(
        [feature],
        [(np.array([[0.5]]), np.array([-1.0]))],
        name="m",
        outcome="y",
        threshold=0.2,
        preprocessing=Preprocessing([1], [0], [1]),
    ).with_codings({feature.name: Coding(column="x", **coding)})


def exports_read(feature, cells, coded, **coding):
    """Both exports and `predict` take these cells for these coded values."""
    model = one_input(feature, **coding)
    rows, risks = pd.DataFrame({"x": cells, "other": 1}), model.risks(np.array(coded)[:, None])
    same(predict(model, rows).risk, risks)
    same(in_sqlite(checked_export(model, "sql"), rows), risks)
    same(in_onnxruntime(checked_export(model, "onnx"), rows), risks)


def test_a_code_that_a_column_names_is_not_lost_to_the_datasets_missing_values():
    exports_read(STAGE, [9, 2, 8], [0, 1, np.nan], values={"9": "early", "2": "late"}, missing=(8, 9))


@pytest.mark.parametrize("feature", [DOSE, SMOKER])
def test_a_blank_that_was_left_for_none_is_not_imputed(feature):
    exports_read(feature, [None, "1"], [0, 1], values={"": 0, "1": 1})


@pytest.mark.parametrize(
    ("feature", "labels", "coding", "values"),
    [
        (SMOKER, {"1": "No", "2": "Yes", "9": "Unknown"}, {}, [0, 1, np.nan]),
        (SMOKER, {"0": "0. Yes", "1": "1. No"}, {}, [1, 0]),
        (SMOKER, {"0": "No", "1": "Yes", "9": "Refused"}, {}, [0, 1, np.nan]),
        (SMOKER, {"1": "Never", "2": "Daily"}, {"values": {"Never": 0, "Daily": 1}}, [0, 1]),
        (STAGE, {"1": "Late", "2": "Early", "3": "Lost"}, {"missing": ("Lost",)}, [1, 0, np.nan]),
        (DOSE, {"1": "No", "2": "Yes"}, {}, [0, 1]),
        (DOSE, {"0": "None", "3": "Some", "5": "Most", "7": "Not measured"}, {}, [0, 3, 5, np.nan]),
        (DOSE, {"6": "Trace", "7": "Lost"}, {"values": {"Trace": 0.5}, "missing": ("Lost",)}, [0.5, np.nan]),
    ],
)
def test_a_labelled_code_is_read_by_its_label(feature, labels, coding, values):
    exports_read(feature, list(map(int, labels)), values, labels=labels, **coding)


@pytest.mark.parametrize("feature", [SMOKER, DOSE])
def test_a_labelled_code_is_the_same_however_it_is_spelt(feature):
    labels = {"1": "No", "2": "Yes"}
    model = one_input(feature, labels=labels)
    rows = pd.DataFrame({"x": ["1", "1.0", "1.00", "01", "2.0", "+2"]})
    same(predict(model, rows).risk, model.risks(np.array([[0.0]] * 4 + [[1.0]] * 2)))
    for cell in ("0", "0.0", "1.000"):
        with pytest.raises(BadInput, match="no label"):
            predict(model, pd.DataFrame({"x": [cell]}))


def test_labels_that_change_a_codes_meaning_are_told_to_whoever_must_write_it():
    model = one_input(SMOKER, labels={"1": "No", "2": "Yes"})
    [sent] = Fields(Scorer(model)).inputs
    assert sent.coding.summary(None) == "1 as 0, 2 as 1" and sent.as_written(1) == "2"
    # Under another heading, nothing says whether a 1 is the cohort's no or the model's yes.
    with pytest.raises(BadInput, match="1 as 0, 2 as 1"):
        predict(model, pd.DataFrame({SMOKER.name: [1]}))


@pytest.mark.parametrize("code", ["999", "-8"])
def test_a_number_whose_label_shows_it_to_be_no_measurement_gets_no_risk(code):
    model = one_input(DOSE, labels={code: "Too ill", "99": "99 or more"})
    rows = pd.DataFrame({"x": [2, int(code), 99], "other": 1})
    with pytest.raises(BadInput, match="Too ill"):
        predict(model, rows)
    risks = [model.risks(np.array([[2.0]]))[0], np.nan, model.risks(np.array([[99.0]]))[0]]
    same(in_sqlite(checked_export(model, "sql"), rows), risks)
    same(in_onnxruntime(checked_export(model, "onnx"), rows), risks)


def test_sqlite_gives_no_risk_for_a_word_or_a_column_that_is_not_there(ward):
    model, cells, _ = ward
    made = checked_export(model, "sql")
    for faulty in (
        *(cells.assign(Krea=text) for text in ("haemolysed", "1-2", "1.2.3", "1,2")),
        cells.drop(columns="Krea"),
    ):
        assert in_sqlite(made, faulty).isna().all()


@pytest.mark.parametrize("name", catalogue.names())
def test_every_equation_in_the_catalogue_is_exported(name):
    model = catalogue.model(name)
    for each in (model, recalibrated(model)):
        assert checked_export(each, "onnx").difference < 1e-8
        assert checked_export(each, "sql").difference < 1e-8


@pytest.mark.slow
def test_duckdb_and_postgresql_agree(ward, postgres):
    engine = sqlalchemy.create_engine(
        sqlalchemy.make_url(postgres.new_database()).set(drivername="postgresql+psycopg")
    )
    models = [recalibrated(catalogue.model(name)) for name in ("kfre", "4c-mortality", "meld", "euroscore-2")]
    cases = [
        (made := checked_export(each, "sql"), *patients_of(made))
        for each in (*models, catalogue.model("news2"))
    ]
    for made, rows, expected in [*cases, (checked_export(ward[0], "sql"), *ward[1:])]:
        same(in_duckdb(made, rows), expected)
        with engine.begin() as connection:
            rows.to_sql("patients", connection, if_exists="replace")
            query = f"SELECT {made.content.decode()} FROM patients ORDER BY index"
            same([risk for (risk,) in connection.connection.execute(query)], expected)
    engine.dispose()


@pytest.mark.slow
def test_an_equation_of_500_terms_is_exported_as_sql():
    model = logistic(**{f"x{at}": (-1) ** at / 50 for at in range(500)})
    made = checked_export(model, "sql")
    assert made.difference < 1e-8 and patients_of(made)[1].between(0.01, 0.99).any()


def test_a_horizon_is_chosen():
    model = catalogue.model("kfre")
    rows, expected = patients_of(checked_export(model, "sql", 2))
    same(predict(model, rows[:6], horizon=2).risk, expected[:6])
    assert expected.between(0.01, 0.99).mean() > 0.2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        HistGradientBoostingClassifier(max_iter=10),
        RandomForestClassifier(5),
        XGBClassifier(n_estimators=20, n_jobs=1),
        MLPClassifier((4,), max_iter=5),
        None,
    ],
)
def test_other_kinds_go_to_onnx_alone(estimator, tmp_path):
    if estimator is None:
        model = imported(graph(), tmp_path)
    else:
        model = import_model(
            estimator.fit(ROWS, ROWS.age > ROWS.sbp / 2), ROWS, name="m", outcome="y", threshold=0.2
        )
    same(in_onnxruntime(checked_export(model, "onnx"), ROWS), model.risks(ROWS))
    with pytest.raises(BadInput, match="--to onnx"):
        checked_export(model, "sql")


def test_the_command_writes_both_files_or_neither(tmp_path):
    PUBLISHED.with_local_scaling().save(tmp_path / "m")
    with pytest.raises(BadInput, match="Adapt it first"):
        export(tmp_path / "m", "sql", tmp_path / "m.sql")
    PUBLISHED.save(tmp_path / "m")
    with pytest.raises(BadInput, match="would be overwritten"):
        export(tmp_path / "m", "sql", tmp_path / "m")
    assert [each.name for each in tmp_path.iterdir()] == ["m"] and Model.load(tmp_path / "m") == PUBLISHED
    export(tmp_path / "m", "sql", tmp_path / "m.sql")
    assert pd.read_csv(tmp_path / "m.sql.patients.csv").expected_risk.isna().sum() == 4
