"""What a site has released, across studies: its populations (release rule 8) and evaluations (rule 1).

The ledger maps keys to bytes. Each key ends in the digest of its content, so a repeat adds nothing:

    array/DIGEST                       keyed hashes of one column's cells, or the rows of one population
    population/OUTCOME/SIZE/DIGEST     a `Record`, which names its arrays
    evaluation/SNAPSHOT/DIGEST         nothing; these are only counted
"""

import hmac
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sitefit.protocol.base import Closed, digest_of
from sitefit.protocol.feature import match_key
from sitefit_agent.data.arrays import Flags, Hashes
from sitefit_agent.data.cohort import Cohort, column_key, hash_values
from sitefit_agent.data.hashing import mix
from sitefit_agent.release.policy import Policy

Entries = Mapping[str, bytes]


@dataclass(frozen=True)
class Ledger:
    secret: bytes
    entries: Entries

    def tag(self, name: str) -> str:
        return hmac.new(self.secret, name.encode(), "sha256").hexdigest()[:32]

    def keyed(self, name: str, hashes: Hashes) -> Hashes:
        first, second = np.frombuffer(bytes.fromhex(self.tag(f"key of {name}")), "<u8")
        return mix(mix(hashes ^ first) ^ second)

    def evaluations(self, snapshot: str) -> set[str]:
        return {key for key in self.entries if key.startswith(f"evaluation/{snapshot}/")}


class Record(Closed):
    """One population, as the keys of its arrays. `patients` is None where there is no identifier."""

    snapshot: str
    members: str
    patients: str | None
    outcome: str
    dates: str | None
    features: dict[str, str]


class Fingerprint:
    """The keyed hashes of the cohorts of one outcome, which all have the same rows."""

    def __init__(self, cohorts: Iterable[Cohort], outcome: str, snapshot: str, ledger: Ledger) -> None:
        cohort, *others = cohorts
        self._outcome = ledger.tag(match_key(outcome))
        self._cohort = cohort
        self._arrays: dict[str, bytes] = {}
        patients = ledger.keyed("patient", cohort.patient_key)
        # A cohort's own order follows its features. This one lets other models' studies share the arrays.
        self._order = np.argsort(patients if cohort.identified else cohort.rows, kind="stable")

        def column(name: str, hashes: Hashes) -> str:
            return self._keep(ledger.keyed(name, hashes)[self._order].astype("<u4"))

        features = {
            column_key(feature): (feature, values)
            for each in (*others, cohort)
            for feature, values in zip(each.features, each.values.T, strict=True)
        }
        self._whole = Record(
            snapshot=snapshot,
            members="",
            patients=self._keep(patients[self._order].astype("<u8")) if cohort.identified else None,
            outcome=column("outcome", cohort.outcome.astype(np.uint64)),
            dates=None if cohort.date is None else column("date", cohort.date.view(np.uint64)),
            features={ledger.tag(name): column(name, hash_values(*both)) for name, both in features.items()},
        )

    def entries(self, members: Flags) -> dict[str, bytes]:
        """All that the ledger needs to know the population made of these rows again."""
        packed = np.packbits(members[self._order]).tobytes()
        record = self._whole.model_copy(update={"members": _array_key(packed)}).canonical()
        size = np.count_nonzero(np.bincount(self._cohort.patient[members]))
        key = f"population/{self._outcome}/{size}/{digest_of(record)}"
        return {**self._arrays, _array_key(packed): packed, key: record}

    def _keep(self, array: NDArray[np.unsignedinteger]) -> str:
        content = array.tobytes()
        self._arrays[key := _array_key(content)] = content
        return key


def conflicts(entries: Entries, ledger: Ledger, policy: Policy) -> bool:
    """Whether a population in `entries` is nearly, but not quite, one that the ledger holds."""
    limit = policy.min_population_difference
    arrays = ChainMap(dict(entries), ledger.entries)  # type: ignore[arg-type]  # it is only read
    earlier = _populations(ledger.entries)
    for key, outcome, size in _populations(entries):
        record = Record.model_validate_json(entries[key])
        for other, other_outcome, other_size in earlier:
            if other == key or other_outcome != outcome or abs(size - other_size) >= limit:
                continue
            if 0 < _difference(record, Record.model_validate_json(ledger.entries[other]), arrays) < limit:
                return True
    return False


