"""Values that are made each time they are read: a large cohort's fingerprints are half its own size."""

from collections import UserDict
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Deferred(UserDict[str, Value]):
    """A dictionary in which a value may be stood for by a function, which must always give the same one."""

    data: dict[str, Any]

    def defer(self, key: str, make: Callable[[], Value]) -> None:
        self.data[key] = make

    def __getitem__(self, key: str) -> Value:
        value = self.data[key]
        return value() if callable(value) else value
