"""Release rule 6: how many lack each feature and, if the plan asks for a cohort table, its distribution."""

import numpy as np

from sitefit.domain.feature import Feature, match_key
from sitefit.protocol.checking import describes_cohort
from sitefit.protocol.plan import PinnedPlan
from sitefit.protocol.release import Variable
from sitefit.protocol.rounding import FOR_THIRD_DECIMAL, to_figures
from sitefit_agent.data.arrays import Floats
from sitefit_agent.gate.counts import count
from sitefit_agent.learning.statistics import quartiles
from sitefit_agent.local_result import ExactSection


def variables(examination: ExactSection, pinned: PinnedPlan, floor: int) -> tuple[Variable, ...]:
    """Missing values are sent as a count: a percentage could give back a count under 8."""
    in_full = describes_cohort(pinned) and examination.cohort.outcome.has_each_class(floor)
    described: dict[str, Variable] = {}
    for reference, cohort in examination.cohorts.items():
        model = reference or pinned.plan.name
        for feature, values in zip(cohort.features, cohort.values.T, strict=True):
            # Once only: two models' readings of one column could differ by a few patients.
            if (key := match_key(feature.name)) not in described:
                described[key] = _variable(model, feature, values, examination, floor, in_full=in_full)
    return tuple(described.values())


def _variable(
    model: str, feature: Feature, values: Floats, section: ExactSection, floor: int, *, in_full: bool
) -> Variable:
    sample, known = section.cohort.outcome, ~np.isnan(values)
    missing, patients = count(sample, ~known), sample.patients(known)
    if not in_full or patients < floor:
        return Variable(model=model, name=feature.name, missing=missing)
    if feature.kind != "numeric":
        counts = tuple(count(sample, values == level) for level in range(len(feature.categories)))
        return Variable(model=model, name=feature.name, missing=missing, counts=counts)
    figures = 3 if patients >= FOR_THIRD_DECIMAL else 2
    low, median, high = (to_figures(value, figures) for value in quartiles(values[known]))
    return Variable(model=model, name=feature.name, missing=missing, quartiles=(low, median, high))
