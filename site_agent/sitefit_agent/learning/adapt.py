"""Fits each adaptation method to a cohort, and predicts its unseen rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.alerts import Alerts
from sitefit.domain.codes import Code
from sitefit.domain.method import METHODS, MethodKey
from sitefit.errors import SitefitError
from sitefit.models.model import Model
from sitefit.models.preprocessing import Preprocessing
from sitefit.protocol.plan import Analysis
from sitefit.stats.inputs import Floats, Indices
from sitefit_agent.data.arrays import narrowed, release_memory
from sitefit_agent.learning.fitted import Decline, Fit, Output, require_events, set_threshold
from sitefit_agent.learning.methods import LINE_FITS, MODEL_FITS, Fitting
from sitefit_agent.learning.preprocess import fit_preprocessing
from sitefit_agent.learning.protocols import Split, divide, fit_and_score
from sitefit_agent.learning.splits import derive
from sitefit_agent.local_result import ExactPerformance, Predictions


@dataclass(frozen=True, eq=False)
class Adaptation(Fitting):
    """One model's methods on one cohort. What they share is computed once. A method may raise `Decline`.

    `own_splits` replaces those of the analysis's protocol.
    """

    own_splits: Sequence[Split] = ()

    @property
    def cross_fitted(self) -> bool:
        return self.analysis.protocol == "cross_fit"

    @cached_property
    def aim(self) -> Analysis:
        """The analysis, with the model's own target if only the model states one."""
        target = self.model.manifest.card.target_sensitivity
        if not (target and self.analysis.keep_threshold):
            return self.analysis
        return self.analysis.model_copy(update={"target_sensitivity": target, "keep_threshold": False})

    def keeps_threshold(self, method: MethodKey) -> bool:
        """With no target, a threshold on the risk scale is a clinical choice, and outlasts new risks."""
        changes = METHODS[method].changes
        is_clinical = self.aim.keep_threshold and self.model.output == "risk"
        return changes == "nothing" or (is_clinical and changes != "threshold")

    @cached_property
    def splits(self) -> Sequence[Split]:
        return self.own_splits or divide(self.cohort, self.analysis.protocol, seed=self.seed)

    @cached_property
    def preprocessing(self) -> Preprocessing:
        """Fitted on the whole cohort."""
        if series := self.cohort.series:
            return series.preprocessing
        return fit_preprocessing(self.model, self.cohort.values)

    @cached_property
    def as_is(self) -> Predictions:
        """Uses no outcome, so under cross_fit it is scored on all rows at once."""
        if self.cross_fitted:
            rows, output = self._every_row, self._whole
        else:
            rows, output = self.splits[0].scored, self.fits("as_is")[0].output
        logit = output.logit if self.model.output == "risk" else None
        return Predictions(
            rows=rows,
            score=output.score,
            logit=logit,
            flagged=output.score >= self.model.threshold,
            alerts=self._alerts(rows, Fit(output, self.model.threshold)),
        )

    def run(self, method: MethodKey) -> ExactPerformance:
        """The method's predictions, unmeasured, with the threshold and recalibration that stand for it."""
        ran = partial(ExactPerformance, model=self.model.name, method=method)
        if not METHODS[method].adapts:
            return ran(predictions=self.as_is, threshold=self.model.threshold)
        fits = self.fits(method)
        if self.cohort.is_large:
            release_memory()
        flagged = self._joined([fit.output.score >= fit.threshold for fit in fits])
        logit = self._joined([fit.output.logit for fit in fits])
        parts = [self._alerts(split.scored, fit) for split, fit in zip(self.splits, fits, strict=True)]
        alerts = Alerts(*map(self._joined, zip(*parts, strict=True))) if self.cohort.series else None
        if METHODS[method].trains:
            sizes = (len(fit.output.score) for fit in fits)
            fold = self._joined([np.full(size, index, np.uint8) for index, size in enumerate(sizes)])
            predictions = Predictions(
                rows=self._every_row if self.cross_fitted else self.splits[0].scored,
                score=self._joined([fit.output.score for fit in fits]),
                logit=logit,
                flagged=flagged,
                fold=fold if self.cross_fitted else None,
                alerts=alerts,
            )
            return ran(predictions=predictions, threshold=float(np.median([fit.threshold for fit in fits])))
        predictions = replace(self.as_is, flagged=flagged, alerts=alerts)
        if not METHODS[method].keeps_risks:
            predictions = replace(predictions, logit=logit, recalibrated=True)
        shown = self.update_on_all(method) if self.cross_fitted else fits[0]
        return ran(predictions=predictions, threshold=shown.threshold, recalibration=shown.recalibration)

    def fits(self, method: MethodKey) -> list[Fit]:
        """One for each split."""
        if self.model.declines(method):
            raise Decline("not_trainable" if METHODS[method].trains else "not_a_score")
        if not all(len(split.scored) and len(split.fitting) for split in self.splits):
            raise Decline("too_few_events")
        if not METHODS[method].adapts:
            return [Fit(scored, self.model.threshold) for _, scored in self._outputs()]
        for split in self.splits:
            require_events(self.cohort, split.fitting)
        if METHODS[method].trains:
            models = self._retrained(method, self.splits)
            return list(map(partial(self._trained_fit, method), models, self.splits, self._own_scalers))
        return [
            self._update(method, split.fitting, split.thresholding, *outputs)
            for split, outputs in zip(self.splits, self._outputs(), strict=True)
        ]

    def refitted(self, method: MethodKey) -> Model:
        """The method fitted on the whole cohort, with its preprocessing and threshold frozen in."""
        if METHODS[method].trains:
            split = fit_and_score(self.cohort, self._every_row, self._every_row[:0], seed=self.seed)
            [model] = self._retrained(method, [split])
            return model.revised(threshold=self._reserved_threshold(method, model, split))
        if not METHODS[method].adapts:
            threshold = self.model.threshold
            return self.model.adapted(preprocessing=self.preprocessing, threshold=threshold, method=method)
        fit = self.update_on_all(method)
        model = self.model.adapted(
            preprocessing=self.preprocessing,
            threshold=fit.threshold,
            method=method,
            recalibration=fit.recalibration,
        )
        if fit.recalibration and self.model.manifest.recalibration:
            # Two recalibrations are stored as one. That moves the last bit of the threshold's own score.
            score = model.scores(self.cohort.values)
            return model.revised(threshold=self._threshold(method, self._every_row, score))
        return model

    def update_on_all(self, method: MethodKey) -> Fit:
        """A method that keeps the ranking, fitted and scored on the whole cohort."""
        return self._update(method, self._every_row, self._every_row, self._whole, self._whole)

    def inputs(self, rows: Indices) -> Floats:
        """The design behind the `as_is` predictions of these rows."""
        values, preprocessing = self.cohort.values, self.preprocessing
        if not (self.cross_fitted or self.cohort.series):
            preprocessing = self._own_scalers[0] or fit_preprocessing(
                self.model, values, self.splits[0].fitting
            )
        return self.model.inputs(values[rows], preprocessing)

    @cached_property
    def _every_row(self) -> Indices:
        return narrowed(np.arange(len(self.cohort)))

    @cached_property
    def _whole(self) -> Output:
        return Output.of(self.model, self.cohort.values, self.preprocessing)

    @cached_property
    def _own_scalers(self) -> list[Preprocessing | None]:
        """Under holdout and local scaling, test rows are imputed and scaled on themselves (Yang et al.)."""
        is_papers = self.analysis.protocol == "holdout" and self.model.manifest.scaling == "local"
        if not is_papers or self.cohort.series:
            return [None] * len(self.splits)
        return [fit_preprocessing(self.model, self.cohort.values, split.scored) for split in self.splits]

    def _outputs(self) -> Iterable[tuple[Output, Output]]:
        """For each split, the unchanged model's output for every row, and for the scored rows."""
        return self._fresh_outputs() if self.cohort.is_large else self._kept_outputs

    @cached_property
    def _kept_outputs(self) -> list[tuple[Output, Output]]:
        return list(self._fresh_outputs())

    def _fresh_outputs(self) -> Iterator[tuple[Output, Output]]:
        for split, scaler in zip(self.splits, self._own_scalers, strict=True):
            every = self._preprocessed_on(split.fitting)
            scored = Output.of_rows(self.model, self.cohort.values, split.scored, scaler) if scaler else None
            yield every, scored or every.take(split.scored)

    def _preprocessed_on(self, fitting: Indices) -> Output:
        if self.cohort.series:
            return self._whole
        values = self.cohort.values
        if self.model.manifest.scaling == "local":
            return Output.of(self.model, values, fit_preprocessing(self.model, values, fitting))
        # Under published scaling, only a row with a missing value depends on the fitting rows.
        if not len(rows := self._incomplete):
            return self._whole
        refilled = Output.of_rows(self.model, values, rows, fit_preprocessing(self.model, values, fitting))
        output = Output(self._whole.score.copy(), self._whole.logit.copy())
        output.score[rows], output.logit[rows] = refilled.score, refilled.logit
        return output

    @cached_property
    def _incomplete(self) -> Indices:
        return np.flatnonzero(reduce(np.logical_or, map(np.isnan, self.cohort.values.T), np.False_))

    def _update(
        self, method: MethodKey, fitting: Indices, thresholding: Indices, every: Output, scored: Output
    ) -> Fit:
        line = LINE_FITS[method](self, fitting, every.logit[fitting])
        if line is None:
            score = every.score[thresholding]
            return Fit(
                scored, self._threshold(method, thresholding, score, points=self.model.output == "score")
            )
        score = every.take(thresholding).recalibrated(line).score
        return Fit(scored.recalibrated(line), self._threshold(method, thresholding, score), line)

    def _retrained(self, method: MethodKey, splits: Sequence[Split]) -> list[Model]:
        try:
            return MODEL_FITS[method](self, splits, derive(self.seed, method))
        except SitefitError as error:
            if error.code == Code.NEEDS_TORCH:
                raise Decline("needs_torch") from None
            raise

    def _trained_fit(
        self, method: MethodKey, model: Model, split: Split, scaler: Preprocessing | None
    ) -> Fit:
        output = self._output(model, split.scored, scaler)
        return Fit(output, self._reserved_threshold(method, model, split), trained=model)

    def _reserved_threshold(self, method: MethodKey, model: Model, split: Split) -> float:
        return self._threshold(method, split.reserved, self._output(model, split.reserved).score)

    def _output(self, trained: Model, rows: Indices, scaler: Preprocessing | None = None) -> Output:
        """With new weights, an episode's highest score may come at another moment."""
        if not self.cohort.series:
            return Output.of_rows(trained, self.cohort.values, rows, scaler)
        series = self.cohort.series.take(rows)
        return Output.of(trained, series.peaks(trained.scores(series.values)), scaler)

    def _alerts(self, rows: Indices, fit: Fit) -> Alerts | None:
        """What the fit would have raised in these episodes, had it scored every moment."""
        if not self.cohort.series:
            return None
        series = self.cohort.series.take(rows)
        output = Output.of(
            fit.trained or self.model, series.values, None if fit.trained else self.preprocessing
        )
        if fit.recalibration:
            output = output.recalibrated(fit.recalibration)
        return series.alerts(output.score >= fit.threshold)

    def _threshold(self, method: MethodKey, rows: Indices, score: Floats, *, points: bool = False) -> float:
        if self.keeps_threshold(method):
            return self.model.threshold
        threshold = set_threshold(self.aim, self.cohort, rows, score)
        if threshold > 1 and not points:  # only flagging no one would reach the specificity
            raise Decline("target_out_of_reach")
        return threshold

    def _joined(self, parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """The folds' values in the cohort's order; or a single split's, as they are."""
        if not self.cross_fitted:
            return parts[0]
        joined = np.empty(len(self.cohort), parts[0].dtype)
        for split, part in zip(self.splits, parts, strict=True):
            joined[split.scored] = part
        return joined
