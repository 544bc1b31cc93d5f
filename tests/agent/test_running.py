"""A real agent, its worker and a real coordinator."""

import json
import os
import re
import shlex
import shutil
import sqlite3
import stat
from contextlib import closing
from datetime import date

import psutil
import pytest

from sitefit.models.model import Model
from sitefit.protocol.plan import FineTuning, Monitoring
from sitefit.protocol.task import Invitation
from sitefit_agent.store import models
from sitefit_agent.store.site import open_site
from tests.agent import scene
from tests.support.agent import Agent
from tests.support.command import free_port, has_ended, sitefit, wait_until
from tests.support.coordinator import Coordinator

SLOW = {"methods": ("fine_tune",), "fine_tune": FineTuning(epochs=1000, batch_size=8)}


@pytest.fixture(scope="module")
def coordinator(tmp_path_factory):
    with Coordinator(tmp_path_factory.mktemp("coordinator") / "home") as running:
        running.client().publish(scene.model())
        yield running


class Hospital(Agent):
    def __init__(self, coordinator, folder, name, **options):
        self.name, self.lead = name, coordinator.client()
        self.extract = scene.write_rows(folder / "extract.csv", scene.patients(1200))
        super().__init__(folder / "home", self.lead.invite(name), self.extract, patient_id="id", **options)
        self.settle_for(0)

    def submit(self, study, **settings):
        self.lead.submit(scene.plan(study, sites=(self.name,), **settings))

    def reaches(self, study, state, code=None):
        def found():
            (task,) = self.lead.status(study).tasks
            assert task.state == state or task.state != "failed", self.log
            return (task.state, task.code) == (state, code)

        wait_until(found, 60)

    def worker(self):
        return wait_until(psutil.Process(self.process.pid).children)[0]


def command_in(advice, start):
    return shlex.split(re.search(f"`sitefit ({start} .*?)`", advice)[1])


@pytest.mark.parametrize("approval", ["standing", "personal"])
def test_the_advice_on_an_approval_that_is_too_old_leads_to_a_result(coordinator, tmp_path, approval):
    site, study = Hospital(coordinator, tmp_path, approval, standing=approval == "standing"), f"by-{approval}"
    scene.weigh(site.home, site.extract)
    site.submit(study)
    if approval == "personal":
        site.command("approve", study, "--yes")
    with open_site(site.home) as opened:
        scene.age_approvals(opened)
    with site:
        site.reaches(study, "refused", "approval_too_old")
        to_the_lead = site.lead.status(study).tasks[0].next_step
        approve = command_in(to_the_lead, "agent")
        wait_until(lambda: "refused" in site.log)
        for to_the_site in (site.log, site.command("status").stdout, json.dumps(site.json("doctor"))):
            assert command_in(to_the_site, "agent approve") == approve
        approved = sitefit(*approve, "--yes", "--home", site.home)
        assert "counts are weighted" in " ".join(approved.stdout.split())
        retry = command_in(approved.stderr, "study")
        assert retry == command_in(to_the_lead, "study")
        sitefit(*retry, env=coordinator.env)
        site.reaches(study, "done")
    entries = site.json("audit")["entries"]
    assert (
        "weighted_counts"
        in [each for each in entries if each["event"] == "approved"][-1]["details"]["additions"]
    )


def test_a_finished_study_is_approved_again_for_what_its_approval_left_out(coordinator, tmp_path):
    site = Hospital(coordinator, tmp_path, "early", standing=False)
    site.submit("partial")
    site.command("approve", "partial", "--yes")
    with open_site(site.home) as opened:
        scene.age_approvals(opened)
    with site:
        site.reaches("partial", "done")
        approved = site.command("approve", "partial", "--yes")
        assert "would also leave after a new approval" in approved.stdout
        assert "nothing to approve" in site.command("approve", "partial", "--yes").stderr
        sitefit(*command_in(approved.stderr, "study"), env=coordinator.env)
        site.reaches("partial", "done")
        assert "to rerun this site" in site.command("refuse", "partial", "--reason", "No", status=2).stderr
    released = (each["details"] for each in site.json("audit")["entries"] if each["event"] == "cleared")
    assert ["variables" in json.loads(each["content"]) for each in released] == [False, True]


