"""How many patients a study needs, by the criteria of Riley et al. (Stat Med 2019 and 2021)."""

import math
from dataclasses import dataclass

from sitefit.errors import BadInput
from sitefit.stats.accuracy import max_r_squared
from sitefit.stats.inputs import check_proportion
from sitefit.stats.risk_distribution import RiskDistribution

_Z = 1.96  # as in the published examples
_SMALLEST = 1e-6


@dataclass(frozen=True, slots=True)
class Criterion:
    name: str
    aim: str
    n: int
    events: int


@dataclass(frozen=True, slots=True)
class SampleSize:
    """`n` and `events` are those of the most demanding criterion."""

    n: int
    events: int
    criteria: tuple[Criterion, ...]
    notes: tuple[str, ...] = ()


def validation_size(
    *,
    prevalence: float,
    auroc: float,
    risks: RiskDistribution | None = None,
    oe_ratio: float = 1.0,
    oe_width: float = 0.2,
    slope_width: float = 0.2,
    auroc_width: float = 0.1,
    threshold: float | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    benefit_width: float = 0.2,
) -> SampleSize:
    """The patients needed for 95% intervals no wider than those given.

    Without `risks`, their spread is inferred from the AUROC. A clinical `threshold` adds a criterion for
    standardised net benefit, at the sensitivity and specificity given or else implied by the risks.
    """
    _check_prevalence(prevalence)
    check_proportion(auroc, "expected AUROC")
    notes = _notes_on(risks, prevalence)
    risks = risks or RiskDistribution.from_auroc(auroc, prevalence)
    sizes = [
        ("oe_ratio", f"O/E interval {oe_width:g} wide", _for_oe(prevalence, oe_ratio, oe_width)),
        (
            "calibration_slope",
            f"slope interval {slope_width:g} wide",
            risks.slope_variance() / _se(slope_width, "slope") ** 2,
        ),
        ("auroc", f"AUROC interval {auroc_width:g} wide", _for_auroc(prevalence, auroc, auroc_width)),
    ]
    if threshold is not None:
        rates = _rates_at(threshold, sensitivity, specificity, risks)
        aim = f"standardised net benefit interval {benefit_width:g} wide"
        sizes.append(("net_benefit", aim, _for_benefit(prevalence, threshold, *rates, benefit_width)))
    elif sensitivity is not None or specificity is not None:
        raise BadInput("Sensitivity and specificity are used only for net benefit. Give their threshold too.")
    return _largest(sizes, prevalence, notes)


def development_size(
    *,
    prevalence: float,
    parameters: int,
    r_squared: float | None = None,
    auroc: float | None = None,
    shrinkage: float = 0.9,
) -> SampleSize:
    """The patients needed to fit `parameters` candidate coefficients. For a network it is a lower bound.

    Give the model's expected Cox–Snell `r_squared`, or its `auroc`.
    """
    _check_prevalence(prevalence)
    check_proportion(shrinkage, "shrinkage factor")
    if not 1 <= parameters <= 1e9:
        raise BadInput(f"The number of parameters is {parameters}, but it must be from 1 to a billion.")
    notes: tuple[str, ...] = ()
    if r_squared is None and auroc is not None:
        r_squared = RiskDistribution.from_auroc(auroc, prevalence).r_squared()
        notes = (f"An AUROC of {auroc:g} implies a Cox–Snell R² of {r_squared:.3g}.",)
    elif r_squared is None or auroc is not None:
        raise BadInput("Give the model's expected Cox–Snell R² or its expected AUROC: one, and not both.")
    most = max_r_squared(prevalence)
    if not 1e-15 < r_squared < min(most, shrinkage):
        raise BadInput(
            f"The Cox–Snell R² is {r_squared:g}, but at this prevalence and shrinkage it must be above 0 and "
            f"below {min(most, shrinkage):.3g}. If it is Nagelkerke's, multiply it by {most:.3g}."
        )
    sizes = [
        (
            "shrinkage",
            f"shrinkage factor of {shrinkage:g} or more",
            _for_shrinkage(parameters, r_squared, shrinkage),
        ),
        (
            "optimism",
            "optimism in Nagelkerke's R² of 0.05 or less",
            _for_shrinkage(parameters, r_squared, r_squared / (r_squared + 0.05 * most)),
        ),
        ("mean_risk", "mean risk known to within 0.05", (_Z / 0.05) ** 2 * prevalence * (1 - prevalence)),
    ]
    return _largest(sizes, prevalence, notes)


