"""The pages with no script, against the API's own answers."""

import html
import io
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pandas as pd
import pytest

from sitefit.models.card import Card
from sitefit.models.equation import build
from sitefit.protocol.task import Invitation, Status
from sitefit.results.finding import own_finding
from sitefit_agent.data.dataset import Dataset
from tests.coordinator.scene import POLL, answer
from tests.support.releases import hazards, logistic, patients
from tests.support.visitor import Visitor, secret_on, words

MARKUP = "<b>\"'&{{7*7}}`x`"


@pytest.fixture
def study(request, served, admin):
    """Start a study that is named after the test, and return its address and its sites' clients."""

    def start(*sites, **settings):
        name = request.node.originalname[-40:].strip("_")
        clients = {site: served.enrol(site) for site in sites}
        admin.submit({"name": name, "models": ["m"], "sites": sites, "methods": ["as_is"], **settings})
        return name, clients

    return start


def report(client, **status):
    client.report(client.poll(POLL).tasks[-1].id, Status(**status))


def states(admin, name):
    return {task.site: task.state for task in admin.status(name).tasks}


def test_the_page_gives_the_finding_then_the_verdicts_then_the_evidence(study, admin, visitor):
    name, sites = study("alder", "birches", "chestnut", methods=["as_is", "recalibrate"])
    assert "No results yet" in visitor.read(f"/studies/{name}")
    answer(sites["alder"], "alder", name, patients(2000))
    answer(sites["birches"], "birches", name, patients(2000, seed=1, intercept=0))
    assert "Pooled AUROC 95% CI" not in visitor.read(f"/studies/{name}")
    answer(sites["chestnut"], "chestnut", name, patients(2000, seed=2))
    results, text = admin.results(name), visitor.read(f"/studies/{name}")
    order = [*own_finding("m@1", results), *(each.sentence for each in results.verdicts), "The evidence"]
    assert [text.index(each) for each in order] == sorted(text.index(each) for each in order)
    pooled = next(each for each in results.pooled if each.method == "as_is").metrics["auroc"]
    assert f"{pooled.value:.2f} Pooled AUROC 95% CI {pooled.low:.2f} to {pooled.high:.2f}" in text
    switched = visitor.get(f"/studies/{name}", method="recalibrate", metric="brier")
    assert "Brier score at each site: m@1, recalibrated" in words(switched)
    for address in set(re.findall(r'href="([^"]+/figures/forest-brier[^"]+)"', switched.text)):
        image = visitor.get(html.unescape(address))
        assert image.content.startswith(b"\x89PNG") or "Brier score" in image.text
        assert image.headers["Cache-Control"].startswith("private")
    assert "/figures/forest-brier/png" in switched.text


def test_live_progress_waits_for_a_change(study, visitor):
    name, sites = study("watched")
    poll = html.unescape(re.search(r'data-poll="([^"]+)"', visitor.get(f"/studies/{name}/progress").text)[1])
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(visitor.get, poll)
        with pytest.raises(TimeoutError):
            waiting.result(0.5)
        report(sites["watched"], state="refused", code="too_few_events")
        assert "too few patients" in words(waiting.result(10))
    assert "data-poll" in waiting.result().text


def test_a_withdrawn_site_leaves_the_page_at_once(study, visitor):
    name, sites = study("stays", "withdraws")
    for site, client in sites.items():
        answer(client, site, name)
    assert "at withdraws: too few sites for an overall figure" in visitor.read(f"/studies/{name}")
    report(sites["withdraws"], state="refused", code="withdrawn")
    assert "withdraws" not in visitor.read(f"/studies/{name}").partition("The finding")[2]
    assert "Withdrawn" in visitor.read(f"/studies/{name}/history")


