"""`sitefit model`: build a model file, look inside one, and share it through the coordinator."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sitefit.cli.output import JsonFlag, print_json, print_table
from sitefit.errors import BadInput

if TYPE_CHECKING:
    from sitefit.models.model import Model

app = typer.Typer(help="Build, inspect and share models.")

Out = Annotated[Path, typer.Option("--out", metavar="MODEL", help="The model file to write.")]


@app.command()
def build(
    equation: Annotated[Path, typer.Argument(metavar="EQUATION.toml", help="An equation or a column.")],
    out: Out,
    as_json: JsonFlag = False,
) -> None:
    """Turn an equation typed from a paper, or a column that sites hold, into a model file."""
    from sitefit.models import equation as equations

    model = equations.build(equation)
    if out.exists() and out.samefile(equation):
        raise BadInput(f"--out would overwrite {equation}. Give another name, such as {model.name}.model.")
    _save(model, out, as_json)


@app.command()
def show(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A file, or a published NAME[@VERSION].")],
    as_json: JsonFlag = False,
) -> None:
    """Check a model, and print its card, features and coefficients."""
    from sitefit.models.description import describe
    from sitefit.models.model import Model

    description = describe(Model.load(model))
    if as_json:
        print_json(description)
        return
    for heading, text in description.facts():
        print(f"{heading + ':':<20}" + text.replace("\n", "\n" + " " * 20))
    print()
    print_table(
        ["feature", "kind", "unit or levels", "range", "possible", "if missing"], description.inputs()
    )
    if description.coefficients:
        print()
        print_table(
            ["term", "coefficient"], [(term, f"{size:.8g}") for term, size in description.coefficients]
        )
    if table := description.risk_table:
        print()
        rows = [(f"{points:g}", f"{risk:g}") for points, risk in zip(table.points, table.risks, strict=True)]
        print_table(["at points" if table.interpolate else "from points", "risk"], rows)


def _save(model: "Model", out: Path, as_json: bool) -> None:
    model.save(out)
    if as_json:
        print_json({"name": model.name, "digest": model.digest, "file": str(out)})
    else:
        print(f"Wrote {model.name} to {out} (digest {model.digest[:12]}).")
