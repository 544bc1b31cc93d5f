"""`sitefit monitor` on a simulated ward."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from sitefit.errors import BadInput
from sitefit.models.export.checked import checked_export
from sitefit.models.model import Model
from sitefit.protocol.plan import Analysis
from sitefit.reporting.monitoring import monitoring_report, monitoring_summary
from sitefit.results.assemble import assemble
from sitefit_agent import evaluate, monitor, predict
from sitefit_agent.analysis.validation import validation_row
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.scoring.scorer import Scorer
from tests.support.command import sitefit_json
from tests.support.screening import PUBLISHED, admissions, saved_model


@pytest.fixture(scope="module")
def model():
    return saved_model(0)


def raised(found):
    return {(each.metric, each.input) for each in found.alerts}


def test_a_stable_year_raises_nothing_and_has_the_risks_of_predict(model):
    year = admissions(1)
    found = monitor(model, year, every="quarter")
    assert not found.alerts and [each.start.month for each in found.periods] == [1, 4, 7, 10]
    first = year[year.date < "2025-04"]
    risks = predict(model, first)
    assert found.periods[0].metrics["oe_ratio"].value == pytest.approx(first.died.sum() / risks.risk.sum())
    assert found.periods[0].flag_rate == pytest.approx(risks.positive.mean())


@pytest.mark.parametrize("since", ["2025-01-01", "2025-03-01"])
def test_a_changed_unit_is_named_in_its_first_week_with_no_outcome(model, since):
    rows = admissions(2, days=90).drop(columns="died")
    rows.loc[rows.date >= since, "creatinine"] /= 88.4
    [alert] = (each for each in monitor(model, rows).alerts if each.input)
    assert (alert.input, str(alert.start), (alert.end - alert.start).days) == ("creatinine", since, 7)
    assert "whether its unit has changed" in alert.sentence and "until 2025-03-31" in alert.sentence


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda rows: {"creatinine": rows.creatinine * 1.15}, ("distribution", "creatinine")),
        (lambda rows: {"creatinine": np.nan}, ("missing", "creatinine")),
        (lambda rows: {"age": rows.age.where(rows.index % 4 > 0)}, ("missing", "age")),
        (lambda rows: {"diabetes": 1 - rows.diabetes}, ("distribution", "diabetes")),
        (lambda rows: {"age": rows.age + 10}, ("flag_rate", None)),
    ],
)
def test_a_faulty_input_is_named(model, change, expected):
    rows = admissions(3, days=60).assign(died=np.nan)
    found = raised(monitor(model, rows.assign(**change(rows))))
    assert expected in found and len({name for _, name in found} - {None}) == 1


@pytest.mark.parametrize("events", [0.5, 0])
@pytest.mark.parametrize("every", ["month", "quarter"])
def test_the_validation_is_the_baseline(model, events, every):
    found = monitor(model, admissions(4, days=90, events=events), every=every)
    assert raised(found) == {("oe_ratio", None)}


def test_a_baseline_from_simulated_patients_is_labelled_wherever_it_is_used(model, tmp_path):
    admissions(0, days=150, start="2024-01-01").to_csv(tmp_path / "ward.csv", index=False)
    (mapping := tmp_path / "ward.toml").write_text('file = "ward.csv"\nsimulated = true\n')
    saved = Model.from_bytes(evaluate(PUBLISHED, mapping, methods=["recalibrate"]).adapted().to_bytes())
    rows = admissions(6, days=90)
    assert not monitoring_summary(monitor(model, rows)).simulated
    found, own = monitor(saved, rows), evaluate(saved, rows, methods=["as_is"]).results
    assert not found.simulated and monitoring_report(found).simulated == "baseline"
    [caution] = saved.cautions
    assert caution in found.notes and caution in own.notes
    assert caution in Scorer(saved).score(Snapshot.of(rows)).notes
    assert caution in checked_export(saved, "sql").content.decode()
    baseline = validation_row(saved.name, saved.manifest.validation)
    at_site = assemble([replace(own, validations=(baseline,))], Analysis())
    assert at_site.simulated_at() == "baseline"
    assert any("baseline here is from simulated" in each for each in at_site.warnings)


def test_a_lasting_fault_is_one_alert_though_most_weeks_have_no_rows(model):
    rows = admissions(7, days=180).drop(columns="died")
    rows = rows.assign(date=rows.date.to_numpy().astype("datetime64[M]"), creatinine=rows.creatinine / 88.4)
    assert len([each for each in monitor(model, rows, every="year").alerts if each.input]) == 1
    rows.loc[rows.date == "2025-03-01", "creatinine"] *= 88.4
    assert len([each for each in monitor(model, rows, every="month").alerts if each.input]) == 2


def test_a_lasting_shift_is_one_alert_though_only_some_weeks_show_it(model):
    rows = admissions(8, days=360).drop(columns="died").sample(2500, random_state=0)
    shifted = rows.assign(age=rows.age - 12)
    assert len([each for each in monitor(model, shifted, every="quarter").alerts if each.input == "age"]) == 1


def test_periods_whose_outcomes_are_still_coming_are_not_tested(model):
    rows = admissions(5, days=90)
    late = rows.date >= "2025-03-01"
    found = monitor(model, rows.assign(died=rows.died.mask(late & (rows.died == 0) & (rows.index % 3 > 0))))
    assert not found.alerts and [each.outcomes_are_in for each in found.periods] == [True, True, False]
    no_until_known = rows.assign(died=rows.died.mask(late, 0))
    assert monitor(model, no_until_known).alerts
    assert not monitor(model, no_until_known, follow_up_days=28).alerts


def test_one_patients_many_visits_are_not_a_shift(model):
    rows = admissions(6, days=7).drop(columns="died")
    rows.loc[:60, ["id", "creatinine"]] = "same", 400
    assert monitor(model, rows).alerts and not monitor(model, rows, patient_id="id").alerts


def test_a_log_to_which_no_identifier_was_sent_still_has_outcomes(model):
    [period] = monitor(model, admissions(6, days=7).assign(id=None), patient_id="id").periods
    assert period.n == 140


def test_a_model_with_no_validation_is_compared_with_its_first_period():
    rows = admissions(7, days=90).dropna()
    rows.loc[rows.date >= "2025-03-01", "age"] -= 15
    found = monitor(PUBLISHED, rows)
    assert next(each.start for each in found.alerts if each.input == "age") == date(2025, 3, 1)
    with pytest.raises(BadInput, match="no column"):
        monitor(PUBLISHED, rows, outcome="dead")


def test_the_command_prints_and_draws(model, tmp_path):
    model.save(tmp_path / "m")
    admissions(8, days=90, events=0.4).to_csv(tmp_path / "rows.csv", index=False)
    printed = sitefit_json("monitor", "m", "rows.csv", "--report", "trends.html", cwd=tmp_path)
    assert len(printed["periods"]) == 3 and "at validation" in printed["alerts"][0]["sentence"]
    assert "Median creatinine" in (tmp_path / "trends.html").read_text()


def test_a_fault_that_was_mended_is_not_said_to_last(model):
    rows = admissions(2, days=60).drop(columns="died")
    rows.loc[(rows.date >= "2025-01-08") & (rows.date < "2025-01-22"), "creatinine"] = np.nan
    [alert] = (each for each in monitor(model, rows, every="quarter").alerts if each.input)
    assert alert.start == date(2025, 1, 8) and alert.sentence.endswith("It shows until 2025-01-21.")


def test_a_lasting_change_in_performance_is_one_alert(model):
    [alert] = monitor(model, admissions(4, days=181, events=0.4)).alerts
    assert alert.metric == "oe_ratio" and alert.sentence.endswith("It shows until 2025-06-30.")
