"""What a site has released, across studies. The ledger maps keys to bytes, and a repeat adds nothing.

array/DIGEST                             keyed hashes of one column, or the rows of one population
patch/DIGEST                             the same, as its difference from another (patches.py)
population/OUTCOME/SIZE/DIGEST/EXTRACT   a `PopulationRecord`, which names its arrays
source/DIGEST                            the first release, and the part of it, that had this population
use/DIGEST/USE                           nothing; this model and method scored this population
cut/RANKING/DIGEST                       the patients above a cut point (cut_points.py)
threshold/DIGEST/MODEL/VALUE             a cut point that sitefit 0.1.0 sent (earlier_releases.py)
evaluation/SNAPSHOT/DIGEST               nothing; these are only counted
"""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.feature import match_key
from sitefit.domain.schema import Closed, digest_of
from sitefit.protocol.checking import methods_in
from sitefit.protocol.plan import PinnedPlan
from sitefit_agent.data.arrays import Flags, Floats, Hashes, unique
from sitefit_agent.data.hashing import hash_numbers, mix
from sitefit_agent.gate.clashes import Source
from sitefit_agent.gate.deferred import Deferred
from sitefit_agent.gate.patches import ArrayStore

Entries = Mapping[str, bytes]

PATIENT, ROW, DATE = "patient", "row", "date"


@dataclass(frozen=True)
class Ledger:
    secret: bytes
    entries: Entries

    def tag(self, name: str) -> str:
        return hmac.new(self.secret, name.encode(), "sha256").hexdigest()[:32]

    def keyed(self, name: str, hashes: Hashes) -> Hashes:
        first, second = np.frombuffer(bytes.fromhex(self.tag(f"key of {name}")), "<u8")
        return mix(mix(hashes ^ first) ^ second)

    def under(self, prefix: str) -> list[str]:
        """The keys that start with `prefix`, oldest first."""
        if indexed := getattr(self.entries, "under", None):  # the store lists them without reading all
            return indexed(prefix)
        return [key for key in self.entries if key.startswith(prefix)]

    def outcome(self, name: str) -> str:
        return self.tag(match_key(name))

    def follow_up(self, outcome: str) -> str:
        """The name of the column that says who was lost, and whose event competes."""
        return self.tag(f"follow-up of {outcome}")

    def weights(self, sampling: Floats, followed: Floats) -> NDArray[Any]:
        """A hash of each row's sampling weight, and of the share of the horizon for which it was followed."""
        first, second = (hash_numbers(each.astype(np.float32).astype(float)) for each in (sampling, followed))
        return self.keyed("weights", mix(first) + second).astype("<u4")

    def uses(self, plan: PinnedPlan, site: str) -> frozenset[str]:
        """Each of the plan's models under each of its methods."""
        return frozenset(
            self.tag(f"{plan.stage} {model.digest_at(site)} {method}")
            for model in plan.models
            for method in methods_in(plan)
        )


class PopulationRecord(Closed):
    """One population, as the keys of its arrays. With no `members`, the extract that it was drawn from.

    `patients` is None where there is no identifier, and `rows` where identifiers tell all rows apart. An
    extract keeps each row at the position that it had in its `parent`, so their arrays are nearly the same.
    `content` is the same for any two readings of one snapshot that saw the same values. `weights` hashes what
    weighs each row: its sampling weight and its time. It is None if there are neither.
    """

    snapshot: str
    members: str
    patients: str | None
    outcome: str
    dates: str | None
    features: dict[str, str]
    rows: str | None = None
    parent: str | None = None
    content: str | None = None
    weights: str | None = None


