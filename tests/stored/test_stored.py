"""Homes that earlier versions left behind open whole, and work goes on in them."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from sitefit import Model
from sitefit.archive import Archive
from sitefit_agent.scoring.service import Service
from sitefit_agent.store.site import open_site
from tests.stored.capture import HERE, PATIENT, SIGNED, answers, plan
from tests.support.agent import Agent
from tests.support.command import wait_until
from tests.support.coordinator import Coordinator


def assert_contains(now, then):
    if isinstance(then, dict):
        for key, value in then.items():
            assert_contains(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_contains(*pair)
    else:
        assert now == pytest.approx(then)


@pytest.mark.parametrize("stored", ["format-1", "format-2"])
def test_stored_homes_open_whole_and_work_goes_on(stored, tmp_path):
    shutil.unpack_archive(HERE / f"{stored}.zip", tmp_path)
    then = json.loads((tmp_path / "answers.json").read_text())
    agent = Agent(tmp_path / "agent")
    with Coordinator(tmp_path / "coordinator") as coordinator, coordinator.client() as lead:
        with open_site(agent.home) as site:
            site.state.set(url=coordinator.url)
        assert_contains(answers(coordinator, agent), then)
        agent.command("audit", "--verify")
        assert lead.pull("simulated-risk") == Model.load(tmp_path / "simulated-risk.model")
        agent.command("save-model", "finished", "--out", tmp_path / "kept.model")
        assert Model.load(tmp_path / "kept.model") == Model.load(tmp_path / "adapted.model")

        with agent:
            # The stored approval, token and secret seed still serve: the same plan gives the same figures.
            wait_until(lambda: lead.status("approved").state == "ended")
            assert lead.results("approved").results == lead.results("finished").results

            # The stored ledger still knows these patients.
            extract = agent.home / "extract.csv"
            extract.write_text("".join(extract.read_text().splitlines(keepends=True)[:-1]))
            lead.submit(plan("one-fewer"))
            agent.command("approve", "one-fewer", *SIGNED, "--yes")
            assert lead.wait("one-fewer").tasks[0].code == "held_similar_population"


def test_a_stored_archive_with_baselines_verifies_and_a_log_of_predictions_goes_on(tmp_path):
    shutil.unpack_archive(HERE / "format-2.zip", tmp_path)
    archive = Archive.load(tmp_path / "watched.zip")
    assert archive.rebuild().validations and archive.agrees_with(archive.rebuild())
    with Service(tmp_path / "adapted.model", tmp_path / "service") as service:
        [answer] = service.predict([PATIENT])
    with closing(sqlite3.connect(tmp_path / "service" / "predictions.sqlite")) as log:
        logged = log.execute("SELECT prediction_id, served_risk FROM predictions ORDER BY 1").fetchall()
    assert logged == [(number, pytest.approx(answer["risk"])) for number in (1, 2)]
