"""Release rule 10, horizons under rule 8, and what readers make of weighted releases. Data are simulated."""

from statistics import NormalDist

import numpy as np
import pytest

from sitefit.domain.codes import Code
from sitefit.domain.outcome import Outcome
from sitefit.errors import BadInput
from sitefit.protocol.checking import check_release
from sitefit.reporting.figures.patients import cohort_tables
from sitefit.reporting.methods_text import sampling
from sitefit.reporting.view import View
from sitefit.results.cohorts import ASSUMED_AUROC, expected
from sitefit.results.study import study_results
from sitefit.stats import auroc
from sitefit_agent.analysis.exact import exact_results
from sitefit_agent.gate.answers import ApprovedTask, Blocked, Hold
from sitefit_agent.gate.counts import cells, population
from sitefit_agent.gate.gate import gate
from sitefit_agent.gate.weighted import weighted_count
from tests.support.releases import TASK, Site, followed, hazards, logistic, patients, pin, run_study


def case_control(n=12000):
    frame = patients(n, intercept=-3.5)
    kept = frame[(frame.y == 1) | (frame.index % 10 == 0)]
    return kept.assign(stands_for=np.where(kept.y == 1, 1, 10))


CASES = {
    "loss": lambda: (followed(4000), hazards()),
    "competing": lambda: (followed(4000, competing=0.05), hazards()),
    "loss by risk": lambda: (followed(4000, by_risk=1), hazards()),
    "case-control": lambda: (case_control(), logistic(intercept=-3.5, threshold=0.04)),
}


@pytest.mark.parametrize("case", CASES)
def test_readers_find_the_sites_own_estimates_and_intervals(case):
    site, (frame, model) = Site(), CASES[case]()
    release = site.release(frame, model, subgroups={"sex": ["female", "male"]}, clinical_thresholds=[0.1])
    read = study_results(site.pinned, {"here": [release]}, ["here"])
    exact = exact_results(site.local, site.pinned.plan)
    keys = ("auroc", "oe_ratio", "observed_risk", "harrell_c", "sensitivity", "specificity", "ppv", "npv")
    for ours, theirs in zip(
        (*exact.results, *exact.subgroups), (*read.results, *read.subgroups), strict=True
    ):
        assert theirs.n == pytest.approx(ours.n, abs=7) and theirs.events == pytest.approx(ours.events, abs=2)
        for key in (key for key in keys if key in ours.metrics and ours.metrics[key].value):
            assert theirs.metrics[key].value == pytest.approx(ours.metrics[key].value, abs=0.02), key
            assert 0.85 < theirs.metrics[key].se / ours.metrics[key].se < 1.15, key
        assert theirs.benefits[0].net_benefit.value == pytest.approx(
            ours.benefits[0].net_benefit.value, abs=0.005
        )
        assert 0.8 < theirs.benefits[0].net_benefit.se / ours.benefits[0].net_benefit.se < 1.25
    assert read.flow[0].stamps == exact.flow[0].stamps
    assert len(read.flow[0].stamps) == (case in ("loss by risk", "case-control"))
    assert (
        all(
            point.observed.value == pytest.approx(point.risk, abs=0.15)
            for point in read.curves[0].calibration
        )
        or case == "competing"
    )


def mostly_the_old():
    frame = patients(6000, intercept=-2)
    kept = frame[(frame.age > 60) | (frame.index % 8 == 0)]
    return kept.assign(stands_for=np.where(kept.age > 60, 1, 8)), logistic(intercept=-2)


def mostly_cases():
    frame = patients(4000, intercept=-1.5)
    kept = frame[(frame.y == 1) | (frame.index % 8 == 0)]
    return kept.assign(stands_for=np.where(kept.y == 1, 1, 8)), logistic(intercept=-1.5)


SAMPLES = CASES | {"strata": mostly_the_old, "more cases than controls": mostly_cases}


@pytest.mark.parametrize("case", SAMPLES)
def test_feasibility_foretells_the_precision_under_weights(case):
    def results(**settings):
        site = Site(accepts_heavy=case == "strata")
        release = site.release(*SAMPLES[case](), **settings)
        return study_results(site.pinned, {"here": [release]}, ["here"])

    foretold, real = results(stage="feasibility", feasibility=True).feasibility[0], results().results[0]
    ratio, area = real.metrics["oe_ratio"], real.metrics["auroc"]
    assert foretold.expected_widths["oe_ratio"] == pytest.approx(3.92 * ratio.se / ratio.value, rel=0.08)
    # It is foretold for an AUROC of 0.75, and these reach 0.79.
    assert 0.95 < foretold.expected_widths["auroc"] / (area.high - area.low) < 1.2
    assert ("if the weights vary with the risk" in foretold.sentence) == (case == "strata")
    assert foretold.sentence.startswith("Large enough") == ("are enough" in real.precision)


