"""One view of a study's results as a document: the page of the whole study, or of one hospital in it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sitefit.domain.estimate import Estimate, Pooled
from sitefit.domain.grouping import grouped_by
from sitefit.domain.metric import METRICS
from sitefit.protocol.plan import PinnedPlan
from sitefit.reporting.answer import warnings
from sitefit.reporting.cells import (
    NOT_GIVEN,
    UNDER_FLOOR,
    VERDICTS,
    badge,
    cells,
    figure_of,
    prediction,
    site_cell,
    table,
    value_of,
)
from sitefit.reporting.document import Badge, Block, Bullets, Document, Naming, Section, Table, Withheld
from sitefit.reporting.sections import SECTIONS, sections
from sitefit.reporting.view import View
from sitefit.results.finding import own_finding
from sitefit.results.schema import Performance, Verdict
from sitefit.wording import count_of, listed

_QUESTIONS = {"auroc": "Does it rank well?", "oe_ratio": "Are its risks right?"}
# A monitored study is read for its trends, so those come first. The rest keep their usual order.
_FIRST_IN_A_STUDY = ("alerts", "monitoring", "performance", "matrix")
_FIRST_AT_A_SITE = ("alerts", "monitoring", "place", "curves", "inputs", "performance", "thresholds")
# As many letters of sites' names as fit on one line beside a verdict.
_ROOM_FOR_NAMES = 84
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")


def results_page(view: View, pinned: PinnedPlan) -> Document:
    """Its sections are the finding, the verdicts, and the evidence."""
    first = _FIRST_AT_A_SITE if view.site else _FIRST_IN_A_STUDY
    evidence = sections(view, dict.fromkeys(key for key in (*first, *SECTIONS) if key != "verdicts"))
    answer = _at_site if view.site else _in_study
    developer = next((each.released_by for each in pinned.models if each.reference == view.model), None)
    results = view.results
    said = tuple(each for each in results.warnings if _concerns(each, view.site))
    opening: tuple[Block, ...] = warnings(
        replace(results, warnings=said, alerts=tuple(view.here(results.alerts)))
    )
    if results.simulated and not results.simulated_at(view.site):
        opening = (f"The data of {view.site} itself are not simulated.", *opening)
    return Document(
        opening=opening,
        sections=(*filter(None, answer(view, developer) if view.model else ()), *evidence),
        simulated=view.simulated,
    )


def _concerns(warning: str, site: str | None) -> bool:
    return site is None or not isinstance(warning, Naming) or site in warning.sites


def _in_study(view: View, developer: str | None) -> Iterator[Section]:
    # A monitored study's finding first says which period it is of.
    said, cut = own_finding(view.model, view.results), 1 + bool(view.results.periods)
    pooled = {key: each for key, each in view.pooled("as_is").items() if each.is_headline}
    tiles = [
        _tile(
            key,
            pooled[key],
            "Pooled {}",
            {"A new site": prediction(pooled[key], 2) or Withheld("too few sites")},
        )
        for key in _QUESTIONS
        if key in pooled
    ]
    yield Section.of(
        f"The finding on {view.model}",
        " ".join(said[:cut]),
        " ".join(said[cut : cut + 1]),
        _tiles(tiles),
        _by_verdict(view),
        " ".join(said[cut + 1 :]),
        " ".join(view.results.overall_finding),
        key="finding",
    )
    if view.verdicts:
        yield Section.of(
            "What each hospital should do",
            _standing(view, view.verdicts),
            Bullets(tuple(Naming.of(f"{each.site}: {each.sentence}", each.site) for each in view.verdicts)),
            developer and _no_verdict(developer),
            key="verdicts",
        )


def _at_site(view: View, developer: str | None) -> Iterator[Section]:
    rows, pooled = view.of_model(view.results.results), view.pooled("as_is")
    tiles = [
        _tile(key, row.metrics[key], "{} here", {"Pooled": _beside(pooled.get(key))})
        for row in rows
        for key in _QUESTIONS
        if row.method == "as_is" and row.metrics[key].value is not None
    ]
    advice = list(_advice(view, rows, developer))
    yield Section.of(
        f"The verdict on {view.model}{view.place}",
        *advice[:2],
        _tiles(tiles),
        *advice[2:],
        _basis(view, rows),
        key="finding",
    )
    if len(view.models) > 1:
        yield Section.of(
            f"Each model{view.place}", _standing(view, view.here(view.results.verdicts)), key="verdicts"
        )


def _advice(view: View, rows: Sequence[Performance], developer: str | None) -> Iterator[Block]:
    for verdict in view.verdicts:
        lead, *detail = _SENTENCE_END.split(verdict.sentence, maxsplit=1)
        yield from (badge(verdict), lead, *detail)
    if view.verdicts:
        return
    if developer and developer == view.site:
        yield _no_verdict(developer)
    elif rows and all(row.no_figures for row in rows):
        yield f"There are no figures, and so no verdict: {view.why_absent('auroc')}."
    else:
        yield f"{view.site} sent no verdict on this model."


def _basis(view: View, rows: Sequence[Performance]) -> str:
    """Whose figures these are, and what became of them."""
    as_is = next((row for row in rows if row.method == "as_is"), None)
    if any(row.is_under_floor for row in rows) and all(row.no_figures for row in rows):
        rough = " Its O/E is worked out from those, so is rough." * any(
            row.metrics["oe_ratio"].value is not None for row in rows
        )
        return f"{view.site} is too small for an AUROC or curves, and sent only rounded totals.{rough}"
    if not as_is or as_is.no_figures:
        return ""
    size = listed([f"{count} {name.lower()}" for name, count in view.sizes(as_is).items()])
    apart = (
        " The model was developed here, so they are not pooled, and may flatter it." * as_is.development_site
    )
    return f"The figures are for {view.unchanged}, and rest on about {size}.{apart}"


def _no_verdict(developer: str) -> Naming:
    words = f"{developer} has no verdict, because it trained this model on all of its patients."
    return Naming.of(words, developer)


def _beside(pooled: Pooled | None) -> str:
    """What the page's table has. A mean that is too weak to be quoted alone comes with its sites."""
    if pooled is None or pooled.value is None:
        return figure_of(pooled, 2)
    return value_of(pooled, 2) + f" (only {pooled.sites} sites)" * (not pooled.is_headline)


