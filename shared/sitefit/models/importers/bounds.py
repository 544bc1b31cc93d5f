"""Finds the values for which an original is defined, as a logarithm is only above zero."""

from collections.abc import Callable, Sequence

import numpy as np

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats

# No measurement is larger, and none is recorded more finely.
LARGEST = 1e9
DECIMALS = 9
STEP = 1 / 10**DECIMALS

Function = Callable[[Floats], Floats]


def answers(function: Function, values: Floats) -> bool:
    try:
        with np.errstate(all="ignore"):
            return bool(np.isfinite(function(values)).all())
    except BadInput:
        return False


def answered_rows(function: Function, values: Floats) -> list[bool]:
    """Whether it answers for each row. One refusal spoils a call, so runs grow while none is refused."""
    found: list[bool] = []
    run = 1
    while len(rows := values[len(found) : len(found) + run]):
        if (is_answered := answers(function, rows)) or len(rows) == 1:
            found += [is_answered] * len(rows)
        run = 2 * run if is_answered else 1
    return found


def with_each(patient: Floats, feature: int, values: Sequence[float] | Floats) -> Floats:
    """Copies of one patient, with each of these values of one feature."""
    patients = np.tile(patient, (len(values), 1))
    patients[:, feature] = values
    return patients


def bounded(function: Function, features: Sequence[Feature], patient: Floats) -> list[Feature]:
    """The features, with `possible` narrowed to where `function` answers. It answers for `patient`."""
    limits = {
        index: each.possible or (-LARGEST, LARGEST)
        for index, each in enumerate(features)
        if each.kind == "numeric"
    }
    ends = [with_each(patient, index, pair) for index, pair in limits.items()]
    narrowed = list(features)
    if not ends or answers(function, np.vstack(ends)):
        return narrowed
    for index, pair in limits.items():
        found = tuple(_edge(function, patient, index, end) for end in pair)
        if found != pair:
            narrowed[index] = features[index].model_copy(update={"possible": found})
    return narrowed


def _edge(function: Function, patient: Floats, index: int, end: float) -> float:
    """The value nearest to `end` for which the function answers."""

    def answered(value: float) -> bool:
        return answers(function, with_each(patient, index, [value]))

    if answered(end):
        return end
    inside, outside = float(patient[index]), end
    # The usual edges first, which spare the sixty steps of a bisection.
    for usual in (STEP, 0.0, -STEP, STEP - 1, -1.0):
        if min(inside, outside) < usual < max(inside, outside):
            inside, outside = (usual, outside) if answered(usual) else (inside, usual)
    while (middle := round((inside + outside) / 2, DECIMALS)) not in (inside, outside):
        inside, outside = (middle, outside) if answered(middle) else (inside, middle)
    return inside + 0.0  # not −0.0
