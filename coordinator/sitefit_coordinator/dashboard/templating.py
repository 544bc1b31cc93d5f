"""The dashboard's templates and static files."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader

from sitefit.domain.codes import ON_SCHEDULE
from sitefit.domain.method import METHODS
from sitefit.domain.schema import digest_of
from sitefit.protocol.task import ENDED, State
from sitefit.reporting.model_card import KINDS
from sitefit.reporting.pages import environment, stylesheet
from sitefit.rest.people import MIN_PASSWORD
from sitefit.rest.study import TaskProgress
from sitefit.wording import when
from sitefit_coordinator.dashboard.page_words import for_a_page

PROTOCOLS = {
    "cross_fit": "Cross-fitting: every patient is scored",
    "holdout": "Holdout: one share fits, and another is scored",
    "temporal": "Temporal: earlier patients fit, and later ones are scored",
}
_ASSETS = {"dashboard.css": "text/css", "dashboard.js": "text/javascript", "icon.svg": "image/svg+xml"}
_PLAN_FILE_ADVICE = re.compile(r" (Add|If a)\b[^.]*[=\[].*")


class Asset(NamedTuple):
    content: bytes
    media_type: str
    edition: str


@cache
def assets() -> Mapping[str, Asset]:
    def asset(name: str) -> Asset:
        shared = stylesheet() if name.endswith(".css") else ""
        content = shared.encode() + (files(__package__) / "static" / name).read_bytes()
        return Asset(content, _ASSETS[name], digest_of(content)[:12])

    return {name: asset(name) for name in _ASSETS}


@cache
def templates() -> Environment:
    pages = environment(PackageLoader(__package__))
    code = pages.filters["commands"]
    pages.filters |= {"code": code, "commands": lambda message: code(for_a_page(message))}
    pages.filters |= {"when": when, "for_the_form": _for_the_form}
    pages.tests["up_to_date"] = _is_up_to_date
    pages.globals |= {"assets": assets(), "ENDED": ENDED, "MIN_PASSWORD": MIN_PASSWORD}
    pages.globals |= {"METHODS": METHODS, "PROTOCOLS": PROTOCOLS, "KINDS": KINDS}
    return pages


def _is_up_to_date(task: TaskProgress) -> bool:
    """Done, or a monitored site that has reported and only waits for its next period."""
    has_reported = task.result_revision == task.revision
    is_waiting = task.state is State.QUEUED and (task.online or task.by_file)
    return task.state is State.DONE or (has_reported and is_waiting and task.code in (None, *ON_SCHEDULE))


def _for_the_form(warning: str) -> str:
    """A warning ends with what to write in a plan file, where the form has a box instead."""
    return _PLAN_FILE_ADVICE.sub("", warning)
