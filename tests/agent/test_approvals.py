import json
from datetime import date

import pytest

from sitefit.domain.codes import Code
from sitefit.domain.statement import Statement
from sitefit.errors import BadInput
from sitefit.protocol.plan import Monitoring
from sitefit.protocol.release import Release
from sitefit.protocol.task import State, Status
from sitefit_agent.consent import approvals, decisions
from sitefit_agent.consent.summary import summarise
from sitefit_agent.gate.additions import ADDITIONS
from sitefit_agent.store import audit, outbox, tasks
from sitefit_agent.transport import inbox
from tests.agent import scene
from tests.agent.console_client import Console, words
from tests.support.command import sitefit

TODAY = date(2027, 3, 1)
WAITING = Status(state=State.AWAITING_APPROVAL)
OF_OTHER_PLANS = ("period_no_outcome", "follow_up", "score_harrell_c", "score_hazard_slope", "episodes")
UNMONITORED = tuple(key for key in ADDITIONS if key not in OF_OTHER_PLANS)
BY_A_PERSON = {"standing": False, "confirmed": True, "additions": UNMONITORED}
UNCONFIRMED = {"standing": True, "confirmed": False, "additions": tuple(ADDITIONS)}
OFFICER = approvals.signature("Officer", "Reviewed")


@pytest.fixture
def careful(site):
    site.home.policy_path.unlink()
    return site


def consent(site, task, today=TODAY):
    """The terms on which a task may run, or else the status in which it waits."""
    given = approvals.consent(site, tasks.by_id(site, task.id), site.policy(), today=today)
    if isinstance(given, Status):
        return given
    assert (given.id, given.revision, given.plan.digest) == (task.id, task.revision, task.plan_digest)
    return {term: getattr(given, term) for term in BY_A_PERSON}


def approve(site, task, signed=OFFICER):
    scene.approve(site, task.study, signed, today=TODAY)


def test_an_unapproved_task_reads_no_data(careful, extract):
    extract.unlink()
    task = scene.hand_over(careful)
    assert consent(careful, task) == WAITING
    assert scene.work(careful, task).status == tasks.QUEUED


def test_a_retry_of_the_same_digest_needs_no_new_approval(careful):
    approve(careful, scene.hand_over(careful))
    assert consent(careful, scene.hand_over(careful, revision=2)) == BY_A_PERSON


@pytest.mark.parametrize("change", [{"chosen": scene.model(intercept=-3.61)}, {"target_sensitivity": 0.9}])
def test_one_altered_weight_or_field_voids_the_approval(careful, change):
    approve(careful, scene.hand_over(careful))
    assert consent(careful, scene.hand_over(careful, revision=2, **change)) == WAITING


def test_an_amendment_is_shown_as_a_difference(careful):
    approve(careful, scene.hand_over(careful))
    amended = scene.hand_over(careful, revision=2, cohort_table=True, secondary_outcomes=("stroke",))
    assert summarise(careful, tasks.by_id(careful, amended.id)).changes == (
        "Changed cohort_table: from no to yes",
        "Added secondary_outcomes: stroke",
    )


def test_an_approval_is_of_the_plan_that_was_shown(careful):
    scene.hand_over(careful)
    shown = scene.seen(careful)
    scene.hand_over(careful, revision=2, cohort_table=True)
    with pytest.raises(BadInput, match="Changed cohort_table: from no to yes"):
        decisions.approve(careful, "study", OFFICER, seen=shown, today=TODAY)


def test_the_console_renews_an_approval_that_was_too_old(careful, extract):
    scene.weigh(careful.home.path, extract)
    approve(careful, task := scene.hand_over(careful))
    scene.age_approvals(careful)
    assert scene.work(careful, task).status.code == Code.APPROVAL_TOO_OLD
    console = Console(careful)
    page = console.get("/studies/study")
    assert "counts are weighted" in words(page).partition("if you approve again")[2]
    answer = words(console.send(page, "/approve", name="Officer", confirmed="yes"))
    assert "sitefit study retry study --site north" in answer and "Approve this study" not in answer
    assert scene.work(careful, scene.hand_over(careful, revision=2)).status == tasks.DONE


def test_monitoring_skips_no_period_under_an_approval_that_is_too_old(careful, extract):
    quarters = Monitoring(every="quarter", start=date(2024, 1, 1), end=date(2024, 10, 1), follow_up_days=0)
    scene.weigh(careful.home.path, extract)
    approve(careful, task := scene.hand_over(careful, monitoring=quarters))
    scene.age_approvals(careful)
    assert scene.work(careful, task).status == Status(state=State.REFUSED, code=Code.APPROVAL_TOO_OLD)
    approve(careful, task)
    assert scene.work(careful, scene.hand_over(careful, revision=2, monitoring=quarters)).status == tasks.DONE
    assert len(list(outbox.unsent(careful))) == 3


