"""Arguments that the `sitefit agent` commands share."""

from pathlib import Path
from typing import Annotated

import typer

HomeOption = Annotated[
    Path, typer.Option("--home", envvar="SITEFIT_AGENT_HOME", metavar="DIR", help="The agent's folder.")
]
StudyArgument = Annotated[str, typer.Argument(metavar="STUDY", help="The study's name.")]
NameOption = Annotated[
    str | None, typer.Option("--name", help="Who decides, for the audit log. By default, your user name.")
]
ReasonOption = Annotated[str, typer.Option("--reason", help="Why, for the audit log. It stays at the site.")]
YesFlag = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]
