from collections import Counter

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from scipy.special import expit
from scipy.stats import chi2

from sitefit import BadInput, stats
from sitefit.domain.outcome import Outcome
from sitefit.stats.logistic import logit_of
from sitefit.stats.recalibration import Refit, intercept_for_mean
from tests.stats.cohorts import ANY_RISK, cohorts, simulate


def test_many_events_recover_the_true_update():
    update = stats.recalibrate(*simulate(50_000, intercept=0.8, slope=0.6))
    assert (update.intercept, update.slope) == pytest.approx((0.8, 0.6), abs=0.03)


def test_few_events_move_a_right_model_less_than_a_plain_fit_would():
    shrunken, plain = [], []
    for seed in range(40):
        y, logit = simulate(100, seed=seed)
        shrunken.append(stats.recalibrate(y, logit).apply(logit) - logit)
        plain.append(sm.Logit(y, sm.add_constant(logit)).fit(disp=False).fittedvalues - logit)
    assert np.mean(np.square(shrunken)) < np.mean(np.square(plain)) / 2


def test_a_gross_error_is_corrected_even_with_few_events():
    y, logit = simulate(120)
    assert expit(stats.recalibrate(y, logit + 4).apply(logit + 4)).sum() == pytest.approx(y.sum(), rel=0.1)


def test_a_reversed_model_is_flattened_and_never_flipped():
    y, logit = simulate(2000)
    update = stats.recalibrate(y, -logit)
    assert update.slope == 0.01
    assert expit(update.apply(-logit)).sum() == pytest.approx(y.sum())


@pytest.mark.filterwarnings("error")
@given(cohorts(ANY_RISK).filter(lambda rows: 0 < rows[0].sum() < len(rows[0])))
def test_any_cohort_with_both_outcomes_gets_a_rising_update_and_a_choice(cohort):
    y, logit = cohort[0], logit_of(cohort[1])
    update = stats.recalibrate(y, logit)
    assert np.isfinite(update.intercept)
    assert 0 < update.slope < np.inf
    assert all(0 <= p <= 1 for p in stats.closed_test(y, logit).p_values.values())


def test_one_outcome_is_refused():
    with pytest.raises(BadInput, match="same outcome"):
        stats.recalibrate([0, 0, 0], [-1, 0, 1])


@pytest.mark.parametrize(
    ("truth", "expected"),
    [({}, "original"), ({"intercept": 0.6}, "intercept"), ({"slope": 0.5}, "recalibration")],
)
def test_the_closed_test_finds_the_simplest_update_that_is_true(truth, expected):
    choices = Counter(stats.closed_test(*simulate(1000, seed=seed, **truth)).choice for seed in range(100))
    assert choices[expected] >= 90


def test_repeat_visits_do_not_reject_a_right_model():
    patient = np.tile(np.arange(500), 4)
    cohorts = (simulate(500, seed=seed) for seed in range(100))
    choices = Counter(
        stats.closed_test(y[patient], logit[patient], patient=patient).choice for y, logit in cohorts
    )
    assert choices["original"] >= 90


def test_each_update_is_compared_with_the_refit():
    y, logit = simulate(500, intercept=0.2)
    likelihoods = {
        "original": np.log(np.where(y, expit(logit), expit(-logit))).sum(),
        "intercept": sm.Logit(y, np.ones(500), offset=logit).fit(disp=False).llf,
        "recalibration": sm.Logit(y, sm.add_constant(logit)).fit(disp=False).llf,
    }
    refit = Refit(likelihoods["recalibration"] + 9, coefficients=6)
    test = stats.closed_test(y, logit, refit=refit)
    statistics = 2 * (refit.log_likelihood - np.array(list(likelihoods.values())))
    assert test.p_values == pytest.approx(dict(zip(likelihoods, chi2.sf(statistics, [7, 6, 5]), strict=True)))
    assert test.choice == "refit"


@pytest.mark.filterwarnings("error")
def test_logits_in_the_thousands_that_separate_the_outcomes_still_get_an_update():
    y, logit = np.array([0, 0, 1, 1]), np.array([-9000.0, -4000, 5000, 8000])
    assert (stats.recalibrate(y, logit).apply(logit) > 0).tolist() == [False, False, True, True]
    assert stats.closed_test(y, logit, patient=[0, 0, 1, 2]).choice == "original"


@pytest.mark.parametrize("mean", [1e-6, 0.03, 0.5, 0.99])
@pytest.mark.parametrize("spread", [0, 1, 40])
def test_an_intercept_gives_the_mean_risk_that_is_asked_for(mean, spread):
    generator = np.random.default_rng(0)
    logit, weight = spread * generator.normal(size=500), generator.integers(0, 4, 500).astype(float)
    shift = intercept_for_mean(Outcome(logit > 0, weight=weight), logit, mean)
    assert np.average(expit(shift + logit), weights=weight) == pytest.approx(mean, rel=1e-9)
