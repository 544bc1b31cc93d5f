"""Networks of one shape, held as batched tensors, so that one call to torch serves them all.

Gradients are written out by hand. At these sizes autograd and `torch.optim` cost several times the arithmetic,
and the latter takes over a second to load.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sitefit.models.arrays import Layer
from sitefit_agent.learning.network import Job

_relu_backward = torch.ops.aten.threshold_backward.grad_input


class Stack:
    """Every weight lies in one flat tensor, layer by layer, so that Adam is one fused call."""

    def __init__(self, jobs: Sequence[Job], *, kept_share: float) -> None:
        self._shapes = [(len(weights) + 1, len(bias)) for weights, bias in jobs[0].layers]
        self._batch_size = jobs[0].settings.batch_size
        self._boost = 1 / kept_share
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
        self._steps = torch.zeros(())
        self._lay_out(state, len(jobs))

    def _lay_out(self, state: NDArray[np.float32], count: int) -> None:
        self._state = state
        self._flat, self._rates, self._momentum, self._variance = torch.from_numpy(state)
        self._gradient, self._move = torch.zeros(2, len(self._flat))
        self._layers = self._by_layer(self._flat, count)
        self._gradients = self._by_layer(self._gradient, count)
        self._outputs = [torch.empty(count, self._batch_size, width) for _, width in self._shapes]
        self._errors = [torch.empty_like(output) for output in self._outputs[:-1]]

    def _by_layer(self, flat: Tensor, count: int) -> list[Tensor]:
        parts = flat.split([count * rows * columns for rows, columns in self._shapes])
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

        `share` is each row's part in its batch's mean. `kept` holds each hidden layer's dropout mask, or nothing.
        """
        logit = self._forward(inputs, kept)
        self._backward(inputs, logit.add_(offset).sigmoid_().sub_(outcome).mul_(share))
        self._adam()

    def _forward(self, inputs: Tensor, kept: Sequence[Tensor]) -> Tensor:
        output = torch.bmm(inputs, self._layers[0], out=self._outputs[0])
        for depth, layer in enumerate(self._layers[1:]):
            output.relu_()
            if kept:
                output.mul_(self._errors[depth].copy_(kept[depth]))
            output = torch.baddbmm(
                layer[:, -1:], output, layer[:, :-1], alpha=self._boost, out=self._outputs[depth + 1]
            )
        return output

    def _backward(self, inputs: Tensor, error: Tensor) -> None:
        for depth in range(len(self._layers) - 1, 0, -1):
            hidden, gradient = self._outputs[depth - 1], self._gradients[depth]
            gradient[:, -1] = error.sum(1)
            error.mul_(self._boost)
            gradient[:, :-1] = torch.bmm(hidden.mT, error)
            error = torch.bmm(error, self._layers[depth][:, :-1].mT, out=self._errors[depth - 1])
            _relu_backward(error, hidden, 0, grad_input=error)
        torch.bmm(inputs.mT, error, out=self._gradients[0])

    def _adam(self) -> None:
        # The fused step takes one rate. Stepping from zero at rate 1 gives a move that each weight scales by its own.
        torch._fused_adam_(
            [self._move.zero_()],
            [self._gradient],
            [self._momentum],
            [self._variance],
            [],
            [self._steps.add_(1)],
            lr=1.0,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        self._flat.addcmul_(self._move, self._rates)
