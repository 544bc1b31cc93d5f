"""What a person can do in the console. Each action calls the same code as its `sitefit agent` command."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Response

from sitefit_agent.console.visit import Actor
from sitefit_agent.runtime import approvals, courier, holds, kept
from sitefit_agent.runtime.approvals import Signature

router = APIRouter()

Text = Annotated[str, Form()]


def _signature(name: Text, reason: Text = "", ethics: Text = "", expires: Text = "") -> Signature:
    return approvals.signature(name, " ".join(reason.split()), ethics, expires)


Signed = Annotated[Signature, Depends(_signature)]


@router.post("/studies/{study}/approve")
def approve(visit: Actor, study: str, signed: Signed, digest: Text, confirmed: Text) -> Response:
    with visit.open_site() as site:
        approvals.approve(site, study, digest, signed, today=date.today())
        return visit.go_to(f"/studies/{study}", f"Approved. {approvals.next_step(site)}")


@router.post("/studies/{study}/refuse")
def refuse(visit: Actor, study: str, signed: Signed) -> Response:
    with visit.open_site() as site:
        approvals.refuse(site, study, signed)
        return visit.go_to(f"/studies/{study}", f"Refused. {courier.pass_on(site, study)}")


@router.post("/studies/{study}/release")
def release(visit: Actor, study: str, signed: Signed, digest: Annotated[list[str], Form()]) -> Response:
    with visit.open_site() as site:
        holds.sign_off(site, study, digest, signed)
        return visit.go_to(f"/studies/{study}", f"Signed off. {courier.pass_on(site, study)}")


@router.post("/studies/{study}/withdraw")
def withdraw(visit: Actor, study: str, signed: Signed) -> Response:
    with visit.open_site() as site:
        approvals.withdraw(site, study, signed)
        return visit.go_to(f"/studies/{study}", f"Withdrawn. {courier.pass_on(site, study)}")


@router.post("/studies/{study}/model")
def save_model(visit: Actor, study: str, model: Text) -> Response:
    with visit.open_site() as site:
        chosen, content = kept.take_model(site, study, model, actor=visit.session.name)
    disposition = f'attachment; filename="{chosen.model.partition("@")[0]}-adapted.model"'
    return Response(
        content, media_type="application/octet-stream", headers={"Content-Disposition": disposition}
    )


@router.post("/pause")
def pause(visit: Actor, paused: Annotated[bool, Form()]) -> Response:
    with visit.open_site() as site:
        approvals.set_paused(site, paused, approvals.signature(visit.session.name))
    return visit.go_to("/", "" if paused else "Resumed.")


@router.post("/sign-out")
def sign_out(visit: Actor) -> Response:
    visit.access.sign_out(visit.cookie)
    return visit.go_to("/", "")
