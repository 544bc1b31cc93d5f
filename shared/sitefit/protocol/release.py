"""A release: everything that can leave a site, apart from a status.

Each number's type fixes its rounding, and each word is a fixed code or a name that `checking` finds in the
plan. The descriptions are what a governance officer reads.
"""

from datetime import date
from typing import Annotated, Final, Literal, Self

from pydantic import Field, model_validator

from sitefit.domain.feature import MAX_FEATURES, MAX_LEVELS
from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.schema import Closed, Digest, Identifier, Label, ModelReference, Probability
from sitefit.protocol.figures import (
    Amount,
    Cells,
    Count,
    Curvature,
    DesignEffect,
    FineScore,
    Gain,
    Proportion,
    ReleasedDifference,
    Risk,
    Rounded,
    Score,
    ThreeFigures,
    Totals,
    TwoDecimals,
    TwoFigures,
    Weight,
)
from sitefit.protocol.findings import Choice, Declined, Evidence, Variant, Withheld
from sitefit.protocol.plan import MAX_MODELS
from sitefit.protocol.rounding import midpoint
from sitefit.protocol.task import Version

FORMAT: Final = 1
FLOOR = 20
FEWEST_BANDS = 4
BAND_EDGES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MAX_EVALUATIONS = len(METHODS) * MAX_MODELS

# The scores that 0.1.0 sent. Any other leaves only under an approval that showed it.
FIRST_SCORES = (
    *("auroc", "average_precision", "brier", "oe_ratio", "calibration_intercept", "calibration_slope"),
    *("ici", "e50", "e90", "model_based_auroc", "lp_mean", "lp_sd"),
)

# A limit that the site's policy sets more loosely than the default, or a statement that no one confirmed.
Stamp = Literal["floor", "evaluations", "similar_populations", "parameters", "unconfirmed"]

# The figures that a method can fix by the way that it is fitted.
Fitted = Literal[
    "oe_ratio",
    "calibration_intercept",
    "calibration_slope",
    "sensitivity",
    "missed_per_1000",
    "specificity",
    "false_alarms_per_1000",
]

_MODEL = "Which of the plan's models."
_METHOD = "Which of the plan's methods."
_WITHHELD = "A fixed code for why this part's figures were left out."


class Population(Totals):
    """The rows behind some figures."""

    patients: Totals | None = Field(
        None, description="With repeat visits, the same two totals counted in patients."
    )
    design_effect: DesignEffect | None = Field(
        None,
        description="How far repeat visits, weights or imputation widen O/E's variance, to 2 significant "
        "figures.",
    )
    weighted: Totals | None = Field(
        None,
        description="If rows have weights, the two totals that they stand for. Errors and bands are then "
        "weighted too. Each is rounded to at least 5 times its patients' mean weight, or hidden.",
    )
    lost: Count | None = Field(
        None, description='How many more were lost to follow-up before the horizon: rounded, or "≤7".'
    )
    competing: Count | None = Field(
        None, description='How many of those without the outcome had a competing event: rounded, or "≤7".'
    )

    @property
    def represented(self) -> Totals:
        """The totals that cells, bands and rates are shares of."""
        return self.weighted or self

    @model_validator(mode="after")
    def _no_more_patients_than_rows(self) -> Self:
        patients = self.patients or self
        pairs = ((patients.events, self.events), (patients.non_events, self.non_events))
        if any(midpoint(people) > midpoint(rows) for people, rows in pairs):
            raise ValueError("has more patients than rows")
        return self


class Scores(Closed):
    """A score that does not exist is left out."""

    auroc: FineScore | None = Field(
        None, description="How well patients are ranked: 3 decimals from 100 of each class, otherwise 2."
    )
    average_precision: Score | None = Field(None, description="The area under the precision-recall curve.")
    brier: FineScore | None = Field(None, description="The mean squared error of the risks.")
    oe_ratio: Annotated[TwoDecimals, Field(ge=0)] | None = Field(
        None, description="Events observed over events expected, to 2 decimals."
    )
    calibration_intercept: Score | None = Field(None, description="How far risks are too low or too high.")
    calibration_slope: Score | None = Field(None, description="How far risks are too extreme or too modest.")
    ici: Proportion | None = Field(None, description="The mean error of calibration, to 3 decimals.")
    e50: TwoDecimals | None = Field(None, description="The median error of calibration, to 2 decimals.")
    e90: TwoDecimals | None = Field(None, description="Its 90th percentile, to 2 decimals.")
    model_based_auroc: TwoDecimals | None = Field(
        None, description="The AUROC to expect if the risks were right, to 2 decimals."
    )
    lp_mean: TwoDecimals | None = Field(None, description="The mean predicted log odds, to 2 decimals.")
    lp_sd: TwoDecimals | None = Field(None, description="Their standard deviation, to 2 decimals.")
    harrell_c: FineScore | None = Field(
        None, description="How well the order of events up to the horizon is ranked, rounded as AUROC is."
    )
    hazard_slope: Score | None = Field(None, description="How far hazards are too extreme or too modest.")


