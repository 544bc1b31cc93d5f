"""Adds the dashboard to the coordinator's application."""

from fastapi import FastAPI

from sitefit_coordinator.dashboard import entrance, static_files, study
from sitefit_coordinator.dashboard.error_pages import ErrorPages


def mount(app: FastAPI) -> None:
    app.state.provider = None
    app.add_middleware(ErrorPages)
    for module in (static_files, entrance, study):
        app.include_router(module.pages.router)
