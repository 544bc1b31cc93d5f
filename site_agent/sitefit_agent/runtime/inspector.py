"""The process that answers one question of `inspection`, with the code of `doctor` and `map`, and ends."""

import sys
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from threading import Thread

from sitefit.domain.codes import Code
from sitefit.errors import SitefitError
from sitefit.wording import capitalised
from sitefit_agent.data.findings import DataFinding
from sitefit_agent.data.proposal import propose, under
from sitefit_agent.data.read.advice import Suggestions, suggested
from sitefit_agent.data.snapshot import Snapshot
from sitefit_agent.runtime import doctor
from sitefit_agent.runtime.doctor import Check
from sitefit_agent.runtime.inspection import Answer, Finding, MappedInput, Question, Topic
from sitefit_agent.runtime.mapping_form import MappingForm, Subject, subjects_of
from sitefit_agent.store import mappings, tasks
from sitefit_agent.store.mappings import Sections
from sitefit_agent.store.site import Site, open_site
from sitefit_agent.transport.downloads import at_hand

_PATIENCE_SECONDS = 3
_LEVELS = ("problem", "warning", "note")


def answer(site: Site, question: Question) -> Answer:
    try:
        if question.study:
            return _try_mapping(site, tasks.current(site, question.study), question)
        checks = [_connection(site), *doctor.local_checks(site, at_hand)]
        studies = {f"Study {task.study}": task.study for task in tasks.pending(site) if task.plan}
        return Answer(topics=[_topic(each, studies.get(each.topic, "")) for each in checks])
    except SitefitError as error:
        return Answer(fault=str(error))


def _connection(site: Site) -> Check:
    """A silent coordinator must not hold up the findings about the data."""
    silent = DataFinding("warning", f"{site.url} has not answered within {_PATIENCE_SECONDS} seconds.")
    found = [Check("Coordinator", [silent])]

    def call() -> None:
        with open_site(site.home.path) as own:
            found.append(doctor.connection(own))

    (thread := Thread(target=call, daemon=True)).start()
    thread.join(_PATIENCE_SECONDS)
    return found[-1]


def _topic(check: Check, study: str = "") -> Topic:
    """The settings that a message suggests for an input are left to the study's own page."""

    def is_for_an_input(line: str) -> bool:
        return bool(study and suggested(line)) and any(f" under [{kind}." in line for kind in mappings.KINDS)

    findings = [
        Finding(level=each.level, words="\n".join(filterfalse(is_for_an_input, each.message.splitlines())))
        for each in sorted(check.findings, key=lambda each: _LEVELS.index(each.level))
    ]
    columns = [dict(zip(each.header, each.row(), strict=True)) for each in check.columns]
    return Topic(title=check.topic, study=study, findings=findings, columns=columns)


def _try_mapping(site: Site, task: tasks.LocalTask, question: Question) -> Answer:
    pinned = task.pinned
    snapshot = Snapshot.read(site.dataset(pinned.plan.dataset))
    written = mappings.text_of(site.home.dataset_path(pinned.plan.dataset))
    features = doctor.features_of(pinned, list(at_hand(site, pinned).values()))
    subjects, saved = subjects_of(pinned, features), mappings.sections_of(written)
    if (edits := question.edits) is None:
        # With no statement, since that is the officer's to confirm.
        outcomes = dict.fromkeys(each.name for each in subjects if not each.feature)
        edits = mappings.edits_between(
            saved, mappings.sections_of(propose(snapshot, written, features, outcomes))
        )
    draft = mappings.edited(written, edits)
    typed, errors = MappingForm(under(snapshot, draft), subjects, pinned).read(question.typed)
    # Advice is about the column that was shown.
    advice = {key: each for key, each in question.advice.items() if "column" not in typed.get(key, {})}
    draft = mappings.edited(mappings.edited(draft, typed), advice)
    edits = mappings.edits_between(saved, mappings.sections_of(draft))

    as_saved, snapshot = snapshot, under(snapshot, draft)
    before = doctor.study_check(site, task, as_saved, at_hand)
    after = doctor.study_check(site, task, snapshot, at_hand) if edits else before
    form = MappingForm(snapshot, subjects, pinned)
    # How the last run ended is on the study's page, and says nothing of this mapping.
    found = [each for each in after.findings if each not in list(doctor.last_failure(task))]
    own = {each: [one for one in found if _is_about(each, one, snapshot)] for each in subjects}
    inputs = [
        MappedInput(
            name=each.name,
            about=form.about(each),
            boxes=[box.model_copy(update={"error": errors.get(box.id, "")}) for box in form.boxes(each)],
            findings=list(_findings(each, own[each], form)),
            effect=_effect(each, after, snapshot),
            saved=_effect(each, before, as_saved),
        )
        for each in subjects
    ]
    rest = [each for each in found if not any(each in listed for listed in own.values())]
    return Answer(topics=[_topic(Check(after.topic, rest))], inputs=inputs, edits=edits)


def _is_about(subject: Subject, finding: DataFinding, snapshot: Snapshot) -> bool:
    if finding.feature:
        return subject.feature is not None and finding.feature == subject.name
    return Suggestions(snapshot.dataset, subject.kind, subject.name).place in finding.message


def _findings(subject: Subject, found: Sequence[DataFinding], form: MappingForm) -> Iterator[Finding]:
    """Each setting that a message suggests for this input becomes a choice, and is no longer in its words."""
    place = Suggestions(form.snapshot.dataset, subject.kind, subject.name).place
    source = f"{form.snapshot.table.source}, "
    for finding in found:
        if finding.code in (Code.MISSING_FEATURE, Code.MISSING_OUTCOME) and form.lacks_column(subject):
            yield Finding(level=finding.level, words="No column is known to hold it. Choose one.")
            continue
        lines: list[str] = []
        advice: dict[str, Sections] = {}
        for line in finding.message.splitlines():
            with suppress(tomllib.TOMLDecodeError, IndexError):
                condition, settings = suggested(line if place in line else "")[0]
                advice[capitalised(condition.removeprefix("If "))] = {subject.key: tomllib.loads(settings)}
                continue
            lines.append(line)
        yield Finding(
            level=finding.level, words=capitalised("\n".join(lines).removeprefix(source)), advice=advice
        )


def _effect(subject: Subject, check: Check, snapshot: Snapshot) -> str:
    """Empty if it cannot be read."""
    if subject.feature is None:
        with suppress(SitefitError):
            events, others = ((snapshot.outcomes(subject.name) == each).sum() for each in (1, 0))
            unknown = len(snapshot) - events - others
            ever = " at any time" * snapshot.dataset.outcome(subject.name).is_timed
            return f"{events:,} rows with the event{ever}, {others:,} without, {unknown:,} not known"
        return ""
    read = (each for each in check.columns if each.feature == subject.name)
    return next((f"{each.values or 'No values'}; {each.missing:.1%} missing" for each in read), "")


if __name__ == "__main__":
    with open_site(Path(sys.argv[1])) as opened:
        answered = answer(opened, Question.model_validate_json(sys.stdin.buffer.read()))
    sys.stdout.flush()
    sys.stdout.buffer.write(b"\n" + answered.model_dump_json().encode())
