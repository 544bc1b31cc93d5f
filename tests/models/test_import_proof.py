"""Imports whose predictions hang on a type, a zero or a tie. Every patient here is simulated."""

import io

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from sitefit import BadInput
from sitefit.models.importers.bounds import answered_rows
from tests.models.test_importers import (
    COMPLETE,
    DIED,
    NUMBERS,
    ROWS,
    assert_same,
    bring,
    patients,
    steps,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

UNSEEN, _ = patients(2, 3000)
CATBOOST = {"cat_features": ["ward"], "verbose": 0, "thread_count": 1, "allow_writing_files": False}
FLOAT32 = dict.fromkeys(NUMBERS, "float32")


def xgb(**options):
    return xgboost.XGBClassifier(n_estimators=15, n_jobs=1, **options)


def lgbm(**options):
    return lightgbm.LGBMClassifier(n_estimators=15, n_jobs=1, verbose=-1, **options)


def histogram():
    return HistGradientBoostingClassifier(max_iter=15)


def assert_same_at_a_site(original, rows, unseen):
    original.fit(rows, DIED)
    model, expected = bring(original, rows), original.predict_proba(unseen)[:, 1]
    assert_same(model, unseen, expected)
    assert_same(model, pd.read_csv(io.StringIO(unseen.to_csv())), expected)


@pytest.mark.parametrize(
    ("parts", "types"),
    [
        ([StandardScaler(), xgb()], FLOAT32),
        ([StandardScaler(), xgb()], {"age": "int16", "blood urea": "float32"}),
        ([StandardScaler(), xgb()], {"blood urea": "float32"}),
        ([MinMaxScaler(), xgb()], {}),
        ([RobustScaler(), SimpleImputer(strategy="median"), xgb()], FLOAT32),
        ([histogram()], FLOAT32),
        ([histogram()], {"age": "Int64", "blood urea": "Float32"}),
        ([StandardScaler(), histogram()], FLOAT32),
        ([MinMaxScaler(), histogram()], {}),
        ([lgbm()], FLOAT32),
        ([StandardScaler().set_output(transform="pandas"), lgbm()], FLOAT32),
        ([StandardScaler(), RandomForestClassifier(5, random_state=0)], FLOAT32),
        ([SimpleImputer(), MinMaxScaler(), GradientBoostingClassifier(n_estimators=15)], FLOAT32),
        ([SimpleImputer(), StandardScaler(), LogisticRegression()], FLOAT32),
        ([SimpleImputer(), StandardScaler(), MLPClassifier((8,), max_iter=20, random_state=0)], FLOAT32),
    ],
)
def test_ties_fall_as_in_the_original_whatever_its_types(parts, types):
    # Even ages put split points exactly on the odd ones.
    rows = ROWS[NUMBERS].assign(age=ROWS.age // 2 * 2)
    assert_same_at_a_site(make_pipeline(*parts), rows.astype(types), UNSEEN[NUMBERS].astype(types))


def test_float32_without_names_and_with_scaled_levels():
    rows, unseen = (each[NUMBERS].astype(FLOAT32) for each in (ROWS, UNSEEN))
    original = make_pipeline(StandardScaler(), xgb()).fit(rows.to_numpy(), DIED)
    assert_same(bring(original, rows), unseen, original.predict_proba(unseen.to_numpy())[:, 1])
    original = make_pipeline(steps(dtype=np.float32), StandardScaler(), xgb())
    assert_same_at_a_site(original, ROWS.astype(FLOAT32), UNSEEN.astype(FLOAT32))


def with_zeros(rows, number=0):
    """Values on both sides of `number`, and the number itself."""
    rows = rows.assign(age=(rows.age - 50.0).mask(rows.index % 4 == 0, number))
    return rows.assign(**{"blood urea": rows["blood urea"].mask(rows.index % 5 == 0, number)})


@pytest.mark.parametrize("types", [{}, FLOAT32], ids=["float64", "float32"])
@pytest.mark.parametrize(
    ("original", "number"),
    [
        (lgbm(zero_as_missing=True), 0),
        (xgb(missing=0), 0),
        (xgb(missing=-999), -999),
        (make_pipeline(MinMaxScaler(), xgb(missing=0)), -32),
        (make_pipeline(MinMaxScaler((-1, 1)), xgb(missing=0)), 6),
    ],
)
def test_a_number_that_means_missing(original, number, types):
    rows, unseen = (with_zeros(each[NUMBERS], number).astype(types) for each in (ROWS, UNSEEN))
    assert_same_at_a_site(clone(original), rows, unseen)


@pytest.mark.parametrize(
    "original", [lgbm(zero_as_missing=True), xgb(missing=0)], ids=["lightgbm", "xgboost"]
)
def test_a_zero_means_missing_though_the_author_had_none(original):
    assert_same_at_a_site(original, ROWS[NUMBERS[:2]], with_zeros(UNSEEN[NUMBERS[:2]]))


@pytest.mark.slow
@pytest.mark.parametrize("classifier", [xgb(), lgbm()], ids=["missing to xgboost", "zero to lightgbm"])
def test_the_zeros_of_a_sparse_matrix(classifier):
    encoding = steps(StandardScaler(with_mean=False)).set_params(sparse_threshold=1)
    assert_same_at_a_site(make_pipeline(encoding, classifier), with_zeros(ROWS), with_zeros(UNSEEN))


def test_xgboost_reads_the_first_category_as_its_missing_zero():
    rows, unseen = (each.astype({"ward": "category"}) for each in (ROWS, UNSEEN))
    assert_same_at_a_site(xgb(missing=0, enable_categorical=True), rows, unseen)


def test_a_gap_that_an_encoder_counts_as_a_rare_level():
    encoder = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=0.15, sparse_output=False)
    original = make_pipeline(make_column_transformer((encoder, ["ward"]), remainder="passthrough"), xgb())
    assert_same_at_a_site(original, ROWS.fillna({"ward": "acute"}), UNSEEN)


def test_a_booster_that_stopped_early_gives_its_best_rounds_and_says_so():
    fitting, checking = (
        xgboost.DMatrix(COMPLETE[:400], DIED[:400]),
        xgboost.DMatrix(COMPLETE[400:], DIED[400:]),
    )
    settings = {"objective": "binary:logistic", "nthread": 1}
    booster = xgboost.train(
        settings, fitting, 100, evals=[(checking, "check")], early_stopping_rounds=5, verbose_eval=False
    )
    best, rounds = booster.best_iteration + 1, booster.num_boosted_rounds()
    with pytest.warns(UserWarning, match=f"best {best} rounds of {rounds}"):
        model = bring(booster, COMPLETE)
    assert_same(model, COMPLETE[400:], booster.predict(checking, iteration_range=(0, best)))
    assert_same(bring(booster[:rounds], COMPLETE), COMPLETE[400:], booster.predict(checking))


class Quirky(DecisionTreeClassifier):
    """Differs from its tree for the patients that `quirk` picks."""

    def predict_proba(self, rows):
        return super().predict_proba(rows) + 0.01 * self.quirk(rows).to_numpy()[:, None]


def test_a_difference_at_a_zero_a_gap_or_any_one_split_is_found():
    original = Quirky(max_depth=4, random_state=0).fit(COMPLETE, DIED)
    tree = original.tree_

    def at_split(node):
        def quirk(rows):
            reaches = original.decision_path(rows).toarray()[:, node] == 1
            return (rows.iloc[:, tree.feature[node]].astype("float32") == tree.threshold[node]) & reaches

        return quirk

    ages = np.flatnonzero(tree.feature == 0)
    assert len(set(tree.threshold[ages])) == len(ages) > 2
    for original.quirk in [lambda rows: rows.age == 0, lambda rows: rows.age.isna(), *map(at_split, ages)]:
        with pytest.raises(BadInput, match="risks differ"):
            bring(original, COMPLETE)


class Net(nn.Module):
    def forward(self, numbers, levels):
        return numbers.sum(1)


def test_a_refusal_names_its_cause():
    fitted = LogisticRegression().fit(COMPLETE, DIED)
    for original, rows, message in [
        (Net(), COMPLETE, "its Net raises TypeError.*'levels'"),
        (
            CatBoostClassifier(2, grow_policy="Lossguide", **CATBOOST).fit(
                wards := ROWS[["ward"]].fillna("?"), DIED
            ),
            wards,
            "not symmetric",
        ),
        (SGDClassifier().fit(COMPLETE, DIED), COMPLETE, "gives no risks"),
        (xgboost.XGBRegressor(n_estimators=1).fit(COMPLETE, DIED), COMPLETE, "gives no risks"),
        (GridSearchCV(fitted, {}), COMPLETE, "no best model"),
        (make_pipeline(StandardScaler(), fitted), COMPLETE, "StandardScaler has not been fitted"),
        (fitted, ROWS, "your rows, because its LogisticRegression raises ValueError: Input X contains NaN"),
    ]:
        with pytest.raises(BadInput, match=message):
            bring(original, rows)


def with_levels(rows):
    """Text, whole numbers and a pandas category, whose effects CatBoost combines."""
    decade, sex = rows.age // 10, pd.Categorical.from_codes(rows.age % 2, ["female", "male"])
    return rows.assign(ward=rows.ward.fillna("other"), decade=decade, sex=sex)


@pytest.mark.parametrize("options", [{}, {"nan_mode": "Max", "one_hot_max_size": 5}])
def test_catboost_with_categories_matches(options):
    options = {**CATBOOST, "cat_features": ["ward", "decade", "sex"], "max_ctr_complexity": 4, **options}
    original = CatBoostClassifier(40, depth=4, **options).fit(rows := with_levels(ROWS), DIED)
    unseen = with_levels(UNSEEN)
    assert_same(bring(original, rows), unseen.astype({"decade": str}), original.predict_proba(unseen)[:, 1])


def test_catboost_reads_the_levels_that_an_imputer_hands_it():
    filled = SimpleImputer(strategy="constant", fill_value="other")
    before = make_column_transformer((filled, ["ward"]), remainder="passthrough")
    original = make_pipeline(before, CatBoostClassifier(20, depth=3, **CATBOOST | {"cat_features": [0]}))
    assert_same_at_a_site(original, ROWS, UNSEEN)


@pytest.mark.parametrize("options", [{}, {"min_value": 8, "max_value": 60, "add_indicator": True}])
def test_chained_imputation_matches(options):
    original = make_pipeline(IterativeImputer(max_iter=3, **options), StandardScaler(), LogisticRegression())
    unseen = UNSEEN[NUMBERS].assign(age=UNSEEN.age.mask(UNSEEN.index % 7 == 0))
    assert_same_at_a_site(original, ROWS[NUMBERS], unseen)


@pytest.mark.parametrize(("last", "kind"), [("passthrough", "logistic"), (PCA(3), "onnx")])
def test_a_wide_pipeline_is_asked_about_many_features_at_once(last, kind, monkeypatch):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(len(DIED), 80))).add_prefix("lab_")
    rows = rows.mask(rng.random(rows.shape) < 0.1)
    original = make_pipeline(SimpleImputer(add_indicator=True), last, LogisticRegression()).fit(rows, DIED)
    calls, transform = [], SimpleImputer.transform
    monkeypatch.setattr(SimpleImputer, "transform", lambda *given: calls.append(1) or transform(*given))
    model = bring(original, rows)
    assert model.manifest.kind == kind and 0 < len(calls) < 80
    assert model.risks(rows.to_numpy(), model.published) == pytest.approx(
        original.predict_proba(rows)[:, 1], abs=1e-6
    )


def test_a_row_that_is_refused_does_not_count_against_those_beside_it():
    def logarithm(values):
        if (values < 0).any():
            raise BadInput("negative")
        return np.log(values)

    values = np.random.default_rng(0).choice([-1.0, 0, 1], (200, 1), p=[0.1, 0.1, 0.8])
    assert answered_rows(logarithm, values) == (values[:, 0] > 0).tolist()