def events_needed(
    prevalence: float, *, auroc: float | None = None, oe_width: float | None = 0.2, auroc_width: float = 0.1
) -> int:
    """The events needed for an O/E interval of that width, if any, and for AUROC's if its value is given."""
    _check_prevalence(prevalence)
    n = 0 if oe_width is None else _for_oe(prevalence, 1.0, oe_width)
    if auroc is not None:
        n = max(n, _for_auroc(prevalence, auroc, auroc_width))
    return _round_up(_round_up(n) * prevalence)


def _for_oe(prevalence: float, oe_ratio: float, width: float) -> float:
    if not _SMALLEST <= oe_ratio <= 1 / _SMALLEST:
        raise BadInput(f"The expected O/E is {oe_ratio:g}. Give a positive ratio, such as 1.")
    se = math.asinh(_se(width, "O/E") * _Z / oe_ratio) / _Z
    return (1 - prevalence) / (prevalence * se**2)


def _for_auroc(prevalence: float, auroc: float, width: float) -> float:
    """The larger root of A(1−A)[1 + (n/2 − 1)·k] = n²φ(1−φ)·SE²."""
    if not 0 <= auroc <= 1:
        raise BadInput(f"The expected AUROC is {auroc:g}, but it must be from 0 to 1.")
    k = (1 - auroc) / (2 - auroc) + auroc / (1 + auroc)
    scale = auroc * (1 - auroc) / (prevalence * (1 - prevalence) * _se(width, "AUROC") ** 2)
    return scale * k / 4 + math.sqrt((scale * k / 4) ** 2 + scale * (1 - k))


def _for_benefit(
    prevalence: float, threshold: float, sensitivity: float, specificity: float, width: float
) -> float:
    w = (1 - prevalence) * threshold / (prevalence * (1 - threshold))
    variance = (
        sensitivity * (1 - sensitivity) / prevalence
        + w**2 * specificity * (1 - specificity) / (1 - prevalence)
        + w**2 * (1 - specificity) ** 2 / (prevalence * (1 - prevalence))
    )
    # Riley's example and pmvalsampsize round this standard error, and users check against them.
    return variance / float(f"{_se(width, 'net benefit'):.2g}") ** 2


def _for_shrinkage(parameters: int, r_squared: float, shrinkage: float) -> float:
    return parameters / ((shrinkage - 1) * math.log1p(-r_squared / shrinkage))


def _rates_at(
    threshold: float, sensitivity: float | None, specificity: float | None, risks: RiskDistribution
) -> tuple[float, float]:
    check_proportion(threshold, "clinical threshold")
    if sensitivity is None and specificity is None:
        return risks.rates_at(threshold)
    if sensitivity is None or specificity is None:
        raise BadInput("Give both the sensitivity and the specificity at the threshold, or neither.")
    check_proportion(sensitivity, "sensitivity")
    check_proportion(specificity, "specificity")
    return sensitivity, specificity


def _notes_on(risks: RiskDistribution | None, prevalence: float) -> tuple[str, ...]:
    if risks is None:
        return ("The spread of the risks, which sets the slope's criterion, is inferred from the AUROC.",)
    if abs(risks.prevalence - prevalence) > 0.1 * min(prevalence, 1 - prevalence):
        return (f"These risks imply a prevalence of {risks.prevalence:.3g}, not {prevalence:g}. Check both.",)
    return ()


def _se(width: float, of: str) -> float:
    if not _SMALLEST <= width <= 1 / _SMALLEST:
        raise BadInput(f"The width of the {of} interval is {width:g}. Give a positive width, such as 0.2.")
    return width / (2 * _Z)


def _check_prevalence(prevalence: float) -> None:
    check_proportion(prevalence, "prevalence")
    if min(prevalence, 1 - prevalence) < 1e-9:
        raise BadInput(f"The prevalence is {prevalence}: too near 0 or 1 to plan for. Check it.")


def _round_up(n: float) -> int:
    return max(math.ceil(round(n, 9)), 1)


def _largest(sizes: list[tuple[str, str, float]], prevalence: float, notes: tuple[str, ...]) -> SampleSize:
    criteria = tuple(
        Criterion(name, aim, _round_up(n), _round_up(_round_up(n) * prevalence)) for name, aim, n in sizes
    )
    largest = max(criteria, key=lambda criterion: criterion.n)
    return SampleSize(largest.n, largest.events, criteria, notes)
