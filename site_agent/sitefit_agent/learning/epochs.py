"""Runs the epochs of a stack of networks, each with its own shuffled rows and early stopping."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from sitefit.models.arrays import Layer
from sitefit_agent.data.arrays import Indices
from sitefit_agent.learning.network import Examples, Trained, TrainingJob, log_loss
from sitefit_agent.learning.on_demand import Matrix, OnDemand, derived
from sitefit_agent.learning.splits import derive
from sitefit_agent.learning.stack import Stack

STEPS_AT_ONCE = 32
# Past this, squared gradients overflow, and Adam stalls.
RUNAWAY_WEIGHT = 1e15
# Columns of a table, after its inputs.
ONE, OUTCOME, OFFSET, SHARE = -4, -3, -2, -1


class TrainingRun:
    """One network's progress through its epochs. Its random draws depend on its own seed alone."""

    def __init__(self, job: TrainingJob, table: Matrix, stopping: Examples | None) -> None:
        self.job, self._stopping = job, stopping
        self.best = Trained(list(job.layers), epochs=0, loss=self._loss(job.layers))
        self.finished = job.settings.epochs == 0 or len(table) == 0
        self._table = table
        self._shuffler = np.random.default_rng(derive(job.seed, "order"))
        self._noise = [
            np.random.SFC64(derive(job.seed, "dropout", depth)) for depth in range(len(job.layers))
        ]
        self._epoch = 0
        self._waiting = self._shuffled()

    @property
    def steps_left(self) -> int:
        """In this epoch."""
        return -(-len(self._waiting) // self.job.settings.batch_size)

    def deal(self, batches: NDArray[np.float32]) -> None:
        """Fill `batches` with the next rows. Rows of zeros, with no share, pad an epoch's last batch."""
        rows, self._waiting = self._waiting[: len(batches)], self._waiting[len(batches) :]
        if isinstance(self._table, OnDemand):
            batches[: len(rows)] = self._table[rows]
        else:
            self._table.take(rows, axis=0, out=batches[: len(rows)], mode="clip")
        short = len(rows) % self.job.settings.batch_size
        batches[: len(rows) - short, SHARE] /= self.job.settings.batch_size
        if short:
            batches[len(rows) :] = 0
            batches[len(rows) - short : len(rows), SHARE] /= short

    def draw_mask(self, depth: int, mask: NDArray[np.bool_]) -> None:
        """Fill `mask` (steps × units) from random bytes: torch's dropout costs more than a whole step."""
        steps, units = mask.shape
        noise = self._noise[depth].random_raw((steps, -(-units // 8))).view(np.uint8)
        np.greater_equal(noise[:, :units], dropped_in_256(self.job), out=mask)

    def end_epoch(self, layers: list[Layer]) -> None:
        settings = self.job.settings
        self._epoch += 1
        if not all(np.abs(weights).max() < RUNAWAY_WEIGHT for weights, _ in layers):
            self.best, self.finished = replace(self.best, diverged=True), True
            return
        loss = self._loss(layers)
        if loss < self.best.loss or not self.job.stopping:
            layers[: settings.frozen_layers] = self.job.layers[: settings.frozen_layers]
            self.best = Trained(layers, self._epoch, loss)
        self.finished = self._epoch >= min(settings.epochs, self.best.epochs + settings.patience)
        self._waiting = self._shuffled()

    def _shuffled(self) -> Indices:
        return self._shuffler.permutation(len(self._table)).astype(np.int32)

    def _loss(self, layers: Sequence[Layer]) -> float:
        if not self._stopping:
            return 0.0
        return log_loss([(_single(weights), _single(bias)) for weights, bias in layers], self._stopping)


def dropped_in_256(job: TrainingJob) -> int:
    return min(round(job.settings.dropout * 256), 255)


def train_together(jobs: Sequence[TrainingJob]) -> list[Trained]:
    """Train networks of one shape, batch size and dropout rate, on one core so that sums have one order."""
    tables = {examples: _table(examples) for examples in {job.training for job in jobs}}
    stopping = {examples: examples and _as_trained(examples) for examples in {job.stopping for job in jobs}}
    courses = [TrainingRun(job, tables[job.training], stopping[job.stopping]) for job in jobs]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            _follow(courses)
    finally:
        torch.set_num_threads(threads)
    return [course.best for course in courses]


def _single(numbers: NDArray[Any]) -> NDArray[Any]:
    return numbers.astype(np.float32)


def _as_trained(examples: Examples) -> Examples:
    """In the single precision of the weights, which halves the cost of judging each epoch."""
    return replace(examples, inputs=derived(lambda rows: _single(examples.inputs[rows]), examples.inputs))


def _table(examples: Examples) -> Matrix:
    """All that a step needs of a row, side by side, so that one gather makes a batch."""
    count, total = len(examples.inputs), max(examples.outcome.total(), 1)

    def table_of(rows: Indices | slice) -> NDArray[np.float32]:
        inputs, outcome = examples.inputs[rows], examples.outcome.take(rows)
        table = np.empty((len(inputs), inputs.shape[1] - ONE), dtype=np.float32)
        table[:, :ONE] = inputs
        table[:, ONE] = 1
        table[:, OUTCOME] = outcome.event
        table[:, OFFSET] = np.broadcast_to(examples.offset, count)[rows]
        # Weights are scaled to a mean of 1, and shared out when a batch is dealt.
        table[:, SHARE] = outcome.weights * count / total
        return table

    return derived(table_of, examples.inputs)


def _follow(courses: list[TrainingRun]) -> None:
    stack = Stack([course.job for course in courses], kept_share=1 - dropped_in_256(courses[0].job) / 256)
    while True:
        going = np.array([not course.finished for course in courses])
        if not going.any():
            return
        if not going.all():
            stack.keep(going)
            courses = [course for course in courses if not course.finished]
        _take_steps(stack, courses, min(STEPS_AT_ONCE, *(course.steps_left for course in courses)))
        for network, course in enumerate(courses):
            if not course.steps_left:
                course.end_epoch(stack.layers(network))


def _take_steps(stack: Stack, courses: list[TrainingRun], steps: int) -> None:
    job = courses[0].job
    size = job.settings.batch_size
    batches = np.empty((len(courses), steps * size, len(job.layers[0][0]) - ONE), dtype=np.float32)
    widths = [len(bias) for _, bias in job.layers[:-1]] if dropped_in_256(job) else []
    masks = [np.empty((len(courses), steps, size * width), dtype=bool) for width in widths]
    for network, course in enumerate(courses):
        course.deal(batches[network])
        for depth, mask in enumerate(masks):
            course.draw_mask(depth, mask[network])
    table = torch.from_numpy(batches).view(len(courses), steps, size, -1)
    columns = [table[..., :OUTCOME], *(table[..., at, None] for at in (OUTCOME, OFFSET, SHARE))]
    columns += [torch.from_numpy(mask.view(np.uint8)).view(len(courses), steps, size, -1) for mask in masks]
    for inputs, outcome, offset, share, *kept in zip(*(column.unbind(1) for column in columns), strict=True):
        stack.step(inputs, outcome, offset, share, kept)
