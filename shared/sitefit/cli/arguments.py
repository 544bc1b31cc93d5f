"""Declaring and checking the arguments of commands."""

import atexit
import inspect
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import sitefit
from sitefit.errors import BadInput
from sitefit.wording import items


def option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning, show_default=False)


def flag(name: str, meaning: str) -> Any:
    return typer.Option(f"--{name}", help=meaning)


def list_option(metavar: str, meaning: str) -> Any:
    """For `Items`. A schema that takes them converts them, and names any that it cannot."""
    return typer.Option(metavar=metavar, help=meaning, show_default=False, parser=items)


# What a person typed with commas between. Typer would take a `list` for an option that is repeated.
Items = Sequence[str]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
ModelHorizon = Annotated[
    float | None, option("H", "One of the model's horizons, in its unit. By default the longest.")
]


def coordinator() -> "sitefit.Client":
    """A client of the coordinator that the user signed in to. It is closed when the command ends."""
    atexit.register((client := sitefit.Client()).close)
    return client


def passed_on(context: typer.Context, to: Callable[..., Any], **changed: Any) -> dict[str, Any]:
    """The command's options that a function or a schema takes under the same names, and those `changed`."""
    names = getattr(to, "model_fields", None) or inspect.signature(to).parameters
    return {name: value for name, value in context.params.items() if name in names} | changed


def check_outputs(*outputs: Path | None, inputs: Iterable[Path | None]) -> None:
    """Before the work, which may be long."""
    taken = [path for path in inputs if path]
    for path in filter(None, outputs):
        if any(_is_same(path, other) for other in taken):
            raise BadInput(
                f"{path} is given twice, and would be overwritten. Choose another name for the output."
            )
        if path.is_dir() or not path.parent.is_dir():
            raise BadInput(f"Cannot write {path}. Name a file in a folder that exists.")
        taken.append(path)


def _is_same(one: Path, other: Path) -> bool:
    """One file may have two names, as by a link or on a disk that ignores case."""
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()
