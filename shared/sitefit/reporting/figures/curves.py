"""Calibration, ROC and decision curves, and what each threshold would do.

One site's curves compare the methods. Several sites' curves compare the sites, under the chosen method.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sitefit.domain.estimate import Estimate
from sitefit.domain.method import METHODS
from sitefit.reporting.cells import (
    figure_of,
    site_cell,
    table,
)
from sitefit.reporting.charts.axis import Axis
from sitefit.reporting.charts.legend import GUIDE, METHOD_LOOKS, Look, site_looks
from sitefit.reporting.charts.plot import Plot, Point, Series
from sitefit.reporting.document import Figure, Table
from sitefit.reporting.svg import INK
from sitefit.reporting.view import View
from sitefit.results.schema import Curves, OperatingPoint

DIAGONAL = (Point(0, 0), Point(1, 1))

_MOST_MARKERS = 20
_MOST_LISTED = 25
_POOLED = Look(INK, "diamond", width=3)
_TREAT_ALL = Look(GUIDE.colour, None, (1, 2), width=1.4)


@dataclass(frozen=True)
class _Curve:
    name: str
    look: Look
    curves: Curves

    def series(self, points: Iterable[Point], *, joined: bool = True) -> Series:
        points = tuple(points)
        is_marked = self.look.shape is not None and len(points) <= _MOST_MARKERS
        about = site_cell(self.curves.site) | {"Method": METHODS[self.curves.method].label}
        return Series(self.name, points, self.look, joined, is_marked, tuple(about.items()))

    def overlay(self, points: Iterable[Point]) -> Series:
        return Series("", tuple(points), self.look, marked=False, overlay=True)


def calibration(view: View) -> Figure | None:
    chosen = [each for each in _chosen(view) if each.curves.calibration]
    series = [Series("Perfect calibration", DIAGONAL, GUIDE)]
    pooled = [at for each in _drawn(view).of_method(view.results.pooled_curves) for at in each.calibration]
    for each in chosen:
        groups = (Point.of(at.risk, at.observed) for at in each.curves.calibration)
        own = each.series(groups, joined=not each.curves.smooth)
        series += (_behind(own) if pooled else own, each.overlay(Point(*at) for at in each.curves.smooth))
    if pooled:
        series.append(_pooled_series(view, (Point.of(at.risk, at.observed) for at in pooled)))
    points = [at for each in series[1:] if not each.overlay for at in each.points]
    top = Axis.fitting("", (max(at.x, at.y or 0, at.high or 0) for at in points), within=(0, 1)).high
    gap = max((abs((at.y or 0) - at.x) for at in points), default=0)
    return _figure(
        view,
        "calibration",
        "Calibration",
        chosen,
        Plot(
            tuple(series),
            Axis("Predicted risk", 0, top, format="~%", digits=3),
            Axis("Observed share", 0, top, format="~%", digits=3),
        ),
        reading=("The pooled points have 95% intervals." if pooled else "Each point is a group of patients.")
        + " Above the diagonal the risks are too low, and under it too high.",
        shows=(
            f"Calibration plot. The widest gap between observed and predicted risk in a group is {gap:.1%}."
        ),
    )


def roc(view: View) -> Figure | None:
    chosen = [each for each in _chosen(view) if each.curves.operating]
    series = [Series("Chance", DIAGONAL, GUIDE)]
    for each in chosen:
        points = [
            Point(1 - at.specificity, at.sensitivity, about=(("Threshold", _threshold(at)),))
            for at in each.curves.operating
        ]
        series += (each.series(points, joined=False), each.overlay((Point(1, 1), *points, Point(0, 0))))
    operating = (at for each in chosen for at in each.curves.operating)
    best = max(((at.sensitivity, at.specificity) for at in operating), key=sum, default=(0, 0))
    return _figure(
        view,
        "roc",
        "ROC curve",
        chosen,
        Plot(tuple(series), Axis("1 − specificity", 0, 1, digits=2), Axis("Sensitivity", 0, 1, digits=2)),
        reading="Nearer the top left corner is better."
        + ("" if view.is_local else " Sites release only these points, so the lines understate the area."),
        shows="ROC curves. The best point has sensitivity {:.2f} and specificity {:.2f}.".format(*best),
    )


def decision(view: View) -> Figure | None:
    """Treating all is worth a different amount at each site, so several sites are drawn by what they gain."""
    chosen = [each for each in _chosen(view) if _benefits(each)]
    gains = len({each.curves.site for each in chosen}) > 1
    # A clinical threshold is printed as finely here as in the table of those.
    decimals = {
        (row.site, row.method, at.threshold): at.net_benefit.decimals
        for row in view.of_model(view.results.results)
        for at in row.benefits
    }

    def point(of: Curves, threshold: float, benefit: float, everyone: float) -> Point:
        net = Estimate(benefit, decimals=decimals.get((of.site, of.method, threshold)))
        beside = ({"Net benefit": net} if gains else {}) | {"Treating all": Estimate(everyone)}
        about = {name: figure_of(each, 3) for name, each in beside.items()}
        return Point.of(threshold, replace(net, value=benefit - gains * max(everyone, 0)), about)

    series = [each.series(point(each.curves, *at) for at in _benefits(each)) for each in chosen]
    pooled = [each for each in _drawn(view).of_method(view.results.pooled_benefits) if each.gain.is_headline]
    if gains and pooled:
        clinical = _pooled_series(view, (Point.of(each.threshold, each.gain) for each in pooled))
        series = [*map(_behind, series), replace(clinical, joined=False)]
    points = [point for each in series for point in each.points]
    top = max([0.01, *(point.y or 0 for point in points)])
    guides = [
        Series(
            "The better of treating all or no one" if gains else "Treat no one",
            (Point(0, 0), Point(1, 0)),
            GUIDE,
        )
    ]
    if not gains:
        everyone = sorted({Point(at, value) for each in chosen for at, _, value in _benefits(each)})
        guides.append(Series("Treat all", tuple(everyone), _TREAT_ALL, overlay=True))
    useful = [
        at for each in chosen for at, benefit, everyone in _benefits(each) if benefit > max(everyone, 0)
    ]
    return _figure(
        view,
        "decision",
        "Decision curve",
        chosen,
        Plot(
            (*guides, *series),
            Axis("Risk threshold", 0, min(1.04 * max((at.x for at in points), default=1), 1), format="~%"),
            Axis.fitting(
                "Gain in net benefit" if gains else "Net benefit",
                [0, top, *(p.y for p in points)],
                within=(-top / 2, 1),
                digits=3,
            ),
        ),
        reading=(
            "The model is worth using at thresholds where its line is above both treating all and "
            "treating no one."
        ),
        shows="Decision curves. The model beats treating all and treating no one at "
        + (f"some thresholds from {min(useful):.1%} to {max(useful):.1%}." if useful else "no threshold."),
    )


def _figure(
    view: View, key: str, name: str, chosen: Sequence[_Curve], plot: Plot, *, reading: str, shows: str
) -> Figure | None:
    """It says whose curves are lacking, and when they are of another method than the one asked for."""
    drawn = _drawn(view)
    # A site's own exact results can be kept with no curves at all.
    if not view.of_model(view.results.results) or (view.is_local and not view.results.curves):
        return None
    sites = {each.curves.site for each in chosen}
    subject = drawn.subject
    if len(sites) == 1:
        subject = f"{view.model} at {site}" if (site := chosen[0].curves.site) else view.model
    reading += drawn.coverage(sites, "curves") + _other_method(view)
    metric = "auroc" if key == "roc" else "oe_ratio"
    return drawn.figure(key, f"{name}: {subject}", plot, reading=reading, shows=shows, metric=metric)


def thresholds(view: View) -> Table:
    drawn = _drawn(view)
    rows = (
        site_cell(each.site)
        | {"Threshold": _threshold(at), "Sensitivity": f"{at.sensitivity:.2f}"}
        | {"Specificity": f"{at.specificity:.2f}"}
        | {"Missed": Estimate(at.missed_per_1000).text(0)}
        | {"False alarms": Estimate(at.false_alarms_per_1000).text(0)}
        for each in drawn.of_method(view.results.curves)
        for at in (_spaced(each.operating) if view.is_local else each.operating)
    )
    note = "A patient is flagged at or above the threshold."
    released = "" if view.is_local else " Sites release rounded counts, and only at these thresholds."
    return table(
        f"What each threshold would do, per 1,000 patients: {drawn.subject}",
        rows,
        note + released + _other_method(view),
    )


def _pooled_series(view: View, points: Iterable[Point]) -> Series:
    about = ("Site", "Pooled"), ("Method", METHODS[_drawn(view).method].label)
    return Series("Pooled", tuple(points), _POOLED, about=about)


def _behind(site: Series) -> Series:
    """A site's line, plain enough for the pooled one to stand out."""
    return replace(site, look=site.look._replace(shape=None, width=1.4), marked=False)


