"""The plan of a study: what the lead writes, and the pinned form that sites approve.

A plan carries no row filter, seed, path, SQL or expression (release rule 1), and every size in it is bounded.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sitefit.domain.episodes import Episodes
from sitefit.domain.feature import MAX_FEATURES, Feature
from sitefit.domain.horizon import Horizon, TimeUnit
from sitefit.domain.method import DEFAULT_METHODS, MethodKey
from sitefit.domain.schema import Closed, Digest, Label, ModelReference, Name, Probability, digest_of
from sitefit.domain.statement import Statement
from sitefit.wording import count_of

Protocol = Literal["cross_fit", "holdout", "temporal"]

OTHER_OR_MISSING = "other or missing"
MAX_MODELS = 40
MAX_SITES = 1000
DEFAULT_TARGET = 0.85
FOLDS = 5  # under cross_fit
_NOT_BY_EPISODE = (
    "horizon",
    "local_scaling",
    "complete_cases",
    "imputations",
    "feasibility",
    "develop",
    "monitoring",
)

Item = TypeVar("Item")


def _distinct(items: Sequence[Item]) -> Sequence[Item]:
    if len(set(items)) < len(items):
        raise ValueError("an entry is repeated: give each once.")
    return items


Distinct = Annotated[tuple[Item, ...], AfterValidator(_distinct)]


class Grouping(Closed):
    """One way to divide patients: by named levels, or into bands that each start at a cut-point."""

    levels: Annotated[Distinct[Label], Field(max_length=20)] = ()
    cut_points: Annotated[tuple[float, ...], Field(max_length=19)] = ()
    reference: Label | None = Field(
        None, description="The group that gaps are measured from; by default the first."
    )

    @property
    def labels(self) -> tuple[str, ...]:
        """Every group's name, ending with the one for all other patients."""
        if self.levels:
            return (*self.levels, OTHER_OR_MISSING)
        cuts = [f"{cut:.12g}" for cut in self.cut_points]
        inner = [f"{low} to under {high}" for low, high in pairwise(cuts)]
        return (f"under {cuts[0]}", *inner, f"{cuts[-1]} and over", OTHER_OR_MISSING)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if bool(self.levels) == bool(self.cut_points):
            raise ValueError('give either levels, such as ["female", "male"], or { cut_points = [50, 70] }.')
        if any(low >= high for low, high in pairwise(self.cut_points)):
            raise ValueError("cut_points must rise from first to last.")
        if OTHER_OR_MISSING in self.levels:
            raise ValueError(f'"{OTHER_OR_MISSING}" is always added: remove it from the levels.')
        if self.reference is not None and self.reference not in self.labels:
            raise ValueError(f"reference must be one of: {', '.join(self.labels)}.")
        return self


def _levels_alone(value: Any) -> Any:
    return {"levels": value} if isinstance(value, list | tuple) else value


GroupingOrLevels = Annotated[
    Grouping, BeforeValidator(_levels_alone, json_schema_input_type=Grouping | list[Label])
]


class FineTuning(Closed):
    epochs: int = Field(50, ge=1, le=1000)
    batch_size: int = Field(128, ge=8, le=65536)
    learning_rate: float = Field(0.0001, gt=0, le=1)
    frozen_layers: int = Field(0, ge=0, le=16, description="How many of the first layers keep their weights.")


class Tolerances(Closed):
    """How large a difference must be for a verdict to act on it.

    The steps are coarse, since a verdict tells on which side of each an exact figure lies.
    """

    missing: float = Field(0.25, ge=0.05, le=1, multiple_of=0.05, description="The most input to lack.")
    auroc: float = Field(0.6, ge=0.5, le=0.95, multiple_of=0.05, description="The least of any use.")
    benefit: float = Field(
        0.05, ge=0, le=0.5, multiple_of=0.05, description="The least net benefit, as a share of prevalence."
    )
    oe_ratio: float = Field(0.9, ge=0.5, le=1, multiple_of=0.05, description="From this to its reciprocal.")
    slope: float = Field(0.85, ge=0.5, le=1, multiple_of=0.05, description="From this to its reciprocal.")
    auroc_gain: float = Field(
        0.01, ge=0, le=0.2, multiple_of=0.005, description="The least that is worth new coefficients."
    )
    target: float = Field(0.02, ge=0, le=0.2, multiple_of=0.01, description="How far a rate may fall short.")


