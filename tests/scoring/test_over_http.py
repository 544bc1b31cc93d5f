"""`sitefit serve` as a hospital's systems meet it: a real process on loopback."""

import json
import resource
import sqlite3
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime

import httpx
import pytest
import schemathesis

from sitefit.errors import BadInput
from sitefit_agent.scoring.app import MAX_BODY_BYTES
from sitefit_agent.scoring.server import Address
from sitefit_coordinator.serving.authority import CertificateAuthority
from tests.support.command import wait_until
from tests.support.served import Served

PATIENT = {"Krea": 1.1, "age": 70, "sex": 1, "DM": 2}


def logged(home):
    with closing(sqlite3.connect(home / "predictions.sqlite")) as database:
        return dict(database.execute("SELECT prediction_id, served_risk FROM predictions"))


def test_each_fault_gets_a_clear_answer_and_no_risk_goes_unlogged(model_file, tmp_path):
    with Served(model_file, home := tmp_path / "home") as served:
        http, good = served.http, json.dumps({"patients": [PATIENT]})
        for request, status, words in [
            ({"content": good[:-1]}, 400, "not valid JSON"),
            ({"content": good.replace("1.1", "NaN")}, 400, "null for a missing value"),
            ({"content": "[" * 100_000}, 400, "not valid JSON"),
            ({"content": good.replace('"age"', '"age": 7, "age"')}, 400, '"age" twice'),
            ({"content": good.replace("{", '{"patients": [], ', 1)}, 400, '"patients" twice'),
            ({"json": [PATIENT]}, 422, 'Send {"patients"'),
            ({"json": {"patients": [PATIENT], "x": 1}}, 422, '"x" is not a known field'),
            ({"json": {"patients": [PATIENT | {"weight": 1}]}}, 422, '"weight" is an unknown field'),
            ({"json": {"patients": [{}] * 1001}}, 422, "at most 1000"),
            ({"json": {"patients": [{"age": 70}]}}, 422, "inputs are missing"),
            ({"content": b" " * (MAX_BODY_BYTES + 1)}, 413, "8 MiB"),
            ({"content": iter([b" " * (1 << 20)] * 9)}, 413, "8 MiB"),
            ({"content": good, "headers": {"Authorization": "Bearer wrong"}}, 401, "token"),
            ({"content": good, "headers": {"Authorization": ""}}, 401, "token"),
        ]:
            answer = http.post("/v1/predict", **request)
            assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text
        for path in ("/v1/model", "/openapi.json"):
            assert http.get(path, headers={"Authorization": ""}).status_code == 401
        assert http.post("/v1/fhir", json={}).json()["resourceType"] == "OperationOutcome"
        patient = {"resourceType": "Patient", "id": "p", "birthDate": "1950-01-01", "gender": "male"}
        bundle = {"resourceType": "Bundle", "entry": [{"resource": patient}]}
        assessed = http.post("/v1/fhir?date=2026-03-01T12:00:00+01:00", json=bundle).json()
        assert assessed["occurrenceDateTime"] == "2026-03-01T12:00:00+01:00"

        schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
        schema.validate()
        schema["/v1/predict"]["POST"].validate_response(served.post([PATIENT, {}]))
        assert "mg/dL" in http.get("/v1/model").json()["fields"]["Krea"]

        before, limits = logged(home), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        full = served.post([PATIENT])
        assert full.status_code == http.get("/healthz").status_code == 503
        assert "disk has room" in full.json()["detail"] and "predictions" not in full.json()
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, limits)
        wait_until(lambda: http.get("/healthz").is_success)
        [again] = served.post([PATIENT]).json()["predictions"]
        assert logged(home) == before | {again["prediction_id"]: again["risk"]}
    assert served.process.returncode == 0 and "regulatory approval" in served.said
    assert {file.stat().st_mode & 0o077 for file in (home, *home.iterdir())} == {0}


def test_no_request_is_lost_to_a_new_model_and_no_answer_to_a_kill(saved, model_file, tmp_path):
    newer, answers = saved.revised(threshold=0.01), []
    with Served(model_file, home := tmp_path / "home") as served, ThreadPoolExecutor(2) as pool:

        def ask():
            with suppress(httpx.TransportError):
                while True:
                    answers.extend(served.post([PATIENT]).raise_for_status().json()["predictions"])

        callers = [pool.submit(ask) for _ in range(2)]
        wait_until(lambda: answers)
        newer.save(model_file)
        wait_until(lambda: answers[-1]["model_digest"] == newer.digest)
        were_lost = any(caller.done() for caller in callers)
        served.process.kill()
    assert not were_lost and answers[0]["model_digest"] == saved.digest
    assert {(each["prediction_id"], each["risk"]) for each in answers} <= logged(home).items()

    token, now = (home / "token").read_bytes(), datetime.now(UTC)
    authority = CertificateAuthority.generate(now)
    (pem := tmp_path / "tls.pem").write_bytes(authority.issue(["127.0.0.1"], now))
    trust = ssl.create_default_context(cadata=authority.der)
    with Served(model_file, home, "--tls-cert", pem, "--tls-key", pem, "--silent", verify=trust) as served:
        [answer] = served.post([PATIENT]).json()["predictions"]
    assert answer["risk"] is None and logged(home)[answer["prediction_id"]] == answers[0]["risk"]
    assert (home / "token").read_bytes() == token


def test_any_address_but_loopback_needs_tls():
    assert Address("127.0.0.1", 0).tls() is None
    with pytest.raises(BadInput, match="needs TLS"):
        Address("0.0.0.0", 0).tls()
