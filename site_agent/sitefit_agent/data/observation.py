"""What was observed of an outcome in each row: its status, when, and the row's sampling weight."""

import math
from dataclasses import dataclass
from datetime import date
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from sitefit.domain.codes import Code
from sitefit.domain.follow_up import CENSORED, EVENT, FollowUp
from sitefit.domain.horizon import DAYS, Horizon, TimeUnit, unit_named
from sitefit.domain.outcome import Outcome
from sitefit.errors import BadInput
from sitefit.stats.censoring import FEWEST_FOLLOWED, LEAST_IN_VIEW, longest_horizon
from sitefit.wording import count_of
from sitefit_agent.data.arrays import Flags, Floats, Indices
from sitefit_agent.data.code.dates import read_dates
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.advice import Suggestions
from sitefit_agent.data.read.column import Column
from sitefit_agent.data.read.table import SourceTable

LIFETIME_YEARS = 120
MOST_REPRESENTED = 10**8


class Columns(Protocol):
    """What is needed of a snapshot."""

    @property
    def dataset(self) -> Dataset: ...

    @property
    def table(self) -> SourceTable: ...

    def find(self, name: str, role: str, fix: str, code: Code) -> Column: ...

    def statuses(self, name: str) -> Floats: ...

    def numbers(self, name: str) -> Floats: ...

    def dates(self) -> NDArray[np.datetime64]: ...


@dataclass(frozen=True)
class Observations:
    """One entry for each row of the source. `time` is in the unit of the `horizon`."""

    status: Floats
    time: Floats | None
    sampling: Floats | None
    horizon: Horizon | None

    @classmethod
    def read(cls, snapshot: Columns, name: str, horizon: Horizon | None) -> Self:
        _check_kinds_agree(snapshot, name, horizon)
        status = snapshot.statuses(name)
        sampling = _sampling_weights(snapshot, ~np.isnan(status))
        time = None if horizon is None else _times(snapshot, name, horizon, status)
        return cls(status, time, sampling, horizon)

    @property
    def known(self) -> Flags:
        """The rows with a status and any time that it needs, unless a weight of 0 leaves them unsampled."""
        known = ~np.isnan(self.status)
        if self.time is not None:
            known &= ~np.isnan(self.time)
        return known if self.sampling is None else known & (self.sampling > 0)

    @property
    def events(self) -> Flags:
        if self.time is None or self.horizon is None:
            return self.status == EVENT
        return (self.status == EVENT) & (self.time <= self.horizon.length)

    def outcome(self, rows: Indices) -> Outcome:
        sampling = None if self.sampling is None else self.sampling[rows]
        if sampling is not None:
            # Only their ratios matter, and equal weights are none.
            sampling = None if np.ptp(sampling) == 0 else sampling / min(sampling.min(), 1)
        if self.time is None or self.horizon is None:
            return Outcome(self.events[rows], weight=sampling)
        status = self.status[rows].astype(np.int8)
        return Outcome.of_follow_up(FollowUp(self.time[rows], status, self.horizon.length, sampling))


def check_followed(outcome: Outcome, horizon: Horizon | None, source: str) -> None:
    """Refuse a horizon that too few were followed to."""
    if not (horizon and outcome.follow_up) or (longest := longest_horizon(outcome)) >= horizon.length:
        return
    followed = count_of(outcome.patients(outcome.follow_up.time >= horizon.length), "patient")
    step = 10 ** (math.floor(math.log10(longest)) - 3) if longest else 1
    supported = Horizon(math.floor(longest / step + 1e-9) * step, horizon.unit)
    fix = (
        f"The longest horizon that these data support is {supported}. "
        "Choose a shorter horizon, or extend the follow-up."
        if longest
        else "These data support no horizon. Use more patients."
    )
    if 6 * outcome.follow_up.time.max() < horizon.length:
        fix += " Every time is far short of the horizon, so check their unit (time_unit) first."
    raise BadInput(
        f"{source}: too few were followed to the horizon of {horizon}: {followed}, where it needs "
        f"{FEWEST_FOLLOWED}, with under {1 - LEAST_IN_VIEW:.0%} lost on the way. {fix}",
        code=Code.SHORT_FOLLOW_UP,
    )


def _check_kinds_agree(snapshot: Columns, name: str, horizon: Horizon | None) -> None:
    is_timed, source = snapshot.dataset.outcome(name).is_timed, snapshot.table.source
    advice = Suggestions(snapshot.dataset, "outcomes", name)
    if horizon and not is_timed:
        raise _unclear(
            f"The risk is for a horizon of {horizon}, but {source} gives no time for outcome {name}, so "
            f"patients lost to follow-up cannot be allowed for. Name its column with --time, or set "
            f"time = COLUMN and time_unit, or end_date = COLUMN, {advice.place}."
        )
    if is_timed and not horizon:
        raise _unclear(
            f"Outcome {name} in {source} is a time to an event, but no horizon says by when. Use a model "
            f"with a [survival] section, or give --horizon. If every outcome is final, remove the time "
            f"{advice.place}."
        )


