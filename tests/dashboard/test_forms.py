"""Every form that changes something, sent twice and from a stale page. A new one must be listed here."""

import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from fastapi.routing import iter_route_contexts
from playwright.sync_api import expect

from sitefit.protocol.exchange import StudyFile
from sitefit.protocol.signing import read_signed
from sitefit_coordinator.app import create_app
from sitefit_coordinator.coordinator import Coordinator
from sitefit_coordinator.store.database import Database, database_url
from tests.agent import scene
from tests.coordinator.scene import answer
from tests.offline.carrier import Carrier
from tests.support.forms import button, press, press_twice
from tests.support.releases import logistic
from tests.support.visitor import Visitor, secret_on, words

PASSWORD = "correct horse battery"
CHANGED = "had changed since you opened the page"
# One changes nothing, and the other answers with a file, so it has a test of its own.
READ_AFRESH = {"/new-study/check", "/sites/export"}


class Form(NamedTuple):
    """Where it is, its buttons in turn, the one change it makes, and what a second tab is told."""

    page: str
    buttons: list[str]
    action: str
    typed: dict[str, str] = {}  # noqa: RUF012
    stale: str | None = CHANGED


def studied(w, *, done=False, **settings):
    with w.served.enrol(w.name) as site:
        w.admin.submit({"name": w.name, "models": ["m"], "sites": [w.name], "methods": ["as_is"], **settings})
        if done:
            answer(site, w.name, w.name)
    return f"/studies/{w.name}"


def user(w):
    return f"/users/{w.admin.add_user(w.name, 'viewer', password=PASSWORD).name}"


def retry(w):
    here = studied(w)
    w.admin.cancel(w.name)
    return Form(f"{here}/progress", [f"Retry {w.name}"], "study.retry")


def retry_all(w):
    here = studied(w)
    w.admin.invite(f"{w.name}-2")
    w.admin.add_site(w.name, f"{w.name}-2")
    w.admin.cancel(w.name)
    return Form(f"{here}/progress", ["Retry failed and cancelled tasks"], "study.retry")


def enable(w):
    here = user(w)
    w.admin.change_user(w.name, disabled=True)
    return Form(here, ["Enable the account"], "user.enable")


def invite_again(w):
    w.admin.invite(f"a {w.name}")
    return Form("/sites", [f"Invite again a {w.name}", "Replace the invitation"], "site.invite")


def upload(w):
    logistic().revised(name=w.name).save(w.folder / "model")
    return Form("/models", ["Publish"], "model.publish", {"file": w.folder / "model"}, None)


def submit_boxes(w):
    w.admin.invite(f"a {w.name}")
    typed = {"name": w.name, f"sites [value='a {w.name}']": True, "models [value='m@1']": True}
    return Form("/new-study", ["Submit the study"], "study.submit", typed, "already a study")


def add_site(w):
    w.admin.invite(f"a late {w.name}")
    return Form(f"{studied(w)}/progress", ["Add the site"], "study.add_site")


def proceed(w):
    here = studied(
        w, develop={"kind": "logistic", "features": logistic().features}, outcome=logistic().outcome
    )
    return Form(f"{here}/progress", ["Go on with the models at hand"] * 2, "study.start")


def add_member(w):
    user(w)
    return Form(f"{studied(w)}/members", ["Add the member"], "study.add_member", {"user": w.name})


def remove_member(w):
    user(w)
    here = studied(w)
    w.admin.add_member(w.name, w.name)
    return Form(f"{here}/members", [f"Remove {w.name}"], "study.remove_member")


def amend(w):
    text = f'name = "{w.name}"\nmodels = ["m"]\nsites = ["{w.name}"]'
    return Form(f"{studied(w)}/amend", ["Amend the plan"], "study.amend", {"text": text, "reason": "More"})


def submit(w):
    w.admin.invite(w.name)
    typed = {"text": f'name = "{w.name}"\nmodels = ["m"]\nsites = ["{w.name}"]'}
    return Form("/new-study?as=text", ["Submit the study"], "study.submit", typed, "already a study")


def token(w, *buttons):
    w.admin.create_token(label=w.name)
    return Form("/account", [f"{buttons[0]} {w.name}", buttons[1]], "token.revoke")


def revoke_site(w):
    w.admin.invite(f"a {w.name}")
    return Form("/sites", [f"Revoke a {w.name}", "Revoke the site"], "site.revoke")


def import_file(w):
    scene.write_rows(w.folder / "extract.csv", scene.patients())
    (w.folder / "return.txt").write_bytes(Carrier(w.admin, w.name, w.folder / "extract.csv").write())
    return Form("/sites", ["Import"], "site.join", {"file": w.folder / "return.txt"}, None)


