"""Release rule 10: weighted counts. Floors count real patients whose outcome is known, never weights."""

import math

import numpy as np

from sitefit.domain.outcome import Outcome
from sitefit.protocol.rounding import HIDDEN_WEIGHT, LARGEST_HIDDEN, STEP, to_step
from sitefit_agent.data.arrays import Flags, Indices

LARGEST_SHARE = 0.25
# A patient who counts for two moves a rounded total about as much as any one patient moves a count.
HEAVIEST = 2


def is_enough(sample: Outcome, patients: int) -> bool:
    """Whether each class has this many patients, none of whom outweighs the rest."""
    return sample.has_each_class(patients) and not any(is_dominated(sample, each) for each in sample.classes)


def is_dominated(sample: Outcome, among: Flags) -> bool:
    """Whether one patient carries over a quarter of these rows' weight."""
    if sample.weight is None:
        return False
    weight = sample.weight[among]
    carried = weight if sample.patient is None else np.bincount(sample.patient[among], weight)
    return bool(carried.max(initial=0) > LARGEST_SHARE * carried.sum())


def has_uneven_weights(sample: Outcome) -> bool:
    """Whether a total, less the count of its patients, could show the outcome of one who counts for many.

    Weights that follow from the outcome alone, or from the loss of other patients, mark no one out.
    """
    if (sampling := sample.sampled.weight) is None:
        return False
    classes = (sampling[members] for members in sample.classes if members.any())
    return any(each.max() > HEAVIEST * each.min() for each in classes)


def stands_out(patient: Indices | None, *, beyond_median: bool = False) -> bool:
    """Whether a count of these visits could show the outcome of the patient who made most of them."""
    if patient is None or not len(patient):
        return False
    visits = np.bincount(patient)
    usual = np.median(visits := visits[visits > 0])
    extra = visits - usual if beyond_median else visits
    # The other patients' unknown outcomes hide this one's, by the sum of their squares.
    return bool(visits.max() - usual >= HEAVIEST and 2 * extra.max() ** 2 > extra @ extra)


def weighted_count(sample: Outcome, among: Flags) -> int:
    """The weight of the rows of 8 patients or more, rounded to at least 5 times those patients' mean weight.

    The mean is first rounded up to 2 significant figures, so that the step does not give it away.
    """
    total = sample.total(among)
    if sample.weight is None:
        return to_step(int(total))
    mean = total / sample.known_patients(among)
    digit = 10.0 ** (math.floor(math.log10(mean)) - 1)
    step = STEP * math.ceil(mean / digit - 1e-9) * digit
    return max(to_step(round(round(total / step) * step)), 2 * STEP)


def outweighs_hidden(sample: Outcome, among: Flags, in_class: Flags) -> bool:
    """Whether a few patients weigh more than readers will take a cell of "≤7" in their class to weigh."""
    rows = np.count_nonzero(in_class)
    most_rows = LARGEST_HIDDEN + rows - sample.patients(in_class)
    return bool(sample.total(among) * rows > HIDDEN_WEIGHT * most_rows * sample.total(in_class))
