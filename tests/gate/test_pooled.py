"""The questions that a study answers over its sites, from real releases of simulated ones."""

import json

import numpy as np
import pytest
from scipy.special import expit, logit

from benchmarks.pooled_accuracy import TRUE_RATIO, difference_coverage, mean_ratios
from sitefit.domain.estimate import Estimate
from sitefit.reporting.figures.pooled import benefit
from sitefit.reporting.view import View
from sitefit.results.export import from_json, tidy_rows, to_json, to_plain
from sitefit.results.pooled import StudySites
from sitefit.results.schema import Comparison
from sitefit.stats.benefit import gain_from_counts, net_benefit_from_counts, treat_all
from sitefit.stats.intervals import difference
from sitefit.stats.pooling import pool, pool_differences
from sitefit.stats.rates import Confusion
from tests.support.releases import followed, hazards, logistic, patients, pin, run_study

GOOD, WEAK = logistic("good"), logistic("weak", x=1.0)


def sites(count, n=1500, **settings):
    return {f"site{seed}": patients(n, seed=seed, **settings) for seed in range(count)}


@pytest.fixture(scope="module")
def results():
    """Every site's log odds are 0.5 above the better model's."""
    return run_study(
        sites(5, intercept=-0.5) | {"home": patients(1500, seed=9, slope=-1)},
        WEAK,
        GOOD,
        developed_at=["home"],
        methods=["as_is", "recalibrate"],
        clinical_thresholds=[0.3, 0.45],
        subgroups={"sex": ["female", "male"]},
    )


def test_paired_differences_are_pooled_between_models_and_methods_over_external_sites(results):
    found = {(each.model, each.method, each.against_model): each for each in results.pooled_comparisons}
    assert found["good@1", "recalibrate", "good@1"].differences["brier"].high < 0
    sent = [
        each.differences["auroc"]
        for each in results.comparisons
        if (each.model, each.method, each.against_model) == ("good@1", "as_is", "weak@1")
        and each.site != "home"
    ]
    ours, expected = (
        found["good@1", "as_is", "weak@1"].differences["auroc"],
        pool([each.value for each in sent], [each.se for each in sent]),
    )
    assert (ours.value, ours.low, ours.sites) == (expected.value, expected.low, 5)
    assert set(to_plain(results)["pooled_comparisons"][0]) == {
        *("model", "method", "against_model", "against_method", "differences")
    }
    assert from_json(to_json(results)).pooled_comparisons == results.pooled_comparisons
    assert {"pooled_comparison", "pooled_benefit", "pooled_subgroup"} < {
        row["kind"] for row in tidy_rows(results)
    }


@pytest.mark.parametrize("key", ["auroc", "brier"])
def test_pooled_differences_match_metafor(key, pytestconfig):
    case = pytestconfig.rootpath / "tests" / "stats" / "reference" / "cases" / f"m_{key}_differences.csv"
    pair = {"model": "good@1", "method": "as_is", "against_model": "weak@1", "against_method": "as_is"}
    sent = [
        Comparison(site=f"site{number}", **pair, differences={key: difference(value, se)})
        for number, (value, se) in enumerate(np.loadtxt(case, delimiter=",", skiprows=1))
    ]
    [pooled] = StudySites(pin(WEAK, GOOD), frozenset(each.site for each in sent)).pooled_comparisons(sent)
    ours, r = pooled.differences[key], json.loads(case.with_suffix(".json").read_text())
    assert [
        ours.value,
        ours.tau2,
        ours.low,
        ours.high,
        ours.prediction_low,
        ours.prediction_high,
    ] == pytest.approx([r["estimate"], r["tau2"], *r["ci_floored"], *r["pi_k_minus_2_floored"]], rel=1e-6)


@pytest.mark.slow
def test_pooled_differences_cover_the_truth_and_small_sites_bring_no_bias():
    assert all(0.91 <= share <= 0.99 for share in difference_coverage(6, 0.25, runs=150).values())
    assert mean_ratios(60)["released"][0] == pytest.approx(TRUE_RATIO, abs=0.03)


def test_a_method_that_the_plan_does_not_list_is_not_pooled(results):
    network = StudySites(pin(WEAK, GOOD, clinical_thresholds=[0.3]), frozenset(sites(5)))
    pooled = (*network.pooled_comparisons(results.comparisons), *network.pooled_benefits(results.results))
    assert {each.method for each in pooled} == {"as_is"}


