"""Each model's cohort, and the one order of rows that they share in a result."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Self

import numpy as np

from sitefit.domain.feature import Feature, match_key
from sitefit.domain.horizon import Horizon
from sitefit.models.horizons import shared_horizon
from sitefit.models.model import Model
from sitefit.protocol.plan import Analysis, Grouping
from sitefit.stats.censoring import allowing_for_loss
from sitefit.stats.inputs import Floats, Indices
from sitefit_agent.analysis.periods import within
from sitefit_agent.data.cohort import Cohort, column_key
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.learning.preprocess import fit_preprocessing
from sitefit_agent.local_result import ExactPerformance


@dataclass(frozen=True, eq=False)
class Cohorts:
    """The cohorts of a plan's models.

    A model is adapted on its `own` cohort, whose order and splits owe nothing to the other models. The
    exception is holdout with no identifier: every model's columns draw one test set, so that models pair.
    `groups` has each shared row's subgroups, and `secondary` the cohorts of the secondary outcomes.
    """

    outcome: str
    own: dict[str, Cohort]
    groups: dict[str, Indices] = field(default_factory=dict)
    secondary: tuple["Cohorts", ...] = ()

    @classmethod
    def for_analysis(
        cls,
        snapshot: Snapshot,
        models: Mapping[str, Model],
        outcome: str,
        analysis: Analysis,
        period: tuple[date, date] | None = None,
    ) -> Self:
        """All that the analysis reads, so that a missing column is reported before anything is fitted."""
        primary = cls.of(snapshot, models, outcome, analysis, period)
        coded = snapshot.with_codings(*(model.manifest.codings for model in models.values()))
        groups = {name: primary._grouped(coded, name, each) for name, each in analysis.subgroups.items()}
        others = (cls.of(snapshot, models, each, analysis, period) for each in analysis.secondary_outcomes)
        return replace(primary, groups=groups, secondary=tuple(others))

    @classmethod
    def of(
        cls,
        snapshot: Snapshot,
        models: Mapping[str, Model],
        outcome: str,
        analysis: Analysis,
        period: tuple[date, date] | None = None,
    ) -> Self:
        """The models are already `at_one_horizon`."""
        horizon = next(iter(models.values())).horizon
        dated = analysis.protocol == "temporal" or period is not None
        if analysis.episodes:
            from sitefit_agent.analysis.episodes import by_episode

            return cls(outcome, by_episode(snapshot, models, outcome, analysis.episodes, dated=dated))

        def read(source: Snapshot, features: tuple[Feature, ...]) -> Cohort:
            cohort = source.cohort(features, outcome, dated=dated, horizon=horizon)
            return within(cohort, period, source) if period else cohort

        distinct = {_inputs_of(model): model for model in models.values()}
        sources = {key: snapshot.with_codings(model.manifest.codings) for key, model in distinct.items()}
        if analysis.protocol == "holdout" and snapshot.dataset.patient_id is None:
            columns = {column_key(each): each for model in distinct.values() for each in model.features}
            coded = snapshot.with_codings(*(model.manifest.codings for model in models.values()))
            joint = read(coded, tuple(columns.values()))
            cohorts = {key: sources[key].recode(joint, model.features) for key, model in distinct.items()}
        else:
            cohorts = {key: read(sources[key], model.features) for key, model in distinct.items()}
        own = {name: cohorts[_inputs_of(model)] for name, model in models.items()}
        return cls(outcome, own)._allowing_for_loss(models)

    def _allowing_for_loss(self, models: Mapping[str, Model]) -> Self:
        """With one set of weights for every model, which allows for any loss that depends on risk."""
        outcome = self.first.outcome
        if not (outcome.follow_up and outcome.follow_up.lost.any()):
            return self
        scores = (_scores(models[name], cohort) for name, cohort in self.shared.items())
        if (allowed := allowing_for_loss(outcome, scores)) is outcome:
            return self

        def reweighted(cohort: Cohort) -> Cohort:
            in_own_order = allowed.take(self._position[cohort.rows])
            return replace(cohort, outcome=replace(in_own_order, patient=cohort.outcome.patient))

        weighted = {cohort: reweighted(cohort) for cohort in set(self.own.values())}
        return replace(self, own={name: weighted[cohort] for name, cohort in self.own.items()})

    @property
    def first(self) -> Cohort:
        return next(iter(self.own.values()))

    @cached_property
    def shared(self) -> dict[str, Cohort]:
        """Every model's values, in the first model's order."""
        reordered = {self.first: self.first}
        for cohort in self.own.values():
            if cohort not in reordered:
                values = np.empty_like(cohort.values)
                values[self._position[cohort.rows]] = cohort.values
                reordered[cohort] = replace(
                    self.first, features=cohort.features, values=values, tallies=cohort.tallies
                )
        return {name: reordered[cohort] for name, cohort in self.own.items()}

    def aligned(self, evaluation: ExactPerformance, cohort: Cohort) -> ExactPerformance:
        """An evaluation on `cohort`, with its rows put in the shared order."""
        if not evaluation.predictions or cohort is self.first:
            return evaluation
        rows = self._position[cohort.rows[evaluation.predictions.rows]]
        predictions = replace(evaluation.predictions, rows=rows).take(np.argsort(rows))
        return replace(evaluation, predictions=predictions)

    def _grouped(self, snapshot: Snapshot, name: str, grouping: Grouping) -> Indices:
        """Each shared row's index into the grouping's labels."""
        if grouping.levels:
            return snapshot.groups(name, grouping.levels)[self.first.rows].astype(np.intp)
        # A model's own feature has been converted to its unit, which is then the unit of the cut-points.
        features = (feature for cohort in self.own.values() for feature in cohort.features)
        numeric = (
            each for each in features if each.kind == "numeric" and match_key(each.name) == match_key(name)
        )
        values = snapshot.values([next(numeric, snapshot.measurement(name))], self.first.rows)[0][:, 0]
        bands = np.searchsorted(grouping.cut_points, values, side="right")
        return np.where(np.isnan(values), len(grouping.labels) - 1, bands)

    @cached_property
    def _position(self) -> Indices:
        position = np.empty(self.first.rows.max(initial=-1) + 1, np.intp)
        position[self.first.rows] = np.arange(len(self.first))
        return position


def at_one_horizon(models: Mapping[str, Model], horizon: Horizon | None) -> dict[str, Model]:
    """Each model with only the horizon at which all are judged, if they are models of time to an event."""
    first = next(iter(models.values())).horizon
    length = horizon.in_unit(first.unit if first else None) if horizon else None
    horizon = shared_horizon({name: model.manifest.survival for name, model in models.items()}, length)
    return {
        name: model.at_horizon(horizon.in_unit(model.horizon.unit)) if horizon and model.horizon else model
        for name, model in models.items()
    }


def _scores(model: Model, cohort: Cohort) -> Floats:
    return model.scores(cohort.values, fit_preprocessing(model, cohort.values))


def _inputs_of(model: Model) -> Hashable:
    """The same for two models that read the same values from any table."""
    codings = model.manifest.codings
    return model.features, tuple((name, codings[name].canonical()) for name in sorted(codings))
