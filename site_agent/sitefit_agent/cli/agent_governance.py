"""`sitefit agent console` and `sitefit agent governance-pack`."""

from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.arguments import option
from sitefit.cli.output import JsonFlag, print_document, print_json, tell
from sitefit_agent.cli.agent_options import HomeOption


def console(
    home: HomeOption,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any free one.")] = 0,
) -> None:
    """Serve the site's approval pages to this machine alone, until Ctrl-C."""
    from contextlib import suppress

    from sitefit.web import listen
    from sitefit_agent.console.access import ConsoleAccess
    from sitefit_agent.console.app import LOOPBACK, serve
    from sitefit_agent.store.site import open_site

    with open_site(home) as site:
        name = site.name
    access = ConsoleAccess()
    with suppress(KeyboardInterrupt), listen(LOOPBACK, port) as listener:
        tell(f"The console of {name} is open to this machine alone. Ctrl-C closes it.")
        print(
            f"Address:  http://{LOOPBACK}:{listener.getsockname()[1]}/\nPasscode: {access.passcode}",
            flush=True,
        )
        serve(home, access, listener)


def governance_pack(
    home: HomeOption,
    out: Annotated[Path | None, option("FILE", "Write it as .html, .pdf or .docx.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List every field that can leave, the connections, what is stored where, and what is not protected."""
    from sitefit.reporting.formats import write_document
    from sitefit_agent.consent import governance_pack
    from sitefit_agent.store.site import open_site

    with open_site(home) as site:
        pack = governance_pack.governance_pack(site)
    if out:
        write_document(out, pack)
        tell(f"Wrote {out}.")
    if as_json:
        print_json(pack)
    elif not out:
        print_document(pack)


COMMANDS = (console, governance_pack)
