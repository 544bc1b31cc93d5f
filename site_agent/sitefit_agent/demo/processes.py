"""The `sitefit` processes that the demo starts, and stops again however it ends."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from sitefit.errors import BadInput, SitefitError

_SITEFIT = (sys.executable, "-m", "sitefit")
_PATIENCE_SECONDS = 15

Arguments = tuple[str | int | Path, ...]


def run_together(*commands: Arguments) -> None:
    """Run commands side by side to their end. The first to fail raises its own message."""

    def run(arguments: Arguments) -> None:
        done = subprocess.run(
            [*_SITEFIT, *map(str, arguments)], stdin=subprocess.DEVNULL, capture_output=True
        )
        if done.returncode:
            raise _failure(done.returncode, done.stderr)

    with ThreadPoolExecutor(max_workers=8) as pool:
        list(pool.map(run, commands))


class Services:
    """Long-running commands, each with a log."""

    def __init__(self) -> None:
        self._logs: dict[subprocess.Popen[bytes], Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._logs):
            process.terminate()
        for process in self._logs:
            try:
                process.wait(_PATIENCE_SECONDS)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                process.kill()
                process.wait()

    def start(self, arguments: Arguments, log: Path) -> None:
        with log.open("wb") as output:
            command = [*_SITEFIT, *map(str, arguments)]
            self._logs[subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)] = (
                log
            )

    def check(self) -> None:
        """Raise the last words of a service that has stopped."""
        for process, log in self._logs.items():
            if process.poll() is not None:
                last = b"".join(log.read_bytes().splitlines(keepends=True)[-1:])
                raise _failure(process.returncode, f"The demo's {log.stem} stopped. ".encode() + last)


def _failure(status: int, message: bytes) -> SitefitError:
    kind = BadInput if status == BadInput.exit_status else SitefitError
    return kind(message.decode(errors="replace").strip())
