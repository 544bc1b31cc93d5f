"""Rewrites the columns that fitted steps give as sums of an equation's terms.

The steps are asked, not read: which features move each column, and along what curve. So one method serves
logarithms, powers, splines, products, encoders and indicators, in any order and from any library.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.feature import Feature
from sitefit.models.arrays import Floats
from sitefit.models.design import Design
from sitefit.models.importers.bounds import Function, with_each
from sitefit.models.importers.curves import Hints, exact_weights, factors_of, grid
from sitefit.models.importers.translation import Untranslatable
from sitefit.models.terms import MAX_FACTORS, NO_LEVEL, Factor, Term

# Made-up patients, enough that each pair of levels is met.
FEWEST_PATIENTS, MOST_PATIENTS = 1500, 20_000
MAX_CANDIDATES = 400


@dataclass(frozen=True)
class Expansion:
    """The columns are `constants` + design @ `weights`, for the design of these `terms`."""

    terms: list[Term]
    weights: Floats
    constants: Floats


def expand(
    steps: Function, features: Sequence[Feature], sample: Floats, fills: Floats, hints: Mapping[str, Hints]
) -> Expansion:
    """`sample` has no gaps. `fills` is NaN for each feature of which the steps take none."""
    generator = np.random.default_rng(0)
    grids = [
        _values(feature, column, fill, hints.get(feature.name, Hints()))
        for feature, column, fill in zip(features, sample.T, fills, strict=True)
    ]
    pairs = prod(sorted(len(each.levels) + 1 for each in features)[-2:])
    size = min(max(FEWEST_PATIENTS, 20 * pairs), MOST_PATIENTS)

    def drawn(values: Floats) -> Floats:
        chosen = generator.choice(values, size)
        return np.where(np.isnan(values[-1]) & (generator.random(size) < 0.2), np.nan, chosen)

    patients = np.column_stack([drawn(each) for each in grids])
    columns = steps(patients)
    if not np.isfinite(columns).all():
        raise Untranslatable
    shown = _shown(steps, patients, np.column_stack([drawn(each) for each in grids]), columns)
    xs = [
        values if np.isnan(fill) or feature.levels else np.append(values, fill)
        for feature, values, fill in zip(features, grids, fills, strict=True)
    ]
    factors: list[dict[int, list[Factor]]] = [{} for _ in columns.T]
    for index, column, y in _curves(steps, patients, xs, shown):
        feature = features[index]
        factors[column][index] = _factors(feature, xs[index], y, hints.get(feature.name, Hints()))
    sums = [_sum(features, each, patients, fills, y) for each, y in zip(factors, columns.T, strict=True)]
    terms = list(dict.fromkeys(term for each in sums for term in each if term))
    weights = np.array([[each.get(term, 0.0) for each in sums] for term in [(), *terms]])
    return Expansion(terms, weights[1:], weights[0])


def _shown(steps: Function, patients: Floats, others: Floats, columns: Floats) -> list[dict[int, int]]:
    """For each feature, the columns that it moves, each with the patient in whom that shows most.

    A call of the steps is dear, so features that share no column take their `others` values together.
    """

    def moving(group: NDArray[np.bool_]) -> Floats:
        return steps(np.where(group, others, patients))

    indices = np.arange(patients.shape[1])
    may_move = np.ones((indices.size, columns.shape[1]), bool)
    for bit, side in product(range(int(indices[-1]).bit_length()), (0, 1)):
        half = (indices >> bit) & 1 == side
        may_move[half] &= (moving(half) != columns).any(axis=0)
    shown: list[dict[int, int]] = [{} for _ in indices]
    movers = np.zeros(columns.shape[1], int)
    for group in _sharing_no_column(may_move):
        moved = moving(np.isin(indices, group))
        for index in group:
            own = np.flatnonzero(may_move[index])
            before, after = columns[:, own], moved[:, own]
            change = np.abs(after - before) / (np.abs(after) + np.abs(before) + 1e-300)
            shown[index] = dict(np.column_stack([own, change.argmax(axis=0)])[change.max(axis=0) > 1e-9])
            movers[list(shown[index])] += 1
        if movers.max() > MAX_FACTORS:
            raise Untranslatable
    return shown


def _sharing_no_column(may_move: NDArray[np.bool_]) -> Iterator[list[int]]:
    waiting = list(range(len(may_move)))
    while waiting:
        group, taken = [], np.zeros_like(may_move[0])
        for index in waiting:
            if not (taken & may_move[index]).any():
                group.append(index)
                taken |= may_move[index]
        yield group
        waiting = [index for index in waiting if index not in group]


def _curves(
    steps: Function, patients: Floats, xs: Sequence[Floats], shown: Sequence[Mapping[int, int]]
) -> Iterator[tuple[int, int, Floats]]:
    """Each feature and column of `shown`, with the column's values in that patient along the feature's x."""
    asked = [(index, patient) for index, own in enumerate(shown) for patient in sorted(set(own.values()))]
    at_once = max(1, len(patients) // max(map(len, xs)))
    for start in range(0, len(asked), at_once):
        batch = asked[start : start + at_once]
        copies = [with_each(patients[patient], index, xs[index]) for index, patient in batch]
        curves = np.split(steps(np.vstack(copies)), np.cumsum([len(each) for each in copies[:-1]], dtype=int))
        for (index, patient), curve in zip(batch, curves, strict=True):
            yield from ((index, at, curve[:, at]) for at, whose in shown[index].items() if whose == patient)


def _values(feature: Feature, sample: Floats, fill: float, hints: Hints) -> Floats:
    levels = np.arange(len(feature.categories), dtype=np.float64)
    values = grid(feature, sample, hints) if feature.kind == "numeric" else levels
    return values if np.isnan(fill) else np.append(values, np.nan)


def _factors(feature: Feature, x: Floats, y: Floats, hints: Hints) -> list[Factor]:
    """Of one feature in one column. After any gap in `x` comes, for a number, its fill."""
    known = ~np.isnan(x)
    if feature.levels:
        kinds, counts = np.unique(y, return_counts=True)
        usual = kinds[counts.argmax()] if known.all() else y[-1]
        differing = [level for level, each in zip(feature.levels, y, strict=False) if each != usual]
        return [Factor(feature=feature.name, levels=(level,)) for level in differing]
    if (factors := factors_of(feature.name, x[known], y[known], hints)) is None:
        raise Untranslatable
    if not known.all() and not np.isclose(y[-2], y[-1], rtol=1e-12, atol=1e-12):
        factors.append(Factor(feature=feature.name, is_missing=True))
    return factors


def _sum(
    features: Sequence[Feature], factors: dict[int, list[Factor]], patients: Floats, fills: Floats, y: Floats
) -> dict[Term, float]:
    """One column's terms and their weights, from the factors of each feature that moves it."""
    if prod(len(each) + 1 for each in factors.values()) > MAX_CANDIDATES:
        raise Untranslatable
    terms = [tuple(filter(None, each)) for each in product(*([None, *own] for own in factors.values()))]
    if len(terms) == 1:
        return {(): float(y[0])}
    used = [index for index, own in factors.items() if own]
    features, patients, fills = [features[index] for index in used], patients[:, used], fills[used]
    design = Design(features, terms[1:])
    fills = np.where([bool(each.levels) for each in features], np.where(np.isnan(fills), 0, NO_LEVEL), fills)
    columns = design.inputs(patients, design.unscaled(fills))
    # A term that no patient has could take any weight.
    if not columns.any(axis=0).all() or (weights := exact_weights(columns, y)) is None:
        raise Untranslatable
    return {term: float(weight) for term, weight in zip(terms, weights, strict=True) if weight}
