"""The console in its own process, used through a real browser and through plain requests."""

import re
import socket
import subprocess
from contextlib import closing
from types import SimpleNamespace

import httpx
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from sitefit.client import ANSWER_SECONDS
from sitefit.domain.statement import Statement
from sitefit.models.model import Model
from sitefit_agent.consent import holds
from sitefit_agent.console import app
from sitefit_agent.console.access import IDLE_SECONDS, ConsoleAccess
from sitefit_agent.store import audit, history, outbox, tasks
from tests.agent import scene
from tests.support.command import SITEFIT

MARKUP = "<script>alert(1)</script> adults"


@pytest.fixture
def console(site):
    site.home.policy_path.write_text("review_every_release = true\n")
    command = [*SITEFIT, "agent", "console", "--home", site.home.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, passcode = (process.stdout.readline().split()[-1] for _ in range(2))
            yield SimpleNamespace(url=url, passcode=passcode)
        finally:
            process.terminate()


def test_an_officer_takes_a_study_from_approval_to_its_adapted_model(site, console, browser, tmp_path):
    task = scene.hand_over(site, methods=("as_is", "recalibrate"), statement=Statement(eligibility=MARKUP))
    with closing(browser.new_page()) as page:
        errors = []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))

        def follow(role, name):
            page.get_by_role(role, name=name, exact=True).first.click()
            page.wait_for_load_state()
            found = Axe().run(page).response["violations"]
            assert not [each["id"] for each in found if each["impact"] in ("serious", "critical")], name

        page.goto(console.url)
        page.get_by_label("Your name").fill("Officer")
        page.get_by_label("Passcode").fill(console.passcode)
        follow("button", "Sign in")
        follow("link", "study")
        expect(page.get_by_text(MARKUP)).to_be_visible()
        page.locator("#approve-ethics").fill("27/AB/0001")
        page.get_by_role("checkbox").check()
        follow("button", "Approve this study")

        (held,) = holds.of_task(site, scene.work(site, task))
        page.reload()
        assert re.sub(r"\s", "", page.locator("pre").inner_text()) == held.content.decode()
        page.locator("#release-reason").fill("Aggregates only")
        follow("button", "Sign off this release")
        assert [item.content for item in outbox.unsent(site)] == [held.content]

        with page.expect_download() as download:
            page.get_by_role("button", name="Download ").click()
        assert Model.load(download.value.path()).manifest.local_only
        follow("link", "Exact results and curves")
        chart = page.locator("figure img").last
        chart.scroll_into_view_if_needed()
        expect(chart).not_to_have_js_property("naturalWidth", 0, timeout=30_000)
        follow("link", "Governance pack")
        follow("link", "Audit log")
        expect(page.get_by_text("The log is intact")).to_be_visible()
        assert not errors
    decided = [entry.event for entry in audit.entries(site.state) if entry.actor == "Officer"]
    assert decided == ["approved", "signed_off", "model_saved"]


@pytest.fixture
def page(console, browser):
    """A signed-in officer, 200 ms from the console. `posts` are the forms that the browser has sent since."""
    with closing(browser.new_page()) as page:
        page.goto(console.url)
        page.get_by_label("Your name").fill("Officer")
        page.get_by_label("Passcode").fill(console.passcode)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(re.compile("/[0-9a-f]{16}/"))
        page.root, page.posts = page.url, []
        page.on("request", lambda request: request.method == "POST" and page.posts.append(request))
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        slow = {"offline": False, "latency": 200, "downloadThroughput": -1, "uploadThroughput": -1}
        network.send("Network.emulateNetworkConditions", slow)
        yield page


def double_click(page, name):
    """The browser may drop one of the two, so the form is then sent once more, as that click would have."""
    page.get_by_role("button", name=name, exact=True).evaluate(
        "button => { button.click(); setTimeout(() => button.click(), 100) }"
    )
    expect(page.get_by_role("alert").or_(page.get_by_role("status"))).to_be_visible(timeout=30_000)
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    return page.request.post(page.posts[-1].url, data=page.posts[-1].post_data, headers=form)


def test_a_double_click_neither_passes_a_stop_nor_decides_twice(site, extract, page):
    scene.hold_two_alike(site, extract)
    scene.sign_off(site, "first")
    page.goto(f"{page.root}studies/second")
    page.locator("#release-reason").fill("Aggregates only")
    assert double_click(page, "Sign off this release").status == 409
    expect(page.get_by_role("alert")).to_contain_text(re.compile("by 1 patient from .* study first"))
    assert [item.study for item in outbox.unsent(site)] == ["first"]

    page.goto(f"{page.root}studies/second")
    (held,) = scene.held(site, "second")
    page.locator("#release-reason").fill("One duplicate row was removed")
    assert double_click(page, "Sign off this release").ok
    assert len(audit.find(site.state, "signed_off", study="second")) == 1
    expect(page.get_by_text("Pending: it has no receipt yet.")).to_be_visible()
    page.get_by_role("link", name="The bytes that were signed off").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the exact bytes").click()
    assert download.value.path().read_bytes() == held.content


