"""Before a route runs, its caller is identified and authorised, and only then is its body read."""

import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from sitefit.errors import BadInput
from sitefit.web import limited
from sitefit_coordinator.identity.access import (
    ANONYMOUS,
    STUDY_RULES,
    Caller,
    Rule,
    authorise,
    identify_bearer,
)
from sitefit_coordinator.refusals import TooLarge
from sitefit_coordinator.store.database import Transaction

MAX_BODY_BYTES = 1 << 20
MAX_NESTING = 16

# The closing quote is optional, so that the search never backtracks.
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_A_BRACKET = bytes(set(range(256)) - set(b"[]{}"))

Handle = Callable[[Request], Coroutine[Any, Any, Response]]


@dataclass(frozen=True)
class Guard:
    """A route's access rule and body limit. As a dependency, it gives the route its `Caller`."""

    rule: Rule
    limit: int = MAX_BODY_BYTES
    is_json: bool = True

    async def __call__(self, request: Request) -> Caller:
        return request.state.caller

    def identify(self, tx: Transaction, request: Request) -> Caller:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        return identify_bearer(tx, secret.strip()) if scheme.lower() == "bearer" else ANONYMOUS

    async def admit(self, request: Request) -> Request:
        """The request, with its caller noted and its body read, or else a refusal."""
        request.state.caller = await run_in_threadpool(self._authorised_caller, request)
        too_large = TooLarge(f"The request is past this route's limit of {self.limit >> 20} MiB. Send less.")
        admitted = limited(request, self.limit, too_large)
        if (body := await admitted.body()) and self.is_json:
            _check_nesting(body)
        return admitted

    def _authorised_caller(self, request: Request) -> Caller:
        if self.rule is Rule.PUBLIC:
            return ANONYMOUS
        with request.app.state.coordinator.database.read() as tx:
            caller = self.identify(tx, request)
            authorise(tx, caller, self.rule, request.path_params.get("study", ""))
        return caller


class GuardedRoute(APIRoute):
    """A route that cannot be defined without exactly one `Guard`."""

    @property
    def guard(self) -> Guard:
        guards = [each.call for each in self.dependant.dependencies if isinstance(each.call, Guard)]
        if len(guards) != 1:
            raise TypeError(f"{self.path} must declare exactly one access rule")
        if ("{study}" in self.path) != (guards[0].rule in STUDY_RULES):
            raise TypeError(f"{self.path} must have a study's access rule if, and only if, it names a study")
        return guards[0]

    def get_route_handler(self) -> Handle:
        return partial(self.serve, self.guard, super().get_route_handler())

    async def serve(self, guard: Guard, handle: Handle, request: Request) -> Response:
        return await handle(await guard.admit(request))


def _check_nesting(body: bytes) -> None:
    brackets = _STRING.sub(b"", body).translate(None, _NOT_A_BRACKET)
    if any(depth > MAX_NESTING for depth in accumulate(1 if each in b"[{" else -1 for each in brackets)):
        raise BadInput(f"The request's JSON is nested past the limit of {MAX_NESTING} levels. Flatten it.")
