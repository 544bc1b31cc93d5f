"""`sitefit model`: build a model file, look inside one, and share it through the coordinator."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

import sitefit
from sitefit.cli.arguments import Items, ModelFile, ModelHorizon, check_outputs, coordinator, list_option
from sitefit.cli.output import (
    JsonFlag,
    print_document,
    print_either,
    print_file,
    print_json,
    print_listing,
    tell,
)
from sitefit.errors import BadInput

app = typer.Typer(help="Build, inspect and share models.")

Out = Annotated[Path, typer.Option("--out", metavar="MODEL", help="The model file to write.")]


@app.command()
def build(
    equation: Annotated[
        Path,
        typer.Argument(
            metavar="EQUATION.toml|NAME", help="An equation, a column, or a name in the catalogue."
        ),
    ],
    out: Out,
    as_json: JsonFlag = False,
) -> None:
    """Turn an equation typed from a paper, a column that sites hold, or a catalogue model into a file."""
    from sitefit.models import equation as equations

    equation = equation if equation.is_file() else _from_catalogue(equation)
    model = equations.build(equation)
    check_outputs(out, inputs=[equation])
    _save(model, out, as_json)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A model that another program saved.")],
    name: Annotated[str, typer.Option(help="The model's name, such as ward-death.")],
    outcome: Annotated[str, typer.Option(help="The outcome that it predicts, as sites will name it.")],
    out: Out,
    rows: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Some rows of its inputs, as CSV or Parquet. None is stored."),
    ] = None,
    features: Annotated[Items, list_option("A,B", "The columns of DATA that it reads, in order.")] = "",
    threshold: Annotated[
        float | None, typer.Option(help="A patient is positive from this risk upwards. By default, 0.5.")
    ] = None,
    event: Annotated[str | None, typer.Option(help="The class to predict, unless they are 0 and 1.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Turn a model that another program saved into a model file."""
    from sitefit.models.importers.files import import_file
    from sitefit.models.importers.request import DEFAULT_THRESHOLD, ImportRequest

    check_outputs(out, inputs=[file, rows])
    cut = DEFAULT_THRESHOLD if threshold is None else threshold
    request = ImportRequest(file, name, outcome, cut, rows, tuple(features), event)
    _save(import_file(request), out, as_json)
    if threshold is None:
        tell(f"It flags a patient at a risk of {cut}. Give --threshold for another.")


@app.command("catalogue")
def list_catalogue(as_json: JsonFlag = False) -> None:
    """List the well-known models that come ready-made."""
    from sitefit.models import catalogue
    from sitefit.reporting.document import Document, Facts

    entries = catalogue.entries()
    if as_json:
        print_json({"models": entries})
    else:
        purposes = Facts.of({each.name: each.purpose for each in entries})
        print_document(Document(title="Catalogue", opening=(purposes,)))
        tell("Make one with `sitefit model build NAME --out MODEL`. Its card says where it is from.")


@app.command("r-script")
def r_script() -> None:
    """Print the R function that writes a glm, lrm, coxph, cph or glmnet fit as an equation file."""
    from importlib.resources import files

    print_file((files("sitefit.models") / "importers" / "equation.R").read_text(encoding="utf-8"))


@app.command()
def publish(model: ModelFile, as_json: JsonFlag = False) -> None:
    """Upload a model to the coordinator, as the next version of its name."""
    from sitefit.rest.registry import check_publishable

    loaded = sitefit.Model.load(model)
    # Before the sign-in is looked for, since no sign-in would help.
    check_publishable(loaded)
    published = coordinator().publish(loaded)
    print_either(published, f"Published {published.reference} (digest {published.digest[:12]}).", as_json)
    if loaded.manifest.codings:
        tell(f"Your site's headings, codes and units were not sent, so the digest is not that of {model}.")


@app.command()
def strip(model: ModelFile, out: Out, as_json: JsonFlag = False) -> None:
    """Copy a model without the headings, codes, units and validation that your site saved in it."""
    loaded = sitefit.Model.load(model)
    check_outputs(out, inputs=[model])
    _save(loaded.without_codings(), out, as_json)
    if loaded.manifest.local_only:
        tell("It is still local-only: its fills, scaling and weights were fitted to your site's patients.")


@app.command()
def export(
    model: ModelFile,
    to: Annotated[Literal["onnx", "sql"], typer.Option(help="SQL is for equations.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    horizon: ModelHorizon = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a model as ONNX or as a SQL expression, with its preprocessing, and test patients beside it."""
    from sitefit.files import write_atomically
    from sitefit.models.export.checked import checked_export

    loaded, patients = sitefit.Model.load(model), out.with_name(f"{out.name}.patients.csv")
    check_outputs(out, patients, inputs=[model])
    made = checked_export(loaded, to, horizon)
    write_atomically(out, made.content)
    write_atomically(patients, made.patients)
    if as_json:
        found = {"patients": made.count, "largest_difference": made.difference, "inputs": made.inputs}
        print_json({"name": loaded.name, "file": str(out), "test_patients": str(patients), **found})
    else:
        print(
            f"Wrote {out}. On {made.count} made-up patients it is within {made.difference:.1g} of the model."
        )
        print(f"Run it on them where it will be used: they are in {patients}.")
    if loaded.manifest.local_only:
        tell("It holds values fitted to your site's patients, and is for this site alone.")


@app.command("list")
def list_published(as_json: JsonFlag = False) -> None:
    """List the models that are published."""
    models = coordinator().models()
    header = ["model", "kind", "outcome", "features", "digest", "note"]
    rows = [
        (
            each.reference,
            each.kind,
            each.outcome,
            len(each.features),
            each.digest[:12],
            "trained on simulated patients" if each.card.simulated else "",
        )
        for each in models
    ]
    none = "No model is published yet. Add one with `sitefit model publish MODEL`."
    print_listing({"models": models}, header, rows, as_json, none)


@app.command()
def pull(
    reference: Annotated[str, typer.Argument(metavar="NAME[@VERSION]", help="A bare name means the latest.")],
    out: Out,
    as_json: JsonFlag = False,
) -> None:
    """Download a published model, and check it."""
    _save(coordinator().pull(reference), out, as_json)


@app.command()
def show(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A file, or a published NAME[@VERSION].")],
    as_json: JsonFlag = False,
) -> None:
    """Check a model, and print its card, features and coefficients."""
    from sitefit.models.description import describe
    from sitefit.reporting.document import Document
    from sitefit.reporting.model_card import model_card

    found = describe(_find(model))
    print_either(found, Document(title=found.name, opening=model_card(found)), as_json)


def _from_catalogue(given: Path) -> Path:
    from sitefit.models import catalogue

    # What is plainly a path gets a path's message.
    if given.suffix or given.name != str(given):
        return given
    try:
        return catalogue.equation_file(given.name)
    except BadInput as error:
        raise BadInput(f"There is no file {given}. {error}") from None


def _find(given: str) -> "sitefit.Model":
    from sitefit.domain.schema import NAME_PATTERN

    if not re.fullmatch(rf"{NAME_PATTERN}(@\d+)?", given) or Path(given).is_file():
        return sitefit.Model.load(given)
    try:
        return coordinator().pull(given)
    except BadInput as error:
        raise BadInput(f"There is no file {given}, so it was taken as a published name. {error}") from None


def _save(model: "sitefit.Model", out: Path, as_json: bool) -> None:
    model.save(out)
    saved = {"name": model.name, "digest": model.digest, "file": str(out)}
    print_either(saved, f"Wrote {model.name} to {out} (digest {model.digest[:12]}).", as_json)
