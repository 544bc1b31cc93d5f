"""Made-up patients, drawn from what features declare and never from data."""

from collections.abc import Sequence

import numpy as np

from sitefit.domain.feature import Feature
from sitefit.models.arrays import Floats


def synthetic_values(features: Sequence[Feature], rows: int) -> Floats:
    """Coded values within each feature's limits: the same on every machine and in every release of NumPy."""
    bits = np.random.PCG64(0).random_raw((len(features), rows))
    shares = (bits >> 44) / (1 << 20)
    return np.column_stack([_spread(feature, share) for feature, share in zip(features, shares, strict=True)])


def _spread(feature: Feature, shares: Floats) -> Floats:
    if feature.kind != "numeric":
        return np.floor(shares * len(feature.categories))
    low, high = feature.range or feature.possible or (-2.0, 2.0)
    return np.clip(low * (1 - shares) + high * shares, *(feature.possible or (low, high)))
