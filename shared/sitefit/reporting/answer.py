"""The answer that opens a command's output and a report: the finding, and what each site should do."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from sitefit.reporting.cells import VERDICTS, cells, counted, table
from sitefit.reporting.document import Block, Bullets, Callout, Document, Naming, Section, Table
from sitefit.reporting.figures import patients, tables
from sitefit.reporting.view import View
from sitefit.results.finding import own_finding
from sitefit.results.schema import Results, Verdict
from sitefit.wording import count_of

# Past these, verdicts are grouped without their reasons, and the table keeps only its pooled rows.
MOST_REASONED = 6
_MOST_ROWS = 40


def in_brief(results: Results) -> Document:
    """What a command prints unless it is asked for everything."""
    view = View.of(results)
    figures = patients.feasibility(view) or _figures(view)
    rest = "Add --full for every table" + ", and each verdict's reasons" * (
        len(results.verdicts) > MOST_REASONED
    )
    earlier = (each.sentence for each in results.alerts if each.sentence != _latest_alert(results))
    return Document(
        opening=(
            *warnings(results),
            *conclusions(results, brief=True),
            Section.of("Other alerts", Bullets(tuple(earlier))),
            replace(figures, note=f"{figures.note} {rest}."),
        ),
        simulated=results.simulated_at(),
    )


def conclusions(results: Results, *, brief: bool = False) -> tuple[Section, Section]:
    models = results.finding_sentences
    findings = in_order(
        results, " ".join(results.overall_finding), [finding(results, model) for model in models]
    )
    advice = verdicts(results, models, reasoned=not brief or len(results.verdicts) <= MOST_REASONED)
    return Section.of("Findings", *findings), Section.of("Verdicts", advice)


def in_order(results: Results, overall: Block | None, own: Sequence[Block]) -> list[Block | None]:
    """The overall finding leads when it compares models. Otherwise it holds only cautions, and follows."""
    return [overall, *own] if len(results.findings) > 1 else [*own, overall]


def finding(results: Results, model: str) -> str:
    return " ".join(own_finding(model, results))


def verdicts(results: Results, models: Collection[str], *, reasoned: bool) -> Bullets:
    """Each verdict in full, or else each model's sites grouped by their verdicts."""
    several = len({each.model for each in results.verdicts}) > 1
    shown = [each for each in results.verdicts if each.model in models]
    if reasoned:
        whose = (", ".join(filter(None, [each.site, each.model * several])) for each in shown)
        return Bullets(
            tuple(
                Naming.of(f"{name}: {each.sentence}", each.site) if name else each.sentence
                for name, each in zip(whose, shown, strict=True)
            )
        )
    grouped = {model: _grouped([each for each in shown if each.model == model]) for model in models}
    return Bullets(tuple(f"{model}. " * several + words for model, words in grouped.items() if words))


def warnings(results: Results) -> tuple[Callout, ...]:
    """What must be read before any figure. Every rendering opens with these."""
    found = [Callout("Read this first", " ".join(results.warnings), "warn")] if results.warnings else []
    if results.adapted_in:
        found.append(Callout("Adapted models", f"The figures are for {View.of(results).unchanged}."))
    if latest := _latest_alert(results):
        found.append(Callout(count_of(len(results.alerts), "drift alert"), latest, "warn"))
    return tuple(found)


def _latest_alert(results: Results) -> str:
    latest = max(results.alerts, key=lambda each: each.end, default=None)
    return Naming.of(latest.sentence, latest.site) if latest else ""


def _grouped(verdicts: Sequence[Verdict]) -> str:
    places: dict[str, list[str]] = {choice: [] for choice in VERDICTS}
    for each in verdicts:
        places[each.recommendation].append(f"{each.site or 'here'}{' (a close call)' * each.close_call}")
    return " ".join(
        f"{badge}: {', '.join(places[choice])}." for choice, (badge, _) in VERDICTS.items() if places[choice]
    )


def _figures(first: View) -> Table:
    """A local run has a row for each method, and a study one for each site."""
    views = [replace(View.of(first.results, model), tabular=first.is_local) for model in first.models]
    # Four figures to a row can take two lines, which only a short table can afford.
    keys = tables.HEADLINE[: 2 if len(views) > 1 or len(first.sites) > MOST_REASONED + 1 else None]
    is_long = not first.is_local and len(views) * len(first.sites) > _MOST_ROWS
    rows = [
        ({"Model": view.model} if len(views) > 1 else {}) | row
        for view in views
        for row in _rows(view, keys, pooled_only=is_long)
    ]
    under = "each method" if first.is_local else first.methods.get(first.method, "").lower()
    return table(f"Figures, with 95% intervals: {under}", rows)


def _rows(view: View, keys: Sequence[str], *, pooled_only: bool) -> Iterator[dict[str, str]]:
    pooled = {key: each for key, each in view.pooled(view.method).items() if each.is_headline and key in keys}
    rows = [] if pooled_only and pooled else view.of_method(view.results.results)
    small = [each for each in rows if each.is_under_floor and not each.development_site]
    for each in rows:
        if each not in small:
            yield view.label(each) | {"Events": counted(each.events)} | cells(each.metrics, keys)
    if small:
        name, together = view.small_sites(small)
        yield {"Site": name} | cells(together, keys)
    if pooled:
        yield {"Site": "Pooled"} | cells(pooled, keys)
