"""Asking at the terminal. No secret is taken as an argument, which other users of the machine could see."""

import sys

import typer

from sitefit.errors import BadInput, SitefitError


def ask_secret(what: str, *, confirm: bool = False) -> str:
    """Ask at the terminal without showing it, or read one line of a pipe."""
    sys.stderr.flush()  # clears the line of progress, which the terminal's own prompt would not
    if sys.stdin.isatty():
        return typer.prompt(what, hide_input=True, confirmation_prompt=confirm, err=True)
    if secret := sys.stdin.readline().rstrip("\r\n"):
        return secret
    raise BadInput(f"No {what.lower()} was given. Run this in a terminal, or send it on standard input.")


def ask_to_go_on(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInput("Nothing was decided: there is no terminal to ask at. Run it in one, or add --yes.")
    if not typer.confirm(f"\n{question}", err=True):
        raise SitefitError("Nothing was decided.")
