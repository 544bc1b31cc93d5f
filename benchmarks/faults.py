"""200 seeded random faults, one for each study, against two agents, two replicas and PostgreSQL.

After each, both sites must have exactly the result of an undisturbed study.
`python -m benchmarks.faults COUNT SEED` runs another number, or others.
"""

import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import takewhile
from pathlib import Path

from tests.faults.faults import WITH_POSTGRES, random_faults, suffer
from tests.faults.network import Network
from tests.support.postgres import Postgres

# Most of a fault's time is spent waiting, so several networks share the list.
NETWORKS = 4


def run(numbered, stopped):
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Network(Path(folder), postgres=postgres) as network,
    ):
        for number, fault in takewhile(lambda _: not stopped.is_set(), numbered):
            try:
                suffer(network, fault)
            except BaseException:
                print(f"{number:3}. FAILED: {fault}\n{network.north.log[-3000:]}", flush=True)
                raise
            print(f"{number:3}. {fault}", flush=True)
        assert all(site.has_intact_audit_log() for site in network.sites)
        assert not any("unexpected fault" in replica.log.read_text() for replica in network.replicas)


def main(count=200, seed=0):
    faults, start = list(random_faults(seed, count, WITH_POSTGRES)), time.perf_counter()
    numbered = list(enumerate(faults, start=1))
    stopped = threading.Event()
    with ThreadPoolExecutor(NETWORKS) as pool:
        runs = [pool.submit(run, numbered[first::NETWORKS], stopped) for first in range(NETWORKS)]
        try:
            for finished in as_completed(runs):
                finished.result()
        finally:
            stopped.set()
    victims = Counter(fault.victim for fault in faults)
    print(", ".join(f"{victim} {times}" for victim, times in victims.most_common()))
    print(f"{count} faults in {time.perf_counter() - start:.0f} s: nothing lost, and nothing doubled.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
