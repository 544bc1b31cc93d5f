"""What the service answers, and what its log then holds."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sitefit.errors import BadInput
from sitefit.models import build, catalogue
from sitefit_agent import evaluate, predict
from sitefit_agent.cli.serve import predictions
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.scoring.log import Entry, LogUnavailable, PredictionLog
from sitefit_agent.scoring.openapi import Answers
from sitefit_agent.scoring.service import Service

PATIENT = {"Krea": 1.1, "age": 70, "sex": 1, "DM": 2}
CATALOGUE = Path(catalogue.__file__).parent
DEATHS = """
[events.deaths]
file = "deaths.csv"
patient_id = "mrn"
time = "time"
code = "code"

[outcomes.died]
from = "deaths"
codes = ["death"]
window = ["0h", "28d"]
"""


def logged(log):
    with closing(sqlite3.connect(log.path)) as database:
        return pd.read_sql("SELECT * FROM predictions", database)


def test_the_answers_and_the_log_give_the_risks_of_predict(service, saved, cohort, patients):
    risks = predict(saved, cohort).risk.tolist()
    answers = service.predict(patients[:1]) + service.predict(patients[1:])
    assert [each.risk for each in Answers(predictions=answers).predictions] == risks
    assert logged(service.log).served_risk.tolist() == risks
    assert predict(saved, service.log.path.with_suffix(".toml")).risk.tolist() == risks


def test_a_batch_is_read_as_predict_reads_a_file(service, saved, patients):
    batch = [*patients[:9], PATIENT | {"Krea": 90}]
    answers, whole = service.predict(batch), predict(saved, pd.DataFrame(batch))
    assert [each["risk"] for each in answers] == whole.risk.tolist()
    assert answers[-1]["imputed"] == ["creatinine"]


def test_an_answer_explains_itself(service, saved):
    [answer] = service.predict([{"krea": 9.0, "age": 70, "DM": 2, "Patient ID": 7}])
    assert (answer["imputed"], answer["out_of_range"], answer["patient_id"]) == (["sex"], ["creatinine"], "7")
    parts, slope = answer["contributions"], saved.manifest.recalibration[1]
    assert parts["age"] == pytest.approx(slope * 0.03 * (70 - saved.published.fill[1])) and parts["sex"] == 0
    logit = service.loaded.contributions.baseline + sum(parts.values())
    assert 1 / (1 + np.exp(-logit)) == pytest.approx(answer["risk"])


def test_a_patient_who_cannot_be_scored_is_refused_alone_and_logged(service, saved):
    odd = [{"age": 70}, PATIENT | {"Krea": 90}, PATIENT | {"DM": 0}, {"age": 70, "DM": 1}]
    few, unit, code, half = service.predict(odd)
    assert "3 of the model's 4 inputs are missing" in few["refused"]
    assert "µmol/L" in unit["refused"] and '"DM"' in code["refused"]
    assert [each["risk"] is None for each in (few, unit, code, half)] == [True, True, True, False]
    log = logged(service.log)
    assert log.served_risk.isna().tolist() == log.served_refusal.notna().tolist() == [True] * 3 + [False]
    assert log.Krea[1] == 90
    service.predict([PATIENT] * 30)
    again = predict(saved, service.log.path.with_suffix(".toml"))
    assert len(again) == 33 and again.imputed[1] == "creatinine"


def test_a_batch_may_lack_an_input_but_not_belie_its_unit(service, patients):
    assert not any(each["refused"] for each in service.predict([p | {"sex": None} for p in patients[:30]]))
    answers = service.predict([PATIENT | {"Krea": 25.0 + number / 10} for number in range(30)])
    assert all(each["risk"] is None and "unlikely" in each["refused"] for each in answers)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"Kreat": 1}, 'unknown field. Did you mean "Krea"'),
        ({"creatinine": 90}, "are one input"),
        ({"KREA": 1}, "differ only in case"),
        ({"age": [70]}, "must be a number"),
        ({"date": "3/4/26"}, "Write it as 2026-03-01"),
        ({"date": "0001-01-01"}, "in a year from"),
        ({"date": "2206-03-01"}, "over a day ahead"),
        ({"date": "9999-12-31T23:59:59-05:00"}, "over a day ahead"),
        ({"patient_id": 1.5}, "text or a whole number"),
    ],
)
def test_a_malformed_request_is_refused_whole(service, fields, words):
    with pytest.raises(BadInput, match=f"Patient 2: .*{words}"):
        service.predict([PATIENT, PATIENT | fields])
    assert logged(service.log).empty


def test_an_input_under_the_models_own_name_is_logged_in_the_sites_terms(service, saved):
    [answer] = service.predict([{"creatinine": 97, "age": 70, "sex": 1, "diabetes": 0}])
    assert answer["risk"] == saved.risks([[97, 70, 1, 0]])[0]
    again = predict(saved, service.log.path.with_suffix(".toml"))
    assert again.risk[0] == pytest.approx(answer["risk"], rel=1e-9)


def test_silent_mode_logs_the_risk_and_gives_no_sign_of_it(model_file, saved, tmp_path):
    with Service(model_file, tmp_path / "home", silent=True) as service:
        [answer] = service.predict([PATIENT])
    assert [answer[key] for key in ("risk", "positive", "contributions", "refused")] == [None] * 4
    assert logged(service.log).served_risk[0] == predict(saved, pd.DataFrame([PATIENT])).risk[0]


def test_a_file_that_cannot_serve_leaves_the_last_model_in_use(service, saved, model_file):
    for content, words in ((saved.to_bytes()[:99], "cannot be used"), (None, "callers expect")):
        model_file.write_bytes(content or build(CATALOGUE / "kfre.toml").to_bytes())
        assert not service.reload() and words in service.model_fault
        assert service.predict([PATIENT])[0]["model_digest"] == saved.digest
    saved.revised(threshold=0.01).save(model_file)
    assert service.reload() and not service.model_fault


def test_a_model_that_cannot_predict_here_leaves_no_home(saved, tmp_path):
    saved.with_local_scaling().save(tmp_path / "local.model")
    with pytest.raises(BadInput, match="Adapt it first"):
        Service(tmp_path / "local.model", tmp_path / "home")
    assert not (tmp_path / "home").exists()


def test_a_published_model_is_served_under_a_mapping(site, tmp_path):
    (model := build(site / "kidney.toml")).save(tmp_path / "m.model")
    with Service(tmp_path / "m.model", tmp_path, mapping=Dataset.load(site / "mapping.toml")) as service:
        whole, lacking = service.predict([PATIENT, PATIENT | {"age": None}])
    assert whole["risk"] == predict(model, pd.DataFrame([PATIENT]), mapping=site / "mapping.toml").risk[0]
    assert "no value to put in place of age" in lacking["refused"]


def test_what_has_expired_is_erased_and_its_number_is_not_given_again(tmp_path):
    now = [datetime(2026, 1, 1, tzinfo=UTC)]
    with closing(PredictionLog(tmp_path, 30, lambda: now[0])) as log:
        entry = Entry("ZQ-OLD", None, "d", 0.1, None, False, False, None, log.layout(['a "b"']), [True])
        log.append([entry] * 1500)
        now[0] += timedelta(29)
        log.expire()
        assert len(logged(log)) == 1500
        now[0] += timedelta(2)
        log.expire()
        assert log.append([entry._replace(patient_id="new")]) == [1501]
        assert logged(log)[["patient_id", 'a "b"']].to_numpy().tolist() == [["new", "True"]]
        assert not any(b"ZQ-OLD" in file.read_bytes() for file in tmp_path.iterdir())
    with closing(PredictionLog(tmp_path)) as log:
        assert log.keep_days == 30


def test_no_risk_is_given_once_the_log_has_been_deleted(service):
    service.log.path.unlink()
    with pytest.raises(LogUnavailable, match="moved or deleted"):
        service.predict([PATIENT])


def test_the_log_is_joined_to_outcomes_and_evaluated(service, saved, cohort, patients, tmp_path):
    service.predict(
        [each | {"patient_id": f"{n:05}", "date": "2026-03-01"} for n, each in enumerate(patients)]
    )
    known, home = cohort[["died"]][:500].rename_axis("MRN").sample(frac=1, random_state=1), tmp_path / "home"
    known.to_csv(tmp_path / "outcomes.csv")
    predictions(home, tmp_path / "joined.csv", tmp_path / "outcomes.csv", "MRN")
    joined, direct = (evaluate(saved, d, methods=["as_is"]) for d in (tmp_path / "joined.csv", cohort[:500]))
    assert (
        joined.results.results[0].metrics["auroc"].value == direct.results.results[0].metrics["auroc"].value
    )

    pd.concat([known, known[:1]]).to_csv(tmp_path / "outcomes.csv")
    with pytest.raises(BadInput, match="several rows"):
        predictions(home, tmp_path / "joined.csv", tmp_path / "outcomes.csv", "MRN")


def test_outcomes_are_drawn_for_the_log_from_dated_events(service, saved, cohort, patients, tmp_path):
    service.predict([each | {"patient_id": n, "date": "2026-03-01T10:00"} for n, each in enumerate(patients)])
    deaths = cohort[cohort.died == 1].assign(time="2026-03-09", code="death").rename_axis("mrn")
    deaths.to_csv(tmp_path / "home" / "deaths.csv")
    with (described := tmp_path / "home" / "predictions.toml").open("a", encoding="utf-8") as file:
        file.write(DEATHS)
    joined, direct = (evaluate(saved, data, methods=["as_is"]) for data in (described, cohort))
    assert (
        joined.results.results[0].metrics["auroc"].value == direct.results.results[0].metrics["auroc"].value
    )
