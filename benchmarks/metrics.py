"""All default metrics with their intervals on simulated predictions, beside scikit-learn and statsmodels."""

import tracemalloc

import numpy as np
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, roc_auc_score

from benchmarks.harness import report, timed
from sitefit.stats import metrics


def predictions(rows):
    generator = np.random.default_rng(0)
    linear = generator.normal(-3, 1.6, rows)
    return generator.random(rows) < expit(0.8 * linear), expit(linear)


def baseline(y, risk):
    """AUROC, Brier, both calibration fits and lowess, with no intervals."""
    y, linear, ones = y.astype(float), logit(risk), np.ones(len(y))
    curve = sm.nonparametric.lowess(y, risk, frac=2 / 3, it=0, delta=0.01 * np.ptp(risk), return_sorted=False)
    return {
        "auroc": roc_auc_score(y, risk),
        "brier": brier_score_loss(y, risk),
        "calibration_intercept": sm.Logit(y, ones, offset=linear).fit(disp=False).params[0],
        "calibration_slope": sm.Logit(y, np.column_stack([ones, linear])).fit(disp=False).params[1],
        "ici": np.abs(curve - risk).mean(),
    }


def compare(rows, repeats):
    y, risk = predictions(rows)
    ours = timed(lambda: metrics(y, risk, threshold=0.1), repeats)
    theirs = timed(lambda: baseline(y, risk), repeats)
    for key, value in theirs.answer.items():
        assert abs(ours.answer[key].value - value) < 1e-6, key
    report(f"All metrics, {rows:,} predictions", ours.seconds, theirs.seconds, faster=3)


def peak_memory(rows):
    y, risk = predictions(rows)
    tracemalloc.start()
    metrics(y, risk, threshold=0.1)
    print(
        f"All metrics, {rows:,} predictions: peak memory {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB"
    )
    tracemalloc.stop()


if __name__ == "__main__":
    compare(2_000, repeats=21)
    compare(1_000_000, repeats=3)
    peak_memory(1_000_000)
