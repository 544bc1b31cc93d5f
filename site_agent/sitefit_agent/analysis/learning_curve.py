"""How much local data is enough: each method against the number of events that it is fitted on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean

import numpy as np

from sitefit.protocol.plan import Method
from sitefit.results.shapes import LearningPoint
from sitefit.stats.estimate import Estimate, undefined
from sitefit.stats.inputs import Indices
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.adapt import Adaptation
from sitefit_agent.learning.fitted import Decline, Fit, class_patients
from sitefit_agent.learning.measure import measure
from sitefit_agent.learning.parallel import Progress, no_progress
from sitefit_agent.learning.protocols import fit_and_score
from sitefit_agent.learning.splits import derive, shares
from sitefit_agent.local_result import Predictions

EVENTS = (15, 25, 50, 100, 200, 400, 800, 1600)
FEWEST_EVENTS = 24  # two thirds of them are more than the smallest size
DRAWS = 10
METRICS = ("auroc", "sensitivity", "specificity", "oe_ratio", "calibration_slope", "ici", "brier")


def learning_curve(
    name: str, adaptation: Adaptation, progress: Progress = no_progress
) -> Iterator[LearningPoint]:
    """A third of the patients are scored at every size. Each size is drawn ten times from the rest."""
    cohort, seed = adaptation.cohort, derive(adaptation.seed, "learning curve")
    held_out = shares(cohort.patient_key, cohort.outcome, (2, 1), seed=seed) == 1
    pool, scored = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    available = class_patients(cohort, pool)[0]
    sizes = [events for events in EVENTS if events < available]
    for done, events in enumerate(sizes):
        progress(done, len(sizes))
        draws = (_draw(cohort, pool, events / available, derive(seed, draw)) for draw in range(DRAWS))
        sized = replace(
            adaptation,
            analysis=adaptation.analysis.model_copy(update={"protocol": "cross_fit"}),
            own_splits=[fit_and_score(cohort, rows, scored, seed=seed) for rows in draws],
        )
        for method in adaptation.analysis.methods:
            with suppress(Decline):
                measured = [_measured(fit, method, sized, scored) for fit in sized.fits(method)]
                metrics = {key: _over_draws([each[key] for each in measured]) for key in METRICS}
                yield LearningPoint(model=name, method=method, events=events, metrics=metrics)


def _draw(cohort: Cohort, pool: Indices, share: float, seed: int) -> Indices:
    """With one seed, a smaller draw lies within a larger one, which keeps the curve smooth."""
    return pool[shares(cohort.patient_key[pool], cohort.outcome[pool], (share, 1 - share), seed=seed) == 0]


def _measured(fit: Fit, method: Method, adaptation: Adaptation, rows: Indices) -> dict[str, Estimate]:
    gives_risks = adaptation.model.output == "risk" or method not in ("as_is", "rethreshold")
    score, logit = fit.output.score, fit.output.logit if gives_risks else None
    predictions = Predictions(rows=rows, score=score, logit=logit, flagged=score >= fit.threshold)
    return measure(predictions, adaptation.cohort)


def _over_draws(estimates: Sequence[Estimate]) -> Estimate:
    values = [estimate.value for estimate in estimates if estimate.value is not None]
    if len(values) < len(estimates):
        return undefined("some draws give no estimate")
    return Estimate(fmean(values), min(values), max(values))
