"""Every form of the console, sent twice and from a stale page. A new one must be listed here."""

import re
import select
import socket
from typing import NamedTuple

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from sitefit.domain.method import METHODS
from sitefit.models.model import Model
from sitefit_agent.consent import decisions
from sitefit_agent.console import app
from sitefit_agent.store import audit, kept
from tests.agent import scene, ward
from tests.agent.test_console import console  # noqa: F401
from tests.agent.test_outbox import QUARTERLY
from tests.support.forms import button, press, press_twice

# Each has a test of its own below.
APART = {"/", "/sign-out", "/studies/{study}/model", "/studies/{study}/mapping/try"}


class Form(NamedTuple):
    page: str
    button: str
    event: str


def asked(site, label, event):
    scene.hand_over(site)
    return Form("studies/study", label, event)


def release(site, extract):
    scene.hand_over(site)
    scene.approve(site)
    scene.work(site, scene.tasks.current(site, "study"))
    return Form("studies/study", "Sign off this release", "signed_off")


def resume(site, extract):
    decisions.pause(site, scene.OFFICER)
    return Form("", "Resume", "resumed")


def accept_extract(site, extract):
    site.home.policy_path.write_text("standing_approval = true\n")
    scene.work(site, scene.hand_over(site, "first"))
    scene.write_rows(extract, scene.patients(400, seed=1))
    scene.work(site, scene.hand_over(site))
    return Form("", "Accept the smaller extract", "extract_accepted")


def discard(site, extract):
    scene.write_rows(extract, scene.patients(1200))
    site.home.policy_path.write_text("standing_approval = true\nreview_every_release = true\n")
    scene.work(site, scene.hand_over(site, monitoring=QUARTERLY))
    return Form("studies/study", "Refuse the ticked releases", "discarded")


def approve_fields(site, extract):
    site.home.policy_path.write_text("standing_approval = true\n")
    site.policy()
    site.state.run("DELETE FROM settings WHERE name = 'standing_additions'")
    return Form("", "Let these leave too", "fields_approved")


def confirm_mapping(site, extract):
    ward.ask(site, extract)
    return Form("studies/study/mapping", "Confirm this mapping", "mapping_confirmed")


FORMS = {
    "/studies/{study}/mapping/confirm": confirm_mapping,
    "/studies/{study}/discard": discard,
    "/approve-fields": approve_fields,
    "/studies/{study}/approve": lambda site, _: asked(site, "Approve this study", "approved"),
    "/studies/{study}/refuse": lambda site, _: asked(site, "Refuse", "refused"),
    "/studies/{study}/withdraw": lambda site, _: asked(site, "Withdraw", "withdrawn"),
    "/studies/{study}/release": release,
    "/pause": lambda *_: Form("", "Pause all work and releases", "paused"),
    "/resume": resume,
    "/accept-extract": accept_extract,
}


@pytest.fixture
def context(browser):
    with browser.new_context() as opened:
        opened.set_default_timeout(60_000)
        yield opened


def fill_sign_in(tab, served):
    tab.get_by_label("Your name").fill("Officer")
    tab.get_by_label("Passcode").fill(served.passcode)


def sign_in(context, served):
    tab = context.new_page()
    tab.goto(served.url)
    fill_sign_in(tab, served)
    press(tab, "Sign in")
    return tab


def test_every_form_is_listed():
    routers = (app.sign_in.router, *app.SIGNED_IN_ROUTERS)
    posted = {route.path for router in routers for route in router.routes if "POST" in route.methods}
    assert posted == {*FORMS, *APART}


@pytest.mark.parametrize("route", FORMS)
def test_a_form_decides_once_and_not_from_a_stale_page(route, site, extract, console, context):  # noqa: F811
    form = FORMS[route](site, extract)
    first, stale = sign_in(context, console), context.new_page()
    address = first.url + form.page
    for tab, reason in ((first, "Read it"), (stale, "Read it too")):
        tab.goto(address)
        tab.evaluate(
            """(reason) => {
          document.querySelectorAll("details").forEach((each) => (each.open = true));
          for (const form of document.forms)
            form.querySelector("[type=checkbox]")?.setAttribute("checked", "");
          document.querySelectorAll("[name=reason]").forEach((each) => (each.value = reason));
        }""",
            reason,
        )
    assert press_twice(first, form.button).endswith(route.format(study="study"))
    assert not first.get_by_role("alert").count()
    press(stale, form.button)
    stale.reload()
    expect(stale.get_by_role("alert")).to_contain_text("by Officer")
    assert [each.event for each in audit.entries(site.state)].count(form.event) == 1


def test_signing_in_twice_is_one_session_and_signing_out_twice_ends_it(console, context):  # noqa: F811
    tab, stale = context.new_page(), context.new_page()
    tab.goto(console.url)
    fill_sign_in(tab, console)
    with tab.expect_request(lambda request: request.method == "POST") as posted:
        press_twice(tab, "Sign in")
    (cookie,) = context.cookies()
    again = httpx.post(console.url, data=posted.value.post_data_json)
    assert again.cookies[cookie["name"]] == cookie["value"]

    stale.goto(tab.url)
    press_twice(tab, "Sign out")
    press(stale, "Sign out")
    for each in (tab, stale):
        expect(each.get_by_role("heading", name="Sign in to the site console")).to_be_visible()


