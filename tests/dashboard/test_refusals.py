"""What the pages refuse, ask first or explain, about plans, people and sites."""

import html
import re
import socket
import time
from pathlib import Path

import pytest

import sitefit_coordinator
from sitefit.cli import study_documents
from sitefit.client import Rejected
from sitefit.errors import BadInput
from sitefit.protocol.task import Status
from sitefit_coordinator.dashboard.page_words import IN_PLACE_OF
from tests.coordinator.scene import HOLDER, POLL, answer
from tests.support.command import wait_until
from tests.support.visitor import Visitor, secret_on, words

PASSWORD = "correct horse battery"


def start(served, admin, name, *sites):
    clients = [served.enrol(site) for site in sites]
    plan = {"name": name, "models": ["m"], "sites": sites, "methods": ["as_is"]}
    admin.submit(plan)
    return plan, clients


def plan_on(page):
    return html.unescape(re.search(r"<textarea[^>]*>([^<]+)", page.text)[1])


def test_a_stale_amendment_shows_the_colleagues_and_keeps_both(served, admin, visitor):
    plan, _ = start(served, admin, "shared", "common")
    page = visitor.get("/studies/shared/amend")
    admin.amend(plan | {"cohort_table": True}, reason="A table")
    refused = visitor.press(page, "Amend the plan", text=f"imputations = 5\n{plan_on(page)}", reason="Gaps")
    assert refused.status_code == 409 and "Changed cohort_table: from no to yes" in words(refused)
    visitor.press(refused, "Amend the plan", text=plan_on(refused), reason="Gaps")
    amended = admin.study("shared").pinned.plan
    assert (amended.cohort_table, amended.imputations) == (True, 5)


def test_the_history_says_who_did_what_and_an_amendment_changes_only_the_plan(served, admin, visitor):
    plan, _ = start(served, admin, "told", "kept on", "dropped")
    admin.add_user("deputy", "lead")
    admin.add_member("told", "deputy")
    admin.invite("latecomer")
    with served.client(admin.create_token(user="deputy").secret) as deputy:
        deputy.cancel("told", site="dropped")
        deputy.add_site("told", "latecomer")
        deputy.rerun("told", site="kept on", reason="New extract")
        deputy.amend(plan | {"cohort_table": True}, reason="A table")
    study = admin.study("told")
    assert (study.pinned.lead, set(study.sites)) == ("admin", {"kept on", "latecomer"})
    history = visitor.read("/studies/told/history")
    events = (
        "Cancelled at dropped",
        "Late site latecomer added",
        "Rerun asked of kept on",
        "Amended to plan 2",
    )
    assert re.search(".*".join(rf"{each} by deputy \d{{4}}-" for each in events), history)
    assert "Changed cohort_table: from no to yes" in history
    assert "study.cancel" in visitor.read("/audit", subject="Deputy")
    assert "study.add_site" in visitor.read("/audit", subject="latecomer")


def test_locking_an_unanswered_amendment_keeps_the_earlier_report(served, admin, visitor, tmp_path):
    plan, [site] = start(served, admin, "sealed", "once")
    answer(site, "once", "sealed")
    admin.amend(plan | {"cohort_table": True}, reason="A table")
    admin.cancel("sealed")
    assert "Nothing was cancelled" in words(visitor.post("/studies/sealed/cancel", sure="yes"))
    assert "No site has answered plan 2" in words(visitor.post("/studies/sealed/lock"))
    admin.lock("sealed")
    assert "the report under plan 1" in visitor.read("/studies/sealed")
    assert "report.pdf?plan=1" in visitor.get("/studies/sealed", plan=1).text
    report = visitor.read("/studies/sealed/report.html", plan=1)
    assert all(
        each in report for each in ("1 of 1 site reported", "an earlier plan", "Amendments to the plan: 1")
    )
    assert b"auroc" in admin.report("sealed", "csv", plan=1)
    (archive := tmp_path / "sealed.zip").write_bytes(admin.archive("sealed"))
    for kind in ("json", "html"):
        study_documents.report(str(archive), tmp_path / f"first.{kind}", plan=1)
        assert (tmp_path / f"first.{kind}").read_bytes() == admin.report("sealed", kind, plan=1)
    with pytest.raises(BadInput, match="no plan 3"):
        study_documents.report(str(archive), tmp_path / "third.json", plan=3)
    assert "retry" not in visitor.read("/studies/sealed/progress").lower()
    assert "<textarea" not in visitor.get("/studies/sealed/amend").text