def test_a_site_where_two_sides_never_differ_still_counts():
    none, some = Estimate(0, 0, 0, 0), Estimate(0.02, se=0.005)
    assert pool_differences("brier", [none, some, some], sites=3).value == pytest.approx(0.04 / 3)
    assert pool_differences("brier", [none] * 3, sites=4).sites_missing == 1


def test_every_finding_names_the_better_model(results):
    for words in results.findings.values():
        assert "good@1 is the better model, on AUROC" in words
        assert "Across 5 external sites, using good@1 in place of weak@1 changes AUROC by +0.0" in words


@pytest.mark.parametrize(
    ("count", "models", "said"),
    [
        (3, [logistic("a", x=1.0, w=0.2), logistic("b", x=1.0, w=-0.2)], "cannot tell whether a@1 or b@1"),
        (3, [WEAK, logistic("high", intercept=1)], "weak@1 wins on Brier score, high@1 on AUROC"),
        (2, [WEAK, GOOD], "cannot tell which model is better overall"),
        (1, [GOOD, WEAK], "good@1 is the better model, on AUROC and Brier score. At site0, using good@1"),
        (3, [WEAK, GOOD, logistic("poor", z=0.5)], "good@1 is the best of the 3 models"),
        (3, [WEAK, GOOD, logistic("twin")], "good@1 is better than weak@1 and is not shown to beat twin@1"),
    ],
)
def test_the_finding_claims_no_more_than_the_differences_show(count, models, said):
    assert said in run_study(sites(count, 4000), *models).overall_finding[0]


@pytest.mark.parametrize("threshold", [0.1, 0.6])
def test_the_gain_is_over_the_better_of_treating_all_and_no_one(threshold):
    table = Confusion(tp=200, fn=100, tn=600, fp=100)
    expected = net_benefit_from_counts(table, threshold).value - max(treat_all(0.3, threshold), 0)
    assert gain_from_counts(table, threshold).value == pytest.approx(expected)


def test_pooled_net_benefit_is_near_the_truth(results):
    everyone = patients(200_000, seed=99, intercept=-0.5)
    for each in results.pooled_benefits:
        if (each.model, each.method) == ("good@1", "as_is"):
            flagged = expit(everyone.x + everyone.z / 2 - 1) >= each.threshold
            truth = np.mean(flagged * np.where(everyone.y, 1, -each.threshold / (1 - each.threshold)))
            assert each.net_benefit.low < truth < each.net_benefit.high and each.net_benefit.sites == 5
            assert each.gain.low > 0 and each.chance_of_benefit > 0.95
    assert "The chance that a new hospital benefits" in results.findings["good@1"]


def test_the_chance_of_benefit_is_about_even_where_half_of_the_sites_are_harmed():
    frames = {f"site{seed}": patients(2500, seed=seed, intercept=-1 - 2 * (seed % 2)) for seed in range(6)}
    results = run_study(frames, clinical_thresholds=[0.3])
    assert sum(row.benefits[0].net_benefit.value < 0 for row in results.results) == 3
    assert 0.3 < results.pooled_benefits[0].chance_of_benefit < 0.7
    assert run_study(sites(3), clinical_thresholds=[0.3]).pooled_benefits[0].chance_of_benefit is None


def test_the_pooled_calibration_curve_recovers_a_planted_shift(results):
    [curve] = (each for each in results.pooled_curves if (each.model, each.method) == ("good@1", "as_is"))
    assert len(curve.calibration) > 7
    for at in curve.calibration:
        assert logit(at.observed.value) - logit(at.risk) == pytest.approx(0.5, abs=3 * at.observed.se)
        assert 3 <= at.observed.sites <= 5
    assert not run_study(sites(2)).pooled_curves


