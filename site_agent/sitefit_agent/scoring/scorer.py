"""Risks from a saved model. Nothing is fitted, so a row's risk is the same in any batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sitefit.domain.feature import Feature
from sitefit.models.model import Model
from sitefit_agent.data.arrays import Flags, Floats, strings, to_arrow, with_nulls
from sitefit_agent.data.code.identity import refuse_rounded
from sitefit_agent.data.cohort import Tally, missing_notes, tally_notes
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.scoring.patient_reader import Patient, PatientReader, snapshot_of

_BETWEEN_NAMES = "; "


@dataclass(frozen=True)
class Predicted:
    """One row of `table` for each of the input's, in its order. Text columns are dictionary-encoded."""

    table: pa.Table
    notes: tuple[str, ...]


class Prediction(NamedTuple):
    """One patient's coded `values` and result. `score` is a risk unless the model gives points or a test."""

    values: Floats
    score: float | None
    positive: bool | None
    imputed: list[str]
    missing: list[str]
    out_of_range: list[str]


class _Scored(NamedTuple):
    """A score for each row, NaN if it is `unscored`, and marks by row and feature."""

    score: Floats
    unscored: Flags
    positive: Flags
    imputed: Flags
    missing: Flags
    out_of_range: Flags


@dataclass(frozen=True)
class Scorer:
    """A model with its site's headings, codes and units. No call affects another, so threads may share one.

    `horizon` chooses among those of a model of time to an event. The digest given is still that of `model`.
    `mapping` is for patients who are given as cells; a snapshot has its own.
    """

    model: Model
    horizon: float | None = None
    mapping: Dataset | None = None

    @cached_property
    def at_horizon(self) -> Model:
        return self.model.at_horizon(self.horizon)

    def score(self, snapshot: Snapshot) -> Predicted:
        model = self.at_horizon
        snapshot = replace(snapshot, table=snapshot.table.with_empty_rows())
        snapshot = snapshot.with_codings(model.manifest.codings)
        values, tallies = snapshot.values(model.features)
        scored = self._scored(values)
        columns = self._columns(
            score=with_nulls(to_arrow(scored.score), scored.unscored),
            no_risk=pa.nulls(len(values), pa.float64()),
            positive=with_nulls(to_arrow(scored.positive.view(np.int8)), scored.unscored),
            marks=[_names(model.features, marked) for marked in scored[-3:]],
            text=lambda text: _repeated(text, len(values)),
        )
        notes = (*self.model.cautions, *snapshot.table.notes, *_notes(model, values, scored, tallies))
        columns = _identifiers(snapshot) | columns
        return Predicted(pa.Table.from_arrays(list(columns.values()), list(columns)), notes)

    def score_patients(self, patients: Sequence[Patient], mapping: Dataset | None = None) -> Predicted:
        """Each patient maps headings to cells. None, or a heading that only others have, is an empty cell."""
        return self.score(snapshot_of(patients, mapping or self.mapping, "The patients"))

    def score_one(self, patient: Patient) -> Prediction:
        """The result or refusal of `score_patients([patient])`, without the cost of a table and its notes."""
        values = np.array([self._reader(tuple(patient)).values(patient)])
        return self._prediction(values, self._scored(values), 0)

    def score_each(self, patients: Sequence[Patient], mapping: Dataset | None = None) -> list[Prediction]:
        """The results of `score_patients`, patient by patient."""
        snapshot = snapshot_of(patients, mapping or self.mapping, "The patients")
        values, _ = snapshot.with_codings(self.model.manifest.codings).values(self.model.features)
        scored = self._scored(values)
        return [self._prediction(values, scored, row) for row in range(len(values))]

    def _prediction(self, values: Floats, scored: _Scored, row: int) -> Prediction:
        marks = [list(compress(self._feature_names, marked[row].tolist())) for marked in scored[-3:]]
        if scored.unscored[row]:
            return Prediction(values[row], None, None, *marks)
        return Prediction(values[row], scored.score.item(row), scored.positive.item(row), *marks)

    def row(self, prediction: Prediction) -> dict[str, Any]:
        """As a row of the table has it."""
        marks = [_BETWEEN_NAMES.join(names) for names in prediction[-3:]]
        return self._columns(prediction.score, None, prediction.positive, marks, str)

    def _columns(
        self, score: Any, no_risk: Any, positive: Any, marks: Sequence[Any], text: Callable[[str], Any]
    ) -> dict[str, Any]:
        model = self.at_horizon
        return {
            **({"risk": score} if model.output == "risk" else {"risk": no_risk, "score": score}),
            **({"horizon": text(str(model.horizon))} if model.manifest.survival else {}),
            "positive": positive,
            **dict(zip(_Scored._fields[-3:], marks, strict=True)),
            "model_digest": text(self.model.digest),
        }

    def _scored(self, values: Floats) -> _Scored:
        model, absent = self.at_horizon, np.isnan(values)
        has_fill, ruled, low, high = self._limits
        missing = absent & ~has_fill
        # The input's own median would make one patient's risk depend on the others, so such a row gets none.
        if not model.manifest.routes_missing and np.count_nonzero(missing):
            unscored, score = np.asarray(missing.any(axis=1)), np.full(len(values), np.nan)
            score[~unscored] = model.scores(values[~unscored])
            absent[unscored] = False
        else:
            unscored, score = np.zeros(len(values), bool), model.scores(values)
        beyond = (values < low) | (values > high)
        imputed, missing = absent & has_fill & ~ruled, missing | (absent & ruled)
        return _Scored(score, unscored, score >= model.threshold, imputed, missing, beyond)

    @cached_property
    def _limits(self) -> tuple[Flags, Flags, Floats, Floats]:
        """For each feature, whether the model has a value for a gap, or a rule for one, and its range."""
        model = self.at_horizon
        low, high = np.array([feature.range or (-np.inf, np.inf) for feature in model.features]).T
        ruled = np.array([name in model.manifest.own_gap_rules for name in self._feature_names])
        return ~np.isnan(model.published.fill) & (not model.manifest.routes_missing), ruled, low, high

    @cached_property
    def _feature_names(self) -> list[str]:
        return [feature.name for feature in self.model.features]

    @cached_property
    def _reader(self) -> Callable[[tuple[str, ...]], PatientReader]:
        """One for each set of headings, since they decide which cell is which feature's."""
        model, mapping = self.at_horizon, self.mapping
        return lru_cache(maxsize=32)(lambda headings: PatientReader(model, mapping))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.horizon, self.mapping)


