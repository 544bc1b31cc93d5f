"""`sitefit site`: invite hospitals, see who is there, and shut one out."""

from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.arguments import coordinator, flag, option
from sitefit.cli.output import JsonFlag, presence, print_either, print_json, print_listing, print_table, tell
from sitefit.errors import SitefitError
from sitefit.wording import when

app = typer.Typer(help="Invite, list and revoke sites, and carry files for those with no network.")

SiteName = Annotated[str, typer.Argument(metavar="NAME", help="The site's name, as readers should see it.")]


@app.command()
def invite(
    name: SiteName,
    days: Annotated[
        float | None, typer.Option(help="How long the invitation lasts: by default 7, or 30 with --offline.")
    ] = None,
    offline: Annotated[
        bool, flag("offline", "The site has no network, and will work by signed files.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print a one-time invitation for `sitefit agent join`. Invite a site again if it has lost its folder."""
    issued = coordinator().invitation(name, days=days, offline=offline)
    if as_json:
        print_json(issued)
        return
    print(issued.invitation, flush=True)
    tell(f"Send this to {issued.site} privately. It works once, until {when(issued.expires_at)}.")
    if offline:
        tell("The site has joined once its first return file is imported, which must be by then.")
        tell("Carry its studies with `sitefit site export`, and its answers with `sitefit site import`.")
    if issued.replaces_agent:
        tell("This site has joined before. Its present agent stops working when this invitation is used.")


@app.command("list")
def list_sites(as_json: JsonFlag = False) -> None:
    """List the sites, and when each agent was last seen."""
    sites = coordinator().sites()
    rows = [
        (
            each.name,
            f"{each.state} (invitation expired)" if each.invitation_expired else each.state,
            presence(online=each.online, by_file=each.by_file),
            when(each.last_seen),
            each.version,
        )
        for each in sites
    ]
    none = "There is no site yet. Add one with `sitefit site invite NAME`."
    print_listing({"sites": sites}, ["site", "state", "agent", "last seen", "version"], rows, as_json, none)


@app.command()
def revoke(name: SiteName, as_json: JsonFlag = False) -> None:
    """Void a site's token and invitation, and cancel its open tasks. Its results stay."""
    site = coordinator().revoke_site(name)
    print_either(site, f"Revoked {site.name}. A new invitation would let it back in.", as_json)


@app.command("export")
def export_file(name: SiteName, out: Annotated[Path, option("FILE", "Where to write it.")]) -> None:
    """Write a signed file of studies, models and receipts for a site with no network."""
    from sitefit.files import write_atomically

    write_atomically(out, coordinator().export_site(name))
    tell(f"Wrote {out}, which replaces any earlier file. {name} takes it with `sitefit agent import FILE`.")


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `sitefit agent export` wrote.")],
    as_json: JsonFlag = False,
) -> None:
    """Take the releases and statuses in a site's signed return file. If any is not taken, exit with 1."""
    from sitefit.files import read_bytes
    from sitefit.protocol.exchange import ReturnFile

    content = read_bytes(file, limit=ReturnFile.max_bytes)
    imported = coordinator().import_site(content)
    if as_json:
        print_json(imported)
    else:
        print(imported.headline)
        if rows := [(item.study, item.carried, item.refusal or "Taken.") for item in imported.items]:
            print_table(["study", "in the file", "outcome"], rows)
    if refused := sum(bool(item.refusal) for item in imported.items):
        raise SitefitError(
            f"Not taken: {refused} of {len(imported.items)}. The site's next study file tells it."
        )
