"""The site's record says that something left, or was removed, only on the coordinator's own word."""

import secrets
import shutil
from contextlib import contextmanager
from functools import partial

import pytest

from sitefit.archive import Archive
from sitefit.client import Rejected, Unreachable
from sitefit.protocol.task import Invitation
from sitefit.route import Route
from sitefit_agent.consent import decisions
from sitefit_agent.consent.study_review import review_of
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.store import audit, outbox, tasks
from sitefit_agent.store.home import Home
from sitefit_agent.store.site import open_site
from sitefit_agent.transport import enrolment, upload
from sitefit_agent.transport.connection import connect
from tests.agent import scene
from tests.offline.carrier import Carrier
from tests.support.agent import Agent
from tests.support.command import sitefit, wait_until
from tests.support.coordinator import serving
from tests.support.relay import Relay

PAGE = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 16\r\n\r\n<h1>Blocked</h1>"
NOTHING = b"HTTP/1.1 204 No Content\r\n\r\n"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(scene.model(), tmp_path_factory.mktemp("coordinator")) as coordinator:
        yield coordinator


@pytest.fixture
def relay(served):
    with Relay(served.port) as running:
        yield running


@pytest.fixture
def name():
    """Of both the site and its study."""
    return f"n{secrets.token_hex(4)}"


@pytest.fixture
def site(admin, relay, name, extract):
    with joined(relay.redirect(admin.invite(name)), extract) as opened:
        yield opened


@contextmanager
def joined(invitation, extract):
    home, dataset = Home(extract.with_name("home")), Dataset(file=extract, patient_id="id")
    enrolment.join(
        home, Invitation.decode(invitation), dataset, Route(), standing_approval=True, actor="analyst"
    )
    with open_site(home.path) as site:
        yield site


def compute(admin, site, **settings):
    admin.submit(scene.plan(site.name, sites=[site.name], **settings))
    assert not upload.refresh(site, site.name, seconds=None)
    scene.work(site, tasks.current(site, site.name))


def pass_on(site):
    return upload.pass_on(site, site.name, seconds=60)


def events(site):
    return [entry.event for entry in audit.entries(site.state)]


def assert_withdrawal_is_pending(site, study):
    status = review_of(site, study).status
    assert "pending" in status.note and "removed" not in status.note and not status.delivered
    assert "removed" not in tasks.in_words(tasks.current(site, study))


def test_a_release_that_never_left_is_never_called_released(admin, site, name):
    site.home.policy_path.write_text("standing_approval = true\nreview_every_release = true\n")
    compute(admin, site)
    decisions.pause(site, scene.OFFICER)
    scene.sign_off(site, name)
    assert "waiting for the site to resume" in pass_on(site)
    scene.withdraw(site, name)
    decisions.resume(site, scene.OFFICER)
    pass_on(site)
    assert "released" not in events(site) and not admin.study(name).revisions[0].releases
    assert "no receipt" in review_of(site, name).releases[0].words and audit.verify(site.state).intact


def test_a_release_whose_receipt_was_lost_is_recorded_even_after_a_withdrawal(admin, site, name):
    compute(admin, site)
    (item,) = outbox.unsent(site)
    with connect(site) as client:
        client.upload(item.task, item.content)
    scene.withdraw(site, name)
    pass_on(site)
    assert [entry.details["content"].encode() for entry in audit.find(site.state, "released")] == [
        item.content
    ]
    assert review_of(site, name).releases[0].words.startswith("Released")


@pytest.mark.parametrize("answer", [PAGE, NOTHING], ids=["page", "nothing"])
def test_a_proxy_cannot_pass_for_the_coordinator(admin, site, relay, name, answer):
    compute(admin, site)
    relay.stand_ins = {"/releases/": answer}
    assert "not as a sitefit coordinator" in pass_on(site) and "released" not in events(site)
    relay.stand_ins = {}
    assert pass_on(site) == "The coordinator has it." and events(site)[-2:] == ["released", "receipt"]

    relay.stand_ins = {"/status": answer}
    scene.withdraw(site, name)
    assert "pending" in pass_on(site) and events(site)[-1] == "withdrawn" and admin.results(name).results
    assert_withdrawal_is_pending(site, name)
    relay.stand_ins = {}
    assert "results are removed" in pass_on(site) and not admin.results(name).results
    assert events(site)[-3:] == ["withdrawn", "status_sent", "removed"]


