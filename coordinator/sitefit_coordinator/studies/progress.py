"""Where each site stands in a study, why it has not finished, and what to do next."""

import json
import shlex
from collections.abc import Sequence

from sqlalchemy import bindparam, select

from sitefit.domain.codes import ON_SCHEDULE, Code
from sitefit.domain.schema import digest_of
from sitefit.protocol.task import ENDED, State
from sitefit.rest.study import Progress, TaskProgress
from sitefit_coordinator.identity import sites
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import StudyRow, TaskRow, as_message, moment
from sitefit_coordinator.studies import assignment, record

_STANDING = (
    select(TaskRow.site_id, TaskRow.revision)
    .where(TaskRow.study_id == bindparam("study"), TaskRow.plan_id == bindparam("plan"))
    .where(TaskRow.code.is_distinct_from(Code.WITHDRAWN), TaskRow.releases.any())
    .order_by(TaskRow.revision)
)


def progress(tx: Transaction, study: StudyRow) -> Progress:
    stage = study.stage_under_way
    latest = list(assignment.latest_tasks(tx, stage).values())
    earlier = assignment.latest_tasks(tx, study.development).values() if study.development else []
    shown = _revisions_shown(tx, stage)
    state = record.state_of(study, (task.state for task in latest))
    marks = [state, *((task.id, task.state, task.code, task.feature) for task in latest)]
    return Progress(
        study=study.name,
        state=state,
        tasks=tuple(_describe(task, shown.get(task.site_id), tx.now) for task in latest),
        settled=all(map(_is_settled, latest)),
        failed=tuple(
            dict.fromkeys(task.site.name for task in (*earlier, *latest) if task.state is State.FAILED)
        ),
        note=_note(study, latest),
        cursor=digest_of(json.dumps(marks).encode()),
    )


def _revisions_shown(tx: Transaction, study: StudyRow) -> dict[str, int]:
    rows = tx.execute(_STANDING, {"study": study.id, "plan": study.plan.id})
    return {row.site_id: row.revision for row in rows}


def _is_settled(task: TaskRow) -> bool:
    return task.state in ENDED or task.state is State.HELD or _awaits_next_period(task)


def _awaits_next_period(task: TaskRow) -> bool:
    if task.state is not State.QUEUED or not task.plan.pinned.plan.monitoring:
        return False
    if task.code in (Code.PAUSED, Code.DATA_CHANGING):
        return False
    return bool(task.holder or task.code or task.releases)


def _describe(task: TaskRow, shown: int | None, now: float) -> TaskProgress:
    why, next_step = _explain(task, now)
    if task.site.by_file and task.site.state != "revoked" and task.state not in ENDED:
        why, next_step = _explain_by_file(task, why, next_step)
    if shown and shown < task.revision:
        why = f"{why} The results still show revision {shown}.".strip()
    return as_message(
        TaskProgress,
        task,
        site=task.site.name,
        study=task.study.name,
        result_revision=shown,
        online=sites.is_online(task.site, now),
        by_file=task.site.by_file,
        last_seen=moment(task.site.last_seen),
        why=why,
        next_step=next_step,
    )


def _explain(task: TaskRow, now: float) -> tuple[str, str]:
    study, site = task.study.name, task.site
    retry = f"`sitefit study retry {study} --site {shlex.quote(site.name)}`"
    if task.state is State.DONE:
        return "", ""
    if task.study.locked_at:
        return _outcome(task), "Nothing: the study is locked."
    if site.state == "revoked" and not task.code:
        return "The site was revoked.", "Nothing, or invite it again and retry it."
    if task.state is State.CANCELLED:
        return _outcome(task), f"To ask again, run {retry}."
    if site.state == "invited":
        if site.invitation and site.invitation.expires_at <= now:
            return "The site's invitation has expired.", "Ask an admin to invite it again."
        return "The site has not joined yet.", "Ask it to run `sitefit agent join` with its invitation."
    if task.state is State.QUEUED and not (site.by_file or sites.is_online(site, now)):
        return (
            "The site's agent is offline.",
            "Ask the site to check its connection, or to run `sitefit agent run`.",
        )
    if _awaits_next_period(task) and not task.code:
        return "The site is waiting for its next period.", "Nothing: it reports by itself."
    if task.code:
        needs_retry = task.state is State.FAILED or task.code == Code.APPROVAL_TOO_OLD
        then = f" To retry, run {retry}." if needs_retry else ""
        return _outcome(task), task.code.fix.replace("STUDY", study) + then
    if task.state is State.RUNNING and task.lease_expires_at <= now:
        return "The site's agent has gone silent in mid-task: it has stopped, or lost its connection.", (
            "Ask the site to check both. The task carries on once the agent calls again."
        )
    return {
        State.QUEUED: ("The site has not started yet.", "Wait."),
        State.RUNNING: ("The site is running the study.", "Wait."),
        State.AWAITING_APPROVAL: (
            "The site has not approved the study yet.",
            f"Ask it to run `sitefit agent approve {study}`.",
        ),
        State.HELD: ("The release is held.", f"Ask the site to run `sitefit agent release {study}`."),
    }.get(task.state, ("The site gave no reason.", f"Ask the site, then run {retry}."))


def _outcome(task: TaskRow) -> str:
    if task.state is State.CANCELLED:
        return "The task was cancelled."
    about = f' It concerns "{task.feature}".' if task.feature else ""
    return task.code.meaning + about if task.code else "The site gave no reason."


def _explain_by_file(task: TaskRow, why: str, next_step: str) -> tuple[str, str]:
    """Nothing moves at a site with no network until someone carries a file."""
    site = task.site
    bring_back = "An admin then runs `sitefit site import FILE` on what `sitefit agent export` writes there."
    if task.state is not State.QUEUED or (task.code and task.code not in ON_SCHEDULE):
        return f"{why} The site works by file.", f"{next_step} {bring_back}"
    if task.releases or task.code:
        return f"{why} The site works by file, and its later periods come in its next files.", (
            f"Ask it for a file once a period has closed. {bring_back}"
        )
    if task.requested_at > (site.file_sent_at or 0):
        return "The site works by file, and no file with this task has been made.", (
            f"An admin runs `sitefit site export {shlex.quote(site.name)} --out FILE`, and sends it the file."
        )
    return "The site works by file, and its answer has not come back.", (
        f"Ask it to run `sitefit agent import FILE` and to approve the study. {bring_back}"
    )


def _note(study: StudyRow, latest: Sequence[TaskRow]) -> str:
    stage = study.stage_under_way
    if stage is study or study.locked_at:
        return ""
    proceed = f"`sitefit study proceed {study.name}`"
    if all(task.state in ENDED for task in latest):
        return (
            f"{stage.name} has ended, but {study.name} has not started. Retry its sites, or run {proceed}, "
            "which goes on with the models at hand or says why it cannot."
        )
    return (
        f"Sites are developing models in {stage.name}, and {study.name} starts once each has ended. "
        f"To go on without the rest, run {proceed}."
    )
