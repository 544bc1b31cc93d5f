"""The fixed words in which a site states what it found (release rule 4)."""

from typing import Literal

from sitefit.domain.method import MethodKey

# The simplest method that the data support, or why none can be named.
FirstChoice = Literal[MethodKey, "too_few_events", "no_discrimination"]
Choice = Literal[FirstChoice, "no_benefit", "missing_inputs", "missing_outcomes"]

# Why a part of a release was left out.
Withheld = Literal["under_floor", "similar_population", "one_group", "close_to_another"]

# What lies behind a verdict. The "first" codes are those of 0.1.0, which every approval covers.
FirstEvidence = Literal[
    "calibration_holds",
    "intercept_differs",
    "slope_differs",
    "coefficients_differ",
    "fine_tuning_gains",
    "threshold_holds",
    "threshold_misses",
]
Evidence = Literal[
    FirstEvidence,
    "calibration_tolerable",
    "ranking_unclear",
    "benefit_shown",
    "benefit_unclear",
    "flags_uninformative",
    "outcome_often_blank",
]

# Why a method was not run for a model.
Declined = Literal[
    "too_few_events",
    "not_trainable",
    "not_a_score",
    "reversed_ranking",
    "target_out_of_reach",
    "fit_failed",
    "needs_torch",
]

# The main analysis, and the sensitivity analyses that a plan can add to it.
Variant = Literal["primary", "local_scaling", "secondary_outcome", "complete_cases", "multiple_imputation"]
