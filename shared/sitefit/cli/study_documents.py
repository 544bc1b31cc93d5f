"""`sitefit study report` and `sitefit study pack`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import sitefit
from sitefit.cli.arguments import check_outputs, coordinator, option
from sitefit.cli.output import JsonFlag, print_json, tell
from sitefit.errors import BadInput
from sitefit.progress import stage

if TYPE_CHECKING:
    from sitefit.protocol.plan import Plan
    from sitefit.rest.registry import ModelSummary


def report(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The study's name, or the archive that `study lock` wrote.")
    ],
    out: Annotated[Path, option("FILE", "Ending in .html, .pdf, .docx, .csv or .json.")],
    plan: Annotated[int | None, option("N", "An earlier plan of an amended study, counting from 1.")] = None,
) -> None:
    """Write a study's report, or its results for other tools."""
    from sitefit.files import write_atomically
    from sitefit.reporting.formats import MEDIA_TYPES, format_of

    format = format_of(out, MEDIA_TYPES)
    # A study's name holds no slash. A file that merely shares the name is not taken for its archive.
    if name.lower().endswith(".zip") or Path(name).name != name:
        from sitefit.archive import Archive
        from sitefit.reporting.study import StudyReport

        check_outputs(out, inputs=[Path(name)])
        content = StudyReport.of_archive(Archive.load(name), plan).file(format)
    else:
        with stage("The coordinator is writing the report"):
            content = coordinator().report(name, format, plan=plan)
    write_atomically(out, content)
    tell(f"Wrote {out}.")


def pack(
    plan: Annotated[Path, typer.Argument(metavar="PLAN.toml", help="The study's plan.")],
    out: Annotated[Path | None, option("DIR", "A new folder. By default, NAME-pack.")] = None,
    model: Annotated[
        list[Path] | None, option("FILE", "One of the plan's models, so that no coordinator is asked for it.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write what to send a hospital before anything is installed. Nothing is submitted."""
    from sitefit.files import read_toml
    from sitefit.protocol.plan import Plan
    from sitefit.reporting.study_pack import CONTENTS, check_folder, study_pack, write_pack

    parsed = read_toml(plan, Plan)
    folder = out or Path(f"{parsed.name}-pack")
    check_folder(folder)
    write_pack(folder, study_pack(parsed, _models(parsed, model or [])))
    if as_json:
        print_json({"folder": str(folder), "files": list(CONTENTS)})
        return
    tell(f"Wrote {folder}:")
    for file, holds in CONTENTS.items():
        print(f"  {file:<30}{holds}")


def _models(plan: "Plan", files: list[Path]) -> "list[ModelSummary]":
    from sitefit.rest.registry import ModelSummary

    given = {(loaded := sitefit.Model.load(path)).name: loaded for path in files}
    if unused := given.keys() - {reference.partition("@")[0] for reference in plan.models}:
        raise BadInput(
            f"--model: the plan does not name {', '.join(sorted(unused))}. Add it to models, or leave it out."
        )

    def find(reference: str) -> ModelSummary:
        name, _, version = reference.partition("@")
        if name in given:
            return ModelSummary.of(given[name], int(version or 1))
        return coordinator().model(reference)

    return [find(reference) for reference in plan.models]
