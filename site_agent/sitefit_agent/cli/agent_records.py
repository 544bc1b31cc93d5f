"""The `sitefit agent` commands that show what the site knows and keeps."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from sitefit.cli.arguments import flag, option
from sitefit.cli.output import JsonFlag, print_document, print_json, print_table, tell
from sitefit.errors import SitefitError
from sitefit.progress import stage
from sitefit.wording import count_of, printable
from sitefit_agent.cli.agent_decisions import refreshed_site
from sitefit_agent.cli.agent_options import HomeOption, NameOption, StudyArgument
from sitefit_agent.cli.agent_text import print_holds, print_standing, print_summary, print_wrapped

_MARKS = {"note": "  ok       ", "warning": "  warning  ", "problem": "  PROBLEM  "}


def doctor(
    home: HomeOption,
    connection_only: Annotated[
        bool, flag("connection", "Check only the connection, and read no data.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check the connection, this machine and the data for each pending study. A problem exits with 1."""
    from sitefit_agent.data.findings import ColumnSummary
    from sitefit_agent.runtime.doctor import connection, local_checks
    from sitefit_agent.store.site import open_site
    from sitefit_agent.transport.downloads import obtain

    with open_site(home) as site, stage("Checking the connection, this machine and the data"):
        found = [connection(site), *(() if connection_only else local_checks(site, obtain))]
    problems = sum(finding.level == "problem" for check in found for finding in check.findings)
    if as_json:
        print_json({"ok": not problems, "checks": found})
    for check in [] if as_json else found:
        print(check.topic)
        for finding in check.findings:
            for line in finding.message.splitlines():
                if line.startswith("  "):  # a setting to type, which a line break would make invalid
                    print(printable(line))
                else:
                    print_wrapped(line, lead=_MARKS[finding.level])
        if check.columns:
            print()
            print_table(ColumnSummary.header, [each.row() for each in check.columns])
        print(flush=True)
    if problems:
        raise SitefitError(f"{count_of(problems, 'problem')} to mend.")
    tell("No problem found.")


def status(home: HomeOption, as_json: JsonFlag = False) -> None:
    """List the site's studies, and where each stands."""
    from sitefit_agent.consent.overview import overview

    with refreshed_site(home) as site:
        now = overview(site)
    if now.policy_fault:
        tell(now.policy_fault)
    if now.beyond_standing:
        tell("Standing approval predates some fields, so they stay here. See `sitefit agent approve-fields`.")
    if as_json:
        print_json(now)
        return
    activity = "paused" if now.paused else "running" if now.running else "not running"
    if now.by_file:
        print(f"Site {now.site} works by file{', and is paused' if now.paused else ''}.\n")
    else:
        print(f"Site {now.site}, of {now.coordinator}. The agent is {activity}.\n")
    if not now.studies:
        print("No study has asked for this site yet.")
        return
    rows = [(each.study, each.revision, each.lead, each.state_name, each.note) for each in now.studies]
    print_table(("Study", "Revision", "Asked by", "State", "Note"), rows)


def show(
    study: StudyArgument,
    home: HomeOption,
    release: Annotated[str | None, option("DIGEST", "Print only this release's exact bytes.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a study in plain words, with its decisions, its releases and the bytes of anything held."""
    from sitefit_agent.consent.study_review import review_of
    from sitefit_agent.store import outbox

    with refreshed_site(home, study, models=True, only_if_unknown=bool(release)) as site:
        if release:
            sys.stdout.buffer.write(outbox.bytes_of(site, release))
            return
        read = review_of(site, study)
    if as_json:
        held = [
            {
                "digest": each.digest,
                "codes": each.codes,
                "reasons": each.reasons,
                "clashes": each.clashes,
                "content": each.content.decode(),
            }
            for each in read.held
        ]
        plan = read.task.pinned if read.task.plan else None
        shown = {name: getattr(read, name) for name in ("status", "summary", "seen", "decisions", "releases")}
        print_json({**shown, "plan": plan, "held": held})
        return
    if read.summary:
        print_summary(read.summary)
    print_standing(read, heading=not read.summary)
    print_holds(read.held)
    print(f"\nTo decide on just what is shown here, add --seen {read.seen}")


def results(study: StudyArgument, home: HomeOption, as_json: JsonFlag = False) -> None:
    """Show a study's exact results at this site. They are not rounded, so they must stay here."""
    from dataclasses import replace

    from sitefit.reporting.chapters import in_tables
    from sitefit.results.export import to_plain
    from sitefit_agent.consent.exact_sections import exact_sections
    from sitefit_agent.store import kept
    from sitefit_agent.store.site import open_site

    with open_site(home) as site:
        exact = kept.results(site, study)
        own = exact_sections(site, study, exact)
    if as_json:
        print_json(to_plain(exact))
    else:
        document = in_tables(exact)
        print_document(replace(document, sections=(*document.sections, *own)))


def save_model(
    study: StudyArgument,
    home: HomeOption,
    out: Annotated[Path, option("FILE", "Where to write it.")],
    model: Annotated[str | None, typer.Option(help="Which model, if the study has several.")] = None,
    name: NameOption = None,
) -> None:
    """Save the adapted model that the site kept from a study, for `sitefit predict`."""
    from sitefit.files import write_atomically
    from sitefit_agent.consent import approvals
    from sitefit_agent.store import kept
    from sitefit_agent.store.site import open_site

    with open_site(home) as site:
        while kept.is_adapting(site, study) and site.home.is_running() and not site.paused:
            time.sleep(0.2)
        with site.state.transaction():
            chosen = kept.take_model(site, study, model, actor=approvals.signature(name).name)
            write_atomically(out, chosen.content)
    tell(f"Wrote {out}: {chosen.model}, under {chosen.method}. It is for this site alone.")
    if chosen.warning:
        tell(chosen.warning)


def audit(
    home: HomeOption,
    verify: Annotated[bool, flag("verify", "Check that no entry was edited or removed.")] = False,
    head: Annotated[
        str | None, option("HASH", "Also check for the hash that an earlier --verify printed.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List every decision, release and receipt. With --json, each release's exact bytes too."""
    from sitefit_agent.consent.audit_words import details
    from sitefit_agent.store import audit as log
    from sitefit_agent.store.site import open_site

    with open_site(home) as site:
        entries = log.entries(site.state)
        verified = log.verify(site.state, known_head=head) if verify or head else None
    if as_json:
        print_json(verified or {"entries": entries})
    elif verified is None:
        rows = [(each.number, each.at, each.event, each.study, each.actor, details(each)) for each in entries]
        print_table(("No.", "When", "What", "Study", "Who", "Details"), rows)
    elif verified.intact:
        print(f"The audit log is intact: {verified.entries:,} entries, ending in {verified.head}.")
    if verified and not verified.intact:
        raise SitefitError(
            "\n".join(["The audit log has been altered. Compare it with a backup.", *verified.faults])
        )


COMMANDS = (doctor, status, show, results, save_model, audit)
