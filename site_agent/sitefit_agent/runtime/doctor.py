"""Finds what would stop a study at this site, before it does. Its findings may quote cells, and stay here."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from http import HTTPStatus
from importlib.util import find_spec

from sitefit.client import Rejected
from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.domain.method import METHODS
from sitefit.domain.statement import STATEMENT_PARTS
from sitefit.errors import SitefitError
from sitefit.installing import how_to_install
from sitefit.models.model import Model
from sitefit.permissions import how_to_close, is_open_to_others
from sitefit.protocol.plan import PinnedPlan
from sitefit.protocol.task import State
from sitefit.version import __version__
from sitefit_agent.consent import approvals
from sitefit_agent.data.episodes import Timeline
from sitefit_agent.data.findings import ColumnSummary, DataFinding, examine
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.runtime import lost_rows
from sitefit_agent.store import audit, outbox, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask
from sitefit_agent.transport import by_file, downloads, enrolment
from sitefit_agent.transport.connection import connect

ModelSource = Callable[[Site, PinnedPlan], dict[str, Model]]

LOW_DISK_BYTES, FULL_DISK_BYTES = 1 << 30, 50 << 20
EXPIRY_WARNING = timedelta(days=14)


@dataclass(frozen=True)
class Check:
    """One result: a note says that all is well, a warning weakens a study, and a problem stops one."""

    topic: str
    findings: list[DataFinding]
    columns: list[ColumnSummary] = field(default_factory=list)


def connection(site: Site) -> Check:
    return Check("Coordinator", list(_files(site) if site.by_file else _connection(site)))


def local_checks(site: Site, obtain: ModelSource) -> Iterator[Check]:
    """All but the connection."""
    yield Check("This machine", [*_machine(site), *_records(site)])

    @cache
    def read(name: str | None) -> Snapshot:
        return Snapshot.read(site.dataset(name))

    pending = tasks.pending(site)
    for name in dict.fromkeys(
        [*site.home.dataset_names(), *(task.pinned.plan.dataset for task in pending if task.plan)]
    ):
        topic = f"Dataset {name}" if name else "Main dataset"
        try:
            snapshot = read(name)
        except SitefitError as error:
            yield Check(topic, [DataFinding.of(error)])
            continue
        found = [DataFinding("note", f"Read {len(snapshot):,} rows from {snapshot.table.source}.")]
        found += [
            DataFinding("problem", each.advice, Code.DATA_SHRANK)
            for each in lost_rows.waiting(site)
            if each.dataset == name and each.rows == len(snapshot)
        ]
        yield Check(topic, [*found, *_events(snapshot)])
        yield from (
            study_check(site, task, snapshot, obtain)
            for task in pending
            if task.plan and task.pinned.plan.dataset == name
        )
    yield from (Check(f"Study {task.study}", list(last_failure(task))) for task in pending if not task.plan)


def _events(snapshot: Snapshot) -> Iterator[DataFinding]:
    """What is wrong with the events whatever the study, such as codes that matched nothing."""
    if snapshot.events:
        yield from (DataFinding("warning", words) for words in snapshot.warnings)
        yield from dict.fromkeys(map(DataFinding.of, snapshot.events.unusable.values()))


def _files(site: Site) -> Iterator[DataFinding]:
    last = by_file.last_study_file(site)
    taken = f"Its latest study file was made on {last:%d %B %Y}." if last else "It has no study file yet."
    yield DataFinding("note", f"The site works by file, and makes no connection. {taken}")
    awaited = [task.study for task in tasks.all_tasks(site) if task.awaits_removal]
    if studies := ", ".join(dict.fromkeys([*awaited, *(item.study for item in outbox.unsent(site))])):
        words = f"No receipt has come for {studies}. Each `sitefit agent export` carries it until one does."
        yield DataFinding("warning", words)


def _connection(site: Site) -> Iterator[DataFinding]:
    try:
        yield DataFinding("note", site.route().describe(site.url))
        with connect(site) as client:
            enrolment.finish_rotation(site, client)
            downloads.fetch_tasks(site, client)
            expiry = client.certificate_expiry()
    except SitefitError as error:
        is_revoked = isinstance(error, Rejected) and error.status == HTTPStatus.UNAUTHORIZED
        rejoin = " Run `sitefit agent join` with a new invitation and this same --home, to keep the records."
        yield DataFinding("problem", f"{error}{rejoin if is_revoked else ''}")
    else:
        trusted = " Its certificate is trusted." if site.url.startswith("https") else ""
        yield DataFinding(
            "note",
            f"{site.url} answers, and accepts the token and version {__version__}.{trusted}",
        )
        if expiry and expiry - datetime.now(UTC) < EXPIRY_WARNING:
            words = f"Its certificate expires on {expiry:%d %B %Y}. Tell the coordinator's operator."
            yield DataFinding("warning", words)


def _machine(site: Site) -> Iterator[DataFinding]:
    home = site.home.path
    if not (site.by_file or site.home.is_running()):
        yield DataFinding(
            "warning", f"The agent is not running. Start it with `sitefit agent run --home {home}`."
        )
    if site.paused:
        yield DataFinding("warning", "The site is paused. Carry on with `sitefit agent resume`.")
    if (free := shutil.disk_usage(home).free) < LOW_DISK_BYTES:
        words = f"The disk of {home} has only {free >> 20} MiB free. Make room on it."
        yield DataFinding("problem" if free < FULL_DISK_BYTES else "warning", words)
    else:
        yield DataFinding("note", f"The disk has {free >> 30} GiB free.")
    if is_open_to_others(home):
        yield DataFinding("warning", f"Other users can open {home}. {how_to_close(home)}")


def _records(site: Site) -> Iterator[DataFinding]:
    try:
        loosened = site.policy().loosened
    except SitefitError as error:
        yield DataFinding.of(error)
    else:
        if loosened:
            yield DataFinding("warning", f"policy.toml loosens: {', '.join(loosened)}. Results will say so.")
    verified = audit.verify(site.state)
    yield from (
        DataFinding("problem", f"Audit log: {fault} Tell your governance officer.")
        for fault in verified.faults
    )
    if verified.intact:
        yield DataFinding("note", f"The audit log is intact, with {verified.entries:,} entries.")


def study_check(site: Site, task: LocalTask, snapshot: Snapshot, obtain: ModelSource) -> Check:
    pinned, plan = task.pinned, task.pinned.plan
    check = Check(f"Study {task.study}", list(last_failure(task)))
    try:
        policy = site.policy()
        policy.check_cost(pinned)
        loaded = list(obtain(site, pinned).values())
    except SitefitError as error:
        check.findings.append(DataFinding.of(error))
        return check
    found = examine(
        snapshot.with_codings(*(model.manifest.codings for model in loaded)),
        features_of(pinned, loaded),
        pinned.outcome,
        dated=bool(plan.monitoring) or plan.protocol == "temporal",
        subgroups={name: grouping.levels for name, grouping in plan.subgroups.items() if grouping.levels},
        floor=policy.floor,
        horizon=pinned.horizon,
        episodes=plan.episodes,
    )
    check.columns.extend(found.columns)
    said = {finding.message for finding in _events(snapshot)}
    check.findings.extend(finding for finding in found.findings if finding.message not in said)
    check.findings.extend(_beyond_features(site, pinned, snapshot))
    return check


def features_of(pinned: PinnedPlan, loaded: list[Model]) -> list[Feature]:
    if pinned.stage == "develop" and pinned.plan.develop:
        return list(pinned.plan.develop.features)
    return [feature for model in loaded for feature in model.features]


def _beyond_features(site: Site, pinned: PinnedPlan, snapshot: Snapshot) -> Iterator[DataFinding]:
    plan = pinned.plan
    banded = [snapshot.measurement(name) for name, grouping in plan.subgroups.items() if grouping.cut_points]
    for outcome, features in [(pinned.outcome, banded), *((name, []) for name in plan.secondary_outcomes)]:
        try:
            if plan.episodes and outcome != pinned.outcome:
                Timeline.read(snapshot, outcome, plan.episodes)
            else:
                source = snapshot.untimed(outcome) if plan.episodes else snapshot
                source.cohort(features, outcome, horizon=pinned.horizon)
        except SitefitError as error:
            if features or outcome != pinned.outcome:
                yield DataFinding.of(error)
    tunes = any(METHODS[each].tunes for each in plan.methods)
    if tunes and pinned.stage == "evaluate" and not find_spec("torch"):
        yield DataFinding(
            "warning", f"torch is not installed, so no network can be trained. {how_to_install('torch')}"
        )
    for part in approvals.contradictions(site, pinned):
        yield DataFinding(
            "warning",
            f'The plan and dataset.toml differ on "{STATEMENT_PARTS[part]}". See `sitefit agent show`.',
        )


def last_failure(task: LocalTask) -> Iterator[DataFinding]:
    """A past failure is a warning: the checks beside it say whether its cause remains."""
    if (code := task.status.code) and code != Code.DATA_SHRANK and (task.cause or task.has_stopped):
        retry = "" if task.is_open else " Once that is mended, ask the lead to retry this site."
        lead = "It waits" if task.status.state == State.QUEUED else "Its last run stopped"
        yield DataFinding(
            "warning", f"{lead}: {task.cause or tasks.meaning(task, code)}{retry}", code, task.status.feature
        )
