"""The dashboard in real Chromium. SITEFIT_SCREENSHOT=docs/dashboard.png also saves the README's picture."""

import os
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import sitefit_agent
from sitefit.models.card import Card
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.demo.hospitals import FEATURES, HOSPITALS, OUTCOME, PATIENT, simulate
from tests.coordinator.scene import answer
from tests.support.agent import Agent
from tests.support.command import free_port
from tests.support.coordinator import Coordinator
from tests.support.relay import Relay
from tests.support.releases import logistic, patients

PASSWORD = "correct horse battery"
expect.set_options(timeout=60_000)


@pytest.fixture
def replicas(tmp_path):
    """Two coordinators on one database, behind a proxy's prefix, which take requests in turn."""
    ports = free_port(), free_port()
    with Relay(*ports, prefix="/research/sitefit") as balancer:
        first, second = (
            Coordinator(tmp_path / "home", port=port, options=["--public-url", balancer.url])
            for port in ports
        )
        with first, second:
            yield balancer.url, first.token
    assert [each.path for each in balancer.exchanges if not each.path.startswith(f"{balancer.prefix}/")] == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    page.wait_for_load_state()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def test_the_whole_job_from_sign_in_to_the_report(replicas, page, inspect, tmp_path):
    url, token = replicas
    page.goto(f"{url}/")
    page.get_by_text("First time here").click()
    inspect()
    page.get_by_label("Token").fill(token)
    press(page, "Sign in with the token")
    inspect()

    follow(page, "set your password")
    for label in ("New password", "New password again"):
        page.get_by_label(label, exact=True).fill(PASSWORD)
    press(page, "Save the password")
    inspect()
    press(page, "Sign out")
    page.get_by_label("Name").fill("admin")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.keyboard.press("Enter")

    follow(page, "Invite the hospitals")
    page.get_by_label("Site's name").fill("north")
    press(page, "Make an invitation")
    inspect()
    patients(2000).to_csv(tmp_path / "north.csv", index=False)
    invitation = page.inner_text("#secret")
    agent = Agent(tmp_path / "north", invitation, tmp_path / "north.csv", patient_id="id", standing=False)

    follow(page, "Models")
    logistic().save(tmp_path / "m.sitefit")
    page.get_by_label("Model's file").set_input_files(tmp_path / "m.sitefit")
    press(page, "Publish")
    inspect()

    follow(page, "Use it in a study")
    page.get_by_label("Name", exact=True).fill("first study")
    expect(page.locator("#checks")).to_contain_text("with no spaces")
    page.get_by_label("Name", exact=True).fill("first")
    page.get_by_label("Fine-tuned").uncheck()
    expect(page.locator("#checks")).to_contain_text("Ready to submit")
    inspect()
    press(page, "Submit the study")
    expect(page.locator("main")).to_contain_text("No results yet")

    follow(page, "Progress")
    with agent:
        expect(page.locator("[data-live]")).to_contain_text("sitefit agent approve first")
        inspect()
        follow(page, "Results")
        agent.command("approve", "first", "--yes")
        expect(page.locator(".finding")).to_contain_text("At north, m@1 ranks patients")

    page.get_by_label("Metric").select_option("calibration_slope")
    press(page, "Show")
    expect(page).to_have_url(re.compile("metric=calibration_slope"))
    chart = page.locator("#performance img").first
    expect(chart).to_have_attribute("alt", re.compile("alibration slope"))
    assert chart.evaluate("image => image.decode().then(() => image.naturalWidth)") > 300
    inspect()

    for link, start in (("Download the report (PDF)", b"%PDF"), ("HTML", b"<!doctype html>"), ("JSON", b"{")):
        with page.expect_download() as download:
            page.get_by_role("link", name=link, exact=True).click()
        assert download.value.path().read_bytes().startswith(start)