def test_a_page_is_no_model_status_or_new_token(admin, site, relay, name):
    admin.submit(scene.plan(name, sites=[name]))
    relay.stand_ins = {"/models/": PAGE, "/status": PAGE, "/token": PAGE}
    with Agent(site.home.path) as agent:
        wait_until(lambda: "is not model" in agent.log)
        token = site.state.setting("token")
        with connect(site) as client, pytest.raises(Unreachable):
            enrolment.rotate_token(site, client, actor="analyst")
        assert site.state.setting("token") == token
        with connect(site) as client, pytest.raises(Unreachable):
            client.report(tasks.current(site, name).id, tasks.DECLINED)
        relay.stand_ins = {}
        wait_until(lambda: admin.status(name).tasks[0].state == "done")


def test_a_revoked_sites_withdrawal_waits_and_goes_when_it_is_let_back_in(admin, site, relay, name, extract):
    compute(admin, site)
    pass_on(site)
    admin.revoke_site(name)
    with Agent(site.home.path) as agent:
        said = agent.command("withdraw", name, "--yes").stderr
        assert "pending" in said and "removed" not in said and admin.results(name).results
        assert_withdrawal_is_pending(site, name)
        with joined(relay.redirect(admin.invite(name)), extract):
            wait_until(lambda: "removed" in events(site))
    assert not admin.results(name).results


def test_by_file_only_a_study_file_confirms_a_withdrawal(admin, name, extract):
    carrier = Carrier(admin, name, extract)
    admin.submit(scene.plan(name, sites=[name]))
    carrier.round_trip()
    with carrier.open() as site:
        assert "released" not in events(site)
        scene.withdraw(site, name)
        site.home.policy_path.write_text("flor = 30")
        Agent(site.home.path).command("export", "--out", carrier.file)
        admin.import_site(carrier.file.read_bytes())
        assert_withdrawal_is_pending(site, name)
        assert "status_sent" not in events(site)
        carrier.take()
        assert events(site)[-4:] == ["released", "receipt", "status_sent", "removed"]
        assert "results are removed" in review_of(site, name).status.note


def test_after_a_restore_the_study_that_the_coordinator_has_is_the_one_decided(tmp_path, extract):
    def back_up(copy):
        sitefit("coordinator", "backup", "--home", coordinator.home, "--out", tmp_path / copy)

    def restore(copy):
        coordinator.stop()
        shutil.rmtree(coordinator.home)
        sitefit("coordinator", "restore", tmp_path / copy, "--home", coordinator.home)
        coordinator.start()

    with (
        serving(scene.model(), tmp_path / "coordinator") as coordinator,
        coordinator.client() as admin,
        joined(admin.invite("north"), extract) as site,
    ):
        back_up("empty")
        compute(admin, site)
        pass_on(site)
        admin.amend(scene.plan("north", sites=["north"], cohort_table=True), reason="A table")
        upload.refresh(site, "north", seconds=None)
        assert scene.work(site, tasks.current(site, "north")).revision == 2
        pass_on(site)

        restore("empty")
        site.home.policy_path.unlink()
        admin.submit(scene.plan("north", sites=["north"]))
        assert "approved north" in Agent(site.home.path).command("approve", "north", "--yes").stderr
        assert scene.work(site, tasks.current(site, "north")).revision == 1
        assert pass_on(site) == "The coordinator has it." and admin.results("north").results

        back_up("served")
        scene.withdraw(site, "north")
        pass_on(site)
        restore("served")
        upload.refresh(site, seconds=None)
        assert_withdrawal_is_pending(site, "north")
        assert "results are removed" in pass_on(site) and not admin.results("north").results


@pytest.fixture
def one_incomplete(extract):
    """Complete cases are then one patient short of the main analysis, and so withheld."""
    first, *others = scene.patients()
    scene.write_rows(extract, [first | {"marker": ""}, *others])


def withheld_at_coordinator(admin, study):
    (stored,) = admin.study(study).revisions[-1].releases
    return b'"withheld":"similar_population"' in admin.release(study, stored.digest)


