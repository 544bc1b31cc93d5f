"""The `sitefit agent` commands by which people decide. Each has a twin in the console."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sitefit.cli.output import tell
from sitefit.errors import BadInput, SitefitError
from sitefit.wording import count_of
from sitefit_agent.cli.agent_options import HomeOption, NameOption, ReasonOption, StudyArgument, YesFlag
from sitefit_agent.cli.agent_text import print_holds, print_summary

if TYPE_CHECKING:
    from sitefit_agent.runtime.site import Site

EthicsOption = Annotated[str, typer.Option("--ethics", metavar="REFERENCE", help="The ethics reference.")]


def approve(
    study: StudyArgument,
    home: HomeOption,
    yes: YesFlag = False,
    name: NameOption = None,
    reason: ReasonOption = "",
    ethics: EthicsOption = "",
    expires: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day on which the approval holds.")
    ] = None,
    digest: Annotated[
        str | None, typer.Option(help="Approve only if the plan still has this digest.")
    ] = None,
) -> None:
    """Read a study in plain words, confirm its statement, and approve it."""
    from sitefit_agent.runtime import approvals, tasks
    from sitefit_agent.runtime.summary import summarise

    signed = approvals.signature(name, reason, ethics, expires)
    with refreshed_site(home, study) as site:
        task = tasks.of_study(site, study)[-1]
        if task.standing == tasks.DONE:
            tell(f"Study {task.study} has already run here, so there is nothing to approve.")
            return
        summary = summarise(site, approvals.open_task(site, study))
        print_summary(summary)
        _confirm("Does the statement describe this site's data, and do you approve the study?", yes=yes)
        approvals.approve(site, study, digest or summary.digest, signed, today=date.today())
        tell(f"{signed.name} approved {summary.study}. {approvals.next_step(site)}")


def refuse(
    study: StudyArgument,
    home: HomeOption,
    name: NameOption = None,
    reason: ReasonOption = "",
    ethics: EthicsOption = "",
) -> None:
    """Decline a study, or its held releases. The lead learns only that the site declined."""
    from sitefit_agent.runtime import approvals, courier

    signed = approvals.signature(name, reason, ethics)
    with refreshed_site(home, study) as site:
        approvals.refuse(site, study, signed)
        tell(f"{signed.name} refused {study}.")
        tell(courier.pass_on(site, study))


def release(
    study: StudyArgument,
    home: HomeOption,
    name: Annotated[str, typer.Option("--name", help="Who signs it off, for the audit log.")],
    reason: Annotated[str, typer.Option("--reason", help="Why it may leave, for the audit log.")],
    ethics: EthicsOption = "",
    digest: Annotated[
        list[str] | None, typer.Option(help="Sign off only the release with this digest. May be repeated.")
    ] = None,
    yes: YesFlag = False,
) -> None:
    """Sign off all of a study's held releases. It prints their exact bytes, and in a terminal asks first."""
    from sitefit_agent.runtime import approvals, courier, holds, tasks

    signed = approvals.signature(name, reason, ethics)
    with refreshed_site(home, study) as site:
        task = tasks.of_study(site, study)[-1]
        held = holds.of_task(site, task)
        if not held:
            raise BadInput(f"Nothing is held for {task.study}: it is {tasks.in_words(task)}")
        chosen = digest or [each.digest for each in held]
        print_holds([each for each in held if each.digest in chosen])
        _confirm("May these bytes leave the site?", yes=yes or not sys.stdin.isatty())
        holds.sign_off(site, study, chosen, signed)
        tell(f"{signed.name} signed off {count_of(len(chosen), 'release')} of {task.study}.")
        tell(courier.pass_on(site, study))


def withdraw(
    study: StudyArgument,
    home: HomeOption,
    yes: YesFlag = False,
    name: NameOption = None,
    reason: ReasonOption = "",
) -> None:
    """Leave a study, and have the site's results removed from its dashboard and its pooling."""
    from sitefit_agent.runtime import approvals, courier, tasks

    signed = approvals.signature(name, reason)
    with refreshed_site(home, study) as site:
        study = tasks.of_study(site, study)[-1].study
        _confirm(f"Withdraw from {study}? This cannot be undone.", yes=yes)
        approvals.withdraw(site, study, signed)
        tell(f"{signed.name} withdrew the site from {study}.")
        tell(courier.pass_on(site, study))


def pause(home: HomeOption, name: NameOption = None, reason: ReasonOption = "") -> None:
    """Stop all work and all releases until `resume`."""
    from sitefit_agent.runtime import approvals
    from sitefit_agent.runtime.site import open_site

    with open_site(home) as site:
        approvals.set_paused(site, True, approvals.signature(name, reason))
    tell("Paused. Nothing runs and no release leaves until `sitefit agent resume`.")


def resume(home: HomeOption, name: NameOption = None, reason: ReasonOption = "") -> None:
    """Carry on after `pause`."""
    from sitefit_agent.runtime import approvals
    from sitefit_agent.runtime.site import open_site

    with open_site(home) as site:
        approvals.set_paused(site, False, approvals.signature(name, reason))
    tell("Resumed.")


COMMANDS = (approve, refuse, release, withdraw, pause, resume)


@contextmanager
def refreshed_site(home: Path, study: str | None = None) -> Iterator["Site"]:
    """The site with its tasks brought up to date, or as it last knew them if the coordinator is away."""
    from sitefit_agent.runtime import courier, tasks
    from sitefit_agent.runtime.site import open_site

    with open_site(home) as site:
        try:
            if not site.by_file:
                with site.client() as client:
                    courier.fetch_tasks(site, client)
        except SitefitError as error:
            if study and not any(task.study in (study, f"{study}-develop") for task in tasks.all_tasks(site)):
                raise
            tell(f"{error} Going on with what the site last heard.")
        yield site


def _confirm(question: str, *, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInput("Nothing was decided: there is no terminal to ask at. Run it in one, or add --yes.")
    if not typer.confirm(f"\n{question}", err=True):
        raise SitefitError("Nothing was decided.")
