"""500 trees of depth 6 on 200,000 simulated patients: an imported model, against XGBoost on every core."""

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from benchmarks.harness import report, timed
from sitefit.models import import_model

FEATURES, ROWS = 25, 200_000


def simulated(rows, seed, missing=0.0):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(rows, FEATURES))
    logits = values[:, :8].sum(axis=1) / 2 + values[:, 8] * values[:, 9] - 1
    values[generator.random(values.shape) < missing] = np.nan
    frame = pd.DataFrame(values, columns=[f"x{number}" for number in range(FEATURES)])
    return frame, generator.logistic(size=rows) < logits


def compare(missing):
    sample, outcome = simulated(20_000, 1, missing)
    original = XGBClassifier(n_estimators=500, max_depth=6, learning_rate=0.05).fit(sample, outcome)
    model = import_model(original, sample, name="simulated", outcome="event", threshold=0.5)
    values = simulated(ROWS, 2, missing)[0].to_numpy()
    ours, theirs = timed(lambda: model.risks(values), 5), timed(lambda: original.predict_proba(values), 5)
    np.testing.assert_allclose(ours.answer, theirs.answer[:, 1], atol=1e-6)
    for size in (1, 100, 3000):
        np.testing.assert_array_equal(model.risks(values[-size:]), ours.answer[-size:])
    report(
        f"500 trees of depth 6, 200,000 rows, {missing:.0%} missing", ours.seconds, theirs.seconds, within=2
    )


if __name__ == "__main__":
    compare(0)
    compare(0.05)
