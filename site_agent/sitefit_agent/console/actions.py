"""What a person can do in the console. Each action calls the same code as its `sitefit agent` command."""

from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response

from sitefit.web import download
from sitefit_agent.consent import approvals, decisions
from sitefit_agent.consent.approvals import Signatory
from sitefit_agent.consent.binding import StaleDecision
from sitefit_agent.console.forms import FormRoute
from sitefit_agent.console.page_request import Actor, ConsoleRequest
from sitefit_agent.console.pages import PATIENCE_SECONDS, studies_page, study_page
from sitefit_agent.runtime import lost_rows
from sitefit_agent.store import kept, tasks
from sitefit_agent.store.site import Site
from sitefit_agent.transport import upload

router = APIRouter(route_class=FormRoute)

Text = Annotated[str, Form()]
Number = Annotated[int, Form()]
Texts = Annotated[list[str], Form()]


def _signature(name: Text, reason: Text = "", ethics: Text = "", expires: Text = "") -> Signatory:
    return approvals.signature(name, " ".join(reason.split()), ethics, expires)


Signed = Annotated[Signatory, Depends(_signature)]


def _decide(
    request: ConsoleRequest, study: str | None, decide: Callable[[Site], object], done: Callable[[Site], str]
) -> Response:
    """On a study, or on the site. A stale form comes back empty, so that a second click cannot send it."""
    with request.open_site() as site:
        try:
            decide(site)
        except StaleDecision as stale:
            if study:
                return study_page(request, site, study, changes=stale.changes)
            return studies_page(request, site, changes=stale.changes)
        return request.go_to(f"/studies/{study}" if study else "/", done(site))


def _passed_on(study: str, done: str) -> Callable[[Site], str]:
    return lambda site: f"{done} {upload.pass_on(site, study, seconds=PATIENCE_SECONDS)}"


@router.post("/studies/{study}/approve")
def approve(request: Actor, study: str, signed: Signed, seen: Text, confirmed: Text) -> Response:
    def done(site: Site) -> str:
        return f"Approved. {approvals.next_step(site, tasks.current(site, study))}"

    decide = partial(decisions.approve, study=study, signed=signed, seen=seen, today=date.today())
    return _decide(request, study, decide, done)


@router.post("/studies/{study}/refuse")
def refuse(request: Actor, study: str, signed: Signed, seen: Text) -> Response:
    decide = partial(decisions.refuse, study=study, signed=signed, seen=seen)
    return _decide(request, study, decide, _passed_on(study, "Refused."))


@router.post("/studies/{study}/release")
def release(request: Actor, study: str, signed: Signed, seen: Text, digest: Texts) -> Response:
    decide = partial(decisions.sign_off, study=study, digests=digest, signed=signed, seen=seen)
    return _decide(request, study, decide, _passed_on(study, "Signed off."))


@router.post("/studies/{study}/discard")
def discard(request: Actor, study: str, signed: Signed, seen: Text, digest: Texts) -> Response:
    decide = partial(decisions.discard, study=study, digests=digest, signed=signed, seen=seen)
    return _decide(request, study, decide, lambda _: "Refused. That will not leave, and the rest stands.")


@router.post("/studies/{study}/withdraw")
def withdraw(request: Actor, study: str, signed: Signed, seen: Text) -> Response:
    decide = partial(decisions.withdraw, study=study, signed=signed, seen=seen)
    return _decide(request, study, decide, _passed_on(study, "Withdrawn."))


@router.post("/studies/{study}/model")
def save_model(request: Actor, study: str, model: Text, seen: Text) -> Response:
    with request.open_site() as site:
        if not any((each.model, each.digest) == (model, seen) for each in kept.adapted_models(site, study)):
            change = f"The adapted {model} is no longer the one on that page: the study has run again."
            return study_page(request, site, study, changes=[change])
        taken = kept.take_model(site, study, model, actor=request.session.name)
    return download(taken.content, "application/octet-stream", f"{model.partition('@')[0]}-adapted.model")


@router.post("/pause")
def pause(request: Actor, seen: Number) -> Response:
    decide = partial(decisions.pause, signed=approvals.signature(request.session.name), seen=seen)
    return _decide(request, None, decide, lambda _: "")


@router.post("/resume")
def resume(request: Actor, seen: Number) -> Response:
    decide = partial(decisions.resume, signed=approvals.signature(request.session.name), seen=seen)
    return _decide(request, None, decide, lambda _: "Resumed.")


@router.post("/approve-fields")
def approve_fields(request: Actor, signed: Signed, addition: Texts) -> Response:
    decide = partial(decisions.extend_standing, keys=addition, signed=signed)
    return _decide(request, None, decide, lambda _: "Standing approval now covers those fields.")


@router.post("/accept-extract")
def accept_extract(request: Actor, signed: Signed, rows: Number, loss: Text, dataset: Text = "") -> Response:
    shown = lost_rows.LostRows(dataset or None, rows, loss)
    decide = partial(lost_rows.accept, shown=shown, actor=signed.name, reason=signed.reason)
    return _decide(request, None, decide, lambda _: "Accepted. Studies can read the extract again.")


@router.post("/sign-out")
def sign_out(request: Actor) -> Response:
    request.access.sign_out(request.cookie)
    return request.go_to("/", "")
