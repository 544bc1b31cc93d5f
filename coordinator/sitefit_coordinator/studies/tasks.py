"""A site's side of a study: its inbox, leases, statuses and releases. Each call is safe to repeat."""

import json
from collections import defaultdict
from threading import Lock

from cachetools import LRUCache, cached
from sqlalchemy import case, select, update

from sitefit.domain.codes import Code
from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.protocol.checking import names_in, read_release
from sitefit.protocol.release import Period, Release
from sitefit.protocol.task import ENDED, PROTOCOL_VERSION, Inbox, Lease, Poll, Receipt, State, Status, Task
from sitefit.protocol.withheld import fills_in
from sitefit.version import __version__
from sitefit_coordinator.identity import sites
from sitefit_coordinator.identity.access import Caller
from sitefit_coordinator.refusals import Conflict, Incompatible, NotFound
from sitefit_coordinator.store.database import Database, Transaction
from sitefit_coordinator.store.tables import PlanRow, ReleaseRow, SiteRow, StudyRow, TaskRow, moment
from sitefit_coordinator.store.topics import ALERTS_TOPIC, site_topic
from sitefit_coordinator.studies import assignment, baselines, development, registry

LEASE_SECONDS = 60
MAX_ATTEMPTS = 10

_TASKS = (
    select(TaskRow.id, TaskRow.revision, TaskRow.reason, TaskRow.state, TaskRow.code)
    .add_columns(StudyRow.name.label("study"), PlanRow.digest.label("plan_digest"))
    .add_columns(case((TaskRow.state.not_in(ENDED), PlanRow.content)).label("plan"))
    .join(TaskRow.study)
    .join(TaskRow.plan)
    .order_by(StudyRow.created_at, StudyRow.name, TaskRow.revision)
)


def check_in(database: Database, caller: Caller, poll: Poll) -> None:
    """Note that the site's agent is there. Refuse a second one, and one that speaks another protocol."""
    with database.read() as tx:
        site = sites.calling(tx, caller)
        is_noted = sites.unseen_for(site, tx.now) < sites.SEEN_EVERY_SECONDS and site.version == poll.version
    if site.hung_up or not is_noted or poll.holder not in (None, site.holder):
        with database.write() as tx:
            site = sites.calling(tx, caller)
            _admit(tx, site, poll.holder)
            site.last_seen, site.version, site.hung_up = tx.now, poll.version, False
    if poll.protocol != PROTOCOL_VERSION:
        older = "this agent" if poll.protocol < PROTOCOL_VERSION else "the coordinator"
        raise Incompatible(
            f"This agent (sitefit {poll.version}) and the coordinator (sitefit {__version__}) speak "
            f"different protocols. Upgrade {older}."
        )


def note_hang_up(database: Database, caller: Caller, holder: str) -> None:
    with database.write() as tx:
        tx.execute(update(SiteRow).filter_by(id=caller.id, holder=holder).values(hung_up=True))


def inbox(database: Database, caller: Caller) -> Inbox:
    with database.read() as tx:
        return inbox_of(tx, sites.calling(tx, caller))


def inbox_of(tx: Transaction, site: SiteRow) -> Inbox:
    """Plain rows and not objects, because every poll reads every task that the site has ever had."""
    own = TaskRow.site_id == site.id
    received = defaultdict(list)
    releases = select(ReleaseRow.task_id, ReleaseRow.digest).join(TaskRow).order_by(ReleaseRow.period)
    for task_id, digest in tx.execute(releases.where(own)):
        received[task_id].append(digest)
    rows = tx.execute(_TASKS.where(own)).mappings()
    tasks = tuple(
        Task(**{**row, "plan": row["plan"] and json.loads(row["plan"]), "received": received[row["id"]]})
        for row in rows
    )
    marks = [(task.id, task.state, task.code, task.received) for task in tasks]
    return Inbox(cursor=digest_of(json.dumps(marks).encode()), tasks=tasks)


def lease(database: Database, caller: Caller, task_id: str, holder: str) -> Lease:
    with database.write() as tx:
        task = _own(tx, caller, task_id)
        _take(tx, caller, task, holder)
    # Outside the transaction, which must keep the failure of a task that has used all of its attempts.
    if task.state is State.FAILED:
        raise Conflict(f"{Code.TOO_MANY_ATTEMPTS.meaning} The study's lead can retry it.")
    return Lease(seconds=LEASE_SECONDS)