@pytest.fixture(scope="module")
def hospitals(served):
    """A model trained on one simulated population, and run at four simulated hospitals."""
    source = simulate(replace(HOSPITALS[0], name="source", patients=20_000))
    options = {"name": "infection-risk", "card": Card(simulated=True), "validate": "split"}
    developed = sitefit_agent.develop(source, outcome=OUTCOME, features=FEATURES, **options)
    sites = {each.name: served.enrol(each.name) for each in HOSPITALS}
    plan = {
        "name": "infection-2027",
        "models": ["infection-risk"],
        "sites": list(sites),
        "cohort_table": True,
    }
    plan |= {"methods": ["as_is", "rethreshold", "recalibrate"], "subgroups": {"sex": ["female", "male"]}}
    with served.client() as admin:
        admin.publish(developed.model)
        admin.submit(plan)
    for each in HOSPITALS:
        frame = simulate(replace(each, patients=min(each.patients, 4000))).rename(columns={PATIENT: "id"})
        answer(sites[each.name], each.name, plan["name"], frame, mapping=Dataset(simulated=True))
    return plan["name"]


def test_the_finding_and_verdicts_at_40_sites_are_on_the_first_screen(served, admin, page):
    admin.publish(logistic("simpler", x=1.0))
    # These names sort last, which leaves the first page of sites to the other tests.
    sites = {name: served.enrol(name) for name in (f"Zone {at} District Infirmary" for at in range(40))}
    plan = {"name": "two-models", "models": ["m", "simpler"], "sites": list(sites)}
    admin.submit(plan | {"methods": ["as_is"], "clinical_thresholds": [0.3]})
    for seed, (name, client) in enumerate(list(sites.items())[:-3]):
        frame = patients(600 if seed else 50, seed=seed, intercept=-1 + seed % 2, slope=seed != 2)
        answer(client, name, plan["name"], frame, mapping=Dataset(simulated=True))
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(admin.sign_in_link("/studies/two-models"))
    press(page, "Sign in")
    finding = page.locator(".finding")
    for words in ("m@1 is the better model", "Pooled AUROC", "A site under the floor"):
        expect(finding).to_contain_text(words)
    counts = [int(each.split()[0]) for each in finding.locator(".groups td:nth-child(2)").all_inner_texts()]
    assert sum(counts) == 37 and len(counts) >= 4
    expect(finding).to_be_in_viewport(ratio=1)
    expect(page.locator("#verdicts tbody th a")).to_have_count(37)
    assert page.locator("#verdicts .scroll").evaluate("box => box.scrollHeight == box.clientHeight")
    expect(page.locator("[data-show=stop]")).to_have_text("0.3")
    expect(page.locator("#matrix")).to_contain_text("Models compared on the same patients, pooled over sites")


def test_a_study_of_simulated_hospitals_is_read_by_keyboard(hospitals, admin, page, inspect):
    page.goto(admin.sign_in_link(f"/studies/{hospitals}"))
    press(page, "Sign in")
    expect(page.locator("#verdicts tbody tr")).to_have_count(4)
    if path := os.environ.get("SITEFIT_SCREENSHOT"):
        page.set_viewport_size({"width": 1280, "height": 1790})
        page.locator("#performance img").first.evaluate("image => image.decode()")
        page.screenshot(path=path)
    inspect()
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the main content")).to_be_focused()

    page.get_by_role("slider").focus()
    for key in ("Home", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    points = [
        at for each in admin.results(hospitals).curves if each.method == "as_is" for at in each.operating
    ]
    third = sorted({at.threshold for at in points})[2]
    missed = [round(at.missed_per_1000) for at in points if at.threshold == third]
    page.reload()
    expect(page.locator("[data-show=stop]")).to_have_text(f"{third:g}")
    expect(page.locator("[data-show=missed]")).to_have_text(f"{min(missed)} to {max(missed)}")
    expect(page.locator("#thresholds tbody tr:visible")).to_have_count(len(missed))

    page.get_by_label("Metric").select_option("brier")
    press(page, "Show")
    expect(page).to_have_url(re.compile("metric=brier"))
    expect(page.locator("[data-show=stop]")).to_have_text(f"{third:g}")
    site = page.locator("#thresholds tbody tr:visible a").first
    name = site.inner_text()
    site.click()
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator("[data-show=stop]")).to_have_text(f"{third:g}")
    inspect()


def test_every_other_page_is_accessible(hospitals, served, admin, page, inspect):
    page.goto(admin.sign_in_link())
    press(page, "Sign in")
    tabs = [f"/studies/{hospitals}/{tab}" for tab in ("history", "members", "amend")]
    pages = ("/", "/models", "/sites", "/new-study?as=text", "/reference")
    for path in (*tabs, *pages, "/users", "/users/admin", "/audit", "/webhook"):
        page.goto(served.url + path)
        inspect()
