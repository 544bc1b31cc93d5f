import pytest

from sitefit.client import Rejected
from tests.coordinator.scene import POLL
from tests.support.visitor import Visitor, secret_on, words

PASSWORD = "correct horse battery"


def test_a_link_signs_in_one_browser_once(served, admin, stranger):
    link = admin.sign_in_link("/models")
    with Visitor(served.url) as preview:
        assert "Sign in as admin" in words(preview.get(link)) and not preview.is_signed_in
    first = stranger.use(link)
    assert first.url.path == "/models"
    assert "HttpOnly" in first.history[0].headers["Set-Cookie"]
    assert "SameSite=lax" in first.history[0].headers["Set-Cookie"]
    assert "Continue as admin" in words(stranger.get(link))
    with Visitor(served.url) as other:
        said = words(other.get(link))
        assert "has been used" in said and "sitefit login" not in said
        assert not other.is_signed_in
    assert link.partition("secret=")[2][:30] not in served.log.read_text()


def test_the_first_admin_has_no_password_and_gets_in_with_the_token(served, stranger):
    for guess in ("admin", served.token):
        assert stranger.post("/sign-in", name="admin", password=guess).status_code == 401
    assert stranger.post("/sign-in/token", token="sitefit_wrong").status_code == 401
    assert not stranger.is_signed_in
    stranger.post("/sign-in/token", token=f"{served.token}\n")
    assert stranger.is_signed_in


def test_every_refusal_of_a_password_is_the_same_page(admin, stranger):
    admin.add_user("known", "viewer", password=PASSWORD)
    admin.add_user("barred", "viewer", password=PASSWORD)
    admin.change_user("barred", disabled=True)
    tries = [("known", "wrong"), ("unknown", PASSWORD), ("barred", PASSWORD)]
    replies = [stranger.post("/sign-in", name=name, password=password) for name, password in tries]
    assert {(reply.status_code, words(reply)) for reply in replies} == {(401, words(replies[0]))}
    assert PASSWORD not in replies[1].text


def test_guessing_is_stopped_until_an_admin_resets_the_password(admin, stranger, visitor):
    admin.add_user("guessed", "viewer", password=PASSWORD)
    for _ in range(10):
        stranger.post("/sign-in", name="guessed", password="wrong")
    assert stranger.post("/sign-in", name="guessed", password=PASSWORD).status_code == 429
    visitor.post("/users/guessed", password=PASSWORD.upper())
    stranger.post("/sign-in", name="guessed", password=PASSWORD.upper())
    assert stranger.is_signed_in


def test_anothers_link_says_whose_account_the_browser_is_in(served, admin, stranger, visitor):
    admin.add_user("linked", "viewer")
    link = admin.sign_in_link(user="linked")
    assert "It signs this browser out of admin's account" in words(visitor.get(link))
    stranger.use(link)
    assert "already signed in, as admin . The link may have been for someone else" in words(visitor.get(link))


def test_signing_in_leads_back_to_the_page_that_was_asked_for(served, stranger):
    asked = stranger.get("/audit", subject="m@1")
    assert asked.url.path == "/sign-in"
    reached = stranger.post("/sign-in/token", token=served.token, next=asked.url.params["next"])
    assert (reached.url.path, reached.url.params["subject"]) == ("/audit", "m@1")


@pytest.mark.parametrize("wanted", ["//a.invalid", "https://a.invalid", "/\\a.invalid", "/\ta", "/a\r\nB: c"])
def test_signing_in_leads_to_no_other_host(served, stranger, wanted):
    fields = {"token": served.token, "next": wanted}
    assert (
        stranger.http.post("/sign-in/token", data=fields, follow_redirects=False).headers["Location"] == "/"
    )


def test_a_session_ends_on_the_server(served, admin, visitor):
    cookies = dict(visitor.http.cookies)
    assert "You have signed out" in words(visitor.post("/sign-out"))
    visitor.http.cookies.update(cookies)
    assert not visitor.is_signed_in


