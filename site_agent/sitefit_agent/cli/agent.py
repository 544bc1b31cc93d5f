"""`sitefit agent`: joining a coordinator and running a site's agent."""

from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.arguments import flag, option
from sitefit.cli.output import tell
from sitefit.errors import BadInput
from sitefit_agent.cli import agent_decisions, agent_files, agent_governance, agent_records
from sitefit_agent.cli.agent_map import map_columns
from sitefit_agent.cli.agent_options import HomeOption, NameOption

app = typer.Typer(help="Run studies at a hospital, and control what leaves it.", rich_markup_mode=None)

DataOption = Annotated[Path, option("FILE", "The extract, or a dataset.toml that describes it.")]
PatientId = Annotated[str | None, option("COLUMN", "The column that identifies a patient.")]
OneRow = Annotated[bool, flag("one-row-per-patient", "No patient has more than one row.")]
DateColumn = Annotated[str | None, option("COLUMN", "The column of each row's date.")]


@app.command()
def join(
    invitation: Annotated[str, typer.Argument(help="The line that `sitefit site invite` printed.")],
    home: HomeOption,
    data: DataOption,
    patient_id: PatientId = None,
    one_row_per_patient: OneRow = False,
    date: DateColumn = None,
    standing_approval: Annotated[
        bool, flag("standing-approval", "Run studies without approving each one.")
    ] = False,
    proxy: Annotated[
        str | None, option("URL", "Always call through this proxy, and not HTTPS_PROXY.")
    ] = None,
    ca_file: Annotated[Path | None, option("FILE", "Trust these authorities too, such as a proxy's.")] = None,
    name: NameOption = None,
) -> None:
    """Check the data, then join a coordinator with a one-time invitation."""
    from sitefit.protocol.task import Invitation
    from sitefit_agent.consent import approvals
    from sitefit_agent.data.joining import first_dataset
    from sitefit_agent.store import network
    from sitefit_agent.store.home import Home
    from sitefit_agent.store.site import open_site
    from sitefit_agent.transport import enrolment

    invited, folder, actor = Invitation.decode(invitation), Home(home), approvals.signature(name).name
    dataset = first_dataset(data, patient_id=patient_id, one_row_per_patient=one_row_per_patient, date=date)
    again = folder.state_path.exists()
    route = network.chosen(folder, proxy=proxy, ca_file=ca_file)
    enrolment.join(folder, invited, dataset, route, standing_approval=standing_approval, actor=actor)
    with open_site(home) as site:
        approval = "standing approval" if site.policy().standing_approval else "approval of each study"
        tell(f"Joined {'by file' if site.by_file else site.url} as {site.name}, with {approval}.")
    if again:
        tell(f"{home} had joined before, so it keeps its dataset.toml, policy.toml and records.")
    if invited.signer:
        tell(f"Next: sitefit agent export --home {home} --out FILE, and send that file to the admin.")
        tell("If a study file came with the invitation, take it first with `sitefit agent import FILE`.")
    else:
        tell(f"Next: sitefit agent run --home {home}")


@app.command()
def run(
    home: HomeOption,
    warm_seconds: Annotated[
        float,
        typer.Option(min=1, max=86400, help="How long the worker waits for another task before it exits."),
    ] = 30,
) -> None:
    """Wait for studies and run the approved ones, until Ctrl-C."""
    import logging
    import signal
    from contextlib import suppress

    from sitefit_agent.runtime.supervisor import log, supervise

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    log.setLevel(logging.INFO)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        supervise(home, warm_seconds=warm_seconds)
    log.info("Stopped.")


for _command in (*agent_records.COMMANDS, *agent_decisions.COMMANDS, *agent_governance.COMMANDS):
    app.command()(_command)
app.command("map")(map_columns)
app.command("import")(agent_files.import_file)
app.command("export")(agent_files.export_file)


@app.command()
def add_dataset(
    dataset: Annotated[str, typer.Argument(metavar="NAME", help="What plans will call it.")],
    home: HomeOption,
    data: DataOption,
    patient_id: PatientId = None,
    one_row_per_patient: OneRow = False,
    date: DateColumn = None,
    name: NameOption = None,
) -> None:
    """Add a dataset that a plan can name, beside the main one."""
    from sitefit.files import make_private_folder
    from sitefit_agent.consent import approvals
    from sitefit_agent.data.joining import first_dataset
    from sitefit_agent.store import audit
    from sitefit_agent.store.site import open_site

    with open_site(home) as site:
        path, actor = site.home.dataset_path(dataset), approvals.signature(name).name
        if path.exists():
            raise BadInput(
                f"There is already a dataset called {dataset}. Edit {path}, or choose another name."
            )
        checked = first_dataset(
            data, patient_id=patient_id, one_row_per_patient=one_row_per_patient, date=date
        )
        make_private_folder(path.parent)
        with site.state.transaction():
            audit.record(site.state, "dataset_added", actor=actor, dataset=dataset)
            checked.save(path)
    tell(f'Wrote {path}. A plan chooses it with dataset = "{dataset}".')


@app.command()
def rotate_token(home: HomeOption, name: NameOption = None) -> None:
    """Replace the site's token. A running agent takes up the new one."""
    from sitefit_agent.consent import approvals
    from sitefit_agent.store.site import open_site
    from sitefit_agent.transport import enrolment
    from sitefit_agent.transport.connection import connect

    with open_site(home) as site, connect(site) as client:
        enrolment.rotate_token(site, client, actor=approvals.signature(name).name)
    tell("The site has a new token, and the old one no longer works.")
