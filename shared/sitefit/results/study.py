"""A study's results, from its releases alone. The same releases always give the same results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from sitefit.domain.feature import Feature, match_key
from sitefit.domain.method import METHODS
from sitefit.protocol.checking import as_run, methods_in
from sitefit.protocol.plan import PinnedPlan
from sitefit.protocol.release import Release, ReleasedPerformance, ReleasedSection, ReleasedVerdict
from sitefit.results import cohorts
from sitefit.results.assemble import assemble
from sitefit.results.from_release import read_bands, read_breakdown, read_comparison, read_performance
from sitefit.results.pooled import StudySites, is_development_site
from sitefit.results.rows import during
from sitefit.results.schema import Characteristic, Performance, Results, SensitivityAnalysis, Verdict
from sitefit.results.sentences import DECLINED, SIMULATED_NOTE
from sitefit.wording import Naming, listed

Features = Mapping[str, Sequence[Feature]]


def study_results(
    pinned: PinnedPlan,
    releases: Mapping[str, Sequence[Release]],
    sites: Sequence[str],
    models: Features = MappingProxyType({}),
    validations: Sequence[Performance] = (),
) -> Results:
    """`sites` are all of the study's, reported or not. `models` has the features' labels, units and levels.

    A monitored site has a release for each period, and may have `validations` to compare them with.
    """
    dated = {
        site: sorted(releases[site], key=lambda each: str(each.period and each.period.start))
        for site in sorted(releases)
        if releases[site]
    }
    measured = [
        replace(
            _released_figures(site, release, pinned, models, is_latest=release is dated[site][-1]),
            validations=tuple(row for row in validations if row.site == site),
        )
        for site in dated
        for release in dated[site]
    ]
    results = assemble(measured, as_run(pinned), StudySites(pinned, frozenset((*sites, *dated))))
    unjudged = {site: _unjudged(site, dated[site][-1].sections[0], pinned) for site in dated}
    return replace(results, warnings=(*results.warnings, *_verdicts_kept_back(unjudged)))


def validations_in(earlier: Results, pinned: PinnedPlan) -> Iterator[Performance]:
    """What each site released of the method that it saved: the verdict's, or else the simplest that ran."""
    watched = {model.reference for model in pinned.models}
    for verdict in (each for each in earlier.verdicts if each.model in watched):
        rows = {
            str(row.method): row
            for row in earlier.results
            if (row.site, row.model) == (verdict.site, verdict.model) and row.no_figures not in DECLINED
        }
        if saved := next((rows[key] for key in (verdict.choice, *METHODS) if key in rows), None):
            marks = (SIMULATED_NOTE,) if earlier.simulated_at(saved.site) else ()
            yield replace(saved, method="as_is", extremes={}, notes=(*saved.notes, *marks))


def _released_figures(
    site: str, release: Release, pinned: PinnedPlan, models: Features, *, is_latest: bool
) -> Results:
    """Of an earlier period, only what `assemble` keeps: its trends and its flow."""
    (main, *others), plan, period = release.sections, pinned.plan, release.period
    rows = _rows(site, main, pinned)
    # A method that only the verdict called for comes and goes, and so has no trend.
    followed = (row for row in rows if row.method in methods_in(pinned))
    lasting = Results(
        flow=(cohorts.flow(site, release, pinned.horizon),),
        periods=during(followed, period.start, period.end, release.no_outcome) if period else (),
        simulated=release.simulated,
    )
    if not is_latest:
        return lasting
    sent = list(zip(rows, main.performances, strict=False))
    is_feasibility = pinned.stage == "feasibility"
    described = cohorts.cohort_table(site, release, models)
    return replace(
        lasting,
        results=rows,
        verdicts=tuple(
            _verdict(site, each, described, pinned).labelled(models.get(each.model, ()))
            for each in main.rulings
        ),
        comparisons=tuple(read_comparison(each, rows) for each in main.pairings),
        subgroups=tuple(
            group
            for row, each in sent
            for part in each.breakdowns
            for group in read_breakdown(row, part, plan)
        ),
        curves=tuple(read_bands(row, each) for row, each in sent if each.bands),
        cohort_table=described if plan.cohort_table or not is_feasibility else (),
        sensitivity_analyses=tuple(
            SensitivityAnalysis(variant=each.variant, outcome=each.outcome, results=_rows(site, each, pinned))
            for each in others
        ),
        feasibility=(cohorts.feasibility(site, release, main.cohort, plan),)
        if is_feasibility and main.cohort
        else (),
    )


def _unjudged(site: str, section: ReleasedSection, pinned: PinnedPlan) -> list[str]:
    """A site judges each model that it measures and did not train, unless its approval predates the code."""
    unjudged = {each.model for each in section.performances if each.measures} - {
        each.model for each in section.rulings
    }
    return [
        each.reference for each in pinned.models if each.reference in unjudged and each.released_by != site
    ]


def _verdicts_kept_back(unjudged: Mapping[str, Sequence[str]]) -> Iterator[str]:
    if places := {site: f"at {site} on {listed(models)}" for site, models in unjudged.items() if models}:
        words = (
            f"The verdict {'; '.join(places.values())} was kept back, because the site's approval is older "
            "than that kind of verdict. This is no advice to keep the model. "
            "Ask the site to approve the study again, then rerun it."
        )
        yield Naming.of(words, *places)


def _verdict(
    site: str, sent: ReleasedVerdict, described: Sequence[Characteristic], pinned: PinnedPlan
) -> Verdict:
    [model] = (each for each in pinned.models if each.reference == sent.model)
    missing = {match_key(each.name): each.missing_percent for each in described}
    percent = {name: share for name in model.features if (share := missing.get(match_key(name)))}
    return Verdict(site=site, **dict(sent), close_call=sent.runner_up is not None, missing_percent=percent)


def _rows(site: str, section: ReleasedSection, pinned: PinnedPlan) -> tuple[Performance, ...]:
    """An evaluation that was withheld whole still has a row for each model, to carry the reason."""
    at_home = {model.reference: is_development_site(model, site) for model in pinned.models}
    sent = section.performances
    if section.withheld and pinned.stage == "evaluate":
        method = "as_is" if section.variant == "multiple_imputation" else methods_in(pinned)[0]
        sent = tuple(
            ReleasedPerformance(model=each, method=method, withheld=section.withheld) for each in at_home
        )
    return tuple(
        read_performance(site, each, section.cohort, development_site=at_home[each.model]) for each in sent
    )
