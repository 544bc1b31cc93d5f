"""The metrics, each defined once. Tables, charts and pooling take their lists from here.

Nothing here lets a metric leave a site: the release schema and the gate each name those that may.
"""

import math
from dataclasses import dataclass
from typing import Literal

# What a metric is computed from. A model with no risks, or no threshold, lacks the metrics of that basis.
Basis = Literal["ranking", "risks", "threshold", "case_mix", "comparison"]

# Where a metric is near enough to normal to be averaged. A "rate" is a logit that allows for 0 and 1.
Scale = Literal["plain", "log", "logit", "rate"]

Trait = Literal[
    "core",  # in every result, with a reason if it has no value; charted; validated in development
    "headline",  # in the shortest tables
    "pooled",  # combined over sites
    "watched",  # tested for drift
    "compared",  # has a gap between subgroups
    "fairness",  # its gap is shown in a study's tables
    "paired",  # has a paired difference between models and between methods
    "timed",  # given, and pooled, only for a time to an event; the observed risk also for a weighted sample
    "episodic",  # given only for a repeated score
    "consequence",  # says what a threshold does to patients
]

UNIT = (0, 1)
POSITIVE = (0, math.inf)


@dataclass(frozen=True)
class Metric:
    """One measure of a model's performance.

    `formula` names the function under `sitefit.stats` that computes it from outcomes and risks. A metric with
    none comes from the sort, fit or confusion table that it shares with others of its `basis`.

    `ideal` is a perfect model's value, and `useless` that of a model that tells nothing. A value is possible
    within `limits`, and a chart's axis stays `within` narrower ones. `short` is its name in a sentence.
    """

    key: str
    label: str
    basis: Basis
    meaning: str = ""
    traits: tuple[Trait, ...] = ()
    formula: str | None = None
    scale: Scale = "plain"
    direction: Literal["higher", "lower", "nearer"] | None = None
    ideal: float | None = None
    useless: float | None = None
    decimals: int = 2
    limits: tuple[float, float] = (-math.inf, math.inf)
    within: tuple[float, float] = UNIT
    short: str = ""

    @property
    def target(self) -> float | None:
        """The ideal value, if a model can miss it on either side. Charts mark it."""
        return self.ideal if self.direction == "nearer" else None

    def merit(self, value: float) -> float:
        """From 0 for useless to 1 for ideal, on a fixed scale, so that a small difference looks small."""
        if self.ideal is None or self.useless is None or (self.scale == "log" and value <= 0):
            return 0
        on_scale = math.log if self.scale == "log" else float
        ideal = on_scale(self.ideal)
        return max(1 - abs((on_scale(value) - ideal) / (on_scale(self.useless) - ideal)), 0)


def _rate(key: str, label: str, meaning: str, *traits: Trait, decimals: int = 2) -> Metric:
    """A share of patients that is better the higher it is."""
    return Metric(key, label, "threshold", meaning, traits, None, "rate", "higher", 1, 0, decimals, UNIT)


def _concordance(key: str, label: str, meaning: str, *traits: Trait) -> Metric:
    """A share of pairs of patients that are in the right order."""
    return Metric(key, label, "ranking", meaning, traits, None, "logit", "higher", 1, 0.5, 3, UNIT)


def _slope(key: str, label: str, meaning: str, *traits: Trait, short: str = "") -> Metric:
    """The coefficient of the model's own predictor in a new fit."""
    return Metric(
        key, label, "risks", meaning, traits, None, "plain", "nearer", 1, 0, within=(-2, 4), short=short
    )


