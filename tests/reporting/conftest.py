import pytest

from tests.reporting.studies import HOSTILE, SETTINGS
from tests.support.releases import logistic, patients, run_study, table


@pytest.fixture(scope="session")
def results():
    """Three ordinary sites, the home of the model, one with a hidden cell, and one under the floor."""
    frames = {
        name: patients(2500, seed=seed) for seed, name in enumerate(["north", "south", HOSTILE, "home"])
    }
    frames |= {"sharp": table(200, 3, 400, 100), "tiny": patients(40, seed=9)}
    return run_study(frames, logistic(), logistic("plain", x=1.0), developed_at=("home",), **SETTINGS)
