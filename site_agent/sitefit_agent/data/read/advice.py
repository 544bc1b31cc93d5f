"""The settings that a message suggests, written so that each works when it is typed as shown.

A suggestion is given as data and spelt by tomlkit, so no heading or cell can make it invalid TOML.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sitefit.domain.feature import match_key
from sitefit_agent.data.dataset import Dataset

_OPTION = re.compile(r"^  (.*?), set (\w+ = .*) (?:under \[.*\] in|at the top of) .*\.$", re.MULTILINE)


@dataclass(frozen=True)
class Suggestions:
    """Suggestions for one section of a mapping, such as `columns` and a name, or else for its top."""

    dataset: Dataset
    kind: str | None = None
    name: str = ""

    @property
    def place(self) -> str:
        """Where a setting goes. A section that the file has is spelt as it is there."""
        if self.kind is None:
            return f"at the top of {self.dataset.origin}"
        written = (key for key in getattr(self.dataset, self.kind) if match_key(key) == match_key(self.name))
        return f"under [{self.kind}.{_key(next(written, self.name))}] in {self.dataset.origin}"

    def option(self, condition: str, **settings: Any) -> str:
        """One more line for a message. A list or table replaces the file's own, so give the whole of it."""
        return f"\n  {condition}, set {spelt(settings, ' and ')} {self.place}."


def suggested(message: str) -> list[tuple[str, str]]:
    """The condition and the settings of each option in a message."""
    return _OPTION.findall(message)


def spelt(settings: Mapping[str, Any], separator: str = ", ") -> str:
    """Settings as TOML, on one line."""
    return separator.join(f"{_key(key)} = {_value(value)}" for key, value in settings.items())


def quoted(text: str) -> str:
    """A cell or a heading as a sentence shows it: in quotes, on one line, and cut short if it is long."""
    return _value(text if len(text) <= 60 else f"{text[:57]}...")


def _key(key: str) -> str:
    import tomlkit

    return tomlkit.key(key).as_string() if key.isprintable() else _value(key)


def _value(value: Any) -> str:
    import tomlkit

    if isinstance(value, Mapping):
        return f"{{ {spelt(value)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, float):
        value = int(value) if value.is_integer() and abs(value) < 2**53 else float(value)
    # tomlkit writes the escape character as TOML 1.1 does, and tomllib reads 1.0.
    return r"\\".join(part.replace(r"\e", r"\u001b") for part in tomlkit.item(value).as_string().split(r"\\"))
