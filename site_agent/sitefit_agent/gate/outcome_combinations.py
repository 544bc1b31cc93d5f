"""Release rule 8, for combinations of outcomes, such as a composite outcome less its components.

On the same patients, each outcome is a 0/1 column of events. Adding and subtracting such columns may not
leave 1 to 7 patients, so no patient's leverage may reach 1/7.
"""

from collections.abc import Sequence

import numpy as np

from sitefit.protocol.rounding import LARGEST_HIDDEN
from sitefit_agent.data.arrays import Flags, unique
from sitefit_agent.data.hashing import mix
from sitefit_agent.gate.clashes import Clash
from sitefit_agent.gate.combinations import ROUNDING_ERROR, exposure
from sitefit_agent.gate.ledger import LedgerPopulation
from sitefit_agent.gate.leverage import Span
from sitefit_agent.gate.matching import RowNumbering


def outcome_clashes(
    roll: RowNumbering, new: LedgerPopulation, earlier: Sequence[LedgerPopulation], limit: int
) -> list[Clash]:
    """Test a population's events against those of the populations within `limit` patients of it."""
    alike = [each for each in earlier if abs(each.size - new.size) < limit and each.extract in roll]
    if new.extract not in roll or all(each.extract.outcome == new.extract.outcome for each in alike):
        return []
    ours = roll.spread(new.extract, new.members)
    near = {each.extract: each for each in alike if roll.patients(ours != _members(roll, each)) < limit}
    if all(extract.outcome == new.extract.outcome for extract in near):
        return []
    from scipy import sparse

    shared = np.logical_and.reduce([ours, *(_members(roll, each) for each in near.values())])
    events = np.column_stack([roll.spread(each, each.events)[shared] for each in (*near, new.extract)])
    signature = (events * mix(np.arange(1, events.shape[1] + 1, dtype=np.uint64))).sum(axis=1)
    _, first, group = np.unique(signature, return_index=True, return_inverse=True)
    if not len(first):
        return []
    sizes = np.bincount(unique(roll.patient[shared] * len(first) + group) % len(first))
    # The column of ones lets an outcome be set against its opposite, such as survival against death.
    before = Span.of(sparse.csr_array(np.column_stack([events[first, :-1], np.ones(len(first))])), sizes)
    after = before.extended(events[first, -1:].astype(float))
    return exposure(new, list(near.values()), before, after, bound=1 / LARGEST_HIDDEN - ROUNDING_ERROR)


def _members(roll: RowNumbering, population: LedgerPopulation) -> Flags:
    return roll.spread(population.extract, population.members)
