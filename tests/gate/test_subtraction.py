"""A simulated study lead tries to recover one simulated patient's outcome from the released numbers.

The lead knows every patient's features, and so their risks and groups, but no outcome. The planted patient's
outcome is a coin's toss. Each plan goes through two gates: today's, and one with only the test of pairs.
"""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from sitefit.domain.codes import Code
from sitefit.protocol.rounding import HIDDEN
from sitefit_agent.gate.answers import Cleared
from tests.support.releases import Site, logistic

pytestmark = pytest.mark.slow

TRIALS = 200
# Tossing a coin 200 times gives more heads than this once in a thousand runs.
CHANCE = 121
MODEL = logistic(intercept=0.0, threshold=0.5, x=1.0, z=0.5)
MONTHLY = {"monitoring": {"every": "month", "start": date(2024, 1, 1)}}
JANUARY, FEBRUARY = (date(2024, 1, 1), date(2024, 2, 1)), (date(2024, 2, 1), date(2024, 3, 1))


def cohort(generator, n):
    """The planted patient is the first, with a risk of 0.18."""
    x, z = generator.normal(size=(2, n))
    x[0], z[0] = -1.5, 0.0
    y = generator.random(n) < 1 / (1 + np.exp(-x - z / 2))
    y[0] = generator.random() < 0.5
    return pd.DataFrame({"id": np.arange(n), "x": x, "z": z, "y": y.astype(int)})


def dated(frame, planted, *days):
    return frame.assign(date=pd.to_datetime([planted, *np.resize(days, len(frame) - 1)]))


def subgroups(generator):
    frame = cohort(generator, 1201).assign(age=[65, *np.resize([40, 55, 70, 80], 1200)])
    return [(frame, {"subgroups": {"age": {"cut_points": cuts}}}) for cuts in ([50, 65, 75], [66])]


def complete_cases(generator):
    frame = cohort(generator, 1000)
    frame.loc[0, "z"] = frame.loc[750:, "x"] = np.nan
    return [(frame, {"complete_cases": True, "subgroups": {"x": {"cut_points": [0]}}})]


def periods(generator):
    frame = dated(cohort(generator, 801), "2024-01-09", "2024-01-05", "2024-02-05")
    return [*((frame[1:], MONTHLY | {"period": each}) for each in (JANUARY, FEBRUARY)), (frame, {})]


def thresholds(generator):
    frame = cohort(generator, 1000)
    frame.loc[0, "x"] = np.log(0.4000005 / 0.5999995)
    frame["a"], frame["b"] = generator.normal(size=(2, len(frame)))
    halves = {name: {"cut_points": [0]} for name in "ab"}
    return [(frame, {"clinical_thresholds": [each], "subgroups": halves}) for each in (0.4, 0.400001)]


def outcomes(generator):
    frame = cohort(generator, 600)
    return [(frame.assign(adjudicated=frame.y ^ (frame.id == 0)), {"secondary_outcomes": ["adjudicated"]})]


def protocols(generator):
    """January and the temporal protocol's test rows, from March, leave February's one patient."""
    frame = dated(cohort(generator, 901), "2024-02-01", "2024-01-05", "2024-01-20", "2024-03-05")
    return [(frame, {"protocol": "temporal"}), (frame, MONTHLY | {"period": JANUARY}), (frame, {})]


def sums(measures, population, risk):
    """Each released number as (weights, constant, value, rounding step): weights @ outcomes + constant."""
    n = len(risk)
    yield np.ones(n), 0, population.events, 5
    yield -np.ones(n), n, population.non_events, 5
    yield (1 - 2 * risk) / n, (risk**2).mean(), measures.scores.brier.value, 0.001
    for threshold, cells in [
        (0.5, measures.cells),
        *((cut.threshold, cut.cells) for cut in measures.clinical),
    ]:
        above = (risk >= threshold).astype(float)
        if cells and cells.events and cells.events.errors not in (None, HIDDEN):
            yield 1 - above, 0, cells.events.errors, 5
        if cells and cells.non_events and cells.non_events.errors not in (None, HIDDEN):
            yield -above, above.sum(), cells.non_events.errors, 5


def equations(release, site, frame, everyone):
    """All that a release says, as rows of weights on everyone's outcomes, values and rounding steps."""
    for section, examination in zip(release.sections, site.local.sections, strict=True):
        for sent, evaluation in zip(section.performances, examination.performances, strict=False):
            rows, risk = evaluation.predictions.rows, evaluation.predictions.risk
            who = frame.id.to_numpy()[examination.cohort.rows[rows]]
            parts = [(sent, np.ones(len(rows), bool))] if sent.measures else []
            for breakdown in sent.breakdowns:
                labels = np.array(site.pinned.plan.subgroups[breakdown.grouping].labels)
                level = labels[examination.groups[breakdown.grouping][rows]]
                parts += [(group, np.isin(level, group.levels)) for group in breakdown.groups]
            for part, among in parts:
                for weights, constant, value, step in sums(part.measures, part.population, risk[among]):
                    row = np.zeros(everyone)
                    row[who[among]] = weights
                    if section.outcome == "adjudicated":  # the lead knows whose outcome was overturned
                        constant, row[0] = constant + row[0], -row[0]
                    yield row / step, (value - constant) / step