class ClinicalCut(Closed):
    threshold: Probability = Field(description="One of the plan's clinical thresholds.")
    cells: Cells | None = Field(None, description="The model's errors at that threshold.")
    withheld: Withheld | None = Field(None, description=_WITHHELD)


class Band(Closed):
    """Patients of similar risk: at least 8 with the outcome and 8 without."""

    start: float = Field(description="The risk at which the band starts, from a fixed list.")
    events: Rounded = Field(description="How many in it had the outcome, to the nearest 5.")
    non_events: Rounded = Field(description="How many did not, to the nearest 5.")
    mean_risk: Risk = Field(description="Their mean predicted risk, to 2 significant figures.")
    design_effect: DesignEffect | None = Field(
        None, description="How far weights widen the variance of its rate, to 2 significant figures."
    )


class Measures(Closed):
    """What is measured on a population that meets the floor."""

    scores: Scores = Field(description="Summary scores.")
    from_table: bool = Field(
        False,
        description="Whether the scores come from a rounded table, as the model has few distinct values.",
    )
    cells: Cells | None = Field(
        None, description="The model's errors at its threshold: empty if that is too near another."
    )
    clinical: tuple[ClinicalCut, ...] = Field(
        (), max_length=3, description="Its errors at the plan's clinical thresholds."
    )


class ReleasedGroup(Closed):
    levels: tuple[Label, ...] = Field(
        min_length=1, max_length=21, description="The plan's names for it: several if small ones were merged."
    )
    population: Population = Field(description="Its size.")
    measures: Measures = Field(description="How the model did in it.")


class Breakdown(Closed):
    grouping: Label = Field(description="Which of the plan's ways to divide patients.")
    groups: tuple[ReleasedGroup, ...] = Field(
        (), max_length=21, description="The groups that meet the floor."
    )
    withheld: Withheld | None = Field(None, description=_WITHHELD)


class ReleasedAlerts(Closed):
    """A repeated score's alerts. A figure is left out unless enough patients share in it."""

    patient_days: Annotated[TwoFigures, Field(gt=0)] = Field(
        description="The days at risk in all episodes together, to 2 significant figures."
    )
    alert_rate: Amount | None = Field(
        None, description="Alerts per 100 patient-days, from a count that is rounded to the nearest 5."
    )
    lead_time: Amount | None = Field(
        None, description="Hours from the first alert to the event: the mean of the middle half of them."
    )


class ReleasedPerformance(Closed):
    """One model under one method."""

    model: ModelReference = Field(description=_MODEL)
    method: MethodKey = Field(description=_METHOD)
    declined: Declined | None = Field(None, description="A fixed code for why the method was not run.")
    withheld: Withheld | None = Field(None, description=_WITHHELD)
    population: Population | None = Field(None, description="How many were scored.")
    mean_risk: Risk | None = Field(
        None, description="Under the floor, the mean predicted risk, to 2 significant figures."
    )
    measures: Measures | None = Field(None, description="How the model did.")
    alerts: ReleasedAlerts | None = Field(None, description="For a repeated score, its alerts.")
    by_construction: tuple[Fitted, ...] = Field(
        (), max_length=7, description="Which figures the method fixes by the way that it is fitted."
    )
    scaled_locally: bool = Field(
        False, description="Whether inputs were standardised on the site's patients."
    )
    threshold: TwoFigures | None = Field(None, description="The threshold used, to 2 significant figures.")
    recalibration: tuple[TwoDecimals, TwoDecimals] | None = Field(
        None, description="If the plan asks, the fitted intercept and slope, to 2 decimals."
    )
    bands: tuple[Band, ...] = Field(
        (), max_length=len(BAND_EDGES) + 1, description="The one table from which curves are drawn."
    )
    breakdowns: tuple[Breakdown, ...] = Field((), max_length=8, description="The plan's subgroups.")


class ReleasedComparison(Closed):
    """One model and method minus another, on the same patients."""

    model: ModelReference = Field(description=_MODEL)
    method: MethodKey = Field(description=_METHOD)
    against_model: ModelReference = Field(description="The model that it is compared with.")
    against_method: MethodKey = Field(description="The method that it is compared with.")
    auroc: ReleasedDifference | None = Field(None, description="The difference in AUROC.")
    brier: Gain | None = Field(None, description="The difference in Brier score.")
    net_benefit: Gain | None = Field(
        None, description="The difference in net benefit at the first clinical threshold."
    )


