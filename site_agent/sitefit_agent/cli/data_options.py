"""The options that every local command shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.arguments import option
from sitefit.errors import BadInput


@contextmanager
def _naming_the_option(context: typer.Context) -> Iterator[None]:
    """The reader's messages point to dataset.toml, which an agent has and a local command may not."""
    try:
        yield
    except BadInput as error:
        given = any(str(value).endswith(".toml") for value in context.params.values())
        if given or "dataset.toml" not in str(error):
            raise
        raise BadInput(
            f"{error}\nIf you have no dataset.toml, write one and pass it with --mapping."
        ) from None


def _mapping(context: typer.Context, path: Path | None) -> Path | None:
    if path is None:
        context.with_resource(_naming_the_option(context))
    return path


DataFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="A CSV, TSV, Excel or Parquet file, or a dataset.toml that names a source."
    ),
]
_OUTCOME = option("COLUMN", "The outcome's column.")
OutcomeOption = Annotated[str | None, _OUTCOME]
RequiredOutcome = Annotated[str, _OUTCOME]
PatientIdOption = Annotated[str | None, option("COLUMN", "Groups a patient's repeat visits.")]
DateOption = Annotated[str | None, option("COLUMN", "The column of dates.")]
MappingOption = Annotated[
    Path | None,
    typer.Option(
        "--mapping",
        metavar="FILE",
        callback=_mapping,
        help="A dataset.toml that maps columns, values and units.",
    ),
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="Fixes splits and resamples.")]
