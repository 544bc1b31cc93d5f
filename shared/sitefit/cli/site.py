"""`sitefit site`: invite hospitals, see who is there, and shut one out."""

from typing import Annotated

import typer

from sitefit.cli.output import JsonFlag, print_json, print_table, tell, when

app = typer.Typer(help="Invite, list and revoke sites.")

SiteName = Annotated[str, typer.Argument(metavar="NAME", help="The site's name, as readers should see it.")]


@app.command()
def invite(
    name: SiteName,
    days: Annotated[float, typer.Option(help="How long the invitation lasts.")] = 7,
    as_json: JsonFlag = False,
) -> None:
    """Print a one-time invitation for `sitefit agent join`. Invite a site again if it has lost its folder."""
    from sitefit import Client

    with Client() as client:
        issued = client.invitation(name, days=days)
    if as_json:
        print_json(issued)
        return
    print(issued.invitation, flush=True)
    tell(f"Send this to {issued.site} privately. It works once, until {when(issued.expires_at)}.")
    if issued.replaces_agent:
        tell("This site has joined before. Its present agent stops working when this invitation is used.")


@app.command("list")
def list_sites(as_json: JsonFlag = False) -> None:
    """List the sites, and when each agent was last seen."""
    from sitefit import Client

    with Client() as client:
        sites = client.sites()
    if as_json:
        print_json({"sites": sites})
    elif sites:
        print_table(
            ["site", "state", "agent", "last seen", "version"],
            [
                (
                    each.name,
                    each.state,
                    "online" if each.online else "offline",
                    when(each.last_seen),
                    each.version,
                )
                for each in sites
            ],
        )
    else:
        print("There is no site yet. Add one with `sitefit site invite NAME`.")


@app.command()
def revoke(name: SiteName, as_json: JsonFlag = False) -> None:
    """Void a site's token and invitation, and cancel its open tasks. Its results stay."""
    from sitefit import Client

    with Client() as client:
        site = client.revoke_site(name)
    if as_json:
        print_json(site)
    else:
        print(f"Revoked {site.name}. A new invitation would let it back in.")
