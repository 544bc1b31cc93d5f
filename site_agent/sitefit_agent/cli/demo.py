"""`sitefit demo`."""

from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.output import JsonFlag
from sitefit.errors import BadInput
from sitefit_agent.cli.data_options import MappingOption, OutcomeOption, PatientIdOption


def demo(
    folder: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="Keep the demo's files here. By default they are removed."),
    ] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default, any free port.")] = None,
    leave: Annotated[bool, typer.Option("--exit", help="Stop once the results are printed.")] = False,
    json: JsonFlag = False,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A multi-centre file, in place of simulated hospitals."),
    ] = None,
    site_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Says whose patient a row is.")
    ] = None,
    outcome: OutcomeOption = None,
    features: Annotated[str, typer.Option(metavar="A,B,…", help="The predictors' columns.")] = "",
    sites: Annotated[str, typer.Option(metavar="S,T,…", help="By default, the eight largest.")] = "",
    patient_id: PatientIdOption = None,
    mapping: MappingOption = None,
) -> None:
    """Run a whole study on this machine, with a real coordinator and a real agent for each hospital."""
    from functools import partial

    from sitefit_agent.data.snapshot import Snapshot
    from sitefit_agent.demo import scenario, show

    prepare: show.Prepare = scenario.simulated
    if data and site_column and outcome and features:
        prepare = partial(
            scenario.from_file,
            snapshot=Snapshot.of(data, mapping=mapping, patient_id=patient_id),
            site_column=site_column,
            outcome=outcome,
            features=_names(features),
            sites=_names(sites),
        )
    elif any((data, site_column, outcome, features, sites, patient_id, mapping)):
        raise BadInput(
            "To run on your own file, give all of --data, --site-column, --outcome and --features."
        )
    show.show(prepare, folder, port, json=json, stay=not leave)


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]
