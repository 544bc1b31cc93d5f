"""What a saved model records of its validation, which is the baseline for monitoring it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np

from sitefit.domain.estimate import Estimate
from sitefit.domain.feature import Feature
from sitefit.domain.metric import metric_keys
from sitefit.models.model import Model
from sitefit.models.validation import Distribution, Measured, Mix, Validation
from sitefit.results.schema import Performance
from sitefit.results.sentences import SIMULATED_NOTE
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.data.cohort import Cohort

DECILES = np.arange(1, 10) / 10
# More rows than this add nothing to a baseline but the time to sort them.
MOST_ROWS = 100_000
_SCORE = Feature(name="score")


@dataclass(frozen=True)
class Rows:
    """Rows as a model met them: coded `values`, and a score, a patient and a weight for each."""

    values: Floats
    scores: Floats
    patient: Indices
    weight: Floats

    @classmethod
    def of(cls, model: Model, cohort: Cohort) -> Self:
        rows = slice(None, None, math.ceil(len(cohort) / MOST_ROWS))
        values, weight = cohort.values[rows], cohort.outcome.weighted(np.ones(len(cohort)))
        return cls(values, model.scores(values), cohort.patient[rows], weight[rows])

    def take(self, rows: Indices | Flags) -> "Rows":
        return Rows(self.values[rows], self.scores[rows], self.patient[rows], self.weight[rows])

    def mix(self, model: Model, like: Mix | None = None) -> Mix:
        """Numbers are cut at their deciles, or where `like` cut them."""
        patient = np.unique(self.patient, return_inverse=True)[1]

        def spread(feature: Feature, values: Floats, earlier: Distribution | None) -> Distribution:
            return _distribution(feature, values, patient, self.weight, earlier)

        scored = ~np.isnan(self.scores)
        return Mix(
            size=_size(patient, self.weight),
            inputs={
                feature.name: spread(feature, values, like.inputs[feature.name] if like else None)
                for feature, values in zip(model.features, self.values.T, strict=True)
            },
            scores=spread(_SCORE, self.scores, like.scores if like else None),
            flagged=_share(self.scores[scored] >= model.threshold, self.weight[scored]),
        )


def validated(
    model: Model, parent: Model, cohort: Cohort, metrics: Mapping[str, Estimate], protocol: str
) -> Model:
    """An adapted model under its own name and version, with the record of its validation."""
    today = date.today()
    record = Validation(
        version=f"{today:%Y.%m.%d}-{model.digest[:6]}",
        parent=parent.name,
        parent_digest=parent.digest,
        made_on=today,
        rows=len(cohort),
        events=cohort.outcome.event_rows,
        protocol=protocol,
        metrics={
            key: Measured(
                **{part: _finite(getattr(each, part)) for part in ("value", "low", "high", "se")},
                by_construction=each.by_construction,
            )
            for key in metric_keys("core")
            if (each := metrics.get(key)) and _finite(each.value) is not None
        },
        mix=Rows.of(model, cohort).mix(model),
        simulated=cohort.simulated,
    )
    return model.with_validation(record, name=f"{parent.name.removesuffix('-local')[:74]}-local")


def validation_row(name: str, made: Validation) -> Performance:
    """A saved model's validation, as the baseline of the periods in which it runs as it is."""
    row = Performance(model=name, method="as_is", n=made.rows, events=made.events, metrics=made.estimates)
    return replace(row, notes=(SIMULATED_NOTE,)) if made.simulated else row


def _finite(number: float | None) -> float | None:
    return None if number is None or not math.isfinite(number) else float(number)


def _distribution(
    feature: Feature, values: Floats, patient: Indices, weight: Floats, like: Distribution | None
) -> Distribution:
    missing = _share(absent := np.isnan(values), weight)
    values, patient, weight = values[~absent], patient[~absent], weight[~absent]
    if not (size := _size(patient, weight)):
        return Distribution(size=0, missing=missing)
    if feature.kind != "numeric":
        shares = tuple(_share(values == level, weight) for level in range(len(feature.categories)))
        return Distribution(size=size, missing=missing, shares=shares)
    if (weight == 1).all():
        ordered, reached = np.sort(values), np.cumsum(weight)
    else:
        ordered, reached = values[order := np.argsort(values)], np.cumsum(weight[order])
    deciles = ordered[np.searchsorted(reached, DECILES * reached[-1])]
    cuts = like.cuts if like else _cuts(ordered, deciles)
    shares = tuple((np.append(0, reached)[np.searchsorted(ordered, cuts)] / reached[-1]).tolist())
    return Distribution(size=size, missing=missing, median=deciles[4], cuts=cuts, shares=shares)


def _cuts(ordered: Floats, deciles: Floats) -> tuple[float, ...]:
    """Halfway to the next value, so that no last bit decides the side on which a common value falls.

    Where a tenth of the patients share the lowest or the highest value, there is a cut beyond it too.
    """
    margin = 1e-6 * (np.abs(ordered[[0, -1]]).max() or 1)
    following = np.append(ordered, ordered[-1] + 2 * margin)[np.searchsorted(ordered, deciles, side="right")]
    below = [ordered[0] - margin] if deciles[0] == ordered[0] else []
    return tuple(np.unique([*below, *((deciles + following) / 2)]).tolist())


def _share(among: Flags, weight: Floats) -> float:
    return min(float(weight[among].sum() / total), 1) if (total := weight.sum()) else 0.0


def _size(patient: Indices, weight: Floats) -> float:
    """Kish's effective size, as if each patient's visits were all alike."""
    sums = np.bincount(patient, weight)
    return float(sums.sum() ** 2 / np.square(sums).sum()) if sums.any() else 0.0
