"""What the gate is asked, and its three answers."""

from collections.abc import Mapping
from dataclasses import dataclass

from sitefit.domain.codes import Code
from sitefit.protocol.plan import PinnedPlan
from sitefit.protocol.release import Release
from sitefit_agent.gate.clashes import Clash


@dataclass(frozen=True, kw_only=True)
class ApprovedTask:
    """A task that may run.

    `standing` means that no person approved this plan; `confirmed`, that one confirmed its statement.
    `additions` are the keys of the later fields that the approval covers.
    """

    id: str
    site: str
    plan: PinnedPlan
    standing: bool
    revision: int = 1
    confirmed: bool = True
    additions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _Built:
    """A release, and the `entries` that join the ledger in the transaction that puts it in the outbox.

    If a part was left out for a clash, `fuller` is the same release with every such part put in. It can be
    signed off once this one has left, and then takes its place.
    """

    release: Release
    entries: Mapping[str, bytes]
    fuller: "Hold | None" = None

    @property
    def content(self) -> bytes:
        return self.release.canonical()


class Cleared(_Built):
    """A release that may leave now."""


@dataclass(frozen=True, kw_only=True)
class Hold(_Built):
    """A release that waits for a named person, with every reason and what it could be subtracted from."""

    codes: tuple[Code, ...]
    clashes: tuple[Clash, ...] = ()


@dataclass(frozen=True)
class Blocked:
    """The gate's answer when nothing may leave but this code."""

    code: Code
