"""From released counts and scores to estimates. A hidden cell gives a range, never a number."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

from sitefit.domain.estimate import Estimate, undefined
from sitefit.domain.metric import METRICS, metric_keys
from sitefit.protocol.figures import Cells, Count, FineScore, OutcomeCell, Totals
from sitefit.protocol.release import FIRST_SCORES, Measures, Population, ReleasedAlerts
from sitefit.protocol.rounding import (
    HIDDEN,
    HIDDEN_WEIGHT,
    LARGEST_HIDDEN,
    STEP,
    auroc_places,
    count_range,
    midpoint,
)
from sitefit.results import schema
from sitefit.results.sentences import TOO_CLOSE
from sitefit.stats.accuracy import scaled_brier
from sitefit.stats.benefit import gain_from_counts, net_benefit_from_counts, treat_all
from sitefit.stats.calibration import oe_from_counts
from sitefit.stats.design_effects import DesignEffects
from sitefit.stats.intervals import log_interval, logit_interval, normal_interval
from sitefit.stats.rates import RATES, Confusion, rate_from_counts, rates_from_counts, wilson

HIDDEN_CELL = "a cell of 7 patients or fewer is hidden, so this is the range that the counts allow"
NOT_SENT = "one group has a cell of 7 patients or fewer, so no group's counts were released"
TOO_HEAVY = "a cell has 7 patients or fewer, or one with over a quarter of its weight, so none was released"
NO_THRESHOLD = "no threshold applies"
NO_SCORE = "the site found none: the model gives no risks, or they are too uniform or separate the outcomes"
NO_LATER_SCORE = "the site sent none: its approval or its sitefit may be older than this score"
NO_TIMED_SCORE = "it is not given under competing events, or for a model with few distinct risks"
FEW_ALERTS = "too few patients share in it for it to be released"

_RANKED = ("auroc", "harrell_c")
_OF_EVENTS = frozenset(RATES) - {"specificity", "false_alarms_per_1000", "npv_all_negative"}
_OF_NON_EVENTS = frozenset(RATES) - {"sensitivity", "missed_per_1000", "npv_all_negative"}
_UNSENT = {
    key: undefined(NO_SCORE if key in FIRST_SCORES else NO_LATER_SCORE)
    for key in (*metric_keys("core", "ranking", "risks"), "average_precision")
}

# Rows that the model got right, and rows that it got wrong.
Split = tuple[float, float]


@dataclass(frozen=True)
class OutcomeClass:
    """What a release says of the events, or of the non-events. Without a `cell` it gives only their total.

    If its `rows` have weights, its `total` and its cell are weighted counts, which are rounded more coarsely.
    """

    total: Count
    rows: Count
    patients: Count | None
    cell: OutcomeCell | None
    is_weighted: bool = False

    @classmethod
    def of(cls, population: Population, cells: Cells, name: str) -> "OutcomeClass":
        cell, patients = getattr(cells, name), population.patients
        return cls(
            getattr(population.represented, name),
            getattr(population, name),
            getattr(patients, name) if patients else None,
            None if cell and cell.too_heavy else cell,
            population.weighted is not None,
        )

    @property
    def hidden(self) -> bool:
        return self.cell is not None and self.cell.is_hidden

    @cached_property
    def likeliest(self) -> Split:
        sent = midpoint(self._sent) * (self._mean_weight if self._sent == HIDDEN else 1)
        return self._split(midpoint(self.total), sent)

    @property
    def corners(self) -> list[Split]:
        """The limits of what the rounded counts allow, from the fewest errors in proportion to the most."""
        fewest, most = self._limits(self._sent)
        if self.hidden and self.patients:
            # Seven patients could have made every one of the repeat visits.
            most = most * (1 + (count_range(self.rows)[1] - count_range(self.patients)[0]) / LARGEST_HIDDEN)
        splits = [self._split(*both) for both in product(self._limits(self.total), (fewest, most))]
        return sorted(splits, key=lambda split: (split[1] / sum(split), split[1] - split[0]))

    @property
    def design_effect(self) -> float:
        if self.cell and self.cell.design_effect:
            return self.cell.design_effect
        return max(midpoint(self.total) / midpoint(self.patients or self.total), 1)

    @property
    def shown(self) -> tuple[Count | None, Count | None]:
        if self.cell is None or self.hidden:
            return (self.cell.correct, self.cell.errors) if self.cell else (None, None)
        right, wrong = self.likeliest
        return int(right), int(wrong)

    @property
    def _sent(self) -> Count:
        return (self.cell and self.cell.errors) or HIDDEN

    @property
    def _mean_weight(self) -> float:
        return max(midpoint(self.total) / midpoint(self.rows), 1)

    def _limits(self, count: Count) -> tuple[float, float]:
        low, high = count_range(count)
        if not self.is_weighted:
            return low, high
        if count == HIDDEN:
            return 0, high * HIDDEN_WEIGHT * self._mean_weight
        reach = STEP / 2 * self._mean_weight
        return max(low - reach, 1), high + reach

    def _split(self, total: float, sent: float) -> Split:
        sent = min(sent, total)
        return (sent, total - sent) if self.cell and self.cell.correct else (total - sent, sent)


@dataclass(frozen=True)
class ReleasedConfusion:
    """A released confusion table."""

    events: OutcomeClass
    non_events: OutcomeClass
    effects: DesignEffects
    decimals: int

    @classmethod
    def of(cls, population: Population, cells: Cells) -> "ReleasedConfusion":
        events, others = (OutcomeClass.of(population, cells, name) for name in ("events", "non_events"))
        own = events.design_effect, others.design_effect
        effects = DesignEffects(population.design_effect or max(own), *own, population.patients is not None)
        return cls(events, others, effects, _decimals(population))

    @property
    def confusion(self) -> schema.ConfusionCounts:
        (tp, fn), (tn, fp) = self.events.shown, self.non_events.shown
        return schema.ConfusionCounts(
            true_positives=tp, false_negatives=fn, true_negatives=tn, false_positives=fp
        )

    @property
    def rates(self) -> dict[str, Estimate]:
        rates = self._rates(self.events.likeliest, self.non_events.likeliest)
        rates |= {key: _range(ends) for key, ends in self.extremes.items()}
        return rates | {
            key: undefined(TOO_HEAVY if each.is_weighted else NOT_SENT)
            for each, keys in self._classes
            if not each.cell
            for key in keys
        }

    @cached_property
    def extremes(self) -> dict[str, tuple[Estimate, Estimate]]:
        """The lowest and highest of each rate that has a hidden cell."""
        hidden = {key for each, keys in self._classes if each.hidden for key in keys}
        if not hidden:
            return {}
        # Every rate moves one way with each class's errors, so the best and worst corners bound it.
        ends = ([corners[0], corners[-1]] for corners in (self.events.corners, self.non_events.corners))
        corners = [self._rates(*both) for both in product(*ends)]
        return {key: _ends(corner[key] for corner in corners) for key in RATES if key in hidden}

    def net_benefit(self, threshold: float) -> Estimate:
        if not (self.events.cell and self.non_events.cell):
            return undefined(NOT_SENT)
        if self.events.hidden or self.non_events.hidden:
            corners = product(self.events.corners, self.non_events.corners)
            benefit = _range(_ends(net_benefit_from_counts(_confusion(*both), threshold) for both in corners))
        else:
            likeliest = _confusion(self.events.likeliest, self.non_events.likeliest)
            benefit = net_benefit_from_counts(likeliest, threshold, self.effects)
        return benefit.released_to(self.decimals)

    def benefit_extremes(self, threshold: float) -> dict[str, tuple[Estimate, Estimate]]:
        """The lowest and highest net benefit, gain and predictive values. Only a hidden cell parts them."""
        if not (self.events.cell and self.non_events.cell):
            return {}
        splits = (
            each.corners if each.hidden else [each.likeliest] for each in (self.events, self.non_events)
        )
        tables = [_confusion(*both) for both in product(*splits)]
        possible = {
            "net_benefit": [net_benefit_from_counts(each, threshold, self.effects) for each in tables],
            "gain": [gain_from_counts(each, threshold, self.effects) for each in tables],
            **{key: [rate_from_counts(key, each, self.effects) for each in tables] for key in ("ppv", "npv")},
        }
        return {
            key: _ends(each.released_to(self.decimals) for each in found)
            for key, found in possible.items()
            if any(each.value is not None for each in found)
        }

    @property
    def _classes(self) -> tuple[tuple[OutcomeClass, frozenset[str]], ...]:
        return (self.events, _OF_EVENTS), (self.non_events, _OF_NON_EVENTS)

    def _rates(self, events: Split, non_events: Split) -> dict[str, Estimate]:
        rates = rates_from_counts(_confusion(events, non_events), self.effects)
        return {
            key: rate.released_to(self.decimals if METRICS[key].scale == "rate" else 0)
            for key, rate in rates.items()
        }


def _confusion(events: Split, non_events: Split) -> Confusion:
    (tp, fn), (tn, fp) = events, non_events
    return Confusion(tp=tp, fn=fn, tn=tn, fp=fp)


def _ends(possible: Iterable[Estimate]) -> tuple[Estimate, Estimate]:
    ordered = sorted((each for each in possible if each.value is not None), key=lambda each: each.value or 0)
    return ordered[0], ordered[-1]


def _range(ends: tuple[Estimate, Estimate]) -> Estimate:
    return Estimate(None, ends[0].value, ends[1].value, reason=HIDDEN_CELL, decimals=ends[0].decimals)


def _decimals(population: Population) -> int:
    """Of AUROC, and of a share of rounded counts: a third only if the counts are sure to have earned it."""
    patients = population.patients or population
    return auroc_places(count_range(patients.events)[0], count_range(patients.non_events)[0])


def size(population: Population) -> float:
    """Its real rows, with any that were lost to follow-up."""
    return _rows(population) + (population.lost if isinstance(population.lost, int) else 0)


def _rows(totals: Totals) -> float:
    return midpoint(totals.events) + midpoint(totals.non_events)


def prevalence(population: Population) -> float:
    return midpoint(population.represented.events) / _rows(population.represented)


def from_totals(population: Population, mean_risk: float) -> dict[str, tuple[Estimate, Estimate]]:
    """The lowest and highest O/E of a site under the floor, which are the same unless a count is hidden."""
    counts = population.events, population.non_events
    if not mean_risk or (population.patients and HIDDEN in counts):
        return {}  # Nothing bounds the visits of a hidden number of patients.
    possible: Iterable[tuple[float, ...]] = product(
        *(count_range(each) if each == HIDDEN else (each,) for each in counts)
    )
    if weighted := population.weighted:
        possible = _weighted_totals(population, weighted)
    ratios = [
        _oe_ratio(population, events, events + others, mean_risk)
        for events, others in possible
        if events + others
    ]
    return {"oe_ratio": _ends(each.released_to(2) for each in ratios)} if ratios else {}


def _weighted_totals(population: Population, weighted: Totals) -> list[tuple[float, float]]:
    """A few hidden events are taken to weigh as the non-events do, who were followed for longest."""
    if weighted.non_events == HIDDEN or (weighted.events == HIDDEN and population.events != HIDDEN):
        return []
    most = LARGEST_HIDDEN * weighted.non_events / midpoint(population.non_events)
    events = (0, most) if weighted.events == HIDDEN else (weighted.events,)
    return [(each, weighted.non_events) for each in events]


def _oe_ratio(population: Population, events: float, rows: float, mean_risk: float) -> Estimate:
    effect = population.design_effect or 1
    return oe_from_counts(events / effect, rows / effect, mean_risk * rows / effect)


def score_estimates(measures: Measures, population: Population) -> dict[str, Estimate]:
    """Each score that was sent, with its interval if it came with a standard error."""
    found = dict(_UNSENT)
    for key, sent in measures.scores:
        metric = METRICS[key]
        if isinstance(sent, float):
            found[key] = Estimate(sent, decimals=3 if key == "ici" else 2)
        elif sent:
            interval = (
                logit_interval if metric.scale == "logit" else partial(normal_interval, limits=metric.limits)
            )
            decimals = _decimals(population) if key in _RANKED else 3 if isinstance(sent, FineScore) else 2
            found[key] = interval(sent.value, sent.se).released_to(decimals)
    events, rows = midpoint(population.represented.events), _rows(population.represented)
    if population.lost:
        found = dict.fromkeys(metric_keys("timed"), undefined(NO_TIMED_SCORE)) | found
    if population.lost or population.weighted:
        effect = population.design_effect or 1
        found["observed_risk"] = wilson(events / effect, rows / effect).released_to(_decimals(population))
    if (ratio := measures.scores.oe_ratio) is not None:
        error = _oe_ratio(population, events, rows, prevalence(population)).se
        found["oe_ratio"] = log_interval(ratio, ratio * (error or 0)).released_to(2)
    return found | {"brier_scaled": scaled_brier(found["brier"], prevalence(population)).released_to(2)}


def alert_estimates(sent: ReleasedAlerts) -> dict[str, Estimate]:
    found = {"patient_days": Estimate(sent.patient_days, decimals=0)}
    for key, amount in (("alert_rate", sent.alert_rate), ("lead_time", sent.lead_time)):
        found[key] = undefined(FEW_ALERTS)
        if amount:
            found[key] = log_interval(amount.value, amount.se).released_to(int(amount.value < 10))
    return found


def benefits(measures: Measures, population: Population, *, whole: bool) -> Iterator[schema.Benefit]:
    """Only a `whole` cohort's are pooled, and so need their extremes."""
    for cut in measures.clinical:
        table, at = cut.cells and ReleasedConfusion.of(population, cut.cells), cut.threshold
        yield schema.Benefit(
            threshold=at,
            net_benefit=table.net_benefit(at) if table else undefined(TOO_CLOSE),
            treat_all=treat_all(prevalence(population), at),
            extremes=table.benefit_extremes(at) if table and whole else {},
        )
