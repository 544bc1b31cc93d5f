"""Inference: coded values → design → layers, trees, graph or column → link → recalibration."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from sitefit.domain.codes import Code
from sitefit.domain.method import Ability
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats, Weights
from sitefit.models.design import Design, settled
from sitefit.models.manifest import CheckVector, Link, Manifest, RiskTable
from sitefit.models.network import Network
from sitefit.models.preprocessing import Preprocessing
from sitefit.models.synthetic import synthetic_values
from sitefit.models.trees import Trees
from sitefit.stats.logistic import expit, logit_of, logit_of_log_hazard

if TYPE_CHECKING:
    from sitefit.models.graph.body import Graph

VECTORS = 8
# A graph's float32 arithmetic differs between processors and runtimes, by far less than this in a risk.
GRAPH_TOLERANCE = 1e-5

# What a model's output rules out, whatever its body can do.
_OUTPUT_LACKS: dict[Link, dict[Ability, str]] = {
    "score": dict.fromkeys(
        ("train", "rescale"), "Points are fixed by the score's definition, so they are not tuned."
    ),
    "test": {"calibrate": "A yes/no test gives no risk or score to recalibrate."},
}


class ColumnBody:
    """The body of a column model, whose prediction is the one column of the design."""

    parameters = cost = 0
    lacks: ClassVar[dict[Ability, str]] = dict.fromkeys(
        ("train", "refit", "rescale"), "A column has no weights to train."
    )

    def __call__(self, block: Floats) -> Floats:
        return block[0]


class Predictor:
    """Predicts from coded values. Raises ValueError unless the weights are what the manifest describes."""

    def __init__(self, manifest: Manifest, weights: Weights) -> None:
        self._manifest = manifest
        self.design = Design(manifest.features, manifest.design, keep_missing=manifest.routes_missing)
        self.body = _body(manifest, weights)
        self._untried = False
        self.lacks = _OUTPUT_LACKS.get(manifest.link, {}) | self.body.lacks
        self.published = Preprocessing(
            np.array(manifest.fill or [None] * len(manifest.features), dtype=np.float64),
            np.array(manifest.centre or np.zeros(self.design.width)),
            np.array(manifest.scale or np.ones(self.design.width)),
        )

    def logits(self, values: ArrayLike, preprocessing: Preprocessing) -> Floats:
        self.try_out()
        return self._each(self._logit, values, preprocessing)

    def scores(self, values: ArrayLike, preprocessing: Preprocessing) -> Floats:
        self.try_out()
        return self._each(self._score, values, preprocessing)

    def vectors(self) -> tuple[CheckVector, ...]:
        values = synthetic_values(self.design.features, VECTORS)
        if self._manifest.routes_missing:
            values[-1] = np.nan
        # Rounded, so that a last bit of some machine's logarithm does not change the digest.
        return tuple(
            CheckVector(values=optional_numbers(row), logit=float(f"{logit:.9g}"))
            for row, logit in zip(values, self.logits(values, self.published), strict=True)
        )

    def check_vectors(self) -> None:
        if not self._manifest.vectors:
            raise ValueError("it has no test vectors")
        # Opening a file never runs a graph, so that a coordinator need not. Its first use does.
        self._untried = self._manifest.kind == "onnx"
        if not self._untried and not np.allclose(*self._vector_logits(), rtol=1e-7, atol=1e-7):
            raise ValueError("it does not reproduce its own test vectors")

    def try_out(self) -> None:
        if not self._untried:
            return
        found, written = map(expit, self._vector_logits())
        if not np.allclose(found, written, rtol=0, atol=GRAPH_TOLERANCE):
            raise BadInput(
                f"Model {self._manifest.name} does not reproduce its own test vectors. Import it again.",
                code=Code.BAD_MODEL,
            )
        self._untried = False

    def _vector_logits(self) -> tuple[Floats, Floats]:
        """As they are here, and as they were written."""
        vectors = self._manifest.vectors
        values = np.array([vector.values for vector in vectors], np.float64)
        return self._each(self._logit, values, self.published), np.array([each.logit for each in vectors])

    def _each(
        self, finish: Callable[[Floats], Floats], values: ArrayLike, preprocessing: Preprocessing
    ) -> Floats:
        values = self.design.coded(values)
        results = np.empty(len(values))
        try:
            with np.errstate(all="raise", under="ignore"):
                for rows, block in self.design.blocks(values, preprocessing):
                    results[rows] = finish(self.body(block))
        except FloatingPointError:
            raise BadInput(
                f"Model {self._manifest.name} overflows on some values. Check their units, and give its "
                "features `possible` limits.",
                code=Code.UNCLEAR_VALUES,
            ) from None
        return results

    def _score(self, raw: Floats) -> Floats:
        if self._manifest.risk_is_expit:
            return expit(self._logit(raw))
        return self._looked_up(raw)

    def _logit(self, raw: Floats) -> Floats:
        if self._manifest.link == "risk" or self._manifest.risk_table:
            raw = logit_of(self._looked_up(raw))
        elif (survival := self._manifest.survival) and survival.baseline:
            raw = logit_of_log_hazard(raw + survival.log_baseline_hazard)
        if self._manifest.recalibration:
            intercept, slope = self._manifest.recalibration
            return intercept + slope * raw
        return raw

    def _looked_up(self, raw: Floats) -> Floats:
        if self._manifest.risk_table:
            return _table_risks(self._manifest.risk_table, raw)
        if self._manifest.link == "score" and self._manifest.kind == "logistic":
            return settled(raw)
        if self._manifest.link != "risk":
            return raw
        # A forest's leaves can add up to a rounding error more than 1.
        if raw.min() < 0 or raw.max() > 1 + 1e-9:
            raise BadInput(
                f"Model {self._manifest.name} meets a risk outside 0 to 1. Check whether it is a percentage.",
                code=Code.UNIT_MISMATCH,
            )
        return np.minimum(raw, 1)


def optional_numbers(values: Floats) -> tuple[float | None, ...]:
    """JSON has no NaN, so a manifest writes a missing value as null."""
    return tuple(None if np.isnan(value) else float(value) for value in values)


def _table_risks(table: RiskTable, points: Floats) -> Floats:
    if table.interpolate:
        return np.interp(points, table.points, table.risks)
    return np.take(table.risks, np.searchsorted(table.points[1:], settled(points), side="right"))


def _body(manifest: Manifest, weights: Weights) -> "Network | Trees | Graph | ColumnBody":
    if manifest.kind == "onnx":
        from sitefit.models.graph.body import Graph

        return Graph(weights, len(manifest.design))
    if manifest.kind == "trees":
        return Trees(weights, len(manifest.design), float32=manifest.float32_splits)
    if manifest.kind == "column":
        if weights:
            raise ValueError("it is a column, yet has weights")
        return ColumnBody()
    network = Network(weights, len(manifest.design))
    if (len(network.layers) == 1) != (manifest.kind == "logistic"):
        raise ValueError(f"its number of layers does not fit its kind, {manifest.kind}")
    return network
