"""The agent and the local commands on a Windows Python under Wine, with simulated patients.

It is one file so that one process boots Wine. Every path has a space and an accent, as a profile's may.
"""

import json
import re
import stat
import zipfile
from pathlib import Path

import httpx
import pandas as pd
import pyreadstat
import pytest

from sitefit.models.equation import build
from tests.agent import scene
from tests.deployment.scene import Issuer, Secure
from tests.events import scene as events
from tests.support import command as linux
from tests.support.command import free_port, has_ended, wait_until
from tests.support.needs import need
from tests.support.visitor import Visitor, words
from tests.windows import wine
from tests.windows.wine import Service, sitefit, sitefit_json

IDENTITY = ("--patient-id", "id")


@pytest.fixture(scope="module", autouse=True)
def _wine():
    need(wine.PYTHON, "SITEFIT_TEST_WINDOWS_PYTHON names no Windows Python: run `make windows`")
    with wine.booted():
        yield


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path / "Zoë Łuk").mkdir()
    return made


@pytest.fixture
def data(folder):
    return scene.write_rows(folder / "patients.csv", scene.patients(1200))


@pytest.fixture
def model(folder):
    scene.model().save(path := folder / "risk.model")
    return path


@pytest.fixture(scope="module")
def lead(tmp_path_factory):
    """The admin of a coordinator on Linux that is its own certificate authority."""
    port = free_port()
    options = ("--host", "0.0.0.0", "--public-url", f"https://localhost:{port}")
    coordinator = Secure(tmp_path_factory.mktemp("coordinator") / "home", port=port, options=options)
    with coordinator, coordinator.client() as client:
        client.publish(scene.model())
        yield client


def is_private(path):
    """Wine keeps an access list as a mode, in which the user's rights are also its group's."""
    return not path.stat().st_mode & stat.S_IRWXO


def is_document(path):
    content = path.read_bytes()
    if path.suffix == ".docx":
        return "word/document.xml" in zipfile.ZipFile(path).namelist()
    return content.startswith(b"%PDF") if path.suffix == ".pdf" else "</html>" in content.decode()


def numbers(document):
    """Each number in a JSON document."""
    found = []
    json.loads(json.dumps(document), parse_float=lambda text: found.append(float(text)))
    assert found
    return found


def assert_as_on_linux(*arguments, only_windows=()):
    """Rounding may break a tie between two risks the other way, which moves an AUROC by a millionth."""
    found = numbers(sitefit_json(*arguments, *only_windows))
    assert found == pytest.approx(numbers(linux.sitefit_json(*arguments)), abs=1e-5)


def test_a_site_joins_approves_and_outlasts_kills(lead, folder, data):
    home = folder / "home"

    def agent(*arguments):
        return sitefit("agent", *arguments, "--home", home)

    def running():
        return Service("-m", "sitefit", "agent", "run", "--home", home)

    def reaches(state):
        def found():
            (task,) = lead.status("study").tasks
            assert task.state != "failed", service.said
            return task.state == state

        wait_until(found)

    agent("join", lead.invite("north"), "--data", data, *IDENTITY)
    assert is_private(home)
    (home / "policy.toml").write_text("review_every_release = true\r\n")
    lead.submit(scene.plan(sites=("north",), methods=("as_is", "recalibrate", "fine_tune")))
    with running() as service:
        reaches("awaiting_approval")
        assert "Another agent" in sitefit("agent", "run", "--home", home, status=2).said
        agent("approve", "study", "--yes")
        reaches("running")
        wine.worker_of(home).kill()
        service.says("ended unexpectedly")
        orphan = wine.worker_of(home)
    wait_until(lambda: has_ended(orphan))

    with running() as service:
        reaches("held")
        with Service("-m", "sitefit", "agent", "console", "--home", home) as console:
            url, passcode = re.findall(r":\s+(\S+)$", console.says("Passcode:"), re.MULTILINE)
            with Visitor(url) as officer:
                first = officer.press(officer.get("/"), "Sign in", name="Zoë", passcode=passcode)
                page = officer.get(re.search(r'href="([^"]*studies/study)"', first.text)[1])
                assert "Exact results" in words(page)
                after = officer.press(page, "Sign off this release", name="Zoë", reason="Aggregates only")
                assert "Sign off this release" not in words(after.raise_for_status())
            assert console.press_ctrl_c() == 0
        reaches("done")
        assert service.press_ctrl_c() == 0 and service.says("Stopped.")

    results = {each.method: each for each in lead.results("study").results}
    assert 0.7 < results["recalibrate"].metrics["auroc"].value < 0.85
    events = [each["event"] for each in json.loads(agent("audit", "--json").stdout)["entries"]]
    assert events.count("released") == 1
    assert "Other users" not in agent("doctor").said
    home.chmod(0o755)
    assert re.search("Other users can open .* `icacls", " ".join(agent("doctor").said.split()))


def test_a_home_is_not_made_in_a_folder_that_others_use(lead, folder, data):
    folder.chmod(0o755)
    join = ("agent", "join", lead.invite("south"), "--data", data, *IDENTITY, "--home", folder)
    assert "Other users can open" in sitefit(*join, status=2).said
    assert list(folder.iterdir()) == [data] and not is_private(folder)


