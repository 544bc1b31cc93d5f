"""Arithmetic that is written down instead of done, so that one account of a model serves each format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

from sitefit.models.export.columns import Column
from sitefit.models.model import Model

# ONNX's names.
Operator = Literal[
    "Add", "Sub", "Mul", "Div", "Pow", "Exp", "Log", "Floor", "Where", "IsNaN", "Or", "Equal",
    "Less", "LessOrEqual", "Greater", "GreaterOrEqual",
]  # fmt: skip


@dataclass(frozen=True)
class Value:
    """One number or truth for each patient: a SQL expression, or a tensor's name.

    `stage` counts the steps of SQL that must come before it.
    """

    writer: "Writer"
    text: str
    stage: int = 0

    def __add__(self, other: "Operand") -> "Value":
        return self if other == 0 else self.writer.op("Add", self, other)

    def __sub__(self, other: "Operand") -> "Value":
        return self if other == 0 else self.writer.op("Sub", self, other)

    def __rsub__(self, other: float) -> "Value":
        return self.writer.op("Sub", other, self)

    def __mul__(self, other: "Operand") -> "Value":
        return self if other == 1 else self.writer.op("Mul", self, other)

    def __truediv__(self, other: "Operand") -> "Value":
        return self if other == 1 else self.writer.op("Div", self, other)

    def __pow__(self, other: "Operand") -> "Value":
        return self if other == 1 else self.writer.op("Pow", self, other)

    def __lt__(self, other: "Operand") -> "Value":
        return self.writer.op("Less", self, other)

    def __le__(self, other: "Operand") -> "Value":
        return self.writer.op("LessOrEqual", self, other)

    def __gt__(self, other: "Operand") -> "Value":
        return self.writer.op("Greater", self, other)

    def __ge__(self, other: "Operand") -> "Value":
        return self.writer.op("GreaterOrEqual", self, other)

    def __or__(self, other: "Value") -> "Value":
        return self.writer.op("Or", self, other)

    def equals(self, other: float) -> "Value":
        return self.writer.op("Equal", self, other)

    def then(self, yes: "Operand", no: "Operand") -> "Value":
        return self.writer.op("Where", self, yes, no)

    def apply(self, operator: Operator) -> "Value":
        return self.writer.op(operator, self)

    def kept(self) -> "Value":
        """Worked out once, for a value that is used more than once."""
        return self.writer.keep(self)

    def clipped(self, low: float | None, high: float | None) -> "Value":
        if low is None and high is None:
            return self
        clipped = x = self.kept()
        clipped = clipped if high is None else (x > high).then(high, clipped)
        return clipped if low is None else (x < low).then(low, clipped)

    def rounded(self, decimals: int) -> "Value":
        return (self * 10.0**decimals + 0.5).apply("Floor") / 10.0**decimals


Operand = Value | float
_IN_A_GROUP = 32


def combined(join: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    """The sum or the like of any number of values. It goes by groups, since a database limits nesting."""
    groups = [reduce(join, values[at : at + _IN_A_GROUP]) for at in range(0, len(values), _IN_A_GROUP)]
    return combined(join, groups) if len(groups) > 1 else groups[0]


class Writer(ABC):
    """One format. NaN, as an operand, is a missing value."""

    @abstractmethod
    def op(self, operator: Operator, *operands: Operand) -> Value: ...

    @abstractmethod
    def constant(self, number: float) -> Value: ...

    @abstractmethod
    def read(self, column: Column) -> tuple[Value, Value]:
        """A cell's number or level, and whether it is unreadable."""

    @abstractmethod
    def body(self, model: Model, design: Sequence[Value]) -> Value:
        """What the weights make of the standardised terms."""

    def keep(self, value: Value) -> Value:
        return value
