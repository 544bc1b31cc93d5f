import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.support.coordinator import serving
from tests.support.releases import logistic
from tests.support.visitor import Visitor


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    """One real coordinator with the model `m`. Each test gives its own names to people, sites and studies."""
    with serving(logistic(), tmp_path_factory.mktemp("dashboard")) as coordinator:
        yield coordinator


@pytest.fixture
def visitor(served, admin):
    """The admin, signed in."""
    with Visitor(served.url, admin.sign_in_link()) as signed_in:
        yield signed_in


@pytest.fixture
def stranger(served):
    with Visitor(served.url) as unknown:
        yield unknown


@pytest.fixture
def page(browser):
    """A tab in Chromium. Any error in its console, such as a breach of the content policy, fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.set_default_timeout(60_000)
        tab = context.new_page()
        tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
        tab.on("pageerror", lambda error: errors.append(str(error)))
        yield tab
    assert errors == []


@pytest.fixture
def inspect(page):
    """Check the open page with axe, and that it fits a phone."""

    def check():
        found = Axe().run(page).response["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == [], page.url
        page.set_viewport_size({"width": 375, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 375, page.url
        page.set_viewport_size({"width": 1440, "height": 900})

    return check
