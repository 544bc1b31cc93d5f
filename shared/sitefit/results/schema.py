"""Results as readers see them. A local run has exact figures, and a study has released ones."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, WrapSerializer

from sitefit.domain.estimate import Difference, Estimate, Pooled
from sitefit.domain.feature import Feature
from sitefit.domain.horizon import Horizon
from sitefit.domain.method import MethodKey
from sitefit.protocol.findings import Choice, Declined, Evidence, Variant, Withheld
from sitefit.protocol.plan import OTHER_OR_MISSING
from sitefit.protocol.rounding import Count as Count
from sitefit.results.sentences import SIMULATED_NOTE

Recommendation = Literal[Choice, "misses_target", "ranking_unclear", "rests_on_gaps"]
Extremes = Annotated[dict[str, tuple[Estimate, Estimate]], Field(exclude=True)]


def _by_metric(intervals: dict[str, Estimate]) -> dict[str, Estimate]:
    return {key.partition("_")[0]: each for key, each in intervals.items()}


def _also_by_interval(intervals: dict[str, Estimate]) -> dict[str, Estimate]:
    named = {key: f"{key}_{'hanley_mcneil' if key == 'auroc' else 'wald'}" for key in intervals}
    return intervals | {named[key]: each for key, each in intervals.items()}


# The Hanley–McNeil and Wald intervals of Yang et al., by metric. JSON also has the keys of `sitefit metrics`.
PaperIntervals = Annotated[
    dict[str, Estimate],
    AfterValidator(_by_metric),
    WrapSerializer(lambda intervals, write: write(_also_by_interval(intervals))),
]


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Whose figures these are. `site` is None in a local run."""

    site: str | None = None
    model: str
    method: MethodKey


@dataclass(frozen=True)
class Patients:
    """With repeat visits, the patients behind the rows. One whose visits had both outcomes is in both."""

    events: Count
    non_events: Count


@dataclass(frozen=True, kw_only=True)
class ConfusionCounts:
    """A cell is None when it is the rest of a class whose other cell is hidden."""

    true_positives: Count | None
    false_negatives: Count | None
    true_negatives: Count | None
    false_positives: Count | None


@dataclass(frozen=True, kw_only=True)
class Benefit:
    """Net benefit at one clinical threshold. Treating no one has a net benefit of zero.

    `extremes` has the lowest and highest that a release allows of each figure that pooling needs.
    """

    threshold: float
    net_benefit: Estimate
    treat_all: float
    extremes: Extremes = field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class Performance(Subject):
    """One model under one method. `n` and `events` count rows, and are None when a release hides them.

    `n` includes those `lost` to follow-up. Both count real rows, while a `confusion` table is weighted.
    `no_figures` says why nothing was measured or released. `extremes` has the lowest and highest that a
    metric can be, where counts bound one that is not shown. Pooling and alerts use them; JSON omits them.
    """

    n: int | None
    events: int | None
    lost: Count | None = None
    patients: Patients | None = None
    metrics: dict[str, Estimate]
    threshold: float | None = None
    confusion: ConfusionCounts | None = None
    benefits: tuple[Benefit, ...] = ()
    recalibration: tuple[float, float] | None = None
    paper_intervals: PaperIntervals = field(default_factory=dict)
    scaled_locally: bool = False
    development_site: bool = False
    precision: str | None = None
    notes: tuple[str, ...] = ()
    no_figures: Declined | Withheld | None = None
    extremes: Extremes = field(default_factory=dict, compare=False, repr=False)

    @property
    def is_under_floor(self) -> bool:
        return self.no_figures == "under_floor"

    @property
    def classes(self) -> tuple[int, int] | None:
        """Patients with the outcome and without it, unless either count is hidden."""
        if self.patients:
            events, others = self.patients.events, self.patients.non_events
            return (events, others) if isinstance(events, int) and isinstance(others, int) else None
        lost = self.lost if isinstance(self.lost, int) else 0
        return None if self.n is None or self.events is None else (self.events, self.n - lost - self.events)

    @property
    def prevalence(self) -> float | None:
        """The share with the outcome, allowing for any weights."""
        if "observed_risk" in self.metrics:
            return self.metrics["observed_risk"].value
        return self.events / self.n if self.n and self.events is not None else None


@dataclass(frozen=True, kw_only=True)
class PooledSubject:
    model: str
    method: MethodKey


@dataclass(frozen=True, kw_only=True)
class PooledPerformance(PooledSubject):
    """`small_sites` has what the sites under the floor show together. They are part of `metrics` too."""

    metrics: dict[str, Pooled]
    small_sites: dict[str, Pooled] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class PooledSubgroup(PooledSubject):
    grouping: str
    level: str
    metrics: dict[str, Pooled]


@dataclass(frozen=True, kw_only=True)
class PooledComparison(PooledSubject):
    """This model and method minus the other, over the sites that are external to both."""

    against_model: str
    against_method: MethodKey
    differences: dict[str, Pooled]


