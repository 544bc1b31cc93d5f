"""An extract is all of its files: the events may change while the cohort's own file does not."""

import math

import pytest

from sitefit.domain.codes import Code
from sitefit_agent.runtime import lost_rows
from sitefit_agent.runtime.extracts import Extract, IncompleteExtract, LastSnapshot, version_of
from tests.events.scene import PULSES, built, drawn, numbers


@pytest.fixture
def dataset(tmp_path):
    (folder := tmp_path / "export").mkdir()
    return built(folder, PULSES, columns={"pulse": drawn(["HR"])}).written


def test_events_that_moved_on_are_waited_for_and_then_read_again(site, dataset):
    last, settled, events = LastSnapshot(lambda: math.inf), version_of(dataset), dataset.event_path("chart")
    assert numbers(Extract(site, None, last, settled).read(dataset), "pulse") == [80, 70]
    events.write_text(events.read_text().replace(",80", ",180"))
    with pytest.raises(IncompleteExtract) as waiting:
        Extract(site, None, last, settled).read(dataset)
    assert waiting.value.code == Code.DATA_CHANGING
    assert numbers(Extract(site, None, last).read(dataset), "pulse") == [180, 70]


def test_lost_events_wait_for_a_person(site, dataset):
    extract, events = Extract(site, None, LastSnapshot()), dataset.event_path("chart")
    extract.read(dataset)
    events.write_text(events.read_text().replace(f"{PULSES[-1]}\n", ""))
    with pytest.raises(IncompleteExtract, match="has 2 events in use, and had 3"):
        extract.read(dataset)
    lost_rows.accept(site, *lost_rows.waiting(site), actor="Analyst")
    assert len(extract.read(dataset)) == 2
