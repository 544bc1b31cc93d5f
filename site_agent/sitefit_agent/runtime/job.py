"""One task, from its approval to the outbox: read, analyse, gate, store."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from sitefit.models.model import Model
from sitefit.protocol.plan import Monitoring
from sitefit.protocol.task import State, Status
from sitefit.results.export import to_json
from sitefit_agent.analysis import exact_results, next_period, run_plan
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.local_result import LocalResult
from sitefit_agent.release import outbox
from sitefit_agent.release.gate import gate
from sitefit_agent.release.ledger import Ledger
from sitefit_agent.release.outcomes import ApprovedTask, Cleared, Hold, Refusal
from sitefit_agent.runtime import approvals, holds, kept, models, tasks
from sitefit_agent.runtime.site import Site
from sitefit_agent.runtime.tasks import LocalTask


class ConsentLapsed(Exception):
    """The task ended, or the site's consent to it did. The supervisor will say which."""


@dataclass
class Job:
    site: Site
    task: LocalTask
    read: Callable[[Dataset], Snapshot]
    today: Callable[[], date] = date.today

    def run(self) -> None:
        """Consent is checked before any row is read, and again as each release is stored."""
        if self._approved().standing:
            approvals.log_standing(self.site, self.task)
        if monitoring := self.task.pinned.plan.monitoring:
            self._monitor(monitoring)
        elif refusal := self._release(self._analyse(None)):
            tasks.set_status(self.site, self.task.id, Status(state=State.REFUSED, code=refusal.code))

    @cached_property
    def _models(self) -> dict[str, Model]:
        return models.load(self.site, self.task.pinned)

    @cached_property
    def _snapshot(self) -> Snapshot:
        return self.read(self.site.dataset(self.task.pinned.plan.dataset))

    def _approved(self) -> ApprovedTask:
        task = tasks.by_id(self.site, self.task.id)
        consent = approvals.consent(self.site, task, self.site.policy(), today=self.today())
        if isinstance(consent, Status) or not task.has_work:
            raise ConsentLapsed
        return ApprovedTask(
            id=task.id,
            site=self.site.name,
            plan=task.pinned,
            standing=consent.standing,
            confirmed=consent.confirmed,
        )

    def _analyse(self, period: tuple[date, date] | None) -> LocalResult:
        return run_plan(
            self.task.pinned, self.site.name, self._models, self._snapshot, self.site.seed, period
        )

    def _monitor(self, monitoring: Monitoring) -> None:
        """Release each period that is ready. Only the last can be too small, and it is then left out."""
        since = holds.covered_until(self.site, self.task) or monitoring.start
        while period := self._next_period((monitoring.start, since)):
            self._release(self._analyse(period))
            since = period[1]
        holds.settle(self.site, self.task, finished=since == monitoring.end)

    def _next_period(self, covered: tuple[date, date]) -> tuple[date, date] | None:
        floor = self.site.policy().floor
        return next_period(
            self.task.pinned, self._snapshot, released=[covered], today=self.today(), floor=floor
        )

    def _release(self, result: LocalResult) -> Refusal | None:
        """Store the exact results, the adapted models and what the gate allows, all or nothing."""
        exact = to_json(exact_results(result, self.task.pinned.plan))
        adapted = {each.model: each.adapted for each in result.examinations[0].decisions if each.adapted}
        # The gate is slow beside a transaction, so it runs outside one, and again only if its inputs moved.
        grounds = self._grounds()
        outcome = self._gate(result)
        with self.site.state.transaction():
            if self._grounds() != grounds:
                outcome = self._gate(result)
            kept.store(self.site, self.task, result.period, exact, adapted)
            if isinstance(outcome, Refusal):
                return outcome
            if isinstance(outcome, Hold):
                holds.add(self.site, self.task, outcome)
            else:
                outbox.add(self.site, self.task, outcome)
            if not result.period:
                holds.settle(self.site, self.task)
        return None

    def _grounds(self) -> object:
        return self._approved(), self.site.policy(), len(outbox.LedgerEntries(self.site))

    def _gate(self, result: LocalResult) -> Cleared | Hold | Refusal:
        ledger = Ledger(self.site.key("ledger"), outbox.LedgerEntries(self.site))
        return gate(self._approved(), result, self.site.policy(), ledger)
