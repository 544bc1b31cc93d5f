import math
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from sitefit import BadInput
from sitefit.models import Preprocessing, build

EXAMPLES = Path(__file__).parents[2] / "examples"
HEAD = 'name = "m"\noutcome = "died"\nthreshold = 0.1\n'
EQUATION = HEAD + "intercept = 0\n"
AGE = EQUATION + "[features.age]\n"


@pytest.fixture
def typed(tmp_path):
    def built(text):
        (tmp_path / "m.toml").write_text(text)
        return build(tmp_path / "m.toml")

    return built


def test_a_level_that_is_a_long_code_may_be_typed_as_a_number(typed):
    model = typed(EQUATION + "[features.ward]\nlevels = { 4128031 = 0, 4128032 = 0.5 }\nmissing = 4128032")
    assert model.logits([[math.nan]]) == pytest.approx([0.5])


def test_the_trauma_equation_on_its_own_data(real_data):
    model, rows = build(EXAMPLES / "trauma-death.toml"), pd.read_csv(real_data / "crash2.csv")
    values = rows.assign(sex=rows.sex.map({"female": 0, "male": 1}))[["age", "sex", "sbp", "gcs"]]
    risks = model.risks(values, model.design.unscaled(values.median()))
    assert roc_auc_score(rows.death, risks) == pytest.approx(0.8122, abs=5e-5)


@pytest.mark.parametrize(
    ("effect", "age", "logit"),
    [
        ("coefficient = 2\ncentre = 50", 53, 6),
        ("coefficient = 2\nlog = true\npossible = [1, 120]", 20, 2 * math.log(20)),
        ("coefficient = 1\ndivide_by = 10\npower = -2\ncentre = 0.05\nat_least = 18", 10, 1.8**-2 - 0.05),
        ("coefficient = 1\nlog = true\npower = 2\nat_least = 1", 20, math.log(20) ** 2),
        ("coefficient = 1\nat_most = 80", 95, 80),
        ("coefficient = 1\nmissing = 61", math.nan, 61),
        ('coefficient = 0.7\nkind = "binary"', 1, 0.7),
        ("levels = { young = 0.2, old = 0.9 }", 0, 0.2),
        ('levels = { young = 0.2, old = 0.9 }\nmissing = "old"', math.nan, 0.9),
        ("linear_spline = { knots = [40, 60], coefficients = [1, 2, -4] }", 70, 70 + 2 * 30 - 4 * 10),
        ("bands = { cuts = [45, 65], points = [3, 1, 2] }", 44.9, 3),
        ("bands = { cuts = [45, 65], points = [3, 1, 2] }", 65, 2),
    ],
)
def test_each_kind_of_term(typed, effect, age, logit):
    assert typed(AGE + effect).logits([[age]]) == pytest.approx([logit])


def test_restricted_cubic_splines_agree_with_rms(typed):
    # From R: Hmisc::rcspline.eval(seq(10, 100, 10), c(25, 45, 60, 85), inclx=TRUE) %*% c(.1, -.3, .7)
    model = typed(AGE + "cubic_spline = { knots = [25, 45, 60, 85], coefficients = [0.1, -0.3, 0.7] }")
    expected = [
        1,
        2,
        2.9895833333,
        3.71875,
        3.7222222222,
        3.0833333333,
        2.3333333333,
        1.5833333333,
        0.8333333333,
        0.0833333333,
    ]
    assert model.logits(np.arange(10, 101, 10)[:, None]) == pytest.approx(expected, rel=1e-6)


def test_interactions(typed):
    model = typed(
        AGE
        + """[features.sex]
        levels = { female = 0, male = 1 }
        [[terms]]
        coefficient = 0.5
        of = [{ feature = "age", centre = 50 }, { feature = "sex", level = "male" }]
        [[terms]]
        coefficient = 0.01
        of = ["age", "age"]"""
    )
    assert model.logits([[60, 0], [60, 1]]) == pytest.approx([36, 42])
    assert model.design.labels == ["sex = male", "(age - 50) × sex = male", "age × age"]


