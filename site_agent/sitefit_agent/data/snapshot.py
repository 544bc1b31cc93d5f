"""A dataset's content at one time, and the arrays that are drawn from it."""

import difflib
import hashlib
import os
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature, match_key
from sitefit.domain.follow_up import COMPETING
from sitefit.domain.horizon import Horizon, TimeUnit
from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.models.coding import Coding
from sitefit_agent.data.arrays import Flags, Floats, Hashes, Indices, narrowed
from sitefit_agent.data.code.ages import ages
from sitefit_agent.data.code.codes import vocabulary
from sitefit_agent.data.code.coding import ColumnCoder
from sitefit_agent.data.code.dates import read_dates
from sitefit_agent.data.code.identity import canonical_order, numbered, patient_keys, starts
from sitefit_agent.data.code.inference import entry_labels, infer_feature
from sitefit_agent.data.code.labels import as_feature, as_numbers, as_written, labelled, named_in
from sitefit_agent.data.code.matrix import matrix, shared_matrix
from sitefit_agent.data.code.outcomes import code_outcome
from sitefit_agent.data.code.plausibility import SMALLEST_TELLING_SAMPLE
from sitefit_agent.data.code.saved_coding import NOT_RECORDED, check_saved_unit, code_as_saved, completed
from sitefit_agent.data.code.synonyms import synonyms_of
from sitefit_agent.data.code.unclear import Coded
from sitefit_agent.data.cohort import Cohort, Tally, hash_values
from sitefit_agent.data.dataset import SOURCE_FIELDS, Dataset
from sitefit_agent.data.hashing import hash_numbers, hash_texts, in_blocks, mix, named
from sitefit_agent.data.observation import Observations, check_followed
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.numbers import hash_entries
from sitefit_agent.data.read.source import read_table
from sitefit_agent.data.read.table import SourceTable
from sitefit_agent.data.read.threads import together
from sitefit_agent.data.read.units import unit_key

if TYPE_CHECKING:
    import pandas as pd

    from sitefit_agent.data.events.build import Built
    from sitefit_agent.data.events.drawn import Drawn
    from sitefit_agent.data.events.source import Source

