"""`sitefit token`: API tokens and browser sessions."""

from typing import TYPE_CHECKING, Annotated

import typer

from sitefit.cli.arguments import coordinator, option
from sitefit.cli.output import JsonFlag, print_json, print_listing, tell
from sitefit.wording import when

if TYPE_CHECKING:
    from sitefit.rest.people import IssuedToken

app = typer.Typer(help="Create, rotate and revoke API tokens.")

TokenId = Annotated[str, typer.Argument(metavar="ID", help="As `sitefit token list` shows it.")]


@app.command()
def create(
    label: Annotated[str, typer.Argument(help="What it is for.")] = "API",
    days: Annotated[float | None, typer.Option(help="By default it lasts until it is revoked.")] = None,
    user: Annotated[str | None, option("NAME", "For an admin: whose token it is.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a new token. It is shown this once."""
    _show(coordinator().create_token(label, days=days, user=user), as_json)


@app.command("list")
def list_tokens(as_json: JsonFlag = False) -> None:
    """List your tokens and browser sessions. An admin sees everyone's."""
    tokens = coordinator().tokens()
    rows = [
        (each.id, each.user, each.kind, each.label, when(each.created_at), when(each.expires_at))
        for each in tokens
    ]
    print_listing({"tokens": tokens}, ["id", "user", "kind", "label", "created", "expires"], rows, as_json)


@app.command()
def rotate(token_id: TokenId, as_json: JsonFlag = False) -> None:
    """Replace a token, and print the new one. The old one stops working at once."""
    _show(coordinator().rotate_token(token_id), as_json)
    tell("If you signed in with the old one, run `sitefit login` with this one.")


@app.command()
def revoke(token_id: TokenId) -> None:
    """Revoke a token, or end a browser's session."""
    coordinator().revoke_token(token_id)
    tell(f"Revoked {token_id}.")


def _show(token: "IssuedToken", as_json: bool) -> None:
    if as_json:
        print_json(token)
        return
    print(token.secret, flush=True)
    tell(f"This is token {token.id} of {token.user}. Keep it now: it cannot be shown again.")
