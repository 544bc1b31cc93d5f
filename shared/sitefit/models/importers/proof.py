"""Shows that an imported model predicts what its original does, or refuses it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sitefit.errors import BadInput
from sitefit.models.arrays import Floats
from sitefit.models.importers.original import Original
from sitefit.models.model import Model

TOLERANCE = 1e-6
SYNTHETIC_ROWS = 2000

Categories = Mapping[str, list[Any]]


def prove(model: Model, original: Original, rows: pd.DataFrame, categories: Categories) -> None:
    synthetic = _synthetic(model, rows, categories, encoded=bool(original.steps))
    for what, table in (("your rows", rows), ("made-up rows", synthetic)):
        ours = model.risks(_coded(model, table, categories), model.published)
        gap = np.abs(ours - original_risks(original, table)).max()
        if not gap <= TOLERANCE:
            raise BadInput(
                f"Cannot import this model: on {what}, its risks differ from the original's by up to "
                f"{gap:.2g}, and the limit is {TOLERANCE:g}. Usual causes are a subclass or option that "
                "changes predictions, float32 rounding in a network (try .double()), and a sparse matrix, "
                "whose zeros XGBoost reads as missing (refit with dense output)."
            )


def original_risks(original: Original, rows: pd.DataFrame) -> Floats:
    try:
        return original.risks(rows)
    except Exception as error:  # Each library has its own kinds.
        raise BadInput(
            f"The original model cannot predict for these rows: {error}\n"
            "Pass a fitted classifier, and rows with the columns that it was fitted on."
        ) from error


def _coded(model: Model, rows: pd.DataFrame, categories: Categories) -> Floats:
    columns = []
    for feature in model.features:
        column = rows[feature.name]
        if feature.levels:
            codes = {category: code for code, category in enumerate(categories[feature.name])}
            coded = column.astype(object).map(codes)
            if (coded.isna() & column.notna()).any():
                raise BadInput(
                    f'"{feature.name}" has a level that the model never saw. Leave those rows out.'
                )
            column = coded
        columns.append(column.to_numpy(dtype=np.float64, na_value=np.nan))
    return np.column_stack(columns)


def _synthetic(model: Model, rows: pd.DataFrame, categories: Categories, *, encoded: bool) -> pd.DataFrame:
    """What other hospitals will hold: new combinations, values beyond the author's, and gaps."""
    generator = np.random.default_rng(0)
    picks = {name: generator.integers(len(rows), size=SYNTHETIC_ROWS) for name in rows}
    table = pd.DataFrame({name: rows[name].iloc[picks[name]].reset_index(drop=True) for name in rows})
    for feature, fill in zip(model.features, model.published.fill, strict=True):
        column = table[feature.name]
        if feature.levels:
            levels = pd.Series(categories[feature.name]).sample(
                len(table), replace=True, random_state=generator
            )
            column = levels.reset_index(drop=True).astype(column.dtype)
        elif feature.kind == "numeric":
            noise = generator.normal(size=len(table)) * (column.fillna(0).std() or 1.0)
            column = column + noise * (generator.random(len(table)) < 0.3)
        # An encoder may refuse a missing level, unless an imputer comes before it.
        routed = model.manifest.routes_missing and not (feature.levels and encoded)
        if routed or not np.isnan(fill):
            column = column.mask(generator.random(len(table)) < 0.1)
        table[feature.name] = column
    return table
