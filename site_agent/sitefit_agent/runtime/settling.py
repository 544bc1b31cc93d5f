"""Tells when a data file has settled: no one is writing it, and it has been still for long enough.

How long depends on how it last changed, so that a finished file costs no wait and a slow export gets one.
"""

import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sitefit.files import FileFingerprint, fingerprint, with_parts

# A file that appears whole, as by a rename. Some file systems keep times only this finely.
REPLACED_SECONDS = 2.0
# A file that is rewritten where it stands.
REWRITTEN_SECONDS = 10.0
# A file that is written in pieces waits for twice its writer's longest pause, within these limits.
PIECEMEAL_SECONDS = (20.0, 60.0)
# After this long, a writer that still has the file open is taken to have finished with it.
ABANDONED_SECONDS = 3600.0


@dataclass(frozen=True)
class _Seen:
    """A file as last seen.

    `quiet` is None until the file is seen to change. `former_size` is from before the present rewrite.
    """

    version: FileFingerprint | None
    changed_at: float
    quiet: float | None = None
    former_size: int = 0


class FileWatch:
    """Times files' changes by its own clock, since a file server's may be minutes away from it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._seen: dict[Path, _Seen] = {}

    def look(self, path: Path) -> FileFingerprint | None:
        version, now, last = fingerprint(path), self._clock(), self._seen.get(path)
        if last is None:
            age = time.time() - version.changed_ns / 1e9 if version else ABANDONED_SECONDS
            self._seen[path] = _Seen(version, now - max(age, 0))
        elif version != last.version:
            self._seen[path] = _changed(last, version, now)
        return version

    def wait(self, path: Path, *, stated: float | None = None, patient: bool = False) -> float:
        """The seconds until the version that was last looked at may have settled, or 0 if it has.

        `stated` is the site's own figure. A `patient` reader assumes a rewrite if it saw nothing.
        """
        seen = self._seen[path]
        unseen = REWRITTEN_SECONDS if patient else REPLACED_SECONDS
        quiet, still = (seen.quiet or unseen) if stated is None else stated, self._clock() - seen.changed_at
        if still < quiet:
            return quiet - still
        return REPLACED_SECONDS if still < ABANDONED_SECONDS and _is_being_written(path) else 0


def _changed(last: _Seen, version: FileFingerprint | None, now: float) -> _Seen:
    if last.version and version and version.inode != last.version.inode:
        return _Seen(version, now, REPLACED_SECONDS)
    size, pause = last.version.size if last.version else 0, now - last.changed_at
    shortest, longest = PIECEMEAL_SECONDS
    goes_on = pause < (last.quiet or 0) or (size < last.former_size and pause < ABANDONED_SECONDS)
    if not goes_on:
        return _Seen(version, now, REWRITTEN_SECONDS, former_size=size)
    quiet = min(max(2 * pause, shortest), longest) if pause >= 1 else REWRITTEN_SECONDS
    return _Seen(version, now, max(quiet, last.quiet or 0), last.former_size)


def _is_being_written(path: Path) -> bool:
    """Spark and Hadoop keep `_temporary` in a folder until they have written all of it."""
    try:
        parts = with_parts(path)
        is_staged = any(each.name == "_temporary" for each in parts)
        return is_staged or any(_is_open_to_write(each) for each in parts if each.is_file())
    except OSError:
        return True


def _is_open_to_write(path: Path) -> bool:
    """Windows will not open such a file for a reader who shares it with no writer.

    Linux refuses a read lease on it, but answers only the file's owner, and for its own disks.
    """
    if sys.platform == "win32":
        import win32file
        from winerror import ERROR_SHARING_VIOLATION

        shared = win32file.FILE_SHARE_READ | win32file.FILE_SHARE_DELETE
        try:
            win32file.CreateFile(
                str(path), win32file.GENERIC_READ, shared, None, win32file.OPEN_EXISTING, 0, None
            ).Close()
        except win32file.error as error:
            return error.winerror == ERROR_SHARING_VIOLATION
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with path.open("rb") as file:
            # A writer that arrives during the lease raises this signal, which by default does nothing.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        device = path.stat().st_dev
        return not _is_shared(f"{os.major(device)}:{os.minor(device)}")
    except OSError:
        pass
    return False


def _is_shared(device: str) -> bool:
    """NFS and SMB refuse a lease whenever their server has not delegated the file, writer or none."""
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text().splitlines())
    return any(
        fields[fields.index("-") + 1].startswith(("nfs", "cifs", "smb"))
        for fields in mounts
        if fields[2] == device
    )