def test_a_value_outside_a_terms_domain_is_never_a_silent_nan(typed):
    model = typed(AGE + "coefficient = 1\nlog = true\npossible = [1, 120]")
    for value in (0, -1):
        with pytest.raises(BadInput, match=r"log\(age\) is undefined"):
            model.risks([[value]])
    with pytest.raises(BadInput, match="overflows"):
        typed(AGE + "coefficient = 1e10").risks([[1e300]])


def test_points_with_a_table_of_risks(typed):
    model = build(EXAMPLES / "trauma-points.toml")
    values = [[30, 120, 15], [45, 120, np.nan], [65, 80, 12], [90, 60, 3]]
    assert model.risks(values).tolist() == [0.04, 0.07, 0.35, 0.8]
    assert model.risks(values, Preprocessing([0, 0, 15], np.ones(7), np.full(7, 2))).tolist()[2] == 0.35
    assert model.declines("fine_tune")
    points = HEAD + 'adds_up_to = "points"\nintercept = 0.7\n[features.age]\ncoefficient = 0.1\n'
    table = points + "[risk_table]\npoints = [0, 0.8]\nrisks = [0, 0.4]\n"
    assert typed(points).scores([[1]]).tolist() == [0.8]
    assert typed(table).risks([[0], [1]]).tolist() == [0, 0.4]
    assert typed(table + "interpolate = true").risks([[-3], [9]]) == pytest.approx([0.2, 0.4])


@pytest.mark.parametrize(
    ("holds", "output", "value", "score", "declined"),
    [
        ("risk", "risk", 0.3, 0.3, ["fine_tune"]),
        ("percent", "risk", 30, 0.3, ["fine_tune"]),
        ("score", "score", 7, 7, ["fine_tune"]),
        ("test", "test", 1, 1, ["recalibrate", "fine_tune"]),
    ],
)
def test_columns(typed, holds, output, value, score, declined):
    model = typed(HEAD + f'[column]\nname = "current"\nholds = "{holds}"')
    assert (model.output, model.parameters, model.scores([[value]]).tolist()) == (output, 0, [score])
    assert list(filter(model.declines, ["as_is", "rethreshold", "recalibrate", "fine_tune"])) == declined


def test_a_risk_column_keeps_exact_zeros_and_refuses_percentages():
    model = build(EXAMPLES / "stroke-risk-column.toml")
    assert model.risks([[0], [1]]).tolist() == [0, 1]
    assert model.logits([[0], [1]]) == pytest.approx([-18.42068, 18.42068])
    with pytest.raises(BadInput, match="percentage"):
        model.risks([[30]])


def test_a_score_gives_risks_once_recalibrated(typed):
    model = typed(HEAD.replace("0.1", "5") + '[column]\nname = "news2"\nholds = "score"')
    with pytest.raises(BadInput, match="gives no risks"):
        model.risks([[4]])
    site = model.design.unscaled([2])
    adapted = model.adapted(preprocessing=site, threshold=0.3, method="recalibrate", recalibration=(-2, 0.5))
    assert adapted.risks([[4], [np.nan]]) == pytest.approx([0.5, 1 / (1 + math.e)])


@pytest.mark.parametrize(("right", "wrong"), [("0.021263", "0.021363"), ("-0.040691", "0.040691")])
def test_a_mistyped_digit_or_sign_fails_the_worked_example(typed, right, wrong):
    with pytest.raises(BadInput, match=r"example 1: the model gives risk .* the example says 0\.2242"):
        typed((EXAMPLES / "trauma-death.toml").read_text().replace(right, wrong))


