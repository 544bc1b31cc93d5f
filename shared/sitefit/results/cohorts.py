"""What releases say of a site's patients: the flow, the cohort table and feasibility."""

from collections.abc import Mapping, Sequence

from sitefit.domain.feature import Feature
from sitefit.domain.horizon import Horizon
from sitefit.protocol.plan import Plan
from sitefit.protocol.release import FLOOR, Population, Release, Stamp, Variable
from sitefit.protocol.rounding import HIDDEN, Count, midpoint, to_figures
from sitefit.results.estimates import prevalence, size
from sitefit.results.schema import Characteristic, Feasibility, Flow, Patients
from sitefit.results.sentences import events_in_words, weighting_notes
from sitefit.stats.calibration import oe_from_counts
from sitefit.stats.discrimination import hanley_mcneil, newcombe
from sitefit.stats.rates import wilson
from sitefit.stats.samplesize import events_needed

STAMPS: dict[Stamp, str] = {
    "floor": "The site lowered its floor below 20 patients of each class.",
    "evaluations": "The site allows more than 200 evaluations of one snapshot without review.",
    "similar_populations": "The site allows populations that differ by fewer than 20 patients.",
    "parameters": "The site allows a released model more than one parameter for every 3 patients.",
    "unconfirmed": "No one at the site confirmed the plan's statement of who and what is predicted.",
}

# Feasibility runs no model, so AUROC's precision is worked out for a modest one.
ASSUMED_AUROC = 0.75
HELD_OUT_SHARE = 0.2
# Above this design effect within each outcome, weights that follow the risk would change AUROC's precision.
UNEVEN_WEIGHTS = 1.1


def excluded(ineligible: Count | None, no_outcome: Count | None, *unscored: Count) -> dict[str, Count]:
    """Those whom a flow leaves out, by reason. `unscored` are the episodes with the outcome, and without."""
    reasons = ("no score in time, with the outcome", "no score, without the outcome")
    counts = {
        "not eligible": ineligible,
        "no outcome": no_outcome,
        **dict(zip(reasons, unscored, strict=False)),
    }
    return {reason: count for reason, count in counts.items() if count}


def flow(site: str, release: Release, horizon: Horizon | None) -> Flow:
    main = release.sections[0]
    cohort = main.cohort
    unscored = (release.unscored.events, release.unscored.non_events) if release.unscored else ()
    return Flow(
        site=site,
        excluded=excluded(release.ineligible, release.no_outcome, *unscored),
        events=cohort.events if cohort else HIDDEN,
        non_events=cohort.non_events if cohort else HIDDEN,
        patients=patients(cohort),
        lost=cohort.lost if cohort else None,
        competing=cohort.competing if cohort else None,
        horizon=horizon,
        stamps=(
            *(words for stamp, words in STAMPS.items() if stamp in release.stamps),
            *weighting_notes(main.sampled, main.loss_depends_on_risk),
        ),
        simulated=release.simulated,
    )


def patients(population: Population | None) -> Patients | None:
    sent = population and population.patients
    return Patients(sent.events, sent.non_events) if sent else None


def cohort_table(
    site: str, release: Release, models: Mapping[str, Sequence[Feature]]
) -> tuple[Characteristic, ...]:
    features = {(model, each.name): each for model, declared in models.items() for each in declared}
    rows = []
    for variable in release.variables:
        feature = features.get((variable.model, variable.name))
        rows.append(
            Characteristic(
                site=site,
                name=variable.name,
                label=feature.label if feature else None,
                unit=feature.unit if feature else None,
                missing=variable.missing,
                missing_percent=_missing_percent(variable, release.sections[0].cohort),
                quartiles=variable.quartiles,
                counts=dict(zip(_levels(feature, len(variable.counts)), variable.counts, strict=False)),
            )
        )
    return tuple(rows)


def _levels(feature: Feature | None, count: int) -> Sequence[str]:
    if feature is None:
        return [f"level {number}" for number in range(1, count + 1)]
    return feature.levels or ("no", "yes")


def _missing_percent(variable: Variable, cohort: Population | None) -> float | None:
    if variable.missing == HIDDEN or cohort is None:
        return None
    return to_figures(min(100 * variable.missing / size(cohort), 100))


def feasibility(site: str, release: Release, cohort: Population, plan: Plan) -> Feasibility:
    widths, sentence = expected(cohort, plan, sampled=release.sections[0].sampled)
    return Feasibility(
        site=site,
        events=cohort.events,
        non_events=cohort.non_events,
        missing_percent={variable.name: _missing_percent(variable, cohort) for variable in release.variables},
        expected_widths=widths,
        sentence=sentence,
    )


def expected(cohort: Population, plan: Plan, *, sampled: bool) -> tuple[dict[str, float], str]:
    """The widths of the intervals that these patients would give, and what that means."""
    people, totals = cohort.patients or cohort, cohort.represented
    share = HELD_OUT_SHARE if plan.protocol == "holdout" else 1
    scored, others = (round(share * midpoint(each)) for each in (people.events, people.non_events))
    if min(scored, others) < FLOOR:
        return {}, f"Under the floor: a metric needs {FLOOR} scored patients of each outcome."
    if HIDDEN in (totals.events, totals.non_events):
        return {}, "Unknown: one patient carries too much of the weight."
    # Under visits or weights, each class is worth fewer independent patients than it stands for.
    worth, risk = share / (cohort.design_effect or 1), prevalence(cohort)
    events = min(scored, worth * midpoint(totals.events))
    non_events = min(others, worth * midpoint(totals.non_events))
    estimates = {
        "auroc": hanley_mcneil(ASSUMED_AUROC, events, non_events),
        "oe_ratio": oe_from_counts(events, events / risk, expected=events),
        "sensitivity": wilson(plan.target_sensitivity * events, events),
    }
    uneven = 1.0
    if sampled:
        # O/E also pays for sampling the outcomes at different rates. A figure within them pays only the rest.
        variance = sum(1 / (worth * midpoint(each)) for each in (totals.events, totals.non_events))
        uneven = max(variance / (1 / scored + 1 / others), 1)
        estimates["auroc"] = newcombe(ASSUMED_AUROC, scored / uneven, others / uneven)
        estimates["sensitivity"] = wilson(plan.target_sensitivity * scored / uneven, scored / uneven)
    widths = {key: to_figures((each.high or 0) - (each.low or 0)) for key, each in estimates.items()}
    needed = round(events_needed(risk, auroc=ASSUMED_AUROC) * scored / events)
    outlook = _outlook(scored, needed, widths, events_in_words(has_visits=bool(cohort.patients)))
    if uneven > UNEVEN_WEIGHTS:
        outlook += " AUROC's interval may be wider or narrower, if the weights vary with the risk."
    return widths, outlook


def _outlook(events: int, needed: int, widths: Mapping[str, float], counted: str) -> str:
    expect = (
        f"about {events:,} scored {counted} give O/E within ±{widths['oe_ratio'] / 2:.2f}, and an AUROC "
        f"of {ASSUMED_AUROC} within ±{widths['auroc'] / 2:.2f}"
    )
    if events >= needed:
        return f"Large enough: {expect}."
    return f"Underpowered on its own: {expect}; ±0.1 and ±0.05 need about {needed:,}."
