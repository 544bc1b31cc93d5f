"""Every error becomes problem details (RFC 9457)."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy import exc
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from sitefit.errors import BadInput
from sitefit.files import describe
from sitefit.protocol.problem import PROBLEM_JSON, Problem
from sitefit.wording import printable
from sitefit_coordinator.identity.sign_in import WINDOW_SECONDS
from sitefit_coordinator.refusals import status_of

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": str(WINDOW_SECONDS)}}
_NO_ROUTE = "There is nothing at this address. Check it against /api/v1/openapi.json."

log = structlog.get_logger()


class ProblemResponse(Response):
    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        # A detail may quote the request, and a terminal would act on control characters in it.
        plain = "\n".join(map(printable, detail[:4000].split("\n")))
        self.problem = Problem(title=HTTPStatus(status).phrase, status=status, detail=plain)
        headers = {**_HEADERS.get(status, {}), **(headers or {})}
        super().__init__(self.problem.model_dump_json(), status, headers, PROBLEM_JSON)


def response_to(error: Exception) -> Response:
    match error:
        case BadInput():
            return ProblemResponse(status_of(error), str(error))
        case RequestValidationError():
            return ProblemResponse(422, _invalid(error.errors()))
        case HTTPException():
            detail = _NO_ROUTE if error.status_code == 404 else error.detail
            return ProblemResponse(error.status_code, detail, error.headers)
        case ClientDisconnect():
            return Response(status_code=400)
        case exc.OperationalError() | exc.InterfaceError() | exc.TimeoutError():
            log.error("database unavailable", error=str(getattr(error, "orig", error)).partition("\n")[0])
            detail = "The coordinator's database is unavailable or full. Try again, or tell its admin."
            return ProblemResponse(503, detail)
    log.error("unexpected fault", exc_info=error)
    return ProblemResponse(
        500, "The coordinator met an unexpected fault. Its admin can read more in its log."
    )


def _invalid(faults: Sequence[Mapping[str, Any]]) -> str:
    if faults[0]["type"] == "json_invalid":
        return f"The request is not valid JSON: {faults[0]['ctx']['error']}."
    return "\n".join(describe({**fault, "loc": fault["loc"][1:] or fault["loc"]}) for fault in faults[:10])
