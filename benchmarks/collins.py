"""The findings of Collins et al. (BMJ 2024, Figures 2 and 3), on CRASH-2 with ten columns of noise."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from sitefit import BadInput
from sitefit_agent import develop

FEATURES = ["age", "sex", "sbp", "gcs", *(f"noise{index}" for index in range(10))]
SAMPLES = {200: 200, 1000: 200, 10_000: 20}
RESAMPLES = 100


def crash2_with_noise():
    folder = Path(os.environ.get("SITEFIT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    frame = pd.read_csv(folder / "crash2.csv")
    frame[FEATURES[4:]] = np.random.default_rng(0).normal(size=(len(frame), 10))
    return frame[[*FEATURES, "death"]]


def aurocs(sample, seed):
    """Apparent, bootstrap and split; NaN where a sample gives none."""
    options = {"outcome": "death", "features": FEATURES, "seed": seed}
    try:
        bootstrap = develop(sample, resamples=RESAMPLES, **options).result
        split = develop(sample, validate="split", **options).result
    except BadInput:
        return [np.nan] * 3
    return [each["auroc"].value for each in (bootstrap.apparent, bootstrap.validated, split.validated)]


def main():
    frame = crash2_with_noise()
    full = develop(frame, outcome="death", features=FEATURES, validate="none").result.apparent["auroc"].value
    print(f"Full data: AUROC {full:.4f}; the paper has 0.815.")
    assert abs(full - 0.815) < 0.005
    for size, count in SAMPLES.items():
        samples = (
            frame.groupby("death").sample(frac=size / len(frame), random_state=n) for n in range(count)
        )
        found = np.array([aurocs(sample, seed) for seed, sample in enumerate(samples)], dtype=float)
        found = found[np.isfinite(found).all(axis=1)]
        bias, error, spread = found.mean(0) - full, np.abs(found - full).mean(0), found.std(0)
        print(f"n = {size:,}: {len(found)} of {count} samples gave all three estimates.")
        for index, method in enumerate(("apparent", "bootstrap", "split")):
            print(
                f"  {method:9} bias {bias[index]:+.4f}, mean error {error[index]:.4f}, SD {spread[index]:.4f}"
            )
        if size == 10_000:
            assert abs(bias[0]) < 0.005
        else:
            assert bias[0] > (0.03 if size == 200 else 0) and error[1] < error[2] and spread[1] < spread[2]


if __name__ == "__main__":
    main()
