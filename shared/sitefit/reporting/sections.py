"""Results as sections, in a page's order, for the dashboard, the console, the reports and the terminal."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from sitefit.domain.grouping import grouped_by
from sitefit.domain.metric import metric_keys
from sitefit.reporting.document import Block, Bullets, Figure, Gallery, Naming, Section, figures_in
from sitefit.reporting.figures import curves, patients, performance, pooled, subgroups, tables, trends
from sitefit.reporting.view import View
from sitefit.results.drift import missing_periods
from sitefit.wording import listed

Blocks = Iterable[Block | None]
Charts = Iterable[Figure | None]


@dataclass(frozen=True)
class _Part:
    """A tabular view leaves out the `charts`. The key of a chart begins with one of its part's `stems`.

    Charts stand side by side, unless they are `wide`.
    """

    title: str
    text: Callable[[View], Blocks] = lambda view: ()
    charts: Callable[[View], Charts] = lambda view: ()
    stems: tuple[str, ...] = ()
    wide: bool = False

    def blocks(self, view: View) -> Iterator[Block | None]:
        charts = [] if view.tabular else list(self.charts(view))
        text = list(self.text(view))
        yield from charts if self.wide else [Gallery.of(charts)]
        yield from _not_drawn([*charts, *text])
        yield from text


def _not_drawn(blocks: Blocks) -> Iterator[str]:
    """No chart goes without a word. Those that are lacking for one reason share a sentence."""
    lacking = (each for each in blocks if isinstance(each, Figure) and not each)
    for reason, figures in grouped_by(lacking, lambda each: each.reading).items():
        names = listed(list(dict.fromkeys(f"“{each.title.partition(':')[0]}”" for each in figures)))
        yield f"{names} cannot be drawn ({reason})."


def _each_metric(chart: Callable[[View, str], Figure | None], view: View, keys: Iterable[str]) -> Charts:
    return [chart(view, key) for key in dict.fromkeys([view.metric, *keys])]


def _forests(view: View) -> Charts:
    return _each_metric(performance.site_forest, view, ["oe_ratio"])


def _alerts(view: View) -> Iterator[str]:
    yield from (Naming.of(each.sentence, each.site) for each in view.of_model(view.results.alerts))
    yield from missing_periods(view.here(view.results.periods))


_PARTS = {
    "verdicts": _Part("Finding", lambda view: [view.results.findings.get(view.model), tables.verdicts(view)]),
    "alerts": _Part("Alerts", lambda view: [Bullets(tuple(_alerts(view)))]),
    "place": _Part(
        "Among the other sites",
        lambda view: [tables.place(view)],
        lambda view: _forests(view) if view.site else (),
        ("forest",),
        wide=True,
    ),
    "inputs": _Part("Missing inputs", patients.missing_inputs),
    "performance": _Part(
        "Performance",
        lambda view: [
            pooled.performance(view),
            *tables.performance(view),
            tables.at_the_horizon(view),
            tables.by_episode(view),
            tables.case_mix(view),
        ],
        lambda view: () if view.site else _forests(view),
        ("forest",),
        wide=True,
    ),
    "pooled": _Part(
        "Across sites",
        lambda view: [pooled.with_inputs(view), pooled.benefit(view), pooled.between_methods(view)],
    ),
    "methods": _Part(
        "Methods compared",
        charts=lambda view: _each_metric(performance.method_comparison, view, tables.HEADLINE),
        stems=("methods",),
    ),
    "differences": _Part("Paired differences", lambda view: [tables.comparisons(view)]),
    "matrix": _Part(
        "Models compared",
        lambda view: [
            *pooled.between_models(view),
            pooled.between_models_with_inputs(view),
            tables.verdicts_by_model(view),
            tables.source_means(view),
        ],
        lambda view: [performance.model_matrix(view), performance.source_mean_comparison(view, view.metric)],
        ("matrix", "source"),
        wide=True,
    ),
    "curves": _Part(
        "Curves",
        charts=lambda view: [curves.calibration(view), curves.roc(view), curves.decision(view)],
        stems=("calibration", "roc", "decision"),
    ),
    "thresholds": _Part("Thresholds", lambda view: [curves.thresholds(view)]),
    "subgroups": _Part(
        "Subgroups",
        lambda view: [pooled.subgroups(view), *subgroups.by_group(view), *subgroups.gaps(view)],
        stems=("subgroups",),
    ),
    "sensitivity": _Part("Sensitivity analyses", tables.sensitivity_analyses),
    "monitoring": _Part(
        "Monitoring",
        trends.periods_table,
        lambda view: _each_metric(trends.trend, view, metric_keys("watched")),
        ("trend",),
    ),
    "learning": _Part(
        "Learning curves",
        lambda view: [trends.learning_table(view)],
        lambda view: _each_metric(trends.learning_curve, view, tables.HEADLINE),
        ("learning",),
    ),
    "feasibility": _Part("Feasibility", lambda view: [patients.feasibility(view)]),
    "cohort": _Part(
        "Patients", lambda view: [*patients.flow(view), *patients.cohort_tables(view)], stems=("flow",)
    ),
    "size": _Part("Sample size", lambda view: [Bullets(tables.sample_sizes(view))]),
    "notes": _Part("Notes", lambda view: [Bullets(tables.notes(view))]),
    "reading": _Part("Reading the data", lambda view: [Bullets(view.results.notes)]),
}
SECTIONS = tuple(_PARTS)
# The others are each about one model.
OF_ALL_MODELS = ("cohort", "feasibility", "reading", "matrix")


def sections(view: View, keys: Iterable[str] = SECTIONS) -> tuple[Section, ...]:
    """Those with nothing to show are left out."""
    return tuple(
        filter(None, (Section.of(_PARTS[key].title, *_PARTS[key].blocks(view), key=key) for key in keys))
    )


def figure(view: View, key: str) -> Figure | None:
    """Only the figure's own section is built, so an image does not cost a whole page."""
    own = (name for name, part in _PARTS.items() if key.partition("-")[0] in part.stems)
    return next((each for each in figures_in(sections(view, own)) if each.key == key), None)