def test_a_study_whose_every_site_failed_says_so(served, admin, visitor):
    _, [site] = start(served, admin, "doomed", "faulty")
    site.report(site.poll(POLL).tasks[-1].id, Status(state="failed", code="missing_feature", feature="x"))
    assert "doomed No site finished" in visitor.read("/")


def test_the_study_form_reads_only_what_it_shows_and_names_its_boxes(served, admin, visitor):
    admin.invite("plain")
    form = {"name": "plain", "models": "m@1", "sites": "plain", "methods": "as_is", "purpose": "evaluate"}
    numbers = {"column-0": "age", "split-0": "levels", "values-0": "50, 70"}
    for typed, said in (
        (numbers, "Values 1: these are numbers"),
        (numbers | {"split-0": "cut_points", "values-0": "70, 50"}, "Values 1: cut-points must rise"),
        ({"imputations": "ten"}, "Multiple imputation: give a whole number"),
        ({"tolerances.auroc": "0.62"}, "Lowest useful AUROC: give a multiple of 0.05"),
        ({"clinical_thresholds": "5"}, "Risks at which a clinician would act: give a number below 1"),
    ):
        for path in ("/new-study", "/new-study/check"):
            assert said in words(visitor.post(path, **form | typed))
    visitor.post(
        "/new-study", **form | numbers | {"split-0": "codes", "tolerances.auroc": "0.7"}, adapted_in="hidden"
    )
    plan = admin.study("plain").pinned.plan
    assert (plan.adapted_in, plan.subgroups["age"].levels) == (None, ("50", "70"))
    assert plan.tolerances.auroc == 0.7
    assert all(f'name="tolerances.{name}"' in visitor.get("/new-study").text for name, _ in plan.tolerances)


def test_a_page_names_its_own_control_where_a_message_names_a_command(served, admin, visitor):
    start(served, admin, "pointed", "pointing")
    for path, typed, said in (
        ("lock", {"sure": "yes"}, "Wait for them, or use “Cancel” on the study’s Progress tab, and then"),
        ("retry", {}, "declined with “Retry” in its row, or replace a result with “Ask for a rerun”"),
        ("members/add", {"user": "nobody"}, "An admin adds one with the form on the Users page."),
    ):
        assert said in words(visitor.post(f"/studies/pointed/{path}", **typed))
    admin.cancel("pointed")
    assert "To ask again, use “Retry”" in visitor.read("/studies/pointed/progress")
    assert "may see. The Studies page shows yours" in words(visitor.get("/studies/absent"))


def test_every_command_that_a_refusal_names_has_a_control_in_its_place():
    def source(*patterns):
        package = Path(sitefit_coordinator.__file__).parent
        return "".join(file.read_text(encoding="utf-8") for each in patterns for file in package.glob(each))

    command = r"`(sitefit (?:study|site|model|user|token) [a-z-]+|--[a-z]+)"
    assert set(re.findall(command, source("studies/*.py", "identity/*.py"))) == set(IN_PLACE_OF)
    pages = source("dashboard/templates/*.html")
    assert [each for each in re.findall("“(.*?)”", "".join(IN_PLACE_OF.values())) if each not in pages] == []


def test_a_declined_method_is_named_after_submitting(admin, visitor):
    admin.invite("scored")
    visitor.post("/models", catalogue="curb-65")
    form = {"name": "declined", "models": "curb-65@1", "sites": "scored", "methods": ["as_is", "fine_tune"]}
    assert "curb-65@1 declines fine_tune" in words(visitor.post("/new-study", **form))


