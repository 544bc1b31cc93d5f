"""Keeps a row's own stay out of an outcome that counts admissions."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sitefit.domain.codes import Code
from sitefit.domain.window import DAY
from sitefit.errors import BadInput
from sitefit_agent.data.dataset import OutcomeMapping
from sitefit_agent.data.events.drawn import Drawn
from sitefit_agent.data.events.moments import LATEST, Moments
from sitefit_agent.data.events.stream import Windows, keys_of

_ADMISSION = re.compile(r"(?i)admi(ss|t)|(?<![a-z])adm(?![a-z])")


def split_admissions(codes: Collection[str]) -> tuple[frozenset[str], ...]:
    """The codes that name an admission, and the others. Nothing if none does."""
    admissions = frozenset(filter(_ADMISSION.search, codes))
    return (admissions, frozenset(codes) - admissions) if admissions else ()


def past_own_stay(admissions: Drawn, mapping: OutcomeMapping, moments: Moments) -> Drawn:
    """The same, with each window starting where an admission is known to come after the prediction.

    Until then, one may be the row's own stay, or the outcome of a visit on that day. It is the row's own if
    the rows are admissions, or if every row has one. Otherwise the site must say.
    """
    if mapping.same_day_admission:
        return admissions
    windows, stream, counted = admissions.windows, admissions.stream, admissions.counted()
    at, next_day = (keys_of(windows.patient, moments.seconds + later) for later in (0, DAY))
    on_the_day = stream.earliest(counted, Windows(at, at, next_day))[0]
    after = keys_of(windows.patient, np.where(on_the_day < LATEST, on_the_day, moments.latest) + 1)
    unclear = stream.count(counted, Windows(windows.starts, after.clip(windows.starts, windows.ends))) > 0
    is_own = admissions.dataset.rows_are_admissions or unclear[admissions.known].all()
    if mapping.same_day_admission is None and unclear.any() and not is_own:
        advice = admissions.advice
        raise BadInput(
            f"Outcome {admissions.name}: {unclear.sum():,} of {len(unclear):,} rows have an admission that "
            "is not known to follow the prediction. It is at the same second, or on the same day and one of "
            "the two has no time."
            + advice.option("If that is the row's own stay", same_day_admission=False)
            + advice.option("If it is the outcome, as after an emergency visit", same_day_admission=True),
            code=Code.UNCLEAR_TIMES,
        )
    return replace(admissions, windows=windows.not_before(after))
