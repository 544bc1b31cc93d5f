"""The `site_specific` baseline: a model like the ready-made one, trained from scratch on local rows."""

from collections.abc import Sequence

import numpy as np

from sitefit.models.arrays import Layer
from sitefit.models.design import Design
from sitefit.models.model import Model
from sitefit.models.preprocessing import Preprocessing
from sitefit_agent.data.arrays import Indices
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.development.grid_search import batch_size, finished
from sitefit_agent.learning.development.pipeline import FEWEST_FOR_TUNING
from sitefit_agent.learning.fitted import Decline
from sitefit_agent.learning.logistic import fit_logistic, with_intercept
from sitefit_agent.learning.network import Examples, Settings, TrainingJob, fresh_job
from sitefit_agent.learning.on_demand import derived, inputs_of
from sitefit_agent.learning.parallel import ALONE, Workers
from sitefit_agent.learning.preprocess import fresh_preprocessing
from sitefit_agent.learning.splits import derive, shares
from sitefit_agent.learning.train import train

LEARNING_RATES = (0.01, 0.003)
DROPOUT = 0.3
MOST_EPOCHS = 100
# Quicker than batches of 128, and no less accurate.
LARGEST_BATCH = 384
# A prior with a deviation of 1 on each standardised coefficient: slight, but no site's fit can then separate.
RIDGE = 1.0
STARTING_CELLS = 2_500_000


def fit_like(
    model: Model, cohort: Cohort, row_sets: Sequence[Indices], *, seed: int, workers: Workers = ALONE
) -> list[Model]:
    """For each set of rows, a model with the same terms and hidden layers. Each set needs enough events.

    Trees and graphs get a logistic model. Thresholds are left at 0.5, for the caller to set on other rows.
    """
    if not all(cohort.outcome_of(rows).has_each_class(FEWEST_FOR_TUNING) for rows in row_sets):
        raise Decline("too_few_events")
    terms = () if model.manifest.kind in ("trees", "onnx") else model.manifest.terms
    design = Design(model.features, terms)
    parts = [(rows, fresh_preprocessing(design, cohort.values, rows)) for rows in row_sets]
    if hidden := [len(bias) for _, bias in model.layers[:-1]]:
        jobs = [
            _jobs(hidden, design, cohort, rows, scaler, derive(seed, "baseline", index))
            for index, (rows, scaler) in enumerate(parts)
        ]
        fitted = _best_networks(jobs, workers)
    else:
        fitted = [_regression(design, cohort, rows, scaler) for rows, scaler in parts]
    return [
        Model.from_layers(
            model.features,
            layers,
            name=model.name,
            outcome=model.outcome,
            threshold=0.5,
            preprocessing=scaler,
            terms=terms,
            survival=model.manifest.survival and model.manifest.survival.without_baseline(),
            card=model.manifest.card.model_copy(update={"performance": "", "developed_at": ()}),
        )
        for (_, scaler), layers in zip(parts, fitted, strict=True)
    ]


def _regression(design: Design, cohort: Cohort, rows: Indices, preprocessing: Preprocessing) -> list[Layer]:
    inputs, outcome = inputs_of(design, cohort, rows, preprocessing), cohort.outcome_of(rows)
    columns = derived(lambda chosen: with_intercept(inputs[chosen]), inputs)
    ridge, start = RIDGE * (np.arange(columns.shape[1]) > 0), np.zeros(columns.shape[1])
    if cohort.is_large:
        # Each step reads every row again. Rows are in the order of a hash, so the first are a random sample.
        sample = slice(STARTING_CELLS // design.width)
        rough = fit_logistic(columns[sample], outcome.take(sample), ridge=ridge)
        start = rough.coefficients[0] if rough.usable[0] else start
    [coefficients] = fit_logistic(columns, outcome, ridge=ridge, start=start).coefficients
    return [(coefficients[1:, None], coefficients[:1])]


def _jobs(
    hidden: Sequence[int],
    design: Design,
    cohort: Cohort,
    rows: Indices,
    preprocessing: Preprocessing,
    seed: int,
) -> list[TrainingJob]:
    """A fifth of the patients stop the training, and choose its learning rate."""
    outcome = cohort.outcome_of(rows)
    stops = shares(cohort.patient_key[rows], outcome.event, (4, 1), seed=seed) == 1
    training, stopping = (
        Examples(inputs_of(design, cohort, rows[part], preprocessing), outcome.take(part))
        for part in (~stops, stops)
    )
    size = batch_size(len(training.outcome), LARGEST_BATCH)
    return [
        fresh_job(hidden, training, Settings(rate, MOST_EPOCHS, size, DROPOUT), seed=seed, stopping=stopping)
        for rate in LEARNING_RATES
    ]


def _best_networks(rivals: Sequence[Sequence[TrainingJob]], workers: Workers) -> list[list[Layer]]:
    trained = iter(train([job for jobs in rivals for job in jobs], workers=workers))
    winners = [min((next(trained) for _ in jobs), key=lambda network: network.loss) for jobs in rivals]
    return [finished(winner.layers, jobs[0].training) for winner, jobs in zip(winners, rivals, strict=True)]
