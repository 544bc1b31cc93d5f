"""The top of a study's page: the finding on one model, its headline figures, and what each site should do."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from sitefit.protocol.findings import Choice
from sitefit.reporting.labels import METRICS, VERDICTS, cells, counted
from sitefit.reporting.view import View
from sitefit.results.shapes import Result, Verdict
from sitefit.stats.estimate import Pooled

_HEADLINE = {"auroc": "Does it rank patients well?", "oe_ratio": "Are its risks right?"}


@dataclass(frozen=True)
class Headline:
    question: str
    metric: str
    meaning: str
    pooled: Pooled


@dataclass(frozen=True)
class Advice:
    """`figures` are the model's as published: the ones that the verdict responds to."""

    verdict: Verdict
    is_development_site: bool
    size: str
    figures: Mapping[str, str]


@dataclass(frozen=True)
class Answer:
    view: View

    @property
    def finding(self) -> str:
        return self.view.results.findings.get(self.view.model, "")

    @property
    def other_findings(self) -> dict[str, str]:
        return {
            model: words for model, words in self.view.results.findings.items() if model != self.view.model
        }

    @property
    def headlines(self) -> list[Headline]:
        pooled = self.view.pooled("as_is")
        return [
            Headline(question, METRICS[key].name, METRICS[key].meaning, pooled[key])
            for key, question in _HEADLINE.items()
            if key in pooled and pooled[key].value is not None
        ]

    @cached_property
    def advice(self) -> list[Advice]:
        rows = self.view.of_model(self.view.results.results)
        first = {row.site: row for row in reversed(rows)}
        as_is = {row.site: row for row in rows if row.method == "as_is"}
        return [
            _advice(verdict, first.get(verdict.site), as_is.get(verdict.site))
            for verdict in self.view.of_model(self.view.results.verdicts)
        ]

    @property
    def sites_by_choice(self) -> dict[Choice, list[str | None]]:
        groups = {
            choice: [each.verdict.site for each in self.advice if each.verdict.choice == choice]
            for choice in VERDICTS
        }
        return {choice: sites for choice, sites in groups.items() if sites}


def _advice(verdict: Verdict, row: Result | None, as_is: Result | None) -> Advice:
    known = row is not None and row.n is not None
    return Advice(
        verdict=verdict,
        is_development_site=bool(row and row.development_site),
        size=f"{counted(row.n)} patients, {counted(row.events)} events" if row and known else "",
        figures=cells(as_is.metrics if as_is else {}, _HEADLINE),
    )
