"""Middleware for every request: security headers, one log line, and a plain answer to a crash."""

import time
from collections.abc import Awaitable, Callable

import structlog
from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sitefit_coordinator.serving.metrics import PrometheusMetrics

# A page that needs more, such as its own style sheet, sets that header itself.
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

AnswerFault = Callable[[Request, Exception], Awaitable[Response]]
log = structlog.get_logger()


class RequestMiddleware:
    def __init__(self, app: ASGIApp, metrics: PrometheusMetrics, answer_fault: AnswerFault) -> None:
        self._app, self._metrics, self._answer_fault = app, metrics, answer_fault

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), None

        async def send_secured(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await self._app(scope, receive, send_secured)
        except Exception as error:
            answer = await self._answer_fault(Request(scope), error)
            if status is None:
                await answer(scope, receive, send_secured)
        caller = scope.get("state", {}).get("caller")
        # The route's pattern and not the address, into which anyone could have pasted a secret.
        route, seconds = getattr(scope.get("route"), "path", None), time.perf_counter() - started
        self._metrics.observe(scope["method"], route, status, seconds)
        log.info(
            "request",
            method=scope["method"],
            route=route,
            status=status,
            caller=caller.actor if caller else None,
            ms=round(1000 * seconds),
        )
