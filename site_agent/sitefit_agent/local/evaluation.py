"""`evaluate`: what a study does at a site, run locally and stopped before the gate."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.feature import match_key
from sitefit.domain.horizon import Horizon, TimeUnit
from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.models.model import Model
from sitefit.progress import stage
from sitefit.protocol.plan import MAX_MODELS, Analysis
from sitefit.results.schema import LearningPoint, Results
from sitefit.results.sentences import DECLINED
from sitefit.stats.inputs import Indices
from sitefit_agent.analysis.cohorts import Cohorts, at_one_horizon
from sitefit_agent.analysis.exact import exact_results
from sitefit_agent.analysis.examination import Examiner
from sitefit_agent.analysis.learning_curve import FEWEST_EVENTS, learning_curve
from sitefit_agent.data import snapshot as snapshots
from sitefit_agent.data.arrays import release_memory
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.learning.parallel import ALONE, Workers, one_core_each
from sitefit_agent.local_result import ExactSection, ExactVerdict, LocalResult
from sitefit_agent.scoring.saving import check_may_be_saved

if TYPE_CHECKING:
    from sitefit.reporting.document import Document

ModelOrPath: TypeAlias = Model | os.PathLike[str] | str


@dataclass(frozen=True)
class Assessment:
    """Exact `results`, and `notes` on what reading the data left out or changed.

    `scored_rows` are the positions in the data of the rows on which the first model was scored.
    """

    results: Results
    scored_rows: Indices = field(compare=False)
    _decisions: Mapping[str, ExactVerdict]
    _examiner: Examiner

    @property
    def notes(self) -> tuple[str, ...]:
        return self.results.notes

    def report(self) -> "Document":
        """For `sitefit.reporting.formats.write_document`."""
        from sitefit.models.description import describe
        from sitefit.reporting.evaluation import evaluation_report

        models = {name: describe(model) for name, model in self._examiner.models.items()}
        return evaluation_report(self.results, self._examiner.analysis, models, seed=self._examiner.seed)

    @stage("Adapting the model to all patients")
    def adapted(self, name: str | None = None) -> Model:
        """The verdict's method, refitted on the whole cohort. With several models, name one."""
        names = list(self._decisions)
        if name not in names and (name or len(names) > 1):
            raise BadInput(f"Name the model to adapt: one of {', '.join(names)}.")
        decision = self._decisions[name or names[0]]
        check_may_be_saved(decision.choice, self._examiner.analysis.methods)
        if model := decision.adapted:
            return model
        raise BadInput(
            "The chosen method could not be refitted on the whole cohort. Save a simpler one.",
            code=Code.FIT_FAILED,
        )


