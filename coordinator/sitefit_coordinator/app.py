"""The web application: every route, behind its access rule."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException

from sitefit.version import __version__
from sitefit_coordinator.api import agent, exchange, models, operations, people, sites, studies
from sitefit_coordinator.api.guard import GuardedRoute
from sitefit_coordinator.coordinator import Coordinator
from sitefit_coordinator.dashboard.error_pages import answer_fault
from sitefit_coordinator.dashboard.mounting import mount
from sitefit_coordinator.dashboard.oidc import Provider
from sitefit_coordinator.serving.alert_loop import keep_delivering
from sitefit_coordinator.serving.middleware import RequestMiddleware


def create_app(coordinator: Coordinator, provider: Provider | None = None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        database, changes = coordinator.database, coordinator.changes
        work = (changes.watch(), keep_delivering(database, changes))
        running = [asyncio.create_task(each) for each in work]
        if coordinator.certificate:
            running.append(asyncio.create_task(coordinator.certificate.watch()))
        yield
        for task in running:
            task.cancel()
        await asyncio.wait(running)
        await asyncio.to_thread(coordinator.render_pool.close)

    app = FastAPI(
        title="sitefit",
        version=__version__,
        summary="Run prediction models at hospitals, and read the aggregate results that they release.",
        lifespan=lifespan,
        # FastAPI's own pages load scripts from a CDN, and have no access rule.
        openapi_url=None,
        redirect_slashes=False,
    )
    app.state.coordinator = coordinator
    app.add_middleware(RequestMiddleware, metrics=coordinator.metrics, answer_fault=answer_fault)
    # FastAPI would answer these in its own way. Every other fault reaches the middleware.
    for fault in (HTTPException, RequestValidationError):
        app.add_exception_handler(fault, answer_fault)
    for module in (agent, studies, models, sites, exchange, people, operations):
        app.include_router(module.router)
    app.include_router(operations.health)
    mount(app, provider)
    check_guarded(app)
    return app


def check_guarded(app: FastAPI) -> None:
    """Deny by default: a coordinator with an unguarded route does not start."""
    for route in iter_route_contexts(app.routes):
        if not isinstance(route.original_route, GuardedRoute):
            raise TypeError(f"{route.path} declares no access rule")
