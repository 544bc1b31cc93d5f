"""The protocols: which of a site's patients fit what, and which are scored."""

from dataclasses import dataclass

import numpy as np

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit.protocol.plan import FOLDS, Protocol
from sitefit.stats.inputs import Indices
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.splits import derive, folds, shares

EARLIER_SHARE = 2 / 3


class _Role:
    """The rows that have one role in a split. A bit for each row is kept, since a row's number takes 64."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"_{name}"

    def __set__(self, split: object, rows: Indices) -> None:
        members = np.zeros(rows.max(initial=-1) + 1, bool)
        members[rows] = True
        vars(split)[self._name] = np.packbits(members)

    def __get__(self, split: object, owner: type) -> Indices:
        if split is None:
            raise AttributeError(self._name)  # so that the field has no default
        return np.flatnonzero(np.unpackbits(vars(split)[self._name]).view(bool))


@dataclass(frozen=True, kw_only=True)
class Split:
    """Rows by their role, ascending. A `scored` patient has no other, and a `reserved` one trains nothing."""

    fitting: _Role = _Role()  # preprocessing and recalibration
    thresholding: _Role = _Role()  # the threshold of a method that trains no weights
    training: _Role = _Role()  # site_specific
    tuning: _Role = _Role()  # fine_tune
    reserved: _Role = _Role()  # the threshold of a method that trains weights
    scored: _Role = _Role()


def divide(cohort: Cohort, protocol: Protocol, *, seed: int) -> list[Split]:
    if protocol == "holdout":
        return [_holdout(cohort, seed)]
    if protocol == "temporal":
        return [fit_and_score(cohort, *_earlier_and_later(cohort), seed=seed)]
    fold = folds(cohort.patient_key, cohort.outcome.event, FOLDS, seed=derive(seed, "folds"))
    # With one seed, the same quarter would set every fold's threshold, and its luck would not average out.
    return [
        fit_and_score(cohort, np.flatnonzero(fold != k), np.flatnonzero(fold == k), seed=derive(seed, k))
        for k in np.flatnonzero(np.bincount(fold)).tolist()
    ]


def fit_and_score(cohort: Cohort, fitting: Indices, scored: Indices, *, seed: int) -> Split:
    """A quarter of the fitting patients is kept from training, to set the threshold."""
    keys, event = cohort.patient_key[fitting], cohort.outcome.event[fitting]
    reserved = shares(keys, event, (3, 1), seed=derive(seed, "reserved")) == 1
    training = fitting[~reserved]
    return Split(
        fitting=fitting,
        thresholding=fitting,
        training=training,
        tuning=training,
        reserved=fitting[reserved],
        scored=scored,
    )


def _holdout(cohort: Cohort, seed: int) -> Split:
    """Yang et al.: 60:20:20, with half of the training patients for fine-tuning."""
    part = shares(cohort.patient_key, cohort.outcome.event, (30, 30, 20, 20), seed=derive(seed, "holdout"))
    training, validation = np.flatnonzero(part < 2), np.flatnonzero(part == 2)
    return Split(
        fitting=training,
        thresholding=validation,
        training=training,
        tuning=np.flatnonzero(part == 0),
        reserved=validation,
        scored=np.flatnonzero(part == 3),
    )


def _earlier_and_later(cohort: Cohort) -> tuple[Indices, Indices]:
    """Cut at the day that leaves nearest to two thirds of the patients first seen before it.

    An earlier patient's visits after that day are on neither side: they would fit on the future, or score a
    patient already seen.
    """
    dates = np.full(len(cohort), "NaT", "datetime64[D]") if cohort.date is None else cohort.date
    dated = np.flatnonzero(~np.isnat(dates))
    day, patient = dates[dated].astype(np.int64), cohort.patient[dated]
    first = np.full(cohort.patients, np.iinfo(np.int64).max)
    np.minimum.at(first, patient, day)
    days, arrivals = np.unique(first[np.unique(patient)], return_counts=True)
    if len(days) < 2:
        raise BadInput(
            "The temporal protocol needs patients who were first seen on different days. Check the column of "
            "dates, or use the cross_fit protocol.",
            code=Code.MISSING_DATE,
        )
    before = np.cumsum(arrivals)[:-1] / arrivals.sum()
    cut = days[1 + np.abs(before - EARLIER_SHARE).argmin()]
    return dated[day < cut], dated[first[patient] >= cut]
