"""The label on simulated data, in a study where other sites' data are real."""

import io
from datetime import date
from itertools import pairwise

import docx
import pytest

from sitefit.protocol.release import Period
from sitefit.reporting.answer import in_brief
from sitefit.reporting.chapters import in_tables
from sitefit.reporting.document import figures_in
from sitefit.reporting.pages import to_html
from sitefit.reporting.terminal import Terminal
from sitefit.reporting.view import View
from sitefit.results.export import filtered, from_json, tidy_rows, to_json
from sitefit.results.study import study_results
from tests.reporting.studies import pdf_pages, report_of, words_in
from tests.support.releases import Site, logistic, patients, pin

WHOLLY, PARTLY = "SIMULATED DATA", "Includes SIMULATED DATA from mock"


def study_of(**simulated):
    site, sent = Site(), {}
    for seed, (name, flag) in enumerate(simulated.items()):
        sent[name] = [site.release(patients(seed=seed)).model_copy(update={"simulated": flag})]
    return study_results(site.pinned, sent, list(sent))


@pytest.fixture(scope="module")
def mixed():
    return study_of(mock=True, north=False, south=False)


def stamps(document):
    return {
        each.key: [words for words in words_in(each.svg(narrow=True)) if WHOLLY in words]
        for each in figures_in(document.blocks)
    }


def test_a_real_sites_page_labels_only_what_holds_other_sites(mixed):
    page = report_of(mixed).about_site(View.of(mixed, site="north"))
    html, found = to_html(page), stamps(page)
    assert "The data of north itself are not simulated" in html and "These are not real" not in html
    assert "Includes simulated data from mock" in html
    assert found.pop("forest-auroc") == found.pop("forest-oe_ratio") == [PARTLY]
    assert "calibration" in found and not any(found.values())


def test_a_simulated_sites_page_is_labelled_throughout(mixed):
    page = report_of(mixed).about_site(View.of(mixed, site="mock"))
    html, found = to_html(page), stamps(page)
    assert "These are not real patients" in html and "not simulated" not in html
    assert found["calibration"] == [WHOLLY] and all(found.values())


def test_the_whole_study_names_the_simulated_site(mixed):
    report = report_of(mixed)
    assert all(each == [PARTLY] for each in stamps(report.document()).values())
    assert "The patients of mock are not real" in report.file("html").decode()
    for document in (in_brief(mixed), in_tables(mixed)):
        assert Terminal(100).text(document).startswith(PARTLY)


@pytest.mark.slow
def test_each_printed_page_names_the_simulated_site(mixed):
    report = report_of(mixed)
    assert docx.Document(io.BytesIO(report.file("docx"))).sections[0].header.paragraphs[0].text == PARTLY
    assert all(PARTLY in page for page in pdf_pages(report.file("pdf")))


@pytest.mark.parametrize("sites", [(), ("north",), ("mock",)])
def test_each_row_says_what_is_true_of_it_under_any_filter(mixed, sites):
    kept = from_json(to_json(filtered(mixed, sites=sites)))
    assert kept.simulated and kept.simulated_only_at == ("mock",)
    assert {(row["site"], row["simulated"], row["simulated_only_at"]) for row in tidy_rows(kept)} == {
        (None, True, "mock"),
        *((site, site == "mock", None) for site in sites or ("mock", "north", "south")),
    }


@pytest.mark.parametrize("flag", [True, False])
def test_sites_that_are_all_alike_are_not_named(flag):
    results = study_of(north=flag, south=flag)
    assert results.simulated_at() is results.simulated_at("north") is flag
    assert {(row["simulated"], row["simulated_only_at"]) for row in tidy_rows(results)} == {(flag, None)}


def test_an_earlier_simulated_period_keeps_its_label():
    release, starts = Site().release(patients()), [date(2024, month, 1) for month in (1, 2, 3)]
    sent = [
        release.model_copy(update={"period": Period(start=start, end=end), "simulated": start.month == 1})
        for start, end in pairwise(starts)
    ]
    pinned = pin(logistic(), monitoring={"every": "month", "start": starts[0]})
    assert study_results(pinned, {"here": sent}, ["here"]).simulated
