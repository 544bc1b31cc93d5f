"""A network to be trained: ReLU layers, then one logit. Describing one needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sitefit.domain.outcome import Outcome
from sitefit.models.arrays import Floats, Layer
from sitefit.stats.logistic import log_losses, smoothed_log_odds
from sitefit_agent.learning.on_demand import Matrix, joined, parts
from sitefit_agent.learning.splits import derive


@dataclass(frozen=True, eq=False)
class Examples:
    """Standardised inputs (rows × columns) and outcomes. `offset` is added to the logit in the loss only."""

    inputs: Matrix
    outcome: Outcome
    offset: Floats | float = 0.0


@dataclass(frozen=True)
class Settings:
    """Adam on the weighted log loss of shuffled batches. The first `frozen_layers` layers do not change."""

    learning_rate: float
    epochs: int
    batch_size: int = 128
    dropout: float = 0.0
    frozen_layers: int = 0
    patience: int = 5


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """One network to train, starting from `layers`. Jobs may share their `Examples`.

    With `stopping` rows, training ends after `patience` epochs that fail to lower their log loss, and
    keeps the best weights seen, which may be the first.
    """

    layers: Sequence[Layer]
    training: Examples
    settings: Settings
    seed: int
    stopping: Examples | None = None


@dataclass(frozen=True, eq=False)
class Trained:
    """The weights after `epochs` epochs, and their `loss` on the stopping rows, or 0 if there are none.

    A network that `diverged` has the weights that it had before.
    """

    layers: list[Layer]
    epochs: int
    loss: float
    diverged: bool = False


def fresh_job(
    hidden: Sequence[int],
    training: Examples,
    settings: Settings,
    *,
    seed: int,
    stopping: Examples | None = None,
) -> TrainingJob:
    """A job that starts from random weights, drawn as torch's are, with risks near the share of events."""
    generator = np.random.default_rng(derive(seed, "weights"))
    layers = []
    for inputs, outputs in pairwise([training.inputs.shape[1], *hidden, 1]):
        block = generator.uniform(-1, 1, (inputs + 1, outputs)) / np.sqrt(inputs)
        layers.append((block[:-1], block[-1]))
    layers[-1][1][:] = smoothed_log_odds(training.outcome) - np.mean(training.offset)
    return TrainingJob(layers, training, settings, seed, stopping)


def parameter_count(widths: Sequence[int]) -> int:
    """Weights and biases of a network with these (inputs, hidden, ...) widths."""
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise([*widths, 1]))


def logits(layers: Sequence[Layer], inputs: Matrix) -> Floats:
    return joined([_forward(layers, part) for _, part in parts(inputs)])


def _forward(layers: Sequence[Layer], inputs: Floats) -> Floats:
    for weights, bias in layers[:-1]:
        inputs = inputs @ weights
        inputs += bias
        np.maximum(inputs, 0, out=inputs)
    weights, bias = layers[-1]
    return inputs @ weights[:, 0] + bias[0]


def log_loss(layers: Sequence[Layer], examples: Examples) -> float:
    scores = logits(layers, examples.inputs).astype(np.float64) + examples.offset
    return examples.outcome.mean(log_losses(examples.outcome.event, scores))
