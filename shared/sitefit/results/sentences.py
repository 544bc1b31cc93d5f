"""Findings in plain words. A local run and a study use the same ones, with exact or released figures."""

from collections.abc import Mapping

from sitefit.domain.estimate import Estimate
from sitefit.domain.method import METHODS, MethodKey
from sitefit.protocol.findings import Declined, Variant, Withheld

LOCAL_SCALING_NOTE = (
    "Inputs were standardised on these patients, so calibration assumes the development case mix."
)

DECLINED: dict[Declined, str] = {
    "too_few_events": "too few events: the fitting rows need 10 patients with the outcome and 10 without",
    "not_trainable": "the model has no weights that this method can train",
    "not_a_score": "a yes/no test gives no risk or score to recalibrate",
    "reversed_ranking": "higher scores go with fewer events here, so check how the outcome is coded",
    "target_out_of_reach": "no threshold reaches the target on these patients with the confidence asked for",
    "fit_failed": "the fit did not converge",
    "needs_torch": "it trains a network, and torch is not installed",
}

TOO_CLOSE = "withheld, since 7 patients or fewer lie between this threshold and another"
WITHHELD: dict[Withheld, str] = {
    "under_floor": "too few patients with or without the outcome: by default a metric needs 20 of each, "
    "before rounding",
    "similar_population": "withheld, since these patients are nearly the same as those behind another figure",
    "one_group": "withheld, since no two groups each have enough patients with and without the outcome",
    "close_to_another": TOO_CLOSE,
}
NO_FIGURES: dict[str, str] = dict((*DECLINED.items(), *WITHHELD.items()))

VARIANTS: dict[Variant, str] = {
    "primary": "Main analysis",
    "local_scaling": "Local scaling in place of the published scaler",
    "secondary_outcome": "Secondary outcome",
    "complete_cases": "Complete cases",
    "multiple_imputation": "Multiple imputation",
}
SAMPLED_NOTE = "Estimates use sampling weights. Numbers of patients and events are those of the sample."
# Stored baselines and archives are known to be simulated by these words, so they never change.
SIMULATED_NOTE = "These figures are from simulated data."
_SLIGHT_DESIGN_EFFECT = 1.1


def under_method(method: MethodKey) -> str:
    """What follows a model's name when its figures are not for the model as it is."""
    return f" under the method “{METHODS[method].label}”" if METHODS[method].adapts else ""


def weighting_notes(sampled: bool, loss_depends_on_risk: bool) -> tuple[str, ...]:
    notes = {
        SAMPLED_NOTE: sampled,
        "Loss to follow-up depends on predicted risk (p < 0.01), which the weights allow for.": (
            loss_depends_on_risk
        ),
    }
    return tuple(words for words, holds in notes.items() if holds)


def events_in_words(*, has_visits: bool) -> str:
    """What advice on size counts. With repeat visits, a table's events are visits, and these are fewer."""
    return "patients with the outcome" if has_visits else "events"


def precision_note(
    n: int, events: int, metrics: Mapping[str, Estimate], *, has_visits: bool = False
) -> str | None:
    """How the events compare with those that precise estimates need (Riley et al., Stat Med 2021)."""
    from sitefit.stats.intervals import Z
    from sitefit.stats.samplesize import events_needed

    if not n or not events or events >= n:
        return None
    area, ratio = (metrics.get(key, Estimate(None)) for key in ("auroc", "oe_ratio"))
    # An AUROC with no interval, as under separation, says nothing of the sample that it needs.
    auroc = None if area.low is None else area.value
    risks = ratio.value is not None or auroc is None
    aims = ["O/E to within 10%"] * risks + ["AUROC to within 0.05"] * (auroc is not None)
    aim = f"to estimate {' and '.join(aims)}"
    # The formulas are for independent patients. O/E's own error shows what visits or weights cost.
    effect = (ratio.se / ratio.value) ** 2 / (1 / events - 1 / n) if ratio.se and ratio.value else 1
    if effect > _SLIGHT_DESIGN_EFFECT:
        # AUROC has a design effect of its own, so its need follows from its own error.
        for_area = events * (Z * area.se / 0.05) ** 2 if auroc is not None and area.se else 0
        needed = round(max(events_needed(events / n) * effect, for_area))
        aim = f"{aim} at a design effect of {effect:.1f}"
    else:
        needed = events_needed(events / n, auroc=auroc, oe_width=0.2 if risks else None)
    counted = events_in_words(has_visits=has_visits)
    if events >= needed:
        return f"{events:,} {counted} are enough {aim}."
    return f"About {needed:,} {counted} are needed {aim}, and this sample has {events:,}."
