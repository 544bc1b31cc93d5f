"""Sites, people and their credentials."""

from urllib.parse import parse_qs, urlsplit

import pytest
from sqlalchemy import select

from sitefit.errors import BadInput
from sitefit.rest.people import NewLink, NewToken
from sitefit_coordinator.identity import sign_in, sites, tokens, users
from sitefit_coordinator.identity.access import ANONYMOUS, Caller, identify_bearer, identify_person
from sitefit_coordinator.refusals import Conflict, Forbidden, NotFound, TooManyAttempts, Unauthenticated
from sitefit_coordinator.store.database import Database
from sitefit_coordinator.store.tables import BaseRow
from sitefit_coordinator.studies import lifecycle, tasks

PASSWORD = "correct horse battery"


@pytest.fixture
def analyst(scene):
    user = scene.write(users.add, scene.admin, "Analyst", "lead", users.hashed(PASSWORD))
    return Caller("lead", user.name, user.id)


def test_an_invitation_works_once_but_survives_a_lost_answer(scene):
    invitation = scene.invite("west")
    token = scene.join(invitation)
    scene.join(invitation, token)
    with pytest.raises(Unauthenticated, match="already been used"):
        scene.join(invitation)
    assert scene.read(identify_bearer, token).name == "west"


def test_an_invitation_expires_and_a_newer_one_replaces_it(scene):
    first, second = scene.invite("west"), scene.invite("west")
    assert scene.read(identify_bearer, first.secret) is ANONYMOUS
    scene.clock.now += 7 * tokens.DAY
    with pytest.raises(Unauthenticated, match="expired on 22 January 2027"):
        scene.join(second)


def test_a_site_that_lost_its_home_joins_again_and_keeps_its_tasks(scene):
    scene.submit()
    old, task = scene.sites["north"], scene.task("north")
    invitation = scene.invite("north")
    assert tasks.inbox(scene.database, old).tasks == (task,)
    scene.join(invitation)
    assert scene.task("north") == task
    with pytest.raises(Unauthenticated):
        tasks.inbox(scene.database, old)


def test_revoking_a_site_cancels_its_open_tasks_and_keeps_its_results(scene):
    scene.submit()
    scene.finish("north")
    spare = scene.invite("east")
    for name in ("north", "east"):
        scene.write(lifecycle.revoke_site, scene.admin, name)
    assert scene.states() == {"east": "cancelled", "north": "done"}
    assert scene.sizes() == {"north": 400}
    assert scene.read(identify_bearer, spare.secret) is ANONYMOUS
    with pytest.raises(Unauthenticated):
        scene.task("north")
    with pytest.raises(Conflict, match='"east" is revoked'):
        scene.submit(name="later", sites=["east"])


def test_site_names_are_kept_as_given_and_matched_as_seen(scene):
    for name in ("St Mary's / A&E", "東京大学病院", "Zu\u0308rich", "../%2e?x=#"):
        assert scene.invite(name).site == name
    assert scene.read(sites.find, "Z\u00fcrich").name == "Zu\u0308rich"
    with pytest.raises(NotFound, match='Did you mean "north"'):
        scene.read(sites.find, "NORTH")
    with pytest.raises(BadInput, match="blank"):
        scene.invite("  ")


def test_every_failed_sign_in_gives_the_same_error(scene, analyst):
    scene.write(users.add, scene.admin, "no-password", "viewer")
    scene.write(
        lambda tx: setattr(users.add(tx, analyst, "gone", "viewer", users.hashed(PASSWORD)), "disabled", True)
    )
    errors = set()
    for name, password in [
        ("analyst", "wrong"),
        ("nobody", PASSWORD),
        ("no-password", ""),
        ("gone", PASSWORD),
    ]:
        with pytest.raises(Unauthenticated) as refusal:
            sign_in.check_password(scene.database, name, password, "here")
        errors.add(str(refusal.value))
    assert len(errors) == 1
    assert sign_in.check_password(scene.database, "ANALYST", PASSWORD, "here") == analyst.id


