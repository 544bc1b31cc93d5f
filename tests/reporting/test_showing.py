"""What every rendering of results must show, and must not."""

import re
from dataclasses import replace

import pytest

from sitefit.domain.estimate import Estimate
from sitefit.reporting.cells import figure_of
from sitefit.reporting.chapters import in_tables
from sitefit.reporting.document import Figure, Gallery, Section, Table
from sitefit.reporting.sections import SECTIONS, figure, sections
from sitefit.reporting.terminal import Terminal
from sitefit.reporting.view import View
from sitefit.results.export import from_json, to_json
from tests.reporting.studies import SETTINGS, pdf_pages, report_of
from tests.support.releases import logistic, patients, run_study


def tables_in(blocks):
    for block in blocks:
        if isinstance(block, Section | Gallery):
            yield from tables_in(block.blocks if isinstance(block, Section) else block.figures)
        elif isinstance(block, Table | Figure):
            yield block if isinstance(block, Table) else block.table


def renderings(results):
    """The blocks of the page, the report and the terminal."""
    return sections(View.of(results)), report_of(results).document().blocks, in_tables(results).sections


def words(document):
    return " ".join(Terminal(10_000).text(document).split())


def sites(count, n=1000):
    return {f"site{seed}": patients(n, seed=seed, intercept=-1 + seed / 4) for seed in range(count)}


@pytest.fixture(scope="module")
def holdout():
    return run_study(
        sites(2, 3000), logistic(), logistic("plain", x=1.0), protocol="holdout", methods=["as_is"]
    )


def test_a_holdout_study_has_yangs_tables_and_figure(holdout):
    for results in (holdout, from_json(to_json(holdout))):
        for blocks in renderings(results):
            for title in ("With the intervals of Yang", "Mean over source models"):
                found = next(each for each in tables_in(blocks) if title in each.title)
                assert {"AUROC", "Sensitivity", "Specificity"} <= set(found.header) and len(found.rows) == 2
        assert figure(View.of(results), "source-means-auroc")


def test_no_table_column_or_chart_is_empty(results, holdout):
    too_small = run_study(sites(2, 40), logistic(), **SETTINGS)
    for found in (results, holdout, too_small):
        for table in (table for blocks in renderings(found) for table in tables_in(blocks)):
            assert table.rows, table.title
            assert all(set(column) != {"not given"} for column in zip(*table.rows, strict=True)), table.title
    assert figure(View.of(too_small), "forest-auroc") is None
    assert "Too few patients" in words(in_tables(too_small))


def test_a_small_sites_figures_have_the_decimals_that_it_released():
    small = run_study(sites(1, 120), logistic(), methods=["as_is"])
    for blocks in renderings(small):
        shown = [
            row[at]
            for each in tables_in(blocks)
            for at, name in enumerate(each.header)
            if name == "AUROC"
            for row in each.rows
        ]
        assert shown and all(re.fullmatch(r"0\.\d\d \(0\.\d\d to 0\.\d\d\)", cell) for cell in shown)
    assert figure_of(Estimate(0.71, 0.7, 0.72), 3) == "0.710 (0.700 to 0.720)"
    assert figure_of(Estimate(0.4), 0) == "<1"


@pytest.mark.parametrize("count", [3, 4])
def test_a_prediction_interval_is_shown_everywhere_or_nowhere(count):
    results = run_study(sites(count), logistic(), methods=["as_is"])
    shown = ["a new hospital can expect 0" in results.findings["m@1"]]
    shown += [
        any("A new site" in each.header for each in tables_in(blocks)) for blocks in renderings(results)
    ]
    shown += [any(row.role == "prediction" for row in figure(View.of(results), "forest-auroc").chart.rows)]
    assert set(shown) == {count > 3}


def test_a_site_that_did_not_run_a_method_is_not_said_to_lack_patients():
    results = run_study(sites(3), logistic(), methods=["as_is"])
    at_two = replace(results, results=results.results[1:], curves=results.curves[1:])
    assert " sites " not in figure(View.of(at_two), "calibration").reading
    lacking = replace(results, curves=results.curves[1:])
    assert "2 of 3 sites released curves" in figure(View.of(lacking), "calibration").reading


def test_warnings_and_adapted_models_come_before_any_figure(results):
    marked = replace(results, warnings=("These are of revision 1.",), adapted_in="first-look")
    for document in (in_tables(marked), report_of(marked).document()):
        opening = words(replace(document, sections=(), supplement=()))
        assert "These are of revision 1." in opening and "adapted model, from the study first-look" in opening


def test_the_report_has_every_table_and_note_of_the_page(results):
    report = report_of(results).document()
    printed = {each.rows for each in tables_in(report.blocks)}
    page = sections(View.of(results), [key for key in SECTIONS if key != "differences"])
    assert all(each.rows in printed for each in tables_in(page))
    notes = [point for each in page if each.key in ("size", "notes") for point in each.blocks[0].points]
    assert notes and all(note in words(report) for note in notes)


def test_the_pdf_warns_of_a_correction_that_never_came_and_keeps_its_promises(results):
    report = report_of(results)
    assert "not current" not in words(report.document())
    first = next(each for each in report.study.revisions if each.site == "north")
    asked = {"revision": 2, "state": type(first.state).QUEUED, "reason": "Wrong units", "releases": ()}
    revisions = (*report.study.revisions, first.model_copy(update=asked))
    waiting = replace(report, study=report.study.model_copy(update={"revisions": revisions}))
    own, other = (words(waiting.about_site(View.of(results, site=site))) for site in ("north", "south"))
    assert "Wrong units" in own and "Wrong units" not in other and "from north that are not current" in other
    pages = pdf_pages(waiting.file("pdf"))
    assert "north was asked to run again (Wrong units)" in pages[0] and "those of revision 1" in pages[0]
    text = " ".join(pages)
    assert "events are needed" in text and "(item 13)" in text and "TRIPOD+AI 20c" in text
    assert any("ICI" in each.header for each in tables_in(report.document().blocks))
