"""Everything that a site should know about its data before a study runs, found in one pass."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, Literal, Self

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.episodes import Episodes
from sitefit.domain.feature import Feature
from sitefit.domain.horizon import Horizon
from sitefit.errors import BadInput, SitefitError
from sitefit_agent.data.arrays import Indices
from sitefit_agent.data.code.plausibility import ValueCounts
from sitefit_agent.data.code.unclear import Coded
from sitefit_agent.data.cohort import Cohort, missing_notes, tally_notes
from sitefit_agent.data.episodes import Timeline
from sitefit_agent.data.snapshot import Snapshot

# Below this many of either class, estimates of calibration are too loose to act on.
_ADVISABLE_EVENTS = 100
_MUCH = 0.2


@dataclass(frozen=True)
class DataFinding:
    """A problem, which stops a study, or a warning. The message holds the fix and may quote cells."""

    level: Literal["problem", "warning", "note"]
    message: str
    code: Code | None = None
    feature: str | None = None

    @classmethod
    def of(cls, fault: SitefitError) -> Self:
        return cls("problem", str(fault), fault.code, fault.feature)


@dataclass(frozen=True)
class ColumnSummary:
    """One feature as it was read, in the model's unit. For the site's own eyes."""

    header: ClassVar = ("Feature", "Column", "Missing", "Here", "The model expects")

    feature: str
    column: str
    missing: float
    values: str
    expected: str

    def row(self) -> tuple[str, ...]:
        return self.feature, self.column, f"{self.missing:.1%}", self.values, self.expected


@dataclass
class DataReport:
    findings: list[DataFinding] = field(default_factory=list)
    columns: list[ColumnSummary] = field(default_factory=list)

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        try:
            yield
        except BadInput as fault:
            self.findings.append(DataFinding.of(fault))


def examine(
    snapshot: Snapshot,
    features: Sequence[Feature],
    outcome: str,
    *,
    dated: bool = False,
    subgroups: Mapping[str, Sequence[str]] | None = None,
    floor: int = 20,
    horizon: Horizon | None = None,
    episodes: Episodes | None = None,
) -> DataReport:
    """Run every check that a study would, going on past each fault. `floor` is the site's release floor."""
    found = DataReport([DataFinding("note", note) for note in snapshot.table.notes])
    found.findings += [DataFinding("warning", words) for words in snapshot.warnings]
    rows = np.arange(len(snapshot))
    with found.noting_faults():
        rows = np.flatnonzero(~np.isnan(snapshot.outcomes(outcome)))
    timeline, source = None, snapshot
    read: Indices = rows
    if episodes:
        with found.noting_faults():
            timeline = Timeline.read(snapshot, outcome, episodes)
            source, read = timeline.moments(snapshot, features)
        if read is rows:  # there are no moments at which to check the features
            return found
    for feature in dict.fromkeys(features):
        with found.noting_faults():
            snapshot.refuse_outcome_as_feature(feature, outcome)
            coded = source.code(feature, read)
            found.columns.append(_summary(coded, read))
            found.findings += _cautions(coded, len(read))
        if (drawn := snapshot.drawn(feature.name)) and (words := drawn.departure(feature)):
            found.findings.append(DataFinding("warning", words, feature=feature.name))
    for name, levels in (subgroups or {}).items():
        with found.noting_faults():
            if (snapshot.groups(name, levels)[rows] == len(levels)).all():
                message = f"No row has a level of subgroup {name} ({', '.join(levels)}). Map its values."
                found.findings.append(DataFinding("warning", message, feature=name))
    if dated or snapshot.dataset.date:
        with found.noting_faults():
            if undated := np.isnat(snapshot.dates()[rows]).sum():
                found.findings.append(DataFinding("warning", f"{undated:,} rows have no date. Fill them in."))
    if snapshot.dataset.patient_id:
        with found.noting_faults():
            snapshot.patient_keys(rows)
    with found.noting_faults():
        if timeline:
            cohort, _ = timeline.cohort(timeline.having(timeline.values(snapshot, features)[2]), dated=dated)
        else:
            cohort = snapshot.cohort((), outcome, horizon=horizon)
        found.findings += _event_counts(snapshot, cohort, outcome, floor)
    found.findings = list(dict.fromkeys(found.findings))
    return found


def _event_counts(snapshot: Snapshot, cohort: Cohort, outcome: str, floor: int) -> list[DataFinding]:
    events, others = cohort.outcome.class_patients
    said = f"{len(cohort):,} rows of {cohort.patients:,} patients: "
    said += f"{events:,} with {outcome} and {others:,} without."
    if min(events, others) < floor:
        code = Code.TOO_FEW_PATIENTS if cohort.patients < floor else Code.TOO_FEW_EVENTS
        size = DataFinding(
            "problem", f"{said} No metric may leave with under {floor} of each. Widen the extract.", code
        )
    elif min(events, others) < _ADVISABLE_EVENTS:
        size = DataFinding(
            "warning", f"{said} Intervals will be wide with under {_ADVISABLE_EVENTS} of each."
        )
    else:
        size = DataFinding("note", said)
    return [size, *(DataFinding("note", note) for note in cohort.notes() if note not in snapshot.warnings)]


def _cautions(coded: Coded, rows: int) -> Iterator[DataFinding]:
    tally, name = coded.tally, coded.feature.name
    note, warning = partial(DataFinding, "note", feature=name), partial(DataFinding, "warning", feature=name)
    yield from map(warning if tally.imputed else note, tally_notes([tally]))
    if tally.imputed:
        return
    yield from map(note, missing_notes({name: tally.missing}, rows, ruled=None))
    if tally.missing > _MUCH * rows:
        yield warning(f"{name} is missing in {tally.missing / rows:.0%} of rows. Check the export.")
    if tally.beyond_range > _MUCH * (rows - tally.missing):
        yield warning(
            f"{name} is often beyond the range that the model was developed on. Check its column and unit."
        )
    if len(_sample(coded, None).values) == 1:
        yield warning(f"{name} has one value in every row. Check that it is the right column.")


def _sample(coded: Coded, rows: Indices | None) -> ValueCounts:
    codes = coded.column.codes if rows is None else coded.column.codes[rows]
    return ValueCounts.of(coded.values, np.bincount(codes, minlength=len(coded.values)))


def _summary(coded: Coded, rows: Indices) -> ColumnSummary:
    feature, sample = coded.feature, _sample(coded, rows)
    if feature.kind == "numeric":
        span = "{:g} to {:g}".format(*feature.range) if feature.range else ""
        expected = f"{span} {feature.unit or ''}".strip() or "a number"
        seen = sample.values
        values = f"{seen[0]:.4g} to {seen[-1]:.4g}, median {sample.median:.4g}" if sample.size else ""
    else:
        expected = ", ".join(feature.categories)
        shares = zip(sample.values.astype(int), sample.counts / max(sample.size, 1), strict=True)
        values = ", ".join(f"{feature.categories[level]} {share:.0%}" for level, share in shares)
    column = "(imputed)" if coded.tally.imputed else coded.column.name
    return ColumnSummary(feature.name, column, coded.tally.missing / len(rows), values, expected)