@pytest.mark.parametrize(
    ("certificate", "advice"),
    [({"days_ago": 100}, "this machine's clock"), ({"host": "other.test"}, "for another name")],
    ids=["expired", "misnamed"],
)
def test_a_bad_certificate_is_refused_with_its_cause(folder, certificate, advice):
    issuer = Issuer(folder / "issuer")
    file = issuer.issue(**certificate)
    with Secure(folder / "coordinator", options=("--tls-cert", file, "--tls-key", file)) as far:
        login = ("login", far.url, "--token-file", far.home / "admin-token", "--ca-file", issuer.file)
        assert advice in sitefit(*login, status=1).said


def test_an_extract_that_is_open_for_writing_is_waited_for(data):
    program = """
import sys; from pathlib import Path; from sitefit_agent.runtime.settling import FileWatch
watch, path = FileWatch(), Path(sys.argv[1]); watch.look(path)
for mode in "ar":
    with path.open(mode): print(watch.wait(path, stated=0) > 0)"""
    assert wine.run("-c", program, data).said.split() == ["True", "False"]


def test_output_to_a_pipe_or_file_under_a_code_page(folder):
    (folder / "m.toml").write_text(
        'name = "m"\noutcome = "died"\nthreshold = 0.1\nintercept = -2\n'
        '[features."ηλικία"]\ncoefficient = 0.01\nunit = "≤ µ"\nmissing = 50\n',
        encoding="utf-8",
    )
    build(folder / "m.toml").save(model := folder / "m.model")
    assert b"<= \xb5" in sitefit("model", "show", model).stdout
    (data := folder / "new.csv").write_text("id,ηλικία\r\nŁ–1,60\r\nŁ-1,\r\n", encoding="utf-8-sig")
    redirected = "import subprocess, sys; subprocess.check_call(sys.argv[2:], shell=True, cwd=sys.argv[1])"
    command = (Path(wine.PYTHON).with_name("env") / "python.exe", "-m", "sitefit", "predict", model, data)
    wine.run("-c", redirected, folder, *command, *IDENTITY, ">", "risks.csv")
    expected = linux.sitefit("predict", model, data, *IDENTITY).stdout
    assert (folder / "risks.csv").read_bytes().decode() == expected


def test_evaluate_and_its_pdf(model, data, folder):
    outputs = ("--report", folder / "report.pdf", "--save", folder / "ours.model")
    assert_as_on_linux("evaluate", model, data, *IDENTITY, "--methods", "recalibrate", only_windows=outputs)
    assert is_document(folder / "report.pdf") and is_private(folder / "ours.model")


def test_develop_from_a_workbook_and_its_word_report(data, folder):
    pd.read_csv(data).to_excel(book := folder / "patients.xlsx", index=False)
    settings = ("--outcome", "death", "--features", "age,marker", "--resamples", 50, "--name", "new")
    outputs = ("--out", folder / "new.model")
    assert_as_on_linux(
        "develop", book, *settings, *outputs, only_windows=("--report", folder / "report.docx")
    )
    assert is_document(folder / "report.docx")


def test_metrics_from_spss(data, folder):
    frame = pd.read_csv(data)
    pyreadstat.write_sav(frame.assign(risk=frame.marker.rank(pct=True) * 0.9), file := folder / "risks.sav")
    assert_as_on_linux("metrics", file, "--outcome", "death", "--risk", "risk", "--threshold", 0.3)


def test_monitor_from_parquet_and_its_page(model, data, folder):
    frame = pd.read_csv(data, parse_dates=["date"])
    frame.assign(date=frame.date.dt.tz_localize("Europe/London")).to_parquet(file := folder / "a.parquet")
    settings = ("--date", "date", "--every", "quarter", *IDENTITY)
    assert_as_on_linux("monitor", model, file, *settings, only_windows=("--report", folder / "trends.html"))
    assert is_document(folder / "trends.html")


def test_extract_from_events_in_a_time_zone(folder):
    pulses = ["1,2021-04-03T09:30:00Z,HR,80", "1,2021-04-03T09:30:00+01:00,HR,60", "2,2021-04-03 10:00,HR,70"]
    events.built(folder, pulses, columns={"pulse": events.drawn(["HR"])}, time_zone="Europe/London")
    extract = ("extract", folder / "dataset.toml", "--out", table := folder / "table.csv")
    sitefit(*extract)
    assert list(pd.read_csv(table).pulse) == [80, 70]
    with Service(
        "-c", "import sys; f = open(sys.argv[1]); print('open', flush=True); input()", table
    ) as excel:
        excel.says("open")
        assert "Close any program that has it open" in sitefit(*extract, status=1).said
    assert not list(folder.glob(".table*"))


def test_serve_logs_and_takes_up_a_new_model(model, folder):
    home, port = folder / "scoring", free_port()
    with Service("-m", "sitefit", "serve", model, "--home", home, "--port", port) as service:
        service.says("Serving")

        def risk():
            answer = httpx.post(
                f"http://127.0.0.1:{port}/v1/predict",
                json={"patients": [{"age": 72, "marker": 0}]},
                headers={"Authorization": f"Bearer {(home / 'token').read_text()}"},
                timeout=60,
            )
            return answer.raise_for_status().json()["predictions"][0]["risk"]

        assert risk() == pytest.approx(0.5)
        scene.model(intercept=-4.6).save(model)
        service.says("Now serving")
        assert risk() == pytest.approx(0.26894, abs=1e-5)
        assert sitefit_json("predictions", home, "--out", folder / "log.csv")["rows"] == 2
        assert service.press_ctrl_c() == 0
    assert is_private(home)
