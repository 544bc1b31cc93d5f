import json
from dataclasses import replace

import pytest
from axe_playwright_python.sync_playwright import Axe

from sitefit.results.schema import Results
from tests.reporting.studies import HOSTILE, pdf_pages, report_of
from tests.support.agent import Agent
from tests.support.command import sitefit
from tests.support.coordinator import Coordinator
from tests.support.releases import logistic, patients


@pytest.mark.slow
def test_the_pdf_opens_with_the_finding_and_keeps_names_as_text(results):
    pages = pdf_pages(report_of(replace(results, simulated=True)).file("pdf"))
    assert results.findings["m@1"][:60] in pages[0] and "6 of 7 sites reported" in pages[0]
    assert all("SIMULATED DATA" in page for page in pages)
    assert HOSTILE in " ".join(pages)


@pytest.mark.slow
def test_the_methods_say_what_ran_and_not_what_was_only_planned(results):
    planned = {
        "methods": ["as_is", "recalibrate", "fine_tune"],
        "complete_cases": True,
        "target_sensitivity": 0.9,
    }
    html = report_of(results, **planned).file("html").decode()
    assert "10 of 12 evaluations" in html and "a sensitivity of 0.9 " in html
    assert "by Adam" not in html and "Rubin" not in html
    assert "no missing predictor. This was planned, but gave no figures." in html
    assert "Awaiting approval" in html and "The plan does not state: who is eligible" in html


def test_authors_are_not_asked_for_a_horizon_that_the_plan_has():
    plain, timed = (report_of(Results(), **each).file("html").decode() for each in ({}, {"horizon": 17}))
    assert "within what time" in plain and "within what time" not in timed
    assert "Within what time" in timed


def test_a_study_with_no_release_still_has_a_report():
    assert "No site has released a result yet." in pdf_pages(report_of(Results()).file("pdf"))[0]


@pytest.mark.parametrize("width", [375, 1440])
def test_the_page_stands_alone_and_is_accessible(results, browser, width):
    page, faults = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: faults.append(request.url))
    page.set_content(report_of(results).file("html").decode())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert HOSTILE in page.inner_text("main") and not page.locator("b, script").count()
    assert [each["id"] for each in Axe().run(page).response["violations"]] == faults == []
    page.close()


def test_a_locked_study_gives_the_same_report_from_its_archive(tmp_path):
    patients(1500).to_csv(data := tmp_path / "extract.csv", index=False)
    with Coordinator(tmp_path / "coordinator") as coordinator, coordinator.client() as client:
        client.publish(logistic())
        with Agent(tmp_path / "site", client.invite("north"), data, patient_id="id"):
            client.submit({"name": "study", "models": ["m"], "methods": ["as_is"]})
            client.wait("study", timeout=60)
        sitefit("study", "lock", "study", "--out", tmp_path / "study.zip", env=coordinator.env)
        sitefit("study", "report", "study", "--out", tmp_path / "served.html", env=coordinator.env)
        study, served = client.study("study"), client.report("study", "json")
        assert client.report("study", "csv").startswith(b"kind,site,model")
        assert "Locked by admin" in pdf_pages(client.report("study", "pdf"))[0]
    sitefit("study", "report", tmp_path / "study.zip", "--out", tmp_path / "archived.html")
    html = (tmp_path / "archived.html").read_text(encoding="utf-8")
    assert html == (tmp_path / "served.html").read_text(encoding="utf-8")
    assert study.pinned.digest in html and study.revisions[0].releases[0].digest in html
    assert f"{json.loads(served)['results'][0]['metrics']['auroc']['value']:.3f}" in html


def test_local_commands_write_reports(tmp_path):
    frame = patients(1500).assign(centre=lambda rows: "c" + (rows.age % 4).astype(str))
    frame.to_csv(data := tmp_path / "extract.csv", index=False)
    develop = (
        "develop",
        data,
        "--outcome",
        "y",
        "--features",
        "x,z",
        "--kind",
        "logistic",
        "--out",
        tmp_path / "m.model",
    )
    sitefit(*develop, "--resamples", "30", "--report", tmp_path / "boot.pdf")
    assert "Instability of classification" in " ".join(pdf_pages((tmp_path / "boot.pdf").read_bytes()))
    sitefit(*develop, "--validate", "iecv", "--cluster", "centre", "--report", tmp_path / "iecv.html")
    assert "Pooled, 4 clusters" in (tmp_path / "iecv.html").read_text(encoding="utf-8")
    evaluate = (
        "evaluate",
        tmp_path / "m.model",
        data,
        "--methods",
        "as_is,recalibrate",
        "--learning-curve",
        "--json",
    )
    found = json.loads(sitefit(*evaluate, "--report", tmp_path / "local.html").stdout)
    html = (tmp_path / "local.html").read_text(encoding="utf-8")
    assert (
        f"{found['results'][0]['metrics']['auroc']['value']:.3f}" in html and "against local events" in html
    )
    assert ".html, .pdf" in sitefit(*evaluate, "--report", tmp_path / "local.odt", status=2).stderr
