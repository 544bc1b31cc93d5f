"""Asking for a secret. None is taken as an argument, which other users of the machine could see."""

import sys

import typer

from sitefit.errors import BadInput


def ask_secret(what: str, *, confirm: bool = False) -> str:
    """Ask at the terminal without showing it, or read one line of a pipe."""
    if sys.stdin.isatty():
        return typer.prompt(what, hide_input=True, confirmation_prompt=confirm, err=True)
    if secret := sys.stdin.readline().rstrip("\r\n"):
        return secret
    raise BadInput(f"No {what.lower()} was given. Run this in a terminal, or send it on standard input.")
