"""Everything about a model except its weights."""

from functools import cached_property
from itertools import pairwise, zip_longest
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sitefit.domain.feature import MAX_FEATURES, Feature, match_key
from sitefit.domain.schema import Closed, Label, Name
from sitefit.models.card import Card
from sitefit.models.coding import Coding
from sitefit.models.survival import Survival
from sitefit.models.terms import MAX_TERMS, NO_LEVEL, Term, plain_terms
from sitefit.models.validation import Validation

Kind = Literal["logistic", "mlp", "trees", "onnx", "column"]
Scaling = Literal["local", "published"]
Output = Literal["risk", "score", "test"]
Link = Literal["logit", "log_hazard", "risk", "score", "test"]


class RiskTable(Closed):
    """A total of points has the risk of the last row that it reaches, or of the first if it reaches none."""

    points: Annotated[tuple[float, ...], Field(min_length=2, max_length=1000)]
    risks: tuple[Annotated[float, Field(ge=0, le=1)], ...]
    interpolate: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if len(self.points) != len(self.risks):
            raise ValueError(f"there are {len(self.points)} points and {len(self.risks)} risks: pair them.")
        if any(low >= high for low, high in pairwise(self.points)):
            raise ValueError("points must rise: list each once, lowest first.")
        return self


class CheckVector(Closed):
    """A made-up patient in coded values, and the logit that the model gave it when the file was written."""

    values: tuple[float | None, ...]
    logit: float


class Manifest(Closed):
    """A model's header. `link` says what its body gives, before any risk table or recalibration.

    `fill` has an entry for each feature, None where the site's own median or mode is to be used. `centre` and
    `scale` have one for each term. Each is empty if the model has none, as `terms` is for the plain design.

    `codings` say, by feature, how the site that saved the model read its columns, and `validation` how it
    did there. They stay at that site.
    """

    name: Name
    outcome: Label
    kind: Kind
    features: Annotated[tuple[Feature, ...], Field(min_length=1, max_length=MAX_FEATURES)]
    terms: Annotated[tuple[Term, ...], Field(max_length=MAX_TERMS)] = ()
    scaling: Scaling = "published"
    fill: tuple[float | None, ...] = ()
    centre: tuple[float, ...] = ()
    scale: tuple[Annotated[float, Field(gt=0)], ...] = ()
    routes_missing: bool = False
    float32_splits: bool = False
    link: Link = "logit"
    risk_table: RiskTable | None = None
    survival: Survival | None = None
    recalibration: tuple[float, Annotated[float, Field(gt=0)]] | None = None
    threshold: float
    card: Card = Card()
    local_only: bool = False
    method: Name | None = None
    codings: dict[Label, Coding] = Field(default={})
    validation: Validation | None = None
    vectors: Annotated[tuple[CheckVector, ...], Field(max_length=64)] = ()

    @cached_property
    def design(self) -> tuple[Term, ...]:
        return self.terms or plain_terms(self.features)

    @cached_property
    def own_gap_rules(self) -> frozenset[str]:
        """The features whose gaps the model takes as such, by a split, a term or a row of zeros."""
        marked = {factor.feature for term in self.terms for factor in term if factor.is_missing}
        return frozenset(marked).union(
            feature.name
            for feature, fill in zip_longest(self.features, self.fill)
            if (self.routes_missing if fill is None else feature.levels and fill == NO_LEVEL)
        )

    @property
    def output(self) -> Output:
        """What the threshold is compared with: a risk, a number of points, or a test's 0 or 1."""
        if self.link == "logit" or self.link == "log_hazard" or self.risk_table or self.recalibration:
            return "risk"
        return self.link

    @property
    def risk_is_expit(self) -> bool:
        """Whether the last step of a prediction is from log odds to a risk."""
        return self.link in ("logit", "log_hazard") or bool(self.recalibration)

    @model_validator(mode="after")
    def _features_are_distinct(self) -> Self:
        seen = {match_key(self.outcome): self.outcome}
        for feature in self.features:
            if (key := match_key(feature.name)) in seen:
                raise ValueError(f'"{feature.name}" and "{seen[key]}" would match one column: rename one.')
            seen[key] = feature.name
        if self.codings.keys() - {feature.name for feature in self.features}:
            raise ValueError("there is a coding for something that is no feature.")
        return self

    @model_validator(mode="after")
    def _validation_fits(self) -> Self:
        if self.validation and not self.local_only:
            raise ValueError("only a local-only model holds a site's validation.")
        if self.validation and self.validation.mix.inputs.keys() != {each.name for each in self.features}:
            raise ValueError("its validation needs a distribution for each feature.")
        return self

    @model_validator(mode="after")
    def _terms_are_defined(self) -> Self:
        if not self.terms and sum(each.columns for each in self.features) > MAX_TERMS:
            raise ValueError(f"the model has more than the limit of {MAX_TERMS} terms: use fewer levels.")
        features = {feature.name: feature for feature in self.features}
        for factor in (factor for term in self.terms for factor in term):
            factor.check(features)
        return self

    @model_validator(mode="after")
    def _preprocessing_fits(self) -> Self:
        if len(self.centre) != len(self.scale) or len(self.scale) not in (0, len(self.design)):
            raise ValueError("centre and scale need one entry for each term.")
        if self.scaling == "local" and (self.scale or self.kind not in ("logistic", "mlp")):
            raise ValueError("local scaling is for logistic models and networks with no scaler of their own.")
        rows = [vector.values for vector in self.vectors] + ([self.fill] if self.fill else [])
        if any(len(row) != len(self.features) for row in rows):
            raise ValueError("fill and each test vector need one entry for each feature.")
        for feature, fill in zip(self.features, self.fill, strict=False):
            if feature.levels and fill is not None and fill not in range(NO_LEVEL, len(feature.levels)):
                raise ValueError(f'the fill of "{feature.name}" is not one of its levels.')
        return self

    @model_validator(mode="after")
    def _output_fits(self) -> Self:
        links = {
            "logistic": ("logit", "log_hazard", "score"),
            "mlp": ("logit",),
            "trees": ("logit", "risk"),
            "onnx": ("risk",),
            "column": ("risk", "score", "test"),
        }
        if self.link not in links[self.kind] or (self.risk_table and self.link != "score"):
            raise ValueError(f"a {self.kind} model cannot give this output.")
        if (self.link == "log_hazard") != bool(self.survival and self.survival.baseline):
            raise ValueError(
                "a baseline survival goes with an equation for the log hazard, and with no other."
            )
        if self.kind == "column" and (len(self.features), len(self.design), self.scale) != (1, 1, ()):
            raise ValueError("a column model has one feature, one term and no scaler.")
        if self.kind != "trees" and (self.routes_missing or self.float32_splits):
            raise ValueError("only trees route missing values or compare in float32.")
        if self.output != "score" and not 0 <= self.threshold <= 1:
            raise ValueError(f"the threshold is {self.threshold:g}: give it from 0 to 1, so 10% is 0.1.")
        return self