def test_a_lead_steers_a_study_to_its_archive(study, served, admin, visitor):
    name, sites = study("done", "broken", "slow")
    here = f"/studies/{name}"
    answer(sites["done"], "done", name)
    report(sites["broken"], state="failed", code="missing_feature", feature="x")
    text = visitor.read(f"{here}/progress")
    assert "1 of 3 sites finished" in text and 'It concerns "x"' in text

    progress = visitor.press(visitor.get(f"{here}/progress"), "Retry broken")
    question = visitor.press(progress, "Cancel slow")
    assert "Cancel the task at slow?" in words(question)
    assert states(admin, name) == {"done": "done", "broken": "queued", "slow": "queued"}
    visitor.press(question, "Cancel the task")
    served.enrol("late").close()
    visitor.post(f"{here}/add-site", site="late")
    assert "Reason: this is required" in words(visitor.post(f"{here}/rerun", site="done"))
    visitor.post(f"{here}/rerun", site="done", reason="A corrected extract")
    assert states(admin, name) == {
        "done": "queued",
        "broken": "queued",
        "slow": "cancelled",
        "late": "queued",
    }

    answer(sites["done"], "done", name, patients(600))
    assert "Tasks are still open" in words(visitor.post(f"{here}/lock", sure="yes"))
    page = visitor.get(f"{here}/progress")
    for button in ("Cancel every open task", "Cancel the open tasks", "Lock the study", "Lock the study"):
        page = visitor.press(page, button)
    history = visitor.read(f"{here}/history")
    assert all(
        each in history for each in ("Locked by admin", "2 looks", "Superseded", "A corrected extract")
    )
    assert "Coefficient intercept -1 x 1 z 0.5" in visitor.read(f"{here}/report.html")
    assert zipfile.ZipFile(io.BytesIO(visitor.get(f"{here}/archive.zip").content)).testzip() is None


def test_an_amendment_keeps_the_earlier_results_readable(study, admin, visitor):
    name, sites = study("amended")
    answer(sites["amended"], "amended", name)
    text = html.unescape(re.search(r"<textarea[^>]*>([^<]+)", visitor.get(f"/studies/{name}/amend").text)[1])
    assert "same as the study's" in words(visitor.post(f"/studies/{name}/amend", text=text, reason="None"))
    visitor.post(f"/studies/{name}/amend", text=f"cohort_table = true\n{text}", reason="For the report")
    assert admin.study(name).pinned.plan.cohort_table
    assert "No results yet" in visitor.read(f"/studies/{name}")
    earlier = visitor.read(f"/studies/{name}", plan=1)
    assert "answer an earlier plan" in earlier and "At amended, m@1 ranks" in earlier
    assert "See its page under plan 1" in visitor.read(f"/studies/{name}", site="amended")
    assert "The verdict on m@1 at amended" in visitor.read(f"/studies/{name}", site="amended", plan=1)
    saved = visitor.get(f"/studies/{name}/report.csv", plan=1).headers["Content-Disposition"]
    assert saved.endswith(f'"{name}-plan-1.csv"')


def test_the_form_takes_a_horizon_that_the_model_has(served, admin, visitor):
    served.enrol("followed").close()
    admin.publish(hazards("timed"))
    form = {"name": "by-two", "models": "timed@1", "sites": "followed", "methods": ["as_is"]}
    assert "gives risks by 2 or 5 years" in words(visitor.post("/new-study", **form, horizon="3"))
    visitor.post("/new-study", **form, horizon="2")
    assert str(admin.study("by-two").pinned.horizon) == "2 years"


def test_the_form_makes_the_plan_that_it_shows(served, admin, visitor):
    served.enrol("formal").close()
    form = {"name": "formed", "models": "m@1", "sites": "formal", "methods": ["as_is", "rethreshold"]}
    form |= {"column-1": "age", "split-1": "cut_points", "values-1": "50, 70", "cohort_table": "on"}
    form |= {"purpose": "monitoring", "monitoring.every": "year", "monitoring.start": "2024-01-01"}
    assert "Days of follow-up: say how long" in words(visitor.post("/new-study", **form))
    form |= {"monitoring.follow_up_days": "28"}
    refused = visitor.post("/new-study", **form, target_sensitivity="85")
    assert refused.status_code == 422
    assert "Target sensitivity:" in words(refused) and 'value="50, 70"' in refused.text
    assert "Sites: tick at least one" in words(visitor.post("/new-study", **form | {"sites": []}))
    checks = words(visitor.post("/new-study/check", **form)).partition("The plan as a file")[0]
    assert "Nothing will test the effect of imputing" in checks and "=" not in checks
    assert "Ready to submit" in words(visitor.post("/new-study", **form, only_check="yes"))
    assert "formed" not in [each.name for each in admin.studies()]
    visitor.post("/new-study", **form, target_sensitivity="0.9")
    plan = admin.study("formed").pinned.plan
    assert (plan.methods, plan.target_sensitivity) == (("as_is", "rethreshold"), 0.9)
    assert (plan.subgroups["age"].cut_points, plan.cohort_table, plan.complete_cases) == (
        (50, 70),
        True,
        False,
    )
    assert (plan.monitoring.follow_up_days, admin.study("formed").sites) == (28, ("formal",))
    assert "not valid TOML" in words(visitor.post("/new-study", text="name = "))
    assert "dotted parts" in words(visitor.post("/new-study/check", text="a." * 20_000 + "a=1"))
    visitor.post("/new-study", text='name = "pasted"\r\nmodels = ["m"]\r\nsites = ["formal"]')
    assert admin.study("pasted").sites == ("formal",)


