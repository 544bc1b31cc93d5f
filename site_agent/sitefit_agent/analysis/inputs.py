"""A model's inputs over calendar time, read so that a faulty feed raises an alert and not an error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.errors import BadInput
from sitefit.models.model import Model
from sitefit.models.validation import Mix
from sitefit.results.input_drift import input_alerts
from sitefit.results.schema import Alert, Results
from sitefit_agent.analysis.periods import Period, during
from sitefit_agent.analysis.validation import Rows, validation_row
from sitefit_agent.data.arrays import Floats, Indices
from sitefit_agent.data.code.plausibility import among
from sitefit_agent.data.code.unclear import Coded
from sitefit_agent.data.snapshot import Snapshot

_FAULTY_FEED = (Code.UNIT_MISMATCH, Code.UNCLEAR_VALUES, Code.EMPTY_FEATURE)


@dataclass(frozen=True)
class Inputs:
    """Every row of a snapshot, with an outcome or without.

    `rows` keep impossible values, which are how a new unit shows. Their scores and `logits` take those as
    missing, and are NaN for a row that the model cannot score.
    """

    model: Model
    rows: Rows
    logits: Floats
    dates: NDArray[np.datetime64]
    notes: tuple[str, ...]

    @classmethod
    def read(cls, model: Model, snapshot: Snapshot) -> Self:
        snapshot, every = snapshot.with_codings(model.manifest.codings), np.arange(len(snapshot))
        notes: list[str] = []
        coded = [_coded(snapshot, feature, every, notes) for feature in model.features]
        values = np.column_stack([each.values.take(each.column.codes) for each in coded])
        unfilled = np.isnan(values) & np.isnan(model.published.fill)
        scored = model.manifest.routes_missing | ~unfilled.any(axis=1)
        scores, logits = np.full((2, len(values)), np.nan)
        scores[scored], logits[scored] = model.scores(values[scored]), model.logits(values[scored])
        if not scored.all():
            notes.append(
                f"{(~scored).sum():,} rows lack an input that the model cannot fill: they have no risk."
            )
        for column, each in zip(values.T, coded, strict=True):
            _restore_impossible(column, each, snapshot)
        weight = np.nan_to_num(snapshot.numbers(name)) if (name := snapshot.dataset.weight) else None
        rows = Rows(values, scores, _patients(snapshot), np.ones(len(values)) if weight is None else weight)
        return cls(model, rows, logits, snapshot.dates(), tuple(notes))

    def mix(self, period: Period, like: Mix | None = None) -> Mix:
        return self.rows.take(during(self.dates, period)).mix(self.model, like)

    def alerts(
        self, name: str, periods: Sequence[Period], baseline: Mix, *, against: str
    ) -> tuple[Alert, ...]:
        """A week shows a large change soon, and a whole period a small one."""
        spans = dict.fromkeys(span for period in periods for span in (*self._weeks(period), period))
        mixes = {span: self.mix(span, baseline) for span in spans}
        return input_alerts(name, self.model.features, baseline, mixes, against=against)

    def _weeks(self, period: Period) -> list[Period]:
        """Seven days at a time from the period's first. A shorter remainder has a stretch of its own."""
        first, end = (day.toordinal() for day in period)
        weeks = pairwise(map(date.fromordinal, (*range(first, end, 7), end)))
        return [week for week in weeks if during(self.dates, week).any()]


def _coded(snapshot: Snapshot, feature: Feature, rows: Indices, notes: list[str]) -> Coded:
    try:
        return snapshot.code(feature, rows, to_score=True)
    except BadInput as fault:
        saved = snapshot.codings.get(feature.name)
        if fault.code not in _FAULTY_FEED or not (saved and saved.column):
            raise
        notes.append(
            f"{feature.name} was read as the model's cohort was, though `predict` refuses it. {fault}"
        )
        return snapshot.code_under(feature, saved, rows)


def _restore_impossible(values: Floats, coded: Coded, snapshot: Snapshot) -> None:
    if not coded.tally.impossible or snapshot.drawn(coded.feature.name):
        return
    coding, numbers = coded.tally.coding, snapshot.coder(coded.feature).parsed.values
    measured = coded.impossible & np.isfinite(numbers) & ~among(numbers, coding.stand_ins)
    rows = measured.take(coded.column.codes)
    values[rows] = numbers.take(coded.column.codes[rows]) * coding.factor + coding.offset


def _patients(snapshot: Snapshot) -> Indices:
    """A row with no identifier is a patient of its own."""
    own = np.arange(len(snapshot))
    if not snapshot.dataset.patient_id:
        return own
    column = snapshot.patient_column()
    return np.where(column.blank.take(column.codes), own + len(column.entries), column.codes)


def against_validations(
    exact: Results, models: Mapping[str, Model], snapshot: Snapshot, period: Period
) -> Results:
    """A site's own results for a period, with each saved model's baseline and its alerts on inputs."""
    rows, alerts = [], []
    for name, model in models.items():
        if made := model.manifest.validation:
            rows.append(validation_row(name, made))
            found = Inputs.read(model, snapshot).alerts(name, [period], made.mix, against="at validation")
            alerts += [replace(each, sentence=f"{name}: {each.sentence}") for each in found]
    return replace(exact, validations=tuple(rows), alerts=tuple(alerts))
