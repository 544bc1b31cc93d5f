"""The reader's choice of model, method, metric and site, and the results that it picks."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

from sitefit.domain.estimate import Pooled
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.metric import METRICS, metric_keys
from sitefit.reporting.cells import counted, patients_behind, site_cell
from sitefit.reporting.charts.figure import charted
from sitefit.reporting.document import Figure
from sitefit.reporting.drawing import Chart
from sitefit.reporting.simulated import Simulated
from sitefit.results.rows import lone_small_sites
from sitefit.results.schema import Patients, Performance, PooledSubject, Results, Subject, Verdict
from sitefit.results.sentences import NO_FIGURES
from sitefit.wording import listed

Row = TypeVar("Row", bound=Subject | PooledSubject)
Placed = TypeVar("Placed")
Key = TypeVar("Key", bound=str)

_MOST_NAMED = 5


@dataclass(frozen=True)
class View:
    """`site` is None for every site at once, and in a local run.

    With a site, every row that it gives is that site's. What sets the site among others asks `everywhere`.

    A `tabular` view is for a reader who can neither see charts nor choose: its tables list every method.
    """

    results: Results
    model: str = ""
    method: MethodKey = "as_is"
    metric: str = "auroc"
    site: str | None = None
    tabular: bool = False

    @classmethod
    def of(
        cls,
        results: Results,
        model: str | None = None,
        method: str | None = None,
        metric: str | None = None,
        site: str | None = None,
    ) -> Self:
        """A choice that the results lack gives way to the first that they have, and `unmet` says so."""
        view = cls(_with_lone_small_sites(results))
        model = _chosen(view.models, _latest(model, view.models), view.model)
        view = replace(view, model=model, site=site_named(site, view.sites) or None)
        return replace(
            view,
            method=_chosen(view.methods, method, view.method),
            metric=_chosen(view.metrics, metric, view.metric),
        )

    def unmet(self, model: str, method: str, metric: str) -> Iterator[str]:
        """A sentence for each choice that gave way."""
        if model and _latest(model, self.models) != self.model:
            yield f"These results have no model “{model}”, so this is {self.model}."
        if method and method != self.method:
            asked = next((each.label for key, each in METHODS.items() if key == method), method)
            shown = METHODS[self.method].label
            yield f"“{asked}” was not run on {self.model}{self.place}, so this is “{shown}”."
        if metric and metric != self.metric:
            yield f"There is no metric “{metric}”, so this is {METRICS[self.metric].label}."

    @cached_property
    def everywhere(self) -> Self:
        return replace(self, site=None)

    @cached_property
    def models(self) -> dict[str, str]:
        return {row.model: row.model for row in self.results.results}

    @cached_property
    def methods(self) -> dict[MethodKey, str]:
        run = {row.method for row in self.of_model(self.results.results)}
        return {key: method.label for key, method in METHODS.items() if key in run}

    @property
    def metrics(self) -> dict[str, str]:
        return {key: METRICS[key].label for key in metric_keys("core")}

    @cached_property
    def sites(self) -> dict[str, str]:
        named = [row.site for row in self.results.results] + [row.site for row in self.results.flow]
        return {"": "All sites"} | {site: site for site in named if site}

    @property
    def verdicts(self) -> list[Verdict]:
        return self.here(each for each in self.results.verdicts if each.model == self.model)

    @property
    def is_local(self) -> bool:
        return len(self.sites) == 1

    @property
    def subject(self) -> str:
        method = "" if self.tabular else f", {METHODS[self.method].label.lower()}"
        return f"{self.model}{self.place}{method}"

    @property
    def simulated(self) -> Simulated:
        """Of its page. A real site's page sets it among the others, so includes any that are simulated."""
        return self.results.simulated_at(self.site) or self.results.simulated_at()

    @property
    def place(self) -> str:
        return f" at {self.site}" if self.site else ""

    def coverage(self, shown: Collection[str | None], what: str) -> str:
        """Says so when a figure lacks some of the sites that ran its model and method."""
        ran = {row.site for row in self.of_method(self.results.results)}
        lacking = sorted(map(str, ran - set(shown)))
        if not lacking or not shown:
            return ""
        named = f": {listed(lacking)} did not" if len(lacking) <= _MOST_NAMED else ""
        return f" {len(ran) - len(lacking)} of {len(ran)} sites released {what}{named}."

    def why_absent(self, metric: str) -> str:
        """Why no site in view has this metric, or the curves that go with it."""
        reasons = {
            NO_FIGURES[row.no_figures] if row.no_figures else row.metrics[metric].reason
            for row in self.of_method(self.results.results)
            if metric in row.metrics
        }
        return "; ".join(sorted(each.rstrip(".") for each in reasons if each)) or "too little was released"

    def of_model(self, rows: Iterable[Row]) -> list[Row]:
        return self.here(row for row in rows if row.model == self.model)

    def of_method(self, rows: Iterable[Row]) -> list[Row]:
        return [row for row in self.of_model(rows) if self.tabular or row.method == self.method]

    def label(self, row: Subject) -> dict[str, str]:
        """The cells that say whose a row of a table is."""
        developed = isinstance(row, Performance) and row.development_site
        return site_cell(None if self.site else row.site, developed=developed) | self.method_cell(row.method)

    @cached_property
    def has_visits(self) -> bool:
        parts = self.results.results, self.results.periods, self.results.flow
        return any(row.patients for part in parts for row in part)

    def sizes(self, row: Performance) -> dict[str, str]:
        """If any site has repeat visits, all count visits, and give the patients behind them too."""
        if not (row.patients or self.has_visits):
            return {"Patients": counted(row.n), "Events": counted(row.events)}
        people = row.patients or (Patients(*row.classes) if row.classes else None)
        return {"Visits": counted(row.n), "Events": counted(row.events)} | patients_behind(people)

    @property
    def unchanged(self) -> str:
        """What the figures under `as_is` are of."""
        study = self.results.adapted_in
        return f"each site's own adapted model, from the study {study}" if study else "the model as published"

    def is_apart(self, row: Performance) -> bool:
        """Whether it is left unpooled. A model trained from scratch owes nothing to the original's site."""
        return row.development_site and not METHODS[row.method].from_scratch

    def method_cell(self, method: MethodKey) -> dict[str, str]:
        return {"Method": METHODS[method].label} if self.tabular else {}

    def here(self, rows: Iterable[Placed]) -> list[Placed]:
        """A pooled row belongs to no site, so a site's view has none."""
        return [row for row in rows if self.site is None or self.site == getattr(row, "site", None)]

    def pooled(self, method: MethodKey, model: str | None = None) -> Mapping[str, Pooled]:
        wanted = (model or self.model, method)
        return next((row.metrics for row in self.results.pooled if (row.model, row.method) == wanted), {})

    def small_sites(self, small: Sequence[Performance]) -> tuple[str, Mapping[str, Pooled]]:
        """What to call the sites under the floor, and the figures that they give together."""
        name = f"{len(small)} small sites together" if len(small) > 1 else f"{small[0].site} (small)"
        return name, next((each.small_sites for each in self.everywhere.of_method(self.results.pooled)), {})

    def figure(
        self, key: str, title: str, chart: Chart, *, reading: str, shows: str, metric: str = ""
    ) -> Figure:
        """If it has nothing to draw, it says why, from the reasons that its `metric` lacks a value."""
        simulated = self.results.simulated_at(self.site)
        found = charted(key, title, chart, reading=reading, shows=shows, simulated=simulated)
        return found or replace(found, reading=self.why_absent(metric))


def _with_lone_small_sites(results: Results) -> Results:
    figures = lone_small_sites(results)
    filled = (
        replace(row, metrics=row.metrics | own)
        if (own := figures.get((row.site, row.model, row.method)))
        else row
        for row in results.results
    )
    return replace(results, results=tuple(filled)) if figures else results


def site_named(name: str | None, sites: Collection[str]) -> str | None:
    """Names that differ only in case are one site, unless an older coordinator enrolled both."""
    if name in sites:
        return name
    return next((each for each in sites if each.casefold() == (name or "").casefold()), None)


def _latest(model: str | None, models: Iterable[str]) -> str | None:
    """A name with no version stands for its latest in these results."""
    versions = [each for each in models if each.partition("@")[0] == model]
    return max(versions, key=lambda each: (len(each), each), default=model)


def _chosen(options: Iterable[Key], wanted: str | None, default: Key) -> Key:
    return next((each for each in options if each == wanted), next(iter(options), default))
