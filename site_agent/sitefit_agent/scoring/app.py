"""The scoring service as a web application: its routes, its guards, and how it says no."""

import json
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from sitefit.errors import BadInput
from sitefit.files import describe
from sitefit.protocol.problem import PROBLEM_JSON
from sitefit.web import limited
from sitefit_agent.data.read.advice import quoted
from sitefit_agent.scoring import openapi
from sitefit_agent.scoring.bundle import assess
from sitefit_agent.scoring.fields import DATE
from sitefit_agent.scoring.log import LogUnavailable
from sitefit_agent.scoring.openapi import FHIR_JSON, JSON, Patients, ServedModel
from sitefit_agent.scoring.service import Service

MAX_BODY_BYTES = 8 << 20
FHIR_PATH = "/v1/fhir"

Endpoint = Callable[[Request], Awaitable[Response]]

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_ISSUES = {400: "structure", 401: "login", 405: "not-supported", 413: "too-long", 422: "processing"}
_SHAPE = 'Send {"patients": [{"COLUMN": value}]}.'


def create_app(service: Service, token: str) -> Starlette:
    expected = token.encode()

    def private(endpoint: Endpoint) -> Endpoint:
        async def guarded(request: Request) -> Response:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), expected):
                raise HTTPException(
                    HTTPStatus.UNAUTHORIZED,
                    'The token is absent or wrong. Send "Authorization: Bearer TOKEN", with the contents of '
                    "the file `token` in the service's home.",
                    {"WWW-Authenticate": "Bearer"},
                )
            return await endpoint(request)

        return guarded

    routes = [
        Route("/v1/predict", private(_predict), methods=["POST"]),
        Route(FHIR_PATH, private(_assess), methods=["POST"]),
        Route("/v1/model", private(_model)),
        Route("/openapi.json", private(_openapi)),
        Route("/healthz", _health),
    ]
    faults = (HTTPException, BadInput, LogUnavailable, ClientDisconnect, Exception)
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(faults, _fault))
    app.state.service = service
    return app


async def _predict(request: Request) -> Response:
    service: Service = request.app.state.service
    try:
        patients = Patients.model_validate(await _json(request)).patients
    except ValidationError as error:
        fault = describe(error.errors(include_input=False)[0]).replace("setting", "field")
        raise BadInput(f"{fault[:300].rstrip('.')}. {_SHAPE}") from None
    # One patient takes less time than handing them to a thread would.
    one = len(patients) == 1
    answers = service.predict(patients) if one else await run_in_threadpool(service.predict, patients)
    if all(answer["refused"] for answer in answers):
        return _problem(request, HTTPStatus.UNPROCESSABLE_ENTITY, answers[0]["refused"], predictions=answers)
    return _response({"predictions": answers})


async def _assess(request: Request) -> Response:
    if unknown := request.query_params.keys() - {DATE}:
        raise BadInput(f'"{min(unknown)[:100]}" is an unknown parameter. The only one is {DATE}.')
    # In a query, the plus of an offset stands for a space unless it was escaped.
    date = request.query_params.get(DATE, "")
    date = date[:11] + date[11:].replace(" ", "+")
    resource = await run_in_threadpool(assess, request.app.state.service, await _json(request), date)
    return _response(resource, media=FHIR_JSON)


async def _model(request: Request) -> Response:
    service: Service = request.app.state.service
    loaded = service.loaded
    model, explained = loaded.model, loaded.contributions
    served = ServedModel(
        name=model.name,
        digest=loaded.scorer.model.digest,
        outcome=model.outcome,
        horizon=str(model.horizon) if model.horizon else None,
        threshold=model.threshold,
        purpose=model.manifest.card.purpose,
        fields=openapi.field_descriptions(loaded),
        contributions_unit=explained.unit if explained else None,
        contributions_baseline=explained.baseline if explained else None,
        silent=service.silent,
        keep_days=service.log.keep_days,
        newer_file_refused=service.model_fault,
    )
    return _response(served)


async def _openapi(request: Request) -> Response:
    return _response(openapi.document(request.app.state.service.loaded))


async def _health(request: Request) -> Response:
    """Anyone may ask, so it says nothing of the model or the machine."""
    if request.app.state.service.log_fault:
        detail = "The log of predictions cannot be written, so no risk is given. Check the service's disk."
        return _problem(request, HTTPStatus.SERVICE_UNAVAILABLE, detail)
    return _response({"status": "ok"})


async def _json(request: Request) -> Any:
    detail = f"The body is past the limit of {MAX_BODY_BYTES >> 20} MiB. Send less at once."
    body = await limited(request, MAX_BODY_BYTES, HTTPException(413, detail)).body()
    try:
        content = from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(
            HTTPStatus.BAD_REQUEST,
            f"The body is not valid JSON: {error}. Send JSON in UTF-8, with null for a missing value.",
        ) from None
    # That parser is the stricter about depth and text, but keeps the last of two values without a word.
    _KEYS.decode(body.decode("utf-8-sig"))
    return content


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"The body gives {quoted(key)} twice. Send it once.")


_KEYS = json.JSONDecoder(object_pairs_hook=_refuse_repeats, parse_int=str, parse_float=str)


async def _fault(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=HTTPStatus.NOT_FOUND | HTTPStatus.METHOD_NOT_ALLOWED):
            detail = "Nothing answers that here. POST to /v1/predict, or see /openapi.json."
            response = _problem(request, error.status_code, detail)
        case HTTPException():
            response = _problem(request, error.status_code, error.detail)
        case BadInput():
            response = _problem(request, HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        case LogUnavailable():
            response = _problem(request, HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        case ClientDisconnect():
            response = _problem(request, HTTPStatus.BAD_REQUEST, "The body was cut short. Send it again.")
        case _:
            detail = f"sitefit failed with {type(error).__name__}, and gave no risk. Please report this."
            response = _problem(request, HTTPStatus.INTERNAL_SERVER_ERROR, detail)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _problem(request: Request, status: int, detail: str, **more: Any) -> Response:
    """Problem details (RFC 9457), or what FHIR has in their place."""
    if request.scope["path"] == FHIR_PATH:
        issue = {"severity": "error", "code": _ISSUES.get(status, "exception"), "diagnostics": detail}
        return _response({"resourceType": "OperationOutcome", "issue": [issue]}, status, FHIR_JSON)
    problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return _response(problem | more, status, PROBLEM_JSON)


def _response(content: Any, status: int = HTTPStatus.OK, media: str = JSON) -> Response:
    return Response(to_json(content), status, _HEADERS, media)
