"""What a lead does to a study, from submitting it to locking it. Nothing here erases anything."""

from collections.abc import Sequence

from sqlalchemy import select

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.protocol.plan import PinnedPlan, Plan
from sitefit.protocol.task import ENDED, State
from sitefit.rest.pinning import pin_plan
from sitefit.rest.study import Amendment, PlanCheck, Rerun
from sitefit_coordinator.identity import sites
from sitefit_coordinator.identity.access import Caller, find_study
from sitefit_coordinator.refusals import Conflict, NotFound
from sitefit_coordinator.store.database import Transaction
from sitefit_coordinator.store.tables import AuditRow, MemberRow, PlanRow, SiteRow, StudyRow, TaskRow
from sitefit_coordinator.studies import advice, assignment, development, pinning, registry

_RETRIABLE = ENDED - {State.DONE}
_SITES_OWN_CHOICE = (Code.DECLINED, Code.WITHDRAWN)


def check(tx: Transaction, caller: Caller, plan: Plan) -> PlanCheck:
    """Refuse what `submit` would refuse, and change nothing."""
    pinned, chosen, _ = _prepare(tx, caller, plan)
    warnings = tuple(advice.warnings(tx, pinned, chosen))
    return PlanCheck(pinned=pinned, sites=tuple(site.name for site in chosen), warnings=warnings)


def submit(tx: Transaction, caller: Caller, plan: Plan) -> StudyRow:
    pinned, chosen, developers = _prepare(tx, caller, plan)
    study = _create(tx, caller, pinned)
    if plan.develop:
        study.development = _create(tx, caller, pinning.development_stage(pinned))
        development.await_sites(study, chosen)
        assignment.assign(tx, caller.actor, study.development, developers)
    else:
        assignment.assign(tx, caller.actor, study, chosen)
    return study


def amend(tx: Transaction, caller: Caller, study: StudyRow, amendment: Amendment) -> None:
    """Ask every site to run a changed plan. Results under the earlier ones stay, and can still be read."""
    if study.sequel:
        raise Conflict(f'This study is the first stage of "{study.sequel.name}". Amend that one.')
    working, plan = _working(study), amendment.plan
    pinned = _amended(tx, caller, study, plan)
    _add_plan(tx, caller, study, pinned, amendment.reason)
    tx.record(caller.actor, "study.amend", study.name, amendment.reason)
    if working is study:
        _reassign(tx, caller, study, plan.sites, amendment.reason)
        return
    awaited = development.awaited_sites(tx, study)
    development.await_sites(study, [*awaited, *_newcomers(tx, plan.sites, awaited)])
    _add_plan(tx, caller, working, pinning.development_stage(pinned), amendment.reason)
    names = plan.develop.sites if plan.develop else None
    developers = _reassign(tx, caller, working, names, amendment.reason)
    pinning.check_room_for_models(pinned, len(developers))


def cancel(tx: Transaction, caller: Caller, study: StudyRow, site: str | None = None) -> None:
    """Stop the tasks that are open. What is done stays done."""
    working = _working(study)
    stopping = [task for task in _latest(tx, working, site) if task.state not in ENDED]
    for task in stopping:
        assignment.move(tx, task, State.CANCELLED)
    if stopping:
        tx.record(caller.actor, "study.cancel", working.name, stopping[0].site.name if site else "")
    if stopping and site:
        development.start_sequel_if_ready(tx, working)


def retry(tx: Transaction, caller: Caller, study: StudyRow, site: str | None = None) -> None:
    """Ask again of sites whose task ended with no result. One that said no is asked only by name."""
    working = _working(study)
    names = [
        task.site.name
        for task in _latest(tx, working, site)
        if task.state in _RETRIABLE
        and (site or (task.code not in _SITES_OWN_CHOICE and task.site.state != "revoked"))
    ]
    if not names:
        raise Conflict(
            f"There is no failed or cancelled task to retry{f' at {site}' if site else ''}. Ask a site that "
            "declined with `--site`, or replace a result with `sitefit study rerun`."
        )
    assignment.assign(tx, caller.actor, working, pinning.choose_sites(tx, names))
    tx.record(caller.actor, "study.retry", working.name, ", ".join(names))