_ALL = (
    _concordance(
        "auroc",
        "AUROC",
        "0.5 ranks patients by chance, and 1 ranks them perfectly.",
        *("core", "headline", "pooled", "watched", "compared", "paired"),
    ),
    Metric("auroc_hanley_mcneil", "AUROC (Hanley–McNeil)", "ranking"),
    Metric("average_precision", "Average precision", "ranking", scale="logit", direction="higher", ideal=1),
    Metric(
        "oe_ratio",
        "O/E",
        "risks",
        "Above 1 the risks are too low, and under 1 too high.",
        ("core", "headline", "pooled", "watched", "compared"),
        formula="calibration.oe_ratio",
        scale="log",
        direction="nearer",
        ideal=1,
        useless=3,
        limits=POSITIVE,
        within=(0.05, 20),
    ),
    _slope(
        "calibration_slope",
        "Calibration slope",
        "Under 1 the risks are too extreme.",
        *("core", "pooled", "compared"),
        short="slope",
    ),
    Metric(
        "calibration_intercept",
        "Calibration intercept",
        "risks",
        "Above 0 the risks are too low.",
        ("core", "pooled"),
        direction="nearer",
        ideal=0,
        useless=1,
        within=(-6, 6),
        short="intercept",
    ),
    Metric(
        "ici",
        "ICI",
        "risks",
        "It is the mean gap between predicted and observed risk, so lower is better.",
        ("core",),
        direction="lower",
        ideal=0,
        useless=0.2,
        decimals=3,
        limits=UNIT,
    ),
    Metric("e50", "E50", "risks", direction="lower", ideal=0),
    Metric("e90", "E90", "risks", direction="lower", ideal=0),
    Metric(
        "brier",
        "Brier score",
        "risks",
        "Lower is better.",
        ("core", "paired"),
        formula="accuracy.brier",
        direction="lower",
        ideal=0,
        useless=0.25,
        decimals=3,
        limits=UNIT,
    ),
    Metric(
        "brier_scaled", "Scaled Brier score", "risks", formula="accuracy.brier_scaled", direction="higher"
    ),
    Metric("r2_cox_snell", "Cox–Snell R²", "risks", direction="higher"),
    Metric("r2_nagelkerke", "Nagelkerke R²", "risks", direction="higher", ideal=1),
    _rate(
        "sensitivity",
        "Sensitivity",
        "Sensitivity is the share of patients with the outcome who are flagged.",
        *("core", "headline", "pooled", "watched", "compared", "fairness"),
    ),
    _rate(
        "specificity",
        "Specificity",
        "Specificity is the share of patients without the outcome who are not flagged.",
        *("core", "headline", "pooled"),
    ),
    Metric("false_positive_rate", "False-positive rate", "comparison", "", ("fairness",), direction="lower"),
    _rate(
        "ppv",
        "PPV",
        "PPV is the share of flagged patients who have the outcome.",
        *("core", "compared", "fairness", "consequence"),
    ),
    _rate(
        "npv",
        "NPV",
        "NPV is the share of patients not flagged who lack the outcome.",
        *("core", "consequence"),
        decimals=3,
    ),
    Metric("sensitivity_wald", "Sensitivity (Wald)", "threshold"),
    Metric("specificity_wald", "Specificity (Wald)", "threshold"),
    Metric("ppv_wald", "PPV (Wald)", "threshold"),
    Metric("npv_wald", "NPV (Wald)", "threshold"),
    _rate("npv_all_negative", "NPV if none flagged", "", "consequence", decimals=3),
    Metric("flag_rate", "Share flagged", "threshold", "", ("compared",), scale="rate"),
    Metric("missed_per_1000", "Missed per 1,000", "threshold", "", ("consequence",), decimals=0),
    Metric("false_alarms_per_1000", "False alarms per 1,000", "threshold", "", ("consequence",), decimals=0),
    Metric(
        "observed_risk",
        "Observed risk",
        "case_mix",
        "Observed risk is the share who have the outcome, allowing for loss to follow-up and for sampling.",
        ("timed",),
        scale="rate",
        decimals=3,
        limits=UNIT,
    ),
    _concordance(
        "harrell_c",
        "Harrell's C",
        "C is the share of pairs in which the higher risk had the event first.",
        "timed",
    ),
    _slope("hazard_slope", "Cox slope", "Under 1 the hazards are too extreme.", "timed"),
    Metric("patient_days", "Patient-days", "case_mix", "", ("episodic",), decimals=0),
    Metric(
        "alert_rate",
        "Alerts per 100 patient-days",
        "threshold",
        "An alert is raised each time that the score rises to the threshold.",
        ("episodic",),
        scale="log",
        decimals=1,
        limits=POSITIVE,
    ),
    Metric(
        "lead_time",
        "Lead time, hours",
        "threshold",
        "Lead time runs from the first alert to the event: it is the mean of the middle half of the times.",
        ("episodic",),
        scale="log",
        direction="higher",
        decimals=1,
        limits=POSITIVE,
    ),
    Metric("lead_time_median", "Median lead time", "threshold", "", ("episodic",), decimals=1),
    Metric("model_based_auroc", "Model-based AUROC", "case_mix", decimals=3),
    Metric("lp_mean", "Linear predictor, mean", "case_mix"),
    Metric("lp_sd", "Linear predictor, SD", "case_mix"),
    Metric("net_benefit", "Net benefit", "comparison", "", ("paired",), direction="higher"),
    Metric("log_loss", "Log loss", "comparison", direction="lower", ideal=0),
)
METRICS = {metric.key: metric for metric in _ALL}


def metric_keys(trait: Trait, *bases: Basis) -> tuple[str, ...]:
    """The metrics that have a trait, in the order of every table; with `bases`, those of them alone."""
    return tuple(each.key for each in _ALL if trait in each.traits and (not bases or each.basis in bases))
