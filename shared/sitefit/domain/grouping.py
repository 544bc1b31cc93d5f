"""Dividing things into groups."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")


def grouped_by(items: Iterable[Item], key: Callable[[Item], Key]) -> defaultdict[Key, list[Item]]:
    """Groups come in the order of their first items. A key that no item has gives an empty group."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def collected(pairs: Iterable[tuple[Key, Item]]) -> dict[Key, list[Item]]:
    """The distinct items of each key. Keys and items keep the order in which they first came."""
    groups = grouped_by(dict.fromkeys(pairs), lambda pair: pair[0])
    return {key: [item for _, item in found] for key, found in groups.items()}
