"""`sitefit demo` and `sitefit simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.arguments import Items, flag, list_option, option
from sitefit.cli.output import JsonFlag, tell
from sitefit.errors import BadInput
from sitefit_agent.cli.data_options import (
    MappingOption,
    OutcomeOption,
    PatientIdOption,
)
from sitefit_agent.cli.outcome_options import CompetingOption, HorizonOption, TimeOption, TimeUnitOption

# The other options describe a file of the user's own.
_OF_ANY_DEMO = ("folder", "port", "leave", "as_json", "patients")

PatientsOption = Annotated[
    int | None, typer.Option(min=1000, metavar="N", help="The most patients at any simulated hospital.")
]


def demo(
    context: typer.Context,
    folder: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="Keep the demo's files here. By default they are removed."),
    ] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default, any free port.")] = None,
    leave: Annotated[bool, flag("exit", "Stop once the results are printed.")] = False,
    as_json: JsonFlag = False,
    patients: PatientsOption = None,
    data: Annotated[
        Path | None, option("FILE", "A multi-centre file, in place of simulated hospitals.")
    ] = None,
    site_column: Annotated[str | None, option("COLUMN", "Says whose patient a row is.")] = None,
    outcome: OutcomeOption = None,
    features: Annotated[Items, list_option("A,B,…", "The predictors' columns.")] = "",
    sites: Annotated[Items, list_option("S,T,…", "By default, the eight largest.")] = "",
    time: TimeOption = None,
    time_unit: TimeUnitOption = None,
    horizon: HorizonOption = None,
    competing: CompetingOption = None,
    patient_id: PatientIdOption = None,
    mapping: MappingOption = None,
) -> None:
    """Run a whole study on this machine, with a real coordinator and a real agent for each hospital."""
    from functools import partial

    from sitefit_agent.data.snapshot import Snapshot
    from sitefit_agent.demo import scenario, show

    prepare: show.Prepare = partial(scenario.simulated, most_patients=patients)
    if data and site_column and outcome and features:
        if patients:
            raise BadInput("--patients sizes the simulated hospitals. Leave it out, or leave out --data.")
        snapshot = Snapshot.of(data, mapping=mapping, patient_id=patient_id)
        prepare = partial(
            scenario.from_file,
            snapshot=snapshot.with_follow_up(outcome, time=time, competing=competing or (), unit=time_unit),
            horizon=horizon,
            site_column=site_column,
            outcome=outcome,
            features=features,
            sites=sites,
        )
    elif any(value for name, value in context.params.items() if name not in _OF_ANY_DEMO):
        raise BadInput(
            "To run on your own file, give all of --data, --site-column, --outcome and --features."
        )
    show.show(prepare, folder, port, as_json=as_json, stay=not leave)


def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that is new or empty.")],
    patients: PatientsOption = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other patients.")] = 0,
) -> None:
    """Write the extracts of the demo's four fictional hospitals, to try the other commands on."""
    from sitefit_agent.demo.extracts import write_hospitals

    for path in write_hospitals(folder, most_patients=patients, seed=seed):
        print(path)
    tell("These patients are simulated. Give a command the .toml in place of the .csv beside it.")