def test_a_study_from_approval_to_withdrawal(coordinator, tmp_path):
    with Hospital(coordinator, tmp_path, "careful", standing=False) as site:
        site.home.joinpath("policy.toml").write_text("review_every_release = true\n")
        site.submit("whole", methods=("as_is", "recalibrate"))
        site.reaches("whole", "awaiting_approval")
        site.command("approve", "whole", "--yes", "--ethics", "27/AB/0001")
        site.reaches("whole", "held", "held_for_review")
        (held,) = site.json("show", "whole")["held"]
        site.command("release", "whole", "--name", "Officer", "--reason", "Aggregates only")
        site.reaches("whole", "done")

        exact = site.json("results", "whole")["results"][0]
        released = site.lead.results("whole").results[0]
        assert exact["n"] == 1200
        assert released.metrics["auroc"].value == round(exact["metrics"]["auroc"]["value"], 3)
        site.command("save-model", "whole", "--out", tmp_path / "adapted.model")
        assert Model.load(tmp_path / "adapted.model").manifest.local_only

        site.command("withdraw", "whole", "--yes")
        site.reaches("whole", "refused", "withdrawn")
        assert not site.lead.results("whole").results
        log = {entry["event"]: entry for entry in site.json("audit")["entries"]}
        assert log["approved"]["details"]["ethics"] == "27/AB/0001"
        assert log["signed_off"]["actor"] == "Officer"
        assert log["released"]["details"]["content"] == held["content"]
        assert log["receipt"]["details"]["digest"] == held["digest"]
        assert site.json("audit", "--verify")["intact"]
        if os.name == "posix":
            assert not [
                p for p in (site.home, *site.home.iterdir()) if stat.S_IMODE(p.stat().st_mode) & 0o077
            ]


def test_the_idle_agent_is_small_and_alone(coordinator, tmp_path):
    with Hospital(coordinator, tmp_path, "idle") as site:
        site.submit("idle")
        site.reaches("idle", "done")
        supervisor, worker = psutil.Process(site.process.pid), site.worker()
        loaded = " ".join(region.path for region in supervisor.memory_maps())
        assert "numpy" not in loaded and "pyarrow" not in loaded
        assert supervisor.memory_info().rss < 60 << 20
        assert not [each for each in supervisor.net_connections() if each.status == psutil.CONN_LISTEN]
        assert "already running" in site.command("run", status=2).stderr
        assert site.stop() == 0
        assert has_ended(worker)


def test_kills_cost_nothing_and_a_cancel_stops_the_worker(coordinator, tmp_path):
    with Hospital(coordinator, tmp_path, "killed") as site:
        site.submit("killed")
        site.worker().kill()
        wait_until(lambda: "ended unexpectedly" in site.log)
        orphan = site.worker()
        site.kill()
        wait_until(lambda: has_ended(orphan), 10)
        site.start()
        site.reaches("killed", "done")
        assert [entry["event"] for entry in site.json("audit")["entries"]].count("released") == 1

        site.submit("cancelled", **SLOW)
        site.reaches("cancelled", "running")
        worker = site.worker()
        site.lead.cancel("cancelled")
        wait_until(lambda: has_ended(worker), 10)


def test_a_suspended_worker_is_replaced_and_the_plan_is_not_blamed(coordinator, tmp_path):
    with Hospital(coordinator, tmp_path, "halted") as site:
        site.submit("halted")
        worker = site.worker()
        worker.suspend()
        site.reaches("halted", "done")
        assert has_ended(worker) and "suspended the worker" in site.log
        assert psutil.Process(site.process.pid).memory_info().rss < 60 << 20


def test_a_worker_that_is_always_killed_fails_its_task_alone(coordinator, tmp_path):
    with Hospital(coordinator, tmp_path, "starved") as site:
        site.submit("starved", **SLOW)
        for death in range(1, 6):
            site.worker().kill()
            wait_until(lambda death=death: site.log.count("ended unexpectedly") == death)
        site.reaches("starved", "failed", "out_of_memory")
        site.submit("next")
        site.reaches("next", "done")


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="limits another process's writes")
def test_an_agent_that_cannot_write_waits_until_it_can(coordinator, tmp_path):
    with Hospital(coordinator, tmp_path, "full") as site:
        supervisor = psutil.Process(site.process.pid)
        limits = supervisor.rlimit(psutil.RLIMIT_FSIZE)
        supervisor.rlimit(psutil.RLIMIT_FSIZE, (4096, limits[1]))
        site.submit("full")
        wait_until(lambda: "has room" in site.log)
        supervisor.rlimit(psutil.RLIMIT_FSIZE, limits)
        site.reaches("full", "done")


def test_a_bad_cell_reaches_doctor_and_nowhere_else(coordinator, tmp_path):
    with Hospital(coordinator, tmp_path, "messy") as site:
        scene.write_rows(site.extract, [row | {"marker": "SECRET-CELL"} for row in scene.patients()])
        site.submit("messy")
        site.reaches("messy", "failed", "unclear_values")
        assert "SECRET-CELL" in site.command("doctor", status=1).stdout
        assert "SECRET-CELL" not in site.log + json.dumps(site.json("audit"))
        scene.write_rows(site.extract, scene.patients())
        assert site.json("doctor")["ok"]


def test_a_failed_study_can_be_mapped_and_retried(coordinator, tmp_path):
    with Hospital(coordinator, tmp_path, "renamed") as site:
        rows = [
            {("age_years" if name == "age" else name): cell for name, cell in row.items()}
            for row in scene.patients()
        ]
        scene.write_rows(site.extract, rows)
        site.submit("renamed")
        site.reaches("renamed", "failed", "missing_feature")
        site.stop()
        with open_site(site.home) as stopped:
            models.discard_unused(stopped)
        site.command("map", "--yes")
        site.start()
        sitefit("study", "rerun", "renamed", "--site", "renamed", "--reason", "Mapped", env=coordinator.env)
        site.reaches("renamed", "done")


