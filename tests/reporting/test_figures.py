import re
from dataclasses import replace
from datetime import date
from xml.etree import ElementTree

import pytest

from sitefit.domain.estimate import Estimate
from sitefit.domain.metric import metric_keys
from sitefit.reporting import drawing
from sitefit.reporting.cells import figure_of
from sitefit.reporting.charts.axis import Axis
from sitefit.reporting.charts.plot import Plot
from sitefit.reporting.document import Withheld, figures_in
from sitefit.reporting.figures import tables
from sitefit.reporting.sections import figure, sections
from sitefit.reporting.view import View
from sitefit.results.schema import Alert, PeriodPerformance, Results
from tests.reporting.studies import HOSTILE, words_in
from tests.support.releases import logistic, patients, run_study


def drawn(results, key, **choice):
    return figure(View.of(results, **choice), key)


def everything(results, **choice):
    return list(figures_in(sections(View.of(results, **choice))))


def places(svg, mark):
    """Where each item of one kind of mark lies along the x axis, and the text of each that has some."""
    groups = [
        each for each in ElementTree.fromstring(svg).findall(".//{*}g") if mark in each.get("class", "")
    ]
    return [
        (float(re.search(r"translate\(([-\d.]+)", item.get("transform"))[1]), item.text)
        for each in groups
        for item in each
    ]


@pytest.mark.parametrize(
    ("estimate", "words", "withheld"),
    [
        (Estimate(0.812, 0.8, 0.82), "0.812 (0.800 to 0.820)", False),
        (Estimate(0.81, 0.7, 0.9, decimals=2), "0.81 (0.70 to 0.90)", False),
        (Estimate(None, 0.9, 1), "between 0.900 and 1.000", True),
        (Estimate(None, reason="too few"), "not given", True),
        (Estimate(1.0, by_construction=True), "1.000*", True),
    ],
)
def test_an_estimate_looks_like_what_it_is(estimate, words, withheld):
    cell = figure_of(estimate, 3)
    assert (cell, isinstance(cell, Withheld)) == (words, withheld)


@pytest.mark.slow
def test_points_lie_where_the_axis_says(results):
    svg = drawn(results, "forest-auroc").svg()
    (left, low), *_, (right, high) = [
        each for each in places(svg, "mark-text") if re.fullmatch(r"0\.\d+", each[1])
    ]
    read = [
        float(low) + (x - left) / (right - left) * (float(high) - float(low))
        for x, _ in places(svg, "mark-symbol")
    ]
    rows = [each for each in results.results if (each.model, each.method) == ("m@1", "as_is")]
    assert sorted(read) == pytest.approx(
        sorted(filter(None, (each.metrics["auroc"].value for each in rows))), abs=0.002
    )


def test_the_development_site_stands_apart_below_the_pooled_estimate(results):
    words = words_in(drawn(results, "forest-auroc").svg())
    order = [words.index(each) for each in ("north", "A new site", "Developed here, so not pooled", "home")]
    assert order == sorted(order)
    assert figure_of(results.pooled[0].metrics["auroc"], 3) in words


def test_hidden_figures_are_never_zero(results):
    forest = drawn(results, "forest-sensitivity", metric="sensitivity")
    cells = {row[0]: row[-1] for row in forest.table.rows}
    assert (cells["sharp"], cells["tiny (small)"]) == ("between 0.97 and 1.00", "not given")
    assert {cells["sharp"], cells["tiny (small)"]} <= set(words_in(forest.svg()))
    assert len(places(forest.svg(), "mark-symbol")) == 4
    assert "never zero" in forest.table.note


def test_the_threshold_table_counts_per_1000_patients():
    frame = patients(20_000)
    risk = logistic().risks(frame[["x", "z"]].to_numpy())
    found = run_study({"here": frame})
    (table,) = sections(View.of(found), ["thresholds"])[0].blocks
    row = dict(zip(table.header, next(row for row in table.rows if row[1] == "0.2"), strict=True))
    assert int(row["Missed"]) == pytest.approx(1000 * ((risk < 0.2) & (frame.y == 1)).mean(), abs=1)
    assert int(row["False alarms"]) == pytest.approx(1000 * ((risk >= 0.2) & (frame.y == 0)).mean(), abs=1)


