"""What the console says when it was restarted, a page is stale, or a message names a command."""

import pytest

from sitefit_agent.consent import approvals, decisions
from sitefit_agent.console.access import HEADERS
from sitefit_agent.store import audit, tasks
from sitefit_agent.transport import inbox
from tests.agent import scene
from tests.agent.console_client import Console, words
from tests.agent.test_console_forms import accept_extract, approve_fields

COLLEAGUE = approvals.signature("Colleague", "Checking the export")


def test_after_a_restart_a_page_and_a_form_come_back_on_signing_in(site):
    scene.hand_over(site)
    before, after = Console(site), Console(site, name=None)
    signing = {"name": "Officer", "passcode": after.access.passcode}
    asked = after.client.get(f"{before.access.root}/audit")
    assert "the console was restarted" in words(asked)
    assert after.send(asked, "/", **signing).url.path == f"{after.access.root}/audit"

    asked = after.send(before.get("/studies/study"), "/withdraw", name="Officer", reason="Ethics lapsed")
    assert "That attempt did nothing" in words(asked) and after.access.root not in asked.text
    wrong = after.send(asked, "/", name="Officer", passcode=before.access.passcode)
    assert "each start of the console prints a new one" in words(wrong)
    back = after.send(wrong, "/", **signing)
    assert 'value="Ethics lapsed"' in back.text and tasks.current(site, "study").is_open


@pytest.mark.parametrize("back", ["//other.example", "https://other.example", "/sent/0", "\\other.example"])
def test_signing_in_leads_only_to_the_console(site, back):
    console = Console(site, name=None)
    form = {"name": "Officer", "passcode": console.access.passcode, "back": back, "unsent": "{"}
    answer = console.client.post("/", data=form, follow_redirects=False)
    assert answer.headers["location"].startswith(f"{console.access.root}/")


def test_a_stale_pause_leaves_the_site_paused_and_names_who_paused_it(site):
    console = Console(site)
    page = console.get("/")
    decisions.pause(site, COLLEAGUE)
    refused = console.send(page, "/pause")
    assert refused.status_code == 409 and "The site is paused. Paused by Colleague" in words(refused)
    console.send(refused, "/pause")
    assert [each.actor for each in audit.find(site.state, "paused")] == ["Colleague", "Officer"]

    decisions.resume(site, COLLEAGUE)
    console.send(page, "/pause")
    assert site.paused, "the site was running, as that page showed"


def test_fields_are_not_added_to_a_standing_approval_that_has_ended(site, extract):
    approve_fields(site, extract)
    page = (console := Console(site)).get("/")
    site.home.policy_path.write_text("")
    assert "no longer gives standing approval" in words(console.send(page, "/approve-fields", name="Officer"))
    assert not site.standing_additions


def test_a_cause_points_to_the_button_and_an_extract_read_since_is_not_accepted(site, extract):
    accept_extract(site, extract)
    page = (console := Console(site)).get("/studies/study")
    assert "To accept it, use the button “Accept the smaller extract”." in words(page)
    assert "accept-extract" not in words(page)
    scene.write_rows(extract, scene.patients(300, seed=2))
    scene.work(site, tasks.current(site, "study"))
    assert "It has 300 rows, and had 600" in words(console.send(page, "/accept-extract", name="Officer"))
    assert not audit.find(site.state, "extract_accepted")


def test_back_does_not_say_that_nothing_was_done_once_it_has_been(site):
    scene.hand_over(site)
    console = Console(site)
    page = console.get("/studies/study")
    scene.hand_over(site, revision=2)
    stale = console.send(page, "/refuse", name="Officer")
    assert "That attempt did nothing" in words(console.client.get(stale.url))
    console.send(stale, "/refuse", name="Officer")
    back = console.client.get(stale.url)
    assert "That attempt did nothing" not in words(back) and back.url.path.endswith("/studies/study")
    assert len(audit.find(site.state, "refused")) == 1


def test_the_leads_reason_comes_before_the_button_that_signs_off(site, extract):
    site.home.policy_path.write_text("standing_approval = true\nreview_every_release = true\n")
    task = scene.hand_over(site).model_copy(update={"id": "f" * 32, "revision": 2, "reason": "Units mended"})
    inbox.take_in(site, task)
    scene.work(site, task)
    said = Console(site).read("/studies/study")
    assert said.index("Units mended") < said.index("Sign off this release")


def test_the_page_for_an_unexpected_fault_has_the_same_headers_as_any_other(site):
    console = Console(site)
    console.client.app.get(f"{console.access.root}/broken")(lambda: 1 / 0)
    page = console.get("/broken")
    assert page.status_code == 500 and "a fault of its own (ZeroDivisionError)" in words(page)
    assert {name: page.headers.get(name) for name in HEADERS} == HEADERS
