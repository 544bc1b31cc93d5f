"""Adds the dashboard to the coordinator's application."""

from fastapi import FastAPI

from sitefit_coordinator.dashboard import (
    account,
    administration,
    history,
    models,
    oidc,
    planning,
    reference,
    routing,
    sign_in_pages,
    site_pages,
    static_files,
    study,
    study_actions,
)


def mount(app: FastAPI, provider: oidc.Provider | None) -> None:
    app.state.provider = provider
    for module in (
        static_files,
        study,
        study_actions,
        history,
        planning,
        models,
        site_pages,
        sign_in_pages,
        oidc,
        account,
        administration,
        reference,
        routing,
    ):
        app.include_router(module.pages.router)
