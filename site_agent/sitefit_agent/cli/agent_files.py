"""`sitefit agent import` and `sitefit agent export`, for a site with no network."""

from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.arguments import option
from sitefit.cli.output import JsonFlag, print_json, print_table, tell
from sitefit_agent.cli.agent_options import HomeOption, NameOption
from sitefit_agent.cli.agent_records import status


def import_file(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `sitefit site export` wrote.")],
    home: HomeOption,
    name: NameOption = None,
    as_json: JsonFlag = False,
) -> None:
    """With no network: take the studies, models and receipts in a signed study file."""
    from sitefit_agent.consent import approvals
    from sitefit_agent.store.site import open_site
    from sitefit_agent.transport import by_file

    with open_site(home) as site:
        is_new = by_file.take_study_file(site, file, actor=approvals.signature(name).name)
    tell(f"Imported {file}." if is_new else f"{file} was imported before, so nothing has changed.")
    status(home, as_json)
    tell("\nNext: `sitefit agent approve STUDY` for any that waits, then `sitefit agent export --out FILE`.")


def export_file(
    home: HomeOption,
    out: Annotated[Path, option("FILE", "Where to write it.")],
    name: NameOption = None,
    as_json: JsonFlag = False,
) -> None:
    """With no network: run the approved studies, then write all that may leave as a signed return file."""
    from sitefit.protocol.task import State
    from sitefit_agent.consent import approvals
    from sitefit_agent.runtime import batch
    from sitefit_agent.store import tasks
    from sitefit_agent.store.site import open_site
    from sitefit_agent.transport import by_file

    with open_site(home) as site:
        actor = approvals.signature(name).name
        by_file.check_by_file(site)
        policy, fault = site.readable_policy()
        if policy:
            batch.finish_work(site)
        else:
            tell(fault)
        written = by_file.write_return_file(site, out, actor=actor)
        unfinished = [tasks.by_id(site, item.task) for item in written.statuses]
    rows = [
        *((item.study, f"release {item.digest}") for item in written.releases),
        *((item.study, f"{item.status.state} {item.status.code or ''}") for item in written.statuses),
    ]
    if as_json:
        print_json(written)
    elif rows:
        print_table(("Study", "What the file carries"), rows)
    for task in unfinished:
        if (
            task.status.state in (State.AWAITING_APPROVAL, State.HELD, State.FAILED)
            or task.approval_was_too_old
        ):
            tell(f"{task.study}: {tasks.in_words(task)}")
    empty = "" if rows else " It carries no release or status, and only shows that the site has joined."
    tell(f"Wrote {out}, as text that anyone can read.{empty} Send it to the coordinator's admin.")
