"""Connections that are cut, and answers that are lost."""

import math
import time

import pytest

from tests.faults.faults import REQUESTS, Fault, suffer, to
from tests.support.relay import AFTER, BEFORE


@pytest.mark.parametrize("step", REQUESTS)
def test_a_cut_connection_changes_nothing(network, step):
    suffer(network, Fault("connection", step))


def test_joining_survives_a_lost_answer(network):
    relay = network.relay()
    relay.trap(to("/join"), AFTER)
    with network.join("late", relay):
        network.reaches(network.submit(sites=("late",)), "late", "done")
    assert [exchange.status for exchange in relay.exchanges if "/join" in exchange.path] == [204, 204]


def test_a_running_agent_finishes_a_rotation_whose_answer_was_lost(network):
    trap = network.north.relay.trap(to("/token"), AFTER, times=math.inf)
    network.north.command("rotate-token", status=1)
    trap.times = 0
    network.check(network.submit())


def test_an_agent_that_was_stopped_finishes_a_rotation_whose_answer_was_lost(network):
    network.north.kill()
    network.north.relay.trap(to("/token"), AFTER)
    network.north.command("rotate-token", status=1)
    network.revive()
    network.check(network.submit())


@pytest.mark.parametrize("blocked", ["/models/", "/lease", "/releases/"])
def test_a_call_that_a_proxy_blocks_is_tried_ever_less_often_until_it_passes(network, blocked):
    relay = network.north.relay
    network.north.forget_models()
    trap = relay.trap(to(blocked), BEFORE, times=math.inf)
    study = network.submit()
    assert trap.sprung.wait(120)
    start = len(relay.exchanges)
    time.sleep(2)
    calls, trap.times = len(relay.exchanges) - start, 0
    assert calls < 15
    network.check(study)
