import os
import shutil
import signal
import sys
import traceback

import pytest
from hypothesis import HealthCheck, settings

from tests.support.needs import REAL_DATA, need

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Commands lay out their output by COLUMNS. A shell may export it, and readline, which pytest loads, sets it
# without os.environ knowing.
os.environ.pop("COLUMNS", None)
os.unsetenv("COLUMNS")
# A shell starts a background job with Ctrl-C ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Skip every test that starts a process.")


def pytest_configure(config):
    if config.getoption("quick"):
        sys.addaudithook(_skip_on_starting_a_process)


def _skip_on_starting_a_process(event, _):
    """A test leaves itself out as it starts a server or a command, so there is no list to go stale.

    The product's own children, such as the one that reads a workbook, do not count.
    """
    if event == "subprocess.Popen":
        modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
        if next(name for name in modules if name != "subprocess").startswith("tests."):
            pytest.skip("starts a process")


def _skip_if_quick(config):
    if config.getoption("quick"):
        pytest.skip("starts a process")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets: ist.csv, crash2.csv, heart.csv and eicu_demo.csv."""
    need((REAL_DATA / "ist.csv").exists(), "the public data sets are absent; set SITEFIT_TEST_DATA")
    return REAL_DATA


@pytest.fixture(scope="module")
def browser(pytestconfig):
    """Playwright holds the thread's event loop while it runs, so it must not outlast its module."""
    _skip_if_quick(pytestconfig)
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    need(chromium, "Chromium is not on PATH")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture(scope="session")
def postgres(pytestconfig):
    _skip_if_quick(pytestconfig)
    from tests.support.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture
def admin(served):
    """The admin of whichever coordinator the test's folder or module serves."""
    with served.client() as client:
        yield client
