"""How one plan differs from another, setting by setting."""

from collections.abc import Iterator, Mapping
from typing import Any

from sitefit.protocol.plan import PinnedPlan


def differences(before: PinnedPlan, after: PinnedPlan) -> Iterator[str]:
    """A line for every setting that differs. It walks the whole plan, so no change can go unlisted."""
    old, new = (dict(_settings(pinned)) for pinned in (before, after))
    for name in new | old:
        if name not in old:
            yield f"Added {name}: {new[name]}"
        elif name not in new:
            yield f"Removed {name}: {old[name]}"
        elif old[name] != new[name]:
            yield f"Changed {name}: from {old[name]} to {new[name]}"


def _settings(pinned: PinnedPlan) -> Iterator[tuple[str, str]]:
    yield from _flatten("", pinned.plan.model_dump(mode="json"))
    yield from _flatten("pinned", pinned.model_dump(mode="json", exclude={"plan", "models"}))
    yield "pinned models", _spelt([model.reference for model in pinned.models])
    for model in pinned.models:
        yield from _flatten(model.reference, model.model_dump(mode="json", exclude={"name", "version"}))


def _flatten(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flatten(f"{name}.{key}" if name else key, inner)
    elif value not in (None, "", []):
        yield name, _spelt(value)


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spelt, value))
    return {True: "yes", False: "no"}[value] if isinstance(value, bool) else str(value)
