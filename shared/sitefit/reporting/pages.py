"""The Jinja environment and the stylesheet that the dashboard, the site console and the reports share."""

import re
from collections.abc import Callable, Iterable, MutableMapping
from functools import cache
from importlib.resources import files
from itertools import starmap, zip_longest
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from sitefit.reporting.cells import Estimated
from sitefit.reporting.document import SUPPLEMENT, Badge, Document, Naming, Withheld
from sitefit.reporting.simulated import simulated_label
from sitefit.version import __version__

# Gives the address of a site's page, or nothing on that page itself.
Link = Callable[[str], str] | None

_LONGEST_UNBROKEN = 28


@cache
def stylesheet() -> str:
    return (files("sitefit.reporting") / "static" / "sitefit.css").read_text(encoding="utf-8")


class _Environment(Environment):
    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Jinja's own ChainMap is slow to search, which every import in every rendering does."""
        return {**self.globals, **(d or {})}


def environment(*loaders: BaseLoader) -> Environment:
    """Templates from `loaders`, and the shared ones under `sitefit/`. Everything is escaped."""
    pages = _Environment(
        loader=ChoiceLoader([*loaders, PackageLoader("sitefit.reporting")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    pages.globals |= {
        "stylesheet": stylesheet,
        "version": __version__,
        "simulated_label": simulated_label,
        "SUPPLEMENT": SUPPLEMENT,
    }
    pages.filters |= {"cells": _cells, "text": _text, "commands": _commands}
    return pages


def to_html(document: Document) -> str:
    """One file that needs no other, and runs no script."""
    return _documents().get_template("sitefit/document.html").render(document=document)


@cache
def _documents() -> Environment:
    return environment()


def _cells(row: Iterable[str], link: Link = None, headings: Iterable[str] = ()) -> Markup:
    """On a phone, a table that is stacked puts its `headings` in its cells."""

    def cell(words: str, heading: str | None) -> str:
        style, content = "nowrap", str(_text(words, link))
        if isinstance(words, Estimated) and " (" in words:
            # Where room is short, an interval goes under its value.
            style, content = "estimate", content.replace(" (", ' <span class="nowrap">(', 1) + "</span>"
        elif isinstance(words, Badge):
            style, heading = "verdict", None
        elif len(words) > _LONGEST_UNBROKEN:
            style = "long"
        label = f' data-label="{escape(heading)}"' if heading else ""
        return f'<td class="{style}{" withheld" * isinstance(words, Withheld)}"{label}>{content}</td>'

    return Markup("".join(starmap(cell, zip_longest(row, headings))))


def _text(words: str, link: Link = None) -> Markup:
    """Escaped, with a verdict as a tag, and each site that it names as a link."""
    if isinstance(words, Badge):
        tag = f'<span class="tag {words.tone}">{escape(words.removesuffix(words.remark))}</span>'
        remark = f' <span class="muted small nowrap">{escape(words.remark.strip())}</span>'
        return Markup(tag + remark * bool(words.remark))
    if not (link and isinstance(words, Naming) and words.sites):
        return escape(words)

    def linked(site: str) -> str:
        return f'<a href="{escape(to)}">{escape(site)}</a>' if (to := link(site)) else escape(site)

    if words in words.sites:
        return Markup(linked(words))
    names = "|".join(map(re.escape, sorted(words.sites, key=len, reverse=True)))
    parts = re.split(rf"(?<![\w@-])({names})(?![\w@-])", words)
    return Markup("".join(linked(part) if at % 2 else escape(part) for at, part in enumerate(parts)))


def _commands(text: object) -> Markup:
    """Messages mark a command with backticks. The text is escaped first, so nothing else becomes markup."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))