def report(database: Database, caller: Caller, task_id: str, status: Status) -> None:
    with database.write() as tx:
        task = _own(tx, caller, task_id)
        _check_status(task, status)
        if (task.state, task.code, task.feature) == (status.state, status.code, status.feature):
            return
        withdraws = status.code is Code.WITHDRAWN
        if task.state in ENDED and not withdraws:
            raise assignment.ended(task)
        # A site withdraws from the study, not from one revision, and a lock does not stop it.
        moving = _revisions(tx, task) if withdraws else [task]
        was_open = any(each.state not in ENDED for each in moving)
        for each in moving:
            assignment.move(tx, each, status.state, status.code, status.feature)
            each.attempts = 0
        if withdraws:
            assignment.results_changed(tx, task.study)
        tx.record(caller.actor, f"task.{status.state}", task.study.name, status.code or "")
        if was_open and status.state in ENDED:
            development.start_sequel_if_ready(tx, task.study)


def receive(database: Database, caller: Caller, task_id: str, digest: str, content: bytes) -> Receipt:
    if digest_of(content) != digest:
        raise BadInput("The release does not have the digest in its address. Send it again, unchanged.")
    with database.read() as tx:
        pinned = _own(tx, caller, task_id).plan.pinned
    # Checked between the transactions, so that no other writer waits for it.
    release = read_release(content, pinned, task=task_id)
    with database.write() as tx:
        task = _own(tx, caller, task_id)
        stored = (
            next((each for each in task.releases if each.digest == digest), None)
            or _replace(tx, caller, task, release, content)
            or _store(tx, caller, task, release, content)
        )
    return receipt(stored)


def receipt(stored: ReleaseRow) -> Receipt:
    return Receipt(id=stored.id, release=stored.digest, received_at=moment(stored.received_at).isoformat())


def model_file(tx: Transaction, caller: Caller, digest: str) -> bytes:
    """Of a multi-site model, a site that helped to fit it gets the whole and the fit without itself."""
    own = select(TaskRow.plan_id).where(TaskRow.site_id == caller.id)
    newest_first = select(PlanRow).where(PlanRow.id.in_(own)).order_by(PlanRow.submitted_at.desc())
    for plan in tx.scalars(newest_first).all():
        if any(digest in (model.digest, model.digest_at(caller.name)) for model in plan.pinned.models):
            return registry.file(tx, digest)
    raise NotFound(f"No task of this site uses the model {digest[:12]}.")


def _own(tx: Transaction, caller: Caller, task_id: str) -> TaskRow:
    if task := tx.scalar(select(TaskRow).where(TaskRow.id == task_id, TaskRow.site_id == caller.id)):
        return task
    raise NotFound(f"This site has no task {task_id}. The coordinator may have been restored from a backup.")


def _admit(tx: Transaction, site: SiteRow, holder: str | None) -> None:
    """Two agents of one site would undo each other's statuses, and each keep half of its ledger."""
    if holder in (None, site.holder):
        return
    if site.holder and sites.unseen_for(site, tx.now) < LEASE_SECONDS:
        raise Conflict(
            "Another agent is running from a copy of this site's home. Stop one of them. This one takes over "
            "once the other has been silent for a minute, or at once after `sitefit agent rotate-token`."
        )
    site.holder = holder
    # The agent that it replaces is silent or shut out, so its leases would only keep this one waiting.
    others = (TaskRow.site_id == site.id, TaskRow.holder != holder)
    tx.execute(update(TaskRow).where(*others).values(lease_expires_at=0))


def _take(tx: Transaction, caller: Caller, task: TaskRow, holder: str) -> None:
    if task.state in ENDED:
        raise assignment.ended(task)
    # A lease that ends later than any could was given by a clock that has since been put back.
    is_live = 0 < task.lease_expires_at - tx.now < 2 * LEASE_SECONDS
    if is_live and task.holder != holder:
        raise Conflict("Another agent with this site's token is running this task. Run only one.")
    if not is_live or task.state is not State.RUNNING:
        if task.attempts >= MAX_ATTEMPTS:
            assignment.move(tx, task, State.FAILED, Code.TOO_MANY_ATTEMPTS)
            tx.record(development.AUTOMATIC, "task.failed", task.study.name, f"{caller.name}: {task.code}")
            development.start_sequel_if_ready(tx, task.study)
            return
        task.attempts += 1
        assignment.move(tx, task, State.RUNNING)
        tx.record(caller.actor, "task.lease", task.study.name, f"holder {holder}")
    task.holder, task.lease_expires_at = holder, tx.now + LEASE_SECONDS
    task.site.last_seen = tx.now


