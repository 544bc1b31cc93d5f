"""Progress, as a real terminal shows it."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from sitefit.cli.progress_line import describe
from sitefit.progress import Stage, advance, counted, open_stages, stage
from tests.support.command import SITEFIT
from tests.support.releases import patients

pty = pytest.importorskip("pty")

# Each step waits for the test to close a pipe, so nothing depends on how fast the machine is.
STEPS = """
import os, sys, time
from sitefit.cli.progress_line import showing_progress
from sitefit.cli.prompts import ask_secret
from sitefit.progress import advance, stage

with showing_progress():
    os.read(int(sys.argv[1]), 1)
    print(ask_secret("Token"))
    with stage("Reading a\\x1b[2J.csv", "rows"):
        advance(1500, 6000)
        os.read(int(sys.argv[1]), 1)
        print("A note.", file=sys.stderr)
"""


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.received = descriptor, ""

    def wait_for(self, pattern):
        while not (found := re.search(pattern, self.received)):
            self.received += os.read(self.descriptor, 4096).decode()
        return found

    def screen(self):
        """The lines that are left once the command has ended."""
        with suppress(OSError):
            while more := os.read(self.descriptor, 4096):
                self.received += more.decode()
        lines = []
        for written in self.received.split("\n"):
            lines.append("")
            for part in written.split("\r"):
                lines[-1] = part + lines[-1][len(part) :]
        return [line.rstrip() for line in lines]


@contextmanager
def in_a_terminal(*command, **options):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(list(map(str, command)), **streams | options, start_new_session=True) as process:
        os.close(theirs)
        try:
            yield Terminal(ours), process
        finally:
            process.kill()
            os.close(ours)


def test_the_line_gives_way_to_prompts_and_output_and_leaves_nothing():
    gate, key = os.pipe()
    with in_a_terminal(sys.executable, "-c", STEPS, gate, pass_fds=[gate]) as (terminal, _):
        terminal.wait_for(r"Working  0:\d\d")
        os.write(key, b".")
        terminal.wait_for("Token: ")
        os.write(terminal.descriptor, b"secret\n")
        terminal.wait_for(r"Reading a \[2J.csv  \[#{5}-{15}\] 1,500 of 6,000 rows  0:\d\d")
        os.write(key, b".")
        assert terminal.screen() == ["Token:", "secret", "A note.", ""]


def test_a_command_says_how_far_it_is_on_stderr_alone(tmp_path):
    patients(2000).to_csv(data := tmp_path / "extract.csv", index=False)
    options = "--outcome", "y", "--features", "x,z", "--resamples", 10_000, "--penalty", "lasso", "--json"
    command = *SITEFIT, "develop", data, *options, "--out", tmp_path / "m.model"
    with in_a_terminal(*command, stdout=subprocess.PIPE) as (terminal, process):
        terminal.wait_for(r"Validating  \[[#-]+\] [1-9][\d,]* of 10,000 refits")
        process.send_signal(signal.SIGINT)
        assert "Validating" not in "".join(terminal.screen())
        assert process.stdout.read() == b""


def test_a_pipe_gets_no_progress():
    slow = "import time\nfrom sitefit.cli.progress_line import *\n"
    slow += "with showing_progress(): time.sleep(QUIET_SECONDS + 0.5)"
    with in_a_terminal(sys.executable, "-c", slow, stderr=subprocess.PIPE) as (terminal, process):
        assert (process.stderr.read(), process.wait(), terminal.screen()) == (b"", 0, [""])


@pytest.mark.parametrize(
    ("columns", "line"),
    [(80, "Reading 病院.csv  7,000 events  1:05"), (33, "Reading 病院  7,000 events  1:05"), (8, "  7,000")],
)
def test_the_line_never_wraps(columns, line):
    assert describe(Stage("Reading 病院.csv", "events", (7000, None)), 65.9, columns) == line


def test_only_the_innermost_stage_advances_and_an_error_closes_it():
    advance(1, 2)
    with stage("Outer"):
        with pytest.raises(KeyError), stage("Inner"):
            assert [open_stages()[-1].count for _ in counted("ab")] == [(0, 2), (1, 2)]
            raise KeyError
        assert [(each.label, each.count) for each in open_stages()] == [("Outer", None)]
