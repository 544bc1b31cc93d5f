"""Looks for a model's features among a site's events, so that a mapping can be proposed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from sitefit.domain.feature import Feature
from sitefit_agent.data.code.synonyms import synonyms_of
from sitefit_agent.data.events.files import patiently
from sitefit_agent.data.events.gather import answering
from sitefit_agent.data.events.source import Source
from sitefit_agent.data.read.column import Column


@dataclass(frozen=True)
class Match:
    """The codes that were found in one section of events: the model's own, or else ones like its name."""

    section: str
    codes: list[str]
    events: int
    by_name: bool = False


def search(sources: Mapping[str, Source], features: Sequence[Feature]) -> dict[str, Match]:
    """For each feature that has any, the best match."""
    matches: dict[str, list[Match]] = {feature.name: [] for feature in features}
    for section, source in sources.items() if features else ():
        coded, own = patiently(partial(_count, source, features)), patiently(source.known_codes)
        for feature in features:
            if codes := [code for code in feature.codes if coded[code]]:
                matches[feature.name].append(Match(section, codes, coded[feature.codes]))
            elif codes := synonyms_of(feature.name, feature.unit, sorted(own)):
                matches[feature.name].append(Match(section, codes, sum(map(own.__getitem__, codes)), True))
    return {
        name: max(found, key=lambda match: (not match.by_name, match.events))
        for name, found in matches.items()
        if found
    }


def _count(source: Source, features: Sequence[Feature]) -> Counter[str | tuple[str, ...]]:
    """The events of each code, and of each feature's codes together, since one event may have several."""
    counts: Counter[str | tuple[str, ...]] = Counter()
    if not (lists := {feature.codes for feature in features if feature.codes}):
        return counts
    names = source.names({code for codes in lists for code in codes})
    for batch in source.batches(set().union(*names.values())):
        column = Column.encode("", batch.code)
        answers = answering(column, names)
        counts.update({code: int(column.counts[at].sum()) for code, at in answers.items()})
        counts.update(
            {codes: int(column.counts[sum(map(answers.__getitem__, codes)) > 0].sum()) for codes in lists}
        )
    return counts
