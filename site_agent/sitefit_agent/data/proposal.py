"""Proposes a mapping, as edits to dataset.toml that keep what the site has already written.

What the data make plain becomes a setting. What only the site can know becomes a comment to complete.
"""

import difflib
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomlkit
from tomlkit.items import Table

from sitefit.domain.feature import Feature, match_key
from sitefit.domain.statement import Statement
from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit_agent.data.code.coding import ColumnCoder
from sitefit_agent.data.code.synonyms import synonyms_of
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.read.advice import spelt, suggested
from sitefit_agent.data.read.headings import name_key
from sitefit_agent.data.snapshot import Snapshot

if TYPE_CHECKING:
    from sitefit_agent.data.events.search import Match


@dataclass
class _Draft:
    """The settings to add to one section, each with its reason, and the questions left for the site."""

    settings: dict[str, tuple[Any, str]] = field(default_factory=dict)
    questions: list[str] = field(default_factory=list)


def propose(
    snapshot: Snapshot,
    written: str,
    features: Sequence[Feature],
    outcomes: Mapping[str, Statement | None],
    *,
    outcome_column: str | None = None,
) -> str:
    """`written` is dataset.toml as it stands. An outcome's statement is added for the site to confirm."""
    if snapshot.events and not written:
        written = snapshot.written.beside(Path.cwd()).to_toml()
    document = tomlkit.parse(written)
    features = list({match_key(feature.name): feature for feature in features}.values())
    awaited = _write_events(document, snapshot, features) if snapshot.events else set()
    snapshot = under(snapshot, tomlkit.dumps(document)) if snapshot.events else snapshot
    names = snapshot.table.names
    if not (snapshot.dataset.patient_id or snapshot.dataset.one_row_per_patient):
        for column in synonyms_of("patient_id", None, names)[:1]:
            document["patient_id"] = tomlkit.item(column).comment("by its name; groups repeat visits")
    for name, statement in outcomes.items():
        draft = _outcome_draft(snapshot, name, outcome_column)
        if statement and statement != Statement() and statement != snapshot.dataset.outcome(name).statement:
            words = statement.model_dump(exclude_defaults=True)
            draft.settings["statement"] = (words, "keep these words only if they are true of your data")
        _write(document, "outcomes", name, draft)
    taken = {match_key(snapshot.dataset.column(f.name).column or f.name) for f in features}
    free = [name for name in names if match_key(name) not in taken]
    for feature in features:
        if feature.name not in awaited:
            _write(document, "columns", feature.name, _feature_draft(snapshot, feature, free))
    return tomlkit.dumps(document)


def under(snapshot: Snapshot, proposal: str) -> Snapshot:
    """The same cells under a proposed mapping."""
    proposed = validated(Dataset, tomllib.loads(proposal), source="The proposal")
    # A copy keeps the name of the file that messages point to.
    if not (events := snapshot.events):
        return replace(snapshot, dataset=snapshot.dataset.model_copy(update=dict(proposed)))
    dataset = events.written.model_copy(update={"columns": proposed.columns, "outcomes": proposed.outcomes})
    return snapshot if dataset == events.written else Snapshot.built(dataset, events.cohort, events.sources)


def _write_events(
    document: tomlkit.TOMLDocument, snapshot: Snapshot, features: Sequence[Feature]
) -> set[str]:
    """Draw from events what the cohort's table lacks. Returns the features whose rule is left open."""
    from sitefit_agent.data.events.search import search

    def is_wanted(feature: Feature) -> bool:
        mapping, names = snapshot.written.column(feature.name), snapshot.table.names
        is_flat = snapshot.table.matching(feature.name) or synonyms_of(feature.name, feature.unit, names)
        return not (mapping.column or mapping.from_ or mapping.impute or is_flat)

    assert snapshot.events
    matches = search(snapshot.events.sources, wanted := list(filter(is_wanted, features)))
    drafts = {each.name: _event_draft(each, matches[each.name]) for each in wanted if each.name in matches}
    for name, draft in drafts.items():
        _write(document, "columns", name, draft)
    return {name for name, draft in drafts.items() if draft.questions}


def _event_draft(feature: Feature, match: "Match") -> _Draft:
    evidence = f"{match.events:,} matching events" + (", by name: check them" if match.by_name else "")
    if not (feature.take and feature.window):
        question = f"{evidence}. The model does not say which to use, so check take and window:"
        return _Draft(questions=[question, *_event_lines(feature, match.section, match.codes)])
    return _Draft(
        {
            "from": (match.section, "not in the cohort's own table"),
            "codes": (match.codes, evidence),
            "take": (feature.take, "as the model defines it"),
            "window": (list(feature.window), "from date; the end is excluded"),
        }
    )


def _event_lines(feature: Feature, section: str, codes: list[str]) -> list[str]:
    rule = {"take": feature.take or "last", "window": feature.window or ("-24h", "0h")}
    return [spelt({key: value}) for key, value in ({"from": section, "codes": codes} | rule).items()]


def _column_draft(snapshot: Snapshot, name: str, unit: str | None, headings: Sequence[str]) -> _Draft:
    same = [column.name for column in snapshot.table.matching(name)]
    found = same or synonyms_of(name, unit, headings)
    if len(found) == 1:
        return _Draft({"column": (found[0], "same name" if same else "a known synonym")})
    keys = {name_key(heading): heading for heading in headings}
    near = found or [keys[key] for key in difflib.get_close_matches(name_key(name), keys, cutoff=0.7)]
    choices = [spelt({"column": heading}) for heading in near] or ['column = "..."']
    return _Draft(questions=["Choose one:" if found else "No column is known to match. Name it:", *choices])


