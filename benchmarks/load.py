"""500 simulated agents and two replicas on PostgreSQL finish a study; and reading results under that load.

Each agent is a thread that speaks the real protocol, and sends the figures of one simulated cohort.
"""

import secrets
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks.harness import report
from sitefit.client import Rejected, SiteClient
from sitefit.protocol.release import Release
from tests.coordinator.scene import POLL, answer
from tests.support.coordinator import Coordinator
from tests.support.postgres import Postgres
from tests.support.releases import logistic

READS = 300
QUIET = ["--log-level", "warning"]


def plan(name, sites):
    return {"name": name, "models": ["m"], "sites": sites, "methods": ["as_is", "rethreshold"]}


def p95_of_results(admin):
    seconds = []
    for _ in range(READS):
        start = time.perf_counter()
        admin.send("GET", "studies/first/results")
        seconds.append(time.perf_counter() - start)
    return statistics.quantiles(seconds, n=20)[-1]


def resend(site, task, template):
    site.upload(
        task.id, template.model_copy(update={"task": task.id, "plan_digest": task.plan_digest}).canonical()
    )


def agent(clients, template):
    """Wait for a task, race for it through both replicas, and answer. Return the leases won."""
    inbox = clients[0].poll(POLL)
    while not inbox.tasks:
        inbox = clients[0].poll(POLL.model_copy(update={"cursor": inbox.cursor, "wait": 50}))

    def wins(client):
        try:
            return bool(client.lease(inbox.tasks[0].id, secrets.token_hex(16)))
        except Rejected as refusal:
            assert refusal.status == 409
            return False

    with ThreadPoolExecutor(2) as pair:
        leases = sum(pair.map(wins, clients))
    resend(clients[1], inbox.tasks[0], template)
    return leases


def store_studies(admin, sites, template, count):
    for number in range(count):
        admin.submit(plan(f"stored-{number}", list(sites)))
    for site in sites.values():
        for task in site.poll(POLL).tasks[1:]:
            resend(site, task, template)


def run_at_scale(replicas, admin, template, count, quiet):
    names = [f"site {number}" for number in range(count)]
    agents = []
    for number, name in enumerate(names):
        with replicas[0].enrol(name) as joined:
            agents.append([SiteClient(replicas[(number + turn) % 2].url, joined.token) for turn in (0, 1)])
    processes = [psutil.Process(replica.process.pid) for replica in replicas]

    def cpu():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    with ThreadPoolExecutor(count) as pool:
        running = [pool.submit(agent, clients, template) for clients in agents]
        while sum(site.online for site in admin.sites() if site.name in names) < count:
            time.sleep(1)
        time.sleep(12)
        before = cpu()
        time.sleep(5)
        threads = [process.num_threads() for process in processes]
        print(f"{count} agents waiting: {(cpu() - before) / 5:.1%} of a core in all; threads {threads}")
        report(f"Results, p95, {count} agents waiting", p95_of_results(admin), quiet, within=2)
        start, before = time.perf_counter(), cpu()
        admin.submit(plan("large", names))
        admin.wait("large", timeout=600)
        leases = [each.result() for each in running]
    print(f"{count} sites done in {time.perf_counter() - start:.1f} s (replicas' CPU {cpu() - before:.1f} s)")
    assert leases == [1] * count, "a task was leased twice at once"
    assert admin.study("large").looks == dict.fromkeys(names, 1)
    assert admin.results("large").pooled[0].metrics["auroc"].sites == count


def main(count=500):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "home"
        url = stack.enter_context(Postgres()).new_database()
        replicas = [stack.enter_context(Coordinator(home, database=url, options=QUIET)) for _ in range(2)]
        admin = stack.enter_context(replicas[0].client())
        admin.publish(logistic())
        sites = {name: replicas[0].enrol(name) for name in ("a", "bb", "ccc", "dddd")}
        admin.submit(plan("first", list(sites)))
        sent = [answer(site, name, "first") for name, site in sites.items()]
        template, quiet = Release.model_validate_json(sent[0]), p95_of_results(admin)
        store_studies(admin, sites, template, 99)
        report("Results, p95, 100× the studies", p95_of_results(admin), quiet, within=2)
        run_at_scale(replicas, admin, template, count, quiet)
        assert not any('"level": "error"' in replica.log.read_text() for replica in replicas)
        print("No error, and no task leased twice.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
