"""One logistic model from several sites' fits, in one exchange (Jonker et al., arXiv:2302.07677)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit.models.arrays import Floats
from sitefit.models.card import Card
from sitefit.models.design import Design
from sitefit.models.model import Model
from sitefit.models.survival import Survival
from sitefit.protocol.plan import Develop
from sitefit.protocol.release import Developed
from sitefit.stats.logistic import expit


@dataclass(frozen=True)
class CombinedModel:
    """The model of all sites. `held_out` has, for each site, the model of the others, if there are any."""

    model: Model
    held_out: dict[str, Model]


def combine(
    develop: Develop,
    fits: Mapping[str, Developed],
    *,
    name: str,
    outcome: str,
    card: Card | None = None,
    target_sensitivity: float = 0.85,
    survival: Survival | None = None,
) -> CombinedModel:
    """β = (ΣHᵢ − (k − 1)Λ)⁻¹ ΣHᵢβᵢ, which counts the prior Λ once. Each site imputes for itself.

    βᵢ is a site's ridge fit, intercept first, and Hᵢ the curvature there, prior included, both in raw units.
    """
    size = Design(develop.features).width + 1
    prior = develop.prior_precision * np.eye(size)
    checked = {site: _checked(site, fits[site], size) for site in sorted(fits)}

    def model_of(sites: Sequence[str]) -> Model:
        information = sum(checked[site][1] - prior for site in sites)
        pull = sum(checked[site][1] @ checked[site][0] for site in sites)
        coefficients = _solve(information + prior, np.asarray(pull))
        return Model.from_layers(
            develop.features,
            [(coefficients[1:, None], coefficients[:1])],
            name=name,
            outcome=outcome,
            threshold=_threshold(coefficients, np.asarray(information), target_sensitivity),
            card=(card or Card()).model_copy(update={"developed_at": tuple(sites)}),
            survival=survival,
        )

    others = {site: [other for other in checked if other != site] for site in checked}
    return CombinedModel(
        model_of(list(checked)), {site: model_of(rest) for site, rest in others.items() if rest}
    )


def _checked(site: str, fit: Developed, size: int) -> tuple[Floats, Floats]:
    coefficients, curvature = (np.asarray(each, float) for each in (fit.coefficients, fit.curvature))
    if coefficients.shape != (size,) or curvature.shape != (size, size):
        raise BadInput(
            f"The fit from {site} does not have the plan's {size} coefficients. Retry that site.",
            code=Code.FIT_FAILED,
        )
    return coefficients, (curvature + curvature.T) / 2


def _solve(curvature: Floats, pull: Floats) -> Floats:
    try:
        np.linalg.cholesky(curvature)
    except np.linalg.LinAlgError:
        raise BadInput(
            "The sites' fits cannot be combined, as some features are collinear. Leave one out, or raise "
            "prior_precision.",
            code=Code.FIT_FAILED,
        ) from None
    return np.asarray(np.linalg.solve(curvature, pull))


def _threshold(coefficients: Floats, information: Floats, sensitivity: float) -> float:
    """An approximation to the threshold for `sensitivity`, since no patient's risk is at hand.

    The information gives the mean m and variance v of the logit L among patients weighted by p(1 − p).
    Events are weighted by p, which is that times 1 + exp(L). If L is normal under the first weighting, then
    among events it is a mixture of N(m, v) and N(m + v, v), with odds exp(m + v/2) on the second.
    """
    total = max(information[0, 0], 1e-12)
    mean = information[0] @ coefficients / total
    variance = max(coefficients @ information @ coefficients / total - mean**2, 1e-12)
    lower, upper = (NormalDist(centre, math.sqrt(variance)) for centre in (mean, mean + variance))
    share = expit(mean + variance / 2)
    cuts = np.linspace(lower.inv_cdf(1 - sensitivity), upper.inv_cdf(1 - sensitivity), 200)
    missed = [(1 - share) * lower.cdf(cut) + share * upper.cdf(cut) for cut in cuts]
    return float(f"{np.interp(1 - sensitivity, missed, expit(cuts)):.2g}")