def test_the_rate_limit_holds_across_replicas_and_passes(scene, analyst, url):
    other = Database(url, clock=scene.clock)
    for attempt in range(sign_in.ATTEMPTS_BY_NAME):
        with pytest.raises(Unauthenticated):
            sign_in.check_password(
                (scene.database, other)[attempt % 2], "analyst", "guess", f"address {attempt}"
            )
    with pytest.raises(TooManyAttempts):
        sign_in.check_password(other, "analyst", PASSWORD, "elsewhere")
    scene.clock.now += sign_in.WINDOW_SECONDS
    assert sign_in.check_password(other, "analyst", PASSWORD, "elsewhere") == analyst.id
    other.close()


def test_a_link_opens_one_session_and_neither_is_an_api_token(scene, analyst):
    def new_link():
        link = scene.write(sign_in.make_link, analyst, NewLink(next="/studies/s"), "https://example.org/x")
        assert link.url.startswith("https://example.org/x/sign-in/link?") and link.url.endswith("=/studies/s")
        return parse_qs(urlsplit(link.url).query)["secret"][0]

    secret, late = new_link(), new_link()
    assert scene.read(identify_bearer, secret) is ANONYMOUS
    session = scene.write(sign_in.redeem_link, secret)
    assert scene.read(identify_person, session, "session").name == "analyst"
    assert scene.read(identify_bearer, session) is ANONYMOUS
    with pytest.raises(Unauthenticated):
        scene.write(sign_in.redeem_link, secret)
    scene.clock.now += sign_in.SESSION_SECONDS
    assert scene.read(identify_person, session, "session") is ANONYMOUS
    with pytest.raises(Unauthenticated):
        scene.write(sign_in.redeem_link, late)
    with pytest.raises(Forbidden):
        scene.write(sign_in.make_link, analyst, NewLink(user="admin"), "https://example.org")


@pytest.mark.parametrize("path", ["//example.org", "https://example.org", "/\\example.org", ""])
def test_a_link_cannot_lead_elsewhere(path):
    with pytest.raises(ValueError, match="next"):
        NewLink(next=path)


def test_tokens_rotate_expire_and_end_with_the_account(scene, analyst):
    def roles(*issued):
        return [scene.read(identify_bearer, each.secret).role for each in issued]

    first = scene.write(tokens.create, analyst, NewToken(days=1))
    second, lasting = (
        scene.write(tokens.rotate, analyst, first.id),
        scene.write(tokens.create, analyst, NewToken()),
    )
    assert roles(first, second, lasting) == ["anonymous", "lead", "lead"]
    scene.clock.now += tokens.DAY
    assert roles(second, lasting) == ["anonymous", "lead"]
    for disabled in (True, False):
        with scene.database.write() as tx:
            users.set_disabled(tx, scene.admin, users.find(tx, "analyst"), disabled)
    assert roles(lasting) == ["anonymous"]


def test_a_new_password_ends_sessions(scene, analyst):
    session = scene.write(sign_in.open_session, analyst.id, "browser")
    scene.write(
        lambda tx: users.set_password(tx, scene.admin, users.find(tx, "analyst"), users.hashed("x" * 12))
    )
    assert scene.read(identify_person, session, "session") is ANONYMOUS


def test_the_last_admin_stays(scene):
    with pytest.raises(Conflict, match="only admin"), scene.database.write() as tx:
        users.set_role(tx, scene.admin, users.find(tx, "admin"), "viewer")


def test_the_database_holds_no_secret(scene, analyst):
    invitation = scene.invite("west")
    with pytest.raises(Unauthenticated):
        sign_in.check_password(scene.database, PASSWORD, "", "here")
    secrets = [
        PASSWORD,
        invitation.secret,
        scene.join(invitation),
        scene.write(tokens.create, analyst, NewToken()).secret,
    ]
    stored = scene.read(
        lambda tx: repr([tx.execute(select(table)).all() for table in BaseRow.metadata.sorted_tables])
    )
    assert "$argon2id$" in stored
    assert [secret for secret in secrets if secret in stored] == []
