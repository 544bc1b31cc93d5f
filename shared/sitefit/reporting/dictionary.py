"""The data dictionary: every column that a plan needs from a site."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sitefit.domain.episodes import Episodes
from sitefit.domain.feature import Feature, match_key
from sitefit.domain.grouping import grouped_by
from sitefit.protocol.plan import Grouping, PinnedPlan
from sitefit.rest.registry import ModelSummary

_YES_OR_NO = "1 for yes, 0 for no"
_STATUS = "1 for the event, 0 for censored, and another code for a competing event"


class DictionaryColumn(NamedTuple):
    column: str
    role: str
    values: str
    unit: str = ""
    notes: str = ""


def data_dictionary(pinned: PinnedPlan, models: Sequence[ModelSummary]) -> list[DictionaryColumn]:
    """Names that match are one column. Where its uses differ, as two models' units may, each is stated."""
    uses = grouped_by(_uses(pinned, models), lambda each: match_key(each.column))
    return [
        DictionaryColumn(
            found[0].column,
            *("; ".join(dict.fromkeys(filter(None, part))) for part in list(zip(*found, strict=True))[1:]),
        )
        for found in uses.values()
    ]


def _uses(pinned: PinnedPlan, models: Sequence[ModelSummary]) -> Iterator[DictionaryColumn]:
    plan, stated = pinned.plan, pinned.plan.statement
    yield DictionaryColumn(
        "patient_id",
        "Identifier",
        "Any text",
        notes="A pseudonym will do. It keeps a patient's visits together, and is never sent",
    )
    if plan.episodes:
        yield from _episodes(plan.episodes, (pinned.outcome, *plan.secondary_outcomes))
    elif plan.monitoring or plan.protocol == "temporal":
        yield DictionaryColumn("date", "Date", "YYYY-MM-DD", notes="The day of the prediction")
    meaning = " ".join(filter(None, [stated.outcome_definition, stated.outcome_horizon]))
    notes = meaning or "Rows that leave it blank are left out"
    if plan.monitoring:
        notes = f"{notes.rstrip('.')}. Leave it blank until it is known. {plan.monitoring.closing}"
    values = _STATUS if pinned.horizon else _YES_OR_NO
    yield DictionaryColumn(pinned.outcome, "Outcome", values, notes=notes)
    for name in (pinned.outcome, *plan.secondary_outcomes) if pinned.horizon else ():
        yield DictionaryColumn(
            f"{name}_time",
            "Time to the outcome",
            "A number, or the date on which follow-up ended",
            pinned.time_unit or "",
            f"From the prediction to the event or last contact. The horizon is {pinned.horizon}. Name it "
            "and its unit in dataset.toml. It is never sent",
        )
    yield from (DictionaryColumn(name, "Secondary outcome", values) for name in plan.secondary_outcomes)
    features = [feature for model in models for feature in model.features]
    features += plan.develop.features if plan.develop else ()
    yield from map(_predictor, features)
    known = {match_key(feature.name) for feature in features}
    for name, grouping in plan.subgroups.items():
        yield DictionaryColumn(name, "Subgroup", "" if match_key(name) in known else _groups(grouping))


def _episodes(episodes: Episodes, outcomes: Sequence[str]) -> Iterator[DictionaryColumn]:
    moment, named = "YYYY-MM-DD HH:MM", "Name it in dataset.toml. It is never sent"
    yield DictionaryColumn(
        "episode", "Episode, such as a stay", "Any text", notes=f"{episodes.in_words} {named}"
    )
    yield DictionaryColumn("date", "Time of the score", moment, notes=named)
    yield DictionaryColumn("episode_end", "End of the episode", moment, notes=named)
    yield from (
        DictionaryColumn(f"{name}_onset", "Time of the event", moment, notes=named) for name in outcomes
    )


def _predictor(feature: Feature) -> DictionaryColumn:
    values = {
        "numeric": "A number",
        "binary": _YES_OR_NO,
        "categorical": f"One of: {', '.join(feature.levels)}",
    }
    limits = {
        "Developed on {:g} to {:g}": feature.range,
        "Values outside {:g} to {:g} count as missing": feature.possible,
    }
    stated = (words.format(*each) for words, each in limits.items() if each)
    notes = ". ".join(filter(None, [feature.definition, *stated]))
    return DictionaryColumn(feature.name, "Predictor", values[feature.kind], feature.unit or "", notes)


def _groups(grouping: Grouping) -> str:
    return f"One of: {', '.join(grouping.levels)}, or any other value" if grouping.levels else "A number"
