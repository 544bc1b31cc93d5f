"""What a site has released, across studies: its populations (release rule 8) and evaluations (rule 1).

The ledger maps keys to bytes. Each key ends in the digest of its content, so a repeat adds nothing:

    array/DIGEST                       keyed hashes of one column's cells, or the rows of one population
    population/OUTCOME/SIZE/DIGEST     a `Record`, which names its arrays
    use/DIGEST/DIGEST                  nothing; it says that this record was scored by this model and method
    evaluation/SNAPSHOT/DIGEST         nothing; these are only counted
"""

import hmac
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sitefit.protocol.base import Closed, digest_of
from sitefit.protocol.feature import match_key
from sitefit_agent.data.arrays import Flags, Hashes, Indices
from sitefit_agent.data.cohort import Cohort, column_key, hash_values
from sitefit_agent.data.hashing import mix
from sitefit_agent.local_result import LocalResult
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

    def __init__(self, cohorts: Iterable[Cohort], outcome: str, local: LocalResult, ledger: Ledger) -> None:
        cohort, *others = cohorts
        self._outcome = ledger.tag(match_key(outcome))
        self._cohort = cohort
        self._arrays: dict[str, bytes] = {}
        patients = ledger.keyed("patient", cohort.patient_key)
        self._order = _common_order(cohort, patients, local)

        def column(name: str, hashes: Hashes) -> str:
            return self._keep(ledger.keyed(name, hashes)[self._order].astype("<u4"))

        features = {
            column_key(feature): (feature, values)
            for each in (*others, cohort)
            for feature, values in zip(each.features, each.values.T, strict=True)
        }
        self._whole = Record(
            snapshot=local.snapshot,
            members="",
            patients=self._keep(patients[self._order].astype("<u8")) if cohort.identified else None,
            outcome=column("outcome", cohort.outcome.astype(np.uint64)),
            dates=None if cohort.date is None else column("date", cohort.date.view(np.uint64)),
            features={ledger.tag(name): column(name, hash_values(*both)) for name, both in features.items()},
        )

    def entries(self, members: Flags, uses: Iterable[str]) -> dict[str, bytes]:
        """All that the ledger needs to know the population made of these rows again."""
        packed = np.packbits(members[self._order]).tobytes()
        record = self._whole.model_copy(update={"members": _array_key(packed)}).canonical()
        size = np.count_nonzero(np.bincount(self._cohort.patient[members]))
        key = f"population/{self._outcome}/{size}/{digest_of(record)}"
        used = {f"use/{digest_of(record)}/{use}": b"" for use in uses}
        return {**self._arrays, _array_key(packed): packed, key: record, **used}

    def _keep(self, array: NDArray[np.unsignedinteger]) -> str:
        content = array.tobytes()
        self._arrays[key := _array_key(content)] = content
        return key


def _common_order(cohort: Cohort, patients: Hashes, local: LocalResult) -> Indices:
    """An order that owes nothing to the file or the model, so that one snapshot's records line up."""
    if cohort.identified and not cohort.repeat_visits:
        return np.argsort(patients)
    if local.row_hashes is None:
        raise ValueError("the gate needs the snapshot's row hashes")
    cells = local.row_hashes[cohort.rows]
    return np.lexsort((cells, patients) if cohort.identified else (cells,))


@dataclass(frozen=True)
class _Population:
    outcome: str
    size: int
    key: str
    uses: set[str]


def conflicts(entries: Entries, ledger: Ledger, policy: Policy) -> bool:
    """Whether a population in `entries` is nearly, but not quite, one that the ledger holds."""
    stored = ChainMap(dict(entries), ledger.entries)  # type: ignore[arg-type]  # it is only read
    earlier = _populations(ledger.entries)
    return any(
        _clashes(new, earlier, stored, policy.min_population_difference) for new in _populations(entries)
    )


def _clashes(new: _Population, earlier: list[_Population], stored: Entries, limit: int) -> bool:
    """Two released populations can be close only because a person signed that off.

    The same difference is not put to a person twice, unless there is more to subtract: a model and method
    that scored the other population, and has not yet scored this one.
    """

    def apart(first: _Population, second: _Population) -> int:
        if first.key == second.key:
            return 0
        ours, theirs = (Record.model_validate_json(stored[each.key]) for each in (first, second))
        return _difference(ours, theirs, stored)

    near = [each for each in earlier if each.outcome == new.outcome and abs(each.size - new.size) < limit]
    differences = [(each, apart(new, each)) for each in near]
    same = [each for each, difference in differences if difference == 0]
    for other, difference in differences:
        if 0 < difference < limit:
            accepted = [each.uses for each in same if apart(each, other) == difference]
            if not accepted or (new.uses & other.uses).difference(*accepted):
                return True
    return False


def _populations(entries: Entries) -> list[_Population]:
    found, uses = [], defaultdict[str, set[str]](set)
    for key in entries:
        match key.split("/"):
            case ["population", outcome, size, record]:
                found.append(_Population(outcome, int(size), key, uses[record]))
            case ["use", record, use]:
                uses[record].add(use)
    return found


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
