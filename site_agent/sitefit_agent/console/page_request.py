"""One request by a person who has signed in. Every page and action starts from one."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from sitefit_agent.console.access import COOKIE, ConsoleAccess, RefusedForm, Session, same
from sitefit_agent.console.rendering import render
from sitefit_agent.runtime import lost_rows
from sitefit_agent.store import history
from sitefit_agent.store.site import Site, open_site


class NotSignedIn(Exception):
    pass


@dataclass(frozen=True)
class ConsoleRequest:
    home: Path
    access: ConsoleAccess
    cookie: str
    session: Session

    def open_site(self) -> AbstractContextManager[Site]:
        return open_site(self.home)

    def page(self, site: Site, template: str, *, changes: Sequence[str] = (), **context: object) -> Response:
        """`changes` are those that stopped the decision which this page answers."""
        session = replace(self.session)
        self.session.notice, self.session.refused = "", RefusedForm()
        return render(
            template,
            status=HTTPStatus.CONFLICT if changes else HTTPStatus.OK,
            notice="" if changes else session.notice,
            changes=changes,
            root=self.access.root,
            session=session,
            site=site.name,
            paused=site.paused,
            pause=history.pause_in_force(site),
            policy_fault=site.readable_policy()[1],
            shrunk=lost_rows.waiting(site),
            **context,
        )

    def go_to(self, path: str, notice: str) -> Response:
        self.session.notice = notice
        return RedirectResponse(self.access.root + path, HTTPStatus.SEE_OTHER)


def signed_in(request: Request) -> ConsoleRequest:
    access: ConsoleAccess = request.app.state.access
    cookie = request.cookies.get(COOKIE, "")
    if (session := access.session(cookie)) is None:
        raise NotSignedIn
    return ConsoleRequest(request.app.state.home, access, cookie, session)


Reader = Annotated[ConsoleRequest, Depends(signed_in)]


def _from_own_form(request: Reader, csrf: Annotated[str, Form()] = "") -> ConsoleRequest:
    if not same(csrf, request.session.csrf):
        raise HTTPException(HTTPStatus.FORBIDDEN, "This form has expired. Load its page again.")
    return request


Actor = Annotated[ConsoleRequest, Depends(_from_own_form)]
