"""Declaring and checking the arguments of local commands."""

from pathlib import Path
from typing import Any

import typer

from sitefit.errors import BadInput


def option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning, show_default=False)


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def check_outputs(outputs: list[Path], *, inputs: list[Path]) -> None:
    """Before the work, which may be long."""
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in taken:
            raise BadInput(
                f"{path} is given twice, and would be overwritten. Choose another name for the output."
            )
        if path.is_dir() or not path.parent.is_dir():
            raise BadInput(f"Cannot write {path}. Name a file in a folder that exists.")
        taken.add(path.resolve())
