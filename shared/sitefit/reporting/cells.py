"""The cells of a table of results: estimates, counts and verdicts as they are printed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sitefit.domain.estimate import Estimate, Pooled
from sitefit.domain.method import METHODS
from sitefit.domain.metric import METRICS
from sitefit.protocol.release import FLOOR
from sitefit.protocol.rounding import Count
from sitefit.reporting.document import Badge, Naming, Table, Withheld
from sitefit.results.schema import (
    Patients,
    Recommendation,
    Verdict,
)
from sitefit.results.sentences import WITHHELD


class Estimated(str):
    """A cell that holds an estimate, or the words that stand in for one."""


class _Qualified(Estimated, Withheld):
    """An estimate that is absent, known only as a range, or fixed by construction."""


class _UnderFloor(_Qualified):
    """An estimate that is absent because its site is too small."""


_TONES = {"nothing": "good", "threshold": "info", "risks": "info", "weights": "warn"}
VERDICTS: dict[Recommendation, tuple[str, str]] = {
    **{key: (method.badge, _TONES[method.changes]) for key, method in METHODS.items()},
    "misses_target": ("Misses the target", "bad"),
    "no_discrimination": ("Do not use", "bad"),
    "no_benefit": ("No benefit", "bad"),
    "missing_inputs": ("Inputs are missing", "warn"),
    "rests_on_gaps": ("Only partly tested", "warn"),
    "missing_outcomes": ("Outcomes are missing", "warn"),
    "ranking_unclear": ("Ranking is borderline", "warn"),
    "too_few_events": ("Too few events", ""),
}

NOT_GIVEN = "not given"
NO_ESTIMATE = Estimate(None)
UNDER_FLOOR = (
    f"A site under the floor, by default {FLOOR} patients with the outcome and {FLOOR} without, sends only "
    "rounded totals, which give a rough O/E."
)

_KEY = {
    NOT_GIVEN: "“Not given” is never zero: the figure was withheld or cannot be worked out.",
    "between": "“Between” gives a range, where a count of 7 or fewer is hidden.",
    "*": "* Fixed by the way that the method is fitted, so no evidence that it works.",
    "≤7": "“≤7” stands for a count from 0 to 7.",
}


def is_given(estimate: Estimate) -> bool:
    """Whether there is a value, or a range in its place."""
    return estimate.value is not None or None not in (estimate.low, estimate.high)


def figure_of(estimate: Estimate | None, digits: int, *, sign: str = "") -> str:
    if estimate is None or not is_given(estimate):
        is_small = estimate and estimate.reason == WITHHELD["under_floor"]
        return _UnderFloor(NOT_GIVEN) if is_small else _Qualified(NOT_GIVEN)
    words = estimate.text(digits, sign=sign).replace("-", "−")
    if estimate.value is None:
        return _Qualified(f"between {words.replace(' to ', ' and ')}")
    return _Qualified(f"{words}*") if estimate.by_construction else Estimated(words)


def value_of(estimate: Estimate, digits: int) -> str:
    """The value without its interval."""
    return estimate.printed(digits)[0].replace("-", "−")


def prediction(pooled: Pooled, digits: int) -> str:
    """The prediction interval, or nothing if there is none to show."""
    return pooled.prediction.text(digits).replace("-", "−") if pooled.prediction else ""


def cells(metrics: Mapping[str, Estimate], keys: Iterable[str]) -> dict[str, str]:
    return {METRICS[key].label: figure_of(metrics.get(key), METRICS[key].decimals) for key in keys}


def counted(count: Count | None) -> str:
    return f"{count:,}" if isinstance(count, int) else Withheld(count or NOT_GIVEN)


def changes(differences: Mapping[str, Estimate], keys: Iterable[str], digits: int) -> dict[str, str]:
    def cell(change: Estimate) -> str:
        is_nil = change.value == change.low == change.high == 0
        return Estimated("none") if is_nil else figure_of(change, digits, sign="+")

    return {METRICS[key].label: cell(differences.get(key, NO_ESTIMATE)) for key in keys}


def patients_behind(patients: Patients | None) -> dict[str, str]:
    """The two are not added up, since a patient whose visits had both outcomes is in both."""
    if not patients:
        return {}
    return {
        "Patients with an event": counted(patients.events),
        "Patients without": counted(patients.non_events),
    }


def site_cell(site: str | None, *, developed: bool = False) -> dict[str, str]:
    return {"Site": Naming.of(site + " (development site)" * developed, site)} if site else {}


def badge(verdict: Verdict) -> Badge:
    return Badge.of(*VERDICTS[verdict.recommendation], " (a close call)" * verdict.close_call)


def table(title: str, rows: Iterable[Mapping[str, str]], note: str = "") -> Table:
    """A table with a key to its withheld cells, and no column that is blank throughout.

    It has no rows, and so is left out of a section, if it was to hold estimates and none can be given.
    """
    rows = list(rows)
    estimates = (cell for row in rows for cell in row.values() if isinstance(cell, Estimated))
    if next(estimates, None) == NOT_GIVEN and all(cell == NOT_GIVEN for cell in estimates):
        rows = []
    found = Table.of(title, rows, blank=("–", NOT_GIVEN))
    withheld = {cell for row in found.rows for cell in row if isinstance(cell, Withheld)}
    key = [words for sign, words in _KEY.items() if any(sign in cell for cell in withheld)]
    key += [UNDER_FLOOR] * any(isinstance(cell, _UnderFloor) for row in found.rows for cell in row)
    return replace(found, note=" ".join([note, *key]).strip())
