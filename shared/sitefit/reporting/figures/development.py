"""The figures of a model's development: its held-out clusters, and how unstable its predictions are."""

from collections.abc import Iterable
from dataclasses import replace

from sitefit.domain.metric import METRICS
from sitefit.reporting.cells import (
    NO_ESTIMATE,
)
from sitefit.reporting.charts.axis import Axis
from sitefit.reporting.charts.figure import charted
from sitefit.reporting.charts.legend import CROWD, GUIDE, LOOKS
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


def instability_plots(result: DevelopmentResult, found: Instability) -> tuple[Figure, ...]:
    """The four plots of Riley and Collins (Biom J 2023)."""
    return tuple(plot(result, found) for plot in (_predictions, _changes, _classes, _calibration))


def _share(title: str, values: Iterable[float]) -> Axis:
    return Axis.fitting(title, [0, *values], format="~%", within=(0, 1), digits=3)


def _predictions(result: DevelopmentResult, found: Instability) -> Figure:
    patients = found.patients
    spans = _dots(Point(each.risk, each.risk, each.low, each.high) for each in patients)
    return charted(
        "instability-predictions",
        "Instability of predictions",
        Plot(
            (Series("", DIAGONAL, GUIDE), replace(spans, look=CROWD)),
            _risk_axis(found),
            _share("Risks from the bootstrap models", (each.high for each in patients)),
        ),
        reading=f"Each line is one of {len(patients)} patients, evenly spaced in order of risk, and spans "
        "the middle 95% of the risks that the bootstrap models give them.",
        shows=f"The widest span for a patient is {max(each.high - each.low for each in patients):.1%}.",
        simulated=result.simulated,
    )


def _changes(result: DevelopmentResult, found: Instability) -> Figure:
    dots = _dots(Point(each.risk, each.mape) for each in found.patients)
    changes = _share("Mean absolute change", (each.mape for each in found.patients))
    return charted(
        "instability-mape",
        "Mean absolute change in risk",
        Plot((dots,), _risk_axis(found), replace(changes, digits=4)),
        reading="Each point is one patient. Lower is more stable.",
        shows=f"Over all patients, the mean absolute change in risk is {found.mape:.2%}.",
        simulated=result.simulated,
    )


def _classes(result: DevelopmentResult, found: Instability) -> Figure:
    cut = Series("Threshold", (Point(result.threshold, 0), Point(result.threshold, 1)), GUIDE)
    dots = _dots(Point(each.risk, each.reclassified) for each in found.patients)
    return charted(
        "instability-classes",
        "Instability of classification",
        Plot((cut, dots), _risk_axis(found), _share("Models that change the class", [1])),
        reading="Each point is one patient. A narrow peak at the threshold means that few decisions are in "
        "doubt.",
        shows=f"On average, {found.reclassified:.1%} of patients change class.",
        simulated=result.simulated,
    )


def _calibration(result: DevelopmentResult, found: Instability) -> Figure:
    refits = [
        Series("Bootstrap models", tuple(Point(*at) for at in curve), CROWD, overlay=True)
        for curve in found.bootstrap_calibration
    ]
    own = Series("Developed model", tuple(Point(*at) for at in found.calibration), LOOKS[1]._replace(dash=()))
    extent = [value for each in (*refits, own) for point in each.points for value in (point.x, point.y or 0)]
    return charted(
        "instability-calibration",
        "Instability of calibration",
        Plot(
            (Series("", DIAGONAL, GUIDE), *refits, own),
            _share("Predicted risk", extent),
            _share("Observed share", extent),
        ),
        reading="Each thin line is a bootstrap model, scored on the original patients. A wide fan means "
        "unstable calibration.",
        shows=f"Calibration curves of the developed model and of {len(refits)} bootstrap models.",
        simulated=result.simulated,
    )


def _dots(points: Iterable[Point]) -> Series:
    return Series("", tuple(points), LOOKS[0], joined=False)


def _risk_axis(found: Instability) -> Axis:
    return _share("Risk from the developed model", (each.risk for each in found.patients))
