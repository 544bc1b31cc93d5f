"""The gate: the one function that decides what leaves a site.

It reads and writes nothing. It builds a new message from a closed schema, and never filters an old one.
It counts, rounds and decides. For a score or a quartile it asks learning/statistics.py.

    rule 1, approved work   additions.py, evaluations.py
    rule 2, the floor       sections.py, subgroups.py
    rule 3, counts          counts.py
    rule 4, scores          scores.py
    rule 5, curves          bands.py, cut_points.py
    rule 6, fitted values   sections.py, variables.py
    rule 7, no free text    status.py, and the schema itself
    rule 8, populations     populations.py, similar.py, combinations.py
    rule 9, weights         weights.py
    rule 10, weighted rows  weighted.py, visits.py
    rule 11, episodes       alerts.py

clash_log.py says what becomes of a clash under rules 5 and 8, and ledger.py what earlier releases left.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import get_args

from sitefit.domain.codes import Code
from sitefit.protocol.checking import check_release
from sitefit.protocol.figures import Totals
from sitefit.protocol.release import FORMAT, Period, Release
from sitefit.protocol.rounding import rounded_count
from sitefit.protocol.withheld import fills_in
from sitefit.version import __version__
from sitefit_agent.gate.additions import covered
from sitefit_agent.gate.answers import ApprovedTask, Blocked, Cleared, Hold
from sitefit_agent.gate.clash_log import ClashLog
from sitefit_agent.gate.clashes import Kind, Source
from sitefit_agent.gate.cut_points import SentCuts
from sitefit_agent.gate.evaluations import evaluation_entries, is_past_limit
from sitefit_agent.gate.ledger import Ledger, LedgerDraft
from sitefit_agent.gate.policy import Policy
from sitefit_agent.gate.populations import Populations
from sitefit_agent.gate.sections import SectionBuilder
from sitefit_agent.gate.variables import variables
from sitefit_agent.gate.visits import has_frequent_visitor
from sitefit_agent.gate.weighted import has_uneven_weights, is_enough
from sitefit_agent.gate.weights import is_too_large, weights
from sitefit_agent.local_result import LocalResult


def gate(
    task: ApprovedTask,
    local: LocalResult,
    policy: Policy,
    ledger: Ledger,
    kinds: Collection[Kind] = get_args(Kind),
) -> Cleared | Hold | Blocked:
    """`kinds` are the clashes that count. Only a test of the rules themselves leaves any out."""
    if code := _reason_to_refuse(task, local, policy):
        return Blocked(code)
    draft, clash_log = LedgerDraft(ledger), ClashLog(kinds)
    uses = ledger.uses(task.plan, task.site)
    populations = Populations(local, uses, draft, clash_log, policy.min_population_difference)
    sent = SentCuts(draft, clash_log)
    samples = [each.cohort.outcome for each in local.sections]

    def version() -> Hold:
        """The release with the parts that the clash log takes, and every reason to hold it."""
        release = covered(_build(task, local, policy, populations, sent), task.plan, task.additions)
        check_release(release, task.plan)
        evaluations = evaluation_entries(task, release, local.snapshot, ledger)
        too_many = task.standing and is_past_limit(
            evaluations, local.snapshot, ledger, policy.max_evaluations
        )
        reasons = {
            Code.HELD_SIMILAR_POPULATION: bool(clash_log.clashes),
            Code.HELD_MANY_EVALUATIONS: too_many,
            Code.HELD_UNEVEN_WEIGHTS: any(map(has_uneven_weights, samples)),
            Code.HELD_FREQUENT_VISITOR: any(
                has_frequent_visitor(exact, released, task.plan.plan)
                for exact, released in zip(local.sections, release.sections, strict=True)
            ),
            Code.HELD_WEIGHTS: release.developed is not None,
            Code.HELD_FOR_REVIEW: policy.review_every_release,
        }
        codes = tuple(code for code, applies in reasons.items() if applies)
        clashes = tuple(dict.fromkeys(clash_log.clashes))
        return Hold(release=release, entries=draft.entries | evaluations, codes=codes, clashes=clashes)

    first, fuller = version(), None
    if clash_log.left_out:
        clash_log.reopen()
        if fills_in((whole := version()).release, first.release):
            fuller = whole
    if first.codes:
        return replace(first, fuller=fuller)
    return Cleared(release=first.release, entries=first.entries, fuller=fuller)


def _reason_to_refuse(task: ApprovedTask, local: LocalResult, policy: Policy) -> Code | None:
    sample = local.sections[0].cohort.outcome
    if not sample.is_yes_or_no and "weighted_counts" not in task.additions:
        return Code.APPROVAL_TOO_OLD  # without their weights, the counts would mislead
    if sample.known_patients() < policy.floor:
        return Code.TOO_FEW_PATIENTS
    if local.developed and not is_enough(sample, policy.floor):
        return Code.TOO_FEW_EVENTS
    if local.developed and is_too_large(local.developed, policy):
        return Code.MODEL_TOO_LARGE
    return None


def _build(
    task: ApprovedTask, local: LocalResult, policy: Policy, populations: Populations, sent: SentCuts
) -> Release:
    main = local.sections[0]
    period = Period(start=local.period[0], end=local.period[1]) if local.period else None
    events, others = map(rounded_count, main.cohort.unscored)
    named = Source(study=task.plan.plan.name, revision=task.revision, period=period)
    return Release(
        format=FORMAT,
        version=__version__,
        task=task.id,
        plan_digest=task.plan.digest,
        period=period,
        stamps=policy.loosened if task.confirmed else (*policy.loosened, "unconfirmed"),
        simulated=local.simulated,
        # This count is of the whole snapshot, so it says nothing of a period, and creeps between periods.
        ineligible=None if local.ineligible is None or period else rounded_count(local.ineligible),
        no_outcome=rounded_count(main.cohort.no_outcome),
        unscored=Totals(events=events, non_events=others) if task.plan.plan.episodes else None,
        sections=tuple(
            SectionBuilder(examination, task, policy, named, populations, sent).build()
            for examination in local.sections
        ),
        variables=variables(main, task.plan, policy.floor),
        developed=weights(local.developed) if local.developed else None,
    )
