import pytest

from tests.agent import scene
from tests.support.coordinator import Coordinator


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Coordinator(tmp_path_factory.mktemp("coordinator") / "home") as coordinator:
        with coordinator.client() as admin:
            admin.publish(scene.model())
        yield coordinator


@pytest.fixture
def admin(served):
    with served.client() as client:
        yield client


@pytest.fixture
def extract(tmp_path):
    return scene.write_rows(tmp_path / "extract.csv", scene.patients())
