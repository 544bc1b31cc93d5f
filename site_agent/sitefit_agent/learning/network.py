"""A network to be trained: ReLU layers, then one logit. Describing one needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sitefit.models.arrays import Floats, Layer


@dataclass(frozen=True, eq=False)
class Examples:
    """Standardised inputs (rows × columns) and outcomes. `offset` is added to the logit in the loss only."""

    inputs: Floats
    outcome: NDArray[np.bool_]
    offset: Floats | None = None


@dataclass(frozen=True)
class Settings:
    """Adam on the mean log loss of shuffled batches. The first `frozen_layers` layers keep their weights."""

    learning_rate: float
    epochs: int
    batch_size: int = 128
    dropout: float = 0.0
    frozen_layers: int = 0
    patience: int = 5


@dataclass(frozen=True, eq=False)
class Job:
    """Train from `layers`. Jobs may share their `Examples`.

    With `stopping` rows, training ends after `patience` epochs that fail to lower their log loss, and keeps the
    best weights seen, which may be the first.
    """

    layers: Sequence[Layer]
    training: Examples
    settings: Settings
    seed: int
    stopping: Examples | None = None


@dataclass(frozen=True, eq=False)
class Trained:
    """The weights after `epochs` epochs. A network that `diverged` has its last finite ones."""

    layers: list[Layer]
    epochs: int
    diverged: bool = False


def fresh_layers(widths: Sequence[int], *, prevalence: float, seed: int) -> list[Layer]:
    """Random weights for (inputs, hidden, ...), drawn as torch's are, that start near the mean risk."""
    generator = np.random.default_rng(seed)
    layers = [
        (
            generator.uniform(-1, 1, shape) / shape[0] ** 0.5,
            generator.uniform(-1, 1, shape[1]) / shape[0] ** 0.5,
        )
        for shape in pairwise([*widths, 1])
    ]
    return [*layers[:-1], (layers[-1][0], np.log([prevalence / (1 - prevalence)]))]


def parameter_count(widths: Sequence[int]) -> int:
    """Weights and biases of a network with these (inputs, hidden, ...) widths."""
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise([*widths, 1]))


def logits(layers: Sequence[Layer], inputs: Floats) -> Floats:
    for weights, bias in layers[:-1]:
        inputs = inputs @ weights
        inputs += bias
        np.maximum(inputs, 0, out=inputs)
    weights, bias = layers[-1]
    return inputs @ weights[:, 0] + bias[0]


def log_loss(layers: Sequence[Layer], examples: Examples) -> float:
    scores = logits(layers, examples.inputs) + (0 if examples.offset is None else examples.offset)
    return float(np.logaddexp(0, np.where(examples.outcome, -scores, scores)).mean())