def guess(known, frame):
    """The best linear estimate of the planted outcome, from the model's risks and the released numbers."""
    prior = 1 / (1 + np.exp(-frame.x.fillna(0).to_numpy() - frame.z.fillna(0).to_numpy() / 2))
    prior[0] = 0.5
    weights, values = map(np.array, zip(*known, strict=True))
    spread = (weights * prior * (1 - prior)) @ weights.T + np.eye(len(values)) / 12
    return weights[:, 0] @ np.linalg.solve(spread, values - weights @ prior) > 0


@pytest.mark.parametrize("plans", [subgroups, complete_cases, periods, thresholds, outcomes, protocols])
def test_a_lead_does_no_better_than_chance_and_does_with_the_rules_off(plans, pytestconfig):
    """Trials that can no longer change the result are left out, unless -s asks for the whole counts."""
    generator, right, in_full = (
        np.random.default_rng(14),
        np.zeros(2, int),
        pytestconfig.option.capture == "no",
    )
    for left in range(TRIALS, 0, -1):
        guarded, unguarded = Site(), Site(kinds=("population", "imputation"))
        is_open = right[0] + left > CHANCE, right[1] <= CHANCE
        if not (in_full or any(is_open)):
            break
        studies, known = plans(generator), ([], [])
        everyone = studies[-1][0]
        for frame, settings in studies:
            answers = [guarded.submit(frame, MODEL, **settings)]
            if in_full or is_open[1]:
                answers.append(unguarded.judge(guarded.pinned, guarded.local))
            for answer, seen in zip(answers, known, strict=False):
                if isinstance(answer, Cleared):
                    seen += equations(answer.release, guarded, frame, len(everyone))
        for arm in range(len(answers)):
            right[arm] += guess(known[arm], everyone) == everyone.y[0]
    print(f"{plans.__name__}: right {right[0]} times in {TRIALS}, and {right[1]} with the rules off")
    assert right[0] <= CHANCE < right[1]


def weighed(frame, times):
    return frame.assign(stands_for=np.where(frame.id == 0, times, 1))


def visiting(frame, times):
    return frame.iloc[[0] * (times - 1) + list(range(len(frame)))].assign(visit=lambda rows: range(len(rows)))


@pytest.mark.parametrize(
    ("planted", "code"), [(weighed, Code.HELD_UNEVEN_WEIGHTS), (visiting, Code.HELD_FREQUENT_VISITOR)]
)
def test_a_patient_who_counts_for_many_is_given_away_by_the_totals_so_they_are_held(planted, code):
    generator = np.random.default_rng(15)
    for _ in range(20):
        frame = cohort(generator, 600)
        held = Site().submit(planted(frame, 15), MODEL)
        assert held.codes == (code,)
        sent = held.release.sections[0].cohort
        extra = sent.weighted.events - sent.events if sent.weighted else sent.events - sent.patients.events
        assert (extra > 7) == frame.y[0]
        assert isinstance(Site().submit(planted(frame, 2), MODEL), Cleared)


def test_a_frequent_visitor_among_others_is_not_held():
    generator = np.random.default_rng(16)
    frame = cohort(generator, 600)
    visits = frame.loc[frame.index.repeat(generator.geometric(0.6, 600))]
    assert isinstance(Site().submit(visits.assign(visit=range(len(visits))), MODEL), Cleared)


def among_regulars(frame, regulars):
    """The planted patient and these others each come 21 times, so that no one stands out from the cohort."""
    visits = frame.loc[frame.index.repeat(np.where(frame.id.isin([0, *regulars[:30]]), 21, 1))]
    return visits.assign(visit=range(len(visits)))


def test_the_only_frequent_visitor_of_a_subgroup_is_given_away_by_its_totals_so_they_are_held():
    generator = np.random.default_rng(17)
    for _ in range(10):
        frame = cohort(generator, 600).assign(sex=["female", "male"] * 300)
        visits = among_regulars(frame, list(frame.id[frame.sex == "male"]))
        assert isinstance(Site().submit(visits, MODEL), Cleared)
        held = Site().submit(visits, MODEL, subgroups={"sex": ["female", "male"]})
        assert held.codes == (Code.HELD_FREQUENT_VISITOR,)
        women = held.release.sections[0].performances[0].breakdowns[0].groups[0].population
        assert (women.events - women.patients.events > 7) == frame.y[0]


def test_the_only_frequent_visitor_on_one_side_of_a_threshold_is_held():
    frame = cohort(np.random.default_rng(18), 600)
    visits = among_regulars(frame, list(frame.id[(frame.x + frame.z / 2).between(0.1, 1)]))
    assert Site().submit(visits, MODEL).codes == (Code.HELD_FREQUENT_VISITOR,)


def test_a_band_of_risk_is_widened_until_other_visits_hide_its_frequent_visitor():
    frame = cohort(np.random.default_rng(19), 1500)
    frame["risk"] = 1 / (1 + np.exp(-frame.x - frame.z / 2))
    visits = among_regulars(frame, list(frame.id[frame.risk.between(0.4, 0.6)]))
    bands = Site().performance(visits, MODEL).bands
    band = np.searchsorted([each.start for each in bands], visits.risk, side="right")
    others = visits.id[band == band[0]].value_counts().drop(0)
    assert len(bands) >= 4 and (others**2).sum() >= 21**2
