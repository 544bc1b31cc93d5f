"""Signing in, and coming back to the page or form that an ended session or a restart interrupted."""

import json
import re
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import TypeAdapter

from sitefit.errors import BadInput
from sitefit.reporting import forms
from sitefit_agent.consent.approvals import signature
from sitefit_agent.console.access import COOKIE, ConsoleAccess, RefusedForm, page_of
from sitefit_agent.console.forms import form_of
from sitefit_agent.console.rendering import render

router = APIRouter()

# An address under this root or an earlier one. A form's kept answer ends with its session.
_UNDER_A_ROOT = re.compile(r"/[0-9a-f]{16}(?!/sent/)(/[\w./-]*)", re.ASCII)
_WRONG = "That is not the passcode. Copy it again: each start of the console prints a new one."


@router.get("/")
def sign_in_page(back: str = "") -> Response:
    return _page(back=back)


@router.post("/")
async def sign_in(http: Request) -> Response:
    """With no session yet, it is the passcode that seals the answer to a repeat."""
    access: ConsoleAccess = http.app.state.access
    form = await form_of(http)
    name, passcode, back, unsent = (str(form.get(key, "")) for key in ("name", "passcode", "back", "unsent"))
    path = found[1] if (found := _UNDER_A_ROOT.fullmatch(access.root + back)) else "/"

    async def act() -> Response:
        try:
            signed = signature(name)
        except BadInput:
            fault = "Give your name, in up to 100 characters."
            return _page(HTTPStatus.BAD_REQUEST, back, unsent, name, {"name": fault})
        if (cookie := access.sign_in(signed.name, passcode, _refused(access.root + path, unsent))) is None:
            return _page(HTTPStatus.UNAUTHORIZED, back, unsent, name, {"passcode": _WRONG})
        response = RedirectResponse(access.root + (page_of(path) if unsent else path), HTTPStatus.SEE_OTHER)
        response.set_cookie(COOKIE, cookie, path=access.root, httponly=True, samesite="strict")
        return response

    if "ticket" not in form:
        return await act()
    return await forms.SentForms(http.app.state.answers, access.passcode).once("/", form, act)


async def ask_again(http: Request) -> Response:
    """Answer a request that has no session. The page holds a form's boxes, since nothing else can."""
    found = _UNDER_A_ROOT.fullmatch(http.url.path)
    if found and found[1] != "/sign-out" and http.method == "POST":
        unsent = json.dumps(dict(forms.resendable(await form_of(http))))
        page = _page(HTTPStatus.UNAUTHORIZED, found[1], unsent)
        page.headers.update(forms.KEPT_BY_THE_BROWSER)
        return page
    query = f"?{urlencode({'back': found[1]})}" if found and http.method == "GET" else ""
    return RedirectResponse(f"/{query}", HTTPStatus.SEE_OTHER)


def _refused(action: str, unsent: str) -> RefusedForm | None:
    with suppress(ValueError):
        typed = TypeAdapter(dict[str, str]).validate_json(unsent)
        return RefusedForm(action, typed, {"": forms.SIGNED_IN_AGAIN})
    return None


def _page(
    status: int = HTTPStatus.OK,
    back: str = "",
    unsent: str = "",
    name: str = "",
    faults: dict[str, str] | None = None,
) -> Response:
    return render("sign_in.html", status=status, back=back, unsent=unsent, name=name, faults=faults or {})
