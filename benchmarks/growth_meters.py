"""How `growth` measures each interface.

A meter is called in the folder of a size's inputs. It does the work once, and gives its `Cost`. Servers
and this process last from row to row, so that no figure holds a start-up.
"""

import ctypes
import gc
import os
import re
import secrets
import subprocess
import time
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from datetime import date
from functools import cache
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
import pyarrow

from benchmarks import growth_inputs as inputs
from benchmarks import simulated_agents as agents
from sitefit import Model
from sitefit.cli.main import app
from tests.coordinator.scene import answer
from tests.support.agent import Agent
from tests.support.command import SITEFIT
from tests.support.coordinator import Coordinator
from tests.support.releases import logistic, patients
from tests.support.served import Served

SERVERS = ExitStack()
_SEEDS = count(100)
_SUBGROUPS = {"subgroups": {"sex": ["female", "male"]}}


class Cost(NamedTuple):
    """CPU seconds, and the most MiB that a process held beyond what it began with."""

    seconds: float
    mebibytes: float


def _seconds(process):
    """With its children that have ended. The process's own clock is finer than `cpu_times`."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value) + sum(process.cpu_times()[2:4])


def _peak(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def _during(work, server=None):
    """What some work costs this process, or else a server and its children."""

    def family():
        first = psutil.Process(server and server.pid)
        return [first, *first.children(recursive=True)] if server else [first]

    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    for each in family():
        Path(f"/proc/{each.pid}/clear_refs").write_text("5")
    held, before = {each: _peak(each) for each in family()}, sum(map(_seconds, family()))
    work()
    return Cost(sum(map(_seconds, family())) - before, max(0, *(_peak(p) - held.get(p, 0) for p in family())))


def command(line, _):
    for written in Path().glob("out.*"):
        written.unlink()
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):

        def run():
            assert not app(line.split(), standalone_mode=False), line

        return _during(run)


def python(code, size):
    """The last statement alone."""
    names, (preparation, _, call) = vars(inputs) | {"size": size}, code.rpartition("; ")
    exec(preparation, names)
    return _during(lambda: exec(call, names))


def r(script, _):
    """The script prints the cost of its last call."""
    return Cost(
        *map(
            float,
            subprocess.check_output(["Rscript", script], text=True, stderr=subprocess.STDOUT).split()[-2:],
        )
    )


@cache
def _service(name):
    return SERVERS.enter_context(Served(Path(name).absolute(), Path("..", secrets.token_hex(4)).resolve()))


def serve(line, size):
    """Twenty requests, unless it is their number that grows."""
    (model, kind), path = line.split(), "/v1/predict"
    if kind == "singly":
        bodies = [{"patients": [each]} for each in inputs.cells(size, next(_SEEDS))]
    elif kind == "together":
        bodies = [{"patients": inputs.cells(size, next(_SEEDS))} for _ in range(20)]
    else:
        stays, events = inputs.stays_and_events(size // inputs.EVENTS_A_STAY)
        events = events.assign(stay=1, time=stays.admitted[0])
        entries = [{"resource": each} for each in (inputs.person(1), *inputs.observations(events))]
        path = f"/v1/fhir?date={stays.admitted[0]}Z"
        bodies = [{"resourceType": "Bundle", "entry": entries}] * 20
    served = _service(model)
    answers = []
    cost = _during(lambda: answers.extend(served.http.post(path, json=b) for b in bodies), served.process)
    # A patient who lacks most of the inputs is refused.
    refused = [each.text for each in answers if each.is_error]
    assert len(refused) <= len(answers) / 20, refused[0]
    return cost


@cache
def _coordinator():
    """It, its admin's client, and a signed-in browser's."""
    coordinator = SERVERS.enter_context(Coordinator(Path("..", secrets.token_hex(4)).resolve()))
    bearer = {"Authorization": f"Bearer {coordinator.token}"}
    http = SERVERS.enter_context(httpx.Client(base_url=coordinator.url, headers=bearer, timeout=600))
    http.post("/sign-in/token", data={"token": coordinator.token})
    return coordinator, SERVERS.enter_context(coordinator.client()), http


@cache
def _agent():
    home, invitation = Path("..", secrets.token_hex(4)).resolve(), _coordinator()[1].invite("north")
    inputs.patients(inputs.SOME).to_csv(first := home.with_suffix(".csv"), index=False)
    return SERVERS.enter_context(Agent(home, invitation, first, patient_id=inputs.PATIENT))


def study(line, size):
    """An agent's share of a study, on patients whom it has not seen."""
    (model, setting), admin, name = line.split(maxsplit=1), _coordinator()[1], f"s{secrets.token_hex(4)}"
    admin.publish(chosen := Model.load(model))
    frame = inputs.patients(size)
    frame.assign(**{inputs.PATIENT: name + frame[inputs.PATIENT]}).to_parquet(f"{name}.parquet")
    source = f"file = '{Path.cwd() / name}.parquet'\npatient_id = '{inputs.PATIENT}'\nsettle_seconds = 0"
    (_agent().home / "dataset.toml").write_text(f"{source}\n{setting}\n")
    plan = {"name": name, "models": [chosen.name], "sites": ["north"], "methods": ["as_is", "recalibrate"]}

    def run():
        admin.submit(plan | _SUBGROUPS)
        admin.wait(name, timeout=600)

    cost = _during(run, _agent().process)
    assert admin.results(name).results, _agent().log
    return cost


