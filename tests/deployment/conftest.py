import pytest

from tests.deployment.scene import Issuer


@pytest.fixture
def issuer(tmp_path):
    return Issuer(tmp_path / "issuer")
