"""The methods and protocols, on simulated patients."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.simulated_site import COEFFICIENTS, FEATURES, INTERCEPT, NAMES, patients, true_model
from sitefit.domain.feature import Feature
from sitefit.models import import_model
from sitefit.models.model import Model
from sitefit.models.preprocessing import Preprocessing
from sitefit.protocol.plan import Analysis
from sitefit.stats.logistic import expit
from sitefit_agent import evaluate, predict
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.learning.adapt import Adaptation
from sitefit_agent.learning.chained import completed
from sitefit_agent.learning.measure import measure
from sitefit_agent.learning.protocols import divide
from tests.analysis.support import EVERY_METHOD, QUICK, by_method, column_model, with_visits

PROTOCOLS = ["cross_fit", "holdout", "temporal"]


def cohort_of(frame, **options):
    return Snapshot.of(frame, **options).cohort(FEATURES, "y")


@pytest.mark.parametrize("target", [{}, {"target_specificity": 0.8}])
def test_a_weighted_cohort_is_adapted_and_measured_as_its_copies_are(target):
    cohort, weight = cohort_of(patients(900, 1, shift=1)), np.random.default_rng(0).integers(1, 4, 900)
    weighted = replace(cohort, outcome=replace(cohort.outcome, weight=weight.astype(float)))
    found = []
    for each in (weighted, cohort.take(np.repeat(np.arange(900), weight))):
        adaptation = Adaptation(true_model(), each, Analysis(**target), 0)
        run = adaptation.run("recalibrate")
        metrics = [m for key, m in measure(run.predictions, each).items() if key != "observed_risk"]
        found.append([run.threshold, *run.recalibration, *(x for m in metrics for x in (m.value, m.se or 0))])
    assert found[0] == pytest.approx(found[1], abs=1e-8)


def test_as_is_imputes_the_local_median_and_scores_every_row():
    frame = patients(800, 1)
    frame.loc[:99, "a"] = np.nan
    risk = expit(INTERCEPT + frame[NAMES].fillna(frame.a.median()).to_numpy() @ COEFFICIENTS)
    row = by_method(true_model(), frame, methods=["as_is"])["as_is"]
    assert (row.n, row.events) == (800, frame.y.sum())
    assert row.metrics["auroc"].value == pytest.approx(roc_auc_score(frame.y, risk))
    assert row.metrics["oe_ratio"].value == pytest.approx(frame.y.sum() / risk.sum())
    assert row.metrics["sensitivity"].value == pytest.approx((risk[frame.y == 1] >= 0.05).mean())


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("scaling", ["published", "local"])
def test_a_new_threshold_or_calibration_leaves_auroc_as_it_is(protocol, scaling):
    frame = with_visits(patients(1500, 2, shift=1))
    rows = by_method(
        true_model(scaling=scaling),
        frame,
        methods=EVERY_METHOD[:3],
        protocol=protocol,
        target_sensitivity=0.85,
    )
    assert len({row.metrics["auroc"] for row in rows.values()}) == 1
    assert rows["as_is"].metrics["oe_ratio"].value > 1.4
    assert rows["recalibrate"].metrics["oe_ratio"].value == pytest.approx(1, abs=0.12)
    fixed = {key for key, estimate in rows["recalibrate"].metrics.items() if estimate.by_construction}
    assert (
        (fixed >= {"oe_ratio", "calibration_slope", "sensitivity"}) if protocol == "cross_fit" else not fixed
    )


def test_each_fold_reserves_its_own_quarter_for_the_threshold():
    splits = divide(cohort_of(patients(4000, 3)), "cross_fit", seed=5)
    ever_reserved = np.unique(np.concatenate([split.reserved for split in splits]))
    # Each patient has four independent chances of one in four.
    assert len(ever_reserved) / 4000 == pytest.approx(1 - 0.75**4, abs=0.03)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_patient_is_scored_by_a_fit_that_saw_them(protocol):
    cohort = cohort_of(with_visits(patients(900, 3)), patient_id="patient", date="date")
    splits = divide(cohort, protocol, seed=5)
    for split in splits:
        who = {job: set(cohort.patient[rows]) for job, rows in asdict(split).items()}
        assert all(who["scored"].isdisjoint(others) for job, others in who.items() if job != "scored")
        assert who["reserved"].isdisjoint(who["training"] | who["tuning"])
    shares = {
        job: len(set(cohort.patient[rows])) / cohort.patients for job, rows in asdict(splits[0]).items()
    }
    expected = {"cross_fit": (0.6, 0.2, 0.2), "holdout": (0.3, 0.2, 0.2), "temporal": (0.5, 1 / 6, 1 / 3)}
    assert [shares[job] for job in ("tuning", "reserved", "scored")] == pytest.approx(
        expected[protocol], abs=0.02
    )
    if protocol == "temporal":
        assert cohort.date[splits[0].fitting].max() < cohort.date[splits[0].scored].min()
    if protocol == "cross_fit":
        assert sorted(np.concatenate([split.scored for split in splits])) == list(range(len(cohort)))


@pytest.mark.parametrize("method", EVERY_METHOD[1:])
@pytest.mark.parametrize("scaling", ["published", "local"])
def test_a_fold_learns_nothing_from_its_own_rows(method, scaling):
    frame = patients(600, 4)
    frame.loc[::4, "a"] = np.nan
    cohort, analysis = cohort_of(frame), Analysis(fine_tune=QUICK)
    splits = divide(cohort, "cross_fit", seed=0)

    def first_fold():
        return Adaptation(true_model(scaling=scaling), cohort, analysis, 0, own_splits=splits).fits(method)[0]

    before, others = first_fold(), splits[0].scored[20:]
    cohort.values[others] += 5
    cohort.outcome.event[others] ^= True
    after = first_fold()
    assert after.threshold == before.threshold
    assert np.array_equal(after.output.score[:20], before.output.score[:20])


def test_holdout_scales_the_test_rows_of_a_local_model_on_themselves():
    cohort = cohort_of(patients(500, 5))
    found = Adaptation(true_model(scaling="local"), cohort, Analysis(protocol="holdout"), 0).as_is
    test = cohort.values[found.rows]
    assert found.logit == pytest.approx(INTERCEPT + (test - test.mean(0)) / test.std(0) @ COEFFICIENTS)


def test_trained_methods_count_only_pairs_within_a_fold():
    frame = patients(500, 6)
    cohort = cohort_of(frame)
    found = Adaptation(true_model(), cohort, Analysis(), 0).run("site_specific").predictions
    folds = [(cohort.outcome.event[found.fold == fold], found.score[found.fold == fold]) for fold in range(5)]
    expected = np.average(
        [roc_auc_score(*fold) for fold in folds], weights=[y.sum() * (~y).sum() for y, _ in folds]
    )
    row = by_method(true_model(), frame, methods=["site_specific"])["site_specific"]
    assert row.metrics["auroc"].value == pytest.approx(expected)


def test_site_specific_is_the_same_beside_other_models_as_alone():
    generator = np.random.default_rng(0)

    def network(name, width, scaling):
        shapes = [(len(FEATURES), width), (width, 1)]
        layers = [(generator.normal(size=shape), np.zeros(shape[1])) for shape in shapes]
        return Model.from_layers(FEATURES, layers, name=name, outcome="y", threshold=0.1, scaling=scaling)

    def baselines(*models):
        found = evaluate(models, patients(800, 6), methods=["site_specific"], protocol="holdout").results
        return {row.model: row.metrics["brier"].value for row in found.results}

    kinds = [("a", 3, "local"), ("b", 3, "local"), ("c", 4, "local"), ("d", 3, "published")]
    models = [network(*kind) for kind in kinds]
    together = baselines(*models)
    assert together == {model.name: baselines(model)[model.name] for model in models}
    assert together["a"] == together["b"] and len(set(together.values())) == 3


def test_fine_tuning_does_not_depend_on_the_units():
    frame = patients(600, 7, coefficients=(0.2, -0.7, 1.2, 0.3)).assign(patient=range(600))
    layers = [((COEFFICIENTS / [1000, 1, 1, 1])[:, None], np.array([INTERCEPT]))]
    in_grams = Model.from_layers(FEATURES, layers, name="grams", outcome="y", threshold=0.05)
    options = {"methods": ["as_is", "fine_tune"], "patient_id": "patient", "fine_tune": QUICK}
    ours, theirs = (
        by_method(true_model(), frame, **options),
        by_method(in_grams, frame.assign(a=frame.a * 1000), **options),
    )
    brier = ours["fine_tune"].metrics["brier"].value
    assert brier == pytest.approx(theirs["fine_tune"].metrics["brier"].value, rel=1e-5)
    assert brier < ours["as_is"].metrics["brier"].value - 0.005


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_figures_owe_nothing_to_row_order_or_the_other_models(protocol):
    frame = with_visits(patients(700, 8)).drop(columns="patient")
    other = column_model("a", "score")
    options = {"methods": EVERY_METHOD, "protocol": protocol, "fine_tune": QUICK}
    alone = evaluate(true_model(), frame, **options).results
    together = evaluate([other, true_model()], frame.sample(frac=1, random_state=0), **options).results
    assert together.results[-5:] == alone.results
    assert together.verdicts[1] == alone.verdicts[0]
    [paired] = [each for each in together.comparisons if (each.against_model, each.method) == ("a", "as_is")]
    areas = [row.metrics["auroc"].value for row in together.results if row.method == "as_is"]
    assert paired.differences["auroc"].value == pytest.approx(areas[1] - areas[0])


def test_holdout_scores_a_column_and_a_model_on_the_same_patients():
    frame, models = patients(700, 8).eval("e = a + b"), [true_model(), column_model("e", "score")]
    found, swapped = (
        evaluate(each, frame, methods=["as_is"], protocol="holdout").results
        for each in (models, models[::-1])
    )
    assert found.results == swapped.results[::-1]
    model, column = (row.metrics["auroc"].value for row in found.results)
    assert found.comparisons[0].differences["auroc"].value == pytest.approx(column - model)


def test_paired_differences_are_the_first_minus_the_second():
    found = evaluate(
        true_model(), patients(2000, 9, shift=1), methods=EVERY_METHOD[:3], clinical_thresholds=[0.3]
    )
    (as_is, _, updated), [paired] = found.results.results, found.results.comparisons
    assert (paired.method, paired.against_method) == ("recalibrate", "as_is")
    assert paired.differences["brier"].value == pytest.approx(
        updated.metrics["brier"].value - as_is.metrics["brier"].value
    )
    assert paired.differences["brier"].high < 0
    gain = updated.benefits[0].net_benefit.value - as_is.benefits[0].net_benefit.value
    assert paired.differences["net_benefit"].value == pytest.approx(gain)


@pytest.mark.parametrize(
    ("settings", "rate", "low", "high"),
    [
        ({"target_sensitivity": 0.85}, "sensitivity", 0.85, 0.86),
        ({"sensitivity_confidence": 0.95}, "sensitivity", 0.87, 0.92),
        ({"target_specificity": 0.9}, "specificity", 0.9, 0.905),
    ],
)
@pytest.mark.parametrize("method", ["rethreshold", "recalibrate"])
def test_the_saved_model_reaches_its_target_on_the_cohort(settings, rate, low, high, method):
    frame = patients(1500, 10, shift=0.5)
    found = evaluate(true_model("mlp", scaling="local"), frame, methods=[method], **settings)
    adapted = found.adapted()
    assert (adapted.manifest.method, adapted.threshold) == (method, found.results.results[0].threshold)
    positive = predict(adapted, frame).positive
    reached = positive[frame.y == 1].mean() if rate == "sensitivity" else 1 - positive[frame.y == 0].mean()
    assert low <= reached <= high


def test_columns_get_the_methods_that_suit_them():
    frame = patients(1500, 11)
    frame = frame.assign(points=(2 * frame.a + 6).round(), swab=(frame.a > 0.5).astype(int))
    score = by_method(column_model("points", "score", threshold=7), frame, methods=EVERY_METHOD)
    assert score["as_is"].metrics["oe_ratio"].reason == "the model gives no risks"
    assert score["rethreshold"].threshold == np.quantile(frame.points[frame.y == 1], 0.15, method="lower")
    assert score["recalibrate"].metrics["calibration_slope"].value == pytest.approx(1, abs=0.1)
    assert "no weights" in score["fine_tune"].metrics["auroc"].reason
    specific = by_method(
        column_model("points", "score"), frame, methods=["rethreshold"], target_specificity=0.8
    )
    assert (
        specific["rethreshold"].threshold == np.quantile(frame.points[frame.y == 0], 0.8, method="higher") + 1
    )
    test = by_method(column_model("swab", "test"), frame, methods=EVERY_METHOD)
    assert test["as_is"].metrics["sensitivity"].value == pytest.approx(frame.swab[frame.y == 1].mean())
    assert "yes/no test" in test["recalibrate"].metrics["auroc"].reason


@pytest.mark.parametrize(
    ("frame", "settings", "method", "reason"),
    [
        (patients(40, 12), {}, "recalibrate", "too few events"),
        (patients(90, 12), {"sensitivity_confidence": 0.99}, "rethreshold", "no threshold reaches"),
        (patients(400, 12, coefficients=-COEFFICIENTS), {}, "recalibrate", "fewer events"),
        (patients(400, 12), {"fine_tune": {"frozen_layers": 1}}, "fine_tune", "no weights"),
    ],
)
def test_a_method_that_cannot_run_is_declined_alone(frame, settings, method, reason):
    rows = by_method(true_model(), frame, methods=["as_is", method], **settings)
    assert rows["as_is"].metrics["auroc"].value is not None
    assert all(each.value is None and reason in each.reason for each in rows[method].metrics.values())


def test_local_scaling_is_compared_where_a_scaler_is_published():
    frame = patients(1000, 13).assign(d=lambda frame: (frame.d > 0).astype(int))
    features = (*FEATURES[:3], Feature(name="d", kind="binary"))
    scaler = Preprocessing(np.full(4, np.nan), [1, 0, 0, 0.5], [2, 1, 1, 0.5])
    model = Model.from_layers(
        features, true_model().layers, name="m", outcome="y", threshold=0.1, preprocessing=scaler
    )
    [local] = evaluate(model, frame, methods=["as_is"], local_scaling=True).results.sensitivity_analyses
    numbers = frame[NAMES[:3]]
    inputs = pd.concat([(numbers - numbers.mean()) / numbers.std(ddof=0), 2 * frame.d - 1], axis=1)
    expected = frame.y.sum() / expit(INTERCEPT + inputs.to_numpy() @ COEFFICIENTS).sum()
    assert local.results[0].metrics["oe_ratio"].value == pytest.approx(expected)


def test_subgroups_match_an_evaluation_of_each_group():
    frame = patients(1500, 14).assign(sex=np.resize(["female", "male", "male", ""], 1500))
    subgroups = {
        "sex": {"levels": ["female", "male"], "reference": "male"},
        "b": {"cut_points": [frame.b[0]]},
    }
    found = evaluate(true_model(), frame, methods=["as_is"], subgroups=subgroups).results.subgroups
    female, male, unstated, under, over = found
    alone = by_method(true_model(), frame[frame.sex == "female"], methods=["as_is"])["as_is"]
    assert female.metrics["auroc"].value == pytest.approx(alone.metrics["auroc"].value)
    assert (unstated.n, over.n, under.n) == (375, (frame.b >= frame.b[0]).sum(), (frame.b < frame.b[0]).sum())
    assert male.is_reference and not male.gaps
    gap = female.metrics["sensitivity"].value - male.metrics["sensitivity"].value
    assert female.gaps["sensitivity"].value == pytest.approx(gap)


def test_holdout_gives_the_papers_intervals_and_mean_over_sources():
    models = [true_model(), column_model("a", "score")]
    results = evaluate(models, patients(1000, 15), methods=["as_is"], protocol="holdout").results
    areas = [row.paper_intervals["auroc"] for row in results.results]
    assert areas[0].high - areas[0].value == pytest.approx(areas[0].value - areas[0].low)
    mean = results.source_means[0].metrics["auroc"]
    assert mean.value == pytest.approx((areas[0].value + areas[1].value) / 2)
    assert (mean.low, mean.high) == (min(area.low for area in areas), max(area.high for area in areas))


def test_the_learning_curve_improves_with_events():
    frame, methods = patients(3000, 16, shift=0.7), ["as_is", "site_specific"]
    curve = evaluate(true_model(), frame, methods=methods, learning_curve=True).results.learning_curve
    brier = {
        method: [each.metrics["brier"].value for each in curve if each.method == method] for method in methods
    }
    assert len(set(brier["as_is"])) == 1
    assert brier["site_specific"][-1] < min(brier["site_specific"][0], brier["as_is"][0]) - 0.005


def test_trees_get_every_method_but_fine_tuning():
    source, frame = patients(1500, 17), patients(1500, 18, shift=1)
    source.loc[::7, "a"] = frame.loc[::7, "a"] = np.nan
    trees = HistGradientBoostingClassifier(max_iter=20, max_depth=3).fit(source[NAMES], source.y)
    found = evaluate(
        import_model(trees, source[NAMES], name="trees", outcome="y", threshold=0.1),
        frame,
        methods=EVERY_METHOD,
    )
    areas = {row.method: row.metrics["auroc"].value for row in found.results.results}
    assert areas["as_is"] == pytest.approx(roc_auc_score(frame.y, trees.predict_proba(frame[NAMES])[:, 1]))
    assert [method for method, area in areas.items() if area is None] == ["fine_tune"]
    assert predict(found.adapted(), frame).risk.mean() == pytest.approx(frame.y.mean(), abs=0.01)


def test_imputed_levels_and_numbers_follow_the_other_features():
    frame = patients(3000, 19).assign(band=lambda frame: np.digitize(frame.a + frame.b / 3, [-0.5, 0.5]))
    features = (*FEATURES[:2], Feature(name="band", kind="categorical", levels=("0", "1", "2")))
    cohort = Snapshot.of(frame).cohort(features, "y")
    truth = cohort.values.copy()
    cohort.values[:500, 2] = cohort.values[500:1000, 0] = np.nan
    first, second = completed(cohort, 2, seed=0)
    assert np.array_equal(first[1000:], truth[1000:]) and not np.array_equal(first, second)
    assert (first[:500, 2] == truth[:500, 2]).mean() > 0.8
    assert np.corrcoef(first[500:1000, 0], truth[500:1000, 0])[0, 1] > 0.7
