"""Release rule 5, across studies: cut points on the same predictions are identical, or 8 patients apart.

Predictions are known by the order in which they put the outcomes. So a model that ranks the same patients
in the same way has the same ones, whatever its name, threshold or intercept.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from sitefit.domain.method import METHODS, MethodKey
from sitefit.domain.outcome import Outcome
from sitefit.domain.schema import Closed, digest_of
from sitefit.protocol.rounding import LARGEST_HIDDEN
from sitefit_agent.data.arrays import Flags, Indices, narrowed
from sitefit_agent.gate.clash_log import ClashLog
from sitefit_agent.gate.clashes import Clash, Source
from sitefit_agent.gate.ledger import Ledger, LedgerDraft
from sitefit_agent.local_result import Predictions

OWN = "own"

# Who chose a cut point: the plan or the model; the site; or the site, with one for each of its secret folds.
Choice = Literal["fixed", "fitted", "cross_fitted"]


def risks_of(method: MethodKey) -> MethodKey:
    """The method whose risks this one has."""
    return "as_is" if METHODS[method].keeps_risks else method


class Cut(Closed):
    """One released cut point.

    `above` marks the rows above a cut point, from the lowest risk up: packed, compressed, in hexadecimal.
    `few` is the most rows that 7 of these patients have.
    """

    source: Source
    above: str
    few: int = LARGEST_HIDDEN
    choice: Choice = "fixed"

    def must_avoid(self, earlier: "Cut", *, same_release: bool) -> bool:
        """No reader knows exactly where a fitted threshold lies, and a cross-fitted one has five places."""
        if same_release:
            return self.choice == earlier.choice == "fixed"
        return (self.choice, earlier.choice) != ("cross_fitted", "fixed")

    @cached_property
    def bits(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(bytes.fromhex(self.above)), np.uint8)

    @cached_property
    def digest(self) -> str:
        """Of the bits, since two builds of zlib may compress them differently."""
        return digest_of(self.bits.tobytes())[:16]


@dataclass
class SentCuts:
    """One release's view of every cut point, by ranking, and the band edges that it has turned down."""

    draft: LedgerDraft
    clash_log: ClashLog
    cuts: dict[str, dict[str, Cut]] = field(default_factory=dict)
    dropped: set[tuple[str, float]] = field(default_factory=set)

    @cached_property
    def has_values(self) -> bool:
        """Whether sitefit 0.1.0 sent any, which the ledger knows only by their values."""
        return bool(self.draft.ledger.under("threshold/"))


@dataclass(frozen=True, eq=False)
class CutPoints:
    """The cut points on one method's predictions for one population, which `source` names.

    `choice` says who chose the method's own. `by_value` are those that sitefit 0.1.0 sent for them.
    """

    sent: SentCuts
    sample: Outcome
    predictions: Predictions
    method: MethodKey
    source: Source
    choice: Choice = "fixed"
    by_value: Iterable[tuple[str, Source]] = ()

    def admit_own(self, flagged: Flags) -> bool:
        return self._admit(self._cut(flagged, f"the threshold of {self.method}", self.choice))

    def admit_clinical(self, threshold: float, above: Flags) -> bool:
        return self._admit(self._cut(above, f"the clinical threshold {threshold:g}"))

    def allows_edge(self, edge: float, above: Flags) -> bool:
        """An edge that is too near is not put to a person: its two bands are merged."""
        if self.sent.clash_log.counted(self._clashes(self._edge(edge, above))):
            self.sent.dropped.add((self._ranking, edge))
        return (self._ranking, edge) not in self.sent.dropped

    def keep_edge(self, edge: float, above: Flags) -> None:
        self._keep(self._edge(edge, above))

    def _edge(self, edge: float, above: Flags) -> Cut:
        return self._cut(above, f"the band edge {edge:g}")

    def _admit(self, cut: Cut) -> bool:
        if admitted := self.sent.clash_log.takes(self._clashes(cut)):
            self._keep(cut)
        return admitted

    def _clashes(self, cut: Cut) -> list[Clash]:
        ours = self.sent.cuts.get(self._ranking, {})
        if cut.digest in ours or any(cut.digest == each.digest for each in self._earlier):
            return []
        others = [each for each in self._earlier if cut.must_avoid(each, same_release=False)]
        others += [each for each in ours.values() if cut.must_avoid(each, same_release=True)]
        found = []
        for other in others:
            if np.count_nonzero(differ := cut.bits ^ other.bits) <= cut.few:
                between = self.sample.take(self._order[np.flatnonzero(np.unpackbits(differ))])
                if between.patients() <= LARGEST_HIDDEN:
                    found.append(_clash(cut, other, between.patients()))
        return found

    def _keep(self, cut: Cut) -> None:
        self.sent.cuts.setdefault(self._ranking, {}).setdefault(cut.digest, cut)
        self.sent.draft.entries.setdefault(f"cut/{self._ranking}/{cut.digest}", cut.canonical())

    def _cut(self, above: Flags, name: str, choice: Choice = "fixed") -> Cut:
        return Cut(
            source=self.source.model_copy(update={"part": f"{name} for {self.source.part}"}),
            above=zlib.compress(np.packbits(above[self._order]).data).hex(),
            few=self._few,
            choice=choice,
        )

    @cached_property
    def _few(self) -> int:
        if self.sample.patient is None:
            return LARGEST_HIDDEN
        return int(np.sort(np.bincount(self.sample.patient))[-LARGEST_HIDDEN:].sum())

    @cached_property
    def _order(self) -> Indices:
        score = self.predictions.risk_or_score
        has_ties = not np.diff(np.sort(score)).all()
        order = narrowed(np.lexsort((self.sample.event, score)) if has_ties else np.argsort(score))
        # A lost patient between two cut points hides no one.
        return order if self.sample.weight is None else order[self.sample.weight[order] > 0]

    @cached_property
    def _ranking(self) -> str:
        outcomes = digest_of(self.sample.event[self._order].tobytes())
        return self.sent.draft.ledger.tag(f"{risks_of(self.method)} {outcomes}")

    @cached_property
    def _earlier(self) -> list[Cut]:
        found = _stored(self.sent.draft.ledger, f"cut/{self._ranking}/")
        risk, flagged = self.predictions.risk, self.predictions.flagged
        for value, source in self.by_value:
            if value == f"{OWN} {self.method}" and flagged is not None:
                found.append(self._cut(flagged, "").model_copy(update={"source": source}))
            elif not value.startswith(OWN) and risk is not None:
                found.append(self._cut(risk >= float(value), "").model_copy(update={"source": source}))
        return found


def stored_clashes(new: Ledger, ledger: Ledger) -> Iterator[Clash]:
    """For a release that waits, whose patients are no longer at hand: rows are counted in their place."""
    for key in new.under("cut/"):
        cut = Cut.model_validate_json(new.entries[key])
        earlier = _stored(ledger, key.rpartition("/")[0] + "/")
        if all(cut.digest != each.digest for each in earlier):
            for other in earlier:
                rows = int(np.unpackbits(cut.bits ^ other.bits).sum())
                same_release = other.source.release == cut.source.release
                if rows <= cut.few and not same_release and cut.must_avoid(other, same_release=False):
                    yield _clash(cut, other, min(rows, LARGEST_HIDDEN))


def _stored(ledger: Ledger, prefix: str) -> list[Cut]:
    return [Cut.model_validate_json(ledger.entries[key]) for key in ledger.under(prefix)]


def _clash(cut: Cut, other: Cut, patients: int) -> Clash:
    return Clash(kind="threshold", source=cut.source, earlier=(other.source,), patients=patients)
