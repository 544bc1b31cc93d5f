"""The options that every local command shares."""

from pathlib import Path
from typing import Annotated

import typer

DataFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="A CSV, TSV, Excel or Parquet file, or a dataset.toml that names a source."
    ),
]
OutcomeOption = Annotated[
    str | None, typer.Option("--outcome", metavar="COLUMN", help="The outcome's column.")
]
PatientIdOption = Annotated[
    str | None, typer.Option("--patient-id", metavar="COLUMN", help="Groups a patient's repeat visits.")
]
DateOption = Annotated[str | None, typer.Option("--date", metavar="COLUMN", help="The column of dates.")]
MappingOption = Annotated[
    Path | None,
    typer.Option("--mapping", metavar="FILE", help="A dataset.toml that maps columns, values and units."),
]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="Fixes splits and resamples.")]
