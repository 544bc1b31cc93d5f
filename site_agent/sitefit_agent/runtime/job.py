"""One task, from its approval to the outbox: read, analyse, gate, store."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from sitefit.domain.codes import ON_SCHEDULE, Code
from sitefit.errors import SitefitError
from sitefit.files import fingerprint
from sitefit.models.model import Model
from sitefit.protocol.checking import as_run
from sitefit.protocol.plan import Monitoring
from sitefit.protocol.task import State, Status
from sitefit.results.export import to_json
from sitefit_agent.analysis import Periods, against_validations, exact_results, run_plan
from sitefit_agent.consent import approvals, holds
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.gate.answers import ApprovedTask, Blocked, Cleared, Hold
from sitefit_agent.gate.gate import gate
from sitefit_agent.gate.status import gate_status
from sitefit_agent.local_result import LocalResult
from sitefit_agent.runtime import waiting
from sitefit_agent.store import audit, kept, ledger_entries, models, outbox, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask


class ConsentLapsed(Exception):
    """The task ended, or the site's consent to it did. The supervisor will say which."""


@dataclass
class Job:
    """One run of a task. `announce` is called as soon as there is something to send."""

    site: Site
    task: LocalTask
    read: Callable[[Dataset], Snapshot]
    announce: Callable[[], None]
    today: Callable[[], date] = date.today

    def run(self) -> None:
        """Consent is checked before any row is read, and again as each release is stored."""
        if self._approved().standing:
            approvals.log_standing(self.site, self.task)
        if monitoring := self.task.pinned.plan.monitoring:
            return self._monitor(monitoring)
        if self.task.adapting and self.task.adapting != self._snapshot.digest:
            raise SitefitError("The agent was stopped while adapting, and the data have changed since.")
        result = self._analyse(None)
        if not self.task.adapting:
            self._release(result)
        if tasks.by_id(self.site, self.task.id).adapting:
            # The gate's objects refer to each other, and hold several numbers for each row. Once torch is
            # loaded, finding them takes as long as a small site's analysis.
            if any(cohort.is_large for cohort in result.sections[0].cohorts.values()):
                gc.collect()
            adapted = {each.model: each.adapted for each in result.sections[0].verdicts if each.adapted}
            kept.store_models(self.site, self.task, adapted)
        return None

    @cached_property
    def _models(self) -> dict[str, Model]:
        loaded = models.load(self.site, self.task.pinned, self.task.id)
        if self.task.pinned.stage == "evaluate":
            for model in loaded.values():
                model.try_out()
        return loaded

    @cached_property
    def _snapshot(self) -> Snapshot:
        return self.read(self.site.dataset(self.task.pinned.plan.dataset))

    def _approved(self) -> ApprovedTask:
        task = tasks.by_id(self.site, self.task.id)
        consent = approvals.consent(self.site, task, self.site.policy(), today=self.today())
        if isinstance(consent, Status) or not (task.owes_models if self.task.adapting else task.has_work):
            raise ConsentLapsed
        return consent

    def _analyse(self, period: tuple[date, date] | None) -> LocalResult:
        return run_plan(
            self.task.pinned, self.site.name, self._models, self._snapshot, self.site.seed, period
        )

    def _monitor(self, monitoring: Monitoring) -> None:
        """Release each period that has closed, then say why the next is open.

        Only the last can be too small, and it is then left out.
        """
        since = kept.analysed_until(self.site, self.task) or monitoring.start
        while since != monitoring.end:
            found = self._periods.next_from(since, floor=self.site.policy().floor)
            if isinstance(found, Code):
                cause = "" if found in ON_SCHEDULE else self._periods.explain(since)
                return waiting.wait(self.site, self.task, found, cause=cause)
            if found is None:
                break
            self._release(self._analyse(found))
            since = found[1]
        return holds.settle(self.site, self.task, finished=True)

    @cached_property
    def _periods(self) -> Periods:
        # An extract of several files is as old as the oldest.
        versions = filter(None, map(fingerprint, self.site.dataset(self.task.pinned.plan.dataset).data_files))
        written = min((date.fromtimestamp(each.changed_ns / 1e9) for each in versions), default=None)
        # A finished extract no longer shows how the site keeps its outcomes, so that is remembered.
        key = f"non-events held back for {self.task.id}"
        held_back = bool(self.site.state.setting(key))
        periods = Periods(
            self.task.pinned, self._snapshot, today=self.today(), written=written, held_back=held_back
        )
        if periods.holds_back and not held_back:
            self.site.state.set(**{key: "yes"})
        self._log_complete_through()
        return periods

    def _log_complete_through(self) -> None:
        """The site's own word closes periods that would otherwise wait, so each change of it is logged."""
        day, study = str(self._snapshot.dataset.complete_through or "not set"), self.task.study
        logged = audit.find(self.site.state, "complete_through_changed", study=study)
        if day != (logged[-1].details["day"] if logged else "not set"):
            dataset = self.task.pinned.plan.dataset or ""
            audit.record(self.site.state, "complete_through_changed", study=study, dataset=dataset, day=day)

    def _release(self, result: LocalResult) -> None:
        """Store the exact results and what the gate allows, all or nothing."""
        figures = exact_results(result, as_run(self.task.pinned))
        if result.period:
            figures = against_validations(figures, self._models, self._snapshot, result.period)
        exact = to_json(figures)
        # The gate is slow beside a transaction, so it runs outside one, and again only if its inputs moved.
        grounds = self._grounds()
        outcome = self._gate(result)
        with self.site.state.transaction():
            if self._grounds() != grounds:
                outcome = self._gate(result)
            kept.store_results(self.site, self.task, result, exact)
            self._store(outcome)
        self.announce()

    def _store(self, outcome: Cleared | Hold | Blocked) -> None:
        monitoring = self.task.pinned.plan.monitoring
        if isinstance(outcome, Blocked):
            # Monitoring goes on past a period that is too small, but an old approval would block them all.
            if not monitoring or outcome.code == Code.APPROVAL_TOO_OLD:
                tasks.set_status(self.site, self.task.id, gate_status(State.REFUSED, outcome.code))
            return
        if isinstance(outcome, Cleared):
            outbox.add(self.site, self.task, outcome)
        else:
            holds.add(self.site, self.task, outcome)
        if outcome.fuller:
            holds.add(self.site, self.task, outcome.fuller, in_full=True)
        if not monitoring:
            holds.settle(self.site, self.task)

    def _grounds(self) -> object:
        return self._approved(), self.site.policy(), ledger_entries.size(self.site)

    def _gate(self, result: LocalResult) -> Cleared | Hold | Blocked:
        return gate(self._approved(), result, self.site.policy(), ledger_entries.read(self.site))
