"""Each batched step against a slow, obvious one."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from sitefit.domain.outcome import Outcome
from sitefit.models.design import Design
from sitefit.stats.logistic import expit
from sitefit.stats.summary import metrics
from sitefit_agent.learning.development.bootstrap import resample_weights
from sitefit_agent.learning.development.final_model import pipeline_for
from sitefit_agent.learning.development.grid_search import fitting_weights
from sitefit_agent.learning.development.matching import match_controls
from sitefit_agent.learning.development.performance import bootstrap_and_test
from sitefit_agent.learning.development.pipeline import Failure, inner_folds, repeated_rows
from sitefit_agent.learning.development.recipe import Recipe
from sitefit_agent.learning.preprocess import fresh_preprocessing
from tests.development.patients import cohort_of, patients

SMALL_NETWORK = {"kind": "mlp", "widths": [4], "learning_rates": [0.01], "dropouts": [0], "epochs": 5}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"C": np.inf, "solver": "newton-cholesky"}),
        ({"penalty": "ridge", "penalty_strength": 20}, {"C": 1 / 20, "solver": "newton-cholesky"}),
        ({"penalty": "lasso", "penalty_strength": 5}, {"C": 1 / 5, "l1_ratio": 1, "solver": "saga"}),
    ],
)
def test_each_resample_is_imputed_scaled_and_fitted_on_its_own_rows(ours, theirs):
    cohort = cohort_of(patients(250, gaps=0.4))
    design, weights = Design(cohort.features), np.array([resample_weights(cohort, seed) for seed in range(8)])
    fits = pipeline_for(cohort, Recipe(**ours)).fit(weights, range(8))
    assert len({fit.preprocessing.fill[2] for fit in fits}) > 3
    for fit, rows in zip(fits, map(repeated_rows, weights), strict=True):
        fill = fresh_preprocessing(design, cohort.values[rows]).fill
        inputs = design.inputs(cohort.values, design.unscaled(fill))
        inputs = (inputs - inputs[rows].mean(axis=0)) / inputs[rows].std(axis=0)
        slow = LogisticRegression(tol=1e-9, max_iter=5000, **theirs).fit(
            inputs[rows], cohort.outcome.event[rows]
        )
        assert fit.preprocessing.fill[2:] == pytest.approx(fill[2:])
        assert fit.logits == pytest.approx(slow.decision_function(inputs), abs=2e-3)


@pytest.mark.parametrize(("rare", "events"), [(0, 0), (600, 1), (3, 1)])
@pytest.mark.parametrize("recipe", [{}, {"penalty": "ridge", "penalty_strength": 20}])
def test_refits_near_the_original_end_where_any_refit_does(recipe, rare, events):
    """A sample may lack a rare level, or its one event."""
    cohort = cohort_of(patients(6000, gaps=0.2))
    values, event = cohort.values.copy(), cohort.outcome.event
    if rare:
        values[:, 1] = 0
        values[[*np.flatnonzero(event)[:events], *np.flatnonzero(~event)[: rare - events]], 1] = 1
    pipeline = pipeline_for(replace(cohort, values=values), Recipe(**recipe))
    near = pipeline.near(*pipeline.fit(np.ones((1, len(cohort))), [0]))
    assert (near._nearby is None) == (rare == 3)
    weights = np.array([resample_weights(cohort, seed) for seed in range(12)])
    quick, plain = near.fit(weights, range(12)), pipeline.fit(weights, range(12))
    assert any(fit.stabilised for fit in plain) == bool(rare and not recipe)
    for one, other in zip(quick, plain, strict=True):
        assert (one.stabilised, one.reduced) == (other.stabilised, other.reduced)
        np.testing.assert_allclose(one.logits, other.logits, atol=5e-3)


@settings(max_examples=25)
@given(
    st.integers(0, 10**6), st.sampled_from([0.2, 1, 3]), st.sampled_from([0, 3]), st.sampled_from([0, 300])
)
def test_weighted_metrics_equal_those_of_the_repeated_rows(seed, slope, decimals, outlier):
    generator = np.random.default_rng(seed)
    truth = generator.normal(-1, 1.5, 300)
    outcome, weights = generator.random(300) < expit(truth), generator.poisson(size=(1, 300)).astype(float)
    logits = (slope * truth + generator.normal() + outlier * (np.arange(300) == 0)).round(decimals)
    single = logits[None].astype(np.float32)
    own = generator.integers(1, 4, 300).astype(float) if seed % 2 else None
    observed = Outcome(outcome, weight=own)
    found = bootstrap_and_test(observed, single, expit(single), single >= np.median(single), weights)
    for scores, rows in zip(
        found, map(repeated_rows, (weights[0] * observed.weights, observed.weights)), strict=True
    ):
        flagged = (single >= np.median(single))[0, rows]
        exact = metrics(outcome[rows], expit(logits[rows]), logit=logits[rows], flagged=flagged)
        for key, [value] in scores.items():
            expected = np.nan if exact[key].value is None else exact[key].value
            assert value == pytest.approx(expected, abs=1e-4, nan_ok=True), key


@pytest.mark.parametrize(
    "recipe", [{}, {"penalty": "ridge"}, {"penalty": "lasso", "matched_controls": True}, SMALL_NETWORK]
)
def test_held_out_rows_have_no_bearing_on_a_refit(recipe):
    cohort = cohort_of(patients(400, gaps=0.2))
    kept = np.arange(400) % 4 > 0
    values = cohort.values.copy()
    values[~kept, 0] += 25
    values[~kept, 2] *= 0.5
    other = replace(
        cohort, values=values, outcome=replace(cohort.outcome, event=cohort.outcome.event ^ ~kept)
    )
    [one], [two] = (
        pipeline_for(each, Recipe(**recipe)).fit(kept[None] * 1.0, [0]) for each in (cohort, other)
    )
    assert one.logits[kept] == pytest.approx(two.logits[kept], abs=2e-3)
    assert one.cut == pytest.approx(two.cut, abs=2e-3)


def test_the_rows_that_set_a_networks_threshold_do_not_train_it():
    cohort, everyone = cohort_of(patients(400)), np.ones((1, 400))
    reserved = fitting_weights(cohort, everyone[0], seed=0) == 0
    other = replace(cohort, values=cohort.values + np.outer(reserved, [9, 0, 0, 0]))
    [one], [two] = (
        pipeline_for(each, Recipe(**SMALL_NETWORK)).fit(everyone, [0]) for each in (cohort, other)
    )
    assert reserved.sum() == pytest.approx(100, abs=1)
    assert np.array_equal(one.logits[~reserved], two.logits[~reserved]) and one.cut != two.cut
    assert 0.85 <= np.mean(one.logits[reserved & cohort.outcome.event] >= one.cut) < 0.9


def test_a_patients_visits_are_drawn_together_and_share_an_inner_fold():
    cohort = cohort_of(patients(600).assign(id=np.arange(600) // 3), patient_id="id")
    weights = resample_weights(cohort, 1)
    fold = inner_folds(cohort, weights, seed=1)
    assert len(set(zip(cohort.patient, weights, fold, strict=True))) == 200
    assert weights.sum() == 600 and weights.max() > 1


def test_each_failure_is_named_and_spoils_no_other_fit():
    cohort = cohort_of(patients(300))
    ward, divided = cohort.values[:, 3], (cohort.values[:, 0] > 60) == cohort.outcome.event
    rows = [~cohort.outcome.event, divided, (ward < 2) | ~cohort.outcome.event, ward < 2, ward > 0, ward >= 0]
    fits = pipeline_for(cohort, Recipe()).fit(np.array(rows, dtype=float), range(6))
    assert fits[:2] == [Failure.TOO_FEW_EVENTS, Failure.SEPARATION]
    assert [(fit.stabilised, fit.reduced) for fit in fits[2:]] == [(1, 0), (0, 1), (0, 1), (0, 0)]
    assert -5 < fits[2].layers[0][0][-1] < -1
    assert fits[3].layers[0][0][-1] == pytest.approx(0, abs=1e-9)


def test_matching_draws_twenty_controls_a_case_and_counts_the_shortfall():
    cohort = cohort_of(patients(20_000, intercept=-4.5))
    matched, age = match_controls(cohort, np.ones(20_000), seed=0), cohort.values[:, 0]
    counts, controls = matched.counts, ~cohort.outcome.event & (matched.weights > 0)
    assert matched.weights.max() == 1 and counts.cases == cohort.outcome.event_rows
    assert counts.controls == controls.sum() == 20 * counts.cases - counts.shortfall
    assert 0 < counts.shortfall < counts.controls / 5
    assert (
        abs(age[controls].mean() - age[cohort.outcome.event].mean())
        < 4
        < age[cohort.outcome.event].mean() - age.mean()
    )
