"""The names under which files are saved."""

import re

_LONGEST_NAME = 200


def file_name(*words: str) -> str:
    """A name that says what a file holds, with no ending, and nothing that a file system would refuse."""
    name = "-".join(re.findall(r"[^\W_]+", " ".join(words).replace("O/E", "OE").lower()))
    return name.encode()[:_LONGEST_NAME].decode(errors="ignore")
