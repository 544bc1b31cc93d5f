"""The body of a page of results, rendered once for all of a study's members."""

from functools import cache
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached
from markupsafe import Markup

from sitefit.reporting.document import Figure
from sitefit.reporting.page import results_page
from sitefit.reporting.view import View
from sitefit_coordinator.dashboard.page_request import PageRequest
from sitefit_coordinator.store.tables import StudyRow

CACHED_CHARACTERS = 32 << 20


def choices(view: View, plan: int | None) -> dict[str, Any]:
    """The query that asks for this view again."""
    return {
        "model": view.model,
        "method": view.method,
        "metric": view.metric,
        "site": view.site,
        "plan": plan,
    }


def _key(request: PageRequest, study: StudyRow, view: View, plan: int | None) -> tuple[object, ...]:
    return study.edition, request.root, *choices(view, plan).values()


@cached(LRUCache(CACHED_CHARACTERS, getsizeof=len), _key, Lock())
def rendered_answer(request: PageRequest, study: StudyRow, view: View, plan: int | None) -> Markup:
    """The same for every member. It is kept by the study's edition, so none goes stale."""
    here, chosen = f"/studies/{study.name}", choices(view, plan)

    def image(figure: Figure, suffix: str) -> str:
        return request.url(f"{here}/figures/{figure.key}/{suffix}", **chosen, edition=figure.digest)

    @cache
    def link(site: str) -> str:
        return "" if site == view.site else request.url(here, **{**chosen, "site": site})

    page = results_page(view, study.plans[(plan or 0) - 1].pinned)
    return Markup(
        request.render("answer.html", here=here, view=view, page=page, chosen=chosen, image=image, link=link)
    )
