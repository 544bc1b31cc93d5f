"""What the journeys share."""

import os
import subprocess
import threading
from contextlib import contextmanager, suppress

import psutil

from tests.support.command import wait_until

IST_FEATURES = ["age", "sex", "conscious", "sbp", "delay_hours", "atrial_fibrillation", "subtype"]
SIGNED = ("--name", "Governance officer", "--reason", "Aggregates only")


def reach(lead, study, state):
    """Wait until every site's task is in `state`. A failure on the way ends the wait at once."""

    def arrived():
        progress = lead.status(study)
        assert state == "failed" or not progress.failed, progress.tasks
        return all(task.state == state for task in progress.tasks) and progress

    return wait_until(arrived)


def metric(results, key, **wanted):
    """The value of one metric by site, from the rows whose fields are as `wanted`."""
    rows = [row for row in results.results if all(getattr(row, name) == wanted[name] for name in wanted)]
    return {row.site: row.metrics[key].value for row in rows}


class Family:
    """A command and all that it starts. Even an orphan stays in the session that the command began."""

    def __init__(self, command, folder, *, env=None):
        self.temporary = folder / "temporary"
        self.temporary.mkdir()
        self._out, self._err = folder / "stdout", folder / "stderr"
        settings = {"TMPDIR": str(self.temporary), "OMP_NUM_THREADS": "1"}
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=folder,
                env={**os.environ, **settings, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for member in self.members():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def members(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, ProcessLookupError):
                if os.getsid(process.pid) == self.process.pid and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None, 300)
        assert self.process.poll() is None, self.stderr

    def ends(self, status):
        """With that status, with no traceback, and with no process or temporary file left."""
        assert self.process.wait(300) == status, self.stdout + self.stderr
        assert "Traceback" not in self.stderr
        assert not self.members()
        assert not list(self.temporary.glob("sitefit*"))


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()
