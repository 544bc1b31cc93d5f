"""Release rule 4, for paired differences: none may undo the rounding or hiding of the figures it compares."""

import math
from collections.abc import Mapping

from sitefit.domain.estimate import Estimate
from sitefit.domain.method import MethodKey
from sitefit.domain.outcome import Outcome
from sitefit.protocol.plan import Plan
from sitefit.protocol.release import Measures, ReleasedComparison
from sitefit.protocol.rounding import LARGEST_HIDDEN
from sitefit_agent.data.arrays import Floats
from sitefit_agent.gate.policy import Policy
from sitefit_agent.gate.scores import Metrics, rounded_difference, rounded_gain
from sitefit_agent.local_result import ExactComparison


def released_comparison(
    comparison: ExactComparison,
    measured: Mapping[tuple[str, MethodKey], Measures],
    cohort: Outcome,
    plan: Plan,
    policy: Policy,
) -> ReleasedComparison | None:
    """None unless both sides were themselves released."""
    first, second = comparison.first, comparison.second
    ours, theirs = (measured.get((side.model, side.method)) for side in (first, second))
    if not (ours and theirs and first.predictions and second.predictions):
        return None
    sample = cohort.take(first.predictions.rows)
    one, other = first.predictions.risk_or_score, second.predictions.risk_or_score
    if 0 < sample.known_patients(one != other) < policy.min_population_difference:
        # The sign of the difference would be the outcome of those few.
        return None
    differences = dict(comparison.differences)
    if ours.from_table or theirs.from_table:
        differences = _between_tables(ours, theirs, differences)
    elif "net_benefit" in differences and (
        any(cut.withheld for side in (ours, theirs) for cut in side.clinical[:1])
        or _reclassifies_a_few(sample, one, other, plan.clinical_thresholds[0])
    ):
        del differences["net_benefit"]
    return ReleasedComparison(
        model=first.model,
        method=first.method,
        against_model=second.model,
        against_method=second.method,
        auroc=rounded_difference(differences.get("auroc"), sample),
        brier=rounded_gain(differences.get("brier")),
        net_benefit=rounded_gain(differences.get("net_benefit")),
    )


def _between_tables(ours: Measures, theirs: Measures, exact: Metrics) -> dict[str, Estimate]:
    """An exact difference from a finer model would undo a table's rounding, so subtract what is released."""
    differences = {}
    for key in ("auroc", "brier"):
        first, second = getattr(ours.scores, key), getattr(theirs.scores, key)
        if key in exact and first and second:
            both = ours.from_table and theirs.from_table
            se = math.hypot(first.se or 0, second.se or 0) if both else exact[key].se
            differences[key] = Estimate(first.value - second.value, se=se)
    return differences


def _reclassifies_a_few(sample: Outcome, first: Floats, second: Floats, threshold: float) -> bool:
    """A gain in net benefit and its error together give the events and the non-events who changed sides."""
    moved = (first >= threshold) != (second >= threshold)
    return not sample.take(moved).has_each_class(LARGEST_HIDDEN + 1)
