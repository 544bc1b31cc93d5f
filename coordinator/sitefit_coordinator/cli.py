"""`sitefit coordinator`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from sitefit.cli.arguments import coordinator, flag, option, passed_on
from sitefit.cli.loading import loading
from sitefit.cli.output import JsonFlag, print_listing, tell
from sitefit.errors import BadInput
from sitefit.wording import when

app = typer.Typer(help="Run the coordinator, which holds models, studies and released results.")

HomeOption = Annotated[Path, option("DIR", "The coordinator's own folder.")]
DatabaseOption = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        envvar="SITEFIT_DATABASE",
        help="postgresql://USER:PASSWORD@HOST/NAME. By default, SQLite in DIR.",
    ),
]


@app.command()
def serve(
    context: typer.Context,
    home: HomeOption,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8470,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, only TLS is served.")
    ] = "127.0.0.1",
    database: DatabaseOption = None,
    public_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="SITEFIT_PUBLIC_URL",
            help="The address to put in invitations and links. By default, the one that the caller used.",
        ),
    ] = None,
    tls: Annotated[
        bool, flag("tls", "Serve TLS even on loopback or behind a proxy, as its own authority.")
    ] = False,
    tls_cert: Annotated[
        Path | None,
        typer.Option(metavar="FILE", envvar="SITEFIT_TLS_CERT", help="Your own certificate and its chain."),
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(metavar="FILE", envvar="SITEFIT_TLS_KEY", help="That certificate's key.")
    ] = None,
    behind_proxy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ADDRESS",
            envvar="SITEFIT_BEHIND_PROXY",
            help="Serve plain HTTP to this reverse proxy or network alone, which must serve TLS. Repeatable.",
        ),
    ] = None,
    log_level: Annotated[
        Literal["info", "warning"], typer.Option(help="info logs each request as well as faults.")
    ] = "info",
) -> None:
    """Serve the API and the dashboard. The first start writes DIR/admin-token."""
    with loading():
        from sitefit_coordinator import server
        from sitefit_coordinator.serving import logs
        from sitefit_coordinator.serving.exposure import NetworkOptions

        server.load_ahead()

    named = passed_on(context, NetworkOptions, certificate=tls_cert, key=tls_key, proxies=behind_proxy or ())
    exposure = NetworkOptions(**named)
    logs.configure(log_level)
    server.serve(home, exposure, port=port, database=database)


@app.command()
def backup(
    home: HomeOption,
    out: Annotated[Path, option("FILE", "A file that does not exist yet.")],
    database: DatabaseOption = None,
) -> None:
    """Save all that the coordinator holds, as of one moment. It may go on serving."""
    from sitefit_coordinator.backup import back_up

    saved = back_up(home, database, out)
    tell(f"Saved {saved.contents} to {out}. Keep it as private as the database.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `backup` wrote.")],
    home: HomeOption,
    database: DatabaseOption = None,
) -> None:
    """Fill a new home, or an empty database, from a backup."""
    from sitefit_coordinator import backup
    from sitefit_coordinator.coordinator import ADMIN_TOKEN_FILE

    saved = backup.restore(file, home, database)
    tell(f"Restored {saved.contents}, as of {when(saved.made_at)}.")
    if (home / ADMIN_TOKEN_FILE).exists():
        tell(f"The admin's token is in {home / ADMIN_TOKEN_FILE}.")
    tell("Serve it at the same address, and the agents will send again what the backup lacks.")
    tell("Repeat what people did after that time, beginning with any revocation of a site, user or token.")


@app.command()
def admin_token(home: HomeOption, database: DatabaseOption = None) -> None:
    """Replace DIR/admin-token, if it is lost or has been seen. The old one stops working."""
    from sitefit_coordinator.coordinator import ADMIN_TOKEN_FILE, open_database, write_admin_token
    from sitefit_coordinator.store.database import SQLITE_FILE

    if not (database or (home / SQLITE_FILE).exists()):
        raise BadInput(f"{home} holds no coordinator's database. Check --home, or give --database.")
    store = open_database(home, database)
    with store.write() as tx:
        write_admin_token(tx, home)
    store.close()
    tell(f"The admin's new token is in {home / ADMIN_TOKEN_FILE}.")


@app.command()
def audit(
    subject: Annotated[str | None, typer.Option(help="Only this study, site, user or model@version.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the audit trail of the coordinator that you are signed in to, as an admin."""
    entries = coordinator().audit(subject=subject)
    rows = [
        (each.number, when(each.at), each.actor, each.action, each.subject, each.detail) for each in entries
    ]
    print_listing({"entries": entries}, ["number", "at", "who", "action", "subject", "detail"], rows, as_json)


@app.command()
def webhook(
    url: Annotated[
        str | None, typer.Argument(help="Where to post. By default, show the present one.")
    ] = None,
    clear: Annotated[bool, flag("clear", "Post alerts nowhere.")] = False,
) -> None:
    """Show or set where the coordinator that you are signed in to posts drift alerts."""
    if url and clear:
        raise BadInput("Give either an address or --clear, not both.")
    client = coordinator()
    if url or clear:
        client.set_webhook(url)
    print(client.webhook() or "No webhook is set.")
