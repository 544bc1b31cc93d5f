"""200 seeded random faults, one for each study, against two agents, two replicas and PostgreSQL.

After each, both sites must have exactly the result of an undisturbed study.
`python -m benchmarks.faults COUNT SEED` runs another number, or others.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.faults.faults import WITH_POSTGRES, random_faults, suffer
from tests.faults.network import Network
from tests.support.postgres import Postgres


def main(count=200, seed=0):
    faults, start = list(random_faults(seed, count, WITH_POSTGRES)), time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Network(Path(folder), postgres=postgres) as network,
    ):
        for number, fault in enumerate(faults, start=1):
            print(f"{number:3}. {fault}", flush=True)
            suffer(network, fault)
        assert all(site.has_intact_audit_log() for site in network.sites)
        assert not any("unexpected fault" in replica.log.read_text() for replica in network.replicas)
    victims = ", ".join(
        f"{victim} {n}" for victim, n in Counter(each.victim for each in faults).most_common()
    )
    print(
        f"{count} faults ({victims}) in {time.perf_counter() - start:.0f} s: nothing lost, nothing doubled."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
