"""Simulated cohorts for the statistics tests."""

import numpy as np
from hypothesis import strategies as st
from scipy.special import expit


def simulate(rows, *, seed=0, intercept=0.0, slope=1.0):
    """Outcomes and a model's logits, where the true logit is intercept + slope × the model's."""
    generator = np.random.default_rng(seed)
    logit = generator.normal(-1.5, 1.2, rows)
    return generator.random(rows) < expit(intercept + slope * logit), logit


def _columns(rows):
    return tuple(np.array(column) for column in zip(*rows, strict=True))


def cohorts(risks, *, min_size=1):
    return st.lists(st.tuples(st.booleans(), risks), min_size=min_size, max_size=40).map(_columns)


ANY_RISK = st.one_of(st.floats(0, 1), st.sampled_from([0.0, 1e-300, 1e-12, 0.25, 0.5, 1 - 1e-16, 1.0]))
TIED_RISK = st.integers(1, 19).map(lambda twentieths: twentieths / 20)
TWO_OF_EACH = cohorts(TIED_RISK, min_size=6).filter(lambda rows: 2 <= rows[0].sum() <= len(rows[0]) - 2)
