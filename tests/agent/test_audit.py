import pytest

from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit_agent.store import audit
from sitefit_agent.store.state import AgentState
from tests.agent import scene
from tests.support.command import sitefit


@pytest.fixture
def state(site):
    for number in range(4):
        audit.record(site.state, "approved", actor="Officer", study=f"study-{number}")
    return site.state


@pytest.mark.parametrize(
    ("tampering", "fault"),
    [
        (
            "UPDATE audit SET entry = replace(entry, 'Officer', 'Other') WHERE number = 3",
            "Entry 3 was edited.",
        ),
        ("UPDATE audit SET entry = 'torn' WHERE number = 5", "Entry 5 was edited."),
        ("DELETE FROM audit WHERE number = 1", "Entry 1 was removed."),
        ("DELETE FROM audit WHERE number = 3", "Entry 3 was removed."),
        ("DELETE FROM audit WHERE number > 3", "Entries 4 to 5 were removed."),
        ("DELETE FROM audit", "Entries 1 to 5 were removed."),
    ],
)
def test_tampering_is_found_and_stays_found(state, tampering, fault):
    assert audit.verify(state).intact
    state.run(tampering)
    assert audit.verify(state).faults == (fault,)
    audit.record(state, "paused")
    assert audit.verify(state).faults == (fault,)


@pytest.mark.parametrize("number", [3, 5])
def test_an_edit_with_a_fresh_hash_is_found(state, number):
    edited = state.value("SELECT entry FROM audit WHERE number = ?", number).replace("Officer", "Other")
    state.run(
        "UPDATE audit SET entry = ?, hash = ? WHERE number = ?", edited, digest_of(edited.encode()), number
    )
    assert not audit.verify(state).intact


def test_a_truncation_with_a_forged_head_is_found(state):
    state.run("DELETE FROM audit WHERE number = 5")
    state.set(audit_head=f"4 {state.value('SELECT hash FROM audit WHERE number = 4')} {'0' * 64}")
    assert not audit.verify(state).intact
    audit.record(state, "paused")
    assert not audit.verify(state).intact


def test_a_head_noted_elsewhere_shows_a_return_to_an_older_copy(state):
    older = state.setting("audit_head")
    audit.record(state, "paused")
    noted = audit.verify(state).head
    state.run("DELETE FROM audit WHERE number = 6")
    state.set(audit_head=older)
    assert not audit.verify(state, known_head=noted).intact


def test_the_command_exits_with_1_when_a_release_was_altered(site):
    scene.work(site, scene.hand_over(site))
    command = ("agent", "audit", "--verify", "--home", site.home.path)
    assert "intact" in sitefit(*command).stdout
    site.state.run("UPDATE outbox SET content = CAST('{}' AS BLOB)")
    assert "matches no entry" in sitefit(*command, status=1).stderr


def test_each_change_of_policy_is_recorded_once(site):
    for text in ("", "floor = 30", "floor = 30  # stricter"):
        site.home.policy_path.write_text(text)
        site.policy()
    changes = [entry.details for entry in audit.entries(site.state) if entry.event == "policy_changed"]
    assert changes == [{"non_default": "{}"}, {"non_default": '{"floor":30}'}]


def test_a_newer_format_of_state_is_refused(state):
    state.run("PRAGMA user_version = 99")
    with pytest.raises(BadInput, match=r"has format 99.*Upgrade sitefit"):
        AgentState(state.path)


def test_one_studys_entries_are_found_without_reading_the_others(state):
    def steps():
        taken = []
        state._connection.set_progress_handler(lambda: taken.append(1), 1)
        assert [entry.number for entry in audit.find(state, "approved", study="study-2")] == [4]
        state._connection.set_progress_handler(None, 1)
        return len(taken)

    before = steps()
    with state.transaction():
        for number in range(200):
            audit.record(state, "approved", study=f"other-{number}")
    state.run("UPDATE audit SET entry = 'torn' WHERE number = 5")
    assert steps() < 2 * before
    assert audit.by_number(state, 4).study == "study-2"
    assert [audit.by_number(state, number) for number in (5, 0, 10**30)] == [None] * 3