def _populations(entries: Entries) -> list[tuple[str, str, int]]:
    parts = ((key, key.split("/")) for key in entries if key.startswith("population/"))
    return [(key, outcome, int(size)) for key, (_, outcome, size, _) in parts]


def _difference(first: Record, second: Record, arrays: Entries) -> int:
    """How many patients were added, removed, or changed in a column that both used."""
    columns = [(first.outcome, second.outcome)]
    if first.dates and second.dates:
        columns.append((first.dates, second.dates))
    features = [
        (key, second.features[name]) for name, key in first.features.items() if name in second.features
    ]
    same_cells = first.snapshot == second.snapshot
    if same_cells and first.patients == second.patients and first.outcome == second.outcome:
        # The rows line up, and any difference in a feature is in how two models read it.
        return _patients_among(_members(first, arrays) != _members(second, arrays), first, arrays)
    identified = _share_identifiers(first, second, arrays)
    if not (same_cells and identified):
        columns += features
    ours, theirs = zip(*columns, strict=True)
    if not identified:
        return _rows_apart(_row_hashes(first, ours, arrays), _row_hashes(second, theirs, arrays))
    (patients, hashes), (others, other_hashes) = (
        _by_patient(first, ours, arrays),
        _by_patient(second, theirs, arrays),
    )
    common, here, there = np.intersect1d(patients, others, assume_unique=True, return_indices=True)
    changed = np.count_nonzero(hashes[here] != other_hashes[there])
    return len(patients) + len(others) - 2 * len(common) + int(changed)


def _share_identifiers(first: Record, second: Record, arrays: Entries) -> bool:
    """An extract may give its patients new pseudonyms, and then only their values can match them."""
    if not (first.patients and second.patients):
        return False
    ours, theirs = _patients(first, arrays), _patients(second, arrays)
    found = theirs[np.searchsorted(theirs, ours).clip(max=len(theirs) - 1)] == ours
    return bool(2 * np.count_nonzero(found) > min(len(ours), len(theirs)))


def _rows_apart(first: Hashes, second: Hashes) -> int:
    """The fewest rows to add, remove or change to turn one multiset into the other."""
    distinct, index = np.unique(np.concatenate([first, second]), return_inverse=True)
    counts = [np.bincount(part, minlength=len(distinct)) for part in np.split(index, [len(first)])]
    return max(len(first), len(second)) - int(np.minimum(*counts).sum())


def _by_patient(record: Record, columns: Iterable[str], arrays: Entries) -> tuple[Hashes, Hashes]:
    patients, starts = np.unique(_patients(record, arrays)[_members(record, arrays)], return_index=True)
    return patients, np.add.reduceat(_row_hashes(record, columns, arrays), starts)


def _row_hashes(record: Record, columns: Iterable[str], arrays: Entries) -> Hashes:
    members = _members(record, arrays)
    sums = np.zeros(len(members), np.uint64)
    for key in columns:
        sums += np.frombuffer(arrays[key], "<u4")
    return mix(sums[members])


def _patients_among(rows: Flags, record: Record, arrays: Entries) -> int:
    return len(np.unique(_patients(record, arrays)[rows])) if record.patients else int(np.count_nonzero(rows))


def _patients(record: Record, arrays: Entries) -> Hashes:
    return np.frombuffer(arrays[record.patients or ""], "<u8")


def _members(record: Record, arrays: Entries) -> Flags:
    rows = len(arrays[record.outcome]) // 4
    return np.unpackbits(np.frombuffer(arrays[record.members], np.uint8), count=rows).view(np.bool_)


def _array_key(content: bytes) -> str:
    return f"array/{digest_of(content)}"
