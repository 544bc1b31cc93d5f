"""How each method is fitted: one function for each, and none that sets a threshold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sitefit.domain.method import MethodKey
from sitefit.domain.outcome import Outcome
from sitefit.errors import BadInput
from sitefit.models.arrays import Layer
from sitefit.models.model import Model
from sitefit.models.preprocessing import Preprocessing
from sitefit.protocol.plan import Analysis
from sitefit.stats.calibration import slope_fit
from sitefit.stats.inputs import Floats, Indices
from sitefit.stats.logistic import expit
from sitefit.stats.recalibration import LEAST_SLOPE, Recalibration, intercept_for_mean, recalibrate
from sitefit_agent.data.cohort import Cohort
from sitefit_agent.learning.fitted import Decline
from sitefit_agent.learning.network import Examples, Settings, TrainingJob, logits
from sitefit_agent.learning.on_demand import inputs_of
from sitefit_agent.learning.parallel import ALONE, Workers
from sitefit_agent.learning.preprocess import fit_preprocessing
from sitefit_agent.learning.protocols import Split
from sitefit_agent.learning.splits import derive
from sitefit_agent.learning.train import train


@dataclass(frozen=True, eq=False)
class Fitting:
    """What every method is fitted from."""

    model: Model
    cohort: Cohort
    analysis: Analysis
    seed: int
    workers: Workers = ALONE


def _recalibrate(fitting: Fitting, rows: Indices, logit: Floats) -> Recalibration:
    outcome = fitting.cohort.outcome.take(rows)
    events, others = (outcome.take(members).mean(logit[members]) for members in outcome.classes)
    if events < others:  # the sign of the unshrunken slope
        raise Decline("reversed_ranking")
    if fitting.model.output == "score":
        # Points are no log odds, so there is no "no change" to shrink towards.
        line = slope_fit(outcome, logit)[1]
        if line is None or line.slope <= 0:
            raise Decline("fit_failed")
        return Recalibration(line.intercept - line.slope * line.centre, line.slope)
    return _shrunken_line(outcome, logit)


def _shrunken_line(outcome: Outcome, logit: Floats) -> Recalibration:
    try:
        return recalibrate(outcome, logit)
    except BadInput:
        raise Decline("fit_failed") from None


def _fine_tune(fitting: Fitting, splits: Sequence[Split], seed: int) -> list[Model]:
    model, cohort, tuning = fitting.model, fitting.cohort, fitting.analysis.fine_tune
    if tuning.frozen_layers >= len(model.layers):
        raise Decline("not_trainable")
    settings = Settings(
        tuning.learning_rate, tuning.epochs, tuning.batch_size, frozen_layers=tuning.frozen_layers
    )
    scalers = [fit_preprocessing(model, cohort.values, split.fitting, standardise=True) for split in splits]
    # At the paper's step Adam hardly moves an intercept. Its own protocol starts from the model all the same.
    is_papers = fitting.analysis.protocol == "holdout"
    starts = [
        model.restandardised(scaler) if is_papers else _recalibrated_layers(fitting, split, scaler)
        for split, scaler in zip(splits, scalers, strict=True)
    ]
    jobs = [
        TrainingJob(
            start,
            Examples(
                inputs_of(model.design, cohort, split.tuning, scaler), cohort.outcome.take(split.tuning)
            ),
            settings,
            derive(seed, index),
        )
        for index, (split, scaler, start) in enumerate(zip(splits, scalers, starts, strict=True))
    ]
    networks = train(jobs, workers=fitting.workers)
    if any(network.diverged for network in networks):
        raise Decline("fit_failed")
    return [
        model.adapted(
            preprocessing=scaler,
            threshold=model.threshold,
            method="fine_tune",
            layers=network.layers
            if is_papers
            else _calibrated_like(start, network.layers, fitting, split, scaler),
        )
        for split, scaler, start, network in zip(splits, scalers, starts, networks, strict=True)
    ]


def _recalibrated_layers(fitting: Fitting, split: Split, scaler: Preprocessing) -> list[Layer]:
    layers, cohort = fitting.model.restandardised(scaler), fitting.cohort
    logit = logits(layers, inputs_of(fitting.model.design, cohort, split.fitting, scaler))
    return _through(layers, _shrunken_line(cohort.outcome.take(split.fitting), logit))


def _calibrated_like(
    start: Sequence[Layer], tuned: Sequence[Layer], fitting: Fitting, split: Split, scaler: Preprocessing
) -> list[Layer]:
    """Undo what training did to calibration: overfitted risks are too extreme, and their level wanders.

    The reserved patients, who trained nothing, show the slope. They are few, so their luck is taken out, as
    far as the recalibrated `start` shares it. The mean risk is then set to the start's.
    """
    outcome = fitting.cohort.outcome.take(split.fitting)
    inputs = inputs_of(fitting.model.design, fitting.cohort, split.fitting, scaler)
    before, after = logits(start, inputs), logits(tuned, inputs)
    unseen, slope = np.isin(split.fitting, split.reserved), 1.0
    old, new = (slope_fit(outcome.take(unseen), each[unseen])[0].value for each in (before, after))
    if old is not None and new is not None:
        # A start that ranks backwards could not be recalibrated, so its slope is not luck.
        shared = np.cov(before, after)[0, 1] / np.var(after, ddof=1) if old > 0 else 0
        slope = max(new - shared * (old - 1), LEAST_SLOPE)
    intercept = intercept_for_mean(outcome, slope * after, outcome.mean(expit(before)))
    return _through(tuned, Recalibration(intercept, slope))


def _through(layers: Sequence[Layer], line: Recalibration) -> list[Layer]:
    weights, bias = layers[-1]
    return [*layers[:-1], (line.slope * weights, line.apply(bias))]


def _site_specific(fitting: Fitting, splits: Sequence[Split], seed: int) -> list[Model]:
    from sitefit_agent.learning.development.baseline import fit_like

    rows = [split.training for split in splits]
    return [
        each.adapted(preprocessing=each.published, threshold=each.threshold, method="site_specific")
        for each in fit_like(fitting.model, fitting.cohort, rows, seed=seed, workers=fitting.workers)
    ]


# A method that keeps the model's ranking fits a line, or none, to some rows and their logits.
LINE_FITS: dict[MethodKey, Callable[[Fitting, Indices, Floats], Recalibration | None]] = {
    "rethreshold": lambda *_: None,
    "recalibrate": _recalibrate,
}
# A method that trains fits a model to each split, in one batch, with its preprocessing frozen in.
MODEL_FITS: dict[MethodKey, Callable[[Fitting, Sequence[Split], int], list[Model]]] = {
    "fine_tune": _fine_tune,
    "site_specific": _site_specific,
}