class ReleasedVerdict(Closed):
    """The site's verdict on one model."""

    model: ModelReference = Field(description=_MODEL)
    choice: Choice = Field(description="A fixed code for the simplest method that the data support.")
    evidence: tuple[Evidence, ...] = Field((), max_length=7, description="Fixed codes for the reasons.")
    events_needed: Rounded | None = Field(None, description="The events needed to tell, to the nearest 5.")
    runner_up: Choice | None = Field(None, description="In a close call, the code of the other verdict.")
    missing_inputs: tuple[Label, ...] = Field(
        (),
        max_length=MAX_FEATURES,
        description="The model's names for the features that are missing too often to judge it.",
    )


class ReleasedSection(Closed):
    """The main analysis, or one of the plan's sensitivity analyses."""

    variant: Variant = Field(description="Which analysis.")
    outcome: Label = Field(description="Which of the plan's outcomes.")
    withheld: Withheld | None = Field(None, description=_WITHHELD)
    cohort: Population | None = Field(None, description="How many it covers.")
    sampled: bool = Field(False, description="Whether the site gave sampling weights.")
    loss_depends_on_risk: bool = Field(
        False, description="Whether loss to follow-up was found to depend on predicted risk."
    )
    performances: tuple[ReleasedPerformance, ...] = Field(
        (), max_length=MAX_EVALUATIONS, description="Each model under each method."
    )
    pairings: tuple[ReleasedComparison, ...] = Field(
        (), max_length=25 * MAX_EVALUATIONS, description="Comparisons on the same patients."
    )
    rulings: tuple[ReleasedVerdict, ...] = Field(
        (), max_length=MAX_MODELS, description="A verdict on each model."
    )


class Variable(Closed):
    """One feature: how many lack it and, for a cohort table, its distribution."""

    model: ModelReference = Field(
        description="The first of the plan's models that uses it, or the study that develops one."
    )
    name: Label = Field(description="That model's name for the feature.")
    missing: Count = Field(description='How many lack it: to the nearest 5, or "≤7".')
    quartiles: tuple[ThreeFigures, ThreeFigures, ThreeFigures] | None = Field(
        None, description="For a cohort table, a number's quartiles, to 3 significant figures at most."
    )
    counts: tuple[Count, ...] = Field(
        (),
        max_length=MAX_LEVELS,
        description='For a cohort table, how many are in each level: to the nearest 5, or "≤7".',
    )


class Layer(Closed):
    weights: tuple[Annotated[tuple[Weight, ...], Field(min_length=1, max_length=256)], ...] = Field(
        min_length=1, description="A row of weights for each input, to 6 significant figures."
    )
    biases: tuple[Weight, ...] = Field(
        min_length=1, max_length=256, description="A constant for each output, to 6 significant figures."
    )


class Developed(Closed):
    """The weights of a model developed at the site. They are sent only after a sign-off."""

    layers: tuple[Layer, ...] = Field((), max_length=2, description="The weights of the site's own model.")
    threshold: Risk | None = Field(None, description="Its threshold, to 2 significant figures.")
    skipped_widths: tuple[int, ...] = Field(
        (), max_length=4, description="The plan's network widths that were too large for the site's patients."
    )
    coefficients: tuple[Curvature, ...] = Field(
        (), description="For a multi-site model, the site's own logistic fit, to 9 significant figures."
    )
    curvature: tuple[tuple[Curvature, ...], ...] = Field(
        (),
        description="The curvature at that fit. It reveals weighted means and covariances of the features.",
    )


class Period(Closed):
    start: date = Field(description="Its first day, on the plan's calendar.")
    end: date = Field(description="The day after its last, on the plan's calendar.")


class Release(Closed):
    """Everything that one task sends for one period. `canonical()` gives the bytes that travel."""

    format: Literal[1] = Field(description="The version of this list of fields.")
    version: Version = Field(description="The version of sitefit at the site.")
    task: Identifier = Field(description="The coordinator's own random number for the task.")
    plan_digest: Digest = Field(description="The fingerprint of the plan that the site approved.")
    period: Period | None = Field(None, description="For monitoring, the calendar period covered.")
    stamps: tuple[Stamp, ...] = Field(
        (),
        max_length=5,
        description="Fixed codes for each limit that the site loosened, and for an unconfirmed statement.",
    )
    simulated: bool = Field(False, description="Whether the site declares its data to be simulated.")
    ineligible: Count | None = Field(
        None, description='How many the site says it excluded before making its extract: rounded, or "≤7".'
    )
    no_outcome: Count | None = Field(
        None, description='How many were left out for lack of an outcome: rounded, or "≤7".'
    )
    unscored: Totals | None = Field(
        None, description="The episodes that were left out for lack of a score in time."
    )
    sections: tuple[ReleasedSection, ...] = Field(
        min_length=1, max_length=7, description="The main analysis, then any sensitivity analyses."
    )
    variables: tuple[Variable, ...] = Field(
        (), max_length=MAX_MODELS * MAX_FEATURES, description="A description of each feature."
    )
    developed: Developed | None = Field(None, description="A model developed at the site.")
