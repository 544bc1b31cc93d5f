"""A coordinator's rules on a real database, with a clock that tests move and sites that really release."""

import secrets

from sitefit.domain.schema import digest_of
from sitefit.models.model import Model
from sitefit.protocol.plan import PinnedPlan, Plan
from sitefit.protocol.task import Invitation, Poll, Status
from sitefit.rest.registry import NewInvitation
from sitefit_agent.analysis import run_plan
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.gate.additions import additions_in
from sitefit_agent.gate.answers import ApprovedTask
from sitefit_agent.gate.gate import gate
from sitefit_agent.gate.ledger import Ledger
from sitefit_agent.gate.policy import Policy
from sitefit_coordinator.coordinator import OPERATOR
from sitefit_coordinator.identity import sites, users
from sitefit_coordinator.identity.access import Caller, find_study, identify_bearer
from sitefit_coordinator.studies import lifecycle, progress, record, registry, results, tasks
from tests.support.releases import logistic, patients

POLL = Poll(protocol=1, version="0.1.0")
HOLDER = "a" * 32


def release_for(task, site, fetch, frame=None, period=None, **reading):
    """What the real analysis and gate make of a task, on simulated patients. `fetch` gets a model's bytes."""
    pinned = PinnedPlan.model_validate(task.plan)
    models = {model.reference: Model.from_bytes(fetch(model.digest_at(site))) for model in pinned.models}
    frame = patients(400, seed=len(site)) if frame is None else frame
    local = run_plan(
        pinned, site, models, Snapshot.of(frame, patient_id="id", **reading), seed=1, period=period
    )
    approved = ApprovedTask(id=task.id, site=site, plan=pinned, standing=True, additions=additions_in(pinned))
    return gate(approved, local, Policy(), Ledger(b"secret", {})).content


def answer(client, site, study, frame=None, period=None, **reading):
    """Play a site's agent over HTTP, and return the bytes that it sent."""
    task = [task for task in client.poll(POLL).tasks if task.study == study][-1]
    content = release_for(task, site, client.model, frame, period, **reading)
    client.upload(task.id, content)
    return content


class Clock:
    now = 1_800_000_000.0

    def __call__(self):
        return self.now


class Scene:
    """An admin, the model `m`, and the sites north and east."""

    def __init__(self, database, clock):
        self.database, self.clock, self.sites = database, clock, {}
        with database.write() as tx:
            self.admin = Caller("admin", "admin", users.add(tx, OPERATOR, "admin", "admin").id)
        self.publish(logistic())
        for name in ("north", "east"):
            self.join(self.invite(name))

    def write(self, rule, *arguments):
        with self.database.write() as tx:
            return rule(tx, *arguments)

    def read(self, rule, *arguments):
        with self.database.read() as tx:
            return rule(tx, *arguments)

    def publish(self, model):
        return self.write(registry.publish, "admin", model)

    def invite(self, name):
        issued = self.write(sites.invite, self.admin, NewInvitation(site=name), "http://127.0.0.1")
        return Invitation.decode(issued.invitation)

    def join(self, invitation, token=None):
        token = token or secrets.token_hex()
        self.write(sites.join, self.read(identify_bearer, invitation.secret), digest_of(token.encode()))
        self.sites[invitation.site] = self.read(identify_bearer, token)
        tasks.check_in(self.database, self.sites[invitation.site], POLL)
        return token

    def plan(self, **settings):
        return Plan(**{"name": "s", "models": ["m"], "methods": ["as_is"], **settings})

    def submit(self, **settings):
        self.write(lifecycle.submit, self.admin, self.plan(**settings))

    def change(self, rule, *arguments, study="s"):
        self.write(lambda tx: rule(tx, self.admin, find_study(tx, self.admin, study), *arguments))

    def about(self, rule, *arguments, study="s"):
        return self.read(lambda tx: rule(tx, find_study(tx, self.admin, study), *arguments))

    def status(self, study="s"):
        return self.about(progress.progress, study=study)

    def states(self, study="s"):
        return {task.site: task.state for task in self.status(study).tasks}

    def study(self, study="s"):
        return self.about(record.describe, study=study)

    def results(self, plan=None):
        return self.about(results.derived, plan).results

    def sizes(self, plan=None):
        return {row.site: row.n for row in self.results(plan).results}

    def task(self, site, study="s"):
        inbox = tasks.inbox(self.database, self.sites[site])
        return [task for task in inbox.tasks if task.study == study][-1]

    def lease(self, site, holder=HOLDER):
        return tasks.lease(self.database, self.sites[site], self.task(site).id, holder)

    def report(self, site, state, code=None, feature=None, study="s"):
        status = Status(state=state, code=code, feature=feature)
        tasks.report(self.database, self.sites[site], self.task(site, study).id, status)

    def release(self, site, frame=None, study="s", period=None):
        def fetch(digest):
            return self.read(tasks.model_file, self.sites[site], digest)

        return release_for(self.task(site, study), site, fetch, frame, period)

    def upload(self, site, content, study="s"):
        task = self.task(site, study).id
        return tasks.receive(self.database, self.sites[site], task, digest_of(content), content)

    def finish(self, site, frame=None, study="s", period=None):
        return self.upload(site, self.release(site, frame, study, period), study)
