"""What must hold for every metric."""

import math
from dataclasses import astuple, is_dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from sitefit import BadInput, stats
from sitefit.domain.metric import METRICS
from sitefit.stats.rates import rates
from tests.stats.cohorts import ANY_RISK, cohorts, simulate

pytestmark = pytest.mark.filterwarnings("error")

Y, LOGIT = simulate(400)
RISK = expit(LOGIT).round(2)
FUNCTIONS = {
    "metrics": lambda y, risk, **options: stats.metrics(y, risk, threshold=0.2, paper=True, **options),
    "net_benefit": lambda y, risk, **options: stats.net_benefit(y, risk, threshold=0.2, **options),
    "auroc_difference": lambda y, risk, **options: stats.auroc_difference(y, risk, coarse(risk), **options),
    "brier_gain": lambda y, risk, **options: stats.brier_gain(y, risk, coarse(risk), **options),
    "log_loss_gain": lambda y, risk, **options: stats.log_loss_gain(y, risk, coarse(risk), **options),
    **{
        name: getattr(stats, name)
        for name in (
            *("auroc", "average_precision", "brier", "brier_scaled", "calibration_errors", "decision_curve"),
            *("calibration_intercept", "calibration_slope", "oe_ratio"),
        )
    },
}
CURVES = {name: getattr(stats, name) for name in ("roc_curve", "calibration_curve", "calibration_groups")}
by_patient = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
every_function = pytest.mark.parametrize("function", (FUNCTIONS | CURVES).values(), ids=FUNCTIONS | CURVES)


def coarse(risk):
    return np.round(risk, 1)


def leaves(result):
    if is_dataclass(result):
        result = astuple(result)
    if isinstance(result, dict):
        result = list(result.values())
    return (
        [leaf for part in result for leaf in leaves(part)] if isinstance(result, list | tuple) else [result]
    )


def same(result):
    return pytest.approx(leaves(result), abs=1e-9)


@every_function
def test_row_order_changes_nothing(function):
    order = np.random.default_rng(1).permutation(len(Y))
    assert leaves(function(Y[order], RISK[order])) == same(function(Y, RISK))


@every_function
@pytest.mark.parametrize("spell", [list, lambda column: column.astype(float), pd.Series])
def test_the_container_changes_nothing(function, spell):
    assert leaves(function(spell(Y), spell(RISK))) == same(function(Y, RISK))


@by_patient
def test_one_row_for_each_patient_is_the_same_as_no_patients(function):
    assert function(Y, RISK, patient=[f"p{row}" for row in range(len(Y))]) == function(Y, RISK)


def test_copies_of_a_visit_do_not_narrow_an_interval():
    once = stats.metrics(Y, RISK, threshold=0.2)
    thrice = stats.metrics(
        np.tile(Y, 3), np.tile(RISK, 3), threshold=0.2, patient=np.tile(np.arange(len(Y)), 3)
    )
    assert once.keys() == thrice.keys()
    for key in once.keys() - {"ici", "e50", "e90"}:
        tolerance = 0.1 if key.startswith("calibration") else 1e-9  # sandwich against model-based
        assert thrice[key].value == pytest.approx(once[key].value), key
        assert (thrice[key].se or 0) == pytest.approx(once[key].se or 0, rel=tolerance), key


def test_copies_of_a_visit_do_not_narrow_a_perfect_rate():
    once, twice = rates(Y, Y), rates(np.tile(Y, 2), np.tile(Y, 2), patient=np.tile(np.arange(len(Y)), 2))
    assert twice["sensitivity"].low == pytest.approx(once["sensitivity"].low)


@pytest.mark.slow
@every_function
@pytest.mark.parametrize(
    ("y", "risk", "message"),
    [
        ([], [], "`y` is empty"),
        ([0, 2], [0.1, 0.2], "`y` is 2 at index 1, but each value must be 0 or 1"),
        ([0, None], [0.1, 0.2], "`y` is nan at index 1"),
        (["yes", "no"], [0.1, 0.2], "`y` must hold only numbers"),
        ([0, 1], [0.1, math.nan], "is nan at index 1"),
        ([0, 1], [0.1], "has 1 values for 2 rows"),
        ([0, 1], [[0.9, 0.1], [0.2, 0.8]], r"has shape \(2, 2\)"),
    ],
)
def test_bad_input_is_named(function, y, risk, message):
    with pytest.raises(BadInput, match=message):
        function(y, risk)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 15}, "Write 15% as 0.15"),
        ({"threshold": 0.1, "flagged": Y}, "Pass only one"),
        ({"patient": [None] + ["a"] * 399}, "missing or mixed labels"),
        ({"resamples": 3}, "20 to 100,000 resamples"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(BadInput, match=message):
        stats.metrics(Y, RISK, **options)


@pytest.mark.slow
@settings(max_examples=300)
@given(cohorts(ANY_RISK), st.integers(1, 3), st.integers(1, 3))
def test_a_figure_is_finite_and_inside_its_interval_or_null_with_a_reason(cohort, visits, folds):
    y, risk = cohort
    patient = np.arange(len(y)) // visits
    found = stats.metrics(y, risk, threshold=0.3, paper=True, patient=patient, fold=patient % folds)
    found |= stats.case_mix(risk)
    assert found.keys() <= METRICS.keys()
    for key, estimate in found.items():
        assert estimate.value is not None or estimate.reason, key
        assert estimate.low is None or estimate.low - 1e-12 <= estimate.value <= estimate.high + 1e-12, key
    others = [function(y, risk) for function in (FUNCTIONS | CURVES).values()]
    for leaf in leaves([found, others]):
        assert type(leaf) in (type(None), str, bool, int) or (type(leaf) is float and math.isfinite(leaf))
