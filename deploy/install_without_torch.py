"""Install sitefit with all that it requires but torch: for a coordinator, or a site that trains nothing.

    VENV/bin/python deploy/install_without_torch.py SOURCE [--extra postgres]

SOURCE is a wheel, a checkout or a git URL. The requirements are read from what was installed, so there is no
second list to keep. pip's own settings apply, such as PIP_NO_INDEX and PIP_FIND_LINKS.
"""

import argparse
import importlib.metadata
import re
import subprocess
import sys


def pip_install(*arguments: str) -> None:
    if status := subprocess.run([sys.executable, "-m", "pip", "install", *arguments]).returncode:
        sys.exit(status)


def requirements(extras: list[str]) -> list[str]:
    importlib.invalidate_caches()
    installed = importlib.metadata.distribution("sitefit")
    if unknown := set(extras) - set(installed.metadata.get_all("Provides-Extra", [])):
        sys.exit(f"sitefit has no extra called {min(unknown)}. Correct --extra, and run this again.")
    chosen = []
    for requirement in installed.requires or []:
        extra = re.search(r"(;| and) extra == ['\"](.+)['\"]$", requirement)
        if not re.match(r"torch(?![\w.-])", requirement) and (extra is None or extra[2] in extras):
            chosen.append(requirement[: extra.start()] if extra else requirement)
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", metavar="SOURCE")
    parser.add_argument("--extra", action="append", default=[], help="postgres, oidc or dask; repeatable")
    given = parser.parse_args()
    pip_install("--no-deps", given.source)
    # pip would otherwise report, as an error, that sitefit lacks torch.
    pip_install("--no-warn-conflicts", *requirements(given.extra))


if __name__ == "__main__":
    main()
