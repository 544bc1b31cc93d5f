"""`sitefit extract`."""

from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.arguments import option
from sitefit.cli.output import JsonFlag, print_json, tell
from sitefit.errors import BadInput


def extract(
    dataset: Annotated[
        Path, typer.Argument(metavar="DATASET.toml", help="Names the sources and the columns.")
    ],
    out: Annotated[Path, option("FILE.csv", "Where to write the table. It holds patients' data.")],
    model: Annotated[
        Path | None, option("FILE", "Write this model's features as it would get them, in its own units.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Build the table that studies would use, for you to inspect. It stays at the site."""
    from sitefit.files import write_atomically
    from sitefit.models.model import Model
    from sitefit_agent.data.dataset import Dataset
    from sitefit_agent.data.snapshot import Snapshot
    from sitefit_agent.local.extraction import extracted

    described, loaded = Dataset.load(dataset), Model.load(model) if model else None
    inputs = (path.resolve() for path in (dataset, *described.files, *filter(None, [model])))
    if any(out.resolve().is_relative_to(path) for path in inputs):
        raise BadInput(f"{out} is one of the inputs, or in a folder that is. Choose another place for --out.")
    table = extracted(Snapshot.read(described), loaded)
    write_atomically(out, table.csv)
    tell(*table.notes, f"Wrote {table.rows:,} rows of {len(table.columns):,} columns to {out}.")
    if as_json:
        print_json({"file": str(out), "rows": table.rows, "columns": table.columns, "notes": table.notes})
