"""The background task that looks for drift alerts, and delivers them as they fall due."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from sitefit_coordinator.serving.long_polls import ChangeWatcher
from sitefit_coordinator.store.database import Database
from sitefit_coordinator.store.topics import ALERTS_TOPIC
from sitefit_coordinator.studies.alerts import RETRY_SECONDS, collect, deliver

# A look derives a study's results from all of its releases. Resting this many times as long lets the releases
# of a backlog share one, so looking takes a bounded share of the backlog's time however large the study is.
REST = 20

log = structlog.get_logger()


async def keep_delivering(
    database: Database, changes: ChangeWatcher, sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
) -> None:
    """Run until the coordinator closes."""

    def look() -> float:
        """The processor time that went on new releases, if there were any."""
        began = time.thread_time()
        spent = collect(database) * (time.thread_time() - began)
        while not changes.closing and deliver(database):
            pass
        return spent

    while not changes.closing:
        try:
            await sleep(REST * await changes.wait(ALERTS_TOPIC, look, until=bool, seconds=RETRY_SECONDS))
        except Exception:
            log.exception("alerts could not be delivered")
            await sleep(RETRY_SECONDS)
