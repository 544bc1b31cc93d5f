"""The author's example rows, and their conversion to and from coded values."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats
from sitefit.models.importers.bounds import answered_rows, bounded, with_each
from sitefit.models.importers.original import OriginalModel
from sitefit.models.terms import NO_LEVEL

SAMPLE_ROWS = 500


class AuthorRows:
    """The rows as given (`own`), and in types that can hold fractions and gaps (`floating`)."""

    def __init__(
        self,
        own: pd.DataFrame,
        original: OriginalModel,
        features: Sequence[Feature],
        categories: Mapping[str, list[Any]],
    ) -> None:
        self.own, self.original, self.features = own, original, features
        self.floating = _floating(own, original)
        self._types = self.floating.dtypes.to_dict()
        self.categories = categories
        self._by_level: dict[int, Floats] = {}
        self.values = self.coded(own)

    @cached_property
    def complete(self) -> Floats:
        """Some coded rows, with each gap filled from another row."""
        return pd.DataFrame(self.values).bfill().ffill().fillna(0).to_numpy()[:SAMPLE_ROWS]

    def bounded(self) -> "AuthorRows":
        """The same, with each feature's `possible` narrowed to the values that the original takes."""

        def answer(values: Floats) -> Floats:
            risks = self._risks(values)
            return self.original.inputs(self.table(values)) + risks[:, None] if self.original.steps else risks

        features = bounded(answer, self.features, self.complete[0])
        return AuthorRows(self.own, self.original, features, self.categories)

    def gap_fills(self, imputed: Mapping[str, Any]) -> Floats:
        """Fills for terms that mark gaps themselves: NaN for a feature of which the original takes none.

        Any other only holds the place. It is the value that the original has `imputed`, if there is one.
        """
        fills = np.full(len(self.features), np.nan)
        taken = answered_rows(self._risks, np.where(np.eye(len(fills)), np.nan, self.complete[0]))
        for index, feature in enumerate(self.features):
            if taken[index]:
                limits = feature.possible or (-np.inf, np.inf)
                fills[index] = NO_LEVEL if feature.levels else np.clip(imputed.get(feature.name, 1), *limits)
        return fills

    def is_narrow(self, name: str) -> bool:
        """Whether the original gets this feature rounded to less than float64."""
        return self.floating[name].dtype in (np.float32, np.float16)

    def coded(self, table: pd.DataFrame) -> Floats:
        columns = []
        for feature in self.features:
            column = table[feature.name]
            if feature.levels:
                codes = {category: code for code, category in enumerate(self.categories[feature.name])}
                coded = column.astype(object).map(codes)
                if (coded.isna() & column.notna()).any():
                    raise BadInput(
                        f'"{feature.name}" has a level that the model never saw. Leave those rows out.'
                    )
                column = coded
            columns.append(column.to_numpy(dtype=np.float64, na_value=np.nan))
        return np.column_stack(columns)

    def spelt(self, values: Floats) -> Floats:
        """The values as a site reads them from a CSV: 7.3, where float32 holds 7.30000019."""
        values = values.copy()
        for column, feature in zip(values.T, self.features, strict=True):
            if self.is_narrow(feature.name):
                distinct, places = np.unique(column, return_inverse=True)
                column[:] = distinct.astype(self._types[feature.name]).astype(str).astype(np.float64)[places]
        return values

    def table(self, values: Floats, types: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Coded values as rows that the original takes, in the author's types unless others are given."""
        unused = self.floating.drop(columns=[feature.name for feature in self.features])
        columns = dict(unused.iloc[np.zeros(len(values), dtype=int)].reset_index(drop=True).items())
        for column, feature in zip(values.T, self.features, strict=True):
            cells = pd.Series(column)
            if feature.levels:
                cells = cells.map(dict(enumerate(self.categories[feature.name])))
            columns[feature.name] = cells.astype((types or {}).get(feature.name, self._types[feature.name]))
        return pd.DataFrame({name: columns[name] for name in self._types})

    def seen(self, feature: int, values: Sequence[float]) -> Floats:
        """What the estimator receives for the first patient with each of these values of one feature."""
        return self.original.inputs(self.table(with_each(self.values[0], feature, values)))

    def seen_by_level(self, feature: int) -> Floats:
        """The same for each level, or for no and yes, and last for a gap: NaN if the steps refuse one."""
        if feature not in self._by_level:
            seen = self.seen(feature, range(len(self.features[feature].levels) or 2))
            try:
                gap = self.seen(feature, [np.nan])
            except BadInput:
                gap = np.full_like(seen[:1], np.nan)
            self._by_level[feature] = np.vstack([seen, gap])
        return self._by_level[feature]

    def takes_gap(self, feature: int) -> bool:
        """Whether the original's steps take a missing level, as an encoder may not."""
        return not np.isnan(self.seen_by_level(feature)[-1]).all()

    def _risks(self, values: Floats) -> Floats:
        return self.original.risks(self.table(values), "made-up rows")


def _floating(rows: pd.DataFrame, original: OriginalModel) -> pd.DataFrame:
    """Whole numbers become float64, unless the original works on them in float32.

    It does so for a small integer that shares a step with float32 columns.
    """
    types: dict[Any, Any] = {
        name: getattr(column.dtype, "numpy_dtype", column.dtype)
        for name, column in rows.select_dtypes(["number", "bool"]).items()
    }
    chosen: dict[Any, Any] = {name: own if own.kind == "f" else np.float64 for name, own in types.items()}
    if np.float32 in types.values():
        sample = rows.head(200)
        ask = original.inputs if original.steps else lambda table: original.risks(table, "your rows")
        expected = ask(sample)
        for name in (name for name, own in types.items() if own.kind != "f" and own.itemsize < 4):
            if not np.array_equal(ask(sample.astype({name: np.float64})), expected, equal_nan=True):
                chosen[name] = np.float32
    return rows.astype(chosen)
