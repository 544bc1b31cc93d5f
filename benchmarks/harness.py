"""Times a case beside its baseline in one run, and prints a row for each comparison."""

import statistics
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    seconds: float
    answer: object


def timed(work, repeats=3):
    """The median time of `work()`, and its last answer."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        answer = work()
        seconds.append(time.perf_counter() - start)
    return Timing(statistics.median(seconds), answer)


def report(case, ours, baseline, *, faster=None, within=None):
    """Print two times against a target: `faster` times the baseline's speed, or `within` times its time."""
    ratio, target = (baseline / ours, faster) if faster else (ours / baseline, within)
    met = ratio >= target if faster else ratio <= target
    measure = (
        f"{ratio:.1f}× faster (target ≥ {target})" if faster else f"{ratio:.2f}× its time (target ≤ {target})"
    )
    print(
        f"{case}: {ours:.3g} s, baseline {baseline:.3g} s: {measure}: {'met' if met else 'MISSED'}",
        flush=True,
    )
