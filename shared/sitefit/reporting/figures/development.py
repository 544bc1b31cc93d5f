"""The figures of a model's development: its held-out clusters, and how unstable its predictions are."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from sitefit.domain.metric import METRICS
from sitefit.reporting.cells import (
    NO_ESTIMATE,
)
from sitefit.reporting.charts.axis import Axis
from sitefit.reporting.charts.figure import charted
from sitefit.reporting.charts.legend import CROWD, GUIDE, LOOKS, Look
from sitefit.reporting.charts.plot import Plot, Point, Series
from sitefit.reporting.document import Figure
from sitefit.reporting.figures import forests
from sitefit.reporting.figures.curves import DIAGONAL
from sitefit.results.development import DevelopmentResult, Instability


def cluster_forest(result: DevelopmentResult, key: str) -> Figure:
    metric, title = METRICS[key], f"{METRICS[key].label} in each held-out cluster"
    own = [forests.row(each.cluster, each.metrics.get(key, NO_ESTIMATE)) for each in result.clusters]
    rows = [*forests.members(own, "cluster"), *forests.summary(result.validated.get(key), "cluster")]
    chart = forests.forest(rows, metric, "Cluster")
    return charted(
        f"clusters-{key}",
        title,
        chart,
        reading=forests.reading(rows, metric),
        shows=f"Forest plot. {forests.described(chart, metric)}",
        simulated=result.simulated,
    )


def instability_plots(result: DevelopmentResult, found: Instability) -> Iterator[Figure]:
    """The four plots of Riley and Collins (Biom J 2023)."""
    patients, figure = found.patients, partial(charted, simulated=result.simulated)
    risk = _share("Risk from the developed model", (each.risk for each in patients))
    diagonal = Series("", DIAGONAL, GUIDE)

    spans = _dots((Point(each.risk, each.risk, each.low, each.high) for each in patients), CROWD)
    refitted = _share("Risks from the bootstrap models", (each.high for each in patients))
    yield figure(
        "instability-predictions",
        "Instability of predictions",
        Plot((diagonal, spans), risk, refitted),
        reading=f"Each line is one of {len(patients)} patients, evenly spaced in order of risk, and spans "
        "the middle 95% of the risks that the bootstrap models give them.",
        shows=f"The widest span for a patient is {max(each.high - each.low for each in patients):.1%}.",
    )

    dots = _dots(Point(each.risk, each.mape) for each in patients)
    changes = _share("Mean absolute change", (each.mape for each in patients))
    yield figure(
        "instability-mape",
        "Mean absolute change in risk",
        Plot((dots,), risk, replace(changes, digits=4)),
        reading="Each point is one patient. Lower is more stable.",
        shows=f"Over all patients, the mean absolute change in risk is {found.mape:.2%}.",
    )

    cut = Series("Threshold", (Point(result.threshold, 0), Point(result.threshold, 1)), GUIDE)
    dots = _dots(Point(each.risk, each.reclassified) for each in patients)
    yield figure(
        "instability-classes",
        "Instability of classification",
        Plot((cut, dots), risk, _share("Models that change the class", [1])),
        reading="Each point is one patient. A narrow peak at the threshold means that few decisions are in "
        "doubt.",
        shows=f"On average, {found.reclassified:.1%} of patients change class.",
    )

    refits = [
        Series("Bootstrap models", tuple(Point(*at) for at in curve), CROWD, overlay=True)
        for curve in found.bootstrap_calibration
    ]
    own = Series("Developed model", tuple(Point(*at) for at in found.calibration), LOOKS[1]._replace(dash=()))
    extent = [value for each in (*refits, own) for point in each.points for value in (point.x, point.y or 0)]
    yield figure(
        "instability-calibration",
        "Instability of calibration",
        Plot((diagonal, *refits, own), _share("Predicted risk", extent), _share("Observed share", extent)),
        reading="Each thin line is a bootstrap model, scored on the original patients. A wide fan means "
        "unstable calibration.",
        shows=f"Calibration curves of the developed model and of {len(refits)} bootstrap models.",
    )


def _share(title: str, values: Iterable[float]) -> Axis:
    return Axis.fitting(title, [0, *values], format="~%", within=(0, 1), digits=3)


def _dots(points: Iterable[Point], look: Look = LOOKS[0]) -> Series:
    return Series("", tuple(points), look, joined=False)
