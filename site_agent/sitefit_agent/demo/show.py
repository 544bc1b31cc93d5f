"""The demo from start to finish, as the person at the terminal sees it."""

import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sitefit.cli.output import print_json, tell
from sitefit.errors import BadInput, SitefitError
from sitefit.protocol.study import TaskProgress
from sitefit.protocol.task import State
from sitefit.results.text import print_results
from sitefit_agent.demo.network import Network
from sitefit_agent.demo.processes import Services
from sitefit_agent.demo.scenario import STUDY, Scenario

Prepare = Callable[[Path], Scenario]

_PARTS = ("extracts", "coordinator", "sites", "coordinator.log")
_NEWS = {
    State.AWAITING_APPROVAL: "asks for approval, which the demo gives",
    State.HELD: "holds its release for a sign-off, which the demo gives",
    State.DONE: "has sent its release",
}


def show(prepare: Prepare, folder: Path | None, port: int | None, *, json: bool, stay: bool) -> None:
    # Being told to stop, or losing the terminal, must stop the other processes just as Ctrl-C does.
    for stop in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(stop, signal.default_int_handler)
    began = time.monotonic()

    def say(news: str) -> None:
        tell(f"{time.monotonic() - began:5.1f} s  {news}")

    def follow(task: TaskProgress) -> None:
        doing = "is trying the models" if task.study == STUDY else "is developing a model"
        if task.state is not State.QUEUED:
            news = doing if task.state is State.RUNNING else _NEWS.get(task.state, f"stopped. {task.why}")
            say(f"{task.site} {news}")

    with _workplace(folder) as place, Services() as services:
        with _removed_on_error(place):
            scenario = prepare(place / "extracts")
            tell(scenario.summary)
            say(f"Starting a coordinator and {len(scenario.datasets)} agents")
            network = Network.start(services, place, scenario.datasets, port)
        progress = network.run(scenario.plan, follow)
        results = network.client.results(STUDY)
        tell("")
        (print_json if json else print_results)(results)
        sys.stdout.flush()
        if stay:
            _stay(network, place)
        elif progress.failed:
            raise SitefitError(f"The study failed at {', '.join(progress.failed)}. The reason is above.")


def _stay(network: Network, place: Path) -> None:
    with suppress(KeyboardInterrupt):
        tell(f"\nOpen the dashboard. This link signs you in, once:\n\n  {network.client.sign_in_link()}\n")
        tell(f"For the API and the other commands, the token is in {place / 'coordinator' / 'admin-token'}.")
        tell("Press Ctrl-C to stop.")
        while True:
            network.services.check()
            time.sleep(1)


@contextmanager
def _workplace(folder: Path | None) -> Iterator[Path]:
    if folder and any((folder / part).exists() for part in _PARTS):
        raise BadInput(f"{folder} already holds a demo's files. Remove them, or give another --dir.")
    with tempfile.TemporaryDirectory(prefix="sitefit-demo-") as temporary:
        place = (folder or Path(temporary)).absolute()
        try:
            (place / "extracts").mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise BadInput(f"Cannot use {place}: {error.strerror}. Give another --dir.") from None
        yield place


@contextmanager
def _removed_on_error(place: Path) -> Iterator[None]:
    """A demo that could not start leaves nothing in the way of the next try."""
    try:
        yield
    except BaseException:
        for part in _PARTS:
            shutil.rmtree(place / part, ignore_errors=True)
        (place / "coordinator.log").unlink(missing_ok=True)
        raise
