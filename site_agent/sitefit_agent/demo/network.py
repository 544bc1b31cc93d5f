"""A coordinator and its sites on one machine, driven through the commands and the API that people use."""

import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sitefit.api import Client
from sitefit.client import Unreachable
from sitefit.protocol.plan import Plan
from sitefit.protocol.task import State
from sitefit.rest.study import Progress, TaskProgress
from sitefit_agent.demo.processes import Processes, run_here

_SIGNED = ("--name", "sitefit demo", "--reason", "The demo decides for its own agents.")


@dataclass(frozen=True)
class DemoNetwork:
    processes: Processes
    client: Client
    homes: dict[str, Path]

    @classmethod
    def join(cls, processes: Processes, folder: Path, datasets: Mapping[str, Path], port: int) -> Self:
        """Wait for the coordinator on this port, and give it an agent for each dataset."""
        client = _connect(processes, folder / "coordinator", port)
        homes = {site: folder / "sites" / dataset.stem for site, dataset in datasets.items()}
        for site, home in homes.items():
            run_here(("agent", "join", client.invite(site), "--home", home, "--data", datasets[site]))
            processes.serve(("agent", "run", "--home", home), home.with_name(f"agent-{home.name}.log"))
        return cls(processes, client, homes)

    def run(self, plan: Plan, show: Callable[[TaskProgress], None]) -> Progress:
        """Submit `plan`, and play each site's governance officer until every task has ended."""
        progress = self.client.submit(plan)
        seen: set[tuple[str, str, State]] = set()
        while True:
            news = [task for task in progress.tasks if (task.study, task.site, task.state) not in seen]
            for task in news:
                seen.add((task.study, task.site, task.state))
                show(task)
                self._decide(task)
            if progress.state == "ended":
                return progress
            self.processes.check()
            progress = self.client.status(plan.name, cursor=progress.cursor, wait=2)

    def _decide(self, task: TaskProgress) -> None:
        where = (task.study, "--home", self.homes[task.site], *_SIGNED, "--yes")
        if task.state is State.AWAITING_APPROVAL:
            run_here(("agent", "approve", *where))
        elif task.state is State.HELD:
            run_here(("agent", "release", *where))


def start_coordinator(processes: Processes, folder: Path, port: int | None) -> int:
    """Return its port, without waiting for it to listen."""
    home, port = folder / "coordinator", port or _free_port()
    processes.serve(("coordinator", "serve", "--home", home, "--port", port), home.with_suffix(".log"))
    return port


def _connect(processes: Processes, home: Path, port: int) -> Client:
    while True:
        processes.check()
        try:
            client = Client(f"http://127.0.0.1:{port}", (home / "admin-token").read_text().strip())
            client.sites()
        except (FileNotFoundError, Unreachable):
            time.sleep(0.05)
        else:
            return client


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
