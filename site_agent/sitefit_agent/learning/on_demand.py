"""Matrices that are drawn from a cohort. A large cohort's are never held: rows are made as they are read.

Five folds' designs are three times the size of the cohort itself, and making a row again costs little.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sitefit.models.design import Design
from sitefit.models.preprocessing import Preprocessing
from sitefit_agent.data.arrays import Floats, Indices, blocks
from sitefit_agent.data.cohort import Cohort

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class OnDemand:
    """A matrix of `length` rows, any of which `make` gives."""

    make: Callable[[Indices | slice], NDArray[Any]]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: Indices | slice) -> NDArray[Any]:
        return self.make(rows)

    @property
    def shape(self) -> tuple[int, int]:
        return self.length, self[:1].shape[1]


Matrix: TypeAlias = NDArray[Any] | OnDemand


def inputs_of(design: Design, cohort: Cohort, rows: Indices, preprocessing: Preprocessing) -> Matrix:
    """The imputed, standardised design of these rows."""
    inputs = OnDemand(partial(_inputs, design, cohort.values, rows, preprocessing), len(rows))
    return inputs if cohort.is_large else inputs[:]


def _inputs(
    design: Design, values: Floats, rows: Indices, preprocessing: Preprocessing, chosen: Indices | slice
) -> Floats:
    return design.inputs(values[rows[chosen]], preprocessing)


def derived(make: Callable[[Indices | slice], NDArray[Any]], like: Matrix) -> Matrix:
    """A matrix with a row for each of `like`, which is held only if that is."""
    return OnDemand(make, len(like)) if isinstance(like, OnDemand) else make(slice(None))


def parts(matrix: Matrix) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Runs of rows, each with its place. A matrix that is held is one run."""
    places = blocks(len(matrix), _ROWS_AT_ONCE) if isinstance(matrix, OnDemand) else [slice(None)]
    return ((rows, matrix[rows]) for rows in places)


def joined(results: Sequence[Floats]) -> Floats:
    """What was worked out for each part, with rows along the last axis."""
    return results[0] if len(results) == 1 else np.concatenate(results, axis=-1)
