"""What every importer produces on the way to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sitefit.errors import BadInput
from sitefit.models.arrays import Weights

# The numbers above the first, up to and including the second.
Span = tuple[float, float]


@dataclass(frozen=True)
class Input:
    """One column that an estimator sees: (x − centre) / scale, where x is a feature or marks some levels."""

    feature: str
    levels: tuple[str, ...] = ()
    centre: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Translation:
    """An estimator's weights, the columns that they read, and the manifest's fields that describe them.

    `as_missing` gives, by column, the numbers that trees read as missing.
    """

    weights: Weights
    inputs: list[Input]
    fields: dict[str, Any] = field(default_factory=dict)
    as_missing: Mapping[int, Sequence[Span]] = field(default_factory=dict)

    @property
    def precision(self) -> type[np.floating]:
        """The type in which trees compare a value with a split point."""
        return np.float32 if self.fields.get("float32_splits") else np.float64


def is_a(thing: object, *names: str) -> bool:
    """Whether `thing` is of a class with one of these names. The proof catches a subclass that differs."""
    return any(kind.__name__ in names for kind in type(thing).__mro__)


def level_name(category: Any) -> str:
    """A category as a site's file would spell it: 2, not 2.0."""
    return str(category).removesuffix(".0") if isinstance(category, float | np.floating) else str(category)


class Untranslatable(Exception):
    """A part has no form as terms, layers or trees. No user is told, since a graph may still carry it."""


def unsupported(what: str, fix: str) -> BadInput:
    """The refusal of a part that no form can hold."""
    return BadInput(f"Cannot import {what}. {fix}")