class Analysis(Closed):
    """What is done with the models. `sitefit evaluate` takes the same settings as a plan."""

    methods: Annotated[Distinct[MethodKey], Field(min_length=1)] = DEFAULT_METHODS
    protocol: Protocol = "cross_fit"
    horizon: Annotated[float, Field(gt=0, le=1e9)] | None = Field(
        None, description="For a time to an event: in the first model's unit, and by default its longest."
    )
    episodes: Episodes | None = Field(None, description="For a score that is repeated through a stay.")
    target_sensitivity: Probability = DEFAULT_TARGET
    target_specificity: Probability | None = Field(
        None, description="Set the threshold by specificity instead."
    )
    sensitivity_confidence: Probability | None = Field(
        None, description="Choose a threshold that reaches its target with this probability."
    )
    keep_threshold: bool = Field(
        False,
        description="No target is stated, so a model that states none keeps its threshold on the risk scale. "
        "This is settled when a plan is submitted.",
    )
    tolerances: Tolerances = Tolerances()
    clinical_thresholds: Annotated[Distinct[Probability], Field(max_length=3)] = ()
    subgroups: Annotated[dict[Label, GroupingOrLevels], Field(max_length=8)] = Field(default={})
    fine_tune: FineTuning = FineTuning()
    local_scaling: bool = Field(
        False, description="Also run each model that publishes a scaler on a local one."
    )
    cohort_table: bool = False
    secondary_outcomes: Annotated[Distinct[Label], Field(max_length=3)] = ()
    complete_cases: bool = False
    imputations: Annotated[int, Field(ge=2, le=50)] | None = Field(
        None, description="Repeat the analysis under multiple imputation, with this many completed data sets."
    )

    def settled(self) -> Self:
        """With `keep_threshold` worked out from what was written, since a digest leaves defaults out.

        `holdout` is a paper's protocol, which has a target. So have the plans that 0.1.0 stored.
        """
        aims = self.target_specificity or self.sensitivity_confidence or self.protocol == "holdout"
        is_silent = not self.model_fields_set & {"target_sensitivity", "keep_threshold"}
        keeps = not aims and self.target_sensitivity == DEFAULT_TARGET and (self.keep_threshold or is_silent)
        return self.model_copy(update={"keep_threshold": keeps})

    @model_validator(mode="after")
    def _suits_episodes(self) -> Self:
        if self.episodes and (asked := [name for name in _NOT_BY_EPISODE if getattr(self, name, None)]):
            raise ValueError(f"episodes cannot be combined with {' or '.join(asked)}: remove one of them.")
        return self

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.target_specificity and self.target_sensitivity != DEFAULT_TARGET:
            raise ValueError(
                "one threshold cannot meet two targets: keep target_sensitivity or target_specificity."
            )
        return self


class Training(Closed):
    """How a model is trained, under a plan or by `sitefit develop`."""

    kind: Literal["logistic", "mlp"] = "logistic"
    widths: Annotated[Distinct[Annotated[int, Field(ge=1, le=256)]], Field(min_length=1, max_length=4)] = (
        10,
        32,
        64,
    )
    learning_rates: Annotated[Distinct[Probability], Field(min_length=1, max_length=4)] = (0.01, 0.003, 0.001)
    dropouts: Annotated[
        Distinct[Annotated[float, Field(ge=0, le=0.9)]], Field(min_length=1, max_length=4)
    ] = (0.0, 0.3)
    epochs: int = Field(100, ge=1, le=1000, description="The most that early stopping may use.")
    matched_controls: bool = Field(False, description="Train on 20 age-matched controls for each case.")


class Develop(Training):
    """Asks sites to develop a model each or, with `multi_site`, one logistic model between them."""

    features: Annotated[tuple[Feature, ...], Field(min_length=1, max_length=MAX_FEATURES)]
    sites: Annotated[Distinct[Label], Field(min_length=1, max_length=MAX_SITES)] | None = Field(
        None, description="Where to develop; by default, at each of the plan's sites."
    )
    multi_site: bool = False
    time_unit: TimeUnit | None = Field(None, description="The unit of the plan's horizon, if it has one.")
    prior_precision: float = Field(0.001, gt=0, le=1000, description="The ridge prior of a multi-site model.")

    @model_validator(mode="after")
    def _multi_site_is_logistic(self) -> Self:
        if self.multi_site and self.kind != "logistic":
            raise ValueError('a multi-site model is logistic: set kind = "logistic".')
        _distinct([feature.name for feature in self.features])
        return self