@pytest.mark.parametrize(
    ("prevalence", "case_weights", "control_weights"),
    [(0.05, [1], [19]), (0.2, [1], [20]), (0.1, [1, 8], [1, 8])],
)
def test_feasibility_foretells_the_spread_of_repeated_samples(prevalence, case_weights, control_weights):
    generator, plan = np.random.default_rng(0), pin(logistic()).plan
    shift = 2**0.5 * NormalDist().inv_cdf(ASSUMED_AUROC)
    threshold, found, foretold = shift - NormalDist().inv_cdf(plan.target_sensitivity), [], []
    for _ in range(600):
        y = generator.random(6000) < prevalence
        weight = np.where(y, *(generator.choice(each, len(y)) for each in (case_weights, control_weights)))
        kept = generator.random(len(y)) < 1 / weight
        sample = Outcome(y[kept], weight=weight[kept].astype(float))
        score = generator.normal(shift * sample.event)
        sensitivity = sample.total(sample.event & (score >= threshold)) / sample.total(sample.event)
        found.append((auroc(sample, score).value, sensitivity))
        widths = expected(population(sample), plan, sampled=True)[0]
        foretold.append((widths["auroc"], widths["sensitivity"]))
    assert np.mean(foretold, axis=0) == pytest.approx(3.92 * np.std(found, axis=0), rel=0.08)


def test_feasibility_foretells_nothing_from_a_total_that_one_patient_dominates():
    frame, site = patients(600).assign(stands_for=1.0), Site(accepts_heavy=True)
    frame.loc[frame.y.idxmax(), "stands_for"] = 500
    release = site.release(frame, stage="feasibility", feasibility=True)
    (foretold,) = study_results(site.pinned, {"here": [release]}, ["here"]).feasibility
    assert foretold.expected_widths == {} and foretold.sentence.startswith("Unknown")


def test_timed_metrics_are_pooled():
    results = run_study({name: followed(1500, seed=seed) for seed, name in enumerate("abc")}, hazards())
    pooled = results.pooled[0].metrics
    assert pooled["oe_ratio"].low < 1 < pooled["oe_ratio"].high
    assert [pooled[key].sites for key in ("observed_risk", "harrell_c", "hazard_slope")] == [3, 3, 3]
    assert "5 years" in results.warnings[0]


def test_the_floor_counts_patients_and_not_weights():
    frame = patients(400)
    frame = frame[(frame.y == 0) | (frame.y.cumsum() <= 15)]
    sent = Site().performance(frame.assign(stands_for=1 + 99 * frame.y))
    assert (sent.withheld, sent.population.events) == ("under_floor", 15)


def test_nothing_leaves_of_a_class_that_one_patient_outweighs():
    frame = patients(400).assign(stands_for=1)
    frame.loc[frame.y.idxmax(), "stands_for"] = 60
    sent = Site(accepts_heavy=True).performance(frame)
    assert (sent.withheld, sent.population.weighted.events) == ("under_floor", "≤7")


@pytest.mark.parametrize("errors", [3, 12])
def test_a_cell_that_one_patient_outweighs_is_hidden(errors):
    event, weight = np.arange(400) < 200, np.append(20.0, np.ones(399))
    sent = cells(Outcome(event, weight=weight), event & (np.arange(400) >= errors))
    assert sent.events.too_heavy and sent.events.errors is None


def test_a_weighted_count_moves_in_steps_of_five_mean_weights():
    sent = {
        weighted_count(Outcome(np.ones(n, bool), weight=np.full(n, 12.34)), np.ones(n, bool))
        for n in range(8, 200)
    }
    assert np.diff(sorted(sent)).min() >= 5 * 12.34


def test_two_horizons_have_the_same_events_or_differ_by_eight():
    frame = followed(1500)
    times = np.sort(frame.years[(frame.y == 1) & (frame.years > 5)])
    model = hazards(horizons=(5, float(times[2]), float(times[9])))
    site = Site()
    site.release(frame, model, horizon=5)
    held = site.submit(frame, model, horizon=float(times[2]))
    assert isinstance(held, Hold) and [(each.kind, each.patients) for each in held.clashes] == [
        ("outcome", 3)
    ]
    site.release(frame, model, horizon=float(times[9]))


def test_an_extract_in_which_one_lost_patient_is_found_is_held():
    frame, site = followed(800), Site()
    site.release(frame, hazards())
    frame.loc[((frame.y == 0) & (frame.years < 5)).idxmax(), "years"] = 6
    assert [each.patients for each in site.submit(frame, hazards()).clashes] == [1]


def without(frame, *, lost, known):
    is_lost = (frame.y == 0) & (frame.years < 5)
    return frame.drop([*frame.index[is_lost][:lost], *frame.index[~is_lost][:known]])


