"""Release rule 5: the one table of risk bands behind every curve, and the plan's clinical thresholds."""

from collections.abc import Callable, Sequence

import numpy as np

from sitefit.protocol.release import BAND_EDGES, FEWEST_BANDS, Band, ClinicalCut
from sitefit.protocol.rounding import LARGEST_HIDDEN, to_figures, to_step
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.release.counts import Sample, cells

FEWEST_IN_BAND = LARGEST_HIDDEN + 1


def clinical_cuts(
    sample: Sample, risk: Floats, thresholds: Sequence[float], flagged: Flags | None
) -> tuple[ClinicalCut, ...]:
    """A threshold is left out if subtracting one already sent would describe 1 to 7 patients."""
    sent = [] if flagged is None else [flagged]
    cuts = []
    for threshold in thresholds:
        above = risk >= threshold
        if _isolates(sample, above, sent):
            cuts.append(ClinicalCut(threshold=threshold, withheld="close_to_another"))
        else:
            cuts.append(ClinicalCut(threshold=threshold, cells=cells(sample, above)))
            sent.append(above)
    return tuple(cuts)


def risk_bands(sample: Sample, risk: Floats, sent: Sequence[Flags]) -> tuple[Band, ...]:
    """`sent` are the thresholds whose cells leave. No band starts within 1 to 7 patients of one."""
    edges = [edge for edge in BAND_EDGES if not _isolates(sample, risk >= edge, sent)]
    step = np.searchsorted(edges, risk, side="right")
    firsts = merged(sample, step, lambda part: part.has_each_class(FEWEST_IN_BAND))
    if len(firsts) < FEWEST_BANDS:
        return ()
    return table(sample, risk, step, firsts, starts=[0, *edges])


def merged(sample: Sample, step: Indices, is_enough: Callable[[Sample], bool]) -> list[int]:
    """Join neighbouring steps from the lowest up until each run is enough, and give each run's first step.

    What is left at the top joins the last run.
    """
    firsts, first = [], 0
    for last in np.flatnonzero(np.bincount(step)).tolist():
        if is_enough(sample.take((step >= first) & (step <= last))):
            firsts.append(first)
            first = last + 1
    return firsts


def table(
    sample: Sample, risk: Floats, step: Indices, firsts: Sequence[int], *, starts: Sequence[float]
) -> tuple[Band, ...]:
    band = np.searchsorted(firsts, step, side="right") - 1
    rows, events, risks = (np.bincount(band, weights) for weights in (None, sample.outcome, risk))
    return tuple(
        Band(
            start=starts[first],
            events=to_step(events[index]),
            non_events=to_step(rows[index] - events[index]),
            mean_risk=to_figures(risks[index] / rows[index]),
        )
        for index, first in enumerate(firsts)
    )


def _isolates(sample: Sample, above: Flags, others: Sequence[Flags]) -> bool:
    return any(0 < sample.patients(above != other) <= LARGEST_HIDDEN for other in others)
