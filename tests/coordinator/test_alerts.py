"""What a backlog of monitored periods costs the coordinator, and that no alert is missed."""

import asyncio
from itertools import pairwise

from sqlalchemy import event, func, select

from sitefit.domain.schema import copied
from sitefit.protocol.release import Release, ReleasedPerformance, ReleasedSection
from sitefit_coordinator.serving.alert_loop import keep_delivering
from sitefit_coordinator.serving.long_polls import ChangeWatcher
from sitefit_coordinator.store.tables import AlertRow
from sitefit_coordinator.studies.alerts import collect
from tests.coordinator.test_http import DRIFTING, MONITORING, MONTHS


def backlog(scene):
    scene.submit(sites=["north"], monitoring=MONITORING)
    return [scene.release("north", DRIFTING, period=period) for period in pairwise(MONTHS)]


def noted(scene):
    return scene.read(lambda tx: tx.scalar(select(func.count()).select_from(AlertRow)))


def reads_of_releases(scene):
    """A list that grows with each query for the bytes of stored releases."""
    reads = []

    @event.listens_for(scene.database.engine, "before_cursor_execute")
    def note(connection, cursor, statement, *_):
        reads.extend([statement] * ("releases.content" in statement))

    return reads


def test_a_period_that_arrives_does_not_have_every_earlier_one_read_again(scene):
    releases, reads = backlog(scene), reads_of_releases(scene)
    for content in releases:
        scene.upload("north", content)
    assert 0 < len(reads) < len(releases)


def test_periods_that_arrive_during_a_rest_share_one_look_for_alerts(scene):
    first, *later = backlog(scene)
    scene.upload("north", first)
    changes, reads, looks = ChangeWatcher(scene.database), reads_of_releases(scene), []

    async def rest(seconds):
        looks.append((seconds > 0, len(reads)))
        if not later:
            changes.close()
        while later:
            scene.upload("north", later.pop(0))
        reads.clear()

    asyncio.run(asyncio.wait_for(keep_delivering(scene.database, changes, rest), 60))
    assert looks == [(True, 1), (True, 1)]
    assert noted(scene) == len(scene.results().alerts) > 0


def test_a_period_that_is_signed_off_later_is_looked_at_for_alerts(scene):
    *earlier, full = backlog(scene)
    release = Release.model_validate_json(full)
    withheld = ReleasedPerformance(model="m@1", method="as_is", withheld="close_to_another")
    kept_back = copied(
        ReleasedSection, release.sections[0], performances=(withheld,), pairings=(), rulings=()
    )
    for content in (*earlier, copied(Release, release, sections=(kept_back,)).canonical()):
        scene.upload("north", content)
    assert collect(scene.database) and not noted(scene)
    scene.upload("north", full)
    assert collect(scene.database) and noted(scene) == len(scene.results().alerts) > 0
