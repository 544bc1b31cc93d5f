"""Networks of one shape, held as batched tensors, so that one call to torch serves them all.

Gradients are written out by hand. At these sizes autograd and the `torch.optim.Adam` class cost several
times the arithmetic, and the class takes over a second to load. So Adam's step is written out too.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sitefit.models.arrays import Layer
from sitefit_agent.learning.network import TrainingJob

# Adam's usual settings (Kingma and Ba, ICLR 2015), which are also torch's.
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class Stack:
    """Every weight lies in one flat tensor, layer by layer, so that Adam moves them all at once.

    A layer is networks × (inputs + 1) × outputs, with the bias last. Later ones are also seen as (Wᵀ, bᵀ).
    """

    def __init__(self, jobs: Sequence[TrainingJob], *, kept_share: float) -> None:
        self._shapes = [(len(weights) + 1, len(bias)) for weights, bias in jobs[0].layers]
        self._batch_size = jobs[0].settings.batch_size
        self._boost = 1 / kept_share
        self._boosts = torch.full((1,), self._boost)
        blocks = [
            (network, depth, np.vstack(job.layers[depth]).ravel())
            for depth in range(len(self._shapes))
            for network, job in enumerate(jobs)
        ]
        sizes = [block.size for _, _, block in blocks]
        rates = [
            jobs[network].settings.learning_rate * (depth >= jobs[network].settings.frozen_layers)
            for network, depth, _ in blocks
        ]
        self._owner = np.repeat([network for network, _, _ in blocks], sizes)
        state = np.zeros((4, len(self._owner)), dtype=np.float32)
        state[0], state[1] = np.concatenate([block for _, _, block in blocks]), np.repeat(rates, sizes)
        self._steps = 0
        self._lay_out(state, len(jobs))

    def _lay_out(self, state: NDArray[np.float32], count: int) -> None:
        self._state = state
        self._flat, self._rates, self._momentum, self._variance = torch.from_numpy(state)
        self._gradient, self._move = torch.zeros(2, len(self._flat))
        self._ones = torch.ones(len(self._flat))
        self._layers = self._by_layer(self._flat, count)
        self._gradients = self._by_layer(self._gradient, count)
        self._later, self._later_gradients = (
            [(block[:, :-1].mT, block[:, -1:].mT) for block in blocks[1:]]
            for blocks in (self._layers, self._gradients)
        )
        self._outputs = [torch.empty(count, self._batch_size, width) for _, width in self._shapes]
        self._errors = [torch.empty_like(output) for output in self._outputs[:-1]]
        # Made once, since a view costs as much as a small product. The last output becomes its own error.
        self._outputs_t = [output.mT for output in self._outputs]
        self._errors_t = [error.mT for error in (*self._errors, self._outputs[-1])]

    def _by_layer(self, flat: Tensor, count: int) -> list[Tensor]:
        parts = torch.split(flat, [count * rows * columns for rows, columns in self._shapes])
        return [part.view(count, *shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def keep(self, networks: NDArray[np.bool_]) -> None:
        """Drop the other networks, which have finished."""
        kept = networks[self._owner]
        self._owner = (np.cumsum(networks) - 1)[self._owner[kept]]
        self._lay_out(np.ascontiguousarray(self._state[:, kept]), int(networks.sum()))

    def layers(self, network: int) -> list[Layer]:
        blocks = [layer.numpy()[network].astype(np.float64) for layer in self._layers]
        return [(block[:-1], block[-1]) for block in blocks]

    def step(
        self, inputs: Tensor, outcome: Tensor, offset: Tensor, share: Tensor, kept: Sequence[Tensor]
    ) -> None:
        """One Adam step. Tensors are networks × batch × columns, and `inputs` ends in a column of ones.

        `share` is each row's part in its batch's mean. `kept` has each hidden layer's dropout mask, if any.
        """
        logit = self._forward(inputs, kept)
        self._backward(inputs, logit.add_(offset).sigmoid_().sub_(outcome).mul_(share))
        self._adam()

    def _forward(self, inputs: Tensor, kept: Sequence[Tensor]) -> Tensor:
        output = torch.bmm(inputs, self._layers[0], out=self._outputs[0])
        for depth, (weights, bias) in enumerate(self._later):
            hidden, output = output.relu_(), self._outputs[depth + 1]
            if kept:
                hidden.mul_(self._errors[depth].copy_(kept[depth]))
            # Transposed, because BLAS is several times faster to give one row than one column.
            torch.baddbmm(
                bias, weights, self._outputs_t[depth], alpha=self._boost, out=self._outputs_t[depth + 1]
            )
        return output

    def _backward(self, inputs: Tensor, error: Tensor) -> None:
        for depth in reversed(range(len(self._later))):
            hidden, weights = self._outputs[depth], self._later[depth][0]
            weights_gradient, bias_gradient = self._later_gradients[depth]
            error_t = self._errors_t[depth + 1]
            torch.sum(error_t, 2, keepdim=True, out=bias_gradient)
            if self._boost != 1:
                error.mul_(self._boosts)
            weights_gradient.copy_(torch.bmm(error_t, hidden))
            product = torch.mul if error.shape[2] == 1 else torch.bmm
            error = product(error, weights, out=self._errors[depth])
            # A ReLU's slope is the sign of its output, which this step does not read again.
            error.mul_(hidden.sign_())
        torch.bmm(inputs.mT, error, out=self._gradients[0])

    def _adam(self) -> None:
        self._steps += 1
        gradient, move = self._gradient, self._move
        # Both corrections for starting from zero are folded into the step's size and into epsilon.
        root = math.sqrt(1 - BETA_2**self._steps)
        self._momentum.lerp_(gradient, 1 - BETA_1)
        self._variance.lerp_(gradient.mul_(gradient), 1 - BETA_2)
        # Adding a number costs more than adding a tensor, since torch first makes it one.
        torch.sqrt(self._variance, out=move).add_(self._ones, alpha=EPSILON * root)
        torch.div(self._momentum, move, out=move)
        self._flat.addcmul_(move, self._rates, value=-root / (1 - BETA_1**self._steps))
