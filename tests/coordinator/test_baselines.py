"""A monitoring study's baselines, which were released in another study."""

from datetime import date

import pandas as pd
import pytest

from sitefit.archive import Archive
from sitefit.domain.codes import Code
from sitefit.protocol.release import Release
from sitefit.reporting.document import figures_in
from sitefit.reporting.sections import sections
from sitefit.reporting.view import View
from sitefit.rest.study import Amendment, Rerun
from sitefit_coordinator.identity import users
from sitefit_coordinator.identity.access import Caller, find_study
from sitefit_coordinator.refusals import Conflict, NotFound
from sitefit_coordinator.studies import lifecycle, members, results
from tests.support.releases import patients

MONTHS = [date(2024, month, 1) for month in (1, 2, 3)]


def send(scene, site, month=0):
    frame = patients(200, seed=month).assign(date=pd.Timestamp(MONTHS[month]))
    scene.finish(site, frame, period=MONTHS[month : month + 2])


def baselines(scene):
    results.derived.cache_clear()
    return {row.site: row.n for row in scene.results().validations}


@pytest.fixture
def watched(scene):
    """North has answered the earlier study and sent a period. East has done neither."""
    scene.submit(name="first")
    scene.finish("north", patients(400), "first")
    monitoring = {"every": "month", "start": MONTHS[0], "end": MONTHS[2], "follow_up_days": 0}
    scene.submit(adapted_in="first", monitoring=monitoring)
    send(scene, "north")
    return scene


def test_a_baseline_is_fixed_by_the_first_period_and_leaves_with_its_site(watched):
    scene = watched
    scene.change(lifecycle.rerun, Rerun(site="north", reason="a correction"), study="first")
    scene.finish("north", patients(500), "first")
    scene.finish("east", patients(600), "first")
    amendment = Amendment(plan=scene.plan(name="first", protocol="holdout"), reason="a reviewer asked")
    scene.change(lifecycle.amend, amendment, study="first")
    send(scene, "north", 1)
    send(scene, "east")
    assert baselines(scene) == {"north": 400, "east": 600}

    scene.change(lifecycle.cancel)
    scene.change(lifecycle.lock)
    locked = scene.about(results.archive)
    scene.report("north", "refused", Code.WITHDRAWN, study="first")
    results.derived.cache_clear()
    assert scene.about(results.archive) == locked
    archive = Archive.from_bytes(locked)
    assert archive.agrees_with(archive.rebuild())

    scene.report("north", "refused", Code.WITHDRAWN)
    assert baselines(scene) == {"east": 600}


def test_only_those_who_may_read_the_earlier_study_see_its_figures(watched):
    scene = watched
    viewer = Caller("viewer", "v", scene.write(users.add, scene.admin, "v", "viewer").id)
    with pytest.raises(Conflict, match="sitefit study members first --add v"):
        scene.change(members.add, "v")
    scene.change(members.add, "v", study="first")
    scene.change(members.add, "v")
    readers = (viewer, scene.sites["north"])
    assert [scene.read(find_study, each, "s").name for each in readers] == ["s", "s"]

    scene.change(members.remove, "v", study="first")
    scene.report("north", "refused", Code.WITHDRAWN, study="first")
    for each in readers:
        with pytest.raises(NotFound):
            scene.read(find_study, each, "s")


def test_a_simulated_baseline_labels_the_real_periods_that_are_compared_with_it(watched):
    scene = watched
    mock = Release.model_validate_json(scene.release("east", patients(600), "first"))
    scene.upload("east", mock.model_copy(update={"simulated": True}).canonical(), "first")
    send(scene, "east")
    found = scene.results()
    assert found.simulated_at() == "baseline" and not found.simulated
    assert "The baseline at east is from simulated data" in " ".join(found.warnings)
    for site in ("east", "north"):
        trends = figures_in(sections(View.of(found, site=site), ["monitoring"]))
        assert {each.simulated for each in trends} == {"baseline" if site == "east" else False}

    scene.change(lifecycle.cancel)
    scene.change(lifecycle.lock)
    archive = Archive.from_bytes(scene.about(results.archive))
    assert archive.rebuild().simulated_at("east") == "baseline" and archive.agrees_with(archive.rebuild())
