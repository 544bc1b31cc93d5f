"""What there is to say of a model: the data behind its card and `model show --json`."""

from dataclasses import dataclass
from itertools import zip_longest

from sitefit.domain.feature import Feature
from sitefit.domain.method import METHODS
from sitefit.domain.schema import copied
from sitefit.models.card import Card
from sitefit.models.coding import Coding
from sitefit.models.manifest import Kind, Link, Manifest, Output, RiskTable, Scaling
from sitefit.models.model import Model
from sitefit.models.survival import Survival
from sitefit.models.terms import every_factor
from sitefit.models.validation import Validation


@dataclass(frozen=True)
class Description:
    """`coefficients` are those of a logistic model: in the features' own units, unless scaling is local."""

    name: str
    digest: str
    kind: Kind
    outcome: str
    link: Link
    output: Output
    threshold: float
    scaling: Scaling
    parameters: int
    local_only: bool
    method: str | None
    recalibration: tuple[float, float] | None
    declines: dict[str, str]
    card: Card
    features: tuple[Feature, ...]
    if_missing: dict[str, str]
    coefficients: list[tuple[str, float]]
    derived: dict[str, str]
    risk_table: RiskTable | None
    codings: dict[str, Coding]
    survival: Survival | None = None
    validation: Validation | None = None


def describe(model: Model) -> Description:
    manifest = model.manifest
    return copied(
        Description,
        manifest,
        model,
        declines={method: reason for method in METHODS if (reason := model.declines(method))},
        if_missing={
            feature.name: _if_missing(feature, fill, manifest)
            for feature, fill in zip_longest(model.features, manifest.fill)
        },
        coefficients=_coefficients(model) if manifest.kind == "logistic" else [],
        derived={
            each.feature: each.derived.definition for each in every_factor(manifest.terms) if each.derived
        },
    )


def _if_missing(feature: Feature, fill: float | None, manifest: Manifest) -> str:
    if feature.name in manifest.own_gap_rules:
        return "routed by the trees" if manifest.routes_missing else "the model's own rule"
    if fill is not None:
        return feature.levels[int(fill)] if feature.levels else f"{fill:.6g}"
    return "the site's median" if feature.kind == "numeric" else "the site's mode"


def _coefficients(model: Model) -> list[tuple[str, float]]:
    [(weight, bias)] = model.layers
    slopes = weight[:, 0] / model.published.scale
    intercept = float(bias[0] - slopes @ model.published.centre)
    return [("intercept", intercept), *zip(model.design.labels, slopes.tolist(), strict=True)]
