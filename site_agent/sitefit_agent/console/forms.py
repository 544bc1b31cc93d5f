"""Every form of the console acts once, and one that is refused comes back as it was typed."""

import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from http import HTTPStatus
from threading import Lock
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import FormData

from sitefit.errors import BadFields, BadInput
from sitefit.reporting import forms
from sitefit.wording import capitalised
from sitefit_agent.console.access import MAX_FORM_BOXES, RefusedForm, page_of, same
from sitefit_agent.console.page_request import Reader, signed_in

router = APIRouter()

_IF_MISSING = {
    "name": "Give your name.",
    "digest": "Tick at least one release.",
    "confirmed": "Tick the box, to confirm that the site's data are as the study describes.",
}


class RecentAnswers:
    """Answers in memory, where the sessions that they belong to are."""

    def __init__(self) -> None:
        self._answers: dict[str, tuple[float, bytes]] = {}
        self._lock = Lock()

    def claim(self, name: str) -> bool:
        with self._lock:
            self._answers = {each: kept for each, kept in self._answers.items() if kept[0] > time.monotonic()}
            claim = time.monotonic() + forms.KEPT_SECONDS, b""
            return self._answers.setdefault(name, claim) is claim

    def get(self, name: str) -> bytes | None:
        until, sealed = self._answers.get(name, (0, None))
        return sealed if until > time.monotonic() else None

    def put(self, name: str, sealed: bytes | None) -> None:
        with self._lock:
            self._answers[name] = (time.monotonic() + forms.KEPT_SECONDS, sealed) if sealed else (0, b"")


class FormRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return partial(_act_once, super().get_route_handler())


@router.get("/sent/{key}")
async def answer_page(request: Reader, http: Request, key: str) -> Response:
    if page := await forms.SentForms(http.app.state.answers, request.cookie).answer(key):
        return page
    raise HTTPException(HTTPStatus.NOT_FOUND, forms.NOT_KEPT)


async def _act_once(handle: Callable[[Request], Awaitable[Response]], http: Request) -> Response:
    form = await form_of(http)
    if "ticket" not in form:
        return await handle(http)
    request = signed_in(http)
    sent = forms.SentForms(http.app.state.answers, request.cookie)
    try:
        if not same(str(form.get("csrf")), request.session.csrf):
            raise BadInput(forms.SIGNED_IN_AGAIN)
        return await sent.once_at_own_address(http.url.path, form, partial(handle, http), request.access.root)
    except RequestValidationError as error:
        faults = {str(each["loc"][-1]): _in_words(each) for each in error.errors()}
    except BadInput as error:
        faults = dict(error.by_field) if isinstance(error, BadFields) else {"": str(error)}
    request.session.refused = RefusedForm(http.url.path, dict(forms.resendable(form)), faults)
    return request.go_to(page_of(http.url.path.removeprefix(request.access.root)), "")


async def form_of(http: Request) -> FormData:
    return await http.form(max_files=0, max_fields=MAX_FORM_BOXES)


def _in_words(fault: Mapping[str, Any]) -> str:
    return _IF_MISSING.get(fault["loc"][-1]) or capitalised(forms.in_plain_words(fault))
