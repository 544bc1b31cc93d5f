"""Reading the files that people type, writing files whole or not at all, and telling when one has changed."""

import os
import re
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from sitefit.domain.schema import NAME_PATTERN
from sitefit.errors import BadInput, SitefitError
from sitefit.permissions import how_to_close, is_open_to_others, make_private

MAX_TOML_BYTES = 1 << 20
MAX_KEY_PARTS = 16
MAX_TOML_PARTS = 100_000

# Closing quotes are optional, so that an unclosed string is passed over once.
_TEXT_OR_COMMENT = re.compile(
    r'"""(?:\\.|[^"\\]|"(?!""))*+"{0,5}|"(?:\\.|[^"\\\n])*+"?'
    r"|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*",
    re.DOTALL,
)
_DEEP_KEY = re.compile(rf"(?:\.[^.=,\n]*+){{{MAX_KEY_PARTS}}}")
# Most such paths are not TOML at all, but in "D:\feeds\trauma.csv" each backslash makes a control character.
_BACKSLASH_IN_PATH = re.compile(
    r'^[ \t]*+(?:path|url|(?:query_|ca_)?file)[ \t]*=[ \t]*"(?:[^"\\\n]|\\[\\"]|\\u[0-9a-fA-F]{4})*+\\',
    re.MULTILINE,
)

_PATTERNS = {
    f"^{NAME_PATTERN}": "use up to 80 letters, digits, dots, hyphens or underscores, with no spaces.",
    "^[A-Za-z0-9][A-Za-z0-9._@+'-]": "use up to 80 letters, digits or . _ @ + ' -, with no space or accent.",
    "^https?://": "give an address that begins with https://, with no spaces.",
    r"^ *[^\x00": "give some words, on one line.",
    r"^[^\x00": "remove the control characters, such as line breaks, from this text.",
}

Schema = TypeVar("Schema", bound=BaseModel)


def read_bytes(path: Path | str, *, limit: int) -> bytes:
    try:
        with Path(path).open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}. Check the path and who may read it.") from None
    if len(content) > limit:
        raise BadInput(f"{path} is past the limit of {limit >> 20} MiB. Check that it is the file you meant.")
    return content


def read_text(path: Path | str, *, limit: int) -> str:
    try:
        return read_bytes(path, limit=limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def read_toml(path: Path | str, schema: type[Schema]) -> Schema:
    return parse_toml(read_text(path, limit=MAX_TOML_BYTES), schema, source=str(path))


def parse_toml(text: str, schema: type[Schema], *, source: str) -> Schema:
    _check_structure(text, source)
    if path := _BACKSLASH_IN_PATH.search(text):
        line = text.count("\n", 0, path.start()) + 1
        raise BadInput(
            f"{source}, line {line}: between double quotes, a backslash is not read as itself. Put the path "
            "between single quotes, or write / for each \\."
        )
    try:
        fields = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{source} is not valid TOML: {error}. Correct that line.") from None
    except RecursionError:
        raise BadInput(
            f"{source} has brackets nested too deeply. Remove those that it does not need."
        ) from None
    except ValueError:
        raise BadInput(f"{source} has a number with thousands of digits. Correct it.") from None
    return validated(schema, fields, source=source)


def _check_structure(text: str, source: str) -> None:
    """tomllib takes a kilobyte for each table, and memory that grows as the square of a key's parts."""
    if len(text) > MAX_TOML_BYTES:
        raise BadInput(f"{source} is past the limit of {MAX_TOML_BYTES >> 20} MiB. Shorten it.")
    bare = _TEXT_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text)
    if deep := _DEEP_KEY.search(bare):
        line = bare.count("\n", 0, deep.start()) + 1
        raise BadInput(
            f"{source}, line {line}: a key is past the limit of {MAX_KEY_PARTS} dotted parts. Correct it, or "
            "put quotes round a name or text that holds dots."
        )
    if sum(map(bare.count, ".[{")) > MAX_TOML_PARTS:
        raise BadInput(
            f"{source} is past the limit of {MAX_TOML_PARTS:,} tables, lists and decimals. Check that it is "
            "the file you meant."
        )


def validated(schema: type[Schema], fields: Mapping[str, Any], *, source: str) -> Schema:
    """Build `schema` from what a person gave, with one plain line for each fault."""
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False)[:10]
        raise BadInput("\n".join(f"{source}: {describe(fault)}" for fault in faults)) from None


def describe(fault: Mapping[str, Any]) -> str:
    """One of pydantic's faults, in plain words."""
    where = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "extra_forbidden":
        return f'"{where}" is not a known setting. Correct its spelling or remove it.'
    if fault["type"] == "missing":
        return f'"{where}" is required. Add it.'
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "string_pattern_mismatch":
        pattern = fault["ctx"]["pattern"]
        message = next((advice for start, advice in _PATTERNS.items() if pattern.startswith(start)), message)
    return f"{where}: {message}" if where else message


def make_private_folder(path: Path) -> None:
    """A folder with other files in it may be shared, and is left so.

    Each file in it is private anyway, except on Windows, where a database's files are as open as the folder.
    """
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(path.iterdir()):
            make_private(path)
    except OSError as error:
        raise BadInput(f"Cannot make {path}: {error.strerror}. Choose a folder of your own.") from None
    if sys.platform == "win32" and is_open_to_others(path):
        raise BadInput(
            f"Other users can open {path}. Choose a new folder on an NTFS disk, or close this one if no one "
            f"else needs it. {how_to_close(path)}"
        )


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file that only this user can read, and that replaces `path` only once it is whole and on disk."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            # A memory stick or a share may keep no permissions.
            with suppress(OSError):
                make_private(Path(name))
            yield file
            file.flush()
            os.fsync(file.fileno())
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def write_atomically(path: Path | str, content: bytes) -> None:
    try:
        with whole_file(Path(path)) as file:
            file.write(content)
    except OSError as error:
        advice = "Check that its folder exists, is writable and has room."
        if sys.platform == "win32" and isinstance(error, PermissionError):
            advice = "Close any program that has it open, and check that its folder is writable."
        raise SitefitError(f"Cannot write {path}: {error.strerror}. {advice}") from None


class FileFingerprint(NamedTuple):
    """A file's version. It differs whenever the file, or a part in a folder, is written to or replaced."""

    inode: int
    size: int
    changed_ns: int
    # The latest time alone would miss a change while some other time is later still.
    times: int

    @classmethod
    def of(cls, path: Path) -> "FileFingerprint":
        stats = [each.stat() for each in with_parts(path)]
        times = [time for stat in stats for time in (stat.st_mtime_ns, stat.st_ctime_ns)]
        return cls(stats[0].st_ino, sum(stat.st_size for stat in stats), max(times), sum(times))


def fingerprint(path: Path) -> FileFingerprint | None:
    """None if the file is missing or out of reach."""
    try:
        return FileFingerprint.of(path)
    except OSError:
        return None


def jointly(versions: Iterable[FileFingerprint | None]) -> FileFingerprint | None:
    """One version for several files. It differs whenever one of them is written to, replaced or removed."""
    if not (present := list(filter(None, versions))):
        return None
    inodes, sizes, changes, times = zip(*present, strict=True)
    return FileFingerprint(sum(inodes), sum(sizes), max(changes), sum(times))


def with_parts(path: Path) -> list[Path]:
    """A file, or a folder and all that it holds."""
    return [path, *path.rglob("*")] if path.is_dir() else [path]
