"""What holds of every chart: it agrees with its table, never goes unexplained, and names itself."""

import re
from dataclasses import replace
from datetime import date
from xml.etree import ElementTree

import pytest

from sitefit.domain.metric import metric_keys
from sitefit.reporting import drawing, svg
from sitefit.reporting.charts.axis import Axis, instant
from sitefit.reporting.charts.flow import FlowDiagram
from sitefit.reporting.charts.forest import Forest
from sitefit.reporting.charts.grid import Grid
from sitefit.reporting.charts.plot import Plot
from sitefit.reporting.document import figures_in, leaves
from sitefit.reporting.downloads import file_name
from sitefit.reporting.sections import figure, sections
from sitefit.reporting.view import View
from sitefit.results.schema import LearningPoint, PeriodPerformance, SourceMean
from sitefit.web import download
from tests.reporting.studies import HOSTILE, words_in

NUMBER = r"−?\d[\d,]*(?:\.\d+)?"


def at_many_sites(results, count):
    def copies(rows):
        own = [each for each in rows if each.site in ("north", "south")]
        return tuple(replace(each, site=f"{each.site} {at}") for at in range(count // 2) for each in own)

    parts = ("results", "curves", "subgroups", "flow", "source_means")
    return replace(results, **{name: copies(getattr(results, name)) for name in parts})


@pytest.fixture(scope="module")
def everything(results):
    """With the parts that only other kinds of study have."""
    rows = [each for each in results.results if each.model == "m@1"]
    periods = (
        PeriodPerformance(**vars(each), start=date(2025, month, 1), end=date(2025, month + 1, 1))
        for month in (1, 2)
        for each in rows
    )
    means = (SourceMean(site=each.site, method=each.method, models=2, metrics=each.metrics) for each in rows)
    learning = (
        LearningPoint(site=each.site, model="m@1", method=each.method, events=1000 * at, metrics=each.metrics)
        for at, each in enumerate(rows, 1)
    )
    return replace(results, periods=tuple(periods), source_means=tuple(means), learning_curve=tuple(learning))


class Frame:
    """The part of a chart's image that lies on its axes, read back from pixels to values."""

    def __init__(self, chart, *axes):
        root = ElementTree.fromstring(f"<g>{''.join(chart.marks(False))}</g>")
        [self.group] = root.findall("g[@transform]")
        foot = [each for each in self.group.iter("path") if each.get("stroke") == drawing.MUTED]
        self.width, self.height = next(at[1] for at in map(self.corners, foot) if at[1][0] > at[0][0])
        self.axes = axes

    def corners(self, element):
        place = element.get("d", element.get("transform"))
        return [(float(x), float(y)) for x, y in re.findall(r"(-?[\d.]+),(-?[\d.]+)", place)]

    def values(self, pixel):
        """For each axis, the limits of the values that would be drawn there."""
        shares = (
            ((pixel[0] + off) / self.width for off in (-0.02, 0.02)),
            (1 - (pixel[1] + off) / self.height for off in (0.02, -0.02)),
        )
        return tuple(
            tuple(
                axis.low * (axis.high / axis.low) ** share
                if axis.scale == "log"
                else axis.low + (axis.high - axis.low) * share
                for share in own
            )
            for axis, own in zip(self.axes, shares, strict=False)
        )

    def symbols(self, but=()):
        found = (each for each in self.group.findall("g[@class='mark-symbol']/g"))
        left_out = [
            svg.mark("symbol", [{"shape": shape, "size": size}], x=0, y=0)
            for shape in but
            for size in (8, 48)
        ]
        return [
            self.values(self.corners(each)[0])
            for each in found
            if not any(f'd="{each[0].get("d")}"' in other for other in left_out)
        ]

    def lines(self, path):
        return [self.values(at) for each in self.group.findall(path) for at in self.corners(each)]


def reads_as(cell, limits):
    """Whether the first number in a cell is within these limits, to the digits printed."""
    text = re.match(NUMBER, cell)[0].replace("−", "-").replace(",", "")
    rounding = 0.51 * 10 ** -len(text.partition(".")[2])
    return limits[0] - rounding <= float(text) <= limits[1] + rounding


def columns(table, *names):
    return [[row[table.header.index(name)] for name in names if name in table.header] for row in table.rows]


def check_forest(chart, table):
    names = [name for name, _ in chart.legend] or [chart.axis.title]
    cells = [
        cell
        for row, own in zip(table.rows, columns(table, *names), strict=True)
        for cell in own
        if re.match(NUMBER, cell) and not row[0].startswith("A new")
    ]
    frame = Frame(chart, chart.axis)
    points = [x for [x] in frame.symbols(but=("triangle-left", "triangle-right"))]
    diamonds = [x for [x] in frame.lines("path")][1::4]
    assert len(points) + len(diamonds) == len(cells)
    assert all(any(reads_as(cell, x) for cell in cells) for x in {*points, *diamonds})
    assert all(any(reads_as(cell, x) for x in {*points, *diamonds}) for cell in set(cells))


def check_plot(chart, table):
    def agrees(x, y, point):
        return reads_as(y, point[1]) and (chart.x.scale == "utc" or reads_as(x, point[0]))

    frame = Frame(chart, chart.x, chart.y)
    rows = {tuple(each) for each in columns(table, chart.x.title, chart.y.title) if re.match(NUMBER, each[1])}
    marked, joined = set(frame.symbols()), set(frame.lines("svg/path"))
    assert all(any(agrees(*row, point) for point in marked | joined) for row in rows)
    assert all(any(agrees(*row, point) for row in rows) for point in marked)


def check_words(chart, table):
    """Each value in the table is written in the chart. A grid of too many rows only shades them."""
    written = re.findall(r"<text[^>]*>([^<*]*)", "".join(chart.marks(False)))
    cells = [
        cell.partition(" (")[0].rstrip("*")
        for row in table.rows
        for cell in row[1:]
        if re.match(NUMBER, cell)
    ]
    assert cells and ("best first" in repr(chart.marks(False)) or set(cells) <= set(written))


CHECKS = {Forest: check_forest, Plot: check_plot, Grid: check_words, FlowDiagram: check_words}


@pytest.mark.parametrize(
    ("sites", "choice"),
    [
        (0, {}),
        (0, {"site": "north"}),
        (0, {"site": "home", "method": "recalibrate", "metric": "calibration_slope"}),
        (0, {"site": "sharp", "metric": "sensitivity"}),
        (12, {}),
        (50, {"site": "south 3"}),
    ],
    ids=str,
)
def test_every_chart_draws_what_its_table_lists(everything, sites, choice):
    view = View.of(at_many_sites(everything, sites) if sites else everything, **choice)
    figures = list(figures_in(sections(view)))
    for each in figures:
        CHECKS[type(each.chart)](each.chart, each.table)
    stems = {"forest", "methods", "matrix", "source", "calibration", "roc", "decision", "subgroups", "flow"}
    assert {each.key.partition("-")[0] for each in figures} >= stems | (
        set() if sites else {"trend", "learning"}
    )


def test_a_chosen_site_is_marked_among_the_others_however_many(results):
    for found, site in ((results, "south"), (at_many_sites(results, 200), "south 7")):
        chart = figure(View.of(found, site=site), "forest-auroc").chart
        assert [(row.label, row.role) for row in chart.rows if row.chosen] == [(site, "plain")]
        assert drawing.CHOSEN in repr(chart.marks(False)) and len(chart.rows) > 4


def said(view, key):
    return " ".join(each for each in leaves(sections(view, [key])) if isinstance(each, str))


def test_a_chart_that_cannot_be_drawn_says_why(results):
    small = View.of(results, site="tiny")
    assert "“Decision curve” cannot be drawn (too few patients" in said(small, "curves")
    assert "cannot be drawn (too few patients" in said(small, "methods")
    assert said(small, "subgroups") == "No subgroups were released for m@1 at tiny, as it is."
    assert "tiny did not" in figure(View.of(results), "roc").reading
    as_is = replace(results, curves=tuple(each for each in results.curves if each.method == "as_is"))
    assert "“Recalibrated” has no curves" in figure(View.of(as_is, method="recalibrate"), "roc").reading


def test_the_floor_is_explained_beside_each_figure_that_it_hides(results):
    floor, view = "20 patients with the outcome and 20 without", View.of(results)
    [performance] = sections(view, ["performance"])
    tables = [each for each in performance.blocks if getattr(each, "title", "").startswith("Discrimination")]
    assert floor in tables[0].note and floor in figure(view, "forest-auroc").reading
    assert floor not in figure(View.of(at_many_sites(results, 4)), "forest-auroc").reading


@pytest.mark.parametrize(("count", "looks"), [(8, 8), (10, 10), (16, 1)])
def test_sites_curves_are_no_hairlines(results, count, looks):
    chart = figure(View.of(at_many_sites(results, count)), "calibration").chart
    lines = {each.look for each in chart.series if "north" in str(each.about) or "south" in str(each.about)}
    assert len(lines) == looks and all(each.width > 1 and each.opacity > 0.6 for each in lines)


@pytest.mark.parametrize("days", [6, 30, 59, 183, 367, 1462])
def test_no_tick_of_a_trend_is_cut_or_repeated(days):
    end = instant(date(2024, 1, 1))
    plot = Plot((), Axis("Period", end - days * 86_400_000, end, "utc"), Axis("AUROC", 0, 1))
    for narrow in (False, True):
        ticks = [
            each for each in words_in(drawing.svg(plot, narrow=narrow, simulated=False)) if " 202" in each
        ]
        assert ticks and len(set(ticks)) == len(ticks)
        assert max(map(svg.text_width, ticks)) / 2 * 12 / 13 <= plot.x.overhang


@pytest.mark.slow
def test_a_download_says_what_it_shows(results):
    choices = [{}, {"site": "north"}, {"site": HOSTILE}, {"model": "plain@1"}, {"method": "recalibrate"}]
    views = [
        View.of(results, **each) for each in (*choices, *({"metric": key} for key in metric_keys("core")))
    ]
    charts = {}
    for each in (each for view in views for each in figures_in(sections(view))):
        assert charts.setdefault(file_name(each.title), each.chart) == each.chart, each.title
    forest = figure(views[2], "forest-oe_ratio")
    file = forest.file("titled.svg", "Study s, plan 1")
    root, text = ElementTree.fromstring(file.content), " ".join(words_in(file.content))
    assert forest.title in text and "Study s, plan 1" in text and forest.reading in text
    assert int(root.get("height")) > forest.size()[1] and not root.findall(".//{*}b")
    assert file.name == "study-s-plan-1-oe-at-each-site-with-b-x-b-panic-a-datum-y-marked-m-1-as-it-is.svg"
    assert (
        forest.file("png").content.startswith(b"\x89PNG")
        and "Content-Disposition" not in download(*forest.file("svg")).headers
    )


def test_a_files_name_keeps_a_sites_own_letters():
    saved = download(b"", "application/pdf", file_name("Łódź/..") + ".pdf")
    assert saved.headers["Content-Disposition"].endswith("''%C5%82%C3%B3d%C5%BA.pdf")
    assert len(file_name("北" * 100).encode()) <= 200
