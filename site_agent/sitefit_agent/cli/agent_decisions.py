"""The `sitefit agent` commands by which people decide. Each has a twin in the console."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sitefit.cli.arguments import flag, option
from sitefit.cli.output import tell
from sitefit.cli.prompts import ask_to_go_on
from sitefit.errors import BadInput, SitefitError
from sitefit.wording import count_of
from sitefit_agent.cli.agent_options import HomeOption, NameOption, ReasonOption, StudyArgument, YesFlag
from sitefit_agent.cli.agent_text import print_holds, print_section, print_standing, print_summary

if TYPE_CHECKING:
    from sitefit_agent.consent.approvals import Signatory
    from sitefit_agent.consent.holds import HeldRelease
    from sitefit_agent.consent.study_review import StudyReview
    from sitefit_agent.store.site import Site

# How long a command waits for the coordinator before it goes on with what the site knows.
PATIENCE_SECONDS = 5

EthicsOption = Annotated[str, option("REFERENCE", "The ethics reference.")]
SeenOption = Annotated[
    str | None, option("MARK", "Decide only if nothing has changed since `show` printed this mark.")
]
ReleaseDigests = Annotated[
    list[str] | None,
    typer.Option("--digest", help="Only the held release with this digest. May be repeated."),
]


def approve(
    study: StudyArgument,
    home: HomeOption,
    yes: YesFlag = False,
    name: NameOption = None,
    reason: ReasonOption = "",
    ethics: EthicsOption = "",
    expires: Annotated[str | None, option("YYYY-MM-DD", "The last day on which the approval holds.")] = None,
    digest: Annotated[
        str | None, typer.Option(help="Approve only if the plan still has this digest.")
    ] = None,
    seen: SeenOption = None,
) -> None:
    """Read a study in plain words, confirm its statement, and approve it."""
    from sitefit_agent.consent import approvals, decisions
    from sitefit_agent.consent.study_review import review_of
    from sitefit_agent.store import tasks

    signed = approvals.signature(name, reason, ethics, expires)
    with refreshed_site(home, study, models=True) as site:
        read = review_of(site, study, seen=seen)
        task = read.task
        if seen is None and task.standing == tasks.DONE and not (read.summary and read.summary.uncovered):
            tell(f"Study {task.study} has already run here, so there is nothing to approve.")
            return
        if seen is None:
            decisions.check_approvable(site, task, today=date.today())
        if read.summary is None:
            raise BadInput(read.policy_fault or f"Study {task.study} is {tasks.in_words(task)}")
        if digest not in (None, read.summary.digest):
            raise BadInput(f"The plan of {task.study} is no longer the one with that digest. Read it again.")
        print_summary(read.summary)
        print_standing(read)
        ask_to_go_on("Does the statement describe this site's data, and do you approve the study?", yes=yes)
        is_new = decisions.approve(site, study, signed, seen=read.seen, today=date.today())
        tell(_outcome(is_new, f"{signed.name} approved {task.study}. {approvals.next_step(site, task)}"))


def refuse(
    study: StudyArgument,
    home: HomeOption,
    name: NameOption = None,
    reason: ReasonOption = "",
    ethics: EthicsOption = "",
    digest: ReleaseDigests = None,
    whole: Annotated[
        bool, flag("whole", "End the study, even if periods or withheld parts are held.")
    ] = False,
    seen: SeenOption = None,
) -> None:
    """Decline a study, or just its held periods and withheld parts. The lead learns no reason."""
    from sitefit_agent.consent import approvals, decisions
    from sitefit_agent.consent.study_review import review_of
    from sitefit_agent.transport import upload

    signed = approvals.signature(name, reason, ethics)
    if whole and digest:
        raise BadInput("--whole ends the study, and --digest refuses one release of it. Give one of them.")
    with refreshed_site(home, study) as site:
        read = review_of(site, study, seen=seen)
        print_standing(read, heading=True)
        alone = not whole and all(each.is_optional for each in read.held)
        goes_on = f"The rest of {read.task.study} stands. To end the study, add --whole."
        if digest or (alone and read.held):
            chosen = digest or [each.digest for each in read.held]
            is_new = decisions.discard(site, study, chosen, signed, seen=read.seen)
            tell(_outcome(is_new, f"{signed.name} refused {count_of(len(chosen), 'release')}. {goes_on}"))
        elif alone and _last_was("discarded", read):
            tell(_outcome(False, f"{read.decisions[-1].words} {goes_on}"))
        else:
            is_new = decisions.refuse(site, study, signed, seen=read.seen)
            tell(_outcome(is_new, f"The site refused {read.task.study}."))
            tell(upload.pass_on(site, study, seconds=PATIENCE_SECONDS))


def release(
    study: StudyArgument,
    home: HomeOption,
    name: Annotated[str, typer.Option("--name", help="Who signs it off, for the audit log.")],
    reason: Annotated[str, typer.Option("--reason", help="Why it may leave, for the audit log.")],
    ethics: EthicsOption = "",
    digest: ReleaseDigests = None,
    yes: YesFlag = False,
    seen: SeenOption = None,
) -> None:
    """Sign off all of a study's held releases. It prints their exact bytes, and in a terminal asks first."""
    from sitefit_agent.consent import approvals, decisions, holds
    from sitefit_agent.consent.study_review import review_of
    from sitefit_agent.store import tasks
    from sitefit_agent.transport import upload

    signed = approvals.signature(name, reason, ethics)
    with refreshed_site(home, study) as site:
        read = review_of(site, study, seen=seen)
        unasked = yes or not sys.stdin.isatty()
        offered = _first_offered(site, read, signed, digest) if unasked and seen is None else read.held
        chosen = digest or [each.digest for each in offered]
        signed_before = {each.release for each in read.decisions if each.event == "signed_off"}
        if signed_before.issuperset(chosen) and (chosen or read.held or _last_was("signed_off", read)):
            tell(_outcome(False, f"It was signed off before. {read.decisions[-1].words}"))
        elif not chosen and seen is None:
            raise BadInput(f"Nothing is held for {read.task.study}: it is {tasks.in_words(read.task)}")
        else:
            print_standing(read, heading=True)
            print_holds([each for each in read.held if each.digest in chosen])
            ask_to_go_on("May these bytes leave the site?", yes=unasked)
            is_new = decisions.sign_off(site, study, chosen, signed, seen=read.seen)
            releases = count_of(len(chosen), "release")
            tell(_outcome(is_new, f"{signed.name} signed off {releases} of {read.task.study}."))
        for part in (each for each in holds.of_task(site, tasks.current(site, study)) if each.is_part):
            tell(
                f"Withheld parts still wait. Read them with `sitefit agent show {study}`, and to sign them "
                f"off add --digest {part.digest}"
            )
        tell(upload.pass_on(site, study, seconds=PATIENCE_SECONDS))


