"""The `sitefit` processes that the demo starts, and stops again however it ends, and its short commands."""

import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Self

import typer

from sitefit.cli.main import app
from sitefit.errors import BadInput, SitefitError

_SITEFIT = (sys.executable, "-m", "sitefit")
_PATIENCE_SECONDS = 15
# Being told to stop, or losing the terminal, must stop the other processes just as Ctrl-C does.
_STOPS = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM))

Arguments = tuple[str | int | Path, ...]


class Processes:
    """Child processes. Inside `with`, a stop signal raises KeyboardInterrupt once none can be lost."""

    def __init__(self) -> None:
        self._logs: dict[subprocess.Popen[bytes], Path] = {}
        self._shielded = self._told_to_stop = False

    def __enter__(self) -> Self:
        for stop in _STOPS:
            signal.signal(stop, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        self._shielded = True
        for process in reversed(self._logs):
            process.terminate()
        for process in self._logs:
            try:
                process.wait(_PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def serve(self, arguments: Arguments, log: Path) -> None:
        """Start a command that runs until the demo ends."""
        command = [*_SITEFIT, *map(str, arguments)]
        self._shielded = True
        with log.open("wb") as errors:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors
            )
        self._logs[process] = log
        if self._told_to_stop:
            raise KeyboardInterrupt
        self._shielded = False

    def check(self) -> None:
        """Raise the last words of a process that has stopped."""
        for process, log in self._logs.items():
            if process.poll() is not None:
                last = "".join(log.read_text(errors="replace").splitlines()[-1:])
                error = BadInput if process.returncode == BadInput.exit_status else SitefitError
                raise error(f"The demo's {log.stem} stopped. {last}".strip())

    def _interrupt(self, *_: object) -> None:
        self._told_to_stop = True
        if not self._shielded:
            self._shielded = True
            raise KeyboardInterrupt


def run_here(arguments: Arguments) -> None:
    """Run a short command unseen, in this process: starting another would take longer than the command."""
    command = typer.main.get_command(app)
    with (
        redirect_stdout(StringIO()),
        redirect_stderr(StringIO()),
        command.make_context("sitefit", list(map(str, arguments))) as context,
    ):
        command.invoke(context)
