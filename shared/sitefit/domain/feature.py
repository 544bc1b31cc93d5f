"""A model's input, as models and plans declare it."""

from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sitefit.domain.schema import Label
from sitefit.domain.window import EventRule

MAX_FEATURES = 500
MAX_LEVELS = 200


class Feature(EventRule):
    """One input. In arrays it is one float column: a number, 0 or 1, or the index of a level; NaN is missing.

    `range` is what the model was developed on: values beyond it are kept and counted. Values beyond
    `possible` become missing. `codes`, `take` and `window` say how a site would draw it from events.
    `label` is its name in reports.
    """

    name: Label
    kind: Literal["numeric", "binary", "categorical"] = "numeric"
    unit: Label | None = None
    range: tuple[float, float] | None = None
    possible: tuple[float, float] | None = None
    levels: Annotated[tuple[Label, ...], Field(max_length=MAX_LEVELS)] = ()
    label: Label | None = None

    @property
    def categories(self) -> tuple[str, ...]:
        """What each coded value is called, from 0 upwards. A number has none."""
        return ("no", "yes") if self.kind == "binary" else self.levels

    @property
    def columns(self) -> int:
        """In a plain design, where each level but the first has one."""
        return max(len(self.levels) - 1, 1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind == "categorical" and len(self.levels) < 2:
            raise ValueError(f'"{self.name}" is categorical: give it two or more levels.')
        if self.kind != "categorical" and self.levels:
            raise ValueError(f'"{self.name}" has levels: set kind = "categorical".')
        if len({level.casefold() for level in self.levels}) < len(self.levels):
            raise ValueError(f'"{self.name}" repeats a level, ignoring case: give each once.')
        for limits in (self.range, self.possible):
            if limits and limits[0] > limits[1]:
                raise ValueError(f'"{self.name}" has limits in the wrong order: write [lowest, highest].')
        return self


@lru_cache(maxsize=4096)
def match_key(name: str) -> str:
    """Two names match when their keys do: case, spaces and underscores are ignored."""
    return "".join(name.split()).replace("_", "").casefold()
