from contextlib import closing

import pytest

from sitefit.files import make_private_folder
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.store import audit
from sitefit_agent.store.home import Home
from sitefit_agent.store.site import Site
from sitefit_agent.store.state import AgentState
from tests.agent import scene
from tests.support.command import free_port


@pytest.fixture
def extract(tmp_path):
    return scene.write_rows(tmp_path / "extract.csv", scene.patients())


@pytest.fixture
def site(tmp_path, extract):
    """A site with standing approval, whose coordinator is away."""
    home = Home(tmp_path / "home")
    make_private_folder(home.path)
    Dataset(file=extract, patient_id="id").save(home.dataset_path())
    home.policy_path.write_text("standing_approval = true\n")
    with closing(AgentState(home.state_path)) as state:
        url = f"http://127.0.0.1:{free_port()}"
        state.set(site="north", url=url, token="t" * 32, secret="s" * 64)
        audit.record(state, "joined")
        yield Site(home, state)