def _check_status(task: TaskRow, status: Status) -> None:
    pinned = task.plan.pinned
    if status.state in (State.RUNNING, State.CANCELLED) or (
        status.state is State.DONE and not pinned.plan.monitoring
    ):
        raise BadInput(
            f"A site cannot report the state {status.state}: a lease, a release or the lead sets it."
        )
    if status.code is Code.WITHDRAWN and (status.state is not State.REFUSED or status.feature):
        raise BadInput("A withdrawal has the state refused, and no feature.")
    if status.feature is not None and status.feature not in names_in(pinned):
        raise BadInput("A status may name only a feature that the plan names (release rule 7).")


def _revisions(tx: Transaction, task: TaskRow) -> list[TaskRow]:
    same = (TaskRow.study_id == task.study_id, TaskRow.site_id == task.site_id)
    return list(tx.scalars(select(TaskRow).where(*same)))


def _store(tx: Transaction, caller: Caller, task: TaskRow, release: Release, content: bytes) -> ReleaseRow:
    period, monitoring = release.period, task.plan.pinned.plan.monitoring
    continues = False
    if period and monitoring:
        earlier = [found for each in task.current_releases if (found := _period_of(each))]
        _check_period(period, earlier)
        # The last period may overtake one that is held. If a gap stays, the site says when it is done.
        covered = sum((each.end - each.start).days for each in (period, *earlier))
        continues = monitoring.end is None or covered < (monitoring.end - monitoring.start).days
        baselines.fix(tx, task)
    # After a restore, a monitored task's periods may come back in any order, even after the last one.
    if not (monitoring and task.state is State.DONE and not task.study.locked_at):
        assignment.move(tx, task, State.QUEUED if continues else State.DONE)
    return _keep(tx, caller, task, release, content)


def _replace(
    tx: Transaction, caller: Caller, task: TaskRow, release: Release, content: bytes
) -> ReleaseRow | None:
    """A release whose withheld parts the site has signed off takes the place of the one without them.

    That one stays in the record, since people may have read it.
    """
    earlier = predecessor(task, release)
    if not (earlier and fills_in(release, Release.model_validate_json(earlier.content))):
        return None
    if task.study.locked_at:
        raise Conflict(f'The study "{task.study.name}" is locked, so its results can no longer change.')
    if task.state in ENDED - {State.DONE}:
        raise assignment.ended(task)
    earlier.replaced_by = digest_of(content)
    tx.flush()
    return _keep(tx, caller, task, release, content)


def predecessor(task: TaskRow, release: Release) -> ReleaseRow | None:
    """The stored release that this one would have to replace."""
    return next((each for each in task.current_releases if each.period == _start(release)), None)


def _start(release: Release) -> str:
    return release.period.start.isoformat() if release.period else ""


def _keep(tx: Transaction, caller: Caller, task: TaskRow, release: Release, content: bytes) -> ReleaseRow:
    stored = ReleaseRow(
        period=_start(release), digest=digest_of(content), received_at=tx.now, content=content
    )
    task.releases.append(stored)
    task.attempts, task.site.last_seen = 0, tx.now
    tx.topics.add(site_topic(task.site_id))
    if release.period:
        task.study.alerts_due = True
        tx.topics.add(ALERTS_TOPIC)
    assignment.results_changed(tx, task.study)
    tx.record(caller.actor, "task.release", task.study.name, stored.digest)
    development.start_sequel_if_ready(tx, task.study)
    return stored


@cached(LRUCache(1 << 15), lambda stored: stored.digest, Lock())
def _period_of(stored: ReleaseRow) -> Period | None:
    """Each period that arrives is set against all the earlier ones, which need be read only once."""
    return Release.model_validate_json(stored.content).period


def _check_period(new: Period, earlier: list[Period]) -> None:
    for old in earlier:
        if new.start < old.end and old.start < new.end:
            raise Conflict(f"This period overlaps the one from {old.start}, which is already stored.")