def test_a_new_user_sets_a_password_which_ends_their_other_sessions(served, admin, visitor):
    link = secret_on(visitor.post("/users", name="newcomer", role="lead"))
    with Visitor(served.url, link) as laptop, Visitor(served.url) as phone:
        phone.use(admin.sign_in_link(user="newcomer"))
        assert "differ" in words(laptop.post("/account/password", password=PASSWORD, repeated="other"))
        assert phone.is_signed_in
        laptop.post("/account/password", password=PASSWORD, repeated=PASSWORD)
        assert (laptop.is_signed_in, phone.is_signed_in) == (True, False)
        unproven = laptop.post("/account/password", password="x" * 12, repeated="x" * 12)
        assert unproven.status_code == 401
        phone.post("/sign-in", name="Newcomer", password=PASSWORD)
        assert phone.is_signed_in
        question = visitor.press(visitor.get("/users/newcomer"), "Disable the account")
        assert "tokens are destroyed" in words(question) and phone.is_signed_in
        visitor.press(question, "Disable the account")
        assert (laptop.is_signed_in, phone.is_signed_in) == (False, False)


def test_a_token_is_made_replaced_and_revoked(served, admin, visitor):
    def works(token):
        with served.client(token) as client:
            try:
                return bool(client.models())
            except Rejected:
                return False

    def address():
        return next(f"/account/tokens/{each.id}" for each in admin.tokens() if each.label == "scripts")

    first = secret_on(visitor.post("/account/tokens", label="scripts", days="1"))
    assert first not in visitor.get("/account").text
    assert "Replace this token?" in words(visitor.post(f"{address()}/rotate")) and works(first)
    second = secret_on(visitor.post(f"{address()}/rotate", sure="yes"))
    assert (works(first), works(second)) == (False, True)
    visitor.post(f"{address()}/revoke", sure="yes")
    assert not works(second)


def test_a_form_from_elsewhere_changes_nothing(served, admin, visitor, stranger):
    with Visitor(served.url, admin.sign_in_link()) as other:
        others_token = other.csrf
    for fields, headers in (
        ({}, {}),
        ({"csrf": others_token}, {}),
        ({"csrf": visitor.csrf}, {"Sec-Fetch-Site": "same-site"}),
        ({"csrf": visitor.csrf}, {"Origin": "http://127.0.0.1:1"}),
    ):
        reply = visitor.http.post("/sites/invite", data={"site": "forged", **fields}, headers=headers)
        assert reply.status_code == 403
    assert "forged" not in [site.name for site in admin.sites()]
    stranger.http.post(
        "/sign-in/token", data={"token": served.token}, headers={"Sec-Fetch-Site": "cross-site"}
    )
    assert not stranger.is_signed_in


def test_the_api_takes_no_cookie_and_the_pages_no_token(served, visitor, stranger):
    assert visitor.get("/api/v1/me").status_code == 401
    stranger.http.headers["Authorization"] = f"Bearer {served.token}"
    stranger.http.cookies["sitefit_session"] = served.token
    assert not stranger.is_signed_in


def test_an_address_with_an_apostrophe_can_be_a_user_who_leads_a_study(served, admin, visitor):
    name, site = "ann.o'neil@example.org", served.enrol("asked-by-ann")
    with Visitor(served.url, secret_on(visitor.post("/users", name=name, role="lead"))) as ann:
        ann.post("/new-study", name="led-by-ann", models="m@1", sites="asked-by-ann", methods="as_is")
        assert f"led by {name}" in ann.read("/studies/led-by-ann")
        assert name in site.poll(POLL).tasks[0].model_dump_json()
        admin.add_member("led-by-ann", name)
        question = visitor.press(visitor.get(f"/users/{name}"), "Disable the account")
        visitor.press(question, "Disable the account")
        assert not ann.is_signed_in
