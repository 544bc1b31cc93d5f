"""Leases, statuses and releases."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit_coordinator.identity import sites
from sitefit_coordinator.identity.access import find_study
from sitefit_coordinator.refusals import Conflict, Incompatible, NotFound
from sitefit_coordinator.store.database import Database
from sitefit_coordinator.store.topics import site_topic, study_topic
from sitefit_coordinator.studies import lifecycle, results, tasks
from tests.coordinator.scene import HOLDER, POLL
from tests.support.releases import patients

OTHER = "b" * 32


def test_a_lease_has_one_holder_until_it_expires(scene):
    scene.submit()
    scene.lease("north")
    scene.clock.now += tasks.LEASE_SECONDS - 1
    scene.lease("north")
    scene.clock.now += tasks.LEASE_SECONDS - 1
    scene.report("north", "queued")
    with pytest.raises(Conflict, match="Another agent"):
        scene.lease("north", OTHER)
    scene.clock.now += 1
    scene.lease("north", OTHER)
    with pytest.raises(Conflict):
        scene.lease("north")
    assert scene.states() == {"east": "queued", "north": "running"}


@pytest.mark.parametrize("successor", [HOLDER, OTHER], ids=["the same agent", "a copy"])
def test_the_agent_that_has_a_new_token_has_the_lease_at_once(scene, successor):
    scene.submit()
    scene.lease("north")
    with scene.database.write() as tx:
        sites.rotate_token(tx, scene.sites["north"], "c" * 64)
    scene.sites["north"] = replace(scene.sites["north"], secret="c" * 64)
    tasks.check_in(scene.database, scene.sites["north"], POLL.model_copy(update={"holder": successor}))
    scene.lease("north", successor)
    with pytest.raises(Conflict, match="Another agent"):
        scene.lease("north", "d" * 32)


def test_of_many_holders_on_two_replicas_one_wins(scene, url):
    scene.submit()
    replicas, task = (scene.database, Database(url, clock=scene.clock)), scene.task("north").id

    def wins(number):
        try:
            return bool(tasks.lease(replicas[number % 2], scene.sites["north"], task, f"{number:032x}"))
        except Conflict:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(wins, range(8))) == 1
    replicas[1].close()


def test_a_task_that_never_finishes_fails_and_can_be_retried(scene):
    scene.submit()
    for _ in range(tasks.MAX_ATTEMPTS):
        scene.lease("north")
        scene.clock.now += tasks.LEASE_SECONDS
    with pytest.raises(Conflict, match="never finished"):
        scene.lease("north")
    assert (scene.task("north").code, scene.status().failed) == (Code.TOO_MANY_ATTEMPTS, ("north",))
    scene.change(lifecycle.retry)
    assert (scene.task("north").revision, scene.task("east").revision, scene.status().failed) == (2, 1, ())


def test_an_upload_is_stored_once_as_it_came(scene):
    scene.submit()
    content, other = scene.release("north"), scene.release("north", patients(500))
    receipt = scene.upload("north", content)
    scene.clock.now += 100
    assert scene.upload("north", content) == receipt
    with pytest.raises(Conflict, match="it is done"):
        scene.upload("north", other)
    assert scene.about(results.release, receipt.release) == content
    assert scene.task("north").received == (receipt.release,)
    assert scene.study().looks == {"east": 0, "north": 1}


def test_a_release_is_checked_as_strictly_as_it_was_built(scene):
    scene.submit()
    content = scene.release("north")
    for altered in (content + b" ", content[:-1] + b',"zzz":"MARKER"}', b"", scene.release("east")):
        with pytest.raises(BadInput) as refusal:
            scene.upload("north", altered)
        assert "MARKER" not in str(refusal.value)
    assert scene.states()["north"] == "queued"


def test_a_status_carries_only_the_plans_words_and_cannot_undo_an_end(scene):
    scene.submit()
    for status in [
        ("failed", Code.MISSING_FEATURE, "a name from a patient row"),
        ("done",),
        ("running",),
        ("held", "withdrawn"),
    ]:
        with pytest.raises(BadInput):
            scene.report("north", *status)
    scene.finish("north")
    for status in [("queued",), ("failed", Code.INTERNAL_ERROR), ("refused", Code.DECLINED)]:
        with pytest.raises(Conflict):
            scene.report("north", *status)


def test_status_says_why_and_what_next(scene):
    def north():
        task = scene.status().tasks[0]
        return f"{task.why} {task.next_step}"

    scene.invite("far west")
    scene.submit(sites=["north", "far west"])
    assert scene.status().tasks[1].why == "The site has not joined yet."
    scene.clock.now += 100
    assert north().startswith("The site's agent is offline. Ask the site to check its connection")
    scene.report("north", "awaiting_approval")
    assert "`sitefit agent approve s`" in north()
    scene.lease("north")
    scene.clock.now += tasks.LEASE_SECONDS
    assert "stopped, or lost its connection" in north()
    scene.report("north", "held", Code.HELD_UNEVEN_WEIGHTS)
    assert "`sitefit agent show s`" in north()
    for _ in range(2):
        scene.report("north", "failed", Code.MISSING_FEATURE, "z")
    assert 'It concerns "z"' in north() and "`sitefit study retry s --site north`" in north()


def test_a_change_wakes_only_its_own_site_and_a_renewal_no_one(scene):
    scene.submit()
    tick = max(scene.database.changed_since(0).values())
    scene.lease("north")
    changed = scene.database.changed_since(tick)
    assert set(changed) == {site_topic(scene.sites["north"].id), study_topic("s")}
    scene.lease("north")
    assert scene.database.changed_since(tick) == changed


def test_withdrawal_removes_every_revision_from_the_results_even_when_locked(scene):
    scene.submit()
    receipt = scene.finish("north")
    scene.change(lifecycle.rerun, lifecycle.Rerun(site="north", reason="wrong unit"))
    scene.finish("north", patients(500))
    scene.finish("east")
    scene.change(lifecycle.lock)
    assert scene.read(find_study, scene.sites["north"], "s")
    for _ in range(2):
        scene.report("north", "refused", Code.WITHDRAWN)
    assert scene.sizes() == {"east": 400}
    assert scene.study().looks == {"east": 1, "north": 2}
    with pytest.raises(NotFound):
        scene.about(results.release, receipt.release)
    with pytest.raises(NotFound):
        scene.read(find_study, scene.sites["north"], "s")


def test_a_monitored_task_takes_one_release_a_period_in_any_order(scene):
    months = [date(2024, month, 1) for month in range(1, 5)]
    frame = pd.concat(patients(200, seed=day.month).assign(date=pd.Timestamp(day)) for day in months[:3])
    monitoring = {"every": "month", "start": months[0], "end": months[3]}
    with pytest.raises(BadInput, match=r"Under \[monitoring\], add follow_up_days = 28"):
        scene.submit(sites=["north"], monitoring=monitoring)
    scene.submit(sites=["north"], monitoring=monitoring | {"follow_up_days": 28})
    assert not scene.status().settled
    scene.finish("north", frame, period=months[0:2])
    assert scene.states() == {"north": "queued"} and scene.status().settled
    with pytest.raises(Conflict, match="overlaps"):
        scene.finish("north", frame, period=(months[0], months[2]))
    february = scene.release("north", frame, period=months[1:3])
    scene.finish("north", frame, period=months[2:4])
    assert scene.states() == {"north": "queued"}
    assert [period.start for period in scene.results().periods] == [months[0], months[2]]
    scene.upload("north", february)
    assert scene.states() == {"north": "done"}
    assert [period.start for period in scene.results().periods] == months[:3]


def test_another_protocol_is_refused_with_who_must_upgrade(scene):
    with pytest.raises(Incompatible, match="Upgrade the coordinator"):
        tasks.check_in(scene.database, scene.sites["north"], POLL.model_copy(update={"protocol": 2}))
