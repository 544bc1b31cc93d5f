"""Errors from a table and three design effects, against those from the rows. Data are simulated."""

import numpy as np
import pytest
from scipy.special import expit

from sitefit.domain.outcome import Outcome
from sitefit.stats.benefit import net_benefit, net_benefit_from_counts
from sitefit.stats.design_effects import DesignEffects
from sitefit.stats.rates import Confusion, rates, rates_from_counts


def case_control(generator):
    risk = expit(generator.normal(-3, 1, 30_000))
    event = generator.random(len(risk)) < risk
    share = np.where(event, generator.uniform(0.3, 1), generator.uniform(0.03, 0.3))
    kept = generator.random(len(risk)) < share
    return Outcome(event=event[kept], weight=1 / share[kept]), risk[kept]


def visits(generator):
    patient = np.repeat(np.arange(2000), 1 + generator.poisson(generator.uniform(1, 4), 2000))
    seen, unseen = generator.normal(size=(2, 2000))[:, patient]
    logit = -2 + seen + generator.normal(0, 0.4, len(patient))
    return Outcome(event=generator.random(len(patient)) < expit(logit + unseen), patient=patient), expit(
        logit
    )


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("sample", "tolerance"), [(case_control, 0.01), (visits, 0.25)])
def test_each_figure_has_about_the_error_that_the_rows_give(sample, tolerance, seed):
    generator = np.random.default_rng(seed)
    outcome, risk = sample(generator)
    threshold = np.quantile(risk, generator.uniform(0.3, 0.8))
    flagged = risk >= threshold
    wrong, table = flagged != outcome.event, Confusion.of(outcome, flagged)
    effects = DesignEffects(
        outcome.design_effect(outcome.event),
        *(outcome.design_effect(wrong & members, members) for members in outcome.classes),
        has_visits=outcome.patient is not None,
    )
    found = rates_from_counts(table, effects) | {
        "benefit": net_benefit_from_counts(table, threshold, effects)
    }
    exact = rates(outcome, flagged) | {"benefit": net_benefit(outcome, risk, threshold=threshold)}
    for key, truth in exact.items():
        assert found[key].value == pytest.approx(truth.value), key
        assert found[key].se == pytest.approx(truth.se, rel=tolerance), key


def test_a_rate_of_one_keeps_the_effect_of_its_own_class():
    found = rates_from_counts(Confusion(tp=60, fn=0, fp=100, tn=900), DesignEffects(2, 3, 9))
    twenty = rates_from_counts(Confusion(tp=20, fn=0, fp=100, tn=900))
    assert found["sensitivity"].low == pytest.approx(twenty["sensitivity"].low)
