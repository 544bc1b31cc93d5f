"""The demo from start to finish, as the person at the terminal sees it."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from sitefit.cli.output import print_document, print_json, tell
from sitefit.errors import BadInput, SitefitError
from sitefit.progress import stage
from sitefit.protocol.task import State
from sitefit.rest.study import TaskProgress
from sitefit.results.export import to_plain
from sitefit_agent.demo.comparison import comparison
from sitefit_agent.demo.network import DemoNetwork, start_coordinator
from sitefit_agent.demo.processes import Processes
from sitefit_agent.demo.scenario import STUDY, Scenario

Prepare = Callable[[Path], Scenario]

_PARTS = ("extracts", "coordinator", "sites", "coordinator.log")
# By whether the models are still being developed.
_NEWS = {
    (True, State.AWAITING_APPROVAL): "The request to develop a model needs approval, which the demo gives",
    (True, State.RUNNING): "{site} is developing a model",
    (True, State.HELD): "A model's weights leave only after a sign-off, which the demo gives",
    (False, State.AWAITING_APPROVAL): "The study needs each site's approval, which the demo gives",
    (False, State.RUNNING): "The sites are trying each method on their own patients",
    (False, State.HELD): "{site} holds its release for a sign-off, which the demo gives",
    (False, State.DONE): "{site} has sent its rounded results",
}


def show(prepare: Prepare, folder: Path | None, port: int | None, *, as_json: bool, stay: bool) -> None:
    commentary = _Timeline()
    # The processes stop before their files are removed.
    with _DemoFolder(folder) as place, Processes() as processes:
        # The coordinator loads on one core while the extracts are written on another.
        port = start_coordinator(processes, place.path, port)
        scenario = prepare(place.path / "extracts")
        tell(scenario.summary)
        commentary.say(f"Starting a coordinator and {len(scenario.datasets)} agents")
        with stage("Starting the agents"):
            network = DemoNetwork.join(processes, place.path, scenario.datasets, port)
        with stage("Running the study"):
            progress = network.run(scenario.plan, commentary.follow)
            results = network.client.results(STUDY)
        if not results.results:
            raise SitefitError("No site sent a result. The reasons are above.")
        place.keep = folder is not None
        tell("")
        if as_json:
            print_json(to_plain(results))
        else:
            print_document(comparison(results))
        sys.stdout.flush()
        if stay:
            _stay(network, place.path)
        elif progress.failed:
            raise SitefitError(f"The study failed at {', '.join(progress.failed)}. The reason is above.")


def _stay(network: DemoNetwork, place: Path) -> None:
    with suppress(KeyboardInterrupt):
        link = network.client.sign_in_link(f"/studies/{STUDY}")
        tell(
            f"\nFor the API and the other commands, the token is in {place / 'coordinator' / 'admin-token'}."
        )
        tell(
            f"The dashboard has the curves, subgroups and report. This link signs you in, once:\n\n  {link}\n"
        )
        tell("Press Ctrl-C to stop.")
        while True:
            network.processes.check()
            time.sleep(1)


class _Timeline:
    """Says each thing once, with the time since the demo began."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._said: set[str] = set()

    def say(self, news: str) -> None:
        if news not in self._said:
            self._said.add(news)
            tell(f"{time.monotonic() - self._began:5.1f} s  {news}")

    def follow(self, task: TaskProgress) -> None:
        if news := _NEWS.get((task.study != STUDY, task.state)):
            self.say(news.format(site=task.site))
        elif task.state not in (State.QUEUED, State.DONE):
            self.say(f"{task.site} has stopped. {task.why}")


class _DemoFolder:
    """The demo's files. Unless told to `keep` them, it leaves nothing in the way of the next try."""

    def __init__(self, folder: Path | None) -> None:
        if folder and any((folder / part).exists() for part in _PARTS):
            raise BadInput(f"{folder} already holds a demo's files. Remove them, or give another --dir.")
        self._is_new = not (folder and folder.exists())
        self.path = (folder or Path(tempfile.mkdtemp(prefix="sitefit-demo-"))).absolute()
        self.keep = False

    def __enter__(self) -> Self:
        try:
            (self.path / "extracts").mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise BadInput(f"Cannot use {self.path}: {error.strerror}. Give another --dir.") from None
        return self

    def __exit__(self, *_: object) -> None:
        if self.keep:
            return
        for part in _PARTS:
            shutil.rmtree(self.path / part, ignore_errors=True)
        (self.path / "coordinator.log").unlink(missing_ok=True)
        if self._is_new:
            with suppress(OSError):
                self.path.rmdir()
