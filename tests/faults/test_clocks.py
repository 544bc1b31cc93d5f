"""A clock that is a day off, either way, on either side."""

import secrets
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from sitefit.client import Rejected
from tests.coordinator.scene import POLL
from tests.faults.faults import Fault, suffer
from tests.support.needs import need


@contextmanager
def clock_off(environment, days):
    """Processes that start with `environment` get the wrong time of day. Elapsed time stays right.

    Under libfaketime 0.9.10, Python's `time.sleep` fails. An agent sleeps after a failed poll, so one with
    a wrong clock is never put through an outage here.
    """
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    need(library, "libfaketime is not installed")
    wrong = {"LD_PRELOAD": str(library), "FAKETIME": f"{days:+}d", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    environment.update(wrong)
    try:
        yield
    finally:
        for name in wrong:
            del environment[name]


def days_ahead(moment):
    return round((moment - datetime.now(UTC)) / timedelta(days=1))


@pytest.mark.parametrize("days", [1, -1])
def test_an_agents_clock_may_jump_in_mid_task_and_back(network, days):
    with clock_off(network.north.env, days):
        suffer(network, Fault("agent", "lease granted"))
    latest = network.north.json("audit")["entries"][-1]
    assert days_ahead(datetime.fromisoformat(latest["at"])) == days
    suffer(network, Fault("agent", "release made"))


@pytest.mark.parametrize("days", [1, -1])
def test_a_coordinators_clock_may_jump_in_mid_task_and_back(network, days):
    with clock_off(network.replicas[0].variables, days):
        suffer(network, Fault("coordinator", "lease granted"))
    network.check(study := network.submit())
    assert days_ahead(network.lead.study(study).plans[0].submitted_at) == days
    suffer(network, Fault("coordinator", "lease granted"))


def test_a_clock_that_is_put_back_leaves_no_lease_for_a_day_and_no_dead_site_online(network):
    (coordinator,) = network.replicas
    with clock_off(coordinator.variables, 1):
        coordinator.kill()
        coordinator.start()
    with coordinator.enrol("vanished") as site:
        network.submit(sites=("vanished",))
        (task,) = site.poll(POLL).tasks
        site.lease(task.id, secrets.token_hex(16))
        with pytest.raises(Rejected, match="Another agent"):
            site.lease(task.id, secrets.token_hex(16))
        coordinator.kill()
        coordinator.start()
        assert not next(each for each in network.lead.sites() if each.name == "vanished").online
        site.lease(task.id, secrets.token_hex(16))
