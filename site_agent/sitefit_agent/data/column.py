"""One column of a source, held as its distinct entries and a small code for each row.

Clinical columns repeat themselves, so whatever is worked out for the entries is cheap at any number of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sitefit_agent.data.arrays import Flags, Indices, pick, strings, to_numpy

# With the non-breaking and zero-width spaces that spreadsheets and web pages leave behind.
SPACES = " \t\r\n\u00a0\u2007\u2009\u202f\u200b\ufeff"


@dataclass(frozen=True, eq=False)
class Column:
    """`entries` holds text, or numbers if the source stored them as such (NaN is an empty cell)."""

    name: str
    entries: pa.Array
    codes: Indices

    @classmethod
    def encode(cls, name: str, cells: pa.Array) -> Self:
        """From strings or float64, with no nulls."""
        encoded = cells.dictionary_encode()
        return cls(name, encoded.dictionary, _narrow(to_numpy(encoded.indices), len(encoded.dictionary)))

    @classmethod
    def empty(cls, name: str, rows: int) -> Self:
        return cls(name, strings([""]), np.zeros(rows, np.uint8))

    @classmethod
    def join(cls, parts: Sequence["Column"]) -> "Column":
        """Stack the parts of a column that was read in batches."""
        if len(parts) == 1:
            return parts[0]
        numeric = all(part.numeric for part in parts)
        entries = pa.concat_arrays([part.entries if numeric else part.texts for part in parts])
        merged = cls.encode(parts[0].name, entries)
        recodings = np.split(merged.codes, np.cumsum([len(part.entries) for part in parts[:-1]]))
        codes = np.concatenate([new.take(part.codes) for new, part in zip(recodings, parts, strict=True)])
        return cls(merged.name, merged.entries, codes)

    @property
    def numeric(self) -> bool:
        return pa.types.is_floating(self.entries.type)

    @cached_property
    def texts(self) -> pa.Array:
        """Each entry as text, without the spaces around it."""
        if self.numeric:
            return strings([spell(number) for number in to_numpy(self.entries).tolist()])
        return pc.utf8_trim(self.entries, SPACES)

    @cached_property
    def counts(self) -> Indices:
        """The number of rows that hold each entry."""
        return np.bincount(self.codes, minlength=len(self.entries))

    @cached_property
    def blank(self) -> Flags:
        if self.numeric:
            return np.isnan(to_numpy(self.entries))
        return to_numpy(pc.binary_length(self.texts)) == 0

    def text(self, entry: int | np.integer) -> str:
        if self.numeric:
            return spell(self.entries[int(entry)].as_py())
        return self.texts[int(entry)].as_py()

    def take(self, rows: Indices | Flags) -> "Column":
        """Those rows, without the entries that only other rows held."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.entries)) > 0
        return Column(self.name, pick(self.entries, used), _narrow(np.cumsum(used) - 1, len(used))[codes])


def spell(number: float) -> str:
    """The shortest text that reads back as `number`."""
    return "" if number != number else repr(number).removesuffix(".0")


def _narrow(codes: Indices, entries: int) -> Indices:
    return codes.astype(np.min_scalar_type(entries))