def test_a_model_asked_for_twice_is_saved_once_and_not_after_a_correction(site, extract, console, context):  # noqa: F811
    site.home.policy_path.write_text("standing_approval = true\n")
    methods = {"methods": ("as_is", "recalibrate")}
    scene.work(site, scene.hand_over(site, **methods))
    tab, stale = sign_in(context, console), context.new_page()
    for each in (stale, tab):
        each.goto(f"{tab.url}studies/study")
    name = button(tab, re.compile("Download ")).inner_text()
    assert name.endswith(f": {METHODS[kept.adapted_models(site, 'study')[0].method].label.lower()}")
    for _ in range(2):
        with tab.expect_download() as download:
            button(tab, name).click()
        assert Model.load(download.value.path()).manifest.local_only
    scene.write_rows(extract, scene.patients(seed=1))
    scene.work(site, scene.hand_over(site, revision=2, **methods))
    press(stale, name)
    expect(stale.get_by_role("alert")).to_contain_text("is no longer the one")
    assert len(audit.find(site.state, "model_saved")) == 1


def test_an_analyst_maps_a_study_with_no_toml_and_no_call_to_the_coordinator(site, extract, console, context):  # noqa: F811
    task, path = ward.ask(site, extract), site.home.dataset_path()
    written, tab = path.read_text(), sign_in(context, console)

    def of(name):
        return tab.get_by_role("group", name=name, exact=True)

    with socket.create_server(("127.0.0.1", 0)) as coordinator:
        site.state.set(url=f"http://127.0.0.1:{coordinator.getsockname()[1]}")
        tab.goto(f"{tab.url}studies/study/mapping")
        for name, column in {
            "death": "Status",
            "sex": "Q4",
            "frailty": "Not recorded here: impute it",
        }.items():
            of(name).get_by_label("Column", exact=True).select_option(label=column)
        assert press_twice(tab, "See the effect").endswith("/mapping/try")
        expect(of("creatinine")).to_contain_text("61.88 to 132.6")
        found = Axe().run(tab).response["violations"]
        assert not [each["id"] for each in found if each["impact"] in ("serious", "critical")]

        path.write_text(written := written.replace("[999]", "[999, -1]"))
        for name, code, meaning in [
            ("death", 1, "No event"),
            ("death", 2, "The event"),
            ("sex", 1, "male"),
            ("sex", 2, "female"),
        ]:
            of(name).get_by_label(f"“{code}”").select_option(label=meaning)
        press(tab, "It is in mg/dL")
        expect(tab.get_by_role("alert")).to_contain_text(
            "For Age, values that mean missing: 999, -1 (was 999)"
        )
        expect(of("sex")).to_contain_text("female 33%, male 67%")
        expect(of("crp")).to_contain_text("10 to 70")
        assert path.read_text() == written

        press(tab, "Confirm this mapping")
        expect(tab.get_by_role("status")).to_contain_text("The mapping is saved")
        expect(tab.get_by_text("There is no change to confirm")).to_be_visible()
        assert not select.select([coordinator], [], [], 0)[0]
    assert set(written.splitlines()) <= set(path.read_text().splitlines())
    (entry,) = audit.find(site.state, "mapping_confirmed", actor="Officer")
    assert "For sex, column: “Q4”; codes: “1” is “male”, “2” is “female”." in entry.details["changes"]
    scene.approve(site)
    assert not scene.work(site, task).cause
    assert kept.results(site, "study").results[0].events == sum(row["death"] for row in scene.patients())


def test_typed_work_survives_an_error_and_an_ended_session(site, console, context):  # noqa: F811
    scene.hand_over(site)
    tab = sign_in(context, console)
    tab.goto(f"{tab.url}studies/study")
    tab.locator("#approve-ethics").fill("27/AB/0001")
    tab.locator("#expires").fill("2001-01-01")
    tab.get_by_role("checkbox").check()
    press(tab, "Approve this study")
    expect(tab.locator("#expires-about")).to_contain_text("has passed")

    tab.locator("#expires").fill("")
    tab.get_by_role("checkbox").check()
    context.clear_cookies()
    press(tab, "Approve this study")
    expect(tab.get_by_text("That attempt did nothing")).to_be_visible()
    fill_sign_in(tab, console)
    press(tab, "Sign in")
    expect(tab.locator("#approve-ethics")).to_have_value("27/AB/0001")
    assert not audit.find(site.state, "approved", study="study")


@pytest.mark.parametrize("then", [0, 1])
def test_back_leads_from_a_refusal_only_to_the_same_decision(then, site, extract, console, context):  # noqa: F811
    form, tab = discard(site, extract), sign_in(context, console)
    tab.goto(tab.url + form.page)

    def refuse(release):
        tab.get_by_text("Refuse only some of these").click()
        tab.locator("form[action$=discard] [name=digest]").nth(release).check()
        press(tab, form.button)

    last = tab.locator("form[action$=discard] [name=digest]").last.get_attribute("value")
    decisions.discard(site, "study", [last], scene.OFFICER, seen=scene.seen(site))
    refuse(0)
    refusal = tab.url
    refuse(then)
    tab.go_back()
    assert (tab.url == refusal) == bool(then) and len(audit.find(site.state, "discarded")) == 2
    expect(tab.get_by_text("That attempt did nothing")).to_have_count(then)
