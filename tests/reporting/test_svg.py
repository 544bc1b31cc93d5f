"""Marks, axes and table rows land where they should."""

import itertools
import re
from xml.etree import ElementTree

import pytest

from sitefit.reporting import svg
from sitefit.reporting.charts.axis import Axis
from sitefit.reporting.document import Document, Table
from sitefit.reporting.pdf import to_pdf
from tests.reporting.studies import HOSTILE, pdf_text, words_in


def words(content):
    return words_in(svg.page(content, 400, 300))


def test_words_stay_words_and_are_cut_at_their_limit():
    texts = [
        {"text": f"{HOSTILE}\0"},
        {"text": "Saint Bartholomew's", "limit": 60},
        {"text": "Ely", "limit": 60},
    ]
    assert words(svg.mark("text", texts, x=0, y=0)) == [f"{HOSTILE} ", "Saint B…", "Ely"]


@pytest.mark.parametrize("font", ["serif", "monospace"])
@pytest.mark.parametrize(
    "name",
    [
        "demo-simulated-north@1",
        "Zürich & Basel (small)",
        "ШЫМКЕНТ ЖЕЛЕЗНОДОРОЖНАЯ",
        "Երևանի հիվանդանոց",
        "مستشفى الملك فيصل",
    ],
)
def test_words_keep_to_their_room_in_a_font_that_they_were_not_measured_in(browser, font, name):
    marks = svg.mark("text", [{"text": name}, {"text": name, "limit": 90}], x=0, y=20, font_weight="bold")
    with browser.new_page() as page:
        page.set_content(svg.page(marks, 400, 40).replace(svg.FONT, font))
        whole, cut = (each.bounding_box()["width"] for each in page.locator("text").all())
    assert whole == pytest.approx(svg.text_width(name, bold=True), abs=3) and cut <= 92


def test_a_line_breaks_at_a_gap():
    path = ElementTree.fromstring(svg.line([None, (0, 0), (1, 2), None, None, (3, 4), (5, 6)])).get("d")
    assert path.replace(".00", "") == "M0,0L1,2M3,4L5,6"


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (Axis("", -0.31, 0.3), ["−0.3", "−0.2", "−0.1", "0", "0.1", "0.2", "0.3"]),
        (Axis("", 0, 0.012, format="~%"), ["0%", "0.2%", "0.4%", "0.6%", "0.8%", "1%", "1.2%"]),
        (Axis("", 400, 6000, "log", ",d"), ["500", "1,000", "2,000", "5,000"]),
        (Axis("", 0.29, 1.3, "log"), ["0.3", "0.5", "0.7", "1"]),
        (Axis("", 0.92, 1.09, "log"), ["0.92", "0.94", "0.96", "0.98", "1", "1.02", "1.04", "1.06", "1.08"]),
        (Axis("", 1, 1), ["1"]),
    ],
)
def test_ticks_are_round_numbers(axis, labels):
    assert words(axis.below(400, 100))[:-1] == labels


def test_a_log_axis_puts_equal_ratios_equally_far_apart():
    at = Axis("", 0.25, 4, "log").along(100, 0)
    assert [at(each) for each in (0.25, 0.5, 1, 4)] == pytest.approx([100, 75, 50, 0])


def test_labels_that_would_touch_are_left_out():
    assert words(Axis("", 0.01, 100, "log").below(120, 100))[:-1] == ["0.01", "0.1", "1", "5", "20"]


@pytest.mark.parametrize(
    "word", ["rr", "trust", "HUN", "www", "illi", "kyx", "JAVX", "Щит", "(−0.1)", "+@/", "0.81"]
)
def test_no_cell_of_a_pdf_runs_into_the_row_below(word):
    rows = tuple((" ".join([word] * count), f"row{count}", "x" * 30, "y" * 30) for count in range(1, 30))
    pdf = to_pdf(Document(opening=(Table("Title", ("A", "B", "C", "D"), rows),)))
    pages = pdf_text(pdf, "-bbox").split("<page")[1:]
    assert pages
    for page in pages:
        tops = sorted(
            {round(float(top)) for top in re.findall(rf'yMin="([\d.]+)".*>{re.escape(word)}<', page)}
        )
        assert tops and all(below - above > 7 for above, below in itertools.pairwise(tops))
