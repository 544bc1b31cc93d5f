from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from sitefit import SitefitError
from sitefit.domain.codes import Code
from sitefit.domain.feature import Feature
from sitefit.domain.horizon import Horizon
from sitefit.models.combine import combine
from sitefit.protocol.plan import Develop, PinnedPlan, Plan
from sitefit.protocol.release import Developed
from sitefit_agent import develop
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.learning.development.at_site import develop_at_site, without_rare_values
from sitefit_agent.learning.development.baseline import fit_like
from sitefit_agent.learning.fitted import Decline
from sitefit_agent.learning.preprocess import fit_preprocessing
from tests.development.patients import FEATURES, cohort_of, patients
from tests.support.releases import followed, hazards

QUICK = {"learning_rates": [0.01], "dropouts": [0], "epochs": 10}


def plan_for(features, outcome="death", **settings):
    plan = Plan(name="study", outcome=outcome, develop=Develop(features=features, **settings))
    return PinnedPlan(plan=plan, stage="develop", outcome=outcome, models=(), lead="lead")


def at_site(cohort, **settings):
    return develop_at_site(cohort, plan_for(cohort.features, **settings), seed=0)


def test_a_sites_model_predicts_well_and_carries_none_of_its_values():
    cohort, new = cohort_of(patients(2000, gaps=0.1)), cohort_of(patients(2000, seed=1))
    model = at_site(cohort).model
    manifest = model.manifest
    assert (manifest.scaling, manifest.fill, manifest.centre, manifest.features) == (
        "local",
        (),
        (),
        cohort.features,
    )
    assert model.threshold == float(f"{model.threshold:.2g}")
    predicted = model.risks(new.values, fit_preprocessing(model, new.values))
    assert roc_auc_score(new.outcome.event, predicted) > 0.73
    assert np.mean(predicted[new.outcome.event] >= model.threshold) == pytest.approx(0.85, abs=0.06)


def test_networks_past_one_parameter_for_three_training_patients_are_skipped():
    cohort = cohort_of(patients(400))
    developed = at_site(cohort, kind="mlp", widths=[14, 15, 64], **QUICK)
    assert developed.training_patients == pytest.approx(300, abs=1)
    assert (developed.model.parameters, developed.skipped_widths) == (99, (15, 64))
    with pytest.raises(SitefitError) as refusal:
        at_site(cohort, kind="mlp", widths=[15])
    assert refusal.value.code == Code.MODEL_TOO_LARGE


@pytest.mark.parametrize(("count", "hidden"), [(1, True), (7, True), (8, False)])
def test_a_rare_level_leaves_no_trace_in_the_curvature(count, hidden):
    frame = patients(600).assign(
        id=np.arange(600) // 2, ward=lambda rows: rows.ward.replace("surgical", "acute"), dose=0.0
    )
    frame.loc[frame.id < count, ["ward", "dose"]] = ["surgical", 2.5]
    developed = at_site(cohort_of(frame, [*FEATURES, "dose"], patient_id="id"), multi_site=True)
    assert (not developed.curvature[-2:, :-2].any()) == hidden
    assert (developed.coefficients[-2:] == pytest.approx(0, abs=1e-9)) == hidden


def test_the_threshold_follows_the_plans_target():
    cohort = cohort_of(patients(1000))
    pinned = plan_for(cohort.features)
    pinned = pinned.model_copy(update={"plan": pinned.plan.model_copy(update={"target_specificity": 0.9})})
    model = develop_at_site(cohort, pinned, seed=0).model
    predicted = model.risks(cohort.values, fit_preprocessing(model, cohort.values))
    assert np.mean(predicted[~cohort.outcome.event] < model.threshold) == pytest.approx(0.9, abs=0.01)


def test_a_number_that_few_patients_have_is_not_used():
    cohort = cohort_of(patients(100))
    values = cohort.values.copy()
    values[7:, 0] = np.nan
    assert np.isnan(without_rare_values(replace(cohort, values=values)).values[:, 0]).all()


