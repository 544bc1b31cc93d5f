"""Simulated patients whose true risks are known."""

import numpy as np
import pandas as pd

from sitefit_agent.data.snapshot import Snapshot

FEATURES = ["age", "sex", "pressure", "ward"]


def patients(rows, seed=0, *, noise=0, intercept=-1.5, gaps=0.0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": generator.normal(60, 12, rows).round(1),
            "sex": generator.choice(["female", "male"], rows),
            "pressure": generator.normal(120, 20, rows).round(1),
            "ward": generator.choice(["acute", "medical", "surgical"], rows, p=[0.5, 0.3, 0.2]),
            **{f"noise{index}": generator.normal(size=rows).round(3) for index in range(noise)},
        }
    )
    logit = (
        intercept + 0.07 * (frame.age - 60) - 0.03 * (frame.pressure - 120) + 0.5 * (frame.ward == "medical")
    )
    frame["risk"] = 1 / (1 + np.exp(-logit))
    frame["death"] = (generator.random(rows) < frame.risk).astype(int)
    frame["site"] = generator.choice(["east", "north", "south", "west"], rows)
    for column in ("pressure", "ward"):
        frame[column] = frame[column].mask(generator.random(rows) < gaps)
    return frame


def cohort_of(frame, features=FEATURES, **options):
    snapshot = Snapshot.of(frame, **options)
    return snapshot.cohort(snapshot.infer_features(features), "death")