def test_a_stale_page_decides_nothing_and_shows_what_changed(site, page):
    scene.hand_over(site)
    page.goto(f"{page.root}studies/study")
    scene.withdraw(site)
    page.get_by_role("checkbox").check()
    page.get_by_role("button", name="Approve this study").click()
    expect(page.get_by_role("alert")).to_contain_text("Withdrawn by Officer")

    scene.hand_over(site, revision=2)
    page.goto(f"{page.root}studies/study")
    scene.hand_over(site, revision=3, cohort_table=True)
    page.get_by_text("Refuse this study").click()
    page.get_by_role("button", name="Refuse", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("Changed cohort_table: from no to yes")
    assert [each.event for each in history.of_study(site, "study")] == ["withdrawn"]


def test_neither_a_typo_nor_a_silent_coordinator_keeps_anyone_from_stopping(site, page):
    scene.hand_over(site)
    site.home.policy_path.write_text("flor = 30")
    page.set_default_timeout(ANSWER_SECONDS * 1000 / 3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        site.state.set(url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        page.goto(page.root)
        expect(page.get_by_text("The policy cannot be read")).to_be_visible()
        page.get_by_role("button", name="Pause all work").click()
        page.get_by_role("link", name="study", exact=True).click()
        page.get_by_text("Withdraw from this study").click()
        page.get_by_role("button", name="Withdraw", exact=True).click()
        expect(page.get_by_role("status")).to_contain_text("The withdrawal is pending", timeout=20_000)
    assert site.paused and tasks.current(site, "study").status == tasks.WITHDRAWN


def test_every_route_needs_a_session_and_every_action_its_own_form(site, console):
    task = scene.hand_over(site)
    form = {"name": "Officer", "seen": scene.seen(site), "confirmed": "yes"}
    with (
        httpx.Client(base_url=console.url, timeout=60) as officer,
        httpx.Client(base_url=console.url) as stranger,
    ):
        assert officer.post("/", data={"name": "Officer", "passcode": "wrong"}).status_code == 401
        root = officer.post("/", data={"name": "Officer", "passcode": console.passcode}).headers["location"]
        for route in (each for router in app.SIGNED_IN_ROUTERS for each in router.routes):
            parts = {"study": "study", "key": "roc", "suffix": "svg", "digest": "0", "format": "html"}
            path = root + route.path[1:].format(number=1, **parts)
            (method,) = route.methods
            shown = stranger.request(method, path, data=form, follow_redirects=True).text
            assert "Sign in to the site console" in shown and root not in shown
            assert method == "GET" or officer.post(path, data=form).status_code == 403

        listing = officer.get(root)
        assert "default-src 'none'" in listing.headers["content-security-policy"]
        form["csrf"] = re.search(r'name="csrf" value="(.+?)"', listing.text)[1]
        refuse = f"{root}studies/study/refuse"
        assert officer.get(root, headers={"Host": "rebound.example"}).status_code == 403
        assert officer.post(refuse, data=form, headers={"Origin": "http://other.example"}).status_code == 403
        assert tasks.by_id(site, task.id).status == tasks.QUEUED
        assert officer.post(refuse, data=form).status_code == 303
        assert tasks.by_id(site, task.id).status == tasks.DECLINED
        officer.post(f"{root}sign-out", data=form)
        assert officer.get(root).headers["location"] == "/?back=%2F"


def test_a_session_ends_after_an_hour_without_use():
    times = iter([0, IDLE_SECONDS, IDLE_SECONDS, 2 * IDLE_SECONDS + 1])
    access = ConsoleAccess(lambda: next(times))
    cookie = access.sign_in("Officer", access.passcode)
    assert access.session(cookie).name == "Officer"
    assert access.session(cookie) is None


def test_a_smaller_extract_is_accepted_in_the_console(site, extract, console, browser):
    site.home.policy_path.write_text("standing_approval = true\n")
    scene.work(site, scene.hand_over(site, "first"))
    scene.write_rows(extract, scene.patients(400, seed=1))
    task = scene.work(site, scene.hand_over(site))
    with closing(browser.new_page()) as page:
        page.goto(console.url)
        page.get_by_label("Your name").fill("Analyst")
        page.get_by_label("Passcode").fill(console.passcode)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("has 400 rows, and had 600")).to_be_visible()
        page.get_by_role("button", name="Accept the smaller extract").click()
        expect(page.get_by_text("has 400 rows, and had 600")).to_have_count(0)
    assert scene.work(site, task).status == tasks.DONE
