"""One site's trouble, or the lead's cancellation, leaves finished work alone."""

import math

from tests.faults.faults import to
from tests.support.relay import BEFORE

DONE = ("done", None)


def test_a_site_that_fails_harms_no_other_and_can_be_retried(network):
    away = network.north.extract.rename(network.folder / "away.csv")
    try:
        study = network.submit()
        network.reaches(study, "north", "failed", "data_unreadable")
    finally:
        away.rename(network.north.extract)
    network.reaches(study, "south", "done")
    before = network.lead.results(study, site="south").results
    assert {row.n for row in before} == {1500}
    network.lead.retry(study)
    network.reaches(study, "north", "done")
    assert network.lead.results(study, site="south").results == before
    assert network.south.events(study)["released"] == 1


def test_a_cancellation_keeps_what_has_arrived_and_admits_nothing_later(network):
    relay = network.north.relay
    trap = relay.trap(to("/releases/"), BEFORE, times=math.inf)
    study = network.submit()
    assert trap.sprung.wait(120)
    network.reaches(study, "south", "done")
    before = network.lead.results(study).results
    assert {row.site for row in before} == {"south"}
    network.lead.cancel(study)
    trap.times = 0
    network.check(network.submit())
    assert network.states(study) == {"north": ("cancelled", None), "south": DONE}
    assert network.lead.results(study).results == before
