"""Reading sitefit's own zip files, such as archives and backups, in memory that their size justifies."""

import zlib
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from sitefit.errors import BadInput

# What reading a damaged one, or parsing its entries, may raise.
DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError)

_ALWAYS_ALLOWED = 8 << 20
_MOST_TIMES = 100


def check_expansion(bundle: ZipFile, *, size: int, source: str) -> None:
    """Refuse a zip file of `size` bytes that unpacks to far more than real content would."""
    entries = bundle.infolist()
    unpacked = sum(entry.file_size for entry in entries)
    # Python unpacks the other methods with no bound, whatever size an entry declares.
    if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for entry in entries):
        fault = "is compressed by a method that sitefit does not use"
    elif unpacked > _ALWAYS_ALLOWED + _MOST_TIMES * size:
        fault = f"unpacks to {unpacked >> 20:,} MiB, past the limit of {_MOST_TIMES} times its size"
    else:
        return
    raise BadInput(f"{source} {fault}. If you trust it, unpack it and zip it again with no compression.")


def read_entry(bundle: ZipFile, name: str) -> bytes:
    """At most the size that the entry declares. `ZipFile.read` unpacks a gigabyte before it checks that."""
    with bundle.open(name) as entry:
        return entry.read(bundle.getinfo(name).file_size + 1)
