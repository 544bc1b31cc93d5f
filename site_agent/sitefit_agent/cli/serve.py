"""`sitefit serve` and `sitefit predictions`."""

from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.arguments import ModelHorizon, check_outputs, flag, option
from sitefit.cli.output import JsonFlag, print_json, tell
from sitefit_agent.cli.data_options import MappingOption


def serve(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model file. Replace it to serve a new model.")
    ],
    home: Annotated[Path, option("DIR", "Where to keep the token and the log of predictions.")],
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8480,
    host: Annotated[str, option("ADDRESS", "Where to listen. Beyond loopback it needs TLS.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, option("FILE", "The service's certificate chain, in PEM.")] = None,
    tls_key: Annotated[Path | None, option("FILE", "Its private key, in PEM.")] = None,
    silent: Annotated[bool, flag("silent", "Log each risk and return none.")] = False,
    keep_days: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=36500, help="Erase older entries. Remembered; at first 730."),
    ] = None,
    mapping: MappingOption = None,
    horizon: ModelHorizon = None,
) -> None:
    """Score patients over HTTP at the site, and log each prediction."""
    from sitefit_agent.data.dataset import Dataset
    from sitefit_agent.scoring import server
    from sitefit_agent.scoring.service import Service

    stated = Dataset.load(mapping) if mapping else None
    server.serve(
        server.Address(host, port, tls_cert, tls_key),
        lambda: Service(model, home, mapping=stated, horizon=horizon, silent=silent, keep_days=keep_days),
        tell,
    )


def predictions(
    home: Annotated[Path, typer.Argument(metavar="DIR", help="The home of `sitefit serve`.")],
    out: Annotated[Path, option("FILE.csv", "Where to write the table. It holds patients' data.")],
    outcomes: Annotated[
        Path | None, option("FILE", "A table with a row for each prediction_id, or each patient_id.")
    ] = None,
    patient_id: Annotated[str | None, option("COLUMN", "Its column of patients, under another name.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the log of predictions as a table, joined to outcomes. It stays at the site."""
    from sitefit.files import write_atomically
    from sitefit_agent.local.extraction import extracted
    from sitefit_agent.scoring.joined_log import joined_log
    from sitefit_agent.scoring.log import DATASET_FILE, LOG_FILE
    from sitefit_agent.scoring.server import TOKEN_FILE

    check_outputs(out, inputs=[outcomes, *(home / name for name in (LOG_FILE, DATASET_FILE, TOKEN_FILE))])
    table = extracted(joined_log(home, outcomes, patient_id))
    write_atomically(out, table.csv)
    tell(*table.notes, f"Wrote {table.rows:,} predictions to {out}.")
    if as_json:
        print_json({"file": str(out), "rows": table.rows, "columns": table.columns, "notes": table.notes})