def _outcome_draft(snapshot: Snapshot, name: str, given: str | None) -> _Draft:
    if snapshot.drawn(name) and not given:
        return _Draft()
    column = given or snapshot.dataset.outcome(name).column
    draft = _Draft() if column else _column_draft(snapshot, name, None, snapshot.table.names)
    if given:
        draft.settings["column"] = (given, "as you gave it")
    if draft.questions:
        for section, source in list(snapshot.dataset.events.items())[:1]:
            codes = ["death" if source.is_standard and synonyms_of(name, None, ["death"]) else "..."]
            rule = {"from": section, "codes": codes, "take": "any", "window": ["0d", "28d"]}
            draft.questions += ["Or draw it from events, in the study's window:"]
            draft.questions += [spelt({key: value}) for key, value in rule.items()]
        return draft
    column = column or str(draft.settings["column"][0])
    try:
        snapshot.with_outcome_column(name, column).outcomes(name)
    except BadInput as fault:
        draft.questions = _choices("Say which values are events.", fault)
    return draft


def _feature_draft(snapshot: Snapshot, feature: Feature, free: Sequence[str]) -> _Draft:
    mapping = snapshot.dataset.column(feature.name)
    is_drawn = snapshot.written.column(feature.name).from_
    settled = mapping.column or mapping.impute or is_drawn or mapping.constant is not None
    draft = _Draft() if settled else _column_draft(snapshot, feature.name, feature.unit, free)
    if draft.questions:
        for births in synonyms_of("date_of_birth", None, free)[:1] if name_key(feature.name) == "age" else ():
            settings = ({"column": births}, {"age_at": snapshot.dataset.date or "..."})
            draft.questions += [
                "Or, from the date of birth and the date of the prediction:",
                *map(spelt, settings),
            ]
        for section in list(snapshot.dataset.events)[:1]:
            lines = _event_lines(feature, section, ["..."])
            draft.questions += ["Or draw it from events, under your own codes:", *lines]
        draft.questions += ["Or, if it is not recorded here:", "impute = true"]
        return draft
    if not settled:
        columns = {feature.name: mapping.model_copy(update={"column": draft.settings["column"][0]})}
        snapshot = replace(snapshot, dataset=snapshot.dataset.model_copy(update={"columns": columns}))
    if (drawn := snapshot.drawn(feature.name)) and not drawn.takes_values:
        return draft
    # What cannot be read at all is reported by the examination that follows a proposal.
    with suppress(BadInput):
        reading = snapshot.coder(feature)
        (_add_numeric if feature.kind == "numeric" else _add_levels)(draft, reading)
    return draft


def _add_numeric(draft: _Draft, reading: ColumnCoder) -> None:
    mapping = reading.mapping
    sample, text = reading.sample, reading.parsed.text
    if codes := [code for code in reading.stand_ins if sample.holds(code)]:
        rows = sample.size - sample.without(codes).size
        reason = f"{rows:,} rows; looks like a stand-in"
        draft.settings["missing"] = ([*mapping.missing, *map(int, codes)], reason)
    if text.any() and not mapping.unreadable:
        draft.questions += [
            f"Some cells are text, such as {reading.examples(text)}. To discard them:",
            spelt({"unreadable": "missing"}),
        ]
    sample, check = sample.without(codes), reading.unit_check
    if mapping.unit or mapping.scale or not sample.size:
        return
    try:
        check.conversion(sample)
    except BadInput as fault:
        typical = f"typical value {sample.median:g}; the model expects {check.model_unit or 'no unit'}"
        # What the file itself states is never overruled on the evidence of its values alone.
        if len(fits := check.fitting(sample)) == 1 and not check.declared and fits != [check.unit]:
            draft.settings["unit"] = (fits[0], typical)
        else:
            draft.questions += _choices(f"State the unit: {typical}.", fault)


def _add_levels(draft: _Draft, reading: ColumnCoder) -> None:
    codebook = reading.codebook()
    if codebook.unknown.any():
        unknown = reading.examples(codebook.unknown)
        draft.questions += _choices(
            f"The model knows {codebook.choices}, but not {unknown}.", codebook.options()
        )


def _choices(question: str, advice: object) -> list[str]:
    """A question, and under it each suggestion that a message makes, ready to be uncommented."""
    return [question, *(f"{settings}  # {condition}" for condition, settings in suggested(str(advice)))]


def _write(document: tomlkit.TOMLDocument, kind: str, name: str, draft: _Draft) -> None:
    if not draft.settings and not draft.questions:
        return
    sections = document.setdefault(kind, tomlkit.table(is_super_table=True))
    own = next((key for key in sections if match_key(key) == match_key(name)), name)
    entry = sections.setdefault(own, tomlkit.table())
    if not isinstance(entry, Table):
        entry.update({key: value for key, (value, _) in draft.settings.items()})
        return
    if draft.questions and draft.questions[0] not in entry.as_string():
        for question in draft.questions:
            entry.add(tomlkit.comment(question))
    for key, (value, reason) in draft.settings.items():
        entry[key] = tomlkit.item(value).comment(reason)
