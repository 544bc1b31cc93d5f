"""Fully connected ReLU networks. A logistic model is a network of one layer."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from sitefit.domain.method import Ability
from sitefit.models.arrays import Floats, Layer, Weights

MAX_LAYERS = 8
MAX_WIDTH = 2048
MAX_PARAMETERS = 2_000_000

# A block's hidden units stay in the processor's cache, unless its rows would then be too few to repay a call.
_HIDDEN_CELLS = 1 << 17
_FEWEST_ROWS = 256


class Network:
    """A chain of layers from `inputs` columns to one number. Other `weights` raise ValueError."""

    lacks: ClassVar[dict[Ability, str]] = {}

    def __init__(self, weights: Weights, inputs: int) -> None:
        names = [(f"layer.{index}.weight", f"layer.{index}.bias") for index in range(len(weights) // 2)]
        if not names or set(weights) != {name for pair in names for name in pair}:
            raise ValueError("it has unknown or incomplete layers")
        self.layers: list[Layer] = [(weights[weight], weights[bias]) for weight, bias in names]
        for weight, bias in self.layers:
            if weight.dtype != np.float64 or bias.dtype != np.float64:
                raise ValueError("its weights are not float64")
            if bias.ndim != 1 or weight.shape != (inputs, bias.size) or not bias.size:
                raise ValueError("the shapes of its layers do not fit its features or each other")
            inputs = bias.size
        if inputs != 1:
            raise ValueError("its last layer does not give one number")
        self.parameters = self.cost = sum(weight.size + bias.size for weight, bias in self.layers)
        widest = max(bias.size for _, bias in self.layers)
        if len(names) > MAX_LAYERS or widest > MAX_WIDTH or self.parameters > MAX_PARAMETERS:
            raise ValueError(
                f"it is past the limits of {MAX_LAYERS} layers, {MAX_WIDTH:,} units in a layer "
                f"and {MAX_PARAMETERS:,} parameters"
            )
        self._rows_at_once = max(_HIDDEN_CELLS // widest, _FEWEST_ROWS)

    def __call__(self, block: Floats) -> Floats:
        starts = range(0, block.shape[1], self._rows_at_once)
        return np.concatenate([self._forward(block[:, at : at + self._rows_at_once]) for at in starts])

    def _forward(self, block: Floats) -> Floats:
        for weight, bias in self.layers[:-1]:
            block = _affine(block, weight, bias)
            np.maximum(block, 0, out=block)
        return _affine(block, *self.layers[-1])[0]


def layer_weights(layers: Sequence[Layer]) -> Weights:
    return {
        f"layer.{index}.{part}": np.array(values, dtype=np.float64, order="C")
        for index, layer in enumerate(layers)
        for part, values in zip(("weight", "bias"), layer, strict=True)
    }


def _affine(block: Floats, weight: Floats, bias: Floats) -> Floats:
    # Not a matrix product: BLAS orders its sums by the size of the batch, and a last-bit difference flips
    # the decision for a patient whose risk is the threshold. Here each patient's sum has one fixed order.
    if block.shape[1] == 1:
        # A running sum keeps that order, and spares one patient a call for each input.
        terms = weight * block
        terms[0] += bias
        return np.add.accumulate(terms)[-1][:, None]
    totals = np.repeat(bias[:, None], block.shape[1], axis=1)
    products = np.empty_like(totals)
    with np.errstate():  # which restores the buffer's size
        # NumPy copies rows that are shorter than its buffer, which costs as much as the arithmetic.
        np.setbufsize(_FEWEST_ROWS)
        for column, weights in zip(block, weight, strict=True):
            totals += np.multiply(weights[:, None], column, out=products)
    return totals
