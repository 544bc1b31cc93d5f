"""What a verdict may take with it when it leaves a site."""

import numpy as np
import pytest

from sitefit.errors import BadInput
from sitefit.protocol.checking import check_release
from sitefit.reporting.page import results_page
from sitefit.reporting.view import View
from sitefit.results.export import to_plain
from sitefit.results.study import study_results
from sitefit_agent.gate.answers import ApprovedTask
from sitefit_agent.gate.gate import gate
from sitefit_agent.gate.policy import Policy
from tests.support.releases import TASK, Site, logistic, patients, run_study

TWO = ["as_is", "rethreshold"]


def under_an_older_approval(frame, *models, **settings):
    site = Site()
    site.release(frame, *models, **settings)
    task = ApprovedTask(id=TASK, site="here", plan=site.pinned, standing=True)
    return site.pinned, gate(task, site.local, site.policy, Site().ledger).release


def test_missing_inputs_are_named_in_a_study():
    frame = patients(2000, intercept=0)
    frame.loc[:1599, "x"] = np.nan
    current = run_study({"a": frame})
    [verdict] = current.verdicts
    assert (verdict.choice, verdict.missing_inputs) == ("missing_inputs", ("x",))
    assert "x (80%) is missing" in verdict.sentence and not current.warnings
    pinned, older = under_an_older_approval(frame)
    results = study_results(pinned, {"here": [older]}, ["here"])
    assert older.sections[0].rulings == () and "verdict at here on m@1 was kept back" in results.warnings[0]
    # The warning's words hold "at Ely on m@1", though it is not about Ely.
    releases = {"Clinic at Ely": [older], "Ely": [Site().release(frame)]}
    both = study_results(pinned, releases, list(releases))
    openings = [results_page(View.of(both, site=site), pinned).opening for site in (None, *releases)]
    assert ["kept back" in str(each) for each in openings] == [True, True, False]
    assert to_plain(both)["warnings"] == [str(both.warnings[0])]


def test_an_advised_method_leaves_only_with_its_verdict_and_under_an_approval_that_showed_it():
    frame, site = patients(1000, intercept=0), Site()
    release = site.release(frame, methods=TWO)
    [section] = release.sections
    assert [each.method for each in section.performances] == [*TWO, "recalibrate"]
    older = under_an_older_approval(frame, methods=TWO)[1].sections[0]
    strict = Site(Policy(floor=600)).release(frame, methods=TWO).sections[0]
    assert [each.method for each in (*older.performances, *strict.performances)] == TWO * 2
    unadvised = release.model_copy(update={"sections": (section.model_copy(update={"rulings": ()}),)})
    with pytest.raises(BadInput, match="unknown"):
        check_release(unadvised, site.pinned)


def test_benefit_is_not_told_where_a_count_behind_it_is_hidden():
    for threshold, is_told in ((0.3, True), (0.1, False)):
        site = Site()
        section = site.release(patients(500), logistic(), clinical_thresholds=[threshold]).sections[0]
        assert any("benefit" in each for each in site.local.sections[0].verdicts[0].evidence)
        assert any("benefit" in each for each in section.rulings[0].evidence) == is_told
