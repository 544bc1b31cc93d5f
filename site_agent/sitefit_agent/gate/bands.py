"""Release rule 5: the one table of risk bands behind every curve, and the plan's clinical thresholds."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sitefit.domain.outcome import Outcome
from sitefit.protocol.release import BAND_EDGES, FEWEST_BANDS, Band
from sitefit.protocol.rounding import LARGEST_HIDDEN, to_figures
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.gate.cut_points import CutPoints
from sitefit_agent.gate.weighted import is_enough, stands_out, weighted_count
from sitefit_agent.local_result import Predictions

FEWEST_IN_BAND = LARGEST_HIDDEN + 1


def spaced(sample: Outcome, predictions: Predictions, thresholds: Sequence[float]) -> dict[float, Flags]:
    """The rows above each threshold, unless it is within 1 to 7 patients of the model's or an earlier one."""
    if (risk := predictions.risk) is None:
        return {}
    kept: dict[float, Flags] = {}
    for threshold in thresholds:
        if not _isolates(sample, above := risk >= threshold, _cuts(predictions, kept)):
            kept[threshold] = above
    return kept


def risk_bands(
    sample: Outcome, predictions: Predictions, thresholds: Sequence[float], cut_points: CutPoints
) -> tuple[Band, ...]:
    """No band starts within 1 to 7 patients of a threshold, or of an earlier cut point."""
    if (risk := predictions.risk) is None:
        return ()
    cuts = _cuts(predictions, spaced(sample, predictions, thresholds))
    edges = [
        edge
        for edge in BAND_EDGES
        if not _isolates(sample, above := risk >= edge, cuts) and cut_points.allows_edge(edge, above)
    ]
    step = np.searchsorted(edges, risk, side="right")
    firsts = merged(sample, step, FEWEST_IN_BAND)
    if len(firsts) < FEWEST_BANDS:
        return ()
    bands = table(sample, risk, step, firsts, starts=[0, *edges])
    for band in bands[1:]:
        cut_points.keep_edge(band.start, risk >= band.start)
    return bands


def merged(sample: Outcome, step: Indices, patients: int) -> list[int]:
    """Join steps from the lowest up until each class has enough `patients`, and give each run's first step.

    A run also goes on while one patient's visits stand out from it. What is left at the top joins the last.
    """

    def suffices(rows: Flags) -> bool:
        run = sample.take(rows)
        return is_enough(run, patients) and not stands_out(run.patient)

    firsts, first = [], 0
    for last in np.flatnonzero(np.bincount(step)).tolist():
        if suffices((step >= first) & (step <= last)):
            firsts.append(first)
            first = last + 1
    # A heavy patient or a frequent visitor at the top may outweigh that run.
    while not sample.independent and firsts and not suffices(step >= firsts[-1]):
        firsts.pop()
    return firsts


def table(
    sample: Outcome, risk: Floats, step: Indices, firsts: Sequence[int], *, starts: Sequence[float]
) -> tuple[Band, ...]:
    rows = (np.flatnonzero((step >= first) & (step < end)) for first, end in pairwise([*firsts, np.inf]))
    return tuple(
        _band(starts[first], sample.take(each), risk[each]) for first, each in zip(firsts, rows, strict=True)
    )


def _band(start: float, sample: Outcome, risk: Floats) -> Band:
    events, non_events = (weighted_count(sample, members) for members in sample.classes)
    return Band(
        start=start,
        events=events,
        non_events=non_events,
        mean_risk=to_figures(sample.mean(risk)),
        design_effect=None if sample.weight is None else to_figures(sample.design_effect(sample.event)),
    )


def _cuts(predictions: Predictions, clinical: dict[float, Flags]) -> list[Flags]:
    return [each for each in (predictions.flagged, *clinical.values()) if each is not None]


def _isolates(sample: Outcome, above: Flags, others: Sequence[Flags]) -> bool:
    return any(0 < sample.known_patients(above != other) <= LARGEST_HIDDEN for other in others)