def password(w):
    user(w)
    w.user = w.name
    typed = dict.fromkeys(("password", "repeated"), PASSWORD.upper())
    return Form("/account", ["Save the password"], "user.password", typed, "password is wrong")


def sign_in(w):
    user(w)
    return Form("/sign-in", ["Sign in"], "session.issue", {"name": w.name, "password": PASSWORD}, None)


FORMS = {
    "/studies/{study}/cancel": lambda w: Form(
        f"{studied(w)}/progress", [f"Cancel {w.name}", "Cancel the task"], "study.cancel"
    ),
    "/studies/{study}/retry": retry,
    "/studies/{study}/rerun": lambda w: Form(
        f"{studied(w)}/progress", ["Ask for a rerun"], "study.rerun", {"reason": "Corrected"}
    ),
    "/studies/{study}/add-site": add_site,
    "/studies/{study}/proceed": proceed,
    "/studies/{study}/lock": lambda w: Form(
        f"{studied(w, done=True)}/progress", ["Lock the study"] * 2, "study.lock"
    ),
    "/studies/{study}/members/add": add_member,
    "/studies/{study}/members/remove": remove_member,
    "/studies/{study}/amend": amend,
    "/new-study": submit,
    "/models": lambda w: Form("/models", ["Publish qsofa"], "model.publish", stale=None),
    "/sites/invite": lambda w: Form("/sites", ["Make an invitation"], "site.invite", {"site": w.name}),
    "/sites/revoke": revoke_site,
    "/sites/import": import_file,
    "/account/password": password,
    "/account/tokens": lambda w: Form("/account", ["Make the token"], "token.issue", {"label": "R"}, None),
    "/account/tokens/{token}/rotate": lambda w: token(w, "Replace", "Replace the token"),
    "/account/tokens/{token}/revoke": lambda w: token(w, "Revoke", "Revoke it"),
    "/users": lambda w: Form(
        "/users", ["Add, and make a sign-in link"], "user.add", {"name": w.name}, "already a user"
    ),
    "/users/{user}": lambda w: Form(user(w), ["Disable the account"] * 2, "user.disable"),
    "/users/{user}/link": lambda w: Form(user(w), ["Make a sign-in link"], "link.issue", stale=None),
    "/webhook": lambda w: Form("/webhook", ["Save"], "webhook.set"),
    "/sign-in": sign_in,
    "/sign-in/token": lambda w: Form(
        "/sign-in", ["Sign in with the token"], "session.issue", {"token": w.served.token}, None
    ),
    "/sign-in/link": lambda w: Form(
        w.admin.sign_in_link().removeprefix(w.served.url), ["Sign in"], "session.issue", stale="has been used"
    ),
    "/sign-out": lambda w: Form("/account", ["Sign out"], "session.revoke", stale=None),
    # Further forms that are sent to one of those addresses.
    "/studies/{study}/cancel all": lambda w: Form(
        f"{studied(w)}/progress", ["Cancel every open task", "Cancel the open tasks"], "study.cancel"
    ),
    "/studies/{study}/retry all": retry_all,
    "/new-study boxes": submit_boxes,
    "/models upload": upload,
    "/sites/invite again": invite_again,
    "/users/{user} enable": enable,
    "/users/{user} role": lambda w: Form(
        user(w), ["Save the role"], "user.role", {"role [value=lead]": True}
    ),
    "/users/{user} password": lambda w: Form(
        user(w), ["Reset the password"], "user.password", {"password": PASSWORD.upper()}
    ),
}


@pytest.fixture
def context(browser):
    with browser.new_context() as opened:
        opened.set_default_timeout(60_000)
        yield opened


def enter(context, link):
    tab = context.new_page()
    tab.goto(link)
    press(tab, "Sign in")
    return tab


def test_every_form_is_listed(tmp_path):
    routes = iter_route_contexts(create_app(Coordinator(Database(database_url(tmp_path, None)))).routes)
    posts = {each.path for each in routes if "POST" in each.methods and not each.path.startswith("/api/")}
    assert posts == {*(each.split()[0] for each in FORMS), *READ_AFRESH}


