"""500 simulated agents finish a study through a balancer, two replicas and PostgreSQL.

Two holders contend for every task at the same instant. `python -m benchmarks.load 50` uses fewer agents.
"""

import secrets
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import psycopg

from benchmarks import simulated_agents as agents
from sitefit.api import Client
from sitefit.client import Rejected
from tests.support.coordinator import Coordinator
from tests.support.postgres import Postgres
from tests.support.relay import Relay

SAMPLES = 50
# Each replica has a pool of 40 and a few more, however many agents wait.
MAX_THREADS = 100
STUDY_SECONDS = 600


def contend(client, task, start):
    start.wait(60)
    try:
        return bool(client.lease(task.id, secrets.token_hex(16)))
    except Rejected as refusal:
        assert "Another agent" in str(refusal), refusal
        return False


def run_agent(client, release):
    """Return how many of the two holders got the lease."""
    task, start = agents.await_task(client), threading.Barrier(2)
    with ThreadPoolExecutor(2) as pair:
        leases = sum(pair.map(contend, [client] * 2, [task] * 2, [start] * 2))
    agents.send(client, task, release)
    return leases


def sample_waiting(relay, replicas, database):
    """Over five seconds, the median of the open polls, the threads, the connections, and those in use."""
    query = """SELECT count(*), count(*) FILTER (WHERE state <> 'idle') FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
    samples = []
    with psycopg.connect(database.replace("+psycopg", ""), autocommit=True) as connection:
        for _ in range(SAMPLES):
            polls = sum(each.path.endswith("/poll") and not each.answer for each in relay.exchanges)
            threads = sum(psutil.Process(replica.process.pid).num_threads() for replica in replicas)
            samples.append((polls, threads, *connection.execute(query).fetchone()))
            time.sleep(0.1)
    return [sorted(column)[SAMPLES // 2] for column in zip(*samples, strict=True)]


def cpu_seconds(replicas):
    return sum(sum(psutil.Process(replica.process.pid).cpu_times()[:2]) for replica in replicas)


def check_traffic(relay, count):
    statuses = Counter(each.status for each in relay.exchanges)
    assert statuses[409] == count and set(statuses) <= {200, 201, 204, 409}, statuses
    served_by = defaultdict(set)
    for each in relay.exchanges:
        if each.path.endswith("/lease"):
            served_by[each.path].add(each.port)
    across = sum(len(ports) == 2 for ports in served_by.values())
    print(f"{statuses.total():,} requests and no error. Each of {count} tasks had one lease and one refusal;")
    print(f"  for {across} of them, the two holders reached different replicas.")


def main(count=500):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "home"
        database = stack.enter_context(Postgres()).new_database()
        replicas = [stack.enter_context(Coordinator(home, database=database)) for _ in range(2)]
        relay = stack.enter_context(Relay(*(replica.port for replica in replicas)))
        admin = stack.enter_context(Client(relay.url, replicas[0].token))
        _, (release, *_) = agents.first_study(admin)
        sites = agents.enrol(admin, [f"site {number}" for number in range(count)])

        pool = ThreadPoolExecutor(count)
        running = [pool.submit(run_agent, client, release) for client in sites.values()]
        agents.await_online(admin, sites)
        # Past the first rush, whose idle threads begin to end after ten seconds.
        time.sleep(12)
        polls, threads, connections, in_use = sample_waiting(relay, replicas, database)
        print(f"With {polls} polls open, both replicas together have {threads} threads,")
        print(f"  and {connections} pooled database connections, of which {in_use} are in use.")
        assert polls >= 0.9 * count and in_use <= 2, "waiting polls hold database connections"
        assert threads <= MAX_THREADS, "waiting polls hold threads"

        start, cpu = time.perf_counter(), cpu_seconds(replicas)
        admin.submit(agents.plan("large", sites))
        assert admin.wait("large", timeout=STUDY_SECONDS).settled
        leases = Counter(each.result(60) for each in running)
        seconds, cpu = time.perf_counter() - start, cpu_seconds(replicas) - cpu
        print(f"{count} sites finished in {seconds:.1f} s, for {cpu:.1f} CPU-seconds of the replicas.")
        assert leases == {1: count}, f"leases for each task: {leases}"
        assert admin.study("large").looks == dict.fromkeys(sites, 1)
        assert admin.results("large").pooled[0].metrics["auroc"].sites == count
        assert not any('"level": "error"' in replica.log.read_text() for replica in replicas)
        check_traffic(relay, count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
