"""Age-matched controls, and the offset that undoes the matching."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.codes import Code
from sitefit.domain.feature import match_key
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats
from sitefit.protocol.plan import Training
from sitefit.results.development import Matching
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.splits import derive

CONTROLS_PER_CASE = 20
AGE_BANDS = 10


@dataclass(frozen=True)
class Matched:
    """A matched sample: train on `weights` with `offset` in the logit, and predict without it."""

    weights: Floats
    offset: Floats
    counts: Matching | None


def training_rows(cohort: Cohort, weights: Floats, settings: Training, *, seed: int) -> Matched:
    """Those of `weights` as they are, with no `counts`, unless the settings ask for matched controls."""
    if settings.matched_controls:
        return match_controls(cohort, weights, seed=seed)
    return Matched(weights, np.zeros(len(weights)), None)


def match_controls(cohort: Cohort, weights: Floats, *, seed: int) -> Matched:
    """Keep every case and, in each band of age, 20 controls for each, drawn without replacement.

    Matching erases the effect of age, and no single constant restores it. Each band's log ratio of sampling
    fractions does.
    """
    band = _age_bands(_ages(cohort), cases=cohort.outcome.event & (weights > 0))
    generator = np.random.default_rng(derive(seed, "controls"))
    kept, offset = weights * cohort.outcome.event, np.zeros(len(weights))
    for index in np.unique(band[kept > 0]):
        members = band == index
        controls = np.flatnonzero(members & ~cohort.outcome.event)
        pool = np.repeat(controls, weights[controls].astype(np.intp))
        wanted = CONTROLS_PER_CASE * int(kept[members].sum())
        drawn = generator.permutation(pool)[:wanted]
        kept += np.bincount(drawn, minlength=len(kept))
        offset[members] = np.log(max(len(pool) / wanted, 1))
    cases, drawn_in_all = int(kept[cohort.outcome.event].sum()), int(kept[~cohort.outcome.event].sum())
    shortfall = CONTROLS_PER_CASE * cases - drawn_in_all
    return Matched(kept, offset, Matching(cases=cases, controls=drawn_in_all, shortfall=shortfall))


def _ages(cohort: Cohort) -> Floats:
    for feature, column in zip(cohort.features, cohort.values.T, strict=True):
        if match_key(feature.name) == "age" and feature.kind == "numeric":
            return column
    raise BadInput(
        'Matched controls need a numeric feature named "age". Add it, or map a column to that name.',
        code=Code.MISSING_FEATURE,
    )


def _age_bands(age: Floats, *, cases: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Tenths of the cases' ages, so that each band has a case, and one more band for an unknown age."""
    known = age[cases & ~np.isnan(age)]
    edges = np.quantile(known, np.arange(1, AGE_BANDS) / AGE_BANDS, method="lower") if len(known) else known
    edges = edges[edges > known.min(initial=np.inf)]
    return np.where(np.isnan(age), AGE_BANDS, np.searchsorted(edges, age, side="right"))
