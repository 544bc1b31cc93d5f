"""The commands that add an extra, or torch, to the environment that is running.

They name the libraries and never sitefit, which is in no index and would bring torch with it. The Makefile
runs this file to install torch before anything else, so it imports only the standard library.
"""

import re
import shlex
import subprocess
import sys

TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"

_PIP = (sys.executable, "-m", "pip")
# An extra index or a folder of wheels only adds to PyPI, and may well have no torch.
_IN_PLACE_OF_PYPI = re.compile(
    r"\.index-url='(?!'|https://pypi\.org/simple/?')|\.no-index='(?i:1|y|yes|t|true|on)'"
)


def how_to_install(part: str) -> str:
    """The sentence that ends an error about a missing part: an extra's name, or "torch"."""
    from importlib.metadata import requires

    declared = [line.partition("; ") for line in requires("sitefit") or ()]
    if part == "torch":
        commands = torch_commands([each for each, _, _ in declared if re.match(r"torch\b", each)])
    else:
        wanted = [each for each, _, marker in declared if re.fullmatch(f"extra == .{part}.", marker)]
        commands = [[*_PIP, "install", *wanted]]
    return "Run " + ", then ".join(f"`{_typed(command)}`" for command in commands) + "."


def torch_commands(wanted: list[str], index: str = TORCH_CPU_INDEX) -> list[list[str]]:
    """On Linux, PyPI's torch brings gigabytes of CUDA, so the CPU build comes first and pip then keeps it."""
    usual = [*_PIP, "install", *wanted]
    if sys.platform != "linux" or _pip_has_a_mirror():
        return [usual]
    # An older pip, such as Debian 12's, rejects that index's copies of the libraries that torch requires.
    return [[*usual, "--no-deps", "--index-url", index], usual]


def _pip_has_a_mirror() -> bool:
    settings = subprocess.run([*_PIP, "config", "list"], capture_output=True, text=True).stdout
    return bool(_IN_PLACE_OF_PYPI.search(settings))


def _typed(command: list[str]) -> str:
    if sys.platform != "win32":
        return shlex.join(command)
    return " ".join(f'"{word}"' if re.search(r"[ <>,]", word) else word for word in command)


def _install_torch(pin: str) -> int:
    """pip's own extra sources come before PyTorch's index, if they have a CPU build."""
    *cpu_build, usual = torch_commands([pin, "--quiet", "--disable-pip-version-check"])
    for command in cpu_build:
        own = subprocess.run([*_PIP, "install", "--no-deps", f"{pin}+cpu"], capture_output=True)
        if own.returncode and subprocess.run(command).returncode:
            print("PyTorch's index gave no CPU build. Trying PyPI's, which is far larger.", file=sys.stderr)
    return subprocess.run(usual).returncode


if __name__ == "__main__":
    sys.exit(_install_torch(sys.argv[1]))
