"""A coordinator and two sites, all real processes, and the test of whether a study came through unharmed."""

import itertools
import json
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import date

import psutil

from sitefit import Model
from sitefit.api import Client
from sitefit.client import Unreachable
from sitefit.protocol.task import ENDED
from sitefit_agent.store import audit, kept, ledger_entries, models, outbox, tasks
from sitefit_agent.store.site import open_site
from tests.agent import scene
from tests.support.agent import Agent
from tests.support.command import wait_until
from tests.support.coordinator import Coordinator
from tests.support.relay import Relay

# The model's risks are too low, so each site also has an adapted model to make after its release.
MODEL = scene.model(intercept=-4.6)
METHODS = ("as_is", "recalibrate")
ADAPTED = "SELECT content FROM adapted_models WHERE study = ?"


def undated(content):
    """All of an adapted model but the day that it was made, which follows the site's clock."""
    model = Model.from_bytes(content)
    record = model.manifest.validation.model_copy(update={"version": "undated", "made_on": date.min})
    return model.with_validation(record, name=model.name).digest


class Hospital(Agent):
    """A site that reaches the coordinator through a relay of its own."""

    def __init__(self, folder, name, invitation, relay, **options):
        self.name, self.relay = name, relay
        rows = scene.patients(1500, seed=sum(name.encode()))
        self.extract = scene.write_rows(folder / f"{name}.csv", rows)
        super().__init__(folder / name, relay.redirect(invitation), self.extract, patient_id="id", **options)
        self.settle_for(0)

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def kill_worker(self):
        """If none is running, the next one dies as it starts."""
        with suppress(psutil.NoSuchProcess):
            wait_until(self.workers)[0].kill()

    def forget_models(self):
        """As the agent does when it has been idle for a while, so that the next task fetches its model."""
        with open_site(self.home) as site:
            models.discard_unused(site)

    def events(self, study):
        with open_site(self.home) as site:
            return Counter(entry.event for entry in audit.entries(site.state) if entry.study == study)

    def has_finished(self, study):
        with open_site(self.home) as site:
            (task,) = tasks.of_study(site, study)
            return outbox.is_delivered(site, task) and not task.owes_models

    def holdings(self, study):
        """What the study has left at the site."""
        with open_site(self.home) as site:
            (task,) = tasks.of_study(site, study)
            return {
                "status": (task.status.state, task.cause),
                "exact": kept.results(site, study).results,
                "adapted": [undated(content) for (content,) in site.state.run(ADAPTED, study)],
                "ledger": set(ledger_entries.StoredEntries(site)),
            }

    def has_intact_audit_log(self):
        with open_site(self.home) as site:
            return audit.verify(site.state).intact


class Network(ExitStack):
    """Faults strike `north`. `south` shows that they harm no one else.

    With `postgres` there are two replicas. It begins with an undisturbed study, which later ones must equal.
    """

    def __init__(self, folder, *, postgres=None):
        super().__init__()
        self.folder, self.postgres = folder, postgres
        self._numbers = itertools.count(1)

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def _start(self):
        database = self.postgres and self.postgres.new_database()
        self.replicas = [
            self.enter_context(Coordinator(self.folder / "coordinator", database=database))
            for _ in range(2 if database else 1)
        ]
        self.lead = self.enter_context(Client(self.relay().url, self.replicas[0].token))
        self.lead.publish(MODEL)
        self.north, self.south = self.sites = [
            self.enter_context(self.join(name)) for name in ("north", "south")
        ]
        self._undisturbed = self._outcome(self.submit())
        assert all(outcome["adapted"] for outcome in self._undisturbed.values())

    def relay(self):
        return self.enter_context(Relay(*(replica.port for replica in self.replicas)))

    def join(self, name, relay=None, **options):
        return Hospital(self.folder, name, self.lead.invite(name), relay or self.relay(), **options)

    def next_study(self):
        return f"study-{next(self._numbers):04}"

    def submit(self, study=None, **settings):
        settings = {"methods": METHODS, "sites": ("north", "south"), **settings}
        return self.lead.submit(scene.plan(study or self.next_study(), **settings)).study

    def revive(self):
        """Start whatever has died, as a service manager would."""
        for each in (*self.replicas, *self.sites):
            if each.process.poll() is not None:
                each.start()

    def states(self, study):
        with suppress(Unreachable):
            return {task.site: (task.state, task.code) for task in self.lead.status(study).tasks}
        return {}

    def reaches(self, study, site, state, code=None):
        def arrived():
            found = self.states(study).get(site, (None, None))
            assert found == (state, code) or found[0] not in ENDED, found
            return found == (state, code)

        wait_until(arrived)

    def check(self, study):
        """Each site has exactly one result, the undisturbed one, and no one had to do anything."""
        assert self._outcome(study) == self._undisturbed

    def _outcome(self, study):
        for site in self.sites:
            self.reaches(study, site.name, "done")
            wait_until(lambda site=site: site.has_finished(study))
        revisions = self.lead.study(study).revisions
        assert sorted(revision.site for revision in revisions) == ["north", "south"]
        stored = {revision.site: revision.releases for revision in revisions}
        return {site.name: self._outcome_at(site, study, stored[site.name]) for site in self.sites}

    def _outcome_at(self, site, study, stored):
        (release,) = stored
        events = site.events(study)
        assert (events["released"], events["receipt"], events["held"]) == (1, 1, 0), events
        content = json.loads(self.lead.release(study, release.digest))
        del content["task"], content["plan_digest"]
        return {"release": content, **site.holdings(study)}
