"""Errors that a person can act on."""

from collections.abc import Mapping

from sitefit.domain.codes import Code


class SitefitError(Exception):
    """An error that says what happened, where, and what to do.

    The message may quote local data, so it stays on the machine that raised it. A site reports only `code`
    and `feature`, and the gate checks that the feature is one that the plan names.
    """

    exit_status = 1

    def __init__(self, message: str, *, code: Code = Code.INTERNAL_ERROR, feature: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.feature = feature


class BadInput(SitefitError, ValueError):
    """The fault is in a file, an argument or a request that the user gave."""

    exit_status = 2


class BadFields(BadInput):
    """What is wrong with each named value, so that a form can show it beside that box."""

    def __init__(self, by_field: Mapping[str, str]) -> None:
        super().__init__("\n".join(by_field.values()))
        self.by_field = by_field
