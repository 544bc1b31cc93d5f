"""What a site's saved model records of its making. It describes that site's patients, and so stays there."""

from datetime import date
from typing import Annotated, Self

from pydantic import Field, model_validator

from sitefit.domain.estimate import Estimate
from sitefit.domain.feature import MAX_LEVELS
from sitefit.domain.schema import Closed, Digest, Label, Name

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]


class Distribution(Closed):
    """One input or score. `shares` are of those who have a value: below each of the `cuts`, or at each level.

    `size` is the number of independent patients that they are worth, given repeat visits and weights.
    """

    size: Annotated[float, Field(ge=0)]
    missing: Share = 0.0
    median: float | None = None
    cuts: tuple[float, ...] = ()
    shares: Annotated[tuple[Share, ...], Field(max_length=MAX_LEVELS)] = ()

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if self.cuts and len(self.cuts) != len(self.shares):
            raise ValueError("a distribution needs a share for each cut.")
        return self


class Mix(Closed):
    """What a model met and gave in some patients. None of it needs their outcomes."""

    size: Annotated[float, Field(ge=0)]
    inputs: dict[Label, Distribution]
    scores: Distribution
    flagged: Share


class Measured(Closed):
    """An estimate, as a model's file holds it."""

    value: float
    low: float | None = None
    high: float | None = None
    se: float | None = None
    by_construction: bool = False


class Validation(Closed):
    """`metrics` are the method's on unseen patients, and `mix` is the saved model's on the whole cohort."""

    version: Name
    parent: Name
    parent_digest: Digest
    made_on: date
    rows: Count
    events: Count
    protocol: Name
    metrics: dict[Name, Measured]
    mix: Mix
    simulated: bool = False

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {key: Estimate(**dict(each)) for key, each in self.metrics.items()}
