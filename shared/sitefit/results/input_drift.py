"""Alerts that need no outcome: an input that goes missing or moves, and a change in the flag rate.

Each compares a share of some stretch's patients with the same share at the baseline.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from statistics import NormalDist

from sitefit.domain.feature import Feature
from sitefit.models.validation import Distribution, Mix
from sitefit.results.runs import one_for_each_run
from sitefit.results.schema import Alert

FALSE_ALERTS_A_YEAR = 0.005
STRETCHES_A_YEAR = 52 + 12 + 12  # weeks, the parts of those that a month's end cuts, and months
# In a large hospital, chance explains almost nothing. A change must also be large enough to act on.
LEAST_RISE_IN_MISSING = 0.05
LEAST_SHIFT = 0.10
LEAST_CHANGE_IN_FLAGS = 0.20  # as a part of the flagged or of the others, whichever are fewer
UNIT_SIZED = 2

# From its first day up to but not including its second.
Stretch = tuple[date, date]


def input_alerts(
    model: str, features: Sequence[Feature], baseline: Mix, mixes: Mapping[Stretch, Mix], *, against: str
) -> tuple[Alert, ...]:
    """One alert for each run of stretches with the same change, dated by the one that first showed it."""
    tests = STRETCHES_A_YEAR * (1 + sum(1 + len(each.shares) for each in baseline.inputs.values()))
    limit = NormalDist().inv_cdf(FALSE_ALERTS_A_YEAR / tests / 2) ** 2
    found = []
    for start, end in sorted(mixes, key=lambda each: (each[1], each[1] - each[0])):
        when = f"between {start} and {end - timedelta(1)}"
        for metric, name, now, before, cause in _changes(features, baseline, mixes[start, end], limit):
            alert = Alert(
                model=model,
                method="as_is",
                metric=metric,
                input=name,
                start=start,
                end=end,
                sentence=f"{now} {when}, against {before} {against}. {cause}",
            )
            found.append(((metric, name), alert))
    return one_for_each_run(found, mixes.keys())


def _changes(
    features: Sequence[Feature], before: Mix, now: Mix, limit: float
) -> Iterator[tuple[str, str | None, str, str, str]]:
    """What changed, in which input, and in words: how it is, how it was, and what to check."""
    for feature in features:
        name, old, new = feature.name, before.inputs[feature.name], now.inputs[feature.name]
        if (
            new.missing - old.missing >= LEAST_RISE_IN_MISSING
            and _deviance(old.missing, before.size, new.missing, now.size) > limit
        ):
            words = f"{name} was missing or unreadable in {new.missing:.0%} of rows"
            yield "missing", name, words, f"{old.missing:.0%}", "Check its feed."
        moved = [
            (abs(share - was), place)
            for place, (was, share) in enumerate(zip(old.shares, new.shares, strict=False))
            if abs(share - was) >= LEAST_SHIFT and _deviance(was, old.size, share, new.size) > limit
        ]
        if moved:
            yield "distribution", name, *_movement(feature, old, new, max(moved)[1])
    if (
        abs(now.flagged - before.flagged) >= LEAST_CHANGE_IN_FLAGS * min(before.flagged, 1 - before.flagged)
        and _deviance(before.flagged, before.scores.size, now.flagged, now.scores.size) > limit
    ):
        words = f"The model flagged {now.flagged:.1%} of rows"
        yield "flag_rate", None, words, f"{before.flagged:.1%}", "Check its inputs, and who is being scored."


def _movement(feature: Feature, old: Distribution, new: Distribution, place: int) -> tuple[str, str, str]:
    was, share = f"{old.shares[place]:.0%}", f"{new.shares[place]:.0%}"
    if old.median is None or new.median is None:
        level = (feature.levels or ("no", "yes"))[place]
        return f"{feature.name} was {level} in {share} of rows", was, "Check its codes."
    unit = f" {feature.unit}" if feature.unit else ""
    # A ratio says something of a unit only for a quantity that is above zero.
    is_positive = old.cuts[0] > 0 and old.median > 0
    is_scaled = is_positive and not 1 / UNIT_SIZED < new.median / old.median < UNIT_SIZED
    return (
        f"{feature.name} had a median of {new.median:.3g}{unit}, with {share} below {old.cuts[place]:.3g},",
        f"{old.median:.3g} and {was}",
        f"That is {new.median / old.median:.3g} times as much: check whether its unit has changed."
        if is_scaled
        else "Check for a change of analyser, unit or patients.",
    )


def _deviance(first: float, first_size: float, second: float, second_size: float) -> float:
    """The likelihood-ratio statistic for two shares. Unlike Wald's, it holds at shares of 0 and 1."""
    if not (first_size and second_size):
        return 0
    both = (first * first_size + second * second_size) / (first_size + second_size)
    return 2 * sum(
        size * seen * math.log(seen / expected)
        for share, size in ((first, first_size), (second, second_size))
        for seen, expected in ((share, both), (1 - share, 1 - both))
        if seen > 0 and expected > 0
    )
