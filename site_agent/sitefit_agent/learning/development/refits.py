"""What every internal validation shares: repeating the pipeline, counting failures, and the answer."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from sitefit.domain.estimate import Estimate
from sitefit.domain.metric import METRICS
from sitefit.models.arrays import Floats
from sitefit.progress import advance
from sitefit.results.development import Cluster, Instability, Refits
from sitefit_agent.learning.development.pipeline import Failure, Fitted, Pipeline
from sitefit_agent.learning.parallel import Workers

Result = TypeVar("Result")
# How many refits met each failure, and how many of the rest were "reduced" or "stabilised".
Fates = Counter[Failure | str]

MOVED_INTERVALS = (
    "Each validated interval is the apparent one, moved by the optimism. It leaves out the uncertainty of "
    "that correction, so it is too narrow in a small sample."
)
# With fewer refits left, they are a selected few, and their mean would flatter the model.
LEAST_USABLE_SHARE = 0.5


@dataclass(frozen=True, kw_only=True)
class Validated:
    metrics: dict[str, Estimate]
    summary: str
    refits: Refits
    optimism: dict[str, float] = field(default_factory=dict)
    clusters: tuple[Cluster, ...] = ()
    instability: Instability | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Repeater:
    """Hands out refits in batches whose size depends on the data alone, so that workers change no result."""

    pipeline: Pipeline
    seed: int
    workers: Workers

    def run(self, work: Callable[[range], tuple[Result, Fates]], count: int) -> tuple[list[Result], Refits]:
        size = self.pipeline.at_once
        batches = [range(start, min(start + size, count)) for start in range(0, count, size)]
        results, total = [], Fates()
        _keep_freed_memory()
        advance(0, count)
        finished = self.workers.map(work, batches, processes=self.pipeline.recipe.kind == "mlp")
        for batch, (result, counts) in zip(batches, finished, strict=True):
            results.append(result)
            total += counts
            advance(batch.stop, count)
        failed = {failure.value: total[failure] for failure in Failure if total[failure]}
        return results, Refits(
            attempted=count,
            used=count - sum(failed.values()),
            failed=failed,
            reduced=total["reduced"],
            stabilised=total["stabilised"],
        )


def _keep_freed_memory() -> None:
    """Spares each batch the page faults of fresh memory, which took a third of the time.

    glibc hands freed memory back to the system, up to the point where it has seen one block this large freed.
    """
    np.empty(31 << 20, np.uint8)


def fates(fits: Sequence[Fitted | Failure]) -> Fates:
    used = [fit for fit in fits if isinstance(fit, Fitted)]
    counts: Fates = Counter(fit for fit in fits if isinstance(fit, Failure))
    counts.update(reduced=sum(fit.reduced for fit in used), stabilised=sum(fit.stabilised for fit in used))
    return counts


def corrected(
    apparent: Mapping[str, Estimate], optimisms: Mapping[str, Floats], refits: Refits
) -> tuple[dict[str, Estimate], dict[str, float], tuple[str, ...]]:
    """Each apparent estimate less its mean optimism, that optimism, and notes on refits with no value.

    The interval is the apparent one, moved likewise. Refits share rows, so their spread gives none.
    """
    estimates, means, notes = {}, {}, []
    for key, estimate in apparent.items():
        values = optimisms.get(key, np.empty(0))
        values = values[np.isfinite(values)]
        if estimate.value is None:
            estimates[key] = estimate
        elif len(values) < LEAST_USABLE_SHARE * refits.attempted:
            reason = f"only {len(values)} of {refits.attempted} refits gave a value"
            estimates[key] = Estimate(None, reason=reason)
        else:
            means[key] = float(values.mean())
            estimates[key] = _moved(key, estimate, -means[key])
            if len(values) < refits.used:
                lost = refits.used - len(values)
                notes.append(f"{METRICS[key].label} was undefined in {lost} refits, which it leaves out.")
    return estimates, means, (MOVED_INTERVALS, *notes) if means else tuple(notes)


def _moved(key: str, estimate: Estimate, by: float) -> Estimate:
    value, low, high = (
        None if number is None else float(np.clip(number + by, *METRICS[key].limits))
        for number in (estimate.value, estimate.low, estimate.high)
    )
    return Estimate(value, low, high)