def test_drift_is_the_first_thing_on_a_monitored_studys_page(study, admin, visitor):
    name, sites = study("drifting", monitoring={"every": "month", "start": "2024-01-01", "follow_up_days": 0})
    months = {month: patients(1500, seed=month, intercept=-1 if month < 5 else 0.5) for month in range(1, 6)}
    frame = pd.concat(each.assign(day=f"2024-0{month}-10") for month, each in months.items())
    for month in months:
        period = (date(2024, month, 1), date(2024, month + 1, 1))
        answer(sites["drifting"], "drifting", name, frame, period, date="day")
    text = visitor.read(f"/studies/{name}")
    assert text.index("drift alert") < text.index("The finding") < text.index("O/E over time")
    assert admin.results(name).alerts[0].sentence in text
    assert "1 of 1 site up to date" in visitor.read(f"/studies/{name}/progress")


def test_simulated_data_is_labelled_on_every_tab(study, visitor):
    name, sites = study("invented")
    answer(sites["invented"], "invented", name, mapping=Dataset(simulated=True))
    for tab in ("", "/progress", "/history", "/members"):
        assert "Simulated data" in visitor.read(f"/studies/{name}{tab}")


def test_a_real_site_is_told_apart_from_a_simulated_one(study, visitor):
    name, sites = study("mock", "genuine")
    answer(sites["mock"], "mock", name, mapping=Dataset(simulated=True))
    answer(sites["genuine"], "genuine", name)
    for tab in ("", "/progress", "?site=genuine"):
        assert "Includes simulated data from mock" in visitor.read(f"/studies/{name}{tab}")
    assert "The data of genuine itself are not simulated" in visitor.read(f"/studies/{name}?site=genuine")
    assert "These are not real patients" in visitor.read(f"/studies/{name}?site=mock")


def test_members_come_and_go(study, served, admin, visitor):
    name, _ = study("joined")
    admin.add_user("reader", "viewer")
    with Visitor(served.url, admin.sign_in_link(user="reader")) as reader:
        assert "not a member of any study" in reader.read("/")
        visitor.post(f"/studies/{name}/members/add", user="reader")
        assert "Cancel" not in reader.read(f"/studies/{name}/progress")
        assert name in reader.read("/models/m")
        visitor.press(visitor.get(f"/studies/{name}/members"), "Remove reader")
        assert reader.get(f"/studies/{name}").status_code == 404
        assert name not in reader.read("/models/m")


def test_a_model_is_published_with_its_lineage(admin, visitor):
    assert "damaged.sitefit" in words(visitor.post("/models", files={"file": ("damaged.sitefit", b"x" * 99)}))
    child = logistic("child").revised(card=Card(purpose=MARKUP, lineage=[logistic().digest]))
    shown = visitor.post("/models", files={"file": ("child.sitefit", child.to_bytes())})
    assert "Made from m@1" in words(shown) and f"Purpose {MARKUP}" in words(shown)
    assert visitor.get("/models/child@1/file").content == child.to_bytes()


def test_a_lead_publishes_from_the_catalogue_once(served, admin, visitor):
    admin.add_user("onlooker", "viewer")
    with Visitor(served.url, admin.sign_in_link(user="onlooker")) as onlooker:
        assert "CURB-65: death" in onlooker.read("/models") and "Publish curb-65" not in onlooker.read(
            "/models"
        )
    page = visitor.get("/models")
    for _ in range(2):
        shown = visitor.press(page, "Publish curb-65")
        assert shown.url.path == "/models/curb-65@1" and "any of [systolic_bp < 90]" in words(shown)
    assert "Published as curb-65@1" in visitor.read("/models")
    assert "The catalogue has no model" in words(visitor.post("/models", catalogue="../curb-65"))


