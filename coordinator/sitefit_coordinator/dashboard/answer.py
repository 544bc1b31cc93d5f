"""The body of a page of results, rendered once for all of a study's members."""

from collections.abc import Mapping
from functools import cache
from threading import Lock
from typing import Any

from cachetools import LRUCache, cachedmethod
from markupsafe import Markup

from sitefit.reporting.document import Figure
from sitefit.reporting.page import results_page
from sitefit.reporting.view import View
from sitefit_coordinator.dashboard.page_request import PageRequest
from sitefit_coordinator.store.tables import StudyRow

CACHED_CHARACTERS = 32 << 20


class AnswerCache:
    """Rendered answers, the same for every member. Keyed by the study's edition, so none goes stale."""

    def __init__(self) -> None:
        self._recent: LRUCache[tuple[object, ...], str] = LRUCache(CACHED_CHARACTERS, getsizeof=len)
        self._lock = Lock()

    def _key(self, request: PageRequest, study: StudyRow, view: View, plan: int | None) -> tuple[object, ...]:
        return study.edition, request.root, *choices(view, plan).values()

    @cachedmethod(lambda self: self._recent, _key, lambda self: self._lock)
    def of(self, request: PageRequest, study: StudyRow, view: View, plan: int | None) -> Markup:
        return Markup(_render(request, study, view, choices(view, plan)))


def choices(view: View, plan: int | None) -> dict[str, Any]:
    """The query that asks for this view again."""
    return {
        "model": view.model,
        "method": view.method,
        "metric": view.metric,
        "site": view.site,
        "plan": plan,
    }


def _render(request: PageRequest, study: StudyRow, view: View, chosen: Mapping[str, Any]) -> str:
    here = f"/studies/{study.name}"

    def image(figure: Figure, suffix: str) -> str:
        return request.url(f"{here}/figures/{figure.key}/{suffix}", **chosen, edition=figure.digest)

    @cache
    def link(site: str) -> str:
        return "" if site == view.site else request.url(here, **{**chosen, "site": site})

    page = results_page(view, study.plans[(chosen["plan"] or 0) - 1].pinned)
    return request.render(
        "answer.html", here=here, view=view, page=page, chosen=chosen, image=image, link=link
    )