@pytest.mark.slow
def test_every_figure_is_whole_and_can_be_found_again(results):
    simulated = replace(results, simulated=True)
    figures = everything(simulated)
    assert len({each.key for each in figures}) == len(figures) == 12
    for each in figures:
        assert each.reading and each.alternative and each.table.rows
        assert drawn(simulated, each.key).digest == each.digest != drawn(results, each.key).digest
        for narrow in (False, True):
            root = ElementTree.fromstring(svg := each.svg(narrow=narrow))
            assert (int(root.get("width")), int(root.get("height"))) == each.size(narrow=narrow)
            assert "SIMULATED DATA" in words_in(svg) and "NaN" not in svg and not root.findall(".//{*}b")
    assert figures[0].png().startswith(b"\x89PNG")
    assert HOSTILE in words_in(figures[0].svg())


@pytest.mark.parametrize(
    "choice",
    [
        *({"metric": key} for key in metric_keys("core")),
        {"site": "tiny"},
        {"site": "north", "method": "recalibrate"},
    ],
    ids=str,
)
def test_every_choice_can_be_drawn(results, choice):
    assert all("NaN" not in each.svg() for each in everything(results, **choice))


def test_unknown_choices_give_way_and_no_results_give_nothing(results):
    view = View.of(results, "?", "?", "?", "?")
    assert (view.model, view.method, view.metric, view.site) == ("m@1", "as_is", "auroc", None)
    assert figure(view, "nothing") is None
    assert sections(View.of(Results())) == ()


def test_200_sites_fit_a_page_and_all_are_in_the_table(results):
    def copies(rows):
        return tuple(
            replace(each, site=f"site {at}") for at in range(200) for each in rows if each.site == "north"
        )

    parts = {name: copies(getattr(results, name)) for name in ("results", "curves", "subgroups", "flow")}
    figures = everything(replace(results, **parts))
    assert max(each.size()[1] for each in figures) < 750
    assert len(figures[0].table.rows) == 202
    assert len(places(figures[0].svg(), "mark-symbol")) == 200


def test_a_trend_marks_the_period_of_an_alert(results):
    first = results.results[0]
    months = [(date(2025, month, 1), date(2025, month + 1, 1)) for month in range(1, 5)]
    periods = tuple(PeriodPerformance(**vars(first), start=start, end=end) for start, end in months)
    alert = Alert(
        site=first.site,
        model="m@1",
        method="as_is",
        metric="auroc",
        start=months[1][0],
        end=months[2][1],
        sentence="It fell.",
    )
    watched = replace(results, periods=periods, alerts=(alert,))
    assert [row[-1] for row in drawn(watched, "trend-auroc").table.rows] == ["no", "no", "yes", "no"]
    assert "Alert" in words_in(drawn(watched, "trend-auroc").svg())
    assert "Alert" not in words_in(drawn(watched, "trend-oe_ratio").svg())


@pytest.mark.parametrize(
    ("axis", "ticks"),
    [
        (Axis("Wide", 0, 100), {"0", "20", "100"}),
        (Axis("Narrow", 0, 0.05), {"0", "0.01", "0.05"}),
        (Axis("Ratio", 0.04, 25, "log"), {"0.05", "1", "20"}),
        (Axis("Ratio near 1", 0.7, 1.3, "log"), {"0.8", "1", "1.25"}),
    ],
)
def test_an_axis_prints_plain_numbers(axis, ticks):
    svg = drawing.svg(Plot((), axis, Axis("Share", 0, 1, format="~%")), narrow=False, simulated=False)
    assert ticks <= {each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")}


def test_a_test_that_misses_its_target_is_not_labelled_as_one_to_keep():
    study = run_study({"north": patients()}, logistic())
    [verdict] = study.verdicts
    labels = {}
    for evidence in ("threshold_holds", "threshold_misses"):
        ruled = replace(
            study, verdicts=(replace(verdict, choice="as_is", evidence=(evidence,), close_call=False),)
        )
        labels[evidence] = tables.verdicts(View.of(ruled)).rows[0][1]
    assert labels == {"threshold_holds": "Keep as it is", "threshold_misses": "Misses the target"}
