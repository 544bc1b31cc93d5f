"""sitefit on a Windows Python under Wine, which `.ci/windows-python` makes."""

import json
import os
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath

import psutil

from tests.support.command import wait_until

PYTHON = os.environ.get("SITEFIT_TEST_WINDOWS_PYTHON")
# What an English Windows gives to a pipe or a file.
CODE_PAGE = "cp1252"


def on_windows(word):
    return str(PureWindowsPath("Z:", word) if isinstance(word, Path) else word)


def python(*arguments):
    return [PYTHON, *map(on_windows, arguments)]


def run(*arguments, status=0):
    """Run Python, check its exit status and that it shows no traceback, and return the process."""
    done = subprocess.run(python(*arguments), input=b"", capture_output=True, timeout=600)
    done.said = (done.stdout + done.stderr).decode(CODE_PAGE, "replace")
    assert done.returncode == status and "Traceback" not in done.said, (done.returncode, done.said)
    return done


def sitefit(*arguments, **options):
    return run("-m", "sitefit", *arguments, **options)


def sitefit_json(*arguments, **options):
    return json.loads(sitefit(*arguments, "--json", **options).stdout)


class Service:
    """A Python that runs until Ctrl-C. It writes to a pipe, as Wine cannot give it a Linux file."""

    def __init__(self, *arguments):
        self.said = ""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(python(*arguments), encoding=CODE_PAGE, **pipes)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()

    def _listen(self):
        with self.process.stdout as lines:
            for line in lines:
                self.said += line

    def says(self, words):
        wait_until(lambda: words in self.said or not self._listener.is_alive())
        assert words in self.said, self.said
        return self.said

    def press_ctrl_c(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(60)


@contextmanager
def booted():
    """Wine's own services start with its first program and keep that one's pipes, so one waits throughout."""
    with Service("-c", "print('up', flush=True); input()") as first:
        first.says("up")
        yield


def worker_of(home):
    """The worker, once it runs Python. To Linux it is no child of the process that started it."""

    def is_worker(process):
        words = process.info["cmdline"] or ()
        with suppress(psutil.Error):
            if "-P" in words and on_windows(home) in words:
                return any(each.path.endswith(".pyd") for each in process.memory_maps())
        return False

    return wait_until(lambda: next(filter(is_worker, psutil.process_iter(["cmdline"])), None))
