"""Windows paths, as people type them in a settings file."""

import pytest

from sitefit.errors import BadInput
from sitefit.files import parse_toml
from sitefit.route import Route


def read(typed):
    return str(parse_toml(f"# A comment\nca_file = {typed}", Route, source="network.toml").ca_file)


@pytest.mark.parametrize("path", [r"C:\Users\ann\a.pem", r"D:\feeds\trust.pem", r"\\server\new\trust.pem"])
def test_a_path_in_double_quotes_is_refused_with_a_fix_that_works(path):
    with pytest.raises(BadInput, match=r"line 2: .* single quotes"):
        read(f'"{path}"')
    assert read(f"'{path}'") == read('"' + path.replace("\\", "\\\\") + '"') == path
