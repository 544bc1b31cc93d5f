"""The kinds of number that a release can hold. Each type refuses a value that is not already rounded."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sitefit.domain.schema import Closed
from sitefit.protocol.rounding import HIDDEN, STEP, to_decimals, to_figures

WEIGHT_FIGURES = 6
# The curvature is in raw units, so it is ill-conditioned and needs more figures than a weight.
CURVATURE_FIGURES = 9


def _rounded(to: Callable[[float, int], float], digits: int) -> AfterValidator:
    kind = "decimals" if to is to_decimals else "significant figures"

    def check(value: float) -> float:
        if value != to(value, digits):
            raise ValueError(f"must be rounded to {digits} {kind}")
        return value + 0.0

    return AfterValidator(check)


# The limits keep a large number from carrying many digits, and any sum or square of them finite.
LARGEST_SCORE = 1000
LARGEST_VALUE = 1e15
SMALLEST_ERROR = 1e-9

Rounded = Annotated[int, Field(strict=True, ge=2 * STEP, le=10**8, multiple_of=STEP)]
Count = Rounded | Literal["≤7"]
TwoDecimals = Annotated[float, Field(ge=-LARGEST_SCORE, le=LARGEST_SCORE), _rounded(to_decimals, 2)]
TwoFigures = Annotated[float, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE), _rounded(to_figures, 2)]
ThreeFigures = Annotated[float, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE), _rounded(to_figures, 3)]
Proportion = Annotated[float, Field(ge=0, le=1), _rounded(to_decimals, 3)]
Risk = Annotated[float, Field(ge=0, le=1), _rounded(to_figures, 2)]
StandardError = Annotated[float, Field(ge=SMALLEST_ERROR, le=LARGEST_SCORE), _rounded(to_figures, 2)]
DesignEffect = Annotated[float, Field(ge=1, le=1e9), _rounded(to_figures, 2)]
Weight = Annotated[float, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE), _rounded(to_figures, WEIGHT_FIGURES)]
Curvature = Annotated[float, Field(ge=-1e30, le=1e30), _rounded(to_figures, CURVATURE_FIGURES)]

_ERROR = "Its standard error, to 2 significant figures."


class FineScore(Closed):
    value: Proportion = Field(description="The score, to 3 decimals at most.")
    se: StandardError | None = Field(None, description=_ERROR)


class Score(Closed):
    value: TwoDecimals = Field(description="The score, to 2 decimals.")
    se: StandardError | None = Field(None, description=_ERROR)


class ReleasedDifference(Closed):
    value: Annotated[float, Field(ge=-1, le=1), _rounded(to_decimals, 3)] = Field(
        description="The difference, to as many decimals as AUROC."
    )
    se: StandardError | None = Field(None, description=_ERROR)


class Gain(Closed):
    value: Annotated[TwoFigures, Field(ge=-LARGEST_SCORE, le=LARGEST_SCORE)] = Field(
        description="The difference, to 2 significant figures."
    )
    se: StandardError | None = Field(None, description=_ERROR)


class Amount(Closed):
    value: Annotated[TwoFigures, Field(ge=0)] = Field(description="The figure, to 2 significant figures.")
    se: Annotated[TwoFigures, Field(gt=0)] | None = Field(None, description=_ERROR)


class Totals(Closed):
    """Every count is rounded to the nearest 5, and one of 0 to 7 patients is sent as "≤7"."""

    events: Count = Field(description='How many had the outcome: to the nearest 5, or "≤7".')
    non_events: Count = Field(description='How many did not: to the nearest 5, or "≤7".')


class OutcomeCell(Closed):
    """One of an outcome class's two cells. With both, the total would undo the hiding of either."""

    errors: Count | None = Field(
        None, description='How many of them the model got wrong: to the nearest 5, or "≤7".'
    )
    correct: Literal["≤7"] | None = Field(
        None, description="Sent in place of the errors when the model got 7 patients or fewer right."
    )
    too_heavy: bool = Field(
        False, description="Sent in place of either when a few patients carry too much of a cell's weight."
    )
    design_effect: DesignEffect | None = Field(
        None,
        description="How far repeat visits or weights widen the rate's variance, to 2 significant figures.",
    )

    @property
    def is_hidden(self) -> bool:
        return self.too_heavy or HIDDEN in (self.errors, self.correct)

    @model_validator(mode="after")
    def _one_cell(self) -> Self:
        if (self.errors is not None) + (self.correct is not None) + self.too_heavy != 1:
            raise ValueError("must hold either errors or correct")
        if self.design_effect and not isinstance(self.errors, int):
            raise ValueError("a hidden cell has no design effect")
        return self


class Cells(Closed):
    events: OutcomeCell | None = Field(None, description="Among those who had the outcome.")
    non_events: OutcomeCell | None = Field(None, description="Among those who did not.")

    @property
    def is_withheld(self) -> bool:
        return self.events is None and self.non_events is None
