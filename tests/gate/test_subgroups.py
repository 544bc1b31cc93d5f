"""Release rule 2, for subgroups."""

import numpy as np

from sitefit_agent.gate.scores import SENT_BY_SUBGROUP
from sitefit_agent.learning.measure import measure
from sitefit_agent.learning.statistics import of_rows
from tests.support.releases import Site, patients, table

OTHER = "other or missing"


def breakdown(frame, **subgroups):
    return Site().performance(frame, subgroups=subgroups).breakdowns[-1]


def labelled(**sizes):
    return patients(sum(sizes.values())).assign(group=np.repeat(list(sizes), list(sizes.values())))


def test_a_small_level_is_merged_and_never_left_as_the_rest():
    sent = breakdown(labelled(a=600, b=300, c=25, unnamed=5), group=["a", "b", "c"])
    assert [group.levels for group in sent.groups] == [("a",), ("b", "c", OTHER)]
    assert abs(sent.groups[1].population.events + sent.groups[1].population.non_events - 330) <= 4


def test_small_levels_that_together_meet_the_floor_are_one_group():
    sent = breakdown(labelled(a=600, b=45, c=45, d=45), group=["a", "b", "c", "d"])
    assert [group.levels for group in sent.groups] == [("a",), ("b", "c", "d", OTHER)]


def test_an_empty_level_looks_like_one_with_a_few_patients():
    empty, few = (breakdown(labelled(a=500, b=500, c=size), group=["a", "b", "c"]) for size in (0, 3))
    assert [group.levels for group in empty.groups] == [group.levels for group in few.groups]


def test_if_one_group_remains_the_breakdown_is_dropped():
    sent = breakdown(labelled(a=600, b=25), group=["a", "b"])
    assert (sent.groups, sent.withheld) == ((), "one_group")


def test_a_small_age_band_joins_its_neighbour():
    sent = breakdown(patients(1500), age={"cut_points": [21, 60, 94]})
    named = [tuple(level for level in group.levels if level != OTHER) for group in sent.groups]
    assert named == [("under 21", "21 to under 60"), ("60 to under 94", "94 and over")]


def test_a_cell_that_one_group_hides_no_group_sends():
    frame = table(tp=100, fn=30, tn=200, fp=100).assign(group=np.resize(["a", "b"], 430))
    frame.loc[103:129, "group"] = "a"
    sent = breakdown(frame, group=["a", "b"])
    assert [group.measures.cells.events for group in sent.groups] == [None, None]
    assert [group.measures.cells.non_events.errors for group in sent.groups] == [50, 50]


def test_a_second_grouping_that_nearly_repeats_the_first_is_left_out():
    frame = patients(1000)
    frame["gender"] = frame.sex
    same = breakdown(frame, sex=["female", "male"], gender=["female", "male"])
    frame.loc[frame.index[frame.sex == "male"][:2], "gender"] = "female"
    near = breakdown(frame, sex=["female", "male"], gender=["female", "male"])
    assert (same.withheld, near.withheld) == (None, "similar_population")


def test_the_gate_is_given_the_figures_that_the_site_sees_of_a_subgroup():
    site = Site()
    frame = patients(1200).assign(id=np.arange(1200) // 2)
    site.release(frame, methods=["as_is", "recalibrate", "site_specific"])
    section = site.local.sections[0]
    for performance in section.performances:
        part = performance.predictions.take(performance.predictions.rows % 3 > 0)
        given = of_rows(part, section.cohort.outcome.take(part.rows))
        assert given.keys() >= set(SENT_BY_SUBGROUP) - {"harrell_c", "hazard_slope"}
        assert given.items() <= measure(part, section.cohort).items()