def rerun(tx: Transaction, caller: Caller, study: StudyRow, request: Rerun) -> None:
    """Ask a site for a correction, which supersedes its result when it arrives."""
    working = _working(study)
    [task] = _latest(tx, working, request.site)
    assignment.assign(tx, caller.actor, working, pinning.choose_sites(tx, [task.site.name]), request.reason)
    tx.record(caller.actor, "study.rerun", working.name, f"{task.site.name}: {request.reason}")


def add_site(tx: Transaction, caller: Caller, study: StudyRow, name: str) -> None:
    """A site added while models are being developed only evaluates them, unless it is added to that stage."""
    working = _working(study)
    [site] = pinning.choose_sites(tx, [name])
    present = assignment.latest_tasks(tx, study)
    awaited = development.awaited_sites(tx, study)
    if site in awaited or (site.id in present and present[site.id].plan is study.plan):
        raise Conflict(f'"{site.name}" is already in the study. To run it again, use `sitefit study rerun`.')
    if study.sequel:
        pinning.check_room_for_models(study.sequel.plan.pinned, len(present) + 1)
    if working is study:
        assignment.assign(tx, caller.actor, study, [site])
    else:
        development.await_sites(study, [*awaited, site])
    tx.record(caller.actor, "study.add_site", study.name, site.name)


def proceed(tx: Transaction, caller: Caller, study: StudyRow) -> None:
    """Start evaluating the models released so far, without the sites that are still developing theirs."""
    study = study.sequel or study
    working = _working(study)
    if working is study:
        raise Conflict(f'The study "{study.name}" is waiting for no models. See `sitefit study status`.')
    cancel(tx, caller, working)
    development.start(tx, caller.actor, study, working, needs_a_release=not study.plan.pinned.models)


def lock(tx: Transaction, caller: Caller, study: StudyRow) -> None:
    """Freeze a study and the one that developed its models. Locking again changes nothing."""
    if study.locked_at:
        return
    if study.sequel:
        raise Conflict(f'This study is the first stage of "{study.sequel.name}". Lock that one.')
    if waiting := [task.site.name for task in _latest(tx, _working(study)) if task.state not in ENDED]:
        raise Conflict(
            f"Tasks are still open at {len(waiting)} of the sites, such as {waiting[0]}. Wait for them, "
            f"or run `sitefit study cancel {study.name}`, and then lock it."
        )
    for each in study.stages:
        each.locked_at, each.locked_by = tx.now, caller.actor
        assignment.progressed(tx, each)
        tx.record(caller.actor, "study.lock", each.name)


def revoke_site(tx: Transaction, caller: Caller, name: str) -> SiteRow:
    """Shut a site out and cancel its open tasks. What it has released stays."""
    site = sites.find(tx, name)
    sites.shut_out(tx, caller, site)
    for task in tx.scalars(
        select(TaskRow).where(TaskRow.site_id == site.id, TaskRow.state.not_in(ENDED))
    ).all():
        cancel(tx, caller, task.study, site.name)
    return site


def _prepare(tx: Transaction, caller: Caller, plan: Plan) -> tuple[PinnedPlan, list[SiteRow], list[SiteRow]]:
    """The pinned plan, the sites that evaluate, and the sites that develop."""
    pinned = _pin(tx, caller, plan)
    names = [plan.name, pinning.development_stage(pinned).plan.name] if plan.develop else [plan.name]
    if taken := tx.scalar(select(StudyRow.name).where(StudyRow.name.in_(names)).order_by(StudyRow.name)):
        raise Conflict(
            f'There is already a study named "{taken}". Give the plan another name, '
            "or change that study with `sitefit study amend`."
        )
    chosen = pinning.choose_sites(tx, plan.sites)
    developers = (
        pinning.choose_sites(tx, plan.develop.sites) if plan.develop and plan.develop.sites else chosen
    )
    pinning.check_room_for_models(pinned, len(developers))
    return pinned, chosen, developers


def _pin(tx: Transaction, caller: Caller, plan: Plan) -> PinnedPlan:
    if plan.adapted_in:
        find_study(tx, caller, plan.adapted_in)
    return pin_plan(plan, [registry.find_offered(tx, reference) for reference in plan.models], caller.name)