@dataclass(frozen=True, eq=False)
class LedgerExtract:
    """The columns that one release read for one outcome."""

    outcome: str
    record: PopulationRecord
    draft: "LedgerDraft"

    @cached_property
    def id(self) -> str:
        return digest_of(self.outcome.encode() + self.record.canonical())[:32]

    @cached_property
    def columns(self) -> dict[str, str]:
        """The key of each column's array."""
        record = self.record
        named = {PATIENT: record.patients, ROW: record.rows, DATE: record.dates, self.outcome: record.outcome}
        return {name: key for name, key in named.items() if key} | record.features

    def column(self, name: str) -> NDArray[Any]:
        return np.frombuffer(self.draft.arrays[self.columns[name]], width_of(name))

    @cached_property
    def events(self) -> Flags:
        event = self.draft.ledger.keyed("outcome", np.ones(1, np.uint64)).astype("<u4")
        return self.column(self.outcome) == event

    @cached_property
    def lost(self) -> Flags | None:
        """The rows lost to follow-up, if the outcome has a time."""
        ledger = self.draft.ledger
        if (name := ledger.follow_up(self.outcome)) not in self.columns:
            return None
        return self.column(name) == ledger.keyed(name, np.ones(1, np.uint64)).astype("<u4")

    @property
    def weights(self) -> NDArray[Any]:
        """Not among the `columns`: weights are often all worked out again, and rows must still be matched."""
        if self.record.weights:
            return np.frombuffer(self.draft.arrays[self.record.weights], "<u4")
        return self.draft.ledger.weights(np.ones(1), np.ones(1)).repeat(len(self.events))


def width_of(name: str) -> str:
    """Hashes that must tell a million rows apart take 8 bytes, and a cell's takes 4."""
    return "<u8" if name in (PATIENT, ROW) else "<u4"


@dataclass(frozen=True, eq=False)
class LedgerPopulation:
    """Some rows of an extract: `size` patients. The rest is read from `book` when it is first needed."""

    key: str
    extract: LedgerExtract
    book: Ledger

    @cached_property
    def size(self) -> int:
        return int(self.key.split("/")[2])

    @cached_property
    def digest(self) -> str:
        return self.key.split("/")[3]

    @cached_property
    def array(self) -> str:
        return PopulationRecord.model_validate_json(self.book.entries[self.key]).members

    @property
    def members(self) -> Flags:
        return np.unpackbits(self._packed, count=len(self.extract.events)).view(np.bool_)

    @cached_property
    def known(self) -> "LedgerPopulation":
        """Without its patients who were lost to follow-up."""
        return self if self.extract.lost is None else _KnownPopulation(self.key, self.extract, self.book)

    @cached_property
    def uses(self) -> frozenset[str]:
        return frozenset(key.rpartition("/")[2] for key in self.book.under(f"use/{self.digest}/"))

    @cached_property
    def source(self) -> Source:
        return Source.model_validate_json(self.book.entries.get(f"source/{self.digest}", b"{}"))

    @cached_property
    def _packed(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.book.entries.get(self.array) or self.extract.draft.arrays[self.array], "u1")


class _KnownPopulation(LedgerPopulation):
    @cached_property
    def size(self) -> int:
        if PATIENT in self.extract.columns:
            return len(unique(self.extract.column(PATIENT)[self.members]))
        return int(np.count_nonzero(self.members))

    @property
    def members(self) -> Flags:
        assert self.extract.lost is not None, "only an outcome with a time loses patients"
        return super().members & ~self.extract.lost


@dataclass(eq=False)
class LedgerDraft:
    """The `entries` that one release would add, which are read together with the ledger."""

    ledger: Ledger
    entries: Deferred[bytes] = field(default_factory=Deferred)
    extracts: dict[str, LedgerExtract] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.arrays = ArrayStore(self.entries, self.ledger.entries)
        self.earlier = self.populations(self.ledger)

    def populations(self, book: Ledger) -> list[LedgerPopulation]:
        """Those in `book`, whose extracts join `extracts`. A key from sitefit 0.1.0 names no extract."""
        found = []
        for key in book.under("population/"):
            _, outcome, _, _, *named = key.split("/")
            if not (extract := named and self.extracts.get(named[0])):
                record = PopulationRecord.model_validate_json(book.entries[key]).model_copy(
                    update={"members": ""}
                )
                extract = self.note(LedgerExtract(outcome, record, self))
            found.append(LedgerPopulation(key, extract, book))
        return found

    def note(self, extract: LedgerExtract) -> LedgerExtract:
        return self.extracts.setdefault(extract.id, extract)

    def lineage(self, extract: LedgerExtract) -> list[LedgerExtract]:
        """The extract, then its parent, and so on."""
        found = [extract]
        while parent := found[-1].record.parent:
            found.append(self.extracts[parent])
        return found
