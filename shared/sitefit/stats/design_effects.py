"""The design effect of a figure from a confusion table, when only those of its three shares are known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class DesignEffects:
    """Those of the prevalence, and of the error rate in each class, which between them fix the table."""

    prevalence: float = 1
    events: float = 1
    non_events: float = 1
    has_visits: bool = False

    def of(self, cells: Sequence[float], counted: Sequence[float], among: Sequence[int]) -> float:
        """By the delta method, for Σ counted·cells / Σ among·cells, over TP, FN, FP and TN."""
        if self.prevalence == self.events == self.non_events == 1:
            return 1
        # With half a row more in each cell, a rate of 0 or 1 still takes the effect of its own class.
        tp, fn, fp, tn = cells = [each + 0.5 for each in cells]
        figure = _dot(counted, cells) / _dot(among, cells)
        slopes = [count - figure * member for count, member in zip(counted, among, strict=True)]
        events, others = tp + fn, fp + tn
        between = _dot(slopes[:2], (tp, fn)) / events - _dot(slopes[2:], (fp, tn)) / others
        # What each share adds to the figure's standard error, were the rows independent.
        parts = (
            between * math.sqrt(events * others / (events + others)),
            (slopes[0] - slopes[1]) * math.sqrt(tp * fn / events),
            (slopes[2] - slopes[3]) * math.sqrt(fp * tn / others),
        )
        squares = [each**2 for each in parts]
        variance = _dot((self.prevalence, self.events, self.non_events), squares)
        if self.has_visits:
            # A patient tends to be flagged at every visit, whatever its outcome. That may only add variance.
            variance += 2 * max(parts[1] * parts[2], 0) * math.sqrt((self.events - 1) * (self.non_events - 1))
        return variance / sum(squares)


INDEPENDENT = DesignEffects()


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return math.fsum(a * b for a, b in zip(first, second, strict=True))
