"""The console's exact results: what was imputed, the errors, the coefficients, and the other stages."""

import re

import numpy as np
import pytest

from sitefit.stats.logistic import expit
from sitefit_agent.runtime.extracts import LastSnapshot
from sitefit_agent.runtime.worker import attempt
from sitefit_agent.store import kept
from sitefit_agent.transport import inbox
from tests.agent import scene
from tests.agent.console_client import Console

ROWS = scene.patients()
AGE, MARKER, DIED = (np.array([row[name] for row in ROWS]) for name in ("age", "marker", "death"))


def exact(site):
    return Console(site).read("/studies/study/results")


def figures(text, pattern):
    return [float(each.replace("−", "-")) for each in re.search(pattern, text).groups()]


def run_stage(site, stage, **settings):
    pinned = scene.pinned(outcome="death", **settings)
    scene.hand_over(site, "brings-the-model")
    models = pinned.models if stage == "feasibility" else ()
    inbox.take_in(site, task := scene.task_for(pinned.model_copy(update={"stage": stage, "models": models})))
    scene.work(site, task)


def test_they_say_what_was_imputed_and_left_out(site, extract):
    rows = scene.patients()
    for row in rows[:37]:
        row["marker"] = ""
    for row in rows[-11:]:
        row["death"] = ""
    scene.write_rows(extract, rows)
    scene.work(site, scene.hand_over(site))
    assert "Missing values, of 589 rows: marker 37. They were imputed." in (page := exact(site))
    assert "11 rows" in page


def test_they_count_the_errors_and_give_the_recalibration(site):
    scene.work(site, scene.hand_over(site, methods=("as_is", "recalibrate")))
    logit, page = -3.6 + 0.05 * AGE + MARKER, exact(site)
    flagged, died = expit(logit) >= 0.3, DIED == 1
    cells = (flagged & died, ~flagged & died, flagged & ~died, ~flagged & ~died)
    assert "0.3 {} {} {} {}".format(*map(np.sum, cells)) in page.partition("Right and wrong")[2]
    intercept, slope = figures(page, r"Intercept Slope risk@1 \D+? (−?[\d.]+) ([\d.]+)")
    assert (intercept, slope) == pytest.approx(kept.results(site, "study").results[1].recalibration, rel=1e-5)
    assert expit(intercept + slope * logit).mean() == pytest.approx(DIED.mean(), abs=0.01)


def test_feasibility_gives_the_counts_the_outlook_and_the_patients(site):
    run_stage(site, "feasibility", feasibility=True)
    page = exact(site)
    assert f"with the outcome {DIED.sum()} Patients without it {600 - DIED.sum()}" in page
    assert f"about {5 * round(DIED.sum() / 5)} scored events give O/E within" in page
    assert f"age {np.median(AGE):g} (" in page


@pytest.mark.parametrize("multi_site", [False, True])
def test_development_gives_the_model_whether_it_is_held_or_has_left(site, multi_site):
    develop = {
        "features": [{"name": "age"}, {"name": "marker"}],
        "kind": "logistic",
        "multi_site": multi_site,
    }
    run_stage(site, "develop", develop=develop)
    truth = [0.05, 1] if multi_site else [0.05 * AGE.std(), MARKER.std()]
    pattern = r"Intercept \S+ – age (\S+) \S+ marker (\S+)"
    assert (held := figures(exact(site), pattern)) == pytest.approx(truth, rel=0.5)
    scene.sign_off(site)
    assert figures(exact(site), pattern) == held


def test_an_earlier_revisions_are_labelled_with_no_backticks(site, extract):
    scene.work(site, scene.hand_over(site, methods=("as_is", "recalibrate")))
    scene.write_rows(extract, [{"id": row["id"], "death": row["death"]} for row in ROWS])
    correction = scene.hand_over(site, methods=("as_is", "recalibrate"), revision=2)
    attempt(site, correction.id, LastSnapshot(), lambda: None)
    assert "`" in kept.results(site, "study").warnings[0]
    for page in (exact(site), Console(site).read("/studies/study")):
        assert "which revision 2 was to replace" in page and "`" not in page
