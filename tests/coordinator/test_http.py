"""The API over real sockets: limits, errors, long polls, replicas, shutdown and the webhook."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise

import httpx
import pandas as pd
import psutil
import pytest

from sitefit import BadInput, Client
from sitefit.client import Rejected, SiteClient, Unreachable
from sitefit_coordinator.api.guard import MAX_BODY_BYTES
from sitefit_coordinator.studies import alerts
from tests.coordinator.scene import POLL, answer
from tests.support.command import wait_until
from tests.support.coordinator import Coordinator
from tests.support.releases import logistic, patients

MONTHS = [date(2024, month, 1) for month in range(1, 7)]
MONITORING = {"every": "month", "start": MONTHS[0], "follow_up_days": 0}
DRIFTING = pd.concat(
    patients(600, seed=month.month, intercept=-1 if month < MONTHS[4] else 0.5).assign(
        date=pd.Timestamp(month)
    )
    for month in MONTHS[:5]
)


def plan(name, *sites, **settings):
    return {"name": name, "models": ["m"], "sites": sites, "methods": ["as_is"], **settings}


def long_poll(site):
    return site.poll(POLL.model_copy(update={"cursor": site.poll(POLL).cursor, "wait": 40}))


@pytest.fixture
def http(served):
    headers = {"Authorization": f"Bearer {served.token}", "Content-Type": "application/json"}
    with httpx.Client(
        base_url=f"{served.url}/api/v1", headers=headers, trust_env=False, verify=False
    ) as client:
        yield client


@contextmanager
def receiver(*statuses):
    """A web server that answers with these statuses, then with 200. Yields its address and the bodies."""
    bodies, answers = [], list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(answers.pop(0) if answers else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", bodies
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        (b" " * (MAX_BODY_BYTES + 1), 413, "limit of 1 MiB"),
        (iter([b" " * MAX_BODY_BYTES, b" "]), 413, "limit of 1 MiB"),
        (b"[" * 100_000, 422, "nested past the limit"),
        (b'{"name": "x", "models": ["m"], "' + b"[" * 50 + b'\\"": 1}', 422, "is not a known setting"),
        (b'"' + b'\\"' * 400_000, 422, "not valid JSON"),
        (b'{"name": "x", "models": ["m"], "target_sensitivity": NaN}', 422, "target_sensitivity"),
        (b'{"name": "x", "models": ["m"], "\\ud800\\u001b": 1}', 422, ""),
    ],
    ids=["declared size", "streamed size", "nesting", "brackets in text", "unended", "nan", "unprintable"],
)
def test_a_bad_body_gets_problem_details(http, content, status, words):
    reply = http.post("/studies", content=content)
    assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/problem+json")
    assert reply.json()["status"] == status and words in reply.json()["detail"]
    assert "\x1b" not in reply.json()["detail"]


def test_a_strangers_body_is_never_read_and_every_answer_has_security_headers(served, http):
    assert http.post("/studies", content=b"[" * 100, headers={"Authorization": ""}).status_code == 401
    for path, status in [("/healthz", 200), ("/docs", 404), ("/redoc", 404), ("/openapi.json", 404)]:
        reply = http.get(served.url + path)
        assert reply.status_code == status
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert (reply.headers["X-Content-Type-Options"], reply.headers["Cache-Control"]) == (
            "nosniff",
            "no-store",
        )


def test_pages_cover_a_list_once(http, admin):
    for number in range(5):
        admin.publish(logistic("paged", x=number + 1.0))
    seen, offset = [], 0
    while offset is not None:
        page = http.get("/models", params={"limit": 2, "offset": offset}).json()
        seen, offset = [*seen, *(item["reference"] for item in page["items"])], page["next_offset"]
    assert seen == [model.reference for model in admin.models()] and len(seen) == page["total"]


def test_results_come_filtered_as_json_csv_and_a_frame(served, admin, http):
    names = ["=Zürich + 東京", "plain"]
    sites = {name: served.enrol(name) for name in names}
    admin.submit(plan("formats", *names, methods=["as_is", "rethreshold"]))
    for name, site in sites.items():
        answer(site, name, "formats")
    whole = http.get("/studies/formats/results").json()
    assert [row["site"] for row in whole["results"]] == [names[0]] * 2 + [names[1]] * 2
    frame = admin.results_frame("formats", site=names[0], model="m", method="as_is", metric=["auroc"])
    assert dict(zip(frame.kind, frame.value, strict=True)) == {
        "result": whole["results"][0]["metrics"]["auroc"]["value"],
        "pooled": whole["pooled"][0]["metrics"]["auroc"]["value"],
    }
    assert "result,'=Zürich + 東京,m@1,as_is,auroc," in http.get("/studies/formats/results.csv").text


def test_waiting_polls_hold_no_thread_and_only_the_affected_one_returns(served, admin):
    sites = [served.enrol(f"waiting {number}") for number in range(60)]
    with ThreadPoolExecutor(60) as pool:
        polls = [pool.submit(long_poll, site) for site in sites]
        wait_until(lambda: all(site.online for site in admin.sites() if site.name.startswith("waiting")))
        time.sleep(0.5)
        assert psutil.Process(served.process.pid).num_threads() < 60
        admin.submit(plan("one-of-many", "waiting 0"))
        assert polls[0].result(10).tasks[0].study == "one-of-many"
        assert not any(poll.done() for poll in polls[1:])
        for number in range(1, 60):
            admin.revoke_site(f"waiting {number}")
        assert {poll.exception(10).status for poll in polls[1:]} == {401}


def test_replicas_wake_each_other_outlive_the_database_and_stop_cleanly(postgres, tmp_path):
    url = postgres.new_database()
    with (
        Coordinator(tmp_path / "home", database=url) as first,
        Coordinator(tmp_path / "home", database=url) as second,
        first.client() as admin,
        ThreadPoolExecutor() as pool,
    ):
        admin.publish(logistic())
        site = SiteClient(second.url, first.enrol("north").token)
        postgres.stop()
        with pytest.raises(Unreachable, match="database is unavailable"):
            admin.sites()
        postgres.start()
        poll = pool.submit(long_poll, site)
        wait_until(lambda: admin.sites()[0].online)
        time.sleep(0.3)
        admin.submit(plan("shared", "north"))
        assert poll.result(10).tasks[0].study == "shared"
        assert admin.results("shared").results == ()
        waiting = pool.submit(admin.wait, "shared")
        answer(site, "north", "shared")
        assert waiting.result(10).state == "ended" and admin.results("shared").results[0].n == 400

        poll = pool.submit(long_poll, site)
        time.sleep(1)
        assert second.stop() == 0
        assert poll.result(1).tasks[0].state == "done"
    assert "unexpected fault" not in first.log.read_text() + second.log.read_text()


def test_a_site_rotates_its_token_even_if_the_answer_is_lost(served):
    old = served.enrol("rotating")
    unaware = SiteClient(served.url, old.token)
    old.rotate("the-new-token")
    with pytest.raises(Rejected):
        unaware.poll(POLL)
    unaware.rotate("the-new-token")
    assert unaware.poll(POLL).tasks == ()


def test_a_proxys_refusal_is_not_final_and_secrets_stay_off_plain_http():
    with receiver(403) as (url, _), pytest.raises(Unreachable, match="status 403"):
        SiteClient(url, "token").poll(POLL)
    with pytest.raises(BadInput, match="plain HTTP"):
        Client("http://sitefit.invalid", "token")


def test_no_secret_reaches_the_log(served, admin, http):
    site, token, link = served.enrol("logged"), admin.create_token().secret, admin.sign_in_link()
    site.poll(POLL)
    http.get(link), http.get(f"/studies/{token}"), http.get(f"/{token}")
    http.post("/login", json={"name": "admin", "password": "a secret guess"})
    wait_until(lambda: "/login" in served.log.read_text())
    log = served.log.read_text()
    assert '"caller": "site logged"' in log
    assert not any(secret in log for secret in ("sitefit_", site.token, "a secret guess"))


def test_drift_reaches_the_webhook(served, admin):
    site = served.enrol("drifting")
    with receiver() as (url, bodies):
        admin.set_webhook(f"{url}/hooks/private")
        admin.submit(plan("watch", "drifting", monitoring=MONITORING))
        for period in pairwise(MONTHS):
            answer(site, "drifting", "watch", DRIFTING, period)
        expected = {alert.metric for alert in admin.results("watch").alerts}
        wait_until(lambda: len(bodies) == len(expected), 30)
        admin.set_webhook(None)
    posted = [json.loads(body) for body in bodies]
    assert "oe_ratio" in expected and {alert["metric"] for alert in posted} == expected
    assert {(alert["study"], alert["site"], alert["end"]) for alert in posted} == {
        ("watch", "drifting", "2024-06-01")
    }
    assert "private" not in served.log.read_text() + repr(admin.audit())


@pytest.mark.parametrize(
    ("path", "is_teams"),
    [
        ("/services/T0/B0/secret", False),
        ("/powerautomate/automations/direct/workflows/0/triggers/manual/paths/invoke?sig=secret", True),
    ],
)
def test_slack_and_teams_each_get_a_body_that_they_show_as_plain_text(scene, path, is_teams):
    name = "A&E <!channel> [a](b)"
    scene.join(scene.invite(name))
    scene.submit(sites=[name], monitoring=MONITORING)
    for period in pairwise(MONTHS):
        scene.finish(name, DRIFTING, period=period)
    with receiver(202) as (url, bodies):
        scene.write(alerts.set_webhook, scene.admin, alerts.Webhook(url=url + path))
        alerts.collect(scene.database)
        alerts.deliver(scene.database)
    [body] = map(json.loads, bodies)
    assert body["site"] == name and "A&amp;E &lt;!channel&gt;" in body["text"]
    assert ("attachments" in body) == is_teams
    if is_teams:
        [attachment] = body["attachments"]
        assert body["type"] == "message" and attachment["content"]["type"] == "AdaptiveCard"
        assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
        [run] = attachment["content"]["body"][0]["inlines"]
        assert run["type"] == "TextRun" and name in run["text"]


def test_an_alert_is_tried_again_until_it_is_taken_and_then_no_more(scene):
    def deliver_all():
        alerts.collect(scene.database)
        while alerts.deliver(scene.database):
            pass

    scene.submit(sites=["north"], monitoring=MONITORING)
    for period in pairwise(MONTHS):
        scene.finish("north", DRIFTING, period=period)
    count = len(scene.results().alerts)
    with receiver(500) as (url, bodies):
        scene.write(alerts.set_webhook, scene.admin, alerts.Webhook(url=url))
        for expected in (count, count + 1, count + 1):
            deliver_all()
            assert len(bodies) == expected
            scene.clock.now += 10 * alerts.RETRY_SECONDS
    assert bodies[0] == bodies[-1]
