"""Where an agent keeps its files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sitefit.domain.schema import NAME_PATTERN
from sitefit.errors import BadInput


@dataclass(frozen=True)
class Home:
    path: Path

    @property
    def state_path(self) -> Path:
        return self.path / "state.sqlite"

    @property
    def policy_path(self) -> Path:
        return self.path / "policy.toml"

    @property
    def network_path(self) -> Path:
        return self.path / "network.toml"

    def dataset_path(self, name: str | None = None) -> Path:
        """The description of a named dataset, or of the main one."""
        if name is None:
            return self.path / "dataset.toml"
        if not re.fullmatch(NAME_PATTERN, name):
            raise BadInput(f"{name!r} cannot name a dataset. Use letters, digits, '.', '_' and '-'.")
        return self.path / "datasets" / f"{name}.toml"

    def dataset_names(self) -> list[str | None]:
        """Every dataset, starting with None for the main one."""
        named = sorted(path.stem for path in (self.path / "datasets").glob("*.toml"))
        return [None, *(name for name in named if re.fullmatch(NAME_PATTERN, name))]

    @contextmanager
    def instance_lock(self, *, patience: float = 1) -> Iterator[None]:
        """Keeps a second agent out. The system drops the lock when its process ends, however that happens."""
        from filelock import FileLock, Timeout

        try:
            held = FileLock(self.path / "agent.lock", mode=0o600).acquire(timeout=patience)
        except Timeout:
            raise BadInput(
                f"Another agent is already running from {self.path}. Stop it first, or leave it to work."
            ) from None
        with held:
            yield

    def is_running(self) -> bool:
        try:
            with self.instance_lock(patience=0):
                return False
        except BadInput:
            return True
