"""Inference: coded values → design → layers, trees, graph or column → link → recalibration."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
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


@dataclass(frozen=True, eq=False)
class Predictor:
    """Predicts from coded values. Raises ValueError unless the weights are what the manifest describes."""

    manifest: Manifest = field(compare=False)
    weights: Weights = field(compare=False)
    body: "Network | Trees | Graph | ColumnBody" = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "body", _body(self.manifest, self.weights))

    @cached_property
    def design(self) -> Design:
        return Design(self.manifest.features, self.manifest.design, keep_missing=self.manifest.routes_missing)

    @cached_property
    def published(self) -> Preprocessing:
        """The manifest's own values: NaN where it has no fill, and 0 and 1 where it has no scaler."""
        return Preprocessing(
            np.array(self.manifest.fill or [None] * len(self.manifest.features), dtype=np.float64),
            np.array(self.manifest.centre or np.zeros(self.design.width)),
            np.array(self.manifest.scale or np.ones(self.design.width)),
        )

    @cached_property
    def lacks(self) -> dict[Ability, str]:
        return _OUTPUT_LACKS.get(self.manifest.link, {}) | self.body.lacks

    def can(self, ability: Ability) -> bool:
        return ability not in self.lacks

    def inputs(self, values: ArrayLike, preprocessing: Preprocessing | None = None) -> Floats:
        """The imputed, standardised design that the weights meet: rows × terms."""
        return self.design.inputs(values, self._settled(preprocessing))

    def logits(self, values: ArrayLike, preprocessing: Preprocessing | None = None) -> Floats:
        """What a recalibration acts on: log odds, or the score itself if the model gives no risk."""
        self.try_out()
        return self._each(self._logit, values, self._settled(preprocessing))

    def scores(self, values: ArrayLike, preprocessing: Preprocessing | None = None) -> Floats:
        """What the threshold is compared with: a risk, points, or 0 and 1, as `output` says."""
        self.try_out()
        return self._each(self._score, values, self._settled(preprocessing))

    def new_vectors(self) -> tuple[CheckVector, ...]:
        values = synthetic_values(self.design.features, VECTORS)
        if self.manifest.routes_missing:
            values[-1] = np.nan
        # Rounded, so that a last bit of some machine's logarithm does not change the digest.
        return tuple(
            CheckVector(values=optional_numbers(row), logit=float(f"{logit:.9g}"))
            for row, logit in zip(values, self._each(self._logit, values, self.published), strict=True)
        )

    def try_out(self) -> None:
        """Raise BadInput now, rather than at its first prediction, if its graph cannot run here."""
        if not self._reproduces_vectors:
            raise BadInput(
                f"Model {self.manifest.name} does not reproduce its own test vectors. Import it again.",
                code=Code.BAD_MODEL,
            )

    @cached_property
    def _reproduces_vectors(self) -> bool:
        vectors = self.manifest.vectors
        found = self._each(self._logit, np.array([each.values for each in vectors], float), self.published)
        written = np.array([each.logit for each in vectors])
        if self.manifest.kind == "onnx":
            return np.allclose(expit(found), expit(written), rtol=0, atol=GRAPH_TOLERANCE)
        return np.allclose(found, written, rtol=1e-7, atol=1e-7)

    def _settled(self, preprocessing: Preprocessing | None) -> Preprocessing:
        if preprocessing is None and self.manifest.scaling == "local":
            raise BadInput(
                f"Model {self.manifest.name} is standardised at each site, so it cannot predict until it has "
                "your site's means and deviations. Adapt it first with "
                "`sitefit evaluate MODEL FILE --save ADAPTED_MODEL`, and use that."
            )
        if preprocessing is None or self.manifest.routes_missing:
            return self.published
        if not self.can("rescale"):
            return Preprocessing(preprocessing.fill, self.published.centre, self.published.scale)
        return preprocessing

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
                f"Model {self.manifest.name} overflows on some values. Check their units, and give its "
                "features `possible` limits.",
                code=Code.UNCLEAR_VALUES,
            ) from None
        return results

    def _score(self, raw: Floats) -> Floats:
        if self.manifest.risk_is_expit:
            return expit(self._logit(raw))
        return self._looked_up(raw)

    def _logit(self, raw: Floats) -> Floats:
        if self.manifest.link == "risk" or self.manifest.risk_table:
            raw = logit_of(self._looked_up(raw))
        elif (survival := self.manifest.survival) and survival.baseline:
            raw = logit_of_log_hazard(raw + survival.log_baseline_hazard)
        if self.manifest.recalibration:
            intercept, slope = self.manifest.recalibration
            return intercept + slope * raw
        return raw

    def _looked_up(self, raw: Floats) -> Floats:
        if self.manifest.risk_table:
            return _table_risks(self.manifest.risk_table, raw)
        if self.manifest.link == "score" and self.manifest.kind == "logistic":
            return settled(raw)
        if self.manifest.link != "risk":
            return raw
        # A forest's leaves can add up to a rounding error more than 1.
        if raw.min() < 0 or raw.max() > 1 + 1e-9:
            raise BadInput(
                f"Model {self.manifest.name} meets a risk outside 0 to 1. Check whether it is a percentage.",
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
        from sitefit.models.graph.body import graph_of

        return graph_of(weights, len(manifest.design))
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
