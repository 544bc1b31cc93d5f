"""How much local data is enough: each method against the number of events that it is fitted on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

import numpy as np

from sitefit.domain.estimate import Estimate, undefined
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.metric import metric_keys
from sitefit.progress import counted
from sitefit.results.schema import LearningPoint
from sitefit.stats.inputs import Indices
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.adapt import Adaptation
from sitefit_agent.learning.fitted import Decline, Fit
from sitefit_agent.learning.measure import measure
from sitefit_agent.learning.protocols import Split, fit_and_score
from sitefit_agent.learning.splits import derive, shares
from sitefit_agent.local_result import Predictions

EVENTS = (15, 25, 50, 100, 200, 400, 800, 1600)
FEWEST_EVENTS = 24  # two thirds of them are more than the smallest size
DRAWS = 10
FITTING_SHARE = 2 / 3


def learning_curve(name: str, adaptation: Adaptation) -> Iterator[LearningPoint]:
    """Each of ten draws scores its own third of the patients, and is fitted on more and more of the rest."""
    cohort = adaptation.cohort
    seeds = [derive(adaptation.seed, "learning curve", draw) for draw in range(DRAWS)]
    available = cohort.outcome.class_patients[0] * FITTING_SHARE
    sizes = [events for events in EVENTS if events < available]
    for events in counted(sizes):
        splits = [_draw(cohort, FITTING_SHARE * events / available, seed) for seed in seeds]
        analysis = adaptation.analysis.model_copy(update={"protocol": "cross_fit"})
        sized = replace(adaptation, analysis=analysis, own_splits=splits)
        for method in adaptation.analysis.methods:
            with suppress(Decline):
                measured = [
                    _measured(fit, method, sized, split.scored)
                    for fit, split in zip(sized.fits(method), splits, strict=True)
                ]
                metrics = {key: _over_draws([each[key] for each in measured]) for key in metric_keys("core")}
                yield LearningPoint(model=name, method=method, events=events, metrics=metrics)


def _draw(cohort: Cohort, share: float, seed: int) -> Split:
    """With one seed, a smaller draw lies within a larger one and scores the same rows."""
    part = shares(
        cohort.patient_key, cohort.outcome.event, (1 - FITTING_SHARE, share, FITTING_SHARE - share), seed=seed
    )
    return fit_and_score(cohort, np.flatnonzero(part == 1), np.flatnonzero(part == 0), seed=seed)


def _measured(fit: Fit, method: MethodKey, adaptation: Adaptation, rows: Indices) -> dict[str, Estimate]:
    gives_risks = adaptation.model.output == "risk" or not METHODS[method].keeps_risks
    score, logit = fit.output.score, fit.output.logit if gives_risks else None
    predictions = Predictions(rows=rows, score=score, logit=logit, flagged=score >= fit.threshold)
    return measure(predictions, adaptation.cohort)


def _over_draws(estimates: Sequence[Estimate]) -> Estimate:
    values = [estimate.value for estimate in estimates if estimate.value is not None]
    if len(values) < len(estimates):
        return undefined("some draws give no estimate")
    return Estimate(fmean(values), min(values), max(values))
