"""Multiple imputation by chained equations (van Buuren, Stat Methods Med Res 2007).

Each incomplete feature is regressed on the others and on the outcome, since leaving the outcome out would
weaken every association that a validation measures. It is proper: coefficients are drawn afresh each time.
"""

from collections.abc import Iterator

import numpy as np

from sitefit.domain.outcome import Outcome
from sitefit.models.design import Design
from sitefit.stats.logistic import expit
from sitefit_agent.data.arrays import Floats, unique
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.logistic import fit_logistic, information
from sitefit_agent.learning.preprocess import fresh_preprocessing
from sitefit_agent.learning.splits import derive

SWEEPS = 5
DONORS = 5
FEWEST_SEEN = 10
# A weak prior on standardised coefficients, which keeps a rare level from being predicted perfectly.
RIDGE = 0.1


def completed(cohort: Cohort, copies: int, *, seed: int) -> Iterator[Floats]:
    """The values, with gaps filled by random draws. A feature that is almost never seen stays missing."""
    missing = np.isnan(cohort.values)
    counts = missing.sum(axis=0)
    targets = np.flatnonzero((counts > 0) & (len(cohort) - counts >= FEWEST_SEEN))
    design = Design(cohort.features)
    scaler = fresh_preprocessing(design, cohort.values)
    owner = np.array([term[0].feature for term in design.terms])
    for copy in range(copies):
        generator = np.random.default_rng(derive(seed, "imputation", copy))
        values = cohort.values.copy()
        for index in targets:
            values[missing[:, index], index] = generator.choice(
                values[~missing[:, index], index], counts[index]
            )
        columns = np.column_stack([np.ones(len(cohort)), cohort.outcome.event, design.inputs(values, scaler)])
        for index in np.tile(targets, SWEEPS if len(targets) > 1 else 1):
            feature, gaps = cohort.features[index], missing[:, index]
            own = np.append([False, False], owner == feature.name)
            others, draw = columns[:, ~own], _matched if feature.kind == "numeric" else _levels
            values[gaps, index] = draw(others[~gaps], values[~gaps, index], others[gaps], generator)
            columns[gaps, 2:] = design.inputs(values[gaps], scaler)
        yield values


def _matched(known: Floats, seen: Floats, unknown: Floats, generator: np.random.Generator) -> Floats:
    """Predictive mean matching: a near patient's value, so that it is always a possible one."""
    precision = known.T @ known + RIDGE * np.eye(known.shape[1])
    centred = seen - seen.mean()
    coefficients = np.linalg.solve(precision, known.T @ centred)
    fitted = known @ coefficients
    variance = ((centred - fitted) ** 2).sum() / generator.chisquare(max(len(seen) - known.shape[1], 1))
    drawn = coefficients + np.sqrt(variance) * _noise(precision, generator)
    # Donors are a resample of the patients seen, so that their distribution is uncertain too.
    donors = generator.integers(len(seen), size=len(seen))
    donors = donors[np.argsort(fitted[donors], kind="stable")]
    predicted, ladder = unknown @ drawn, fitted[donors]
    # With few distinct predictions many donors tie, and all that tie for nearest must be equally likely.
    above = np.searchsorted(ladder, predicted).clip(1, len(ladder) - 1)
    nearest = ladder[above - (predicted - ladder[above - 1] < ladder[above] - predicted)]
    first = np.searchsorted(ladder, nearest, "left") - DONORS // 2
    last = np.searchsorted(ladder, nearest, "right") + DONORS // 2
    return seen[donors[generator.integers(first.clip(0), last.clip(max=len(ladder)))]]


def _levels(known: Floats, seen: Floats, unknown: Floats, generator: np.random.Generator) -> Floats:
    """A chain of logistic regressions: this level or a later one, among the patients not yet placed."""
    *earlier, last = unique(seen)
    drawn = np.full(len(unknown), last)
    for level in earlier:
        rows = seen >= level
        [coefficients] = fit_logistic(
            known[rows], Outcome(seen[rows] == level), ridge=RIDGE, tolerance=1e-4
        ).coefficients
        fitted = expit(known[rows] @ coefficients)
        precision = information(known[rows], fitted * (1 - fitted)) + RIDGE * np.eye(known.shape[1])
        chance = expit(unknown @ (coefficients + _noise(precision, generator)))
        drawn[(drawn == last) & (generator.random(len(unknown)) < chance)] = level
    return drawn


def _noise(precision: Floats, generator: np.random.Generator) -> Floats:
    """A draw from the normal distribution whose covariance is the inverse of `precision`."""
    return np.linalg.solve(np.linalg.cholesky(precision).T, generator.standard_normal(len(precision)))