def withdraw(
    study: StudyArgument,
    home: HomeOption,
    yes: YesFlag = False,
    name: NameOption = None,
    reason: ReasonOption = "",
    seen: SeenOption = None,
) -> None:
    """Leave a study, and have the site's results removed from its dashboard and its pooling."""
    from sitefit_agent.consent import approvals, decisions
    from sitefit_agent.consent.study_review import review_of
    from sitefit_agent.transport import upload

    signed = approvals.signature(name, reason)
    # A withdrawal covers every revision, so it need not wait to hear of new ones.
    with refreshed_site(home, study, only_if_unknown=True) as site:
        read = review_of(site, study, seen=seen)
        print_standing(read, heading=True)
        ask_to_go_on(f"Withdraw from {read.task.study}? This cannot be undone.", yes=yes)
        is_new = decisions.withdraw(site, study, signed, seen=read.seen)
        tell(_outcome(is_new, f"The site withdrew from {read.task.study}."))
        tell(upload.pass_on(site, study, seconds=PATIENCE_SECONDS))


def pause(home: HomeOption, name: NameOption = None, reason: ReasonOption = "") -> None:
    """Stop all work and all releases until `resume`."""
    from sitefit_agent.consent import approvals, decisions
    from sitefit_agent.store.site import open_site

    with open_site(home) as site:
        decisions.pause(site, approvals.signature(name, reason))
    tell("Paused. Nothing runs and no release leaves until `sitefit agent resume`.")


