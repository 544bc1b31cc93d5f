"""The dashboard's templates and static files."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from sitefit.cli.output import when
from sitefit.protocol.base import digest_of
from sitefit.reporting.pages import environment, stylesheet

_COMMAND = re.compile(r"`([^`\n]+)`")


class Asset(NamedTuple):
    content: bytes
    media_type: str
    edition: str


@cache
def assets() -> Mapping[str, Asset]:
    def asset(name: str, media_type: str, first: str = "") -> tuple[str, Asset]:
        content = first.encode() + (files(__package__) / "static" / name).read_bytes()
        return name, Asset(content, media_type, digest_of(content)[:12])

    return dict(
        [
            asset("dashboard.css", "text/css", first=stylesheet()),
            asset("dashboard.js", "text/javascript"),
            asset("icon.svg", "image/svg+xml"),
        ]
    )


@cache
def templates() -> Environment:
    pages = environment(PackageLoader(__package__))
    pages.filters |= {"when": when, "commands": _commands}
    pages.globals["assets"] = assets()
    return pages


def _commands(text: object) -> Markup:
    """Messages mark a command with backticks. The text is escaped first, so nothing else becomes markup."""
    return Markup(_COMMAND.sub(r"<code>\1</code>", str(escape(text))))
