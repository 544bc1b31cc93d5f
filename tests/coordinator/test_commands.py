"""The commands, as people run them."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from sitefit.protocol.task import Invitation, Status
from tests.coordinator.scene import POLL, answer
from tests.support.command import free_port, sitefit, sitefit_json, wait_until
from tests.support.releases import patients


def write_plan(folder, name, site, more=""):
    path = folder / f"{name}.toml"
    path.write_text(f'name = "{name}"\nmodels = ["m"]\nsites = ["{site}"]\nmethods = ["as_is"]\n{more}')
    return path


def test_a_study_from_check_to_rebuild(served, tmp_path):
    site, plan, env = served.enrol("St Anne"), write_plan(tmp_path, "story", "St Anne"), served.env
    assert "cohort_table = true" in sitefit("study", "submit", plan, "--check", env=env).stdout
    with ThreadPoolExecutor() as pool:
        submitted = pool.submit(sitefit_json, "study", "submit", plan, "--wait", env=env)
        wait_until(lambda: site.poll(POLL).tasks)
        answer(site, "St Anne", "story")
    [task] = submitted.result()["tasks"]
    assert (task["site"], task["state"], task["code"]) == ("St Anne", "done", None)

    sitefit("study", "rerun", "story", "--site", "St Anne", "--reason", "A ward was missing", env=env)
    assert "No current result from St Anne" in sitefit("study", "results", "story", env=env).stderr
    answer(site, "St Anne", "story", patients(500))
    sitefit(
        "study",
        "amend",
        write_plan(tmp_path, "story", "St Anne", "cohort_table = true"),
        "--reason",
        "Table 1",
        env=env,
    )
    answer(site, "St Anne", "story", patients(500))
    assert "A ward was missing" in sitefit("study", "history", "story", env=env).stdout

    locked = sitefit_json("study", "lock", "story", env=env, cwd=tmp_path)
    assert (locked["archive"], locked["amendments"], locked["looks"]) == ("story.zip", 1, {"St Anne": 3})
    results = sitefit_json("study", "results", "story", env=env)
    assert results["results"][0]["n"] == 500 and results["cohort_table"]
    assert sitefit_json("study", "rebuild", tmp_path / "story.zip") == results


def test_waiting_on_a_failed_study_exits_1_and_names_the_fix(served, admin, tmp_path):
    site = served.enrol("short of z")
    admin.submit(write_plan(tmp_path, "failing", "short of z"))
    site.report(site.poll(POLL).tasks[0].id, Status(state="failed", code="missing_feature", feature="z"))
    done = sitefit("study", "status", "failing", "--wait", env=served.env, status=1)
    assert (
        'It concerns "z"' in done.stdout and "sitefit study retry failing --site 'short of z'" in done.stdout
    )


def test_status_loads_nothing_heavy(served, admin, tmp_path):
    admin.invite("light")
    admin.submit(write_plan(tmp_path, "light", "light"))
    command = [sys.executable, "-X", "importtime", "-m", "sitefit", "study", "status", "light"]
    done = subprocess.run(command, env=served.env, capture_output=True, text=True, check=True)
    loaded = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "httpx" in loaded and not loaded & {"numpy", "pandas", "rich", "sqlalchemy"}


def test_an_invitation_is_all_that_stdout_holds(served):
    [line] = sitefit("site", "invite", "Ospedale Sant'Orsola", env=served.env).stdout.splitlines()
    assert (Invitation.decode(line).site, Invitation.decode(line).url) == ("Ospedale Sant'Orsola", served.url)


def test_login_saves_a_profile_that_serves_only_its_own_coordinator(served, admin, tmp_path):
    env = {"SITEFIT_PROFILE": str(tmp_path / "profile.json"), "SITEFIT_URL": "", "SITEFIT_TOKEN": ""}
    sitefit(
        "user", "add", "analyst", "--role", "lead", "--password", env=served.env, input="a long password\n"
    )
    assert (
        "is wrong"
        in sitefit("login", served.url, "--user", "analyst", env=env, input="no\n", status=2).stderr
    )
    done = sitefit("login", served.url, "--user", "analyst", "--link", env=env, input="a long password\n")
    assert done.stdout.startswith(f"{served.url}/sign-in/link?secret=")
    assert (tmp_path / "profile.json").stat().st_mode & 0o777 == 0o600
    assert sitefit_json("study", "list", env=env) == {"studies": []}
    elsewhere = {**env, "SITEFIT_URL": f"{served.url}/other"}
    assert "There is no token for" in sitefit("study", "list", env=elsewhere, status=2).stderr
    assert json.loads((tmp_path / "profile.json").read_text())["url"] == served.url
    sitefit("logout", env=env)
    assert not (tmp_path / "profile.json").exists()
    assert [token for token in admin.tokens() if token.user == "analyst"] == []


def test_login_says_where_a_blank_token_came_from(served, tmp_path):
    env = {"SITEFIT_PROFILE": str(tmp_path / "profile.json"), "SITEFIT_TOKEN": ""}
    typed = sitefit("login", served.url, env=env, input=" \n", status=2)
    assert typed.stderr.startswith("The token is blank.")
    (file := tmp_path / "token").write_text("\n")
    read = sitefit("login", served.url, "--token-file", file, env=env, status=2)
    assert read.stderr.startswith(f"{file} is empty.")


def test_bad_input_gives_one_message(served, tmp_path):
    busy = sitefit("coordinator", "serve", "--home", tmp_path / "new", "--port", served.port, status=2)
    assert (
        busy.stderr == f"Port {served.port} is in use. Stop what holds it, or choose another with --port.\n"
    )
    assert not (tmp_path / "new").exists()
    plan = write_plan(tmp_path, "typo", "north", "protocl = 1")
    assert (
        '"protocl" is not a known setting'
        in sitefit("study", "submit", plan, env=served.env, status=2).stderr
    )
    assert "is not a name" in sitefit("study", "status", "../users", env=served.env, status=2).stderr
    nobody = {**served.env, "SITEFIT_URL": f"http://127.0.0.1:{free_port()}"}
    assert "Cannot reach the coordinator" in sitefit("study", "list", env=nobody, status=1).stderr
