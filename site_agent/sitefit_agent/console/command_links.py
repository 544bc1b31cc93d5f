"""Messages are written for the terminal too. Where one names a command, the console links to its page."""

import re

from markupsafe import Markup

# What takes each command's place, and where that is. STUDY is the command's argument.
_PLACES = {
    "accept-extract": ("the button “Accept the smaller extract”", "/"),
    "approve-fields": ("the button “Let these leave too”", "/#site"),
    "resume": ("the button “Resume”", "/#site"),
    "status": ("the list of studies", "/"),
    "show": ("the study’s page", "/studies/STUDY"),
    "approve": ("the study’s page", "/studies/STUDY"),
    "release": ("the study’s page", "/studies/STUDY"),
    "doctor": ("the Data page", "/data"),
    "map": ("the Data page", "/data"),
    "audit": ("the audit log", "/audit"),
}
_COMMAND = re.compile(
    r"(?P<verb>\b[Rr]un )?<code>sitefit agent (?P<name>[a-z-]+)(?: (?P<study>\w[\w.-]*))?[^<]*</code>"
)
_NAMING_A_COLUMN = re.compile(
    r"Name its column(?: with --(?:outcome|time)|; <code>sitefit agent map).*?\.(?!\S)"
)


def with_links(escaped: Markup, root: str) -> Markup:
    def link(found: re.Match[str]) -> str:
        if found["name"] not in _PLACES:
            return found[0]
        words, path = _PLACES[found["name"]]
        if "STUDY" in path:
            path = path.replace("STUDY", found["study"]) if found["study"] else "/"
        verb = {"Run ": "Use ", "run ": "use "}.get(found["verb"], "")
        return f'{verb}<a href="{root}{path}">{words}</a>'

    choose = f'Choose its column in the study’s mapping, under <a href="{root}/data">Data</a>.'
    return Markup(_COMMAND.sub(link, _NAMING_A_COLUMN.sub(choose, escaped)))