def test_an_approval_holds_through_its_last_day(careful):
    task = scene.hand_over(careful)
    approve(careful, task, approvals.signature("Officer", expires="2027-03-31"))
    assert consent(careful, task, date(2027, 3, 31)) == BY_A_PERSON
    assert consent(careful, task, date(2027, 4, 1)).code == Code.APPROVAL_EXPIRED


@pytest.mark.parametrize("decide", [scene.refuse, scene.withdraw])
def test_standing_approval_never_overrides_a_refusal(site, decide):
    scene.hand_over(site)
    decide(site)
    retry = scene.hand_over(site, revision=2)
    assert consent(site, retry) == WAITING
    approve(site, retry)
    assert consent(site, retry) == BY_A_PERSON


@pytest.mark.parametrize(
    ("confirmed", "expected"),
    [
        ("", UNCONFIRMED),
        ('outcome_horizon = "14  Days."', UNCONFIRMED | {"confirmed": True}),
        ('eligibility = "Adults"', UNCONFIRMED),
        ('outcome_horizon = "six months"', WAITING),
    ],
)
def test_standing_approval_follows_the_confirmed_statement(site, confirmed, expected):
    with site.home.dataset_path().open("a") as file:
        file.write(f"[outcomes.death.statement]\n{confirmed}\n")
    assert consent(site, scene.hand_over(site, statement=Statement(outcome_horizon="14 days"))) == expected


def test_a_result_under_an_unconfirmed_statement_is_stamped(site):
    scene.work(site, scene.hand_over(site))
    (item,) = outbox.unsent(site)
    assert Release.model_validate_json(item.content).stamps == ("unconfirmed",)
    assert [entry.event for entry in audit.entries(site.state)][-2:] == ["approved_by_standing", "cleared"]


@pytest.mark.parametrize(
    ("alter", "code"),
    [
        (lambda plan: plan["plan"].update(row_filter="age > 90"), Code.UPGRADE_NEEDED),
        (lambda plan: plan["plan"].update(dataset="../../etc/passwd"), Code.UPGRADE_NEEDED),
        (lambda plan: plan.update(lead="\x1b[2Jadmin"), Code.UPGRADE_NEEDED),
        (lambda plan: plan["plan"].update(fine_tune={"epochs": 10**9}), Code.PLAN_TOO_COSTLY),
        (lambda plan: plan["plan"].update(cohort_table=True), Code.PLAN_ALTERED),
    ],
)
def test_a_plan_that_cannot_be_trusted_fails_its_task_alone(site, alter, code):
    sound = scene.hand_over(site, "sound")
    fields = json.loads(scene.pinned().canonical())
    alter(fields)
    task = scene.task_for(scene.pinned(), plan=fields)
    inbox.take_in(site, task)
    assert next(outbox.unreported(site))[1] == Status(state=State.FAILED, code=code)
    assert scene.work(site, sound).status == tasks.DONE


def test_a_plan_cannot_be_swapped_under_a_known_task(site):
    task = scene.hand_over(site)
    inbox.take_in(site, scene.task_for(scene.pinned(cohort_table=True), id=task.id))
    assert tasks.by_id(site, task.id).status.code == Code.PLAN_ALTERED


def test_approve_without_a_terminal_says_what_to_do(careful):
    task = scene.hand_over(careful)
    asked = sitefit("agent", "approve", "study", "--home", careful.home.path, input="", status=2)
    assert "add --yes" in asked.stderr
    assert "What will leave the site" in asked.stdout
    assert consent(careful, task) == WAITING


@pytest.mark.parametrize("decide", [scene.refuse, scene.withdraw])
def test_standing_approval_does_not_run_the_second_stage_of_a_study_that_was_left(site, decide):
    second = scene.pinned(outcome="death", develop={"features": [{"name": "age"}]})
    plan = second.plan.model_copy(update={"name": "study-develop", "models": ()})
    inbox.take_in(
        site, scene.task_for(second.model_copy(update={"plan": plan, "stage": "develop", "models": ()}))
    )
    decide(site)
    inbox.take_in(site, task := scene.task_for(second))
    assert consent(site, task) == WAITING


def test_nothing_runs_on_a_dataset_that_has_lost_its_patient_identifier(site, extract):
    site.home.dataset_path().write_text(f"file = '{extract}'")
    task = scene.work(site, scene.hand_over(site))
    assert task.status.code == Code.DATA_UNREADABLE and "one_row_per_patient" in task.cause
