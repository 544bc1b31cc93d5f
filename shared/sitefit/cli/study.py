"""`sitefit study`: submit a plan, follow it, correct it, read its results, and lock it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sitefit.cli import study_documents, study_output
from sitefit.cli.arguments import check_outputs, coordinator, flag, option
from sitefit.cli.output import FullFlag, JsonFlag, print_listing, print_results, tell
from sitefit.cli.user import print_users
from sitefit.errors import BadInput, SitefitError
from sitefit.progress import stage
from sitefit.wording import when

if TYPE_CHECKING:
    from sitefit.rest.study import Progress

app = typer.Typer(help="Run a study across sites, and read its results.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The study's name.")]
PlanFile = Annotated[Path, typer.Argument(metavar="PLAN.toml", help="The study's plan.")]
Reason = Annotated[str, typer.Option(help="Why. Sites see it, and the study's record keeps it.")]
OneSite = Annotated[str | None, typer.Option("--site", help="Only this site.")]
Wait = Annotated[bool, flag("wait", "Return once every task has ended or is held; exit 1 if one failed.")]


@app.command()
def submit(
    plan: PlanFile,
    wait: Wait = False,
    check: Annotated[
        bool, flag("check", "Submit nothing: say what would run, and what the report would lack.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Pin a plan's models, and give each of its sites a task."""
    client = coordinator()
    if check:
        study_output.print_check(client.check(plan), as_json)
        return
    progress = client.submit(plan)
    tell(f"Submitted {progress.study}. {progress.note if wait else ''}".strip())
    _follow(progress, wait, as_json)


@app.command()
def status(name: Name, wait: Wait = False, as_json: JsonFlag = False) -> None:
    """Show each site's state, why it has not finished, and the next step."""
    _follow(coordinator().status(name), wait, as_json)