def test_a_site_is_invited_and_revoked(admin, visitor):
    assert secret_on(visitor.post("/sites/invite", site="St Mary's")).isascii()
    visitor.press(visitor.press(visitor.get("/sites"), "Revoke St Mary's"), "Revoke the site")
    assert {site.name: site.state for site in admin.sites()}["St Mary's"] == "revoked"
    text = visitor.read("/audit", subject="St Mary's")
    assert text.index("site.revoke") < text.index("site.invite")


def test_a_site_with_no_network_is_invited_again_in_the_same_way(admin, visitor):
    first = visitor.post("/sites/invite", site="island", offline="on")
    # Other tests' sites can fill the first page.
    sites = visitor.get("/sites", offset=[site.name for site in admin.sites()].index("island"))
    assert re.search("island Invited It is open until .{20} Works by file", words(sites))
    for reply in (
        first,
        visitor.press(visitor.press(sites, "Invite again island"), "Replace the invitation"),
    ):
        assert Invitation.decode(secret_on(reply)).signer


def test_the_webhook_is_set_and_cleared(served, admin, visitor):
    assert "Use https" in words(visitor.post("/webhook", url="http://chat.invalid/hook"))
    visitor.post("/webhook", url=f"{served.url}/hook")
    assert admin.webhook() == f"{served.url}/hook"
    visitor.post("/webhook", url="")
    assert admin.webhook() is None


def test_peoples_text_stays_text(served, study, admin, visitor):
    name, sites = study(MARKUP, statement={"eligibility": MARKUP})
    here = f"/studies/{name}"
    answer(sites[MARKUP], MARKUP, name)
    # An admin's page lists everyone's tokens, so which of its pages has this one depends on other tests.
    admin.add_user("labeller", "viewer")
    with Visitor(served.url, admin.sign_in_link(user="labeller")) as user:
        account = user.post("/account/tokens", label=MARKUP) and user.get("/account")
    replies = [
        account,
        visitor.post(f"{here}/rerun", site=MARKUP, reason=MARKUP),
        visitor.post(f"{here}/cancel", site=MARKUP),
        visitor.post("/sites/invite", site=MARKUP),
        visitor.get("/audit", subject=MARKUP),
        visitor.get(here, site=MARKUP),
        *map(visitor.get, (here, f"{here}/history", "/sites", "/new-study")),
    ]
    for reply in replies:
        assert "<b>" not in reply.text and MARKUP in words(reply), reply.url
    assert "<b>" not in visitor.get(f"{here}/figures/forest-auroc/svg").raise_for_status().text
    assert "<b>" not in visitor.post(f"{here}/add-site", site="<b>unknown").text


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/nowhere", 404),
        ("/studies/none", 404),
        ("/models/m@x", 422),
        ("/users/none", 404),
        ("/sign-out", 405),
    ],
)
def test_an_error_is_a_plain_page(visitor, path, status):
    reply = visitor.http.get(path, headers={"Accept": "text/html"})
    assert (reply.status_code, reply.headers["X-Frame-Options"]) == (status, "DENY")
    assert "Go to your studies" in words(reply)


def test_the_reference_lists_every_call_and_needs_nothing_from_elsewhere(served, visitor):
    reply, document = visitor.get("/reference"), visitor.get("/reference/openapi.json").json()
    text = words(reply)
    assert all(
        f"{verb.upper()} {path} " in text for path, verbs in document["paths"].items() for verb in verbs
    )
    assert set(re.findall(r'href="#([^"]+)"', reply.text)) <= set(re.findall(r' id="([^"]+)"', reply.text))
    assert all(each[0] in "/#" for each in re.findall(r'(?:href|src)="([^"]+)"', reply.text))
    policy = reply.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_a_study_goes_by_its_outcome_s_label_and_opens_on_its_better_model(study, admin, visitor, tmp_path):
    (path := tmp_path / "weak.toml").write_text(
        'name = "lesser"\noutcome = "y"\nthreshold = 0.2\nintercept = -1\n'
        'card.outcome_label = "Death <by> day 28"\nfeatures.z.coefficient = 0.5'
    )
    admin.publish(build(path))
    name, sites = study("labelled", models=["lesser", "m"])
    answer(sites["labelled"], "labelled", name, patients(1000))
    assert "The finding on m@1" in visitor.read(f"/studies/{name}")
    for tab in ("", "/progress", "/history", "/members"):
        assert "<strong>Death &lt;by&gt; day 28</strong>" in visitor.get(f"/studies/{name}{tab}").text
