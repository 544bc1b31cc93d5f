"""Each fast statistic against a slow, obvious one, or against another library's."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import average_precision_score

from sitefit import stats
from sitefit.domain.outcome import Outcome
from sitefit.stats.smoother import lowess
from tests.stats.cohorts import TIED_RISK, TWO_OF_EACH, cohorts, simulate

pytestmark = pytest.mark.filterwarnings("error")


def pair_scores(first, second):
    return (np.sign(first[:, None] - second) + 1) / 2


def delong(pairs):
    return pairs.mean(), sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))


@given(TWO_OF_EACH)
def test_auroc_is_the_mean_over_pairs(cohort):
    y, risk = cohort
    ours = stats.auroc(y, risk)
    assert (ours.value, (ours.se or 0) ** 2) == pytest.approx(delong(pair_scores(risk[y], risk[~y])))


@given(st.lists(TWO_OF_EACH, min_size=2, max_size=4))
def test_cross_fitted_auroc_compares_only_within_folds_and_doubles_a_differences_variance(folds):
    y, risk = (np.concatenate(column) for column in zip(*folds, strict=True))
    fold = np.repeat(np.arange(len(folds)), [len(outcomes) for outcomes, _ in folds])

    def over_folds(score):
        tables = [score(risks[outcomes], risks[~outcomes]) for outcomes, risks in folds]
        weights = np.array([table.size for table in tables]) / sum(table.size for table in tables)
        values, variances = np.transpose([delong(table) for table in tables])
        return weights @ values, weights**2 @ variances

    ours = stats.auroc(y, risk + fold, fold=fold)
    assert (ours.value, (ours.se or 0) ** 2) == pytest.approx(over_folds(pair_scores))
    ours = stats.auroc_difference(y, risk, risk % 0.3, fold=fold)
    expected = over_folds(lambda a, b: pair_scores(a, b) - pair_scores(a % 0.3, b % 0.3))
    assert (ours.value, (ours.se or 0) ** 2 / 2) == pytest.approx(expected)


@given(TWO_OF_EACH)
def test_average_precision_matches_scikit_learn(cohort):
    assert stats.average_precision(*cohort).value == pytest.approx(average_precision_score(*cohort))


@given(cohorts(TIED_RISK, min_size=2))
def test_model_based_auroc_is_the_weighted_mean_over_pairs(cohort):
    risk = cohort[1]
    weights = np.outer(risk, 1 - risk) * (1 - np.eye(len(risk)))
    expected = np.average(pair_scores(risk, risk), weights=weights)
    assert stats.case_mix(risk)["model_based_auroc"].value == pytest.approx(expected)


def local_fit(y, risk, at):
    distance = np.abs(risk - at)
    width = np.sort(distance)[int(2 / 3 * len(risk) + 1e-7) - 1]
    weights = (distance <= 0.999 * width) * (1 - (distance / (width or 1)) ** 3) ** 3
    centre, level = np.average(risk, weights=weights), np.average(y, weights=weights)
    variance = np.average((risk - centre) ** 2, weights=weights)
    if np.sqrt(variance) <= 0.001 * np.ptp(risk):
        return level
    return level + (at - centre) * np.average((risk - centre) * y, weights=weights) / variance


@given(cohorts(st.one_of(TIED_RISK, st.floats(1e-6, 1), st.floats(0.5, 0.501)), min_size=5))
def test_lowess_is_a_weighted_line_at_each_corner(cohort):
    order = np.argsort(cohort[1])
    y, risk = cohort[0][order], cohort[1][order]
    corners, fitted = lowess(Outcome(y), risk)
    assert fitted == pytest.approx([local_fit(y, risk, at) for at in corners], abs=1e-6)


@pytest.mark.parametrize(("shift", "spread"), [(0, 1), (-6, 2), (0, 0.001), (9, 3), (-20, 6)])
def test_lowess_keeps_its_digits_on_many_skewed_risks(shift, spread):
    y, logit = simulate(50_000)
    order = np.argsort(logit)
    y, risk = y[order], expit(shift + spread * logit[order])
    corners, fitted = lowess(Outcome(y), risk)
    assert fitted[::9] == pytest.approx([local_fit(y, risk, at) for at in corners[::9]], abs=1e-6)


@pytest.mark.parametrize("rows", [300, 60_000])
def test_calibration_fits_and_their_clustered_errors_match_statsmodels(rows):
    y, logit = simulate(rows, intercept=0.7, slope=0.6)
    patient = np.argsort(np.argsort(y + logit / 9)) // 3
    options = {"disp": False, "cov_type": "cluster", "cov_kwds": {"groups": patient, "use_correction": False}}
    fits = {
        "calibration_intercept": sm.Logit(y, np.ones(rows), offset=logit).fit(**options),
        "calibration_slope": sm.Logit(y, sm.add_constant(logit)).fit(**options),
    }
    ours = stats.metrics(y, expit(logit), patient=patient)
    for key, fit in fits.items():
        assert (ours[key].value, ours[key].se) == pytest.approx((fit.params[-1], fit.bse[-1]))


def test_calibration_fits_survive_a_model_fed_the_wrong_units():
    y, logit = simulate(1000)
    wild = stats.metrics(y, expit(100 * logit + 900), logit=100 * logit + 900)
    assert wild["calibration_slope"].value == pytest.approx(
        stats.calibration_slope(y, expit(logit)).value / 100
    )
    assert expit(wild["calibration_intercept"].value + 100 * logit + 900).sum() == pytest.approx(y.sum())


@given(TWO_OF_EACH)
def test_curves_agree_with_counting_at_each_threshold(cohort):
    y, risk = cohort
    roc = stats.roc_curve(y, risk, points=8)
    assert len(roc) <= 8
    assert (roc[0].sensitivity, roc[0].specificity, roc[-1].sensitivity, roc[-1].specificity) == (1, 0, 0, 1)
    for point in roc:
        expected = ((risk[y] >= point.threshold).mean(), (risk[~y] < point.threshold).mean())
        assert (point.sensitivity, point.specificity) == pytest.approx(expected)
    for point in stats.decision_curve(y, risk, thresholds=[0, 0.2, 0.55]):
        expected = stats.net_benefit(y, risk, threshold=point.threshold)
        assert (point.net_benefit.value, point.net_benefit.se or 0) == pytest.approx(
            (expected.value, expected.se or 0), abs=1e-8
        )
    groups = stats.calibration_groups(y, risk, groups=3)
    totals = np.sum(
        [(group.n, group.n * group.risk, group.n * group.observed.value) for group in groups], axis=0
    )
    assert totals == pytest.approx((len(y), risk.sum(), y.sum()))


@given(TWO_OF_EACH, st.sampled_from([0.5, 0.55, 0.85, 1.0]))
def test_thresholds_are_the_tightest_that_reach_the_target(cohort, target):
    y, risk = cohort
    reaching = [t for t in risk if (risk[y] >= t).mean() >= target]
    assert stats.sensitivity_threshold(y, risk, target=target) == max(reaching)
    lowest = stats.specificity_threshold(y, risk, target=target)
    assert (risk[~y] < lowest).mean() >= target > (risk[~y] < np.nextafter(lowest, 0)).mean()


@given(st.lists(st.tuples(st.floats(-3, 3), st.floats(0.01, 2)), min_size=2, max_size=12))
def test_no_other_tau2_has_a_higher_restricted_likelihood(sites):
    values, ses = np.transpose(sites)

    def deviance(tau2):
        weights = 1 / (ses**2 + tau2)
        return (
            np.log(weights.sum() / weights.prod())
            + weights @ (values - np.average(values, weights=weights)) ** 2
        )

    assert (
        deviance(stats.pool(values, ses).tau2) <= min(map(deviance, [0, *np.geomspace(1e-6, 100, 99)])) + 1e-9
    )
