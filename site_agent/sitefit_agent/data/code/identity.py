"""Who each row is, and an order of rows that owes nothing to the file's."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sitefit.domain.codes import Code
from sitefit.errors import BadInput
from sitefit_agent.data.arrays import Flags, Hashes, Indices, pick, strings, to_arrow, to_numpy
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.hashing import hash_texts, in_blocks, mix
from sitefit_agent.data.read.advice import Suggestions, quoted
from sitefit_agent.data.read.cells import MISSING
from sitefit_agent.data.read.column import Column, spell

_ABSENT = "(?i)^(" + "|".join(rf"\Q{token}\E" for token in sorted(MISSING)) + "|#[a-z/0]+[!?])$"
# Spreadsheets round numbers of twelve figures or more. R writes 100000 as 1e+05, and loses nothing.
_ROUNDED_BY_A_SPREADSHEET = r"^[0-9]([.,][0-9]+)?[eE]\+(1[1-9]|[2-9][0-9])$"
_SHORT_EXPONENT = r"^[0-9](\.[0-9]+)?e\+(0?[0-9]|10)$"
_RESPELLINGS = {
    r"^([0-9]+)[.,]0{1,2}$": r"\1",
    r"^([0-9]{1,3})(?:[,.'\pZ]([0-9]{3}))?(?:[,.'\pZ]([0-9]{3}))?[,.'\pZ]([0-9]{3})$": r"\1\2\3\4",
    r"^0+([0-9]+)$": r"\1",
    r"\pZ+": " ",
}


def patient_keys(source: str, column: Column, rows: Indices, dataset: Dataset) -> Hashes:
    """A hash of the identifier in each of `rows`, which survives a spreadsheet's dropping leading zeros."""
    where, codes = _where(source, column), column.codes[rows]
    identifiers = dataset.identifiers
    refuse_rounded(source, column, rows)
    fault = "has no identifier. Fill it in or remove the row, as it could be any patient's visit"
    _refuse_matching(source, column, rows, _ABSENT, fault)
    if identifiers == "exact" or (loosened := loosen(column.texts)).equals(column.texts):
        return hash_texts(column.texts)[codes]
    loose = hash_texts(loosened)
    if identifiers is None and not starts(np.sort(loose)).all():
        order = np.argsort(loose)
        clashes = (np.diff(loose[order]) == 0) & (np.diff(hash_texts(column.texts)[order]) != 0)
        if clashes.any():
            one, other = (column.text(entry) for entry in order[clashes.argmax() :][:2])
            raise two_spellings(where, one, other, dataset)
    return loose[codes]


def two_spellings(where: str, one: str, other: str, dataset: Dataset) -> BadInput:
    return BadInput(
        f"{where}: {quoted(one)} and {quoted(other)} differ only in case, zeros or separators."
        + Suggestions(dataset).option("If they are one patient", identifiers="loose")
        + Suggestions(dataset).option("If they are two", identifiers="exact"),
        code=Code.UNCLEAR_VALUES,
    )


def refuse_rounded(source: str, column: Column, rows: Indices) -> None:
    """A rounded identifier may be another patient's."""
    if column.rounded:
        raise BadInput(
            f"{_where(source, column)} holds rounded identifiers: they are too long for the kind of number "
            "in which they are stored, so different patients may share one. Export the column again from "
            "its source, as text.",
            code=Code.UNCLEAR_VALUES,
        )
    fault = "has a rounded identifier, such as 1.2E+11. Export the column as text"
    _refuse_matching(source, column, rows, _ROUNDED_BY_A_SPREADSHEET, fault)


def _refuse_matching(source: str, column: Column, rows: Indices, pattern: str, fault: str) -> None:
    if (found := _matches(column.texts, pattern)).any() and len(faulty := rows[found[column.codes[rows]]]):
        raise BadInput(
            f"{_where(source, column)}: data row {faulty[0] + 1:,} ({len(faulty):,} in all) {fault}.",
            code=Code.UNCLEAR_VALUES,
        )


def _where(source: str, column: Column) -> str:
    return f'{source}, column "{column.name}" (patient_id)'


def _matches(texts: pa.Array, pattern: str) -> Flags:
    return to_numpy(pc.match_substring_regex(texts, pattern))


def loosen(texts: pa.Array) -> pa.Array:
    if not to_numpy(pc.string_is_ascii(texts)).all():
        texts = pc.utf8_normalize(texts, "NFKC")
    texts = pc.utf8_lower(texts)
    if not _matches(texts, "|".join([_SHORT_EXPONENT, *_RESPELLINGS])).any():
        return texts
    if (short := _matches(texts, _SHORT_EXPONENT)).any():
        in_full = strings([spell(float(text)) for text in pick(texts, short).to_pylist()])
        texts = pc.replace_with_mask(texts, to_arrow(short), in_full)
    for pattern, plain in _RESPELLINGS.items():
        if _matches(texts, pattern).any():
            texts = pc.replace_substring_regex(texts, pattern, plain)
    return texts


def canonical_order(keys: Hashes, tie_breakers: Callable[[Indices], list[Hashes]]) -> Indices:
    """Sort by key. `tie_breakers(positions)` is asked only about the rows that share theirs."""
    order = np.argsort(keys)
    repeats = ~starts(keys[order])
    tied = np.flatnonzero(repeats | np.roll(repeats, -1))
    if len(tied):
        positions = order[tied]
        order[tied] = positions[np.lexsort([*reversed(tie_breakers(positions)), keys[positions]])]
    return order


def starts(sorted_keys: Hashes) -> Flags:
    """Where each run of equal keys begins."""
    begins = np.ones(len(sorted_keys), bool)
    begins[1:] = sorted_keys[1:] != sorted_keys[:-1]
    return begins


def numbered(sorted_keys: Hashes) -> Hashes:
    """Tell equal rows apart by which occurrence each is."""
    keys, repeats = in_blocks(mix, sorted_keys), np.flatnonzero(~starts(sorted_keys))
    occurrences = repeats - sorted_keys.searchsorted(sorted_keys[repeats])
    keys[repeats] = mix(sorted_keys[repeats] + occurrences.astype(np.uint64))
    return keys
