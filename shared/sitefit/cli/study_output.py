"""How `sitefit study` shows a study at the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING

from sitefit.cli.output import presence, print_json, print_table, tell
from sitefit.domain.grouping import grouped_by
from sitefit.progress import advance
from sitefit.wording import when

if TYPE_CHECKING:
    from sitefit.archive import Archive
    from sitefit.rest.study import PlanCheck, Progress, Study


class ProgressPrinter:
    """Prints each change in a study's progress while a command waits."""

    def __init__(self) -> None:
        self._told: dict[str, str] = {}

    def __call__(self, progress: "Progress") -> None:
        advance(sum(task.state == "done" for task in progress.tasks), len(progress.tasks))
        for task in progress.tasks:
            line = f"{task.study}, {task.site}: {task.state.replace('_', ' ')}."
            if task.state == "awaiting_approval" or (
                task.state == "queued" and (task.code or not task.online)
            ):
                line += f" {task.why} {task.next_step}"
            if self._told.get(task.site) != line:
                self._told[task.site] = line
                tell(line)


def print_progress(progress: "Progress", as_json: bool) -> None:
    if as_json:
        print_json(progress)
        return
    done = sum(task.state == "done" for task in progress.tasks)
    print(f"{progress.study} ({progress.state}): {done} of {len(progress.tasks)} sites done.")
    print(f"{progress.note}\n" if progress.note else "")
    print_table(
        ["site", "state", "code", "revision", "agent", "last seen"],
        [
            (
                task.site,
                task.state,
                task.code,
                task.revision,
                presence(online=task.online, by_file=task.by_file),
                when(task.last_seen),
            )
            for task in progress.tasks
        ],
    )
    reasons = grouped_by(
        (task for task in progress.tasks if task.why), lambda task: (task.why, task.next_step)
    )
    for (why, next_step), tasks in reasons.items():
        print(f"\n{', '.join(task.site for task in tasks)}: {why}\n  Next: {next_step}")


def print_check(check: "PlanCheck", as_json: bool) -> None:
    if as_json:
        print_json(check)
        return
    pinned = check.pinned
    models = [model.reference for model in pinned.models] + ["those that sites develop"] * bool(
        pinned.plan.develop
    )
    print(f"{pinned.plan.name} can be submitted. Nothing has been.")
    print(f"  Models:  {', '.join(models)}\n  Outcome: {pinned.outcome}\n  Sites:   {', '.join(check.sites)}")
    for warning in check.warnings:
        print(f"\nWarning: {warning}")


def tell_who_is_missing(progress: "Progress") -> None:
    """Results must not pass for complete, or for current, when they are not."""
    if progress.state == "developing":
        tell(progress.note)
    elif behind := [task.site for task in progress.tasks if task.result_revision != task.revision]:
        tell(f"No current result from {', '.join(behind)}. `sitefit study status {progress.study}` says why.")


def print_history(study: "Study", as_json: bool) -> None:
    if as_json:
        print_json({**dict(study), "looks": study.looks})
        return
    print_table(
        ["plan", "digest", "submitted", "by", "reason"],
        [
            (each.number, each.digest[:12], when(each.submitted_at), each.submitted_by, each.reason)
            for each in study.plans
        ],
    )
    print()
    print_table(
        ["site", "revision", "plan", "state", "code", "releases", "requested", "reason"],
        [
            (
                each.site,
                each.revision,
                each.plan,
                each.state,
                each.code,
                len(each.releases),
                when(each.requested_at),
                each.reason,
            )
            for each in study.revisions
        ],
    )
    if study.locked_at:
        print(f"\nLocked by {study.locked_by} at {when(study.locked_at)}.")


def print_lock(archive: "Archive", path: Path, content: bytes, as_json: bool) -> None:
    from sitefit.domain.schema import digest_of

    study, looks, digest = archive.study, archive.looks, digest_of(content)
    amendments = len(study.plans) - 1
    if as_json:
        print_json(
            {
                "study": study.name,
                "archive": str(path),
                "digest": digest,
                "amendments": amendments,
                "looks": looks,
            }
        )
        return
    print(f"Locked {study.name}, and wrote {path} (SHA-256 {digest}).")
    print(f"Amendments: {amendments}. Looks at the data, to state in the report: {sum(looks.values())}.\n")
    print_table(["site", "looks"], looks.items())