class Monitoring(Closed):
    """Repeats the plan over calendar periods that do not overlap, as each one's outcomes come in."""

    every: Literal["month", "quarter", "year"]
    start: date
    end: date | None = None
    follow_up_days: Annotated[int, Field(ge=0, le=3660)] | None = Field(
        None,
        description="How many days after a patient's date the outcome is known, at most. "
        "A new plan must state it; only those stored by 0.1.0 lack it.",
    )

    @property
    def closing(self) -> str:
        """When a period is analysed, as a sentence for approvals, packs and reports."""
        if self.follow_up_days is None:
            return "The plan states no follow-up, so a period closes once the extract shows its outcomes."
        wait = f"{count_of(self.follow_up_days, 'day')} after it ends" if self.follow_up_days else "its end"
        return f"A period closes no sooner than {wait}, and only once the extract shows its outcomes."

    @property
    def months(self) -> int:
        return {"month": 1, "quarter": 3, "year": 12}[self.every]

    def ends(self, *, after: date) -> Iterator[date]:
        """The first days of the calendar's months, quarters or years, and then the monitoring's own end."""
        step, last = self.months, self.end or date.max
        first = (after.year * 12 + after.month - 1) // step * step + step
        for month in range(first, last.year * 12 + last.month, step):
            if (end := date(month // 12, month % 12 + 1, 1)) < last:
                yield end
        if after < last:
            yield last

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.end and self.end <= self.start:
            raise ValueError("end must come after start.")
        return self


class Plan(Analysis):
    """What the lead submits: models × sites × methods."""

    name: Name
    models: Annotated[Distinct[ModelReference], Field(max_length=MAX_MODELS)] = ()
    sites: Annotated[Distinct[Label], Field(min_length=1, max_length=MAX_SITES)] | None = Field(
        None, description="By default, every active site."
    )
    dataset: Name | None = Field(
        None, description="One of each site's named datasets; by default its main one."
    )
    outcome: Label | None = Field(None, description="By default, the outcome that the models share.")
    statement: Statement = Field(Statement(), description="Each part defaults from the models' cards.")
    feasibility: bool = Field(
        False, description="Return only counts, missingness and the precision to expect."
    )
    recalibration_coefficients: bool = False
    develop: Develop | None = None
    monitoring: Monitoring | None = None
    adapted_in: Name | None = Field(
        None, description="Run the adapted models that each site kept from this study."
    )

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not self.models and not self.develop:
            raise ValueError('name at least one model, such as models = ["trauma-death"].')
        if self.develop and not self.outcome:
            raise ValueError(
                'a plan that develops models must name their outcome, such as outcome = "death".'
            )
        if sum(map(bool, (self.feasibility, self.develop, self.monitoring))) > 1:
            raise ValueError("feasibility, develop and monitoring are separate studies: keep one of them.")
        return self


class PinnedModel(Closed):
    """A model as a study fixes it."""

    name: Name
    version: int = Field(ge=1)
    digest: Digest
    features: Annotated[tuple[Label, ...], Field(max_length=MAX_FEATURES)]
    developed_at: tuple[Label, ...] = Field((), description="These sites are shown apart, and not pooled.")
    released_by: Label | None = Field(
        None, description="This site trained it on all of its rows, so reports only `site_specific` for it."
    )
    held_out: dict[Label, Digest] = Field(
        default={}, description="For a multi-site model: the fit without each site, which that site scores."
    )

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    def digest_at(self, site: str) -> str:
        return self.held_out.get(site, self.digest)


class PinnedPlan(Closed):
    """A plan with every default settled. A site approves its digest.

    `plan.sites` is left empty, so that a late site changes no one's approval.
    """

    plan: Plan
    stage: Literal["evaluate", "feasibility", "develop"]
    outcome: Label
    models: Annotated[tuple[PinnedModel, ...], Field(max_length=MAX_MODELS)]
    lead: Label = Field(description="Who asks.")
    time_unit: TimeUnit | None = Field(None, description="The unit of the plan's horizon.")

    @property
    def horizon(self) -> Horizon | None:
        return Horizon(self.plan.horizon, self.time_unit) if self.plan.horizon else None

    @property
    def statement(self) -> Statement:
        """The plan's statement, for readers. A plan with a `horizon` has stated that already."""
        words = self.plan.statement
        return words.model_copy(update={"outcome_horizon": words.outcome_horizon or str(self.horizon or "")})

    @property
    def digest(self) -> str:
        return digest_of(self.canonical())
