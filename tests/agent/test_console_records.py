"""The audit log and the governance pack in the console: in words, filtered, saved and checked."""

import csv
import hashlib
import html
import io
import re
from typing import get_args

import pytest

from sitefit_agent.consent import approvals, audit_words, decisions
from sitefit_agent.store import audit, outbox, tasks
from sitefit_agent.transport import by_file
from tests.agent import scene
from tests.agent.console_client import Console

FORMULA = approvals.signature("=Colleague", "Wrong <b>cohort</b>")


@pytest.fixture
def console(site, extract):
    scene.hold_two_alike(site, extract)
    scene.sign_off(site, "first")
    decisions.withdraw(site, "second", FORMULA, seen=scene.seen(site, "second"))
    outbox.note_reported(site, tasks.current(site, "second"), tasks.WITHDRAWN)
    return Console(site)


def saved_rows(console, **query):
    return list(csv.DictReader(io.StringIO(console.get("/audit.csv", **query).content.decode("utf-8-sig"))))


def test_every_kind_of_entry_has_a_name():
    assert set(audit_words.EVENTS) == set(get_args(audit.Event))


def test_no_page_that_a_link_leads_to_shows_json_or_backticks(site, console, tmp_path):
    site.state.set(coordinator_key="c" * 64, endorsement="e" * 128, token="ab" * 32)
    scene.refuse(site, scene.hand_over(site, "third").study)
    by_file.write_return_file(site, tmp_path / "return", actor="Officer")
    seen, waiting = set(), {"/"}
    while waiting:
        seen.add(path := waiting.pop())
        page = console.get(path)
        assert page.status_code == 200 and not re.search(r'[`{]|":', console.read(path)), path
        waiting |= set(re.findall(rf'href="{console.access.root}(/[\w/-]*)["#]', page.text)) - seen
        # These start a process each, and have tests of their own.
        waiting = {each for each in waiting if not each.endswith(("/data", "/mapping"))}
    assert {"/audit/1", "/governance", "/studies/first/results"} <= seen
    log = console.read("/audit")
    assert "In policy.toml, review_every_release is true, standing_approval is true." in log
    assert "The coordinator was told: withdrawn." in log and "It reports third as refused." in log
    assert "Reason: Wrong <b>cohort</b>." in log


def test_the_log_is_saved_as_it_is_filtered(site, console):
    entries = audit.entries(site.state)
    assert [row["Hash"] for row in saved_rows(console)] == [
        row["hash"] for row in site.state.run("SELECT hash FROM audit ORDER BY number")
    ]
    release = next(outbox.unsent(site)).digest
    for query, events in [
        ({"study": "second", "event": "held"}, ["Release held"]),
        ({"who": "=Colleague"}, ["Withdrawn"]),
        ({"words": "WRONG <b>", "since": entries[0].at[:10], "until": entries[-1].at[:10]}, ["Withdrawn"]),
        ({"words": release}, ["Release held", "Release signed off", "Cleared to leave"]),
        ({"until": "2020-01-01"}, []),
    ]:
        assert [row["What"] for row in saved_rows(console, **query)] == events
        assert f": {len(events)}. Show them all" in console.read("/audit", **query)
    assert saved_rows(console, event="withdrawn")[0]["Who"] == "'=Colleague"
    assert "Only a part of the log" in console.get("/audit.html", study="first").text
    whole = console.get("/audit.json").json()
    assert list(map(audit.Entry.model_validate, whole["entries"])) == entries
    assert whole["verification"]["intact"] and console.get("/audit.pdf").content.startswith(b"%PDF")


def test_the_log_is_checked_against_a_hash_as_it_is_pasted(site, console):
    then = audit.verify(site.state)
    stored = re.search("<pre>(.*)</pre>", console.get(f"/audit/{then.entries}").text)[1]
    assert hashlib.sha256(html.unescape(stored).encode()).hexdigest() == then.head
    decisions.pause(site, scene.OFFICER)
    pasted = f" {then.head[:40].upper()}\n{then.head[40:]}."
    assert f"It is the hash of entry {then.entries}." in console.read("/audit", hash=pasted)
    assert "not a whole hash" in console.read("/audit", hash=then.head[:12])
    assert "No entry has the hash" in console.read("/audit", hash="0" * 64)
    release = audit.find(site.state, "cleared")[0].details["digest"]
    assert "the digest of a release" in console.read("/audit", hash=release)
    site.state.run("UPDATE audit SET entry = replace(entry, 'Reviewed', 'Ignored')")
    assert "does not agree with that hash" in console.read("/audit", hash=then.head)
    assert "The log has been altered" in console.get("/audit.html").text


def test_the_pack_is_saved_filtered_and_checked(site):
    console = Console(site)
    saved = console.get("/governance.html")
    assert "attachment" in saved.headers["content-disposition"]
    assert console.get("/governance.docx").content.startswith(b"PK")
    filtered = console.read("/governance", words="Curvature")
    assert "developed.curvature" in filtered and "The network" not in filtered
    fingerprint = re.search("fingerprint is ([0-9a-f]{64})", saved.text)[1]
    decisions.pause(site, scene.OFFICER)
    assert "That pack still holds" in console.read("/governance", hash=fingerprint)
    site.home.policy_path.write_text("standing_approval = true\nfloor = 10\n")
    assert "not this pack's fingerprint" in console.read("/governance", hash=fingerprint)


def test_each_status_of_two_withdrawals_names_its_revision(site):
    for revisions in ((1, 2), (3,)):
        sent = [scene.hand_over(site, revision=revision) for revision in revisions]
        decisions.withdraw(site, "study", FORMULA, seen=scene.seen(site))
        for task in sent:
            outbox.note_reported(site, tasks.by_id(site, task.id), tasks.WITHDRAWN)
    console, told = Console(site), r"told: withdrawn\. Revision (\d)\."
    assert re.findall(told, console.read("/audit")) == ["3", "2", "1"]
    assert re.findall(told, console.get("/audit.csv").text) == ["1", "2", "3"]


def test_a_saved_file_keeps_its_whole_name_where_the_sites_has_quotes(site):
    site.state.set(site='St "Mary" A/B')
    named = Console(site).get("/audit.csv").headers["content-disposition"]
    assert named.startswith("attachment; filename*=UTF-8''St%20%22Mary%22%20A%2FB-audit-log-")
