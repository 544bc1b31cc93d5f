"""`sitefit user`: people's accounts."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from sitefit.cli.arguments import coordinator, flag
from sitefit.cli.output import JsonFlag, print_json, print_listing, tell
from sitefit.cli.prompts import ask_secret

if TYPE_CHECKING:
    from sitefit.rest.people import User

app = typer.Typer(help="Add people, and set their roles and passwords.")

UserName = Annotated[str, typer.Argument(metavar="NAME", help="A short name or an e-mail address.")]
Role = Literal["admin", "lead", "viewer"]


@app.command()
def add(
    name: UserName,
    role: Annotated[Role, typer.Option(help="A lead runs studies, and a viewer reads them.")] = "viewer",
    password: Annotated[bool, flag("password", "Ask for a password to give them.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Add a user."""
    user = coordinator().add_user(
        name, role, password=ask_secret("Password", confirm=True) if password else None
    )
    if as_json:
        print_json(user)
        return
    print(f"Added {user.name} as {user.role}.")
    if not password:
        typed = shlex.quote(name)
        tell(f"Let them in with `sitefit user link {typed}` or `sitefit token create --user {typed}`.")


@app.command("list")
def list_users(as_json: JsonFlag = False) -> None:
    """List the users."""
    print_users(coordinator().users(), as_json)


@app.command()
def link(name: UserName) -> None:
    """Print a link that signs a user in to the dashboard, once, within an hour."""
    print(coordinator().sign_in_link(user=name))


@app.command()
def role(name: UserName, role: Annotated[Role, typer.Argument(help="Their new role.")]) -> None:
    """Change a user's role."""
    tell(f"{coordinator().change_user(name, role=role).name} is now {role}.")


@app.command()
def password(
    name: Annotated[
        str | None, typer.Argument(help="For an admin: whose password. By default, your own.")
    ] = None,
) -> None:
    """Set a password, of 12 characters or more. This ends the user's browser sessions."""
    client = coordinator()
    if name:
        client.change_user(name, password=ask_secret("New password", confirm=True))
    else:
        current = ask_secret("Current password") if client.me().has_password else ""
        client.change_password(ask_secret("New password", confirm=True), current=current)
    tell("The password is set.")


@app.command()
def disable(name: UserName) -> None:
    """Shut a user out, and revoke their tokens and sessions."""
    tell(f"{coordinator().change_user(name, disabled=True).name} is disabled.")


@app.command()
def enable(name: UserName) -> None:
    """Let a disabled user sign in again."""
    tell(f"{coordinator().change_user(name, disabled=False).name} is enabled.")


def print_users(users: Sequence["User"], as_json: bool) -> None:
    rows = [(each.name, each.role, "disabled" if each.disabled else "active") for each in users]
    print_listing({"users": users}, ["user", "role", "account"], rows, as_json)
