"""`sitefit login` and `sitefit logout`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import sitefit
from sitefit.cli.arguments import coordinator, flag, option
from sitefit.cli.output import tell
from sitefit.cli.prompts import ask_secret
from sitefit.errors import BadInput


def login(
    url: Annotated[str | None, typer.Argument(metavar="URL", help="The coordinator's address.")] = None,
    user: Annotated[str | None, option("NAME", "Sign in with this user's password.")] = None,
    token_file: Annotated[
        Path | None, option("FILE", "Read the token from a file, such as DIR/admin-token.")
    ] = None,
    link: Annotated[
        bool, flag("link", "Print a one-time link that signs a browser in to the dashboard.")
    ] = False,
    authority: Annotated[
        str | None, option("FINGERPRINT", "Trust the coordinator's own authority, as it printed it.")
    ] = None,
    ca_file: Annotated[Path | None, option("FILE", "Trust these authorities too, such as a proxy's.")] = None,
) -> None:
    """Sign in to a coordinator, and save it for later commands. With no option, asks for a token."""
    from sitefit.api import log_in
    from sitefit.client import checked_url, trusting
    from sitefit.files import read_bytes
    from sitefit.profile import Profile
    from sitefit.route import Route

    if user and token_file:
        raise BadInput("Give either --user or --token-file, not both.")
    if link and not (url or user or token_file or authority or ca_file):
        print(coordinator().sign_in_link())
        return
    if not (url := url or os.environ.get("SITEFIT_URL")):
        raise BadInput("Give the coordinator's address, as in `sitefit login https://sitefit.example.org`.")
    checked_url(url)
    route = trusting(url, authority, Route(ca_file=ca_file and ca_file.absolute()))
    if user:
        token = log_in(url, user, ask_secret("Password"), route=route).secret
    elif token_file:
        token = read_bytes(token_file, limit=1 << 20).decode(errors="replace")
    else:
        token = os.environ.get("SITEFIT_TOKEN") or ask_secret("Token")
    if not token.strip():
        if token_file:
            raise BadInput(f"{token_file} is empty. Give the file that holds the token.")
        raise BadInput("The token is blank. Copy it again, and check SITEFIT_TOKEN if it is set.")
    with sitefit.Client(url, token, route=route) as client:
        me = client.me()
        Profile(url=client.url, token=client.token, owns_token=bool(user), route=route).save()
        tell(f"Signed in to {client.url} as {me.name} ({me.role}).")
        if link:
            print(client.sign_in_link())


def logout() -> None:
    """Forget the saved coordinator. A token that `login --user` made is revoked too."""
    from sitefit.client import Rejected
    from sitefit.profile import profile_path, saved_profile

    if (saved := saved_profile()) is None:
        tell("You are not signed in.")
        return
    profile_path().unlink()
    tell(f"Signed out of {saved.url}.")
    if saved.owns_token:
        with sitefit.Client(saved.url, saved.token, route=saved.route) as client, suppress(Rejected):
            client.log_out()