def _notes(model: Model, values: Floats, scored: _Scored, tallies: Sequence[Tally]) -> list[str]:
    used = (np.isnan(values) & ~scored.unscored[:, None]).sum(axis=0)
    gaps = {feature.name: int(count) for feature, count in zip(model.features, used, strict=True)}
    tallies = [replace(each, imputed=each.imputed and gaps[each.feature] > 0) for each in tallies]
    notes = [*tally_notes(tallies), *missing_notes(gaps, len(values), ruled=model.manifest.own_gap_rules)]
    if unscored := scored.unscored.sum():
        counts = zip(model.features, scored.missing[scored.unscored].sum(axis=0), strict=True)
        lacking = ", ".join(f"{feature.name} {count:,}" for feature, count in counts if count)
        notes.append(
            f"{unscored:,} of {len(values):,} rows have no risk: they lack an input ({lacking}) for "
            "which the model has no value of its own. To fill these with your site's medians, run `sitefit "
            "evaluate MODEL FILE --methods as_is --save ADAPTED_MODEL` on a file with outcomes, and predict "
            "with that. Or give each feature a value in the equation, as missing = ..."
        )
    return notes


def _repeated(text: str, rows: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(to_arrow(np.zeros(rows, np.int32)), strings([text]))


def _identifiers(snapshot: Snapshot) -> dict[str, pa.Array]:
    if snapshot.dataset.patient_id is None:
        return {}
    column = snapshot.patient_column()
    refuse_rounded(snapshot.table.source, column, np.arange(len(snapshot)))
    return {"patient_id": column.texts.take(to_arrow(column.codes)).dictionary_encode()}


def _names(features: Sequence[Feature], marked: Flags) -> pa.Array:
    """Each row's marked features, spelt out once for each distinct pattern."""
    rows, codes = np.flatnonzero(marked.any(axis=1)), np.zeros(len(marked), np.int32)
    packed = np.ascontiguousarray(np.packbits(marked[rows], axis=1))
    _, examples, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], True, True)
    codes[rows] = pattern + 1
    names = [feature.name for feature in features]
    texts = (_BETWEEN_NAMES.join(compress(names, marks)) for marks in marked[rows[examples]].tolist())
    return pa.DictionaryArray.from_arrays(to_arrow(codes), strings(["", *texts]))
