import json

import numpy as np
import pandas as pd
import pytest

from sitefit import BadInput
from sitefit.models.importers.files import import_file
from sitefit.models.importers.request import ImportRequest
from sitefit.stats.logistic import expit
from sitefit_agent import predict

ROWS = pd.DataFrame(
    {"age": [40, 60, 80], "sex": ["female", "male", "male"], "smoker": [True, False, True], "died": [0, 1, 0]}
)
MALE = ROWS.sex == "male"
RISKS = expit(-3 + 0.02 * ROWS.age + 0.5 * MALE - 0.01 * ROWS.age * MALE + 0.3 * ROWS.smoker).tolist()
HEAD = "term,coefficient\nintercept,-3\n"


@pytest.fixture
def table(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)

    def imported(text, rows=True):
        (tmp_path / "t.csv").write_text(text)
        given = tmp_path / "rows.csv" if rows else None
        return import_file(ImportRequest(tmp_path / "t.csv", "m", "died", rows_file=given))

    return imported


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "age,0.02\nsex = male,0.5\nage * sex=male,-0.01\nsmoker,0.3\n",
        '"","Estimate","z value"\n"(Intercept)",-3,1\n"age",0.02,1\n"sexmale",0.5,1\n"smokerTRUE",0.3,1\n'
        '"age:sexmale",-1e-2,1\n',
        ",coef\nIntercept,-3\nC(sex)[T.male],0.5\nsmoker[T.True],0.3\nage,0.02\nage:C(sex)[T.male],-0.01\n",
        "\ufeffVariable;Beta\r\nConstant;−3\r\nAge;0,02\r\nsex_male;0,5\r\n;\r\n"
        "Age × sex_male;−0,01\r\nsmoker;0,3",
    ],
)
def test_a_table_as_people_and_programs_write_it(table, text):
    assert predict(table(text), ROWS).risk.tolist() == pytest.approx(RISKS)


@pytest.mark.parametrize("named", ["4128032", "0"])
def test_a_long_code_in_a_column_with_a_blank_keeps_its_digits(table, tmp_path, named):
    (tmp_path / "rows.csv").write_text(f"ward,age\n4128031,40\n{named},60\n,80\n")
    assert table(HEAD + f"ward={named},0.5\n").features[0].levels == ("4128031", named)


def test_without_rows_the_table_names_the_reference_level(table):
    text = "term,level,beta\nintercept,,-3\nlog(age),,0.2\nage^2,,1e-4\nsex,female,ref\nsex,male,0.5\n"
    expected = expit(-3 + 0.2 * np.log(ROWS.age) + 1e-4 * ROWS.age**2 + 0.5 * MALE)
    assert predict(table(text, rows=False), ROWS).risk.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "rows", "message"),
    [
        ("", True, "needs a heading row"),
        ("term,odds ratio\nage,1.02\n", True, "natural logarithm of an odds ratio"),
        ("term,coefficient\nage,0.02\n", True, 'one row named "intercept"'),
        (HEAD + "age,0,02\n", True, "3 cells for 2 headings"),
        (HEAD + "age,NA\n", True, "is no coefficient"),
        (HEAD + "age,1\nage,2\n", True, "twice"),
        (HEAD + "height,1\n", True, "no such column"),
        (HEAD + "sex,1\n", True, "must name one"),
        (HEAD + "sex=M,1\n", True, 'no row has its level "M"'),
        (HEAD + "stage=2,1\nstage=3,2\n", False, "reference level is not known"),
        (HEAD + "rcs(age)',1\n", False, "cannot hold this term"),
    ],
)
def test_a_faulty_table_is_refused(table, text, rows, message):
    with pytest.raises(BadInput, match=message):
        table(text, rows)


FRAME = {"attr_class": "data.frame"}
LASSO = {
    "modelType": "logistic",
    "modelStatus": "OK",
    "coefficients": FRAME
    | {
        "betas": [-3, 1.8, 0.5, 0, 0.7],
        "covariateIds": ["(Intercept)", "1002", "8507001", "9102", "8532001"],
    },
}
TIDY = {
    "normFactors": FRAME | {"covariateId": [1002, 8507001, 9102, 8532001], "maxValue": [90, 1, 1, 1]},
    "deletedRedundantCovariateIds": 8532001,
    "deletedInfrequentCovariateIds": [],
}


def ohdsi(folder, model, preprocessing):
    (folder / "model.json").write_text(json.dumps(model))
    if preprocessing is not None:
        (folder / "preprocessing.json").write_text(json.dumps(preprocessing))
    return import_file(ImportRequest(folder, "m", "died"))


def test_an_ohdsi_model_divides_by_its_maxima_and_reads_no_value_as_zero(tmp_path):
    model = ohdsi(tmp_path, LASSO, {"featureEngineering": {"funct": "sameData"}, "tidyCovariates": TIDY})
    assert [(each.name, each.kind) for each in model.features] == [("1002", "numeric"), ("8507001", "binary")]
    assert model.logits([[45, 1], [90, np.nan]]) == pytest.approx([-1.6, -1.2])


def test_an_ohdsi_model_made_from_published_coefficients(tmp_path):
    glm = {
        "intercept": -2.5,
        "mapping": "logistic",
        "coefficients": {"covariateId": 1002, "coefficient": 0.05},
    }
    assert ohdsi(tmp_path, glm, {"tidyCovariates": None}).logits([[60]]) == pytest.approx([0.5])


@pytest.mark.parametrize(
    ("model", "preprocessing", "message"),
    [
        (LASSO, None, "preprocessing.json is missing"),
        (LASSO | {"modelType": "cox"}, {}, "no logistic model"),
        (LASSO | {"modelStatus": "ILL CONDITIONED, CANNOT FIT"}, {}, "its fit failed"),
        (LASSO, {"featureEngineering": [{"funct": "implementSplines"}]}, "feature engineering"),
        ({"learner": {}}, {}, "not a logistic model as"),
        ([1], {}, "not a logistic model as"),
    ],
)
def test_an_ohdsi_model_that_would_differ_is_refused(tmp_path, model, preprocessing, message):
    with pytest.raises(BadInput, match=message):
        ohdsi(tmp_path, model, preprocessing)
