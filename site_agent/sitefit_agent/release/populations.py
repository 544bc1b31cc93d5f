"""Release rule 8: no population may be nearly the same as another, in this release or an earlier one."""

from collections.abc import Sequence

import numpy as np

from sitefit.protocol.checking import methods_in
from sitefit_agent.data.arrays import Flags, Indices
from sitefit_agent.local_result import Examination, LocalResult
from sitefit_agent.release.counts import Sample
from sitefit_agent.release.ledger import Fingerprint, Ledger, conflicts
from sitefit_agent.release.outcomes import ApprovedTask
from sitefit_agent.release.policy import Policy


class Populations:
    """The populations behind one release, admitted as it is built.

    The main analysis cannot be left out, so a clash with the ledger marks the release for a hold. Any other
    part that clashes is not admitted, unless a person is to judge that clash anyway.
    """

    def __init__(self, task: ApprovedTask, local: LocalResult, policy: Policy, ledger: Ledger) -> None:
        self._policy, self._ledger = policy, ledger
        self._uses = [
            ledger.tag(f"{task.plan.stage} {model.digest_at(task.site)} {method}")
            for model in task.plan.models
            for method in methods_in(task.plan)
        ]
        # An outcome's later examinations have none but the rows of its first.
        widest = {each.outcome: each for each in reversed(local.examinations)}
        self._cohorts = {outcome: each.cohort for outcome, each in widest.items()}
        self._fingerprints = {
            outcome: Fingerprint(each.cohorts.values(), outcome, local, ledger)
            for outcome, each in widest.items()
        }
        self._admitted: dict[str, list[Flags]] = {outcome: [] for outcome in widest}
        self.entries: dict[str, bytes] = {}
        self.clashes_with_ledger = False

    def admit(self, examination: Examination, row_sets: Sequence[Indices], *, main: bool = False) -> bool:
        """Admit all of these sets of the examination's rows, or none."""
        outcome = examination.outcome
        admitted, sample = self._admitted[outcome], Sample.of(self._cohorts[outcome])
        new = []
        for members in (self._members(examination, rows) for rows in row_sets):
            differences = [sample.patients(members != other) for other in admitted]
            if 0 in differences:
                continue
            if any(difference < self._policy.min_population_difference for difference in differences):
                return False
            new.append(members)
        entries: dict[str, bytes] = {}
        for members in new:
            entries |= self._fingerprints[outcome].entries(members, self._uses)
        if entries and not self.clashes_with_ledger and conflicts(entries, self._ledger, self._policy):
            if not main:
                return False
            self.clashes_with_ledger = True
        admitted += new
        self.entries |= entries
        return True

    def _members(self, examination: Examination, rows: Indices) -> Flags:
        whole = self._cohorts[examination.outcome].rows
        in_file = np.zeros(whole.max() + 1, np.bool_)
        in_file[examination.cohort.rows[rows]] = True
        return in_file[whole]
