"""Patients' coded values and outcomes, as arrays."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.feature import Feature, match_key
from sitefit.domain.horizon import Horizon
from sitefit.domain.outcome import Outcome
from sitefit.models.coding import Coding
from sitefit_agent.data.arrays import LARGE_BYTES, Flags, Floats, Hashes, Indices, strings
from sitefit_agent.data.hashing import hash_numbers, hash_texts, in_blocks, named
from sitefit_agent.data.read.cells import SEX, word
from sitefit_agent.data.series import Series


@dataclass(frozen=True)
class Tally:
    """What reading did to one feature, in rows.

    `missing` includes the `unreadable` and `impossible` cells that were made so. Cells that were `bounded`
    or lie `beyond_range` are kept. An `imputed` feature has no value at all, by the site's say-so.
    The column was read under `coding`, which `recoded` puts in words. `as_saved` says that a model held it.
    """

    feature: str
    coding: Coding = field(compare=False)
    missing: int = 0
    unreadable: int = 0
    impossible: int = 0
    bounded: int = 0
    beyond_range: int = 0
    imputed: bool = False
    recoded: str = field(default="", compare=False)
    as_saved: bool = field(default=False, compare=False)

    def in_words(self, model_unit: str | None) -> Self:
        """A saved unit is named even if it needs no conversion, since the file did not vouch for it."""
        assumed = (self.coding.unit or "") if self.as_saved else ""
        return replace(self, recoded=self.coding.summary(model_unit) or assumed)


def missing_notes(counts: Mapping[str, int], rows: int, *, ruled: Set[str] | None) -> list[str]:
    """`ruled` names the features for whose gaps the model has its own rule, and is None if no model ran."""
    gaps: dict[str, list[str]] = {}
    for feature, count in counts.items():
        if ruled is None:
            fate = ""
        else:
            fate = " The model has its own rule for them." if feature in ruled else " They were imputed."
        if count:
            gaps.setdefault(fate, []).append(f"{feature} {count:,}")
    return [f"Missing values, of {rows:,} rows: {', '.join(each)}.{fate}" for fate, each in gaps.items()]


def tally_notes(tallies: Sequence[Tally]) -> list[str]:
    """One line for each thing that reading did, however many features it did it to."""
    counted = {
        "Unreadable values, made missing": [each.unreadable for each in tallies],
        "Impossible values, made missing": [each.impossible for each in tallies],
        "Values such as <5, read at their bound": [each.bounded for each in tallies],
        "Values beyond the model's range, kept": [each.beyond_range for each in tallies],
    }
    named = {"Wholly missing, and imputed as the mapping allows": [t.feature for t in tallies if t.imputed]}
    for what, as_saved in (("Recoded or converted", False), ("Read as the model's own cohort was", True)):
        named[what] = [f"{t.feature} ({t.recoded})" for t in tallies if t.recoded and t.as_saved == as_saved]
    for what, counts in counted.items():
        named[what] = [f"{t.feature} {count:,}" for t, count in zip(tallies, counts, strict=True) if count]
    return [f"{what}: {', '.join(features)}." for what, features in named.items() if features]


@dataclass(frozen=True, eq=False)
class Cohort:
    """The rows that have an outcome, in an order that owes nothing to the file's.

    `rows` are their positions in the source. `patient_key` is a hash of the identifier if the cohort is
    `identified`, and otherwise of the row's coded values and outcome.
    If the rows are episodes, `values` are those at each one's highest score, and `series` has the rest.
    The fields from `no_outcome` on describe the cohort as it was read, and `take` leaves them as they are.
    """

    features: tuple[Feature, ...]
    values: Floats
    outcome: Outcome
    patient_key: Hashes
    rows: Indices
    date: NDArray[np.datetime64] | None = None
    identified: bool = False
    horizon: Horizon | None = None
    series: Series | None = None
    no_outcome: int = 0
    unscored: tuple[int, int] = (0, 0)  # episodes with no score in time: with the outcome, and without
    tallies: tuple[Tally, ...] = ()
    rows_read: int = 0
    source_notes: tuple[str, ...] = ()
    simulated: bool = False

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def is_large(self) -> bool:
        return self.values.nbytes > LARGE_BYTES

    @property
    def patient(self) -> Indices:
        """Each row's patient, numbered from 0."""
        return np.arange(len(self)) if self.outcome.patient is None else self.outcome.patient

    @property
    def patients(self) -> int:
        return self.outcome.patients()

    @property
    def imputed_features(self) -> tuple[str, ...]:
        return tuple(tally.feature for tally in self.tallies if tally.imputed)

    @property
    def codings(self) -> dict[str, Coding]:
        """How each feature was read, for a model to save."""
        return {tally.feature: tally.coding for tally in self.tallies}

    def take(self, rows: Indices | Flags) -> Self:
        """These rows, as a population of their own."""
        return replace(
            self,
            values=self.values[rows],
            outcome=self.outcome_of(rows),
            patient_key=self.patient_key[rows],
            rows=self.rows[rows],
            series=self.series and self.series.take(rows),
            date=None if self.date is None else self.date[rows],
        )

    def outcome_of(self, rows: Indices | Flags) -> Outcome:
        """The outcome of these rows, as a population of their own."""
        patient = np.unique(self.patient[rows], return_inverse=True)[1]
        return self.outcome.take(rows).reweighed().grouped(patient)

    def notes(self, *, ruled: Set[str] = frozenset()) -> list[str]:
        """All that reading imputed, dropped or retyped, in words for the site's own eyes."""
        left_out = [f"Left out {self.no_outcome:,} rows with no outcome."] if self.no_outcome else []
        missing = missing_notes({t.feature: t.missing for t in self.tallies}, self.rows_read, ruled=ruled)
        if follow_up := self.outcome.follow_up:
            left_out.append(
                f"Of {len(self):,} rows, at the horizon of {self.horizon}: {follow_up.event.sum():,} had the "
                f"event, {follow_up.competing.sum():,} a competing event, and {follow_up.lost.sum():,} were "
                "lost to follow-up."
            )
        return [*self.source_notes, *left_out, *tally_notes(self.tallies), *missing]


def column_key(feature: Feature) -> str:
    return match_key(feature.name) + (f" ({feature.unit})" if feature.unit else "")


def hash_values(feature: Feature, values: Floats) -> Hashes:
    """Levels are hashed by name, and numbers in single precision, which absorbs a conversion's error."""
    if not feature.levels:
        key = match_key(feature.name)
        with np.errstate(over="ignore"):
            return in_blocks(lambda x: named(key, hash_numbers(x.astype(np.float32).astype(float))), values)
    labels = [SEX.get(word(level), word(level)) for level in feature.levels]
    hashes = named(match_key(feature.name), hash_texts(strings([*labels, ""])))
    return hashes[np.nan_to_num(values, nan=-1).astype(np.intp)]