def _times(snapshot: Columns, name: str, horizon: Horizon, status: Floats) -> Floats:
    mapping, advice = snapshot.dataset.outcome(name), Suggestions(snapshot.dataset, "outcomes", name)
    column = mapping.time or mapping.end_date or ""
    where = f'{snapshot.table.source}, column "{column}" (time of outcome {name})'
    found = snapshot.find(column, f"the time of {name}", f"Correct it {advice.place}.", Code.UNCLEAR_TIMES)
    # A heading can confirm the horizon's unit. Times are converted only from a unit that was stated.
    unit: TimeUnit | None = mapping.time_unit or (
        horizon.unit if unit_named(column) == horizon.unit else None
    )
    if mapping.time:
        time, fault = _numbers(snapshot, column, Code.UNCLEAR_TIMES), "a negative time"
    else:
        ends = read_dates(snapshot.table, found, snapshot.dataset)[found.codes]
        time, fault = (ends - snapshot.dates()) / np.timedelta64(1, "D"), "an end before the start"
        unit = "days"
    time[np.isnan(status)] = np.nan
    if np.isnan(time).all():
        raise _unclear(f"{where} has no value in any row with an outcome. Check the export.")
    if (negative := time < 0).any():
        raise _unclear(
            f"{where} has {fault} in {count_of(int(negative.sum()), 'row')}, such as "
            f"{Horizon(time[negative][0], unit)}. Correct each, or leave its cell empty."
        )
    if horizon.unit and not unit:
        raise _unclear(
            f"{where} has no unit, and the horizon is {horizon}. Its typical value is {np.nanmedian(time):g}."
            + "".join(advice.option(f"If it is in {each}", time_unit=each) for each in DAYS)
        )
    if unit and mapping.time and (why := _contradiction(snapshot, time * DAYS[unit])):
        fitting = (each for each in DAYS if not _contradiction(snapshot, time * DAYS[each]))
        raise _unclear(
            f"{where} reaches {np.nanmax(time):g}, which does not fit its unit of {unit}: {why}. "
            "Correct the times or the unit."
            + "".join(advice.option(f"If it is in {each}", time_unit=each) for each in fitting)
        )
    return _at_horizon(time * Horizon(1, unit).in_unit(horizon.unit), status, horizon)


def _contradiction(snapshot: Columns, days: Floats) -> str | None:
    if np.nanquantile(days, 0.99) > LIFETIME_YEARS * DAYS["years"]:
        return f"no one is followed for over {LIFETIME_YEARS} years"
    if snapshot.dataset.date:
        elapsed = (np.datetime64(date.today()) - snapshot.dates()) / np.timedelta64(1, "D")
        # Anonymised dates are often shifted into the future, and then prove nothing.
        if not (elapsed < 0).any() and np.mean(days > elapsed + DAYS["years"]) > 0.5:
            return "counted from their dates, most would end over a year from now"
    return None


def _at_horizon(time: Floats, status: Floats, horizon: Horizon) -> Floats:
    """Times that miss the horizon only by rounding are moved onto it.

    An extract cut at 1,825 or 1,826 days is cut at 5 years, which are 1,826.25.
    """
    length = horizon.length
    time[np.isclose(time, length, rtol=1e-12, atol=0)] = length
    days = horizon.in_unit("days")
    if horizon.unit in ("months", "years") and days >= 28:
        cut = (status == CENSORED) & (time < length) & (time > length * (1 - max(0.001, 1 / days)))
        if np.count_nonzero(cut) > np.count_nonzero(time >= length):
            time[cut] = length
    return time


def _sampling_weights(snapshot: Columns, has_status: Flags) -> Floats | None:
    if not (column := snapshot.dataset.weight):
        return None
    fix = f"Correct --weight, or weight {Suggestions(snapshot.dataset).place}."
    snapshot.find(column, "the sampling weight", fix, Code.UNCLEAR_WEIGHTS)
    weights = _numbers(snapshot, column, Code.UNCLEAR_WEIGHTS)
    sampled = weights[has_status & (weights > 0)]
    if unusable := np.count_nonzero(has_status & ~(weights >= 0)):
        fault = f"is empty or negative in {count_of(int(unusable), 'row')} with an outcome"
    elif not len(sampled):
        fault = "is 0 in every row with an outcome"
    elif sampled.sum() / min(sampled.min(), 1) > MOST_REPRESENTED:
        fault = f"stands for over {MOST_REPRESENTED:,} patients"
    else:
        return weights
    raise BadInput(
        f'{snapshot.table.source}, column "{column}" (sampling weight) {fault}. Give each row the number of '
        "patients that it stands for: 1 over its chance of being sampled.",
        code=Code.UNCLEAR_WEIGHTS,
    )


def _numbers(snapshot: Columns, column: str, code: Code) -> Floats:
    try:
        return snapshot.numbers(column)
    except BadInput as fault:
        raise BadInput(str(fault), code=code) from None  # the column is no feature


def _unclear(message: str) -> BadInput:
    return BadInput(message, code=Code.UNCLEAR_TIMES)
