import pytest

from tests.faults.network import Network


@pytest.fixture(scope="package")
def shared_network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("network")) as running:
        yield running


@pytest.fixture
def network(shared_network):
    """One set of processes serves every test, and one test's failure must not fail the next."""
    yield shared_network
    shared_network.north.relay.traps.clear()
    shared_network.revive()