def test_sites_that_lack_inputs_are_named_and_left_out_of_a_second_pooling():
    """The better model cannot be told apart while two sites lack the input that only it has."""
    frames, leaning = sites(5, 4000), logistic("leaning", x=1.0, w=0.5)
    frames = {name: each.assign(w=each.x + each.z, x=0.5 * each.x) for name, each in frames.items()}
    for name in ("site3", "site4"):
        frames[name].loc[:3599, "w"] = None
        frames[name]["x"] *= 2
    results = run_study(frames, WEAK, leaning)
    [without] = results.pooled_with_inputs
    complete = run_study({name: frames[name] for name in ("site0", "site1", "site2")}, WEAK, leaning)
    assert without.metrics["auroc"].value == complete.pooled[1].metrics["auroc"].value
    assert without.metrics["auroc"].value > results.pooled[1].metrics["auroc"].value
    assert results.pooled_comparisons_with_inputs[0].differences["auroc"].sites == 3
    words = results.findings["leaning@1"]
    assert "w for 90% of patients at site3" in words and "missing at site3 and site4 for a fair test" in words
    assert "cannot tell" in words and "Without the sites that lack inputs, leaning@1 is better." in words
    assert not complete.pooled_with_inputs and "missing" not in complete.findings["leaning@1"]


def test_a_time_to_an_event_is_pooled_in_the_same_way():
    frames = {f"site{seed}": followed(3000, seed=seed) for seed in range(4)}
    results = run_study(frames, hazards(), clinical_thresholds=[0.2], subgroups={"sex": ["female", "male"]})
    assert results.pooled_benefits[0].gain.low > 0 and len(results.pooled_subgroups) == 2
    for at in results.pooled_curves[0].calibration:
        assert logit(at.observed.value) == pytest.approx(logit(at.risk), abs=3 * at.observed.se)


def test_each_subgroup_is_pooled():
    frames = {name: each.assign(x=each.x - (each.sex == "male")) for name, each in sites(4).items()}
    female, male = run_study(frames, subgroups={"sex": ["female", "male"]}).pooled_subgroups
    assert (female.level, male.level, male.metrics["auroc"].sites) == ("female", "male", 4)
    assert female.metrics["oe_ratio"].low < 1 < female.metrics["oe_ratio"].high < male.metrics["oe_ratio"].low


def test_small_sites_together_give_a_mean_only_from_three_known_counts():
    small = {f"small{seed}": patients(50, seed=seed) for seed in range(10, 13)}
    hidden = {"hidden": patients(50, seed=20, intercept=-4)}

    def together(frames):
        return run_study(sites(1) | frames).pooled[0].small_sites["oe_ratio"]

    many, alone = together(small | hidden), together(hidden)
    assert (many.sites, many.sites_as_range, many.is_headline) == (4, 1, True)
    assert (alone.value, alone.low, alone.sites_as_range) == (None, 0, 1) and 0.3 < alone.high < 0.6
    assert together({"one": small["small10"]}).value == pytest.approx(1, abs=0.4)


def test_no_headline_is_decided_by_a_hidden_count():
    results = run_study(sites(3) | {"almost none": patients(200, seed=7, intercept=-5)})
    pooled = results.pooled[0].metrics["oe_ratio"]
    assert (pooled.value, pooled.low, pooled.sites_as_range) == (None, 0, 1)
    assert "On average its risks" not in results.findings["m@1"]


def test_a_site_that_pooled_net_benefit_leaves_out_is_named(results):
    """At the last site three patients lie between the thresholds, so the counts at one are withheld."""
    close = patients(1500, seed=7).assign(x=lambda frame: np.where(frame.x > 0, 2.0, -1.0), z=0.0)
    close.loc[:2, "x"] = 0.5
    found = run_study(sites(3) | {"close": close}, clinical_thresholds=[0.3, 0.45])
    assert any(each.net_benefit.sites_missing for each in found.pooled_benefits)
    [finding] = found.findings.values()
    for said in (finding, benefit(View.of(found)).note):
        assert "counts were withheld: close at a threshold of" in said and "can flatter the model" in said
    assert "leaves out" not in results.findings["good@1"]


def test_the_finding_counts_the_inputs_with_missing_values_before_it_names_the_worst():
    frame = patients(1500).assign(v=lambda each: each.x**2, w=lambda each: each.z**2)
    for rows, name in enumerate("xzvw", 1):
        frame.loc[: 150 * rows - 1, name] = None
    [said] = run_study({"north": frame}, logistic("wide", x=1.0, z=0.5, v=0.1, w=0.1)).overall_finding
    assert said.startswith("Values are missing for 4 inputs, most often w for 40% of patients at north, v")