def _drawn(view: View) -> View:
    """Of a method with curves. A local threshold changes no risk, and sites release curves only for some."""
    drawn = [each.method for each in view.of_model(view.results.curves)]
    method = view.method if view.method in drawn else next(iter(drawn), view.method)
    return replace(view, method=method, tabular=False)


def _other_method(view: View) -> str:
    drawn, asked = (METHODS[each].label for each in (_drawn(view).method, view.method))
    return "" if drawn == asked else f" “{asked}” has no curves of its own, so this is “{drawn}”."


def _chosen(view: View) -> list[_Curve]:
    curves = view.of_model(view.results.curves)
    if len({each.site for each in curves}) == 1:
        distinct = {(each.calibration, each.operating): each for each in reversed(curves)}
        return [
            _Curve(METHODS[each.method].label, METHOD_LOOKS[each.method], each)
            for each in curves
            if each in distinct.values()
        ]
    curves = _drawn(view).of_method(curves)
    looks = site_looks([str(each.site) for each in curves])
    return [_Curve(*look, each) for look, each in zip(looks, curves, strict=True)]


def _benefits(curve: _Curve) -> list[tuple[float, float, float]]:
    return [
        (at.threshold, at.net_benefit, at.treat_all)
        for at in curve.curves.operating
        if at.net_benefit is not None and at.treat_all is not None
    ]


def _spaced(points: Sequence[OperatingPoint]) -> Sequence[OperatingPoint]:
    return points[:: -(-len(points) // _MOST_LISTED) or 1]


def _threshold(at: OperatingPoint) -> str:
    return f"{at.threshold:.3g}"