def test_a_model_that_is_not_the_pinned_one_is_refused_until_the_right_one_comes(coordinator, tmp_path):
    pinned = scene.model("swapped")
    coordinator.client().publish(pinned)

    def serve(model):
        with closing(sqlite3.connect(coordinator.home / "coordinator.db")) as store, store:
            store.execute(
                "UPDATE model_files SET content = ? WHERE digest = ?", (model.to_bytes(), pinned.digest)
            )

    serve(scene.model("swapped", intercept=0))
    with Hospital(coordinator, tmp_path, "wary") as site:
        site.submit("wary", models=("swapped",))
        wait_until(lambda: f"is not model {pinned.digest[:12]}" in site.log)
        assert "running" not in site.log and not site.lead.results("wary").results
        serve(pinned)
        site.reaches("wary", "done")


def test_pause_rotation_and_monitoring(coordinator, tmp_path):
    with Hospital(coordinator, tmp_path, "monitored") as site:
        rows = scene.patients(1200)
        scene.write_rows(site.extract, rows[:700])
        site.command("pause")
        site.command("rotate-token")
        year = Monitoring(every="quarter", start=date(2024, 1, 1), end=date(2025, 1, 1), follow_up_days=0)
        site.submit("drift", monitoring=year)
        site.reaches("drift", "queued", "paused")
        site.command("resume")
        wait_until(lambda: len(site.lead.results("drift").periods) == 2)
        site.reaches("drift", "queued", "extract_behind")
        scene.write_rows(site.extract, rows)
        site.reaches("drift", "done")
        assert [period.start.month for period in site.lead.results("drift").periods] == [1, 4, 7, 10]


def test_the_last_period_overtakes_held_ones_and_a_refused_one_leaves_a_gap(coordinator, tmp_path):
    with Hospital(coordinator, tmp_path, "gapped") as site:
        site.home.joinpath("policy.toml").write_text(
            "standing_approval = true\nreview_every_release = true\n"
        )
        year = Monitoring(every="quarter", start=date(2024, 1, 1), end=date(2025, 1, 1), follow_up_days=0)
        site.submit("gapped", monitoring=year)
        site.reaches("gapped", "held", "held_for_review")
        held = site.json("show", "gapped")["held"]
        for quarter in (3, 0):
            site.command(
                "release", "gapped", "--name", "A", "--reason", "B", "--digest", held[quarter]["digest"]
            )
            site.reaches("gapped", "held", "held_for_review")
        site.command("refuse", "gapped")
        site.reaches("gapped", "done")
        assert [period.start.month for period in site.lead.results("gapped").periods] == [1, 10]


def test_a_restored_coordinator_is_sent_what_it_lacks(tmp_path):
    with Coordinator(tmp_path / "coordinator") as coordinator:
        coordinator.client().publish(scene.model())
        site = Hospital(coordinator, tmp_path, "north")
        site.submit("kept")
        site.submit("left")
        coordinator.stop()
        shutil.copytree(coordinator.home, tmp_path / "backup")
        coordinator.start()
        with site:
            site.reaches("kept", "done")
            site.reaches("left", "done")
            site.command("withdraw", "left", "--yes")
            before = site.lead.results("kept")
            site.extract.unlink()
            coordinator.kill()
            coordinator.home.rename(tmp_path / "lost")
            (tmp_path / "backup").rename(coordinator.home)
            coordinator.start()
            site.reaches("kept", "done")
            site.reaches("left", "refused", "withdrawn")
            assert site.lead.results("kept") == before


def test_a_failed_join_leaves_nothing_and_spends_nothing(coordinator, tmp_path, extract):
    invitation, home = coordinator.client().invite("joiner"), tmp_path / "home"
    nowhere = Invitation.decode(invitation).model_copy(update={"url": f"http://127.0.0.1:{free_port()}"})

    def join(invitation, column="id", **options):
        return sitefit(
            "agent", "join", invitation, "--home", home, "--data", extract, "--patient-id", column, **options
        )

    assert 'no column "nhs"' in join(invitation, "nhs", status=2).stderr
    assert "Cannot reach" in join(nowhere.encode(), status=1).stderr
    assert not home.exists()
    join(invitation)
    assert sorted(path.name for path in home.iterdir()) == ["dataset.toml", "policy.toml", "state.sqlite"]

    # As if the answer had been lost: the invitation is spent, and the home has not yet joined.
    (home / "state.sqlite").rename(home / "state.joining")
    join(invitation)

    home = tmp_path / "second"
    assert "invitation" in join(invitation, status=2).stderr
    assert not home.exists()
