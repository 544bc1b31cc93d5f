"""Bootstrap optimism on CRASH-2 with 14 predictors: `develop`, against a scikit-learn loop.

Both refit the imputation in each of the same 500 resamples. The loop gives AUROC and slope from arrays;
`develop` also reads the table, gives seven more metrics and the instability, and builds the model.
"""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.harness import report, timed
from examples.collins import FEATURES, with_noise
from sitefit_agent import develop
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.learning.development.bootstrap import resample_weights
from sitefit_agent.learning.development.pipeline import repeated_rows
from sitefit_agent.learning.splits import derive
from tests.support.needs import REAL_DATA

RESAMPLES = 500


def ours(frame):
    optimism = develop(frame, outcome="death", features=FEATURES, resamples=RESAMPLES).result.optimism
    return optimism["auroc"], optimism["calibration_slope"]


def regression(inputs, outcome):
    return LogisticRegression(C=np.inf, solver="newton-cholesky").fit(inputs, outcome)


def loop(cohort):
    optimisms = []
    for number in range(RESAMPLES):
        rows = repeated_rows(resample_weights(cohort, derive(0, "bootstrap", number)))
        inputs = np.where(np.isnan(cohort.values), np.nanmedian(cohort.values[rows], axis=0), cohort.values)
        logits = regression(inputs[rows], cohort.outcome.event[rows]).decision_function(inputs)
        auroc = roc_auc_score(cohort.outcome.event[rows], logits[rows]) - roc_auc_score(
            cohort.outcome.event, logits
        )
        optimisms.append((auroc, 1 - regression(logits[:, None], cohort.outcome.event).coef_[0, 0]))
    return np.mean(optimisms, axis=0)


def main():
    frame = with_noise(REAL_DATA / "crash2.csv")
    snapshot = Snapshot.of(frame)
    cohort = snapshot.cohort(snapshot.infer_features(FEATURES), "death")
    fast, slow = timed(lambda: ours(frame)), timed(lambda: loop(cohort), repeats=1)
    # scikit-learn's default tolerance leaves its slopes this far from the optimum.
    np.testing.assert_allclose(fast.answer[0], slow.answer[0], atol=1e-5)
    np.testing.assert_allclose(fast.answer[1], slow.answer[1], atol=1e-3)
    report("Bootstrap optimism, 500 resamples", fast.seconds, slow.seconds, faster=20)


if __name__ == "__main__":
    main()