Data: TypeAlias = "pd.DataFrame | os.PathLike[str] | str"
Mapping: TypeAlias = "Dataset | os.PathLike[str] | str | None"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A dataset read once and held in memory, so that no later change to its source can alter it.

    A feature that has one of the `codings` is read under it, and any other is settled from its column.
    If the dataset has `events`, the table holds the columns that were drawn from them too.
    """

    dataset: Dataset
    table: SourceTable
    codings: dict[str, Coding] = field(default_factory=dict)
    events: "Built | None" = None

    @classmethod
    def read(cls, dataset: Dataset) -> Self:
        return cls.built(dataset, None if dataset.rows_are_admissions else read_table(dataset), {})

    @classmethod
    def built(cls, dataset: Dataset, cohort: SourceTable | None, sources: "dict[str, Source]") -> Self:
        """A cohort's rows, or else admissions, with all that is drawn from events.

        `sources` stand in for the sections of their names, as one FHIR bundle may for a bulk export.
        """
        if cohort is not None and not dataset.events:
            return cls(dataset, cohort)
        from sitefit_agent.data.events.build import build

        def find(table: SourceTable, name: str, setting: str) -> Column:
            fix = f"Correct {setting} in {dataset.origin}."
            return cls(dataset, table).find(name, setting, fix, Code.DATA_UNREADABLE)

        built = build(dataset, cohort, find, sources)
        return cls(built.dataset, built.table, events=built)

    @classmethod
    def of(
        cls, data: Data, *, mapping: Mapping = None, patient_id: str | None = None, date: str | None = None
    ) -> Self:
        """A file or a DataFrame, as local commands give it. A .toml file stands for its dataset."""
        path = Path(data) if isinstance(data, str | os.PathLike) else None
        if path and path.suffix == ".toml":
            dataset = Dataset.load(path)
        else:
            dataset = (
                mapping
                if isinstance(mapping, Dataset)
                else Dataset.load(Path(mapping))
                if mapping
                else Dataset()
            )
            # The events may be in the mapping's database.
            replaced = SOURCE_FIELDS - {"url", "url_variable"} if dataset.events else SOURCE_FIELDS
            dataset = dataset.model_copy(update=dict.fromkeys(replaced) | {"file": path})
        chosen = {"patient_id": patient_id or dataset.patient_id, "date": date or dataset.date}
        dataset = dataset.model_copy(update=chosen)
        if isinstance(data, str | os.PathLike):
            return cls.read(dataset)
        return cls.built(dataset, read_table(dataset, data), {})

    @property
    def written(self) -> Dataset:
        """The dataset as the site describes it. `dataset` describes the table that was built from that."""
        return self.events.written if self.events else self.dataset

    @property
    def warnings(self) -> list[str]:
        return self.events.warnings if self.events else []

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.table.notes, *self.warnings)

    def drawn(self, name: str) -> "Drawn | None":
        return self.events.drawn.get(match_key(name)) if self.events else None

    def __len__(self) -> int:
        return len(self.table)

    def with_outcome_column(self, name: str, column: str | None) -> Self:
        return replace(self, dataset=self.dataset.with_outcome_column(name, column))

    def with_follow_up(
        self,
        outcome: str,
        *,
        time: str | None = None,
        competing: Sequence[str] = (),
        weight: str | None = None,
        unit: TimeUnit | None = None,
    ) -> Self:
        """The same cells, with what a command's options say of the outcome's time and the rows' weights."""
        dataset, mapping = self.dataset, self.dataset.outcome(outcome)
        if time and match_key(time) != match_key(mapping.time or ""):
            dataset = dataset.with_outcome(outcome, time=time, end_date=None, time_unit=None)
        if unit:
            dataset = dataset.with_outcome(outcome, time_unit=unit)
        if competing:
            values = mapping.values | dict.fromkeys(competing, "competing")
            dataset = dataset.with_outcome(outcome, values=values)
        return replace(self, dataset=dataset.model_copy(update={"weight": weight or dataset.weight}))

    def untimed(self, outcome: str) -> Self:
        """For work that has no horizon and estimates no risk: the event is one at any time."""
        return replace(self, dataset=self.dataset.with_outcome(outcome, time=None, end_date=None))

    def with_codings(self, *of_models: dict[str, Coding]) -> Self:
        """The same cells, to be read under the codings that models saved. Of two for a feature, the first."""
        if not (codings := dict(ChainMap(*of_models))):
            return self
        written = {match_key(name): name for name in self.dataset.columns}
        columns = self.dataset.columns | {
            written.get(match_key(name), name): completed(self.dataset.column(name), saved, name, self.table)
            for name, saved in codings.items()
        }
        orders = (self.dataset.date_order, *(saved.date_order for saved in codings.values()))
        completions = {"columns": columns, "date_order": next(filter(None, orders), None)}
        return replace(self, dataset=self.dataset.model_copy(update=completions), codings=codings)

    @cached_property
    def row_hashes(self) -> Hashes:
        """A hash of all of each row's cells, in the source's order."""
        return self._row_hashes(slice(None))

    @cached_property
    def digest(self) -> str:
        """Covers the cells and the mapping, but not the source's name or its order of rows and columns."""
        rows = np.sort(self.row_hashes).astype("<u8", copy=False)
        mapping = self.dataset.model_copy(update=dict.fromkeys(SOURCE_FIELDS) | {"events": {}})
        events = self.events.fingerprint if self.events else b""
        labels = sorted((c.name, *pair) for c in self.table.columns for pair in c.labels.items())
        return hashlib.sha256(
            mapping.canonical() + rows.tobytes() + "".join(map(repr, labels)).encode() + events
        ).hexdigest()

    def cohort(
        self,
        features: Sequence[Feature],
        outcome: str,
        *,
        dated: bool = False,
        horizon: Horizon | None = None,
    ) -> Cohort:
        """The rows that have an outcome, read at the `horizon` if it has a time. `dated` insists on dates.

        Their order follows the identifiers and these features' values, so neither a column that is not used
        nor the spelling of one that is can change it. To pair two models, use `recode`.
        """
        observed = Observations.read(self, outcome, horizon)
        rows: Indices = np.flatnonzero(observed.known)
        for feature in features:
            self.refuse_outcome_as_feature(feature, outcome)
        coded, dates, patients = together(
            lambda: self._code(features, rows),
            lambda: self.dates() if dated or self.dataset.date else None,
            lambda: None if self.dataset.patient_id is None else self.patient_keys(rows),
            rows=len(rows),
        )
        rows, keys = self._ordered(rows, coded, observed.events, dates, patients)
        del patients
        found = observed.outcome(rows).grouped(np.cumsum(starts(keys)) - 1)
        del observed
        check_followed(found, horizon, self.table.source)
        return Cohort(
            features=tuple(features),
            outcome=found,
            horizon=horizon,
            patient_key=keys,
            rows=rows,
            date=None if dates is None else dates[rows],
            identified=self.dataset.patient_id is not None,
            no_outcome=len(self) - len(rows),
            tallies=tuple(column.tally for column in coded),
            rows_read=len(rows),
            source_notes=self.notes,
            simulated=self.dataset.simulated,
            values=shared_matrix(coded, rows, self.table) if self.table.is_large else matrix(coded, rows),
        )

    def _ordered(
        self,
        rows: Indices,
        coded: Sequence[Coded],
        events: Flags,
        dates: NDArray[np.datetime64] | None,
        patients: Hashes | None,
    ) -> tuple[Indices, Hashes]:
        """`rows` in their canonical order, and the patient key of each."""

        def content(chosen: Indices | slice) -> Hashes:
            def add(hashes: Hashes, columns: Sequence[Coded]) -> None:
                for each in columns:
                    each.column.add_to(hashes, hash_values(each.feature, each.values), chosen)

            one = hash_numbers(np.array([0.0, 1.0])).take(events[chosen])
            other = np.zeros_like(one)
            together(partial(add, one, coded[::2]), partial(add, other, coded[1::2]), rows=len(rows))
            return np.add(one, other, out=one)

        def tie_breakers(positions: Indices) -> list[Hashes]:
            days = [] if dates is None else [dates[rows[positions]].view(np.uint64)]
            return [*days, content(rows[positions]), self._row_hashes(rows[positions])]

        keys = content(slice(None))[rows] if patients is None else patients
        order = canonical_order(keys, tie_breakers)
        return narrowed(rows[order]), numbered(keys[order]) if patients is None else keys[order]

    def recode(self, cohort: Cohort, features: Sequence[Feature]) -> Cohort:
        """The same rows, order and patients, with another model's features."""
        if tuple(features) == cohort.features and not self.codings:
            return cohort
        values, tallies = self.values(features, cohort.rows)
        return replace(cohort, features=tuple(features), values=values, tallies=tallies)

    def recounted(self, part: Cohort) -> Cohort:
        """Part of a cohort with tallies of its own rows, under the codings that the whole of it settled."""

        def tally(feature: Feature, whole: Tally) -> Tally:
            if whole.imputed:
                return replace(whole, missing=len(part))
            own = self.code_under(feature, whole.coding, part.rows).tally
            return replace(own, recoded=whole.recoded, as_saved=whole.as_saved)

        return replace(part, tallies=tuple(map(tally, part.features, part.tallies)), rows_read=len(part))

    def values(
        self, features: Sequence[Feature], rows: Indices | None = None
    ) -> tuple[Floats, tuple[Tally, ...]]:
        """Coded values of `rows`, or of every row in the source's order."""
        to_score = rows is None
        rows = np.arange(len(self)) if rows is None else rows
        coded = self._code(features, rows, to_score=to_score)
        return matrix(coded, rows), tuple(column.tally for column in coded)

    def outcomes(self, name: str) -> Floats:
        """1, 0 or NaN for every row: whether it had the event, at any time."""
        statuses = self.statuses(name)
        statuses[statuses == COMPETING] = 0
        return statuses

    def statuses(self, name: str) -> Floats:
        """1, 0, COMPETING or NaN for every row."""
        return code_outcome(self.table, self.dataset, self.outcome_column(name), name)

    def dates(self) -> NDArray[np.datetime64]:
        fix = f"Name the column of dates with --date, or with date {Suggestions(self.dataset).place}."
        column = self.find(self.dataset.date or "date", "the date", fix, Code.MISSING_DATE)
        return read_dates(self.table, column, self.dataset)[column.codes]

    def patient_column(self) -> Column:
        fix = f"Correct --patient-id, or patient_id {Suggestions(self.dataset).place}."
        return self.find(self.dataset.patient_id or "", "the patient identifier", fix, Code.DATA_UNREADABLE)

    def patient_keys(self, rows: Indices) -> Hashes:
        return patient_keys(self.table.source, self.patient_column(), rows, self.dataset)

    def numbers(self, name: str, *, within: tuple[float, float] = (-np.inf, np.inf)) -> Floats:
        """Computed figures, such as risks, for every row. Empty cells are NaN; any other doubt is refused."""
        return self.tallied_numbers(name, within=within)[0]

    def tallied_numbers(self, name: str, *, within: tuple[float, float]) -> tuple[Floats, Tally]:
        coded = self._named(name, as_numbers).figures(within)
        return coded.values.take(coded.column.codes), coded.tally.in_words(coded.feature.unit)

    def groups(self, name: str, levels: Sequence[str]) -> Indices:
        """The index of every row's level; `len(levels)` stands for other or missing."""
        feature = Feature.model_construct(name=name, kind="categorical", levels=tuple(levels))
        reading = self.reading(feature)
        return np.nan_to_num(reading.levels(), nan=len(levels)).astype(np.intp)[reading.column.codes]

    def labels(self, name: str) -> tuple[list[str], Indices]:
        """A column's labels in sorted order, and the index of every row's label; -1 stands for missing."""
        reading = self._named(name)
        labels = entry_labels(reading)
        index = {label: place for place, label in enumerate(sorted(set(filter(None, labels))))}
        return list(index), np.array([index.get(label or "", -1) for label in labels])[reading.column.codes]

    def infer_features(self, names: Sequence[str]) -> tuple[Feature, ...]:
        """A feature that is drawn from events is given its rule, so that the model says what it needs."""

        def inferred(name: str) -> Feature:
            if not (drawn := self.drawn(name)):
                return infer_feature(self._named(name))
            feature = _bare(name) if drawn.rule == "count" else infer_feature(self._named(name))
            return feature.model_copy(update=dict(drawn.standard_rule))

        return tuple(map(inferred, names))

    def measurement(self, name: str) -> Feature:
        """A number that is no model's input, such as a subgroup's. Its window is whichever the site gives."""
        return Feature(name=name, window=self.dataset.column(name).window)

    def column(self, name: str) -> Column:
        """A column that is asked for by name, as the mapping places it."""
        return self._feature_column(name, f'"{name}"', "Check its spelling.")

    def coder(self, feature: Feature, rows: Indices | None = None) -> ColumnCoder:
        """For the cells that a feature is settled from: its column's, or the values of its events."""
        if self.events and (drawn := self.drawn(feature.name)) and drawn.takes_values:
            self.events.refuse_faults(feature.name, has_model=True)
            return drawn.coder(self.dataset, feature, rows)
        return self.reading(feature, rows)

    def _for_rows(self, reading: ColumnCoder, coded: Coded, rows: Indices) -> Coded:
        drawn = self.drawn(reading.feature.name)
        return drawn.taken(reading, coded, rows) if drawn and drawn.takes_values else coded

    def reading(self, feature: Feature, rows: Indices | None = None) -> ColumnCoder:
        fix = "Name its column; `sitefit agent map` proposes a whole mapping."
        known = None
        if not self.dataset.column(feature.name).column and not self.table.matching(feature.name):
            known = synonyms_of(feature.name, feature.unit, self.table.names)
        if known == []:
            advice = Suggestions(self.dataset, "columns", feature.name)
            fix += advice.option("If the site does not record it", impute=True)
        column = self._feature_column(feature.name, f"feature {feature.name}", fix, known or ())
        if self.dataset.column(feature.name).age_at and unit_key(feature.unit or "years") != unit_key(
            "years"
        ):
            raise BadInput(
                f"age_at gives years, but feature {feature.name} is in {feature.unit}. Export the age in "
                "that unit, and name its column instead.",
                code=Code.UNIT_MISMATCH,
                feature=feature.name,
            )
        saved = self.codings.get(feature.name)
        if saved and not column.labels and match_key(saved.column) == match_key(column.name):
            column = labelled(column, saved.labels)
        column = as_feature(column, feature, named_in(self.dataset, self.dataset.column(feature.name)))
        every_row = rows is None or len(rows) == len(self)
        counts = (
            column.counts if every_row else np.bincount(column.codes[rows], minlength=len(column.entries))
        )
        return ColumnCoder(self.table, self.dataset, column, feature, counts)

    def _named(self, name: str, unlabel: Callable[..., Column] = as_written) -> ColumnCoder:
        """A column that is asked for by name. No model declares it, so it cannot be imputed."""
        column = unlabel(
            self.column(name), vocabulary(_bare(name)), named_in(self.dataset, self.dataset.column(name))
        )
        return ColumnCoder(self.table, self.dataset, column, _bare(name), column.counts)

    def _feature_column(self, name: str, role: str, fix: str, likely: Sequence[str] = ()) -> Column:
        declared, advice = self.dataset.column(name).column, Suggestions(self.dataset, "columns", name)

        def naming(heading: str) -> str:
            return advice.option(f"If it is {quoted(heading)}", column=heading)

        mapping = self.dataset.column(name)
        if mapping.constant is not None:
            return Column.constant(name, len(self), str(mapping.constant))
        column = self.find(
            declared or name, role, fix, Code.MISSING_FEATURE, name, bool(declared), naming, likely
        )
        if not mapping.age_at:
            return column
        fix = f"Correct age_at {advice.place}."
        moments = self.find(mapping.age_at, f"the date of {role}", fix, Code.MISSING_DATE, name)
        return ages(self.table, column, moments, self.dataset)

    def find(
        self,
        name: str,
        role: str,
        fix: str,
        code: Code,
        feature: str | None = None,
        declared: bool = True,
        naming: Callable[[str], str] = lambda heading: "",
        likely: Sequence[str] = (),
    ) -> Column:
        """The one column called `name`. A `declared` name that is spelt exactly settles a tie.

        `naming` gives the advice by which another heading would be chosen: one of the `likely`, or else
        of the nearest in spelling.
        """
        if self.events:
            self.events.refuse_faults(name, has_model=False)
        found = self.table.matching(name)
        if declared and len(exact := [column for column in found if column.name == name]) == 1:
            return exact[0]
        if len(found) == 1:
            return found[0]
        if found:
            names = " and ".join(f'"{column.name}"' for column in found)
            headings = [column.name for column in found]
            raise BadInput(
                f"{self.table.source}: columns {names} both match {role}. Remove or rename one."
                + "".join(naming(heading) for heading in headings if headings.count(heading) == 1),
                code=Code.AMBIGUOUS_COLUMN,
                feature=feature,
            )
        keys = {match_key(other): other for other in self.table.names}
        nearest = difflib.get_close_matches(match_key(name), keys, n=8, cutoff=0)
        shown = ", ".join(repr(keys[key][:40]) for key in nearest) + (" and others" if len(keys) > 8 else "")
        purpose = "" if role == f'"{name}"' else f" for {role}"
        raise BadInput(
            f'{self.table.source} has no column "{name}"{purpose}; it has {shown}. {fix}'
            + "".join(map(naming, likely or [keys[key] for key in nearest[:3]])),
            code=code,
            feature=feature,
        )

    def outcome_column(self, name: str) -> Column:
        declared, advice = self.dataset.outcome(name).column, Suggestions(self.dataset, "outcomes", name)

        def naming(heading: str) -> str:
            return advice.option(f"If it is {quoted(heading)}, and --outcome names no other", column=heading)

        fix = "Name its column with --outcome, or in the mapping."
        return self.find(
            declared or name, "the outcome", fix, Code.MISSING_OUTCOME, None, bool(declared), naming
        )

    def refuse_outcome_as_feature(self, feature: Feature, outcome: str) -> None:
        column = self.dataset.column(feature.name).column or feature.name
        mapping = self.dataset.outcome(outcome)
        if match_key(column) in map(match_key, filter(None, (mapping.column or outcome, mapping.time))):
            raise BadInput(
                f'{self.table.source}, column "{column}" is both the outcome and feature {feature.name}. '
                "Choose another column for one of them.",
                code=Code.AMBIGUOUS_COLUMN,
                feature=feature.name,
            )

    def _code(self, features: Sequence[Feature], rows: Indices, *, to_score: bool = False) -> list[Coded]:
        """Code every feature, and raise all of their faults as one."""
        coded, faults = [], []
        for feature in features:
            try:
                coded.append(self.code(feature, rows, to_score=to_score))
            except BadInput as fault:
                faults.append(fault)
        if faults:
            raise BadInput("\n".join(map(str, faults)), code=faults[0].code, feature=faults[0].feature)
        return coded

    def code(self, feature: Feature, rows: Indices, *, to_score: bool = False) -> Coded:
        mapping = self.dataset.column(feature.name)
        imputed = Tally(feature.name, NOT_RECORDED, missing=len(rows), imputed=True)
        if (
            mapping.impute
            and not mapping.column
            and mapping.constant is None
            and not self.table.matching(feature.name)
        ):
            return Coded(feature, Column.constant(feature.name, len(self)), np.array([np.nan]), imputed)
        if drawn := self.drawn(feature.name):
            drawn.check(feature)
        reading = self.coder(feature, rows)
        saved = self.codings.get(feature.name)
        if drawn and not drawn.takes_values:
            # A count is exact, however many zeros it has.
            coded = reading.apply(Coding(column=reading.column.name))
        else:
            coded = code_as_saved(reading, saved) if saved else reading.code()
        coded = replace(coded, tally=coded.tally.in_words(feature.unit))
        if coded.tally.as_saved:
            check_saved_unit(reading, coded, to_score=to_score)
        coded = self._for_rows(reading, coded, rows)
        # In a small batch to score, an empty column is only a few patients' missing values.
        if coded.tally.missing < len(rows) or (to_score and len(rows) < SMALLEST_TELLING_SAMPLE):
            return coded
        if mapping.impute:
            return replace(coded, tally=replace(imputed, coding=coded.tally.coding))
        raise BadInput(
            f"{reading.where} has no value in any row. "
            + ("Check its window and date." if drawn else "Supply it.")
            + Suggestions(self.dataset, "columns", feature.name).option(
                "If the site does not record it, and results may say that it was imputed", impute=True
            ),
            code=Code.EMPTY_FEATURE,
            feature=feature.name,
        )

    def code_under(self, feature: Feature, coding: Coding, rows: Indices) -> Coded:
        """With no check: whatever `coding` cannot read is missing."""
        reading = self.coder(feature, rows)
        return self._for_rows(reading, reading.apply(coding), rows)

    def _row_hashes(self, rows: Indices | slice) -> Hashes:
        sums = np.zeros(len(self.table.columns[0].codes[rows]), np.uint64)
        for column in self.table.columns:
            spelt = match_key(column.name) in self.dataset.columns_read_as_written
            entries = hash_texts(column.texts) if spelt else hash_entries(column)
            column.add_to(sums, in_blocks(partial(named, column.name), entries), rows)
        return in_blocks(mix, sums)


def _bare(name: str) -> Feature:
    return validated(Feature, {"name": name}, source=f'Column "{name[:100]}"')