@pytest.mark.parametrize("route", FORMS)
def test_a_form_acts_once_and_not_from_a_stale_page(route, served, admin, context, tmp_path):
    name = "-".join(["f", *re.findall("[a-z]+", route)])
    world = SimpleNamespace(served=served, admin=admin, name=name, folder=tmp_path, user=None)
    form = FORMS[route](world)
    enter(context, admin.sign_in_link(user=world.user)).close()
    first, stale = context.new_page(), context.new_page()
    # Live updates would keep the second tab from going stale.
    stale.route("**/live?*", lambda route: route.abort())
    for tab in (first, stale):
        tab.goto(served.url + form.page)
        for box, value in form.typed.items():
            field = tab.locator(f"#{box}")
            field.evaluate("box => box.closest('details')?.setAttribute('open', '')")
            put = (
                field.set_checked if value is True else field.set_input_files if box == "file" else field.fill
            )
            put(value)
        for each in form.buttons[:-1]:
            press(tab, each)

    def changes():
        return [each.action for each in admin.audit()].count(form.action)

    before = changes()
    # A browser does not show the body of an upload, so that cannot be sent again from outside it.
    if "file" in form.typed:
        with first.expect_navigation():
            button(first, form.buttons[-1]).dblclick()
    else:
        assert re.fullmatch(
            served.url + re.sub(r"{\w+}", "[^/]+", route.split()[0]), press_twice(first, form.buttons[-1])
        )
    assert first.reload().ok and not first.get_by_role("alert").count()
    assert changes() == before + 1

    press(stale, form.buttons[-1])
    if form.stale:
        expect(stale.get_by_role("alert")).to_contain_text(form.stale)
        assert changes() == before + 1
    else:
        assert stale.reload().ok and not stale.get_by_role("alert").count()


def test_a_study_file_is_made_once_and_is_up_to_date_from_a_stale_page(admin, context):
    admin.invite("a far islet", offline=True)
    tab = enter(context, admin.sign_in_link("/sites"))

    def download():
        with tab.expect_download() as started:
            button(tab, "Download study file a far islet").click()
        return started.value.path().read_bytes()

    def exports():
        return [each.action for each in admin.audit() if each.subject == "a far islet"].count("site.export")

    assert download() == download() and exports() == 1
    admin.submit({"name": "carried", "models": ["m"], "sites": ["a far islet"]})
    assert [task.study for task in read_signed(download(), StudyFile).message.inbox.tasks] == ["carried"]
    assert exports() == 2


def test_posts_that_arrive_together_get_one_invitation(admin, visitor):
    page = visitor.get("/sites")
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: visitor.press(page, "Make an invitation", site="raced"), range(4)))
    assert len(set(map(secret_on, replies))) == 1
    assert [each.action for each in admin.audit() if each.subject == "raced"] == ["site.invite"]


def test_a_kept_answer_is_for_its_own_session_and_is_not_stored_readably(served, admin, visitor):
    reply = visitor.press(visitor.get("/account"), "Make the token", label="sealed")
    assert secret_on(visitor.get(reply.url)) == secret_on(reply)
    with Visitor(served.url, admin.sign_in_link()) as other:
        assert "Nothing has been sent again" in words(other.get(reply.url))
    assert not any(secret_on(reply).encode() in each.read_bytes() for each in served.home.glob("*.db*"))


def test_typed_work_survives_an_error_back_and_an_ended_session(served, admin, context):
    admin.invite("patient")
    text = 'name = "kept"\nmodels = ["m"]\nsites = ["patient"]\n'
    tab = enter(context, admin.sign_in_link("/new-study?as=text"))
    tab.locator("#text").fill(f"{text}oops")
    press(tab, "Submit the study")
    tab.goto(f"{served.url}/models")
    tab.go_back()
    expect(tab.locator("#text")).to_have_value(f"{text}oops")
    expect(tab.locator("#text-about")).to_contain_text("not valid TOML")

    tab.locator("#text").fill(text)
    context.clear_cookies()
    press(tab, "Submit the study")
    expect(tab.locator("h1")).to_have_text("Your session has ended")
    enter(context, admin.sign_in_link())
    press(tab, "I have signed in: return to my form")
    expect(tab.locator("#text")).to_have_value(text)
    assert "kept" not in [each.name for each in admin.studies()]
    press(tab, "Submit the study")
    assert admin.study("kept").sites == ("patient",)
    tab.go_back()
    expect(tab.locator("main")).not_to_contain_text("That attempt did nothing")


@pytest.mark.parametrize("then", ["first", "second"])
def test_back_leads_from_a_refusal_only_to_the_success_of_the_same_request(then, admin, context):
    for site in ("first", "second"):
        admin.invite(f"a {site} of {then}")
    tab = enter(context, admin.sign_in_link("/sites"))
    admin.invite(f"a first of {then}")
    press(tab, f"Invite again a first of {then}")
    refusal = tab.url
    press(tab, f"Invite again a {then} of {then}")
    press(tab, "Replace the invitation")
    tab.go_back()
    tab.go_back()
    assert (tab.url == refusal) == (then == "second")
    expect(tab.get_by_text("That attempt did nothing")).to_have_count(int(then == "second"))
