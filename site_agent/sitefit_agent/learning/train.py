"""The one trainer: many networks at once, each ending as it would have alone."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from sitefit.domain.codes import Code
from sitefit.errors import SitefitError
from sitefit.installing import how_to_install
from sitefit.progress import advance
from sitefit_agent.learning.network import Trained, TrainingJob
from sitefit_agent.learning.parallel import ALONE, Workers

# Activations in one stack's step: enough to hide the cost of calling torch, few enough to stay in cache.
STACK_ACTIVATIONS = 128_000


def train(jobs: Sequence[TrainingJob], *, workers: Workers = ALONE) -> list[Trained]:
    """Train every job, and return the results in the same order."""
    if find_spec("torch") is None:
        raise SitefitError(
            f"Training a network needs torch, which is not installed. {how_to_install('torch')}",
            code=Code.NEEDS_TORCH,
        )
    from sitefit_agent.learning.epochs import train_together

    stacks = _stacks(jobs)
    trained: dict[int, Trained] = {}
    results = workers.map(train_together, ([jobs[index] for index in stack] for stack in stacks))
    for stack, networks in zip(stacks, results, strict=True):
        trained.update(zip(stack, networks, strict=True))
        advance(len(trained), len(jobs), unit="networks")
    return [trained[index] for index in range(len(jobs))]


def _stacks(jobs: Sequence[TrainingJob]) -> list[list[int]]:
    """Indices of the jobs that can share tensors, the widest first so that workers finish together."""
    alike = defaultdict(list)
    for index, job in enumerate(jobs):
        shapes = tuple(weights.shape for weights, _ in job.layers)
        activations = job.settings.batch_size * sum(inputs for inputs, _ in shapes)
        alike[activations, shapes, job.settings.dropout].append(index)
    stacks = []
    for (activations, _, _), members in sorted(alike.items(), reverse=True):
        count = min(len(members), max(1, round(len(members) * activations / STACK_ACTIVATIONS)))
        stacks += [part.tolist() for part in np.array_split(members, count)]
    return stacks