@cache
def _site(number):
    return agents.enrol(_coordinator()[1], [f"site-{number}"])[f"site-{number}"]


@cache
def _model(number):
    _coordinator()[1].publish(logistic(f"m{number}", x=1.0, z=0.5, w=number / 20))
    return f"m{number}"


@cache
def _finished(grows, size):
    """The name of a study whose releases went through the real analysis and gate."""
    usual = {"sites": 2 if grows == "periods" else 4, "models": 2, "periods": 0, "amendments": 0}
    sites, models, periods, amendments = (usual | {grows: size}).values()
    admin, name = _coordinator()[1], f"{grows}-{size}"
    clients = {f"site-{number}": _site(number) for number in range(sites)}
    plan = agents.plan(name, clients) | {"models": list(map(_model, range(models)))} | _SUBGROUPS
    starts = [date(2018 + month // 12, month % 12 + 1, 1) for month in range(periods + 1)]
    if periods:
        plan["monitoring"] = {"every": "month", "start": starts[0], "follow_up_days": 0}
    admin.submit(plan)
    for number in range(amendments):
        admin.amend(plan | {"target_sensitivity": 0.6 + number / 100}, reason="Another target")
    for seed, (site, client) in enumerate(clients.items()):
        for month, period in enumerate(pairwise(starts) if periods else [None]):
            frame = patients(800, seed=1000 * seed + month, intercept=-1 + seed % 5 / 10)
            answer(client, site, name, frame.assign(date=str(starts[month])), period)
    return name


def coordinator(line, size):
    """The first reading of a page. Those after `results` find the study's results in the cache."""
    grows, path = line.split()
    server, _, http = _coordinator()
    name = _finished(grows, size)
    if not path.endswith("/results"):
        http.get(f"/api/v1/studies/{name}/results").raise_for_status()
    return _during(lambda: http.get(path.format(name)).raise_for_status(), server.process)


@cache
def _console(home):
    line = [*SITEFIT, "agent", "console", "--home", home]
    process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    SERVERS.enter_context(process)
    SERVERS.callback(process.terminate)
    url, passcode = (process.stdout.readline().split()[1] for _ in range(2))
    http = SERVERS.enter_context(httpx.Client(timeout=600, follow_redirects=True))
    http.base_url = http.post(url, data={"name": "Officer", "passcode": passcode}).url
    # Each size has its own console, and this loads what draws its documents.
    http.get("governance.pdf").raise_for_status()
    return process, http


def console(line, _):
    home, path = line.split()
    process, http = _console(Path(home).absolute())
    return _during(lambda: http.get(path).raise_for_status(), process)