def test_a_withheld_part_is_signed_off_and_takes_the_first_releases_place(admin, site, name, one_incomplete):
    compute(admin, site, complete_cases=True)
    (reduced,) = outbox.unsent(site)
    pass_on(site)
    assert admin.status(name).state == "ended" and withheld_at_coordinator(admin, name)
    agent = Agent(site.home.path)
    (held,) = agent.json("show", name)["held"]
    assert held["clashes"][0]["patients"] == 1 and "1 patient" in held["reasons"][0]

    said = agent.command("release", name, "--name", "Officer", "--reason", "Known gap", input="")
    assert "1 patient" in " ".join(said.stdout.split())
    assert pass_on(site) == "The coordinator has it." and not withheld_at_coordinator(admin, name)
    first, second = review_of(site, name).releases
    assert "replaced it" in first.words and second.received_at and not list(outbox.unsent(site))
    with connect(site) as client:
        assert client.upload(reduced.task, reduced.content).received_at == first.received_at
    assert not withheld_at_coordinator(admin, name) and audit.verify(site.state).intact

    study = admin.study(name)
    assert [each.digest for each in study.revisions[0].replaced] == [reduced.digest]
    assert admin.release(name, reduced.digest) == reduced.content and study.looks == {name: 1}
    admin.lock(name)
    archive = Archive.from_bytes(admin.archive(name))
    assert archive.releases.keys() == {first.digest, second.digest} and archive.agrees_with(archive.rebuild())
    scene.withdraw(site, name)
    pass_on(site)
    with pytest.raises(Rejected):
        admin.release(name, reduced.digest)


def test_a_repeated_command_does_not_go_on_to_the_withheld_parts(admin, site, name, one_incomplete):
    site.home.policy_path.write_text("standing_approval = true\nreview_every_release = true\n")
    compute(admin, site, complete_cases=True)
    release = partial(
        Agent(site.home.path).command, "release", name, "--name", "A", "--reason", "B", input=""
    )
    release()
    said = release().stderr
    (part,) = scene.held(site, name)
    assert "Nothing new" in said and part.digest in said and withheld_at_coordinator(admin, name)
    release("--digest", part.digest)
    assert not withheld_at_coordinator(admin, name)


@pytest.mark.parametrize("locked", [False, True])
def test_by_file_a_site_learns_what_became_of_its_withheld_parts(
    admin, name, extract, one_incomplete, locked
):
    carrier = Carrier(admin, name, extract)
    admin.submit(scene.plan(name, sites=[name], complete_cases=True))
    carrier.round_trip()
    if locked:
        admin.lock(name)
    with carrier.open() as site:
        scene.sign_off(site, name)
        returned = carrier.write()
        for _ in range(2):
            admin.import_site(returned)
        carrier.take()
        read = review_of(site, name)
        assert read.releases[0].received_at and read.status.delivered and not list(outbox.unsent(site))
        assert ("is locked" if locked else "Released") in read.releases[1].words
    assert withheld_at_coordinator(admin, name) == locked


def test_withheld_parts_wait_for_the_rest_and_cannot_change_a_locked_study(admin, site, name, one_incomplete):
    site.home.policy_path.write_text("standing_approval = true\nreview_every_release = true\n")
    compute(admin, site, complete_cases=True)
    assert [held.is_part for held in scene.held(site, name)] == [False]
    scene.sign_off(site, name)
    pass_on(site)
    admin.lock(name)
    assert [held.is_part for held in scene.held(site, name)] == [True]
    scene.sign_off(site, name)
    assert "has not taken it" in pass_on(site) and withheld_at_coordinator(admin, name)
    read = review_of(site, name)
    assert "is locked" in read.releases[-1].words and read.status.state == "done"
    assert not list(outbox.unsent(site))


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"subgroups": {"age": {"cut_points": [60]}}}, {"subgroups": {"age": {"cut_points": [60.2]}}}),
        ({"clinical_thresholds": [0.2]}, {"clinical_thresholds": [0.203]}),
    ],
)
def test_a_part_that_clashes_with_another_study_names_it_and_can_leave(admin, site, name, earlier, later):
    scene.work(site, scene.hand_over(site, "earlier", **earlier))
    compute(admin, site, **later)
    (held,) = scene.held(site, name)
    assert held.is_part and "study earlier, revision 1" in held.reasons[0]
    assert ("nearly the same" in held.reasons[-1]) == ("subgroups" in later)
    scene.sign_off(site, name)
    assert pass_on(site) == "The coordinator has it."
    assert admin.release(name, held.digest) == held.content


def test_an_agent_started_under_a_typo_sends_a_withdrawal_and_no_release(admin, name, extract):
    with joined(admin.invite(name), extract) as site:
        agent, kept_on = Agent(site.home.path), f"{name}-kept"
        for study in (name, kept_on):
            admin.submit(scene.plan(study, sites=[name]))
            upload.refresh(site, study, seconds=None)
            scene.work(site, tasks.current(site, study))
        scene.withdraw(site, name)
        site.home.policy_path.write_text("flor = 30")
        with agent:
            wait_until(lambda: "removed" in events(site))
            assert "released" not in events(site) and '"flor" is not a known setting' in agent.log
            site.home.policy_path.write_text("floor = 30")
            wait_until(lambda: "released" in events(site))
