import pytest

from tests.agent import scene
from tests.support.coordinator import serving


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with serving(scene.model(), tmp_path_factory.mktemp("coordinator")) as coordinator:
        yield coordinator


@pytest.fixture
def extract(tmp_path):
    return scene.write_rows(tmp_path / "extract.csv", scene.patients())
