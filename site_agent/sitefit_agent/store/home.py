"""Where an agent keeps its files."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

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


class FileFingerprint(NamedTuple):
    """A file's version. It differs whenever the file, or a part in a folder, is written to or replaced."""

    inode: int
    size: int
    changed_ns: int
    # The latest time alone would miss a change while some other time is later still.
    times: int


def fingerprint(path: Path) -> FileFingerprint | None:
    try:
        stats = [each.stat() for each in with_parts(path)]
    except OSError:
        return None
    times = [time for stat in stats for time in (stat.st_mtime_ns, stat.st_ctime_ns)]
    return FileFingerprint(stats[0].st_ino, sum(stat.st_size for stat in stats), max(times), sum(times))


def jointly(versions: Iterable[FileFingerprint | None]) -> FileFingerprint | None:
    """One version for several files. It differs whenever one of them is written to, replaced or removed."""
    if not (present := list(filter(None, versions))):
        return None
    inodes, sizes, changes, times = zip(*present, strict=True)
    return FileFingerprint(sum(inodes), sum(sizes), max(changes), sum(times))


def with_parts(path: Path) -> list[Path]:
    """A file, or a folder and all that it holds."""
    return [path, *path.rglob("*")] if path.is_dir() else [path]
