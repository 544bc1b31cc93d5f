"""The commands that messages advise, and that the Makefile runs."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement

from sitefit.installing import TORCH_CPU_INDEX, how_to_install
from tests.deployment.scene import ROOT
from tests.test_manual import FILES, read

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def commands_in(advice):
    return [shlex.split(command) for command in re.findall("`(.+?)`", advice)]


@pytest.mark.parametrize("extra", sorted(set(EXTRAS) - {"dev"}))
def test_an_extra_is_advised_as_its_own_libraries_for_this_python(extra):
    [command] = commands_in(how_to_install(extra))
    assert command[:4] == [sys.executable, "-m", "pip", "install"]
    assert set(map(Requirement, command[4:])) == set(map(Requirement, EXTRAS[extra]))


def test_nothing_advises_a_name_that_is_in_no_index():
    said = {path: read(path) for path in FILES if path.suffix in (".py", ".md", ".html")}
    assert [path for path, text in said.items() if re.search(r"sitefit\[\w", text)] == []
    asked = {part for text in said.values() for part in re.findall(r"how_to_install\(\W(\w+)", text)}
    assert asked and asked <= {*EXTRAS, "torch"}


def test_nothing_uses_a_private_name_of_torch():
    """Any release in the allowed range may remove one."""
    users = [path for path in FILES if path.suffix == ".py" and "import torch" in read(path)]
    assert users and [path for path in users if re.search(r"\btorch[\w.]*\._[A-Za-z]", read(path))] == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a CUDA build by default")
@pytest.mark.parametrize(
    ("settings", "from_pytorch"),
    [
        ({}, True),
        ({"PIP_INDEX_URL": "https://pypi.org/simple"}, True),
        ({"PIP_INDEX_URL": "https://mirror.invalid/simple"}, False),
        ({"PIP_FIND_LINKS": "wheelhouse", "PIP_NO_INDEX": "1"}, False),
        ({"PIP_FIND_LINKS": "wheelhouse", "PIP_NO_INDEX": "0"}, True),
        ({"PIP_EXTRA_INDEX_URL": "https://in-house.invalid/simple"}, True),
    ],
    ids=str,
)
def test_torch_is_the_cpu_build_unless_pip_has_a_mirror(settings, from_pytorch):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    program = "from sitefit.installing import how_to_install; print(how_to_install('torch'))"
    env |= {"PIP_CONFIG_FILE": os.devnull} | settings
    *first, last = commands_in(subprocess.check_output([sys.executable, "-c", program], env=env, text=True))
    assert [Requirement(each).name for each in last[4:]] == ["torch"]
    assert first == ([[*last, "--no-deps", "--index-url", TORCH_CPU_INDEX]] if from_pytorch else [])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a CUDA build by default")
def test_a_cpu_build_in_pips_own_sources_is_taken_first(tmp_path):
    with zipfile.ZipFile(tmp_path / "torch-0.1+cpu-py3-none-any.whl", "w") as wheel:
        about = "torch-0.1+cpu.dist-info"
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 0.1+cpu\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/RECORD", "")
    env = os.environ | {"PIP_FIND_LINKS": str(tmp_path), "PIP_TARGET": str(tmp_path / "installed")}
    command = [sys.executable, "-P", ROOT / "shared" / "sitefit" / "installing.py", "torch==0.1"]
    said = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    assert (tmp_path / "installed" / about).exists() and "PyTorch's index" not in said