def released(fit):
    return Developed.model_construct(coefficients=fit.coefficients.tolist(), curvature=fit.curvature.tolist())


def test_a_single_sites_fit_combines_to_itself():
    cohort = cohort_of(patients(500))
    fit = at_site(cohort, multi_site=True, prior_precision=2)
    settings = Develop(features=cohort.features, multi_site=True, prior_precision=2)
    site = released(fit)
    combined = combine(settings, {"north": site, "south": site}, name="both", outcome="death")
    alone = combined.held_out["south"]
    assert alone.manifest.card.developed_at == ("north",)
    assert alone.layers[0][0][:, 0] == pytest.approx(fit.coefficients[1:])


def test_sites_that_lose_patients_still_combine_to_the_true_risk_by_a_horizon():
    features, horizon = [Feature(name="x"), Feature(name="z")], Horizon(5, "years")
    plan, fits = plan_for(features, "y", multi_site=True), {}
    for seed, loss in enumerate([0.02, 0.1, 0.25]):
        snapshot = Snapshot.of(followed(4000, seed=seed, loss=loss)).with_follow_up(
            "y", time="years", unit="years"
        )
        fit = develop_at_site(snapshot.cohort(features, "y", horizon=horizon), plan, seed=0)
        fits[f"site {seed}"] = released(fit)
    model = combine(plan.plan.develop, fits, name="m", outcome="y").model
    values = followed(4000, seed=9)[["x", "z"]].to_numpy()
    predicted, true = model.risks(values, fit_preprocessing(model, values)), hazards().risks(values)
    assert predicted.mean() == pytest.approx(true.mean(), rel=0.04)
    assert np.abs(predicted - true).mean() < 0.02


@pytest.mark.slow
def test_one_exchange_matches_the_pooled_file_on_the_stroke_trial(real_data):
    frame = pd.read_csv(real_data / "ist.csv").dropna(subset="dead_6m")
    frame = frame[frame.groupby("country").dead_6m.transform("sum") >= 90]
    names = [
        "age",
        "sex",
        "conscious",
        "sbp",
        "delay_hours",
        "atrial_fibrillation",
        "infarct_visible",
        "subtype",
    ]
    features = Snapshot.of(frame).infer_features(names)
    plan = plan_for(features, "dead_6m", multi_site=True)
    cohorts = {site: Snapshot.of(rows).cohort(features, "dead_6m") for site, rows in frame.groupby("country")}
    fits = {site: develop_at_site(cohort, plan, seed=0) for site, cohort in cohorts.items()}
    sent = {site: released(fit) for site, fit in fits.items()}
    combined = combine(plan.plan.develop, sent, name="stroke", outcome="dead_6m")
    pooled = develop(frame, outcome="dead_6m", features=names, cluster="country")
    assert len(pooled.result.clusters) == len(cohorts) > 5
    for each in pooled.result.clusters:
        cohort, model = cohorts[each.cluster], combined.held_out[each.cluster]
        predicted = model.risks(cohort.values, fit_preprocessing(model, cohort.values))
        assert roc_auc_score(cohort.outcome.event, predicted) == pytest.approx(
            each.metrics["auroc"].value, abs=0.003
        )
    assert combined.model.threshold == pytest.approx(pooled.model.threshold, abs=0.015)


@pytest.mark.parametrize("options", [{}, {"kind": "mlp", "widths": [6], **QUICK}])
def test_the_baseline_has_the_models_shape_and_none_of_its_knowledge(options):
    backwards = patients(500).assign(death=lambda rows: 1 - rows.death)
    model = develop(backwards, outcome="death", features=FEATURES, validate="none", **options).model
    cohort = cohort_of(patients(3000, seed=1))
    with pytest.raises(Decline, match="too_few_events"):
        fit_like(model, cohort, [np.arange(2000), np.arange(10)], seed=0)
    [fitted] = fit_like(model, cohort, [np.arange(2000)], seed=0)
    assert fitted.parameters == model.parameters
    assert roc_auc_score(cohort.outcome.event[2000:], fitted.risks(cohort.values[2000:])) > 0.7
