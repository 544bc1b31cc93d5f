"""Release rule 2, for subgroups: small levels are merged, so that none is left as the total less the rest."""

from collections.abc import Callable, Sequence

import numpy as np

from sitefit.domain.outcome import Outcome
from sitefit.protocol.figures import Cells
from sitefit.protocol.plan import Grouping
from sitefit.protocol.release import Measures, ReleasedGroup
from sitefit_agent.data.arrays import Flags, Indices
from sitefit_agent.gate.bands import merged
from sitefit_agent.gate.counts import population
from sitefit_agent.gate.measures import Scored
from sitefit_agent.gate.weighted import is_enough

Levels = list[int]


def in_levels(level: Indices, levels: Levels) -> Flags:
    return np.isin(level, levels, kind="sort")  # with so few, this compares them in turn, and is the quickest


def merged_levels(sample: Outcome, level: Indices, grouping: Grouping, floor: int) -> list[Levels]:
    """Divide all of a grouping's levels into groups that each meet the floor.

    A small band of a number joins its neighbour. Other small levels are put together and, if still too small,
    join the smallest group that is not the reference. An empty level is merged like any other, since leaving
    it out would tell 0 from 7.
    """

    def part(levels: Levels) -> Outcome:
        return sample.take(in_levels(level, levels)).reweighed()

    other = len(grouping.labels) - 1
    starts = list(range(other))
    if grouping.cut_points:
        known = level != other
        starts = merged(sample.take(known), level[known], floor) or [0]
    runs = [list(range(start, end)) for start, end in zip(starts, [*starts[1:], other], strict=True)]
    groups: list[Levels] = []
    small: Levels = []
    for run in [*runs, [other]]:
        if is_enough(part(run), floor):
            groups.append(run)
        else:
            small += run
    if not groups or is_enough(part(small), floor):
        return [*groups, small]
    reference = grouping.labels.index(grouping.reference or grouping.labels[0])
    min(groups, key=lambda group: (reference in group, part(group).patients())).extend(small)
    # A heavy patient of the small levels may outweigh the group that they joined.
    return groups if all(is_enough(part(group), floor) for group in groups) else [list(range(other + 1))]


def groups(
    scored: Scored,
    level: Indices,
    merging: Sequence[Levels],
    grouping: Grouping,
    measure: Callable[[Scored], Measures],
) -> tuple[ReleasedGroup, ...]:
    parts = [scored.take(in_levels(level, levels)) for levels in merging]
    found = _without_hidden_cells([measure(part) for part in parts])
    return tuple(
        ReleasedGroup(
            levels=tuple(grouping.labels[index] for index in levels),
            population=population(part.sample),
            measures=measured,
        )
        for levels, part, measured in zip(merging, parts, found, strict=True)
    )


def _without_hidden_cells(found: Sequence[Measures]) -> list[Measures]:
    """What one group must hide, no group sends: the whole less the other groups would give it back."""
    at_threshold = _sendable([each.cells for each in found])
    at_clinical = []
    for cuts in zip(*(each.clinical for each in found), strict=True):
        withheld = next((cut for cut in cuts if cut.withheld), None)
        sendable = zip(cuts, _sendable([cut.cells for cut in cuts]), strict=True)
        at_clinical.append([withheld or cut.model_copy(update={"cells": cells}) for cut, cells in sendable])
    return [
        each.model_copy(update={"cells": cells, "clinical": tuple(clinical)})
        for each, cells, *clinical in zip(found, at_threshold, *at_clinical, strict=True)
    ]


def _sendable(tables: Sequence[Cells | None]) -> list[Cells | None]:
    events = all(table and table.events and not table.events.is_hidden for table in tables)
    non_events = all(table and table.non_events and not table.non_events.is_hidden for table in tables)
    return [
        table
        and Cells(
            events=table.events if events else None, non_events=table.non_events if non_events else None
        )
        for table in tables
    ]
