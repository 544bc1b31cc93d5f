"""A disk that fills up, with the logs on it too."""

import errno
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from tests.faults.faults import to
from tests.faults.network import Network
from tests.support.command import wait_until
from tests.support.relay import AFTER, BEFORE


class SmallDisk:
    """A tmpfs that is really filled, for every process on it."""

    def __init__(self, folder):
        self._ballast = folder / "ballast"

    def fill(self, owner):
        with pytest.raises(OSError) as full, self._ballast.open("ab", buffering=0) as ballast:
            for _ in range(1 << 14):
                ballast.write(bytes(4096))
        assert full.value.errno == errno.ENOSPC

    def free(self, owner):
        self._ballast.unlink()


class WriteLimit:
    """For a user who may not mount: every write to a file by one process, or its children, fails."""

    def fill(self, owner):
        self._limit(owner, 0)

    def free(self, owner):
        self._limit(owner, psutil.RLIM_INFINITY)

    def _limit(self, owner, size):
        parent = psutil.Process(owner.process.pid)
        for process in (parent, *parent.children()):
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder], capture_output=True)
    yield folder
    if folder.is_mount():
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def disk(folder):
    return SmallDisk(folder) if folder.is_mount() else WriteLimit()


@pytest.fixture(scope="module")
def network(folder):
    with Network(folder) as running:
        yield running


@pytest.mark.parametrize("call", ["/lease", "/releases/"])
def test_an_agent_waits_for_room(network, disk, call):
    north, study = network.north, network.next_study()
    trap = north.relay.trap(to(call), AFTER, lambda _: disk.fill(north), cuts=False)
    network.submit(study, sites=("north",))
    assert trap.sprung.wait(120)
    # Long enough for several tries. The log may be unable to say so.
    time.sleep(1.5)
    assert not north.events(study)["receipt"]
    disk.free(north)
    network.lead.add_site(study, "south")
    network.check(study)


def test_a_coordinator_waits_for_room_and_stays_readable(network, disk):
    north, (coordinator,) = network.north, network.replicas
    earlier, study = network.submit(), network.next_study()
    network.check(earlier)
    results = network.lead.results(earlier)
    start = len(north.relay.exchanges)
    north.relay.trap(to("/releases/"), BEFORE, lambda _: disk.fill(coordinator), cuts=False)
    network.submit(study, sites=("north",))
    wait_until(lambda: any(each.status == 503 for each in north.relay.exchanges[start:]))
    # Enough lines to fill what is left of the log's last block, and any buffer.
    for _ in range(100):
        assert network.lead.results(earlier) == results
    refused = len(north.relay.exchanges)
    wait_until(lambda: any(each.status for each in north.relay.exchanges[refused:]))
    assert {each.status for each in north.relay.exchanges[start:]} <= {None, 200, 204, 503}
    disk.free(coordinator)
    network.lead.add_site(study, "south")
    network.check(study)
