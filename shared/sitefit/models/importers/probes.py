"""Made-up patients, in coded values, on whom a wrong import would show."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitefit.models.arrays import Floats
from sitefit.models.importers.rows import AuthorRows
from sitefit.models.importers.splits import FAR
from sitefit.models.model import Model

MIXED_ROWS = 2000
HALFWAY_ROWS = 2000
# No patient holds a smaller number, and libraries take some such for zero in dense rows but not in sparse.
SMALLEST = 1e-20

# Limits on the probing of splits: in number, in arithmetic and in memory.
MAX_SPLITS = 50_000
MAX_OPERATIONS = 1_000_000_000
MAX_CELLS = 4_000_000


class Probes:
    def __init__(self, model: Model, rows: AuthorRows) -> None:
        self._model, self._rows = model, rows
        self._generator = np.random.default_rng(0)
        self._precision = np.float32 if model.manifest.float32_splits else np.float64
        # Elsewhere a gap gets the site's own median or mode, of which the original knows nothing.
        self._has_gaps = ~np.isnan(model.published.fill)
        if model.manifest.routes_missing:
            for at in np.flatnonzero(~self._has_gaps).tolist():
                self._has_gaps[at] = not model.features[at].levels or rows.takes_gap(at)

    def mixed(self) -> Floats:
        """What other hospitals will hold: new combinations, values beyond the author's, zeros and gaps."""
        generator, values = self._generator, self._shuffled(MIXED_ROWS)
        for column, feature in zip(values.T, self._model.features, strict=True):
            if feature.kind == "numeric":
                noisy = column + generator.normal(size=MIXED_ROWS) * (np.nan_to_num(column).std() or 1.0)
                kind = generator.random(MIXED_ROWS)
                column[:] = np.select(
                    [kind < 0.2, kind < 0.3, kind < 0.35], [noisy, noisy.round(), 0], column
                )
                if feature.possible:
                    column.clip(*feature.possible, out=column)
        values[(generator.random(values.shape) < 0.1) & self._has_gaps] = np.nan
        return values

    def halfway(self) -> Floats:
        """Patients whose values are halfway between near ones of the author's, where trees split."""
        values = self._shuffled(HALFWAY_ROWS)
        for column, own, feature in zip(values.T, self._rows.values.T, self._model.features, strict=True):
            if feature.kind == "numeric" and (distinct := np.unique(own[~np.isnan(own)])).size:
                low = distinct.searchsorted(column).clip(max=distinct.size - 1)
                high = (low + self._generator.geometric(0.6, low.size) - 1).clip(max=distinct.size - 1)
                column[:] = [float(f"{each:.12g}") for each in (distinct[low] + distinct[high]) / 2]
        return values

    def at_splits(self) -> Floats:
        """Patients who reach each split point, and hold either neighbour of it, a tie, zero or a gap."""
        nodes = self._splits()
        patients, everyone = self._reaching(nodes), np.arange(nodes.size)
        feature, below, above = self._neighbours(nodes)
        numeric = np.array([each.kind == "numeric" for each in self._model.features])[feature]
        tie = np.where(numeric, [float(f"{each:.12g}") for each in (below + above) / 2], below)
        gap = np.where(self._has_gaps[feature], np.nan, below)
        probes = np.stack([patients] * 5)
        probes[:, everyone, feature] = below, above, tie, np.zeros(nodes.size), gap
        probes = np.where(np.abs(probes) < SMALLEST, np.sign(probes) * SMALLEST, probes)
        return probes.reshape(-1, patients.shape[1])

    def _shuffled(self, size: int) -> Floats:
        return np.column_stack(
            [
                self._generator.choice(len(feature.levels) or column, size)
                for column, feature in zip(self._rows.values.T, self._model.features, strict=True)
            ]
        ).astype(np.float64)

    def _splits(self) -> NDArray[np.intp]:
        """One node for each distinct split, or for a sample of them in a very large ensemble."""
        model, weights = self._model, self._model.weights
        nodes = np.flatnonzero(weights["left"] != np.arange(weights["left"].size))
        keys = np.column_stack([weights[name][nodes] for name in ("column", "value", "missing_left")])
        nodes = nodes[np.unique(keys, axis=0, return_index=True)[1]]
        most = min(MAX_SPLITS, MAX_OPERATIONS // model.cost, MAX_CELLS // model.design.width)
        return self._generator.permutation(nodes)[:most]

    def _reaching(self, nodes: NDArray[np.intp]) -> Floats:
        """A patient for each node, moved just across each split above it that would lead elsewhere."""
        weights, patients = self._model.weights, self._shuffled(nodes.size)
        left = weights["left"]
        splits, parents = np.flatnonzero(left != np.arange(left.size)), np.full(left.size, -1)
        parents[left[splits]] = parents[left[splits] + 1] = splits
        who = np.arange(nodes.size)
        while (climbing := parents[nodes] >= 0).any():
            who, child = who[climbing], nodes[climbing]
            nodes = parents[child]
            x = self._model.inputs(patients[who])[np.arange(who.size), weights["column"][nodes]]
            at_most = x.astype(self._precision) <= weights["value"][nodes]
            goes_left = np.where(np.isnan(x), weights["missing_left"][nodes], at_most)
            astray = goes_left != (child == left[nodes])
            feature, below, above = self._neighbours(nodes[astray])
            patients[who[astray], feature] = np.where(goes_left[astray], above, below)
        return patients

    def _neighbours(self, nodes: NDArray[np.intp]) -> tuple[NDArray[np.intp], Floats, Floats]:
        """The feature that each node splits, and the nearest values of it that go left and right."""
        model, names = self._model, [each.name for each in self._model.features]
        columns, cuts = model.weights["column"][nodes], model.weights["value"][nodes].astype(np.float64)
        features, sides = np.empty(nodes.size, dtype=np.intp), np.empty((2, nodes.size))
        for column in np.unique(columns):
            here, [factor] = columns == column, model.design.terms[column]
            features[here] = index = names.index(factor.feature)
            feature = model.features[index]
            if feature.levels:
                marked = np.isin(feature.levels, factor.levels)
                sides[:, here] = [self._any_of(marked == side, here.sum()) for side in (False, True)]
            elif feature.kind == "binary":
                sides[:, here] = [[0], [1]]
            else:
                either = self._either_side(cuts[here], np.nan if self._has_gaps[index] else 0)
                below, above = either * model.published.scale[column] + model.published.centre[column]
                sides[:, here] = below, np.where(above == below, np.nextafter(below, np.inf), above)
        return features, sides[0], sides[1]

    def _any_of(self, levels: NDArray[np.bool_], size: Any) -> NDArray[np.intp]:
        return self._generator.choice(np.flatnonzero(levels) if levels.any() else [0], size)

    def _either_side(self, cuts: Floats, gap: float) -> Floats:
        down, up = self._precision(-np.inf), self._precision(np.inf)
        near: Floats = np.where(np.abs(cuts) < FAR, cuts, 0).astype(self._precision)
        below = np.where(near > cuts, np.nextafter(near, down), near)
        sides = [np.where(cuts > -FAR, below, gap), np.where(cuts < FAR, np.nextafter(below, up), gap)]
        return np.array(sides, dtype=np.float64)
