"""Two replicas on PostgreSQL, behind a balancer."""

import pytest

from tests.faults.faults import WITH_POSTGRES, Fault, random_faults, suffer
from tests.faults.network import Network
from tests.support.postgres import Postgres


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """With a PostgreSQL of its own, which it may stop."""
    with Postgres() as postgres, Network(tmp_path_factory.mktemp("cluster"), postgres=postgres) as running:
        yield running


@pytest.mark.parametrize("step", ["task offered", "lease granted", "release half sent", "release stored"])
@pytest.mark.parametrize("victim", ["replica", "database"])
def test_the_loss_of_a_replica_or_a_restart_of_the_database_changes_nothing(cluster, victim, step):
    suffer(cluster, Fault(victim, step))


def test_a_short_run_of_random_faults(cluster):
    for fault in random_faults(seed=1, count=8, victims=WITH_POSTGRES):
        suffer(cluster, fault)
    assert all(site.has_intact_audit_log() for site in cluster.sites)
    assert not any("unexpected fault" in replica.log.read_text() for replica in cluster.replicas)
