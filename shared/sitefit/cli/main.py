"""Finds commands through entry points, and turns errors into messages and exit statuses."""

import atexit
import gc
import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sitefit.cli.encoding import tolerate_any_encoding
from sitefit.cli.loading import prepare_libraries
from sitefit.cli.progress_line import showing_progress
from sitefit.errors import SitefitError


@cache
def _commands() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="sitefit.commands")}


class _LazyGroup(TyperGroup):
    """Imports a command only when it is called or listed, so that each starts quickly."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_commands())

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _commands():
            return None
        target = _commands()[cmd_name].load()
        holder = typer.Typer(add_completion=False, rich_markup_mode=None)
        if isinstance(target, typer.Typer):
            holder.add_typer(target, name=cmd_name, no_args_is_help=True)
        else:
            holder.command(cmd_name)(target)
        return typer.main.get_group(holder).commands[cmd_name]


def _print_version(asked: bool) -> None:
    if asked:
        from sitefit.version import __version__

        print(__version__)
        raise typer.Exit


app = typer.Typer(
    cls=_LazyGroup,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find out whether a clinical prediction model works at each hospital, without moving patient data."""


def main() -> None:
    # Libraries make many objects that live for good. Searching them for garbage, as they load and again at
    # the exit, would take up to a third of a command's time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    prepare_libraries()
    tolerate_any_encoding()
    try:
        with showing_progress():
            app(prog_name="sitefit")
    except SitefitError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