@one_core_each()
def evaluate(
    models: ModelOrPath | Sequence[ModelOrPath],
    data: snapshots.Data,
    *,
    outcome: str | None = None,
    patient_id: str | None = None,
    date: str | None = None,
    time: str | None = None,
    time_unit: TimeUnit | None = None,
    competing: Sequence[str] = (),
    weight: str | None = None,
    mapping: snapshots.Mapping = None,
    seed: int = 0,
    curves: bool = True,
    learning_curve: bool = False,
    workers: Workers = ALONE,
    **settings: Any,
) -> Assessment:
    """Evaluate one model or several on a file or a DataFrame.

    `outcome`, `patient_id`, `date`, `time` and `weight` name columns, and `competing` lists the outcome's
    values that are competing events. `settings` are those of a plan, such as `methods`, `horizon`,
    `protocol` and `subgroups`: see `sitefit.protocol.plan.Analysis`.
    """
    analysis = validated(Analysis, settings, source="evaluate").settled()
    named = _named([models] if isinstance(models, Model | os.PathLike | str) else models)
    named = at_one_horizon(named, Horizon(analysis.horizon) if analysis.horizon else None)
    target = _shared_outcome(named, column=outcome)
    snapshot = Snapshot.of(data, mapping=mapping, patient_id=patient_id, date=date)
    snapshot = snapshot.with_outcome_column(target, outcome).with_follow_up(
        target, time=time, competing=competing, weight=weight, unit=time_unit
    )
    cohorts = Cohorts.for_analysis(snapshot, named, target, analysis)
    source, simulated = snapshot.table.source, snapshot.dataset.simulated
    by_row = snapshot.dataset.episodes and not analysis.episodes
    del snapshot  # it can be as large as the cohorts, and the statistics need its room
    release_memory()
    examiner = Examiner(analysis=analysis, models=named, seed=seed, workers=workers)
    with stage("Evaluating", "methods"):
        sections = examiner.examine(cohorts)
    _require_an_answer(sections[0], source)
    # No ledger sees a local run, so the snapshot's digest is not worked out.
    local = LocalResult(snapshot="", sections=sections, simulated=simulated)
    with stage("Working out the metrics"):
        results = exact_results(local, analysis, curves=curves)
    notes = [*results.notes, *(each for model in named.values() for each in model.cautions)]
    if by_row:
        notes.append("Each row is judged on its own. To judge by episode, give --lead-time or --every.")
    results = replace(results, notes=tuple(notes))
    if learning_curve:
        with stage("Fitting the learning curve", "sizes"):
            results = replace(results, learning_curve=tuple(_learning_curves(examiner, cohorts)))
        if not results.learning_curve:
            note = f"No learning curve: it needs {FEWEST_EVENTS} events, and a method that can run."
            results = replace(results, notes=(*results.notes, note))
    decisions = {decision.model: decision for decision in sections[0].verdicts}
    scored = next(each.predictions.rows for each in sections[0].performances if each.predictions)
    rows = np.sort(sections[0].cohort.rows[scored]).astype(np.intp)
    return Assessment(results, rows, decisions, examiner)


def loaded(model: ModelOrPath) -> Model:
    return model if isinstance(model, Model) else Model.load(os.fspath(model))


def _named(models: Sequence[ModelOrPath]) -> dict[str, Model]:
    """Models that share a name are told apart by the start of their digests."""
    if not 1 <= len(models) <= MAX_MODELS:
        raise BadInput(f"There are {len(models)} models. Give from 1 to {MAX_MODELS}.")
    distinct = list(dict.fromkeys(map(loaded, models)))
    names = [model.name for model in distinct]
    return {
        model.name if names.count(model.name) == 1 else f"{model.name}-{model.digest[:8]}": model
        for model in distinct
    }


def _shared_outcome(models: Mapping[str, Model], *, column: str | None) -> str:
    outcomes = {match_key(model.outcome): model.outcome for model in models.values()}
    if len(outcomes) > 1 and not column:
        raise BadInput(
            f"The models predict different outcomes: {', '.join(outcomes.values())}. Evaluate them apart "
            "or, if these are one outcome, name its column with --outcome."
        )
    return next(iter(outcomes.values()))


def _require_an_answer(examination: ExactSection, source: str) -> None:
    """Part of an answer is given with reasons for the rest. None at all is an error."""
    events, others = examination.cohort.outcome.class_patients
    counted = (
        f"{source} has {events:,} patients with the outcome ({examination.outcome}) and {others:,} without"
    )
    if min(events, others) < 2:
        raise BadInput(
            f"{counted}: too few events to evaluate a model, which needs 2 of each, and 100 for a verdict. "
            "Check the outcome's column, or use more patients.",
            code=Code.TOO_FEW_EVENTS,
        )
    if all(declined := [evaluation.declined for evaluation in examination.performances]):
        reasons = "; ".join(DECLINED[reason] for reason in dict.fromkeys(filter(None, declined)))
        raise BadInput(
            f"{counted}, and no method could run: {reasons}. Add as_is to the methods, or use more patients."
        )


def _learning_curves(examiner: Examiner, cohorts: Cohorts) -> Iterator[LearningPoint]:
    for name, cohort in cohorts.own.items():
        yield from learning_curve(name, examiner.adaptation(examiner.models[name], cohort))
