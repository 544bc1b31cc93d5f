import pytest

from tests.support.coordinator import Coordinator


@pytest.fixture(scope="session")
def coordinator(tmp_path_factory):
    """Shared, so every plan names its sites."""
    with Coordinator(tmp_path_factory.mktemp("coordinator") / "home") as running:
        yield running


@pytest.fixture(scope="session")
def lead(coordinator):
    with coordinator.client() as client:
        yield client
