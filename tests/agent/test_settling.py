"""No task reads an extract that is still being written, or that has lost many of its rows."""

import os
import sqlite3
import sys
from contextlib import closing

import pandas as pd
import pytest

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit.files import fingerprint
from sitefit.protocol.task import State
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.runtime import lost_rows
from sitefit_agent.runtime.extracts import Extract, IncompleteExtract, LastSnapshot
from sitefit_agent.runtime.settling import FileWatch
from sitefit_agent.runtime.worker import attempt
from sitefit_agent.store import audit, kept, outbox, tasks
from tests.agent import scene
from tests.support.command import sitefit


class Watched:
    """A path under a clock that the test moves."""

    def __init__(self, path):
        self.path, self.now = path, 0.0
        self.watch = FileWatch(lambda: self.now)
        self.wait_after(0)

    def wait_after(self, seconds, **options):
        self.now += seconds
        self.watch.look(self.path)
        return self.watch.wait(self.path, **options)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_the_wait_follows_how_the_file_is_written(extract):
    file = Watched(extract)
    assert file.wait_after(2) == 0
    scene.write_rows(extract, scene.patients(seed=1))
    assert (file.wait_after(100), file.wait_after(2)) == (2, 0)
    extract.write_text("id\n")
    assert (file.wait_after(100), file.wait_after(9)) == (10, 1)
    append(extract, "1\n")
    assert file.wait_after(6) == 30
    assert (file.wait_after(29, stated=120), file.wait_after(0, stated=0), file.wait_after(1)) == (91, 0, 0)


def test_a_file_servers_clock_does_not_matter(extract):
    os.utime(extract, (4e9, 4e9))
    file = Watched(extract)
    assert file.wait_after(2) == 0
    extract.write_text("id\n")
    os.utime(extract, (1e9, 1e9))
    assert file.wait_after(1) == 10


@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux for a lease")
def test_a_writer_that_keeps_the_file_open_is_waited_for(extract):
    file = Watched(extract)
    with extract.open("a"):
        assert file.wait_after(600) > 0
    assert file.wait_after(0) == 0


def test_a_folder_settles_when_its_last_part_has(tmp_path):
    (tmp_path / "_temporary").mkdir()
    (tmp_path / "part-0.parquet").write_text("1")
    folder = Watched(tmp_path)
    assert folder.wait_after(600) > 0
    (tmp_path / "_temporary").rmdir()
    append(tmp_path / "part-0.parquet", "2")
    assert (folder.wait_after(1), folder.wait_after(10)) == (10, 0)


@pytest.mark.parametrize("written", ["P,2024-01-01,60,0,1\n", 'P,"2024-0'])
def test_a_file_that_moved_on_since_it_settled_is_left_for_later(site, extract, written):
    task, settled = scene.hand_over(site), fingerprint(extract)
    append(extract, written)
    assert attempt(site, task.id, LastSnapshot(), lambda: None, settled=settled).waits_for_data
    status = tasks.by_id(site, task.id).status
    assert (status.state, status.code, list(outbox.unsent(site))) == (State.QUEUED, Code.DATA_CHANGING, [])


def test_a_part_that_is_dated_ahead_hides_no_change_to_another(tmp_path):
    for name, moment in (("ahead", 2**32), ("rewritten", 1000)):
        (tmp_path / name).write_text("1")
        os.utime(tmp_path / name, (moment, moment))
    before = fingerprint(tmp_path)
    (tmp_path / "rewritten").write_text("2")
    assert fingerprint(tmp_path) != before


def test_a_much_smaller_extract_waits_until_a_person_accepts_it(site, extract):
    scene.work(site, scene.hand_over(site, "first"))
    scene.write_rows(extract, scene.patients(400, seed=1))
    task = scene.work(site, scene.hand_over(site))
    assert (task.status.state, task.status.code) == (State.QUEUED, Code.DATA_SHRANK)
    assert "has 400 rows, and had 600" in task.cause and "`sitefit agent accept-extract`" in task.cause
    (shown,) = lost_rows.waiting(site)
    with pytest.raises(BadInput, match="It has 400 rows"):
        lost_rows.accept(site, lost_rows.LostRows(None, 450, "has 450 rows, and had 600"), actor="Analyst")
    sitefit("agent", "accept-extract", "--home", site.home.path, "--yes", "--name", "Analyst")
    with pytest.raises(BadInput, match="was accepted by Analyst"):
        lost_rows.accept(site, shown, actor="Colleague")
    assert scene.work(site, task).status == tasks.DONE
    assert kept.results(site, "study").results[0].n == 400
    [entry] = [each for each in audit.entries(site.state) if each.event == "extract_accepted"]
    assert (entry.actor, entry.details["loss"]) == ("Analyst", "has 400 rows, and had 600")


def test_losses_add_up_and_a_whole_export_or_another_file_needs_no_one(site, extract, tmp_path):
    def shrunk(rows, file=extract):
        return bool(lost_rows.note_rows(site, None, Dataset(file=file), rows))

    assert [shrunk(rows) for rows in (1000, 900, 810, 730, 990)] == [False, False, False, True, False]
    assert not shrunk(100, tmp_path / "other.csv") and not lost_rows.waiting(site)


def test_a_table_that_is_being_reloaded_is_not_read(site, tmp_path):
    rows, path = pd.DataFrame(scene.patients(1000)).astype({"date": str}), tmp_path / "warehouse.db"
    dataset = Dataset(url=f"sqlite:///{path}", query="SELECT * FROM stays", patient_id="id")

    def load(count):
        with closing(sqlite3.connect(path)) as database:
            rows[:count].to_sql("stays", database, if_exists="replace", index=False)

    def read(first, then):
        load(first)
        try:
            return len(Extract(site, None, LastSnapshot(), sleep=lambda _: load(then)).read(dataset))
        except IncompleteExtract as waiting:
            return waiting.code

    assert read(800, 800) == 800
    assert read(800, 0) == 800, "an unchanged number of rows needs no second query"
    assert read(0, 300) == read(700, 900) == Code.DATA_CHANGING
    assert read(300, 300) == Code.DATA_SHRANK
    assert read(999, 1000) == 1000
