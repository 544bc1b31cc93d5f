"""A model: the bytes of one file, and what they predict."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.domain.horizon import Horizon
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.files import describe, read_bytes, validated, write_atomically
from sitefit.models.arrays import Floats, Layer, Weights
from sitefit.models.card import Card
from sitefit.models.coding import Coding
from sitefit.models.container import MAX_MODEL_BYTES, pack, unpack
from sitefit.models.manifest import Manifest, Output, Scaling
from sitefit.models.network import Network, layer_weights
from sitefit.models.predictor import Predictor, optional_numbers
from sitefit.models.preprocessing import Preprocessing
from sitefit.models.survival import Survival
from sitefit.models.terms import Term, every_factor
from sitefit.models.validation import Validation
from sitefit.stats.logistic import expit, logit_of_log_hazard


@dataclass(frozen=True, repr=False)
class Model(Predictor):
    """A prediction model: immutable, and equal to any with the same bytes. See `load` and `from_*`.

    Predictions take coded values: a float array of rows × `features` that holds numbers in the feature's
    unit, 0 or 1, or the index of a level, with NaN for missing. A patient's prediction is the same to the
    last bit in any batch.
    """

    # The bytes are kept as read, so that a file has one digest in every release.
    _content: bytes

    @classmethod
    def load(cls, path: Path | str) -> Self:
        try:
            content = read_bytes(path, limit=MAX_MODEL_BYTES)
        except BadInput as error:
            raise BadInput(str(error), code=Code.BAD_MODEL) from None
        return cls.from_bytes(content, source=str(path))

    @classmethod
    def from_bytes(cls, content: bytes, *, source: str = "The model") -> Self:
        """Trusts nothing in `content`: any fault is a BadInput with the code BAD_MODEL."""
        with _refusing(f"{source} cannot be used", "Get a fresh copy, or build it again."):
            return cls._open(bytes(content))

    @classmethod
    def from_parts(cls, fields: Mapping[str, Any], weights: Weights, *, source: str = "The model") -> Self:
        """A new model from a manifest's fields and its weights. Test vectors are added."""
        manifest = validated(Manifest, {**fields, "vectors": ()}, source=source)
        with _refusing(f"{source} cannot be built", "Correct it and try again."):
            vectors = Predictor(manifest, unpack(pack(b"", weights))[1]).new_vectors()
            return cls._open(pack(manifest.model_copy(update={"vectors": vectors}).canonical(), weights))

    @classmethod
    def from_layers(
        cls,
        features: Sequence[Feature],
        layers: Sequence[Layer],
        *,
        name: str,
        outcome: str,
        threshold: float,
        preprocessing: Preprocessing | None = None,
        scaling: Scaling = "published",
        terms: Sequence[Term] = (),
        card: Card | None = None,
        survival: Survival | None = None,
    ) -> Self:
        """An equation (one layer) or a ReLU network. Under local scaling no preprocessing is stored."""
        fields = {
            "name": name,
            "outcome": outcome,
            "kind": "logistic" if len(layers) == 1 else "mlp",
            "features": features,
            "terms": terms,
            "scaling": scaling,
            "threshold": threshold,
            "card": card or Card(),
            "survival": survival,
            "link": "log_hazard" if survival and survival.baseline else "logit",
        }
        if preprocessing and scaling == "published":
            fields |= frozen_fields(preprocessing)
        return cls.from_parts(fields, layer_weights(layers))

    @classmethod
    def _open(cls, content: bytes) -> Self:
        text, weights = unpack(content)
        manifest = Manifest.model_validate_json(text, strict=True)
        model = cls(manifest, MappingProxyType(weights), content)
        if not manifest.vectors:
            raise ValueError("it has no test vectors")
        # Opening a file never runs a graph, so that a coordinator need not. Its first use does.
        if manifest.kind != "onnx" and not model._reproduces_vectors:
            raise ValueError("it does not reproduce its own test vectors")
        return model

    def to_bytes(self) -> bytes:
        return self._content

    def save(self, path: Path | str) -> None:
        write_atomically(path, self._content)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self._content,)

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.manifest.kind}, {self.digest[:12]}>"

    @cached_property
    def digest(self) -> str:
        return digest_of(self._content)

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def outcome(self) -> str:
        return self.manifest.outcome

    @property
    def cautions(self) -> tuple[str, ...]:
        """For whoever runs it, or reads what it gave."""
        card, made = self.manifest.card, self.manifest.validation
        steps = {"trained": card.simulated, "adapted and validated": made and made.simulated}
        return tuple(f"{self.name} was {step} on simulated patients." for step in steps if steps[step])

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.manifest.features

    @property
    def threshold(self) -> float:
        """A patient is positive whose score is at least this."""
        return self.manifest.threshold

    @property
    def output(self) -> Output:
        return self.manifest.output

    @property
    def horizon(self) -> Horizon | None:
        """The time by which its risks apply, if it is a model of time to an event."""
        return self.manifest.survival.longest if self.manifest.survival else None

    @property
    def layers(self) -> list[Layer]:
        """Empty for trees, graphs and columns."""
        return list(self.body.layers) if isinstance(self.body, Network) else []

    @property
    def has_scaler(self) -> bool:
        """Whether it publishes a scaler that a site's own could replace."""
        return bool(self.manifest.scale) and self.can("rescale")

    @property
    def parameters(self) -> int:
        """Weights and biases, or the nodes of trees."""
        return self.body.parameters

    @property
    def cost(self) -> int:
        """Roughly, the arithmetic operations that predicting one row takes."""
        return self.body.cost + 10 * sum(1 for _ in every_factor(self.design.terms))

    def declines(self, method: MethodKey) -> str | None:
        """Why `method` cannot be applied to this model, or None if it can."""
        needs = METHODS[method].needs
        return needs and self.lacks.get(needs)

    def risks(self, values: ArrayLike, preprocessing: Preprocessing | None = None) -> Floats:
        if self.output != "risk":
            raise BadInput(f"Model {self.name} is a {self.output} and gives no risks. Use its scores.")
        return self.scores(values, preprocessing)

    def at_horizon(self, length: float | None) -> Self:
        """The model with one of its horizons alone, given in its own unit. None means as it stands."""
        survival = self.manifest.survival
        if length is None:
            return self
        if survival is None:
            raise BadInput(f"Model {self.name} is not a model of time to an event. Leave the horizon out.")
        if not (chosen := survival.at(length)):
            raise BadInput(
                f"Model {self.name} gives no risk by {Horizon(length, survival.unit)}. "
                f"Choose a horizon of {survival.listed}."
            )
        return self if chosen == survival else self._replaced(None, survival=chosen, card=self._child_card())

    def adapted(
        self,
        *,
        preprocessing: Preprocessing,
        threshold: float,
        method: str,
        layers: Sequence[Layer] | None = None,
        recalibration: tuple[float, float] | None = None,
    ) -> Self:
        """A local-only model with one site's values frozen in.

        `recalibration` is (a, b) for a + b × logit: the logit of the new `layers` if they are given, and of
        this model otherwise. It has one horizon at most, since the site's values were fitted to that alone.
        """
        earlier = self.manifest.recalibration if layers is None else None
        if earlier and recalibration:
            recalibration = (recalibration[0] + recalibration[1] * earlier[0], recalibration[1] * earlier[1])
        survival = self.manifest.survival
        if survival:
            survival = survival.at(survival.horizons[-1]) if layers is None else survival.without_baseline()
        return self._replaced(
            layers,
            survival=survival,
            link=self.manifest.link if layers is None else "logit",
            **frozen_fields(self._settled(preprocessing)),
            scaling="published",
            threshold=threshold,
            recalibration=recalibration or earlier,
            method=method,
            local_only=True,
            card=self._child_card(),
        )

    def with_local_scaling(self) -> "Model":
        """The same weights behind a site's scaler. That leaves 0/1 columns alone, so theirs is absorbed."""
        own, numeric = self.published, self.design.numeric
        scaler = Preprocessing(own.fill, np.where(numeric, own.centre, 0), np.where(numeric, own.scale, 1))
        return self._replaced(
            self._rescaled(scaler), scaling="local", fill=(), centre=(), scale=(), codings={}
        )

    def restandardised(self, preprocessing: Preprocessing) -> list[Layer]:
        """Layers that give this model's logits from inputs standardised by `preprocessing`.

        Fine-tuning starts from these, so that the size of a step does not depend on the features' units.
        The logit of a hazards equation is not linear in its terms, so it gives its tangent at the patient who
        has every `fill`, and is tuned as a logistic model of the event by its horizon.
        """
        layers = self._rescaled(preprocessing)
        if (survival := self.manifest.survival) and survival.baseline:
            [(weight, bias)] = layers
            typical = self.design.inputs([preprocessing.fill], preprocessing) @ weight + bias
            log_hazard = typical[0] + survival.log_baseline_hazard
            logit = logit_of_log_hazard(log_hazard)
            gradient = np.exp(log_hazard) / expit(logit)
            layers = [(gradient * weight, logit + gradient * (bias - typical[0]))]
        intercept, slope = self.manifest.recalibration or (0.0, 1.0)
        layers[-1] = (slope * layers[-1][0], intercept + slope * layers[-1][1])
        return layers

    def _rescaled(self, preprocessing: Preprocessing) -> list[Layer]:
        if reason := self.lacks.get("train"):
            raise BadInput(f"Model {self.name} cannot be fine-tuned. {reason}")
        layers = self.layers
        if self.manifest.scaling == "published":
            (weight, bias), own = layers[0], self.published
            shift = (preprocessing.centre - own.centre) / own.scale
            layers[0] = (weight * (preprocessing.scale / own.scale)[:, None], bias + shift @ weight)
        return layers

    def revised(
        self, *, name: str | None = None, threshold: float | None = None, card: Card | None = None
    ) -> Self:
        """The same predictions under another name, threshold or card."""
        changes = {"name": name, "threshold": threshold, "card": card}
        return self._replaced(None, **{key: value for key, value in changes.items() if value is not None})

    def with_codings(self, codings: Mapping[str, Coding]) -> Self:
        """The same predictions, from columns that are read as `codings` say."""
        return self._annotated(codings=dict(codings))

    def with_validation(self, validation: Validation, *, name: str) -> Self:
        return self._annotated(validation=validation, name=name)

    def without_codings(self) -> Self:
        """The model as it may go to another site: with none of this one's coding, or its validation."""
        return self._annotated(codings={}, validation=None)

    def _annotated(self, **changes: Any) -> Self:
        if all(getattr(self.manifest, name) == value for name, value in changes.items()):
            return self
        # The test vectors stand, so nothing is run: a coordinator does this to what it is sent.
        return self.from_bytes(pack(self.manifest.model_copy(update=changes).canonical(), self.weights))

    def _child_card(self) -> Card:
        card = self.manifest.card
        return card.model_copy(update={"lineage": (*card.lineage[-999:], self.digest)})

    def _replaced(self, layers: Sequence[Layer] | None, **changes: Any) -> Self:
        fields = {name: getattr(self.manifest, name) for name in Manifest.model_fields}
        if changes.keys() - {"name", "card"}:
            fields["validation"] = None  # it was of other risks or decisions
        return self.from_parts(fields | changes, self.weights if layers is None else layer_weights(layers))


def frozen_fields(preprocessing: Preprocessing) -> dict[str, Any]:
    """The manifest's fields that hold `preprocessing`."""
    scaled = preprocessing.centre.any() or (preprocessing.scale != 1).any()
    return {
        "fill": () if np.isnan(preprocessing.fill).all() else optional_numbers(preprocessing.fill),
        "centre": preprocessing.centre.tolist() if scaled else (),
        "scale": preprocessing.scale.tolist() if scaled else (),
    }


@contextmanager
def _refusing(what: str, fix: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        fault = "".join(filter(str.isprintable, describe(error.errors()[0])[:300]))
        message = f"{what}: its manifest is faulty, or from a newer sitefit: {fault}"
        raise BadInput(message, code=Code.BAD_MODEL) from None
    except ValueError as error:
        raise BadInput(f"{what}: {str(error).rstrip('.')}. {fix}", code=Code.BAD_MODEL) from None
