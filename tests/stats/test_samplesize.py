import math

import numpy as np
import pytest
from scipy.special import expit

from sitefit import BadInput, stats
from sitefit.stats import RiskDistribution
from tests.support.command import sitefit, sitefit_json


def sizes(size):
    return [criterion.n for criterion in size.criteria]


def test_the_bmj_validation_example():
    arguments = "--prevalence 0.43 --auroc 0.77 --beta 1.33 1.75 --oe-width 0.22 --slope-width 0.3"
    size = sitefit_json("samplesize", "validation", *arguments.split())
    assert [criterion["n"] for criterion in size["criteria"]] == [423, 949, 347]
    assert (size["n"], size["notes"]) == (949, [])


def test_rileys_validation_example_and_its_inconsistent_risks():
    size = stats.validation_size(
        prevalence=0.018,
        auroc=0.8,
        risks=RiskDistribution.normal(-5, 2.5),
        oe_width=1,
        threshold=0.08,
        sensitivity=0.53,
        specificity=0.96,
    )
    assert (sizes(size), size.events) == ([906, 4554, 4252, 6443], 116)
    assert size.notes == ("These risks imply a prevalence of 0.0523, not 0.018. Check both.",)


def test_the_pmsampsize_example():
    assert sizes(stats.development_size(prevalence=0.174, parameters=24, r_squared=0.288)) == [623, 662, 221]
    done = sitefit("samplesize", "development", "--prevalence", 0.174, "--parameters", 24, "--r2", 0.288)
    assert done.stdout.startswith("You need 662 patients, of whom about 116 will have the outcome.")


@pytest.mark.parametrize(
    ("prevalence", "parameters", "auroc", "n"), [(0.174, 24, 0.89, 661), (0.05, 25, 0.88, 1896)]
)
def test_an_auroc_gives_pmsampsizes_answer_within_its_simulation_error(prevalence, parameters, auroc, n):
    size = stats.development_size(prevalence=prevalence, parameters=parameters, auroc=auroc)
    assert size.n == pytest.approx(n, rel=0.005)


def test_risks_inferred_from_an_auroc_give_the_precision_promised():
    risks, generator = RiskDistribution.from_auroc(0.8, 0.2), np.random.default_rng(0)
    size = stats.validation_size(prevalence=0.2, auroc=0.8, slope_width=0.04)
    risk = expit(generator.choice(risks.logit, size.n, p=risks.weight))
    found = stats.metrics(generator.random(size.n) < risk, risk, threshold=0.3)
    assert (risks.prevalence, found["auroc"].value) == pytest.approx((0.2, 0.8), abs=0.01)
    assert found["calibration_slope"].high - found["calibration_slope"].low == pytest.approx(0.04, rel=0.03)
    assert risks.rates_at(0.3) == pytest.approx(
        (found["sensitivity"].value, found["specificity"].value), abs=0.015
    )
    assert RiskDistribution.of(risk).slope_variance() == pytest.approx(risks.slope_variance(), rel=0.02)


def test_events_needed():
    assert stats.events_needed(0.43, oe_width=0.22) == 182
    assert stats.events_needed(0.43, auroc=0.77, oe_width=1) == 150


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prevalence": 15}, "Write 15% as 0.15"),
        ({"prevalence": math.nan}, "prevalence is nan"),
        ({"auroc": 0.4}, "from 0.501"),
        ({"oe_width": 0}, "positive width"),
        ({"sensitivity": 0.8}, "Give their threshold"),
        ({"sensitivity": 0.8, "threshold": 0.1}, "Give both"),
    ],
)
def test_bad_plans_are_named(change, message):
    with pytest.raises(BadInput, match=message):
        stats.validation_size(**{"prevalence": 0.1, "auroc": 0.8} | change)


def test_nagelkerkes_r2_is_recognised():
    done = sitefit(
        "samplesize", "development", "--prevalence", 0.05, "--parameters", 9, "--r2", 0.4, status=2
    )
    assert "If it is Nagelkerke's, multiply it by 0.328" in done.stderr