@pytest.mark.parametrize(
    ("path", "typed", "said"),
    [
        ("/users", {"name": "Ann O'Neil", "role": "lead"}, "Name: use up to 80 letters"),
        ("/webhook", {"url": "chat room"}, "Webhook's address: give an address"),
        ("/account/tokens", {"label": "R", "days": "0"}, "Days until it expires: give a number above 0"),
    ],
)
def test_an_error_is_in_plain_words_under_its_boxs_label(visitor, path, typed, said):
    assert said in words(visitor.post(path, **typed))


def test_the_only_lead_is_asked_before_leaving(served, admin):
    start(served, admin, "alone", "lonely")
    admin.add_user("sole", "lead")
    admin.add_member("alone", "sole")
    admin.remove_member("alone", "admin")
    with Visitor(served.url, admin.sign_in_link(user="sole")) as lead:
        question = lead.press(lead.get("/studies/alone/members"), "Remove sole")
        assert "You are its only lead" in words(question) and admin.members("alone")
        assert [lead.press(question, "Leave the study").url.path for _ in range(2)] == ["/", "/"]
    assert not admin.members("alone")


def test_an_admins_link_resets_a_forgotten_password_once_and_lifts_the_lockout(served, admin, stranger):
    admin.add_user("forgetful", "viewer", password=PASSWORD)
    for _ in range(10):
        stranger.post("/sign-in", name="forgetful", password="wrong")
    new = dict.fromkeys(("password", "repeated"), PASSWORD.upper())
    with (
        served.client(admin.create_token(user="forgetful").secret) as own,
        Visitor(served.url, own.sign_in_link(user="forgetful")) as by_own_link,
    ):
        assert "Present password" in by_own_link.read("/account")
    with Visitor(served.url, admin.sign_in_link(user="forgetful")) as user:
        assert "Present password" not in user.read("/account")
        assert "Your password is set" in words(user.post("/account/password", **new))
        assert user.post("/account/password", **new).status_code == 401
    stranger.post("/sign-in", name="forgetful", password=PASSWORD.upper())
    assert stranger.is_signed_in


def test_an_invitation_shows_its_state_and_has_one_default_length(admin, visitor):
    def site(name):
        return next(each for each in admin.sites() if each.name == name)

    admin.invite("Barred")
    admin.revoke_site("Barred")
    admin.invite("Barred")
    admin.invite("Ancient", days=1e-9)
    text = visitor.read("/sites")
    assert "Barred Invited It is open until" in text and "Ancient Invitation expired" in text
    assert "Import a return file" in visitor.read("/sites", offset=9999)
    secret_on(visitor.post("/sites/invite", site="Atoll", offline="on"))
    days = [(site(name).invited_until.timestamp() - time.time()) / 86400 for name in ("Barred", "Atoll")]
    assert list(map(round, days)) == [7, 30]
    with pytest.raises(Rejected, match='already a site named "Atoll"'):
        admin.invite("atoll")


def test_an_agent_that_hangs_up_is_offline_until_it_polls_again(served, admin, visitor):
    visitor.http.headers["Authorization"] = f"Bearer {served.token}"

    def is_online():
        return next(each.online for each in admin.sites() if each.name == "stopping")

    with served.enrol("stopping") as site:
        first = POLL.model_copy(update={"holder": HOLDER})
        body = first.model_copy(update={"cursor": site.poll(first).cursor, "wait": 30}).model_dump_json()
        head = f"Host: 127.0.0.1\r\nAuthorization: Bearer {site.token}\r\nContent-Type: application/json"
        with socket.create_connection(("127.0.0.1", served.port)) as agent:
            request = (
                f"POST /api/v1/agent/poll HTTP/1.1\r\n{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
            )
            agent.sendall(request.encode())
            wait_until(lambda: re.search("waiting_polls [1-9]", visitor.get("/metrics").text))
            assert is_online()
        wait_until(lambda: not is_online())
        site.poll(first)
        assert is_online()
