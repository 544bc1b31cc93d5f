"""Rules 5 and 8 at a sign-off: other releases may have left while this one waited."""

from collections.abc import Iterable
from itertools import groupby

from sitefit_agent.gate.clashes import Clash, is_unnamed
from sitefit_agent.gate.cut_points import stored_clashes
from sitefit_agent.gate.deferred import Deferred
from sitefit_agent.gate.ledger import Entries, Ledger, LedgerDraft
from sitefit_agent.gate.matching import RowNumbering
from sitefit_agent.gate.policy import Policy
from sitefit_agent.gate.populations import OverlapCheck


def new_clashes(
    entries: Entries, then: Ledger, now: Ledger, policy: Policy, shown: Iterable[Clash] = ()
) -> tuple[Clash, ...]:
    """A held release's clashes with the ledger `now`, less those `shown` or known from `then`."""
    if not (found := _clashes(entries, now, policy)):
        return ()
    known = _clashes(entries, then, policy)
    if is_unnamed(entries):
        known = [each for each in known if each.kind == "population"]
    return tuple(each for each in found if not any(_covers(other, each) for other in (*known, *shown)))


def _clashes(entries: Entries, ledger: Ledger, policy: Policy) -> list[Clash]:
    held, draft = Ledger(ledger.secret, entries), LedgerDraft(ledger, Deferred(entries))
    populations = draft.populations(held)
    roll = RowNumbering(draft, [each.extract for each in populations])
    comparison = OverlapCheck(roll, draft.earlier, policy.min_population_difference)
    found = list(stored_clashes(held, ledger))
    for _, part in groupby(populations, lambda each: each.source if each.source.study else each):
        trial = comparison.trial(list(part))
        trial.accept()
        found += trial.clashes
    return found


def _covers(known: Clash, clash: Clash) -> bool:
    """Whether whoever weighed `known` has weighed `clash` too."""
    releases = {each.release for each in (known.source, *known.earlier)}
    return (
        (known.kind, known.source) == (clash.kind, clash.source)
        and known.patients <= clash.patients
        and all(each.release in releases for each in clash.earlier)
    )
