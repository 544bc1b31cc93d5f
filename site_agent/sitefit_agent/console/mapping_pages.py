"""The analyst's pages: `doctor`'s findings, and a study's mapping to try and confirm."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Self

from fastapi import APIRouter, Depends, Request, Response
from pydantic import TypeAdapter

from sitefit.domain.schema import Closed, digest_of
from sitefit.errors import BadInput
from sitefit.files import fingerprint, jointly
from sitefit.reporting.document import Table
from sitefit_agent.consent.decisions import how_to_run_again
from sitefit_agent.console.actions import Signed
from sitefit_agent.console.forms import FormRoute, form_of
from sitefit_agent.console.page_request import Actor, ConsoleRequest, Reader
from sitefit_agent.console.pages import PATIENCE_SECONDS
from sitefit_agent.runtime.inspection import Answer, Question, inspect
from sitefit_agent.store import history, mappings, tasks
from sitefit_agent.store.mappings import Sections
from sitefit_agent.store.site import Site
from sitefit_agent.transport import upload

router = APIRouter(route_class=FormRoute)


class Grounds(Closed):
    """What the effect on a page was worked out from. It has no password, which the file may hold."""

    file: str
    sections: Sections
    plan: str
    extract: str

    def changes_since(self, seen: Self, site: Site) -> Iterator[str]:
        if seen.file != self.file:
            by = history.latest(site, "mapping_confirmed", digest=self.file)
            yield by.words if by else "The mapping's file has been edited."
            yield from mappings.differences(seen.sections, self.sections)
        if seen.plan != self.plan:
            yield "The lead has amended the study."
        if seen.extract != self.extract:
            yield "The extract has been written again."


class Draft(Closed):
    """Unsaved `edits`, with what each box was `shown` to hold. The page carries it, not the session."""

    grounds: Grounds
    edits: Sections
    shown: dict[str, str]

    @classmethod
    def of(cls, form: Mapping[str, str]) -> Self | None:
        try:
            return cls.model_validate_json(form["draft"])
        except (KeyError, ValueError):
            return None

    def changed_in(self, form: Mapping[str, str]) -> dict[str, str]:
        return {box: form[box] for box, shown in self.shown.items() if form.get(box, shown) != shown}


async def _posted(http: Request) -> dict[str, str]:
    return {name: str(text) for name, text in (await form_of(http)).items()}


Posted = Annotated[dict[str, str], Depends(_posted)]


@router.get("/data")
def findings(request: Reader) -> Response:
    with request.open_site() as site:
        topics = _inspect(site, Question()).topics
        tables = {each.title: Table.of("How each input is read", each.columns) for each in topics}
        return request.page(site, "data.html", topics=topics, tables=tables)


@router.get("/studies/{study}/mapping")
def mapping(request: Reader, http: Request, study: str) -> Response:
    refused = request.session.refused
    with request.open_site() as site:
        return _page(request, site, study, refused.typed if refused.action.startswith(http.url.path) else {})


@router.post("/studies/{study}/mapping/try")
def try_mapping(request: Actor, study: str, form: Posted) -> Response:
    with request.open_site() as site:
        return _page(request, site, study, form)


@router.post("/studies/{study}/mapping/confirm")
def confirm(request: Actor, study: str, form: Posted, signed: Signed) -> Response:
    """Only a mapping whose effect has been shown, on the data as they are, is saved."""
    with request.open_site() as site:
        task, text, grounds = _read(site, study)
        if not (draft := Draft.of(form)) or draft.grounds != grounds or draft.changed_in(form):
            return _page(request, site, study, form, is_unsaved=True)
        if (confirmed := mappings.edited(text, draft.edits)) == text:
            raise BadInput("There is no change to confirm.")
        dataset = task.pinned.plan.dataset
        mappings.save(site, dataset, text, confirmed, actor=signed.name, reason=signed.reason)
    again = "" if task.is_open else f" {how_to_run_again(task)}"
    return request.go_to(f"/studies/{study}/mapping", f"The mapping is saved.{again}")


def _inspect(site: Site, question: Question) -> Answer:
    upload.fetch_pending_models(site, seconds=PATIENCE_SECONDS)
    return inspect(site.home.path, question)


def _read(site: Site, study: str) -> tuple[tasks.LocalTask, str, Grounds]:
    if not (task := tasks.current(site, study)).plan:
        raise BadInput(f"Study {task.study} is {tasks.in_words(task)}")
    dataset = site.dataset(task.pinned.plan.dataset)
    text = mappings.text_of(site.home.dataset_path(task.pinned.plan.dataset))
    grounds = Grounds(
        file=digest_of(text.encode()),
        sections=mappings.sections_of(text),
        plan=task.pinned.digest,
        extract=str(jointly(map(fingerprint, dataset.data_files))),
    )
    return task, text, grounds


def _page(
    request: ConsoleRequest, site: Site, study: str, form: Mapping[str, str], *, is_unsaved: bool = False
) -> Response:
    last, changes = Draft.of(form), list[str]()
    typed = last.changed_in(form) if last else {}
    try:
        task, text, grounds = _read(site, study)
        changes += grounds.changes_since(last.grounds, site) if last else ()
        question = Question(study=study, edits=last and last.edits, typed=typed, advice=_advice(form))
        answer = _inspect(site, question)
    except BadInput as fault:
        kept = [(name, text) for name, text in form.items() if name in ("draft", *typed)]
        return request.page(site, "mapping.html", study=study, fault=str(fault), kept=kept)
    shown = {box.id: box.value for each in answer.inputs for box in each.boxes}
    return request.page(
        site,
        "mapping.html",
        changes=changes,
        study=study,
        fault="",
        file=site.home.dataset_path(task.pinned.plan.dataset).name,
        answer=answer,
        problems=_problems(answer),
        draft=Draft(grounds=grounds, edits=answer.edits, shown=shown).model_dump_json(),
        to_save=mappings.differences(
            grounds.sections, mappings.sections_of(mappings.edited(text, answer.edits))
        ),
        form=form,
        is_unsaved=is_unsaved and not changes,
    )


def _advice(form: Mapping[str, str]) -> Sections:
    try:
        return TypeAdapter(Sections).validate_json(form.get("advice", "{}"))
    except ValueError:
        return {}


def _problems(answer: Answer) -> Sequence[tuple[int, str]]:
    """The place and name of each input that still needs the analyst."""
    return [
        (place, each.name)
        for place, each in enumerate(answer.inputs, 1)
        if any(one.level == "problem" for one in each.findings) or any(box.error for box in each.boxes)
    ]
