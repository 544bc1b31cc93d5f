"""Adds the dashboard to the coordinator's application."""

from fastapi import FastAPI

from sitefit_coordinator.dashboard import (
    account,
    administration,
    entrance,
    history,
    hospitals,
    models,
    oidc,
    planning,
    reference,
    static_files,
    steering,
    study,
)
from sitefit_coordinator.dashboard.answer import Answers
from sitefit_coordinator.dashboard.error_pages import ErrorPages


def mount(app: FastAPI, provider: oidc.Provider | None) -> None:
    app.state.provider = provider
    app.state.answers = Answers()
    app.add_middleware(ErrorPages)
    for module in (
        static_files,
        study,
        steering,
        history,
        planning,
        models,
        hospitals,
        entrance,
        oidc,
        account,
        administration,
        reference,
    ):
        app.include_router(module.pages.router)
