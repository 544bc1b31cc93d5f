"""The names under which files are saved."""

import re
from urllib.parse import quote

_LONGEST_NAME = 200


def file_name(*words: str) -> str:
    """A name that says what a file holds, with no ending, and nothing that a file system would refuse."""
    name = "-".join(re.findall(r"[^\W_]+", " ".join(words).replace("O/E", "OE").lower()))
    return name.encode()[:_LONGEST_NAME].decode(errors="ignore")


def attachment(name: str) -> dict[str, str]:
    """The header that makes a browser save a reply under this name."""
    given = f'filename="{name}"' if name.isascii() else f"filename*=UTF-8''{quote(name)}"
    return {"Content-Disposition": f"attachment; {given}"}