@dataclass(frozen=True, kw_only=True)
class PooledBenefit(PooledSubject):
    """`gain` is over the better, at each site, of treating all and treating no one.

    `chance_of_benefit` is the chance that a new hospital gains. It needs the sites that a prediction does.
    """

    threshold: float
    net_benefit: Pooled
    gain: Pooled
    chance_of_benefit: float | None


@dataclass(frozen=True, kw_only=True)
class PooledCalibrationPoint:
    risk: float
    observed: Pooled


@dataclass(frozen=True, kw_only=True)
class PooledCurve(PooledSubject):
    calibration: tuple[PooledCalibrationPoint, ...]


@dataclass(frozen=True, kw_only=True)
class SourceMean:
    """Yang's summary under `holdout`: the mean over source models, with the range of their intervals."""

    site: str | None = None
    method: MethodKey
    models: int
    metrics: PaperIntervals


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What a site should do with a model. `sentence` is the `advice` and its `reason` together.

    In a `close_call`, another split or sample could well have given the `runner_up`. `missing_inputs` names
    the features at fault where too much input is missing, whatever the choice. `missing_percent` has every
    feature that is known to be missing for some rows. Sentences call those features by their `labels`.
    """

    site: str | None = None
    model: str
    choice: Choice
    evidence: tuple[Evidence, ...]
    events_needed: int | None = None
    close_call: bool = False
    runner_up: Choice | None = None
    missing_inputs: tuple[str, ...] = ()
    missing_percent: dict[str, float] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    advice: str = ""
    reason: str = ""
    sentence: str = ""

    def labelled(self, features: Iterable[Feature]) -> Self:
        named = {*self.missing_inputs, *self.missing_percent}
        return replace(
            self, labels={each.name: each.label for each in features if each.label and each.name in named}
        )

    @property
    def lacks_inputs(self) -> bool:
        return bool(self.missing_inputs)

    @property
    def recommendation(self) -> Recommendation:
        """The choice, told apart where one code stands for two things.

        A yes/no test stays as it is because nothing in it can change, which is no advice to keep it. An AUROC
        on its tolerance cannot be judged with any number of events. To find no fault while much of the
        input is missing is no advice to keep the whole model.
        """
        if self.choice == "as_is" and self.lacks_inputs:
            return "rests_on_gaps"
        if self.choice == "too_few_events" and "ranking_unclear" in self.evidence and not self.events_needed:
            return "ranking_unclear"
        is_stuck = self.choice == "as_is" and "threshold_misses" in self.evidence
        return "misses_target" if is_stuck else self.choice


@dataclass(frozen=True, kw_only=True)
class Comparison(Subject):
    """Paired differences on the same patients: this model and method minus the other."""

    against_model: str
    against_method: MethodKey
    differences: dict[str, Estimate | Difference]


@dataclass(frozen=True, kw_only=True)
class Subgroup(Performance):
    """`levels` names several when small ones were merged. `gaps` are this group minus the reference group."""

    grouping: str
    levels: tuple[str, ...]
    is_reference: bool = False
    gaps: dict[str, Estimate] = field(default_factory=dict)

    @property
    def breakdown(self) -> tuple[str | None, str, str, str]:
        """What it shares with the groups that it is compared with."""
        return self.site, self.model, self.method, self.grouping

    @property
    def label(self) -> str:
        """A site merges "other or missing" even if it is empty, so the label claims no such patients."""
        named = " + ".join(level for level in self.levels if level != OTHER_OR_MISSING)
        if named and OTHER_OR_MISSING in self.levels:
            return f"{named} (with any {OTHER_OR_MISSING})"
        return named or OTHER_OR_MISSING


@dataclass(frozen=True, kw_only=True)
class PooledGap(PooledSubject):
    grouping: str
    level: str
    reference: str
    gaps: dict[str, Pooled]


@dataclass(frozen=True, kw_only=True)
class ReportedCalibrationPoint:
    risk: float
    observed: Estimate


@dataclass(frozen=True, kw_only=True)
class OperatingPoint:
    """What calling every risk at or above `threshold` positive would do."""

    threshold: float
    sensitivity: float
    specificity: float
    net_benefit: float | None
    treat_all: float | None
    missed_per_1000: float
    false_alarms_per_1000: float


@dataclass(frozen=True, kw_only=True)
class Curves(Subject):
    """The calibration, ROC and decision curves. `smooth` is (risk, observed), and never released."""

    calibration: tuple[ReportedCalibrationPoint, ...]
    operating: tuple[OperatingPoint, ...]
    smooth: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Characteristic:
    """One variable of the cohort table: quartiles for a number, counts for the rest.

    `missing_percent` is None when a release hides the number `missing`.
    """

    site: str | None = None
    name: str
    label: str | None = None
    unit: str | None = None
    missing: Count | None = None
    missing_percent: float | None
    quartiles: tuple[float, float, float] | None = None
    counts: dict[str, Count] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Flow:
    """How a site's patients came to be analysed, and what else readers must know of its data.

    At a `horizon`, the `lost` are in neither class, and `competing` events are among `non_events`.
    """

    site: str | None = None
    excluded: dict[str, Count]
    events: Count
    non_events: Count
    lost: Count | None = None
    competing: Count | None = None
    horizon: Horizon | None = None
    patients: Patients | None = None
    stamps: tuple[str, ...] = ()
    simulated: bool = False


@dataclass(frozen=True, kw_only=True)
class SensitivityAnalysis:
    variant: Variant
    outcome: str
    results: tuple[Performance, ...]
    pooled: tuple[PooledPerformance, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Feasibility:
    """`expected_widths` are the widths of the 95% intervals to expect, by metric.

    A feature's `missing_percent` is None when 7 patients or fewer lack it.
    """

    site: str
    events: Count
    non_events: Count
    missing_percent: dict[str, float | None]
    expected_widths: dict[str, float]
    sentence: str


@dataclass(frozen=True, kw_only=True)
class PeriodPerformance(Performance):
    """A monitored period, from `start` up to but not including `end`.

    `no_outcome` counts its rows that were left out for lack of one. Releases of 0.1.0 do not say.
    """

    start: date
    end: date
    no_outcome: Count | None = None


@dataclass(frozen=True, kw_only=True)
class Alert(Subject):
    """`metric` is a metric's key, `flag_rate`, or else `missing` or `distribution`, which name an `input`."""

    metric: str
    input: str | None = None
    start: date
    end: date
    sentence: str


