"""kill -9 at each step of a task."""

import pytest

from tests.faults.faults import STEPS, Fault, suffer, to
from tests.support.relay import AFTER, BEFORE


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("victim", ["agent", "worker", "coordinator"])
def test_a_kill_changes_nothing(network, victim, step):
    suffer(network, Fault(victim, step))


@pytest.mark.parametrize("moment", [BEFORE, AFTER])
@pytest.mark.parametrize("victim", ["agent", "connection"])
def test_a_failure_is_reported_once_and_never_run_again(network, victim, moment):
    fault, relay = Fault(victim, "status"), network.north.relay
    trap = relay.trap(to("/status"), moment, lambda _: fault.strike(network))
    start = len(relay.exchanges)
    study = network.submit(dataset="absent", sites=("north",))
    assert trap.sprung.wait(120)
    network.revive()
    network.reaches(study, "north", "failed", "unknown_dataset")
    leases = [exchange.path for exchange in relay.exchanges[start:] if "/lease" in exchange.path]
    network.check(network.submit())
    assert [exchange.path for exchange in relay.exchanges].count(leases[0]) == 1


def test_an_approval_and_a_held_release_outlive_both_sides(network):
    def restart_all():
        site.kill()
        network.replicas[0].kill()
        network.revive()
        site.start()

    with network.join("careful", standing=False) as site:
        site.home.joinpath("policy.toml").write_text("review_every_release = true\n")
        study = network.submit(sites=("careful",))
        network.reaches(study, "careful", "awaiting_approval")
        site.command("approve", study, "--yes")
        network.reaches(study, "careful", "held", "held_for_review")
        (held,) = site.json("show", study)["held"]
        restart_all()
        site.command("release", study, "--name", "Officer", "--reason", "Aggregates only")
        network.reaches(study, "careful", "done")
        assert network.lead.release(study, held["digest"]).decode() == held["content"]
        assert [site.events(study)[event] for event in ("approved", "held", "released")] == [1, 1, 1]
