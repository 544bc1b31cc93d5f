"""Changes to a dataset's mapping: made in the file's text, put in words, and saved with an audit entry."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sitefit.domain.feature import match_key
from sitefit.domain.schema import digest_of
from sitefit.errors import BadInput
from sitefit.files import MAX_TOML_BYTES, parse_toml, read_text, write_atomically
from sitefit_agent.data.dataset import Dataset
from sitefit_agent.store import audit
from sitefit_agent.store.site import Site

KINDS = ("columns", "outcomes")
# Settings by their section, as in "columns.age". Among edits, None removes a setting.
Sections = dict[str, dict[str, Any]]

_NAMES = {
    "values": "codes",
    "missing": "values that mean missing",
    "scale": "factor",
    "real": "values that are real",
    "unreadable": "text that is no number",
    "impossible": "impossible values",
    "impute": "imputed for everyone",
    "time": "column of times",
    "codes": "codes of its events",
}


def text_of(path: Path) -> str:
    return read_text(path, limit=MAX_TOML_BYTES)


def sections_of(text: str) -> Sections:
    dumped = _parsed(text)
    return {f"{kind}.{name}": settings for kind in KINDS for name, settings in dumped.get(kind, {}).items()}


def section_for(sections: Sections, kind: str, name: str) -> str:
    """A section's key, spelt as it already is."""
    wanted = f"{kind}.{name}"
    return next((key for key in sections if match_key(key) == match_key(wanted)), wanted)


def edits_between(before: Sections, after: Sections) -> Sections:
    found = {}
    for key in {**before, **after}:
        old, new = before.get(key, {}), after.get(key, {})
        found[key] = {name: new.get(name) for name in {**old, **new} if old.get(name) != new.get(name)}
    return {key: settings for key, settings in found.items() if settings}


def edited(text: str, edits: Sections) -> str:
    """Every other line stays as it is, and so does a comment beside a setting that changes or goes."""
    import tomlkit
    from tomlkit.items import InlineTable, Item, Table

    document, written = tomlkit.parse(text), sections_of(text)
    for key, settings in edits.items():
        kind, _, name = key.partition(".")
        own = section_for(written, kind, name)
        for setting, value in settings.items():
            if value == written.get(own, {}).get(setting):
                continue
            parent = document.setdefault(kind, tomlkit.table(is_super_table=True))
            # A heading among dotted keys would take in the settings that follow it.
            is_dotted = any(each and each.key == kind and each.is_dotted() for each, _ in document.body)
            is_inline = is_dotted or isinstance(parent, InlineTable)
            new_entry = tomlkit.inline_table() if is_inline else tomlkit.table()
            entry = parent.setdefault(own.partition(".")[2], new_entry)
            if value is None:
                item = entry.item(setting) if isinstance(entry, Table) else None
                remark = item.trivia.comment if isinstance(item, Item) else ""
                del entry[setting]
                if remark:
                    entry.add(tomlkit.comment(f"{setting}, since removed: {remark.lstrip('# ')}"))
            elif isinstance(value, dict) and not isinstance(entry.get(setting), Table):
                (table := tomlkit.inline_table()).update(value)
                entry[setting] = table
            elif isinstance(value, dict):
                for gone in entry[setting].keys() - value.keys():
                    del entry[setting][gone]
                entry[setting].update(value)
            else:
                entry[setting] = value
    return tomlkit.dumps(document)


def differences(before: Sections, after: Sections) -> list[str]:
    """One sentence for each input or outcome."""

    def changes(old: Mapping[str, Any], edits: Mapping[str, Any]) -> Iterator[str]:
        for setting, value in edits.items():
            name = _NAMES.get(setting, setting.replace("_", " "))
            was = f" (was {_spelt(old[setting])})" if setting in old else ""
            yield f"{name}: {'not set' if value is None else _spelt(value)}{was}"

    return [
        f"For {key.partition('.')[2]}, {'; '.join(changes(before.get(key, {}), edits))}."
        for key, edits in edits_between(before, after).items()
    ]


def save(site: Site, dataset: str | None, before: str, after: str, *, actor: str, reason: str = "") -> None:
    """Replace the text `before`, unless someone else has since."""
    path, old, new = site.home.dataset_path(dataset), _parsed(before), _parsed(after)
    # Their values are not given, since a database's URL holds its password.
    others = [
        f"Changed {key}." for key in {**old, **new} if key not in KINDS and old.get(key) != new.get(key)
    ]
    changes = [*differences(sections_of(before), sections_of(after)), *others]
    with site.state.transaction():
        if text_of(path) != before:
            raise BadInput(f"Nothing was written, since {path} has changed in the meantime. Try again.")
        audit.record(
            site.state,
            "mapping_confirmed",
            actor=actor,
            dataset=dataset or "",
            digest=digest_of(after.encode()),
            changes=" ".join(changes) or "Only comments were added.",
            reason=reason,
        )
        write_atomically(path, after.encode())


def _parsed(text: str) -> dict[str, Any]:
    return parse_toml(text, Dataset, source="The mapping").model_dump(mode="json", exclude_defaults=True)


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{_spelt(cell)} is {_spelt(meaning)}" for cell, meaning in value.items())
    if isinstance(value, list):
        return ", ".join(map(_spelt, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return f"“{value}”" if value else "a blank"
    return json.dumps(value).removesuffix(".0")
