"""Fitting the values that a model then freezes: medians, modes, means and deviations."""

import numpy as np

from sitefit.domain.feature import Feature
from sitefit.models.arrays import Floats
from sitefit.models.design import Design
from sitefit.models.model import Model
from sitefit.models.preprocessing import Preprocessing
from sitefit_agent.data.arrays import Indices


def fit_preprocessing(
    model: Model, values: Floats, rows: Indices | None = None, *, standardise: bool = False
) -> Preprocessing:
    """What `model` needs at this site, from these `rows` or all. The manifest's own fill is always kept.

    So is its scaler, unless its scaling is local or `standardise` asks for a local one. A model with
    published scaling meets a local scaler through `model.restandardised`.
    """
    published = model.published
    fill = published.fill.copy()
    for index in np.flatnonzero(np.isnan(fill)):
        fill[index] = typical_value(model.features[index], _among(values[:, index], rows))
    if standardise or model.manifest.scaling == "local":
        return _standardising(model.design, values, rows, fill)
    return Preprocessing(fill, published.centre, published.scale)


def fresh_preprocessing(design: Design, values: Floats, rows: Indices | None = None) -> Preprocessing:
    """For a model that is yet to be trained: everything comes from these rows."""
    columns = zip(design.features, values.T, strict=True)
    fill = [typical_value(feature, _among(column, rows)) for feature, column in columns]
    return _standardising(design, values, rows, np.array(fill))


def _among(column: Floats, rows: Indices | None) -> Floats:
    return column if rows is None else column[rows]


def typical_value(feature: Feature, column: Floats) -> float:
    """The median, or the first of the most common levels. With no value at all, the middle of the range."""
    seen = column[~np.isnan(column)]
    if feature.kind != "numeric":
        return float(np.bincount(seen.astype(np.intp), minlength=1).argmax())
    if len(seen):
        # np.median partitions at three places, which NumPy cannot vectorise.
        seen.partition(middle := len(seen) // 2)
        return float(seen[middle] if len(seen) % 2 else (seen[:middle].max() + seen[middle]) / 2)
    return sum(feature.range or feature.possible or (0, 0)) / 2


def _standardising(design: Design, values: Floats, rows: Indices | None, fill: Floats) -> Preprocessing:
    # Measured from the first row, a constant column has a deviation of exactly zero, not a rounding error.
    first = design.inputs(values[:1] if rows is None else values[rows[:1]], design.unscaled(fill))[0]
    total, squares = np.zeros((2, design.width))
    for _, block in design.blocks(values, Preprocessing(fill, first, np.ones(design.width)), rows):
        total += block.sum(axis=1)
        squares += np.einsum("ij,ij->i", block, block)
    count = len(values if rows is None else rows)
    mean = total / count
    deviation = np.sqrt(np.maximum(squares / count - mean**2, 0))
    return Preprocessing(
        fill,
        np.where(design.numeric, first + mean, 0),
        np.where(design.numeric & (deviation > 0), deviation, 1),
    )
