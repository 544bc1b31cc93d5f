"""The network pipeline of Yang et al.: a five-fold grid search over width, learning rate and dropout."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from sitefit.models.arrays import Floats, Layer
from sitefit.models.preprocessing import Preprocessing
from sitefit.results.development import GridPoint
from sitefit.stats.logistic import fit_intercept
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.development.matching import training_rows
from sitefit_agent.learning.development.pipeline import (
    INNER_FOLDS,
    Failure,
    Fitted,
    Pipeline,
    inner_folds,
    repeated_rows,
)
from sitefit_agent.learning.network import Examples, Settings, TrainingJob, fresh_job, logits
from sitefit_agent.learning.on_demand import Matrix, parts
from sitefit_agent.learning.parallel import Workers
from sitefit_agent.learning.preprocess import fresh_preprocessing
from sitefit_agent.learning.splits import derive, shares
from sitefit_agent.learning.train import train

# A small cohort gets small batches, or its epochs would be too short for early stopping to judge.
STEPS_PER_EPOCH = 20


class GridSearch(Pipeline):
    """The grid search as a pipeline. A quarter of the patients train nothing, and set the threshold."""

    def _fit(self, weights: Floats, seeds: Sequence[int], workers: Workers) -> list[Fitted | Failure]:
        return [self._fit_one(row, seed, workers) for row, seed in zip(weights, seeds, strict=True)]

    def _fit_one(self, weights: Floats, seed: int, workers: Workers) -> Fitted | Failure:
        fitting = fitting_weights(self.cohort, weights, seed=seed)
        training = training_rows(self.cohort, fitting, self.recipe, seed=seed)
        grid = self._search(training.weights, training.offset, seed, workers)
        best = min(grid, key=lambda point: np.inf if point.log_loss is None else point.log_loss)
        preprocessing = fresh_preprocessing(self.design, self.cohort.values[repeated_rows(fitting)])
        examples = self._examples(training.weights, training.offset, preprocessing)
        settings = Settings(
            best.learning_rate, max(best.epochs, 1), batch_size(len(examples.outcome)), best.dropout
        )
        [trained] = train([fresh_job([best.width], examples, settings, seed=derive(seed, "final"))])
        if best.log_loss is None or trained.diverged:
            return Failure.NO_CONVERGENCE
        layers = finished(trained.layers, examples)
        scores = logits(layers, self.design.inputs(self.cohort.values, preprocessing))
        return Fitted(
            layers=layers,
            preprocessing=preprocessing,
            logits=scores,
            cut=self.cut(scores, weights - fitting),
            cut_weights=weights - fitting,
            reduced=bool(_is_constant(examples.inputs).any()),
            grid=tuple(replace(point, chosen=point is best) for point in grid),
            matching=training.counts,
        )

    def _search(self, weights: Floats, offset: Floats, seed: int, workers: Workers) -> list[GridPoint]:
        recipe, size = self.recipe, batch_size(int(weights.sum()))
        fold = inner_folds(self.cohort, weights, seed=seed)
        divisions = [self._divide(weights, offset, fold == index) for index in range(INNER_FOLDS)]
        grid = list(product(recipe.widths, recipe.learning_rates, recipe.dropouts))
        jobs: list[TrainingJob] = [
            fresh_job(
                [width],
                training,
                Settings(rate, recipe.epochs, size, dropout),
                seed=derive(seed, "grid", index),
                stopping=held_out,
            )
            for width, rate, dropout in grid
            for index, (training, held_out) in enumerate(divisions)
        ]
        networks = iter(train(jobs, workers=workers))
        points = []
        for width, rate, dropout in grid:
            each = [next(networks) for _ in divisions]
            loss = float(np.mean([network.loss for network in each]))
            points.append(
                GridPoint(
                    width=width,
                    learning_rate=rate,
                    dropout=dropout,
                    log_loss=None if any(network.diverged for network in each) else loss,
                    epochs=int(np.median([network.epochs for network in each])),
                )
            )
        return points

    def _divide(
        self, weights: Floats, offset: Floats, held_out: NDArray[np.bool_]
    ) -> tuple[Examples, Examples]:
        preprocessing = fresh_preprocessing(
            self.design, self.cohort.values[repeated_rows(weights * ~held_out)]
        )
        return (
            self._examples(weights * ~held_out, offset, preprocessing),
            self._examples(weights * held_out, offset, preprocessing),
        )

    def _examples(self, weights: Floats, offset: Floats, preprocessing: Preprocessing) -> Examples:
        rows = repeated_rows(weights)
        inputs = self.design.inputs(self.cohort.values[rows], preprocessing)
        return Examples(inputs, self.cohort.outcome.take(rows), offset[rows])


def fitting_weights(cohort: Cohort, weights: Floats, *, seed: int) -> Floats:
    """`weights` without the patients who are kept for the threshold."""
    rows = np.flatnonzero(weights)
    part = shares(cohort.patient_key[rows], cohort.outcome.event[rows], (3, 1), seed=derive(seed, "cut"))
    fitting = weights.copy()
    fitting[rows[part == 1]] = 0
    return fitting


def _is_constant(inputs: Matrix) -> NDArray[np.bool_]:
    """For each column."""
    first = inputs[:1]
    return np.all([(part == first).all(axis=0) for _, part in parts(inputs)], axis=0)


def finished(layers: Sequence[Layer], examples: Examples) -> list[Layer]:
    """A trained network, less the two things that chance left in it.

    The weights of a column that never varied are still random, so its effect moves into the bias. And the
    last few batches leave the mean risk astray, so the output's bias is fitted exactly.
    """
    (weights, bias), *later = layers
    constant = _is_constant(examples.inputs)
    first = weights * ~constant[:, None], bias + examples.inputs[:1][0, constant] @ weights[constant]
    scores = logits([first, *later], examples.inputs) + examples.offset
    line = fit_intercept(examples.outcome, scores)
    return [first, *later[:-1], (later[-1][0], later[-1][1] + (line.intercept if line else 0))]


def batch_size(rows: int, largest: int = 128) -> int:
    return int(np.clip(rows // STEPS_PER_EPOCH // 16 * 16, 16, largest))
