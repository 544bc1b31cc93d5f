"""Two models at six sites: the answer comes first, and is short."""

import io
from collections import Counter
from dataclasses import replace

import docx
import pytest

from sitefit.models.equation import build
from sitefit.reporting.answer import in_brief
from sitefit.reporting.chapters import in_tables
from sitefit.reporting.document import Figure, Table, leaves
from sitefit.reporting.sections import figure
from sitefit.reporting.terminal import Terminal
from sitefit.reporting.view import View
from sitefit.rest.registry import ModelSummary
from tests.reporting.studies import HOSTILE, SETTINGS, pdf_pages, report_of
from tests.support.releases import logistic, patients, run_study

PLAN = SETTINGS | {"clinical_thresholds": [0.1, 0.3]}


@pytest.fixture(scope="module")
def study():
    """One site lacks an input, one has repeat visits, and one is under the floor."""
    names = ["North General", "Riverside", "Eastfield", "West Valley", "St Anne"]
    frames = {name: patients(2000, seed=seed, intercept=seed % 2 / 2 - 1) for seed, name in enumerate(names)}
    frames["Riverside"].loc[:1599, "x"] = None
    frames["Eastfield"]["id"] = [f"p{row // 2}" for row in range(2000)]
    frames["Cottage"] = patients(50, seed=9)
    return run_study(frames, logistic("simple", x=1.0), logistic("fuller"), **PLAN)


def titled(blocks, words):
    return next(each for each in leaves(blocks) if isinstance(each, Table) and words in each.title)


@pytest.mark.parametrize("width", [80, 120])
def test_the_terminal_gives_the_finding_the_verdicts_and_one_table_in_60_lines(study, width):
    document = in_brief(study)
    lines = Terminal(width).text(document).splitlines()
    assert len(lines) <= 60 and lines[2].startswith("fuller@1 is the better model")
    assert sum(isinstance(each, Table) for each in leaves(document.blocks)) == 1
    words = " ".join(" ".join(lines).split())
    assert words.count("better model") == 1 and "x for 80% of patients at Riverside" in words
    assert all(each.site in words.partition("Verdicts")[2].partition("Figures")[0] for each in study.verdicts)


def test_the_main_text_has_the_papers_figures_in_eight_pages(study):
    pages = pdf_pages(report_of(study, **PLAN).file("pdf"))
    main = pages[: [page.startswith("Supplement") for page in pages].index(True)]
    assert len(main) <= 8 and "fuller@1 is the better model" in main[0]
    titles = ("The patients", "Models compared", "AUROC at each site", "Calibration: ", "Decision curve")
    assert all(title in " ".join(main) for title in (*titles, "Net benefit, pooled", "Subgroups, pooled"))


def test_nothing_is_printed_twice(study):
    for document in (report_of(study, **PLAN).document(), in_tables(study)):
        shown = Counter(
            (each.title.partition(". ")[2] or each.title, getattr(each, "table", each).rows)
            if isinstance(each, Table | Figure)
            else each
            for each in leaves(document.blocks)
        )
        assert [each for each, times in shown.items() if times > 1] == []


def test_the_main_text_of_many_models_is_no_longer():
    models = [logistic(f"m{number}", x=1.0, z=number / 14) for number in range(8)]
    document = report_of(
        run_study({f"s{seed}": patients(1500, seed=seed) for seed in range(3)}, *models)
    ).document()
    assert sum(isinstance(each, Table | Figure) for each in leaves(document.sections)) <= 16
    assert all(titled(document.blocks, f"Pooled over external sites: m{number}@1") for number in range(8))


def test_the_cohort_table_adds_the_sites_up(study):
    table = titled(report_of(study, **PLAN).document().sections, "The patients")
    overall = {row[0]: row[table.header.index("Overall")] for row in table.rows}
    assert overall["Visits"] == "10,050" and overall["x, missing"] == "1,600 to 1,635 (16%)"


def test_features_and_the_outcome_go_by_their_labels(tmp_path):
    (path := tmp_path / "m.toml").write_text(
        'name = "m"\noutcome = "y"\nthreshold = 0.2\nintercept = -1\n'
        'card.outcome_label = "Death by day 28"\nfeatures.x = { label = "Lactate", coefficient = 1 }'
    )
    model, frame = build(path), patients(1000)
    results = run_study({"north": frame.assign(x=frame.x.mask(frame.index < 100))}, model, **SETTINGS)
    document = replace(report_of(results), models=[ModelSummary.of(model, 1)]).document()
    assert "Death by day 28" in document.subtitle and "Lactate for 10%" in results.findings["m@1"]
    assert [row[0] for row in titled(document.sections, "The patients").rows[2:]] == [
        "Lactate",
        "Lactate, missing",
    ]


def test_sites_with_and_without_repeat_visits_share_their_columns(study):
    table = titled(in_tables(study).sections, "Discrimination")
    assert "Patients" not in table.header and all("–" not in row for row in table.rows)


def test_small_sites_share_a_row_of_the_forest_plot():
    frames = {f"s{seed}": patients(1000 if seed < 3 else 50, seed=seed) for seed in range(7)}
    results = run_study(frames)
    rows = {row.label: row for row in figure(View.of(results), "forest-oe_ratio").chart.rows}
    assert set(rows) == {"s0", "s1", "s2", "4 small sites together", "Pooled, 7 sites", "A new site"}
    assert rows["4 small sites together"].estimates[0][0] == results.pooled[0].small_sites["oe_ratio"]


@pytest.mark.slow
def test_the_word_file_has_every_table_as_a_table_and_keeps_names_as_text(results):
    report = report_of(replace(results, simulated=True, warnings=("a\x00b",)))
    file, blocks = docx.Document(io.BytesIO(report.file("docx"))), list(leaves(report.document().blocks))
    grids = {tuple(tuple(cell.text for cell in row.cells) for row in each.rows) for each in file.tables}
    assert all((each.header, *each.rows) in grids for each in blocks if isinstance(each, Table))
    assert len(file.inline_shapes) == sum(isinstance(each, Figure) for each in blocks) > 0
    said = {(each.style.name, each.text) for each in file.paragraphs}
    assert {("Heading 1", "Methods"), ("Title", "Supplement")} < said and HOSTILE in str(grids)
    assert file.sections[0].header.paragraphs[0].text == "SIMULATED DATA"
    assert not file.element.xpath("//w:tr[not(w:trPr/w:cantSplit)]")
