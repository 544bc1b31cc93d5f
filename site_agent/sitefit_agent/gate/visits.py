"""Release rule 10, for repeat visits: one patient's must not stand out from any count of them that leaves.

The test itself reads no outcome: only who came how often, in the groups and at the thresholds that are sent.
"""

from collections.abc import Iterator

import numpy as np

from sitefit.protocol.plan import Plan
from sitefit.protocol.release import Measures, ReleasedSection
from sitefit_agent.data.arrays import Flags
from sitefit_agent.gate.subgroups import in_levels
from sitefit_agent.gate.weighted import stands_out
from sitefit_agent.local_result import ExactSection, Predictions


def has_frequent_visitor(exact: ExactSection, released: ReleasedSection, plan: Plan) -> bool:
    """Whether the cohort, a subgroup, the test rows or one side of a threshold shows one patient's outcome.

    A population's patients are counted too, so there only the visits beyond the usual number hide anyone.
    """
    if (patient := exact.cohort.outcome.patient) is None:
        return False
    return stands_out(patient, beyond_median=True) or any(
        stands_out(patient[scored.rows], beyond_median=True)
        or any(stands_out(patient[scored.rows[side]]) for side in _sides(scored, measures))
        for scored, measures in _populations(exact, released, plan)
    )


def _populations(
    exact: ExactSection, released: ReleasedSection, plan: Plan
) -> Iterator[tuple[Predictions, Measures | None]]:
    scored = {(each.model, each.method): each.predictions for each in exact.performances}
    for each in released.performances:
        if each.population and (predictions := scored[each.model, each.method]):
            yield predictions, each.measures
            for breakdown in each.breakdowns:
                labels = plan.subgroups[breakdown.grouping].labels
                level = exact.groups[breakdown.grouping][predictions.rows]
                for group in breakdown.groups:
                    inside = in_levels(level, [labels.index(name) for name in group.levels])
                    yield predictions.take(np.flatnonzero(inside)), group.measures


def _sides(scored: Predictions, measures: Measures | None) -> list[Flags]:
    """The rows above each threshold whose counts leave, and those below it."""
    if measures is None:
        return []
    cuts = [(measures.cells, scored.flagged)]
    if scored.risk is not None:
        cuts += [(cut.cells, scored.risk >= cut.threshold) for cut in measures.clinical]
    sent = [above for cells, above in cuts if cells and not cells.is_withheld and above is not None]
    return sent + [~above for above in sent]
