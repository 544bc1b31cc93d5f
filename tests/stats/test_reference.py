"""Answers from R's pROC, glm, lowess and metafor. The scripts beside the cases make them."""

import json
from pathlib import Path

import numpy as np
import pytest

from sitefit.stats.benefit import net_benefit, treat_all
from sitefit.stats.discrimination import auroc_difference
from sitefit.stats.pooling import pool
from sitefit.stats.summary import metrics

CASES = Path(__file__).parent / "reference" / "cases"
COHORTS = sorted(path.stem for path in CASES.glob("o_*.csv"))
TABLES = sorted(path.stem for path in CASES.glob("m_*.csv"))

pytestmark = pytest.mark.filterwarnings("error")


def case(name):
    rows = np.genfromtxt(CASES / f"{name}.csv", delimiter=",", names=True)
    return rows, json.loads((CASES / f"{name}.json").read_text())


def close(expected):
    return pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", COHORTS)
def test_metrics_match_r(name):
    rows, r = case(name)
    r |= r["clipped"] or {}
    ours = metrics(rows["y"], rows["p"], paper=True)
    fields = {"oe_ratio": "oe", "calibration_intercept": "cal_intercept", "calibration_slope": "cal_slope"}
    same = ("auroc", "brier", "brier_scaled", "r2_cox_snell", "r2_nagelkerke", "ici", "e50", "e90")
    fields |= {key: key for key in same}
    assert {key: ours[key].value for key in fields} == close({key: r[field] for key, field in fields.items()})
    assert all(estimate.reason for estimate in ours.values() if estimate.value is None)

    assert [ours["auroc"].low, ours["auroc"].high] == close(r["delong_ci_logit"] or [None, None])
    assert ours["auroc"].se == close(r["delong_se"] or None)
    assert ours["auroc_hanley_mcneil"].se == close(r["hanley_mcneil_se"] or None)
    assert ours["calibration_intercept"].se == close(r["cal_intercept_se"])
    assert ours["calibration_slope"].se == close(r["cal_slope_se"])
    assert ours["oe_ratio"].se == close(r["log_oe_se"] and r["log_oe_se"] * r["oe"])


@pytest.mark.parametrize("name", COHORTS)
def test_net_benefit_matches_r(name):
    rows, r = case(name)
    for point in r["net_benefit"]:
        assert net_benefit(rows["y"], rows["p"], threshold=point["threshold"]).value == close(point["model"])
        assert treat_all(rows["y"].mean(), point["threshold"]) == close(point["treat_all"])


@pytest.mark.parametrize("name", ["o_typical", "o_ties", "o_same_model", "o_separation"])
def test_the_paired_test_matches_r(name):
    rows, r = case(name)
    ours = auroc_difference(rows["y"], rows["p"], rows["p2"])
    assert (ours.value, ours.p_value) == close((r["auroc"] - r["auroc_p2"], r["paired_delong_p"]))


@pytest.mark.parametrize("name", TABLES)
def test_pooling_matches_r(name):
    rows, r = case(name)
    ours = pool(rows["estimate"], rows["se"])
    assert (ours.value, ours.se, ours.tau2, ours.i2) == close(
        (r["estimate"], r["se_floored"], r["tau2"], r["i2"])
    )
    assert [ours.low, ours.high] == close(r["ci_floored"])
    assert [ours.prediction_low, ours.prediction_high] == close(r["pi_k_minus_2_floored"] or [None, None])