@app.command()
def results(
    name: Name,
    site: Annotated[
        list[str] | None, typer.Option(help="Only this site. Each filter can be repeated.")
    ] = None,
    model: Annotated[list[str] | None, typer.Option(help="Only this model.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Only this method.")] = None,
    metric: Annotated[list[str] | None, typer.Option(help="Only this metric.")] = None,
    plan: Annotated[
        int | None, typer.Option(help="An earlier plan of an amended study, counting from 1.")
    ] = None,
    as_csv: Annotated[bool, flag("csv", "Print CSV, with one row for each estimate.")] = False,
    full: FullFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show the finding, each site's verdict and the main figures."""
    if as_csv and as_json:
        raise BadInput("Give either --csv or --json, not both.")
    client = coordinator()
    found = client.results(name, site=site, model=model, method=method, metric=metric, plan=plan)
    # The short table has one method and few metrics, so it might lack the ones that were asked for.
    full = full or bool(method or metric)
    print_results(found, full=full, as_json=as_json, as_csv=as_csv)
    if (site or model or method or metric) and not any(each.metrics for each in found.results):
        tell("No site's result matches these filters. Leave them out to see what the study has.")
    if plan is None:
        study_output.tell_who_is_missing(client.status(name))


@app.command("list")
def list_studies(as_json: JsonFlag = False) -> None:
    """List the studies that you may see, newest first."""
    studies = coordinator().studies()
    header = ["study", "state", "sites done", "outcome", "lead", "submitted"]
    rows = [
        (
            each.name,
            each.state,
            f"{each.sites_done} of {each.sites}",
            each.outcome,
            each.lead,
            when(each.created_at),
        )
        for each in studies
    ]
    none = "You have no study yet. Start one with `sitefit study submit PLAN.toml`."
    print_listing({"studies": studies}, header, rows, as_json, none)


@app.command()
def history(name: Name, as_json: JsonFlag = False) -> None:
    """Show every plan and every revision at every site, with its reason."""
    study_output.print_history(coordinator().study(name), as_json)


@app.command()
def cancel(name: Name, site: OneSite = None, as_json: JsonFlag = False) -> None:
    """Cancel the tasks that are open. What is done stays done."""
    study_output.print_progress(coordinator().cancel(name, site=site), as_json)


@app.command()
def retry(name: Name, site: OneSite = None, wait: Wait = False, as_json: JsonFlag = False) -> None:
    """Ask again of the sites whose task ended with no result."""
    _follow(coordinator().retry(name, site=site), wait, as_json)


@app.command()
def add_site(
    name: Name,
    site: Annotated[str, typer.Argument(metavar="SITE", help="The site to add.")],
    wait: Wait = False,
    as_json: JsonFlag = False,
) -> None:
    """Add a late site. No other site's approval changes."""
    _follow(coordinator().add_site(name, site), wait, as_json)


@app.command()
def rerun(
    name: Name,
    site: Annotated[str, typer.Option(help="The site that has corrected its data.")],
    reason: Reason,
    wait: Wait = False,
    as_json: JsonFlag = False,
) -> None:
    """Ask a site for a revision that supersedes its result. The earlier one is kept."""
    _follow(coordinator().rerun(name, site=site, reason=reason), wait, as_json)


@app.command()
def amend(plan: PlanFile, reason: Reason, wait: Wait = False, as_json: JsonFlag = False) -> None:
    """Replace the plan of the study of the same name. Each site approves the difference, and runs again."""
    _follow(coordinator().amend(plan, reason=reason), wait, as_json)


@app.command()
def proceed(name: Name, wait: Wait = False, as_json: JsonFlag = False) -> None:
    """Evaluate the models that sites have developed so far, without waiting for the rest."""
    _follow(coordinator().proceed(name), wait, as_json)


@app.command()
def members(
    name: Name,
    add: Annotated[list[str] | None, option("USER", "Let this user see the study.")] = None,
    remove: Annotated[list[str] | None, option("USER", "Take it out of their sight.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List, add and remove the people who may see a study."""
    client = coordinator()
    for user in add or ():
        client.add_member(name, user)
    # Read first, since a lead who leaves the study can no longer list it.
    present, leaving = client.members(name), {user.lower() for user in remove or ()}
    for user in remove or ():
        client.remove_member(name, user)
    print_users([user for user in present if user.name not in leaving], as_json)


@app.command()
def lock(
    name: Name,
    out: Annotated[Path | None, option("FILE", "By default, NAME.zip.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Freeze a study for good, and write its archive. Run it again for another copy."""
    from sitefit.archive import Archive
    from sitefit.files import write_atomically

    path = out or Path(f"{name}.zip")
    check_outputs(path, inputs=())
    client = coordinator()
    client.lock(name)
    content = client.archive(name)
    if out is None and path.exists() and path.read_bytes() != content:
        raise BadInput(f"{name} is locked, but {path} exists and differs. Run this again with --out FILE.")
    write_atomically(path, content)
    study_output.print_lock(Archive.from_bytes(content), path, content, as_json)


@app.command()
def rebuild(
    archive: Annotated[Path, typer.Argument(metavar="ARCHIVE", help="What `sitefit study lock` wrote.")],
    full: FullFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Derive a locked study's results again from its archive, with no coordinator."""
    from sitefit.archive import Archive

    loaded = Archive.load(archive)
    rebuilt = loaded.rebuild()
    print_results(rebuilt, full=full, as_json=as_json)
    if not loaded.agrees_with(rebuilt):
        versions = ", ".join(f"{package} {version}" for package, version in loaded.versions.items())
        raise SitefitError(
            f"These differ from the results in {archive}, derived by {versions}. Install those."
        )
    tell(f"These are the same as the results stored in {archive}.")


app.command()(study_documents.report)
app.command()(study_documents.pack)


def _follow(progress: "Progress", wait: bool, as_json: bool) -> None:
    if wait:
        with stage(f"Waiting for {progress.study}", "sites done"):
            progress = coordinator().wait(progress.study, on_change=study_output.ProgressPrinter())
    study_output.print_progress(progress, as_json)
    if wait and progress.failed:
        sys.stdout.flush()
        raise SitefitError(f"The study failed at {', '.join(progress.failed)}.")