def _tile(key: str, estimate: Estimate, name: str, beside: Mapping[str, str]) -> dict[str, str]:
    value, low, high = estimate.quoted()
    return {
        "Question": _QUESTIONS[key],
        "Value": value,
        "Figure": name.format(METRICS[key].label),
        "95% CI": f"{low} to {high}" if low else "–",
        **beside,
    } | {"Meaning": METRICS[key].meaning}


def _tiles(rows: Sequence[Mapping[str, str]]) -> Table:
    return replace(Table.of("The main figures", rows), look="tiles")


def _by_verdict(view: View) -> Table:
    """A line for each verdict, however many sites have it."""
    groups = grouped_by(view.verdicts, lambda each: each.recommendation)
    rows = (
        {
            "Verdict": Badge.of(*VERDICTS[choice]),
            "Sites": count_of(len(groups[choice]), "site"),
            "Which": _named(groups[choice]),
        }
        for choice in VERDICTS
        if choice in groups
    )
    has_small = any(row.is_under_floor for row in view.of_model(view.results.results))
    return replace(Table.of("The sites with each verdict", rows, UNDER_FLOOR * has_small), look="groups")


def _named(verdicts: Sequence[Verdict]) -> Naming:
    """A close call is said only if there is room to say it of every site."""
    sites = [str(each.site) for each in verdicts]
    words = ", ".join(site + badge(each).remark for site, each in zip(sites, verdicts, strict=True))
    if len(words) > _ROOM_FOR_NAMES:
        fit = max(sum(len(", ".join(sites[:end])) <= _ROOM_FOR_NAMES for end in range(1, len(sites) + 1)), 1)
        words = ", ".join(sites[:fit]) + f" and {len(sites) - fit} more" * (fit < len(sites))
    return Naming.of(words, *sites)


def _standing(view: View, verdicts: Sequence[Verdict]) -> Table:
    """Each verdict beside the figures of the unchanged model: by site or, at one site, by model."""
    own = grouped_by(view.results.results, lambda row: (row.site, row.model))

    def row(verdict: Verdict) -> dict[str, str]:
        first = min(own[verdict.site, verdict.model], key=lambda each: each.method != "as_is")
        whose = (
            {"Model": verdict.model} if view.site else site_cell(first.site, developed=first.development_site)
        )
        figures = cells(first.metrics, _QUESTIONS) if first.method == "as_is" else {}
        return whose | {"Verdict": badge(verdict)} | view.sizes(first) | figures

    rows = [row(each) for each in verdicts]
    title = f"Verdicts, and the figures of {view.unchanged}, with 95% intervals"
    return replace(table(title, rows) or Table.of(title, rows, blank=("–", NOT_GIVEN)), look="stacked")