def test_a_coarsely_rounded_example_must_say_so(typed):
    example = AGE + "coefficient = 0.1\n[[examples]]\nvalues = { age = 1 }\nrisk = 0.50\n"
    with pytest.raises(BadInput, match="`within`"):
        typed(example)
    assert typed(example + "within = 0.05").risks([[1]]) == pytest.approx([0.524979])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (AGE + "coeficient = 1", '"features.age.coeficient" is not a known setting'),
        (AGE + "coefficient = true", "valid number"),
        (AGE + "coefficient = nan", "finite"),
        (AGE, '"age" has no coefficient'),
        (AGE + "log = true", "would have no effect"),
        (AGE + "coefficient = 1\nlog = true\npossible = [0, 9]", "log or power is undefined"),
        (AGE + "coefficient = 1\npower = 0.5", "log or power is undefined"),
        (AGE + "coefficient = 1\nlevels = { a = 0, b = 1 }", "only one of"),
        (AGE + "levels = { a = 1 }", "two or more levels"),
        (AGE + "coefficient = 1\nmissing = 200\npossible = [0, 120]", "from 0 to 120"),
        (AGE + "cubic_spline = { knots = [1, 2, 3], coefficients = [1] }", "need 2 coefficients"),
        (AGE + "bands = { cuts = [2, 1], points = [0, 1, 2] }", "must rise"),
        (AGE + "coefficient = 1\n[features.AGE]\ncoefficient = 1", "would match one column"),
        (EQUATION + "[features.died]\ncoefficient = 1", "would match one column"),
        (AGE + 'coefficient = 1\n[[terms]]\ncoefficient = 1\nof = ["sex"]', "no feature"),
        (AGE + "coefficient = 1\n[[examples]]\nvalues = { aeg = 1 }\nrisk = 0.5", '"aeg" is not a feature'),
        (AGE + "coefficient = 1\n[[examples]]\nvalues = {}\nrisk = 0.5", '"age" has no value'),
        (AGE.replace("0.1", "10") + "coefficient = 1", "10% is 0.1"),
        (AGE.replace("0.1", "1") + "coefficient = 1", "For 1%, write 0.01"),
        (HEAD + "[features.age]\ncoefficient = 1", '"intercept" is required'),
        (EQUATION + '[column]\nname = "x"\nholds = "risk"', "remove intercept"),
        (HEAD + '[column]\nname = "x"\nholds = "risk"\npossible = [0, 100]', "lies from 0 to 1"),
        (HEAD, "no model here"),
    ],
)
def test_a_mistake_is_named(typed, text, message):
    with pytest.raises(BadInput, match=r"^\S*m\.toml") as caught:
        typed(text)
    assert message in str(caught.value)


def test_the_manuals_snippets_build(typed):
    manual = (EXAMPLES.parent / "docs" / "models.md").read_text()
    snippets = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    equation, coded, terms, derived, survival, groups, table, column = snippets
    assert typed(equation).risks([[40, 1, np.nan]]) == pytest.approx([0.9485], abs=5e-5)
    assert typed(equation.partition("[[examples]]")[0] + terms).design.width == 5
    assert typed(EQUATION + coded).manifest.features[0].codes == ("LOINC:2160-0", "OMOP:3016723")
    timed = typed(AGE + "coefficient = 1\n" + survival)
    assert timed.risks([[0]]) == pytest.approx([1 - 0.9365])
    assert typed(column.replace('"risk"', '"score"') + table).risks([[3]]).tolist() == [0.15]
    inputs = '[features.sbp]\n[features.dbp]\n[features.creatinine]\nunit = "mg/dL"\npossible = [0.1, 40]\n'
    assert typed(equation.partition("[[examples]]")[0] + inputs + derived).design.width == 5
    inputs = '[features.sbp]\n[features.treated]\n[features.sex]\nlevels = ["female", "male"]\n'
    inputs += '[features.region]\nlevels = ["low", "high"]\n[survival]\nunit = "years"\nhorizons = [10]\n'
    with pytest.raises(BadInput, match=r"no \[\[equations]] apply where sex is male"):
        typed(AGE + inputs + groups)
