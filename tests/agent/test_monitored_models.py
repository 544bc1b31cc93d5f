"""A monitoring study of the model that a site adapted earlier. The patients are simulated."""

from datetime import date

import pytest

from sitefit.protocol.plan import Monitoring
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.store import audit, kept
from tests.agent import scene

QUARTERS = Monitoring(every="quarter", start=date(2024, 1, 1), end=date(2025, 1, 1), follow_up_days=0)
YEAR = scene.patients(3000, seed=1)


def until(month):
    return [row for row in YEAR if row["date"] < date(2024, month, 1)]


@pytest.fixture
def watch(site, extract):
    scene.work(site, scene.hand_over(site, "first", methods=("recalibrate",)))
    return scene.hand_over(site, "watch", adapted_in="first", monitoring=QUARTERS)


def test_a_rerun_of_the_earlier_study_leaves_the_monitored_model_as_it_was(site, extract, watch):
    scene.write_rows(extract, until(5))
    scene.work(site, watch)
    for revision, seed in ((2, 2), (3, 3)):
        others = scene.patients(1500, seed=seed)
        scene.write_rows(extract, [row | {"age": row["age"] - 20} for row in others])
        scene.work(site, scene.hand_over(site, "first", methods=("recalibrate",), revision=revision))
    assert kept.results(site, "first").results[0].n == 1500
    scene.write_rows(extract, YEAR)
    scene.work(site, watch)
    found = kept.results(site, "watch")
    assert {row.n for row in found.validations} == {600}
    ratios = [period.metrics["oe_ratio"].value for period in found.periods]
    assert ratios == pytest.approx([1] * 4, abs=0.2)

    scene.work(site, scene.hand_over(site, "watch", adapted_in="first", monitoring=QUARTERS, revision=2))
    assert {row.n for row in kept.results(site, "watch").validations} == {1500}


def test_an_input_that_changes_raises_an_alert_that_stays_at_the_site(site, extract, watch):
    autumn = date(2024, 10, 1)
    scene.write_rows(extract, [row | {"age": ""} if row["date"] >= autumn else row for row in YEAR])
    scene.work(site, watch)
    [alert] = kept.results(site, "watch").alerts
    assert (alert.metric, alert.input, alert.start, alert.end) == (
        "missing",
        "age",
        autumn,
        date(2024, 10, 8),
    )
    sent = [content for (content,) in site.state.run("SELECT content FROM outbox WHERE task = ?", watch.id)]
    assert len(sent) == 4 and not any(b"2024-10-08" in each or b"feed" in each for each in sent)


def test_each_change_of_complete_through_is_logged_before_what_it_releases(site, extract, watch):
    scene.write_rows(extract, until(4)[:-60])

    def events(day):
        before = len(audit.entries(site.state))
        Dataset(file=extract, patient_id="id", complete_through=day).save(site.home.dataset_path())
        scene.work(site, watch)
        return [(each.event, each.details.get("day")) for each in audit.entries(site.state)[before:]]

    assert [event for event, _ in events(None)] == ["approved_by_standing"]
    assert events(date(2024, 3, 31)) == [("complete_through_changed", "2024-03-31"), ("cleared", None)]
    assert events(date(2024, 3, 31)) == []
    assert events(None) == [("complete_through_changed", "not set")]


def test_a_saved_model_is_monitored_as_it_is_whatever_methods_the_plan_lists(site, extract):
    scene.work(site, scene.hand_over(site, "first", methods=("recalibrate",)))
    watch = scene.hand_over(site, "watch", adapted_in="first", monitoring=QUARTERS, methods=("recalibrate",))
    for rows in (until(5), YEAR):
        scene.write_rows(extract, rows)
        scene.work(site, watch)
    periods = kept.results(site, "watch").periods
    assert [(each.method, each.start.month) for each in periods] == [("as_is", at) for at in (1, 4, 7, 10)]
