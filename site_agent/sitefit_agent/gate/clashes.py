"""Clashes: what could be subtracted from what, and how few patients would remain. They stay at the site."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Literal

from sitefit.domain.schema import Closed
from sitefit.protocol.findings import Variant
from sitefit.protocol.release import Period
from sitefit.wording import capitalised, count_of

MOST_NAMED = 6

Kind = Literal["population", "combination", "outcome", "threshold", "imputation"]

_SENTENCES: dict[Kind, str] = {
    "population": "{part}: differs by {patients} from {others} (release rule 8).",
    "combination": "{part}: combined with {others}, it could single out as few as {patients} "
    "(release rule 8).",
    "outcome": "{part}: has the same events, but for {patients}, as another outcome in {others} "
    "(release rule 8).",
    "threshold": "{part}: lies {patients} from a cut point in {others} (release rule 5).",
    "imputation": "{part}: fills in values for only {patients}, so it could be subtracted from {others} "
    "(release rule 8).",
}


def analysis_name(variant: Variant, outcome: str) -> str:
    if variant == "secondary_outcome":
        return f"the analysis of {outcome}"
    return "the main analysis" if variant == "primary" else f"the analysis with {variant.replace('_', ' ')}"


def is_unnamed(keys: Iterable[str]) -> bool:
    """Whether sitefit 0.1.0 made these ledger entries. It named no source, and tested only pairs."""
    return not any(key.startswith("source/") for key in keys)


def grouping_name(grouping: str) -> str:
    return f"the breakdown by {grouping}"


class Source(Closed):
    """A part of a release, such as "the breakdown by age". `study` is empty if the ledger cannot name it."""

    study: str = ""
    revision: int = 1
    period: Period | None = None
    part: str = "a population"

    @property
    def release(self) -> str:
        if not self.study:
            return "an earlier release"
        named = f"study {self.study}, revision {self.revision}"
        if self.period:
            return f"{named}, {self.period.start} to {self.period.end - timedelta(days=1)}"
        return named


class Clash(Closed):
    """The part `source`, less the `earlier` ones, would describe only this many `patients`."""

    kind: Kind
    source: Source
    earlier: tuple[Source, ...]
    patients: int

    @property
    def sentence(self) -> str:
        """For the person who decides."""
        names = [
            f"{each.part} of {'this release' if each.release == self.source.release else each.release}"
            for each in self.earlier
        ]
        unnamed = [f"{len(names) - MOST_NAMED} more"] if len(names) > MOST_NAMED else []
        return _SENTENCES[self.kind].format(
            part=capitalised(self.source.part),
            patients=count_of(self.patients, "patient"),
            others=" and ".join([*names[:MOST_NAMED], *unnamed]),
        )
