"""Calibration and net benefit over sites."""

from collections.abc import Sequence

import numpy as np

from sitefit.domain.estimate import FEWEST_FOR_A_HEADLINE
from sitefit.domain.method import MethodKey
from sitefit.protocol.release import BAND_EDGES
from sitefit.results.schema import Benefit, Curves, PooledBenefit, PooledCalibrationPoint
from sitefit.stats.inputs import Floats
from sitefit.stats.logistic import logit_of
from sitefit.stats.pooling import chance_above, pool, pool_ranges
from sitefit.stats.scales import scale_of

_RISKS = np.array(BAND_EDGES)


def pooled_benefit(model: str, method: MethodKey, benefits: Sequence[Benefit], sites: int) -> PooledBenefit:
    """The `benefits` are each site's at one threshold.

    A model beats treating no one where its PPV is above the threshold, and treating all where its NPV is
    above one minus the threshold. Their logits are nearer to normal over sites than a gain is, so the chance
    of benefit comes from them. A model that ranks better than chance cannot fail both ways at once.
    """
    threshold = benefits[0].threshold
    found = {
        key: pool_ranges(key, [each.extremes[key] for each in benefits if key in each.extremes], sites=sites)
        for key in ("net_benefit", "gain", "ppv", "npv")
    }
    beats_none = chance_above("ppv", found["ppv"], threshold)
    beats_all = chance_above("npv", found["npv"], 1 - threshold)
    chance = None if beats_none is None or beats_all is None else max(beats_none + beats_all - 1, 0)
    return PooledBenefit(
        model=model,
        method=method,
        threshold=threshold,
        net_benefit=found["net_benefit"],
        gain=found["gain"],
        chance_of_benefit=chance,
    )


def pooled_calibration(curves: Sequence[Curves]) -> tuple[PooledCalibrationPoint, ...]:
    """At each of a fixed list of risks, the observed share over the sites whose curves reach it."""
    read = np.array([_read_off(each) for each in curves if len(each.calibration) > 1])
    points = []
    for at, risk in enumerate(BAND_EDGES if len(read) else ()):
        values, ses = read[~np.isnan(read[:, 0, at]), :, at].T
        if len(values) >= FEWEST_FOR_A_HEADLINE:
            points.append(PooledCalibrationPoint(risk=risk, observed=pool(values, ses, scale_of("ppv"))))
    return tuple(points)


def _read_off(curves: Curves) -> Floats:
    """A site's log odds of the outcome at each risk, and their standard errors; NaN beyond its own points.

    Sites merge bands differently, so each curve is read between its two nearest points, in log odds.
    """
    usable = {at.risk: (at.observed.value, at.observed.se) for at in curves.calibration if at.observed.se}
    points = np.array([(risk, *usable[risk]) for risk in sorted(usable) if 0 < risk < 1], float)
    if len(points) < 2:
        return np.full((2, len(_RISKS)), np.nan)
    risk, share, se = points.T
    observed, se = logit_of(share), se / (share * (1 - share))
    place = np.interp(logit_of(_RISKS), logit_of(risk), np.arange(len(risk)), left=np.nan, right=np.nan)
    weights = np.maximum(1 - np.abs(place[:, None] - np.arange(len(risk))), 0)
    return np.array([weights @ observed, np.sqrt(weights**2 @ se**2)])
