import pytest

from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.snapshot import Snapshot


@pytest.fixture
def read(tmp_path):
    """A snapshot of some text or bytes, under the settings of a dataset.toml."""

    def read(content, name="extract.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Snapshot.read(Dataset(file=path, **settings))

    return read


@pytest.fixture
def code(read):
    """One column's cells as a feature's coded values, with its tally."""

    def code(cells, feature, heading=None, **mapping):
        rows = "".join(f'{number},"{cell}"\n' for number, cell in enumerate(cells))
        columns = {feature.name: {"column": heading, **mapping}}
        values, tallies = read(f"row,{heading or feature.name}\n{rows}", columns=columns).values([feature])
        return values[:, 0], tallies[0]

    return code