def resume(home: HomeOption, name: NameOption = None, reason: ReasonOption = "") -> None:
    """Carry on after `pause`."""
    from sitefit_agent.consent import approvals, decisions
    from sitefit_agent.store.site import open_site

    with open_site(home) as site:
        ended = decisions.resume(site, approvals.signature(name, reason))
    tell(f"Resumed. {ended.words}" if ended else "The site was not paused.")


def approve_fields(
    home: HomeOption, yes: YesFlag = False, name: NameOption = None, reason: ReasonOption = ""
) -> None:
    """Extend standing approval to the fields that sitefit has gained since it was given."""
    from sitefit_agent.consent import approvals, decisions
    from sitefit_agent.store.site import open_site

    signed = approvals.signature(name, reason)
    with open_site(home) as site:
        if not (later := approvals.beyond_standing(site, site.policy())):
            tell("No field waits to be added to a standing approval.")
            return
        print_section("What standing approval does not cover yet", later.values())
        ask_to_go_on("May these leave under standing approval too?", yes=yes)
        decisions.extend_standing(site, later, signed)
    tell(f"{signed.name} added them to the standing approval.")


def accept_extract(
    home: HomeOption,
    dataset: Annotated[str | None, option("NAME", "A named dataset, and not the main one.")] = None,
    yes: YesFlag = False,
    name: NameOption = None,
    reason: ReasonOption = "",
) -> None:
    """Let studies read an extract that has far fewer rows than before."""
    from sitefit_agent.consent import approvals
    from sitefit_agent.runtime import lost_rows
    from sitefit_agent.store.site import open_site

    signed = approvals.signature(name, reason)
    with open_site(home) as site:
        site.dataset(dataset)
        shrunk = {each.dataset: each for each in lost_rows.waiting(site)}
        if dataset not in shrunk:
            others = "".join(f" For another that does, run `{each.command}`." for each in shrunk.values())
            tell(f"Nothing was accepted, since this extract does not wait for anyone.{others}")
            return
        tell(shrunk[dataset].words)
        ask_to_go_on("Is this the whole extract?", yes=yes)
        lost_rows.accept(site, shrunk[dataset], actor=signed.name, reason=signed.reason)
        tell(f"{signed.name} accepted it, with {shrunk[dataset].rows:,} rows. Studies may now read it.")


COMMANDS = (approve, refuse, release, withdraw, pause, resume, approve_fields, accept_extract)


@contextmanager
def refreshed_site(
    home: Path, study: str | None = None, *, models: bool = False, only_if_unknown: bool = False
) -> Iterator["Site"]:
    """The site with its tasks brought up to date, or as it last knew them if the coordinator is away."""
    from sitefit_agent.store import tasks
    from sitefit_agent.store.site import open_site
    from sitefit_agent.transport import upload

    with open_site(home) as site:
        known = {each.study for each in tasks.all_tasks(site)}
        is_unknown = bool(study) and known.isdisjoint({study, f"{study}-develop"})
        if is_unknown or not only_if_unknown:
            seconds = None if is_unknown else PATIENCE_SECONDS
            if fault := upload.refresh(site, study if models else None, seconds=seconds):
                if is_unknown:
                    raise SitefitError(fault)
                tell(f"{fault} Going on with what the site last heard.")
        yield site


def _first_offered(
    site: "Site", read: "StudyReview", signed: "Signatory", digests: list[str] | None
) -> list["HeldRelease"]:
    """What a sign-off may cover if no one is asked: nothing that its own earlier run brought up."""
    from sitefit_agent.consent import binding, holds

    request = {"name": signed.name, "reason": signed.reason}
    named = [each for each in read.held if not digests or each.digest in digests]
    if stopped := [each for each in named if holds.has_stopped(site, each, **request)]:
        stale = binding.StaleDecision(holds.in_words(stopped))
        raise BadInput(f"{stale} To accept these reasons, add --seen {read.seen}")
    return [each for each in named if not holds.follows_sign_off(site, read.task, each, **request)]


def _last_was(event: str, read: "StudyReview") -> bool:
    return any((each.event, each.revision) == (event, read.task.revision) for each in read.decisions[-1:])


def _outcome(is_new: bool, words: str) -> str:
    return words if is_new else f"Nothing new was decided. {words}"
