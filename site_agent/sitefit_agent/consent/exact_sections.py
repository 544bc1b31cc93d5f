"""What a site reads of its own study, beside the sections that every reader of results gets."""

import math
from collections.abc import Iterator

from sitefit.domain.method import METHODS
from sitefit.models.design import Design
from sitefit.protocol.plan import Develop, Plan
from sitefit.protocol.release import Developed, Release
from sitefit.protocol.rounding import midpoint
from sitefit.reporting.document import Block, Facts, Section, Table
from sitefit.results.cohorts import expected
from sitefit.results.schema import Flow, Performance, Results
from sitefit.wording import listed
from sitefit_agent.consent import holds
from sitefit_agent.store import kept, outbox
from sitefit_agent.store.site import Site
from sitefit_agent.store.tasks import LocalTask


def exact_sections(site: Site, study: str, results: Results) -> tuple[Section, ...]:
    task, _ = kept.analysed(site, study)
    assert task, "it has results"
    plan = task.pinned.plan
    if task.pinned.stage == "feasibility":
        facts = _feasibility(results.flow[0], _release(site, task), plan)
        return (Section.of("Feasibility", facts, key="feasibility"),)
    if task.pinned.stage == "develop" and plan.develop:
        release = _release(site, task)
        blocks = _development(release.developed if release else None, plan.develop)
        return (Section.of("The model developed here", *blocks, key="developed"),)
    found = (
        Section.of("Errors", _errors(results), key="errors"),
        Section.of("Recalibration", _recalibrations(results), key="recalibration"),
    )
    return tuple(filter(None, found))


def _label(row: Performance) -> dict[str, str]:
    return {"Model": row.model, "Method": METHODS[row.method].label}


def _errors(results: Results) -> Table:
    rows = (
        _label(each)
        | {
            "Threshold": "–" if each.threshold is None else f"{each.threshold:.4g}",
            "Found (true positives)": f"{counts.true_positives:,}",
            "Missed (false negatives)": f"{counts.false_negatives:,}",
            "False alarms (false positives)": f"{counts.false_positives:,}",
            "Rightly cleared (true negatives)": f"{counts.true_negatives:,}",
        }
        for each in results.results
        if (counts := each.confusion)
    )
    is_weighted = any("observed_risk" in each.metrics for each in results.results)
    note = "A method that adapts the model is judged on patients whom its fit did not see."
    note += " The counts are weighted, for sampling or loss to follow-up, and rounded." * is_weighted
    return Table.of("Right and wrong at the threshold", rows, note)


def _recalibrations(results: Results) -> Table:
    rows = (
        _label(each) | {"Intercept": _signed(fit[0]), "Slope": _signed(fit[1])}
        for each in results.results
        if (fit := each.recalibration)
    )
    return Table.of("The new log odds are the intercept plus the slope times the old", rows)


def _feasibility(flow: Flow, release: Release | None, plan: Plan) -> Facts:
    """The counts are exact, and the outlook is the one that the lead reads."""
    people = flow.patients or flow
    facts = {
        "Patients with the outcome": f"{midpoint(people.events):,.0f}",
        "Patients without it": f"{midpoint(people.non_events):,.0f}",
    }
    if release and (cohort := release.sections[0].cohort):
        facts["What to expect"] = expected(cohort, plan, sampled=release.sections[0].sampled)[1]
    return Facts.of(facts)


def _release(site: Site, task: LocalTask) -> Release | None:
    """The task's one release, whether it is held or has left. A developed model's weights are only there."""
    if digest := outbox.digest_under(site, task, ""):
        return Release.model_validate_json(outbox.bytes_of(site, digest))
    return next((each.release for each in holds.of_task(site, task)), None)


def _development(developed: Developed | None, settings: Develop) -> Iterator[Block]:
    if developed is None:
        yield "Its weights were not allowed to leave, so the site has not kept them."
        return
    layers, terms = developed.layers, ["Intercept", *Design(settings.features).labels]
    if developed.coefficients:
        kind, weights = "This site's own logistic fit, to be combined with the others", developed.coefficients
        per = "A number's coefficient is for one of its own units."
    else:
        kind, weights = "Logistic regression", (*layers[0].biases, *(row[0] for row in layers[0].weights))
        per = "A number's coefficient is for one standard deviation, at the site that uses the model."
    if is_network := len(layers) > 1:
        kind = f"A neural network with {len(layers[0].biases)} hidden units"
    parameters = sum(len(each.biases) * (1 + len(each.weights)) for each in layers) or len(weights)
    yield Facts.of(
        {
            "Kind": kind,
            "Inputs": ", ".join(feature.name for feature in settings.features),
            "Parameters": f"{parameters:,}",
            "Threshold": None if developed.threshold is None else f"{developed.threshold:g}",
            "Too wide to try here": listed([f"{width} units" for width in developed.skipped_widths]),
        }
    )
    if not is_network:
        rows = (
            {"Term": term, "Coefficient": _signed(weight)}
            | {"Odds ratio": f"{math.exp(min(weight, 700)):.3g}" if position else "–"}
            for position, (term, weight) in enumerate(zip(terms, weights, strict=True))
        )
        yield Table.of("Coefficients, on the scale of log odds", rows, per)
    yield "Its weights are rounded as in its release. The study's second stage measures how well it predicts."


def _signed(number: float) -> str:
    return f"{number:z.6g}".replace("-", "−")