def _amended(tx: Transaction, caller: Caller, study: StudyRow, plan: Plan) -> PinnedPlan:
    if plan.name != study.name:
        raise BadInput(f'The plan is named "{plan.name}". An amendment keeps the name "{study.name}".')
    last = study.plan.pinned
    pinned = _pin(tx, caller, plan).model_copy(update={"lead": last.lead})
    if not study.awaited_sites:
        pinned = _with_developed_models(pinned, last)
    if bool(plan.develop) != bool(last.plan.develop):
        raise Conflict("An amendment cannot add or remove [develop]. Submit the plan as a new study.")
    if pinned == last:
        raise Conflict(
            "This plan is the same as the study's. To change its sites, use `sitefit study add-site` or "
            "`sitefit study cancel --site`."
        )
    return pinned


def _with_developed_models(pinned: PinnedPlan, last: PinnedPlan) -> PinnedPlan:
    """Models that sites developed stay as they were pinned."""
    if not (pinned.plan.develop and last.plan.develop):
        return pinned
    if (pinned.plan.develop, pinned.outcome) != (last.plan.develop, last.outcome):
        raise Conflict(
            "The models are developed, so [develop] and the outcome are fixed. Submit a new study."
        )
    developed = [model for model in last.models if model.reference not in last.plan.models]
    models = tuple({model.reference: model for model in (*pinned.models, *developed)}.values())
    return validated(PinnedPlan, {**dict(pinned), "models": models}, source="the amended plan")


def _create(tx: Transaction, caller: Caller, pinned: PinnedPlan) -> StudyRow:
    study = StudyRow(name=pinned.plan.name, created_at=tx.now, plans=[], sequel=None)
    tx.add(study)
    _add_plan(tx, caller, study, pinned)
    tx.add(MemberRow(study_id=study.id, user_id=caller.id))
    tx.record(caller.actor, "study.submit", study.name, pinned.digest)
    return study


def _add_plan(tx: Transaction, caller: Caller, study: StudyRow, pinned: PinnedPlan, reason: str = "") -> None:
    plan = PlanRow(number=len(study.plans) + 1, reason=reason, submitted_by=caller.actor, submitted_at=tx.now)
    plan.pin(pinned)
    study.plans.append(plan)
    tx.flush()


def _reassign(
    tx: Transaction, caller: Caller, study: StudyRow, names: Sequence[str] | None, reason: str
) -> list[SiteRow]:
    """Move a study to its newest plan: at the sites that are still in it, and any newly named."""
    latest = _latest(tx, study)
    left = {task.site for task in latest if _has_left(tx, task)}
    chosen = [task.site for task in latest if task.site not in left]
    chosen += _newcomers(tx, names, [*chosen, *left])
    assignment.assign(tx, caller.actor, study, chosen, reason)
    return chosen


def _has_left(tx: Transaction, task: TaskRow) -> bool:
    """Cancelling one site by name takes it out until it is retried. Cancelling them all only halts a plan."""
    if task.code is Code.WITHDRAWN or task.site.state == "revoked":
        return True
    by_name = select(AuditRow).filter_by(
        subject=task.study.name, action="study.cancel", detail=task.site.name
    )
    return task.state is State.CANCELLED and bool(tx.scalar(by_name.where(AuditRow.at >= task.requested_at)))


def _newcomers(tx: Transaction, names: Sequence[str] | None, present: Sequence[SiteRow]) -> list[SiteRow]:
    """An amendment drops no site: the lead's file may well predate one that was added late."""
    new = [site.name for site in sites.find_all(tx, names or ()) if site not in present]
    return pinning.choose_sites(tx, new) if new else []


def _working(study: StudyRow) -> StudyRow:
    """The study whose tasks a change applies to: while models are being developed, that stage."""
    if study.locked_at:
        raise Conflict(f'The study "{study.name}" is locked, and cannot change. Submit a new study.')
    if study.sequel and not study.sequel.awaited_sites:
        raise Conflict(f'Its models are fixed now that "{study.sequel.name}" has started. Change that study.')
    return study.stage_under_way


def _latest(tx: Transaction, study: StudyRow, site: str | None = None) -> list[TaskRow]:
    latest = assignment.latest_tasks(tx, study)
    if site is None:
        return list(latest.values())
    if task := latest.get(sites.find(tx, site).id):
        return [task]
    raise NotFound(f'"{site}" has no task in the study "{study.name}". Add it with `sitefit study add-site`.')