@dataclass(frozen=True, kw_only=True)
class LearningPoint(Subject):
    """A method fitted on this many local events: each metric's mean, lowest and highest over draws."""

    events: int
    metrics: dict[str, Estimate]


@dataclass(frozen=True, kw_only=True)
class Results:
    """`results` holds the main analysis's whole-cohort rows. `findings` joins the `finding_sentences`.

    `overall_finding` has the sentences that every model's finding shares, such as which is better.
    Those that end `with_inputs` repeat a part without the sites that lack a model's inputs, if any do.

    `warnings` must be read before any figure. With `adapted_in`, each site ran the model that it adapted in
    that study, and `validations` are how it did there: the baseline for drift.
    A paired difference in net benefit is at the `benefit_threshold`, the first clinical one.
    `rules_version` rises whenever the same figures come to give different results.

    `notes` say what was imputed, dropped or retyped. Only a site's own exact results have any.
    They are `simulated` if any site's data are. If others' are not, `simulated_only_at` names those that are.
    """

    results: tuple[Performance, ...] = ()
    pooled: tuple[PooledPerformance, ...] = ()
    pooled_with_inputs: tuple[PooledPerformance, ...] = ()
    overall_finding: tuple[str, ...] = ()
    findings: dict[str, str] = field(default_factory=dict)
    finding_sentences: dict[str, tuple[str, ...]] = field(default_factory=dict)
    verdicts: tuple[Verdict, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    pooled_comparisons: tuple[PooledComparison, ...] = ()
    pooled_comparisons_with_inputs: tuple[PooledComparison, ...] = ()
    pooled_benefits: tuple[PooledBenefit, ...] = ()
    source_means: tuple[SourceMean, ...] = ()
    subgroups: tuple[Subgroup, ...] = ()
    pooled_subgroups: tuple[PooledSubgroup, ...] = ()
    pooled_gaps: tuple[PooledGap, ...] = ()
    curves: tuple[Curves, ...] = ()
    pooled_curves: tuple[PooledCurve, ...] = ()
    cohort_table: tuple[Characteristic, ...] = ()
    flow: tuple[Flow, ...] = ()
    sensitivity_analyses: tuple[SensitivityAnalysis, ...] = ()
    feasibility: tuple[Feasibility, ...] = ()
    periods: tuple[PeriodPerformance, ...] = ()
    validations: tuple[Performance, ...] = ()
    alerts: tuple[Alert, ...] = ()
    learning_curve: tuple[LearningPoint, ...] = ()
    notes: tuple[str, ...] = ()
    simulated: bool = False
    warnings: tuple[str, ...] = ()
    adapted_in: str | None = None
    benefit_threshold: float | None = None
    rules_version: int = 1
    simulated_only_at: tuple[str, ...] = ()

    def simulated_at(self, site: str | None = None) -> bool | tuple[str, ...] | Literal["baseline"]:
        """Whether a site's data are simulated or, with no site, all of them. If only some are, whose.

        Real data may still be compared with a simulated "baseline".
        """
        only_at = self.simulated_only_at
        if found := (site in only_at if site else only_at) if only_at else self.simulated:
            return found
        baselines = (row for row in self.validations if site in (None, row.site))
        return "baseline" if any(SIMULATED_NOTE in row.notes for row in baselines) else False

    @property
    def horizon(self) -> Horizon | None:
        return self.flow[0].horizon if self.flow else None
