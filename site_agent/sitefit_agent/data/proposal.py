"""Proposes a mapping, as edits to dataset.toml that keep what the site has already written.

What the data make plain becomes a setting. What only the site can know becomes a comment to complete.
"""

import difflib
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tomlkit
from tomlkit.items import Table

from sitefit.errors import BadInput
from sitefit.files import validated
from sitefit.protocol.feature import Feature, match_key
from sitefit.protocol.statement import Statement
from sitefit_agent.data.analytes import find_analyte, name_key, same_substance
from sitefit_agent.data.coding import Reading, examples
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.data.plausibility import Sample, UnitCheck, fitting_units, stand_ins
from sitefit_agent.data.snapshot import Snapshot

_SYNONYMS = (
    {"sex", "gender", "sexatbirth"},
    {"ethnicity", "ethnicgroup", "race"},
    {"death", "dead", "died", "mortality", "deceased"},
    {"patientid", "patient", "personid", "subjectid", "uniquepid", "mrn", "nhsnumber", "hospitalnumber"},
)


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
    document = tomlkit.parse(written)
    names = snapshot.table.names
    if not (snapshot.dataset.patient_id or snapshot.dataset.one_row_per_patient):
        for column in _candidates("patient_id", None, names)[:1]:
            document["patient_id"] = tomlkit.item(column).comment("by its name; groups repeat visits")
    for name, statement in outcomes.items():
        draft = _outcome_draft(snapshot, name, outcome_column)
        if statement and statement != Statement() and statement != snapshot.dataset.outcome(name).statement:
            words = statement.model_dump(exclude_defaults=True)
            draft.settings["statement"] = (words, "keep these words only if they are true of your data")
        _write(document, "outcomes", name, draft)
    taken = {match_key(snapshot.dataset.column(f.name).column or f.name) for f in features}
    free = [name for name in names if match_key(name) not in taken]
    for feature in {match_key(feature.name): feature for feature in features}.values():
        _write(document, "columns", feature.name, _feature_draft(snapshot, feature, free))
    return tomlkit.dumps(document)


def under(snapshot: Snapshot, proposal: str) -> Snapshot:
    """The same cells under a proposed mapping."""
    return replace(snapshot, dataset=validated(Dataset, tomllib.loads(proposal), source="The proposal"))


def _candidates(name: str, unit: str | None, headings: Sequence[str]) -> list[str]:
    analyte = find_analyte(name, unit, loosely=True)
    synonyms = next((group for group in _SYNONYMS if name_key(name) in group), {name_key(name)})
    found = [
        heading
        for heading in headings
        if name_key(heading) in synonyms or (analyte and analyte.answers_to(heading, loosely=True))
    ]
    return found or [heading for heading in headings if same_substance(analyte, find_analyte(heading))]


def _column_draft(snapshot: Snapshot, name: str, unit: str | None, headings: Sequence[str]) -> _Draft:
    same = [column.name for column in snapshot.table.matching(name)]
    found = same or _candidates(name, unit, headings)
    if len(found) == 1:
        return _Draft({"column": (found[0], "same name" if same else "a known synonym")})
    keys = {name_key(heading): heading for heading in headings}
    near = found or [keys[key] for key in difflib.get_close_matches(name_key(name), keys, cutoff=0.7)]
    choices = [f"column = {tomlkit.item(heading).as_string()}" for heading in near] or ['column = "..."']
    return _Draft(questions=["Choose one:" if found else "No column is known to match. Name it:", *choices])


def _outcome_draft(snapshot: Snapshot, name: str, given: str | None) -> _Draft:
    column = given or snapshot.dataset.outcome(name).column
    draft = _Draft() if column else _column_draft(snapshot, name, None, snapshot.table.names)
    if given:
        draft.settings["column"] = (given, "as you gave it")
    if draft.questions:
        return draft
    column = column or str(draft.settings["column"][0])
    try:
        snapshot.with_outcome_column(name, column).outcomes(name)
    except BadInput:
        for held in snapshot.table.matching(column)[:1]:
            seen = examples(held, ~held.blank, held.counts)
            draft.questions = [f"It holds {seen}. Say which are events:", 'values = { "..." = 1, "..." = 0 }']
    return draft


def _feature_draft(snapshot: Snapshot, feature: Feature, free: Sequence[str]) -> _Draft:
    mapping = snapshot.dataset.column(feature.name)
    settled = mapping.column or mapping.impute
    draft = _Draft() if settled else _column_draft(snapshot, feature.name, feature.unit, free)
    if draft.questions:
        draft.questions += ["Or, if it is not recorded here:", "impute = true"]
        return draft
    if not settled:
        columns = {feature.name: mapping.model_copy(update={"column": draft.settings["column"][0]})}
        snapshot = replace(snapshot, dataset=snapshot.dataset.model_copy(update={"columns": columns}))
    # What cannot be read at all is reported by the examination that follows a proposal.
    with suppress(BadInput):
        reading = snapshot.reading(feature)
        (_add_numeric if feature.kind == "numeric" else _add_levels)(draft, reading)
    return draft


def _add_numeric(draft: _Draft, reading: Reading) -> None:
    feature, mapping = reading.feature, reading.mapping
    values, text, _ = reading.numbers()
    sample = Sample.of(values, reading.counts)
    codes = stand_ins(sample, feature, mapping)
    if codes:
        rows = sample.size - sample.without(codes).size
        draft.settings["missing"] = (
            [*mapping.missing, *map(int, codes)],
            f"{rows:,} rows; looks like a stand-in",
        )
    if text.any() and not mapping.unreadable:
        seen = examples(reading.column, text, reading.counts)
        draft.questions += [
            f"Some cells are text, such as {seen}. To discard them:",
            'unreadable = "missing"',
        ]
    sample, check = sample.without(codes), UnitCheck(feature, mapping, reading.column.name, reading.where)
    if mapping.unit or mapping.scale or not sample.size or not check.local_analyte:
        return
    typical = f"typical value {sample.quantile(0.5):g}; the model expects {check.model_unit}"
    try:
        check.conversion(sample)
    except BadInput:
        fits = fitting_units(check.local_analyte, sample)
        if len(fits) == 1:
            draft.settings["unit"] = (fits[0], typical)
        else:
            draft.questions += [f"State the unit: {typical}.", *(f'unit = "{unit}"' for unit in fits)]


def _add_levels(draft: _Draft, reading: Reading) -> None:
    if np.any(unknown := reading.levels()[1]):
        levels = ", ".join(reading.feature.levels or ("1", "0"))
        draft.questions += [
            f"The model knows {levels}, but not {examples(reading.column, unknown, reading.counts)}:",
            f'values = {{ {examples(reading.column, unknown, reading.counts, 1)} = "..." }}',
        ]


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
