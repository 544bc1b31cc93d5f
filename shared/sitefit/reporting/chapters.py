"""Whole results, model by model, for the readers who cannot choose a view: reports and the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from sitefit.reporting import answer
from sitefit.reporting.cells import site_cell
from sitefit.reporting.document import Block, Callout, Document, Gallery, Section, Table
from sitefit.reporting.figures import curves, patients, performance, pooled, tables
from sitefit.reporting.sections import OF_ALL_MODELS, SECTIONS, sections
from sitefit.reporting.view import View
from sitefit.results.better_model import leading_models
from sitefit.results.schema import Results
from sitefit.wording import count_of

# The main text has the figures of this many models, the leading ones.
_FEATURED = 2
# These have places of their own in a report.
_APART = ("verdicts", "differences", "thresholds")
_OF_EACH_MODEL = [key for key in SECTIONS if key not in (*OF_ALL_MODELS, *_APART)]


def in_tables(results: Results) -> Document:
    """What a command prints under --full: the answer, and then every table."""
    parts = sections(replace(View.of(results), tabular=True), OF_ALL_MODELS)
    views = _views(results, tabular=True)
    shared, keys = _shared(views)
    for view in views:
        for each in sections(view, dict.fromkeys(["performance", "differences", *keys])):
            parts += (replace(each, title=f"{each.title}: {view.model}") if len(view.models) > 1 else each,)
    return Document(
        opening=answer.warnings(results),
        sections=(*answer.conclusions(results), *parts, *shared),
        simulated=results.simulated_at(),
    )


def findings(results: Results) -> list[Block | None]:
    """What a report opens with."""
    featured, others = leading_models(results)[:_FEATURED], len(results.findings) - _FEATURED
    overall = Callout("Overall", " ".join(results.overall_finding)) if results.overall_finding else None
    return [
        *answer.in_order(results, overall, [_finding(results, model) for model in featured]),
        f"The supplement has the finding on {count_of(others, 'other model')}." * (others > 0),
        patients.feasibility(View.of(results)),
        Section.of("Verdicts", answer.verdicts(results, featured, reasoned=_is_reasoned(results))),
    ]


def participants(results: Results) -> list[Block | None]:
    """One table of who was analysed, and what was missing."""
    view = View.of(results)
    counts = () if patients.is_described(view) else patients.flow(view)
    return [*counts, next(patients.cohort_tables(view))]


def main_results(results: Results) -> Iterator[Section]:
    """What a journal would print. Where nothing is pooled, the sites' own figures take its place."""
    view = View.of(results)
    beside = performance.model_matrix if len(view.models) > _FEATURED else pooled.between_models_with_inputs
    yield Section.of("Models compared", next(pooled.between_models(view), None), beside(view))
    for model in leading_models(results)[:_FEATURED]:
        own = View.of(results, model)
        summary = pooled.performance(own)
        yield Section.of(
            f"Results for {model}",
            *(
                block
                for each in sections(own, ["alerts", "monitoring"])
                for block in each.blocks
                if not isinstance(block, Table)
            ),
            *([summary] if summary else islice(tables.performance(own), 2)),
            tables.at_the_horizon(own),
            tables.by_episode(own),
            *(performance.site_forest(own, key) for key in ("auroc", "oe_ratio") if summary),
            Gallery.of([curves.calibration(own), curves.decision(own)]),
            *(block for each in sections(own, ["pooled"]) for block in each.blocks),
            pooled.subgroups(own),
            None if summary else tables.comparisons(replace(own, tabular=True)),
        )


def supplement(results: Results) -> Iterator[Section]:
    """Everything. `Document.numbered` takes out what the main text has."""
    view, featured = View.of(results), leading_models(results)[:_FEATURED]
    about_all = sections(view, [key for key in OF_ALL_MODELS if key != "matrix"])
    yield Section.of("Participants", *(block for each in about_all for block in each.blocks))
    shared, keys = _shared(_views(results))
    for own in _views(results):
        parts = (
            Section.of(section.title, *section.blocks, *_other_methods(own, section.key))
            for section in sections(own, keys)
        )
        reasons = None if _is_reasoned(results) and own.model in featured else tables.verdicts(own)
        yield Section.of(f"Further results for {own.model}", _finding(results, own.model), reasons, *parts)
    yield from (*shared, *sections(view, ["matrix"]))
    yield Section.of("Updated models", _recalibrations(results))
    differences = map(tables.comparisons, _views(results, tabular=True))
    yield Section.of("Paired differences", *differences, key="differences")
    yield Section.of("Thresholds", *map(curves.thresholds, _views(results)), key="thresholds")


def _shared(views: Sequence[View]) -> tuple[tuple[Section, ...], list[str]]:
    """The remarks that are the same for every model, and the keys of the sections that are left."""
    own = [sections(view, ("size", "notes")) for view in views]
    shared = tuple(each for each in own[0] if all(each in others for others in own)) if own else ()
    return shared, [key for key in _OF_EACH_MODEL if key not in {each.key for each in shared}]


def _finding(results: Results, model: str) -> Callout:
    return Callout(model, answer.finding(results, model))


def _is_reasoned(results: Results) -> bool:
    return len(results.verdicts) <= answer.MOST_REASONED


def _recalibrations(results: Results) -> Table:
    rows = (
        site_cell(each.site) | {"Model": each.model, "Intercept": f"{fit[0]:z.2f}", "Slope": f"{fit[1]:z.2f}"}
        for each in results.results
        if (fit := each.recalibration)
    )
    return Table.of("Recalibration: the new logit is the intercept plus the slope times the old", rows)


def _views(results: Results, *, tabular: bool = False) -> list[View]:
    return [replace(View.of(results, model), tabular=tabular) for model in View.of(results).models]


def _other_methods(view: View, key: str) -> Iterator[Table]:
    if key == "methods" and not view.is_local:
        yield from (
            tables.headline(replace(view, method=each)) for each in view.methods if each != view.method
        )
