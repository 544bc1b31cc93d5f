"""The one assembler of results, for a local run, a site's console and a study alike.

It is fed what was measured: exact figures, or figures read from a release. It derives all the rest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from sitefit.domain.grouping import grouped_by
from sitefit.protocol.plan import Analysis, Plan
from sitefit.protocol.rounding import HIDDEN
from sitefit.results.drift import alerts
from sitefit.results.finding import finding, overall_finding
from sitefit.results.pooled import StudySites
from sitefit.results.rows import completed, with_gaps
from sitefit.results.schema import Count, Flow, Results, SensitivityAnalysis
from sitefit.results.source_means import source_means
from sitefit.results.verdicts import worded_verdicts
from sitefit.wording import Naming

RULES_VERSION = 4


def assemble(measured: Sequence[Results], analysis: Analysis, network: StudySites | None = None) -> Results:
    """Each of `measured` is one site's figures for one period, with one `flow`, in order of date.

    A monitored site's latest period stands for it outside `periods` and `flow`. Only a `network` is pooled.
    """
    by_site = grouped_by(measured, lambda each: each.flow[0].site)
    latest = [periods[-1] for periods in by_site.values()]
    rows = tuple(completed(row, analysis) for each in latest for row in each.results)
    periods = tuple(completed(row, analysis) for each in measured for row in each.periods)
    subgroups = with_gaps([row for each in latest for row in each.subgroups])
    comparisons = tuple(row for each in latest for row in each.comparisons)
    plan, sites = analysis if isinstance(analysis, Plan) else None, len(network.sites) if network else 1
    validations = tuple(row for each in latest for row in each.validations)
    drift = (
        alerts(periods, plan.monitoring, sites * len(plan.models) * len(plan.methods), validations)
        if plan and plan.monitoring
        else ()
    )
    simulated = [site for site, sent in by_site.items() if any(each.simulated for each in sent)]
    results = Results(
        results=rows,
        verdicts=worded_verdicts(
            (row for each in latest for row in each.verdicts), rows, comparisons, analysis
        ),
        comparisons=comparisons,
        source_means=source_means(rows),
        subgroups=subgroups,
        curves=tuple(row for each in latest for row in each.curves),
        cohort_table=tuple(row for each in latest for row in each.cohort_table),
        flow=tuple(_flow([each.flow[0] for each in sent]) for sent in by_site.values()),
        sensitivity_analyses=tuple(_sensitivity_analyses(latest, analysis, network)),
        feasibility=tuple(row for each in latest for row in each.feasibility),
        periods=periods,
        validations=validations,
        alerts=(*(alert for each in measured for alert in each.alerts), *drift),
        notes=tuple(note for each in latest for note in each.notes),
        simulated=bool(simulated),
        simulated_only_at=tuple(filter(None, simulated)) if len(simulated) < len(by_site) else (),
        warnings=tuple(_warnings(latest, analysis)),
        adapted_in=plan.adapted_in if plan else None,
        benefit_threshold=next(iter(analysis.clinical_thresholds), None),
        rules_version=RULES_VERSION,
    )
    if network:
        results = network.with_pooled(results)
    results = replace(results, overall_finding=overall_finding(results, sites=sites, reported=len(latest)))
    models = dict.fromkeys(row.model for row in rows)
    said = {model: finding(model, results) for model in models}
    return replace(results, finding_sentences=said, findings={key: " ".join(said[key]) for key in said})


def _sensitivity_analyses(
    latest: Sequence[Results], analysis: Analysis, network: StudySites | None
) -> Iterator[SensitivityAnalysis]:
    sent = (each for site in latest for each in site.sensitivity_analyses)
    in_order = sorted(sent, key=lambda each: each.variant == "secondary_outcome")
    for first, *others in grouped_by(in_order, lambda each: (each.variant, each.outcome)).values():
        rows = tuple(completed(row, analysis) for each in (first, *others) for row in each.results)
        yield replace(first, results=rows, pooled=network.pooled(rows) if network else ())


def _flow(periods: Sequence[Flow]) -> Flow:
    """The periods added together. A patient can be in several, so only their rows can be added."""
    unknown = [each.excluded["no outcome"] for each in periods if "no outcome" in each.excluded]
    return replace(
        periods[-1],
        excluded=periods[-1].excluded | ({"no outcome": _total(unknown)} if unknown else {}),
        events=_total([each.events for each in periods]),
        non_events=_total([each.non_events for each in periods]),
        lost=_total([each.lost or 0 for each in periods]) if periods[-1].horizon else None,
        competing=_total([each.competing or 0 for each in periods]) if periods[-1].horizon else None,
        patients=periods[0].patients if len(periods) == 1 else None,
        stamps=tuple(dict.fromkeys(stamp for each in periods for stamp in each.stamps)),
        simulated=any(each.simulated for each in periods),
    )


def _total(counts: Sequence[Count]) -> Count:
    return sum(count for count in counts if count != HIDDEN) or (HIDDEN if HIDDEN in counts else 0)


def _warnings(latest: Sequence[Results], analysis: Analysis) -> Iterator[str]:
    if latest and (horizon := latest[0].horizon):
        yield f"Risks and outcomes are at a horizon of {horizon}, allowing for any loss to follow-up."
    if analysis.episodes:
        yield (
            f"{analysis.episodes.in_words} Counts are of episodes. A longer one has more chances of a high "
            "score, so early events lower AUROC."
        )
    if spans := {f"{row.start} to {row.end - timedelta(days=1)}" for each in latest for row in each.periods}:
        which = f"the latest period, {min(spans)}" if len(spans) == 1 else "each site's latest period"
        yield f"Apart from trends, alerts and the flow of patients, figures are for {which}."
    for site in (each.flow[0].site for each in latest if each.simulated_at() == "baseline"):
        words = (
            f"The baseline {f'at {site}' if site else 'here'} is from simulated data, though its latest "
            "period is not. So its alerts of drift are no evidence."
        )
        yield Naming.of(words, site)