@pytest.mark.parametrize("identified", [True, False])
@pytest.mark.parametrize(
    ("lost", "known", "apart"), [(30, 1, [1]), (30, 19, [19]), (3, 0, [3]), (30, 0, []), (30, 20, [])]
)
def test_lost_patients_hide_no_one_whose_outcome_is_known(lost, known, apart, identified):
    frame, site = followed(800), Site(identified=identified, kinds=("population", "combination"))
    site.release(without(frame, lost=lost, known=known), hazards())
    answer = site.submit(frame, hazards())
    assert [each.patients for each in getattr(answer, "clashes", ())] == apart


def test_lost_patients_hide_no_one_in_a_combination():
    frame, site = followed(1600), Site(kinds=("population", "combination"))
    rest = without(frame, lost=30, known=1)
    site.release(rest[rest.sex == "female"], hazards())
    site.release(rest[rest.sex == "male"], hazards())
    assert [(each.kind, each.patients) for each in site.submit(frame, hazards()).clashes] == [
        ("combination", 1)
    ]


def test_a_cohort_with_a_few_lost_patients_does_not_clash_with_itself():
    frame, site = followed(800, loss=0.002), Site()
    for _ in range(2):
        site.release(frame, hazards(), subgroups={"sex": ["female", "male"]})
    assert 0 < site.local.sections[0].cohort.outcome.follow_up.lost.sum() < 20


@pytest.mark.parametrize("identified", [True, False])
@pytest.mark.parametrize(("changed", "apart"), [(0, []), (1, [1]), (19, [19]), (20, [])])
@pytest.mark.parametrize("sampled", [True, False])
def test_a_few_changed_sampling_weights_are_held(sampled, changed, apart, identified):
    frame, site = patients(600), Site(identified=identified)
    frame["stands_for"] = np.where(frame.y == 0, 1 + 4 * sampled, 1)
    site.release(frame)
    frame.loc[frame.index[:changed], "stands_for"] += 3
    assert [each.patients for each in getattr(site.submit(frame), "clashes", ())] == apart


@pytest.mark.parametrize("identified", [True, False])
def test_weights_that_are_worked_out_again_hide_no_new_patient(identified):
    frame, site = patients(600), Site(identified=identified)
    site.release(frame[1:].assign(stands_for=np.where(frame.y[1:] == 0, 5.01, 1)))
    held = site.submit(frame.assign(stands_for=np.where(frame.y == 0, 5, 1)))
    assert [each.patients for each in held.clashes] == [1]


def test_one_corrected_time_of_an_event_is_held():
    frame, site = followed(800), Site()
    site.release(frame, hazards())
    frame.loc[((frame.y == 1) & (frame.years < 2)).idxmax(), "years"] = 4.5
    assert [each.patients for each in site.submit(frame, hazards()).clashes] == [1]


def test_an_approval_that_did_not_show_weighted_counts_releases_nothing():
    site = Site()
    site.release(followed(600), hazards())
    task = ApprovedTask(id=TASK, site="here", plan=site.pinned, standing=True)
    assert gate(task, site.local, site.policy, site.ledger) == Blocked(Code.APPROVAL_TOO_OLD)


def test_follow_up_is_refused_under_a_plan_with_no_horizon():
    release, pinned = Site().release(followed(600), hazards()), pin(logistic())
    with pytest.raises(BadInput, match="only a plan with a horizon"):
        check_release(release.model_copy(update={"plan_digest": pinned.digest}), pinned)


def test_advice_on_size_allows_for_weights_and_the_methods_name_them():
    frame = patients(3000)
    sampled = frame.assign(stands_for=np.where(frame.index % 10 == 0, 12, 1))
    sites = [Site(), Site(accepts_heavy=True)]
    releases = [site.release(each) for site, each in zip(sites, (frame, sampled), strict=True)]
    plain, weighted = (
        study_results(site.pinned, {"here": [release]}, ["here"])
        for site, release in zip(sites, releases, strict=True)
    )
    assert "are enough" in plain.results[0].precision and not sampling(plain)
    row = weighted.results[0]
    ratio = row.metrics["oe_ratio"]
    needed = int(row.precision.removeprefix("About ").split()[0].replace(",", ""))
    assert needed == pytest.approx(row.events * (1.96 * ratio.se / ratio.value / 0.1) ** 2, rel=0.03)
    assert "sampling weight" in sampling(weighted)


def test_the_table_of_patients_says_where_it_describes_a_sample():
    frames = {"whole": patients(600), "sample": case_control()}
    [both] = cohort_tables(View.of(run_study(frames, cohort_table=True)))
    assert "At sample, these describe the sample" in both.note
    [alone] = cohort_tables(View.of(run_study({"whole": frames["whole"]}, cohort_table=True)))
    assert "sample" not in alone.note
